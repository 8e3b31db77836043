//! Which figures go into which picture.

use std::ops::Range;

use lull_monitor::reader::format;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::histograms;
use super::picture::{self, Area, Drawn, GRID, INK, colour, font, mark, shortened, text, width_of};
use crate::distinct;
use crate::results::measure::{Axis, OVERLAP_WAIT, WAKE_CPU, WAKE_DELAY};
use crate::results::{Case, Results, Variant, show, with_unit};
use crate::statistics::Summary;

/// In pixels: where plots begin, the height of their picture, and the height of a row.
const TOP: i32 = 52;
const HEIGHT: i32 = 310;
const ROW: i32 = 20;

/// The variants of one transport and progress mode, which share a plot.
pub struct Family {
    pub title: String,
    pub members: Vec<usize>,
}

pub fn families(results: &Results) -> impl Iterator<Item = Family> {
    let title_of = |variant: usize| {
        let Variant { transport, progress, .. } = &results.variants[variant];
        let transport = if transport.as_deref() == Some("tcp") { "TCP" } else { "default transport" };
        format!(
            "{transport}{}",
            if progress.as_deref() == Some("calls") { ", progress in calls" } else { "" }
        )
    };
    let all = 0..results.variants.len();
    distinct(all.clone().map(title_of)).into_iter().map(move |title| Family {
        members: all.clone().filter(|&it| title_of(it) == title).collect(),
        title,
    })
}

impl Family {
    /// A picture with a legend, left of which `draw` gets an area of this `width`.
    fn figure(
        &self,
        results: &Results,
        width: i32,
        [title, caption]: [&str; 2],
        draw: impl FnOnce(&Area<'_>) -> Drawn,
    ) -> String {
        let legend = 34 + width_of(self.members.iter().map(|&it| results.variants[it].policy()));
        let size = (width + legend, HEIGHT.max(TOP + ROW * self.members.len() as i32));
        picture::figure(size, &format!("{title}, {}", self.title), caption, |area| {
            for (series, &variant) in self.members.iter().enumerate() {
                let y = TOP + 6 + ROW * series as i32;
                mark(area, (width + 12, y), series)?;
                text(area, (width + 26, y), HPos::Left, &shortened(&results.variants[variant].policy()))?;
            }
            draw(&area.clone().shrink((0, 0), (width, HEIGHT)))
        })
    }
}

/// Whole powers of ten around the medians of all families, so that their plots have one scale, and a little more, lest
/// rounding cost an end its label.
fn decades(results: &Results, cases: &[Case]) -> Range<f64> {
    let all = results
        .figures()
        .filter(|it| cases.contains(&it.0))
        .filter_map(|(case, it)| results.summary(case, it));
    let powers: Vec<_> = all.filter(|it| it.median > 0.0).map(|it| it.median.log10()).collect();
    let (low, high) = Summary::of(&powers).map_or((0.0, 0.0), |it| (it.min.floor(), it.max.ceil()));
    0.999 * 10f64.powf(low)..1.001 * 10f64.powf(high.max(low + 1.0))
}

/// Draws each series of points over a logarithmic y axis, joined by a line.
fn plot<X>(
    area: &Area<'_>,
    x: X,
    label: &dyn Fn(&f64) -> String,
    y: Range<f64>,
    all: &[Vec<(f64, f64)>],
) -> Drawn
where
    X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let mut builder = ChartBuilder::on(area);
    builder.margin_top(TOP).margin_right(20).x_label_area_size(54).y_label_area_size(66);
    let mut chart = builder.build_cartesian_2d(x, y.clone().log_scale())?;
    let short = |value: &f64| format::number(*value).parse().unwrap_or(*value).to_string();
    let mut mesh = chart.configure_mesh();
    mesh.x_labels(3).x_label_formatter(label).y_labels(7).y_label_formatter(&short).max_light_lines(0);
    mesh.label_style(font().color(&INK)).axis_style(GRID).bold_line_style(GRID).draw()?;
    let whole = area.use_screen_coord();
    for (series, points) in all.iter().enumerate() {
        let pixels: Vec<_> =
            points.iter().map(|&(at, value)| chart.backend_coord(&(at, value.max(y.start)))).collect();
        pixels.iter().try_for_each(|&pixel| mark(&whole, pixel, series))?;
        whole.draw(&PathElement::new(pixels, colour(series).stroke_width(2)))?;
    }
    Ok(())
}

/// Wake-up delay against CPU: a picture for each transport, with a panel for each idle time.
pub fn trade_offs(results: &Results) -> String {
    const PANEL: i32 = 215;
    /// The title needs the room of two.
    const PANELS: Range<usize> = 2..4;
    const CAPTION: &str = "A rank idles for the time above each panel, and then a message comes. Each mark is a way \
        to wait, and lower left is better: it answers sooner, and has used less of its core meanwhile.";
    let cases: Vec<_> = results.cases().filter(|case| case.0 == WAKE_DELAY).collect();
    let picture = |family: &Family, cases: &[Case]| {
        let width = PANEL * cases.len().max(PANELS.start) as i32;
        family.figure(results, width, ["Wake-up delay (µs) against CPU", CAPTION], |area| {
            text(area, (width / 2, HEIGHT - 14), HPos::Center, "CPU that the waiting rank used")?;
            for (panel, &Case(_, idle)) in area.split_evenly((1, cases.len())).iter().zip(cases) {
                let title = format!("after {} idle", Axis::Idle.show(idle));
                text(panel, (panel.dim_in_pixel().0 as i32 / 2 + 23, TOP - 14), HPos::Center, &title)?;
                let point = |&variant| {
                    let median = |measure| results.summary(Case(measure, idle), variant).map(|it| it.median);
                    Vec::from_iter(median(WAKE_CPU).zip(median(WAKE_DELAY)))
                };
                let points: Vec<_> = family.members.iter().map(point).collect();
                plot(panel, 0.0..100.0, &|cpu| format!("{cpu}%"), decades(results, cases), &points)?;
            }
            Ok(())
        })
    };
    families(results)
        .flat_map(|family| cases.chunks(PANELS.end).map(move |cases| picture(&family, cases)))
        .collect()
}

