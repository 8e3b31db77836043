//! Pairing messages with receives in the order that MPI demands.
//!
//! Both tables look at their few oldest entries first, which is all that well-ordered traffic needs. Only when
//! that fails do they build a hash index, which they keep until they are empty again.

#![forbid(unsafe_code)]

mod lists;
mod posted;
mod retention;
mod unexpected;

pub(super) use lists::Index;
pub use posted::Posted;
pub(super) use retention::Retention;
pub use unexpected::Unexpected;

/// How many of the oldest entries are tried before an index is built.
const SCAN: usize = 8;

/// What a message says of itself or, with wildcards, what a receive asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Envelope {
    /// The communicator's context id, with its offset.
    pub context: u64,
    /// The sender, or [`ANY`](Self::ANY).
    pub source: u32,
    /// The tag, or [`ANY`](Self::ANY).
    pub tag: u32,
}

impl Envelope {
    /// Its context, and its tag above its source.
    #[inline(always)]
    pub(crate) fn words(self) -> (u64, u64) {
        (self.context, u64::from(self.tag) << 32 | u64::from(self.source))
    }

    #[inline(always)]
    pub(crate) fn from_words(context: u64, source_and_tag: u64) -> Self {
        Self { context, source: source_and_tag as u32, tag: (source_and_tag >> 32) as u32 }
    }

    /// The wildcard for a source or a tag.
    pub const ANY: u32 = u32::MAX;

    /// How many ways there are to place wildcards.
    const SHAPES: usize = 4;

    /// Whether this pattern accepts the message.
    #[inline]
    pub fn accepts(&self, message: &Self) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == Self::ANY)
            && (self.tag == message.tag || self.tag == Self::ANY)
    }

    /// The same, read a field at a time. One wide load of fields that were just stored would stall.
    #[inline(always)]
    fn by_fields(&self) -> Self {
        Self { context: self.context, source: self.source, tag: self.tag }
    }

    /// Which fields are wildcards, as two bits.
    fn shape(&self) -> usize {
        usize::from(self.source == Self::ANY) | usize::from(self.tag == Self::ANY) << 1
    }

    /// The one pattern of that shape which accepts this message.
    fn blurred(self, shape: usize) -> Self {
        let source = if shape & 1 == 0 { self.source } else { Self::ANY };
        let tag = if shape & 2 == 0 { self.tag } else { Self::ANY };
        Self { source, tag, ..self }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn envelope(wildcards: bool) -> impl Strategy<Value = Envelope> {
        let field =
            move || (0..3 + u32::from(wildcards)).prop_map(|n| if n == 3 { Envelope::ANY } else { n });
        (0..2u64, field(), field()).prop_map(|(context, source, tag)| Envelope { context, source, tag })
    }

    fn take_first(model: &mut Vec<(Envelope, usize)>, fits: impl Fn(&Envelope) -> bool) -> Option<usize> {
        model.iter().position(|(envelope, _)| fits(envelope)).map(|at| model.remove(at).1)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_message_takes_the_oldest_receive_that_accepts_it(
            steps in prop::collection::vec((0..10u8, envelope(true), envelope(false)), 0..400),
        ) {
            let (mut table, mut model, mut places) = (Posted::default(), Vec::new(), Vec::new());
            for (number, (action, pattern, message)) in steps.into_iter().enumerate() {
                places.push(0);
                match action {
                    0..5 => {
                        places[number] = table.push(pattern, number);
                        model.push((pattern, number));
                    }
                    5 if !model.is_empty() => {
                        let (_, cancelled) = model.remove(number % model.len());
                        prop_assert_eq!(table.remove(places[cancelled]), cancelled);
                    }
                    _ => prop_assert_eq!(table.take(message), take_first(&mut model, |p| p.accepts(&message))),
                }
            }
        }

        #[test]
        fn a_receive_takes_the_oldest_message_that_it_accepts(
            steps in prop::collection::vec((0..10u8, envelope(true), envelope(false)), 0..400),
        ) {
            let (mut table, mut model) = (Unexpected::default(), Vec::new());
            for (number, (action, pattern, message)) in steps.into_iter().enumerate() {
                if action == 0 {
                    let at = number % (model.len() + 1);
                    let before = at.checked_sub(1).and_then(|at| table.iter().nth(at)).map(|(place, _)| place);
                    table.insert_after(before, message, number);
                    model.insert(at, (message, number));
                } else if action < 6 {
                    table.push(message, number);
                    model.push((message, number));
                } else {
                    prop_assert_eq!(table.take(pattern), take_first(&mut model, |m| pattern.accepts(m)));
                }
            }
        }
    }
}
