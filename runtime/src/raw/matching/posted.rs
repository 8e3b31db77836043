//! Receives that wait for a message.

use super::chains::{Index, Queue};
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

    /// Adds a receive, and gives its place for [`remove`](Self::remove).
    #[inline]
    pub fn push(&mut self, pattern: Envelope, receive: T) -> usize {
        self.posted += 1;
        let place = self.queue.push(pattern, (self.posted, receive));
        if self.index.is_in_use() {
            self.index.push(pattern, place);
            self.shapes[pattern.shape()] += 1;
        }
        place
    }

    /// Takes out the oldest receive that accepts the message.
    #[inline]
    pub fn take(&mut self, message: Envelope) -> Option<T> {
        let found = self.queue.iter().take(SCAN).find(|(_, pattern)| pattern.accepts(&message));
        let place = match found {
            Some((place, _)) => place,
            None if self.queue.len() <= SCAN => return None,
            None => self.look_up(message)?,
        };
        Some(self.remove(place))
    }

    /// Takes out the receive at a place.
    #[inline]
    pub fn remove(&mut self, place: usize) -> T {
        let (pattern, (_, receive)) = self.queue.remove(place);
        if self.index.is_in_use() {
            self.index.remove(pattern, place);
            self.shapes[pattern.shape()] -= 1;
        }
        receive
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
