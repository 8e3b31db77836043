//! Opening a file on all ranks, or on none.
//!
//! The first rank alone creates the file. The others then open it and check that they hold the same one. What an NFS
//! client remembers can make that fail for a moment, so there they try again, a bounded number of times.

use std::io::{self, ErrorKind as Cause};
use std::time::Duration;
use std::{fs, thread};

use bytemuck::{Pod, Zeroable};
use lull_mpi::raw::Comm;
use lull_mpi::{Error, ErrorKind, Result, fail};

use super::Mode;
use super::coordinator::{Coordinator, Pointer, Whereabouts};
use super::disk::{Disk, Identity, Target};
use super::hints::Hints;
use super::team::Team;

/// The pause before each further attempt, in milliseconds.
const PAUSES: [u64; 8] = [0, 5, 10, 20, 50, 150, 500, 1500];

/// What each rank says after an attempt.
const WILL_RETRY: u8 = 1;
const HAS_FAILED: u8 = 2;
const IS_ON_NFS: u8 = 4;
const LACKS_POINTER: u8 = 8;

/// What the first rank tells the others.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Announcement {
    identity: Identity,
    pointer: Whereabouts,
    /// Where the file pointers start.
    position: i64,
}

pub(super) struct Opened {
    pub disk: Disk,
    pub coordinator: Coordinator,
    pub position: i64,
    /// Whether any rank reaches the file through NFS.
    pub is_nfs: bool,
}

struct Setback {
    error: Error,
    may_pass: bool,
}

/// Opens the file on all the ranks of `comm`, which have agreed on the mode.
pub(super) fn open(team: &Team, comm: &Comm, target: &Target, mode: Mode, hints: &Hints) -> Result<Opened> {
    let is_leader = team.rank() == 0;
    let led = team.agree(is_leader.then(|| lead(target, mode, hints)).transpose())?;
    let news = team.broadcast(led.as_ref().map(|led| led.news).unwrap_or_default(), 0)?;
    let host_of = |rank| comm.group().peer(rank).map(|peer| comm.runtime().host_of(peer));
    let (mut disk, pointer, _kept_until_all_have_mapped_it) = match led {
        Some(Led { disk, pointer, memory, .. }) => (Ok(disk), Some(pointer), Some(memory)),
        None => {
            let pointer = (host_of(0) == host_of(team.rank())).then(|| Pointer::find(news.pointer)).flatten();
            target.refresh_folder();
            (follow(target, mode, news.identity), pointer, None)
        }
    };
    let mut pauses = PAUSES.into_iter();
    let reports = loop {
        let report = match &disk {
            Ok(disk) => (u8::from(disk.is_nfs) * IS_ON_NFS) | (u8::from(pointer.is_none()) * LACKS_POINTER),
            Err(setback) if setback.may_pass => WILL_RETRY,
            Err(_) => HAS_FAILED,
        };
        let reports = team.allgather(report)?.into_iter().fold(0, |all, report| all | report);
        let Some(pause) = pauses.next().filter(|_| reports & (WILL_RETRY | HAS_FAILED) == WILL_RETRY) else {
            break reports;
        };
        thread::sleep(Duration::from_millis(pause));
        if is_leader && pause > 0 {
            target.touch_folder();
        }
        team.barrier()?;
        disk = disk.or_else(|_| {
            target.refresh_all();
            follow(target, mode, news.identity)
        });
    };
    let mut disk = disk.map_err(|setback| setback.error);
    if reports & (WILL_RETRY | HAS_FAILED) != 0 {
        disk = team.agree(disk);
        if is_leader && mode.create && mode.exclusive {
            // It was made for this call alone, and would make the next one fail.
            let _ = target.delete();
        }
    }
    let (disk, coordinator) = (disk?, Coordinator::new(team, comm, pointer, reports & LACKS_POINTER == 0)?);
    Ok(Opened { disk, coordinator, position: news.position, is_nfs: reports & IS_ON_NFS != 0 })
}

struct Led {
    disk: Disk,
    pointer: Pointer,
    memory: fs::File,
    news: Announcement,
}

fn lead(target: &Target, mode: Mode, hints: &Hints) -> Result<Led> {
    let permissions = mode.create.then_some(hints.permissions.unwrap_or(0o666));
    // Nobody can tell this rank that it holds the wrong file, so it trusts no part of the path.
    let attempt = || {
        target.refresh_all();
        target.open(mode, permissions)
    };
    let mut opened = attempt();
    for pause in PAUSES {
        if !opened.as_ref().is_err_and(is_transient) {
            break;
        }
        thread::sleep(Duration::from_millis(pause));
        opened = attempt();
    }
    let (disk, identity, size) = opened.map_err(|cause| target.failure("open", &cause))?;
    let position = if mode.append { size as i64 } else { 0 };
    match Pointer::create(position) {
        Ok((pointer, at, memory)) => {
            Ok(Led { disk, pointer, memory, news: Announcement { identity, pointer: at, position } })
        }
        Err(cause) => fail!(Io, "could not make the shared pointer of {:?}: {cause}", target.path()),
    }
}

fn is_transient(cause: &io::Error) -> bool {
    matches!(cause.kind(), Cause::StaleNetworkFileHandle | Cause::WouldBlock | Cause::TimedOut)
}

fn follow(target: &Target, mode: Mode, leaders: Identity) -> Result<Disk, Setback> {
    const ADVICE: &str = "the path must lead every rank to one file, on a file system that their hosts share";
    match target.open(mode, None) {
        Ok((disk, identity, _)) if identity.contradicts(leaders, mode.write) => {
            let cause = format!(
                "could not open {:?}: it is not the file that the first rank has; {ADVICE}",
                target.path()
            );
            Err(Setback { error: Error::new(ErrorKind::Io, cause), may_pass: disk.is_nfs })
        }
        Ok((disk, ..)) => Ok(disk),
        Err(cause) if cause.kind() == Cause::NotFound => {
            let error = target.failure("open", &cause);
            let error = Error::new(
                error.kind(),
                format!("{}, although the first rank has it; {ADVICE}", error.cause()),
            );
            Err(Setback { error, may_pass: target.is_under_nfs() })
        }
        Err(cause) => Err(Setback { error: target.failure("open", &cause), may_pass: is_transient(&cause) }),
    }
}
