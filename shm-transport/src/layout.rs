//! The sizes of the shared structures, and where each lies in a segment.

#![forbid(unsafe_code)]

/// The most ranks that one host can hold: the bits of a two-level bitmap.
pub const MAX_RANKS: usize = 64 * 64;

/// Bytes in a cache line.
pub const LINE: usize = 64;

/// Slots in a ring.
pub const SLOTS: u32 = if cfg!(loom) { 2 } else { 256 };

/// Payload bytes that fit in a slot.
pub const INLINE: usize = 32;

/// Bytes that a pair has to itself for fragments. It never has to wait for another pair's receiver.
pub const ARENA: usize = if cfg!(loom) { 128 } else { 16 << 10 };

/// The largest fragment in an arena.
pub const ARENA_FRAGMENT: usize = if cfg!(loom) { 64 } else { ARENA / 4 };

/// Payloads up to this size go to the arena even when a cell is free.
pub const SMALL: usize = if cfg!(loom) { 64 } else { 1 << 10 };

/// A sender's cells carry the large fragments for all its receivers, so that this memory is linear in the ranks.
pub const CELLS: usize = if cfg!(loom) { 1 } else { 32 };

/// Bytes in a cell.
pub const CELL: usize = if cfg!(loom) { 64 } else { 32 << 10 };

/// A message of up to this size may fill its cells only this far.
pub const SHORT_MESSAGE: usize = 128 << 10;
pub const SHORT_CELL: usize = if cfg!(loom) { CELL } else { CELL / 2 };

/// The most cells that one receiver may hold, so that one that computes leaves some for the others.
pub const CELLS_PER_PAIR: usize = CELLS.div_ceil(4) * 3;

/// A sender's mail cells carry its letters to all receivers.
pub const MAIL_CELLS: usize = if cfg!(loom) { 1 } else { 32 };

/// Bytes in a mail cell.
pub const MAIL_CELL: usize = if cfg!(loom) { 64 } else { 16 << 10 };

/// How many collective areas a rank can be a member of at once.
pub const COLL_SLOTS: usize = if cfg!(loom) { 1 } else { 32 };

/// Posts in a collective slot, and so the rounds by which a writer can be ahead of its audience.
pub const POSTS: usize = if cfg!(loom) { 2 } else { 32 };

/// Bytes of data that fit in a post.
pub const POSTED_INLINE: usize = if cfg!(loom) { 4 } else { 224 };

/// A collective slot's blocks carry the chunks of longer posts.
pub const BLOCKS: usize = if cfg!(loom) { 2 } else { 32 };

/// Bytes in a block.
pub const BLOCK: usize = if cfg!(loom) { 8 } else { 16 << 10 };

/// How many names of types a collective slot holds.
pub const NAMES: usize = if cfg!(loom) { 1 } else { 15 };

/// Bytes in such a name.
pub const NAME: usize = if cfg!(loom) { 8 } else { 248 };

/// Where the fragments lie in the data part of a segment.
#[derive(Clone, Copy)]
pub struct DataLayout {
    pub ranks: usize,
}

impl DataLayout {
    const PER_SENDER: usize = CELLS * CELL;

    /// Whether there are so many ranks that pairs begin with letters.
    pub fn has_mail(self) -> bool {
        self.ranks > 32
    }

    pub fn cell(self, sender: usize, index: usize) -> usize {
        sender * Self::PER_SENDER + index * CELL
    }

    /// A receiver's arenas lie together, so that they can be placed near it.
    pub fn arena(self, sender: usize, receiver: usize) -> usize {
        self.ranks * Self::PER_SENDER + (receiver * self.ranks + sender) * ARENA
    }

    /// The senders' first mail cells lie together, so that a few page tables serve a receiver of them all.
    pub fn mail_cell(self, sender: usize, index: usize) -> usize {
        self.arena(0, self.ranks) + (index * self.ranks + sender) * MAIL_CELL
    }

    pub fn size(self) -> usize {
        self.mail_cell(0, if self.has_mail() { MAIL_CELLS } else { 0 })
    }
}
