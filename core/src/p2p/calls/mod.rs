//! Finding out that ranks disagree about a collective call.
//!
//! Each call is entered in its communicator's *log*, which gives a *digest*: a hash of the call's signature and of the
//! blocking calls before it. The digest is part of every envelope and post of the call, so data never passes between
//! ranks that disagree. They stall instead, and an [`inquiry`] then says why. What never stalls anybody shows in the
//! [`balance`] at the end of the job.

#![forbid(unsafe_code)]

mod balance;
mod inquiry;
mod mismatch;
mod signature;

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lull_transport::{Peer, Transport};
use rustc_hash::FxHashMap;

pub(crate) use self::balance::{Balance, Suspects, explain_logs, flow_of};
pub(super) use self::inquiry::InquiryKind;
use self::inquiry::{Question, Watches};
use self::mismatch::Mismatch;
use self::signature::mix;
pub use self::signature::{CallSignature, Collective, Length};
use super::context::{BACKGROUND, ContextId};
use super::{Group, P2p, TypeTag};
use crate::Error;

/// A log remembers so many blocking calls, and so many others.
const REMEMBERED: usize = 64;
/// The logs of so many freed communicators are kept, since a peer may be behind.
const RETIRED: usize = 16;

static HAS_MISMATCH: AtomicBool = AtomicBool::new(false);

/// Whether this process has heard of any mismatch.
#[inline(always)]
pub fn has_mismatch() -> bool {
    HAS_MISMATCH.load(Relaxed)
}

/// Notes one. The job's balance then means nothing, and the program has had its error.
pub fn note_mismatch() {
    HAS_MISMATCH.store(true, Relaxed);
}

/// A place in the order of a communicator's calls.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Step {
    /// The call's.
    pub tag: u32,
    /// Zero in the order of the blocking calls. Otherwise it counts the steps or starts of one call, from 1.
    pub number: u32,
}

impl Step {
    /// Whether it comes after the other, in the same order.
    fn follows(self, other: Self) -> bool {
        match (self.number, other.number) {
            (0, 0) => self.tag != other.tag && is_not_before(self.tag, other.tag),
            (0, _) | (_, 0) => false,
            (own, theirs) => self.tag == other.tag && own.wrapping_sub(theirs).cast_signed() > 0,
        }
    }
}

/// For the tags of blocking calls, which wrap around.
fn is_not_before(tag: u32, other: u32) -> bool {
    tag.wrapping_sub(other) % BACKGROUND < BACKGROUND / 2
}

/// Names a call within this process.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct CallId {
    /// That of its communicator.
    pub log: LogId,
    /// Its place there.
    pub step: Step,
}

/// A log's place in the table.
pub type LogId = u32;

/// One rank's call.
#[derive(Clone, Copy)]
pub struct Call {
    /// Its place.
    pub step: Step,
    /// Its kind and arguments.
    pub signature: CallSignature,
    /// The type of its data.
    pub type_tag: TypeTag,
    /// Whether it ends before the next in its order begins.
    pub is_awaited: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    call: Call,
    /// A hash of its shape and, in the blocking order, those of all calls before it.
    history: u64,
}

/// What a call's envelopes are marked with. Neither has its highest bit set, so no source becomes a wildcard.
#[derive(Clone, Copy, Default)]
pub struct Digests {
    /// For its data.
    pub whole: u32,
    /// For what must succeed whatever its length.
    pub shape: u32,
}

/// The latest entries.
#[derive(Default)]
struct Ring {
    entries: Vec<Entry>,
    count: usize,
}

impl Ring {
    #[inline(always)]
    fn push(&mut self, entry: Entry) {
        match self.entries.get_mut(self.count % REMEMBERED) {
            Some(place) => *place = entry,
            None => self.entries.push(entry),
        }
        self.count += 1;
    }

    /// Oldest first.
    fn iter(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        let (newer, older) = self.entries.split_at(self.count % REMEMBERED);
        older.iter().chain(newer)
    }
}

/// One communicator's calls.
struct Log {
    context: ContextId,
    members: Group,
    /// What the job's balance gains for each of its digests.
    weight: u64,
    history: u64,
    /// The sum of those digests.
    total: u64,
    blocking: Ring,
    background: Ring,
    /// Those that cannot be answered yet.
    questions: Vec<Question>,
    mismatches: VecDeque<Mismatch>,
}

impl Log {
    fn ring_of(&self, step: Step) -> &Ring {
        if step.number == 0 { &self.blocking } else { &self.background }
    }

