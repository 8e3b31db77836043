//! First-in, first-out lists, from the middle of which an entry leaves in constant time.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::{Envelope, Retention};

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
    nodes: Vec<Node<T>>,
    order: Ends,
    len: usize,
    /// The first of the nodes without a value, which are linked by `after`.
    vacant: u32,
    retention: Retention,
}

struct Node<T> {
    envelope: Envelope,
    before: u32,
    after: u32,
    value: Option<T>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            order: Ends::default(),
            len: 0,
            vacant: NONE,
            retention: Retention::default(),
        }
    }
}

/// `NONE` is past the end of the nodes, so that one comparison finds both a missing neighbour and a bad place.
impl<T> Queue<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, place: usize) -> &T {
        self.nodes[place].value.as_ref().expect("the place is in use")
    }

    pub fn get_mut(&mut self, place: usize) -> &mut T {
        self.nodes[place].value.as_mut().expect("the place is in use")
    }

    /// Moves the newest entry to just after another, or else to the front.
    pub fn move_newest(&mut self, before: Option<usize>) {
        let (place, before) = (self.order.last, before.map_or(NONE, |before| before as u32));
        let previous = self.nodes[place as usize].before;
        if previous == before {
            return;
        }
        (self.nodes[previous as usize].after, self.order.last) = (NONE, previous);
        let link = self.nodes.get_mut(before as usize).map_or(&mut self.order.first, |it| &mut it.after);
        let after = std::mem::replace(link, place);
        self.nodes[after as usize].before = place;
        let node = &mut self.nodes[place as usize];
        (node.before, node.after) = (before, after);
    }

    #[inline(always)]
    pub fn push(&mut self, envelope: Envelope, value: T) -> usize {
        if self.vacant == NONE {
            self.grow();
        }
        let (place, before) = (self.vacant, std::mem::replace(&mut self.order.last, self.vacant));
        let node = Node { envelope: envelope.by_fields(), before, after: NONE, value: Some(value) };
        self.vacant = std::mem::replace(&mut self.nodes[place as usize], node).after;
        *self.nodes.get_mut(before as usize).map_or(&mut self.order.first, |it| &mut it.after) = place;
        self.len += 1;
        place as usize
    }

    #[cold]
    fn grow(&mut self) {
        self.vacant = self.nodes.len() as u32;
        let envelope = Envelope { context: 0, source: 0, tag: 0 };
        self.nodes.push(Node { envelope, before: NONE, after: NONE, value: None });
    }

    #[inline(always)]
    pub fn remove(&mut self, place: usize) -> (Envelope, T) {
        let node = &mut self.nodes[place];
        let entry = (node.envelope, node.value.take().expect("the place is in use"));
        let (before, after) = (node.before, std::mem::replace(&mut node.after, self.vacant));
        self.vacant = place as u32;
        *self.nodes.get_mut(before as usize).map_or(&mut self.order.first, |it| &mut it.after) = after;
        *self.nodes.get_mut(after as usize).map_or(&mut self.order.last, |it| &mut it.before) = before;
        self.len -= 1;
        if self.len == 0 && self.nodes.len() > KEPT {
            self.release();
        }
        entry
    }

    #[cold]
    fn release(&mut self) {
        if self.retention.should_release(self.nodes.len()) {
            *self = Self { retention: self.retention, ..Self::default() };
        }
    }

    /// Places and envelopes, oldest first.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Envelope)> {
        let mut next = self.order.first;
        std::iter::from_fn(move || {
            let node = self.nodes.get(next as usize)?;
            Some((std::mem::replace(&mut next, node.after) as usize, &node.envelope))
        })
    }
}

/// A list of places for each key.
#[derive(Default)]
pub struct Index {
    lists: FxHashMap<Envelope, Ends>,
    links: Links,
    retention: Retention,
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
            let entries = self.links.0.len();
            if self.lists.is_empty() && entries > KEPT && self.retention.should_release(entries) {
                *self = Self { retention: self.retention, ..Self::default() };
            }
        }
    }
}
