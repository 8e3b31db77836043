//! Asking a peer about a collective call that has stalled, and telling all members if the two disagree.
//!
//! A rank sends its own entry to each peer that it waits for. The peer keeps that until it has made the same call, and
//! answers with its log only if they differ, or once it has finished the call. So an answer to a rank that still waits
//! is proof of a mismatch: frames keep their order, and whatever the peer sent for the call has come before it.

use std::task::Waker;
use std::time::{Duration, Instant};

use lull_transport::{Peer, Transport};
use rustc_hash::FxHashSet;

use super::mismatch::{Aspect, Mismatch, Record, name_of};
use super::{CallId, Early, Log, LogId, REMEMBERED, Step, note_mismatch};
use crate::p2p::context::ContextId;
use crate::p2p::requests::RequestTable;
use crate::p2p::{P2p, Packet, Protocol, RequestId, TransferState};

/// A rank asks once a call has stalled for this long, so that short waits cost no frame.
const INQUIRE_AFTER: Duration = Duration::from_millis(20);

/// No more questions are kept for one communicator, or for all that are unknown. A peer that is far ahead has to wait.
const MOST_KEPT: usize = 4096;

/// What a [`Packet::Inquiry`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InquiryKind {
    /// The record of a call that has stalled.
    Question,
    /// The same, from a rank that knows that something is amiss, and must be answered.
    Demand,
    /// The record that was asked about, and then the sender's own.
    Answer,
    /// What an answer has shown.
    Mismatch,
}

impl InquiryKind {
    pub const ALL: [Self; 4] = [Self::Question, Self::Demand, Self::Answer, Self::Mismatch];
}

#[derive(Clone, Copy)]
pub(super) struct Question {
    asker: Peer,
    record: Record,
    is_demand: bool,
}

/// The requests of collective calls. Either list may hold some that are over.
#[derive(Default)]
pub(super) struct Watches {
    unasked: Vec<RequestId>,
    asked: Vec<RequestId>,
    due: Option<Instant>,
    /// Makes every waiting thread look again.
    alarm: Option<Waker>,
}

/// The call and the peer of a request that is watched, and that the peer has yet to match.
#[inline]
fn unmatched(requests: &RequestTable, id: RequestId) -> Option<(CallId, Peer)> {
    let request = requests.entries().get(id as usize).filter(|request| request.is_watched)?;
    match request.state {
        TransferState::Posted(_) => Some((request.call, request.peer?)),
        TransferState::Sending if !request.is_accepted => Some((request.call, request.peer?)),
        _ => None,
    }
}

fn prune(list: &mut Vec<RequestId>, requests: &RequestTable) {
    list.retain(|&id| unmatched(requests, id).is_some());
    list.sort_unstable();
    list.dedup();
}

impl Watches {
    /// Drops the latest ones while they are over, or are the `new` one, and says whether any is left.
    #[inline]
    fn trim(&mut self, requests: &RequestTable, new: Option<RequestId>) -> bool {
        while self.unasked.pop_if(|&mut id| Some(id) == new || unmatched(requests, id).is_none()).is_some() {}
        if self.unasked.is_empty() {
            self.due = None;
        }
        !self.unasked.is_empty()
    }
}

impl<T: Transport> P2p<T> {
    /// Gives it the way to make every waiting thread look again.
    pub fn set_alarm(&mut self, alarm: Waker) {
        self.protocol.calls.watches.alarm = Some(alarm);
    }

    /// Notes that a send or receive which has just started is one of this call's.
    #[inline]
    pub fn watch(&mut self, id: RequestId, call: CallId) {
        let (watches, requests) = (&mut self.protocol.calls.watches, &mut self.protocol.requests);
        if watches.trim(requests, Some(id)) && watches.unasked.len() > 2 * requests.entries().len() {
            prune(&mut watches.unasked, requests);
        }
        (requests[id].is_watched, requests[id].call) = (true, call);
        watches.unasked.push(id);
    }

    /// When [`inquire`](Self::inquire) has something to do.
    pub fn next_inquiry(&self) -> Option<Instant> {
        self.protocol.calls.watches.due
    }

    /// For a rank that waits in vain: asks about the calls that have stalled, and says whether it has.
    #[inline(always)]
    pub fn inquire(&mut self, now: impl FnOnce() -> Instant) -> bool {
        let watches = &mut self.protocol.calls.watches;
        if watches.unasked.is_empty() || !watches.trim(&self.protocol.requests, None) {
            return false;
        }
        let now = now();
        now >= *watches.due.get_or_insert(now + INQUIRE_AFTER) && self.ask_all()
    }

