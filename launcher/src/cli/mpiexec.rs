//! Called as `mpiexec` or `mpirun`: the flags of MPICH, Intel MPI and Open MPI, put into those of `lull run`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};
use clap::CommandFactory;

enum Meaning {
    /// The flag of `lull run` with this name.
    Same(&'static str),
    /// These words of `lull run`.
    Words(&'static str),
    /// `NAME VALUE` or `NAME=VALUE`, for the flag of `lull run` with this name.
    Variable(&'static str),
    /// It asks for what lull does anyway, and has this many values.
    Needless(usize),
    /// Open MPI's `--map-by`, whose values need translating too.
    MapBy,
    /// `-launcher ssh`, which names a kind of remote shell.
    Launcher,
}

fn meaning(flag: &str) -> Option<Meaning> {
    use Meaning::*;
    Some(match flag {
        "n" | "np" | "c" => Same("ranks"),
        "f" | "machinefile" | "machine" => Same("hostfile"),
        "host" | "hostlist" | "H" => Same("hosts"),
        "N" | "npernode" | "perhost" => Same("ppn"),
        "x" => Same("genv"),
        "wd" => Same("wdir"),
        "l" | "prepend-rank" => Same("tag-output"),
        "v" => Same("verbose"),
        "usize" => Same("universe-size"),
        "launcher-exec" | "bootstrap-exec" => Same("rsh"),
        "rr" | "bynode" => Words("--map-by=round-robin"),
        "pernode" => Words("--ppn=1"),
        "env" => Variable("env"),
        "genv" => Variable("genv"),
        "map-by" => MapBy,
        "launcher" | "bootstrap" => Launcher,
        "oversubscribe" | "allow-run-as-root" | "use-hwthread-cpus" | "genvall" | "envall" | "q"
        | "quiet" => Needless(0),
        "genvlist" | "envlist" => Needless(1),
        // These tune Open MPI's internals, which lull does not have.
        "mca" | "gmca" => Needless(2),
        _ => return None,
    })
}

/// The words of `lull run` for the first program, and those for each further one.
pub fn translate(words: &[OsString]) -> Result<Vec<Vec<OsString>>> {
    let mut translator = Translator { lull: super::Command::command(), job: Vec::new(), program: Vec::new() };
    let mut sections = Vec::new();
    for mut words in words.split(|word| word == ":") {
        while let [word, rest @ ..] = words
            && word.as_bytes().starts_with(b"-")
        {
            words = rest;
            match word.to_str() {
                Some("--") => break,
                Some("-V" | "-version" | "--version") => {
                    return Ok(vec![vec!["lull".into(), "--version".into()]]);
                }
                Some("-h" | "-help" | "--help") => translator.job.push("--help".into()),
                _ => translator.flag(word, &mut words)?,
            }
        }
        sections.push([&std::mem::take(&mut translator.program), &["--".into()][..], words].concat());
    }
    sections[0].splice(..0, ["lull".into(), "run".into()].into_iter().chain(translator.job));
    Ok(sections)
}

struct Translator {
    lull: clap::Command,
    /// The flags for the whole job, wherever they stood, and those for the present program.
    job: Vec<OsString>,
    program: Vec<OsString>,
}

impl Translator {
    /// Translates `word`, taking its values from the front of `rest`.
    fn flag(&mut self, word: &OsStr, rest: &mut &[OsString]) -> Result<()> {
        let (name, mut attached) = split_at_equals(word);
        let written = name.to_string_lossy();
        let name = written.trim_start_matches('-');
        let mut value = || {
            let value = attached.take().or_else(|| rest.split_off_first().map(OsString::as_os_str));
            value.map(OsStr::to_owned).with_context(|| format!("{written} needs a value"))
        };
        match meaning(name) {
            None => self.pass(name, value).with_context(|| format!("{written}"))?,
            Some(Meaning::Same(name)) => self.pass(name, value)?,
            Some(Meaning::Words(words)) => self.job.push(words.into()),
            Some(Meaning::Needless(values)) => (0..values).try_for_each(|_| value().map(drop))?,
            Some(Meaning::Variable(name)) => {
                let mut assignment = value()?;
                if split_at_equals(&assignment).1.is_none() {
                    assignment = [assignment, value()?].join(OsStr::new("="));
                }
                self.pass(name, || Ok(assignment))?;
            }
            Some(Meaning::MapBy) => {
                let policy = value()?.to_string_lossy().to_ascii_lowercase();
                match policy.split(':').filter(|&part| part != "oversubscribe").collect::<Vec<_>>()[..] {
                    [] | [""] => {}
                    ["ppr", count, "node"] => self.job.push(format!("--ppn={count}").into()),
                    _ => self.job.push(format!("--map-by={}", policy.replace(":oversubscribe", "")).into()),
                }
            }
            Some(Meaning::Launcher) => match value()?.to_str() {
                Some("ssh" | "slurm" | "fork") => {}
                _ => bail!("{written} must be ssh, slurm or fork; --rsh takes any command"),
            },
        }
        Ok(())
    }

    /// Adds the flag that `lull run` calls `name`.
    fn pass(&mut self, name: &str, value: impl FnOnce() -> Result<OsString>) -> Result<()> {
        let is_it = |flag: &&clap::Arg| flag.get_long() == Some(name);
        let flag = self.lull.find_subcommand("run").and_then(|run| run.get_arguments().find(is_it));
        let mut word = OsString::from(format!("--{name}"));
        if flag.context("no such flag (see --help)")?.get_action().takes_values() {
            word = [word, value()?].join(OsStr::new("="));
        }
        let for_program = super::run::Further::command().get_arguments().any(|flag| is_it(&flag));
        if for_program { &mut self.program } else { &mut self.job }.push(word);
        Ok(())
    }
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}
