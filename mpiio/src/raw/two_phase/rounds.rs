//! Telling each aggregator which bytes of its stripe each rank wants.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use lull_core::Result;
use lull_core::coll::CollTransport;
use lull_core::datatype::Stride;

use super::Collective;
use super::strategy::FileDomains;
use crate::raw::coll_call::{readable, writable};
use crate::raw::flat_view::Access;

/// An offset past all that any rank wants.
const NOWHERE: u64 = u64::MAX;

/// `count` runs of `len` bytes within a stripe, `step` apart.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Segment {
    pub at: u32,
    pub len: u32,
    pub step: u32,
    pub count: u32,
}

impl Segment {
    pub fn stride(&self) -> Stride {
        Stride {
            offset: self.at as isize,
            len: self.len as usize,
            step: self.step as isize,
            count: self.count as usize,
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.count).map(|index| (self.at + index * self.step) as usize);
        starts.map(|start| start..start + self.len as usize)
    }
}

/// What one rank wants of this aggregator's stripe, in ascending order.
pub(super) struct OthersReq {
    pub rank: usize,
    pub segments: Vec<Segment>,
}

/// Which bytes of this rank's access one aggregator looks after.
pub(super) struct MyReq {
    pub aggregator: usize,
    pub bytes: Range<usize>,
}

pub(super) struct Round {
    pub my_reqs: Vec<MyReq>,
    pub others_reqs: Vec<OthersReq>,
    /// Where the stripe that the requests refer to starts.
    pub offset: u64,
    pub is_last: bool,
}

/// What each rank tells each other at the start of a round.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RoundHeader {
    /// The lowest offset that the sender wants after this round.
    next: u64,
    segments: u32,
    gives_up: u32,
}

pub(super) struct Rounds<'a> {
    call: &'a Collective,
    domains: &'a FileDomains,
    access: &'a Access,
    /// How many bytes of the access earlier rounds have covered.
    done: usize,
    next: u64,
}

impl<'a> Rounds<'a> {
    pub fn new(call: &'a Collective, domains: &'a FileDomains, access: &'a Access) -> Self {
        Self { call, domains, access, done: 0, next: domains.start }
    }

    /// The next round, unless all is done or some rank gives up.
    pub fn next(&mut self, gives_up: bool) -> Result<Option<Round>> {
        if self.next == NOWHERE {
            return Ok(None);
        }
        let (call, aggregators, size) =
            (&self.call.control, &self.domains.aggregators, self.domains.size as u64);
        let current = self.next / size..self.next / size + aggregators.len() as u64;
        let aggregator_of = |stripe: u64| aggregators[(stripe % aggregators.len() as u64) as usize];
        let (mut my_reqs, mut lists) = (Vec::new(), vec![Vec::new(); call.size()]);
        while current.contains(&(self.wanted() / size)) {
            let stripe = self.wanted() / size;
            let bytes = self.done..self.access.bytes_before((stripe + 1) * size);
            lists[aggregator_of(stripe)] = self.segments(bytes.clone(), stripe * size);
            self.done = bytes.end;
            my_reqs.push(MyReq { aggregator: aggregator_of(stripe), bytes });
        }

        let (next, gives_up) = (self.wanted(), gives_up.into());
        let headers =
            call.alltoall(|rank| RoundHeader { next, segments: lists[rank].len() as u32, gives_up })?;
        if headers.iter().any(|header| header.gives_up != 0) {
            return Ok(None);
        }
        self.next = headers.iter().map(|header| header.next).min().unwrap_or(NOWHERE);
        let own = current.into_iter().find(|stripe| aggregator_of(*stripe) == call.rank());
        let others_reqs = self.swap(&headers, &lists)?;
        Ok(Some(Round {
            my_reqs,
            others_reqs,
            offset: own.unwrap_or(0) * size,
            is_last: self.next == NOWHERE,
        }))
    }

    fn wanted(&self) -> u64 {
        if self.done < self.access.len() { self.access.offset(self.done) } else { NOWHERE }
    }

    fn segments(&self, bytes: Range<usize>, origin: u64) -> Vec<Segment> {
        let mut segments = Vec::new();
        self.access.for_each_stride(bytes, |Stride { offset, len, step, count }| {
            let at = (offset as u64 - origin) as u32;
            segments.push(Segment { at, len: len as u32, step: step as u32, count: count as u32 });
        });
        segments
    }

    fn swap(&self, headers: &[RoundHeader], lists: &[Vec<Segment>]) -> Result<Vec<OthersReq>> {
        let call = &self.call.lists;
        let mut others_reqs: Vec<_> = (headers.iter().enumerate().filter(|(_, header)| header.segments > 0))
            .map(|(rank, header)| OthersReq {
                rank,
                segments: vec![Segment::default(); header.segments as usize],
            })
            .collect();
        let (mut transfers, _call) = (Vec::new(), call.transport().comm().progress().begin_call());
        // SAFETY: the lists outlive the transfers, which let go of them if they are dropped early.
        unsafe {
            transfers.extend(
                others_reqs
                    .iter_mut()
                    .map(|it| call.transport().receive(it.rank, writable(&mut it.segments))),
            );
            let outgoing = lists.iter().enumerate().filter(|(_, list)| !list.is_empty());
            transfers.extend(outgoing.map(|(rank, list)| call.transport().send(rank, readable(list))));
        }
        transfers.into_iter().try_for_each(|transfer| call.wait(transfer).map(drop))?;
        Ok(others_reqs)
    }
}
