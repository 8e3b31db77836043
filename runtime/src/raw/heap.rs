//! Memory that the other ranks of the host can map, so that a window over it is reached by loads and stores.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lull_shm_transport::{Annex, Reservation};
use memmap2::MmapRaw;

use super::Runtime;
use super::room::check_room;

/// No page is smaller.
pub(super) const PAGE: usize = 4096;
const SMALLEST: usize = 64;
/// Allocations up to this size are cut from slabs, each for one power of two.
const LARGEST_CUT: usize = 16 << 10;
const SLAB: usize = 64 << 10;
const CLASSES: usize = LARGEST_CUT.ilog2() as usize + 1;
/// Fresh pages are slow to come by, so freed blocks wait for reuse up to this number and total size.
const SPARES: (usize, usize) = (8, 32 << 20);

static HEAP: Mutex<Heap> =
    Mutex::new(Heap { blocks: BTreeMap::new(), cuts: [const { Vec::new() }; CLASSES], spares: Vec::new() });

struct Heap {
    /// By their address.
    blocks: BTreeMap<usize, Block>,
    /// The addresses of free cuts, by the logarithm of their size.
    cuts: [Vec<usize>; CLASSES],
    spares: Vec<Block>,
}

struct Block {
    map: MmapRaw,
    reservation: Reservation,
    /// The class of its cuts, if it is a slab.
    class: Option<usize>,
}

fn heap() -> MutexGuard<'static, Heap> {
    HEAP.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Heap {
    fn add_block(&mut self, annex: &Annex, len: usize, class: Option<usize>) -> io::Result<usize> {
        let block = match self.spares.iter().rposition(|spare| spare.map.len() == len) {
            Some(at) => Block { class, ..self.spares.remove(at) },
            None => {
                check_room(len)?;
                let reservation = annex.reserve(len)?;
                annex.commit(reservation.offset(), len)?;
                Block { map: annex.map(reservation.offset(), len)?, reservation, class }
            }
        };
        let address = block.map.as_mut_ptr().expose_provenance();
        self.blocks.insert(address, block);
        Ok(address)
    }

    /// The block that holds `address`, and how far into it that is.
    fn find(&self, address: usize) -> Option<(&Block, usize)> {
        let (start, block) = self.blocks.range(..=address).next_back()?;
        (address - start < block.map.len()).then_some((block, address - start))
    }
}

/// The address of `size` shareable bytes. There is none if nobody could share them, or they cannot be had.
pub fn allocate(runtime: &Runtime, size: usize, alignment: usize) -> Option<usize> {
    let annex = Some(runtime.annex()).filter(|annex| annex.ranks() > 1 && alignment <= PAGE)?;
    let mut heap = heap();
    if size > LARGEST_CUT {
        return heap.add_block(&annex, size.checked_next_multiple_of(PAGE)?, None).ok();
    }
    let class = size.max(alignment).max(SMALLEST).next_power_of_two().ilog2() as usize;
    if heap.cuts[class].is_empty() {
        let slab = heap.add_block(&annex, SLAB, Some(class)).ok()?;
        heap.cuts[class].extend((slab..slab + SLAB).step_by(1 << class).rev());
    }
    heap.cuts[class].pop()
}

/// Frees what [`allocate`] gave, and says whether the address came from there.
///
/// # Safety
/// Nothing uses the memory any more.
pub unsafe fn free(address: usize) -> bool {
    let heap = &mut *heap();
    let Some((block, _)) = heap.find(address) else { return false };
    match block.class {
        Some(class) => heap.cuts[class].push(address),
        None => heap.spares.extend(heap.blocks.remove(&address).filter(|block| block.map.len() <= SPARES.1)),
    }
    let size = |spares: &[Block]| spares.iter().map(|spare| spare.map.len()).sum::<usize>();
    while heap.spares.len() > SPARES.0 || size(&heap.spares) > SPARES.1 {
        heap.spares.remove(0);
    }
    true
}

/// Where in the annex these bytes are, if they all came from [`allocate`].
pub(super) fn offset_of(address: usize, len: usize) -> Option<u64> {
    let heap = heap();
    let (block, into) = heap.find(address)?;
    (len <= block.map.len() - into).then(|| block.reservation.offset() + into as u64)
}
