//! Communicators, and the calls on them.

use std::ffi::c_int;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use lull_core::Collective;
use lull_core::coll::CollArgs;
use lull_core::coll::topology::{Adjacency, Edge, Grid, Shape, Topology};
use lull_core::rma::{self, Memory};
use lull_core::{
    Buffer, Completion, Group, Info, Pattern, RecvAllocator, Result, SendOptions, Status, TypeTag, fail,
};

use super::allocator::Allocator;
use super::coll_context::CollContext;
use super::progress::ProgressEngine;
use super::request::Request;
use super::runtime::Runtime;
use super::window::Window;
use crate::abi::{Closure, Task};
use crate::host::{self, running};
use crate::{calls, carry_as, proxies};

proxies! {
    /// All of a [`Comm`] that is in the host.
    pub struct HostComm(lull_core::Comm);
    pub struct Message(lull_core::Message);
    pub struct Steps(Arc<lull_core::BackgroundCall>);
}

#[derive(Clone)]
pub struct Comm(Arc<Known>);

/// What never changes is asked only once.
struct Known {
    host: HostComm,
    rank: usize,
    size: usize,
    group: OnceLock<Group>,
    topology: OnceLock<Option<Arc<Topology>>>,
}

impl Comm {
    /// For the host.
    pub(crate) fn of(real: lull_core::Comm) -> Self {
        let (rank, size) = (real.rank(), real.size());
        Self::new((HostComm::of(real), rank, size))
    }

    fn new((host, rank, size): (HostComm, usize, usize)) -> Self {
        Self(Arc::new(Known { host, rank, size, group: OnceLock::new(), topology: OnceLock::new() }))
    }

    fn into_parts(self) -> (HostComm, usize, usize) {
        let Known { host, rank, size, .. } = Arc::into_inner(self.0).expect("only a new one crosses");
        (host, rank, size)
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub fn group(&self) -> &Group {
        self.0.group.get_or_init(|| self.ask_group())
    }

    pub fn topology(&self) -> Option<&Arc<Topology>> {
        self.0.topology.get_or_init(|| self.ask_topology()).as_ref()
    }

    pub fn grid(&self) -> Result<&Grid> {
        match self.topology().map(|topology| topology.shape()) {
            Some(Shape::Grid(grid)) => Ok(grid),
            _ => fail!(Topology, "the communicator has no Cartesian topology"),
        }
    }

    #[inline]
    pub fn process(&self) -> &'static Runtime {
        &Runtime(())
    }

    #[inline]
    pub fn progress(&self) -> &'static ProgressEngine {
        &ProgressEngine(())
    }

    pub unsafe fn start_alloc_recv(
        &self,
        allocator: NonNull<dyn RecvAllocator>,
        bytes: Option<usize>,
        pattern: Pattern,
    ) -> Result<Request> {
        // SAFETY: the caller's promise.
        unsafe { self.start_allocating(Allocator::lend(allocator), bytes, pattern) }
    }

    pub fn begin_immediate(&self) -> BackgroundCall {
        BackgroundCall { comm: self.clone(), steps: self.immediate_steps() }
    }

    pub fn begin_persistent(&self) -> BackgroundCall {
        BackgroundCall { comm: self.clone(), steps: self.persistent_steps() }
    }

    pub fn meet(&self, root: usize, reach: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let mut reach = Some(reach);
        // SAFETY: the host calls and drops it on this thread, before it returns.
        unsafe { self.meet_by(root, Closure::new(|()| reach.take().expect("the root reaches out once")())) }
    }
}

impl Deref for Comm {
    type Target = HostComm;

    #[inline]
    fn deref(&self) -> &HostComm {
        &self.0.host
    }
}

carry_as! {
    impl for Comm as (HostComm, usize, usize) => Self { |comm| comm.into_parts(), |parts| Self::new(parts) }
}

/// A call that may make a communicator.
fn making(
    parent: &lull_core::Comm,
    make: impl AsyncFnOnce(&lull_core::Comm) -> Result<Option<lull_core::Comm>> + 'static,
) -> Task<Result<Option<Comm>>> {
    let parent = parent.clone();
    // SAFETY: the core's calls hold only what any thread may have.
    unsafe { Task::local(async move { Ok(make(&parent).await?.map(Comm::of)) }) }
}

