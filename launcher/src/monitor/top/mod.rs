//! `lull top`: a running job's ranks, live or once.

#![forbid(unsafe_code)]

mod screen;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{IsTerminal, stdin, stdout};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use lull_core::{ProgressMode, WaitMode};
use lull_monitor::status_table::activity;

use super::control::{self, Request, Snapshot};
use super::{Change, RankSample};
use crate::text;
use screen::{Key, Screen};

/// Shares of time are measured between two samples: this far apart at first, and then as the screen is redrawn.
const FIRST_PERIOD: Duration = Duration::from_millis(250);
const REDRAW: Duration = Duration::from_secs(1);
const KEYS: &str = "a adaptive  p poll  y yield  b block  w other mode  g progress  arrows  q quit";

#[derive(Args)]
pub struct Top {
    /// The process id of the job's `lull run` [default: your only job that was started on this host]
    job: Option<u32>,
    /// Print the table once, as plain text; this is the default outside a terminal
    #[arg(long)]
    once: bool,
    /// Change every rank's wait mode to adaptive, poll, yield, block, predict or stages, and print the table once
    #[arg(long, value_name = "MODE")]
    wait: Option<String>,
    /// Change every rank's progress mode, and print the table once
    #[arg(long, value_name = "auto|calls")]
    progress: Option<String>,
}

pub fn run(top: Top) -> Result<u8> {
    let (wait, progress) = (parse("--wait", top.wait)?, parse("--progress", top.progress)?);
    let changes = wait.is_some() || progress.is_some();
    let job = top.job.map_or_else(only_job, Ok)?;
    let absent = || format!("no job of yours has a launcher with process id {job} on this host");
    let earlier = control::ask(job, change_to(wait, progress))?.with_context(absent)?;
    std::thread::sleep(FIRST_PERIOD);
    let is_live = !top.once && !changes && stdout().is_terminal() && stdin().is_terminal();
    let exit = match control::ask(job, Request::Sample)? {
        None => Exit::JobEnded,
        Some(later) if is_live => follow(job, earlier, later)?,
        Some(later) => text::print(&(draw(job, &earlier, &later).join("\n") + "\n")).map(|()| Exit::Quit)?,
    };
    if exit == Exit::JobEnded {
        text::print(&format!("job {job} has ended\n"))?;
    }
    Ok(0)
}

fn parse<T: FromStr<Err = lull_core::Error>>(flag: &str, text: Option<String>) -> Result<Option<T>> {
    text.map(|text| text.parse::<T>()).transpose().map_err(|error| anyhow!("{flag}: {}", error.cause()))
}

fn change_to(wait: Option<WaitMode>, progress: Option<ProgressMode>) -> Request {
    Request::Change(Change { wait: wait.map(WaitMode::to_words), progress: progress.map(|mode| mode as u64) })
}

fn only_job() -> Result<u32> {
    match control::launchers()?[..] {
        [] => bail!("no job of yours was started on this host; run `lull top` where `lull run` runs"),
        [job] => Ok(job),
        ref jobs => {
            let line = |&job: &u32| {
                let snapshot = control::ask(job, Request::Describe).ok().flatten();
                format!("\n  {}", snapshot.map_or_else(|| format!("job {job}"), |it| headline(job, &it)))
            };
            bail!(
                "you have several jobs; name one, as in `lull top {}`{}",
                jobs[0],
                jobs.iter().map(line).collect::<String>()
            )
        }
    }
}

#[derive(PartialEq)]
enum Exit {
    Quit,
    JobEnded,
}

fn follow(job: u32, mut earlier: Snapshot, mut later: Snapshot) -> Result<Exit> {
    let mut screen = Screen::open()?;
    // A wait mode that is being typed, and what was wrong with it.
    let (mut first_row, mut typed, mut complaint) = (0usize, None::<String>, String::new());
    loop {
        let mut lines = draw(job, &earlier, &later);
        let height = screen.height().saturating_sub(4).max(1);
        first_row = first_row.min(later.samples.len().saturating_sub(height));
        lines.drain(2..2 + first_row);
        lines.truncate(2 + height);
        let prompt = typed.as_ref().map(|text| format!("wait mode, as predict or poll:20us+block: {text}_"));
        lines.extend([complaint.clone(), prompt.unwrap_or(KEYS.into())]);
        screen.show(&lines)?;
        let wait = |mode| Some(change_to(Some(mode), None));
        let mut scroll = |rows| {
            first_row = first_row.saturating_add_signed(rows);
            None
        };
        let request = match (screen.next_key(REDRAW)?, &mut typed) {
            (None, _) => Some(Request::Sample),
            (Some(Key::Quit), _) | (Some(Key::Letter('q')), None) => return Ok(Exit::Quit),
            (Some(Key::Scroll(rows)), _) => scroll(rows),
            (Some(key), Some(_)) => type_mode(key, &mut typed, &mut complaint).and_then(wait),
            (Some(Key::Letter('j')), None) => scroll(1),
            (Some(Key::Letter('k')), None) => scroll(-1),
            (Some(Key::Letter('w')), None) => {
                typed = Some(String::new());
                None
            }
            (Some(Key::Letter('g')), None) => {
                let is_auto = later.samples.iter().all(|it| it.wants_progress == ProgressMode::Auto as u64);
                Some(change_to(None, Some(if is_auto { ProgressMode::Calls } else { ProgressMode::Auto })))
            }
            (Some(Key::Letter(letter)), None) => {
                WaitMode::ALL.iter().copied().find(|mode| mode.to_string().starts_with(letter)).and_then(wait)
            }
            (Some(_), None) => None,
        };
        let Some(request) = request else { continue };
        let Some(next) = control::ask(job, request)? else { return Ok(Exit::JobEnded) };
        // A share of a moment would be all noise.
        let previous = std::mem::replace(&mut later, next);
        if later.age.saturating_sub(previous.age) >= FIRST_PERIOD {
            earlier = previous;
        }
    }
}

