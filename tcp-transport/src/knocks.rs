//! Waking a peer that watches none of its links: a knock is a call to its listener that hangs up at once.
//!
//! It keeps no descriptor, passes whatever the link has passed, and gives a stranger nothing but a wake-up.

#![forbid(unsafe_code)]

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use lull_transport::{WaitSource, above_stdio, wait_for_any};
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Registry};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use socket2::SockRef;

use crate::socket;
use crate::token::Token;

/// How many knocks may be on their way, each with a descriptor.
const MOST_UNLANDED: usize = 64;

/// The knocks that this rank has begun.
#[derive(Default)]
pub struct Knocks(Vec<TcpStream>);

impl Knocks {
    pub fn start(&mut self, address: SocketAddr, timeout: Duration, registry: &Registry) -> io::Result<()> {
        self.drop_landed();
        if self.0.len() == MOST_UNLANDED {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let mut stream = socket::connect(address, timeout)?;
        // A reset leaves no port in TIME_WAIT.
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        if !has_landed(&stream) {
            registry.register(&mut stream, Token::Knock.into(), Interest::WRITABLE)?;
            self.0.push(stream);
        }
        Ok(())
    }

    pub fn drop_landed(&mut self) {
        self.0.retain(|stream| !has_landed(stream));
    }
}

fn has_landed(stream: &TcpStream) -> bool {
    stream.peer_addr().is_ok() || !matches!(stream.take_error(), Ok(None))
}

/// Is readable once for each call that waits at a listener.
#[derive(Clone)]
pub struct KnockSource(Arc<Epoll>);

impl KnockSource {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(above_stdio(|| Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC))?)))
    }

    pub fn add(&self, listener: &TcpListener) -> io::Result<()> {
        Ok(self.0.add(listener, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0))?)
    }
}

impl WaitSource for KnockSource {
    fn wait(&self, limit: Option<Duration>) -> bool {
        wait_for_any([self], limit)
    }

    fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        Ok(self.0.0.as_fd())
    }

    fn acknowledge(&self) {
        let _interrupted = self.0.wait(&mut [EpollEvent::empty(); 32], EpollTimeout::ZERO);
    }
}
