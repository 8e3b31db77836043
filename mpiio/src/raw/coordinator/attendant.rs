//! Keeping a file's server running while its rank computes.
//!
//! A second thread that waits inside the runtime slows every message down, so there is none until it is needed. Any
//! rank may be the first to need it, without warning. Until then the thread sleeps on a datagram socket, and each
//! request comes with a ring of that bell. A ring carries only a random number that names the file. If it is
//! lost, the request is answered after the next ring or in the rank's next MPI call.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::{io, thread};

use lull_mpi::raw::Runtime;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::raw::lock;

/// The duties that wait for a ring, by their number.
static ON_CALL: LazyLock<Mutex<HashMap<u64, Duty>>> = LazyLock::new(Mutex::default);
/// Where this process's bell is, once it has one.
static ADDRESSES: Mutex<Vec<SocketAddr>> = Mutex::new(Vec::new());

/// The need to answer requests about one file, until it is closed.
#[derive(Clone)]
pub struct Duty(Arc<State>);

struct State {
    runtime: &'static Runtime,
    number: u64,
    is_attended: AtomicBool,
    is_over: AtomicBool,
}

fn start_thread(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("lull-io-server".into()).spawn(body).map(drop)
}

impl Duty {
    pub fn new(runtime: &'static Runtime) -> Self {
        let (number, is_attended, is_over) = (RandomState::new().hash_one(()), false.into(), false.into());
        Self(Arc::new(State { runtime, number, is_attended, is_over }))
    }

    pub fn is_over(&self) -> bool {
        self.0.is_over.load(Acquire)
    }

    pub fn end(&self) {
        lock(&ON_CALL).remove(&self.0.number);
        self.0.is_over.store(true, Release);
        self.0.runtime.notify();
    }

    /// Keeps a thread in the runtime from now on.
    pub fn attend(&self) -> io::Result<()> {
        self.0.runtime.enable_threads();
        if self.0.is_attended.swap(true, Relaxed) {
            return Ok(());
        }
        let duty = self.clone();
        start_thread(move || duty.wait_out()).inspect_err(|_| self.0.is_attended.store(false, Relaxed))
    }

    fn wait_out(&self) {
        let runtime = self.0.runtime;
        runtime.wait_until(|_| (self.is_over() || runtime.is_finalized()).then_some(()));
    }

    /// Lets other ranks call for an attendant. Gives the text from which they make a [`Bell`].
    pub fn fit_bell(&self) -> io::Result<Vec<u8>> {
        // The attendant cannot do this itself, as this thread may by then be inside the runtime.
        self.0.runtime.enable_threads();
        let mut addresses = lock(&ADDRESSES);
        if addresses.is_empty() {
            *addresses = listen(self.0.runtime)?;
        }
        lock(&ON_CALL).insert(self.0.number, self.clone());
        let words = addresses.iter().map(ToString::to_string).chain([self.0.number.to_string()]);
        Ok(words.collect::<Vec<_>>().join(" ").into_bytes())
    }
}

/// Puts a bell wherever the rank listens for connections, on the same port number if that is free.
fn listen(runtime: &Runtime) -> io::Result<Vec<SocketAddr>> {
    let mut places = runtime.addresses_of(runtime.peer());
    if places.is_empty() {
        places.push((Ipv4Addr::LOCALHOST, 0).into());
    }
    let bind = |place: SocketAddr| UdpSocket::bind(place).or_else(|_| UdpSocket::bind((place.ip(), 0))).ok();
    let sockets: Vec<_> = places.into_iter().filter_map(bind).collect();
    sockets.iter().try_for_each(|socket| socket.set_nonblocking(true))?;
    let addresses = sockets.iter().map(UdpSocket::local_addr).collect::<io::Result<Vec<_>>>()?;
    if !addresses.is_empty() {
        start_thread(move || answer(&sockets))?;
    }
    Ok(addresses)
}

fn answer(sockets: &[UdpSocket]) {
    let mut watched: Vec<_> =
        sockets.iter().map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN)).collect();
    while let Ok(_) | Err(Errno::EINTR) = poll(&mut watched, PollTimeout::NONE) {
        for socket in sockets {
            let mut number = [0; 8];
            let rung = socket
                .recv(&mut number)
                .ok()
                .and_then(|_| lock(&ON_CALL).remove(&u64::from_le_bytes(number)));
            // Without another thread, this one attends.
            rung.filter(|duty| duty.attend().is_err()).inspect(Duty::wait_out);
        }
    }
}

/// The other end of [`Duty::fit_bell`].
pub struct Bell {
    addresses: Vec<SocketAddr>,
    number: u64,
    /// Made at the first ring.
    wires: OnceLock<Vec<UdpSocket>>,
}

impl Bell {
    pub fn at(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.rsplit(' ');
        let number = words.next()?.parse().ok()?;
        Some(Self {
            addresses: words.filter_map(|word| word.parse().ok()).collect(),
            number,
            wires: OnceLock::new(),
        })
    }

    /// Rings at those addresses that the runtime would dial for `peer`. Some may be out of reach.
    pub fn ring(&self, runtime: &Runtime, peer: usize) {
        let wires = self.wires.get_or_init(|| {
            let routes = runtime.addresses_of(peer);
            let is_routed =
                |to: &&SocketAddr| routes.is_empty() || routes.iter().any(|route| route.ip() == to.ip());
            self.addresses.iter().filter(is_routed).filter_map(|to| wire(*to).ok()).collect()
        });
        wires.iter().for_each(|wire| _ = wire.send(&self.number.to_le_bytes()));
    }
}

fn wire(to: SocketAddr) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(if to.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    socket.set_nonblocking(true)?;
    socket.connect(to).map(|()| socket)
}
