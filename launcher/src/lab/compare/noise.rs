//! Telling a difference from noise, by how the runs of two variants interleave.

use crate::lab::measure::{CPU_TIME, Measure, WALL_TIME};
use crate::lab::results::{Case, Results};

/// The least score in Mann and Whitney's test that counts. Chance gives it about 3 times in 100.
const CONVINCING: f64 = 2.15;
/// With fewer runs of each, not even a clean separation reaches it.
const LEAST_RUNS: usize = 4;

/// A sentence for each variant against the first that has succeeded.
pub fn findings(results: &Results) -> Vec<String> {
    let runs = |variant| results.samples(Case(WALL_TIME, 0), variant).len();
    let mut variants = (0..results.variants.len()).filter(|&variant| runs(variant) > 0);
    let Some(base) = variants.next() else { return Vec::new() };
    let judge = |measure: &'static Measure, variant| {
        let case = Case(measure, 0);
        let median = |variant| results.summary(case, variant).map_or(0.0, |it| it.median).max(1e-6);
        let change = change(median(variant) / median(base));
        match is_beyond_noise(results.samples(case, base), results.samples(case, variant)) {
            true => format!("{} {change}", measure.label),
            false if runs(base).min(runs(variant)) < LEAST_RUNS => format!("{} {change}", measure.label),
            false => format!("{} within the noise", measure.label),
        }
    };
    let sentence = |variant: usize| {
        let (name, other) = (results.variants[variant].name(), results.variants[base].name());
        let is_unsure = runs(base).min(runs(variant)) < LEAST_RUNS;
        let caveat = if is_unsure { ", but it takes 4 runs each to tell that from noise" } else { "" };
        format!(
            "{name} against {other}: {}, {}{caveat}.",
            judge(WALL_TIME, variant),
            judge(CPU_TIME, variant)
        )
    };
    variants.map(sentence).collect()
}

fn change(ratio: f64) -> String {
    let percent = 100.0 * (ratio - 1.0).abs();
    let decimals = usize::from(percent < 9.5);
    match ratio {
        2.0.. => format!("{ratio:.1} times as much"),
        1.0.. => format!("{percent:.decimals$}% more"),
        _ => format!("{percent:.decimals$}% less"),
    }
}

fn is_beyond_noise(first: &[f64], second: &[f64]) -> bool {
    let wins: f64 =
        first.iter().flat_map(|a| second.iter().map(move |b| f64::from(a.total_cmp(b) as i8) / 2.0)).sum();
    let (m, n) = (first.len() as f64, second.len() as f64);
    (wins.abs() - 0.5) / (m * n * (m + n + 1.0) / 12.0).sqrt() > CONVINCING
}

#[cfg(test)]
mod tests {
    use super::*;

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
