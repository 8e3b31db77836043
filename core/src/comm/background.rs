//! Non-blocking and persistent collective calls.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::coll_area::{Lane, LaneUser, Turn};
use super::{CollContext, Comm, Transfer};
use crate::Result;
use crate::coll::{Attempt, Begun, CollArgs, CollTransport};
use crate::p2p::calls::{CallSignature, Collective};
use crate::p2p::{Status, TypeTag};
use crate::progress::{Affinity, Request};

/// One place in the order of a communicator's collectives, at which any number of them run one after another.
pub struct BackgroundCall {
    call: CollContext,
    claim: Mutex<LaneClaim>,
    /// How many have begun.
    steps: AtomicU32,
}

type Signed<'a> = (&'a CollArgs, CallSignature);

/// What a call has of a lane.
#[derive(Default)]
enum LaneClaim {
    #[default]
    Nothing,
    /// A turn at that of the non-blocking calls.
    Turn(Turn),
    /// One of its own.
    Own(Lane),
}

impl Comm {
    /// Begins the next non-blocking call. Later ones may wait until it is dropped.
    pub fn begin_immediate(&self) -> BackgroundCall {
        let call = self.next_call_in_background().owned();
        let turn =
            self.may_have_background_area().then(|| self.0.lanes.background().take_turn(self.progress()));
        BackgroundCall::new(call, turn.map_or(LaneClaim::Nothing, LaneClaim::Turn))
    }

    /// Begins a persistent call, in the order of the blocking ones. So ranks may start theirs in different orders.
    pub fn begin_persistent(&self) -> BackgroundCall {
        BackgroundCall::new(self.call(Collective::Persistent).owned(), LaneClaim::Own(Lane::default()))
    }

    /// Starts a collective in the background. If it has a user's operation, only threads of that `affinity` advance it.
    ///
    /// # Safety
    /// As for [`Self::run`], until the request is done.
    #[inline(always)]
    pub unsafe fn start(&self, collective: CollArgs, affinity: Affinity) -> Request {
        let signature = self.signature_of(&collective);
        // SAFETY: the caller's promise.
        unsafe { self.start_signed(collective, signature, affinity) }
    }

    unsafe fn start_signed(
        &self,
        collective: CollArgs,
        signature: CallSignature,
        affinity: Affinity,
    ) -> Request {
        let call = &self.next_call_in_background().enter(1, (&collective, signature), TypeTag::NONE);
        if signature.is_empty() {
            self.progress().tick();
            return Request::new(self.progress(), None, None);
        }
        let (mut claim, mut begun) = (LaneClaim::Nothing, None);
        if self.suits_background_area(&collective) {
            let mut queue = self.0.lanes.background();
            let signed = (&collective, signature);
            // SAFETY: the caller's promise, and the call keeps the lane if it has begun.
            match queue.free_lane().map_or(Attempt::Unfit, |lane| unsafe { attempt(call, signed, lane) }) {
                Attempt::Done(result) => {
                    drop(queue);
                    return self.done_at_once(result);
                }
                Attempt::Begun(so_far) => begun = Some(so_far),
                Attempt::Unfit => {}
            }
            if !queue.is_closed() {
                claim = LaneClaim::Turn(queue.take_turn(self.progress()));
            }
        }
        let (affinity, has_begun) = (affinity_of(&collective, affinity), begun.is_some());
        let call = BackgroundCall::new(call.owned(), claim);
        let run = async move {
            // SAFETY: the caller's promise.
            let result = unsafe { call.go_on(call.call.borrowed(), (&collective, signature), begun) }.await;
            drop(call);
            result
        };
        self.launch(Box::pin(run), affinity, has_begun)
    }

