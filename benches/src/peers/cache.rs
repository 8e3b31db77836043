//! Other projects' software, which is installed in the user's cache.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use super::process::output_of;

/// Packages, and where they come from.
pub enum Source<'a> {
    Pip(&'a [&'a str]),
    Conda(&'a [&'a str]),
    /// Unpacked, and not installed: their dependencies would change the system's `mpiexec`.
    Debian(&'a [&'a str]),
}

impl Source<'_> {
    /// Their folder, in which they are installed unless `files` are there already.
    pub fn install(&self, name: &str, files: &[&str]) -> Result<PathBuf> {
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let prefix = cache.context("there is no home folder")?.join("lull-peers").join(name);
        if files.iter().all(|file| prefix.join(file).exists()) {
            return Ok(prefix);
        }
        eprintln!("installing {name} in {}", prefix.display());
        match *self {
            Self::Pip(packages) => {
                output_of(Command::new("python3").args(["-m", "venv"]).arg(&prefix))?;
                output_of(Command::new(prefix.join("bin/pip")).arg("install").args(packages))?;
            }
            Self::Conda(packages) => {
                let mut create = Command::new("micromamba");
                output_of(
                    create.args(["create", "-y", "-c", "conda-forge", "-p"]).arg(&prefix).args(packages),
                )?;
            }
            Self::Debian(packages) => {
                let downloads = tempfile::tempdir()?;
                output_of(Command::new("apt-get").arg("download").args(packages).current_dir(&downloads))?;
                fs::create_dir_all(&prefix)?;
                for package in fs::read_dir(&downloads)? {
                    output_of(Command::new("dpkg-deb").arg("-x").arg(package?.path()).arg(&prefix))?;
                }
            }
        }
        Ok(prefix)
    }
}
