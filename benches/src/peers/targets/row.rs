//! A figure beside its target.

use lull_monitor::reader::format::number;

use crate::statistics::median;
use crate::table::{markdown_header, markdown_row};

/// What a figure must be, beside the one that it is compared with.
#[derive(Clone, Copy)]
pub enum Target {
    /// At most so many times the other, plus so much.
    Within(f64, f64),
    /// At most so many times the other, by the median of the ratios within each round.
    InEachRound(f64),
    UnderShare(f64),
    Under(f64),
}

/// The samples are by round, and there are none of a run that failed.
pub struct Row {
    pub title: String,
    pub unit: &'static str,
    pub samples: Vec<f64>,
    pub others: Vec<f64>,
    pub target: Target,
}

pub fn heading() -> String {
    markdown_header(&["Benchmark", "lull", "Compared with", "Ratio", "Target", "Met"])
}

impl Row {
    pub fn line(&self) -> String {
        let (figure, other, unit) = (median(&self.samples), median(&self.others), self.unit);
        let ratio = match self.target {
            Target::InEachRound(_) => {
                median(&self.samples.iter().zip(&self.others).map(|(a, b)| a / b).collect::<Vec<_>>())
            }
            _ => figure.zip(other).filter(|it| it.1 > 0.0).map(|(figure, other)| figure / other),
        };
        let (target, is_met) = match self.target {
            Target::Within(factor, slack) => (
                format!("≤ {factor}×{}", if slack > 0.0 { format!(" + {slack} {unit}") } else { "".into() }),
                figure.zip(other).map(|(figure, other)| figure <= factor * other + slack),
            ),
            Target::InEachRound(factor) => (format!("≤ {factor}×"), ratio.map(|it| it <= factor)),
            Target::UnderShare(share) => (format!("< {share}×"), ratio.map(|it| it < share)),
            Target::Under(limit) => (format!("< {limit} {unit}"), figure.map(|it| it < limit)),
        };
        let show = |value: Option<f64>| value.map_or("failed".into(), |it| format!("{} {unit}", number(it)));
        let other = if matches!(self.target, Target::Under(_)) { String::new() } else { show(other) };
        let verdict = is_met.map_or("", |is_met| if is_met { "yes" } else { "**no**" });
        let ratio = ratio.map(|it| format!("{it:.3}")).unwrap_or_default();
        markdown_row(&self.title, [show(figure), other, ratio, target, verdict.into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(samples: &[f64], others: &[f64], target: Target) -> String {
        Row { title: "A".into(), unit: "ms", samples: samples.into(), others: others.into(), target }.line()
    }

    #[test]
    fn a_target_is_judged_by_medians() {
        let twice = Target::Within(2.0, 0.3);
        assert_eq!(
            line(&[0.4, 50.0, 0.45], &[0.1], twice),
            "| A | 0.450 ms | 0.100 ms | 4.500 | ≤ 2× + 0.3 ms | yes |"
        );
        assert!(line(&[0.55], &[0.1], twice).ends_with("| **no** |"));
        assert!(line(&[1.0], &[10.0], Target::UnderShare(0.1)).ends_with("| < 0.1× | **no** |"));
        assert_eq!(line(&[0.0], &[], Target::Under(0.05)), "| A | 0 ms |  |  | < 0.05 ms | yes |");
    }

    #[test]
    fn a_machine_that_slows_midway_costs_no_target() {
        let line = line(&[1.0, 3.0, 3.0], &[1.0, 1.0, 3.0], Target::InEachRound(1.03));
        assert!(line.ends_with("| 1.000 | ≤ 1.03× | yes |"), "{line}");
    }

    #[test]
    fn a_failure_is_no_verdict() {
        assert_eq!(line(&[1.0], &[], Target::Within(1.0, 0.0)), "| A | 1.00 ms | failed |  | ≤ 1× |  |");
    }
}
