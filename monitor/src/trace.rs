//! Recording calls and messages in a ring that the agent empties. The ring outlives a rank that is killed.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;

use crate::now;
use crate::status_table::{Name, RankEntry, load_words, store_words};

/// A call that moves no message is left out if it takes fewer nanoseconds, or loops of tests would fill the ring.
const BRIEF: u64 = 2000;

static IS_ON: AtomicBool = AtomicBool::new(false);
static ENTRY: Mutex<Option<RankEntry<'static>>> = Mutex::new(None);

/// One event.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Record {
    /// One of the constants.
    pub kind: u32,
    /// Threads are numbered as they first appear.
    pub thread: u32,
    pub began: u64,
    /// When a call ended, or the size of a message.
    pub extent: u64,
    pub peer: u32,
    /// Counts the messages from one rank to another, alike at both ends.
    pub number: u32,
    pub call: Name,
    pub waited: Waited,
}

/// What a call did in those of its waits that outlasted their first polls.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Waited {
    pub polls: u64,
    pub yields: u64,
    pub naps: u32,
    pub sleeps: u32,
    pub wakeups: u64,
}

#[allow(missing_docs)]
impl Record {
    pub const CALL: u32 = 0;
    pub const SENT: u32 = 1;
    pub const RECEIVED: u32 = 2;
}

/// A thread's outermost call.
#[derive(Clone, Copy)]
struct Open {
    depth: u32,
    call: &'static str,
    began: u64,
    has_messages: bool,
}

thread_local! {
    static OPEN: Cell<Open> = const { Cell::new(Open { depth: 0, call: "", began: 0, has_messages: false }) };
    static WAITED: Cell<Waited> = Cell::default();
    static THREAD: u32 = {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        COUNT.fetch_add(1, Relaxed)
    };
}

/// Begins to record, if the launcher wants a trace.
pub fn start(entry: RankEntry<'static>, init_began: u64) {
    if !entry.ring.is_empty() {
        *ENTRY.lock() = Some(entry);
        IS_ON.store(true, Relaxed);
        with_entry(|entry| entry.push(&call_record("start-up", init_began, now())));
    }
}

/// Whether the job is traced.
#[inline(always)]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

fn with_entry(action: impl FnOnce(&RankEntry<'_>)) {
    ENTRY.lock().as_ref().map(action);
}

fn call_record(call: &str, began: u64, extent: u64) -> Record {
    Record {
        kind: Record::CALL,
        thread: THREAD.with(|it| *it),
        began,
        extent,
        call: Name::new(call.as_bytes()),
        ..Record::default()
    }
}

/// Records a call while it exists.
#[must_use]
pub struct Span(());

impl Span {
    /// It is for a job that [is traced](is_on).
    pub fn begin(call: &'static str) -> Self {
        enter(call);
        Self(())
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        leave();
    }
}

#[cold]
#[inline(never)]
pub(super) fn enter(call: &'static str) {
    let open = OPEN.get();
    if open.depth > 0 {
        return OPEN.set(Open { depth: open.depth + 1, ..open });
    }
    WAITED.take();
    let began = now();
    OPEN.set(Open { depth: 1, call, began, has_messages: false });
    with_entry(|entry| entry.status.open_call.write(&call_record(call, began, 0)));
}

#[cold]
#[inline(never)]
pub(super) fn leave() {
    let open = OPEN.get();
    OPEN.set(Open { depth: open.depth.saturating_sub(1), ..open });
    if open.depth == 1 {
        let ended = now();
        with_entry(|entry| {
            if open.has_messages || ended - open.began >= BRIEF {
                entry.push(&Record { waited: WAITED.get(), ..call_record(open.call, open.began, ended) });
            }
            entry.status.open_call.write(&Record::default());
        });
    }
}

/// Adds a wait to the calling thread's call.
#[cold]
pub fn waited(wait: Waited) {
    let call = WAITED.get();
    WAITED.set(Waited {
        polls: call.polls + wait.polls,
        yields: call.yields + wait.yields,
        naps: call.naps.saturating_add(wait.naps),
        sleeps: call.sleeps.saturating_add(wait.sleeps),
        wakeups: call.wakeups + wait.wakeups,
    });
}

/// Notes that a message is sent, or meets its receive.
#[inline(always)]
pub fn message(kind: u32, peer: usize, number: u32, bytes: usize) {
    #[cold]
    #[inline(never)]
    fn record(kind: u32, peer: u32, number: u32, bytes: u64) {
        OPEN.set(Open { has_messages: true, ..OPEN.get() });
        with_entry(|entry| entry.push(&Record { kind, peer, number, ..call_record("", now(), bytes) }));
    }
    if is_on() {
        record(kind, peer as u32, number, bytes as u64);
    }
}

impl RankEntry<'_> {
    /// A full ring loses the record, since waiting for room would change what is being measured.
    fn push(&self, record: &Record) {
        let written = self.status.trace_written.load(Relaxed);
        if written.wrapping_sub(self.status.trace_read.load(Acquire)) >= self.ring.len() as u64 {
            self.status.trace_lost.fetch_add(1, Relaxed);
        } else {
            store_words(&self.ring[written as usize % self.ring.len()], record);
            self.status.trace_written.store(written + 1, Release);
        }
    }

    /// Takes the records that have been written since the last call.
    pub fn drain(&self) -> Vec<Record> {
        let (read, written) = (self.status.trace_read.load(Relaxed), self.status.trace_written.load(Acquire));
        let indices = (read..written).take(self.ring.len());
        let records = indices.map(|index| load_words(&self.ring[index as usize % self.ring.len()])).collect();
        self.status.trace_read.store(written, Release);
        records
    }
}
