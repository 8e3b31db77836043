//! Files that the ranks of a job read and write together. They are plain bytes, and come out right on NFS with any
//! mount options.
//!
//! ```
//! use lull_mpiio::{File, View};
//!
//! let world = lull_mpi::init()?;
//! let path = std::env::temp_dir().join(format!("columns-{}", std::process::id()));
//! let file = File::options().read(true).write(true).create(true).delete_on_close(true).open(&world, &path)?;
//!
//! // A matrix of 100 rows, in which each rank has three columns.
//! let columns = 3 * world.rank()..3 * world.rank() + 3;
//! file.set_view(View::subarray::<f64>(&[100, 3 * world.size()], &[0..100, columns]))?;
//! file.collective().write(0, &[[1.5; 3]; 100])?;
//!
//! let mut last_row = [0.0; 3];
//! file.read(99 * 3 * 8, &mut last_row)?;
//! assert_eq!(last_row, [1.5; 3]);
//! file.close()?;
//! # Ok::<(), lull_mpi::Error>(())
//! ```

mod access;
mod file;
mod options;
mod pending;
#[cfg(feature = "proxy")]
#[doc(hidden)]
pub mod proxy;
#[doc(hidden)]
pub mod raw;
mod view;

pub use access::{At, Collective};
pub use file::{File, delete};
pub use options::OpenOptions;
pub use pending::Pending;
pub use view::View;

/// What the safe half needs of the runtime that `lull_mpi` uses.
#[doc(hidden)]
pub mod runtime {
    #[cfg(feature = "ffi")]
    pub use {crate::proxy::File as RawFile, lull_bridge::Request, lull_bridge::abort};
    #[cfg(not(feature = "ffi"))]
    pub use {crate::raw::File as RawFile, lull_core::Request, lull_core::abort};

    const _: () = assert!(
        cfg!(feature = "ffi") == lull_mpi::__private::IS_GUEST,
        "lull-mpi has the feature `ffi`, so lull-mpiio needs it too"
    );
}
