//! The buffers that are registered once.
//!
//! Each operation has a cell, whose head is the context that the provider hands back. So a completion leads to its
//! cell by arithmetic, and a context that is not lull's is never followed.

use std::ffi::c_void;
use std::io;

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::fabric::Region;
use crate::libfabric::abi::CONTEXT_SIZE;

const IN_SLAB: usize = 32;

/// The right to use one buffer.
pub struct Cell(usize);

struct Slab {
    /// It ends before the memory does.
    region: Option<Region>,
    memory: MmapRaw,
}

/// A pool, which remembers an errand `E` for each cell that the provider has.
pub struct Cells<E> {
    size: usize,
    slabs: Vec<Slab>,
    free: Vec<Cell>,
    errands: Vec<Option<E>>,
}

impl<E> Cells<E> {
    /// An empty pool of cells that hold `size` bytes, a multiple of the cache line.
    pub fn new(size: usize) -> Self {
        Self { size, slabs: Vec::new(), free: Vec::new(), errands: Vec::new() }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    fn stride(&self) -> usize {
        CONTEXT_SIZE + self.size
    }

    /// Adds a slab, whose memory outlives the region that `register` may give.
    pub fn grow(&mut self, register: impl FnOnce(*mut [u8]) -> io::Result<Option<Region>>) -> io::Result<()> {
        let memory = MmapRaw::from(MmapOptions::new().len(IN_SLAB * self.stride()).map_anon()?);
        memory.advise(Advice::DontFork)?;
        let region = register(std::ptr::slice_from_raw_parts_mut(memory.as_mut_ptr(), memory.len()))?;
        self.slabs.push(Slab { region, memory });
        self.free.extend((self.errands.len()..self.slabs.len() * IN_SLAB).rev().map(Cell));
        self.errands.resize_with(self.slabs.len() * IN_SLAB, || None);
        Ok(())
    }

    /// Gives the cell that was used last.
    #[inline]
    pub fn take(&mut self) -> Option<Cell> {
        self.free.pop()
    }

    #[inline]
    pub fn put_back(&mut self, cell: Cell) {
        self.free.push(cell);
    }

    #[inline]
    pub fn context(&self, cell: &Cell) -> *mut c_void {
        self.slabs[cell.0 / IN_SLAB].memory.as_mut_ptr().wrapping_add(cell.0 % IN_SLAB * self.stride()).cast()
    }

    #[inline]
    pub fn start(&self, cell: &Cell) -> *mut u8 {
        self.context(cell).cast::<u8>().wrapping_add(CONTEXT_SIZE)
    }

    #[inline]
    pub fn descriptor(&self, cell: &Cell) -> *mut c_void {
        Region::descriptor(self.slabs[cell.0 / IN_SLAB].region.as_ref())
    }

    #[inline]
    pub fn bytes(&self, cell: &Cell) -> &[u8] {
        // SAFETY: they lie in a mapping of the pool's, and the provider does not have the cell.
        unsafe { std::slice::from_raw_parts(self.start(cell), self.size) }
    }

    #[inline]
    pub fn bytes_mut(&mut self, cell: &Cell) -> &mut [u8] {
        // SAFETY: as above, and the pool is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.start(cell), self.size) }
    }

    /// Notes that the provider has the cell.
    #[inline]
    pub fn lend(&mut self, cell: Cell, errand: E) {
        self.errands[cell.0] = Some(errand);
    }

    /// Takes back the cell that has this context, if the provider had it.
    #[inline]
    pub fn reclaim(&mut self, context: usize) -> Option<(Cell, E)> {
        let stride = self.stride();
        let index = self.slabs.iter().enumerate().find_map(|(number, Slab { memory, .. })| {
            let offset = context.wrapping_sub(memory.as_ptr().addr());
            (offset < memory.len()).then(|| number * IN_SLAB + offset / stride)
        })?;
        Some((Cell(index), self.errands[index].take()?))
    }

    /// Every errand that is under way.
    pub fn errands(&self) -> impl Iterator<Item = &E> {
        self.errands.iter().flatten()
    }
}
