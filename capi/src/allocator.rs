//! Where this library's own memory comes from: `malloc`, like the program's, which is not affected.
//!
//! A hash table keeps only a pointer into the middle of its block, and valgrind reports such a block as possibly lost.
//! So under valgrind, and only there, each block begins with a header that makes all of them reachable.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use lull_transport::valgrind;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

/// Asking takes a good part of the time of a `malloc`, so the usual answer is kept.
#[inline(always)]
fn is_under_valgrind() -> bool {
    static IS_NATIVE: AtomicBool = AtomicBool::new(false);
    #[cold]
    #[inline(never)]
    fn ask() -> bool {
        IS_NATIVE.store(!valgrind::is_running(), Relaxed);
        valgrind::is_running()
    }
    !IS_NATIVE.load(Relaxed) && ask()
}

// SAFETY: a process is under valgrind for all its life or not at all, so a block returns to where it came from.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { if is_under_valgrind() { Listed.alloc(layout) } else { System.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { if is_under_valgrind() { Listed.alloc_zeroed(layout) } else { System.alloc_zeroed(layout) } }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let source: &dyn GlobalAlloc = if is_under_valgrind() { &Listed } else { &System };
        // SAFETY: the caller's promise.
        unsafe { source.realloc(block, layout, size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if is_under_valgrind() { Listed.dealloc(block, layout) } else { System.dealloc(block, layout) }
        }
    }
}

/// The start of a listed block. Only the holder of the lock follows or changes links.
struct Header {
    next: AtomicPtr<Header>,
    /// The link that leads here.
    source: *const AtomicPtr<Header>,
}

static FIRST: AtomicPtr<Header> = AtomicPtr::new(null_mut());
static IS_LOCKED: AtomicBool = AtomicBool::new(false);

extern "C" fn lock() {
    while IS_LOCKED.swap(true, Acquire) {
        std::thread::yield_now();
    }
}

extern "C" fn unlock() {
    IS_LOCKED.store(false, Release);
}

struct Listed;

// SAFETY: each block is the end of one from `System` that has room for its header too.
unsafe impl GlobalAlloc for Listed {
    #[cold]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // Being the library's first, these handlers run closest to a fork, so its others may allocate.
        static FORK_HANDLERS: Once = Once::new();
        FORK_HANDLERS.call_once(|| {
            // SAFETY: the handlers have the type that the C library calls.
            unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(unlock)) };
        });
        let Ok((whole, offset)) = Layout::new::<Header>().extend(layout) else { return null_mut() };
        // SAFETY: the size is not zero, and listed blocks are live while the lock is held.
        unsafe {
            let header = System.alloc(whole).cast::<Header>();
            if header.is_null() {
                return null_mut();
            }
            lock();
            let next = FIRST.swap(header, Relaxed);
            header.write(Header { next: next.into(), source: &FIRST });
            if !next.is_null() {
                (*next).source = &raw const (*header).next;
            }
            unlock();
            header.cast::<u8>().add(offset)
        }
    }

    #[cold]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Ok((whole, offset)) = Layout::new::<Header>().extend(layout) else { return };
        // SAFETY: `alloc` put the header there, and listed blocks are live while the lock is held.
        unsafe {
            let header = block.sub(offset).cast::<Header>();
            lock();
            let (next, source) = ((*header).next.load(Relaxed), (*header).source);
            (*source).store(next, Relaxed);
            if !next.is_null() {
                (*next).source = source;
            }
            unlock();
            System.dealloc(header.cast(), whole);
        }
    }
}
