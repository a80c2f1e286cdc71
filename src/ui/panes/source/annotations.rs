//! What stands beside the source's lines: the selected lane's values, and the lanes on each side of a branch.

use std::collections::BTreeMap;

use ratatui::text::{Line, Span};

use crate::inspect::LaneValue;
use crate::inspect::branch::{self, BranchSides};
use crate::inspect::line_names::LineNames;
use crate::inspect::memo::Memo;
use crate::inspect::variables::{self, VariableRow, is_address};
use crate::protocol::*;
use crate::session::SourceText;
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::panes::values::is_inactive;
use crate::ui::widgets::columns;

/// A longer value, or set of lanes, is for the Values pane and the strip.
const MAX_VALUE: usize = 24;
const MAX_LANES: usize = 18;
/// Notes begin at a multiple of this, so that they seldom move.
const ALIGNMENT: usize = 8;
/// One long line does not take the notes of the others further from them than this.
const MAX_ALIGNED: usize = 56;

/// One value, or one branch. It is shown whole or not at all.
type Note = Vec<Span<'static>>;

#[derive(Default)]
pub struct Annotations {
    notes: BTreeMap<u32, Vec<Note>>,
    /// The line whose notes matter even if there is no room beside it, and the line of the branch.
    current: u32,
    branch: Option<u32>,
    left_over: Vec<Note>,
    /// The end of the longest line that has notes.
    longest: usize,
}

impl Annotations {
    /// For the lines from `first` on. `current` is the focused frame's line in this text.
    pub fn new(cx: &DrawContext, text: &std::sync::Arc<SourceText>, current: &SourceLine, first: u32) -> Self {
        let mut annotations = Self { current: current.line, ..Self::default() };
        let (Ok(frame), Some(context)) = (cx.frame(), cx.target.focus.context()) else { return annotations };
        if let Some(sides) = sides(cx, frame) {
            let line = sides.line.as_ref().filter(|line| line.file == current.file).map(|line| line.line);
            let in_view = line.filter(|&line| line >= first && line <= current.line);
            let at = in_view.unwrap_or(current.line);
            annotations.notes.entry(at).or_default().push(describe_sides(cx, &sides, line, in_view.is_some()));
            annotations.branch = Some(at);
        }
        if context.lane.is_some() && !cx.target.capabilities().lanes {
            return annotations;
        }
        let site = EvaluationContext::new(context, frame);
        let (rows, is_inactive) = (variables::scalars(cx.lookup, &site).unwrap_or_default(), is_inactive(cx, &site));
        thread_local!(static NAMES: Memo<SourceText, (u32, String), LineNames> = const { Memo::new() });
        let read = || LineNames::new(text, site.dialect, frame.name(), current.line);
        let names = NAMES.with(|memo| memo.get(text, (current.line, frame.name().into()), read));
        for (line, names) in names.place(first) {
            let rows = names.iter().filter_map(|name| rows.iter().find(|row| row.name == *name));
            let values = rows.filter_map(|row| Some((row, shown_value(row)?)));
            let notes = values.map(|(row, value)| {
                let role = match () {
                    _ if row.stale && !cx.is_steady || is_inactive => Role::Stale,
                    _ if row.was.is_some() => Role::Changed,
                    _ => Role::Accent,
                };
                vec![cx.span(Role::Dim, format!("{} = ", row.name)), cx.span(role, value.to_owned())]
            });
            annotations.notes.entry(line).or_default().extend(notes);
        }
        let noted =
            annotations.notes.iter().filter(|(_, notes)| !notes.is_empty()).filter_map(|(&line, _)| text.line(line));
        annotations.longest = noted.map(|line| columns(line.trim_end(), cx.tab_width)).max().unwrap_or(0);
        annotations
    }

    /// What fits after a line that ends at column `end`, of `width`.
    pub fn beside(&mut self, cx: &DrawContext, line: u32, end: usize, width: usize) -> Vec<Span<'static>> {
        let notes = self.notes.remove(&line).unwrap_or_default();
        let width_of = |note: &Note| note.iter().map(Span::width).sum::<usize>() + 2;
        let (least, all) = (end + 2, notes.iter().map(width_of).sum::<usize>());
        let start =
            (self.longest + 2).next_multiple_of(ALIGNMENT).min(MAX_ALIGNED).min(width.saturating_sub(all)).max(least);
        let (mut spans, mut column) = (Vec::new(), start);
        for (index, note) in notes.into_iter().enumerate() {
            if column + width_of(&note) <= width {
                column += width_of(&note);
                let lead = if spans.is_empty() { format!("{:1$}◂ ", "", start - end) } else { "  ".into() };
                spans.push(cx.span(Role::LineNumber, lead));
                spans.extend(note);
            } else if line == self.current || (index == 0 && self.branch == Some(line)) {
                self.left_over.push(note);
            }
        }
        spans
    }

    /// What had no room beside the current line, as far as it fits on the border.
    pub fn left_over(self, width: usize) -> Option<Line<'static>> {
        let mut line = Line::default();
        for note in self.left_over {
            if line.width() + note.iter().map(Span::width).sum::<usize>() + 2 <= width {
                line.extend([" ".into()].into_iter().chain(note).chain([" ".into()]));
            }
        }
        (line.width() > 0).then_some(line)
    }
}

/// An address says little, unless it is null.
fn shown_value(row: &VariableRow) -> Option<&str> {
    let LaneValue::Value(text) = &row.reading else { return None };
    Some(&**text).filter(|text| {
        text.chars().count() <= MAX_VALUE && !text.contains('<') && (!is_address(text) || *text == "0x0")
    })
}

/// Inlined frames share their branches with the innermost, and a caller's are not known.
fn sides(cx: &DrawContext, frame: &Frame) -> Option<BranchSides> {
    let wave = cx.target.focused_thread().filter(|thread| thread.is_wave())?;
    wave.frame.as_ref().filter(|innermost| innermost.address == frame.address)?;
    branch::sides(cx.lookup, wave).ok().flatten()
}

/// `■ 0-39 this side  □ 40-63 other side`.
fn describe_sides(cx: &DrawContext, sides: &BranchSides, line: Option<u32>, is_beside_it: bool) -> Note {
    let named = |lanes: LaneSet| {
        let all = lanes.to_string();
        let start = all.get(..MAX_LANES - 6).filter(|_| all.len() > MAX_LANES).and_then(|start| start.rsplit_once(','));
        start.map_or_else(|| all.clone(), |(start, _)| format!("{start}… ({})", lanes.len()))
    };
    let (here, elsewhere) = match line {
        Some(_) if is_beside_it => (" this side".into(), " other side"),
        Some(line) => (format!(" this side of line {line}"), " other side"),
        None => (" here".into(), " elsewhere"),
    };
    vec![
        cx.span(Role::LaneActive, format!("■ {}", named(sides.here))),
        cx.span(Role::Dim, here),
        cx.span(Role::Warning, format!("  □ {}", named(sides.elsewhere))),
        cx.span(Role::Dim, elsewhere),
    ]
}
