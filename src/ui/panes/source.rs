//! The source of the focused frame, or of a file that the user opened.

use std::sync::Arc;

use anyhow::{Context, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::{Pane, PaneId, Panes};
use crate::protocol::{Fact, Lack, OsText, SourceLine, ThreadId};
use crate::session::{Lookup, SourceText};
use crate::theme::Role;
use crate::ui::Scene;
use crate::ui::widgets::{Cursor, Gutter, Move, draw_hint, occurrences, put, rows, styled, take_top};

#[derive(Default)]
pub struct SourcePane {
    file: Option<OsText>,
    text: Option<Arc<SourceText>>,
    cursor: Cursor,
    column: usize,
    /// The line that was last followed, and for which stop and thread.
    anchor: Option<(SourceLine, usize, Option<ThreadId>)>,
    /// Whether the user opened a file since, which then shows even where the frame has no source.
    was_opened: bool,
    has_moved: bool,
    followed_moves: u64,
    pattern: String,
    /// Set by a search, to scroll sideways to its match.
    has_found: bool,
    gutter_width: u16,
}

/// Whether there is a frame whose source cannot be shown, so that the ISA should stand in.
pub fn source_is_missing(scene: &Scene, panes: &Panes) -> bool {
    let lacks_text = |source: &SourceLine| scene.lookup.source(&source.file).is_err_and(|lack| lack != Lack::Pending);
    !panes.source.was_opened && scene.frame().is_ok_and(|frame| frame.source.as_ref().is_none_or(lacks_text))
}

impl SourcePane {
    pub fn shown_file(&self) -> Option<&OsText> {
        self.file.as_ref()
    }

    pub fn cursor_line(&self) -> Option<SourceLine> {
        Some(SourceLine { file: self.file.clone()?, line: self.cursor.index as u32 + 1 })
    }

    pub fn open(&mut self, place: SourceLine) {
        self.jump(place);
        (self.was_opened, self.has_moved) = (true, true);
    }

    fn jump(&mut self, SourceLine { file, line }: SourceLine) {
        self.file = Some(file);
        self.cursor.jump(line.saturating_sub(1) as usize);
    }

    /// Goes to a new stop, frame or fault, or to where the ISA pane's cursor went.
    fn follow(&mut self, scene: &Scene) {
        let has_faulted =
            scene.target.focus.frame == 0 && scene.target.focused_thread().is_some_and(|thread| thread.fault.is_some());
        let blamed = has_faulted.then(|| scene.marked().next()?.1.source.clone()).flatten();
        let current = scene.frame().ok().map(|frame| blamed.or_else(|| frame.source.clone()));
        let main = || scene.target.main_source.clone();
        let stop = scene.lookup.session.stops;
        let anchor = current
            .clone()
            .unwrap_or_else(|| main().filter(|_| self.file.is_none()))
            .map(|line| (line, stop, scene.target.focus.thread));
        match anchor {
            Some(anchor) if self.anchor.as_ref() != Some(&anchor) => {
                self.jump(anchor.0.clone());
                scene.link.borrow_mut().line = Some(anchor.0.clone());
                (self.anchor, self.was_opened, self.column) = (Some(anchor), false, 0);
            }
            None if current.is_some() && self.anchor.take().is_some() => self.was_opened = false,
            _ => {}
        }
        let mut link = scene.link.borrow_mut();
        if std::mem::take(&mut self.has_moved) {
            (link.line, link.moves) = (self.cursor_line(), link.moves + 1);
        } else if let Some(line) = link.line.clone().filter(|_| link.moves != self.followed_moves) {
            self.jump(line);
        }
        self.followed_moves = link.moves;
    }

    /// The text to show, or what to say in its place.
    fn find_text(&self, scene: &Scene) -> Result<(OsText, Arc<SourceText>), String> {
        if let Some(frame) = scene.frame().ok().filter(|frame| frame.source.is_none() && !self.was_opened) {
            let library = frame.library.as_ref().map(|library| format!(" in {library}")).unwrap_or_default();
            return Err(format!(
                "No line information for {}{library}. Build it with -g to see its source.",
                frame.name()
            ));
        }
        let Some(file) = self.file.clone() else { return Err(welcome(scene)) };
        match scene.lookup.source(&file) {
            Ok(text) => Ok((file, text.clone())),
            Err(Lack::Pending) => Err(format!("Reading {file}…")),
            Err(Lack::Refused(reason)) => {
                Err(format!("Cannot read {reason}. Press {} to say where it is now.", scene.key("remap")))
            }
            Err(lack) => Err(format!("{file}: {lack}")),
        }
    }

    fn draw_lines(&mut self, scene: &Scene, file: &OsText, text: &SourceText, area: Rect, buf: &mut Buffer) {
        let target = scene.target;
        let line_here =
            |source: Option<&SourceLine>| source.filter(|source| source.file == *file).map(|source| source.line);
        let current = scene.frame().ok().and_then(|frame| line_here(frame.source.as_ref()));
        let linked = line_here(scene.link.borrow().line.as_ref()).filter(|_| scene.focused == PaneId::Isa);
        let faults: Vec<_> = scene
            .marked()
            .filter_map(|(_, instruction, certainty)| Some((line_here(instruction.source.as_ref())?, certainty)))
            .collect();
        let breakpoints: Vec<_> = target
            .breakpoints
            .values()
            .flat_map(|breakpoint| {
                target.lines_of(breakpoint, file).map(|(line, is_real)| (line, (breakpoint.enabled, is_real)))
            })
            .collect();
        let number_width = text.lines().max(10).ilog10() as usize + 1;
        let gutter_width = Gutter::width(scene) + number_width + 1;
        self.gutter_width = gutter_width as u16;
        if std::mem::take(&mut self.has_found) {
            let line = text.line(self.cursor.index as u32 + 1).unwrap_or_default();
            let start = &line[..occurrences(line, &self.pattern).first().map_or(0, |found| found.end)];
            let end: usize = styled(start, &[], scene.tab_width, 0..usize::MAX).iter().map(Span::width).sum();
            let room = usize::from(area.width).saturating_sub(gutter_width);
            self.column = if end < room { 0 } else { end - room * 3 / 4 };
        }

        for (row, index) in rows(area).zip(self.cursor.window(text.lines() as usize, area.height)) {
            let line = index as u32 + 1;
            let gutter = Gutter {
                breakpoint: breakpoints.iter().filter(|(at, _)| *at == line).map(|(_, state)| *state).max(),
                fault: faults.iter().filter(|(at, _)| *at == line).map(|(_, certainty)| *certainty).min(),
                is_current: current == Some(line),
                waves: target
                    .threads
                    .census()
                    .at_line
                    .get(&SourceLine { file: file.clone(), line })
                    .copied()
                    .unwrap_or(0),
                is_linked: linked == Some(line),
                has_cursor: index == self.cursor.index,
            };
            let content = text.line(line).unwrap_or_default();
            let mut styles = scene.highlighter.borrow_mut().line(file.path(), &text.text, index, scene.theme);
            let mut spans = gutter.spans(scene);
            spans.push(scene.span(
                if gutter.has_cursor { Role::Accent } else { Role::LineNumber },
                format!("{line:>number_width$} "),
            ));
            let matches = if self.pattern.is_empty() { Vec::new() } else { occurrences(content, &self.pattern) };
            styles.extend(matches.into_iter().map(|range| (range, scene.style(Role::Match))));
            spans.extend(styled(content, &styles, scene.tab_width, self.column..self.column + usize::from(area.width)));
            gutter.shade(scene, PaneId::Source, row, buf);
            put(buf, row, &Line::from(spans));
        }
    }
}

impl Pane for SourcePane {
    fn draw(&mut self, scene: &Scene, mut area: Rect, buf: &mut Buffer) {
        self.follow(scene);
        let found = self.find_text(scene);
        self.text = found.as_ref().ok().map(|(_, text)| text.clone());
        let (file, text) = match found {
            Ok(found) => found,
            Err(hint) => return draw_hint(scene, hint, area, buf),
        };
        let wanted = scene
            .frame()
            .ok()
            .and_then(|frame| frame.source.as_ref())
            .filter(|source| source.file == file && source.line > text.lines());
        let warning = match wanted {
            Some(source) => Some(format!(" ⚠ Line {} is past the end of this file: it has changed.", source.line)),
            None => text.newer_than_program.then(|| " ⚠ This file is newer than the program.".to_owned()),
        };
        if let Some(warning) = warning {
            put(buf, take_top(&mut area, 1), &Line::from(scene.span(Role::Warning, warning)));
        }
        self.draw_lines(scene, &file, &text, area, buf);
    }

    fn title(&self, _: &Scene) -> Option<String> {
        self.file.as_ref().filter(|_| self.text.is_some()).map(|file| file.file_name().into())
    }

    fn go(&mut self, motion: Move) {
        match motion {
            Move::Left => self.column = self.column.saturating_sub(8),
            Move::Right => self.column += 8,
            _ => {
                self.cursor.go(motion);
                self.has_moved = true;
            }
        }
    }

    fn click(&mut self, at: Position) -> Option<&'static str> {
        let warning_rows = u16::from(self.text.as_ref()?.newer_than_program);
        self.has_moved = self.cursor.click(at.y.checked_sub(warning_rows)?);
        (self.has_moved && at.x < self.gutter_width).then_some("break")
    }

    fn search(&mut self, pattern: Option<&str>, backwards: bool) -> Result<()> {
        self.pattern = pattern.map_or(std::mem::take(&mut self.pattern), str::to_owned);
        let text = self.text.as_ref().context("there is no source to search")?;
        if !self.pattern.is_empty() {
            let has_match = |&index: &usize| {
                text.line(index as u32 + 1).is_some_and(|line| !occurrences(line, &self.pattern).is_empty())
            };
            let found = self.cursor.search_order(text.lines() as usize, backwards).find(has_match);
            self.cursor.jump(found.with_context(|| format!("`{}` is not in this file", self.pattern))?);
            (self.has_moved, self.has_found) = (true, true);
        }
        Ok(())
    }

    fn copy(&self, _: &Lookup) -> Fact<String> {
        self.cursor_line()
            .map(|source| format!("{}:{}", source.file, source.line))
            .ok_or(Lack::because("there is no source line to copy"))
    }
}

fn welcome(scene: &Scene) -> String {
    match scene.frame() {
        Err(Lack::Running) => "The program is running.".into(),
        _ if scene.target.life == crate::session::Life::Starting => "Starting the debugger…".into(),
        _ if !scene.lookup.is_live() => "Nothing has stopped at this point of the recording.".into(),
        _ => format!(
            "No source to show yet. {} runs the program, {} opens a file, {} goes to the console.",
            scene.key("run"),
            scene.key("open"),
            scene.key("console")
        ),
    }
}
