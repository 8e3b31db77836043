//! The mapping that the ranks of a host share.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use crossbeam_utils::CachePadded;

use crate::coll_area::{Blocks, CollSlot, Departures};
use crate::doorbell::RankControl;
use crate::layout::{ARENA, COLL_SLOTS, DataLayout, LINE, MAX_RANKS};
use crate::ring::Ring;
use crate::sys::{DoorbellSocket, prefetch_for_writing};
use crate::{Mapping, SharedMemory, numa};

const PAGE: usize = 4096;

/// So many cores are told apart.
const CORES: usize = 1024;

/// Sparse, unnamed memory for all the rings of a host: control blocks, collective areas, rings, and then data.
///
/// It has no name in any file system, and the kernel frees it when the last rank has gone.
pub struct Segment {
    map: Mapping,
    memory: SharedMemory,
    ranks: usize,
    rings_at: usize,
    data_at: usize,
    /// A socket of this process from which peers' sockets can be rung.
    pub(crate) ringer: OnceLock<DoorbellSocket>,
}

impl Segment {
    /// What `/proc` calls its memory.
    pub const LABEL: &str = "lull";

    /// Makes a segment for this many ranks.
    pub fn create(ranks: usize) -> io::Result<Self> {
        Self::open(SharedMemory::create(Self::LABEL, Self::size_for(ranks)?)?, ranks)
    }

    pub(crate) fn size_for(ranks: usize) -> io::Result<usize> {
        Self::offsets(ranks).map(|(.., size)| size)
    }

