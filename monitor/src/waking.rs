//! Interrupting a rank's sleep from outside its job, so that it looks at its status.
//!
//! The rank takes it for a signal: it polls, and sleeps again. If it cannot be reached, it looks at its next wake-up.

use std::fs::{self, File};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use lull_shm_transport::{SharedMemory, page_size};
use nix::libc;

/// `address` is what the rank of this `process` has put in `RankStatus::doorbell`.
pub(crate) fn interrupt_sleep(process: u32, address: [u64; 3]) -> io::Result<()> {
    match address {
        [0, ..] => Ok(()),
        [descriptor, offset, 0] => wake_futex(&format!("/proc/{process}/fd/{descriptor}"), offset),
        [.., name] => ring_socket(process, name),
    }
}

fn wake_futex(path: &str, offset: u64) -> io::Result<()> {
    // The process may have closed the descriptor, and System V memory is not to be had by its path.
    if !fs::read_link(path)?.to_string_lossy().starts_with("/memfd:lull") || fs::metadata(path)?.len() == 0 {
        return Ok(());
    }
    let within = offset as usize % page_size();
    let memory = SharedMemory::open(File::options().read(true).write(true).open(path)?);
    let page = memory.map(offset - within as u64, page_size())?;
    // SAFETY: the address is mapped, and waking neither reads nor writes there.
    unsafe { libc::syscall(libc::SYS_futex, page.as_ptr().wrapping_add(within), libc::FUTEX_WAKE, i32::MAX) };
    Ok(())
}

fn ring_socket(process: u32, name: u64) -> io::Result<()> {
    // In another namespace the name would be a stranger's.
    if fs::read_link(format!("/proc/{process}/ns/net"))? != fs::read_link("/proc/self/ns/net")? {
        return Ok(());
    }
    let name: Vec<u8> = name.to_ne_bytes().into_iter().take_while(|&byte| byte != 0).collect();
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to_addr(&[0], &SocketAddr::from_abstract_name(name)?).map(drop)
}
