//! What the fuzzer in `fuzz/` checks.

use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bytes::Buf;
use lull_transport::{Header, Peer, Sink};
use mio::net::TcpStream;

use crate::business_card;
use crate::connection::{Connection, ReadResult, SCRATCH};
use crate::handshake::{Exchange, Kind};
use crate::identity::Identity;

/// Less than a socket holds.
const MAX_INPUT: usize = 64 << 10;

/// Each frame's header, its size, and as much of its payload as has come.
#[derive(Default)]
struct Frames {
    all: Vec<(Header, usize, Vec<u8>)>,
    recv_buffer: Vec<MaybeUninit<u8>>,
}

impl Sink for Frames {
    fn begin(&mut self, _: Peer, header: Header, size: usize, first: &[u8]) {
        self.all.push((header, size, first.into()));
    }

    fn more(&mut self, _: Peer, bytes: &[u8]) {
        self.all.last_mut().unwrap().2.extend(bytes);
    }

    fn recv_buffer(&mut self, _: Peer) -> Option<&mut [MaybeUninit<u8>]> {
        let (header, size, payload) = self.all.last().unwrap();
        self.recv_buffer
            .resize((size - payload.len()).min(header.0[0] as u16 as usize), MaybeUninit::uninit());
        Some(&mut self.recv_buffer[..]).filter(|recv_buffer| !recv_buffer.is_empty())
    }

    unsafe fn commit(&mut self, _: Peer, count: usize) {
        // SAFETY: the caller has filled them.
        let bytes = self.recv_buffer[..count].iter().map(|byte| unsafe { byte.assume_init() });
        self.all.last_mut().unwrap().2.extend(bytes);
    }
}

/// The bytes as a stranger's greeting, as a business card, and as frames that arrive in pieces.
pub fn stream(bytes: &[u8]) {
    let Some((&piece, bytes)) = bytes[..bytes.len().min(MAX_INPUT)].split_first() else { return };
    let _ = business_card::read(&String::from_utf8_lossy(bytes), &[]);

    let (mut stranger, stream) = socket_pair();
    stranger.write_all(bytes).unwrap();
    let identity = Identity::new(0, 4, [7; 32], Duration::MAX);
    assert!(!matches!(Exchange::new(stream).receive(&identity, &[Kind::Hello], None), Ok(Some(_))));

    assert_eq!(read_in_pieces(bytes, 1 + usize::from(piece).pow(2)), read_plainly(bytes));
}

/// Only reading and writing are asked of it, which a local socket does as well.
fn socket_pair() -> (UnixStream, TcpStream) {
    let (far, near) = UnixStream::pair().unwrap();
    near.set_nonblocking(true).unwrap();
    (far, OwnedFd::from(near).into())
}

fn read_in_pieces(bytes: &[u8], piece: usize) -> Vec<(Header, usize, Vec<u8>)> {
    let (mut peer, stream) = socket_pair();
    let (mut connection, mut frames, mut scratch) =
        (Connection::new(stream, None), Frames::default(), vec![0; SCRATCH]);
    for piece in bytes.chunks(piece) {
        peer.write_all(piece).unwrap();
        loop {
            match connection.read(1, &mut frames, &mut scratch) {
                Ok(ReadResult::Full) => {}
                Ok(_) => break,
                Err(_) => return frames.all,
            }
        }
    }
    frames.all
}

fn read_plainly(mut bytes: &[u8]) -> Vec<(Header, usize, Vec<u8>)> {
    let mut frames = Vec::new();
    while bytes.len() >= 64 {
        let header = Header([(); 3].map(|()| bytes.get_u64_le()));
        let Ok(size) = usize::try_from(bytes.get_i64_le()) else { break };
        bytes.advance(32);
        frames.push((header, size, bytes.copy_to_bytes(size.min(bytes.len())).to_vec()));
    }
    frames
}

#[test]
fn the_samples_pass() {
    let frame =
        |size: u64| [&[90; 24][..], &size.to_le_bytes(), &[0; 32], &vec![1; size as u16 as usize]].concat();
    let frames = [frame(0), frame(5), frame(30_000), frame(1 << 63), frame(1)].concat();
    assert_eq!(read_plainly(&frames).len(), 3);
    [3, 90, 255].into_iter().for_each(|piece| stream(&[&[piece], &frames[..]].concat()));
}
