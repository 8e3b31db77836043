//! Moving one round's data between the ranks' memory and the aggregators' stripes.
//!
//! Every aggregator starts its side of all transfers before it waits for any. So a rank may take its own side a few
//! transfers at a time, without deadlock.

use lull_core::Result;
use lull_core::coll::CollTransport;
use lull_core::{Buffer, Transfer};

use super::rounds::{MyReq, OthersReq, Round, Segment};
use crate::raw::coll_call::{CollCall, writable};

/// Scattered memory is packed for transfers until this much is in flight.
const MAX_PACKED: usize = 16 << 20;

pub(super) struct Exchange<'a> {
    call: &'a CollCall,
    data: &'a Buffer,
}

/// A transfer of one request, and the packed copy that it uses if the rank's memory is scattered.
struct InFlight<'a> {
    transfer: Transfer,
    request: &'a MyReq,
    bounce: Vec<u8>,
}

fn part_of(stripe: *mut u8, request: &OthersReq) -> Buffer {
    Buffer::strided(stripe, request.segments.iter().map(Segment::stride))
}

impl<'a> Exchange<'a> {
    /// # Safety
    /// `data` covers every request, and is this exchange's alone: to read if it gathers, to write if it scatters.
    pub unsafe fn new(call: &'a CollCall, data: &'a Buffer) -> Self {
        Self { call, data }
    }

    /// Brings each rank's data to this rank's `stripe`. Without one the data is dropped.
    pub fn gather(&self, round: &Round, stripe: Option<&mut [u8]>) -> Result<()> {
        let _call = self.call.transport().comm().progress().begin_call();
        let (transport, stripe) = (self.call.transport(), stripe.map(<[u8]>::as_mut_ptr));
        let place = |request| stripe.map_or(Buffer::EMPTY, |stripe| part_of(stripe, request));
        // SAFETY: the requests lie within the stripe, which is borrowed until the transfers end.
        let receives: Vec<_> =
            round.others_reqs.iter().map(|it| unsafe { transport.receive(it.rank, place(it)) }).collect();
        let send = |request: &MyReq, bounce: &mut [u8]| {
            // SAFETY: the promise made to `new`; the bounce buffer lasts as long as its transfer.
            unsafe {
                self.data.pack(request.bytes.start, bounce);
                transport.send(request.aggregator, self.memory(request, bounce))
            }
        };
        let sent = self.each_request(round, send, |_, _, _| ());
        self.finish(receives).and(sent)
    }

    /// Hands out this rank's stripe, up to the offset at which the file ends. Without a stripe nobody gets any.
    /// Gives the first byte of this rank's own access that did not come.
    pub fn scatter(&self, round: &Round, stripe: Option<(&[u8], u64)>) -> Result<Option<usize>> {
        let transport = self.call.transport();
        let _call = transport.comm().progress().begin_call();
        let found = |request: &OthersReq| match stripe {
            Some((stripe, end)) => {
                let part = part_of(stripe.as_ptr().cast_mut(), request);
                if end == u64::MAX {
                    part
                } else {
                    part.truncated(bytes_before(request, (end - round.offset) as usize))
                }
            }
            None => Buffer::EMPTY,
        };
        // SAFETY: the requests lie within the stripe, which is borrowed until the transfers end.
        let sends: Vec<_> =
            round.others_reqs.iter().map(|it| unsafe { transport.send(it.rank, found(it)) }).collect();
        // SAFETY: the promise made to `new`; the bounce buffer lasts as long as its transfer.
        let receive = |request: &MyReq, bounce: &mut [u8]| unsafe {
            transport.receive(request.aggregator, self.memory(request, bounce))
        };
        let mut missing = None;
        let received = self.each_request(round, receive, |request, bounce, len| {
            // SAFETY: the promise made to `new`.
            unsafe { self.data.unpack(request.bytes.start, &bounce[..len.min(bounce.len())]) };
            if len < request.bytes.len() {
                missing.get_or_insert(request.bytes.start + len);
            }
        });
        self.finish(sends).and(received).map(|()| missing)
    }

    fn memory(&self, request: &MyReq, bounce: &mut [u8]) -> Buffer {
        let in_place =
            |start: *mut u8| Buffer::bytes(start.wrapping_add(request.bytes.start), request.bytes.len());
        self.data.contiguous().map_or_else(|| writable(bounce), in_place)
    }

    /// Starts a transfer for each request, and calls `end` with the bytes that it moved, in order.
    fn each_request(
        &self,
        round: &Round,
        start: impl Fn(&MyReq, &mut [u8]) -> Transfer,
        mut end: impl FnMut(&MyReq, &[u8], usize),
    ) -> Result<()> {
        let (mut in_flight, mut packed, mut result) = (Vec::new(), 0, Ok(()));
        for (index, request) in round.my_reqs.iter().enumerate() {
            let mut bounce = vec![0; if self.data.contiguous().is_some() { 0 } else { request.bytes.len() }];
            packed += bounce.len();
            in_flight.push(InFlight { transfer: start(request, &mut bounce), request, bounce });
            if packed >= MAX_PACKED || index + 1 == round.my_reqs.len() {
                for InFlight { transfer, request, bounce } in in_flight.drain(..) {
                    result = result.and(self.call.wait(transfer).map(|len| end(request, &bounce, len)));
                }
                packed = 0;
            }
        }
        result
    }

    /// Waits for all, even after one has failed.
    fn finish(&self, transfers: Vec<Transfer>) -> Result<()> {
        let results: Vec<_> = transfers.into_iter().map(|transfer| self.call.wait(transfer)).collect();
        results.into_iter().try_for_each(|result| result.map(drop))
    }
}

/// How many of the request's bytes lie before index `end` of the stripe.
fn bytes_before(request: &OthersReq, end: usize) -> usize {
    request
        .segments
        .iter()
        .flat_map(Segment::runs)
        .map(|run| run.end.min(end).saturating_sub(run.start))
        .sum()
}
