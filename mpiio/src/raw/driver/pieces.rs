//! Reading and writing lists of pieces, several at a time where each takes a round trip.

#![forbid(unsafe_code)]

use std::mem::MaybeUninit;
use std::{io, thread};

use lull_core::Result;
use lull_transport::valgrind::with_padding;
use parking_lot::Mutex;

use super::uninit::write_all_at;
use super::{Cache, Driver, ReadBuf, System, failure, mapped};
use crate::raw::{pooled_scratch, threads};

/// How many requests a rank keeps in flight to a server.
const IN_FLIGHT: usize = 8;
/// The most that is read at once in order to pick pieces out of it.
const MAX_SIEVE: u64 = 2 << 20;
/// The same where requests are cheap, so that the bytes are still in the processor's cache when they are picked.
const MAX_LOCAL_SIEVE: u64 = 256 << 10;

/// The sieve's bytes lie within cache lines as the file's do. On AMD's Zen 3 the kernel's copy takes five times as long if
/// they lie a little further, as in a large block from `malloc`.
const LINE: usize = 64;

/// How often a read is repeated that ends before the file does.
const MAX_SHORT_READS: usize = 100;

/// `len` bytes at `offset` in the file and at index `at` in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub offset: u64,
    pub at: usize,
    pub len: usize,
}

impl Piece {
    pub fn end(&self) -> u64 {
        self.offset + self.len as u64
    }
}

impl Driver {
    /// The widest hole that is cheaper to read than to skip with another request.
    pub fn cheap_hole(&self) -> usize {
        if self.is_remote { 128 << 10 } else { 4 << 10 }
    }

    /// Writes exactly these bytes.
    pub fn write(&self, pieces: &[Piece], memory: &[MaybeUninit<u8>]) -> Result<()> {
        let Some(end) = pieces.iter().map(Piece::end).max() else { return Ok(()) };
        self.prepare_change(end)
            .map_err(|cause| failure(format_args!("write up to offset {end} of"), &self.path, &cause))?;
        if self.writes_pages() {
            self.refresh()?;
        }
        let write = |piece: &Piece| self.write_piece(piece, memory);
        let Some(mapped) = &self.mapped else {
            let written = self.in_flight(pieces.iter(), write);
            let flush = |cache: &Cache| self.named("write", cache.flush(&self.file));
            return written.and(self.cache.as_ref().map_or(Ok(()), flush));
        };
        mapped::groups(pieces).try_for_each(|group| match group {
            [others @ .., last] if group.len() >= mapped::MIN_PIECES => {
                // This makes the file long enough and, unlike setting its size, can never make it shorter.
                write(last)?;
                others[mapped.write(&self.file, others, memory)..].iter().try_for_each(write)
            }
            _ => group.iter().try_for_each(write),
        })
    }

    fn write_piece(&self, piece: &Piece, memory: &[MaybeUninit<u8>]) -> Result<()> {
        let bytes = &memory[piece.at..][..piece.len];
        let write = || with_padding(bytes, || write_all_at(&self.file, bytes, piece.offset));
        self.cache.as_ref().map_or_else(write, |cache| cache.attempt(&self.file, write)).map_err(|cause| {
            failure(
                format_args!("write {} bytes at offset {} of", piece.len, piece.offset),
                &self.path,
                &cause,
            )
        })
    }

