//! Handles that may cross threads.

use std::ops::Deref;

use super::comm::Comm;

/// A [`Comm`], a [`Grid`](crate::Grid), a [`Window`](crate::Window) or a file that is `Send` and `Sync`. It has all their methods.
///
/// Once there has been one, every call of this process takes a lock. Threads that wait do not hold it.
///
/// Any number of threads may send and receive at once. Collective calls must come in one order on all ranks, so
/// threads that make them at the same time each need a [`duplicate`](Comm::duplicate). A second at once is refused.
///
/// ```
/// let world = lull_mpi::init()?.shared();
/// let (number, _) = std::thread::scope(|threads| {
///     threads.spawn(|| world.send_synchronous(&7, world.rank(), 0));
///     world.receive::<i32>(world.rank(), 0)
/// })?;
/// assert_eq!(number, 7);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Shared<T>(T);

// SAFETY: the promise made to `share`.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

/// Enables threads, and wraps a value that only the lack of that kept on its thread.
///
/// # Safety
/// Nothing but its [`Comm`]s keeps `T` from being `Send` and `Sync`.
pub unsafe fn share<T>(comm: &Comm, value: T) -> Shared<T> {
    comm.init_guard.share();
    Shared(value)
}

impl Comm {
    /// The same communicator, for any thread.
    pub fn shared(&self) -> Shared<Self> {
        // SAFETY: it is a communicator.
        unsafe { share(self, self.clone()) }
    }
}

impl<T> Shared<T> {
    /// The handle inside, which then stays on this thread.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
