//! Saying how the variants differ.

use crate::results::measure::{CPU_TIME, Measure, WALL_TIME};
use crate::results::{Case, Results};
use crate::statistics::{LEAST_RUNS, is_beyond_noise};

/// A sentence for each variant against the first that has succeeded.
pub fn sentences(results: &Results) -> Vec<String> {
    let runs = |variant| results.samples(Case(WALL_TIME, 0), variant).len();
    let mut variants = (0..results.variants.len()).filter(|&variant| runs(variant) > 0);
    let Some(base) = variants.next() else { return Vec::new() };
    let judge = |measure: &'static Measure, variant| {
        let case = Case(measure, 0);
        let median = |variant| results.summary(case, variant).map_or(0.0, |it| it.median).max(1e-6);
        let change = change(median(variant) / median(base));
        let samples = [base, variant].map(|it| results.samples(case, it));
        match is_beyond_noise(samples[0], samples[1]) {
            _ if samples.iter().any(|it| it.is_empty()) => format!("{} not measured", measure.label),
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
