//! Attribute keys, and what else a program can hang on a communicator or a datatype.

use std::fmt::Display;
use std::ops::Deref;
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, OnceLock};

use lull_core::comm::attribute;
use parking_lot::Mutex;

use crate::prelude::*;

static KEYVALS: Table<Keyval> = Table::new(Class::Keyval);

/// Its handle stays valid for as long as the program or an attribute has it.
pub struct Keyval {
    pub callbacks: Callbacks,
    handle: c_int,
    usage: Usage,
}

/// An attribute's use of its key.
pub struct KeyvalRef(*const Keyval);

// SAFETY: it stands for a `&Keyval`.
unsafe impl Send for KeyvalRef {}

impl Deref for KeyvalRef {
    type Target = Keyval;

    #[inline(always)]
    fn deref(&self) -> &Keyval {
        // SAFETY: a key keeps its place in the table until its last user has let go.
        unsafe { &*self.0 }
    }
}

impl Clone for KeyvalRef {
    fn clone(&self) -> Self {
        attribute::Keyval::retain(&**self)
    }
}

impl Drop for KeyvalRef {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn destroy(handle: c_int) {
            // SAFETY: its last user has let go.
            unsafe { KEYVALS.remove(handle.into()) };
        }
        if self.usage.release() {
            destroy(self.handle);
        }
    }
}

impl Keyval {
    /// Ends the program's use of it.
    pub fn free(&self) {
        if self.usage.mark_freed() {
            drop(KeyvalRef(self));
        }
    }
}

pub struct Callbacks {
    /// The objects that the key is for.
    class: Class,
    copy: Option<MPI_Copy_function>,
    delete: Option<MPI_Delete_function>,
    extra_state: usize,
    /// What calls them, if they are in another language.
    pub proxies: OnceLock<(MPII_Copy_proxy, MPII_Delete_proxy)>,
}

impl Callbacks {
    pub fn new(
        class: Class,
        copy: Option<MPI_Copy_function>,
        delete: Option<MPI_Delete_function>,
        extra_state: *mut c_void,
    ) -> Self {
        let copy = copy.map(|copy| if copy as usize == STANDARD_DUP_FN { MPIR_Dup_fn } else { copy });
        Self { class, copy, delete, extra_state: extra_state.expose_provenance(), proxies: OnceLock::new() }
    }
}

impl Kind for Keyval {
    type Small = c_int;
    type Large = c_int;
    type Value = &'static Self;

    #[inline(always)]
    fn read(raw: i64, name: impl Display) -> Result<&'static Self> {
        KEYVALS.get(raw).ok_or_else(|| KEYVALS.refuse(raw, name, MPI_KEYVAL_INVALID.into()))
    }
}

impl Emit for Keyval {
    type Given = Callbacks;

    fn emit(callbacks: Callbacks) -> Result<i64> {
        KEYVALS.insert_with(|handle| Self { callbacks, handle, usage: Usage::new() }).map(i64::from)
    }
}

impl In<Keyval> {
    /// The key, which must have been made for objects of `class`.
    #[inline(always)]
    pub fn of(self, class: Class) -> Result<&'static Keyval> {
        let key = self.get()?;
        if key.callbacks.class == class { Ok(key) } else { Err(self.misused(key.callbacks.class, class)) }
    }

    #[cold]
    #[inline(never)]
    fn misused(self, own: Class, wanted: Class) -> Error {
        let cause = format!("{} was made for an MPI_{own:?}, but must be for an MPI_{wanted:?}", self.name());
        Error::new(ErrorKind::Keyval, cause)
    }
}

/// A value as its language stored it. C sees Fortran's integers by their address, and Fortran C's addresses as integers.
#[derive(Clone)]
pub enum Attribute {
    Address(usize),
    Aint(Arc<MPI_Aint>),
    Int(Arc<c_int>),
}

