//! The mismatches that stall nobody, as when two ranks each take themselves for the root of a last broadcast.
//!
//! Each rank keeps sums whose totals over the job are zero if all have agreed. The barrier of finalisation adds them up,
//! so the check costs no message.

use bytemuck::{Pod, Zeroable};
use lull_transport::{Peer, Transport};

use super::mismatch::{Mismatch, Record, name_of};
use super::{Log, Step, has_mismatch};
use crate::p2p::P2p;
use crate::p2p::context::ContextId;

/// One rank's sums, or the job's.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Balance {
    /// Of the digests of all calls, where a communicator's first member counts against the others.
    digests: u64,
    /// Of the uneven blocks that were sent, less those that had room.
    pub(super) flows: u64,
    /// How many ranks know that the sums mean nothing.
    excuses: u64,
}

/// An odd factor, and its inverse.
const SCRAMBLE: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xf1de_83e1_9937_733d];
const RANK_BITS: u32 = 21;

/// What a block that is not empty adds to its sender's balance, and takes from its receiver's. It can be read back.
#[inline(always)]
pub fn flow_of(tag: u32, from: usize, to: usize) -> u64 {
    let call = u64::from(tag.rotate_left(1));
    let word = (call << (2 * RANK_BITS) | (from as u64) << RANK_BITS | to as u64).wrapping_mul(SCRAMBLE[0]);
    word ^ word >> 32
}

impl Balance {
    /// That of a rank which may yet make calls that others have made.
    pub const UNSETTLED: Self = Self { digests: 0, flows: 0, excuses: 1 };

    pub(super) fn add(&mut self, log: &Log) {
        self.digests = self.digests.wrapping_add(log.total.wrapping_mul(log.weight));
    }

    /// For the job's: whether some ranks have made different calls, and nobody has been told.
    pub fn has_other_calls(&self) -> bool {
        self.excuses == 0 && self.digests != 0
    }

    /// For the job's: what is wrong, if some data found no room.
    pub fn lost_data(&self, ranks: usize) -> Option<String> {
        let word = (self.flows ^ self.flows >> 32).wrapping_mul(SCRAMBLE[1]);
        let [from, to] = [word >> RANK_BITS, word].map(|rank| rank as usize % (1 << RANK_BITS));
        let call = (word >> (2 * RANK_BITS)) as u32;
        let place = name_of(Step { tag: call.rotate_right(1), number: 0 });
        let details = match from.max(to) < ranks {
            true => format!(
                "in {place} on a communicator, its rank {from} sent a part for which its rank {to} gave no room"
            ),
            false => {
                "in collective calls with uneven parts, ranks sent some for which others gave no room".into()
            }
        };
        (self.excuses == 0 && self.flows != 0)
            .then(|| format!("the ranks disagree about a length: {details}"))
    }
}

/// What one rank has of one log.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LogTotal {
    /// With the first member, it tells the communicator from those that were split off with it.
    context: ContextId,
    first: u32,
    size: u32,
    total: u64,
    owner: u32,
    has_forgotten_logs: u32,
}

/// Two ranks whose logs of a communicator differ. Both are the same if some member has none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Suspects {
    context: ContextId,
    ranks: [u32; 2],
}

impl Suspects {
    /// From all ranks' totals.
    pub fn among(totals: &mut [LogTotal]) -> Option<Self> {
        let are_whole = totals.iter().all(|log| log.has_forgotten_logs == 0);
        totals.sort_by_key(|log| (log.context, log.first));
        totals.chunk_by(|a, b| (a.context, a.first) == (b.context, b.first)).find_map(|logs| {
            let lacks_one = are_whole && logs.len() < logs[0].size as usize && logs[0].total != 0;
            let other =
                logs.iter().find(|log| log.total != logs[0].total).or(lacks_one.then_some(&logs[0]))?;
            Some(Self { context: other.context, ranks: [logs[0].owner, other.owner] })
        })
    }

    /// The two, as peers.
    pub fn ranks(&self) -> [Peer; 2] {
        self.ranks.map(|rank| rank as Peer)
    }
}

/// Says how two ranks' [logs](P2p::log_for) differ.
pub fn explain_logs(logs: Option<[(Peer, &[u8]); 2]>) -> String {
    let explain = |logs: [(Peer, &[u8]); 2]| {
        let [(first, ours), (second, theirs)] =
            logs.map(|(peer, bytes)| (peer, bytemuck::pod_collect_to_vec::<_, Record>(bytes)));
        if let Some(mismatch) = Mismatch::first_between([(first, &ours), (second, &theirs)], |_, _| true) {
            return Some(mismatch.cause().into());
        }
        let theirs = if first == second { &[] } else { &theirs[..] };
        let sides = [(first, &ours[..], second, theirs), (second, theirs, first, &ours[..])];
        sides.into_iter().find_map(|(maker, made, other, lacking)| {
            let is_reached = |step: Step| lacking.iter().any(|it| it.step == step || it.step.follows(step));
            let extra = made.iter().find(|record| !is_reached(record.step) && !record.signature.is_empty())?;
            let other = if maker == other { "another member".into() } else { format!("world rank {other}") };
            Some(format!(
                "the ranks disagree about the call: as {} on a communicator, world rank {maker} made {}, but {other} \
                 made none",
                name_of(extra.step),
                extra.describe()
            ))
        })
    };
    let vague =
        "the ranks disagree about the call: some made different collective calls, too long ago to say which";
    logs.and_then(explain).unwrap_or_else(|| vague.into())
}

impl<T: Transport> P2p<T> {
    /// This rank's sums.
    pub fn balance(&self) -> Balance {
        let calls = &self.protocol.calls;
        let mut balance = Balance { excuses: has_mismatch().into(), ..calls.balance };
        calls.logs.iter().flatten().for_each(|log| balance.add(log));
        balance
    }

    /// Those of the logs that count in it.
    pub fn log_totals(&self) -> Vec<LogTotal> {
        let calls = &self.protocol.calls;
        let total = |log: &Log| LogTotal {
            context: log.context,
            first: log.members.peer(0).unwrap_or(0) as u32,
            size: log.members.size() as u32,
            total: log.total,
            owner: calls.own as u32,
            has_forgotten_logs: calls.has_forgotten_logs.into(),
        };
        calls.logs.iter().flatten().filter(|log| log.weight != 0).map(|log| total(log)).collect()
    }

    /// This rank's log of the communicator, if it is one of the two.
    pub fn log_for(&mut self, suspects: Suspects) -> Vec<u8> {
        let calls = &mut self.protocol.calls;
        let id = calls.by_context.get(&suspects.context).filter(|_| suspects.ranks().contains(&calls.own));
        let Some(log) = id.copied().map(|id| calls.log(id)) else { return Vec::new() };
        let records: Vec<_> = log.blocking.iter().chain(log.background.iter()).map(Record::from).collect();
        bytemuck::cast_slice(&records).into()
    }
}
