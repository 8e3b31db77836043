//! Socket options and calls. Every socket is non-blocking and closed on exec, and no write raises SIGPIPE.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

use lull_transport::above_stdio;
use lull_transport::valgrind::with_padding;
use mio::net::{TcpListener, TcpStream};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    above_stdio(|| Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None))
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = new_socket(address)?;
    // The last job's closed connections must not keep a narrow port range busy.
    socket.set_reuse_address(address.port() != 0)?;
    socket.bind(&address.into())?;
    // Callers wait in this queue for as long as the rank computes, so take the longest that is allowed.
    socket.listen(i32::MAX)?;
    Ok(TcpListener::from_std(socket.into()))
}

/// Starts to connect.
pub fn connect(address: SocketAddr, link_timeout: Duration) -> io::Result<TcpStream> {
    let socket = new_socket(address)?;
    // The port that the kernel picks for this end may lie in the range on which a later rank must listen.
    socket.set_reuse_address(true)?;
    prepare(SockRef::from(&socket), link_timeout)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(TcpStream::from_std(socket.into())),
    }
}

/// Readies a socket for the handshake: it fails once the far kernel has been silent for `link_timeout`.
pub fn prepare(socket: SockRef<'_>, link_timeout: Duration) -> io::Result<()> {
    let share =
        |parts: u32| (link_timeout / parts).clamp(Duration::from_secs(1), Duration::from_secs(32_767));
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(share(3)).with_interval(share(6)).with_retries(4),
    )?;
    socket.set_tcp_user_timeout(Some(link_timeout))
}

/// Readies a socket for frames. The kernel's time-out must go, because it would also end a connection whose
/// receiver merely does not read. [`health`] takes its place.
pub fn promote(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    if stream.peer_addr().is_ok_and(|peer| peer.ip().is_loopback()) {
        // Loopback has no bottleneck to find, and an algorithm that paces, such as BBR, only slows it. Reno is
        // in every kernel; where it is forbidden, the system's choice stands.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    socket.set_tcp_user_timeout(None)
}

pub fn send(stream: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    with_padding(bytes, || SockRef::from(stream).send_with_flags(bytes, libc::MSG_NOSIGNAL))
}

pub fn send_both(stream: &TcpStream, first: &[u8], second: &[u8]) -> io::Result<usize> {
    let both = [first, second].map(IoSlice::new);
    with_padding(second, || SockRef::from(stream).send_vectored_with_flags(&both, libc::MSG_NOSIGNAL))
}

/// What has become of the bytes written to a socket.
pub enum Health {
    /// All are acknowledged, so keepalive watches the connection.
    Settled,
    /// Some wait, and the far kernel answers or has not been silent for long.
    Waiting,
    /// Some wait, and the far kernel ignores every retransmission or window probe.
    Cut,
}

pub fn health(stream: &TcpStream, link_timeout: Duration) -> io::Result<Health> {
    let mut waiting: libc::c_int = 0;
    // SAFETY: this request stores one int.
    if unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCOUTQ, &raw mut waiting) } != 0 {
        return Err(io::Error::last_os_error());
    }
    if waiting == 0 {
        return Ok(Health::Settled);
    }
    let info = tcp_info(stream)?;
    let silence = Duration::from_millis(info.tcpi_last_ack_recv.into());
    // Probes of a closed window come up to two minutes apart, so silence alone proves nothing.
    let ignored = info.tcpi_retransmits.max(info.tcpi_probes);
    Ok(if silence >= link_timeout && ignored >= 3 { Health::Cut } else { Health::Waiting })
}

/// The kernel's estimate.
pub fn round_trip(stream: &TcpStream) -> Duration {
    tcp_info(stream).map_or(Duration::ZERO, |info| Duration::from_micros(info.tcpi_rtt.into()))
}

fn tcp_info(stream: &TcpStream) -> io::Result<libc::tcp_info> {
    let mut info = MaybeUninit::<libc::tcp_info>::zeroed();
    let mut length = size_of_val(&info) as libc::socklen_t;
    // SAFETY: the kernel stores at most `length` bytes, and the structure holds only integers, all zeroed.
    unsafe {
        let place = info.as_mut_ptr().cast();
        match libc::getsockopt(stream.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, place, &raw mut length)
        {
            0 => Ok(info.assume_init()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Whether the process or the system has run out of descriptors.
pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Adds the cure to an error that has a known one.
pub fn with_cure(error: io::Error) -> io::Error {
    if !is_out_of_descriptors(&error) {
        return error;
    }
    io::Error::other(format!(
        "{error}; a rank needs a descriptor for each peer it talks to, so raise `ulimit -n`"
    ))
}
