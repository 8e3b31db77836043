//! Which variant to use, and what it saves.

use lull_monitor::reader::format::number;

use crate::results::measure::{CPU_TIME, ENERGY, Measure, WALL_TIME};
use crate::results::{Case, Results};
use crate::statistics::{LEAST_RUNS, is_beyond_doubt, is_beyond_noise, median};

/// A smaller share is not worth a setting, however sure it is.
const WORTHWHILE: f64 = 0.02;
/// A variant that seems slower by more than this share is not advised, even if that may be noise.
const TOLERATED: f64 = 0.05;

/// The runs of one variant beside those of another.
struct Change<'a> {
    from: &'a [f64],
    to: &'a [f64],
}

impl Change<'_> {
    /// How much less the median is, and by what share.
    fn saving(&self) -> Option<(f64, f64)> {
        let (from, to) = (median(self.from).filter(|&it| it > 0.0)?, median(self.to)?);
        Some((from - to, 1.0 - to / from))
    }

    fn is_gain(&self) -> bool {
        self.saving().is_some_and(|(_, share)| share >= WORTHWHILE) && is_beyond_doubt(self.from, self.to)
    }

    fn is_loss(&self) -> bool {
        self.saving().is_some_and(|(_, share)| share <= -WORTHWHILE) && is_beyond_noise(self.from, self.to)
    }

    fn may_be_slower(&self) -> bool {
        self.is_loss() || self.saving().is_none_or(|(_, share)| share < -TOLERATED)
    }
}

/// The variant to use, if any can be named, and the sentence that says so.
///
/// Wall time comes first, and CPU time decides between those that are as fast.
pub fn of(results: &Results) -> (Option<usize>, String) {
    let samples = |measure, variant| results.samples(Case(measure, 0), variant);
    let change = |measure, from, to| Change { from: samples(measure, from), to: samples(measure, to) };
    let least = |measure, variants: &mut dyn Iterator<Item = usize>| {
        let middle = |&variant: &usize| median(samples(measure, variant)).unwrap_or(f64::INFINITY);
        variants.min_by(|a, b| middle(a).total_cmp(&middle(b)))
    };
    let is_sound = |&index: &usize| {
        results.variants[index].failures.is_empty() && results.variants[index].odd_outputs == 0
    };
    let sound: Vec<_> = (0..results.variants.len()).filter(is_sound).collect();
    let base = match sound[..] {
        _ if results.variants.len() == 1 => return (None, "No setting is advised: only one was run.".into()),
        [] => return (None, "No setting is advised: each failed, or printed something else.".into()),
        [only] => {
            let setting = results.variants[only].setting();
            return (
                Some(only),
                format!("Use `{setting}`: every other variant failed, or printed something else."),
            );
        }
        [first, ..] if samples(WALL_TIME, first).len() < LEAST_RUNS => {
            return (
                None,
                format!("No setting is advised: it takes -r {LEAST_RUNS} to tell a saving from noise."),
            );
        }
        [first, ..] => first,
    };

    let faster: Vec<_> = sound.iter().copied().filter(|&it| change(WALL_TIME, base, it).is_gain()).collect();
    let fastest = least(WALL_TIME, &mut faster.iter().copied()).unwrap_or(base);
    let is_thriftier = |&it: &usize| {
        !change(WALL_TIME, fastest, it).may_be_slower() && change(CPU_TIME, fastest, it).is_gain()
    };
    let rivals = if faster.is_empty() { &sound } else { &faster };
    let best = least(CPU_TIME, &mut rivals.iter().copied().filter(is_thriftier)).unwrap_or(fastest);
    let setting = results.variants[best].setting();
    if best == base {
        let verb = if base == 0 { "Keep" } else { "Use" };
        let reason =
            "no other variant is surely faster, or as fast on less CPU time, so a change saves nothing";
        return (Some(base), format!("{verb} `{setting}`: {reason}."));
    }

    let amounts = |is_told: fn(&Change<'_>) -> bool| {
        let amount = |measure: &'static Measure| {
            let (amount, share) = Some(change(measure, base, best)).filter(is_told)?.saving()?;
            Some(format!(
                "{} {} of {} ({:.0}%)",
                number(amount.abs()),
                measure.unit,
                measure.label,
                100.0 * share.abs()
            ))
        };
        [WALL_TIME, CPU_TIME, ENERGY].into_iter().filter_map(amount).collect::<Vec<_>>().join(" and ")
    };
    let (gains, losses) = (amounts(|it| it.is_gain()), amounts(|it| it.is_loss()));
    let price = if losses.is_empty() { losses } else { format!(", and costs a further {losses}") };
    let against = results.variants[base].name();
    (Some(best), format!("Use `{setting}`: against {against}, each run saves {gains}{price}."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Tool, Variant};

    /// Variants a, b and so on with these medians of wall and CPU time, in five runs that spread by `noise`.
    fn measured(medians: &[(f64, f64)], noise: f64) -> Results {
        let variants = ('a'..).take(medians.len()).map(Variant::waiting).collect();
        let mut results = Results::new(Tool::Compare, String::new(), 5, variants);
        for (variant, &(wall, cpu)) in medians.iter().enumerate() {
            for step in [-1.0, -0.5, 0.0, 0.5, 1.0] {
                results.add(Case(WALL_TIME, 0), variant, wall + step * noise);
                results.add(Case(CPU_TIME, 0), variant, cpu + step * noise);
            }
        }
        results
    }

    fn advice(medians: &[(f64, f64)], noise: f64) -> String {
        of(&measured(medians, noise)).1
    }

    #[test]
    fn noise_and_trifles_save_nothing() {
        for (medians, noise) in [([(10.0, 10.0), (9.0, 9.0)], 1.0), ([(10.0, 10.0), (9.9, 9.9)], 0.01)] {
            let advice = advice(&medians, noise);
            assert!(advice.starts_with("Keep `--wait a`") && advice.ends_with("saves nothing."), "{advice}");
        }
    }

    #[test]
    fn the_fastest_is_advised_with_its_price() {
        assert_eq!(
            advice(&[(10.0, 10.0), (9.0, 5.0), (8.0, 16.0)], 0.1),
            "Use `--wait c`: against a, each run saves 2.00 s of wall time (20%), \
             and costs a further 6.00 s of CPU time (60%)."
        );
    }

    #[test]
    fn cpu_time_decides_only_between_those_as_fast() {
        assert_eq!(
            advice(&[(10.0, 20.0), (10.05, 5.0), (12.0, 1.0)], 0.1),
            "Use `--wait b`: against a, each run saves 15.0 s of CPU time (75%)."
        );
        assert!(advice(&[(10.0, 9.0), (8.0, 16.0), (8.05, 6.0)], 0.1).starts_with("Use `--wait c`"));
        assert!(advice(&[(10.0, 20.0), (11.0, 5.0)], 2.0).starts_with("Keep"));
    }

    #[test]
    fn a_variant_that_failed_or_printed_something_else_is_never_advised() {
        let mut results = measured(&[(10.0, 10.0), (1.0, 1.0), (2.0, 2.0), (10.0, 10.0)], 0.1);
        results.variants[1].odd_outputs = 1;
        results.variants[2].failures.push("status 1".into());
        assert_eq!(of(&results).0, Some(0));
        results.variants[0].odd_outputs = 1;
        assert_eq!(of(&results).0, Some(3));
        results.variants[3].odd_outputs = 1;
        assert_eq!(of(&results).0, None);
    }
}
