//! What a binding keeps with one of its callbacks.

use std::ptr::with_exposed_provenance_mut;

use crate::prelude::*;

/// A callback's own data, which is destroyed after its last use.
pub struct ExtraState {
    address: usize,
    destructor: Option<MPIX_Destructor_function>,
}

impl ExtraState {
    pub fn new(address: *mut c_void, destructor: Option<MPIX_Destructor_function>) -> Self {
        Self { address: address.expose_provenance(), destructor }
    }

    pub fn address(&self) -> *mut c_void {
        with_exposed_provenance_mut(self.address)
    }
}

impl Drop for ExtraState {
    fn drop(&mut self) {
        if let Some(destructor) = self.destructor {
            // SAFETY: the binding gave this callback for this use.
            unsafe { destructor(self.address()) };
        }
    }
}
