//! Passing a segment from the rank that made it to the others on its host, and to nobody else.
//!
//! The maker publishes a socket's name through the launcher. The socket is abstract, so there is no file, and it
//! takes datagrams, so a stranger has no connection to hold open. Whoever sends the job's secret gets the segment.

mod by_proc;

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lull_transport::above_stdio;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, UnixAddr, recvmsg, sendmsg};
use subtle::ConstantTimeEq;

use crate::sys::named_socket;
use crate::{Segment, SharedMemory};
use by_proc::{Address, Mailbox};

/// Whether the ranks of this process's host are in several network namespaces.
static IS_SPLIT: AtomicBool = AtomicBool::new(false);

/// Fails if the host's ranks could not wake one that sleeps on sockets, since they ring it by an abstract name.
pub fn check_can_use_sockets() -> io::Result<()> {
    if IS_SPLIT.load(Relaxed) {
        return Err(io::Error::other(
            "the ranks of this host are in several network namespaces, so they cannot use both shared memory and \
             the network; give them one, or use --transport tcp",
        ));
    }
    Ok(())
}

/// Returns once the descriptor is readable, waiting in whichever way the rank prefers.
pub trait WaitReadable: FnMut(BorrowedFd<'_>) -> io::Result<()> {}
impl<F: FnMut(BorrowedFd<'_>) -> io::Result<()>> WaitReadable for F {}

/// The maker's end.
pub struct FdServer {
    socket: UnixDatagram,
    mailbox: Mailbox,
    name: String,
}

impl FdServer {
    /// Opens the socket. Requests wait in it until [`serve`](Self::serve).
    pub fn open() -> io::Result<Self> {
        let (socket, name) = named_socket()?;
        let mailbox = Mailbox::open()?;
        let name =
            format!("{}.{}", String::from_utf8_lossy(&name), Address::of(mailbox.descriptor())?.text());
        Ok(Self { socket, mailbox, name })
    }

    /// What the other ranks pass to [`fetch`]: digits and dots.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives the segment to each of its other ranks.
    pub fn serve(&self, segment: &Segment, secret: &[u8; 32], mut wait: impl WaitReadable) -> io::Result<()> {
        let either = above_stdio(|| Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC))?;
        either.add(&self.socket, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        either.add(self.mailbox.descriptor(), EpollEvent::new(EpollFlags::EPOLLIN, 1))?;
        let (mut near, mut far) = (Vec::new(), Vec::new());
        while near.len() + far.len() < segment.ranks() - 1 {
            let mut ready = [EpollEvent::empty()];
            if retry(|| either.wait(&mut ready, EpollTimeout::ZERO))? == 0 {
                wait(either.0.as_fd())?;
            } else if ready[0].data() == 1 {
                far.push(self.mailbox.take()?);
            } else {
                let mut claim = [0; 33];
                let (length, asker) = self.socket.recv_from(&mut claim)?;
                let name = asker.as_abstract_name().filter(|_| claim[..length].ct_eq(secret).into());
                near.extend(name.map(UnixAddr::new_abstract).transpose()?);
            }
        }
        // Only now is it known what to tell each.
        let (file, is_split) = (segment.memory().file(), [u8::from(!far.is_empty())]);
        IS_SPLIT.store(!far.is_empty(), Relaxed);
        for asker in near {
            send(self.socket.as_fd(), &is_split, segment.memory(), Some(&asker))?;
        }
        far.into_iter().try_for_each(|asker| asker.tell(Address::of(file.as_fd())?))
    }
}

/// Gets the segment for `ranks` ranks from the [`FdServer`] called `name`.
pub fn fetch(
    name: &str,
    secret: &[u8; 32],
    ranks: usize,
    mut wait: impl WaitReadable,
) -> io::Result<Segment> {
    let socket = above_stdio(UnixDatagram::unbound)?;
    // Connected before it has a name, it never holds a datagram from anyone else.
    let (name, mailbox) = name.split_once('.').unwrap_or((name, ""));
    match (socket.connect_addr(&SocketAddr::from_abstract_name(name)?), Address::parse(mailbox)) {
        (Err(_), Some(mailbox)) => return fetch_from_afar(mailbox, ranks, wait),
        (connected, _) => connected?,
    }
    nix::sys::socket::bind(socket.as_raw_fd(), &UnixAddr::new_unnamed())?;
    retry(|| nix::sys::socket::send(socket.as_raw_fd(), secret, MsgFlags::empty()))?;
    wait(socket.as_fd())?;

    let mut is_split = [0];
    let (_, file) = receive(socket.as_fd(), &mut is_split)?;
    IS_SPLIT.store(is_split != [0], Relaxed);
    Segment::open(SharedMemory::open(file?), ranks)
}

/// Sends bytes on a Unix socket, and the memory's descriptor with them. Says how many went.
pub fn send(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    memory: &SharedMemory,
    to: Option<&UnixAddr>,
) -> io::Result<usize> {
    let (payload, rights) =
        ([IoSlice::new(bytes)], [ControlMessage::ScmRights(&[memory.file().as_raw_fd()])]);
    Ok(retry(|| sendmsg(socket.as_raw_fd(), &payload, &rights, MsgFlags::MSG_NOSIGNAL, to))?)
}

/// Takes what [`send`] has sent: how many bytes, and the descriptor.
pub fn receive(socket: BorrowedFd<'_>, bytes: &mut [u8]) -> io::Result<(usize, io::Result<File>)> {
    let (mut payload, mut control) = ([IoSliceMut::new(bytes)], nix::cmsg_space!(RawFd));
    let (length, rights) = above_stdio(|| {
        recvmsg::<()>(socket.as_raw_fd(), &mut payload, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)
            .map(|reply| (reply.bytes, reply.cmsgs().ok().and_then(|mut messages| messages.next())))
    })?;
    let file = match rights {
        Some(ControlMessageOwned::ScmRights(descriptors)) if descriptors.len() == 1 => {
            // SAFETY: the kernel has just made this descriptor for us.
            Ok(unsafe { File::from_raw_fd(descriptors[0]) })
        }
        _ => Err(io::Error::other("its descriptor did not arrive; raise `ulimit -n`")),
    };
    Ok((length, file))
}

fn fetch_from_afar(server: Address, ranks: usize, mut wait: impl WaitReadable) -> io::Result<Segment> {
    let mailbox = Mailbox::open()?;
    server.tell(Address::of(mailbox.descriptor())?)?;
    wait(mailbox.descriptor())?;
    open_across_networks(mailbox.take()?.open()?, ranks)
}

/// Gets the segment for `ranks` ranks that cannot reach each other from `lend`, which is told its size.
pub fn borrow(ranks: usize, lend: impl FnOnce(usize) -> io::Result<File>) -> io::Result<Segment> {
    open_across_networks(lend(Segment::size_for(ranks)?)?, ranks)
}

fn open_across_networks(file: File, ranks: usize) -> io::Result<Segment> {
    IS_SPLIT.store(true, Relaxed);
    // Such a file stands for System V memory, by a position that a new opening does not share.
    if file.metadata()?.len() == 0 {
        return Err(io::Error::other("ranks in several network namespaces need a higher `ulimit -f`"));
    }
    Segment::open(SharedMemory::open(file), ranks)
}

fn retry(mut call: impl FnMut() -> nix::Result<usize>) -> nix::Result<usize> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            // A user may have only as many descriptors on their way as `ulimit -n`. Nothing tells when one arrives.
            Err(Errno::ETOOMANYREFS) => std::thread::sleep(Duration::from_millis(1)),
            result => return result,
        }
    }
}
