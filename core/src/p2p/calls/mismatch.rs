//! Comparing two ranks' calls, and saying how they differ.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use lull_transport::Peer;

use super::{Call, CallSignature, Entry, Step, is_not_before};
use crate::p2p::context::BACKGROUND;
use crate::{Error, ErrorKind};

const NAME: usize = 96;

/// An entry of a log, as it travels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Record {
    pub step: Step,
    pub signature: CallSignature,
    pub history: u64,
    pub type_signature: u64,
    is_awaited: u64,
    /// The end of the type's name, padded with zeroes.
    type_name: [u8; NAME],
}

impl From<&Entry> for Record {
    fn from(&Entry { call: Call { step, signature, type_tag, is_awaited }, history }: &Entry) -> Self {
        let name = type_tag.name.as_bytes();
        let (mut type_name, end) = ([0; NAME], &name[name.len().saturating_sub(NAME)..]);
        type_name[..end.len()].copy_from_slice(end);
        Self {
            step,
            signature,
            history,
            type_signature: type_tag.signature,
            is_awaited: is_awaited.into(),
            type_name,
        }
    }
}

impl Record {
    pub fn is_awaited(&self) -> bool {
        self.is_awaited != 0
    }

    pub fn describe(&self) -> String {
        let name = String::from_utf8_lossy(&self.type_name);
        let name = Some(name.trim_end_matches('\0')).filter(|_| self.type_signature != 0);
        self.signature.describe(name).to_string()
    }

    /// The first thing in which two calls differ.
    pub fn difference(&self, other: &Self) -> Option<Aspect> {
        let (ours, theirs, types) =
            (self.signature, other.signature, [self.type_signature, other.type_signature]);
        let differences = [
            (Aspect::Call, ours.collective != theirs.collective),
            (if ours.is_for_halos() { Aspect::Length } else { Aspect::Root }, ours.root != theirs.root),
            (Aspect::Type, types[0] != types[1] && !types.contains(&0)),
            (Aspect::Length, ours.is_empty() != theirs.is_empty()),
            (Aspect::Operation, ours.op != theirs.op),
            (Aspect::Type, ours.operand != theirs.operand),
            (Aspect::Length, ours.length != theirs.length),
        ];
        differences.into_iter().find_map(|(aspect, differs)| differs.then_some(aspect))
    }
}

/// What ranks can disagree about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aspect {
    Call,
    Root,
    Operation,
    Type,
    Length,
}

impl Aspect {
    const ALL: [Self; 5] = [Self::Call, Self::Root, Self::Operation, Self::Type, Self::Length];

    fn name(self) -> &'static str {
        ["the call", "the root", "the operation", "the type", "a length"][self as usize]
    }
}

/// Which calls a mismatch makes fail, and with which class of error.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Scope {
    tag: u32,
    /// Whether all later blocking calls fail too.
    is_lasting: u16,
    aspect: u16,
    /// The greater of the two lengths.
    longest: u64,
}

/// What is known of a disagreement.
#[derive(Clone)]
pub(super) struct Mismatch {
    scope: Scope,
    cause: Arc<str>,
}

/// Such as "collective call 3".
pub(super) fn name_of(Step { tag, number }: Step) -> String {
    match tag.checked_sub(BACKGROUND) {
        Some(count) => format!("non-blocking collective call {}", count + 1),
        None if number == 0 => format!("collective call {}", tag + 1),
        None => format!("the persistent collective of call {}", tag + 1),
    }
}

impl Mismatch {
    /// `details` follow the words that the ranks disagree.
    pub fn new(step: Step, aspect: Aspect, details: &str) -> Self {
        let scope = Scope { tag: step.tag, aspect: aspect as u16, ..Scope::zeroed() };
        Self { scope, cause: format!("the ranks disagree about {}: {details}", aspect.name()).into() }
    }

    /// The same, and all later blocking calls fail too.
    pub fn lasting(mut self) -> Self {
        self.scope.is_lasting = 1;
        self
    }

    /// That between two ranks' calls at one step, if they differ.
    pub fn between(mut calls: [(Peer, &Record); 2]) -> Option<Self> {
        calls.sort_by_key(|&(peer, _)| peer);
        let [(first, ours), (second, theirs)] = calls;
        let aspect = ours.difference(theirs)?;
        let (own, other) = (ours.describe(), theirs.describe());
        let other = match aspect {
            _ if own != other => other,
            Aspect::Type => other + ", a type of that name with other fields",
            _ => other + ", with other counts",
        };
        let place = name_of(ours.step);
        let details = format!(
            "as {place} on the communicator, world rank {first} made {own}, but world rank {second} {other}"
        );
        let mut mismatch = Self::new(ours.step, aspect, &details);
        let lengths = [ours, theirs].map(|record| record.signature.length.bytes().unwrap_or(0));
        mismatch.scope.longest = lengths[0].max(lengths[1]);
        let is_lasting = ours.step.number == 0 && ours.signature.shape() != theirs.signature.shape();
        Some(if is_lasting { mismatch.lasting() } else { mismatch })
    }

    /// The earliest between two ranks' logs, among the pairs that `count`.
    pub fn first_between(
        [(own, ours), (peer, theirs)]: [(Peer, &[Record]); 2],
        count: impl Fn(&Record, &Record) -> bool,
    ) -> Option<Self> {
        ours.iter().find_map(|record| {
            let other = theirs.iter().find(|other| other.step == record.step && count(record, other))?;
            Self::between([(own, record), (peer, other)])
        })
    }

    pub fn covers(&self, step: Step) -> bool {
        step.tag == self.scope.tag
            || self.scope.is_lasting != 0 && step.tag < BACKGROUND && is_not_before(step.tag, self.scope.tag)
    }

    /// Whether it makes all calls fail that the other does.
    pub fn includes(&self, other: &Self) -> bool {
        self.covers(Step { tag: other.scope.tag, number: 0 })
            && self.scope.is_lasting >= other.scope.is_lasting
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The error of a rank that has made this call.
    pub fn error(&self, call: Option<&Call>) -> Error {
        let is_typed = call.is_some_and(|call| call.type_tag.signature != 0 || call.signature.is_for_halos());
        let bytes = call.and_then(|call| call.signature.length.bytes());
        let kind = match Aspect::ALL.get(usize::from(self.scope.aspect)) {
            Some(Aspect::Type) => ErrorKind::Type,
            Some(Aspect::Length) if is_typed => ErrorKind::Count,
            Some(Aspect::Length) if bytes.is_some_and(|bytes| bytes < self.scope.longest) => {
                ErrorKind::Truncate
            }
            Some(Aspect::Length) => ErrorKind::Other,
            _ => ErrorKind::NotSame,
        };
        Error::new(kind, self.cause.to_string())
    }

    pub fn encode(&self) -> Box<[u8]> {
        [bytemuck::bytes_of(&self.scope), self.cause.as_bytes()].concat().into()
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let (scope, cause) = bytes.split_at(size_of::<Scope>());
        Self { scope: bytemuck::pod_read_unaligned(scope), cause: String::from_utf8_lossy(cause).into() }
    }
}
