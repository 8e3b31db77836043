//! The areas of a communicator: when its ranks open one, and which call has it.
//!
//! The calls in an area come one after another, in the same order on all ranks. So the blocking calls have one area,
//! the non-blocking ones take turns at another, and a persistent call has its own.

use std::collections::VecDeque;
use std::sync::OnceLock;

use lull_shm_transport::{CollArea, CollSlotId, HeapSlots, SharesMemory};
use parking_lot::{Mutex, MutexGuard};

use super::{CollContext, Comm};
use crate::coll::{self, AreaState, CollArgs, CollTransport};
use crate::p2p::Completion;
use crate::progress::{Completer, ProgressEngine, Request};
use crate::{Result, fail};

/// Opening an area takes as long as a few calls save, so it comes after so many ...
const CALLS_BEFORE_OPENING: u32 = 3;
/// ... and it makes all ranks wait for each other, so it comes later unless the call does that anyway.
const MOST_CALLS_UNOPENED: u32 = 16;

/// An area in the shared heap takes system calls and fresh pages, which is what so many further calls save.
const CALLS_BEFORE_HEAP: u32 = 200;

/// Crowded ranks pay for each call in an area with turns of the scheduler, while the messages of many calls share
/// those. So they close the lane once this many non-blocking calls have waited for it ...
const PIPELINED: usize = 2;
/// ... which they ask each other about as they open it, and then after so many calls.
const CALLS_BETWEEN_REVIEWS: u32 = 100;

/// Persistent calls leave this many of a rank's collective slots, and of its areas in the shared heap, to communicators.
const COLL_SLOTS_KEPT: usize = 16;
const HEAP_AREAS_KEPT: usize = 48;

/// The way to an area, for a series of calls.
pub(super) enum Lane {
    /// After so many calls.
    Unopened(u32),
    /// Some rank had no slot, and they try again after so many more.
    Postponed(u32),
    /// With the tag of the call that last [reviewed](Self::review) it, if it is to be reviewed.
    Open(Box<AreaState>, Option<u32>),
    /// Some rank had no room, or the ranks gain nothing by an area.
    Closed,
}

impl Default for Lane {
    fn default() -> Self {
        Self::Unopened(0)
    }
}

impl Lane {
    /// Whether there is nothing to be done before the next call.
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        match self {
            Self::Open(area_state, _) => !area_state.area.is_worn_out(),
            Self::Closed => true,
            Self::Unopened(_) | Self::Postponed(_) => false,
        }
    }

    #[inline(always)]
    pub fn area_state(&mut self) -> Option<&mut AreaState> {
        if let Self::Open(area_state, _) = self { Some(area_state) } else { None }
    }

    /// Does that, together with the other ranks of the call.
    pub async fn prepare(
        &mut self,
        call: &CollContext<&Comm>,
        makes_all_wait: bool,
        user: LaneUser,
    ) -> Result<()> {
        match self {
            _ if !call.comm().may_have_area() => *self = Self::Closed,
            Self::Unopened(calls)
                if *calls < if makes_all_wait { CALLS_BEFORE_OPENING } else { MOST_CALLS_UNOPENED } =>
            {
                *calls += 1
            }
            Self::Postponed(calls @ 1..) => *calls -= 1,
            _ => {
                let may_use_heap = !matches!(std::mem::replace(self, Self::Closed), Self::Unopened(_));
                *self = open(&call.preliminary(), user, may_use_heap).await?;
            }
        }
        Ok(())
    }

    /// Whether the call with this tag must [review](Self::review) it first.
    #[inline(always)]
    pub fn is_review_due(&self, tag: u32, collective: &CollArgs) -> bool {
        matches!(*self, Self::Open(_, Some(last)) if tag.wrapping_sub(last) >= CALLS_BETWEEN_REVIEWS)
            && collective.makes_all_wait()
    }

    /// Closes the lane of the non-blocking calls if any rank has had several of them in flight.
    pub async fn review(&mut self, call: &CollContext<&Comm>) -> Result<()> {
        if let Self::Open(area_state, reviewed) = self {
            *reviewed = Some(call.tag());
            let own = u8::from(call.comm().0.lanes.take_pipelined());
            let call = call.preliminary();
            // SAFETY: any byte is a valid number.
            if unsafe { gather_on_host(&call, own, area_state.area.size()) }.await?.contains(&1) {
                *self = Self::Closed;
            }
        }
        Ok(())
    }
}