    /// Gives a function that starts a [persistent](Self::begin_persistent) collective.
    ///
    /// # Safety
    /// As for [`Self::start`] at each start, and one run is done before the next starts.
    pub unsafe fn prepare(
        &self,
        collective: CollArgs,
        affinity: Affinity,
    ) -> impl FnMut() -> Request + Send + use<> {
        let affinity = affinity_of(&collective, affinity);
        let signature = self.signature_of(&collective);
        let shared = Arc::new((self.begin_persistent(), collective));
        move || {
            let (call, collective) = &*shared;
            let step = call.next_step((collective, signature), TypeTag::NONE);
            let so_far = match &mut *call.claim.lock() {
                // SAFETY: the caller's promise, and only this call has the lane.
                LaneClaim::Own(lane) => unsafe { attempt(&step, (collective, signature), lane) },
                _ => Attempt::Unfit,
            };
            let begun = match so_far {
                Attempt::Done(result) => return call.comm().done_at_once(result),
                Attempt::Begun(begun) => Some(begun),
                Attempt::Unfit => None,
            };
            let (own, step, has_begun) = (shared.clone(), step.owned(), begun.is_some());
            let run = async move {
                // SAFETY: the caller's promise.
                unsafe { own.0.go_on(step.borrowed(), (&own.1, signature), begun) }.await
            };
            call.comm().launch(Box::pin(run), affinity, has_begun)
        }
    }

    /// A call that only some threads can advance would hold up those behind it.
    #[inline(always)]
    fn suits_background_area(&self, collective: &CollArgs) -> bool {
        collective.suits_area() && !calls_user(collective) && self.may_have_background_area()
    }

    /// A call that ends at once needs no task. One that `has_begun` is known not to.
    fn launch(
        &self,
        mut run: Pin<Box<dyn Future<Output = Result<()>> + Send>>,
        affinity: Affinity,
        has_begun: bool,
    ) -> Request {
        if affinity == Affinity::Any
            && !has_begun
            && let Some(result) = self.progress().poll_briefly(run.as_mut())
        {
            return self.done_at_once(result);
        }
        self.progress().spawn_on(affinity, async move { run.await.map(|()| Status::EMPTY) })
    }

    #[inline(always)]
    fn done_at_once(&self, result: Result<()>) -> Request {
        self.progress().end_quick_call();
        match result {
            Ok(()) => Request::new(self.progress(), None, None),
            Err(error) => self.progress().completed(Err(error).into()),
        }
    }
}

/// Tries a call in the lane's collective area, if that is ready.
///
/// # Safety
/// As for [`Comm::run`]. If the call has begun, it keeps the lane and is finished.
#[inline(always)]
unsafe fn attempt(
    call: &CollContext<&Comm>,
    (collective, signature): Signed<'_>,
    lane: &mut Lane,
) -> Attempt<Transfer> {
    if !lane.is_ready()
        || lane.is_review_due(call.tag(), collective)
        || signature.is_empty()
        || signature.length().is_lopsided()
    {
        return Attempt::Unfit;
    }
    // SAFETY: the caller's promise.
    unsafe { collective.try_in_area(&call.clone().in_area(lane.area_state())) }
}

#[inline]
fn calls_user(collective: &CollArgs) -> bool {
    match collective {
        CollArgs::Reduce { job: Some(job), .. }
        | CollArgs::Allreduce(job)
        | CollArgs::ReduceScatter { job, .. }
        | CollArgs::Scan(job)
        | CollArgs::Exscan(job) => job.op.is_user(),
        _ => false,
    }
}

#[inline]
fn affinity_of(collective: &CollArgs, of_user: Affinity) -> Affinity {
    if calls_user(collective) { of_user } else { Affinity::Any }
}

impl BackgroundCall {
    fn new(call: CollContext, claim: LaneClaim) -> Self {
        Self { call, claim: Mutex::new(claim), steps: AtomicU32::new(0) }
    }

    #[inline(always)]
    fn next_step(&self, collective: Signed<'_>, type_tag: TypeTag) -> CollContext<&Comm> {
        let number = self.steps.load(Relaxed).checked_add(1).unwrap_or(2);
        self.steps.store(number, Relaxed);
        self.call.borrowed().enter(number, collective, type_tag)
    }

    /// The communicator.
    #[inline]
    pub fn comm(&self) -> &Comm {
        self.call.comm()
    }

