//! First-in, first-out lists of slab entries, from the middle of which an entry leaves in constant time.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::Envelope;

const NONE: u32 = u32::MAX;

/// Tables that have emptied give back their memory if they have room for more entries than this.
const KEPT: usize = 1024;

#[derive(Clone, Copy)]
struct Ends {
    first: u32,
    last: u32,
}

impl Default for Ends {
    fn default() -> Self {
        Self { first: NONE, last: NONE }
    }
}

/// Each entry's neighbours, before and after.
#[derive(Default)]
struct Links(Vec<[u32; 2]>);

impl Links {
    #[inline]
    fn append(&mut self, list: &mut Ends, place: usize) {
        if self.0.len() <= place {
            self.0.resize(place + 1, [NONE; 2]);
        }
        self.0[place] = [list.last, NONE];
        match list.last {
            NONE => list.first = place as u32,
            last => self.0[last as usize][1] = place as u32,
        }
        list.last = place as u32;
    }

    #[inline]
    fn unlink(&mut self, list: &mut Ends, place: usize) {
        let [before, after] = self.0[place];
        match before {
            NONE => list.first = after,
            _ => self.0[before as usize][1] = after,
        }
        match after {
            NONE => list.last = before,
            _ => self.0[after as usize][0] = before,
        }
    }
}

/// Entries in the order of their arrival.
pub struct Queue<T> {
    entries: Slab<(Envelope, T)>,
    links: Links,
    order: Ends,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), links: Links::default(), order: Ends::default() }
    }
}

impl<T> Queue<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn get(&self, place: usize) -> &T {
        &self.entries[place].1
    }

    #[inline]
    pub fn push(&mut self, envelope: Envelope, value: T) -> usize {
        let place = self.entries.insert((envelope, value));
        self.links.append(&mut self.order, place);
        place
    }

    #[inline]
    pub fn remove(&mut self, place: usize) -> (Envelope, T) {
        self.links.unlink(&mut self.order, place);
        let entry = self.entries.remove(place);
        if self.entries.is_empty() && self.entries.capacity() > KEPT {
            *self = Self::default();
        }
        entry
    }

    /// Places and envelopes, oldest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Envelope)> {
        let mut next = self.order.first;
        std::iter::from_fn(move || {
            let place = (next != NONE).then_some(next as usize)?;
            next = self.links.0[place][1];
            Some((place, &self.entries[place].0))
        })
    }
}

/// A list of places for each key.
#[derive(Default)]
pub struct Index {
    lists: FxHashMap<Envelope, Ends>,
    links: Links,
}

impl Index {
    /// An index is in use from when it is filled until its last entry has gone.
    #[inline]
    pub fn is_in_use(&self) -> bool {
        !self.lists.is_empty()
    }

    pub fn first(&self, key: Envelope) -> Option<usize> {
        self.lists.get(&key).map(|list| list.first as usize)
    }

    pub fn push(&mut self, key: Envelope, place: usize) {
        self.links.append(self.lists.entry(key).or_default(), place);
    }

    pub fn remove(&mut self, key: Envelope, place: usize) {
        let Entry::Occupied(mut list) = self.lists.entry(key) else { unreachable!("every entry is indexed") };
        self.links.unlink(list.get_mut(), place);
        if list.get().first == NONE {
            list.remove();
            if self.lists.is_empty() && self.links.0.len() > KEPT {
                *self = Self::default();
            }
        }
    }
}
