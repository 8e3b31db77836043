//! Further memory that the ranks of a host can share, beyond the end of their segment.
//!
//! Every rank already holds the segment's descriptor, so an offset is all that one must tell another. No offset is
//! used twice, and only pages that are committed or touched cost memory. Where `ulimit -f` keeps the file from growing, a region is a
//! System V segment of its own.

#![forbid(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use lull_transport::above_stdio;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{Whence, lseek};

use crate::memory::file_size_limit;
use crate::{Mapping, Segment, system_v};

/// Regions begin at multiples of this, which no page size exceeds.
const GRAIN: u64 = 64 << 10;
/// A signal undoes the step that it interrupts, so steps are short.
const STEP: u64 = 4 << 20;
/// Marks a key that holds the id of a System V segment. Any other is an offset in the file.
const SYSTEM_V: u64 = 1 << 63;

/// A byte of a region, as any rank of the host can name it.
#[derive(Clone, Copy)]
pub struct Location {
    /// Names the region. It is neither 0 nor `u64::MAX`.
    pub key: u64,
    /// From the start of the region.
    pub offset: usize,
}

impl Location {
    /// The byte that lies `distance` further on.
    pub fn after(self, distance: usize) -> Self {
        Self { offset: self.offset + distance, ..self }
    }

    /// Whether its key will never name another region.
    pub fn is_unique(self) -> bool {
        self.in_file().is_some()
    }

    fn in_file(self) -> Option<u64> {
        (self.key & SYSTEM_V == 0).then(|| self.key + self.offset as u64)
    }
}

/// One rank's access to its host's shared heap.
#[derive(Clone)]
pub struct SharedHeap(pub(crate) Arc<Segment>);

impl SharedHeap {
    /// The bytes of unexpected messages that the host's ranks hold beyond their backlogs. They keep it up to date.
    pub fn buffered(&self) -> &AtomicU64 {
        &self.0.control(0).buffered
    }

    /// Takes `len` bytes, at least one, that nobody else has. They hold no memory yet.
    pub fn reserve(&self, len: usize) -> io::Result<SharedRegion> {
        let first = (self.0.size() as u64).next_multiple_of(GRAIN);
        let is_file = self.0.memory().file().metadata()?.len() > 0;
        let room = if is_file { file_size_limit()?.saturating_sub(first) } else { 0 };
        let grains = (len as u64).checked_next_multiple_of(GRAIN).unwrap_or(u64::MAX);
        let grown = |used: u64| used.checked_add(grains).filter(|&end| end <= room);
        let (key, segment) = match self.0.control(0).heap_reserved.fetch_update(Relaxed, Relaxed, grown) {
            Ok(used) => (first + used, None),
            Err(_) => system_v::Segment::reserved(len).map(|it| (SYSTEM_V | it.id() as u64, Some(it)))?,
        };
        let region = SharedRegion {
            shared_heap: self.clone(),
            key,
            len,
            owner: std::process::id(),
            _segment: segment,
        };
        // This grows the file, which a rank with a lower limit could not.
        self.commit(region.start().after(len - 1), 1).map(|()| region)
    }

    /// Puts zeroed memory behind reserved bytes, so that touching them cannot fail.
    pub fn commit(&self, start: Location, len: usize) -> io::Result<()> {
        let Some(mut at) = start.in_file() else {
            return if len == 0 { Ok(()) } else { self.map(start, len)?.populate() };
        };
        let end = at + len as u64;
        while at < end {
            let step = STEP.min(end - at);
            match fallocate(self.0.memory().file(), FallocateFlags::empty(), at as _, step as _) {
                Ok(()) => at += step,
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// The offsets from `start`, below `len`, of the pages that may hold anything but zeroes. Reading any other page
    /// would put memory behind it.
    pub fn used(&self, start: Location, len: usize) -> Vec<Range<usize>> {
        let mut used = Vec::new();
        let seek = |offset: usize, whence| {
            let first = start.in_file().ok_or(Errno::EINVAL)?;
            let found = lseek(self.0.memory().file(), (first + offset as u64) as _, whence)?;
            Ok(((found as u64 - first) as usize).min(len))
        };
        let mut end = 0;
        while end < len {
            let data = match seek(end, Whence::SeekData) {
                Ok(data) if data < len => data,
                Ok(_) | Err(Errno::ENXIO) => break,
                Err(_) => end,
            };
            end = seek(data, Whence::SeekHole).ok().filter(|&hole| hole > data).unwrap_or(len);
            used.push(data..end);
        }
        used
    }

    /// Whether pages must be committed before they are touched. Otherwise they come as `malloc`'s do: only a kernel
    /// that never overcommits answers a first touch with `SIGBUS`.
    pub fn needs_commit() -> bool {
        static NEEDS: LazyLock<bool> = LazyLock::new(|| {
            let mode = above_stdio(|| std::fs::read("/proc/sys/vm/overcommit_memory"));
            !mode.is_ok_and(|mode| matches!(mode[..], [b'0' | b'1', ..]))
        });
        *NEEDS
    }

    /// Maps reserved bytes. See [`needs_commit`](Self::needs_commit) before touching them.
    pub fn map(&self, start: Location, len: usize) -> io::Result<Mapping> {
        match start.in_file() {
            Some(offset) => self.0.memory().map(offset, len),
            None => system_v::map(start.key as i32, start.offset as u64, len),
        }
    }

    /// Maps reserved bytes so that a store changes only a private copy of its page. System V memory has no such way.
    pub fn map_copy_on_write(&self, start: Location, len: usize) -> io::Result<Mapping> {
        let offset = start.in_file().ok_or(io::ErrorKind::Unsupported)?;
        Mapping::of_file(self.0.memory().file().as_fd(), libc::MAP_PRIVATE | libc::MAP_NORESERVE, offset, len)
    }
}

/// A range of a shared heap. Dropping it frees the range's memory for all ranks.
pub struct SharedRegion {
    shared_heap: SharedHeap,
    key: u64,
    len: usize,
    /// The process that made it, as opposed to its forks.
    owner: u32,
    _segment: Option<system_v::Segment>,
}

impl SharedRegion {
    /// Its first byte.
    pub fn start(&self) -> Location {
        Location { key: self.key, offset: 0 }
    }

    /// The shared heap that it is part of.
    pub fn shared_heap(&self) -> &SharedHeap {
        &self.shared_heap
    }

    /// Leaves its memory to whoever has mapped it.
    pub(crate) fn disown(mut self) {
        self.owner = 0;
    }

    /// Frees the memory of some of its pages for all ranks. If that fails, it is freed with the job.
    pub fn release(&self, offset: usize, len: usize) {
        if self.owner != std::process::id() {
            return;
        }
        let start = self.start().after(offset);
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        match start.in_file() {
            Some(at) => {
                let len = len.next_multiple_of(crate::page_size());
                _ = fallocate(self.shared_heap.0.memory().file(), punch, at as _, len as _);
            }
            None => _ = self.shared_heap.map(start, len).map(Mapping::discard),
        }
    }
}

impl Drop for SharedRegion {
    fn drop(&mut self) {
        self.release(0, self.len);
    }
}
