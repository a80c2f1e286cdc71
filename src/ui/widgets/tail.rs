//! A view of lines that arrive at the bottom: the console, the program's output and the MI log share it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Line as Row;

use super::{Move, columns, put_lines, put_right, styled};
use crate::journal::MessageKind;
use crate::session::{Line, TextStyle};
use crate::theme::Role;
use crate::ui::DrawContext;

const TAB_WIDTH: usize = 8;

#[derive(Default)]
pub struct Tail {
    /// How many rows above the newest the view ends.
    back: usize,
    height: usize,
    /// Leaves blank the rows of the commands that the user gave.
    pub hides_commands: bool,
}

impl Tail {
    pub fn go(&mut self, resume_kind: Move) {
        let page = self.height.saturating_sub(1).max(1);
        self.back = match resume_kind {
            Move::Up => self.back + 1,
            Move::Down => self.back.saturating_sub(1),
            Move::PageUp => self.back + page,
            Move::PageDown => self.back.saturating_sub(page),
            Move::Top => usize::MAX / 2,
            Move::Bottom => 0,
            Move::Scroll(rows) => self.back.saturating_add_signed(-rows),
            Move::Left | Move::Right => self.back,
        };
    }

    /// Draws from the top while there is room, and gives the number of rows used. `newest_first` is read lazily.
    pub fn draw<T>(
        &mut self,
        cx: &DrawContext,
        newest_first: impl Iterator<Item = T>,
        render: impl Fn(&T) -> Row<'static>,
        area: Rect,
        buf: &mut Buffer,
    ) -> u16 {
        self.height = area.height.into();
        let items: Vec<_> = newest_first.take(self.back + self.height).collect();
        self.back = items.len().saturating_sub(self.height);
        put_lines(buf, area, items[self.back..].iter().rev().map(render));
        if let Some(last) = area.rows().next_back().filter(|_| self.back > 0) {
            put_right(buf, last, &Row::from(cx.span(Role::Match, format!(" ↓ {} more ", self.back))));
        }
        (items.len() - self.back) as u16
    }

    /// How many rows a line is folded into.
    pub fn rows_of(line: &Line, width: u16) -> usize {
        columns(&line.text, TAB_WIDTH).div_ceil(usize::from(width).max(1)).max(1)
    }

    /// Draws lines of text, folding those that are too long.
    pub fn draw_lines<'a>(
        &mut self,
        cx: &DrawContext,
        lines: impl DoubleEndedIterator<Item = &'a Line>,
        area: Rect,
        buf: &mut Buffer,
    ) -> u16 {
        let (width, hides_commands) = (usize::from(area.width).max(1), self.hides_commands);
        let pieces = lines
            .rev()
            .flat_map(|line| (0..Self::rows_of(line, area.width)).rev().map(move |piece| (line, piece * width)));
        self.draw(
            cx,
            pieces,
            |&(line, start)| match line.message_kind {
                MessageKind::Typed if hides_commands => Row::default(),
                _ => Row::from(styled(&line.text, &styles(cx, line), TAB_WIDTH, start..start + width)),
            },
            area,
            buf,
        )
    }
}

fn styles(cx: &DrawContext, line: &Line) -> Vec<(std::ops::Range<usize>, Style)> {
    let base = cx.style(match line.message_kind {
        MessageKind::Plain => Role::Text,
        MessageKind::Typed => Role::Prompt,
        MessageKind::Log => Role::Warning,
        MessageKind::Notice => Role::Accent,
        MessageKind::Error => Role::Error,
    });
    // A theme with no colour for errors has none at all, and then the program gets none either.
    let has_colour = cx.style(Role::Error).fg.is_some();
    let style = |text_style: TextStyle| Style {
        fg: text_style.color.filter(|_| has_colour).map(Color::Indexed),
        ..if text_style.bold { Style::new().bold() } else { Style::new() }
    };
    let ends = line.text_styles.iter().skip(1).map(|&(start, _)| start).chain([line.text.len()]);
    [(0..line.text.len(), base)]
        .into_iter()
        .chain(line.text_styles.iter().zip(ends).map(|(&(start, text_style), end)| (start..end, style(text_style))))
        .collect()
}
