//! The variables that a rank starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::wire::{Job, Program, RemoteShell};

/// Variables that describe a host or a login, so the agent's own value is the true one.
const OF_THE_HOST: [&str; 5] = ["HOSTNAME", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY"];
/// Prefixes of the variables by which a launcher further out would claim the ranks.
const OF_A_LAUNCHER: [&str; 5] = ["LULL_BOARD", "PMI_", "PMIX_", "MPI_LOCAL", "OMPI_COMM_WORLD_"];

pub struct Environment(pub BTreeMap<OsString, OsString>);

impl Environment {
    /// The agent's variables, overlaid with the launcher's and then with the program's.
    pub fn new(job: &Job, program: &Program) -> Self {
        let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
        let under_srun = matches!(job.remote.shell, RemoteShell::Srun);
        for (name, value) in &job.environment {
            // srun has brought the launcher's variables already, and adjusted them to this node.
            let adjusted = under_srun && variables.contains_key(name);
            if !adjusted && !OF_THE_HOST.iter().any(|local| name == local) {
                variables.insert(name.clone(), value.clone());
            }
        }
        variables.remove(OsStr::new(lull_pmi::spawn::PARENT_PORT));
        variables.remove(OsStr::new(crate::hosts::universe::VARIABLE));
        variables.extend(program.environment.iter().cloned());
        variables.retain(|name, _| {
            name == "PMI_DEBUG"
                || !OF_A_LAUNCHER.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
        });
        variables.insert("LULL_LAUNCHER".into(), crate::executable::own_path());
        Self(variables)
    }

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Puts `entry` first or last in one of the dynamic loader's lists.
    fn add(&mut self, list: &str, entry: &OsStr, first: bool) -> Result<()> {
        let usable = !entry.as_bytes().iter().any(|byte| b": ;".contains(byte));
        ensure!(usable, "{list} cannot hold {entry:?}, which has a space, colon or semicolon");
        let old = self.get(list).filter(|old| !old.is_empty());
        let entries = if first { [Some(entry), old] } else { [old, Some(entry)] };
        let joined = entries.into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(":"));
        self.0.insert(list.into(), joined);
        Ok(())
    }

    pub fn search_first(&mut self, folder: &Path) -> Result<()> {
        self.add("LD_LIBRARY_PATH", folder.as_ref(), true)
    }

    /// Stops preloading every library of this name.
    pub fn forget_preload(&mut self, name: &str) {
        if let Some(list) = self.0.get_mut(OsStr::new("LD_PRELOAD")) {
            let entries = list.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
            let kept = entries.filter(|entry| Path::new(entry).file_name().is_some_and(|it| it != name));
            *list = kept.collect::<Vec<_>>().join(OsStr::new(":"));
        }
    }

    /// The user's own preloads stay ahead, since a profiler among them must intercept MPI calls.
    pub fn preload(&mut self, library: &OsStr) -> Result<()> {
        self.add("LD_PRELOAD", library, false)
    }
}
