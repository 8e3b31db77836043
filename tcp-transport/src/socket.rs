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
    listen_at(socket, address)
}

/// Further listeners at the address of `first`, among which the kernel spreads callers, so that `callers` can all wait
/// at once. One whose queue is full looks like a host that is down. They are fewer if any is refused.
pub fn siblings(first: &TcpListener, callers: usize) -> Vec<TcpListener> {
    // Of a listener, this field holds the length of its queue.
    let room = tcp_info(first).map_or(usize::MAX, |info| info.tcpi_sacked.max(1) as usize);
    // A caller may knock too, and they spread unevenly.
    let count = if 2 * callers <= room { 0 } else { (4 * callers / room).min(callers / 2) };
    let sibling = |_| {
        // The first has the port to itself by now. Otherwise two ranks could come to share one.
        SockRef::from(first).set_reuse_port(true).ok()?;
        let address = first.local_addr().ok()?;
        let socket = new_socket(address).ok()?;
        socket.set_reuse_address(true).and_then(|()| socket.set_reuse_port(true)).ok()?;
        listen_at(socket, address).ok()
    };
    (0..count).map_while(sibling).collect()
}

fn listen_at(socket: Socket, address: SocketAddr) -> io::Result<TcpListener> {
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

/// Keeps retransmissions and probes of a closed window at most so far apart, on Linux 6.15 and later.
pub fn limit_back_off(stream: &TcpStream, pause: Duration) {
    const TCP_RTO_MAX_MS: libc::c_int = 44;
    let limit = pause.as_millis().clamp(1000, 120_000) as libc::c_int;
    let (value, length) = ((&raw const limit).cast(), size_of_val(&limit) as libc::socklen_t);
    // SAFETY: it reads one int.
    unsafe { libc::setsockopt(stream.as_raw_fd(), libc::IPPROTO_TCP, TCP_RTO_MAX_MS, value, length) };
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
    /// Some wait, and the far kernel answers or has not been silent for long. Ask again after the `pause`.
    Waiting { pause: Duration },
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
    // Probes of a closed window may come two minutes apart, so silence alone proves nothing.
    let ignored = info.tcpi_retransmits.max(info.tcpi_probes);
    Ok(match link_timeout.checked_sub(silence) {
        None if ignored >= 3 => Health::Cut,
        rest => {
            Health::Waiting { pause: rest.unwrap_or(link_timeout).clamp(link_timeout / 30, link_timeout / 3) }
        }
    })
}

/// The kernel's estimate.
pub fn round_trip(stream: &TcpStream) -> Duration {
    tcp_info(stream).map_or(Duration::ZERO, |info| Duration::from_micros(info.tcpi_rtt.into()))
}

fn tcp_info(stream: &impl AsRawFd) -> io::Result<libc::tcp_info> {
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
