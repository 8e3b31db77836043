//! Partitioned sends and receives.
//!
//! The two ends are matched once, by a header that the sender sends when it is made. The header names a context of
//! the pair's own, in which each of the sender's partitions is a message with its number as the tag. Messages with
//! one tag keep their order, so rounds need no telling apart, and neither end ever waits for the other to start.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use lull_transport::{Peer, Solicitation};
use parking_lot::Mutex;

use super::{Comm, ContextOffset};
use crate::datatype::{Buffer, Datatype};
use crate::p2p::matching::Envelope;
use crate::p2p::{Completion, SendMode, Status};
use crate::progress::{Completer, Leaver, ProgressEngine, Request};
use crate::{Result, fail};

/// Memory in equal partitions.
pub struct Partitions {
    whole: Buffer,
    base: usize,
    datatype: Datatype,
    number: usize,
    /// The packed size of each.
    size: usize,
}

impl Partitions {
    /// `number` partitions of `count` items each, at `base`.
    pub fn new(base: *mut u8, number: usize, count: usize, datatype: &Datatype) -> Result<Self> {
        let items = count.saturating_mul(number);
        let (size, _) = (datatype.size_of(count)?, datatype.size_of(items)?);
        let whole = Buffer::new(base, items, datatype);
        Ok(Self { whole, base: base.expose_provenance(), datatype: datatype.clone(), number, size })
    }

    /// The packed bytes of partition `index`, if partitions had this `size`, as far as there are any.
    fn cut(&self, index: usize, size: usize) -> Buffer {
        let edge = |index: usize| index.saturating_mul(size).min(self.whole.size());
        let bytes = edge(index)..edge(index + 1);
        match self.whole.contiguous() {
            Some(start) => Buffer::bytes(start.wrapping_add(bytes.start), bytes.len()),
            None if bytes.is_empty() => Buffer::EMPTY,
            None => {
                let mut strides = Vec::new();
                self.datatype.for_each_stride(bytes, |stride| strides.push(stride));
                Buffer::strided(std::ptr::with_exposed_provenance_mut(self.base), strides.into_iter())
            }
        }
    }
}

fn check_index(index: usize, number: usize) -> Result<()> {
    if index >= number {
        fail!(Arg, "partition {index} does not exist; the request has {number}, counted from 0");
    }
    Ok(())
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    context: u64,
    partitions: usize,
    size: usize,
}

impl Header {
    fn envelope(&self, sender: Peer, index: usize) -> Envelope {
        Envelope { context: self.context, source: sender as u32, tag: index as u32 }
    }

    fn buffer(&mut self) -> Buffer {
        Buffer::bytes(std::ptr::from_mut(self).cast(), size_of::<Self>())
    }
}

impl ProgressEngine {
    unsafe fn send_to(&'static self, peer: Peer, envelope: Envelope, data: &Buffer) -> Request {
        let id = self.with_last(Leaver::Starter, |p2p| {
            // SAFETY: the caller's promise, which is that of `Comm::start_send`.
            let (id, _) = unsafe { p2p.send(peer, envelope, data, SendMode::Standard) };
            p2p.solicit(peer, Solicitation::Expected);
            id
        });
        Request::new(self, id, None)
    }

    unsafe fn receive_from(&'static self, peer: Peer, envelope: Envelope, into: Buffer) -> Request {
        // SAFETY: the caller's promise, which is that of `Comm::start_receive`.
        let id = self.with(|p2p| unsafe { p2p.receive(Some(peer), envelope, into) });
        Request::new(self, Some(id), None)
    }
}

/// The sending end. Any thread may make partitions ready.
pub struct Sender {
    progress: &'static ProgressEngine,
    peer: Option<Peer>,
    header: Header,
    pieces: Vec<Buffer>,
    round: Mutex<Option<Round>>,
}

/// A round in which some partition is not ready yet.
struct Round {
    is_ready: Vec<bool>,
    sends: Vec<Request>,
    completer: Completer,
}

