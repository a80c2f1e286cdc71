//! The source of the focused frame, or of a file that the user opened.

mod annotations;

use std::sync::Arc;

use anyhow::{Context, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use self::annotations::Annotations;
use super::{Pane, PaneId};
use crate::protocol::{Fact, OsText, SourceLine, ThreadId, Unavailable};
use crate::session::{DebuggerStatus, Lookup, SourceText};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::fault_marks::FaultMark;
use crate::ui::widgets::{
    BreakpointMark, CodeView, Gutter, Move, columns, draw_hint, occurrences, put, styled, take_top,
};

#[derive(Default)]
pub struct SourcePane {
    file: Option<OsText>,
    text: Option<Arc<SourceText>>,
    view: CodeView,
    /// The line that was last followed, and for which stop and thread.
    anchor: Option<(SourceLine, usize, Option<ThreadId>)>,
    /// Whether the user opened a file since, which then shows even where the frame has no source.
    was_opened: bool,
    /// Set by a search, to scroll sideways to its match.
    has_found: bool,
    /// As last drawn: the rows above the text, and whether the frame had no line, so that `file` is an earlier one's.
    warning_rows: u16,
    is_lineless: bool,
}

impl SourcePane {
    /// Whether there is a frame whose source cannot be shown, so that the ISA should stand in.
    pub fn lacks_source(&self, cx: &DrawContext) -> bool {
        let lacks_text = |source: &SourceLine| {
            cx.lookup.source(&source.file).is_err_and(|unavailable| unavailable != Unavailable::Pending)
        };
        !self.was_opened && cx.frame().is_ok_and(|frame| frame.source.as_ref().is_none_or(lacks_text))
    }

    pub fn shown_file(&self) -> Option<&OsText> {
        self.file.as_ref()
    }

    pub fn cursor_line(&self) -> Option<SourceLine> {
        Some(SourceLine {
            file: self.file.clone().filter(|_| !self.is_lineless)?,
            line: self.view.cursor.index as u32 + 1,
        })
    }

    /// Takes the shown file's text without waiting for a frame, for a key that was typed ahead of it.
    pub fn load(&mut self, lookup: &Lookup) -> Fact<()> {
        let file = self.cursor_line().ok_or(Unavailable::because("there is no source to search"))?.file;
        self.text = Some(lookup.source(&file)?.clone());
        Ok(())
    }

    pub fn has_text(&self) -> bool {
        self.text.is_some()
    }

    pub fn open(&mut self, place: SourceLine) {
        self.jump(place);
        self.view.lead_to(self.view.cursor.index);
        (self.was_opened, self.is_lineless) = (true, false);
    }

    fn jump(&mut self, SourceLine { file, line }: SourceLine) {
        self.file = Some(file);
        self.view.cursor.jump(line.saturating_sub(1) as usize);
    }

    /// Goes to a new stop, frame or fault, or to where the ISA pane's cursor went.
    fn follow(&mut self, cx: &DrawContext) {
        let blamed = blamed_line(cx);
        let current = cx.frame().ok().map(|frame| blamed.or_else(|| frame.source.clone()));
        let main = || cx.target.main_source.clone();
        let stop = cx.lookup.session.stops;
        let anchor = current
            .clone()
            .unwrap_or_else(|| main().filter(|_| self.file.is_none()))
            .map(|line| (line, stop, cx.target.focus.thread));
        match anchor {
            Some(anchor) if self.anchor.as_ref() != Some(&anchor) => {
                self.jump(anchor.0.clone());
                let pc = cx.frame().ok().and_then(|frame| frame.source.as_ref()).filter(|pc| pc.file == anchor.0.file);
                let below = pc.map_or(0, |pc| pc.line.saturating_sub(anchor.0.line));
                self.view.cursor.jump_with(self.view.cursor.index, below as usize);
                cx.link.borrow_mut().line = Some(anchor.0.clone());
                (self.anchor, self.was_opened, self.view.column) = (Some(anchor), false, 0);
            }
            None if current.is_some() && self.anchor.take().is_some() => self.was_opened = false,
            _ => {}
        }
        let here = self.cursor_line();
        if let Some(line) = self.view.exchange(&mut cx.link.borrow_mut(), here) {
            self.jump(line);
        }
    }

    /// The text to show, or what to say in its place.
    fn find_text(&self, cx: &DrawContext) -> Result<(OsText, Arc<SourceText>), String> {
        if let Some(frame) = cx.frame().ok().filter(|_| self.is_lineless) {
            let library = frame.library.as_ref().map(|library| format!(" in {library}")).unwrap_or_default();
            return Err(format!(
                "No line information for {}{library}. Build it with -g to see its source.",
                frame.name()
            ));
        }
        let Some(file) = self.file.clone() else { return Err(welcome(cx)) };
        match cx.lookup.source(&file) {
            Ok(text) => Ok((file, text.clone())),
            Err(Unavailable::Pending) => Err(format!("Reading {file}…")),
            Err(Unavailable::Refused(reason)) => {
                Err(format!("Cannot read {reason}. Press {} to say where it is now.", cx.key("remap")))
            }
            // A seek went back to before the file was read.
            Err(Unavailable::NotRecorded) if cx.frame().is_err() && !self.was_opened => Err(welcome(cx)),
            Err(unavailable) => Err(format!("{file}: {unavailable}")),
        }
    }

    fn draw_lines(&mut self, cx: &DrawContext, file: &OsText, text: &Arc<SourceText>, area: Rect, buf: &mut Buffer) {
        let target = cx.target;
        let line_here =
            |source: Option<&SourceLine>| source.filter(|source| source.file == *file).map(|source| source.line);
        let current = cx.frame().ok().and_then(|frame| line_here(frame.source.as_ref()));
        let linked = line_here(cx.link.borrow().line.as_ref()).filter(|_| cx.focused == PaneId::Isa);
        let lines_of = |mark: &FaultMark| {
            let certainty = mark.certainty;
            let lines = [line_here(mark.line.as_ref()), line_here(mark.instruction.source.as_ref())];
            lines.into_iter().flatten().map(move |line| (line, certainty))
        };
        let faults: Vec<_> = cx.fault_marks().iter().flat_map(lines_of).collect();
        cx.lookup.check_moved_breakpoints();
        let breakpoints: Vec<_> = target
            .breakpoints
            .values()
            .flat_map(|breakpoint| {
                target
                    .lines_of(breakpoint, file)
                    .map(|(line, is_real)| (line, BreakpointMark::of(breakpoint, !is_real)))
            })
            .collect();
        let number_width = text.lines().max(10).ilog10() as usize + 1;
        let gutter_width = Gutter::width(cx) + number_width + 1;
        self.view.gutter_width = gutter_width as u16;
        if std::mem::take(&mut self.has_found) {
            let line = text.line(self.view.cursor.index as u32 + 1).unwrap_or_default();
            let start = &line[..occurrences(line, &self.view.pattern).first().map_or(0, |found| found.end)];
            let end = columns(start, cx.tab_width);
            let room = usize::from(area.width).saturating_sub(gutter_width);
            self.view.column = if end < room { 0 } else { end - room * 3 / 4 };
        }

        let window = self.view.cursor.window(text.lines() as usize, area.height);
        // In a file that has changed, the names on a line may be other variables'.
        let annotated = blamed_line(cx).or_else(|| cx.frame().ok()?.source.clone());
        let annotated = annotated.filter(|line| line.file == *file && !text.newer_than_program);
        let first = window.start as u32 + 1;
        let mut annotations = annotated.map(|line| Annotations::new(cx, text, &line, first)).unwrap_or_default();
        let room = usize::from(area.width).saturating_sub(gutter_width + 1);

        for (row, index) in area.rows().zip(window) {
            let line = index as u32 + 1;
            let gutter = Gutter {
                breakpoint: breakpoints.iter().filter(|(at, _)| *at == line).map(|(_, state)| *state).max(),
                fault: faults.iter().filter(|(at, _)| *at == line).map(|(_, certainty)| *certainty).min(),
                is_current: current == Some(line),
                waves: target
                    .threads
                    .wave_groups()
                    .at_line
                    .get(&SourceLine { file: file.clone(), line })
                    .copied()
                    .unwrap_or(0),
                is_linked: linked == Some(line),
                has_cursor: index == self.view.cursor.index,
            };
            let content = text.line(line).unwrap_or_default();
            let mut styles = cx.highlighter.borrow_mut().line(file.path(), &text.text, index, cx.theme);
            let mut spans = gutter.spans(cx);
            spans.push(cx.span(
                if gutter.has_cursor { Role::Accent } else { Role::LineNumber },
                format!("{line:>number_width$} "),
            ));
            let matches = occurrences(content, &self.view.pattern);
            styles.extend(matches.into_iter().map(|range| (range, cx.style(Role::Match))));
            spans.extend(styled(
                content.trim_end(),
                &styles,
                cx.tab_width,
                self.view.column..self.view.column + usize::from(area.width),
            ));
            let end = columns(content.trim_end(), cx.tab_width).saturating_sub(self.view.column);
            spans.extend(annotations.beside(cx, line, end, room));
            gutter.shade(cx, PaneId::Source, row, buf);
            put(buf, row, &Line::from(spans));
        }
        cx.border_note.set(annotations.left_over(usize::from(area.width).saturating_sub(2)));
    }
}

impl Pane for SourcePane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        self.follow(cx);
        self.is_lineless = !self.was_opened && cx.frame().is_ok_and(|frame| frame.source.is_none());
        let found = self.find_text(cx);
        self.text = found.as_ref().ok().map(|(_, text)| text.clone());
        let (file, text) = match found {
            Ok(found) => found,
            Err(hint) => return draw_hint(cx, hint, area, buf),
        };
        let wanted = cx
            .frame()
            .ok()
            .and_then(|frame| frame.source.as_ref())
            .filter(|source| source.file == file && source.line > text.lines());
        let warning = match wanted {
            Some(source) => Some(format!(" ⚠ Line {} is past the end of this file: it has changed.", source.line)),
            None => text.newer_than_program.then(|| " ⚠ This file is newer than the program.".to_owned()),
        };
        self.warning_rows = warning.is_some().into();
        if let Some(warning) = warning {
            put(buf, take_top(&mut area, 1), &Line::from(cx.span(Role::Warning, warning)));
        }
        self.draw_lines(cx, &file, &text, area, buf);
    }

    fn title(&self, _: &DrawContext) -> Option<String> {
        self.file.as_ref().filter(|_| self.text.is_some()).map(|file| file.file_name().into())
    }

    fn go(&mut self, resume_kind: Move) {
        self.view.go(resume_kind);
    }

    fn click(&mut self, at: Position) -> Option<String> {
        self.text.as_ref()?;
        self.view.click(Position { y: at.y.checked_sub(self.warning_rows)?, ..at })
    }

    fn search(&mut self, pattern: Option<&str>, backwards: bool) -> Result<()> {
        let text = self.text.as_ref().context("there is no source to search")?;
        let text_of = |index| text.line(index as u32 + 1).unwrap_or_default();
        self.view.search(pattern, backwards, text.lines() as usize, text_of, "in this file")?;
        self.has_found = !self.view.pattern.is_empty();
        Ok(())
    }

    fn copy(&self, _: &Lookup) -> Fact<String> {
        self.cursor_line()
            .map(|source| format!("{}:{}", source.file, source.line))
            .ok_or(Unavailable::because("there is no source line to copy"))
    }
}

/// The line of the focused frame that faulted.
fn blamed_line(cx: &DrawContext) -> Option<SourceLine> {
    let mark = cx.focused_fault()?;
    let is_in_header = (cx.target.focus.frame as usize) < cx.own_level();
    if is_in_header { mark.instruction.source.clone() } else { mark.line.clone() }
}

fn welcome(cx: &DrawContext) -> String {
    match cx.frame() {
        Err(Unavailable::Running) => "The program is running.".into(),
        _ if cx.target.status == DebuggerStatus::Starting => "Starting the debugger…".into(),
        _ if !cx.lookup.is_live() => "Nothing has stopped at this point of the recording.".into(),
        _ => format!(
            "No source to show yet. {} runs the program, {} opens a file, {} goes to the console.",
            cx.key("run"),
            cx.key("open"),
            cx.key("console")
        ),
    }
}