/// The calls that have a lane.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LaneUser {
    Blocking,
    NonBlocking,
    Persistent,
}

/// What the members of an area tell each other.
#[derive(Clone, Copy)]
#[repr(C)]
struct Entry {
    coll_slot: CollSlotId,
    reach: usize,
    rank: usize,
    /// Not 0 if it is crowded, and has had several non-blocking calls in flight.
    is_pipelined: usize,
}

async fn open(call: &CollContext<&Comm>, user: LaneUser, may_use_heap: bool) -> Result<Lane> {
    let (members, is_crowded) =
        (call.node_map().ranks_beside(call.rank(), call.size()), call.node_map().is_crowded());
    if members == 1 {
        return Ok(Lane::Closed);
    }
    let is_reviewed = is_crowded && user == LaneUser::NonBlocking;
    let (coll_slots_kept, heap_areas_kept) =
        if user == LaneUser::Persistent { (COLL_SLOTS_KEPT, HEAP_AREAS_KEPT) } else { (0, 0) };
    let mut area = call.comm().progress().with(|p2p| p2p.transport.coll_slots()).open(coll_slots_kept);
    let own = Entry {
        coll_slot: area.as_ref().map_or(CollSlotId::NONE, CollArea::id),
        reach: coll::reach_of_host(members, is_crowded),
        rank: call.rank(),
        is_pipelined: (is_reviewed && call.comm().0.lanes.take_pipelined()).into(),
    };
    // SAFETY: any bytes are a valid entry.
    let entries = unsafe { gather_on_host(call, own, members) }.await?;
    let ids: Vec<_> = entries.iter().map(|entry| entry.coll_slot).collect();
    if entries.iter().any(|entry| entry.is_pipelined != 0) {
        return Ok(Lane::Closed);
    } else if ids.contains(&CollSlotId::NONE) {
        drop(area);
        if !may_use_heap {
            return Ok(Lane::Postponed(CALLS_BEFORE_HEAP));
        }
        let member = entries.iter().position(|entry| entry.rank == own.rank).expect("it is a member");
        area = open_in_heap(call, (member, members), heap_areas_kept).await?;
    } else if let Some(area) = &mut area {
        // SAFETY: the ranks of a host share its segment, and have gathered the same list.
        unsafe { area.gather(&ids) };
    }
    let area_state = area.map(|area| Box::new(AreaState::new(area, entries[0].reach, is_crowded)));
    Ok(area_state.map_or(Lane::Closed, |it| Lane::Open(it, is_reviewed.then(|| call.tag()))))
}

async fn open_in_heap(
    call: &CollContext<&Comm>,
    (member, members): (usize, usize),
    kept: usize,
) -> Result<Option<CollArea>> {
    let shared_heap = call.comm().progress().with(|p2p| p2p.transport.shared_heap());
    let has_room = HeapSlots::has_room(kept);
    let (reserved, key) =
        (has_room && member == 0).then(|| HeapSlots::reserve(&shared_heap, members).ok()).flatten().unzip();
    // SAFETY: any bytes are a valid number.
    let tell = |word: u64| unsafe { gather_on_host(call, word, members) };
    let keys = tell(if member == 0 { key.unwrap_or(0) } else { has_room.into() }).await?;
    if keys.contains(&0) {
        return Ok(None);
    }
    let heap_slots = reserved.or_else(|| HeapSlots::open(&shared_heap, keys[0], members).ok());
    let have_all = !tell(heap_slots.is_some().into()).await?.contains(&0);
    // SAFETY: all have mapped the first member's, and the members are numbered alike.
    Ok(heap_slots.filter(|_| have_all).map(|heap_slots| unsafe { CollArea::in_heap(heap_slots, member) }))
}

