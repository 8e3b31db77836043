//! `--stage`: the launcher reads programs and libraries once, and each agent keeps a local copy.

mod collect;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::wire::{StageFolder, StageItem};
pub use collect::collect;

/// Makes a private scratch folder on this host.
pub fn make_scratch(folder: &StageFolder) -> Result<PathBuf> {
    let parent = match folder {
        StageFolder::Temporary => std::path::absolute(std::env::temp_dir())?,
        StageFolder::Given(folder) => folder.clone(),
    };
    nix::unistd::mkdtemp(&parent.join("lull-XXXXXX"))
        .with_context(|| format!("cannot make a folder in {} (see --stage-dir)", parent.display()))
}

/// An agent's scratch folder, if it has one.
pub struct Store<'a> {
    scratch: Option<&'a Path>,
    open: Option<(PathBuf, File)>,
}

impl<'a> Store<'a> {
    pub fn new(scratch: Option<&'a Path>) -> Self {
        Self { scratch, open: None }
    }

    pub fn accept(&mut self, item: &StageItem) -> Result<()> {
        let (StageItem::Append { path, .. } | StageItem::Link { path, .. }) = item;
        ensure!(path.components().all(|part| matches!(part, Component::Normal(_))), "cannot stage {path:?}");
        let path = self.scratch.context("the agent has no folder to stage in")?.join(path);
        self.write(&path, item).with_context(|| format!("cannot stage {} (see --stage-dir)", path.display()))
    }

    fn write(&mut self, path: &Path, item: &StageItem) -> std::io::Result<()> {
        let open = self.open.take().filter(|(open, _)| open == path).map(|(_, file)| file);
        if open.is_none() {
            path.parent().map(fs::create_dir_all).transpose()?;
        }
        match item {
            StageItem::Link { target, .. } => symlink(target, path),
            StageItem::Append { bytes, .. } => {
                let create = || File::options().write(true).create_new(true).mode(0o700).open(path);
                self.open.insert((path.to_owned(), open.map_or_else(create, Ok)?)).1.write_all(bytes)
            }
        }
    }

    /// Closes the last file, which could not run while open for writing, and gives the folder.
    pub fn finish(&mut self) -> Option<PathBuf> {
        self.open = None;
        self.scratch.map(Path::to_owned)
    }

    pub fn remove(&self) {
        // Both the agent and its guard try, so the folder may be gone already.
        self.scratch.map(fs::remove_dir_all);
    }
}
