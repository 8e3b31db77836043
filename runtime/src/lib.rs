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
//! [`Comm`] has the point-to-point and collective calls, [`Comm::scope`] the non-blocking ones, and [`World`] the
//! [`WaitMode`] and the [`Counters`].

mod error;
#[doc(hidden)]
pub mod raw;
mod safe;

pub use error::{Error, ErrorKind, Result};
pub use raw::wait::{Counters, WaitMode};
pub use safe::comm::{Any, Comm, Source, Status, Tag};
pub use safe::data::{Data, Element, Scalar, Value};
pub use safe::op;
pub use safe::parts::{Parts, PartsMut, Uneven};
pub use safe::scope::{Receiving, Request, Scope, Sending, wait_all, wait_any};
pub use safe::window::{Accumulator, Window};
pub use safe::world::{World, init};
