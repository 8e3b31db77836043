//! Doing the work of `lull spawn` on a thread, for a program that runs where there is no `lull` command.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use lull_pmi::exit::Failure;
use lull_pmi::spawn::{PARENT_PORT, Program, SpawnReply, SpawnRequest};

use super::supervisor::Job;

/// Runs the job that the spawning rank asks for over this socket, and tells it how that has ended.
pub fn serve(rank: UnixStream) {
    let mut orders = BufReader::new(&rank).lines().map_while(|line| line.ok()?.parse().ok());
    let tell = |notice: SpawnReply| _ = (&rank).write_all(format!("{notice}\n").as_bytes());
    let (Some(SpawnRequest::Run(program)), Some(SpawnRequest::Plan { .. })) = (orders.next(), orders.next())
    else {
        return;
    };
    tell(SpawnReply::Planned { is_spread: false, is_adopted: false });
    let Some(SpawnRequest::Start { port }) = orders.next() else { return };
    let Err(Failure { status, message }) = run(&program, &port) else {
        return tell(SpawnReply::Ended { status: 0, cause: String::new() });
    };
    // A rank that has let the job go does not report it, and may exit as soon as it has been told.
    if rank.set_nonblocking(true).is_ok() && orders.any(|order| order == SpawnRequest::Release) {
        eprintln!("lull: a spawned job has failed: {message}");
    }
    tell(SpawnReply::Ended { status, cause: message });
}

fn run(Program { ranks, command, .. }: &Program, port: &str) -> Result<(), Failure> {
    let rank = || {
        let mut rank = Command::new(&command[0]);
        rank.args(&command[1..]).env(PARENT_PORT, port).stdin(Stdio::null());
        io::Result::Ok(rank)
    };
    let refuse = |cause| Failure::new(format!("cannot run {}: {cause}", command[0].display()));
    Job::start(*ranks as usize, false, rank).map_err(refuse)?.supervise(None)
}
