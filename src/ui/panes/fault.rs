//! The explanation of a fault.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::Pane;
use crate::diagnosis::{self, Certainty};
use crate::theme::Role;
use crate::ui::Scene;
use crate::ui::widgets::{Cursor, Move, draw_hint, put, rows, wrap};

#[derive(Default)]
pub struct FaultPane {
    cursor: Cursor,
}

impl Pane for FaultPane {
    fn draw(&mut self, scene: &Scene, area: Rect, buf: &mut Buffer) {
        let mut threads = scene.target.focused_thread().into_iter().chain(scene.target.threads.iter());
        let Some(thread) = threads.find(|thread| thread.fault.is_some()) else {
            return draw_hint(scene, "Nothing has faulted.", area, buf);
        };
        let marks = match diagnosis::marks(scene.lookup, thread) {
            Ok(marks) => marks,
            Err(lack) => return draw_hint(scene, lack, area, buf),
        };
        let glyph = if marks.certainty == Certainty::Exact { '✖' } else { '?' };
        let mut lines: Vec<_> = wrap(&format!("{:?}: {}", marks.certainty, marks.why), area.width.saturating_sub(2))
            .into_iter()
            .map(|text| (Role::Text, text))
            .collect();
        lines.extend(marks.instructions.iter().map(|instruction| {
            (
                Role::FaultMarker,
                format!(
                    "{glyph} {}  {}",
                    instruction.text,
                    instruction.source.as_ref().map(ToString::to_string).unwrap_or_default()
                ),
            )
        }));
        lines.extend(marks.is_late.then(|| {
            (Role::Accent, format!("Press {} to run again with precise memory.", scene.key("rerun-precise")))
        }));
        for (row, index) in rows(area).zip(self.cursor.window(lines.len(), area.height)) {
            put(buf, row, &Line::from(scene.span(lines[index].0, format!(" {}", lines[index].1))));
        }
    }

    fn go(&mut self, motion: Move) {
        self.cursor.go(motion);
    }
}
