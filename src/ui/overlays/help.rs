//! The keys, from the action table and as the user has bound them.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::{centred, popup};
use crate::theme::Role;
use crate::ui::widgets::{Move, put, wrap};
use crate::ui::{DrawContext, actions, border};

const MIN_COLUMN: u16 = 92;
const MAX_COLUMN: u16 = 124;
/// The keys and the name, before an action's help.
const LEAD: u16 = 35;
const LEGEND: [(Role, &str, &str); 9] = [
    (Role::CurrentMarker, "▶", "where the selected wave stands"),
    (Role::FaultMarker, "✖", "the instruction that faulted, exactly"),
    (Role::Candidate, "?", "an instruction that may have faulted"),
    (Role::WaveCount, "63", "how many waves stand on this line"),
    (Role::Breakpoint, "● ◌ ○", "a breakpoint: set, pending, disabled"),
    (Role::LaneActive, "■ □ ·", "a lane: active, inactive, unused"),
    (Role::LaneHit, "◆ ●", "the selected lane; a lane that hit the breakpoint"),
    (Role::Accent, "◂ i = 7", "beside a line, what its variable holds now in the selected lane"),
    (Role::Key, "⁶", "on a tab, the key that goes to it"),
];

#[derive(Default)]
pub struct Help {
    top: usize,
    page: usize,
}

impl Help {
    pub fn go(&mut self, resume_kind: Move) {
        self.top = self.top.saturating_add_signed(match resume_kind {
            Move::Up => -1,
            Move::PageUp => -(self.page as isize),
            Move::PageDown => self.page as isize,
            Move::Scroll(rows) => rows,
            Move::Top => isize::MIN,
            Move::Bottom => isize::MAX,
            Move::Down => 1,
            Move::Left | Move::Right => 0,
        });
    }

    pub fn draw(&mut self, cx: &DrawContext, screen: Rect, buf: &mut Buffer) {
        let count = (screen.width / MIN_COLUMN).clamp(1, 2);
        let area = centred(screen, MAX_COLUMN * count, screen.height);
        let inside = popup(cx, "Help · any action also runs as :name", area, buf);
        let columns = Layout::horizontal(vec![Constraint::Fill(1); count.into()]).split(inside);
        let lines = lines(cx, inside.width / count);
        self.page = usize::from(inside.height * count);
        self.top = self.top.min(lines.len().saturating_sub(self.page));
        for (row, line) in columns.iter().copied().flat_map(Rect::rows).zip(&lines[self.top..]) {
            put(buf, row, line);
        }
        border::draw_rows_below(cx, lines.len().saturating_sub(self.top + self.page), area, buf);
    }
}

/// The focused pane's own keys come first.
fn lines<'a>(cx: &DrawContext, width: u16) -> Vec<Line<'a>> {
    let mut groups: Vec<_> = actions::groups().collect();
    groups.sort_by_key(|group| group.pane != Some(cx.focused));
    let mut lines = Vec::new();
    for group in groups {
        let mut bound = group
            .actions
            .iter()
            .map(|action| (action, cx.keymap.keys_of(action.name, group.pane)))
            .filter(|(_, keys)| !keys.is_empty())
            .peekable();
        if bound.peek().is_none() {
            continue;
        }
        lines.push(Line::from(cx.span(Role::TitleFocused, format!(" {}", group.title))));
        for (action, keys) in bound {
            let keys = if keys.len() > 4 {
                format!("{} … {}", keys[0], keys[keys.len() - 2..].join(" "))
            } else {
                keys.join(" ")
            };
            // Long keys take the room of the name's padding.
            let keys = format!("  {keys:12.20} ");
            let name = format!("{:1$}", action.name, usize::from(LEAD).saturating_sub(keys.chars().count()));
            let mut lead = vec![cx.span(Role::Key, keys), cx.span(Role::Dim, name)];
            for part in wrap(action.help, width.saturating_sub(LEAD + 1).max(20)) {
                let indent = vec![cx.span(Role::Text, " ".repeat(LEAD.into()))];
                lines.push(Line::from_iter(
                    std::mem::replace(&mut lead, indent).into_iter().chain([cx.span(Role::Text, part)]),
                ));
            }
        }
        lines.push(Line::default());
    }
    lines.push(Line::from(cx.span(Role::TitleFocused, " Marks")));
    lines.extend(LEGEND.map(|(role, glyph, meaning)| {
        Line::from(vec![cx.span(role, format!("  {glyph:15}")), cx.span(Role::Text, meaning)])
    }));
    lines
}
