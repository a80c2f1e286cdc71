//! Puts text on the screen. Control characters never get through, and what does not fit ends in an ellipsis.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthChar;

use super::{take_left, take_right};
use crate::theme::Role;
use crate::ui::DrawContext;

/// Draws on the first row of `area`, and gives the columns used.
pub fn put(buf: &mut Buffer, area: Rect, line: &Line) -> u16 {
    let area = area.intersection(buf.area);
    if area.is_empty() {
        return 0;
    }
    let mut x = area.x;
    for span in &line.spans {
        let room = usize::from(area.right() - x);
        x = buf.set_stringn(x, area.y, &span.content, room, line.style.patch(span.style)).0;
        if span.content.len() > room
            && span.content.trim_end().chars().filter_map(char::width).take(4 * room + 4).sum::<usize>() > room
        {
            buf[(area.right() - 1, area.y)].set_char('…');
            return area.width;
        }
    }
    x - area.x
}

/// Draws at the end of `row`, and gives what is left of it.
pub fn put_right(buf: &mut Buffer, mut row: Rect, line: &Line) -> Rect {
    let width = line.width().min(row.width.into()) as u16;
    put(buf, take_right(&mut row, width), line);
    row
}

/// Draws at the start of `row`, and cuts what it used off it.
pub fn put_next(buf: &mut Buffer, row: &mut Rect, line: &Line) -> Rect {
    let used = put(buf, *row, line);
    take_left(row, used)
}

/// Draws a line on each row, from the top.
pub fn put_lines<'a>(buf: &mut Buffer, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
    for (row, line) in area.rows().zip(lines) {
        put(buf, row, &line);
    }
}

/// Breaks prose into rows.
pub fn wrap(text: &str, width: u16) -> Vec<String> {
    let options =
        textwrap::Options::new(usize::from(width).max(1)).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&text[..text.floor_char_boundary(8192)], options).into_iter().map(String::from).collect()
}

/// What a pane says in place of content that it lacks.
pub fn draw_hint(cx: &DrawContext, text: impl std::fmt::Display, area: Rect, buf: &mut Buffer) {
    let area = area.inner(Margin::new(1, 0));
    put_lines(buf, area, wrap(&text.to_string(), area.width).into_iter().map(|line| cx.span(Role::Dim, line).into()));
}

/// Marks the row that a cursor is on. A theme with no tint reverses it, which would turn bars upside down and hide
/// the cursor's own cell, so then only the row's label is marked.
pub fn shade_row(selection: Style, mut row: Rect, label_width: u16, buf: &mut Buffer) {
    buf.set_style(if selection.bg.is_some() { row } else { take_left(&mut row, label_width) }, selection);
}

/// Marks the cell that a cursor is on.
pub fn reversed_if(is_selected: bool, style: Style) -> Style {
    if is_selected { style.reversed() } else { style }
}

/// The columns that a line takes with tabs expanded.
pub fn columns(text: &str, tab_width: usize) -> usize {
    text.chars().fold(0, |column, character| column + advance(character, column, tab_width))
}

fn advance(character: char, column: usize, tab_width: usize) -> usize {
    if character == '\t' { tab_width - column % tab_width } else { character.width().unwrap_or(1) }
}

/// The columns `columns` of a line with tabs expanded. Later styles are laid over earlier ones.
pub fn styled<'a>(
    text: &str,
    styles: &[(Range<usize>, Style)],
    tab_width: usize,
    columns: Range<usize>,
) -> Vec<Span<'a>> {
    let mut spans: Vec<Span> = Vec::new();
    let mut column = 0;
    for (offset, character) in text.char_indices() {
        if column >= columns.end {
            break;
        }
        let width = advance(character, column, tab_width);
        let shown = (column + width).saturating_sub(column.max(columns.start));
        let is_hidden = column < columns.start && shown == 0;
        column += width;
        if is_hidden {
            continue;
        }
        let style = styles
            .iter()
            .filter(|(range, _)| range.contains(&offset))
            .fold(Style::new(), |all, (_, style)| all.patch(*style));
        if spans.last().is_none_or(|span| span.style != style) {
            spans.push(Span::styled(String::new(), style));
        }
        let content = spans.last_mut().expect("a span was just added").content.to_mut();
        match character {
            _ if character == '\t' || shown < width => content.extend(std::iter::repeat_n(' ', shown)),
            _ if character.is_control() => content.push('\u{fffd}'),
            _ => content.push(character),
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, columns: Range<usize>) -> String {
        styled(text, &[], 4, columns).iter().map(|span| &*span.content).collect()
    }

    #[test]
    fn expands_tabs_and_cuts_by_column() {
        assert_eq!(shown("a\tb漢c", 0..20), "a   b漢c");
        assert_eq!(shown("a\tb漢c", 2..20), "  b漢c");
        assert_eq!(shown("a\tb漢c", 6..20), " c");
        assert_eq!(shown("\x1b[2J", 0..20), "\u{fffd}[2J");
    }

    #[test]
    fn marks_a_cut_and_lets_no_control_through() {
        let mut buf = Buffer::empty(Rect::new(0, 0, 6, 2));
        put(&mut buf, Rect::new(0, 0, 6, 1), &Line::from("abcdefgh"));
        put(&mut buf, Rect::new(0, 1, 6, 1), &Line::from("a\x1b\u{9b}b"));
        assert_eq!(buf, Buffer::with_lines(["abcde…", "ab    "]));
    }
}
