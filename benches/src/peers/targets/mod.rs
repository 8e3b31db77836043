//! `compare --targets`: what progress on demand and the ways to wait promise, and whether they keep it.

mod row;

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::cases::{Case, case};
use super::mpi::Kind;
use super::peer::{Figures, Peer};
use crate::turns;
use row::{Row, Target};

const MIB: usize = 1 << 20;
const TRANSPORTS: [(bool, &str); 2] = [(false, "shared memory"), (true, "TCP")];

/// Rows that are measured together.
pub struct Part {
    /// What selects it on the command line.
    pub name: &'static str,
    pub title: &'static str,
    measure: fn(&mut Lab<'_>) -> Vec<Row>,
}

pub const PARTS: &[Part] = &[
    Part { name: "overlap", title: "The wait for a peer that computes, and MPICH's", measure: overlap },
    Part { name: "cost", title: "`auto` against `calls` where no progress is needed", measure: cost },
    Part { name: "idle", title: "CPU of a waiting rank, and of the progress thread", measure: idle },
    Part { name: "threads", title: "A round trip beside 16 idle receiving threads", measure: threads },
    Part { name: "predict", title: "`predict` against `block`", measure: predict },
];

/// How long to measure.
#[derive(Clone, Copy)]
pub struct Effort {
    pub rounds: u32,
    pub budget: Duration,
    pub is_verbose: bool,
}

struct Lab<'a> {
    lull: &'a Peer,
    mpichs: Vec<&'a Peer>,
    effort: Effort,
    failures: usize,
}

/// An MPI, its variables, and what it runs.
type Run<'a> = (&'a Peer, &'static str, Case);

/// Measures the chosen parts, and prints each as it ends. A missed target is no error, but a failed run is.
pub fn print(peers: &[Peer], effort: Effort, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    let lull = peers.iter().find(|peer| peer.mpi.kind == Kind::Lull).context("--peers must include lull")?;
    let mpichs = peers.iter().filter(|peer| matches!(peer.mpi.kind, Kind::Mpich4 | Kind::Mpich5)).collect();
    let mut lab = Lab { lull, mpichs, effort, failures: 0 };
    println!("{}", row::heading());
    for part in PARTS.iter().filter(|part| is_chosen(part.name)) {
        (part.measure)(&mut lab).iter().for_each(|row| println!("{}", row.line()));
    }
    ensure!(lab.failures == 0, "{} of the table's cells failed", lab.failures);
    Ok(())
}

impl Lab<'_> {
    /// The figures of each run, round by round. One that fails has none, and is not tried again.
    fn take_turns(&mut self, runs: &[Run<'_>], effort: Effort) -> Vec<Vec<Figures>> {
        let mut all = vec![Some(Vec::new()); runs.len()];
        for index in turns::order(runs.len(), effort.rounds) {
            let ((peer, variables, case), Some(figures)) = (&runs[index], &mut all[index]) else { continue };
            let transport = TRANSPORTS[usize::from(case.uses_tcp)].1;
            let what = format!(
                "{} {} on {}, {transport} {variables}",
                case.program,
                case.size,
                peer.mpi.kind.title()
            );
            match peer.measure(case, variables, effort.budget) {
                Ok(measured) => {
                    if effort.is_verbose {
                        let cpu = measured.cpu.map(|cpu| format!(", {cpu}% CPU")).unwrap_or_default();
                        eprintln!("{}: {}{cpu}", what.trim_end(), measured.result);
                    }
                    figures.push(measured);
                }
                Err(error) => {
                    eprintln!("{}: {error:#}", what.trim_end());
                    all[index] = None;
                    self.failures += 1;
                }
            }
        }
        all.into_iter().map(Option::unwrap_or_default).collect()
    }
}

fn job(program: &'static str, size: usize, uses_tcp: bool) -> Case {
    Case { uses_tcp, ..case(program, program, program, size) }
}

fn results(title: String, unit: &'static str, [own, other]: [&[Figures]; 2], target: Target) -> Row {
    let [samples, others] = [own, other].map(|runs| runs.iter().map(|it| it.result).collect());
    Row { title, unit, samples, others, target }
}

fn cpus(title: String, [own, other]: [&[Figures]; 2], target: Target) -> Row {
    let [samples, others] = [own, other].map(|runs| runs.iter().filter_map(|it| it.cpu).collect());
    Row { title, unit: "%", samples, others, target }
}

