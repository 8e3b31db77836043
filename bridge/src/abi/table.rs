//! Methods that a guest calls and the host runs, each written once.

use super::{Entry, Reply};

/// The host's entries for one type's methods. A guest asks for it by name.
#[derive(Clone, Copy)]
pub struct Table {
    pub name: &'static str,
    pub entries: &'static [Entry],
}

impl Table {
    /// For a guest that has found the host.
    pub fn of_host(name: &str, length: usize) -> &'static [Entry] {
        // SAFETY: the host is of the same source, so its table of that name has as many entries.
        unsafe { std::slice::from_raw_parts(crate::loader::table(name), length) }
    }
}

/// The entry at one place of a type's table.
pub trait Served<const PLACE: usize> {
    /// # Safety
    /// The guest's method at that place calls it.
    unsafe extern "C-unwind" fn entry(_: *mut (), arguments: *const u64, reply: Reply);
}

/// Ends the job if the host panics, since its state cannot be trusted then. A guest's panic passes.
pub struct PanicGuard(pub &'static str);

impl Drop for PanicGuard {
    #[cold]
    fn drop(&mut self) {
        if std::thread::panicking() {
            lull_core::abort(1, &format!("panicked in {}, which is a bug in lull", self.0));
        }
    }
}

/// Gives a type methods whose bodies run in the host, and the `TABLE` that the host must offer.
///
/// A body has what the arguments [arrive as](super::Carry::Taken), the receiver under the name between the bars. The
/// body of an unsafe method is an unsafe block, under the promise that the guest's caller has made.
#[macro_export]
macro_rules! calls {
    (impl $type:ident {$(
        $(#[$attribute:meta])*
        $visibility:vis $(unsafe $(@$unsafe:tt)?)? fn $name:ident(
            $self:ident: $receiver:ty $(, $argument:ident: $kind:ty)* $(,)?
        ) $(-> $result:ty)? = |$real:pat_param| $body:expr;
    )*}) => {const _: () = {
        use $crate::abi::{Entry, PanicGuard, Reply, Served, Table, answer, call};

        #[allow(non_camel_case_types)]
        enum Place { $($name),* }

        #[inline(always)]
        fn entry(place: Place) -> Entry {
            static OF_HOST: std::sync::OnceLock<&[Entry]> = std::sync::OnceLock::new();
            OF_HOST.get_or_init(|| Table::of_host(stringify!($type), [$(Place::$name),*].len()))[place as usize]
        }

        #[allow(clippy::needless_arbitrary_self_type, clippy::wrong_self_convention, unused_parens)]
        impl $type {
            pub(crate) const TABLE: Table = Table {
                name: stringify!($type),
                entries: &[$(<Self as Served<{ Place::$name as usize }>>::entry),*],
            };
            $(
                $(#[$attribute])*
                #[inline]
                $visibility $(unsafe $($unsafe)?)? fn $name($self: $receiver $(, $argument: $kind)*) $(-> $result)? {
                    // SAFETY: the host's entry is made from the same line as this.
                    unsafe {
                        call::<_, ($($result)?)>(entry(Place::$name), std::ptr::null_mut(), ($self, $($argument),*))
                    }
                }
            )*
        }

        $(#[allow(unused_parens, unused_unsafe, unused_braces)]
        impl Served<{ Place::$name as usize }> for $type {
            unsafe extern "C-unwind" fn entry(_: *mut (), arguments: *const u64, reply: Reply) {
                let guard = PanicGuard(stringify!($name));
                let body = |($real, $($argument),*): <($receiver, $($kind),*) as $crate::abi::Carry>::Taken| {
                    // SAFETY: the promise of the guest's caller.
                    $(unsafe $($unsafe)?)? { $body }
                };
                // SAFETY: the caller's promise.
                unsafe { answer::<($receiver, $($kind),*), ($($result)?)>(arguments, reply, body) };
                std::mem::forget(guard);
            }
        })*
    };};
}
