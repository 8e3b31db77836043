//! The MPIs: finding or installing each, compiling for it, and launching on it.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::cache::Source;
use super::cases::Case;
use super::process::output_of;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum Kind {
    Lull,
    /// lull with `--wait poll`
    LullPoll,
    /// lull through its Rust API, for the cases that `rust-bench` has
    LullRust,
    /// Another build of lull
    #[value(skip)]
    Baseline,
    /// Debian's MPICH
    Mpich4,
    /// conda-forge's MPICH
    Mpich5,
    /// conda-forge's Open MPI
    Openmpi,
    /// Intel MPI from PyPI
    Intel,
}

/// An MPI that is installed.
pub struct Mpi {
    pub kind: Kind,
    /// The folder that holds its `bin`.
    pub prefix: PathBuf,
}

impl Kind {
    pub fn title(self) -> &'static str {
        match self {
            Self::Lull => "lull",
            Self::LullPoll => "lull, polling",
            Self::LullRust => "lull, Rust",
            Self::Baseline => "baseline",
            Self::Mpich4 => "MPICH 4",
            Self::Mpich5 => "MPICH 5",
            Self::Openmpi => "Open MPI",
            Self::Intel => "Intel MPI",
        }
    }

    pub fn is_lull(self) -> bool {
        matches!(self, Self::Lull | Self::LullPoll | Self::LullRust | Self::Baseline)
    }

    /// Whether a waiting rank holds on to a core that others want, so that each operation takes a time slice.
    pub fn never_yields(self) -> bool {
        matches!(self, Self::LullPoll | Self::Mpich4 | Self::Mpich5)
    }

    pub fn runs(self, case: &Case) -> bool {
        match self {
            Self::LullRust => ["pingpong", "stream", "allreduce", "barrier"].contains(&case.program),
            _ => self.is_lull() || !case.is_for_lull_only,
        }
    }

    /// Settings that its users turn to for speed. The first is the default.
    pub fn tunings(self) -> &'static [&'static str] {
        match self {
            Self::Lull | Self::LullPoll | Self::LullRust | Self::Baseline => &[""],
            Self::Mpich4 => &["", "HYDRA_BINDING=core"],
            Self::Mpich5 => {
                &["", "HYDRA_BINDING=core MPIR_CVAR_CH4_CMA_ENABLE=1", "MPIR_CVAR_CH4_PROGRESS_THROTTLE=1"]
            }
            Self::Openmpi => &[
                "",
                "OMPI_MCA_pml=ob1 OMPI_MCA_btl=sm,self",
                "OMPI_MCA_pml=ob1 OMPI_MCA_btl=sm,self OMPI_MCA_smsc=^cma OMPI_MCA_btl_sm_eager_limit=32768",
                "OMPI_MCA_fcoll=dynamic_gen2 OMPI_MCA_btl_tcp_eager_limit=4200000 OMPI_MCA_mpi_yield_when_idle=1",
            ],
            Self::Intel => {
                &["", "I_MPI_FABRICS=shm", "I_MPI_FABRICS=shm I_MPI_THREAD_YIELD=1 I_MPI_SPIN_COUNT=1"]
            }
        }
    }

    /// Its prefix in the cache, where it is installed unless it is there already.
    fn install(self) -> Result<PathBuf> {
        let name = self.to_possible_value().expect("--peers takes it");
        let (source, files): (_, &[_]) = match self {
            // IMB-MT needs Intel's OpenMP.
            Self::Intel => (
                Source::Pip(&["impi-rt", "impi-devel", "intel-openmp"]),
                &["include/mpi.h", "bin/mpiexec", "lib/libiomp5.so"],
            ),
            Self::Mpich5 => (Source::Conda(&["mpich=5"]), &["include/mpi.h", "bin/mpiexec"]),
            _ => (Source::Conda(&["openmpi=5"]), &["include/mpi.h", "bin/mpiexec"]),
        };
        source.install(name.get_name(), files)
    }
}

impl Mpi {
    /// Installs it if need be. `lull` is the command for lull's own kinds; without one, the workspace is built.
    pub fn find(kind: Kind, lull: Option<&Path>) -> Result<Self> {
        let prefix = match kind {
            Kind::Mpich5 | Kind::Openmpi | Kind::Intel => kind.install()?,
            Kind::Mpich4 => {
                let is_installed = Path::new("/usr/bin/mpicc.mpich").exists();
                ensure!(is_installed, "install Debian's mpich and libmpich-dev");
                "/usr".into()
            }
            _ => {
                let lull =
                    lull.map_or_else(|| super::build("lull-launcher", "lull"), |given| Ok(given.into()))?;
                output_of(Command::new(lull).arg("prefix"))?.trim_end().into()
            }
        };
        Ok(Self { kind, prefix })
    }