impl Sender {
    /// Announces itself to rank `to`. Without one, it sends nothing. The tag must not be negative.
    ///
    /// # Safety
    /// Each partition stays readable and unchanged from when it is made ready until its round is done.
    pub unsafe fn new(comm: &Comm, data: &Partitions, to: Option<usize>, tag: i32) -> Result<Self> {
        let (progress, peer) = (comm.progress(), to.map(|rank| comm.target_peer(rank)).transpose()?);
        let mut header = Header {
            context: comm.process().fresh_context() | ContextOffset::Partitioned as u64,
            partitions: data.number,
            size: data.size,
        };
        if let Some(peer) = peer {
            let context = comm.context(ContextOffset::Partitioned);
            let envelope = Envelope { context, source: progress.job().rank as u32, tag: tag as u32 };
            // SAFETY: the send lets go of the header at once.
            unsafe { progress.send_to(peer, envelope, &header.buffer()) }.detach();
        }
        let pieces = (0..data.number).map(|index| data.cut(index, data.size)).collect();
        Ok(Self { progress, peer, header, pieces, round: Mutex::default() })
    }

    /// Begins a round, once the last is done.
    pub fn start(&self) -> Request {
        if self.pieces.is_empty() {
            return self.progress.completed(Completion::EMPTY);
        }
        let ((request, completer), number) = (self.progress.user_request(), self.pieces.len());
        *self.round.lock() =
            Some(Round { is_ready: vec![false; number], sends: Vec::with_capacity(number), completer });
        request
    }

    /// Sends a partition.
    pub fn ready(&self, index: usize) -> Result<()> {
        check_index(index, self.pieces.len())?;
        let mut slot = self.round.lock();
        let Some(round) = slot.as_mut().filter(|round| !round.is_ready[index]) else {
            fail!(Request, "partition {index} is ready already, or the request has not been started")
        };
        round.is_ready[index] = true;
        round.sends.push(match self.peer {
            // SAFETY: the promise made to `new`.
            Some(peer) => unsafe {
                self.progress.send_to(
                    peer,
                    self.header.envelope(self.progress.job().rank, index),
                    &self.pieces[index],
                )
            },
            None => Request::new(self.progress, None, None),
        });
        let full = slot.take_if(|round| round.sends.len() == self.pieces.len());
        drop(slot);
        if let Some(Round { sends, completer, .. }) = full {
            drop(self.progress.spawn(async move {
                for send in sends {
                    send.await;
                }
                completer.complete(Completion::EMPTY);
                Completion::EMPTY
            }));
        }
        Ok(())
    }
}

/// The receiving end, whose partitions need not be the sender's.
pub struct Receiver {
    progress: &'static ProgressEngine,
    /// The sender, and what a round reports of it.
    source: Option<(Peer, Status)>,
    into: Partitions,
    state: Mutex<Receiving>,
}

#[derive(Default)]
struct Receiving {
    /// Done when the header has come. The first round takes it.
    matching: Option<Request>,
    /// The header, and the place of each of the sender's partitions.
    plan: Option<(Header, Vec<Buffer>)>,
    /// That of the round in progress.
    completer: Option<Completer>,
    /// One for each of the sender's partitions, once the round has the plan.
    receives: Option<Vec<Request>>,
}

impl Receiver {
    /// Takes the next sender of rank `from` with this tag. Without a rank, it receives nothing.
    ///
    /// # Safety
    /// During a round each partition stays writable, and nothing else touches it until it has arrived.
    pub unsafe fn new(comm: &Comm, into: Partitions, from: Option<usize>, tag: i32) -> Result<Arc<Self>> {
        let (progress, context) = (comm.progress(), comm.context(ContextOffset::Partitioned));
        let address =
            |rank| Ok((comm.target_peer(rank)?, Status { source: rank as i32, tag, ..Status::EMPTY }));
        let source = from.map::<Result<_>, _>(address).transpose()?;
        let receiver = Arc::new(Self { progress, source, into, state: Mutex::default() });
        if let Some((peer, _)) = source {
            let envelope = Envelope { context, source: peer as u32, tag: tag as u32 };
            // It goes on if the receiver is freed, or its sender would be matched with the next one.
            let matching = progress.spawn(receiver.clone().learn_plan(peer, envelope));
            receiver.state.lock().matching = Some(matching);
        }
        Ok(receiver)
    }

