//! The tables, in Markdown.

use lull_monitor::reader::format::number;

use super::part::{Cell, Contest, Part};
use super::placement::Placement;
use crate::distinct;
use crate::peers::mpi::Kind;
use crate::statistics::geometric_mean;
use crate::table::{markdown_header, markdown_row};

fn markdown(titles: &[&str], rows: impl IntoIterator<Item = String>) -> String {
    rows.into_iter().fold(markdown_header(titles) + "\n", |table, row| table + &row + "\n")
}

pub fn ratio(ratio: Option<f64>) -> String {
    ratio.map(|ratio| format!("{ratio:.2}")).unwrap_or_default()
}

/// The cells of all parts, the worst first.
pub fn ranked(parts: &[Part]) -> Vec<(&Part, &Cell, Contest)> {
    let all = parts.iter().flat_map(|part| part.contests().map(move |(cell, it)| (part, cell, it)));
    let mut all = Vec::from_iter(all);
    all.sort_by(|a, b| b.2.ratio().total_cmp(&a.2.ratio()));
    all
}

/// A row for each part.
pub fn table(parts: &[Part]) -> String {
    let row = |part: &Part| {
        let cells = ranked(std::slice::from_ref(part));
        let mean = geometric_mean(&Vec::from_iter(cells.iter().map(|it| it.2.ratio())));
        let mean_in = |placement| {
            let contests = part.cells.iter().filter_map(|cell| cell.contest_in(placement));
            let ratios = Vec::from_iter(contests.map(Contest::ratio));
            // The mean of a few cells would not stand for the suite.
            geometric_mean(&ratios).filter(|_| 2 * ratios.len() > cells.len())
        };
        let target = part.suite.target(part.setting);
        let verdict = if mean.is_some_and(|mean| mean <= target) { "met" } else { "missed" };
        let counts = [
            cells.len(),
            cells.iter().filter(|it| it.2.placement.is_none()).count(),
            cells.iter().filter(|it| part.misses(it.2)).count(),
        ];
        let worst = cells.first().map(|(_, cell, it)| format!("{}: {:.2}", cell.key.title(), it.ratio()));
        let means = [ratio(mean), format!("{target:.1}, {verdict}")].into_iter();
        let means = means.chain(Placement::BOTH.map(mean_in).map(ratio));
        markdown_row(
            &part.title(),
            means.chain(counts.map(|it| it.to_string())).chain([worst.unwrap_or_default()]),
        )
    };
    let titles = "Suite,Geometric mean,Target,Cores near,Cores far,Cells,Mixed,Over the limit,Worst cell";
    markdown(&Vec::from_iter(titles.split(',')), parts.iter().map(row))
}

/// The worst cell of each row that misses its target, for so many rows at most.
pub fn worst_cells(parts: &[Part], most: usize) -> String {
    let mut misses = ranked(parts);
    misses.retain(|(part, _, contest)| part.misses(*contest));
    let row_of = |part: &Part, cell: &Cell| (part.suite, part.setting, cell.key.row.clone());
    let rows = distinct(misses.iter().map(|(part, cell, _)| row_of(part, cell)));
    let line = |row| {
        let cells = Vec::from_iter(misses.iter().filter(|(part, cell, _)| row_of(part, cell) == row));
        let (part, cell, it) = *cells[0];
        let figures = [
            number(it.lull),
            number(it.theirs),
            it.rival.title().into(),
            Placement::title(it.placement).into(),
            ratio(Some(it.ratio())),
        ];
        let title = format!("{}: {}", part.title(), cell.key.title());
        markdown_row(&title, figures.into_iter().chain([cells.len().to_string()]))
    };
    let titles = [
        "Worst cell of a test",
        "lull, µs",
        "Best other, µs",
        "Which",
        "Cores",
        "Ratio",
        "Sizes over the limit",
    ];
    if rows.is_empty() { String::new() } else { markdown(&titles, rows.into_iter().take(most).map(line)) }
}

/// The median microseconds of each MPI in each cell.
pub fn every_cell(parts: &[Part]) -> String {
    let cells = || parts.iter().flat_map(|part| part.cells.iter().map(move |cell| (part, cell)));
    let mut mpis = distinct(cells().flat_map(|(_, cell)| cell.samples.keys().copied()));
    mpis.sort_unstable();
    let has_baseline = mpis.contains(&Kind::Baseline);
    let row = |(part, cell): (&Part, &Cell)| {
        let medians = mpis.iter().map(|&mpi| cell.median(mpi, None).map(number).unwrap_or_default());
        let [near, far] = Placement::BOTH.map(|it| cell.contest_in(it));
        let ratios = [cell.contest(), near, far].map(|it| it.map(Contest::ratio));
        let to_baseline = cell.median(Kind::Lull, None).zip(cell.median(Kind::Baseline, None));
        let to_baseline = has_baseline.then(|| to_baseline.map(|(lull, baseline)| lull / baseline));
        let runs = cell.samples.get(&Kind::Lull).map_or(0, Vec::len).to_string();
        let ratios = ratios.into_iter().chain(to_baseline).map(ratio);
        markdown_row(&format!("{}: {}", part.title(), cell.key.title()), medians.chain(ratios).chain([runs]))
    };
    let titles = ["Cell, µs"].into_iter().chain(mpis.iter().map(|mpi| mpi.title()));
    let titles =
        titles.chain(["Ratio", "Cores near", "Cores far"]).chain(has_baseline.then_some("÷ baseline"));
    markdown(&Vec::from_iter(titles.chain(["Runs"])), cells().map(row))
}

/// The tests that have no result, or not at every size, as a list.
pub fn failures(parts: &[Part]) -> String {
    let of_part = |part: &Part| {
        let kinds = distinct(part.failures.iter().map(|it| (it.mpi, &it.cause)));
        let line = |(mpi, cause): (Kind, &String)| {
            let alike = part.failures.iter().filter(|it| (it.mpi, &it.cause) == (mpi, cause));
            let tests = distinct(alike.map(|it| it.test.as_str())).join(", ");
            format!("\n- {} in {}, {cause}: {tests}", mpi.title(), part.title())
        };
        String::from_iter(kinds.into_iter().map(line))
    };
    parts.iter().map(of_part).collect()
}

#[cfg(test)]
mod tests {
    use super::super::part::tests::part_of;
    use super::*;

    #[test]
    fn the_tables_have_the_mean_and_the_worst_size_of_each_test() {
        let cell = |size, lull| [("Bcast", size, Kind::Lull, lull), ("Bcast", size, Kind::Intel, 1.0)];
        let parts = [part_of(&[cell(8, 2.0), cell(16, 4.0), cell(32, 0.125)].concat())];
        let rows = |table: String| Vec::from_iter(table.lines().skip(2)).join("\n");
        assert_eq!(
            rows(table(&parts)),
            "| IMB-MPI1, 2 ranks | 1.00 | 0.8, missed | 1.00 |  | 3 | 0 | 2 | Bcast, 16 B: 4.00 |"
        );
        assert_eq!(
            rows(worst_cells(&parts, 9)),
            "| IMB-MPI1, 2 ranks: Bcast, 16 B | 4.00 | 1.00 | Intel MPI | near | 4.00 | 2 |"
        );
    }
}
