//! Finding and reading the files that a program needs, with few requests to the file server.
//!
//! Asking the dynamic loader would probe a dozen names in every folder for every library. This follows the
//! same search order, but lists each folder once.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use bytes::Bytes;

use crate::executable::{self, Executable, MPI_LIBRARY_ALIAS, default_folders, folders};
use crate::wire::{Job, Program, StageItem, Staged};

/// Files travel in pieces of this size, so that each level of the tree forwards while it still receives.
const PIECE: usize = 256 * 1024;
/// What lies under these is part of every host's system, and is not sent.
const SYSTEM: [&str; 7] = ["/bin", "/lib", "/lib64", "/sbin", "/usr/bin", "/usr/lib", "/usr/lib64"];

/// Reads what the job's programs need, and notes in each where its copy will be.
pub fn collect(job: &mut Job) -> Result<Vec<StageItem>> {
    let (items, listings) = Default::default();
    let mut collector = Collector { keep_mpi: job.keep_mpi, items, listings, cache: loader_cache() };
    let mut known = HashMap::new();
    for index in 0..job.programs.len() {
        let program = &job.programs[index];
        let path = executable::find(
            &program.command[0],
            variable(job, program, "PATH"),
            &program.folder,
            &job.folder,
        )?;
        let search_path = variable(job, program, "LD_LIBRARY_PATH").unwrap_or_default().to_owned();
        let name = path.file_name().context("the program has no name")?.to_owned();
        let key = (path, search_path, program.folder.clone());
        let first_use = *known.entry(key.clone()).or_insert(index);
        let root = PathBuf::from(first_use.to_string());
        let staged = Staged { program: root.join("bin").join(name), libraries: root.join("lib") };
        if first_use == index {
            let search_path = folders(&key.1, &key.2, &key.2);
            collector.add_program(&key.0, &staged, &search_path, &key.2)?;
        }
        job.programs[index].staged = Some(staged);
    }
    Ok(collector.items)
}

fn variable<'a>(job: &'a Job, program: &'a Program, name: &str) -> Option<&'a OsStr> {
    let mut variables = job.environment.iter().chain(&program.environment);
    variables.rfind(|(candidate, _)| candidate == name).map(|(_, value)| value.as_os_str())
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// Where the loader's cache puts each library. That may be a shared folder, such as `/usr/local/lib`.
fn loader_cache() -> HashMap<OsString, PathBuf> {
    let listing = Command::new("/sbin/ldconfig").arg("-p").output().map(|it| it.stdout).unwrap_or_default();
    let entry = |line: &str| {
        // A build for this host's processor may not run on the others.
        let (description, path) = line.split_once(" => ").filter(|it| !it.0.contains("hwcap"))?;
        Some((description.split_whitespace().next()?.into(), path.into()))
    };
    // The first entry for a name is the one for this architecture, and so must be the last to go in.
    String::from_utf8_lossy(&listing).lines().rev().filter_map(entry).collect()
}

struct Collector {
    keep_mpi: bool,
    items: Vec<StageItem>,
    listings: HashMap<PathBuf, HashSet<OsString>>,
    cache: HashMap<OsString, PathBuf>,
}

impl Collector {
    fn add_program(
        &mut self,
        path: &Path,
        staged: &Staged,
        search_path: &[PathBuf],
        current: &Path,
    ) -> Result<()> {
        let program = self.add_file(path, &staged.program)?;
        let wants_our_mpi = !self.keep_mpi && program.may_load_mpi();
        let mpi = program.mpi_library();
        // The loader's `$ORIGIN` is the folder of the program itself, not of a link to it.
        let uses_origin =
            [&program.rpath, &program.runpath].into_iter().flatten().any(|it| it.as_bytes().contains(&b'$'));
        let path = if uses_origin { path.canonicalize()? } else { path.to_owned() };
        let mut queue = VecDeque::from([(path, program, Vec::new())]);
        let mut seen = HashSet::new();
        if wants_our_mpi {
            let ours = lull_prefix::library_folder()?.join(mpi);
            queue.push_back((ours.clone(), self.copy(&ours, &staged.libraries.join(mpi))?, Vec::new()));
            // mpi4py looks for the name without a number first.
            for alias in [MPI_LIBRARY_ALIAS, "libmpi.so"] {
                self.items.push(StageItem::Link { path: staged.libraries.join(alias), target: mpi.into() });
                seen.insert(OsString::from(alias));
            }
            seen.insert(mpi.into());
        }
        while let Some((path, file, inherited)) = queue.pop_front() {
            let origin = path.parent().unwrap_or(current);
            let list =
                |list: &Option<OsString>| folders(list.as_deref().unwrap_or_default(), origin, current);
            // An RPATH also serves the libraries below its owner; a RUNPATH does not, and disables it.
            let rpath = [list(&file.rpath), inherited].concat();
            let early = if file.runpath.is_some() { &[][..] } else { &rpath };
            let order = [early, search_path, &list(&file.runpath)].concat();
            for name in file
                .needed
                .iter()
                .filter(|&name| !name.as_bytes().contains(&b'/') && seen.insert(name.clone()))
            {
                // A library that is not found here is left to each host's loader.
                let is_ours = wants_our_mpi && name == lull_prefix::FORTRAN_LIBRARY;
                let order = if is_ours { &[lull_prefix::library_folder()?][..] } else { &order };
                if let Some(found) = self.find(name, order) {
                    let library = self.add_file(&found, &staged.libraries.join(name))?;
                    queue.push_back((found, library, rpath.clone()));
                }
            }
        }
        Ok(())
    }

    fn find(&mut self, name: &OsStr, order: &[PathBuf]) -> Option<PathBuf> {
        let cached = self.cache.get(name).and_then(|path| path.parent()).map(Path::to_owned);
        let mut folders = order.iter().cloned().chain(cached).chain(default_folders());
        folders.find(|folder| self.holds(folder, name)).map(|folder| folder.join(name))
    }

    fn holds(&mut self, folder: &Path, name: &OsStr) -> bool {
        if is_system(folder) {
            return folder.join(name).exists();
        }
        let list = || fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.file_name()).collect();
        self.listings.entry(folder.to_owned()).or_insert_with(list).contains(name)
    }

    /// A system file gets a link, so that the loader finds it before it searches any shared folder.
    fn add_file(&mut self, source: &Path, staged: &Path) -> Result<Executable> {
        if !is_system(source) {
            return self.copy(source, staged);
        }
        self.items.push(StageItem::Link { path: staged.to_owned(), target: source.to_owned() });
        Ok(Executable::inspect(source))
    }

    fn copy(&mut self, source: &Path, staged: &Path) -> Result<Executable> {
        let mut bytes = fs::read(source).with_context(|| format!("cannot stage {}", source.display()))?;
        let file = Executable::parse(&bytes);
        file.demote_rpath(&mut bytes);
        let bytes = Bytes::from(bytes);
        for start in (0..bytes.len().max(1)).step_by(PIECE) {
            let bytes = bytes.slice(start..bytes.len().min(start + PIECE));
            self.items.push(StageItem::Append { path: staged.to_owned(), bytes });
        }
        Ok(file)
    }
}
