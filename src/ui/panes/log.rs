//! The latest lines of GDB/MI, both ways.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::Pane;

use crate::session::Traffic;
use crate::theme::Role;
use crate::ui::Scene;
use crate::ui::widgets::{Move, Tail, styled};

#[derive(Default)]
pub struct LogPane {
    tail: Tail,
    column: usize,
}

impl Pane for LogPane {
    fn draw(&mut self, scene: &Scene, area: Rect, buf: &mut Buffer) {
        let columns = self.column..self.column + usize::from(area.width);
        let render = |traffic: &&Traffic| {
            let (arrow, role) = if traffic.sent { ('→', Role::Accent) } else { ('←', Role::Text) };
            let mut spans = vec![scene.span(Role::Dim, format!("{:8.3} {arrow} ", traffic.at.as_secs_f64()))];
            spans.extend(styled(&traffic.text, &[(0..traffic.text.len(), scene.style(role))], 1, columns.clone()));
            Line::from(spans)
        };
        self.tail.draw(scene, scene.lookup.session.traffic.iter().rev(), render, area, buf);
    }

    fn go(&mut self, motion: Move) {
        match motion {
            Move::Left => self.column = self.column.saturating_sub(20),
            Move::Right => self.column += 20,
            _ => self.tail.go(motion),
        }
    }
}
