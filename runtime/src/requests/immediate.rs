//! The calls that take their buffers and return at once.
//!
//! Each task here owns what it hands to a collective, operators included, and is never moved once it has been polled.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::pending::{Operation, Pending};
use super::slots::{BufferSlot, ValueSlot};
use crate::Result;
use crate::collective::movement::{self, SendBlocks};
use crate::collective::reduction::{self, ReduceKind, ScatterValues};
use crate::collective::route::Route;
use crate::collective::runner::Runner;
use crate::comm::Comm;
use crate::data::{DataMut, Outgoing, Payload, Value};
use crate::init_guard::InitGuard;
use crate::op::Operator;
use crate::shared::Shared;
use crate::status::{Source, Status, Tag, pattern};
use lull_core::coll::CollArgs;
use lull_core::{BackgroundCall, SendMode, SendOptions, TypeTag};

/// A communicator's non-blocking calls. Each takes its data, starts at once, and gives a [`Pending`] to wait for or to
/// `.await`. That also reports a bad argument.
///
/// ```
/// # let world = lull_mpi::init()?;
/// let total = world.immediate().all_reduce(vec![1.0; 100], lull_mpi::op::Sum);
/// // Compute here.
/// assert_eq!(total.wait()?[0], world.size() as f64);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// Operations advance while the program computes. While messages flow, a future's first poll waits for some
/// microseconds. Otherwise a thread of lull's waits for all futures, and sleeps as any wait does. So they need no
/// particular executor, and do not block one:
///
/// ```
/// use std::time::Duration;
/// use lull_mpi::Any;
///
/// #[tokio::main(flavor = "current_thread")]
/// async fn main() -> lull_mpi::Result<()> {
///     let world = lull_mpi::init()?.immediate();
///     tokio::select! {
///         message = world.receive::<String>(Any, 0) => println!("{}", message?.0),
///         () = tokio::time::sleep(Duration::from_millis(10)) => println!("nothing yet"),
///     }
///     world.barrier().await
/// }
/// ```
///
/// `C` is the kind of communicator that it came from, and so decides whether it and its futures are `Send`.
pub struct Immediate<C = Comm> {
    raw: lull_core::Comm,
    init_guard: Arc<InitGuard>,
    threads: PhantomData<C>,
}

impl Comm {
    /// The non-blocking calls that own their buffers, which are futures too.
    pub fn immediate(&self) -> Immediate {
        Immediate::of(self)
    }
}

impl Shared<Comm> {
    /// Like [`Comm::immediate`], for any thread, and so for `tokio::spawn`.
    pub fn immediate(&self) -> Immediate<Self> {
        Immediate::of(self)
    }
}

impl<C> Immediate<C> {
    fn of(comm: &Comm) -> Self {
        Self { raw: comm.untyped().clone(), init_guard: comm.init_guard.clone(), threads: PhantomData }
    }

    /// This process's rank, from 0.
    pub fn rank(&self) -> usize {
        self.raw.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    fn task<T: Send + 'static>(
        &self,
        name: &'static str,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T, C> {
        Pending::new(Operation::task(self.raw.progress(), work), name, self.init_guard.clone())
    }

    fn call(&self) -> BackgroundCall {
        self.raw.begin_immediate()
    }

