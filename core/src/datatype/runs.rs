//! The contiguous runs of a datatype, for those who move its bytes by other means.

#![forbid(unsafe_code)]

use std::ops::Range;

use super::Datatype;
use super::dataloop::{Steps, Visitor};

/// `count` runs of `len` bytes. The first is at `offset`, and each starts `step` after the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Stride {
    pub offset: isize,
    pub len: usize,
    pub step: isize,
    pub count: usize,
}

pub(super) struct Report<F>(pub F);

impl<F: FnMut(Stride)> Visitor for Report<F> {
    fn run(&mut self, offset: isize, len: usize) {
        self.0(Stride { offset, len, step: 0, count: 1 });
    }

    fn strided(&mut self, offset: isize, len: usize, Steps { count, stride: step }: Steps) {
        match count {
            0 => {}
            _ if count == 1 || step == len as isize => self.run(offset, len * count),
            _ => self.0(Stride { offset, len, step, count }),
        }
    }
}

impl Datatype {
    /// Reports where the packed bytes `packed` of an endless array lie, in order. Runs may touch.
    ///
    /// The time taken follows the number of reports, not the position in the array.
    pub fn for_each_stride(&self, packed: Range<usize>, report: impl FnMut(Stride)) {
        if self.is_dense() && !packed.is_empty() {
            return Report(report).run(self.true_lb().wrapping_add_unsigned(packed.start), packed.len());
        }
        let layout = self.layout();
        layout.dataloop.walk_copies(0, layout.extent, packed.start, packed.len(), &mut Report(report));
    }

    /// Where the packed byte `position` of an endless array lies. The datatype must not be empty.
    pub fn offset_of(&self, position: usize) -> isize {
        let mut offset = 0;
        self.for_each_stride(position..position + 1, |stride| offset = stride.offset);
        offset
    }
}
