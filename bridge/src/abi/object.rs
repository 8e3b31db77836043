//! Objects that stay on the side that made them, while the other owns them.

use std::mem::{ManuallyDrop, transmute};

use crate::carry_as;

type Destructor = unsafe extern "C-unwind" fn(*mut ());

/// A box that only its maker can open.
pub struct Object {
    address: *mut (),
    destroy: Destructor,
}

// SAFETY: the promise made to `new`.
unsafe impl Send for Object {}
// SAFETY: as above.
unsafe impl Sync for Object {}

impl Object {
    /// # Safety
    /// It is used and dropped only on threads that may have `value`, and while what that borrows is there.
    #[inline]
    pub unsafe fn new<T>(value: T) -> Self {
        unsafe extern "C-unwind" fn destroy<T>(address: *mut ()) {
            // SAFETY: it is the box below, and its one owner lets go.
            drop(unsafe { Box::from_raw(address.cast::<T>()) });
        }
        Self { address: Box::into_raw(Box::new(value)).cast(), destroy: destroy::<T> }
    }

    #[inline(always)]
    pub fn address(&self) -> *mut () {
        self.address
    }

    /// # Safety
    /// This side made it, of a `T`.
    #[inline]
    pub unsafe fn into_inner<T>(self) -> T {
        // SAFETY: the caller's promise.
        *unsafe { Box::from_raw(ManuallyDrop::new(self).address.cast()) }
    }
}

impl Drop for Object {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the two were made together.
        unsafe { (self.destroy)(self.address) }
    }
}

carry_as! {
    impl for Object as (*mut (), *mut ()) => Self {
        |object| {
            let object = ManuallyDrop::new(object);
            (object.address, object.destroy as *mut ())
        },
        |(address, destroy)| Self { address, destroy: transmute::<*mut (), Destructor>(destroy) },
    }
}

/// Defines a guest's proxies of the host's objects. A reference to one arrives in the host as a reference to its object,
/// which must not be kept beyond the call.
#[macro_export]
macro_rules! proxies {
    ($($(#[$attribute:meta])* $visibility:vis struct $name:ident($real:ty);)*) => {$(
        $(#[$attribute])*
        $visibility struct $name($crate::abi::Object);

        #[allow(dead_code, reason = "not every object comes back")]
        impl $name {
            /// For the host.
            #[inline]
            pub(crate) fn of(real: $real) -> Self {
                fn may_cross_threads(_: &(impl Send + Sync + 'static)) {}
                may_cross_threads(&real);
                // SAFETY: any thread may have it, for as long as it likes.
                Self(unsafe { $crate::abi::Object::new(real) })
            }

            /// # Safety
            /// The caller is the host.
            #[inline]
            pub(crate) unsafe fn into_real(self) -> $real {
                // SAFETY: the host has made it, with `of`.
                unsafe { self.0.into_inner() }
            }
        }

        $crate::carry_as! {
            impl for $name as $crate::abi::Object => Self { |proxy| proxy.0, |object| Self(object) }
            impl<'a> for &'a $name as *mut () => &'a $real { |it| it.0.address(), |it| &*it.cast() }
            impl<'a> for &'a mut $name as *mut () => &'a mut $real { |it| it.0.address(), |it| &mut *it.cast() }
        }
    )*};
}
