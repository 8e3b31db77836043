//! Where results go: tables on standard output, and files.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::results::Results;
use super::{csv, distinct, page};
use crate::text;

const STANDARD_OUTPUT: &str = "-";

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub struct Export {
    /// Write all samples as JSON; without FILE, in place of the tables
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STANDARD_OUTPUT)]
    json: Option<PathBuf>,
    /// Write a row for each figure as CSV; without FILE, in place of the tables
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STANDARD_OUTPUT)]
    csv: Option<PathBuf>,
    /// Write one self-contained page with plots; without FILE, in place of the tables
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STANDARD_OUTPUT)]
    html: Option<PathBuf>,
}

type Format = fn(&Results) -> String;

impl Export {
    fn wishes(&self) -> impl Iterator<Item = (&Path, &'static str, Format)> {
        let all: [(_, _, Format); 3] = [
            (&self.json, "--json", Results::json),
            (&self.csv, "--csv", csv::write),
            (&self.html, "--html", page::write),
        ];
        all.into_iter().filter_map(|(path, flag, format)| Some((path.as_deref()?, flag, format)))
    }

    /// Refuses now what could not be saved after the runs. It leaves every file as it is.
    pub fn check(&self) -> Result<()> {
        let paths = distinct(self.wishes().map(|wish| wish.0));
        ensure!(
            paths.len() == self.wishes().count(),
            "--json, --csv and --html each need a FILE of their own"
        );
        let mut files = self.wishes().filter(|(path, ..)| *path != STANDARD_OUTPUT);
        files
            .try_for_each(|(path, flag, _)| check(path).with_context(|| format!("{flag} {}", path.display())))
    }

    /// Writes everything, even if one thing fails.
    pub fn deliver(&self, results: &Results) -> Result<()> {
        let mut printed = None;
        let mut outcomes = Vec::new();
        for (path, _, format) in self.wishes() {
            if path == STANDARD_OUTPUT {
                printed = Some(format(results));
            } else {
                outcomes.push(
                    fs::write(path, format(results))
                        .with_context(|| format!("cannot write {}", path.display())),
                );
            }
        }
        if printed.is_some() {
            results
                .failures()
                .iter()
                .try_for_each(|failure| writeln!(std::io::stderr(), "lull: {failure}"))?;
        }
        outcomes.push(text::print(&printed.unwrap_or_else(|| tables(results))));
        outcomes.into_iter().collect()
    }
}

fn check(path: &Path) -> Result<()> {
    match path.metadata() {
        Ok(found) if found.is_file() || found.is_dir() => {
            // After a flag without its FILE, this is the user's program.
            let is_program = found.is_file() && found.permissions().mode() & 0o111 != 0;
            ensure!(!is_program, "that is a program; name another file, or put `--` before the program");
            File::options().append(true).open(path)?;
        }
        Ok(_) => {}
        Err(_) => File::create_new(path).and_then(|_| fs::remove_file(path))?,
    }
    Ok(())
}

fn tables(results: &Results) -> String {
    let mut lines = vec![results.command.clone(), format!("{}. {}", results.machine, results.legend())];
    for table in results.tables() {
        lines.extend([String::new(), table.title]);
        lines.extend(text::table(&table.header.join(","), &["variant"], table.rows));
    }
    let sentences: Vec<_> = results.failures().into_iter().chain(results.findings.iter().cloned()).collect();
    lines.extend((!sentences.is_empty()).then(String::new).into_iter().chain(sentences));
    lines.join("\n") + "\n"
}