    async fn learn_plan(self: Arc<Self>, peer: Peer, envelope: Envelope) -> Completion {
        let mut header = Header::zeroed();
        // SAFETY: a task runs to its end.
        let completion = unsafe { self.progress.receive_from(peer, envelope, header.buffer()) }.await;
        let places = (0..header.partitions).map(|index| self.into.cut(index, header.size)).collect();
        self.state.lock().plan = Some((header, places));
        completion
    }

    /// Begins a round, once the last is done.
    pub fn start(self: &Arc<Self>) -> Request {
        let Some((peer, status)) = self.source else { return self.progress.completed(Completion::EMPTY) };
        let (request, completer) = self.progress.user_request();
        self.state.lock().completer = Some(completer);
        drop(self.progress.spawn(self.clone().round(peer, status)));
        request
    }

    async fn round(self: Arc<Self>, peer: Peer, mut status: Status) -> Completion {
        let matching = self.state.lock().matching.take();
        if let Some(matching) = matching {
            matching.await;
        }
        let Header { partitions, size, .. } = self.post(peer);
        for index in 0..partitions {
            let arrival = poll_fn(|context| {
                Pin::new(&mut self.state.lock().receives.as_mut().expect("they are posted")[index])
                    .poll(context)
            });
            status.bytes += arrival.await.status.bytes;
        }
        let error = self.check_available(partitions * size, status.source).err();
        let mut state = self.state.lock();
        state.receives = None;
        state.completer.take().expect("the round was started").complete(Completion { status, error });
        Completion::EMPTY
    }

    fn check_available(&self, sent: usize, source: i32) -> Result<()> {
        let room = self.into.whole.size();
        if sent > room {
            fail!(
                Truncate,
                "the partitions of rank {source} have {sent} bytes, but there is room for {room}"
            );
        }
        Ok(())
    }

    fn post(&self, peer: Peer) -> Header {
        let Receiving { plan, receives, .. } = &mut *self.state.lock();
        let (header, places) = plan.as_ref().expect("the header has come");
        // SAFETY: the promise made to `new`.
        let post = |(index, place): (_, &Buffer)| unsafe {
            self.progress.receive_from(peer, header.envelope(peer, index), place.clone())
        };
        *receives = Some(places.iter().enumerate().map(post).collect());
        *header
    }

    /// Makes progress, and says whether a partition is filled. Between rounds, all are. Once all are, the round is done.
    pub fn has_arrived(&self, index: usize) -> Result<bool> {
        check_index(index, self.into.number)?;
        loop {
            let mut is_contended = false;
            let arrived = self.progress.test_for(crate::p2p::Awaited::Requests, |view| {
                // Whoever holds the state may be waiting for the runtime's lock, which is held here.
                let state = self.state.try_lock();
                is_contended = state.is_none();
                let state = state?;
                if state.completer.is_none() {
                    return Some(());
                }
                let (header, receives) = (state.plan.as_ref()?.0, state.receives.as_ref()?);
                let are_done =
                    |receives: &[Request]| receives.iter().rev().all(|receive| view.is_done(receive));
                are_done(&receives[self.overlap(index, header)]).then_some(())?;
                // The round's task is about to end, perhaps on another thread.
                is_contended = are_done(receives);
                Some(())
            });
            if !is_contended {
                return Ok(arrived.is_some());
            }
            // A "no" could follow a "yes", so let the holder finish.
            drop(self.state.lock());
            std::thread::yield_now();
        }
    }

    /// The sender's partitions that have bytes in the receiver's partition `index`.
    fn overlap(&self, index: usize, Header { partitions, size, .. }: Header) -> Range<usize> {
        // Empty partitions still signal, so then each end counts as divided evenly.
        let (own, size) =
            if self.into.size == 0 { (partitions, self.into.number) } else { (self.into.size, size.max(1)) };
        let (start, end) = (index * own, (index + 1) * own);
        (start / size).min(partitions)..end.div_ceil(size).min(partitions)
    }
}
