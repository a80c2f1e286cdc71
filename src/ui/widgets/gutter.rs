//! The left edge of the source and ISA panes: breakpoint, fault, PC and the number of waves there.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use crate::diagnosis::Certainty;
use crate::protocol::Breakpoint;
use crate::theme::Role;
use crate::ui::{DrawContext, PaneId};

#[derive(Default)]
pub struct Gutter {
    pub breakpoint: Option<BreakpointMark>,
    pub fault: Option<Certainty>,
    pub is_current: bool,
    pub waves: usize,
    pub is_linked: bool,
    pub has_cursor: bool,
}

/// Of several on one line, the greatest shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BreakpointMark {
    Disabled,
    Pending,
    Set,
}

impl BreakpointMark {
    pub fn of(breakpoint: &Breakpoint, is_pending: bool) -> Self {
        match (breakpoint.enabled, is_pending) {
            (false, _) => Self::Disabled,
            (true, true) => Self::Pending,
            (true, false) => Self::Set,
        }
    }

    pub fn span(self, cx: &DrawContext) -> Span<'static> {
        match self {
            Self::Disabled => cx.span(Role::Dim, "○"),
            Self::Pending => cx.span(Role::BreakpointPending, "◌"),
            Self::Set => cx.span(Role::Breakpoint, "●"),
        }
    }
}

impl Gutter {
    pub fn width(cx: &DrawContext) -> usize {
        3 + Self::count_width(cx)
    }

    pub fn spans<'a>(&self, cx: &DrawContext) -> Vec<Span<'a>> {
        let breakpoint = self.breakpoint.map_or(Span::raw(" "), |mark| mark.span(cx));
        let fault = match self.fault {
            Some(Certainty::Exact) => cx.span(Role::FaultMarker, "✖"),
            Some(_) => cx.span(Role::Candidate, "?"),
            None => Span::raw(" "),
        };
        let count = if self.waves > 0 { self.waves.to_string() } else { String::new() };
        let width = Self::count_width(cx);
        let count = if width > 0 { format!("{count:>0$} ", width - 1) } else { String::new() };
        vec![
            breakpoint,
            fault,
            cx.span(Role::CurrentMarker, if self.is_current { "▶" } else { " " }),
            cx.span(Role::WaveCount, count),
        ]
    }

    /// Lays the row's background over what was drawn.
    pub fn shade(&self, cx: &DrawContext, pane: PaneId, row: Rect, buf: &mut Buffer) {
        let role = match self {
            Self { fault: Some(Certainty::Exact | Certainty::Likely), .. } => Role::FaultLine,
            // At a fault, the PC comes second.
            Self { is_current: true, .. } if cx.focused_fault().is_none() => Role::CurrentLine,
            Self { has_cursor: true, .. } if cx.focused == pane => Role::Selection,
            Self { is_linked: true, .. } => Role::LinkedLine,
            _ => return,
        };
        buf.set_style(row, cx.style(role));
    }

    fn count_width(cx: &DrawContext) -> usize {
        cx.target.threads.wave_groups().waves.checked_ilog10().map_or(0, |digits| digits as usize + 2)
    }
}
