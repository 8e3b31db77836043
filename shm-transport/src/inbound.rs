//! The receiving side: which rings are polled, and in what order.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use lull_transport::{Peer, Sink};

use crate::Segment;
use crate::layout::{CELLS, SLOTS};
use crate::ring::Entry;
use crate::sys::fence;

/// How many idle rings stay watched. It bounds the cost of an idle poll, however many ranks there are.
const WATCHED: usize = if cfg!(loom) { 1 } else { 16 };

/// A sender that found its ring full is woken at least this often as the ring drains.
const WAKE_EVERY: u32 = SLOTS / 2;

pub struct Inbound {
    segment: Arc<Segment>,
    rank: usize,
    sources: Vec<Source>,
    /// The senders whose rings are polled directly.
    watched: Vec<usize>,
    /// Where in `watched` the next poll starts, so that a busy sender cannot starve the others.
    turn: usize,
}

struct Source {
    peer: Peer,
    head: u32,
    is_watched: bool,
}

impl Inbound {
    pub fn new(segment: Arc<Segment>, rank: usize, peers: Vec<Peer>) -> Self {
        let sources = peers.into_iter().map(|peer| Source { peer, head: 0, is_watched: false }).collect();
        Self { segment, rank, sources, watched: Vec::new(), turn: 0 }
    }

    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        if self.segment.station(self.rank).has_knocks() {
            self.answer_knocks();
        }
        let mut moved = false;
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

    pub fn has_news(&self) -> bool {
        self.segment.station(self.rank).has_knocks()
            || self.watched.iter().any(|&sender| self.is_filled(sender))
    }

    #[inline(always)]
    fn is_filled(&self, sender: usize) -> bool {
        self.segment.ring(sender, self.rank).is_filled(self.sources[sender].head)
    }

    /// Delivers up to a lap of slots or a pool of pieces, and says whether the sink has had enough.
    #[inline(always)]
    fn drain(&mut self, sender: usize, sink: &mut impl Sink) -> bool {
        let segment = &*self.segment;
        let ring = segment.ring(sender, self.rank);
        let source = &mut self.sources[sender];
        let peer = source.peer;
        let mut pieces = 0;
        for _ in 0..SLOTS {
            let deliver = |entry: Entry<'_>| {
                match entry {
                    Entry::Whole(header, bytes) => sink.begin(peer, header, bytes.len(), bytes),
                    // SAFETY: rule 2; the slot is given back only after this closure.
                    Entry::First(header, size, piece) => unsafe {
                        segment.read_piece(piece.offset, piece.length, |bytes| {
                            sink.begin(peer, header, size, bytes)
                        });
                    },
                    // SAFETY: as above.
                    Entry::More(piece) => unsafe {
                        segment.read_piece(piece.offset, piece.length, |bytes| sink.more(peer, bytes));
                    },
                }
                !matches!(entry, Entry::Whole(..))
            };
            // SAFETY: by rule 3 this is the ring's receiver, and `head` counts the slots that it has taken.
            let Some(was_piece) = (unsafe { ring.take(source.head, deliver) }) else { break };
            source.head = source.head.wrapping_add(1);
            // A stalled sender has a piece or a whole lap outstanding, so the other slots can skip the fence.
            if was_piece || source.head.is_multiple_of(WAKE_EVERY) {
                fence(SeqCst); // SLEEP
                segment.station(sender).wake_for_space(segment);
            }
            if sink.is_sated() {
                return true;
            }
            pieces += usize::from(was_piece);
            if pieces == CELLS {
                break;
            }
        }
        false
    }

    #[cold]
    fn answer_knocks(&mut self) {
        self.segment.station(self.rank).take_knocks(|sender| {
            if !std::mem::replace(&mut self.sources[sender].is_watched, true) {
                self.segment.ring(sender, self.rank).set_watched(true);
                self.watched.push(sender);
            }
        });
    }

    #[cold]
    fn unwatch_oldest(&mut self) {
        let oldest: Vec<_> = self.watched.drain(..self.watched.len() - WATCHED).collect();
        for &sender in &oldest {
            self.segment.ring(sender, self.rank).set_watched(false);
        }
        fence(SeqCst); // WATCH
        for sender in oldest {
            if self.is_filled(sender) {
                self.segment.ring(sender, self.rank).set_watched(true);
                self.watched.push(sender);
            } else {
                self.sources[sender].is_watched = false;
            }
        }
    }
}
