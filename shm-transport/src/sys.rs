//! Atomics, cells and the kernel's ways to sleep. The model checker has its own version of this file.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};
use std::time::Duration;

use lull_transport::above_stdio;
use nix::sys::socket::{UnixAddr, bind};
use nix::sys::time::TimeSpec;

/// A cell with the interface of loom's.
#[repr(transparent)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[inline(always)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// A word that processes can sleep on.
#[repr(transparent)]
pub struct Futex {
    pub word: AtomicU32,
}

impl Futex {
    /// Sleeps if the word still holds `value`, for at most `limit`. It may return early, as for a signal.
    pub fn wait(&self, value: u32, limit: Option<Duration>) {
        self.call(libc::FUTEX_WAIT, value, limit.map(TimeSpec::from_duration));
    }

    pub fn wake(&self) {
        self.call(libc::FUTEX_WAKE, 1, None);
    }

    fn call(&self, operation: i32, value: u32, limit: Option<TimeSpec>) {
        let limit = limit
            .as_ref()
            .map_or(std::ptr::null(), |limit| std::ptr::from_ref::<libc::timespec>(limit.as_ref()));
        // SAFETY: the word is a live, aligned 32-bit integer, and the time-out is live or null.
        unsafe { libc::syscall(libc::SYS_futex, self.word.as_ptr(), operation, value, limit) };
    }
}

/// Costs nothing, and orders as a full fence does against another process's [`heavy_fence`], provided that
/// [`enable_light_fences`] has succeeded.
#[inline(always)]
pub fn light_fence() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Makes each running process that uses light fences execute a full one. A sandbox may refuse.
pub fn heavy_fence() -> bool {
    membarrier(libc::MEMBARRIER_CMD_GLOBAL_EXPEDITED)
}

pub fn enable_light_fences() -> bool {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED)
}

fn membarrier(command: i32) -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

#[inline(always)]
pub fn prefetch_for_writing<T>(_line: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing, and processors that lack this one skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
    }
}

#[inline(always)]
pub fn prefetch<T>(_line: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch(_line.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
}

#[inline]
pub fn current_core() -> Option<u32> {
    nix::sched::sched_getcpu().ok().map(|core| core as u32)
}

/// A datagram socket under an abstract name that the kernel chose, so that nobody can take the name first.
pub fn named_socket() -> io::Result<(UnixDatagram, Vec<u8>)> {
    let socket = above_stdio(UnixDatagram::unbound)?;
    bind(socket.as_raw_fd(), &UnixAddr::new_unnamed())?;
    let name = socket.local_addr()?.as_abstract_name().ok_or(io::ErrorKind::AddrNotAvailable)?.to_vec();
    Ok((socket, name))
}

/// A doorbell that `poll` can wait on beside other descriptors, and that peers ring knowing only its name.
pub struct DoorbellSocket {
    socket: UnixDatagram,
    pub name: u64,
}

impl DoorbellSocket {
    /// The kernel's automatic names are five hexadecimal digits.
    const NAME_LENGTH: usize = 5;

    pub fn open() -> io::Result<Self> {
        let (socket, name) = named_socket()?;
        socket.set_nonblocking(true)?;
        let mut word = [0; 8];
        word[..Self::NAME_LENGTH].copy_from_slice(&name);
        Ok(Self { socket, name: u64::from_ne_bytes(word) })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Takes one ring. Any more make the next sleep return at once, and are taken then.
    pub fn take_ring(&self) {
        let _nothing_there = self.socket.recv(&mut [0]);
    }

    /// Rings the socket called `name`, from `own` if there is one.
    pub fn ring(own: Option<&Self>, name: u64) {
        let send = |socket: &UnixDatagram| {
            socket.send_to_addr(
                &[0],
                &SocketAddr::from_abstract_name(&name.to_ne_bytes()[..Self::NAME_LENGTH])?,
            )
        };
        if own.is_some_and(|own| send(&own.socket).is_ok()) {
            return;
        }
        // Rings that others have not taken yet count against our own socket. A new one can fail to send only if
        // the sleeper's queue is full, which wakes it too, or if the sleeper is gone.
        let fresh = above_stdio(UnixDatagram::unbound)
            .and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
        let _full_or_gone =
            send(&fresh.expect("no descriptor is left to wake a peer with; raise `ulimit -n`"));
    }
}
