//! Operations that are set up once and started many times.

use std::convert::identity;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use super::aliasable::AliasableBox;
use super::pending::Operation;
use super::transfer::Transfer;
use crate::Result;
use crate::collective::movement;
use crate::collective::parts::sealed::OwnedParts as _;
use crate::collective::parts::{OwnedParts, Parted};
use crate::collective::reduction::{self, ReduceKind};
use crate::collective::route::Route;
use crate::collective::runner::Runner;
use crate::comm::{Comm, named};
use crate::data::{Data, DataMut, Payload};
use crate::op::Operator;
use crate::status::{Source, Status, Tag, pattern};
use lull_core::coll::CollArgs;
use lull_core::fail;
use lull_core::{BackgroundCall, SendMode, TypeTag};

/// Sets up a communicator's [`Persistent`] operations. Each takes the buffers of the blocking call of the same name,
/// and reports bad arguments when it runs.
///
/// All ranks must set up their collectives in the same order, and may then start them in any.
#[derive(Clone, Copy, Debug)]
pub struct Preparer<'comm>(&'comm Comm);

/// An operation that owns its buffers `B`, and can be started again and again.
///
/// ```
/// # let world = lull_mpi::init()?;
/// let mut total = world.persistent().all_reduce_in_place([0.0; 2], lull_mpi::op::Sum);
/// for step in 0..3 {
///     *total.wait()? = [1.0, f64::from(step)];
///     total.start()?;
///     // Compute here.
///     assert_eq!(total.wait()?[0], world.size() as f64);
/// }
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// Dropping it never waits. A send or collective that has started goes on. A receive is cancelled, and any message
/// that has matched it is lost.
#[must_use]
pub struct Persistent<B> {
    /// `None` after a panic has destroyed the buffers.
    state: Option<State<B>>,
    begin: Box<dyn Fn(Box<B>) -> Begun<B>>,
    name: &'static str,
    status: Option<Status>,
    comm: Comm,
}

const LOST: &str = "its buffers were lost in a panic";

type Begun<B> = (State<B>, Result<()>);

enum State<B> {
    Idle(Box<B>),
    /// A send that was done at once, and has yet to be waited for.
    Sent(Box<B>),
    /// The transfer comes first, so that it is dropped first.
    Transfer(Transfer, AliasableBox<B>),
    CollArgs(Operation<(Box<B>, Result<()>)>),
}

impl Comm {
    /// The calls that set up [`Persistent`] operations.
    pub fn persistent(&self) -> Preparer<'_> {
        Preparer(self)
    }
}

impl<B> Persistent<B> {
    /// Starts it. It must have been waited for since its last start.
    pub fn start(&mut self) -> Result<()> {
        named(self.name, || match self.state.take_if(|state| matches!(state, State::Idle(_))) {
            Some(State::Idle(buffers)) => {
                let (state, result) = (self.begin)(buffers);
                (self.state, self.status) = (Some(state), None);
                result
            }
            _ if self.state.is_none() => fail!(Request, "{LOST}"),
            _ => fail!(Request, "it is still active; wait for it before starting it again"),
        })
    }

    /// Waits for it if it has been started, and lends the buffers. They may be changed, even in length.
    pub fn wait(&mut self) -> Result<&mut B> {
        named(self.name, || {
            let (buffers, result) = match self.state.take() {
                Some(State::Idle(buffers)) => (buffers, Ok(())),
                Some(State::Sent(buffers)) => {
                    self.comm.untyped().progress().tick();
                    (buffers, Ok(()))
                }
                Some(State::Transfer(transfer, buffers)) => {
                    let status = transfer.finish();
                    self.status = status.as_ref().ok().copied().filter(|status| status.0.source >= 0);
                    (buffers.into_box(), status.map(drop))
                }
                Some(State::CollArgs(operation)) => operation.finish()?,
                None => fail!(Request, "{LOST}"),
            };
            let State::Idle(buffers) = self.state.insert(State::Idle(buffers)) else { unreachable!() };
            result.map(|()| &mut **buffers)
        })
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        match &self.state {
            Some(State::Transfer(transfer, _)) => transfer.request().test().is_some(),
            Some(State::CollArgs(operation)) => operation.is_done(),
            Some(State::Sent(_)) => self.comm.untyped().progress().test(|_| Some(())).is_some(),
            Some(State::Idle(_)) | None => true,
        }
    }

    /// Describes the message, if it is a receive that has been waited for.
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    /// Waits for it if it has been started, and gives the buffers back.
    pub fn into_inner(mut self) -> Result<B> {
        self.wait()?;
        let Some(State::Idle(buffers)) = self.state else { unreachable!("waiting leaves it idle") };
        Ok(*buffers)
    }
}

