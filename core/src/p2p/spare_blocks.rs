//! Memory for the data of unexpected messages.
//!
//! The C library gives the top of its heap back to the system as soon as a few long blocks are free. The next messages
//! would then spend longer in page faults than in being copied.

#![forbid(unsafe_code)]

use std::collections::VecDeque;

use super::message::EagerData;

/// The allocator keeps shorter blocks well enough.
const SHORTEST: usize = 4 << 10;

/// The bytes that a rank keeps in all.
const MOST_KEPT: usize = 1 << 20;

/// Empty blocks, of which the latest to come back is last.
#[derive(Default)]
pub(super) struct SpareBlocks {
    blocks: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl SpareBlocks {
    /// Room for `size` bytes. It has hardly more, since credit counts only those.
    #[inline]
    pub fn take(&mut self, size: usize) -> EagerData {
        let fits = |block: &Vec<u8>| (size..=size + size / 4).contains(&block.capacity());
        let place = if size < SHORTEST { None } else { self.blocks.iter().rposition(fits) };
        let Some(block) = place.and_then(|place| self.blocks.remove(place)) else {
            return EagerData::with_capacity(size);
        };
        self.bytes -= block.capacity();
        block.into()
    }

    #[inline]
    pub fn give_back(&mut self, data: EagerData) {
        if (SHORTEST..=MOST_KEPT).contains(&data.capacity()) {
            self.keep(data.into_vec());
        }
    }

    fn keep(&mut self, mut block: Vec<u8>) {
        block.clear();
        self.bytes += block.capacity();
        self.blocks.push_back(block);
        while self.bytes > MOST_KEPT {
            self.bytes -= self.blocks.pop_front().expect("the bytes are those of blocks").capacity();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_serves_again_empty_for_a_like_size() {
        let mut spare = SpareBlocks::default();
        let data = EagerData::from_slice(&[7; 10_000]);
        let address = data.as_ptr();
        spare.give_back(data);
        let [longer, shorter, like] = [10_001, 5000, 9000].map(|size| spare.take(size));
        assert_eq!([&longer, &shorter, &like].map(|it| it.as_ptr() == address), [false, false, true]);
        assert!(like.is_empty() && spare.bytes == 0);
    }

    #[test]
    fn only_so_much_is_kept() {
        let mut spare = SpareBlocks::default();
        for size in (1..300).map(|index| index * 5000) {
            spare.give_back(EagerData::with_capacity(size));
            assert!(spare.blocks.iter().map(Vec::capacity).sum::<usize>() <= MOST_KEPT);
        }
    }
}
