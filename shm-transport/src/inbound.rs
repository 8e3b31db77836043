//! The receiving side: which rings are polled, and in what order.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use lull_transport::{Peer, Sink, TransportError};

use crate::copy_choice::CopyChoice;
use crate::layout::{CELLS, SLOTS};
use crate::presence::{Owed, Reason};
use crate::ring::{Entry, PollState};
use crate::sys::{fence, heavy_fence};
use crate::{Segment, mail};

/// How many idle rings stay watched. It bounds the cost of an idle poll, however many ranks there are.
const WATCHED: usize = if cfg!(loom) { 1 } else { 16 };

/// A sender that found its ring full is woken at least this often as the ring drains.
const WAKE_EVERY: u32 = SLOTS / 2;

/// A heavy fence interrupts every running rank, so each one is earned by this many slots for each rank of the host.
const SLOTS_FOR_A_HEAVY_FENCE: usize = if cfg!(loom) { 0 } else { 1024 };

/// Two slots in a row suggest a burst, and so many more are fetched at once.
const READ_AHEAD: u32 = 8;

pub struct Inbound {
    segment: Arc<Segment>,
    rank: usize,
    sources: Vec<Source>,
    /// The senders whose rings are polled directly.
    watched: Vec<usize>,
    /// Where in `watched` the next poll starts, so that a busy sender cannot starve the others.
    turn: usize,
    /// Roughly how many slots were taken since the rank last woke or made a heavy fence; nothing while it is armed.
    streak: Option<usize>,
    /// The senders that need no fence.
    favoured: Vec<usize>,
    has_heavy_fences: Option<bool>,
    /// The senders that have exited, until that is reported.
    exits: Vec<usize>,
    pub owed: Owed,
    pub copy_choice: Box<CopyChoice>,
}

struct Source {
    peer: Peer,
    head: u32,
    is_watched: bool,
    is_closed: bool,
}

