//! An MPI runtime that is as fast as polling when messages flow, and asleep when they don't.
//!
//! Every rank runs the same program. Start it with `lull run -n 4 PROGRAM`, or by itself as a world of one.
//!
//! ```
//! use lull_mpi::op::Sum;
//!
//! fn main() -> lull_mpi::Result<()> {
//!     let world = lull_mpi::init()?;
//!     let (rank, size) = (world.rank(), world.size());
//!
//!     // Each rank integrates its share of 4 / (1 + x²).
//!     let steps = 100_000;
//!     let height = |step| 4.0 / (1.0 + ((step as f64 + 0.5) / steps as f64).powi(2));
//!     let share: f64 = (rank..steps).step_by(size).map(height).sum();
//!
//!     let pi = world.all_reduce(&share, Sum)? / steps as f64;
//!     assert!((pi - std::f64::consts::PI).abs() < 1e-9);
//!     Ok(())
//! }
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | Join a job, or start one | [`init`], [`launch`] |
//! | Send, receive and make collective calls | [`Comm`], and [`op`] for reductions |
//! | Overlap them with work | [`Comm::scope`] to borrow buffers, [`Immediate`] to own them, [`Persistent`] to repeat |
//! | Use `async` | [`Immediate`], whose [`Pending`] is a future |
//! | Use threads | [`Shared`] |
//! | Send structs, parts of arrays, or anything else | [`Element`](macro@Element), [`Strided`], [`Plain`], `Serde` |
//! | Arrange ranks | [`Grid`], [`Halos`], [`Comm::graph`], [`Group`] |
//! | Get the same sum on any number of ranks | [`ExactSum`] |
//! | Reach other ranks' memory | [`Window`], [`HostArray`] |
//! | Choose how to wait | [`World`], [`WaitMode`], [`WaitStrategy`], [`ProgressMode`] |
//! | Test | [`test`](macro@test) |
//!
//! Files are in the package `lull-mpiio`.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `serde` | `Serde`, which sends whatever serde can |
//! | `ndarray` | The arrays and views of `ndarray` 0.17 as [`Data`] |
//! | `num-complex` | `Complex` of `num-complex` 0.4 as an [`Element`](trait@Element) |
//! | `half` | `f16` and `bf16` of `half` 2 as elements |
//! | `nalgebra` | Of `nalgebra` 0.35, fixed matrices, vectors, points and quaternions as elements, and other matrices and views as data |
//! | `glam` | The vectors, quaternions, matrices and affine transforms of `glam` 0.34 as elements, but for narrow integers |
//! | `ffi` | One runtime with the C, Fortran and Python of the same process, and `Comm::from_raw` and `as_raw` |

// The same names, but what has state is in the C library.
#[cfg(feature = "ffi")]
extern crate lull_bridge as lull_core;

mod collective;
mod comm;
mod data;
mod exact;
#[cfg(feature = "ffi")]
mod ffi;
mod grid;
mod group;
mod halos;
mod host_array;
mod init_guard;
mod message;
pub mod op;
mod requests;
mod self_launch;
mod shared;
mod spawn;
mod status;
mod window;
mod world;

pub use collective::parts::{OwnedParts, Parts, PartsMut, Uneven};
pub use comm::Comm;
pub use data::foreign::plain::Plain;
#[cfg(feature = "serde")]
pub use data::serial::Serde;
pub use data::strided::{Strided, StridedMut, StridedVec};
pub use data::{Data, DataMut, Element, Payload, Scalar, Single, Value};
pub use exact::ExactSum;
pub use grid::Grid;
pub use group::Group;
pub use halos::Halos;
pub use host_array::HostArray;
pub use lull_core::{
    Counters, Error, ErrorKind, Pause, ProgressMode, Result, Stages, Wait, WaitAction, WaitEnd, WaitKind,
    WaitMode, WaitStrategy,
};
/// Makes a struct of elements, or an enum without fields, an [`Element`](trait@Element). It must be `Copy`.
///
/// ```
/// use lull_mpi::Element;
///
/// #[derive(Clone, Copy, Debug, PartialEq, Element)]
/// enum Charge {
///     Negative = -1,
///     Positive = 1,
/// }
///
/// #[derive(Clone, Copy, Debug, PartialEq, Element)]
/// struct Particle<T> {
///     position: [T; 3],
///     charge: Charge,
///     is_free: bool,
/// }
///
/// let world = lull_mpi::init()?;
/// let own = Particle { position: [0.5; 3], charge: Charge::Negative, is_free: true };
/// assert_eq!(world.all_gather(&own)?, vec![own; world.size()]);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// A message holds the fields in the order of their declaration, without padding, as if C had sent them with a struct
/// datatype. An enum is the integer of its `repr`, or else an `i32`. Bits that are no valid `bool`, `char` or variant
/// make a receive fail. Any other bits pass, so do not derive it for a type whose safety rests on its fields' values.
///
/// Ranks agree on a type if its name and its fields' names and types are the same.
///
/// A struct of numbers is sent from where it lies. One whose bits must be checked is copied once more.
///
/// An operator of [`op`] applies to a struct, field by field, if it applies to all its fields.
pub use lull_macros::Element;
/// Makes `cargo test` run a function as a job of real processes, once for each number of ranks. It needs no launcher.
///
/// ```
/// use lull_mpi::{Result, World, op::Sum};
///
/// #[lull_mpi::test(ranks = [1, 4])]
/// fn every_rank_counts(world: &World) -> Result<()> {
///     assert_eq!(world.all_reduce(&1, Sum)?, world.size());
///     Ok(())
/// }
/// ```
///
/// The function takes a `&World` or a `&Comm`, and returns `()` or a `Result`. The test fails, naming the rank, as soon
/// as one panics, returns an error or dies. Each line that a rank prints is shown with its rank.
///
/// A deadlock fails it at once, saying who waits for whom. Where threads, timers or loops of tests could still end the
/// wait, it fails when the job has run for 60 seconds, or for the `timeout = SECONDS` given beside `ranks`.
///
/// `#[ignore]` and `#[should_panic]` work as usual.
pub use lull_macros::test;
pub use requests::immediate::Immediate;
pub use requests::pending::Pending;
pub use requests::persistent::{Persistent, Preparer};
pub use requests::scope::{Receiving, Scope, Sending};
pub use requests::{Request, wait_all, wait_any};
pub use self_launch::launch;
pub use shared::Shared;
pub use status::{Any, Source, Status, Tag};
pub use window::{Accumulator, Window};
pub use world::{World, init};

/// For lull's macros and its own crates. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::comm::named;
    pub use crate::requests::async_request::AsyncRequest;
    pub use crate::self_launch::testing::run_test;
    pub use crate::shared::share;

    /// Whether the feature `ffi` is on.
    pub const IS_GUEST: bool = cfg!(feature = "ffi");

    /// Elements as bytes, for the derive and for files.
    pub mod wire {
        pub use lull_core::{Predefined, TypeTag};

        pub use crate::data::element::{
            Reducible, Single, Wire, common_number, is_plain_struct, put_field, take_field,
        };
        pub use crate::data::{Incoming, Outgoing, Span};
    }
}
