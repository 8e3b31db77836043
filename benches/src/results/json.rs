//! The formats `lull-bench` and `lull-compare`, which hold every sample. Fields are written in the alphabet's order.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::measure::{self, Axis};
use super::{Case, Results, Tool, VERSION, Variant};
use crate::histogram::Histogram;

#[derive(Serialize, Deserialize)]
struct Saved {
    #[serde(skip_serializing_if = "Option::is_none")]
    advised: Option<String>,
    command: String,
    figures: Vec<SavedFigure>,
    findings: Vec<String>,
    format: String,
    lull: String,
    machine: String,
    repeats: u32,
    variants: Vec<SavedVariant>,
    version: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedFigure {
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    histogram: Vec<SavedBin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idle_us: Option<u64>,
    max: Option<f64>,
    measure: String,
    median: Option<f64>,
    min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranks: Option<u64>,
    samples: Vec<f64>,
    unit: String,
    variant: String,
}

#[derive(Serialize, Deserialize)]
struct SavedBin {
    count: u64,
    from_us: f64,
    to_us: f64,
}

#[derive(Serialize, Deserialize)]
struct SavedVariant {
    failures: Vec<String>,
    name: String,
    odd_outputs: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<String>,
    spin_us: Option<u64>,
    transport: Option<String>,
    wait: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    words: Option<String>,
}

impl Results {
    /// What `--json` writes.
    pub fn to_json(&self) -> String {
        let variants = self.variants.iter().map(|variant| SavedVariant {
            failures: variant.failures.clone(),
            name: variant.name(),
            odd_outputs: variant.odd_outputs,
            progress: variant.progress.clone(),
            spin_us: variant.spin,
            transport: variant.transport.clone(),
            wait: variant.wait.clone(),
            words: variant.words.clone(),
        });
        let figures = self.figures().map(|(case, index)| {
            let summary = self.summary(case, index);
            let bins = self.histogram(case, index).into_iter().flat_map(|it| &it.0);
            let bin = |(&bin, &count)| SavedBin {
                count,
                from_us: Histogram::edge(bin),
                to_us: Histogram::edge(bin + 1),
            };
            SavedFigure {
                bytes: case.along(Axis::Bytes),
                histogram: bins.map(bin).collect(),
                idle_us: case.along(Axis::Idle),
                max: summary.map(|it| it.max),
                measure: case.0.key.into(),
                median: summary.map(|it| it.median),
                min: summary.map(|it| it.min),
                ranks: case.along(Axis::Ranks),
                samples: self.samples(case, index).into(),
                unit: case.0.unit.into(),
                variant: self.variants[index].name(),
            }
        });
        let saved = Saved {
            advised: self.advised.map(|index| self.variants[index].name()),
            command: self.command.clone(),
            figures: figures.collect(),
            findings: self.findings.clone(),
            format: format!("lull-{}", self.tool_name()),
            lull: self.lull.clone(),
            machine: self.machine.clone(),
            repeats: self.repeats,
            variants: variants.collect(),
            version: VERSION,
            warnings: self.warnings.clone(),
        };
        serde_json::to_string_pretty(&saved).expect("every key is a string") + "\n"
    }

    /// Reads what `--json` wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        let saved: Saved = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let tool = match saved.format.as_str() {
            "lull-bench" => Tool::Bench,
            "lull-compare" => Tool::Compare,
            other => bail!("the format `{other}` is neither lull-bench nor lull-compare"),
        };
        ensure!(saved.version == VERSION, "this lull reads version {VERSION}, and not {}", saved.version);
        let variants = saved.variants.into_iter().map(|saved| {
            let SavedVariant {
                failures, odd_outputs, progress, spin_us: spin, transport, wait, words, ..
            } = saved;
            Variant { wait, spin, transport, progress, words, failures, odd_outputs }
        });
        let Saved { command, findings, lull, machine, repeats, warnings, .. } = saved;
        let mut results = Self {
            lull,
            machine,
            findings,
            warnings,
            ..Self::new(tool, command, repeats, variants.collect())
        };
        results.advised = saved.advised.map(|name| results.index_of(&name)).transpose()?;
        for SavedFigure { measure, bytes, histogram, idle_us, ranks, variant, samples, .. } in saved.figures {
            let measure =
                measure::find(&measure).with_context(|| format!("there is no measure `{measure}`"))?;
            let index = results.index_of(&variant)?;
            let case = Case(measure, bytes.or(idle_us).or(ranks).unwrap_or(0));
            samples.into_iter().for_each(|value| results.add(case, index, value));
            for SavedBin { count, from_us, to_us } in histogram {
                results.add_delays(case, index, from_us.midpoint(to_us), count);
            }
        }
        Ok(results)
    }

    fn index_of(&self, variant: &str) -> Result<usize> {
        let index = self.variants.iter().position(|it| it.name() == variant);
        index.with_context(|| format!("the variant `{variant}` is not listed"))
    }
}
