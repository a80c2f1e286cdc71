//! The focused inferior's output, and a line for its input.

use anyhow::{Context, Result};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Pane, PaneId};
use crate::journal::DebuggerId;
use crate::session::{Line, Scrollback, Session, Target};
use crate::theme::Role;
use crate::ui::widgets::{Editor, Move, Tail, draw_hint, take_bottom};
use crate::ui::{App, DrawContext};

const END_OF_INPUT: u8 = 4;
/// More than any screen gives it.
const MAX_ROWS: usize = 300;

#[derive(Default)]
pub struct ProgramPane {
    editor: Editor,
    tail: Tail,
    /// How many lines there had been when it was last drawn.
    shown: usize,
}

/// A job's output and input are those of its root.
fn owner(session: &Session) -> DebuggerId {
    if session.is_job() { session.root() } else { session.current }
}

fn output<'a>(cx: &DrawContext<'a>) -> Option<&'a Scrollback> {
    let target = cx.lookup.session.target(owner(cx.lookup.session));
    target.inferior(target.focus.inferior).map(|inferior| &inferior.output)
}

/// The ranks' prompts and progress bars.
fn unfinished_lines(session: &Session) -> Vec<Line> {
    let labelled = |(debugger, target, _): (_, &Target, _)| {
        let line = target.inferior(target.focus.inferior)?.output.unfinished_line()?;
        Some(line.labelled(session.rank(debugger)?.name.number()))
    };
    session.followed().filter_map(labelled).collect()
}

fn lines_so_far(cx: &DrawContext) -> usize {
    output(cx).map_or(0, |output| output.since(0).1)
}

/// Gives false for a key that is left to the actions. With no program running to read them, all are.
pub fn key(app: &mut App, key: KeyEvent) -> Result<bool> {
    if !app.session().current_target().is_running() || !app.session().target(owner(&app.session())).is_running() {
        return Ok(false);
    }
    let editor = &mut app.panes.program.editor;
    let ending = match key.code {
        KeyCode::Enter => b'\n',
        KeyCode::Char('d') if key.modifiers == KeyModifiers::CONTROL => END_OF_INPUT,
        KeyCode::Up | KeyCode::Down | KeyCode::Tab => return Ok(false),
        _ => return Ok(editor.key(key)),
    };
    let bytes = editor.submit().bytes().chain([ending]).collect();
    let gdb = app.engine.driver()?.live().debugger(owner(&app.session())).context("there is no program")?;
    gdb.type_into(gdb.target().focus.inferior, bytes)?;
    Ok(true)
}

impl Pane for ProgramPane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        self.shown = lines_so_far(cx);
        if cx.focused == PaneId::Program && cx.lookup.is_live() && cx.target.is_running() {
            self.editor.draw(cx.span(Role::Prompt, "input › "), true, take_bottom(&mut area, 1), buf);
        }
        let unfinished = unfinished_lines(cx.lookup.session);
        match output(cx).filter(|output| !output.is_empty() || !unfinished.is_empty()) {
            Some(output) => drop(self.tail.draw_lines(cx, output.lines().chain(&unfinished), area, buf)),
            None => draw_hint(
                cx,
                "The program has printed nothing. While it runs, what you type here is its input.",
                area,
                buf,
            ),
        }
    }

    fn rows_needed(&mut self, cx: &DrawContext, width: u16) -> usize {
        let lines = output(cx).into_iter().flat_map(|output| output.lines().rev());
        lines.take(MAX_ROWS).map(|line| Tail::rows_of(line, width)).sum::<usize>() + 1
    }

    fn title(&self, cx: &DrawContext) -> Option<String> {
        (cx.target.inferiors.len() > 1).then(|| format!("Program · inferior {}", cx.target.focus.inferior))
    }

    fn has_news(&self, cx: &DrawContext) -> bool {
        lines_so_far(cx) > self.shown
    }

    fn go(&mut self, resume_kind: Move) {
        self.tail.go(resume_kind);
    }
}
