//! The delays of each way to wait, one histogram above the other.

use std::ops::Range;

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::picture::{self, GRID, INK, colour, shortened, text, width_of};
use super::plots::Family;
use crate::histogram::Histogram;
use crate::results::{Case, Results};

/// In pixels: where the rows begin, their height, that of a full bin, and the room for the marks below a row.
const TOP: i32 = 32;
const ROW: i32 = 36;
const FULL: f64 = 24.0;
const MARKS: i32 = 7;

pub fn of(results: &Results, family: &Family, [p50, p99]: [Case; 2], bins: Range<i32>) -> String {
    let names = family.members.iter().map(|&it| results.variants[it].policy());
    let left = 24 + width_of(names.clone());
    let (right, bottom) = (460.max(left + 300), TOP + ROW * family.members.len() as i32);
    let (first, last) = (Histogram::edge(bins.start), Histogram::edge(bins.end));
    let x = |delay: f64| {
        left + (f64::from(right - left) * (delay / first).log(last / first).clamp(0.0, 1.0)) as i32
    };
    let title = format!("{} at {}, {}", p50.0.table, p50.parameter().unwrap_or_default(), family.title);
    let caption = format!(
        "{} Each row shows how often each delay occurred, on a logarithmic axis. The filled mark below it is p50, \
         and the hollow one p99. Further left is better.",
        p50.0.meaning
    );
    picture::figure((right + 30, bottom + 28), &title, &caption, |area| {
        for decade in
            (first.log10().round() as i32..=last.log10().round() as i32).map(|power| 10f64.powi(power))
        {
            area.draw(&PathElement::new(vec![(x(decade), TOP), (x(decade), bottom + 4)], GRID))?;
            text(area, (x(decade), bottom + 14), HPos::Center, &Histogram::label(decade))?;
        }
        for (series, (&variant, name)) in family.members.iter().zip(names).enumerate() {
            let floor = TOP + ROW * (series as i32 + 1) - MARKS;
            text(area, (left - 8, floor - 8), HPos::Right, &shortened(&name))?;
            area.draw(&PathElement::new(vec![(left, floor), (right, floor)], GRID))?;
            let Some(histogram) = results.histogram(p50, variant) else {
                text(area, (left + 4, floor - 8), HPos::Left, "failed")?;
                continue;
            };
            for &bin in histogram.0.keys() {
                // A tail of single messages must show.
                let height = (FULL * histogram.height(bin)).max(2.0) as i32;
                let corners =
                    [(x(Histogram::edge(bin)), floor - height), (x(Histogram::edge(bin + 1)), floor)];
                area.draw(&Rectangle::new(corners, colour(series).filled()))?;
            }
            for (case, style) in [(p99, INK.into()), (p50, INK.filled())] {
                let at = results.summary(case, variant).map(|it| (x(it.median), floor + 4));
                at.map_or(Ok(()), |at| area.draw(&Circle::new(at, 3, style)))?;
            }
        }
        Ok(())
    })
}
