//! What has been measured, as figures, tables and JSON.

use std::collections::BTreeMap;

use lull_mpi::WaitMode;
use serde_json::json;

use super::measure::{self, Measure};
use crate::failure::Failure;
use crate::text;

/// Raised when a field of the JSON or a column of the CSV goes, or changes its meaning.
pub const VERSION: u32 = 1;

/// One way to run.
#[derive(Clone, Default)]
pub struct Variant {
    /// None for a program on its own MPI.
    pub wait: Option<WaitMode>,
    /// In microseconds.
    pub spin: Option<u64>,
    pub transport: Option<String>,
    /// Why each run that failed did.
    pub failures: Vec<String>,
    /// How many runs printed something else than those of the first variant.
    pub odd_outputs: usize,
}

impl Variant {
    pub fn fail(&mut self, Failure { status, message }: &Failure) {
        self.failures.push(format!("status {status}: {message}"));
    }

    /// How it waits.
    pub fn manner(&self) -> String {
        match (self.wait, self.spin) {
            (None, _) => "own MPI".into(),
            (_, Some(spin)) => format!("spin={spin}"),
            (Some(mode), _) => mode.to_string(),
        }
    }

    pub fn name(&self) -> String {
        let transport = self.transport.as_ref().filter(|it| *it != "auto");
        self.manner() + &transport.map(|it| format!("/{it}")).unwrap_or_default()
    }
}

/// A measure at one value of its axis, or at 0 if it has none.
#[derive(Clone, Copy, PartialEq)]
pub struct Case(pub &'static Measure, pub u64);

impl Case {
    pub fn parameter(self) -> Option<String> {
        self.0.axis.map(|axis| axis.show(self.1))
    }

    pub fn label(self) -> String {
        let parameter = self.parameter().map(|it| format!(" of {it}")).unwrap_or_default();
        with_unit(&format!("{}{parameter}", self.0.label), self.0)
    }
}

pub fn with_unit(title: &str, measure: &Measure) -> String {
    if measure.unit.is_empty() { title.into() } else { format!("{title} ({})", measure.unit) }
}

#[derive(Clone, Copy)]
pub struct Summary {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Summary {
    pub fn of(samples: &[f64]) -> Option<Self> {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (min, max, count) = (*sorted.first()?, *sorted.last()?, sorted.len());
        Some(Self { median: sorted[(count - 1) / 2].midpoint(sorted[count / 2]), min, max })
    }
}

pub struct Table {
    pub title: String,
    pub cases: Vec<Case>,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Bench,
    Compare,
}

pub struct Results {
    pub tool: Tool,
    /// The program that was compared, or the command of the bench.
    pub command: String,
    pub machine: String,
    pub repeats: u32,
    pub variants: Vec<Variant>,
    /// In sentences.
    pub findings: Vec<String>,
    /// By the measure's place among all and the parameter, and then by variant.
    samples: BTreeMap<(usize, u64), Vec<Vec<f64>>>,
}

impl Results {
    pub fn new(tool: Tool, command: String, repeats: u32, variants: Vec<Variant>) -> Self {
        Self {
            tool,
            command,
            machine: machine(),
            repeats,
            variants,
            findings: Vec::new(),
            samples: BTreeMap::new(),
        }
    }

    pub fn tool_name(&self) -> &'static str {
        if self.tool == Tool::Bench { "bench" } else { "compare" }
    }

    pub fn add(&mut self, case: Case, variant: usize, value: f64) {
        self.samples.entry(key(case)).or_insert_with(|| vec![Vec::new(); self.variants.len()])[variant]
            .push(value);
    }

    pub fn cases(&self) -> impl Iterator<Item = Case> {
        self.samples.keys().map(|&(measure, parameter)| Case(measure::ALL[measure], parameter))
    }

    pub fn samples(&self, case: Case, variant: usize) -> &[f64] {
        self.samples.get(&key(case)).map_or(&[], |all| &all[variant])
    }

    pub fn summary(&self, case: Case, variant: usize) -> Option<Summary> {
        Summary::of(self.samples(case, variant))
    }

    pub fn has_failures(&self) -> bool {
        self.variants.iter().any(|variant| !variant.failures.is_empty())
    }

    /// A sentence for each variant that had any.
    pub fn failures(&self) -> Vec<String> {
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
    pub fn legend(&self) -> String {
        match (self.repeats, self.tool) {
            (1, _) => "One run each.".into(),
            (runs, Tool::Bench) => format!("Medians of {runs} runs in turns, ± half of their range."),
            (runs, Tool::Compare) => format!("Medians of {runs} runs in turns, and their range."),
        }
    }

    pub fn tables(&self) -> Vec<Table> {
        let cases: Vec<Case> = self.cases().collect();
        cases.chunk_by(|a, b| a.0.table == b.0.table).map(|cases| self.table(cases)).collect()
    }

    fn table(&self, cases: &[Case]) -> Table {
        let measure = cases[0].0;
        let is_series = measure.axis.is_some() && cases.iter().all(|case| case.0 == measure);
        let titles = cases.iter().map(|case| case.parameter().filter(|_| is_series).unwrap_or(case.label()));
        let row = |(index, variant): (usize, &Variant)| {
            std::iter::once(variant.name()).chain(cases.iter().map(|&case| self.cell(case, index))).collect()
        };
        Table {
            title: if is_series { with_unit(measure.table, measure) } else { measure.table.into() },
            cases: cases.into(),
            header: std::iter::once("variant".into()).chain(titles).collect(),
            rows: self.variants.iter().enumerate().map(row).collect(),
        }
    }

    fn cell(&self, case: Case, variant: usize) -> String {
        let Some(Summary { median, min, max }) = self.summary(case, variant) else { return "-".into() };
        let show = |value: f64| show(value, case.0);
        match self.tool {
            _ if self.repeats == 1 => show(median),
            Tool::Compare => format!("{} ({} to {})", show(median), show(min), show(max)),
            Tool::Bench => {
                format!("{} {:>5}", show(median), format!("±{:.0}%", 50.0 * (max - min) / median.max(1e-9)))
            }
        }
    }

    pub fn json(&self) -> String {
        let variants = self.variants.iter().map(|variant| {
            json!({
                "name": variant.name(),
                "wait": variant.wait.map(|mode| mode.to_string()),
                "spin_us": variant.spin,
                "transport": variant.transport,
                "failures": variant.failures,
                "odd_outputs": variant.odd_outputs,
            })
        });
        let figure = |case: Case, index: usize| {
            let summary = self.summary(case, index);
            let mut figure = json!({
                "measure": case.0.key,
                "unit": case.0.unit,
                "variant": self.variants[index].name(),
                "median": summary.map(|it| it.median),
                "min": summary.map(|it| it.min),
                "max": summary.map(|it| it.max),
                "samples": self.samples(case, index),
            });
            case.0.axis.iter().for_each(|axis| figure[axis.key()] = case.1.into());
            figure
        };
        let figures =
            self.cases().flat_map(|case| (0..self.variants.len()).map(move |index| figure(case, index)));
        let all = json!({
            "format": format!("lull-{}", self.tool_name()),
            "version": VERSION,
            "lull": env!("CARGO_PKG_VERSION"),
            "command": self.command,
            "machine": self.machine,
            "repeats": self.repeats,
            "variants": variants.collect::<Vec<_>>(),
            "figures": figures.collect::<Vec<_>>(),
            "findings": self.findings,
        });
        format!("{all:#}\n")
    }
}

/// A value without its unit.
pub fn show(value: f64, measure: &Measure) -> String {
    if measure.unit.is_empty() { format!("{value:.0}") } else { text::number(value) }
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
