//! The cuts that a thread has freed last, which it takes again without the heap's lock.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{CLASSES, release};

/// How many a thread keeps of each size.
const MOST_KEPT: usize = 4;
/// No page is smaller, so so many aligned bytes lie within one slab or outside all.
const GRANULE: usize = 4096;

/// Some granules of slabs, each plus its class. Only the holder of the heap's lock writes them, and a slab's are erased
/// before `malloc` has it back. So whoever owns an address finds the truth about it, or nothing.
static KNOWN: [AtomicUsize; 512] = [const { AtomicUsize::new(0) }; 512];

thread_local! {
    static SPARE: Spare = const { Spare([const { (Cell::new(0), [const { Cell::new(0) }; MOST_KEPT]) }; CLASSES]) };
}

/// For each class, the height of a stack and the addresses on it.
struct Spare([(Cell<usize>, [Cell<usize>; MOST_KEPT]); CLASSES]);

impl Drop for Spare {
    fn drop(&mut self) {
        let cuts = self.0.iter().flat_map(|(height, cuts)| &cuts[..height.get()]);
        // SAFETY: the program has freed each, and nobody has taken it again.
        cuts.for_each(|cut| unsafe { release(cut.get()) });
    }
}

#[inline]
fn entry(address: usize) -> &'static AtomicUsize {
    &KNOWN[address / GRANULE % KNOWN.len()]
}

/// Notes the class of a cut. The caller holds the heap's lock.
pub fn note(address: usize, class: usize) {
    entry(address).store(address - address % GRANULE + class, Relaxed);
}

/// Erases what is known of a slab. The caller holds the heap's lock.
pub fn forget(slab: Range<usize>) {
    slab.step_by(GRANULE).for_each(|address| entry(address).store(0, Relaxed));
}

#[inline]
pub fn take(class: usize) -> Option<usize> {
    let pop = |spare: &Spare| {
        let (height, cuts) = &spare.0[class];
        height.set(height.get().checked_sub(1)?);
        Some(cuts[height.get()].get())
    };
    SPARE.try_with(pop).ok()?
}

/// Says whether the address is known as a cut, and this thread had room for it.
#[inline]
pub fn keep(address: usize) -> bool {
    let class = entry(address).load(Relaxed) ^ (address - address % GRANULE);
    let push = |spare: &Spare| {
        let (height, cuts) = &spare.0[class];
        cuts.get(height.get())
            .map(|place| place.set(address))
            .inspect(|()| height.set(height.get() + 1))
            .is_some()
    };
    (1..CLASSES).contains(&class) && SPARE.try_with(push) == Ok(true)
}
