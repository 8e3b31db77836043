//! The progress engine.

use std::io;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::Waker;

use lull_core::{Awaited, Buffer, Completion, Counters, ProgressMode, Result, WaitMode};

use super::comm::Message;
use super::request::Request;
use super::strategy::Chosen;
use crate::abi::{Closure, Object, Task};
use crate::{calls, carry_as, host};

pub struct ProgressEngine(pub(super) ());

/// It stays on its thread.
pub struct Call(#[expect(dead_code, reason = "it acts by existing")] Object, PhantomData<*const ()>);

/// The address of the host's view.
pub struct RequestView<'a>(*mut (), PhantomData<&'a ()>);

carry_as! {
    impl for &ProgressEngine as () => &'static lull_core::ProgressEngine { |_| (), |()| host::runtime().progress() }
}

impl RequestView<'_> {
    pub fn is_done(&self, request: &Request) -> bool {
        // SAFETY: the view is there as long as this is.
        unsafe { ProgressEngine(()).is_done_for(self.0, request) }
    }
}

/// Runs in the host's critical section, and says whether it has found what it is looking for.
type Check = Closure<*mut (), bool>;

/// Has the host run `check`, and gives the last thing that it has found.
fn checking<R>(mut check: impl FnMut(&RequestView<'_>) -> Option<R>, run: impl FnOnce(Check)) -> Option<R> {
    let mut found = None;
    let check = |view| {
        found = check(&RequestView(view, PhantomData));
        found.is_some()
    };
    // SAFETY: the host calls and drops it on this thread, before it returns.
    run(unsafe { Check::new(check) });
    found
}

/// For the host.
fn passes(check: &Check, view: &lull_core::RequestView<'_>) -> Option<()> {
    check.call(std::ptr::from_ref(view).cast_mut().cast()).then_some(())
}

impl ProgressEngine {
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut output = None;
        // SAFETY: the host polls and drops it on this thread, before it returns.
        self.run_to_end(unsafe { Task::local(async { output = Some(future.await) }) });
        output.expect("it has run to its end")
    }

    pub fn spawn(&self, future: impl Future<Output = Completion> + Send + 'static) -> Request {
        self.spawn_task(Task::new(future))
    }

    pub fn wait_for<R>(&self, awaited: Awaited, check: impl FnMut(&RequestView<'_>) -> Option<R>) -> R {
        checking(check, |check| self.wait_until_passed(awaited, check)).expect("the wait has ended")
    }

    pub fn test<R>(&self, check: impl FnOnce(&RequestView<'_>) -> Option<R>) -> Option<R> {
        let mut check = Some(check);
        checking(|view| check.take()?(view), |check| self.test_once(check))
    }

    pub fn serve_executor(&self) -> io::Result<bool> {
        self.start_serving().map_err(|error| io::Error::other(error.cause()))
    }

    pub fn begin_call(&self) -> Call {
        // SAFETY: a call stays on this thread.
        Call(unsafe { self.enter() }, PhantomData)
    }

    pub fn begin_call_if_needed(&self) -> Option<Call> {
        // SAFETY: as above.
        unsafe { self.enter_if_needed() }.map(|call| Call(call, PhantomData))
    }

    pub fn try_at_once<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Option<F::Output> {
        let mut output = None;
        // SAFETY: the host polls and drops it on this thread, before it returns.
        self.poll_once(unsafe { Task::local(async { output = Some(future.await) }) });
        output
    }

    pub fn parking(&self, waker: &Waker) -> Waker {
        self.park(waker.clone())
    }
}

calls! {
    impl ProgressEngine {
        fn run_to_end(self: &Self, task: Task<()>) = |progress| progress.block_on(task);
        fn poll_once(self: &Self, task: Task<()>) = |progress| _ = progress.try_at_once(std::pin::pin!(task));
        pub fn tick(self: &Self) = |progress| progress.tick();
        fn spawn_task(self: &Self, task: Task<Completion>) -> Request = |progress| progress.spawn(task).into();
        fn wait_until_passed(self: &Self, awaited: Awaited, check: Check) =
            |progress| progress.wait_for(awaited, |view| passes(&check, view));
        fn test_once(self: &Self, check: Check) = |progress| _ = progress.test(|view| passes(&check, view));
        unsafe fn is_done_for(self: &Self, view: *mut (), request: &Request) -> bool =
            |_| (*view.cast::<lull_core::RequestView<'_>>()).is_done(&request.request);
        unsafe fn enter(self: &Self) -> Object = |progress| Object::new(progress.begin_call());
        unsafe fn enter_if_needed(self: &Self) -> Option<Object> =
            |progress| progress.begin_call_if_needed().map(|call| Object::new(call));
        pub unsafe fn receive_claimed(self: &Self, message: Message, into: Buffer) -> Request =
            |progress| progress.receive_claimed(message.into_real(), into).into();

        // Threads of other languages may be in calls already.
        pub fn enable_threads(self: &Self) = |progress| progress.enable_threads_abruptly();
        fn park(self: &Self, waker: Waker) -> Waker = |progress| progress.parking(&waker);
        pub fn rouse_thread(self: &Self) = |progress| progress.rouse_thread();
        pub fn serves_executor(self: &Self) -> bool = |progress| progress.serves_executor();
        fn start_serving(self: &Self) -> Result<bool> = |progress| Ok(progress.serve_executor()?);

        pub fn is_finalized(self: &Self) -> bool = |progress| progress.is_finalized();
        pub fn wait_mode(self: &Self) -> WaitMode = |progress| progress.wait_mode();
        pub fn set_wait_mode(self: &Self, mode: WaitMode) = |progress| progress.set_wait_mode(mode);
        pub fn replace_wait_choice(self: &Self, chosen: Chosen) -> Chosen =
            |progress| Chosen::of(progress.replace_wait_choice(chosen.into_real()));
        pub fn progress_mode(self: &Self) -> ProgressMode = |progress| progress.progress_mode();
        pub fn set_progress_mode(self: &Self, mode: ProgressMode) = |progress| progress.set_progress_mode(mode);
        pub fn counters(self: &Self) -> Counters = |progress| progress.counters();
    }
}