    pub fn compile(&self, source: &Path, program: &Path) -> Result<()> {
        self.compile_for(source, program, &self.prefix.join("lib"))
    }

    /// The program will look for the MPI's libraries in `run_path`.
    pub fn compile_for(&self, source: &Path, program: &Path, run_path: &Path) -> Result<()> {
        output_of(&mut self.compiler(source, program, run_path)).map(drop)
    }

    /// The command that [`Self::compile_for`] runs.
    pub fn compiler(&self, source: &Path, program: &Path, run_path: &Path) -> Command {
        let mut compiler = Command::new(if self.kind == Kind::Mpich4 { "mpicc.mpich" } else { "cc" });
        compiler.args(["-O2", "-pthread", "-o"]).arg(program).arg(source);
        if self.kind != Kind::Mpich4 {
            // The wrappers of conda's packages would want conda's compiler.
            let libraries = self.prefix.join("lib");
            compiler.arg("-I").arg(self.prefix.join("include")).arg("-L").arg(&libraries).arg("-lmpi");
            compiler.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(run_path);
            compiler.args(["-Xlinker", "-rpath-link", "-Xlinker"]).arg(&libraries);
        }
        compiler
    }

    /// Makes `mpiexec` start a binary of MPICH's ABI on this MPI, with other libraries from `folders`. That may need
    /// links in `scratch`.
    pub fn drop_in(&self, mpiexec: &mut Command, scratch: &Path, folders: &[&Path]) -> Result<()> {
        if self.kind.is_lull() {
            mpiexec.env("LD_LIBRARY_PATH", env::join_paths(folders)?);
            return Ok(());
        }
        let (links, libraries) =
            (scratch.join(format!("links-{}", self.kind as u8)), self.prefix.join("lib"));
        if !links.exists() {
            fs::create_dir(&links)?;
            for [name, debian] in
                [["libmpi.so.12", "libmpich.so.12"], ["libmpifort.so.12", "libmpichfort.so.12"]]
            {
                let library = match self.kind {
                    Kind::Mpich4 => output_of(Command::new("cc").arg(format!("-print-file-name={debian}")))?
                        .trim_end()
                        .into(),
                    _ => libraries.join(name),
                };
                [name, debian].iter().try_for_each(|link| symlink(&library, links.join(link)))?;
            }
        }
        let path = env::join_paths([&[links.as_path()], folders, &[&libraries]].concat())?;
        mpiexec.args(["-genv", "LD_LIBRARY_PATH"]).arg(path);
        mpiexec.args(["-genv", "LD_PRELOAD"]).arg(links.join("libmpi.so.12"));
        Ok(())
    }

    /// Its `mpiexec`, with default settings but for `tuning`, and with all traffic on loopback.
    pub fn mpiexec(&self, tuning: &str, uses_tcp: bool) -> Command {
        let launcher = if self.kind == Kind::Mpich4 { "bin/mpiexec.mpich" } else { "bin/mpiexec" };
        let mut command = Command::new(self.prefix.join(launcher));
        let (flags, always, for_tcp) = match self.kind {
            Kind::Lull | Kind::LullRust | Kind::Baseline => ("", "", "LULL_TRANSPORT=tcp"),
            Kind::LullPoll => ("", "LULL_WAIT=poll", "LULL_TRANSPORT=tcp"),
            Kind::Mpich4 | Kind::Mpich5 => (
                "-hosts 127.0.0.1",
                "UCX_NET_DEVICES=lo FI_TCP_IFACE=lo FI_SOCKETS_IFACE=lo",
                "MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self",
            ),
            Kind::Openmpi => (
                "--allow-run-as-root --host localhost:2 --oversubscribe",
                "UCX_NET_DEVICES=lo FI_TCP_IFACE=lo OMPI_MCA_btl_tcp_if_include=lo",
                "OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self",
            ),
            Kind::Intel => {
                command.env("I_MPI_ROOT", &self.prefix);
                command.envs(
                    ["FI_PROVIDER_PATH", "LD_LIBRARY_PATH"].map(|name| (name, self.prefix.join("lib"))),
                );
                // Otherwise its collectives go through shared memory, whatever the fabric.
                (
                    "-hosts 127.0.0.1",
                    "FI_TCP_IFACE=lo",
                    "I_MPI_FABRICS=ofi FI_PROVIDER=tcp I_MPI_COLL_INTRANODE=pt2pt",
                )
            }
        };
        let settings =
            [tuning, always, if uses_tcp { for_tcp } else { "" }].into_iter().flat_map(str::split_whitespace);
        command.envs(settings.filter_map(|setting| setting.split_once('=')));
        command.args(flags.split_whitespace());
        command
    }
}