/// Adds a key to the mode that is being `typed`, and gives the mode once it is whole.
fn type_mode(key: Key, typed: &mut Option<String>, complaint: &mut String) -> Option<WaitMode> {
    let text = typed.as_mut()?;
    complaint.clear();
    match key {
        Key::Letter(letter) => text.push(letter),
        Key::Erase => _ = text.pop(),
        Key::Enter if !text.is_empty() => match text.parse::<WaitMode>() {
            Ok(mode) => return typed.take().and(Some(mode)),
            Err(error) => *complaint = error.cause().into(),
        },
        _ => *typed = None,
    }
    None
}

fn headline(job: u32, snapshot: &Snapshot) -> String {
    format!("job {job}: {} ranks, {} s, {}", snapshot.hosts.len(), snapshot.age.as_secs(), snapshot.command)
}

/// The headline, the titles, and a row for each rank.
fn draw(job: u32, earlier: &Snapshot, later: &Snapshot) -> Vec<String> {
    let header = "rank,host,pid,mode,state,call,peer,posted,unexpected,cpu,waiting,off core,memory,progress";
    let rows = earlier
        .samples
        .iter()
        .zip(&later.samples)
        .zip(&later.hosts)
        .map(|((old, new), host)| row(old, new, host));
    let table = text::table(header, &["host", "mode", "state", "call", "peer", "progress"], rows);
    std::iter::once(headline(job, later)).chain(table).collect()
}

/// A mode, and the one that the rank is yet to change to.
fn changing<T: PartialEq + Display>([present, wanted]: [T; 2]) -> String {
    if present == wanted { present.to_string() } else { format!("{present}>{wanted}") }
}

fn row(old: &RankSample, new: &RankSample, host: &str) -> Vec<String> {
    let mut row = vec![new.rank.to_string(), host.into()];
    if new.activity == activity::ABSENT {
        row.extend(["-", "-", "not in lull"].map(String::from));
        return row;
    }
    let waits = new.is_waiting() && (new.activity != activity::TESTING || new.pulse != old.pulse);
    let spent = new.breakdown.since(&old.breakdown);
    let state = match new.activity {
        activity::FINISHED => "finished",
        _ if new.process.is_stopped() => "stopped",
        _ if !waits && new.process.is_blocked() && spent.share(spent.work()) < 0.5 => "blocked",
        _ if !waits => "computing",
        activity::ASLEEP => "asleep",
        activity::NAPPING => "napping",
        activity::TESTING => "testing",
        _ => "polling",
    };
    let progress = |index: u64| ProgressMode::ALL.get(index as usize).copied().unwrap_or_default();
    let peers = new.awaited().filter(|_| waits).map(|item| item.peer());
    let peers: Vec<_> =
        BTreeSet::from_iter(peers).iter().map(|it| it.map_or("any".into(), |it| it.to_string())).collect();
    let percent = |span| format!("{:.0}%", 100.0 * spent.share(span));
    // A rank that has slept since before the first sample has not begun to time its waits.
    let waiting = if waits && old.wait.serial == new.wait.serial {
        spent.elapsed
    } else {
        spent.waiting.min(spent.elapsed)
    };
    row.extend([
        new.process.id.to_string(),
        changing([new.mode, new.wants_mode].map(WaitMode::from_words)),
        state.into(),
        if waits { new.call().into() } else { "-".into() },
        if peers.is_empty() { "-".into() } else { peers.join(" ") },
        new.wait.posted.to_string(),
        new.wait.unexpected.to_string(),
        percent(spent.on_core + spent.other_threads),
        percent(waiting),
        percent(spent.off_core.min(spent.elapsed)),
        text::bytes(new.process.peak_memory),
        changing([new.progress, new.wants_progress].map(progress)),
    ]);
    row
}