    #[cold]
    fn ask_all(&mut self) -> bool {
        let (watches, requests) = (&mut self.protocol.calls.watches, &self.protocol.requests);
        let stalled: FxHashSet<_> =
            watches.unasked.iter().filter_map(|&id| unmatched(requests, id)).collect();
        watches.asked.extend(std::mem::take(&mut watches.unasked));
        prune(&mut watches.asked, requests);
        watches.due = None;
        stalled
            .into_iter()
            .for_each(|(call, peer)| self.protocol.ask_about(call, peer, InquiryKind::Question));
        self.flush();
        true
    }

    /// Asks at once, for a receive that has just been [watched](Self::watch) and that nothing will match.
    #[cold]
    pub fn demand(&mut self, id: RequestId) {
        if let Some((call, peer)) = unmatched(&self.protocol.requests, id) {
            self.protocol.calls.watches.asked.push(id);
            self.protocol.ask_about(call, peer, InquiryKind::Demand);
            self.flush();
        }
    }

    /// Notes that this process has finished its last call, and tells those who test for one that it never made.
    pub fn close_logs(&mut self) {
        let calls = &mut self.protocol.calls;
        calls.is_closed = true;
        let mut kept = Vec::from_iter(calls.early.drain(..));
        for log in calls.logs.iter_mut().flatten() {
            kept.extend(log.questions.drain(..).map(|question| (log.context, Early::Question(question))));
        }
        kept.into_iter().for_each(|(context, heard)| self.protocol.take_in(context, heard));
        self.flush();
    }

    /// Makes a call fail on all ranks that are still in it, since this one has been sent data of another type.
    #[cold]
    pub fn report_other_type(&mut self, call: CallId, details: &str) {
        self.protocol.announce(call.log, Mismatch::new(call.step, Aspect::Type, details));
        self.flush();
    }
}

impl Log {
    /// Whether a question needs an answer, if that can be told yet.
    fn must_answer(&self, Question { record, is_demand, .. }: &Question) -> Option<bool> {
        let (ring, step) = (self.ring_of(record.step), record.step);
        let has_later = ring.iter().any(|entry| entry.call.step.follows(step));
        let Some(entry) = self.entry(step) else {
            // A forgotten call that was not awaited may still be in progress.
            return has_later.then_some(*is_demand || record.is_awaited());
        };
        let own = Record::from(entry);
        let is_skipped = own.signature.is_empty() && own.type_signature == 0;
        if *is_demand || is_skipped || own.history != record.history || own.difference(record).is_some() {
            Some(true)
        } else if entry.call.is_awaited {
            has_later.then_some(true)
        } else {
            Some(false)
        }
    }
}

impl Protocol {
    fn ask_about(&mut self, call: CallId, peer: Peer, kind: InquiryKind) {
        let log = self.calls.log(call.log);
        if let Some(record) = log.entry(call.step).map(Record::from) {
            let packet = Packet::Inquiry { context: log.context, kind };
            self.queue_with_payload(peer, packet, bytemuck::bytes_of(&record).into());
        }
    }

    /// Takes in a whole [`Packet::Inquiry`].
    #[cold]
    pub(in crate::p2p) fn hear_inquiry(
        &mut self,
        peer: Peer,
        context: ContextId,
        kind: InquiryKind,
        payload: &[u8],
    ) {
        let heard = match kind {
            InquiryKind::Answer => {
                let (id, records) =
                    (self.calls.by_context.get(&context).copied(), bytemuck::pod_collect_to_vec(payload));
                return id.into_iter().for_each(|id| self.hear_calls(id, peer, &records));
            }
            InquiryKind::Mismatch => Early::Mismatch(Mismatch::decode(payload)),
            InquiryKind::Question | InquiryKind::Demand => {
                let (record, is_demand) =
                    (bytemuck::pod_read_unaligned(payload), kind == InquiryKind::Demand);
                Early::Question(Question { asker: peer, record, is_demand })
            }
        };
        self.take_in(context, heard);
    }

    /// A rank that waits in vain in a blocking call is left to the search for deadlocks.
    fn is_final_for(&self, question: &Question) -> bool {
        self.calls.is_closed && question.record.step.number != 0
    }

    fn take_in(&mut self, context: ContextId, heard: Early) {
        match (self.calls.by_context.get(&context).copied(), heard) {
            (Some(id), Early::Mismatch(mismatch)) => self.keep_mismatch(id, mismatch),
            (Some(id), Early::Question(question)) => self.answer_or_keep(id, question),
            (None, Early::Question(question)) if self.is_final_for(&question) => {
                self.send_records(context, question, Vec::new())
            }
            (None, heard) => {
                if matches!(heard, Early::Mismatch(_)) {
                    note_mismatch();
                }
                self.calls.early.drain(..self.calls.early.len().saturating_sub(MOST_KEPT));
                self.calls.early.push_back((context, heard));
            }
        }
    }

