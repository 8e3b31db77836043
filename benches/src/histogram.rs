//! How often each delay occurred.

use std::collections::BTreeMap;

const BINS_IN_A_DECADE: f64 = 8.0;
/// In microseconds. The first bin has all that is shorter too.
const SHORTEST: f64 = 0.01;

/// The counts of the bins that have any. Each bin is a third wider than the one before.
#[derive(Clone, Default)]
pub struct Histogram(pub BTreeMap<i32, u64>);

impl Histogram {
    pub fn add(&mut self, microseconds: f64, count: u64) {
        let bin = (microseconds.max(SHORTEST).log10() * BINS_IN_A_DECADE).floor() as i32;
        *self.0.entry(bin).or_default() += count;
    }

    /// Where a bin begins, in microseconds.
    pub fn edge(bin: i32) -> f64 {
        10f64.powf(f64::from(bin) / BINS_IN_A_DECADE)
    }

    /// A delay that lies well inside a bin.
    pub fn middle(bin: i32) -> f64 {
        Self::edge(bin).midpoint(Self::edge(bin + 1))
    }

    /// The bins of the whole decades that hold all of these histograms.
    pub fn span<'a>(all: impl Iterator<Item = &'a Self>) -> std::ops::Range<i32> {
        const DECADE: i32 = BINS_IN_A_DECADE as i32;
        let decades: Vec<_> = all.flat_map(|it| it.0.keys()).map(|bin| bin.div_euclid(DECADE)).collect();
        let (first, last) = (decades.iter().min().unwrap_or(&0), decades.iter().max().unwrap_or(&0));
        DECADE * first..DECADE * (last + 1)
    }

    /// The count of a bin as a share of the fullest one's.
    pub fn height(&self, bin: i32) -> f64 {
        self.0.get(&bin).map_or(0.0, |&count| count as f64 / self.0.values().fold(1, |a, &b| a.max(b)) as f64)
    }

    /// A character for each bin. Even one delay shows.
    pub fn sparkline(&self, bins: std::ops::Range<i32>) -> String {
        const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        bins.map(|bin| BLOCKS[(8.0 * self.height(bin)).ceil() as usize]).collect()
    }

    /// The powers of ten below a sparkline of these bins, each beginning where it lies.
    pub fn scale(bins: std::ops::Range<i32>) -> String {
        const DECADE: usize = BINS_IN_A_DECADE as usize;
        let label = |bin| format!("{:<DECADE$}", Self::label(Self::edge(bin)));
        (bins.start..=bins.end).step_by(DECADE).map(label).collect::<String>().trim_end().into()
    }

    /// A power of ten microseconds, with its unit.
    pub fn label(microseconds: f64) -> String {
        let power = microseconds.log10().round() as i32 + 3;
        let unit = power.div_euclid(3).clamp(0, 3);
        format!("{} {}", 10f64.powi(power - 3 * unit), ["ns", "µs", "ms", "s"][unit as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_message_among_many_shows_above_its_place_on_the_scale() {
        let mut histogram = Histogram::default();
        [(0.1001, 1000), (0.14, 500), (10.1, 1)]
            .into_iter()
            .for_each(|(delay, count)| histogram.add(delay, count));
        let bins = Histogram::span([&histogram].into_iter());
        assert_eq!(histogram.sparkline(bins.clone()), "█▄              ▁       ");
        assert_eq!(Histogram::scale(bins), "100 ns  1 µs    10 µs   100 µs");
    }

    #[test]
    fn a_delay_below_zero_is_in_the_first_bin() {
        let mut histogram = Histogram::default();
        [-3.0, 0.0, 0.011].into_iter().for_each(|delay| histogram.add(delay, 1));
        assert_eq!(Vec::from_iter(histogram.0), [(-16, 3)]);
    }
}
