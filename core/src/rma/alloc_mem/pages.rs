//! Ranges of pages: sets of them, and copying them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::ptr::with_exposed_provenance;

use lull_shm_transport::page_size;
use lull_transport::above_stdio;

/// The whole pages that hold these bytes.
pub fn pages_of(bytes: Range<usize>) -> Range<usize> {
    bytes.start - bytes.start % page_size()..bytes.end.next_multiple_of(page_size())
}

/// Cuts a range into pieces of at most `len`.
pub fn steps(Range { start, end }: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    (start..end).step_by(len).map(move |at| at..end.min(at + len))
}

/// Those of some private, anonymous pages that are in memory or swapped out. The others hold zeroes.
pub fn touched(pages: Range<usize>) -> Option<Vec<Range<usize>>> {
    const IS_PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
    let (page, map) = (page_size(), above_stdio(|| File::open("/proc/self/pagemap")).ok()?);
    let read = |address: usize, entries: &mut [u64]| {
        map.read_exact_at(bytemuck::cast_slice_mut(entries), (address / page * size_of::<u64>()) as u64).ok()
    };
    let is_touched = |entry: &u64| entry & IS_PRESENT_OR_SWAPPED != 0;
    let (mut entries, mut own) = (vec![0; pages.len() / page], [0]);
    read(pages.start, &mut entries)?;
    // An emulator's map may say nothing true, not even of the stack.
    read(own.as_ptr().addr(), &mut own).filter(|()| is_touched(&own[0]))?;
    let (mut touched, mut end) = (Vec::new(), pages.start);
    for run in entries.chunk_by(|one, next| is_touched(one) == is_touched(next)) {
        end += run.len() * page;
        touched.extend(is_touched(&run[0]).then_some(end - run.len() * page..end));
    }
    Some(touched)
}

/// The parts of `ranges`, which are in order, that lie within `bounds`.
pub fn within(ranges: &[Range<usize>], bounds: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let later = &ranges[ranges.partition_point(|range| range.end <= bounds.start)..];
    let clipped = later.iter().map(move |range| range.start.max(bounds.start)..range.end.min(bounds.end));
    clipped.take_while(|range| !range.is_empty())
}

/// Copies pages over zeroes. Those that hold only zeroes are left out, and so take no memory.
///
/// # Safety
/// The pages are readable, and as many others from `to` on are writable.
pub unsafe fn copy_sparsely(pages: Range<usize>, to: *mut u8) {
    static ZEROES: [u8; 4096] = [0; _];
    for step in steps(pages.clone(), ZEROES.len()) {
        let from = with_exposed_provenance::<u8>(step.start);
        // SAFETY: the caller's promise.
        unsafe {
            if libc::memcmp(from.cast(), ZEROES.as_ptr().cast(), step.len()) != 0 {
                from.copy_to_nonoverlapping(to.add(step.start - pages.start), step.len());
            }
        }
    }
}

/// Addresses, as ranges in order that neither touch nor are empty.
#[derive(Clone, Default)]
pub struct PageSet(Vec<Range<usize>>);

impl PageSet {
    pub fn insert(&mut self, pages: Range<usize>) {
        self.0.insert(self.0.partition_point(|other| other.start < pages.start), pages);
        self.0.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
    }

    pub fn remove(&mut self, pages: &Range<usize>) {
        let rest =
            |old: Range<usize>| [old.start..old.end.min(pages.start), old.start.max(pages.end)..old.end];
        self.0 = self.0.drain(..).flat_map(rest).filter(|part| !part.is_empty()).collect();
    }

    /// Those of `pages` that it lacks.
    pub fn gaps(&self, pages: Range<usize>) -> Self {
        let mut gaps = Self(vec![pages]);
        self.0.iter().for_each(|pages| gaps.remove(pages));
        gaps
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_joins_and_splits_its_ranges() {
        let listed = |set: &PageSet| set.ranges().collect::<Vec<_>>();
        let mut set = PageSet::default();
        [8..9, 1..3, 3..6, 2..4, 12..14].into_iter().for_each(|pages| set.insert(pages));
        assert_eq!(listed(&set), [1..6, 8..9, 12..14]);
        assert_eq!(listed(&set.gaps(0..13)), [0..1, 6..8, 9..12]);
        [2..3, 5..13].iter().for_each(|pages| set.remove(pages));
        assert_eq!(listed(&set), [1..2, 3..5, 13..14]);
    }
}
