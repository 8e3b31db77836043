//! Messages that wait for a receive.

use super::chains::{Index, Queue};
use super::{Envelope, SCAN};

/// Messages, with an index for each shape of pattern that has had to search them.
pub struct Unexpected<T> {
    queue: Queue<T>,
    indexes: [Index; Envelope::SHAPES],
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        Self { queue: Queue::default(), indexes: Default::default() }
    }
}

impl<T> Unexpected<T> {
    /// Whether no message waits.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.len() == 0
    }

    /// Adds a message.
    pub fn push(&mut self, envelope: Envelope, message: T) {
        let place = self.queue.push(envelope, message);
        for (shape, index) in self.indexes.iter_mut().enumerate().filter(|(_, index)| index.is_in_use()) {
            index.push(envelope.blurred(shape), place);
        }
    }

    /// How many messages wait.
    pub fn count(&self) -> usize {
        self.queue.len()
    }

    /// The oldest message of all.
    pub fn oldest(&self) -> Option<&T> {
        self.queue.iter().next().map(|(place, _)| self.queue.get(place))
    }

    /// The oldest message that the pattern accepts.
    pub fn peek(&mut self, pattern: Envelope) -> Option<&T> {
        self.find(pattern).map(|place| self.queue.get(place))
    }

    /// Takes out the oldest message that the pattern accepts.
    #[inline(always)]
    pub fn take(&mut self, pattern: Envelope) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        self.find(pattern).map(|place| self.remove(place))
    }

    /// Takes out the oldest message that passes a test, looking at each in turn.
    pub fn take_if(&mut self, test: impl Fn(&T) -> bool) -> Option<T> {
        let (place, _) = self.queue.iter().find(|&(place, _)| test(self.queue.get(place)))?;
        Some(self.remove(place))
    }

    #[inline]
    fn find(&mut self, pattern: Envelope) -> Option<usize> {
        let found = self.queue.iter().take(SCAN).find(|(_, envelope)| pattern.accepts(envelope));
        match found {
            Some((place, _)) => Some(place),
            None if self.queue.len() <= SCAN => None,
            None => self.look_up(pattern),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, pattern: Envelope) -> Option<usize> {
        let index = &mut self.indexes[pattern.shape()];
        if !index.is_in_use() {
            self.queue
                .iter()
                .for_each(|(place, envelope)| index.push(envelope.blurred(pattern.shape()), place));
        }
        index.first(pattern)
    }

    fn remove(&mut self, place: usize) -> T {
        let (envelope, message) = self.queue.remove(place);
        for (shape, index) in self.indexes.iter_mut().enumerate().filter(|(_, index)| index.is_in_use()) {
            index.remove(envelope.blurred(shape), place);
        }
        message
    }
}
