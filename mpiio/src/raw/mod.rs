//! The untyped core of MPI-IO, under the safe API and the C library.
//!
//! It is public for lull's own crates only, and may change in any release.
//!
//! An [`Operation`] is resolved against the view and the file pointers into an `Access`: a range of the view's
//! bytes. That goes to the `driver` by itself (`independent`), by way of aggregators (`two_phase`), or later
//! (`write_behind`). All of it is blocking code; the non-blocking forms run the same code on `workers`.

mod coll_call;
mod driver;
mod file;
mod file_server;
mod flat_view;
mod hints;
mod independent;
mod mode;
mod open;
mod operation;
mod position;
mod representation;
mod same_file;
mod threads;
mod transfer;
mod two_phase;
mod view;
mod workers;
mod write_behind;

pub use driver::delete;
pub use file::File;
pub use mode::Mode;
pub use operation::{At, Direction, Memory, Operation, Scope};
pub use position::Whence;
pub use representation::{Converter, Representation};
pub use view::View;

/// `len` zero bytes, or an error in place of an abort.
fn scratch(len: usize) -> lull_core::Result<Vec<u8>> {
    match bytemuck::try_zeroed_vec(len) {
        Ok(bytes) => Ok(bytes),
        Err(()) => lull_core::fail!(NoMem, "there is no memory for a buffer of {len} bytes"),
    }
}

/// The same for a buffer whose first contents do not matter. A repeated call gets pages that it has touched before.
fn pooled_scratch(len: usize) -> lull_core::Result<lull_core::datatype::PooledBytes> {
    match lull_core::datatype::PooledBytes::new(len) {
        Some(bytes) => Ok(bytes),
        None => lull_core::fail!(NoMem, "there is no memory for a buffer of {len} bytes"),
    }
}
