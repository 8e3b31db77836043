//! A guest's memory for a receive that can be undone, which the host may come to own.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lull_core::{Buffer, RecvAllocator};

use crate::abi::Closure;
use crate::{carry_enums, carry_structs};

/// A guest's [`RecvAllocator`], as it crosses.
pub struct Allocator {
    /// Tells the guests of a process apart.
    guest: usize,
    /// Where that guest has its [`Lent`].
    lent: usize,
    serve: Closure<Need, Option<Buffer>>,
}

/// What the host wants of it. Another allocator of the same guest goes by its `lent`.
enum Need {
    Buffer(usize),
    /// Any buffer means yes.
    CanInheritFrom(usize),
    Inherit(usize),
    /// The guest's receive has let go of the box.
    Ownership,
}

carry_structs! { Allocator { guest: usize, lent: usize, serve: Closure<Need, Option<Buffer>> } }
carry_enums! { Need { Buffer(size: usize), CanInheritFrom(owner: usize), Inherit(owner: usize), Ownership } }

struct Lent {
    boxed: Boxed,
    is_owned: AtomicBool,
}

impl Lent {
    /// # Safety
    /// Unless the need is for ownership, the host's protocol is making this call of the allocator.
    unsafe fn serve(&self, need: Need) -> Option<Buffer> {
        let own = self.boxed.0.as_ptr();
        // SAFETY: the caller's promise, so the owner is alive too, and nothing else uses either.
        unsafe {
            let at = |lent| (*std::ptr::with_exposed_provenance::<Self>(lent)).boxed.0.as_ptr();
            match need {
                Need::Buffer(size) => Some((*own).buffer_for(size)),
                Need::CanInheritFrom(owner) => (*own).can_inherit_from(&*at(owner)).then_some(Buffer::EMPTY),
                Need::Inherit(owner) => Some((*own).inherit(&mut *at(owner))),
                Need::Ownership => {
                    self.is_owned.store(true, Relaxed);
                    None
                }
            }
        }
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if *self.is_owned.get_mut() {
            // SAFETY: its first owner has given it up, and the host is done with it.
            unsafe { self.boxed.free() };
        }
    }
}

impl Allocator {
    /// For a guest.
    ///
    /// # Safety
    /// As for [`lull_core::Comm::start_alloc_recv`].
    pub(super) unsafe fn lend(allocator: NonNull<dyn RecvAllocator>) -> Self {
        static GUEST: AtomicBool = AtomicBool::new(false);
        let lent = Arc::new(Lent { boxed: Boxed(allocator), is_owned: false.into() });
        Self {
            guest: GUEST.as_ptr().addr(),
            lent: Arc::as_ptr(&lent).expose_provenance(),
            // SAFETY: the caller's promise, and only `OfGuest` has other needs than ownership.
            serve: Closure::shared(move |need| unsafe { lent.serve(need) }),
        }
    }

    /// Has dropping it free the guest's box.
    ///
    /// # Safety
    /// The guest's receive has let go of that.
    pub(super) unsafe fn give_up(&self) {
        self.serve.call(Need::Ownership);
    }
}

/// A guest's allocator, in the host.
struct OfGuest(Arc<Allocator>);

// SAFETY: its buffers are those of a `RecvAllocator`, which lives at least as long as this is used.
unsafe impl RecvAllocator for OfGuest {
    fn buffer_for(&mut self, size: usize) -> Buffer {
        self.0.serve.call(Need::Buffer(size)).expect("that need has an answer")
    }

    fn can_inherit_from(&self, owner: &dyn Any) -> bool {
        let owner = owner.downcast_ref::<Self>().filter(|owner| owner.0.guest == self.0.guest);
        owner.is_some_and(|owner| self.0.serve.call(Need::CanInheritFrom(owner.0.lent)).is_some())
    }

    fn inherit(&mut self, owner: &mut dyn Any) -> Buffer {
        let owner = owner.downcast_ref::<Self>().expect("it can inherit");
        self.0.serve.call(Need::Inherit(owner.0.lent)).expect("that need has an answer")
    }
}

/// An allocator in a `Box` of this side.
pub(super) struct Boxed(pub NonNull<dyn RecvAllocator>);

// SAFETY: an allocator is `Send`, and only unsafe code follows the pointer.
unsafe impl Send for Boxed {}
// SAFETY: as above.
unsafe impl Sync for Boxed {}

impl Boxed {
    /// For the host.
    pub fn reaching(allocator: Arc<Allocator>) -> Self {
        Self(NonNull::from(Box::leak(Box::new(OfGuest(allocator)))))
    }

    /// # Safety
    /// Nothing uses it any more.
    pub unsafe fn free(&self) {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
