//! Trees whose every subtree holds consecutive ranks, whichever rank is the root.
//!
//! That keeps the operands of a reduction in rank order, and the blocks of a gather side by side.

use std::ops::Range;

/// One rank's view of a tree.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    pub parent: Option<usize>,
    rank: usize,
    size: usize,
    root: usize,
    /// The number of places for children, some of which may be empty.
    places: usize,
    linear: bool,
}

impl Tree {
    /// The root is the parent of all others.
    pub fn linear(rank: usize, size: usize, root: usize) -> Self {
        let (parent, places) = if rank == root { (None, size - 1) } else { (Some(root), 0) };
        Self { parent, rank, size, root, places, linear: true }
    }

    /// Aligned runs of 1, 2, 4... ranks merge in pairs. A run is led by the root or else by its first rank.
    pub fn binomial(rank: usize, size: usize, root: usize) -> Self {
        let mut tree = Self { parent: None, rank, size, root, places: 0, linear: false };
        while 1 << tree.places < size {
            let leader = tree.leader(&tree.run(rank, tree.places + 1));
            if leader != rank {
                tree.parent = Some(leader);
                break;
            }
            tree.places += 1;
        }
        tree
    }

    fn run(&self, member: usize, level: usize) -> Range<usize> {
        let first = member >> level << level;
        first..self.size.min(first + (1 << level))
    }

    fn leader(&self, run: &Range<usize>) -> usize {
        if run.contains(&self.root) { self.root } else { run.start }
    }

    /// The ranks of this rank's subtree, in a binomial tree.
    pub fn subtree(&self) -> Range<usize> {
        self.run(self.rank, self.places)
    }

    /// Each child with its subtree. Every subtree adjoins this rank and the subtrees before it.
    pub fn children(self) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> {
        (0..self.places).filter_map(move |place| {
            if self.linear {
                let child = if place < self.root { self.root - 1 - place } else { place + 1 };
                return Some((child, child..child + 1));
            }
            let run = self.run(self.rank ^ (1 << place), place);
            (!run.is_empty()).then(|| (self.leader(&run), run))
        })
    }
}
