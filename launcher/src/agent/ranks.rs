//! The running ranks of this host.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;

use lull_shm_transport::fd_passing;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_local;

use super::Uplink;
use super::pmi::{Answer, Pmi};
use super::start::Started;
use super::streams::Streams;
use crate::wire::{Host, Job, Stream};

/// Bytes from the PMI socket of the rank with this local index.
type Requests = (usize, Vec<u8>);

pub enum Event {
    Requests(Requests),
    StreamEnded,
}

pub struct Ranks {
    pub pmi: Pmi,
    pub streams: Streams,
    /// The local index and the PMI socket of each rank that has not exited.
    running: HashMap<Pid, (usize, Rc<UnixStream>)>,
    lifelines: Vec<OwnedFd>,
    requests: (UnboundedSender<Requests>, UnboundedReceiver<Requests>),
}

impl Ranks {
    pub(super) fn new(job: Arc<Job>, host: Host, up: Uplink) -> Self {
        Self {
            pmi: Pmi::new(job, host, up.clone()),
            streams: Streams::new(up),
            running: HashMap::new(),
            lifelines: Vec::new(),
            requests: unbounded_channel(),
        }
    }

    pub fn adopt(&mut self, ranks: Vec<Started>) -> std::io::Result<()> {
        for (local, started) in ranks.into_iter().enumerate() {
            let (replies, outbox) = unbounded_channel();
            self.pmi.add_client(&started, replies);
            started.pmi.set_nonblocking(true)?;
            let socket = Rc::new(UnixStream::from_std(started.pmi)?);
            spawn_local(read_requests(socket.clone(), local, self.requests.0.clone()));
            spawn_local(write_replies(socket.clone(), outbox));
            self.running.insert(started.pid, (local, socket));
            self.lifelines.extend(started.lifeline);
            self.streams.forward_output(started.rank, Stream::Out, started.output)?;
            self.streams.forward_output(started.rank, Stream::Err, started.errors)?;
            started.input.map(|input| self.streams.forward_input(input)).transpose()?;
        }
        Ok(())
    }

    /// The next thing to [`handle`](Self::handle). Dropping the future loses nothing.
    pub async fn next(&mut self) -> Event {
        tokio::select! {
            Some(requests) = self.requests.1.recv() => Event::Requests(requests),
            () = self.streams.one_ended() => Event::StreamEnded,
        }
    }

    pub fn handle(&mut self, event: Event) {
        if let Event::Requests((local, bytes)) = event {
            self.pmi.receive(local, &bytes);
        }
    }

    /// Signals each rank's whole group, so that a program under a wrapper script is reached too.
    pub fn signal(&self, signal: i32) {
        let Ok(signal) = Signal::try_from(signal) else { return };
        for &pid in self.running.keys() {
            let _ = killpg(pid, signal);
            if getpgid(Some(pid)) != Ok(pid) {
                let _ = kill(pid, signal);
            }
        }
    }

    pub fn child_exited(&mut self, pid: Pid, status: ExitStatus) {
        let Some((local, socket)) = self.running.remove(&pid) else { return };
        // The rank's last words, such as an abort, explain its exit and so must be heard first.
        while let Ok((sender, bytes)) = self.requests.1.try_recv() {
            self.pmi.receive(sender, &bytes);
        }
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = nix::unistd::read(&*socket, &mut buffer) {
            self.pmi.receive(local, &buffer[..count]);
        }
        self.pmi.note_local_exit(local, status);
    }

    pub fn have_exited(&self) -> bool {
        self.running.is_empty()
    }

    pub fn have_finalized(&self) -> bool {
        self.running.values().all(|&(local, _)| self.pmi.has_finalized(local))
    }
}

async fn read_requests(socket: Rc<UnixStream>, local: usize, requests: UnboundedSender<Requests>) {
    while socket.readable().await.is_ok() {
        let mut bytes = Vec::with_capacity(4096);
        match socket.try_read_buf(&mut bytes) {
            Ok(1..) => drop(requests.send((local, bytes))),
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => continue,
            _ => return,
        }
        // A rank that floods its socket must not starve the server that would refuse it.
        tokio::task::coop::consume_budget().await;
    }
}

async fn write_replies(socket: Rc<UnixStream>, mut replies: UnboundedReceiver<Answer>) {
    while let Some((reply, mut memory)) = replies.recv().await {
        let mut rest = reply.as_bytes();
        while !rest.is_empty() && socket.writable().await.is_ok() {
            let written = match &memory {
                Some(memory) => {
                    socket.try_io(Interest::WRITABLE, || fd_passing::send(socket.as_fd(), rest, memory, None))
                }
                None => socket.try_write(rest),
            };
            match written {
                Ok(count) => (rest, memory) = (&rest[count..], None),
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                Err(_) => return,
            }
        }
    }
}