impl<B> fmt::Debug for Persistent<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Persistent")
            .field("call", &self.name)
            .field("comm", &self.comm)
            .finish_non_exhaustive()
    }
}

/// Sets up a collective, given how to make its future from the call, the buffers, and the operator or the counts.
///
/// The task owns all three, so the unsafe steps have their memory until they end.
macro_rules! collective {
    ($preparer:expr, $name:expr, $buffers:expr, $op:expr, |$call:ident, $kept:pat_param, $operator:pat_param| $future:expr) => {{
        let (call, op) = (Arc::new($preparer.0.untyped().begin_persistent()), Arc::new($op));
        $preparer.prepare($name, $buffers, move |mut buffers| {
            let (progress, call, op): (_, Arc<BackgroundCall>, _) =
                (call.comm().progress(), call.clone(), op.clone());
            let work = async move {
                let run = async {
                    let ($call, $kept, $operator) = (&*call, &mut *buffers, &*op);
                    // SAFETY: see above.
                    unsafe { $future }.await.map(drop)
                };
                let result = run.await;
                Ok((buffers, result))
            };
            (State::CollArgs(Operation::task(progress, work)), Ok(()))
        })
    }};
}

impl Preparer<'_> {
    fn prepare<B>(
        self,
        name: &'static str,
        buffers: B,
        begin: impl Fn(Box<B>) -> Begun<B> + 'static,
    ) -> Persistent<B> {
        let state = Some(State::Idle(Box::new(buffers)));
        Persistent { state, begin: Box::new(begin), name, status: None, comm: self.0.clone() }
    }

    /// `begin` is given buffers that stay valid and untouched until its transfer is finished or dropped.
    fn transfer<B: 'static>(
        self,
        name: &'static str,
        buffers: B,
        begin: impl Fn(&lull_core::Comm, NonNull<B>) -> Result<Option<Transfer>> + 'static,
    ) -> Persistent<B> {
        let comm = self.0.untyped().clone();
        self.prepare(name, buffers, move |buffers| {
            let buffers = AliasableBox::new(buffers);
            match begin(&comm, buffers.pointer()) {
                Ok(Some(transfer)) => (State::Transfer(transfer, buffers), Ok(())),
                Ok(None) => (State::Sent(buffers.into_box()), Ok(())),
                Err(error) => (State::Idle(buffers.into_box()), Err(error)),
            }
        })
    }

    fn sender<P: Payload + 'static>(
        self,
        name: &'static str,
        data: P,
        address: (usize, i32, SendMode),
    ) -> Persistent<P> {
        // SAFETY: the promise of `transfer`.
        self.transfer(name, data, move |comm, data| unsafe {
            Transfer::send(comm, data.as_ref(), address, identity)
        })
    }

    /// Sets up a [`Comm::send`].
    pub fn send<P: Payload + 'static>(self, data: P, to: usize, tag: i32) -> Persistent<P> {
        self.sender("send", data, (to, tag, SendMode::Standard))
    }

    /// Sets up a [`Comm::send_synchronous`].
    pub fn send_synchronous<P: Payload + 'static>(self, data: P, to: usize, tag: i32) -> Persistent<P> {
        self.sender("send_synchronous", data, (to, tag, SendMode::Synchronous))
    }

    /// Sets up a [`Comm::receive_into`].
    pub fn receive_into<D: DataMut + 'static>(
        self,
        into: D,
        from: impl Source,
        tag: impl Tag,
    ) -> Persistent<D> {
        let pattern = pattern(from, tag);
        // SAFETY: the promise of `transfer`.
        self.transfer("receive_into", into, move |comm, mut into| unsafe {
            Transfer::receive(comm, &into.as_mut().span_mut(), pattern, Some)
        })
    }

    /// Sets up a [`Comm::barrier`].
    pub fn barrier(self) -> Persistent<()> {
        collective!(self, "barrier", (), (), |call, _, _| call.run(CollArgs::Barrier, TypeTag::NONE))
    }

    /// Sets up a [`Comm::broadcast_into`].
    pub fn broadcast_into<D: DataMut + Send + 'static>(self, data: D, root: usize) -> Persistent<D> {
        collective!(self, "broadcast_into", data, (), |call, data, _| {
            movement::broadcast_into(call, data.span_mut(), root)
        })
    }

    /// Sets up a [`Comm::all_reduce_in_place`].
    pub fn all_reduce_in_place<D: DataMut + Send + 'static>(
        self,
        data: D,
        op: impl Operator<D::Element> + Send + Sync + 'static,
    ) -> Persistent<D> {
        collective!(self, "all_reduce_in_place", data, op, |call, data, op| {
            reduction::combine_in_place(call, ReduceKind::All, data.span_mut(), op.bind()?)
        })
    }

    /// Sets up a [`Comm::reduce_scatter_into`].
    pub fn reduce_scatter_into<
        D: Data + Send + 'static,
        R: DataMut<Element = D::Element> + Send + 'static,
    >(
        self,
        data: impl OwnedParts<D>,
        into: R,
        op: impl Operator<D::Element> + Send + Sync + 'static,
    ) -> Persistent<(D, R)> {
        let (data, counts) = data.into_counted();
        collective!(
            self,
            "reduce_scatter_into",
            (data, into),
            (op, counts),
            |call, (data, into), (op, counts)| {
                reduction::scatter_into(
                    call,
                    Parted { span: D::span(data), counts: counts.as_deref() },
                    into.span_mut(),
                    op.bind()?,
                )
            }
        )
    }

    fn deal<D: Data + Send + 'static, R: DataMut<Element = D::Element> + Send + 'static>(
        self,
        name: &'static str,
        route: Route,
        (data, sent): (D, Option<Vec<usize>>),
        (into, received): (R, Option<Vec<usize>>),
    ) -> Persistent<(D, R)> {
        collective!(self, name, (data, into), (sent, received), |call, (data, into), (sent, received)| {
            let data = Parted { span: D::span(data), counts: sent.as_deref() };
            movement::deal_into(
                call,
                route,
                data,
                Parted { span: into.span_mut(), counts: received.as_deref() },
            )
        })
    }

    /// Sets up a [`Comm::all_to_all_into`].
    pub fn all_to_all_into<D: Data + Send + 'static, R: DataMut<Element = D::Element> + Send + 'static>(
        self,
        data: impl OwnedParts<D>,
        into: impl OwnedParts<R>,
    ) -> Persistent<(D, R)> {
        const fn check<D, R, P: OwnedParts<D>, Q: OwnedParts<R>>(_: &P, _: &Q) {
            const {
                assert!(
                    P::IS_UNEVEN == Q::IS_UNEVEN,
                    "either both sides of an all-to-all are uneven, or neither"
                )
            }
        }
        check(&data, &into);
        self.deal("all_to_all_into", Route::AllToAll, data.into_counted(), into.into_counted())
    }

    fn combine<D: Data + Send + 'static, R: DataMut<Element = D::Element> + Send + 'static>(
        self,
        name: &'static str,
        kind: ReduceKind,
        buffers: (D, R),
        op: impl Operator<D::Element> + Send + Sync + 'static,
    ) -> Persistent<(D, R)> {
        collective!(self, name, buffers, op, |call, (data, into), op| {
            reduction::combine_into(call, kind, D::span(data), into.span_mut(), op.bind()?)
        })
    }
}

