//! Lines and blocks as geometry. A font's own do not fill the cell, and leave seams.

use ratatui::style::Modifier;

use super::cells::{self, BASELINE, CELL_HEIGHT, CELL_WIDTH, ScreenCell};
use crate::theme::Rgb;

/// The thickness of a light line.
pub(super) const STROKE: u32 = 2;
pub(super) const CORNER_RADIUS: u32 = CELL_WIDTH / 2;

/// Each symbol's lines to the left, right, top and bottom: 1 is light and 2 is heavy.
#[rustfmt::skip]
const LINES: &[(char, [u32; 4])] = &[
    ('─', [1, 1, 0, 0]), ('│', [0, 0, 1, 1]), ('┌', [0, 1, 0, 1]), ('┐', [1, 0, 0, 1]),
    ('└', [0, 1, 1, 0]), ('┘', [1, 0, 1, 0]), ('├', [0, 1, 1, 1]), ('┤', [1, 0, 1, 1]),
    ('┬', [1, 1, 0, 1]), ('┴', [1, 1, 1, 0]), ('┼', [1, 1, 1, 1]), ('╴', [1, 0, 0, 0]),
    ('╶', [0, 1, 0, 0]), ('╵', [0, 0, 1, 0]), ('╷', [0, 0, 0, 1]), ('━', [2, 2, 0, 0]),
    ('┃', [0, 0, 2, 2]), ('┏', [0, 2, 0, 2]), ('┓', [2, 0, 0, 2]), ('┗', [0, 2, 2, 0]),
    ('┛', [2, 0, 2, 0]), ('┣', [0, 2, 2, 2]), ('┫', [2, 0, 2, 2]), ('┳', [2, 2, 0, 2]),
    ('┻', [2, 2, 2, 0]), ('╋', [2, 2, 2, 2]), ('╸', [2, 0, 0, 0]), ('╺', [0, 2, 0, 0]),
];

/// A rectangle of pixels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct PixelRect {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

impl PixelRect {
    pub fn of(screen_cell: &ScreenCell) -> PixelRect {
        patch(screen_cell.left(), screen_cell.top(), screen_cell.width(), CELL_HEIGHT)
    }
}

/// A quarter circle that joins the middle of a cell's side to its vertical centre line.
#[derive(Clone, Copy)]
pub(super) struct Corner {
    pub centre: (u32, u32),
    /// Which side of its centre the arc lies on, as -1 or 1 for x and for y.
    pub side: (i32, i32),
}

/// How to draw a tile over its background, in the picture's pixels.
pub(super) struct Drawing {
    pub colour: Rgb,
    pub patches: Vec<PixelRect>,
    pub corner: Option<Corner>,
    /// Whether the symbol is still to be drawn from a font.
    pub needs_font: bool,
}

pub(super) fn drawing(screen_cell: &ScreenCell) -> Drawing {
    let symbol = screen_cell.symbol.parse::<char>().ok();
    let figure = symbol.and_then(figure);
    let needs_font = figure.is_none();
    let mut patches = figure.unwrap_or_default();
    for (modifier, y) in [(Modifier::UNDERLINED, BASELINE + 3), (Modifier::CROSSED_OUT, CELL_HEIGHT / 2)] {
        if screen_cell.modifier.contains(modifier) {
            patches.push(patch(0, y, screen_cell.width(), 1));
        }
    }
    for patch in &mut patches {
        patch.x += screen_cell.left();
        patch.y += screen_cell.top();
    }
    let corner = symbol.and_then(corner_side).map(|side| {
        let centre = |middle: u32, side: i32| middle.saturating_add_signed(-side * CORNER_RADIUS as i32);
        let x = centre(screen_cell.left() + CELL_WIDTH / 2, side.0);
        Corner { centre: (x, centre(screen_cell.top() + CELL_HEIGHT / 2, side.1)), side }
    });
    let opacity = match symbol {
        Some('░') => 64,
        Some('▒') => 128,
        Some('▓') => 192,
        _ => 255,
    };
    Drawing { colour: cells::mix(screen_cell.background, screen_cell.foreground, opacity), patches, corner, needs_font }
}

