//! Putting the results in the manual.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::part::{self, Part, Suite};
use super::{heat_map, summary};
use crate::peers::in_workspace;
use crate::peers::mpi::Kind;
use crate::statistics::geometric_mean;

/// What lies between these two lines of a page is replaced.
const MARKS: [&str; 2] = ["<!-- Written by `benches/sweep --publish` -->\n", "<!-- End of the sweep -->\n"];

pub fn write(parts: &[Part]) -> Result<()> {
    ensure!(parts.len() == part::all().count(), "to publish, run every suite in every setting first");
    let has_baseline = summary::ranked(parts).iter().any(|it| it.2.rival == Kind::Baseline);
    ensure!(
        !has_baseline,
        "some results are ratios to a baseline; to publish, measure them again with peers"
    );
    let failures = summary::failures(parts);
    let failures =
        if failures.is_empty() { failures } else { format!("\nThese did not finish:\n{failures}\n") };
    let tables = format!("{}\n{}{failures}", summary::table(parts), summary::worst_cells(parts, 10));
    for (page, text) in [("docs/performance.md", tables), ("README.md", headline(parts)?)] {
        let path = in_workspace(page);
        let new =
            replace(&fs::read_to_string(&path)?, &text).with_context(|| format!("{page} lacks {MARKS:?}"))?;
        fs::write(path, new)?;
    }
    Ok(fs::write(in_workspace("docs/performance.svg"), heat_map::draw(parts))?)
}

fn headline(parts: &[Part]) -> Result<String> {
    let cells = summary::ranked(parts);
    let (part, cell, worst) = cells.first().context("no cell has a ratio")?;
    let mean = |is_chosen: fn(Suite) -> bool| {
        let chosen = cells.iter().filter(|it| is_chosen(it.0.suite));
        geometric_mean(&Vec::from_iter(chosen.map(|it| it.2.ratio()))).context("a suite has no ratios")
    };
    Ok(format!(
        "Over {} cells, lull takes **{:.2} of the time** of whichever is fastest in each, by the geometric mean:\n\
         {:.2} in the Intel MPI Benchmarks, {:.2} in patterns from real codes, and {:.2} in NWChem, LAMMPS and PETSc.\n\
         It is over 5% slower in {} cells. The worst takes {:.1} times as long ({}: {}).\n",
        cells.len(),
        mean(|_| true)?,
        mean(|suite| !matches!(suite, Suite::Patterns | Suite::Programs))?,
        mean(|suite| suite == Suite::Patterns)?,
        mean(|suite| suite == Suite::Programs)?,
        cells.iter().filter(|it| it.2.ratio() > 1.05).count(),
        worst.ratio(),
        part.title(),
        cell.key.title(),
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
