//! The variables that a rank starts with.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::binding::Crowd;
use crate::hosts::slurm;
use crate::loader::Environment;
use crate::wire::{Job, Program, RemoteShell};

/// Variables that describe a host or a login, so the agent's own value is the true one.
const OF_THE_HOST: [&str; 5] = ["HOSTNAME", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY"];
/// Prefixes of the variables that a batch system sets for the task that it starts on each host.
const OF_A_TASK: [&str; 8] =
    ["PBS_", "LSB_", "LSF_", "SGE_", "QUEUE", "TMP", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];
/// Prefixes of the variables by which a launcher further out would claim the ranks.
const OF_A_LAUNCHER: [&str; 5] = ["LULL_STATUS_TABLE", "PMI_", "PMIX_", "MPI_LOCAL", "OMPI_COMM_WORLD_"];

fn begins_with_any(name: &OsStr, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}

fn is_among(name: &OsStr, names: &[String]) -> bool {
    names
        .iter()
        .any(|it| it.strip_suffix('*').map_or(name == it.as_str(), |prefix| begins_with_any(name, &[prefix])))
}

impl Environment {
    /// The agent's variables, overlaid with the launcher's and then with the program's.
    pub fn new(job: &Job, program: &Program) -> Self {
        let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
        let is_passed = |name: &OsStr| {
            begins_with_any(name, &["LULL_"])
                || program.passed.as_ref().is_none_or(|names| is_among(name, names))
        };
        for (name, value) in job.environment.iter().filter(|(name, _)| is_passed(name)) {
            let adjusted = variables.contains_key(name)
                && match job.remote.shell {
                    // srun has brought the launcher's variables already, and adjusted them to this node.
                    RemoteShell::Srun => !slurm::describes_tasks(name),
                    RemoteShell::Tool(_) => begins_with_any(name, &OF_A_TASK),
                    // ssh sets it if it forwards the display.
                    RemoteShell::Command(_) => name == "DISPLAY",
                };
            if !adjusted && !OF_THE_HOST.iter().any(|local| name == local) {
                variables.insert(name.clone(), value.clone());
            }
        }
        variables.remove(OsStr::new(lull_pmi::spawn::PARENT_PORT));
        variables.remove(OsStr::new(crate::hosts::universe::VARIABLE));
        variables.retain(|name, _| !is_among(name, &program.unset));
        variables.extend(program.environment.iter().cloned());
        variables.retain(|name, _| name == "PMI_DEBUG" || !begins_with_any(name, &OF_A_LAUNCHER));
        variables.insert("LULL_LAUNCHER".into(), crate::executable::own_path());
        let mut environment = Self(variables);
        // A staged program may spawn itself, and then needs its libraries.
        let is_here = |folder: &Path| lull_prefix::trusted_path(folder).is_ok_and(|path| path == folder);
        environment.forget_added(|folder| !job.keep_mpi && folder.ends_with("lib") && is_here(folder));
        environment
    }

    /// Keeps what a rank in Fortran has printed from dying with it. The C library does that for C, C++ and Python.
    pub fn write_lines_at_once(&mut self) {
        self.0.entry("GFORTRAN_UNBUFFERED_PRECONNECTED".into()).or_insert("1".into());
    }

    /// OpenMP spins unless a process has more threads than CPUs, so the threads of ranks that share their CPUs would spin
    /// in each other's way.
    pub fn rest_crowded_threads(&mut self, program: &Program, Crowd { ranks, cpus }: Crowd) {
        let policy = OsStr::new("OMP_WAIT_POLICY");
        let outermost = |list: &OsStr| list.to_str()?.split(',').next()?.trim().parse::<NonZeroUsize>().ok();
        let threads = self.get("OMP_NUM_THREADS").and_then(outermost).map_or(cpus, usize::from);
        let is_crowded = ranks > 1 && threads > 1 && ranks.saturating_mul(threads) > cpus;
        if is_crowded && !is_among(policy, &program.unset) {
            self.0.entry(policy.into()).or_insert("passive".into());
        }
    }

    /// Open MPI speaks no PMI-1, so behind a wrapper that drops the preload each rank would run as a job of one. It
    /// does stop when it is asked for a component that it lacks, and prints the name.
    pub fn refuse_open_mpi(&mut self) {
        self.0.insert("OMPI_MCA_pml".into(), "lull-cannot-run-this: it is built for Open MPI".into());
    }
}
