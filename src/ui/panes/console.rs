//! GDB's console: its output, and a prompt with history and completion.

use anyhow::{Result, bail};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{Pane, PaneId};
use crate::procedures::console::parse::{Blocks, Command, Reach};
use crate::protocol::{Complete, Fact, Unavailable};
use crate::session::Lookup;
use crate::theme::Role;
use crate::ui::widgets::{Editor, Move, Tail, put_lines, take_bottom, take_top, wrap};
use crate::ui::{App, DrawContext, actions};

const TYPING_ROWS: usize = 8;
/// More than any screen gives it.
const MAX_REPLY_LINES: usize = 300;

#[derive(Default)]
pub struct ConsolePane {
    pub editor: Editor,
    tail: Tail,
    blocks: Blocks,
    /// The lines of a block that has no `end` yet.
    unfinished: Vec<String>,
    is_completing: bool,
    suggestions: Vec<String>,
}

/// Gives false for a key that the console leaves to the actions.
pub fn key(app: &mut App, key: KeyEvent) -> Result<bool> {
    let pane = &mut app.panes.console;
    pane.suggestions.clear();
    pane.is_completing = false;
    match key.code {
        KeyCode::Enter => enter(app)?,
        KeyCode::Tab if !pane.editor.text().is_empty() => pane.is_completing = true,
        KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
            let was_typing = !pane.editor.text().is_empty() || pane.blocks.is_open();
            pane.editor.set("");
            (pane.blocks, pane.unfinished) = Default::default();
            return Ok(was_typing && !app.session().current_target().is_running());
        }
        _ => return Ok(pane.editor.key(key)),
    }
    Ok(true)
}

fn enter(app: &mut App) -> Result<()> {
    let pane = &mut app.panes.console;
    pane.tail.go(Move::Bottom);
    let mut line = pane.editor.submit();
    if !pane.blocks.is_open() {
        if let Some(action) = line.trim_start().strip_prefix(':') {
            return app.perform(action);
        }
        // As in GDB, an empty line steps again.
        let last = pane
            .editor
            .history
            .last()
            .filter(|last| matches!(Command::read(last), Command::Step { .. } | Command::Resume));
        line = last.filter(|_| line.trim().is_empty()).cloned().unwrap_or(line);
    }
    pane.unfinished.push(line.clone());
    let Some(lines) = pane.blocks.push(&line) else { return Ok(()) };
    pane.unfinished.clear();
    submit(app, lines, false)
}

/// Runs a console command. A recording has no GDB, but follows those that only choose what is shown.
pub fn submit(app: &mut App, lines: Vec<String>, wait: bool) -> Result<()> {
    let line = lines.first().map_or("", |line| line.trim());
    let is_for_job = app.session().is_job() && !matches!(Reach::of(&lines), Reach::Selected | Reach::EveryDebugger);
    if app.engine.is_live() && (!app.session().current_target().has_ended() || is_for_job) {
        return app.engine.driver()?.command(lines, wait);
    }
    match (Command::read(line), actions::split(line)) {
        (_, ("", _)) => Ok(()),
        (Command::Layout(name), _) => app.choose_layout(name),
        (Command::Quit, _) => app.perform("quit"),
        (Command::Run { arguments: "" }, _) if app.engine.is_live() => app.perform("run"),
        (_, ("thread" | "t", number)) if !number.is_empty() => app.perform(&format!("goto thread {number}")),
        (_, ("lane" | "frame" | "up" | "down", _)) => app.perform(line),
        _ => {
            app.engine.driver()?;
            bail!("the debugger has ended; `run` starts a new one")
        }
    }
}

impl App {
    /// Draws the screen without the text that a script put there itself: the echo of its commands, and its caption.
    pub fn draw_without_echo(&mut self, buf: &mut Buffer) {
        // A caption of the same shape keeps the panes at their sizes.
        let masked = self.caption.as_ref().map(|caption| caption.replace(|letter| letter != ' ', "_"));
        let caption = std::mem::replace(&mut self.caption, masked);
        self.panes.console.tail.hides_commands = true;
        self.draw(buf);
        self.panes.console.tail.hides_commands = false;
        self.caption = caption;
    }
}

impl ConsolePane {
    fn complete(&mut self, lookup: &Lookup) -> Fact<()> {
        let text = self.editor.text().to_owned();
        let (common, matches) = match text.strip_prefix(':') {
            Some(start) => {
                let names =
                    actions::groups().flat_map(|group| group.actions).filter(|action| action.name.starts_with(start));
                (None, names.map(|action| format!(":{}", action.name)).collect())
            }
            None => lookup
                .get(Complete { text: text.clone() })
                .map(|found| (found.common.clone(), found.matches.clone()))?,
        };
        match &matches[..] {
            [only] => self.editor.set(&format!("{only} ")),
            _ => {
                self.editor.set(common.as_deref().unwrap_or(&text));
                let word_start = text.rfind(' ').map_or(0, |space| space + 1);
                self.suggestions =
                    matches.iter().map(|found| found.get(word_start..).unwrap_or(found).to_owned()).collect();
            }
        }
        Ok(())
    }
}

impl Pane for ConsolePane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        self.is_completing = self.is_completing && self.complete(cx.lookup) == Err(Unavailable::Pending);
        let typed = self.unfinished.iter().map(|line| (Role::Prompt, format!("> {line}")));
        let suggestions = (!self.suggestions.is_empty())
            .then(|| wrap(&self.suggestions.join("  "), area.width))
            .into_iter()
            .flatten();
        let extra: Vec<_> = typed.chain(suggestions.take(3).map(|line| (Role::Dim, line))).collect();

        let mut output = area;
        take_bottom(&mut output, extra.len().min(area.height.into()) as u16 + 1);
        take_top(&mut area, self.tail.draw_lines(cx, cx.lookup.session.console_lines(), output, buf));
        let shown = extra.len().min(usize::from(area.height.saturating_sub(1)));
        let lines = extra[extra.len() - shown..].iter().map(|(role, text)| Line::from(cx.span(*role, text.as_str())));
        put_lines(buf, take_top(&mut area, shown as u16), lines);
        let prompt = if self.blocks.is_open() { "> ".into() } else { cx.lookup.session.prompt() };
        let is_typing = cx.focused == PaneId::Console;
        self.editor.draw(
            cx.span(if is_typing { Role::Prompt } else { Role::Dim }, prompt),
            is_typing,
            take_top(&mut area, 1),
            buf,
        );
    }

    /// At rest it needs its prompt alone. It grows for the reply to a command, and for typing.
    fn rows_needed(&mut self, cx: &DrawContext, width: u16) -> usize {
        let session = cx.lookup.session;
        let reply = session.reply().filter(|_| cx.lookup.is_live()).map_or(0, |reply| reply.len());
        let rows =
            session.console_lines().rev().take(reply.min(MAX_REPLY_LINES)).map(|line| Tail::rows_of(line, width));
        (rows.sum::<usize>() + 1).max(if cx.focused == PaneId::Console { TYPING_ROWS } else { 0 })
    }

    fn go(&mut self, resume_kind: Move) {
        self.tail.go(resume_kind);
    }
}
