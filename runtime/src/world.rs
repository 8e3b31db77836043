//! Joining the job, and what concerns a rank as a whole.

#![forbid(unsafe_code)]

use std::ops::Deref;

use super::comm::Comm;
use super::init_guard::InitGuard;
use crate::{Counters, ProgressMode, Result, WaitMode, WaitStrategy};
use lull_core::{Chosen, ProgressEngine};

/// Joins the job, and gives the communicator of all its ranks. Without a launcher the job is this process alone.
///
/// It can be called once in a process. There is nothing to call at the end: a rank that exits with status 0 first
/// waits for the others, and one that fails or panics ends the whole job.
///
/// With the feature `ffi` it can be called at any time and again. If another language has called `MPI_Init`, it gives
/// `MPI_COMM_WORLD`, and leaves `MPI_Finalize` to that language.
///
/// ```
/// let world = lull_mpi::init()?;
/// println!("rank {} of {}", world.rank(), world.size());
/// # Ok::<(), lull_mpi::Error>(())
/// ```
pub fn init() -> Result<World> {
    let init_guard = InitGuard::begin().map_err(|error| error.during("init"))?;
    Ok(World(Comm::new(init_guard.runtime().process().world().clone(), init_guard)))
}

/// The [`Comm`] of all ranks, with the controls of this rank.
#[derive(Clone, Debug)]
pub struct World(pub(super) Comm);

impl Deref for World {
    type Target = Comm;

    #[inline]
    fn deref(&self) -> &Comm {
        &self.0
    }
}

impl World {
    fn progress(&self) -> &'static ProgressEngine {
        self.untyped().progress()
    }

    /// How this rank waits.
    pub fn wait_mode(&self) -> WaitMode {
        self.progress().wait_mode()
    }

    /// Changes how this rank waits, on every communicator. Other ranks need not agree.
    pub fn set_wait_mode(&self, mode: WaitMode) {
        self.progress().set_wait_mode(mode);
    }

    /// Runs `work` in another wait mode, and then goes back to the earlier one, even after a panic.
    ///
    /// ```
    /// use lull_mpi::WaitMode;
    ///
    /// let world = lull_mpi::init()?;
    /// world.set_wait_mode(WaitMode::Poll);
    /// world.with_wait_mode(WaitMode::Block, || world.barrier())?;
    /// assert_eq!(world.wait_mode(), WaitMode::Poll);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn with_wait_mode<R>(&self, mode: WaitMode, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a World, WaitMode);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.set_wait_mode(self.1);
            }
        }
        let _restore = Restore(self, self.wait_mode());
        self.set_wait_mode(mode);
        work()
    }

    /// Has this rank wait as `strategy` says, which makes its mode [`WaitMode::Custom`].
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use lull_mpi::{Wait, WaitAction, WaitKind};
    ///
    /// let world = lull_mpi::init()?;
    /// world.set_wait_strategy(|wait: &Wait| match wait.kind {
    ///     WaitKind::Receive if wait.elapsed < Duration::from_micros(200) => WaitAction::Poll,
    ///     _ => WaitAction::Block(None),
    /// });
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn set_wait_strategy(&self, strategy: impl WaitStrategy + 'static) {
        self.progress().replace_wait_choice(Chosen::custom(Box::new(strategy)));
    }

    /// Runs `work` under `strategy`, and then goes back to the earlier mode and strategy, even after a panic.
    pub fn with_wait_strategy<R>(
        &self,
        strategy: impl WaitStrategy + 'static,
        work: impl FnOnce() -> R,
    ) -> R {
        struct Restore(&'static ProgressEngine, Chosen);
        impl Drop for Restore {
            fn drop(&mut self) {
                self.0.replace_wait_choice(std::mem::take(&mut self.1));
            }
        }
        let progress = self.progress();
        let _restore = Restore(progress, progress.replace_wait_choice(Chosen::custom(Box::new(strategy))));
        work()
    }

    /// Where this rank's operations advance.
    pub fn progress_mode(&self) -> ProgressMode {
        self.progress().progress_mode()
    }

    /// Changes that, for operations in flight too. Other ranks need not agree.
    pub fn set_progress_mode(&self, mode: ProgressMode) {
        self.progress().set_progress_mode(mode);
    }

    /// How this rank has waited so far.
    pub fn counters(&self) -> Counters {
        self.progress().counters()
    }

    /// The name of the host that this rank runs on.
    pub fn host_name(&self) -> String {
        lull_core::sys::host_name()
    }

    /// Ends the whole job at once, with this exit status.
    pub fn abort(&self, status: i32) -> ! {
        lull_core::abort(status, &format!("aborted the job with status {status}"))
    }
}
