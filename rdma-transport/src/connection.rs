//! What a rank knows of one peer that it talks to.
//!
//! **Opening.** Each end sends a `Hello` on the lifeline. The lower rank then greets over the fabric, and the higher
//! greets back. So only one of them makes the provider connect, and frames go only where the fabric is known to work.
//!
//! **Parting.** Nothing orders the lifeline and the fabric, and a provider may lose what an exiting process has sent. So
//! a rank that would exit says how many cells it has sent, and waits for a receipt or for the peer's own `Close`.

#![forbid(unsafe_code)]

use std::collections::{HashMap, VecDeque};
use std::io;
use std::time::{Duration, Instant};

use lull_transport::Cursor;

use crate::fabric::Address;
use crate::wire::Note;

/// An opening fails only after the peer has answered so many `Hello`s, and so is known to have polled.
const MOST_HELLOS: u32 = 10;
/// A peer that ends without a `Close` has this long for its last cells to arrive.
const LAST_WORDS: Duration = Duration::from_millis(10);

/// How far a frame for a key has come, before its first cell.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Placing {
    #[default]
    Untried,
    Writing,
    Written,
    /// Its payload goes in cells.
    Declined,
}

#[derive(Default)]
pub struct Connection {
    /// Cells from the peer must have it.
    pub password: u64,
    /// The peer's address and password.
    pub route: Option<(Address, u64)>,
    /// Cells, the greeting included.
    pub sent: u64,
    pub received: u64,
    /// How many of this rank's cells the provider has for it.
    pub lent: usize,
    /// The bytes still to come of the incoming frame.
    pub owed: usize,
    /// Cells that have overtaken others, by their number.
    pub early: HashMap<u32, Box<[u8]>>,
    /// Whether a frame waits for the provider to finish something.
    pub is_blocked: bool,
    pub placing: Placing,
    pub is_closed: bool,
    /// Whether it is listed among those with chores.
    pub is_listed: bool,
    pub outbox: VecDeque<(Note, Cursor)>,
    /// An incoming note, the size of its payload, and as much of that as has come.
    pub incoming: Option<(Option<Note>, usize, Vec<u8>)>,
    hellos_said: u32,
    hellos_heard: u32,
    /// When the first `Hello` came.
    answered: Option<Instant>,
    /// How many cells had been received when a gap was noticed, and when that was.
    gap: Option<(u64, Instant)>,
    close_said: Option<u64>,
    close_heard: Option<u64>,
    receipt_said: Option<u64>,
    receipt_heard: Option<u64>,
    /// When to knock for a receipt, and the pause before that.
    next_knock: Option<(Instant, Duration)>,
    /// Why the lifeline has ended, and when.
    ending: Option<(io::Error, Instant)>,
}

impl Connection {
    pub fn new() -> io::Result<Self> {
        let mut connection = Self { password: getrandom::u64()?, ..Self::default() };
        connection.say_hello();
        Ok(connection)
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.sent > 0 && self.received > 0 && !self.is_closed
    }

    pub fn is_opening(&self) -> bool {
        !self.is_open() && !self.is_closed
    }

    /// Whether this end should send its greeting now.
    pub fn owes_greeting(&self, is_lower: bool) -> bool {
        self.sent == 0 && self.route.is_some() && !self.is_closed && (is_lower || self.received > 0)
    }

    fn say(&mut self, note: Note) {
        self.outbox.push_back((note, Cursor::default()));
    }

    fn say_hello(&mut self) {
        self.hellos_said += 1;
        self.say(Note::Hello { password: self.password });
    }

    pub fn hear(&mut self, note: Note) {
        match note {
            Note::Hello { .. } => {
                self.hellos_heard += 1;
                self.answered.get_or_insert_with(Instant::now);
                if self.hellos_heard > self.hellos_said {
                    self.say_hello();
                }
            }
            Note::Close { cells } => self.close_heard = Some(cells),
            Note::Receipt { cells } => self.receipt_heard = Some(cells),
        }
    }

    /// Notes that the lifeline has ended. That is no surprise after a `Close`, even if it was reset.
    pub fn end(&mut self, cause: io::Error) {
        let cause = match cause.kind() {
            io::ErrorKind::ConnectionReset if self.has_peer_left() => io::ErrorKind::ConnectionAborted.into(),
            _ => cause,
        };
        self.outbox.clear();
        self.ending.get_or_insert((cause, Instant::now()));
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_some() || self.is_closed
    }

    /// A rank that comes back sends further cells.
    fn has_peer_left(&self) -> bool {
        self.close_heard.is_some_and(|cells| cells >= self.received)
    }

    fn owes_receipt(&self) -> bool {
        self.close_heard != self.receipt_said
    }

