//! The ways in which `lull compare` runs a program.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, anyhow, ensure};
use lull_benches::list;
use lull_benches::results::Variant;
use lull_core::WaitMode;
use lull_core::config::{ProgressMode, settings};

use crate::cli::run::{Assignment, Program, Run};
use crate::executable::{self, Executable};
use crate::plan::programs;
use crate::{cli, plan};

/// A variant, and how to run it.
pub struct Way {
    pub variant: Variant,
    pub job: Run,
    /// The words of another MPI's launcher, or none for lull's.
    pub launcher: Vec<OsString>,
}

/// Each combination of the lists in `job`'s flags, then the program's own MPI, and then each of `others`.
pub fn all(mut job: Run, others: &[String]) -> Result<Vec<Way>> {
    refuse_accounts(&job)?;
    let transports = axis(&mut job.transport, |list| list.split(',').map(transport).collect())?;
    let progress = axis(&mut job.progress, |it| Ok(names(list::<ProgressMode>("--progress", it)?)))?;
    let varies_otherwise = !(transports.is_empty() && progress.is_empty() && others.is_empty());
    let modes = match job.wait.as_deref() {
        Some(modes) => list("--wait", modes)?,
        None if varies_otherwise => vec![mode_in_force(&job)?],
        None => WaitMode::ALL.into(),
    };
    let policies: Vec<_> = modes.into_iter().map(Variant::waiting).collect();
    let place = |variant: Variant| {
        let mut job = Run { wait: variant.wait.clone(), keep_mpi: variant.wait.is_none(), ..job.clone() };
        job.transport = variant.transport.clone().or(job.transport);
        job.progress = variant.progress.clone().or(job.progress);
        Way { variant, job, launcher: Vec::new() }
    };
    let mut ways: Vec<_> = Variant::grid(&policies, &transports, &progress).into_iter().map(place).collect();
    if job.keep_mpi || programs(&job).all(has_own_mpi) {
        ways.push(place(Variant::default()));
    }
    for words in others {
        ways.push(ways[0].changed_by(words.trim()).with_context(|| format!("--variant {words:?}"))?);
    }
    let mut names = std::collections::HashSet::new();
    ways.retain(|way| names.insert(way.variant.name()));
    Ok(ways)
}

fn refuse_accounts(job: &Run) -> Result<()> {
    ensure!(
        !job.report && job.trace.is_none() && !job.verbose,
        "--report, --trace and --verbose are for `lull run`"
    );
    Ok(())
}

/// The values of a flag that lists several. One alone stays a setting of the whole job.
fn axis(flag: &mut Option<String>, parse: impl Fn(&str) -> Result<Vec<String>>) -> Result<Vec<String>> {
    flag.take_if(|list| list.contains(',')).map_or(Ok(Vec::new()), |list| parse(&list))
}

fn names(values: Vec<impl ToString>) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

fn transport(name: &str) -> Result<String> {
    ensure!(!name.trim().is_empty(), "--transport: a name is missing");
    check("LULL_TRANSPORT", name).map(|()| name.trim().to_ascii_lowercase())
}

/// Refuses now what the ranks would, perhaps after other variants have run for long.
fn check(variable: &str, value: &str) -> Result<()> {
    let setting = settings::TABLE.iter().find(|setting| setting.variable == variable);
    setting.map_or(Ok(()), |it| it.check(value)).map_err(|error| anyhow!("{}", error.cause()))
}

fn mode_in_force(job: &Run) -> Result<WaitMode> {
    let given = job.genv.iter().rfind(|it| it.name == "LULL_WAIT").and_then(|it| it.value.clone());
    let text = given.or_else(|| std::env::var_os("LULL_WAIT")).unwrap_or_default();
    match text.to_string_lossy().trim() {
        "" => Ok(WaitMode::default()),
        text => text.parse().map_err(|error: lull_core::Error| anyhow!("LULL_WAIT: {}", error.cause())),
    }
}

