//! What a terminal would show for a buffer, and where each cell lies in a picture.

use std::collections::BTreeMap;

use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::{Rect, Size};
use ratatui::style::Modifier;
use unicode_width::UnicodeWidthStr;

use crate::theme::{Rgb, rgb};

pub(super) const CELL_WIDTH: u32 = 12;
pub(super) const CELL_HEIGHT: u32 = 24;
/// The font's em, at which DejaVu Sans Mono advances by one cell.
pub(super) const FONT_SIZE: u32 = 20;
pub(super) const BASELINE: u32 = 19;
pub(super) const MARGIN: u32 = 12;

const DEFAULT_FOREGROUND: Rgb = [0xd4, 0xd8, 0xe0];
const DEFAULT_BACKGROUND: Rgb = [0x16, 0x18, 0x1d];

/// One symbol on screen, with its colours after reversing and dimming.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ScreenCell<'a> {
    pub x: u16,
    pub y: u16,
    pub columns: u16,
    pub symbol: &'a str,
    pub foreground: Rgb,
    pub background: Rgb,
    pub modifier: Modifier,
}

impl ScreenCell<'_> {
    pub fn left(&self) -> u32 {
        MARGIN + u32::from(self.x) * CELL_WIDTH
    }

    pub fn top(&self) -> u32 {
        MARGIN + u32::from(self.y) * CELL_HEIGHT
    }

    pub fn width(&self) -> u32 {
        u32::from(self.columns) * CELL_WIDTH
    }
}

/// The cells of the row `y` from the top, leaving out those that a wide symbol covers.
pub(super) fn row(screen: &Buffer, y: u16) -> impl Iterator<Item = ScreenCell<'_>> {
    let area = screen.area;
    let mut next = 0;
    std::iter::from_fn(move || {
        let x = Some(next).filter(|&x| x < area.width)?;
        let cell = &screen[(area.x + x, area.y + y)];
        let symbol = printable(cell);
        let columns = symbol.width().clamp(1, usize::from(area.width - x)) as u16;
        next += columns;
        let (foreground, background) = colours(cell);
        Some(ScreenCell { x, y, columns, symbol, foreground, background, modifier: cell.modifier })
    })
}

pub(super) fn cells(screen: &Buffer) -> impl Iterator<Item = ScreenCell<'_>> {
    (0..screen.area.height).flat_map(|y| row(screen, y))
}

/// The cell's symbol, unless a terminal would obey it or XML would refuse it.
pub(super) fn printable(cell: &Cell) -> &str {
    let is_unfit = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    match cell.symbol() {
        "" => " ",
        symbol if symbol.contains(is_unfit) => "\u{fffd}",
        symbol => symbol,
    }
}

/// A picture's width and height in pixels.
pub(super) fn picture_size(screen: Size) -> (u32, u32) {
    let width = u32::from(screen.width) * CELL_WIDTH;
    let height = u32::from(screen.height) * CELL_HEIGHT;
    (width + 2 * MARGIN, height + 2 * MARGIN)
}

/// The commonest background, which also fills the margin.
pub(super) fn background(screen: &Buffer) -> Rgb {
    let mut counts = BTreeMap::<Rgb, usize>::new();
    for screen_cell in cells(screen) {
        *counts.entry(screen_cell.background).or_default() += usize::from(screen_cell.columns);
    }
    let commonest = counts.into_iter().max_by_key(|&(_, count)| count);
    commonest.map_or(DEFAULT_BACKGROUND, |(colour, _)| colour)
}

/// Lays `over` on `under` with an opacity out of 255.
pub(super) fn mix(under: Rgb, over: Rgb, opacity: u8) -> Rgb {
    let opacity = u32::from(opacity);
    [0, 1, 2].map(|i| ((u32::from(under[i]) * (255 - opacity) + u32::from(over[i]) * opacity) / 255) as u8)
}

fn colours(cell: &Cell) -> (Rgb, Rgb) {
    let mut foreground = rgb(cell.fg).unwrap_or(DEFAULT_FOREGROUND);
    let mut background = rgb(cell.bg).unwrap_or(DEFAULT_BACKGROUND);
    if cell.modifier.contains(Modifier::REVERSED) {
        std::mem::swap(&mut foreground, &mut background);
    }
    if cell.modifier.contains(Modifier::DIM) {
        foreground = mix(background, foreground, 150);
    }
    (foreground, background)
}

pub(super) fn blank(size: Size) -> Buffer {
    Buffer::empty(Rect::new(0, 0, size.width, size.height))
}
