//! The two ways to run the steps of a typed collective, which is written once as an `async fn`.

use std::future::{Ready, ready};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use crate::Result;
use lull_core::coll::CollArgs;
use lull_core::fail;
use lull_core::{BackgroundCall, Comm, TypeTag};

pub trait Runner: Sync {
    type Step<'a>: Future<Output = Result<()>> + Send
    where
        Self: 'a;

    fn comm(&self) -> &Comm;

    /// # Safety
    /// The buffers are valid until the step is done or dropped, and their counts and ranks have been checked.
    unsafe fn run(&self, collective: CollArgs, type_tag: TypeTag) -> Self::Step<'_>;

    #[inline]
    fn is_root(&self, root: usize) -> Result<bool> {
        if root >= self.comm().size() {
            fail!(Root, "root {root} does not exist; the ranks are 0 to {}", self.comm().size() - 1);
        }
        Ok(root == self.comm().rank())
    }
}

/// Each step is a blocking call, the same as C makes.
impl Runner for Comm {
    type Step<'a> = Ready<Result<()>>;

    #[inline(always)]
    fn comm(&self) -> &Comm {
        self
    }

    #[inline(always)]
    unsafe fn run(&self, collective: CollArgs, type_tag: TypeTag) -> Self::Step<'_> {
        // SAFETY: the caller's promise.
        ready(unsafe { self.run_typed(&collective, type_tag) })
    }
}

/// All steps share one place in the order of collectives, since other calls may begin between them.
impl Runner for BackgroundCall {
    type Step<'a> = Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>>;

    fn comm(&self) -> &Comm {
        self.comm()
    }

    unsafe fn run(&self, collective: CollArgs, type_tag: TypeTag) -> Self::Step<'_> {
        // SAFETY: the caller's promise, and the task that has the step runs to its end.
        Box::pin(async move { unsafe { self.run_step(&collective, type_tag) }.await })
    }
}

/// The result of a collective whose steps block.
#[inline(always)]
pub fn at_once<T>(collective: impl Future<Output = T>) -> T {
    match pin!(collective).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("a blocking step is done when it returns"),
    }
}