fn overlap(lab: &mut Lab<'_>) -> Vec<Row> {
    const ROLES: [[&str; 3]; 3] = [
        ["sender", "busy-sender", "waiting-sender"],
        ["receiver", "busy-receiver", "waiting-receiver"],
        ["partner in `MPI_Iallreduce`", "busy-partner", "waiting-partner"],
    ];
    let (mut own, mut waits, mut costs) = (Vec::new(), Vec::new(), Vec::new());
    for (uses_tcp, transport) in TRANSPORTS {
        for [role, busy, waiting] in ROLES {
            let [busy, waiting] = [busy, waiting].map(|program| job(program, MIB, uses_tcp));
            let mut runs = vec![(lab.lull, "", busy), (lab.lull, "", waiting)];
            runs.extend(lab.mpichs.iter().map(|&mpich| (mpich, "MPIR_CVAR_ASYNC_PROGRESS=1", busy)));
            let all = lab.take_turns(&runs, lab.effort);
            let title = format!("Wait for a computing {role}, {transport}, against one inside MPI");
            own.push(results(title, "ms", [&all[0], &all[1]], Target::Within(2.0, 0.3)));
            for (mpich, theirs) in lab.mpichs.iter().zip(&all[2..]) {
                let against = format!("a computing {role}, {transport}, against {}", mpich.mpi.kind.title());
                let pair = [&all[0][..], theirs];
                waits.push(results(format!("Wait for {against}"), "ms", pair, Target::Within(1.0, 0.0)));
                costs.push(cpus(format!("Extra CPU for {against}"), pair, Target::UnderShare(0.1)));
            }
        }
    }
    own.into_iter().chain(waits).chain(costs).collect()
}

fn cost(lab: &mut Lab<'_>) -> Vec<Row> {
    // Three per cent is less than runs differ by, so it takes many short ones.
    let effort =
        Effort { rounds: lab.effort.rounds.saturating_mul(8), budget: lab.effort.budget / 4, ..lab.effort };
    let cases =
        [("8 B latency", "pingpong", 8), ("Stream of 8 B", "stream", 8), ("Halo exchange", "halo", 4096)];
    let row = |(title, program, size)| {
        let runs =
            ["LULL_PROGRESS=auto", "LULL_PROGRESS=calls"].map(|it| (lab.lull, it, job(program, size, false)));
        let all = lab.take_turns(&runs, effort);
        results(
            format!("{title}, `auto` against `calls`"),
            "µs",
            [&all[0], &all[1]],
            Target::InEachRound(1.03),
        )
    };
    cases.map(row).into()
}

fn idle(lab: &mut Lab<'_>) -> Vec<Row> {
    // The cost of falling asleep is spread over a wait of five budgets, a second by default.
    let effort = Effort { budget: lab.effort.budget * 5 / 2, ..lab.effort };
    let cases =
        [("a waiting rank", "idle"), ("the progress thread beside an unmatched receive", "unmatched")];
    let mut rows = Vec::new();
    for (whose, program) in cases {
        let runs = TRANSPORTS.map(|(uses_tcp, _)| (lab.lull, "", job(program, MIB, uses_tcp)));
        rows.extend(lab.take_turns(&runs, effort).iter().zip(TRANSPORTS).map(|(own, (_, transport))| {
            results(format!("CPU of {whose}, {transport}"), "%", [own, &[]], Target::Under(0.05))
        }));
    }
    rows
}

fn threads(lab: &mut Lab<'_>) -> Vec<Row> {
    let effort =
        Effort { rounds: lab.effort.rounds.saturating_mul(2), budget: lab.effort.budget / 2, ..lab.effort };
    let all = lab.take_turns(&[17, 1].map(|threads| (lab.lull, "", job("threads", threads, false))), effort);
    let title = "Round trip beside 16 idle receiving threads, against alone".into();
    vec![results(title, "µs", [&all[0], &all[1]], Target::InEachRound(1.5))]
}

fn predict(lab: &mut Lab<'_>) -> Vec<Row> {
    let runs =
        ["LULL_WAIT=predict", "LULL_WAIT=block"].map(|it| (lab.lull, it, job("periodic", 5000, false)));
    let all = lab.take_turns(&runs, lab.effort);
    let title = "Median delay of a message every 5 ms, `predict` against `block`".into();
    vec![
        results(title, "µs", [&all[0], &all[1]], Target::Within(0.2, 0.0)),
        cpus("CPU of `predict` meanwhile".into(), [&all[0], &[]], Target::Under(10.0)),
    ]
}