/// The symbol's rectangles within its cell, if it is one that we draw ourselves.
fn figure(symbol: char) -> Option<Vec<PixelRect>> {
    let (width, height) = (CELL_WIDTH, CELL_HEIGHT);
    let past = |first: char| symbol as u32 - first as u32;
    let stub = height / 2 - CORNER_RADIUS;
    let middle = (width - STROKE) / 2;
    Some(match symbol {
        ' ' => Vec::new(),
        '\0'..='~' => return None,
        '╭' | '╮' => vec![patch(middle, height - stub, STROKE, stub)],
        '╰' | '╯' => vec![patch(middle, 0, STROKE, stub)],
        '░' | '▒' | '▓' => vec![patch(0, 0, width, height)],
        '▁'..='█' => {
            let filled = height * (past('▁') + 1) / 8;
            vec![patch(0, height - filled, width, filled)]
        }
        '▉'..='▏' => vec![patch(0, 0, (width * (7 - past('▉'))).div_ceil(8), height)],
        '▀' => vec![patch(0, 0, width, height / 2)],
        '▔' => vec![patch(0, 0, width, height / 8)],
        '▐' => vec![patch(width / 2, 0, width / 2, height)],
        '▕' => vec![patch(width - STROKE, 0, STROKE, height)],
        '▖'..='▟' => {
            // One bit for each quarter, in reading order.
            let filled = [4, 8, 1, 13, 9, 7, 11, 2, 6, 14][past('▖') as usize];
            let quarter = |bit| patch(bit % 2 * width / 2, bit / 2 * height / 2, width / 2, height / 2);
            set_bits(filled).map(quarter).collect()
        }
        // The font has none of the next three.
        '\u{2800}'..='\u{28ff}' => set_bits(past('\u{2800}')).map(braille_dot).collect(),
        '⏸' => vec![patch(2, 7, 3, 12), patch(7, 7, 3, 12)],
        '⋮' => [5, 11, 17].map(|y| patch(middle, y, STROKE, STROKE)).into(),
        _ => lines(LINES.iter().find(|(own, _)| *own == symbol)?.1),
    })
}

fn corner_side(symbol: char) -> Option<(i32, i32)> {
    match symbol {
        '╭' => Some((-1, -1)),
        '╮' => Some((1, -1)),
        '╰' => Some((-1, 1)),
        '╯' => Some((1, 1)),
        _ => None,
    }
}

fn lines([left, right, top, bottom]: [u32; 4]) -> Vec<PixelRect> {
    let thickness = STROKE * left.max(right).max(top).max(bottom);
    let span = |before: u32, after: u32, size: u32| {
        let start = if before > 0 { 0 } else { (size - thickness) / 2 };
        let end = if after > 0 { size } else { (size + thickness) / 2 };
        (start, end - start)
    };
    let (x, width) = span(left, right, CELL_WIDTH);
    let (y, height) = span(top, bottom, CELL_HEIGHT);
    let across = (left + right > 0).then(|| patch(x, (CELL_HEIGHT - thickness) / 2, width, thickness));
    let down = (top + bottom > 0).then(|| patch((CELL_WIDTH - thickness) / 2, y, thickness, height));
    across.into_iter().chain(down).collect()
}

fn braille_dot(bit: u32) -> PixelRect {
    let (column, row) = if bit < 6 { (bit / 3, bit % 3) } else { (bit - 6, 3) };
    patch(2 + column * CELL_WIDTH / 2, 2 + row * CELL_HEIGHT / 4, 3, 3)
}

fn set_bits(bits: u32) -> impl Iterator<Item = u32> {
    (0..8).filter(move |bit| bits >> bit & 1 == 1)
}

fn patch(x: u32, y: u32, width: u32, height: u32) -> PixelRect {
    PixelRect { x, y, width, height }
}
