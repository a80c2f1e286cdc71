//! What is in the Values pane while there is no program: the keys that get a newcomer going.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{put, put_lines, take_top};

pub const ROWS: usize = FIRST_STEPS.len();
pub const COLUMNS: u16 = 62;

/// An action, what it does, and whether it needs a GPU.
const FIRST_STEPS: [(&str, &str, bool); 7] = [
    ("run", "runs the program; a fault is explained where it happens", false),
    ("break", "sets a breakpoint on the cursor's line", false),
    ("watch", "watches an expression here, at every stop", false),
    ("all-to-cursor", "brings all waves to the cursor's line", true),
    ("find", "finds the lanes where a condition holds, such as isnan(x)", true),
    ("diagnose", "says where a program that seems to hang is waiting", false),
    ("console", "goes to the console, which takes any GDB command", false),
];

pub fn is_due(cx: &DrawContext) -> bool {
    let session = cx.lookup.session;
    cx.lookup.is_live()
        && !cx.target.has_ended()
        && (session.stops == 0 || !cx.target.has_process())
        && session.watches.is_empty()
        && cx.target.focused_thread().is_none()
}

pub fn draw(cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
    put(buf, take_top(&mut area, 1), &cx.span(Role::Text, " Variables show here once the program stops.").into());
    draw_steps(cx, area, buf);
}

pub fn draw_steps(cx: &DrawContext, area: Rect, buf: &mut Buffer) {
    let steps = FIRST_STEPS.iter().filter(|(.., needs_gpu)| !needs_gpu || cx.target.capabilities().gpu);
    let steps: Vec<_> = steps.map(|&(action, text, _)| (cx.key(action), text)).collect();
    let width = steps.iter().map(|(key, _)| key.chars().count()).max().unwrap_or(0);
    let lines = steps
        .into_iter()
        .map(|(key, text)| Line::from(vec![cx.span(Role::Key, format!(" {key:width$}  ")), cx.span(Role::Hint, text)]));
    put_lines(buf, area, lines);
}
