//! Telling from the environment which launcher has started this process, if any.

#![forbid(unsafe_code)]

use std::{env, io};

use nix::unistd::{getpgrp, getpid, getsid};

/// Variables by which launchers that lull cannot speak to give the job's size, and what to do instead.
const FOREIGN_SIZES: &[(&str, &str)] = &[
    (
        "OMPI_COMM_WORLD_SIZE",
        "Open MPI's launcher, but without its PMIx variables; pass those on, or use `lull run`",
    ),
    ("SLURM_STEP_NUM_TASKS", "srun without PMI; use `srun --mpi=pmi2`, `srun --mpi=pmix` or `lull run`"),
    ("PMI_SIZE", "a launcher that passed no PMI_FD; use `lull run`"),
    ("MV2_COMM_WORLD_SIZE", "MVAPICH's launcher; use `lull run`"),
];

/// Variables that show such a launcher without giving the size.
const FOREIGN_MARKS: &[(&str, &str)] = &[
    ("PMI_PORT", "a launcher that offers PMI on a port; drop `-pmi-port`, or use `lull run`"),
    ("PALS_RANKID", "the PALS launcher; use `lull run`"),
    ("ALPS_APP_PE", "the ALPS launcher; use `lull run`"),
];

/// The step in which salloc runs the user's shell.
const INTERACTIVE_STEP: &str = "4294967290";

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

/// What a launcher speaks.
pub enum Protocol {
    Pmi,
    Pmix,
}

/// That of the launcher which means this process to be a rank. One launcher may have started another's daemons.
pub fn offered() -> Option<Protocol> {
    // Hydra leaves PMIx's variables alone, and Open MPI leaves `PMI_FD` but closes its socket.
    let is_stale =
        || is_set("OMPI_COMM_WORLD_RANK") && !super::number("PMI_FD").is_ok_and(super::pmi::is_inherited);
    match (offers_pmi(), offers_pmix()) {
        (true, true) if is_stale() => Some(Protocol::Pmix),
        (true, _) => Some(Protocol::Pmi),
        (false, is_offered) => is_offered.then_some(Protocol::Pmix),
    }
}

fn offers_pmix() -> bool {
    let is_slurms = || env::var("PMIX_NAMESPACE").is_ok_and(|it| it.starts_with("slurm."));
    is_set("PMIX_RANK") && !(is_slurms() && in_slurm_shell())
}

/// Whether `PMI_FD` is meant for this process.
fn offers_pmi() -> bool {
    // A shell with job control gives each command a group of its own. lull and Hydra set the last variable.
    let was_typed = || in_slurm_shell() && getsid(None) != Ok(getpgrp()) && !is_set("MPI_LOCALRANKID");
    is_set("PMI_FD") && !was_typed()
}

/// Whether it runs in the shell of `salloc` or `srun --pty`, whose variables describe tasks that are no ranks.
fn in_slurm_shell() -> bool {
    let is_first = !env::var("SLURM_PROCID").is_ok_and(|task| task != "0");
    let is_on_terminal = is_set("SLURM_PTY_PORT") && is_first && getsid(None) != Ok(getpid());
    is_on_terminal || env::var("SLURM_STEP_ID").is_ok_and(|step| step == INTERACTIVE_STEP)
}

/// A job of N ranks must never turn into N worlds of one.
pub fn refuse() -> io::Result<()> {
    let is_explained = |variable: &str| match variable {
        "SLURM_STEP_NUM_TASKS" => in_slurm_shell(),
        "PMI_SIZE" => in_slurm_shell() && !is_set("MPI_LOCALRANKID"),
        // lull's mpirun sets it too, for the sake of scripts.
        "OMPI_COMM_WORLD_SIZE" => is_set("LULL_LAUNCHER") && !is_set("OMPI_UNIVERSE_SIZE"),
        _ => false,
    };
    let sizes = FOREIGN_SIZES.iter().filter(|(variable, _)| env::var(variable).is_ok_and(|size| size != "1"));
    let marks = FOREIGN_MARKS.iter().filter(|(variable, _)| is_set(variable));
    match sizes.chain(marks).find(|(variable, _)| !is_explained(variable)) {
        Some((variable, advice)) => {
            Err(io::Error::other(format!("{variable} shows that it was started by {advice}")))
        }
        None => Ok(()),
    }
}