    /// Says that it closes unless that has been done, and says whether the peer has no more need of this rank.
    pub fn part(&mut self) -> bool {
        if self.close_said.replace(self.sent) != Some(self.sent) {
            self.say(Note::Close { cells: self.sent });
            self.next_knock = None;
        }
        self.receipt_heard == Some(self.sent) || self.has_peer_left()
    }

    /// Whether the peer is so late with its receipt that it may be computing.
    pub fn should_knock(&mut self, now: Instant) -> bool {
        let first = Duration::from_millis(2);
        let (due, pause) = self.next_knock.get_or_insert((now + first, first));
        let is_due = *due <= now;
        if is_due {
            *pause = Duration::from_secs(1).min(4 * *pause);
            *due = now + *pause;
        }
        is_due
    }

    /// Whether it must be [looked after](Self::look_after) even if nothing wakes the rank.
    pub fn has_chores(&self) -> bool {
        let is_unsettled = self.owes_receipt() || !self.outbox.is_empty() || !self.early.is_empty();
        !self.is_closed && (!self.is_open() || self.ending.is_some() || is_unsettled)
    }

    /// Does what is due, and fails once the connection is over. If the fabric `is_drained`, it holds no cell.
    pub fn look_after(&mut self, now: Instant, timeout: Duration, is_drained: bool) -> io::Result<()> {
        let is_overdue = |since: Instant| is_drained && now - since > timeout;
        if let Some((_, since)) = self.ending {
            let is_whole = self.close_heard == Some(self.received);
            if is_whole || !self.has_peer_left() && now - since > LAST_WORDS {
                return self.ending.take().map_or(Ok(()), |(cause, _)| Err(cause));
            }
            return fail_if(is_overdue(since), "it has exited, and the fabric has lost its last messages");
        }
        if self.owes_receipt()
            && let Some(cells) = self.close_heard.filter(|&cells| cells <= self.received)
        {
            self.receipt_said = Some(cells);
            self.say(Note::Receipt { cells });
        }
        if let Some(since) = self.answered.filter(|_| self.is_opening()) {
            let due = since + timeout / 2 + timeout / (2 * MOST_HELLOS) * (self.hellos_said - 1);
            if self.hellos_heard == self.hellos_said && now > due {
                self.say_hello();
            }
            return if self.hellos_heard > MOST_HELLOS && is_overdue(since) {
                Err(unanswered())
            } else {
                Ok(())
            };
        }
        let gap = self.gap.filter(|&(received, _)| received == self.received).unwrap_or((self.received, now));
        self.gap = (!self.early.is_empty()).then_some(gap);
        fail_if(is_overdue(gap.1), "the fabric has lost one of its messages")
    }
}

pub fn unanswered() -> io::Error {
    let cure = "name the fabric's interface with --iface, or use --transport tcp";
    let cause = format!("it answers over TCP, but not over the fabric; {cure}{}", crate::locking::cure());
    io::Error::new(io::ErrorKind::TimedOut, cause)
}

fn fail_if(has_failed: bool, cause: &str) -> io::Result<()> {
    if has_failed { Err(io::Error::new(io::ErrorKind::TimedOut, cause)) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(30);

    fn open() -> Connection {
        Connection { sent: 1, received: 1, ..Connection::default() }
    }

    fn after(connection: &mut Connection, seconds: u64) -> io::Result<()> {
        connection.look_after(Instant::now() + Duration::from_secs(seconds), TIMEOUT, true)
    }

    #[test]
    fn an_opening_fails_only_if_the_peer_keeps_answering() {
        let (mut connection, hello) = (Connection::new().unwrap(), Note::Hello { password: 0 });
        connection.hear(hello);
        assert!((0..100).all(|hours| after(&mut connection, 3600 * hours).is_ok()));
        let answered = (1..100).find(|_| {
            connection.hear(hello);
            after(&mut connection, 31).is_err()
        });
        assert_eq!(answered, Some(MOST_HELLOS));
    }

    #[test]
    fn a_connection_outlives_its_lifeline_until_the_last_cell() {
        let mut connection = open();
        connection.hear(Note::Close { cells: 2 });
        connection.end(io::ErrorKind::ConnectionReset.into());
        assert!(after(&mut connection, 29).is_ok());
        assert_eq!(after(&mut connection, 31).unwrap_err().kind(), io::ErrorKind::TimedOut);
        connection.received = 2;
        assert_eq!(after(&mut connection, 0).unwrap_err().kind(), io::ErrorKind::ConnectionAborted);
    }

    #[test]
    fn a_gap_fails_the_connection_only_if_it_stays() {
        let mut connection = open();
        connection.early.insert(9, Box::default());
        for seconds in [0, 29, 58] {
            connection.received += 1;
            assert!(after(&mut connection, seconds).is_ok());
        }
        assert!(after(&mut connection, 89).is_err());
    }
}