    /// Reads pieces that ascend in memory, and reads over holes of up to `hole` bytes between them. Says where
    /// the file ends, or `u64::MAX` if no piece reached there. Memory for bytes past the end is left alone.
    pub fn read(&self, pieces: &[Piece], mut memory: ReadBuf<'_>, hole: usize) -> Result<u64> {
        if self.cache.as_ref().is_some_and(|cache| cache.is_bypassed) {
            self.refresh()?;
        }
        if let [piece] = pieces {
            let _before = memory.split_off(piece.at);
            return self.read_group(pieces, memory.split_off(piece.len));
        }
        let (mut groups, most) = (
            Vec::new(),
            if self.system == System::Local && !self.is_nfs { MAX_LOCAL_SIEVE } else { MAX_SIEVE },
        );
        let (mut rest, mut memory_at) = (pieces, 0);
        while let Some(first) = rest.first() {
            let is_near = |pair: &&[Piece]| {
                (pair[0].end()..=pair[0].end() + hole as u64).contains(&pair[1].offset)
                    && pair[1].end() - first.offset <= most
            };
            let (group, later) = rest.split_at(1 + rest.windows(2).take_while(is_near).count());
            let last = group[group.len() - 1];
            let _between = memory.split_off(first.at - memory_at);
            (rest, memory_at) = (later, last.at + last.len);
            groups.push((group, memory.split_off(memory_at - first.at)));
        }
        let end = Mutex::new(u64::MAX);
        self.in_flight(groups.into_iter(), |(group, memory)| {
            let found = self.read_group(group, memory)?;
            let mut end = end.lock();
            *end = found.min(*end);
            Ok(())
        })?;
        Ok(*end.lock())
    }

    /// One request for all of `group`, whose memory starts with its first piece.
    fn read_group(&self, group: &[Piece], mut memory: ReadBuf<'_>) -> Result<u64> {
        let (first, len) = (group[0], (group[group.len() - 1].end() - group[0].offset) as usize);
        let read = |into: ReadBuf<'_>| {
            self.read_at(first.offset, into).map_err(|cause| {
                failure(format_args!("read {len} bytes at offset {} of", first.offset), &self.path, &cause)
            })
        };
        // NFS 3 pads a reply that the end of the file cuts short, and a direct read puts the padding in memory. So
        // a short request goes through the sieve, and a long one asks only for what is there.
        let done = if group.len() == 1 && !self.is_nfs {
            read(memory)?
        } else if len as u64 > MAX_SIEVE {
            let present = self.size()?.saturating_sub(first.offset).min(len as u64);
            read(memory.split_off(present as usize))?
        } else {
            let mut room = pooled_scratch(len + LINE)?;
            let skew = (first.offset as usize).wrapping_sub(room.as_ptr().addr()) % LINE;
            let sieve = &mut room[skew..][..len];
            let done = read(ReadBuf::new(sieve))?;
            for piece in group {
                let start = done.min((piece.offset - first.offset) as usize);
                let bytes = &sieve[start..done.min(start + piece.len)];
                memory.store(piece.at - first.at, bytes);
            }
            done
        };
        Ok(if done < len { first.offset + done as u64 } else { u64::MAX })
    }

    /// Fills `into` unless the file ends first, and says how much it read.
    fn read_at(&self, offset: u64, mut into: ReadBuf<'_>) -> io::Result<usize> {
        let Some(cache) = &self.cache else { return into.fill_from(&self.file, offset) };
        for _ in 0..MAX_SHORT_READS {
            let read = || into.fill_from(cache.reader().as_deref().unwrap_or(&self.file), offset);
            let done = cache.attempt(&self.file, read)?;
            // The kernel stops at the size that it knows, and ignores the server's while a neighbour writes.
            if done == into.len() || cache.refresh(&self.file)?.stx_size <= offset + done as u64 {
                return Ok(done);
            }
        }
        Err(io::Error::other("its data keeps ending before its size does"))
    }

    /// Does the jobs, and starts no more once one has failed.
    fn in_flight<J>(
        &self,
        mut jobs: impl ExactSizeIterator<Item = J> + Send,
        work: impl Fn(J) -> Result<()> + Sync,
    ) -> Result<()> {
        let lanes = if self.is_remote { jobs.len().min(IN_FLIGHT) } else { 1 };
        if lanes <= 1 {
            return jobs.try_for_each(work);
        }
        let remaining = Mutex::new(Ok(jobs));
        let next = || remaining.lock().as_mut().ok()?.next();
        let lane = || {
            if let Err(error) = std::iter::from_fn(next).try_for_each(&work) {
                *remaining.lock() = Err(error);
            }
        };
        thread::scope(|scope| {
            for _ in 1..lanes {
                // A lane that cannot start leaves its share to the others.
                let _ = threads::spawn_scoped(scope, lane);
            }
            lane();
        });
        remaining.lock().as_ref().map(drop).map_err(Clone::clone)
    }
}
