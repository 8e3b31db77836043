//! Whole programs, with the inputs in `programs/`. Each must give a known answer.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::part::Key;
use super::workload::{Job, Reading, Stage, Workload};
use crate::peers::cache::Source;
use crate::peers::in_workspace;
use crate::peers::mpi::{Kind, Mpi};
use crate::peers::process::output_of;

const TOLERANCE: f64 = 1e-6;
const PATIENCE: Duration = Duration::from_secs(10);

struct Program {
    name: &'static str,
    /// Completes an `mpiexec`, unless the program has no build for this MPI.
    start: fn(Command, &Mpi, &Path) -> Result<Option<Command>>,
    /// What it prints before its answer, and the answer.
    answer: (&'static str, f64),
    /// What it prints before the seconds of each stretch of its computation, if it times them finely enough.
    timer: Option<&'static str>,
}

const PROGRAMS: [Program; 3] = [
    Program { name: "NWChem", start: nwchem, answer: ("Total SCF energy =", -76.027_126_7), timer: None },
    Program { name: "LAMMPS", start: lammps, answer: ("Answer:", -4.826_402_4), timer: Some("Loop time of") },
    Program { name: "PETSc", start: petsc, answer: ("Answer:", 0.073_660_35), timer: Some("Seconds:") },
];

fn nwchem(mut command: Command, mpi: &Mpi, scratch: &Path) -> Result<Option<Command>> {
    if mpi.kind == Kind::Openmpi {
        return Ok(None);
    }
    let packages = ["nwchem-mpich", "nwchem-data", "libscalapack-mpich2.2", "libblas3", "liblapack3"];
    let usr = Source::Debian(&packages).install("nwchem", &["usr/bin/nwchem.mpich"])?.join("usr");
    let libraries = usr.join(format!("lib/{}-linux-gnu", std::env::consts::ARCH));
    mpi.drop_in(&mut command, scratch, &[&libraries, &libraries.join("blas"), &libraries.join("lapack")])?;
    if mpi.kind == Kind::Mpich4 {
        // Otherwise its energy is wrong.
        command.env("ARMCI_USE_WIN_ALLOCATE", "0");
    }
    command.env("NWCHEM_BASIS_LIBRARY", usr.join("share/nwchem/libraries/"));
    command.current_dir(tempfile::tempdir_in(scratch)?.keep());
    command.arg(usr.join("bin/nwchem.mpich")).arg(in_workspace("benches/programs/water.nw"));
    Ok(Some(command))
}

fn lammps(mut command: Command, mpi: &Mpi, scratch: &Path) -> Result<Option<Command>> {
    if mpi.kind == Kind::Openmpi {
        return Ok(None);
    }
    let prefix = Source::Pip(&["lammps"]).install("lammps", &["bin/lmp"])?;
    // `bin/lmp` is a script, whose Python would count as part of the program.
    let script = "import sysconfig; print(sysconfig.get_path('platlib'))";
    let packages = output_of(Command::new(prefix.join("bin/python")).args(["-c", script]))?;
    mpi.drop_in(&mut command, scratch, &[])?;
    command.arg(Path::new(packages.trim_end()).join("lammps/lmp")).args(["-log", "none", "-in"]);
    command.arg(in_workspace("benches/programs/liquid.lmp"));
    Ok(Some(command))
}

fn petsc(mut command: Command, mpi: &Mpi, scratch: &Path) -> Result<Option<Command>> {
    let (name, kind, package) = match mpi.kind {
        Kind::Openmpi => ("petsc-openmpi", Kind::Openmpi, "openmpi=5"),
        // They lack extensions of MPICH 5 that this build calls.
        Kind::Mpich4 | Kind::Intel => return Ok(None),
        _ => ("petsc", Kind::Mpich5, "mpich"),
    };
    let prefix = Source::Conda(&["petsc=*=real*", package]).install(name, &["lib/libpetsc.so"])?;
    let program = scratch.join(name);
    if !program.exists() {
        let (source, libraries) = (in_workspace("benches/programs/poisson.c"), prefix.join("lib"));
        output_of(Mpi { kind, prefix }.compiler(&source, &program, &libraries).arg("-lpetsc"))?;
    }
    if kind != Kind::Openmpi {
        mpi.drop_in(&mut command, scratch, &[])?;
    }
    command.arg(program);
    Ok(Some(command))
}

/// The number after each `label`.
fn figures<'a>(output: &'a str, label: &'a str) -> impl Iterator<Item = f64> + 'a {
    output.lines().filter_map(move |line| {
        line.trim_start().strip_prefix(label)?.split_whitespace().next()?.parse().ok()
    })
}

impl Program {
    fn read(&self, output: &str, took: Duration) -> Result<Vec<(Key, f64)>> {
        let (label, right) = self.answer;
        let answer =
            figures(output, label).last().with_context(|| format!("it gave no answer:\n{output}"))?;
        ensure!((answer - right).abs() < TOLERANCE, "its answer {answer} is wrong: it should be {right}");
        let computing =
            self.timer.map(|label| (format!("{} without start-up", self.name), figures(output, label).sum()));
        let rows = [(self.name.into(), took.as_secs_f64())].into_iter().chain(computing);
        Ok(rows.map(|(row, seconds)| (Key { row, size: None }, 1e6 * seconds)).collect())
    }
}

pub struct Programs<'a>(pub Stage<'a>);

impl Workload for Programs<'_> {
    fn tests(&self) -> Vec<String> {
        PROGRAMS.iter().map(|program| program.name.into()).collect()
    }

    fn sizes(&self) -> Vec<u64> {
        Vec::new()
    }

    fn suits(&self, mpi: Kind) -> bool {
        self.0.suits(mpi)
    }

    fn jobs(&self, mpi: &Mpi, tests: &[String], _: &[u64]) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for program in PROGRAMS.iter().filter(|program| tests.iter().any(|test| test == program.name)) {
            let mut mpiexec = self.0.mpiexec(mpi, self.0.setting.ranks());
            mpiexec.envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
            let job = |command| Job {
                command,
                tests: vec![program.name.into()],
                sizes: Vec::new(),
                patience: PATIENCE,
            };
            jobs.extend((program.start)(mpiexec, mpi, self.0.scratch)?.map(job));
        }
        Ok(jobs)
    }

    fn read(&self, job: &Job, output: &str, took: Option<Duration>) -> Result<Reading> {
        let program = PROGRAMS.iter().find(|program| job.tests == [program.name]).expect("`jobs` made it");
        let micros = took.map(|took| program.read(output, took)).transpose()?;
        Ok(Reading { micros: micros.unwrap_or_default(), begun: job.tests.clone(), ..Reading::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_right_answer_has_times() {
        let program = Program { answer: ("Answer:", 2.5), ..PROGRAMS[1] };
        let read = |answer| {
            let output = format!("Loop time of 0.25 on 2 procs\nLoop time of 0.5 on 2 procs\n{answer}\n");
            let times = program.read(&output, Duration::from_secs(1)).ok()?;
            Some(Vec::from_iter(times.into_iter().map(|(_, micros)| micros)))
        };
        assert_eq!(read("Answer: 2.5000001"), Some(vec![1e6, 75e4]));
        assert_eq!(["Answer: 2.51", "Answer: nan", ""].map(read), [None, None, None]);
    }
}
