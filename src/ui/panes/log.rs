//! The latest lines of GDB/MI, both ways.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::Pane;
use crate::session::MiLine;
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{Move, Tail, styled};

#[derive(Default)]
pub struct LogPane {
    tail: Tail,
    column: usize,
}

impl Pane for LogPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        let columns = self.column..self.column + usize::from(area.width);
        let render = |traffic: &&MiLine| {
            let (arrow, role) = if traffic.sent { ('→', Role::Accent) } else { ('←', Role::Text) };
            let mut spans = vec![cx.span(Role::Dim, format!("{:8.3} {arrow} ", traffic.at.as_secs_f64()))];
            spans.extend(styled(&traffic.text, &[(0..traffic.text.len(), cx.style(role))], 1, columns.clone()));
            Line::from(spans)
        };
        self.tail.draw(cx, cx.lookup.session.mi_log.iter().rev(), render, area, buf);
    }

    fn go(&mut self, resume_kind: Move) {
        match resume_kind {
            Move::Left => self.column = self.column.saturating_sub(20),
            Move::Right => self.column += 20,
            _ => self.tail.go(resume_kind),
        }
    }
}
