//! The look that all pictures share.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::table::escape;

pub const INK: RGBColor = RGBColor(0x1c, 0x24, 0x30);
pub const GRID: RGBColor = RGBColor(0xdd, 0xe1, 0xe6);
/// Okabe and Ito's and two of Tol's, which most people can tell apart. Each series has a shape of its own too.
const COLOURS: [u32; 9] =
    [0x0072b2, 0xd55e00, 0xe69f00, 0x009e73, 0xcc79a7, 0x56b4e9, 0x555555, 0x882255, 0x999933];
/// Outlines around the point that is marked.
const SHAPES: [&[Pixel]; 8] = [
    &[(-2, -5), (2, -5), (5, -2), (5, 2), (2, 5), (-2, 5), (-5, 2), (-5, -2), (-2, -5)],
    &[(-7, -7), (7, -7), (7, 7), (-7, 7), (-7, -7)],
    &[(0, -7), (7, 5), (-7, 5), (0, -7)],
    &[(0, -8), (8, 0), (0, 8), (-8, 0), (0, -8)],
    &[(-5, -5), (5, 5), (0, 0), (5, -5), (-5, 5)],
    &[(-7, 0), (7, 0), (0, 0), (0, -7), (0, 7)],
    &[(0, 7), (7, -5), (-7, -5), (0, 7)],
    &[(-6, -6), (6, -6), (-6, 6), (6, 6), (-6, -6)],
];

pub type Pixel = (i32, i32);
pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// A long name keeps so many characters at each end. The table below has it whole.
const KEPT: usize = 20;

pub fn shortened(name: &str) -> String {
    let mut characters: Vec<_> = name.chars().collect();
    if characters.len() > 2 * KEPT + 1 {
        characters.splice(KEPT..characters.len() - KEPT, ['…']);
    }
    characters.into_iter().collect()
}

/// The pixels that the widest of these names needs, at least.
pub fn width_of(names: impl Iterator<Item = String>) -> i32 {
    let width = |name: String| shortened(&name).chars().map(|it| if it.is_lowercase() { 7 } else { 8 }).sum();
    names.map(width).max().unwrap_or(0)
}

/// A `figure` element with a title, whatever `draw` adds, and a caption that says how to read it.
pub fn figure(
    (width, height): Pixel,
    title: &str,
    caption: &str,
    draw: impl FnOnce(&Area<'_>) -> Drawn,
) -> String {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (width as u32, height as u32)).into_drawing_area();
    let bold = font().style(FontStyle::Bold).color(&INK);
    let drawn = area.fill(&WHITE).and_then(|()| area.draw_text(title, &bold, (8, 8)));
    drawn.and_then(|()| draw(&area)).and_then(|()| area.present()).expect("memory takes all");
    drop(area);
    let svg = svg.replacen("<svg ", &format!("<svg role=\"img\" aria-label=\"{}\" ", escape(title)), 1);
    format!("<figure style=\"width: {width}px\">{svg}<figcaption>{}</figcaption></figure>\n", escape(caption))
}

pub fn font() -> FontDesc<'static> {
    ("sans-serif", 15).into_font()
}

pub fn colour(series: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[series % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

pub fn text(area: &Area<'_>, at: Pixel, anchor: HPos, text: &str) -> Drawn {
    area.draw_text(text, &font().color(&INK).pos(Pos::new(anchor, VPos::Center)), at)
}

/// Hollow, so that marks at one place all show.
pub fn mark(area: &Area<'_>, (x, y): Pixel, series: usize) -> Drawn {
    let outline: Vec<_> =
        SHAPES[series % SHAPES.len()].iter().map(|(right, down)| (x + right, y + down)).collect();
    area.draw(&PathElement::new(outline, colour(series).stroke_width(2)))
}
