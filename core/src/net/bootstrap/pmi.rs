//! The rank's end of its socket to the launcher.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lull_pmi::{MAX_LINE, Reply, Request};
use lull_shm_transport::fd_passing;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{getsockopt, sockopt};
use parking_lot::Mutex;

use super::launcher::signed_off;
use super::readable::until_readable;
use crate::config::WaitMode;

/// A launcher that speaks PMI-1.
pub struct PmiClient {
    socket: UnixStream,
    /// Held from a request to its reply.
    turn: Mutex<()>,
    space: String,
    is_lull: bool,
    /// Whether it has been told that this process may exit.
    is_signed_off: AtomicBool,
}

impl PmiClient {
    /// Takes over the inherited descriptor, and greets the launcher.
    pub fn connect(descriptor: RawFd, mode: WaitMode) -> io::Result<Self> {
        // SAFETY: the launcher left this descriptor to the MPI library; a closed one just fails the calls.
        let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
        getsockopt(&borrowed, sockopt::SockType).map_err(|_| {
            io::Error::other(format!(
                "PMI_FD names descriptor {descriptor}, which is not an open socket; a wrapper must leave it open"
            ))
        })?;
        fcntl(borrowed, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        // SAFETY: it is an open socket, and a process starts lull only once.
        let socket = unsafe { UnixStream::from_raw_fd(descriptor) };
        let (is_lull, is_signed_off) = (std::env::var_os("LULL_LAUNCHER").is_some(), false.into());
        let mut launcher =
            Self { socket, turn: Mutex::new(()), space: String::new(), is_lull, is_signed_off };
        launcher.ask(&Request::Init { version: 1 }, mode)?;
        launcher.space = match launcher.ask(&Request::GetSpaceName, mode)? {
            Reply::SpaceName(name) => name,
            other => return Err(unexpected(&other)),
        };
        Ok(launcher)
    }

    /// Whether it is lull's own.
    pub fn is_lull(&self) -> bool {
        self.is_lull
    }

    /// Says that this process may exit, unless that has been said.
    pub fn sign_off(&self, mode: WaitMode) -> io::Result<()> {
        if !self.is_signed_off.load(Relaxed) {
            self.ask(&Request::Finalize, mode)?;
            self.is_signed_off.store(true, Relaxed);
        }
        Ok(())
    }

    /// Takes that back, which only lull's own launcher allows.
    pub fn sign_on(&self, mode: WaitMode) -> io::Result<()> {
        if self.is_signed_off.swap(false, Relaxed) {
            self.ask(&Request::Init { version: 1 }, mode)?;
        }
        Ok(())
    }

    /// The name of the job's key-value space.
    pub fn space(&self) -> &str {
        &self.space
    }

    /// The launcher's process, unless that is outside this one's PID namespace.
    pub fn process(&self) -> Option<i32> {
        Some(getsockopt(&self.socket, sockopt::PeerCredentials).ok()?.pid()).filter(|&process| process != 0)
    }

    /// The executable of the launcher's process, if that came from `path`. It outlasts an upgrade there.
    pub fn executable(&self, path: &OsStr) -> Option<PathBuf> {
        let link = PathBuf::from(format!("/proc/{}/exe", self.process()?));
        link.read_link().ok()?.as_os_str().as_bytes().starts_with(path.as_bytes()).then_some(link)
    }

    /// Sends a request that has no reply, even while another thread waits for one.
    pub fn tell(&self, request: &Request) -> io::Result<()> {
        if !self.is_lull && self.is_signed_off.load(Relaxed) {
            return Err(signed_off());
        }
        (&self.socket).write_all(format!("{request}\n").as_bytes())
    }

    /// Sends a request, and gives any reply but a refusal.
    pub fn ask(&self, request: &Request, mode: WaitMode) -> io::Result<Reply> {
        match self.exchange(request, mode)? {
            Reply::Refused { reason, .. } => Err(io::Error::other(format!("the launcher refused: {reason}"))),
            reply => Ok(reply),
        }
    }

    /// Sends a request, and gives its reply.
    pub fn exchange(&self, request: &Request, mode: WaitMode) -> io::Result<Reply> {
        let _turn = self.turn.lock();
        self.tell(request)?;
        until_readable(self.socket.as_fd(), mode)?;
        // Nothing follows a reply, so the reader holds nothing back.
        let mut line = String::new();
        if BufReader::new((&self.socket).take(MAX_LINE as u64)).read_line(&mut line)? == 0 {
            return Err(io::Error::other("the launcher has gone"));
        }
        line.parse().map_err(io::Error::other)
    }

    pub fn put(&self, key: &str, value: String, mode: WaitMode) -> io::Result<()> {
        self.ask(&Request::Put { space: self.space.clone(), key: key.into(), value }, mode).map(drop)
    }

    pub fn get(&self, key: &str, mode: WaitMode) -> io::Result<String> {
        match self.ask(&Request::Get { space: self.space.clone(), key: key.into() }, mode)? {
            Reply::Value(value) => Ok(value),
            other => Err(unexpected(&other)),
        }
    }

    /// The value of a key that may have none.
    pub fn find(&self, key: &str, mode: WaitMode) -> io::Result<Option<String>> {
        Ok(match self.exchange(&Request::Get { space: self.space.clone(), key: key.into() }, mode)? {
            Reply::Value(value) if !value.is_empty() => Some(value),
            _ => None,
        })
    }

    /// The number that answers the request, if the launcher knows it.
    pub fn ask_number(&self, request: &Request) -> Option<i32> {
        match self.ask(request, WaitMode::Block) {
            Ok(Reply::AppNum(number) | Reply::UniverseSize(number)) if number >= 0 => Some(number),
            _ => None,
        }
    }

    /// The memory of this `size` that lull's agent lends to all of its ranks which name this `job`.
    pub fn borrow_memory(&self, job: u64, size: usize, mode: WaitMode) -> io::Result<File> {
        let _turn = self.turn.lock();
        self.tell(&Request::Memory { job, size })?;
        until_readable(self.socket.as_fd(), mode)?;
        // The reply is short, and written in one piece.
        let mut line = [0; 1024];
        let (length, file) = fd_passing::receive(self.socket.as_fd(), &mut line)?;
        match String::from_utf8_lossy(&line[..length]).parse().map_err(io::Error::other)? {
            Reply::Memory => file,
            other => Err(io::Error::other(format!("the launcher lends none: {other}"))),
        }
    }
}

/// Whether the descriptor is open, and was so when the program began.
pub fn is_inherited(descriptor: u16) -> bool {
    // SAFETY: it is only asked about, and a closed one just fails the call.
    fcntl(unsafe { BorrowedFd::borrow_raw(descriptor.into()) }, FcntlArg::F_GETFD) == Ok(0)
}

fn unexpected(reply: &Reply) -> io::Error {
    io::Error::other(format!("the launcher's reply `{reply}` answers another question"))
}