    /// Starts a [`Comm::send`], which gives the data back. If it is dropped, it goes on.
    pub fn send<P: Payload + Send + 'static>(&self, data: P, to: usize, tag: i32) -> Pending<P, C> {
        self.task("send", send(self.raw.clone(), data, to, tag, SendMode::Standard))
    }

    /// Starts a [`Comm::send_synchronous`], which gives the data back. If it is dropped, it goes on.
    pub fn send_synchronous<P: Payload + Send + 'static>(
        &self,
        data: P,
        to: usize,
        tag: i32,
    ) -> Pending<P, C> {
        self.task("send_synchronous", send(self.raw.clone(), data, to, tag, SendMode::Synchronous))
    }

    /// Starts a [`Comm::receive`]. If it is dropped, it is undone and no message is lost.
    pub fn receive<V: Value + Send + 'static>(
        &self,
        from: impl Source,
        tag: impl Tag,
    ) -> Pending<(V, Status), C> {
        let operation = Operation::receive(&self.raw, ValueSlot::<V>(None), V::BYTES, pattern(from, tag));
        Pending::new(operation, "receive", self.init_guard.clone())
    }

    /// Starts a [`Comm::receive_into`], which gives the buffer back. If it is dropped, it is undone and no message is
    /// lost.
    pub fn receive_into<D: DataMut + Send + 'static>(
        &self,
        into: D,
        from: impl Source,
        tag: impl Tag,
    ) -> Pending<(D, Status), C> {
        let operation = match BufferSlot::new(into).map(|slot| (slot.bytes(), slot)) {
            Ok((bytes, slot)) => Operation::receive(&self.raw, slot, Some(bytes), pattern(from, tag)),
            Err(error) => Operation::failed(self.raw.progress(), error),
        };
        Pending::new(operation, "receive_into", self.init_guard.clone())
    }
}

/// # Collective calls
///
/// Their order is that in which they are started, not awaited. One that is dropped goes on to its end.
impl<C> Immediate<C> {
    /// Starts a [`Comm::barrier`].
    pub fn barrier(&self) -> Pending<(), C> {
        let call = self.call();
        // SAFETY: it has no buffers.
        self.task("barrier", async move { unsafe { call.run(CollArgs::Barrier, TypeTag::NONE) }.await })
    }

    /// Starts a [`Comm::broadcast`].
    pub fn broadcast<V: Value + Send + 'static>(&self, value: V, root: usize) -> Pending<V, C> {
        let call = self.call();
        self.task("broadcast", async move { movement::broadcast(&call, value, root).await })
    }

    /// Starts a [`Comm::gather`].
    pub fn gather<V: Value + Send + 'static>(&self, value: V, root: usize) -> Pending<Option<Vec<V>>, C> {
        let (all, is_root) = (deal_one(self.call(), Route::Gather(root), value), root == self.rank());
        self.task("gather", async move { Ok(is_root.then_some(all.await?)) })
    }

    /// Starts a [`Comm::all_gather`].
    pub fn all_gather<V: Value + Send + 'static>(&self, value: V) -> Pending<Vec<V>, C> {
        self.task("all_gather", deal_one(self.call(), Route::AllGather, value))
    }

    /// Starts a [`Comm::scatter`].
    pub fn scatter<V: Value + Send + 'static>(&self, values: Vec<V>, root: usize) -> Pending<V, C> {
        let call = self.call();
        self.task("scatter", async move {
            let send_blocks = SendBlocks::each(&call, Route::Scatter(root), &values)?;
            // SAFETY: see the top of this file.
            unsafe { movement::scatter(&call, root, send_blocks) }.await
        })
    }

    /// Starts a [`Comm::all_to_all`].
    pub fn all_to_all<V: Value + Send + 'static>(&self, values: Vec<V>) -> Pending<Vec<V>, C> {
        self.task("all_to_all", deal_each(self.call(), Route::AllToAll, values))
    }

    /// Starts a [`Comm::neighbour_all_gather`].
    pub fn neighbour_all_gather<V: Value + Send + 'static>(&self, value: V) -> Pending<Vec<V>, C> {
        self.task("neighbour_all_gather", deal_one(self.call(), Route::NeighbourAllGather, value))
    }

    /// Starts a [`Comm::neighbour_all_to_all`].
    pub fn neighbour_all_to_all<V: Value + Send + 'static>(&self, values: Vec<V>) -> Pending<Vec<V>, C> {
        self.task("neighbour_all_to_all", deal_each(self.call(), Route::NeighbourAllToAll, values))
    }

    /// Starts a [`Comm::reduce`]. On the root, the result replaces the data.
    pub fn reduce<D: DataMut + Send + 'static>(
        &self,
        data: D,
        op: impl Operator<D::Element> + Send + 'static,
        root: usize,
    ) -> Pending<Option<D>, C> {
        self.task("reduce", combine(self.call(), ReduceKind::Root(root), data, op))
    }

    /// Starts a [`Comm::all_reduce`]. The result replaces the data.
    pub fn all_reduce<D: DataMut + Send + 'static>(
        &self,
        data: D,
        op: impl Operator<D::Element> + Send + 'static,
    ) -> Pending<D, C> {
        self.task("all_reduce", on_every_rank(combine(self.call(), ReduceKind::All, data, op)))
    }

    /// Starts a [`Comm::scan`]. The result replaces the data.
    pub fn scan<D: DataMut + Send + 'static>(
        &self,
        data: D,
        op: impl Operator<D::Element> + Send + 'static,
    ) -> Pending<D, C> {
        self.task("scan", on_every_rank(combine(self.call(), ReduceKind::Inclusive, data, op)))
    }

    /// Starts a [`Comm::exclusive_scan`]. The result replaces the data.
    pub fn exclusive_scan<D: DataMut + Send + 'static>(
        &self,
        data: D,
        op: impl Operator<D::Element> + Send + 'static,
    ) -> Pending<Option<D>, C> {
        self.task("exclusive_scan", combine(self.call(), ReduceKind::Exclusive, data, op))
    }

    /// Starts a [`Comm::reduce_scatter`].
    pub fn reduce_scatter<V: Value + DataMut + Send + 'static>(
        &self,
        values: Vec<V>,
        op: impl Operator<V::Element> + Send + 'static,
    ) -> Pending<V, C> {
        let call = self.call();
        self.task("reduce_scatter", async move {
            let shares = ScatterValues::new(&call, &values)?;
            drop(values);
            // SAFETY: see the top of this file.
            unsafe {
                let op = op.bind()?;
                reduction::scattered::<V, V::Element>(&call, shares, op).await
            }
        })
    }
}

