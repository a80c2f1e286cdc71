//! The frames of the focused thread.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::{Pane, PaneId};
use crate::journal::Focus;
use crate::protocol::{Backtrace, Fact, Frame, MAX_STACK, PROBE_LIBRARY, Unavailable, without_return_type};
use crate::session::Lookup;
use crate::theme::Role;
use crate::ui::widgets::{Cursor, Move, after, draw_hint, put, put_right};
use crate::ui::{Action, ActionGroup, DrawContext, fault_marks};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Stack pane",
    pane: Some(PaneId::Stack),
    actions: &[Action::new("select-frame", "Select the frame under the cursor", |app, _| {
        app.perform(&format!("frame {}", app.panes.stack.cursor.index))
    })
    .keys(&["enter"])
    .hint("select")],
};

#[derive(Default)]
pub struct StackPane {
    cursor: Cursor,
    followed: Option<Focus>,
}

impl Pane for StackPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        let focus = cx.target.focus;
        if self.followed.replace(focus) != Some(focus) {
            self.cursor.jump(focus.frame as usize);
        }
        let Some(thread) = cx.target.focused_thread() else {
            return draw_hint(cx, cx.frame().err().unwrap_or(Unavailable::Pending), area, buf);
        };
        let (frames, is_stale) = match (cx.lookup.latest(Backtrace { thread: thread.id }), &thread.frame) {
            (Ok((frames, is_stale)), _) => (&frames[..], is_stale),
            (Err(unavailable), None) => return draw_hint(cx, unavailable, area, buf),
            (Err(unavailable), Some(frame)) => {
                draw_hint(
                    cx,
                    format!("callers: {unavailable}"),
                    Rect { y: area.y + 1, height: area.height.saturating_sub(1), ..area },
                    buf,
                );
                (std::slice::from_ref(&**frame), false)
            }
        };
        for (row, level) in area.rows().zip(self.cursor.window(frames.len(), area.height)) {
            // The innermost frame is known from the stop itself.
            let fresh = thread.frame.as_deref().filter(|_| level == 0);
            let frame = fresh.unwrap_or(&frames[level]);
            let role = |role| if is_stale && fresh.is_none() { Role::Stale } else { role };
            if level == self.cursor.index {
                buf.set_style(row, cx.selection(PaneId::Stack));
            }
            let blamed = (thread.fault.is_some() && thread.is_wave() && level == cx.own_level())
                .then(|| fault_marks::place(cx, &[thread.id], frame));
            let place = blamed.flatten().unwrap_or_else(|| {
                vec![cx.span(role(if frame.source.is_some() { Role::Path } else { Role::Dim }), place(frame))]
            });
            let place = Line::from_iter([" ".into()].into_iter().chain(place).chain([" ".into()]));
            let name = without_return_type(frame.name());
            // A long name gives way to the line, down to a length that still tells it from others. A library gives
            // way to the name.
            let least = if frame.source.is_some() { row.width / 3 } else { row.width };
            let name_room = (name.len().min(200) as u16 + 4).min(least);
            let is_readable = frame.source.is_some() || place.width().min(12) <= usize::from(row.width - name_room);
            let place = if is_readable { place } else { Line::default() };
            let gap = put_right(buf, after(row, name_room), &place);
            let number = cx.span(
                if level == focus.frame as usize { Role::CurrentMarker } else { Role::Dim },
                format!("#{level} "),
            );
            let name = cx.span(role(if frame.is_user_code() { Role::Function } else { Role::Dim }), name);
            put(buf, Rect { width: name_room + gap.width, ..row }, &Line::from(vec![number, name]));
        }
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn rows_needed(&mut self, cx: &DrawContext, _: u16) -> usize {
        let stack = cx.target.focused_thread().map(|thread| cx.lookup.latest(Backtrace { thread: thread.id }));
        stack.and_then(Result::ok).map_or(1, |(frames, _)| frames.len())
    }

    fn title(&self, cx: &DrawContext) -> Option<String> {
        let thread = cx.target.focused_thread()?;
        let is_cut = cx.lookup.peek(Backtrace { thread: thread.id }).is_some_and(|frames| frames.len() == MAX_STACK);
        Some(format!(
            "Stack · thread {}{}",
            thread.id,
            if is_cut { format!(" · first {MAX_STACK}") } else { String::new() }
        ))
    }

    fn go(&mut self, resume_kind: Move) {
        self.cursor.go(resume_kind);
    }

    fn click(&mut self, at: Position) -> Option<String> {
        self.cursor.click(at.y).then(|| "select-frame".into())
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        let frames = lookup.get(Backtrace {
            thread: lookup.target.focus.thread.ok_or(Unavailable::because("no thread is selected"))?,
        })?;
        Ok(frames
            .iter()
            .enumerate()
            .map(|(level, frame)| format!("#{level} {} {}\n", frame.name(), frame.place()))
            .collect())
    }
}

/// The line, else the library's file name, else the address.
fn place(frame: &Frame) -> String {
    let library = || Some(frame.library.as_ref()?.rsplit('/').next()?.split(['#', '?']).next()?.to_owned());
    let library = || library().map(|name| if name.contains(PROBE_LIBRARY) { "wavebreak's probe".into() } else { name });
    frame.source.as_ref().map(ToString::to_string).or_else(library).unwrap_or_else(|| frame.address.to_string())
}
