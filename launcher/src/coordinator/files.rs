//! The files that take the ranks' output in place of the launcher's own streams.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::lines::{Lines, Tag};
use super::pattern::Facts;
use crate::cli::output::Pattern;
use crate::wire::{Rank, Stream};

pub struct OutputFile {
    pub file: File,
    pub path: PathBuf,
}

#[derive(Default)]
pub struct Files {
    /// Each file once, however many streams lead to it.
    files: Vec<(Arc<OutputFile>, Lines)>,
    routes: HashMap<(Rank, Stream), usize>,
}

impl Files {
    /// Makes or empties the file of each rank's streams that have a pattern.
    pub fn create(
        patterns: [(Stream, &Option<Pattern>); 2],
        facts: &Facts,
        tag: &Option<Tag>,
    ) -> Result<Self> {
        let (mut files, mut by_name, mut by_identity) = (Self::default(), HashMap::new(), HashMap::new());
        for (stream, pattern) in patterns.into_iter().filter_map(|(stream, it)| Some((stream, it.as_ref()?)))
        {
            for rank in 0..facts.size() {
                let mut name = Vec::new();
                facts.expand(pattern, rank, stream, &mut name);
                let path = PathBuf::from(OsString::from_vec(name));
                if !by_name.contains_key(&path) {
                    let (file, identity) = create(&path)
                        .with_context(|| format!("cannot write output to {}", path.display()))?;
                    let index = *by_identity.entry(identity).or_insert_with(|| {
                        files.files.push((
                            Arc::new(OutputFile { file, path: path.clone() }),
                            Lines::new(tag.clone()),
                        ));
                        files.files.len() - 1
                    });
                    by_name.insert(path.clone(), index);
                }
                files.routes.insert((rank, stream), by_name[&path]);
            }
        }
        Ok(files)
    }

    pub fn of(&mut self, rank: Rank, stream: Stream) -> Option<&mut (Arc<OutputFile>, Lines)> {
        self.files.get_mut(*self.routes.get(&(rank, stream))?)
    }

    pub fn all(&mut self) -> &mut [(Arc<OutputFile>, Lines)] {
        &mut self.files
    }
}

fn create(path: &Path) -> std::io::Result<(File, (u64, u64))> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    let file = File::create(path)?;
    let identity = file.metadata().map(|found| (found.dev(), found.ino()))?;
    Ok((file, identity))
}
