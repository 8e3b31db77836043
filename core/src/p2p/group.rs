//! Ordered sets of processes.

#![forbid(unsafe_code)]

use std::sync::OnceLock;

use lull_transport::Peer;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::sys::Counted;
use crate::{Result, fail};

/// So few members are searched sooner than hashed.
const FEW: usize = 16;

/// Distinct peers, each with its rank. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Group(Counted<Members>);

#[derive(Debug, Default)]
struct Members {
    peers: Box<[u32]>,
    ranks: OnceLock<FxHashMap<u32, u32>>,
}

#[derive(Default)]
struct RankSet(SmallVec<[u64; 8]>);

impl RankSet {
    #[inline]
    fn has(&self, rank: usize) -> bool {
        self.0.get(rank / 64).is_some_and(|word| word >> (rank % 64) & 1 == 1)
    }

    #[inline]
    fn insert(&mut self, rank: usize) {
        while self.0.len() <= rank / 64 {
            self.0.push(0);
        }
        self.0[rank / 64] |= 1 << (rank % 64);
    }
}

/// How alike two groups are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    /// The same members in the same order.
    Identical,
    /// The same members in another order.
    Similar,
    /// Other members.
    Unequal,
}

/// The peers must be distinct.
impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        Self::of(peers.into_iter().map(|peer| peer as u32).collect())
    }
}

impl Group {
    #[inline]
    fn of(peers: Vec<u32>) -> Self {
        Self(Counted::new(Members { peers: peers.into(), ranks: OnceLock::new() }))
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.peers.len()
    }

    /// The member with this rank, if there is one.
    #[inline]
    pub fn peer(&self, rank: usize) -> Option<Peer> {
        self.0.peers.get(rank).map(|&peer| peer as Peer)
    }

    /// The members in the order of their ranks.
    pub fn peers(&self) -> impl ExactSizeIterator<Item = Peer> {
        self.0.peers.iter().map(|&peer| peer as Peer)
    }

    /// The peer's rank, if it is a member.
    #[inline]
    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        // Most groups are consecutive peers.
        let guess = peer.wrapping_sub(self.peer(0)?);
        if self.peer(guess) == Some(peer) { Some(guess) } else { self.search(peer) }
    }

    fn search(&self, peer: Peer) -> Option<usize> {
        if self.size() <= FEW {
            return self.peers().position(|member| member == peer);
        }
        let ranks = self.0.ranks.get_or_init(|| self.0.peers.iter().copied().zip(0..).collect());
        ranks.get(&(peer as u32)).map(|&rank| rank as usize)
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[usize]) -> Result<Self> {
        self.choose(ranks, &mut RankSet::default())?;
        Ok(Self::of(ranks.iter().map(|&rank| self.0.peers[rank]).collect()))
    }

    /// The members without these ranks.
    pub fn exclude(&self, ranks: &[usize]) -> Result<Self> {
        let mut chosen = RankSet::default();
        self.choose(ranks, &mut chosen)?;
        let mut peers = Vec::with_capacity(self.size() - ranks.len());
        peers.extend((0..self.size()).filter(|&rank| !chosen.has(rank)).map(|rank| self.0.peers[rank]));
        Ok(Self::of(peers))
    }

    /// The ranks that triples of a first rank, a last rank and a stride stand for.
    pub fn ranks_in(&self, ranges: &[[i32; 3]]) -> Result<Vec<usize>> {
        let (mut ranks, size) = (Vec::new(), self.size());
        for (index, range) in ranges.iter().enumerate() {
            let [first, last, stride] = range.map(i64::from);
            if stride == 0 || (last - first).signum() == -stride.signum() {
                fail!(
                    Arg,
                    "ranges[{index}] is {range:?}, but its stride must lead from the first rank to the last"
                );
            }
            for rank in (0..=(last - first) / stride).map(|step| first + step * stride) {
                if !(0..size as i64).contains(&rank) {
                    fail!(Rank, "ranges[{index}] is {range:?}, but rank {rank} is not in a group of {size}");
                }
                ranks.push(rank as usize);
            }
            if ranks.len() > size {
                fail!(Rank, "ranges[{index}] is {range:?}, which overlaps an earlier range");
            }
        }
        Ok(ranks)
    }

    #[inline]
    fn choose(&self, ranks: &[usize], chosen: &mut RankSet) -> Result<()> {
        for &rank in ranks {
            if rank >= self.size() {
                fail!(Rank, "rank {rank} is not in a group of {}", self.size());
            }
            if chosen.has(rank) {
                fail!(Rank, "rank {rank} is listed twice");
            }
            chosen.insert(rank);
        }
        Ok(())
    }

    /// These members, then the others' that are new.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.peers().chain(other.peers().filter(|&peer| self.rank_of(peer).is_none())).collect()
    }

    /// These members, as far as they are the other's too.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.peers().filter(|&peer| other.rank_of(peer).is_some()).collect()
    }

    /// These members, as far as they are not the other's.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.peers().filter(|&peer| other.rank_of(peer).is_none()).collect()
    }

    /// How alike the two are.
    pub fn compare(&self, other: &Self) -> Comparison {
        if self.0.is_same(&other.0) || self.0.peers == other.0.peers {
            Comparison::Identical
        } else if self.size() == other.size() && self.peers().all(|peer| other.rank_of(peer).is_some()) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_found_and_chosen_in_groups_of_any_size_and_order() {
        for (size, step) in [(1, 1), (FEW, 5), (FEW + 1, 5), (700, 1), (700, 3)] {
            let group: Group = (0..size).map(|rank| 9 + rank * step % size).collect();
            for peer in 0..size + 20 {
                assert_eq!(group.rank_of(peer), group.peers().position(|member| member == peer));
            }
            let odd: Vec<_> = (1..size).step_by(2).rev().collect();
            let (taken, left) = (group.include(&odd).unwrap(), group.exclude(&odd).unwrap());
            assert!(taken.peers().eq(odd.iter().map(|&rank| group.peer(rank).unwrap())));
            assert!(left.peers().eq(group.peers().step_by(2)));
            assert!(group.include(&[size - 1, size - 1]).is_err() && group.exclude(&[size]).is_err());
        }
    }
}
