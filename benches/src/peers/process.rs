//! Running commands.

use std::io::{self, BufRead, BufReader};
use std::iter;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::cores;

/// How long a launcher has to end its ranks once it is told to.
const GRACE: Duration = Duration::from_secs(3);

/// Confines this process and all that it starts to two cores, so that a case means the same on every machine.
pub fn keep_two_cores() -> Result<()> {
    Ok(cores::confine_to(cores::allowed()?.get(..2).context("the comparison needs two cores")?)?)
}

/// What a command prints, if it succeeds.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| cannot_start(command))?;
    printed(command, output)
}

/// What a job prints and how long it takes, if it succeeds in time.
pub fn run_job(command: &mut Command, deadline: Duration) -> Result<(String, Duration)> {
    let (output, took) = watch_job(command, deadline, deadline);
    took.map(|took| (output, took))
}

/// What a job prints, even if it fails; and how long it takes, if it succeeds in time and is never silent for longer
/// than `patience`.
pub fn watch_job(
    command: &mut Command,
    deadline: Duration,
    patience: Duration,
) -> (String, Result<Duration>) {
    let mut printed = String::new();
    let took = follow(command, deadline, patience, &mut printed);
    (printed, took)
}

enum Event {
    Line(String),
    End(io::Result<Output>, Duration),
}

fn follow(
    command: &mut Command,
    deadline: Duration,
    patience: Duration,
    lines: &mut String,
) -> Result<Duration> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let start = Instant::now();
    let mut child = command.spawn().with_context(|| cannot_start(command))?;
    let group = Pid::from_raw(child.id().cast_signed());
    let stdout = BufReader::new(child.stdout.take().expect("it is piped"));
    let (report, events) = mpsc::channel();
    thread::spawn(move || {
        let ending = thread::spawn(move || child.wait_with_output());
        for line in stdout.split(b'\n').map_while(Result::ok) {
            report.send(Event::Line(String::from_utf8_lossy(&line).into()))?;
        }
        report.send(Event::End(ending.join().expect("waiting does not panic"), start.elapsed()))
    });
    while let Ok(event) = events.recv_timeout(patience.min(deadline.saturating_sub(start.elapsed()))) {
        match event {
            Event::Line(line) => lines.extend([&line, "\n"]),
            Event::End(output, took) => {
                return printed(command, Output { stdout: lines.clone().into(), ..output? }).map(|_| took);
            }
        }
    }
    let waited = start.elapsed();
    let ends = || iter::from_fn(|| events.recv_timeout(GRACE).ok()).any(|it| matches!(it, Event::End(..)));
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        if killpg(group, signal).is_err() || ends() {
            break;
        }
    }
    bail!("{command:?} did not end in {} s", waited.as_secs());
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

fn printed(command: &Command, output: Output) -> Result<String> {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} failed ({}):\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_gives_its_output_or_says_why_not() {
        let run =
            |script, seconds| run_job(Command::new("sh").args(["-c", script]), Duration::from_secs(seconds));
        assert_eq!(run("echo result 1", 600).unwrap().0, "result 1\n");
        assert!(run("echo $((6 * 7)) >&2; exit 3", 600).unwrap_err().to_string().ends_with("3):\n42\n"));
        assert!(run("sleep 600 & wait", 0).unwrap_err().to_string().contains("did not end in"));
    }

    #[test]
    fn a_job_that_fails_keeps_what_it_printed() {
        let long = Duration::from_secs(600);
        let (output, took) = watch_job(Command::new("sh").args(["-c", "echo 1; exit 3"]), long, long);
        assert_eq!((output.as_str(), took.is_ok()), ("1\n", false));
    }
}
