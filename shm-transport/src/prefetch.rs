//! Taking the cache lines for the next message back from the receiver, while there is nothing else to do.
//!
//! A sender must own a line before it can write it, and the receiver holds those that it has read. The guess is that
//! the next message is like the last. A wrong guess costs only idle time.

#![forbid(unsafe_code)]

use std::ops::Range;

use crate::layout::{SHORT_CELL, SHORT_MESSAGE};
use crate::processor::{LONG_COPY, LongCopy};

/// No more than this is prepared, since a longer message hides the delay by itself.
const MOST: usize = SHORT_MESSAGE;

/// The C library copies more than this with `rep movsb`.
const LONGEST_LOOP: usize = 2 << 10;

/// The bytes of one step, which is short so that an arrival is seen soon.
const STEP: usize = 1 << 10;

/// What remains to be prepared of the next message to one receiver.
#[derive(Default)]
pub struct Prefetch {
    pub receiver: usize,
    remaining: Range<usize>,
}

impl Prefetch {
    pub fn new(receiver: usize, size: usize) -> Self {
        let is_needless = match *LONG_COPY {
            LongCopy::Overwrites => size > LONGEST_LOOP,
            // A longer message gains nothing, and may take other cells than the last.
            LongCopy::FetchesAcrossChiplets => size > SHORT_CELL,
            LongCopy::Unknown => false,
        };
        Self { receiver, remaining: 0..if is_needless { 0 } else { size.min(MOST) } }
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.remaining.is_empty()
    }

    /// The size of the message, if no step has been taken.
    pub fn untouched(&self) -> Option<usize> {
        (self.remaining.start == 0).then_some(self.remaining.end)
    }

    /// The next bytes of the message. They lie within one cell.
    pub fn step(&mut self) -> Range<usize> {
        let start = self.remaining.start;
        self.remaining.start = self.remaining.end.min(start + STEP);
        start..self.remaining.start
    }
}
