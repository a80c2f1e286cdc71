//! Memory as rows of numbers, or of bytes with their characters. Only the rows in view are read.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use crate::inspect::memory::pages::{ElementBits, Pages};
use crate::inspect::memory::region::{MemoryView, Region};
use crate::protocol::{Fact, Unavailable};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{Cursor, Move, put, put_lines, reversed_if, take_top};

/// The columns begin as wide as this many elements around the cursor need.
const SAMPLE: u64 = 64;
/// Between bytes and their characters.
const CHARACTER_GAP: u16 = 2;

/// As last drawn.
#[derive(Default)]
pub struct TableView {
    rows: Cursor,
    first_row: u64,
    /// The elements in a row, of which a matrix shows only some.
    per_row: u64,
    first_column: u64,
    columns_shown: u16,
    has_characters: bool,
    label_width: u16,
    cell_width: u16,
    heading_rows: u16,
    /// The longest value seen. Columns only grow, so that scrolling does not make them jump about.
    widest: usize,
}

impl TableView {
    pub fn draw(
        &mut self,
        cx: &DrawContext,
        pages: &mut Pages,
        (region, look): (Region, MemoryView),
        index: u64,
        mut area: Rect,
        buf: &mut Buffer,
    ) {
        let (element, whole) = (region.element, area);
        // A row's label must not grow, and move the columns, while the rows scroll by.
        let last = region.count.unwrap_or((index + 1).max(1000) * 10) - 1;
        let label = |first: u64| match (look, region.columns) {
            (MemoryView::Hex, _) => region.pointer(first).address.to_string(),
            (_, Some(columns)) => format!("[{}]", first / columns),
            (_, None) => format!("[{first}]"),
        };
        let label_width = label(last).len() + 1;
        let near = index / SAMPLE * SAMPLE..(index / SAMPLE * SAMPLE + SAMPLE).min(region.len());
        let sample =
            near.filter(|_| self.widest == 0).filter_map(|at| pages.cell(region.pointer(at), element.bytes).ok()?.bits);
        self.widest = sample.map(|bits| element.cell(bits).len()).fold(self.widest, usize::max);
        let cell_width = self.widest.max(2).max(region.columns.map_or(0, |columns| columns.to_string().len()))
            + if look == MemoryView::Hex { 1 } else { 2 };
        let room = usize::from(area.width).saturating_sub(label_width + 3);
        let fitting = (room / (cell_width + usize::from(look == MemoryView::Hex))).clamp(1, 64) as u64;
        let per_row = region.columns.unwrap_or(1 << fitting.ilog2());
        let (row, column) = (index / per_row, index % per_row);
        let shown = fitting.min(per_row);
        self.first_column = self.first_column.clamp((column + 1).saturating_sub(shown), column).min(per_row - shown);
        let columns = self.first_column..self.first_column + shown;

        let heading = take_top(&mut area, region.columns.is_some().into());
        let numbers = columns
            .clone()
            .map(|at| cx.span(if at == column { Role::Accent } else { Role::Dim }, format!("{at:>cell_width$}")));
        if self.rows.index != row as usize {
            self.rows.jump(row as usize);
        }
        let window = self.rows.window(region.len().div_ceil(per_row) as usize, area.height);
        (self.first_row, self.per_row, self.heading_rows) = (window.start as u64, per_row, heading.height);
        (self.columns_shown, self.has_characters) = (shown as u16, look == MemoryView::Hex);
        (self.label_width, self.cell_width) = (label_width as u16 + 1, cell_width as u16);

        let (mut lines, widest) = (Vec::new(), self.widest);
        for first in window.map(|row| row as u64 * per_row) {
            let indices = first + columns.start..(first + columns.end).min(region.len());
            let cells: Vec<_> = indices.clone().map(|at| pages.cell(region.pointer(at), element.bytes)).collect();
            let mut line = Line::from(cx.span(Role::Address, format!("{:>label_width$} ", label(first))));
            match row_without_values(cx, &cells) {
                Some(reason) => line.push_span(reason),
                None => {
                    for (at, cell) in indices.zip(&cells) {
                        let (text, role) = show(region, cell);
                        let length = text.chars().count();
                        self.widest = self.widest.max(length);
                        let mark = if cell.as_ref().is_ok_and(|cell| cell.changed) { "*" } else { " " };
                        line.extend([
                            Span::raw(" ".repeat((cell_width - 1).saturating_sub(length))),
                            cx.span(Role::Changed, mark),
                            Span::styled(text, reversed_if(at == index, cx.style(role))),
                        ]);
                    }
                    if look == MemoryView::Hex {
                        let padding =
                            " ".repeat((shown as usize - cells.len()) * cell_width + usize::from(CHARACTER_GAP));
                        line.push_span(cx.span(Role::Dim, padding + &String::from_iter(cells.iter().map(character))));
                    }
                }
            }
            lines.push(line);
        }
        if self.widest > widest.max(2) {
            return self.draw(cx, pages, (region, look), index, whole, buf);
        }
        put(buf, heading, &Line::from_iter([Span::raw(" ".repeat(label_width + 1))].into_iter().chain(numbers)));
        put_lines(buf, area, lines);
    }