async fn send<P: Payload>(comm: lull_core::Comm, data: P, to: usize, tag: i32, mode: SendMode) -> Result<P> {
    let Outgoing { buffer, bounce } = data.outgoing()?;
    // SAFETY: the task owns the data and its bounce buffer, and runs to its end.
    unsafe { comm.start_send(&buffer, to, tag, SendOptions(mode, P::type_tag())) }?.await.into_result()?;
    drop(bounce);
    Ok(data)
}

async fn deal_one<V: Value>(call: BackgroundCall, route: Route, value: V) -> Result<Vec<V>> {
    let send_blocks = SendBlocks::one(&value)?;
    // SAFETY: see the top of this file.
    unsafe { movement::deal(&call, route, send_blocks) }.await
}

async fn deal_each<V: Value>(call: BackgroundCall, route: Route, values: Vec<V>) -> Result<Vec<V>> {
    let send_blocks = SendBlocks::each(&call, route, &values)?;
    // SAFETY: see the top of this file.
    unsafe { movement::deal(&call, route, send_blocks) }.await
}

async fn combine<D: DataMut>(
    call: BackgroundCall,
    kind: ReduceKind,
    mut data: D,
    op: impl Operator<D::Element>,
) -> Result<Option<D>> {
    // SAFETY: see the top of this file.
    let has_result = unsafe {
        let (span, op) = (data.span_mut(), op.bind()?);
        reduction::combine_in_place(&call, kind, span, op).await?
    };
    Ok(has_result.then_some(data))
}

async fn on_every_rank<D>(reduction: impl Future<Output = Result<Option<D>>>) -> Result<D> {
    Ok(reduction.await?.expect("every rank has a result"))
}

impl<C> Clone for Immediate<C> {
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), init_guard: self.init_guard.clone(), threads: PhantomData }
    }
}

impl<C> fmt::Debug for Immediate<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Immediate").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
