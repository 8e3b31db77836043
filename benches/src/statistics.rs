//! Summing up samples, and telling a difference from noise.

/// The least score in Mann and Whitney's test that counts. Chance gives it about 3 times in 100.
const CONVINCING: f64 = 2.15;
/// Chance gives this one about once in 100.
const CERTAIN: f64 = 2.55;
/// With fewer runs of each, not even a clean separation reaches it.
pub const LEAST_RUNS: usize = 4;

/// The middle and the ends of some samples.
#[derive(Clone, Copy)]
pub struct Summary {
    /// Of an even number, the mean of the two in the middle.
    pub median: f64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
}

impl Summary {
    /// None if there are no samples.
    pub fn of(samples: &[f64]) -> Option<Self> {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (min, max, count) = (*sorted.first()?, *sorted.last()?, sorted.len());
        Some(Self { median: sorted[(count - 1) / 2].midpoint(sorted[count / 2]), min, max })
    }
}

/// None if there are no samples.
pub fn median(samples: &[f64]) -> Option<f64> {
    Summary::of(samples).map(|summary| summary.median)
}

/// None if there are no ratios.
pub fn geometric_mean(ratios: &[f64]) -> Option<f64> {
    let logarithms: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
    (!ratios.is_empty()).then(|| (logarithms / ratios.len() as f64).exp())
}

/// The least of the samples that `percent` of them do not exceed. None if there are none.
pub fn percentile(samples: &[f64], percent: usize) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((samples.len() * percent).div_ceil(100).saturating_sub(1)).copied()
}

/// Whether the runs of two variants interleave too little for chance.
pub fn is_beyond_noise(first: &[f64], second: &[f64]) -> bool {
    score(first, second) > CONVINCING
}

/// The same, for the best of several differences, of which chance would make one too often.
pub fn is_beyond_doubt(first: &[f64], second: &[f64]) -> bool {
    let are_apart =
        Summary::of(first).zip(Summary::of(second)).is_some_and(|(a, b)| a.max < b.min || b.max < a.min);
    score(first, second) > if are_apart { CONVINCING } else { CERTAIN }
}

fn score(first: &[f64], second: &[f64]) -> f64 {
    let wins: f64 =
        first.iter().flat_map(|a| second.iter().map(move |b| f64::from(a.total_cmp(b) as i8) / 2.0)).sum();
    let (m, n) = (first.len() as f64, second.len() as f64);
    (wins.abs() - 0.5) / (m * n * (m + n + 1.0) / 12.0).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_one_of_the_samples() {
        let samples: Vec<_> = (1..=200).rev().map(f64::from).collect();
        assert_eq!([50, 99].map(|it| percentile(&samples, it)), [Some(100.0), Some(198.0)]);
        assert_eq!([percentile(&[7.0], 99), percentile(&[], 50)], [Some(7.0), None]);
    }

    #[test]
    fn only_runs_that_hardly_interleave_differ() {
        let slow = [5.0, 5.1, 5.2, 5.3, 9.0];
        assert!(is_beyond_noise(&[4.0, 4.1, 4.2, 4.3, 5.05], &slow));
        assert!(!is_beyond_noise(&[4.0, 4.1, 4.2, 4.3, 5.15], &slow));
        assert!(!is_beyond_noise(&slow, &slow));
        assert!(is_beyond_noise(&slow[..LEAST_RUNS], &[1.0; LEAST_RUNS]));
        assert!(!is_beyond_noise(&slow[..LEAST_RUNS - 1], &[1.0; LEAST_RUNS - 1]));
    }
}