macro_rules! movements {
    ($($name:ident($data:ty, $into:ty $(, $root:ident)?) = $route:expr;)*) => {
        impl Preparer<'_> {$(
            #[doc = concat!("Sets up a [`Comm::", stringify!($name), "`].")]
            pub fn $name<D: Data + Send + 'static, R: DataMut<Element = D::Element> + Send + 'static>(
                self,
                data: $data,
                into: $into,
                $($root: usize,)?
            ) -> Persistent<(D, R)> {
                self.deal::<D, R>(stringify!($name), $route, data.into_counted(), into.into_counted())
            }
        )*}
    };
}

movements! {
    gather_into(D, impl OwnedParts<R>, root) = Route::Gather(root);
    scatter_into(impl OwnedParts<D>, R, root) = Route::Scatter(root);
    all_gather_into(D, impl OwnedParts<R>) = Route::AllGather;
    neighbour_all_gather_into(D, impl OwnedParts<R>) = Route::NeighbourAllGather;
    neighbour_all_to_all_into(impl OwnedParts<D>, impl OwnedParts<R>) = Route::NeighbourAllToAll;
}

macro_rules! reductions {
    ($($name:ident($($root:ident)?) = $kind:expr;)*) => {
        impl Preparer<'_> {$(
            #[doc = concat!("Sets up a [`Comm::", stringify!($name), "`].")]
            pub fn $name<D: Data + Send + 'static, R: DataMut<Element = D::Element> + Send + 'static>(
                self,
                data: D,
                into: R,
                op: impl Operator<D::Element> + Send + Sync + 'static,
                $($root: usize,)?
            ) -> Persistent<(D, R)> {
                self.combine(stringify!($name), $kind, (data, into), op)
            }
        )*}
    };
}

reductions! {
    reduce_into(root) = ReduceKind::Root(root);
    all_reduce_into() = ReduceKind::All;
    scan_into() = ReduceKind::Inclusive;
    exclusive_scan_into() = ReduceKind::Exclusive;
}
