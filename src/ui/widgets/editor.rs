//! One line of input with readline's keys and a history.

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};
use tui_input::Input;
use tui_input::backend::crossterm::to_input_request;

use super::{after, put, styled};

const MAX_HISTORY: usize = 500;

#[derive(Default)]
pub struct Editor {
    input: Input,
    pub history: Vec<String>,
    /// How far back in the history the line is from, and what was being typed before that.
    recalled: Option<(usize, String)>,
}

impl Editor {
    pub fn text(&self) -> &str {
        self.input.value()
    }

    pub fn set(&mut self, text: &str) {
        self.input = Input::new(text.to_owned());
    }

    /// Gives false for a key that is not for editing.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Up => self.recall(1),
            KeyCode::Down => self.recall(-1),
            _ => return to_input_request(&Event::Key(key)).map(|request| self.input.handle(request)).is_some(),
        }
        true
    }

    /// Empties the line, and adds it to the history.
    pub fn submit(&mut self) -> String {
        let line = self.input.value_and_reset();
        self.recalled = None;
        if !line.trim().is_empty() && self.history.last() != Some(&line) {
            self.history.push(line.clone());
            self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
        }
        line
    }

    pub fn draw(&self, prompt: Span, shows_cursor: bool, row: Rect, buf: &mut Buffer) {
        let field = after(row, put(buf, row, &Line::from(prompt)));
        if field.is_empty() {
            return;
        }
        let scroll = self.input.visual_scroll(usize::from(field.width) - 1);
        put(buf, field, &Line::from(styled(self.text(), &[], 1, scroll..scroll + usize::from(field.width))));
        let column = self.input.visual_cursor().saturating_sub(scroll).min(usize::from(field.width) - 1) as u16;
        if shows_cursor {
            buf[(field.x + column, field.y)].modifier.insert(Modifier::REVERSED);
        }
    }

    fn recall(&mut self, steps: isize) {
        let (age, draft) = self.recalled.take().unwrap_or_else(|| (0, self.text().to_owned()));
        let age = age.saturating_add_signed(steps).min(self.history.len());
        self.input = Input::new(if age == 0 { draft.clone() } else { self.history[self.history.len() - age].clone() });
        self.recalled = (age > 0).then_some((age, draft));
    }
}