    /// Runs a collective on data of one type.
    ///
    /// # Safety
    /// As for [`Comm::run`], until the future is done. The call runs one at a time, each to its end.
    pub unsafe fn run_step(
        &self,
        collective: &CollArgs,
        type_tag: TypeTag,
    ) -> impl Future<Output = Result<()>> + Send {
        let collective = (collective, self.comm().signature_of(collective));
        // SAFETY: the caller's promise.
        unsafe { self.go_on(self.next_step(collective, type_tag), collective, None) }
    }

    async unsafe fn go_on(
        &self,
        call: CollContext<&Comm>,
        (collective, signature): Signed<'_>,
        begun: Option<Begun<Transfer>>,
    ) -> Result<()> {
        let (comm, mut closed) = (self.comm(), Lane::Closed);
        if signature.is_empty() {
            return if call.type_tag().signature == 0 {
                Ok(())
            } else {
                Box::pin(call.meet_neighbours()).await
            };
        }
        let is_suited = comm.suits_background_area(collective);
        let mut claim = if is_suited { std::mem::take(&mut *self.claim.lock()) } else { LaneClaim::Nothing };
        if let LaneClaim::Turn(Turn::Later(turn)) = &mut claim {
            turn.await;
            claim = LaneClaim::Turn(Turn::Now(comm.0.lanes.take_lane()));
        }
        // Calls by messages need not wait for each other.
        if let LaneClaim::Turn(Turn::Now(Lane::Closed)) = claim {
            claim = LaneClaim::Nothing;
            comm.0.lanes.pass_turn(Lane::Closed);
        }
        let (lane, user) = match &mut claim {
            LaneClaim::Turn(Turn::Now(lane)) => (lane, LaneUser::NonBlocking),
            LaneClaim::Own(lane) => (lane, LaneUser::Persistent),
            _ => (&mut closed, LaneUser::NonBlocking),
        };
        // SAFETY: the caller's promise.
        let result = unsafe { Self::go_on_in(call, (lane, user), (collective, signature), begun) }.await;
        if is_suited {
            *self.claim.lock() = claim;
        }
        result
    }

    /// Thousands of these may be pending, so what only some need is boxed.
    async unsafe fn go_on_in(
        call: CollContext<&Comm>,
        (lane, user): (&mut Lane, LaneUser),
        (collective, signature): Signed<'_>,
        begun: Option<Begun<Transfer>>,
    ) -> Result<()> {
        if begun.is_none() && !lane.is_ready() {
            Box::pin(lane.prepare(&call, collective.makes_all_wait(), user)).await?;
        } else if begun.is_none() && lane.is_review_due(call.tag(), collective) {
            Box::pin(lane.review(&call)).await?;
        }
        if signature.length().is_lopsided() {
            return Err(collective.refuse_sides());
        }
        // SAFETY: the caller's promise, and the lane is this call's until it ends.
        unsafe {
            let call = call.in_area(lane.area_state());
            let result = match begun.map_or_else(|| collective.try_in_area(&call), Attempt::Begun) {
                Attempt::Done(result) => Some(result),
                Attempt::Begun(begun) => collective.finish_in_area(&call, begun).await,
                Attempt::Unfit => None,
            };
            match (result, call.remote()) {
                (Some(result), _) => result,
                (None, None) => collective.within_boxed(&call).await,
                (None, Some(remote)) => Box::pin(collective.between(&call, &remote)).await,
            }
        }
    }
}

impl Drop for BackgroundCall {
    fn drop(&mut self) {
        match std::mem::take(self.claim.get_mut()) {
            LaneClaim::Turn(Turn::Now(lane)) => self.comm().0.lanes.pass_turn(lane),
            LaneClaim::Turn(Turn::Later(turn)) => {
                let comm = self.comm().clone();
                drop(self.comm().progress().spawn(async move {
                    let completion = turn.await;
                    comm.0.lanes.pass_turn(comm.0.lanes.take_lane());
                    completion
                }));
            }
            LaneClaim::Own(_) | LaneClaim::Nothing => {}
        }
    }
}
