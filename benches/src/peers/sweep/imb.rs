//! The Intel MPI Benchmarks, as the binaries that come with Intel MPI.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::part::{Key, Setting, Suite};
use super::workload::{Job, Reading, Stage, Workload};
use crate::peers::mpi::{Kind, Mpi};

const MPI1: &str = "PingPong PingPongAnySource PingPongSpecificSource PingPing PingPingAnySource \
    PingPingSpecificSource Sendrecv Exchange Barrier Bcast Reduce Reduce_local Reduce_scatter \
    Reduce_scatter_block Allreduce Gather Gatherv Scatter Scatterv Allgather Allgatherv Alltoall Alltoallv \
    Uniband Biband";
/// Each runs beside a computation, and alone as `NAME_pure`.
const NBC: &str = "Ibarrier Ibcast Ireduce Ireduce_scatter Iallreduce Igather Igatherv Iscatter Iscatterv \
    Iallgather Iallgatherv Ialltoall Ialltoallv";
const RMA: &str = "Unidir_put Unidir_get Bidir_put Bidir_get One_put_all One_get_all All_put_all All_get_all \
    Put_local Get_local Put_all_local Get_all_local Exchange_put Exchange_get Accumulate Get_accumulate \
    Fetch_and_op Compare_and_swap Truly_passive_put";
const P2P: &str = "PingPong PingPing Unirandom Birandom Corandom SendRecv_Replace";
/// These need more than 2 ranks.
const STENCILS: &str = "Stencil2D Stencil3D";
const MT: &str = "PingPongMT PingPingMT SendRecvMT ExchangeMT UniBandMT BiBandMT BarrierMT BcastMT ReduceMT \
    AllReduceMT";

/// A table's time is the first of these that it has. With several ranks, that is the slowest's.
const COLUMNS: [&str; 5] = ["t_max[usec]", "t_ovrl[usec]", "t[usec]", "t_avg[usec]", "Msg/sec"];
/// The least time that IMB prints, but for zero.
const RESOLUTION: f64 = 0.01;

/// The messages in flight in a test of bandwidth. IMB's 64 would take most of a suite's time.
const WINDOW: u32 = 16;

/// Whether one repetition of this test of IMB-MPI1 sends a whole window.
fn is_stream(test: &String) -> bool {
    test == "Uniband" || test == "Biband"
}

pub fn every_size() -> Vec<u64> {
    [0].into_iter().chain((0..=22).map(|power| 1 << power)).collect()
}

pub struct Imb<'a> {
    suite: Suite,
    stage: Stage<'a>,
    program: PathBuf,
    /// A link to Intel's OpenMP, away from Intel's MPI.
    openmp: PathBuf,
}

impl<'a> Imb<'a> {
    pub fn install(suite: Suite, stage: Stage<'a>) -> Result<Self> {
        let intel = Mpi::find(Kind::Intel, None)?.prefix;
        let openmp = tempfile::tempdir_in(stage.scratch)?.keep();
        symlink(intel.join("lib/libiomp5.so"), openmp.join("libiomp5.so"))?;
        Ok(Self { suite, stage, program: intel.join("bin").join(suite.title()), openmp })
    }

    /// Those of each rank of IMB-MT.
    fn threads(&self) -> u64 {
        if self.stage.setting == Setting::Crowded { 2 } else { 1 }
    }

    /// The most repetitions of a measurement, and the most MiB that they may move.
    fn length(&self, tests: &[String]) -> (u64, u64) {
        let is_quick = matches!(self.stage.setting, Setting::Pair | Setting::OffCache);
        let (repetitions, volume) = match (self.suite, self.stage.setting) {
            _ if tests.iter().all(is_stream) => (if is_quick { 50 } else { 10 }, 1),
            (Suite::Mt | Suite::P2p, Setting::Tcp) => (200, 8),
            // Threads that share a core must run for several time slices.
            (Suite::Mt, _) => (1000, 16),
            (Suite::P2p, Setting::Pair) => (4000, 32),
            (Suite::P2p, _) => (300, 8),
            (Suite::Rma, Setting::Crowded) => (20, 1),
            (_, Setting::Pair) => (400, 2),
            (_, Setting::OffCache) => (400, 16),
            (_, Setting::Crowded | Setting::Tcp) => (80, 2),
        };
        (repetitions * u64::from(self.stage.longer), volume * u64::from(self.stage.longer))
    }

    fn job(&self, mpi: &Mpi, tests: &[String], sizes: &[u64]) -> Result<Job> {
        let setting = self.stage.setting;
        let ranks = if self.suite == Suite::Mt { 2 } else { setting.ranks() };
        let mut command = self.stage.mpiexec(mpi, ranks);
        mpi.drop_in(&mut command, self.stage.scratch, &[&self.openmp])?;
        command.arg(&self.program);
        let (repetitions, volume) = self.length(tests);
        let lengths = self.stage.scratch.join("lengths");
        let flags = match self.suite {
            Suite::Mt => {
                let threads = self.threads();
                command.env("OMP_NUM_THREADS", threads.to_string());
                // Its lengths are in ints, for each thread.
                let counts =
                    Vec::from_iter(sizes.iter().map(|size| (size / 4 / threads).to_string())).join(",");
                let repeat = ((volume << 20) / sizes.last().unwrap_or(&4)).clamp(2, repetitions);
                format!(
                    "-thread_level multiple -count {counts} -repeat {repeat} -warmup {}",
                    repeat.div_ceil(8)
                )
            }
            Suite::P2p => format!("-msglen lengths -pause 0 -iter {repetitions},{volume}"),
            _ => {
                let cache = if setting == Setting::OffCache { "-off_cache -1" } else { "" };
                format!(
                    "-msglen lengths -npmin {ranks} -iter {repetitions},{volume},{} {cache}",
                    repetitions / 2
                )
            }
        };
        fs::write(lengths, String::from_iter(sizes.iter().map(|size| format!("{size}\n"))))?;
        if matches!(self.suite, Suite::Mpi1 | Suite::Mt) {
            command.args(["-window_size", &WINDOW.to_string()]);
        }
        command.args(flags.split_whitespace()).args(tests);
        Ok(self.stage.job(command, tests, sizes))
    }
}