    /// Maps the segment that another rank created.
    pub(crate) fn open(memory: SharedMemory, ranks: usize) -> io::Result<Self> {
        let (rings_at, data_at, size) = Self::offsets(ranks)?;
        let map = memory.map(0, size).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput => {
                io::Error::other("the ranks disagree about its size; build them with one version of lull")
            }
            io::ErrorKind::OutOfMemory => io::Error::other(format!(
                "{ranks} ranks need {size} bytes of addresses: {error}; raise `ulimit -v`"
            )),
            _ => error,
        })?;
        // A core dump would otherwise make the kernel allocate every page of every pair.
        map.omit_from_dumps()?;
        Ok(Self { map, memory, ranks, rings_at, data_at, ringer: OnceLock::new() })
    }

    fn offsets(ranks: usize) -> io::Result<(usize, usize, usize)> {
        if !(1..=MAX_RANKS).contains(&ranks) {
            return Err(io::Error::other(format!("a host can hold 1 to {MAX_RANKS} ranks, not {ranks}")));
        }
        let rings_at = Self::blocks_at(ranks) + ranks * COLL_SLOTS * size_of::<Blocks>();
        let data_at = (rings_at + ranks * ranks * size_of::<Ring>()).next_multiple_of(PAGE);
        Ok((rings_at, data_at, data_at + DataLayout { ranks }.size()))
    }

    fn turns_at(ranks: usize) -> usize {
        ranks * (size_of::<RankControl>() + size_of::<Departures>())
    }

    fn coll_slots_at(ranks: usize) -> usize {
        (Self::turns_at(ranks) + CORES * size_of::<CachePadded<AtomicU64>>()).next_multiple_of(PAGE)
    }

    fn blocks_at(ranks: usize) -> usize {
        (Self::coll_slots_at(ranks) + ranks * COLL_SLOTS * size_of::<CollSlot>()).next_multiple_of(PAGE)
    }

    pub(crate) fn memory(&self) -> &SharedMemory {
        &self.memory
    }

    pub(crate) fn size(&self) -> usize {
        self.map.size()
    }

    /// How many ranks it has room for.
    #[inline]
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    #[inline]
    pub(crate) fn control(&self, rank: usize) -> &RankControl {
        assert!(rank < self.ranks);
        // SAFETY: the control blocks start the mapping, and consist of atomics for which zero is valid.
        unsafe { &*self.map.as_ptr().cast::<RankControl>().add(rank) }
    }

    pub(crate) fn departures(&self, rank: usize) -> &Departures {
        const { assert!(align_of::<RankControl>() >= align_of::<Departures>()) };
        assert!(rank < self.ranks);
        // SAFETY: they follow the control blocks, and consist of atomics for which zero is valid.
        unsafe { &*self.map.as_ptr().cast::<RankControl>().add(self.ranks).cast::<Departures>().add(rank) }
    }

    /// The nanoseconds for which ranks have had this core.
    pub(crate) fn turns_on(&self, core: u32) -> &AtomicU64 {
        const { assert!(align_of::<Departures>() >= align_of::<CachePadded<AtomicU64>>()) };
        // SAFETY: there is a count for each of so many cores after the departures, and zero is valid.
        unsafe {
            let counts = self.map.as_ptr().add(Self::turns_at(self.ranks)).cast::<CachePadded<AtomicU64>>();
            &*counts.add(core as usize % CORES)
        }
    }

    /// The ranks' first collective slots lie together, so that a few page tables serve most programs.
    pub(crate) fn coll_slot(&self, rank: usize, index: usize) -> (&CollSlot, &Blocks) {
        assert!(rank < self.ranks && index < COLL_SLOTS);
        let (start, place) = (self.map.as_ptr(), index * self.ranks + rank);
        // SAFETY: both arrays are page-aligned, and consist of atomics and cells of bytes for which zero is valid.
        unsafe {
            (
                &*start.add(Self::coll_slots_at(self.ranks)).cast::<CollSlot>().add(place),
                &*start.add(Self::blocks_at(self.ranks)).cast::<Blocks>().add(place),
            )
        }
    }

    #[inline]
    pub(crate) fn ring(&self, sender: usize, receiver: usize) -> &Ring {
        assert!(sender < self.ranks && receiver < self.ranks);
        // SAFETY: `rings_at` is page-aligned and followed by ranks² rings, which consist of atomics and cells of
        // integers for which zero is valid.
        unsafe { &*self.map.as_ptr().add(self.rings_at).cast::<Ring>().add(receiver * self.ranks + sender) }
    }

    /// Has the rings and arenas that `receiver` reads lie on this NUMA node, but for pages that are in use already.
    pub fn place_inbound_on(&self, receiver: usize, node: usize) {
        let rings = std::ptr::from_ref(self.ring(0, receiver)).cast::<u8>().cast_mut();
        numa::prefer(std::ptr::slice_from_raw_parts_mut(rings, self.ranks * size_of::<Ring>()), node);
        numa::prefer(
            self.fragment(DataLayout { ranks: self.ranks }.arena(0, receiver), self.ranks * ARENA),
            node,
        );
    }

    #[inline]
    pub(crate) fn fragment(&self, offset: usize, length: usize) -> *mut [u8] {
        let size = self.map.size() - self.data_at;
        assert!(offset <= size && length <= size - offset, "a fragment lies outside the shared memory");
        std::ptr::slice_from_raw_parts_mut(self.map.as_ptr().wrapping_add(self.data_at + offset), length)
    }

    /// Asks for the cache lines of a fragment, without waiting for them.
    #[inline]
    pub(crate) fn prepare_to_write(&self, offset: usize, length: usize) {
        let start = self.fragment(offset, length).cast::<u8>();
        (0..length).step_by(LINE).for_each(|at| prefetch_for_writing(start.wrapping_add(at)));
    }

    /// # Safety
    /// The caller is the sender that the bytes belong to under rule 1.
    #[inline]
    pub(crate) unsafe fn write_fragment(&self, offset: usize, length: usize, write: impl FnOnce(&mut [u8])) {
        // SAFETY: the fragment is in bounds, and the caller has it to itself.
        write(unsafe { &mut *self.fragment(offset, length) });
    }

    /// # Safety
    /// The caller is the receiver that the bytes belong to under rule 2.
    #[inline]
    pub(crate) unsafe fn read_fragment(&self, offset: usize, length: usize, read: impl FnOnce(&[u8])) {
        // SAFETY: the fragment is in bounds, and nobody writes it meanwhile.
        read(unsafe { &*self.fragment(offset, length) });
    }
}
