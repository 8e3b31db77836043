//! Frames on one stream. Each is a prefix, with its header and the size of its payload (all little-endian), and the payload.

use std::io::{self, Read};
use std::net::SocketAddr;

use bytes::{Buf, BufMut};
use lull_transport::{Cursor, Header, Payload, Peer, Sink};
use mio::net::TcpStream;
use socket2::SockRef;

use crate::socket;

/// Half of it is padding. On AMD's processors the kernel's copy is several times slower if its target is 1 to 31 bytes
/// further into a page than its source, and a large block from `malloc` starts at 16.
const PREFIX: usize = 2 * (size_of::<Header>() + size_of::<u64>());
/// The size of the buffer through which go bytes that cannot move straight between socket and user.
pub const SCRATCH: usize = 256 << 10;
/// Up to here, copying a payload behind its prefix is cheaper than a vectored write.
const COPY_LIMIT: usize = 2 << 10;
/// How much is read when a frame starts, before its place is known.
const LOOK_AHEAD: usize = PREFIX + (32 << 10);
/// A shorter receive buffer is not worth a system call of its own.
const MIN_RECV_BUFFER: usize = 4 << 10;

pub struct Connection {
    pub stream: TcpStream,
    /// Where the peer listens, if that is known.
    pub listener: Option<SocketAddr>,
    /// The start of an incoming prefix.
    prefix: [u8; PREFIX],
    prefix_filled: usize,
    /// The bytes still to come of the incoming payload.
    owed: usize,
}

/// The outcome of one read.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadResult {
    Nothing,
    /// Something came, and the socket holds no more bytes.
    Drained,
    /// Something came, and there may be more.
    Full,
    /// The peer closed the stream between frames.
    End,
}

impl Connection {
    pub fn new(stream: TcpStream, listener: Option<SocketAddr>) -> Self {
        Self { stream, listener, prefix: [0; PREFIX], prefix_filled: 0, owed: 0 }
    }

    /// Writes until the frame has gone (`true`) or the socket is full. The cursor counts bytes of the stream.
    #[inline]
    pub fn write<P: Payload + ?Sized>(
        &self,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
        scratch: &mut [u8],
    ) -> io::Result<bool> {
        let size = payload.size();
        let mut prefix = &mut scratch[..PREFIX];
        header.0.into_iter().chain([size as u64]).for_each(|word| prefix.put_u64_le(word));
        prefix.fill(0);
        while cursor.0 < PREFIX + size {
            let (start, offset) = (cursor.0.min(PREFIX), cursor.0.saturating_sub(PREFIX));
            let (attempted, outcome) = match payload.contiguous() {
                Some(bytes) if size > COPY_LIMIT => (
                    PREFIX + size - cursor.0,
                    socket::send_both(&self.stream, &scratch[start..PREFIX], &bytes[offset..]),
                ),
                _ => {
                    let end = scratch.len().min(PREFIX + size - offset);
                    if end > PREFIX {
                        payload.copy_to(offset, &mut scratch[PREFIX..end]);
                    }
                    (end - start, socket::send(&self.stream, &scratch[start..end]))
                }
            };
            let written = match outcome {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
                outcome => outcome?,
            };
            cursor.0 += written;
            if written < attempted {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads once, and gives the sink all that came.
    #[inline]
    pub fn read(&mut self, peer: Peer, sink: &mut impl Sink, scratch: &mut [u8]) -> io::Result<ReadResult> {
        let recv_buffer = if self.owed >= MIN_RECV_BUFFER { sink.recv_buffer(peer) } else { None };
        let (is_direct, room, outcome) = match recv_buffer {
            Some(place) if place.len() >= MIN_RECV_BUFFER => {
                (true, place.len(), SockRef::from(&self.stream).recv(place))
            }
            _ => {
                let room = self.owed.saturating_add(LOOK_AHEAD).min(SCRATCH);
                (false, room, self.stream.read(&mut scratch[..room]))
            }
        };
        let count = match outcome {
            Ok(0) if self.owed == 0 && self.prefix_filled == 0 => return Ok(ReadResult::End),
            Ok(0) => {
                let cause = "it closed the connection in the middle of a message";
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(ReadResult::Nothing),
            outcome => outcome?,
        };
        if is_direct {
            self.owed -= count;
            // SAFETY: the kernel has filled that many bytes.
            unsafe { sink.commit(peer, count) };
        } else {
            self.deliver(peer, &scratch[..count], sink)?;
        }
        Ok(if count < room { ReadResult::Drained } else { ReadResult::Full })
    }

    #[inline]
    fn deliver(&mut self, peer: Peer, mut bytes: &[u8], sink: &mut impl Sink) -> io::Result<()> {
        if self.owed > 0 {
            sink.more(peer, self.take_payload(&mut bytes));
        }
        while !bytes.is_empty() {
            let count = bytes.len().min(PREFIX - self.prefix_filled);
            bytes.copy_to_slice(&mut self.prefix[self.prefix_filled..][..count]);
            self.prefix_filled = (self.prefix_filled + count) % PREFIX;
            if self.prefix_filled == 0 {
                let mut prefix = &self.prefix[..];
                let header = Header(std::array::from_fn(|_| prefix.get_u64_le()));
                let size = isize::try_from(prefix.get_u64_le()).map_err(|_| {
                    io::Error::new(io::ErrorKind::InvalidData, "it sent an impossible length")
                })?;
                self.owed = size as usize;
                sink.begin(peer, header, size as usize, self.take_payload(&mut bytes));
            }
        }
        Ok(())
    }

    /// Splits off the bytes that belong to the incoming payload.
    fn take_payload<'a>(&mut self, bytes: &mut &'a [u8]) -> &'a [u8] {
        let payload;
        (payload, *bytes) = bytes.split_at(bytes.len().min(self.owed));
        self.owed -= payload.len();
        payload
    }
}
