//! Starting this host's ranks. Everything here may block.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::Pid;

use super::binding::{self, Bound, Crowd, Gpus};
use super::profilers;
use crate::executable::{self, Executable};
use crate::loader::Environment;
use crate::monitor::StatusHandles;
use crate::process;
use crate::process::spawn::{Spawn, c_string, c_strings, c_variables};
use crate::wire::{Host, Job, Program, Rank};

/// Ranks inherit their extra descriptors from this number up, clear of the ones that scripts redirect.
const FIRST_INHERITED: i32 = lull_pmi::FIRST_DESCRIPTOR;
/// The PMI socket and the two output pipes.
const DESCRIPTORS_PER_RANK: usize = 3;
/// For the agent itself and the links below it.
const SPARE_DESCRIPTORS: usize = 128;

/// A running rank, and the agent's ends of its descriptors.
pub struct Started {
    pub rank: Rank,
    pub program: usize,
    pub pid: Pid,
    /// Whether it may be an MPI program in C, or start one.
    pub may_load_mpi: bool,
    pub pmi: UnixStream,
    pub input: Option<OwnedFd>,
    pub output: OwnedFd,
    pub errors: OwnedFd,
    /// Kills the rank's group when closed, even if the agent and its guard die at once.
    pub lifeline: Option<OwnedFd>,
    /// Where it is bound, if the user wants to know.
    pub note: Option<String>,
}

/// After an error, the ranks that were started are still children of this process.
pub fn ranks(
    job: &Job,
    host: Host,
    scratch: Option<&Path>,
    status_handles: &StatusHandles,
) -> Result<Vec<Started>> {
    let programs = job.programs.iter().enumerate();
    let programs = programs.flat_map(|(index, program)| std::iter::repeat_n(index, program.ranks as usize));
    let everyone = (0..).zip(programs).zip(job.host_of_each_rank());
    let mine: Vec<(Rank, usize)> = everyone.filter(|&(_, its)| its == host).map(|(rank, _)| rank).collect();

    let numbers: Vec<_> = mine.iter().map(|&(rank, _)| rank).collect();
    let starter = Starter::new(job, host, &numbers, status_handles)?;
    let crowd = Crowd::among(mine.len(), &starter.bindings);
    process::leave_terminal();
    let mut started = Vec::with_capacity(mine.len());
    for ranks in mine.chunk_by(|a, b| a.1 == b.1) {
        let program = &job.programs[ranks[0].1];
        let command = Command::new(job, program, mine.len(), crowd, scratch)?;
        for &(rank, index) in ranks {
            let result = starter.start(&command, rank, index, started.len());
            started.push(result.map_err(|error| executable::cannot_run(&program.command[0], &error))?);
        }
    }
    Ok(started)
}

/// What all ranks of one program share.
struct Command {
    path: CString,
    arguments: Vec<CString>,
    environment: Vec<CString>,
    gpus: Option<Gpus>,
    may_load_mpi: bool,
}

impl Command {
    /// Also enters the program's folder: once a host, since each look-up may cost a trip to a file server.
    fn new(
        job: &Job,
        program: &Program,
        local_size: usize,
        crowd: Crowd,
        scratch: Option<&Path>,
    ) -> Result<Self> {
        std::env::set_current_dir(&program.folder)
            .with_context(|| format!("cannot enter the folder {} (see --wdir)", program.folder.display()))?;
        let mut environment = Environment::new(job, program);
        let staged = scratch.zip(program.staged.as_ref());
        let path = match staged {
            Some((scratch, staged)) => scratch.join(&staged.program),
            None => {
                executable::find(&program.command[0], environment.get("PATH"), &program.folder, &job.folder)?
            }
        };
        let libraries = staged.map(|(scratch, staged)| scratch.join(&staged.libraries));
        if let Some(libraries) = &libraries {
            environment.search_first(libraries)?;
        }
        let executable = Executable::inspect(&path);
        executable.refuse_open_mpi(&program.command[0])?;
        if !job.keep_mpi && executable.may_load_mpi() {
            environment.refuse_open_mpi();
            match libraries.map_or_else(lull_prefix::library_folder, Ok) {
                Ok(folder) => {
                    let search_path = environment.get("LD_LIBRARY_PATH");
                    for profiler in profilers::linked(&executable, &path, search_path, &program.folder) {
                        environment.preload(&profiler);
                    }
                    environment.substitute_mpi(&folder, executable.mpi_library())?
                }
                // Most such programs need no C library, and one that loads another MPI is noticed.
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge && !executable.links_mpi() => {}
                Err(error) => return Err(error.into()),
            }
        }
        environment.write_lines_at_once();
        environment.rest_crowded_threads(program, crowd);
        Ok(Self {
            gpus: job.gpus_per_rank.map(|each| Gpus::take(&mut environment, each, local_size)).transpose()?,
            path: c_string(path)?,
            arguments: c_strings(&program.command)?,
            environment: c_variables(&environment.0)?,
            may_load_mpi: executable.may_load_mpi(),
        })
    }
}