impl Way {
    /// The words are `[NAME=VALUE]... [FLAGS | LAUNCHER [ARGS]] [-- PROGRAM [ARGS]]`, or a way to wait.
    fn changed_by(&self, text: &str) -> Result<Self> {
        let mut words = shlex::split(text).context("a quote is not closed")?;
        ensure!(!words.is_empty(), "it is empty; give variables, flags or a launcher");
        let mut job = Run { keep_mpi: false, ..self.job.clone() };
        if let Some(at) = words.iter().position(|word| word == "--") {
            job.program.command = words.drain(at..).skip(1).map(Into::into).collect();
            ensure!(!job.program.command.is_empty(), "a program must follow `--`");
            ensure!(job.further.is_empty(), "`--` can replace only the program of a job that has one");
        }
        let variables: Vec<_> = words.iter().map_while(|word| assignment(word)).collect();
        let rest = &words[variables.len()..];
        for (name, value) in variables {
            // A flag or a program's own variable would win over the job's.
            match name {
                "LULL_WAIT" => job.wait = Some(value.into()),
                "LULL_TRANSPORT" => job.transport = Some(value.into()),
                "LULL_PROGRESS" => job.progress = Some(value.into()),
                _ => {}
            }
            let all = std::iter::once(&mut job.program).chain(&mut job.further);
            all.for_each(|program| program.env.retain(|it| it.name != name));
            job.genv.push(Assignment { name: name.into(), value: Some(value.into()) });
        }
        let mut launcher = Vec::new();
        match rest {
            [mode] if mode.parse::<WaitMode>().is_ok() || mode.contains(':') && !mode.contains('/') => {
                job.wait = Some(mode.clone());
            }
            [first, ..] if !first.starts_with('-') => {
                launcher.extend(rest.iter().map(OsString::from));
                super::other_launcher::check(&launcher, &job)?;
            }
            flags => cli::bench::change(&mut job, flags)?,
        }
        refuse_accounts(&job)?;
        let flags =
            [("LULL_WAIT", &job.wait), ("LULL_TRANSPORT", &job.transport), ("LULL_PROGRESS", &job.progress)];
        flags.into_iter().try_for_each(|(name, value)| check(name, value.as_deref().unwrap_or_default()))?;
        plan::assign(&job.genv)
            .try_for_each(|(name, value)| check(&name.to_string_lossy(), &value.to_string_lossy()))?;

        let mut variant = Variant::default();
        if launcher.is_empty() && !job.keep_mpi {
            (variant.wait, variant.transport, variant.progress) =
                (job.wait.clone(), job.transport.clone(), job.progress.clone());
        }
        variant.words = Some(text.into());
        Ok(Self { variant, job, launcher })
    }
}

/// The name and the value, if a shell would take the word for an assignment.
fn assignment(word: &str) -> Option<(&str, &str)> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    word.split_once('=').filter(|(name, _)| is_name(name))
}

/// Whether the program is linked to MPICH's libraries, and not by lull's own mpicc.
fn has_own_mpi(program: &Program) -> bool {
    let here = std::env::current_dir().unwrap_or_default();
    let folder = here.join(program.wdir.as_deref().unwrap_or(&here));
    let found = executable::find(&program.command[0], std::env::var_os("PATH").as_deref(), &folder, &here);
    let Executable { needed, rpath, runpath, .. } =
        found.map(|path| Executable::inspect(&path)).unwrap_or_default();
    let is_mpich = |name: &[u8]| name.starts_with(b"libmpi") && name.ends_with(b".so.12");
    let is_lulls = |folder: std::path::PathBuf| lull_prefix::holds_own_library(&folder);
    needed.iter().any(|name| is_mpich(name.as_bytes()))
        && !rpath.iter().chain(&runpath).flat_map(std::env::split_paths).any(is_lulls)
}
