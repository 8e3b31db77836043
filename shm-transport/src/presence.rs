//! How a rank that computes is made to look at its rings.
//!
//! A rank that returns to its program with operations in flight marks itself *away*. A peer that needs it marks it as
//! *solicited*, and rings its progress thread if it is away. Both marks lie in one word, so either the peer finds the
//! rank away, or the rank finds itself solicited as it goes.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use crate::ShmTransport;
use crate::sys::{AtomicU32, fence};

const AWAY: u32 = 1;
const SOLICITED: u32 = 2;
/// It is away with a frame for which a ring had no room.
const STALLED: u32 = 4;
/// It was its progress thread that last marked it away.
const COMPUTES: u32 = 8;

/// A rank that is only between two calls answers within this time, which is less than waking a thread would cost.
const GRACE: Duration = Duration::from_micros(if cfg!(loom) { 0 } else { 3 });

#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub struct Presence(CachePadded<AtomicU32>);

impl Presence {
    /// Whether the rank will not notice by itself that its rings have room again.
    #[inline]
    pub fn is_away_stalled(&self) -> bool {
        self.0.load(Relaxed) & (AWAY | STALLED) == AWAY | STALLED
    }

    /// Whether its progress thread has work.
    pub fn needs_thread(&self) -> bool {
        self.0.load(Acquire) & (AWAY | SOLICITED) == AWAY | SOLICITED
    }
}

/// Why a peer has to act.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Frame,
    Space,
}

/// Peers that have yet to be solicited.
#[derive(Default)]
pub struct Owed(Vec<(usize, Reason)>);

impl Owed {
    #[inline(never)]
    pub fn add(&mut self, rank: usize, reason: Reason) {
        if self.0.last() != Some(&(rank, reason)) {
            if self.0.len() == self.0.capacity() {
                self.tidy();
                self.0.reserve(self.0.len());
            }
            self.0.push((rank, reason));
        }
    }

    fn tidy(&mut self) {
        self.0.sort_unstable();
        self.0.dedup();
    }
}

impl ShmTransport {
    #[inline(always)]
    fn presence(&self, rank: usize) -> &Presence {
        &self.doorbell.segment.control(rank).presence
    }

    /// Whether this rank is marked away.
    #[inline(always)]
    pub fn is_away(&self) -> bool {
        self.away != 0
    }

    /// Whether it is, and a peer needs it.
    #[inline(always)]
    pub fn is_solicited(&self) -> bool {
        self.is_away() && self.presence(self.doorbell.rank).0.load(Relaxed) != self.away
    }

    /// Whether that peer is.
    #[cfg(not(loom))]
    pub(crate) fn is_peer_away(&self, rank: usize) -> bool {
        self.presence(rank).0.load(Relaxed) & AWAY != 0
    }

    /// Whether one of the peers that are owed a solicitation is known to compute, so that waiting for it is in vain.
    pub fn owes_to_computing_peer(&self) -> bool {
        self.inbound
            .owed
            .0
            .last()
            .is_some_and(|&(rank, _)| self.presence(rank).0.load(Relaxed) & COMPUTES != 0)
    }

    /// Marks it away, and says whether it was solicited. If so, the caller must take all that has arrived.
    pub fn mark_away(&mut self, is_thread: bool) -> bool {
        let is_stalled = self.outbound.is_stalled();
        self.away = AWAY | if is_stalled { STALLED } else { 0 } | if is_thread { COMPUTES } else { 0 };
        let was_solicited = self.presence(self.doorbell.rank).0.swap(self.away, AcqRel) & SOLICITED != 0;
        if was_solicited || is_stalled {
            fence(SeqCst); // SLEEP
            self.outbound.remind_receivers(&mut self.inbound.owed);
        }
        was_solicited
    }

    /// Whether a send has stalled since it was marked away.
    pub fn has_new_stall(&self) -> bool {
        self.away & STALLED == 0 && self.outbound.is_stalled()
    }

    /// Takes that mark back. A solicitation is kept until the rank goes again.
    #[inline]
    pub fn mark_present(&mut self) {
        if std::mem::take(&mut self.away) != 0 {
            self.presence(self.doorbell.rank).0.fetch_and(SOLICITED, AcqRel);
        }
    }

    /// Whether peers have come to need soliciting since that was last done or postponed.
    #[inline(always)]
    pub fn owes_solicitations(&self) -> bool {
        !self.inbound.owed.0.is_empty()
    }

    /// Whether any were postponed.
    #[inline]
    pub fn has_postponed(&self) -> bool {
        !self.postponed.0.is_empty()
    }

    /// Forgets those that are solicited already and not away, or away with nothing to take, and says whether any are left.
    pub fn keep_needed_solicitations(&mut self) -> bool {
        if self.owes_solicitations() {
            fence(SeqCst); // SLEEP
            let segment = &self.doorbell.segment;
            self.inbound.owed.0.retain(|&(rank, reason)| {
                match segment.control(rank).presence.0.load(Relaxed) {
                    SOLICITED => false,
                    presence => {
                        presence & AWAY == 0 || reason == Reason::Space || self.outbound.has_unread(rank)
                    }
                }
            });
        }
        self.owes_solicitations()
    }

    /// Leaves those for the next [`solicit_now`](Self::solicit_now).
    pub fn postpone_solicitations(&mut self) {
        self.inbound.owed.0.drain(..).for_each(|(rank, reason)| self.postponed.add(rank, reason));
    }

    /// Makes sure that the peers which have to act will, and says how many progress threads that woke.
    pub fn solicit_now(&mut self) -> u32 {
        self.postpone_solicitations();
        let mut owed = std::mem::take(&mut self.postponed);
        owed.tidy();
        fence(SeqCst); // SLEEP
        let is_due = |rank| self.presence(rank).needs_thread() && self.thread_doorbell.is_asleep(rank);
        owed.0.retain(|&(rank, reason)| self.mark_solicited(rank, reason) && is_due(rank));
        let may_answer = |&(rank, _): &_| self.presence(rank).0.load(Relaxed) & !STALLED == AWAY | SOLICITED;
        if !owed.0.is_empty() {
            let began = Instant::now();
            while began.elapsed() < GRACE && owed.0.iter().any(may_answer) {
                std::hint::spin_loop();
            }
        }
        if !owed.0.is_empty() {
            // The thread may be given this core, and should then not linger on it.
            self.doorbell.segment.control(self.doorbell.rank).note_core();
        }
        let rung = owed.0.drain(..).filter(|&(rank, _)| is_due(rank) && self.thread_doorbell.ring_for(rank));
        let rung = rung.count() as u32;
        self.postponed = owed;
        rung
    }

    /// Says whether the peer is away, and still has to act.
    fn mark_solicited(&self, rank: usize, reason: Reason) -> bool {
        let presence = self.presence(rank);
        // A peer that never goes away stays solicited, so this writes nothing.
        match presence.0.load(Relaxed) {
            SOLICITED => return false,
            0 if presence.0.compare_exchange(0, SOLICITED, AcqRel, Relaxed).is_ok() => return false,
            _ => {}
        }
        let is_needed = match reason {
            Reason::Frame => self.outbound.has_unread(rank),
            Reason::Space => presence.is_away_stalled(),
        };
        let is_away = is_needed && presence.0.fetch_or(SOLICITED, AcqRel) & AWAY != 0;
        fence(SeqCst); // SLEEP
        is_away
    }
}
