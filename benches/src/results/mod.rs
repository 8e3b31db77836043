//! What `lull bench` or `lull compare` has measured: as figures, tables, JSON, CSV and a page.

mod csv;
mod export;
mod json;
pub(crate) mod measure;
mod page;
mod variant;

use std::collections::BTreeMap;

use lull_monitor::reader::format;

use crate::histogram::Histogram;
use crate::statistics::Summary;
use crate::table::Table;
pub use export::Export;
use measure::{Axis, Measure};
pub use variant::Variant;

/// Raised when a field of the JSON or a column of the CSV goes, or changes its meaning.
const VERSION: u32 = 1;

/// A measure at one value of its axis, or at 0 if it has none.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Case(pub &'static Measure, pub u64);

impl Case {
    /// The parameter, if the measure has this axis.
    fn along(self, axis: Axis) -> Option<u64> {
        (self.0.axis == Some(axis)).then_some(self.1)
    }

    pub(crate) fn parameter(self) -> Option<String> {
        self.0.axis.map(|axis| axis.show(self.1))
    }

    pub(crate) fn label(self) -> String {
        let word = if self.0.axis == Some(Axis::Idle) { "at" } else { "of" };
        let parameter = self.parameter().map(|it| format!(" {word} {it}")).unwrap_or_default();
        with_unit(&format!("{}{parameter}", self.0.label), self.0)
    }
}

pub(crate) fn with_unit(title: &str, measure: &Measure) -> String {
    if measure.unit.is_empty() { title.into() } else { format!("{title} ({})", measure.unit) }
}

/// The figures that are shown together.
struct Section {
    title: String,
    cases: Vec<Case>,
    table: Table,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tool {
    Bench,
    Compare,
}

/// Every sample of every variant.
pub struct Results {
    tool: Tool,
    /// The version of lull that measured.
    lull: String,
    /// The program that was compared, or the command of the bench.
    command: String,
    machine: String,
    repeats: u32,
    pub(crate) variants: Vec<Variant>,
    /// In sentences.
    pub(crate) findings: Vec<String>,
    /// Why the figures may mislead, in sentences.
    pub(crate) warnings: Vec<String>,
    /// The variant that `lull compare` says to use.
    pub(crate) advised: Option<usize>,
    /// Of all runs together, by the key of the median's samples and by variant.
    histograms: BTreeMap<((usize, u64), usize), Histogram>,
    /// By the measure's place among all and the parameter, and then by variant.
    samples: BTreeMap<(usize, u64), Vec<Vec<f64>>>,
}

impl Results {
    pub(crate) fn new(tool: Tool, command: String, repeats: u32, variants: Vec<Variant>) -> Self {
        Self {
            tool,
            lull: env!("CARGO_PKG_VERSION").into(),
            command,
            machine: machine(),
            repeats,
            variants,
            findings: Vec::new(),
            warnings: Vec::new(),
            advised: None,
            histograms: BTreeMap::new(),
            samples: BTreeMap::new(),
        }
    }

    fn tool_name(&self) -> &'static str {
        if self.tool == Tool::Bench { "bench" } else { "compare" }
    }

    pub(crate) fn add(&mut self, case: Case, variant: usize, value: f64) {
        self.samples.entry(key(case)).or_insert_with(|| vec![Vec::new(); self.variants.len()])[variant]
            .push(value);
    }

    pub(crate) fn add_delays(&mut self, case: Case, variant: usize, microseconds: f64, count: u64) {
        self.histograms.entry((key(case), variant)).or_default().add(microseconds, count);
    }

    fn histogram(&self, case: Case, variant: usize) -> Option<&Histogram> {
        self.histograms.get(&(key(case), variant))
    }

    /// The bins that hold a case's histograms, if it has any.
    fn bins(&self, case: Case) -> Option<std::ops::Range<i32>> {
        let mut all = (0..self.variants.len()).filter_map(|variant| self.histogram(case, variant)).peekable();
        all.peek().is_some().then(|| Histogram::span(all))
    }

    pub(crate) fn cases(&self) -> impl Iterator<Item = Case> {
        self.samples.keys().map(|&(measure, parameter)| Case(measure::ALL[measure], parameter))
    }

