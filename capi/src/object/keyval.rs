//! Attribute keys, and what else a program can hang on a communicator or a datatype.

use std::fmt::Display;
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, Mutex};

use lull_mpi::raw::attribute;

use crate::prelude::*;

static KEYVALS: SharedTable<Callbacks> = Table::new(Class::Keyval);

pub type Keyval = Shared<Callbacks>;

pub struct Callbacks {
    /// The objects that the key is for.
    pub class: Class,
    pub copy: Option<MPI_Copy_function>,
    pub delete: Option<MPI_Delete_function>,
    pub extra_state: usize,
}

impl Kind for Keyval {
    type Small = c_int;
    type Large = c_int;
    type Value = Arc<Self>;

    fn read(raw: i64, name: impl Display) -> Result<Arc<Self>> {
        Self::find(&KEYVALS, raw).ok_or_else(|| KEYVALS.refuse(raw, name, MPI_KEYVAL_INVALID.into()))
    }
}

impl Emit for Keyval {
    type Given = Callbacks;

    fn emit(callbacks: Callbacks) -> Result<i64> {
        Self::create(&KEYVALS, callbacks).map(i64::from)
    }
}

impl In<Keyval> {
    /// The key, which must have been made for objects of `class`.
    pub fn of(self, class: Class) -> Result<Arc<Keyval>> {
        let key = self.get()?;
        if key.class != class {
            fail!(
                Keyval,
                "{} was made for an MPI_{:?}, but must be for an MPI_{class:?}",
                self.name(),
                key.class
            );
        }
        Ok(key)
    }
}

impl attribute::Keyval for Keyval {
    type Owner = i64;
    type Error = Failure;

    fn copy(&self, owner: i64, value: usize) -> Result<Option<usize>, Failure> {
        let Some(copy) = self.copy else { return Ok(None) };
        let [extra_state, value] = [self.extra_state, value].map(with_exposed_provenance_mut);
        let (mut copied, mut flag) = (0_usize, 0);
        // SAFETY: the program gave this callback for this use.
        let code = unsafe {
            copy(owner as _, self.handle(), extra_state, value, (&raw mut copied).cast(), &mut flag)
        };
        Failure::from_callback(code, "an attribute's copy callback")?;
        Ok((flag != 0).then_some(copied))
    }

    fn delete(&self, owner: i64, value: usize) -> Result<(), Failure> {
        let Some(delete) = self.delete else { return Ok(()) };
        let [extra_state, value] = [self.extra_state, value].map(with_exposed_provenance_mut);
        // SAFETY: the program gave this callback for this use.
        let code = unsafe { delete(owner as _, self.handle(), value, extra_state) };
        Failure::from_callback(code, "an attribute's delete callback")
    }
}

/// An object's name and attributes.
pub struct Labels {
    /// `None` until the program sets one.
    pub name: Mutex<Option<Vec<u8>>>,
    pub attributes: attribute::Attributes<Keyval>,
}

impl Labels {
    pub const fn new() -> Self {
        Self { name: Mutex::new(None), attributes: attribute::Attributes::new() }
    }
}
