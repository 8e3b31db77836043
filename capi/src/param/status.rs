//! Statuses.

use std::ffi::{CStr, c_int};

use lull_mpi::raw::{Outcome, Status};
use lull_mpi::{ErrorKind, Result};

use super::{Name, Pointer, refuse};
use crate::abi::{MPI_ANY_TAG, MPI_F08_status, MPI_PROC_NULL, MPI_STATUS_IGNORE, MPI_Status};

/// A status that the library reads.
pub struct StatusIn(StatusOut);

impl Pointer for StatusIn {
    type Raw = *const MPI_Status;

    unsafe fn new(raw: Self::Raw, name: &'static CStr) -> Self {
        Self(StatusOut(raw.cast_mut(), name.into()))
    }
}

impl StatusIn {
    pub fn get(&self) -> Result<MPI_Status> {
        // SAFETY: the promise made to `new`.
        Ok(unsafe { self.0.real()?.read() })
    }
}

/// A place for a status or for an array of them, which the caller may have no use for.
#[derive(Clone, Copy)]
pub struct StatusOut(*mut MPI_Status, Name);

impl Pointer for StatusOut {
    type Raw = *mut MPI_Status;

    #[inline(always)]
    unsafe fn new(raw: Self::Raw, name: &'static CStr) -> Self {
        Self(raw, name.into())
    }
}

impl StatusOut {
    /// Stores all but `MPI_ERROR`, which the standard keeps for calls that complete several requests. Null counts
    /// as `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub fn set(self, status: MPI_Status) {
        if self.is_wanted() {
            // SAFETY: the promise made to `new`. The error field is last, and is left alone.
            unsafe {
                self.0
                    .cast::<u8>()
                    .copy_from((&raw const status).cast(), std::mem::offset_of!(MPI_Status, MPI_ERROR))
            };
        }
    }

    /// Stores the status of an operation, and gives its error.
    #[inline(always)]
    pub fn report(self, outcome: Outcome) -> Result<()> {
        self.set(outcome.status.into());
        outcome.error.map_or(Ok(()), Err)
    }

    pub fn set_error(self, code: c_int) {
        if self.is_wanted() {
            // SAFETY: the promise made to `new`.
            unsafe { (*self.0).MPI_ERROR = code };
        }
    }

    /// Changes a status, which must be a real one.
    pub fn update(self, change: impl FnOnce(&mut MPI_Status)) -> Result<()> {
        // SAFETY: the promise made to `new`.
        change(unsafe { &mut *self.real()? });
        Ok(())
    }

    /// One element of an array.
    #[inline(always)]
    pub fn at(self, index: usize) -> Self {
        if self.is_wanted() { Self(self.0.wrapping_add(index), self.1) } else { self }
    }

    #[inline(always)]
    fn is_wanted(self) -> bool {
        !self.0.is_null() && self.0 != MPI_STATUS_IGNORE
    }

    fn real(self) -> Result<*mut MPI_Status> {
        if self.is_wanted() {
            return Ok(self.0);
        }
        Err(refuse(
            ErrorKind::Arg,
            self.1,
            if self.0.is_null() { "NULL" } else { "MPI_STATUS_IGNORE" },
            "a status",
        ))
    }
}

/// Without a message, it is the status of a receive from `MPI_PROC_NULL`.
impl From<Status> for MPI_Status {
    #[inline(always)]
    fn from(Status { source, tag, bytes, cancelled, .. }: Status) -> Self {
        let (source, tag) = if source < 0 { (MPI_PROC_NULL, MPI_ANY_TAG) } else { (source, tag) };
        let mut status = Self::new(source, tag, bytes);
        status.set_cancelled(cancelled);
        status
    }
}

/// A Fortran 2008 status that the library reads.
pub struct F08StatusIn(pub StatusIn);

impl Pointer for F08StatusIn {
    type Raw = *const MPI_F08_status;

    unsafe fn new(raw: Self::Raw, name: &'static CStr) -> Self {
        Self(StatusIn(StatusOut(raw.cast_mut(), name.into())))
    }
}

/// A place for a Fortran 2008 status.
pub struct F08StatusOut(pub StatusOut);

impl Pointer for F08StatusOut {
    type Raw = *mut MPI_F08_status;

    unsafe fn new(raw: Self::Raw, name: &'static CStr) -> Self {
        Self(StatusOut(raw, name.into()))
    }
}