    /// Gives the element that the cursor moves to.
    pub fn go(&mut self, index: u64, resume_kind: Move) -> u64 {
        let per_row = self.per_row.max(1);
        let index = match resume_kind {
            Move::Left => index.saturating_sub(1),
            Move::Right => index + 1,
            _ => {
                self.rows.go(resume_kind);
                return self.rows.index as u64 * per_row + index % per_row;
            }
        };
        match (index / per_row).cmp(&(self.rows.index as u64)) {
            std::cmp::Ordering::Less => self.rows.go(Move::Up),
            std::cmp::Ordering::Greater => self.rows.go(Move::Down),
            std::cmp::Ordering::Equal => {}
        }
        index
    }

    pub fn element_at(&mut self, at: Position) -> Option<u64> {
        let x = at.x.saturating_sub(self.label_width);
        let column = match x.checked_sub(self.columns_shown * self.cell_width + CHARACTER_GAP) {
            Some(character) if self.has_characters => character,
            _ => x / self.cell_width.max(1),
        };
        let row =
            at.y.checked_sub(self.heading_rows).filter(|row| column < self.columns_shown && self.rows.click(*row))?;
        Some((self.first_row + u64::from(row)) * self.per_row + self.first_column + u64::from(column))
    }
}

/// A row whose cells all lack a value for one reason gives it once.
fn row_without_values(cx: &DrawContext, cells: &[Fact<ElementBits>]) -> Option<Span<'static>> {
    match cells.iter().map(|cell| cell.as_ref().map(|cell| cell.bits)).all_equal_value().ok()? {
        Ok(Some(_)) => None,
        Ok(None) => Some(cx.span(Role::Warning, " unreadable")),
        Err(Unavailable::Pending) => Some(cx.span(Role::Dim, " …")),
        Err(unavailable) => Some(cx.span(Role::Dim, format!(" {unavailable}"))),
    }
}

fn show(region: Region, cell: &Fact<ElementBits>) -> (String, Role) {
    let Ok(ElementBits { bits, changed, stale }) = cell else { return ("…".into(), Role::Dim) };
    let Some(bits) = *bits else { return ("??".into(), Role::Warning) };
    let (text, magnitude) = (region.element.cell(bits), region.element.value(bits).magnitude());
    let role = match (stale, changed, magnitude) {
        (true, ..) => Role::Stale,
        (_, true, _) => Role::Changed,
        (.., None) => Role::Exception,
        _ => Role::Text,
    };
    (text, role)
}

fn character(cell: &Fact<ElementBits>) -> char {
    match cell {
        Ok(ElementBits { bits: Some(byte @ 0x20..0x7f), .. }) => char::from(*byte as u8),
        Ok(ElementBits { bits: Some(_), .. }) => '·',
        _ => ' ',
    }
}