impl Inbound {
    pub fn new(segment: Arc<Segment>, rank: usize, peers: Vec<Peer>) -> Self {
        let sources = peers
            .into_iter()
            .map(|peer| Source { peer, head: 0, is_watched: false, is_closed: false })
            .collect();
        Self {
            segment,
            rank,
            sources,
            watched: Vec::new(),
            turn: 0,
            streak: Some(0),
            favoured: Vec::new(),
            has_heavy_fences: None,
            exits: Vec::new(),
            owed: Owed::default(),
            copy_choice: Box::default(),
        }
    }

    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let mut moved = false;
        if self.segment.control(self.rank).has_pending() {
            moved = self.take_pending(sink);
        }
        for _ in 0..self.watched.len() {
            self.turn = if self.turn + 1 < self.watched.len() { self.turn + 1 } else { 0 };
            let sender = self.watched[self.turn];
            if self.is_filled(sender) {
                moved = true;
                if self.drain(sender, sink) {
                    return true;
                }
            }
        }
        if self.watched.len() > WATCHED {
            self.unwatch_oldest();
        }
        moved
    }

    #[inline(always)]
    pub fn has_exits(&self) -> bool {
        !self.exits.is_empty()
    }

    /// Reports one of those. The latest poll must have found nothing, and so all that it sent has been delivered.
    #[cold]
    pub fn take_exit(&mut self) -> TransportError {
        let source = &mut self.sources[self.exits.pop().expect("a sender has exited")];
        source.is_closed = true;
        TransportError { peer: source.peer, cause: std::io::Error::other("it has exited") }
    }

    pub fn is_closed(&self, sender: usize) -> bool {
        self.sources[sender].is_closed
    }

    /// Makes all senders look for the mark of a sleeper, until [`wake_up`](Self::wake_up).
    pub fn prepare_to_sleep(&mut self) {
        self.streak = None;
        self.end_favours();
    }

    pub fn wake_up(&mut self) {
        self.streak = Some(0);
    }

    pub fn has_arrivals(&self) -> bool {
        self.segment.control(self.rank).has_pending()
            || self.has_exits()
            || self.watched.iter().any(|&sender| self.is_filled(sender))
    }

    #[inline(always)]
    fn is_filled(&self, sender: usize) -> bool {
        self.segment.ring(sender, self.rank).is_filled(self.sources[sender].head)
    }

    /// Delivers up to a lap of slots or a pool of fragments, and says whether the sink has had enough.
    #[inline(always)]
    fn drain(&mut self, sender: usize, sink: &mut impl Sink) -> bool {
        let segment = &*self.segment;
        let ring = segment.ring(sender, self.rank);
        let Source { peer, head: first, .. } = self.sources[sender];
        let (mut head, mut fragments) = (first, 0);
        let should_pause = loop {
            let deliver = inlined(
                #[inline(always)]
                |entry: Entry<'_>| {
                    let Entry::Whole(header, bytes) = entry else {
                        // SAFETY: the slot is given back only after this closure.
                        unsafe { deliver_fragment(segment, peer, entry, sink, &mut self.copy_choice) };
                        return true;
                    };
                    sink.begin(peer, header, bytes.len(), bytes);
                    false
                },
            );
            // SAFETY: by rule 3 this is the ring's receiver, and `head` counts the slots that it has taken.
            let Some(was_fragment) = (unsafe { ring.take(head, deliver) }) else { break false };
            head = head.wrapping_add(1);
            // A stalled sender has a fragment or a whole lap outstanding, so the other slots can skip the fence.
            if was_fragment || head.is_multiple_of(WAKE_EVERY) {
                fence(SeqCst); // SLEEP
                segment.control(sender).wake_for_space(segment);
                if segment.control(sender).presence.is_away_stalled() {
                    self.owed.add(sender, Reason::Space);
                }
                fragments += usize::from(was_fragment);
                if fragments == CELLS || head.wrapping_sub(first) >= SLOTS {
                    break sink.should_pause();
                }
            }
            if sink.should_pause() {
                break true;
            }
            match head.wrapping_sub(first) {
                1 => {}
                2 => (1..=READ_AHEAD).for_each(|ahead| ring.prepare_to_take(head.wrapping_add(ahead))),
                _ => ring.prepare_to_take(head.wrapping_add(READ_AHEAD)),
            }
        };
        self.sources[sender].head = head;
        if head / WAKE_EVERY != first / WAKE_EVERY {
            self.consider_favour(sender);
        }
        should_pause
    }

    /// Spares a busy sender its fences, once the streak has paid for the heavy fence that ends this.
    #[cold]
    fn consider_favour(&mut self, sender: usize) {
        let Some(streak) = &mut self.streak else { return };
        *streak += WAKE_EVERY as usize;
        if *streak > SLOTS_FOR_A_HEAVY_FENCE * self.sources.len() && !self.favoured.contains(&sender) {
            // The trial shows that no sandbox forbids it.
            if !*self.has_heavy_fences.get_or_insert_with(heavy_fence) {
                return *streak = 0;
            }
            self.favoured.push(sender);
            self.segment.ring(sender, self.rank).set_poll_state(PollState::PolledWithoutFence);
        }
    }

    fn end_favours(&mut self) {
        if !self.favoured.is_empty() {
            for sender in self.favoured.drain(..) {
                self.segment.ring(sender, self.rank).set_poll_state(PollState::Polled);
            }
            assert!(heavy_fence(), "membarrier has been forbidden since the job began"); // FAVOUR
            self.streak = self.streak.and(Some(0));
        }
    }

    /// Says whether it delivered any letters.
    #[cold]
    fn take_pending(&mut self, sink: &mut impl Sink) -> bool {
        self.watch_pending();
        let deliver = |sender: usize, header, bytes: &[u8]| {
            sink.begin(self.sources[sender].peer, header, bytes.len(), bytes)
        };
        // SAFETY: rule 3.
        mail::is_used(&self.segment) && unsafe { mail::collect(&self.segment, self.rank, deliver) }
    }

    fn watch_pending(&mut self) {
        self.segment.control(self.rank).take_pending(|sender| {
            if self.segment.control(sender).presence.is_away_stalled() {
                self.owed.add(sender, Reason::Space);
            }
            if self.segment.control(sender).has_exited()
                && !self.sources[sender].is_closed
                && !self.exits.contains(&sender)
            {
                self.exits.push(sender);
            }
            if mail::has_turned(&self.segment, sender, self.rank)
                && !std::mem::replace(&mut self.sources[sender].is_watched, true)
            {
                self.segment.ring(sender, self.rank).set_poll_state(PollState::Polled);
                self.watched.push(sender);
            }
        });
    }

    #[cold]
    fn unwatch_oldest(&mut self) {
        self.end_favours();
        let oldest: Vec<_> = self.watched.drain(..self.watched.len() - WATCHED).collect();
        for &sender in &oldest {
            self.segment.ring(sender, self.rank).set_poll_state(PollState::Unpolled);
        }
        fence(SeqCst); // WATCH
        for sender in oldest {
            if self.is_filled(sender) {
                self.segment.ring(sender, self.rank).set_poll_state(PollState::Polled);
                self.watched.push(sender);
            } else {
                self.sources[sender].is_watched = false;
            }
        }
    }
}

/// Stable Rust takes attributes on a closure only where it is an argument.
#[inline(always)]
fn inlined<F: FnOnce(Entry<'_>) -> bool>(closure: F) -> F {
    closure
}

/// # Safety
/// The entry's slot is the caller's under rule 2.
#[inline(never)]
unsafe fn deliver_fragment(
    segment: &Segment,
    peer: Peer,
    entry: Entry<'_>,
    sink: &mut impl Sink,
    copy_choice: &mut CopyChoice,
) {
    let (Entry::First(_, _, fragment) | Entry::More(fragment)) = entry else { return };
    let deliver = |bytes: &[u8]| match entry {
        Entry::First(header, size, _) => sink.begin(peer, header, size, bytes),
        _ => sink.more(peer, bytes),
    };
    // SAFETY: the caller's promise.
    copy_choice.take_fragment(fragment.length, || unsafe {
        segment.read_fragment(fragment.offset, fragment.length, deliver)
    });
}