/// What all ranks of one host share.
struct Starter<'a> {
    job: &'a Job,
    local_size: usize,
    null: File,
    /// Placeholders that keep three numbers free of descriptors that the user passes to the ranks.
    reserved: [OwnedFd; 3],
    status_handles: &'a StatusHandles,
    lifelines: bool,
    bindings: Vec<Bound>,
}

impl<'a> Starter<'a> {
    fn new(job: &'a Job, host: Host, ranks: &[Rank], status_handles: &'a StatusHandles) -> Result<Self> {
        let local_size = ranks.len();
        let inputs = ranks.iter().filter(|&&rank| job.reads_input(rank)).count().saturating_sub(1);
        let limit = usize::try_from(process::raise_descriptor_limit().hard).unwrap_or(usize::MAX);
        let needed = local_size * DESCRIPTORS_PER_RANK + inputs + FIRST_INHERITED as usize + 8;
        ensure!(needed <= limit, "{local_size} ranks need {needed} descriptors, but `ulimit -Hn` is {limit}");
        let null = File::open("/dev/null").context("cannot open /dev/null")?;
        let reserve = || {
            let fd = fcntl(&null, FcntlArg::F_DUPFD_CLOEXEC(FIRST_INHERITED))?;
            // SAFETY: the descriptor is new, so nothing else owns it.
            Ok::<_, io::Error>(unsafe { OwnedFd::from_raw_fd(fd) })
        };
        Ok(Self {
            reserved: [reserve()?, reserve()?, reserve()?],
            status_handles,
            lifelines: needed + local_size + SPARE_DESCRIPTORS <= limit,
            bindings: binding::bind(job, host, ranks)?,
            job,
            local_size,
            null,
        })
    }

    fn start(&self, command: &Command, rank: Rank, program: usize, local: usize) -> io::Result<Started> {
        let [pmi_number, lifeline_number, table_number] = self.reserved.each_ref().map(AsRawFd::as_raw_fd);
        let (pmi, its_pmi) = UnixStream::pair()?;
        let (output, its_output) =
            self.job.terminal.then(terminal).and_then(Result::ok).map_or_else(process::pipe, Ok)?;
        let (errors, its_errors) = process::pipe()?;
        let reads = self.job.reads_input(rank);
        let (its_input, input) = (reads && self.job.forward_input).then(process::pipe).transpose()?.unzip();
        let (its_lifeline, lifeline) = self.lifelines.then(process::pipe).transpose()?.unzip();

        let mut descriptors =
            vec![(its_output.as_fd(), 1), (its_errors.as_fd(), 2), (its_pmi.as_fd(), pmi_number)];
        descriptors
            .extend(its_input.as_ref().map(AsFd::as_fd).or((!reads).then(|| self.null.as_fd())).zip(Some(0)));
        descriptors.extend(its_lifeline.as_ref().map(|fd| (fd.as_fd(), lifeline_number)));
        descriptors.push((self.status_handles.descriptor(), table_number));
        let mut identity =
            vec![self.status_handles.variable(local, table_number), ("PMI_FD", pmi_number.to_string())];
        for (name, open_mpis, number) in [
            ("PMI_RANK", "OMPI_COMM_WORLD_RANK", rank as usize),
            ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", self.job.size() as usize),
            ("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", local),
            ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", self.local_size),
        ] {
            identity.push((name, number.to_string()));
            identity.extend(self.job.open_mpi_variables.then(|| (open_mpis, number.to_string())));
        }
        identity
            .extend(self.job.open_mpi_variables.then(|| ("OMPI_COMM_WORLD_NODE_RANK", local.to_string())));
        identity.extend(command.gpus.as_ref().map(|gpus| (gpus.variable, gpus.of(local))));
        let (identity, bound) = (c_variables(identity)?, self.bindings.get(local));
        let spawn = Spawn {
            path: &command.path,
            arguments: &command.arguments,
            environment: [&command.environment, &identity],
            descriptors: &descriptors,
            own_group: true,
            die_with_parent: true,
            lifeline: self.lifelines.then_some(lifeline_number),
            cpus: bound.map(|bound| &bound.cpus),
        };
        let (pid, may_load_mpi) = (spawn.start()?, command.may_load_mpi);
        let note = bound.and_then(|bound| bound.note.clone());
        Ok(Started { rank, program, pid, may_load_mpi, pmi, input, output, errors, lifeline, note })
    }
}

/// Like a pipe, but C and Python flush each line that they write to it.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let pair = nix::pty::openpty(None, None)?;
    for fd in [&pair.master, &pair.slave] {
        fcntl(fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    let mut settings = tcgetattr(&pair.slave)?;
    cfmakeraw(&mut settings);
    tcsetattr(&pair.slave, SetArg::TCSANOW, &settings)?;
    Ok((pair.master, pair.slave))
}
