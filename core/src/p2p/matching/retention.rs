//! When a table that has emptied gives back its memory.

/// The first large burst is given back at once. A table that grows large again then stays until it has emptied as many
/// times as it has entries, so that a program of repeated bursts does not pay for its pages in each.
#[derive(Clone, Copy, Default)]
pub struct Retention {
    has_released: bool,
    /// How often it has emptied since it grew large.
    emptyings: usize,
}

impl Retention {
    /// Notes that a large table of so many `entries` is empty, and says whether its memory should go.
    #[inline]
    pub fn should_release(&mut self, entries: usize) -> bool {
        self.emptyings += 1;
        let should = !self.has_released || self.emptyings >= entries;
        if should {
            *self = Self { has_released: true, emptyings: 0 };
        }
        should
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_needed_again_stays_for_a_while() {
        let mut retention = Retention::default();
        let releases: Vec<_> = (0..12).filter(|_| retention.should_release(5)).collect();
        assert_eq!(releases, [0, 5, 10]);
    }
}
