//! The results as CSV: a row for each figure.

use csv::{QuoteStyle, WriterBuilder};
use serde::Serialize;

use super::measure::Axis;
use super::{Results, VERSION};

/// The names of the fields are the header. The figures are text, so that they have no exponent.
#[derive(Default, Serialize)]
struct Row<'a> {
    version: u32,
    command: &'a str,
    variant: String,
    wait: Option<String>,
    spin_us: Option<u64>,
    transport: Option<String>,
    measure: &'a str,
    bytes: Option<u64>,
    idle_us: Option<u64>,
    ranks: Option<u64>,
    unit: &'a str,
    median: Option<String>,
    min: Option<String>,
    max: Option<String>,
    runs: usize,
    failures: usize,
    odd_outputs: usize,
    /// Only results in which some variant sets it have this column.
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<String>,
}

impl Results {
    /// What `--csv` writes.
    pub fn to_csv(&self) -> String {
        let command = as_text(&self.command);
        let has_progress = self.variants.iter().any(|variant| variant.progress.is_some());
        let rows = self.figures().map(|(case, index)| {
            let (variant, summary) = (&self.variants[index], self.summary(case, index));
            Row {
                version: VERSION,
                command: &command,
                variant: as_name(&variant.name()),
                wait: variant.wait.as_deref().map(as_name),
                spin_us: variant.spin,
                transport: variant.transport.as_deref().map(as_name),
                measure: case.0.key,
                bytes: case.along(Axis::Bytes),
                idle_us: case.along(Axis::Idle),
                ranks: case.along(Axis::Ranks),
                unit: case.0.unit,
                median: summary.map(|it| it.median.to_string()),
                min: summary.map(|it| it.min.to_string()),
                max: summary.map(|it| it.max.to_string()),
                runs: self.samples(case, index).len(),
                failures: variant.failures.len(),
                odd_outputs: variant.odd_outputs,
                progress: has_progress.then(|| as_name(variant.progress.as_deref().unwrap_or_default())),
            }
        });
        match &rows.collect::<Vec<_>>()[..] {
            // The writer learns the header from a row.
            [] => write(&[Row::default()]).split_inclusive('\n').take(1).collect(),
            rows => write(rows),
        }
    }
}

fn write(rows: &[Row<'_>]) -> String {
    // The users' words have their quotes already: some spreadsheets split at semicolons too.
    let mut writer = WriterBuilder::new().quote_style(QuoteStyle::Never).from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.serialize(row)).expect("a row is flat");
    String::from_utf8(writer.into_inner().expect("memory takes all")).expect("every field is text")
}

/// Quotes the user's words, and keeps a spreadsheet from taking them for a formula.
fn as_text(words: &str) -> String {
    let guard = if words.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("\"{guard}{}\"", words.replace('"', "\"\""))
}

/// The same, unless it is as plain as the built-in names are.
fn as_name(name: &str) -> String {
    let is_plain = |it: char| it.is_alphanumeric() || " /=:+._".contains(it);
    let stays = name.chars().all(is_plain) && name.chars().next().is_none_or(char::is_alphabetic);
    if stays { name.into() } else { as_text(name) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Tool;

    #[test]
    fn a_command_is_never_a_formula() {
        assert_eq!(
            ["=a", " @a", "-a \"b\"", "a;=b"].map(as_text),
            ["\"'=a\"", "\"' @a\"", "\"'-a \"\"b\"\"\"", "\"a;=b\""]
        );
    }

    #[test]
    fn nor_is_a_name() {
        assert_eq!(
            ["poll:5us+block/tcp", "--wait block", "A=1,2", "A=;=1"].map(as_name),
            ["poll:5us+block/tcp", "\"'--wait block\"", "\"A=1,2\"", "\"A=;=1\""]
        );
    }

    #[test]
    fn without_figures_there_is_a_header() {
        let csv = Results::new(Tool::Compare, "false".into(), 1, Vec::new()).to_csv();
        assert!(csv.starts_with("version,command,") && csv.ends_with(",odd_outputs\n"), "{csv}");
    }
}
