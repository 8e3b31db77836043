//! The threads behind non-blocking calls. They exist only while there is work.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread;

use async_task::{Runnable, Task};
use lull_mpi::raw::Runtime;

use super::lock;

/// Starts jobs in the order in which they come, on at most so many threads.
pub(super) struct Workers {
    runtime: &'static Runtime,
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Runnable>,
    threads: usize,
}

impl Workers {
    pub fn new(runtime: &'static Runtime, limit: usize) -> Arc<Self> {
        Arc::new(Self { runtime, limit, state: Mutex::default() })
    }

    /// The task must be awaited, or the job may never run.
    pub fn submit<T: Send + 'static>(self: &Arc<Self>, job: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        // The job never yields, so it is never scheduled again.
        let (runnable, task) = async_task::spawn(async { job() }, drop);
        let mut state = lock(&self.state);
        state.queue.push_back(runnable);
        if state.threads < self.limit {
            state.threads += 1;
            drop(state);
            let workers = self.clone();
            if thread::Builder::new().name("lull-io".into()).spawn(move || workers.work()).is_err() {
                self.work();
            }
        }
        task
    }

    fn work(&self) {
        let next = || {
            let mut state = lock(&self.state);
            let job = state.queue.pop_front();
            state.threads -= usize::from(job.is_none());
            job
        };
        std::iter::from_fn(next).for_each(|job| _ = job.run());
        self.runtime.notify();
    }

    /// Waits until every job is done and dropped.
    pub fn drain(&self) {
        self.runtime.wait_until(|_| (lock(&self.state).threads == 0).then_some(()));
    }
}