calls! {
    impl HostComm {
        fn ask_group(self: &Self) -> Group = |comm| comm.group().clone();
        fn ask_topology(self: &Self) -> Option<Arc<Topology>> = |comm| comm.topology().cloned();

        /// A handle for C: `wanted` if that is one, or else a new one. Says which.
        pub fn handle(self: &Self, wanted: Option<c_int>) -> Result<(c_int, bool)> = |comm| {
            let library = host::library();
            match wanted.or_else(|| library.predefined_handle(comm)).filter(|&it| library.is_handle_of(it, comm)) {
                Some(handle) => Ok((handle, false)),
                None => Ok((library.new_handle(running(comm)?)?, true)),
            }
        };
        pub fn new_handle(self: &Self) -> Result<c_int> = |comm| host::library().new_handle(running(comm)?);
        /// Frees a handle, unless C has done so.
        pub fn free_handle(self: &Self, handle: c_int) = |comm| {
            if host::library().is_handle_of(handle, comm) {
                host::library().free_handle(handle);
            }
        };

        pub unsafe fn send(self: &Self, data: &Buffer, to: usize, tag: i32, options: SendOptions) -> Result<()> =
            |comm| comm.send(&data, to, tag, options);
        pub unsafe fn start_send(
            self: &Self, data: &Buffer, to: usize, tag: i32, options: SendOptions,
        ) -> Result<Request> = |comm| running(comm)?.start_send(&data, to, tag, options).map(Request::from);
        pub unsafe fn receive(self: &Self, into: Buffer, pattern: Pattern) -> Result<Completion> =
            |comm| comm.receive(into, pattern);
        pub unsafe fn start_receive(self: &Self, into: Buffer, pattern: Pattern) -> Result<Request> =
            |comm| comm.start_receive(into, pattern).map(Request::from);
        unsafe fn start_allocating(
            self: &Self, allocator: Allocator, bytes: Option<usize>, pattern: Pattern,
        ) -> Result<Request> = |comm| Request::allocating(running(comm)?, allocator, bytes, pattern);
        pub unsafe fn exchange_typed(
            self: &Self, data: (&Buffer, TypeTag), to: usize, tag: i32, into: Buffer, from: Pattern,
        ) -> Result<Completion> = |comm| comm.exchange_typed((&data.0, data.1), to, tag, into, from);
        pub fn probe(self: &Self, pattern: Pattern) -> Result<Status> = |comm| comm.probe(pattern);
        pub fn try_probe(self: &Self, pattern: Pattern) -> Result<Option<Status>> = |comm| comm.try_probe(pattern);
        pub fn claim(self: &Self, pattern: Pattern) -> Result<Message> = |comm| comm.claim(pattern).map(Message::of);
        pub fn try_claim(self: &Self, pattern: Pattern) -> Result<Option<Message>> =
            |comm| Ok(comm.try_claim(pattern)?.map(Message::of));

        pub unsafe fn run_typed(self: &Self, collective: &CollArgs, type_tag: TypeTag) -> Result<()> =
            |comm| comm.run_typed(&collective, type_tag);
        fn immediate_steps(self: &Self) -> Steps = |comm| Steps::of(comm.begin_immediate().into());
        fn persistent_steps(self: &Self) -> Steps = |comm| Steps::of(comm.begin_persistent().into());
        pub fn call(self: &Self, collective: Collective) -> CollContext =
            |comm| CollContext::of(comm.call(collective).owned());
        pub fn call_for_halos(self: &Self, collective: Collective, width: usize) -> CollContext =
            |comm| CollContext::of(comm.call_for_halos(collective, width).owned());

        pub fn dup(self: &Self) -> Task<Result<Comm>> = |comm| {
            let made = comm.dup();
            Task::new(async { made.await.map(Comm::of) })
        };
        pub fn merge(self: &Self, is_high: bool) -> Task<Result<Comm>> = |comm| {
            let comm = comm.clone();
            Task::new(async move { comm.merge(is_high).await.map(Comm::of) })
        };
        pub fn split(self: &Self, colour: Option<i64>, key: i64) -> Task<Result<Option<Comm>>> =
            |comm| making(comm, async move |comm| comm.split(colour, key).await);
        pub fn create_group(self: &Self, group: &Group, tag: u32) -> Task<Result<Option<Comm>>> =
            |comm| making(comm, async move |comm| comm.create_group(&group, tag).await);
        pub fn with_shape(self: &Self, shape: Shape) -> Task<Result<Option<Comm>>> =
            |comm| making(comm, async move |comm| comm.with_shape(shape).await);
        pub fn section(self: &Self, keep: &[bool]) -> Task<Result<Option<Comm>>> =
            |comm| making(comm, async move |comm| comm.section(&keep).await);
        pub fn distribute(
            self: &Self, edges: &[(Option<usize>, Edge)], is_weighted: bool,
        ) -> Task<Result<Adjacency>> = |comm| {
            let comm = comm.clone();
            Task::new(async move { comm.distribute(&edges, is_weighted).await })
        };
        pub(super) unsafe fn new_window(self: &Self, memory: Memory, hints: &Info) -> Result<Window> =
            |comm| rma::Window::new(comm, memory, &hints).map(Window::of);
        unsafe fn meet_by(self: &Self, root: usize, reach: Closure<(), Result<Comm>>) -> Result<Comm> =
            |comm| comm.meet(root, || Ok(reach.call(())?.into_parts().0.into_real())).map(Comm::of);
    }
}

calls! {
    impl Message {
        pub fn status(self: &Self) -> Status = |message| message.status();
    }
}

pub struct BackgroundCall {
    comm: Comm,
    steps: Steps,
}

impl BackgroundCall {
    pub fn comm(&self) -> &Comm {
        &self.comm
    }
}

impl Deref for BackgroundCall {
    type Target = Steps;

    fn deref(&self) -> &Steps {
        &self.steps
    }
}

calls! {
    impl Steps {
        pub unsafe fn run_step(self: &Self, collective: &CollArgs, type_tag: TypeTag) -> Task<Result<()>> = |call| {
            let call = call.clone();
            Task::new(async move {
                running(call.comm())?;
                call.run_step(&collective, type_tag).await
            })
        };
    }
}
