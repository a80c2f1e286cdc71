//! Screens as SVG. Each character is placed by its cell, so the grid holds in any font.

use std::collections::BTreeMap;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::style::Modifier;

use super::box_drawing::{self, CORNER_RADIUS, Corner, PixelRect, STROKE};
use super::cells::{self, BASELINE, FONT_SIZE, ScreenCell};
use crate::theme::Rgb;

const FONTS: &str = "'DejaVu Sans Mono',Menlo,Consolas,'Liberation Mono',monospace";

pub fn svg(screen: &Buffer) -> String {
    let page_colour = cells::background(screen);
    let [mut backgrounds, mut blocks, mut lines] = <[Fills; 3]>::default();
    let mut corners = String::new();
    let mut lettered = Vec::new();
    for screen_cell in cells::cells(screen) {
        if screen_cell.background != page_colour {
            backgrounds.add(screen_cell.background, PixelRect::of(&screen_cell));
        }
        let drawing = box_drawing::drawing(&screen_cell);
        for patch in drawing.patches {
            // Snapping to pixels hides the seams between blocks, but would make thin lines uneven.
            let is_thin = patch.width.min(patch.height) <= STROKE;
            let fills = if is_thin { &mut lines } else { &mut blocks };
            fills.add(drawing.colour, patch);
        }
        corners.extend(drawing.corner.map(|corner| arc(corner, drawing.colour)));
        lettered.extend(drawing.needs_font.then_some(screen_cell));
    }
    let words: String = lettered.chunk_by(are_one_word).map(word).collect();
    let (width, height) = cells::picture_size(screen.area.as_size());
    // Two thirds of the drawing's units is the size of a usual terminal font.
    let (shown_width, shown_height) = (width * 2 / 3, height * 2 / 3);
    let [backgrounds, blocks, lines] = [backgrounds, blocks, lines].map(|fills| fills.paths());
    let page_colour = hex(page_colour);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{shown_width}" height="{shown_height}" viewBox="0 0 {width} {height}">
<rect width="{width}" height="{height}" rx="8" fill="{page_colour}"/>
<g shape-rendering="crispEdges">
{backgrounds}{blocks}</g>
{lines}<g fill="none" stroke-width="{STROKE}">
{corners}</g>
<g font-family="{FONTS}" font-size="{FONT_SIZE}">
{words}</g>
</svg>
"#
    )
}

/// Rectangles by colour. One path holds each colour's, since separate shapes show seams when scaled.
#[derive(Default)]
struct Fills(BTreeMap<Rgb, Vec<PixelRect>>);

impl Fills {
    fn add(&mut self, colour: Rgb, patch: PixelRect) {
        let patches = self.0.entry(colour).or_default();
        match patches.last_mut() {
            Some(last) if (last.x + last.width, last.y, last.height) == (patch.x, patch.y, patch.height) => {
                last.width += patch.width;
            }
            _ => patches.push(patch),
        }
    }

    fn paths(&self) -> String {
        let outline = |PixelRect { x, y, width, height }: &PixelRect| format!("M{x} {y}h{width}v{height}h-{width}z");
        let path = |(colour, patches): (&Rgb, &Vec<PixelRect>)| {
            let outlines: String = patches.iter().map(outline).collect();
            format!("<path fill=\"{}\" d=\"{outlines}\"/>\n", hex(*colour))
        };
        self.0.iter().map(path).collect()
    }
}

fn arc(Corner { centre: (x, y), side }: Corner, colour: Rgb) -> String {
    let radius = CORNER_RADIUS as i32;
    let (across, down) = (side.0 * radius, side.1 * radius);
    let clockwise = u8::from(side.0 == side.1);
    let path = format!("M{x} {y}m{across} 0a{radius} {radius} 0 0 {clockwise} {} {down}", -across);
    format!("<path stroke=\"{}\" d=\"{path}\"/>\n", hex(colour))
}

/// Other symbols stand alone: they may come from another font, or be several characters.
fn are_one_word(a: &ScreenCell, b: &ScreenCell) -> bool {
    (a.x + 1, a.y, a.foreground, a.modifier) == (b.x, b.y, b.foreground, b.modifier)
        && a.symbol.len() == 1
        && b.symbol.len() == 1
}

fn word(screen_cells: &[ScreenCell]) -> String {
    let first = &screen_cells[0];
    let lefts = screen_cells.iter().map(ScreenCell::left).join(" ");
    let (baseline, colour) = (first.top() + BASELINE, hex(first.foreground));
    let when = |modifier, attribute| {
        if first.modifier.contains(modifier) { attribute } else { "" }
    };
    let bold = when(Modifier::BOLD, r#" font-weight="bold""#);
    let italic = when(Modifier::ITALIC, r#" font-style="italic""#);
    let text: String = screen_cells.iter().map(|screen_cell| screen_cell.symbol).collect();
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x=\"{lefts}\" y=\"{baseline}\" fill=\"{colour}\"{bold}{italic}>{text}</text>\n")
}

fn hex([r, g, b]: Rgb) -> String {
    format!("#{r:02x}{g:02x}{b:02x}")
}