    /// Whether a non-blocking call was made so long ago that no question about it can be answered.
    fn has_passed(&self, step: Step) -> bool {
        let mut tags =
            self.background.iter().map(|entry| entry.call.step.tag).filter(|&tag| tag >= BACKGROUND);
        step.tag >= BACKGROUND
            && tags.next().is_some_and(|oldest| oldest != step.tag && is_not_before(oldest, step.tag))
    }

    fn entry(&self, step: Step) -> Option<&Entry> {
        self.ring_of(step).iter().rfind(|entry| entry.call.step == step)
    }
}

/// The logs of a process.
#[derive(Default)]
pub(super) struct Calls {
    own: Peer,
    logs: Vec<Option<Box<Log>>>,
    vacant: Vec<LogId>,
    retired: VecDeque<LogId>,
    by_context: FxHashMap<ContextId, LogId>,
    /// What has come for communicators that have made no call here yet.
    early: VecDeque<(ContextId, Early)>,
    watches: Watches,
    /// What logs that are gone, and uneven calls, have added to the job's balance.
    balance: Balance,
    has_forgotten_logs: bool,
    /// Whether this process has finished every call that it will make.
    is_closed: bool,
}

enum Early {
    Question(Question),
    Mismatch(Mismatch),
}

impl Calls {
    #[inline(always)]
    fn log(&mut self, id: LogId) -> &mut Log {
        self.logs[id as usize].as_mut().expect("a communicator keeps its log")
    }

    fn retire(&mut self, id: LogId) {
        self.retired.push_back(id);
        if self.retired.len() > RETIRED
            && let Some(oldest) = self.retired.pop_front()
            && let Some(log) = self.logs[oldest as usize].take()
        {
            self.balance.add(&log);
            self.by_context.remove(&log.context);
            self.vacant.push(oldest);
            self.has_forgotten_logs = true;
        }
    }
}

impl<T: Transport> P2p<T> {
    /// Begins a log, and retires those of `freed` communicators. Only one `is_within_job` counts in the balance.
    pub fn open_log(
        &mut self,
        (context, members): (ContextId, Group),
        (own, is_within_job): (Peer, bool),
        freed: Vec<LogId>,
    ) -> LogId {
        let calls = &mut self.protocol.calls;
        freed.into_iter().for_each(|id| calls.retire(id));
        let weight = if members.peer(0) == Some(own) { 1_u64.wrapping_sub(members.size() as u64) } else { 1 };
        let mut log = Box::new(Log {
            context,
            members,
            weight: if is_within_job { weight } else { 0 },
            history: context,
            total: 0,
            blocking: Ring::default(),
            background: Ring::default(),
            questions: Vec::new(),
            mismatches: VecDeque::new(),
        });
        calls.early.retain(|(other, early)| {
            match early {
                _ if *other != context => return true,
                Early::Question(question) => log.questions.push(*question),
                Early::Mismatch(mismatch) => log.mismatches.push_back(mismatch.clone()),
            }
            false
        });
        let id = calls.vacant.pop().unwrap_or_else(|| {
            calls.logs.push(None);
            (calls.logs.len() - 1) as LogId
        });
        (calls.own, calls.logs[id as usize]) = (own, Some(log));
        calls.by_context.insert(context, id);
        id
    }

    /// Enters a call in a log. `flow` is what its uneven blocks add to the balance.
    #[inline(always)]
    pub fn log_call(&mut self, id: LogId, call: Call, flow: u64) -> Digests {
        let (calls, step, signature) = (&mut self.protocol.calls, call.step, call.signature);
        let log = calls.log(id);
        let history = if step.number == 0 {
            log.history = mix(log.history, signature.shape());
            log.blocking.push(Entry { call, history: log.history });
            log.history
        } else {
            let history = mix(log.context ^ bytemuck::cast::<_, u64>(step), signature.shape());
            log.background.push(Entry { call, history });
            history
        };
        let (digest, has_questions) = (signature.digest(history), !log.questions.is_empty());
        // A later step may not have begun on all ranks when they finalize. And no data is lost by an empty call.
        if step.number <= 1 && !signature.is_empty() {
            log.total = log.total.wrapping_add(digest);
            calls.balance.flows = calls.balance.flows.wrapping_add(flow);
        }
        if has_questions {
            self.protocol.answer_questions(id, step);
            self.flush();
        }
        Digests { whole: (digest >> 33) as u32, shape: (history >> 33) as u32 }
    }

    /// The error of a call about which the ranks are known to disagree.
    #[cold]
    pub fn mismatch_of(&mut self, CallId { log, step }: CallId) -> Option<Error> {
        let log = self.protocol.calls.log(log);
        let mismatch = log.mismatches.iter().find(|mismatch| mismatch.covers(step))?;
        Some(mismatch.error(log.entry(step).map(|entry| &entry.call)))
    }
}
