//! Where results go: tables on standard output, and files.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::Results;
use crate::distinct;
use crate::histogram::Histogram;

/// The files to write, by format.
#[derive(Args)]
#[command(next_help_heading = "Results", about = None)]
pub struct Export {
    /// Write all samples as JSON; without FILE, in place of the tables
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = Self::STANDARD_OUTPUT)]
    json: Option<PathBuf>,
    /// Write a row for each figure as CSV; without FILE, in place of the tables
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = Self::STANDARD_OUTPUT)]
    csv: Option<PathBuf>,
    /// Write one self-contained page with plots; without FILE, in place of the tables
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = Self::STANDARD_OUTPUT)]
    html: Option<PathBuf>,
}

type Format = fn(&Results) -> String;

impl Export {
    /// In place of a file, it has that format printed instead of the tables.
    const STANDARD_OUTPUT: &str = "-";

    fn targets(&self) -> impl Iterator<Item = (&Path, &'static str, Format)> {
        let all: [(_, _, Format); 3] = [
            (&self.json, "--json", Results::to_json),
            (&self.csv, "--csv", Results::to_csv),
            (&self.html, "--html", Results::to_html),
        ];
        all.into_iter().filter_map(|(path, flag, format)| Some((path.as_deref()?, flag, format)))
    }

    /// Refuses now what could not be saved after the runs. It leaves every file as it is.
    pub fn check(&self) -> Result<()> {
        let paths = distinct(self.targets().map(|(path, ..)| path));
        ensure!(
            paths.len() == self.targets().count(),
            "--json, --csv and --html each need a FILE of their own"
        );
        let mut files = self.targets().filter(|(path, ..)| *path != Self::STANDARD_OUTPUT);
        files
            .try_for_each(|(path, flag, _)| check(path).with_context(|| format!("{flag} {}", path.display())))
    }

    /// Writes everything, even if one thing fails.
    pub fn deliver(&self, results: &Results) -> Result<()> {
        let mut printed = None;
        let mut writes = Vec::new();
        for (path, _, format) in self.targets() {
            if path == Self::STANDARD_OUTPUT {
                printed = Some(format(results));
            } else {
                writes.push(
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
        writes.push(print(&printed.unwrap_or_else(|| tables(results))));
        writes.into_iter().collect()
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) -> Result<()> {
    let written = std::io::stdout().write_all(text.as_bytes());
    let is_enough = written.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe);
    if is_enough { Ok(()) } else { written.context("cannot write the output") }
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
    for section in results.sections() {
        lines.extend([String::new(), section.title]);
        let mut table = section.table.lines();
        if let Some(bins) = results.bins(section.cases[0]) {
            table[0] += &format!("   {}", Histogram::scale(bins.clone()));
            for (variant, line) in table[1..].iter_mut().enumerate() {
                let drawn = results.histogram(section.cases[0], variant).map(|it| it.sparkline(bins.clone()));
                *line += format!("   {}", drawn.unwrap_or_default()).trim_end();
            }
        }
        lines.extend(table);
    }
    let sentences = [results.warnings.clone(), results.failures(), results.findings.clone()].concat();
    lines.extend((!sentences.is_empty()).then(String::new).into_iter().chain(sentences));
    lines.join("\n") + "\n"
}