/// The pictures of one table: histograms if it has any, curves if it is a series, and otherwise bars for each column.
pub fn of(results: &Results, cases: &[Case]) -> String {
    if let (Some(bins), [p50, p99, others @ ..]) = (results.bins(cases[0]), cases) {
        let histograms =
            families(results).map(|family| histograms::of(results, &family, [*p50, *p99], bins.clone()));
        return histograms.chain(others.iter().map(|&case| bars(results, case))).collect();
    }
    let is_series = cases.len() > 2 && cases.iter().all(|case| case.0 == cases[0].0);
    match is_series {
        true => families(results).map(|family| curves(results, &family, cases)).collect(),
        false => cases.iter().map(|&case| bars(results, case)).collect(),
    }
}

fn curves(results: &Results, family: &Family, cases: &[Case]) -> String {
    const MOST_LABELS: f64 = 6.0;
    let (measure, first, last) = (cases[0].0, cases[0].1 as f64, cases[cases.len() - 1].1 as f64);
    let mut labelled: Vec<_> = cases.iter().map(|case| case.1 as f64).collect();
    labelled.dedup_by(|next, kept| *next / *kept < (last / first).powf(1.0 / MOST_LABELS));
    let curve = |&variant| {
        cases
            .iter()
            .filter_map(|&case| Some((case.1 as f64, results.summary(case, variant)?.median)))
            .collect()
    };
    let curves: Vec<_> = family.members.iter().map(curve).collect();
    let caption =
        format!("{} Each line joins the medians of one way to wait, on logarithmic axes.", measure.meaning);
    family.figure(results, 370, [&with_unit(measure.label, measure), &caption], |area| {
        let axis = if measure.axis == Some(Axis::Idle) { "idle time" } else { "size of a message" };
        text(area, (208, HEIGHT - 14), HPos::Center, axis)?;
        let label = |&at: &f64| Case(measure, at as u64).parameter().unwrap_or_default();
        let x = (first..last).log_scale().with_key_points(labelled);
        plot(area, x, &label, decades(results, cases), &curves)
    })
}

/// A bar to each median, and a whisker over the range of the runs.
fn bars(results: &Results, case: Case) -> String {
    let summaries: Vec<_> =
        (0..results.variants.len()).map(|variant| results.summary(case, variant)).collect();
    // These plots are read against each other, so they have one scale.
    let is_alike = |other: &Case| *other == case || [case.0.table, other.0.table] == [OVERLAP_WAIT; 2];
    let alike = results
        .figures()
        .filter(|(other, _)| is_alike(other))
        .filter_map(|(it, variant)| results.summary(it, variant));
    let longest =
        alike.map(|it| it.max).fold(if case.0.unit == "%" { 100.0 } else { f64::EPSILON }, f64::max);
    let (rows, policies) = (summaries.len(), distinct(results.variants.iter().map(Variant::policy)));
    let names = 16 + width_of(results.variants.iter().map(Variant::name)).max(90);
    let whiskers =
        if results.repeats > 1 { " A bar ends at the median, and its line spans all runs." } else { "" };
    let caption = format!("{}{whiskers}", case.0.meaning);
    picture::figure((490.max(names + 300), 44 + ROW * rows as i32), &case.label(), &caption, |area| {
        let mut builder = ChartBuilder::on(area);
        builder.margin_top(30).margin_bottom(14).margin_left(names).margin_right(80);
        let chart = builder.build_cartesian_2d(0.0..longest, rows as f64..0.0)?;
        for (row, (variant, summary)) in results.variants.iter().zip(summaries).enumerate() {
            let at = |value| chart.backend_coord(&(value, row as f64 + 0.5));
            let (left, y) = at(0.0);
            text(area, (left - 8, y), HPos::Right, &shortened(&variant.name()))?;
            let Some(Summary { median, min, max }) = summary else {
                text(
                    area,
                    (left, y),
                    HPos::Left,
                    if variant.failures.is_empty() { "not measured" } else { "failed" },
                )?;
                continue;
            };
            let series = policies.iter().position(|it| *it == variant.policy()).unwrap_or(0);
            let end = at(median).0.max(left + 1);
            area.draw(&Rectangle::new([(left, y - 6), (end, y + 7)], colour(series).filled()))?;
            area.draw(&PathElement::new(vec![at(min), at(max)], INK))?;
            text(area, (at(max).0 + 6, y), HPos::Left, &show(median, case.0))?;
        }
        Ok(())
    })
}
