//! The picture of test against size: a block for each suite, with a panel for each setting.

use super::part::{Part, Setting};
use crate::distinct;
use crate::table::escape;

/// The greatest ratio of each colour. They are ColorBrewer's red and blue, which most people can tell apart.
const SCALE: [(f64, &str); 8] = [
    (0.25, "#2166ac"),
    (0.5, "#4393c3"),
    (0.8, "#92c5de"),
    (0.95, "#d1e5f0"),
    (1.05, "#e4e4e4"),
    (1.25, "#f4a582"),
    (2.0, "#d6604d"),
    (f64::INFINITY, "#8e0b21"),
];
const CAPTION: [&str; 2] = [
    "Each cell is one test at one size in bytes: lull's median time ÷ that of the best other MPI. Blue is a win for lull, and red a loss.",
    "Tests without a size span their panel. A cell is white where the test does not run, or no other MPI finished it.",
];
const ROW: usize = 12;
const LABELS: usize = 180;
const GAP: usize = 14;
/// The widths of the panels, by setting.
const PANELS: [usize; 4] = [360, 174, 174, 174];

fn left_of(setting: Setting) -> usize {
    LABELS + PANELS[..setting as usize].iter().map(|width| width + GAP).sum::<usize>()
}

fn short(size: u64) -> String {
    let unit =
        [(20, "M"), (10, "K")].into_iter().find(|(shift, _)| size > 0 && size.is_multiple_of(1 << shift));
    unit.map_or(size.to_string(), |(shift, unit)| format!("{}{unit}", size >> shift))
}

#[derive(Default)]
struct Picture {
    /// The outlines that each colour fills.
    shapes: [String; SCALE.len()],
    texts: String,
}

impl Picture {
    fn text(&mut self, (x, y): (usize, usize), class: &str, text: &str) {
        self.texts += &format!("<text x=\"{x}\" y=\"{y}\" class=\"{class}\">{}</text>\n", escape(text));
    }

    fn tile(&mut self, (x, y): (usize, usize), width: usize, ratio: f64) {
        let colour = SCALE.partition_point(|&(most, _)| most < ratio);
        self.shapes[colour] += &format!("M{x} {y}h{}v{}H{x}z", width.saturating_sub(1), ROW - 1);
    }

    fn legend(&mut self, top: usize) {
        for (index, (most, _)) in SCALE.into_iter().enumerate() {
            let left = LABELS + 45 * index;
            self.tile((left, top), 45, most);
            if most.is_finite() {
                self.text((left + 45, top + 2 * ROW), "middle", &most.to_string());
            }
        }
        self.text((LABELS - 6, top + ROW - 2), "end", "lull ÷ best other");
    }

    /// Draws the parts of one suite, and gives their bottom.
    fn block(&mut self, parts: &[Part], top: usize) -> usize {
        let mut rows = distinct(parts.iter().flat_map(|part| &part.cells).map(|cell| cell.key.row.as_str()));
        rows.sort_unstable();
        let top_of = |row: usize| top + (2 + row) * ROW + 6;
        self.text((LABELS - 6, top + ROW), "end bold", parts[0].suite.title());
        for (index, row) in rows.iter().enumerate() {
            self.text((LABELS - 6, top_of(index) + ROW - 3), "end", row);
        }
        for part in parts {
            let (left, panel) = (left_of(part.setting), PANELS[part.setting as usize]);
            let mut sizes = distinct(part.cells.iter().filter_map(|cell| cell.key.size));
            sizes.sort_unstable();
            let edge = |column: usize| left + column * panel / sizes.len().max(1);
            self.text((left, top + ROW), "bold", part.setting.title());
            for (column, &size) in sizes.iter().enumerate().step_by((28 * sizes.len()).div_ceil(panel).max(1))
            {
                self.text(
                    (edge(column).midpoint(edge(column + 1)), top + 2 * ROW + 2),
                    "middle",
                    &short(size),
                );
            }
            for (cell, contest) in part.contests() {
                let column = cell.key.size.map(|size| sizes.partition_point(|&it| it < size));
                let (x, width) = column.map_or((left, panel), |it| (edge(it), edge(it + 1) - edge(it)));
                let row = rows.partition_point(|&row| row < cell.key.row.as_str());
                self.tile((x, top_of(row)), width, contest.ratio());
            }
        }
        top_of(rows.len()) + GAP
    }
}

/// An SVG file.
pub fn draw(parts: &[Part]) -> String {
    let mut picture = Picture::default();
    picture.text((10, 24), "title", "lull beside the best of the other MPIs, by test and size");
    picture.text((10, 44), "caption", CAPTION[0]);
    picture.text((10, 60), "caption", CAPTION[1]);
    picture.legend(72);
    let height = parts.chunk_by(|a, b| a.suite == b.suite).fold(110, |top, parts| picture.block(parts, top));
    let width = left_of(Setting::Tcp) + PANELS[Setting::Tcp as usize] + GAP;
    let path = |(shape, (_, colour)): (&String, _)| format!("<path fill=\"{colour}\" d=\"{shape}\"/>\n");
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
         <style>text{{font-family:sans-serif;font-size:10px;fill:#1c2430}}.end{{text-anchor:end}}.middle{{text-anchor:middle}}\
         .bold{{font-size:12px;font-weight:bold}}.caption{{font-size:12px}}.title{{font-size:16px;font-weight:bold}}</style>\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n{}{}</svg>\n",
        String::from_iter(picture.shapes.iter().zip::<[(f64, &str); 8]>(SCALE).map(path)),
        picture.texts
    )
}

#[cfg(test)]
mod tests {
    use super::super::part::tests::part_of;
    use super::*;
    use crate::peers::mpi::Kind;

    #[test]
    fn a_cell_has_the_colour_of_its_ratio_in_the_column_of_its_size() {
        let cell = |size, lull| [("Bcast", size, Kind::Lull, lull), ("Bcast", size, Kind::Intel, 1.0)];
        let mut picture = Picture::default();
        picture.block(&[part_of(&[cell(1024, 3.0), cell(8, 1.05)].concat())], 0);
        assert_eq!(picture.shapes, ["", "", "", "", "M180 30h179v11H180z", "", "", "M360 30h179v11H360z"]);
        assert!(picture.texts.contains(">1K<"));
    }
}