    /// Each case with each variant.
    fn figures(&self) -> impl Iterator<Item = (Case, usize)> {
        self.cases().flat_map(|case| (0..self.variants.len()).map(move |variant| (case, variant)))
    }

    pub(crate) fn samples(&self, case: Case, variant: usize) -> &[f64] {
        self.samples.get(&key(case)).map_or(&[], |all| &all[variant])
    }

    pub(crate) fn summary(&self, case: Case, variant: usize) -> Option<Summary> {
        Summary::of(self.samples(case, variant))
    }

    /// Whether any run failed.
    pub fn has_failures(&self) -> bool {
        self.variants.iter().any(|variant| !variant.failures.is_empty())
    }

    /// A sentence for each variant that had any.
    pub(crate) fn failures(&self) -> Vec<String> {
        let sentence = |variant: &Variant| {
            let count = variant.failures.len();
            let runs = if count == 1 { "run" } else { "runs" };
            Some(format!(
                "{}: {count} {runs} FAILED, the first with {}",
                variant.name(),
                variant.failures.first()?
            ))
        };
        self.variants.iter().filter_map(sentence).collect()
    }

    /// What the cells of the tables mean.
    pub(crate) fn legend(&self) -> String {
        match (self.repeats, self.tool) {
            (1, _) => "One run each.".into(),
            (runs, Tool::Bench) => format!("Medians of {runs} runs in turns, ± half of their range."),
            (runs, Tool::Compare) => format!("Medians of {runs} runs in turns, and their range."),
        }
    }

    fn sections(&self) -> Vec<Section> {
        let cases: Vec<Case> = self.cases().collect();
        let mut sections = Vec::new();
        for cases in cases.chunk_by(|a, b| a.0.table == b.0.table) {
            match self.bins(cases[0]) {
                // Each gap between arrivals has a table of its own.
                Some(_) => {
                    sections.extend(crate::distinct(cases.iter().map(|case| case.1)).into_iter().map(|gap| {
                        self.section(&cases.iter().copied().filter(|case| case.1 == gap).collect::<Vec<_>>())
                    }))
                }
                None => sections.push(self.section(cases)),
            }
        }
        sections
    }

    fn section(&self, cases: &[Case]) -> Section {
        let measure = cases[0].0;
        let is_series = measure.axis.is_some() && cases.iter().all(|case| case.0 == measure);
        let gap = cases[0].parameter().filter(|_| self.bins(cases[0]).is_some());
        let titles = cases.iter().map(|case| match gap {
            Some(_) => with_unit(case.0.label, case.0),
            None => case.parameter().filter(|_| is_series).unwrap_or(case.label()),
        });
        let row = |(index, variant): (usize, &Variant)| {
            std::iter::once(variant.name()).chain(cases.iter().map(|&case| self.cell(case, index))).collect()
        };
        Section {
            title: match &gap {
                Some(gap) => format!("{}, {gap} apart on average", measure.table),
                None if is_series => with_unit(measure.table, measure),
                None => measure.table.into(),
            },
            cases: cases.into(),
            table: Table {
                header: std::iter::once("variant".into()).chain(titles).collect(),
                rows: self.variants.iter().enumerate().map(row).collect(),
            },
        }
    }

    fn cell(&self, case: Case, variant: usize) -> String {
        let Some(Summary { median, min, max }) = self.summary(case, variant) else { return "-".into() };
        let show = |value: f64| show(value, case.0);
        match self.tool {
            _ if self.repeats == 1 || case.0.table == measure::WAITS => show(median),
            Tool::Compare => format!("{} ({} to {})", show(median), show(min), show(max)),
            Tool::Bench => {
                format!("{} {:>5}", show(median), format!("±{:.0}%", 50.0 * (max - min) / median.max(1e-9)))
            }
        }
    }
}

/// A value without its unit.
pub(crate) fn show(value: f64, measure: &Measure) -> String {
    if measure.unit.is_empty() { format!("{value:.0}") } else { format::number(value) }
}

fn key(Case(measure, parameter): Case) -> (usize, u64) {
    (measure::ALL.iter().position(|&other| other == measure).expect("every measure is listed"), parameter)
}

/// The processor, the cores that this process may use, and the kernel.
fn machine() -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{model}, {cores} cores, Linux {}", read("/proc/sys/kernel/osrelease").trim())
}