    /// For a log that has gained an entry. Only questions about that one and the one before can have become due.
    #[cold]
    pub(super) fn answer_questions(&mut self, id: LogId, step: Step) {
        let is_due =
            |question: &mut Question| question.record.step == step || step.follows(question.record.step);
        let due: Vec<_> = self.calls.log(id).questions.extract_if(.., is_due).collect();
        due.into_iter().for_each(|question| self.answer_or_keep(id, question));
    }

    fn answer_or_keep(&mut self, id: LogId, question: Question) {
        let (is_final, log) = (self.is_final_for(&question), self.calls.log(id));
        // Its finder may not have told the asker yet, who would take this rank's failure for another mismatch.
        if let Some(known) = log.mismatches.iter().find(|known| known.covers(question.record.step)) {
            let packet = Packet::Inquiry { context: log.context, kind: InquiryKind::Mismatch };
            let payload = known.encode();
            return self.queue_with_payload(question.asker, packet, payload);
        }
        match log.must_answer(&question).or(is_final.then_some(true)) {
            Some(true) => {
                let (context, own) =
                    (log.context, log.ring_of(question.record.step).iter().map(Record::from).collect());
                self.send_records(context, question, own);
            }
            None if log.questions.len() < MOST_KEPT && !log.has_passed(question.record.step) => {
                log.questions.push(question)
            }
            _ => {}
        }
    }

    fn send_records(&mut self, context: ContextId, question: Question, mut records: Vec<Record>) {
        records.insert(0, question.record);
        let packet = Packet::Inquiry { context, kind: InquiryKind::Answer };
        self.queue_with_payload(question.asker, packet, bytemuck::cast_slice(&records).into());
    }

    /// Takes in an answer, which follows the record that was asked about.
    fn hear_calls(&mut self, id: LogId, peer: Peer, records: &[Record]) {
        let Some((asked, theirs)) = records.split_first() else { return };
        let (own, call) = (self.calls.own, CallId { log: id, step: asked.step });
        let ours: Vec<_> =
            self.calls.log(id).ring_of(asked.step).iter().map(Record::from).chain([*asked]).collect();
        // Earlier calls that differed only in length or type have failed by themselves.
        let counts = |ours: &Record, theirs: &Record| {
            ours.step == asked.step
                || ours.step.number == 0 && ours.signature.shape() != theirs.signature.shape()
        };
        if let Some(mismatch) = Mismatch::first_between([(own, &ours), (peer, theirs)], counts) {
            return self.announce(id, mismatch);
        }
        let (place, same) = (name_of(asked.step), theirs.iter().find(|record| record.step == asked.step));
        if same.is_some_and(|same| same.history != asked.history) {
            let details = format!(
                "world ranks {own} and {peer} made different calls on the communicator, over {REMEMBERED} before {place}"
            );
            return self.announce(id, Mismatch::new(asked.step, Aspect::Call, &details).lasting());
        }
        let is_it = |&request: &RequestId| unmatched(&self.requests, request) == Some((call, peer));
        let Some(request) = self.calls.watches.asked.iter().copied().find(is_it) else { return };
        match self.requests[request].state {
            // C makes no call without data wait for anybody.
            TransferState::Posted(place) if same.is_some() && asked.signature.is_empty() => {
                self.posted.remove(place as usize);
                self.requests.finish(request);
            }
            state => {
                let has_later = theirs.iter().any(|record| record.step.follows(asked.step));
                let (aspect, what) = match state {
                    _ if same.is_none() && has_later => (Aspect::Call, "made another call long ago"),
                    _ if same.is_none() => (Aspect::Call, "is finalizing without having made it"),
                    TransferState::Sending => (Aspect::Length, "has no room for what that one sends it"),
                    _ => (Aspect::Length, "does not give what that one expects of it"),
                };
                let details = format!(
                    "as {place} on the communicator, world rank {own} made {}, but world rank {peer} {what}",
                    asked.describe()
                );
                self.announce(id, Mismatch::new(asked.step, aspect, &details));
            }
        }
    }

    /// Tells all members, unless that has been done.
    fn announce(&mut self, id: LogId, mismatch: Mismatch) {
        let (own, log) = (self.calls.own, self.calls.log(id));
        if log.mismatches.iter().any(|known| known.includes(&mismatch)) {
            return;
        }
        let (packet, members) =
            (Packet::Inquiry { context: log.context, kind: InquiryKind::Mismatch }, log.members.clone());
        for peer in members.peers().filter(|&peer| peer != own) {
            self.queue_with_payload(peer, packet, mismatch.encode());
        }
        self.keep_mismatch(id, mismatch);
    }

    fn keep_mismatch(&mut self, id: LogId, mismatch: Mismatch) {
        let known = &mut self.calls.log(id).mismatches;
        if !known.iter().any(|known| known.includes(&mismatch)) {
            known.drain(..known.len().saturating_sub(REMEMBERED));
            known.push_back(mismatch);
        }
        note_mismatch();
        self.requests.wake_all();
        self.requests.wakers.extend(self.calls.watches.alarm.clone());
    }
}
