//! Called as `mpiexec` or `mpirun`: the flags and variables of MPICH, Intel MPI and Open MPI, put into the flags of
//! `lull run`. [`table`] says what each means.

mod mapping;
#[cfg(test)]
mod page;
mod request;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::CommandFactory;

use crate::hosts::list;
use request::{Request, Scope};
use table::{Meaning, Row, Source};

/// The names under which lull is this command.
pub const NAMES: [&str; 2] = ["mpiexec", "mpirun"];
/// Files of programs can name further ones, and so themselves.
const MAX_FILES: usize = 64;

/// Gives the value of a variable of the environment.
type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The words of `lull run` for the first program, and those for each further one.
pub fn translate(name: &str, words: &[OsString]) -> Result<Vec<Vec<OsString>>> {
    let (sections, warnings) = translate_in(&|name| std::env::var_os(name), name, words)?;
    for warning in warnings {
        let _nowhere_to_report = writeln!(std::io::stderr(), "lull: {warning}");
    }
    Ok(sections)
}

fn translate_in(
    environment: Environment,
    name: &str,
    words: &[OsString],
) -> Result<(Vec<Vec<OsString>>, Vec<String>)> {
    let (lull, mut request) = (super::Command::command(), Request::new());
    let run = lull.find_subcommand("run").expect("it is a command");
    request.is_for_open_mpi = name == "mpirun";
    let mut words: VecDeque<_> = words.iter().cloned().collect();
    if let Some(path) = environment("HYDRA_CONFIG_FILE").filter(|path| !path.is_empty()) {
        words = read_programs(path.as_ref()).context("HYDRA_CONFIG_FILE")?.into_iter().chain(words).collect();
    }
    let mut files = 0;
    while let Some(word) = words.pop_front() {
        if word == ":" {
            request.end_program();
        } else if word == "--" || !word.as_bytes().starts_with(b"-") {
            let command = &mut request.program().command;
            command.extend((word != "--").then_some(word));
            command.extend(std::iter::from_fn(|| words.pop_front_if(|word| word != ":")));
        } else {
            read_flag(&mut request, run, &word, &mut words)?;
            if let Some(path) = request.file_of_programs.take() {
                files += 1;
                ensure!(files <= MAX_FILES, "the files of programs name each other without end");
                let programs = read_programs(path.as_ref())?;
                ensure!(!programs.is_empty(), "{} names no program", path.display());
                words.extend([":".into()].into_iter().chain(programs));
            }
        }
        if request.wants_version {
            return Ok((vec![vec!["lull".into(), "--version".into()]], Vec::new()));
        }
    }
    let (defaults, mut warnings) = read_variables(&mut request, environment);
    request.fall_back_on(defaults, environment);
    warnings.append(&mut request.warnings);
    Ok((request.into_words(), warnings))
}

/// Takes the flag's values from the front of `rest`.
fn read_flag(
    request: &mut Request,
    run: &clap::Command,
    word: &OsStr,
    rest: &mut VecDeque<OsString>,
) -> Result<()> {
    let (written, mut attached) = split_at_equals(word);
    let written = written.to_string_lossy();
    let next = attached.or(rest.front().map(OsString::as_os_str)).map(OsStr::to_string_lossy);
    let row = table::find(&written, next.as_deref().unwrap_or_default());
    let mut value = || {
        let value = attached.take().map(OsStr::to_owned).or_else(|| rest.pop_front());
        value.with_context(|| format!("{written} needs a value"))
    };
    let Some(row) = row else {
        let name = written.trim_start_matches('-');
        let flag = run.get_arguments().find(|flag| flag.get_long() == Some(name));
        let flag = flag.with_context(|| format!("{written}: no such flag (see --help)"))?;
        request.add(Scope::of(name), name, flag.get_action().takes_values().then(value).transpose()?);
        return Ok(());
    };
    let mut values = Vec::new();
    for _ in row.values.split_whitespace() {
        // `-env NAME=VALUE` is `-env NAME VALUE`.
        match values.first().map(|first: &OsString| split_at_equals(first)) {
            Some((name, Some(value))) if row.values == "NAME VALUE" => {
                values = vec![name.into(), value.into()]
            }
            _ => values.push(value()?),
        }
    }
    request.is_for_open_mpi |= row.source == Source::OpenMpi;
    apply(request, row, &values).with_context(|| written.into_owned())
}

