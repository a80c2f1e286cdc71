//! The frames of the focused thread, and those of Python.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::{Pane, PaneId};
use crate::diagnosis::host_call::python_thread;
use crate::inspect::python_stack::{self, LevelledFrame};
use crate::journal::Focus;
use crate::protocol::*;
use crate::session::{Inferior, Lookup, Thread};
use crate::theme::Role;
use crate::ui::widgets::{Cursor, Move, after, draw_hint, put, put_right};
use crate::ui::{Action, ActionGroup, App, DrawContext, fault_marks};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Stack pane",
    pane: Some(PaneId::Stack),
    actions: &[Action::new("select-frame", "Select the frame under the cursor, or show its line of Python", select)
        .keys(&["enter"])
        .hint("select")],
};

#[derive(Default)]
pub struct StackPane {
    cursor: Cursor,
    /// As last drawn.
    rows: Vec<Row>,
    /// The focus, and the row of its innermost frame, when the cursor last went there.
    followed: Option<(Focus, usize)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Row {
    /// GDB's frame of this level.
    Frame(usize),
    Heading(String),
    Python {
        place: CodePlace,
        is_library: bool,
    },
}

impl Pane for StackPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        let focus = cx.target.focus;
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
        self.rows = rows(cx.lookup, thread, frames.len());
        // Where Python's frames come first, they are what the user came for.
        let start = self.rows.iter().position(|row| *row == Row::Frame(0)).unwrap_or(0);
        if self.followed.replace((focus, start)) != Some((focus, start)) {
            self.cursor.jump(if start > 0 { 1 } else { focus.frame as usize });
        }
        for (row, index) in area.rows().zip(self.cursor.window(self.rows.len(), area.height)) {
            if index == self.cursor.index {
                buf.set_style(row, cx.selection(PaneId::Stack));
            }
            let level = match &self.rows[index] {
                Row::Frame(level) => *level,
                Row::Heading(text) => {
                    put(buf, row, &cx.span(Role::Dim, text).into());
                    continue;
                }
                Row::Python { place, is_library } => {
                    let name = place.function.as_deref().unwrap_or_default();
                    let name = cx.span(if *is_library { Role::Dim } else { Role::Function }, name);
                    draw_frame(["   ".into(), name], vec![cx.span(Role::Path, place.to_string())], true, row, buf);
                    continue;
                }
            };
            // The innermost frame is known from the stop itself.
            let fresh = thread.frame.as_deref().filter(|_| level == 0);
            let frame = fresh.unwrap_or(&frames[level]);
            let role = |role| if is_stale && fresh.is_none() { Role::Stale } else { role };
            let blamed = (thread.fault.is_some() && thread.is_wave() && level == cx.own_level())
                .then(|| fault_marks::place(cx, &[thread.id], frame));
            let place = blamed.flatten().unwrap_or_else(|| {
                vec![cx.span(role(if frame.source.is_some() { Role::Path } else { Role::Dim }), place(frame))]
            });
            let name = without_return_type(frame.name());
            let number = cx.span(
                if level == focus.frame as usize { Role::CurrentMarker } else { Role::Dim },
                format!("#{level} "),
            );
            let name = cx.span(role(if frame.is_user_code() { Role::Function } else { Role::Dim }), name);
            draw_frame([number, name], place, frame.source.is_some(), row, buf);
        }
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn rows_needed(&mut self, cx: &DrawContext, _: u16) -> usize {
        let Some(thread) = cx.target.focused_thread() else { return 1 };
        let frames = cx.lookup.latest(Backtrace { thread: thread.id }).map_or(1, |(frames, _)| frames.len());
        let is_wanted = |row: &&Row| !matches!(row, Row::Python { is_library: true, .. });
        rows(cx.lookup, thread, frames).iter().filter(is_wanted).count()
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
        let thread = lookup.target.focused_thread().ok_or(Unavailable::because("no thread is selected"))?;
        let frames = lookup.get(Backtrace { thread: thread.id })?;
        let text = |row: Row| match row {
            Row::Frame(level) => format!("#{level} {} {}\n", frames[level].name(), frames[level].place()),
            Row::Heading(text) => format!("{text}\n"),
            Row::Python { place, .. } => format!("   {} {place}\n", place.function.as_deref().unwrap_or_default()),
        };
        Ok(rows(lookup, thread, frames.len()).into_iter().map(text).collect())
    }
}

/// A wave's frames come before the Python frames of the host. A host thread's come after its own.
fn rows(lookup: &Lookup, thread: &Thread, frames: usize) -> Vec<Row> {
    let native = (0..frames).map(Row::Frame);
    let host = if thread.is_wave() { python_thread(lookup, thread.inferior).ok().flatten() } else { Some(thread) };
    let python = host.filter(|host| lookup.target.inferior(host.inferior).is_some_and(Inferior::runs_python));
    let python: Vec<_> = match python.map(|host| python_stack::of_thread(lookup, host)) {
        Some(Ok(frames)) if !frames.is_empty() => {
            let row = |it: &LevelledFrame| Row::Python { place: it.frame.place(), is_library: it.is_library };
            let heading = if thread.is_wave() { "Python, on the host" } else { "Python" };
            [Row::Heading(heading.into())].into_iter().chain(frames.iter().map(row)).collect()
        }
        Some(Err(Unavailable::Refused(why))) => {
            return native.chain([Row::Heading(format!("Python: {why}"))]).collect();
        }
        _ => return native.collect(),
    };
    if thread.is_wave() {
        native.chain(python).collect()
    } else {
        python.into_iter().chain([Row::Heading("Native".into())]).chain(native).collect()
    }
}

fn draw_frame([number, name]: [Span; 2], place: Vec<Span>, is_line: bool, row: Rect, buf: &mut Buffer) {
    let place = Line::from_iter([" ".into()].into_iter().chain(place).chain([" ".into()]));
    // A long name gives way to the line, down to a length that still tells it from others. A library gives way to the name.
    let name_room = (name.content.len().min(200) as u16 + 4).min(if is_line { row.width / 3 } else { row.width });
    let is_readable = is_line || place.width().min(12) <= usize::from(row.width - name_room);
    let place = if is_readable { place } else { Line::default() };
    let gap = put_right(buf, after(row, name_room), &place);
    put(buf, Rect { width: name_room + gap.width, ..row }, &Line::from(vec![number, name]));
}

fn select(app: &mut App, _: &str) -> Result<()> {
    let stack = &app.panes.stack;
    match stack.rows.get(stack.cursor.index).cloned().unwrap_or(Row::Frame(stack.cursor.index)) {
        Row::Frame(level) => return app.perform(&format!("frame {level}")),
        Row::Python { place: CodePlace { file: Some(file), line: Some(line), .. }, .. } => {
            app.panes.source.open(SourceLine { file: OsText::new(file), line });
            app.layout.reveal(PaneId::Source);
        }
        _ => {}
    }
    Ok(())
}

/// The line, else the library's file name, else the address.
fn place(frame: &Frame) -> String {
    let library = || Some(frame.library.as_ref()?.rsplit('/').next()?.split(['#', '?']).next()?.to_owned());
    let library = || library().map(|name| if name.contains(PROBE_LIBRARY) { "wavebreak's probe".into() } else { name });
    frame.source.as_ref().map(ToString::to_string).or_else(library).unwrap_or_else(|| frame.address.to_string())
}
