//! Communicators, and making them from each other.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::group::Group;
use super::init_guard::InitGuard;
use super::world::World;
use crate::Result;
use lull_core::coll::topology::{Edge, Shape, Topology};
use lull_core::fail;

/// Ranks that talk among themselves, apart from all other traffic.
///
/// Of two messages from one rank that a receive accepts, it takes the one sent first. A clone is the same
/// communicator; [`duplicate`](Self::duplicate) makes a separate one. It stays on its thread, so that calls need no
/// lock; [`shared`](Self::shared) gives one that any thread can use.
#[derive(Clone)]
pub struct Comm {
    raw: lull_core::Comm,
    pub(super) init_guard: Arc<InitGuard>,
    #[cfg(feature = "ffi")]
    pub(super) handle: Arc<crate::ffi::Handle>,
    thread: PhantomData<*const ()>,
}

/// Runs the body of a call, and names the call in its error and to the launcher.
#[inline(always)]
pub fn named<T>(operation: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    lull_core::named(operation, body).map_err(|error| error.during(operation))
}

impl Comm {
    pub(super) fn new(raw: lull_core::Comm, init_guard: Arc<InitGuard>) -> Self {
        Self {
            #[cfg(feature = "ffi")]
            handle: crate::ffi::Handle::of(&raw),
            raw,
            init_guard,
            thread: PhantomData,
        }
    }

    /// The untyped communicator, for lull's own crates.
    ///
    /// # Safety
    /// Until a communicator has been [shared](Self::shared), neither it nor anything made from it is used on another
    /// thread, or after all `Comm`s have been dropped.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn raw(&self) -> &lull_core::Comm {
        &self.raw
    }

    /// The same within this crate, whose handles stay on their thread until it is shared.
    #[inline]
    pub(crate) fn untyped(&self) -> &lull_core::Comm {
        &self.raw
    }

    /// This process's rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.raw.rank()
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// The communicator of all the job's ranks.
    pub fn world(&self) -> World {
        World(self.sibling(self.raw.process().world().clone()))
    }

    /// The processes that have ranks in it.
    pub fn group(&self) -> Group {
        Group::new(self.raw.group().clone(), self.raw.process().peer())
    }

    /// The ranks that this one hears from in a neighbourhood collective, in the order of their data.
    ///
    /// In a [`graph`](Self::graph) they ascend. In a [`Grid`](crate::Grid) they go axis by axis, the rank below
    /// before the one above, and none stands for the outside. Any other communicator has none.
    pub fn sources(&self) -> Vec<usize> {
        self.neighbours(Topology::sources)
    }

    /// The ranks that this one sends to in a neighbourhood collective. In a grid they are its
    /// [`sources`](Self::sources).
    pub fn destinations(&self) -> Vec<usize> {
        self.neighbours(Topology::destinations)
    }

    fn neighbours(&self, side: fn(&Topology) -> &[Option<usize>]) -> Vec<usize> {
        self.raw.topology().map_or(&[][..], |topology| side(topology)).iter().flatten().copied().collect()
    }

    pub(super) fn sibling(&self, raw: lull_core::Comm) -> Self {
        Self::new(raw, self.init_guard.clone())
    }

    /// Runs a call that makes a communicator of which the caller is a member.
    pub(super) fn joining(
        &self,
        call: impl Future<Output = Result<Option<lull_core::Comm>>>,
    ) -> Result<Self> {
        Ok(self.sibling(self.raw.progress().block_on(call)?.expect("a member gets the communicator")))
    }
}

/// # Making communicators
///
/// These calls are collective: all ranks must make them, unless one says otherwise.
impl Comm {
    /// Makes a communicator of the same ranks whose messages stay apart from this one's.
    pub fn duplicate(&self) -> Result<Self> {
        named("duplicate", || Ok(self.sibling(self.raw.progress().block_on(self.raw.dup())?)))
    }

    /// Makes a communicator for each colour, and gives the caller's. Its ranks are ordered by `key`, and then as
    /// they are here.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let row = world.split(world.rank() / 4, 0)?;
    /// assert_eq!(row.rank(), world.rank() % 4);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn split(&self, colour: usize, key: i64) -> Result<Self> {
        named("split", || self.joining(self.raw.split(Some(colour as i64), key)))
    }

    /// Makes a communicator of the ranks that share memory with the caller.
    pub fn split_by_host(&self) -> Result<Self> {
        let process = self.raw.process();
        named("split_by_host", || {
            self.joining(self.raw.split(Some(process.host_of(process.peer()).into()), 0))
        })
    }

    /// Makes a communicator of a group's members, who must all have ranks here. Only they need call it, and others
    /// get nothing.
    pub fn subset(&self, group: &Group) -> Result<Option<Self>> {
        named("subset", || {
            let made = self.raw.progress().block_on(self.raw.create_group(group.raw(), 0))?;
            Ok(made.map(|raw| self.sibling(raw)))
        })
    }

    /// Makes a communicator of the same ranks for neighbourhood collectives. Each rank says whom it sends to, and
    /// then finds its [`sources`](Self::sources) there.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let ring = world.graph(&[(world.rank() + 1) % world.size()])?;
    /// assert_eq!(ring.neighbour_all_gather(&world.rank())?, ring.sources());
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn graph(&self, destinations: &[usize]) -> Result<Self> {
        named("graph", || {
            if let Some(rank) = destinations.iter().find(|&&rank| rank >= self.size()) {
                fail!(Rank, "rank {rank} does not exist; the ranks are 0 to {}", self.size() - 1);
            }
            let edges: Vec<_> = destinations
                .iter()
                .map(|&rank| (Some(self.rank()), Edge { rank: Some(rank), weight: 1 }))
                .collect();
            self.joining(async {
                self.raw.with_shape(Shape::Distributed(self.raw.distribute(&edges, false).await?)).await
            })
        })
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