impl Workload for Imb<'_> {
    fn tests(&self) -> Vec<String> {
        let names = match self.suite {
            Suite::Mpi1 => MPI1.into(),
            Suite::Nbc => NBC.split_whitespace().map(|name| format!("{name} {name}_pure ")).collect(),
            Suite::Rma => RMA.into(),
            Suite::P2p if self.stage.setting == Setting::Crowded => format!("{P2P} {STENCILS}"),
            Suite::P2p => P2P.into(),
            _ => MT.to_string(),
        };
        names.split_whitespace().map(Into::into).collect()
    }

    fn sizes(&self) -> Vec<u64> {
        match self.stage.setting {
            Setting::Pair => every_size(),
            Setting::OffCache | Setting::Tcp => (2..=22).step_by(4).map(|power| 1 << power).collect(),
            Setting::Crowded => (2..=20).step_by(3).map(|power| 1 << power).collect(),
        }
    }

    /// No binary of IMB has Open MPI's ABI.
    fn suits(&self, mpi: Kind) -> bool {
        mpi != Kind::Openmpi && self.stage.suits(mpi)
    }

    fn jobs(&self, mpi: &Mpi, tests: &[String], sizes: &[u64]) -> Result<Vec<Job>> {
        if self.suite != Suite::Mt {
            let groups = tests.chunk_by(|a, b| is_stream(a) == is_stream(b));
            return groups.map(|tests| self.job(mpi, tests, sizes)).collect();
        }
        // IMB-MT repeats all sizes of a job equally often.
        let sizes = Vec::from_iter(sizes.iter().copied().filter(|&size| size >= 4 * self.threads()));
        let band = |size: &u64| [16 << 10, 256 << 10].partition_point(|limit| limit < size);
        sizes.chunk_by(|a, b| band(a) == band(b)).map(|sizes| self.job(mpi, tests, sizes)).collect()
    }

    fn read(&self, _: &Job, output: &str, _: Option<Duration>) -> Result<Reading> {
        Ok(read_tables(output))
    }
}

/// The times in IMB's tables.
pub fn read_tables(output: &str) -> Reading {
    let mut reading = Reading::default();
    let (mut row, mut header) = (String::new(), Vec::new());
    for line in output.lines() {
        match *Vec::from_iter(line.split_whitespace()) {
            ["#", "Benchmarking", test, ..] => {
                (row, header) = (test.into(), Vec::new());
                reading.begun.push(test.into());
            }
            ["#", "line", before, after] => {
                reading.lines.extend(before.parse().ok().zip(after.parse().ok()).map(<[u32; 2]>::from));
            }
            ["#", "MODE:", "AGGREGATE"] => row += " aggregate",
            ref words @ ["#bytes" | "#repetitions", ..] => header = words.into(),
            ref words if words.len() == header.len() => {
                reading.micros.extend(
                    read_line(&header, words).map(|(size, time)| (Key { row: row.clone(), size }, time)),
                );
            }
            _ => {}
        }
    }
    reading
}

fn read_line(header: &[&str], words: &[&str]) -> Option<(Option<u64>, f64)> {
    let word = |column| Some(words[header.iter().position(|&title| title == column)?]);
    let (column, figure) = COLUMNS.iter().find_map(|&column| Some((column, word(column)?)))?;
    let figure: f64 = figure.parse().ok()?;
    let micros = if column == "Msg/sec" {
        1e6 / figure
    } else if figure == 0.0 {
        RESOLUTION
    } else {
        figure
    };
    micros.is_finite().then_some((word("#bytes").map(str::parse).transpose().ok()?, micros))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_table_gives_its_time() {
        let reading = read_tables(
            "# Benchmarking Bcast\n# #processes = 2\n #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n\
             0 100 0.00 0.00 0.00\n8 100 0.57 0.63 0.60\n16 time-out.; Time limit exceeded\n\
             # Benchmarking Barrier\n #repetitions t_min[usec] t_max[usec] t_avg[usec]\n100 0.9 1.5 1.2\n\
             # Benchmarking Uniband\n #bytes #repetitions Mbytes/sec Msg/sec\n8 100 32.00 4000000\n\
             # Benchmarking Put_local\n#    MODE: AGGREGATE\n #bytes #repetitions t[usec] Mbytes/sec\n8 100 2.0 4.0\n\
             # Benchmarking Gather\n",
        );
        let times =
            Vec::from_iter(reading.micros.iter().map(|(key, time)| format!("{}: {time}", key.title())));
        assert_eq!(
            times.join("; "),
            "Bcast, 0 B: 0.01; Bcast, 8 B: 0.63; Barrier: 1.5; Uniband, 8 B: 0.25; Put_local aggregate, 8 B: 2"
        );
        assert_eq!(reading.begun.last().unwrap(), "Gather");
    }

    #[test]
    fn a_pattern_gives_the_line_around_each_time() {
        let reading = read_tables(
            "# Benchmarking a\n#bytes #repetitions t[usec]\n# line 30 31\n8 1 2\n# line 31 200\n16 1 3\n",
        );
        assert_eq!((reading.micros.len(), reading.lines), (2, vec![[30, 31], [31, 200]]));
    }
}
