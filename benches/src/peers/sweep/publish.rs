//! Putting the results in the manual.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::part::{self, Part, Suite};
use super::{heat_map, summary};
use crate::distinct;
use crate::peers::in_workspace;
use crate::peers::mpi::Kind;
use crate::statistics::geometric_mean;
use crate::table::{markdown_header, markdown_row};

/// What lies between these two lines of a page is replaced.
const MARKS: [&str; 2] = ["<!-- Written by `benches/sweep --publish` -->\n", "<!-- End of the sweep -->\n"];

pub fn write(parts: &[Part]) -> Result<()> {
    let has_baseline = summary::ranked(parts).iter().any(|it| it.2.rival == Kind::Baseline);
    ensure!(
        !has_baseline,
        "some results are ratios to a baseline; to publish, measure them again with peers"
    );
    let failures = summary::failures(parts);
    let failures =
        if failures.is_empty() { failures } else { format!("\nThese did not finish:\n{failures}\n") };
    let (table, worst) = (summary::table(parts), summary::worst_cells(parts, 10));
    let tables = format!("{table}\n{}\n\n{worst}{failures}", runs(parts));
    for (page, text) in [("docs/performance.md", tables), ("README.md", headline(parts)?)] {
        let path = in_workspace(page);
        let new =
            replace(&fs::read_to_string(&path)?, &text).with_context(|| format!("{page} lacks {MARKS:?}"))?;
        fs::write(path, new)?;
    }
    Ok(fs::write(in_workspace("docs/performance.svg"), heat_map::draw(parts))?)
}

fn runs(parts: &[Part]) -> String {
    let samples = parts.iter().flat_map(|part| &part.cells).filter_map(|cell| cell.samples.get(&Kind::Lull));
    let [least, most] =
        samples.map(Vec::len).fold([usize::MAX, 0], |[least, most], it| [least.min(it), most.max(it)]);
    let times = if least == most { least.to_string() } else { format!("{least} to {most}") };
    let missing = part::all().filter(|&it| parts.iter().all(|part| (part.suite, part.setting) != it));
    let missing = Vec::from_iter(missing.map(|(suite, setting)| Part::new(suite, setting).title()));
    let missing =
        if missing.is_empty() { String::new() } else { format!(" Not measured: {}.", missing.join("; ")) };
    format!("Runs of lull in each cell: {times}.{missing}")
}

fn headline(parts: &[Part]) -> Result<String> {
    let cells = summary::ranked(parts);
    let (part, cell, worst) = cells.first().context("no cell has a ratio")?;
    let mean = |suite: Option<Suite>| {
        let chosen = cells.iter().filter(|it| suite.is_none_or(|suite| it.0.suite == suite));
        summary::ratio(geometric_mean(&Vec::from_iter(chosen.map(|it| it.2.ratio()))))
    };
    let suites = distinct(parts.iter().map(|part| part.suite));
    Ok(format!(
        "Over {} cells, lull takes **{} of the time** of whichever is fastest in each, by the geometric mean. It is over\n\
         5% slower in {}, and the worst takes {:.1} times as long ({}: {}).\n\n{}\n{}\n",
        cells.len(),
        mean(None),
        cells.iter().filter(|it| it.2.ratio() > 1.05).count(),
        worst.ratio(),
        part.title(),
        cell.key.title(),
        markdown_header(&Vec::from_iter(
            ["Suite"].into_iter().chain(suites.iter().map(|suite| suite.title()))
        )),
        markdown_row("lull ÷ best peer", suites.iter().map(|&suite| mean(Some(suite)))),
    ))
}

fn replace(page: &str, text: &str) -> Option<String> {
    let (before, rest) = page.split_once(MARKS[0])?;
    Some([before, MARKS[0], "\n", text, "\n", MARKS[1], rest.split_once(MARKS[1])?.1].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marked_part_of_a_page_changes() {
        let page = |middle| ["Before\n", MARKS[0], middle, MARKS[1], "After\n"].concat();
        assert_eq!(replace(&page("old\n"), "new\n"), Some(page("\nnew\n\n")));
        assert_eq!(replace("Before\n", "new\n"), None);
    }
}
