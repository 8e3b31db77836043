//! The standard streams of this host's ranks.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;

use super::Uplink;
use crate::wire::{OUTPUT_WINDOW, PIECE, Rank, Stream, Up};
use crate::{failure, process};

/// A rank that writes line by line pays mostly for waking the agent. So if small pieces come faster than this, the agent
/// lets them gather for that long.
const GATHER: Duration = Duration::from_millis(1);
/// It does so only after so many in a row, since gathering can delay the end of a job.
const TRICKLE: u32 = 16;
/// A larger piece shows a rank that would fill its pipe meanwhile.
const SMALL_PIECE: usize = 2048;

pub struct Streams {
    up: Uplink,
    /// Bytes of output that may still be sent.
    window: Arc<Semaphore>,
    /// Set once every writer is dead, or at least out of our reach.
    draining: watch::Sender<bool>,
    readers: JoinSet<()>,
    inputs: Vec<mpsc::UnboundedSender<Bytes>>,
    /// Dropped with the streams, so that no task holds the link open.
    writer: JoinSet<()>,
}

impl Streams {
    pub(super) fn new(up: Uplink) -> Self {
        let (window, draining) = (Arc::new(Semaphore::new(OUTPUT_WINDOW)), watch::Sender::new(false));
        Self { up, window, draining, readers: JoinSet::new(), inputs: Vec::new(), writer: JoinSet::new() }
    }

    pub fn forward_output(&mut self, rank: Rank, stream: Stream, pipe: OwnedFd) -> std::io::Result<()> {
        let mut pipe = process::receiver(pipe)?;
        let (up, window, mut draining) = (self.up.clone(), self.window.clone(), self.draining.subscribe());
        self.readers.spawn_local(async move {
            let (mut previous, mut in_a_row) = (Instant::now(), 0);
            while let Some(bytes) = read(&pipe, &window, &mut draining).await {
                let is_quick = bytes.len() < SMALL_PIECE && previous.elapsed() < GATHER;
                in_a_row = if is_quick { TRICKLE.min(in_a_row + 1) } else { 0 };
                up.send(Up::Output { rank, stream, bytes });
                if in_a_row == TRICKLE {
                    match gather(pipe).await {
                        Ok(watched) => pipe = watched,
                        Err(error) => {
                            return up
                                .fail(failure::HOST, format!("cannot read rank {rank}'s output: {error}"));
                        }
                    }
                }
                previous = Instant::now();
            }
            up.send(Up::Output { rank, stream, bytes: Bytes::new() });
        });
        Ok(())
    }

    pub fn forward_input(&mut self, pipe: OwnedFd) -> std::io::Result<()> {
        let (mut pipe, up) = (process::sender(pipe)?, self.up.clone());
        let (input, mut pieces) = mpsc::unbounded_channel::<Bytes>();
        self.inputs.push(input);
        self.writer.spawn_local(async move {
            let mut taken = 0;
            while let Some(piece) = pieces.recv().await
                && !piece.is_empty()
                && pipe.write_all(&piece).await.is_ok()
            {
                taken += 1;
                up.send(Up::InputTaken(taken));
            }
        });
        Ok(())
    }

    pub fn give_input(&self, piece: &Bytes) {
        // A rank that has closed its input wants no more.
        self.inputs.iter().for_each(|input| drop(input.send(piece.clone())));
    }

    pub fn credit(&self, bytes: usize) {
        self.window.add_permits(bytes.min(OUTPUT_WINDOW));
    }

    /// From now on an empty pipe counts as a closed one.
    pub fn drain(&self) {
        self.draining.send_replace(true);
    }

    /// Waits until one more output stream has ended.
    pub async fn one_ended(&mut self) {
        if self.readers.join_next().await.is_none() {
            std::future::pending().await
        }
    }

    pub fn have_ended(&self) -> bool {
        self.readers.is_empty()
    }
}

/// Leaves the pipe alone for a moment. While the poller watches it, every write to it wakes this process.
async fn gather(pipe: Receiver) -> std::io::Result<Receiver> {
    let unwatched = pipe.into_nonblocking_fd()?;
    tokio::time::sleep(GATHER).await;
    Receiver::from_owned_fd_unchecked(unwatched)
}

/// The next piece of output, once there is credit for it. Memory is held only while there is output.
async fn read(pipe: &Receiver, window: &Semaphore, draining: &mut watch::Receiver<bool>) -> Option<Bytes> {
    loop {
        let drain = tokio::select! {
            ready = pipe.readable() => ready.map(|()| false).ok()?,
            _ = draining.wait_for(|&draining| draining) => true,
        };
        let mut credit = window.acquire_many(PIECE as u32).await.ok()?;
        let mut piece = Vec::with_capacity(PIECE);
        let result = if drain {
            // The runtime may not have heard yet that the pipe is readable, so ask the kernel.
            piece.resize(PIECE, 0);
            nix::unistd::read(pipe, &mut piece).map_err(Into::into)
        } else {
            pipe.try_read_buf(&mut piece)
        };
        match result {
            Ok(count @ 1..) => {
                credit.split(count)?.forget();
                return Some(Bytes::copy_from_slice(&piece[..count]));
            }
            Err(error) if !drain && error.kind() == std::io::ErrorKind::WouldBlock => {}
            // A terminal reports its end as an error.
            _ => return None,
        }
    }
}
