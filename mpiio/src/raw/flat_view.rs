//! The bytes of a file that a view shows: a filetype, repeated from a displacement on.

#![forbid(unsafe_code)]

use std::ops::Range;

use lull_core::Datatype;
use lull_core::datatype::Stride;
use lull_core::{Result, fail};

/// Maps *positions*, which count the view's own bytes, to offsets in the file.
#[derive(Clone)]
pub(super) struct FlatView {
    displacement: u64,
    tile: Datatype,
    /// Whether some byte appears twice in one tile.
    pub has_overlap: bool,
    /// Each is `usize::MAX` if the tiles form one endless run.
    shortest_run: usize,
    mean_run: usize,
}

impl FlatView {
    /// Checks the rules that MPI sets for the filetype or the etype, whichever `name` says it is.
    pub fn new(displacement: u64, tile: Datatype, name: &str) -> Result<Self> {
        if tile.true_lb() < 0 {
            fail!(Io, "the {name} has data at displacement {}, but none may be negative", tile.true_lb());
        }
        let (mut runs, mut shortest_run, mut has_overlap, mut descends) = (0, usize::MAX, false, false);
        let mut last = 0..0;
        tile.for_each_stride(0..tile.size(), |Stride { offset, len, step, count }| {
            descends |= offset < last.start || step < 0;
            has_overlap |= offset < last.end || count > 1 && step < len as isize;
            (runs, shortest_run) = (runs + count, shortest_run.min(len));
            let start = offset + (count - 1) as isize * step;
            last = start..start + len as isize;
        });
        if descends {
            fail!(Io, "the displacements of the {name} decrease, but must be in the order of the file");
        }
        let [shortest_run, mean_run] =
            if tile.is_dense() { [usize::MAX; 2] } else { [shortest_run, tile.size() / runs.max(1)] };
        Ok(Self { displacement, tile, has_overlap, shortest_run, mean_run })
    }

    /// The `len` bytes from `position` on, if the file can have them. An empty filetype shows no bytes.
    pub fn access(&self, position: u128, len: usize) -> Result<Access> {
        let size = self.tile.size();
        if len == 0 || size == 0 {
            return Ok(Access { flat_view: self.clone(), positions: 0..0 });
        }
        let end = position + len as u128;
        let fits = |position: u128| {
            let origin =
                self.displacement as i128 + (position as usize / size) as i128 * self.tile.extent() as i128;
            let low = origin + self.tile.true_lb() as i128;
            low >= 0 && low + self.tile.true_extent() as i128 <= isize::MAX as i128
        };
        if end > isize::MAX as u128 || !fits(position) || !fits(end - 1) {
            fail!(
                Arg,
                "{len} bytes from byte {position} of the view lie outside the offsets that a file can have"
            );
        }
        Ok(Access { flat_view: self.clone(), positions: position as usize..end as usize })
    }

    fn offset(&self, position: usize) -> u64 {
        self.displacement.wrapping_add_signed(self.tile.offset_of(position) as i64)
    }

    /// The offset in the file of the byte at `position`.
    pub fn checked_offset(&self, position: u128) -> Result<u64> {
        let access = self.access(position, 1)?;
        Ok(if access.is_empty() { self.displacement } else { self.offset(access.positions.start) })
    }

    /// How many of the view's bytes lie within a file of `size` bytes.
    pub fn positions_within(&self, size: u64) -> usize {
        let tiles = size.saturating_sub(self.displacement) / self.tile.extent().max(1) as u64 + 1;
        self.first_at(0..(tiles as usize).saturating_mul(self.tile.size()), size)
    }

    /// The first of `positions` that lies at or past `offset`, or else their end.
    fn first_at(&self, mut positions: Range<usize>, offset: u64) -> usize {
        while !positions.is_empty() {
            let middle = positions.start.midpoint(positions.end - 1);
            if self.offset(middle) < offset {
                positions.start = middle + 1;
            } else {
                positions.end = middle;
            }
        }
        positions.start
    }
}

/// Consecutive bytes of a view, all at valid offsets. Its methods count them from zero.
#[derive(Clone)]
pub(super) struct Access {
    flat_view: FlatView,
    positions: Range<usize>,
}

impl Access {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Whether each byte lies past the one before.
    pub fn is_ascending(&self) -> bool {
        let FlatView { tile, has_overlap, .. } = &self.flat_view;
        let tile_of = |position| position / tile.size();
        self.is_empty()
            || !has_overlap
                && (tile.extent() >= tile.true_extent()
                    || tile_of(self.positions.start) == tile_of(self.positions.end - 1))
    }

    /// Offsets that include all the bytes.
    pub fn span(&self) -> Range<u64> {
        if self.is_empty() {
            return 0..0;
        }
        if self.is_ascending() {
            return self.offset(0)..self.offset(self.len() - 1) + 1;
        }
        let size = self.flat_view.tile.size();
        let tiles =
            [self.positions.start, self.positions.end - 1].map(|at| self.flat_view.offset(at / size * size));
        tiles[0].min(tiles[1])..tiles[0].max(tiles[1]) + self.flat_view.tile.true_extent() as u64
    }

    /// The offset of one byte.
    pub fn offset(&self, byte: usize) -> u64 {
        self.flat_view.offset(self.positions.start + byte)
    }

    /// How many bytes lie before `offset`, if they ascend.
    pub fn bytes_before(&self, offset: u64) -> usize {
        self.flat_view.first_at(self.positions.clone(), offset) - self.positions.start
    }

    /// No run is shorter, except the first and the last.
    pub fn shortest_run(&self) -> usize {
        self.flat_view.shortest_run
    }

    /// The usual length of a run.
    pub fn mean_run(&self) -> usize {
        self.flat_view.mean_run.min(self.len())
    }

    /// Reports where `bytes` lie, by offsets in the file.
    pub fn for_each_stride(&self, bytes: Range<usize>, mut report: impl FnMut(Stride)) {
        let FlatView { displacement, tile, .. } = &self.flat_view;
        tile.for_each_stride(
            self.positions.start + bytes.start..self.positions.start + bytes.end,
            |stride| {
                report(Stride { offset: stride.offset + *displacement as isize, ..stride });
            },
        );
    }

    /// Reports each run of `bytes` by its offset and length.
    pub fn for_each_run(&self, bytes: Range<usize>, mut report: impl FnMut(u64, usize)) {
        self.for_each_stride(bytes, |Stride { offset, len, step, count }| {
            (0..count as isize).for_each(|index| report((offset + index * step) as u64, len));
        });
    }
}
