//! MPI's kinds of request: those that run once, persistent ones, and those that the program completes itself.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Outcome, Promise, Request, Runtime};
use crate::{Result, fail};

/// Something that is active from its start until its outcome is taken. A persistent one can then start again.
pub struct Operation {
    active: Option<Request>,
    restart: Option<Box<dyn FnMut() -> Result<Request> + Send>>,
}

impl Operation {
    /// One that has started, and runs once.
    #[inline]
    pub fn once(request: Request) -> Self {
        Self { active: Some(request), restart: None }
    }

    /// An inactive one that calls `restart` at each start.
    pub fn persistent(restart: impl FnMut() -> Result<Request> + Send + 'static) -> Self {
        Self { active: None, restart: Some(Box::new(restart)) }
    }

    /// Whether it outlives its completion.
    #[inline]
    pub fn is_persistent(&self) -> bool {
        self.restart.is_some()
    }

    /// Starts a persistent one that is inactive.
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        let Some(restart) = &mut self.restart else {
            fail!(Request, "the request is not persistent; only those from an _init call can be started")
        };
        if self.active.is_some() {
            fail!(Request, "the request is still active; wait for it before starting it again");
        }
        self.active = Some(restart()?);
        Ok(())
    }

    /// The run in progress, if it is active.
    #[inline]
    pub fn active(&self) -> Option<&Request> {
        self.active.as_ref()
    }

    /// Waits for the run in progress, if there is one, and becomes inactive.
    #[inline(always)]
    pub fn finish(&mut self) -> Option<Outcome> {
        Some(self.active.take()?.wait())
    }

    /// Like [`finish`](Self::finish), but leaves a persistent one alone.
    #[inline(always)]
    pub fn finish_for_good(&mut self) -> Option<Outcome> {
        let outcome = self.active.as_mut().filter(|_| self.restart.is_none())?.finish();
        self.active = None;
        Some(outcome)
    }

    /// Tries to cancel the run in progress.
    pub fn cancel(&mut self) -> Result<()> {
        let Some(request) = &mut self.active else {
            fail!(Request, "the request is inactive; start it first")
        };
        request.cancel();
        Ok(())
    }
}

/// A generalized request's progress. Its resources go once it is both complete and released, in either order.
pub struct Generalized(Mutex<Stages>);

struct Stages {
    promise: Option<Promise>,
    is_released: bool,
}

impl Generalized {
    /// It, and the operation that waits for it.
    pub fn start(runtime: &'static Runtime) -> (Self, Operation) {
        let (request, promise) = runtime.promise();
        (Self(Mutex::new(Stages { promise: Some(promise), is_released: false })), Operation::once(request))
    }

    /// Ends the waits for it. Says whether its resources must go now.
    pub fn complete(&self) -> Result<bool> {
        let mut stages = self.stages();
        let Some(promise) = stages.promise.take() else { fail!(Request, "the request is complete already") };
        let is_released = stages.is_released;
        drop(stages);
        promise.keep(Outcome::EMPTY);
        Ok(is_released)
    }

    /// Notes that nobody will wait for it. Says whether its resources must go now.
    pub fn release(&self) -> bool {
        let mut stages = self.stages();
        stages.is_released = true;
        stages.promise.is_none()
    }

    /// Whether [`Self::complete`] has been called.
    pub fn is_complete(&self) -> bool {
        self.stages().promise.is_none()
    }

    fn stages(&self) -> MutexGuard<'_, Stages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
