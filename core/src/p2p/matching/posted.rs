//! Receives that wait for a message.

use super::lists::{Index, Queue};
use super::{Envelope, SCAN};

/// Receives, each under one pattern. A message looks under the four patterns that accept it and takes the oldest.
pub struct Posted<T> {
    /// Each with its number in the order of posting.
    queue: Queue<(u64, T)>,
    posted: u64,
    index: Index,
    /// How many indexed patterns there are of each shape, so that absent shapes cost no look-up.
    shapes: [usize; Envelope::SHAPES],
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self { queue: Queue::default(), posted: 0, index: Index::default(), shapes: [0; Envelope::SHAPES] }
    }
}

impl<T> Posted<T> {
    /// Whether no receive waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.len() == 0
    }

    /// How many receives wait.
    pub fn count(&self) -> usize {
        self.queue.len()
    }

    /// The receives and their patterns, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (&T, Envelope)> {
        self.queue.iter().map(|(place, &pattern)| (&self.queue.get(place).1, pattern))
    }

    /// Adds a receive, and gives its place for [`remove`](Self::remove).
    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, receive: T) -> usize {
        self.posted += 1;
        let place = self.queue.push(pattern, (self.posted, receive));
        if self.index.is_in_use() {
            self.add_to_index(pattern, place);
        }
        place
    }

    /// Takes out the oldest receive that accepts the message.
    #[inline(always)]
    pub fn take(&mut self, message: Envelope) -> Option<T> {
        let (oldest, pattern) = self.queue.iter().next()?;
        let place = if pattern.accepts(&message) { oldest } else { self.search(message)? };
        Some(self.remove(place))
    }

    /// Whether any receive accepts the message.
    #[inline(always)]
    pub fn accepts(&mut self, message: Envelope) -> bool {
        !self.is_empty()
            && if self.index.is_in_use() { self.look_up(message) } else { self.search(message) }.is_some()
    }

    #[inline(never)]
    fn search(&mut self, message: Envelope) -> Option<usize> {
        let found = self.queue.iter().take(SCAN).find(|(_, pattern)| pattern.accepts(&message));
        match found {
            Some((place, _)) => Some(place),
            None if self.queue.len() <= SCAN => None,
            None => self.look_up(message),
        }
    }

    /// Takes out the receive at a place.
    #[inline(always)]
    pub fn remove(&mut self, place: usize) -> T {
        let (pattern, (_, receive)) = self.queue.remove(place);
        if self.index.is_in_use() {
            self.remove_from_index(pattern, place);
        }
        receive
    }

    #[inline(never)]
    fn add_to_index(&mut self, pattern: Envelope, place: usize) {
        self.index.push(pattern, place);
        self.shapes[pattern.shape()] += 1;
    }

    #[inline(never)]
    fn remove_from_index(&mut self, pattern: Envelope, place: usize) {
        self.index.remove(pattern, place);
        self.shapes[pattern.shape()] -= 1;
    }

    #[inline(never)]
    fn look_up(&mut self, message: Envelope) -> Option<usize> {
        if !self.index.is_in_use() {
            for (place, &pattern) in self.queue.iter() {
                self.index.push(pattern, place);
                self.shapes[pattern.shape()] += 1;
            }
        }
        (0..Envelope::SHAPES)
            .filter(|&shape| self.shapes[shape] > 0)
            .filter_map(|shape| self.index.first(message.blurred(shape)))
            .min_by_key(|&place| self.queue.get(place).0)
    }
}