fn apply(request: &mut Request, row: &Row, values: &[OsString]) -> Result<()> {
    match row.meaning {
        Meaning::Is(flags) => flags.iter().for_each(|flag| request.add_written(None, flag, values)),
        Meaning::ForAll(flag) => request.add_written(Some(Scope::EachProgram), flag, values),
        Meaning::Read(_, read) => read(request, values)?,
        Meaning::Needless(_) => {}
        Meaning::Refused(advice) => bail!("lull cannot do that; {advice}"),
    }
    Ok(())
}

/// What the variables ask for. A site's modules set many, so one that cannot be honoured only gets a warning.
fn read_variables(request: &mut Request, environment: Environment) -> (Request, Vec<String>) {
    let (mut defaults, mut warnings) = (Request::new(), Vec::new());
    let variable =
        |name: &str| request.variable(name).or_else(|| environment(name)).filter(|it| !it.is_empty());
    defaults.threads = variable("OMP_NUM_THREADS");
    let home = environment("HOME").filter(|_| request.is_for_open_mpi);
    let saved = home.map_or_else(Vec::new, |home| read_parameters(home.as_ref(), &mut warnings));
    for row in table::rows() {
        for spelling in row.spellings.split(' ').filter(|spelling| !spelling.starts_with('-')) {
            let given =
                request.parameters.iter().rfind(|(key, _)| key == spelling).map(|(_, value)| value.clone());
            let is_flag = given.is_some();
            let value = if spelling.starts_with(char::is_uppercase) {
                variable(spelling)
            } else {
                let from = |prefix| variable(&format!("{prefix}_MCA_{spelling}"));
                let from_file = || saved.iter().rfind(|(key, _)| key == spelling).map(|it| it.1.clone());
                given.or_else(|| from("OMPI")).or_else(|| from("PRTE")).or_else(from_file)
            };
            let Some(value) = value.filter(|value| !row.values.is_empty() || values::is_true(value)) else {
                continue;
            };
            let add = |defaults: &mut Request| apply(defaults, row, std::slice::from_ref(&value));
            if let Err(error) =
                if is_flag { add(&mut defaults) } else { defaults.unless_outranked(environment, add) }
            {
                warnings.push(format!("{spelling}={} is ignored: {error:#}", value.display()));
            }
        }
    }
    (defaults, warnings)
}

/// The parameters in the user's own files of Open MPI.
fn read_parameters(home: &Path, warnings: &mut Vec<String>) -> Vec<(String, OsString)> {
    let parameter = |line: &str| {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        Ok((key.trim().to_owned(), value.trim().trim_matches('"').into()))
    };
    let read = |path: PathBuf| {
        let parameters = list::read_bytes(&path).and_then(|bytes| list::parse_lines(&bytes, parameter));
        parameters.inspect_err(|error| warnings.push(format!("{} is ignored: {error:#}", path.display())))
    };
    let paths = [".openmpi", ".prte"].map(|folder| home.join(folder).join("mca-params.conf"));
    paths.into_iter().filter(|path| path.exists()).flat_map(read).flatten().collect()
}

/// As in a shell, a `#` within a word or within quotes begins no comment.
fn before_comment(line: &str) -> &str {
    let begins_word = |before: &&str| {
        before.chars().next_back().is_none_or(char::is_whitespace) && shlex::split(before).is_some()
    };
    line.match_indices('#').map(|(at, _)| &line[..at]).find(begins_word).unwrap_or(line)
}

/// The words of a file with a program on each line, each followed by a colon.
fn read_programs(path: &Path) -> Result<Vec<OsString>> {
    let words = |line: &str| {
        // Editors put these in, and a shell would keep them.
        let line = line.replace('\u{a0}', " ");
        let (line, goes_on) = line.strip_suffix('\\').map_or((&*line, false), |line| (line, true));
        let words = shlex::split(line).context("a quote is not closed")?;
        Ok(words.into_iter().chain((!goes_on).then(|| ":".into())).map(OsString::from).collect::<Vec<_>>())
    };
    let lines = list::parse_lines_cut(&list::read_bytes(path)?, before_comment, words);
    Ok(lines.with_context(|| path.display().to_string())?.concat())
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}