/// Gives the value of each of the call's `members` on this host.
///
/// # Safety
/// Any bytes are a valid `T`.
async unsafe fn gather_on_host<T: Copy>(call: &CollContext<&Comm>, own: T, members: usize) -> Result<Vec<T>> {
    let mut all = vec![own; members];
    // SAFETY: the caller's promise, and there is a value for each rank of the host.
    unsafe { coll::allgather_on_host(call, coll::BufPtr(all.as_mut_ptr().cast()), size_of::<T>()) }.await?;
    Ok(all)
}

/// A communicator's lanes.
#[derive(Default)]
pub(super) struct Lanes {
    blocking: Mutex<Lane>,
    background: Mutex<Queue>,
    has_background: OnceLock<bool>,
}

/// The non-blocking calls that use a lane.
#[derive(Default)]
pub(super) struct Queue {
    /// It is here between two calls' turns.
    lane: Lane,
    is_taken: bool,
    waiting: VecDeque<Completer>,
    /// Whether [`PIPELINED`] have waited since the latest review.
    is_pipelined: bool,
}

/// A non-blocking call's place in the order of those that use the lane.
pub(super) enum Turn {
    Now(Lane),
    /// When this is done.
    Later(Request),
}

impl Queue {
    /// The lane, unless a call has it.
    #[inline(always)]
    pub fn free_lane(&mut self) -> Option<&mut Lane> {
        (!self.is_taken).then_some(&mut self.lane)
    }

    /// Whether calls need no turns any more.
    pub fn is_closed(&self) -> bool {
        !self.is_taken && matches!(self.lane, Lane::Closed)
    }

    /// Gives the next call its turn, which it must [pass on](Lanes::pass_turn).
    pub fn take_turn(&mut self, progress: &'static ProgressEngine) -> Turn {
        if !std::mem::replace(&mut self.is_taken, true) {
            return Turn::Now(std::mem::take(&mut self.lane));
        }
        let (request, completer) = progress.user_request();
        self.waiting.push_back(completer);
        self.is_pipelined |= self.waiting.len() >= PIPELINED;
        Turn::Later(request)
    }
}

impl Lanes {
    #[inline(always)]
    pub fn background(&self) -> MutexGuard<'_, Queue> {
        self.background.lock()
    }

    fn take_pipelined(&self) -> bool {
        std::mem::take(&mut self.background().is_pipelined)
    }

    /// The lane, for a call whose later turn has come.
    pub fn take_lane(&self) -> Lane {
        std::mem::take(&mut self.background().lane)
    }

    pub fn pass_turn(&self, lane: Lane) {
        let mut queue = self.background();
        let next = queue.waiting.pop_front();
        (queue.lane, queue.is_taken) = (lane, next.is_some());
        drop(queue);
        next.into_iter().for_each(|next| next.complete(Completion::EMPTY));
    }

    /// The lane of the blocking calls, of which there is one at a time.
    #[inline(always)]
    pub fn blocking(&self) -> Result<MutexGuard<'_, Lane>> {
        match self.blocking.try_lock() {
            Some(lane) => Ok(lane),
            None => fail!(
                Other,
                "two collective calls at once on one communicator: the ranks could match them in different orders; \
                 give each thread, wait strategy or operation a duplicate of the communicator"
            ),
        }
    }
}

impl Comm {
    /// Whether its ranks on this host share memory, as all of them know.
    fn may_have_area(&self) -> bool {
        self.size() > 1
            && self.remote_group().is_none()
            && self.0.connections.is_empty()
            && self.call_on(super::ContextOffset::Local, 0).node_map().allows_areas()
    }

    /// Whether calls in the background may use an area. Across hosts, taking turns would keep their messages from
    /// overlapping.
    #[inline(always)]
    pub(super) fn may_have_background_area(&self) -> bool {
        *self.0.lanes.has_background.get_or_init(|| {
            self.may_have_area() && self.call_on(super::ContextOffset::Local, 0).node_map().is_one_host()
        })
    }
}

impl CollArgs {
    /// Whether no rank can finish it before all have begun, so that opening an area first changes nothing.
    pub(super) fn makes_all_wait(&self) -> bool {
        matches!(self, Self::Barrier | Self::Allreduce(_))
    }

    /// Whether it may use an area at all.
    #[inline]
    pub(super) fn suits_area(&self) -> bool {
        !matches!(self, Self::NeighbourAllgather { .. } | Self::NeighbourAlltoall { .. })
    }
}