impl Attribute {
    /// `kind` is one of the bindings' `ATTRIBUTE_` codes.
    pub fn new(value: *mut c_void, kind: c_int) -> Self {
        match kind {
            ATTRIBUTE_AINT => Self::Aint(Arc::new(value.addr() as MPI_Aint)),
            ATTRIBUTE_INT => Self::Int(Arc::new(value.addr() as c_int)),
            _ => value.into(),
        }
    }

    #[inline]
    pub fn for_c(&self) -> usize {
        match self {
            Self::Address(address) => *address,
            Self::Aint(integer) => Arc::as_ptr(integer).expose_provenance(),
            Self::Int(integer) => Arc::as_ptr(integer).expose_provenance(),
        }
    }

    /// The value and the kind that it was made from.
    pub fn as_stored(&self) -> (usize, c_int) {
        match self {
            Self::Address(address) => (*address, ATTRIBUTE_ADDRESS),
            Self::Aint(integer) => (**integer as usize, ATTRIBUTE_AINT),
            Self::Int(integer) => (**integer as usize, ATTRIBUTE_INT),
        }
    }
}

impl From<*mut c_void> for Attribute {
    fn from(address: *mut c_void) -> Self {
        Self::Address(address.expose_provenance())
    }
}

impl attribute::Keyval for Keyval {
    type Owner = i64;
    type Value = Attribute;
    type Error = Failure;
    type Ref = KeyvalRef;

    #[inline(always)]
    fn retain(&self) -> KeyvalRef {
        self.usage.retain();
        KeyvalRef(self)
    }

    #[inline(always)]
    fn deletes(&self) -> bool {
        self.callbacks.delete.is_some()
    }

    fn copy(&self, owner: i64, value: &Attribute) -> Result<Option<Attribute>, Failure> {
        let Some(copy) = self.callbacks.copy else { return Ok(None) };
        let (proxies, (stored, kind)) = (self.callbacks.proxies.get(), value.as_stored());
        let [state, for_c, stored] =
            [self.callbacks.extra_state, value.for_c(), stored].map(with_exposed_provenance_mut);
        let (owner, key, mut copied, mut flag) = (owner as _, self.handle, std::ptr::null_mut(), 0);
        // SAFETY: the program gave this callback for this use.
        let code = unsafe {
            match proxies {
                Some((proxy, _)) => proxy(copy, owner, key, state, kind, stored, &mut copied, &mut flag),
                None => copy(owner, key, state, for_c, (&raw mut copied).cast(), &mut flag),
            }
        };
        Failure::from_callback(code, "an attribute's copy callback")?;
        Ok((flag != 0).then(|| match proxies {
            Some(_) => Attribute::new(copied, kind),
            None if copied == for_c => value.clone(),
            None => copied.into(),
        }))
    }

    fn delete(&self, owner: i64, value: &Attribute) -> Result<(), Failure> {
        let Some(delete) = self.callbacks.delete else { return Ok(()) };
        let (stored, kind) = value.as_stored();
        let [state, for_c, stored] =
            [self.callbacks.extra_state, value.for_c(), stored].map(with_exposed_provenance_mut);
        // SAFETY: the program gave this callback for this use.
        let code = unsafe {
            match self.callbacks.proxies.get() {
                Some((_, proxy)) => proxy(delete, owner as _, self.handle, kind, stored, state),
                None => delete(owner as _, self.handle, for_c, state),
            }
        };
        Failure::from_callback(code, "an attribute's delete callback")
    }
}

/// An object's name and attributes.
pub struct NameAndAttrs {
    /// `None` until the program sets one.
    pub name: Mutex<Option<Vec<u8>>>,
    pub attributes: attribute::Attributes<Keyval>,
}

impl NameAndAttrs {
    #[inline]
    pub const fn new() -> Self {
        // SAFETY: only the program's calls use attributes, one at a time until its threads are enabled.
        Self { name: Mutex::new(None), attributes: unsafe { attribute::Attributes::new() } }
    }
}
