//! The `:` prompt. It lists the actions that match, and hands anything else to GDB.

use anyhow::Result;
use crossterm::event::{KeyCode, KeyEvent};
use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::popup;
use crate::theme::Role;
use crate::ui::panes::console;
use crate::ui::widgets::{Cursor, Editor, fuzzy, put, put_right, take_bottom};
use crate::ui::{Action, App, DrawContext, PaneId, actions};

const MAX_ROWS: usize = 10;

pub struct Palette {
    editor: Editor,
    pub(super) cursor: Cursor,
    /// The pane that has the keyboard, whose own actions come first.
    pane: PaneId,
}

enum Choice {
    Action(&'static Action),
    Gdb,
}

impl Palette {
    pub fn new(start: &str, pane: PaneId) -> Self {
        let mut editor = Editor::default();
        editor.set(start);
        Self { editor, cursor: Cursor::default(), pane }
    }

    pub fn key(&mut self, key: KeyEvent) {
        match (key.code, self.choices().get(self.cursor.index)) {
            (KeyCode::Tab, Some(Choice::Action(action))) if !self.editor.text().contains(' ') => {
                self.editor.set(&format!("{} ", action.name))
            }
            _ => drop(self.editor.key(key)),
        }
        self.cursor = Cursor::default();
    }

    pub fn accept(&self, app: &mut App) -> Result<()> {
        match self.choices().get(self.cursor.index) {
            Some(Choice::Action(action)) => {
                app.invoke(format!("{} {}", action.name, actions::split(self.text()).1).trim_end())
            }
            Some(Choice::Gdb) => {
                app.layout.reveal(PaneId::Console);
                console::submit(app, vec![self.text().to_owned()], false)
            }
            None => Ok(()),
        }
    }

    pub fn draw(&mut self, cx: &DrawContext, mut screen: Rect, buf: &mut Buffer) {
        let choices = self.choices();
        let area = take_bottom(&mut screen, choices.len().min(MAX_ROWS) as u16 + 3);
        let mut inside = popup(cx, "Commands", area, buf);
        self.editor.draw(cx.span(Role::Prompt, " :"), true, take_bottom(&mut inside, 1), buf);
        let usage_width = if choices.len() == 1 { 0 } else { 27 };
        for (row, index) in inside.rows().zip(self.cursor.window(choices.len(), inside.height)) {
            let (usage, help, keys) = match choices[index] {
                Choice::Action(action) => {
                    (action.usage(), action.help, cx.keymap.key_for(action.name).unwrap_or_default())
                }
                Choice::Gdb => (format!("{:.40}", self.text()), "Run this as a GDB command", String::new()),
            };
            let rest = put_right(buf, row, &Line::from(cx.span(Role::Key, format!(" {keys} "))));
            let line =
                Line::from(vec![cx.span(Role::Function, format!(" {usage:usage_width$}  ")), cx.span(Role::Dim, help)]);
            put(buf, rest, &line);
            if index == self.cursor.index && choices.len() > 1 {
                buf.set_style(row, cx.style(Role::Selection));
            }
        }
    }

    fn text(&self) -> &str {
        self.editor.text().trim_start_matches([':', ' '])
    }

    /// The exact action; then those that begin so; then GDB; then loose matches.
    fn choices(&self) -> Vec<Choice> {
        let name = actions::split(self.text()).0;
        let exact = actions::find(name, self.pane);
        if self.text().contains(' ') {
            return vec![exact.map_or(Choice::Gdb, Choice::Action)];
        }
        let all = actions::groups().flat_map(|group| group.actions).map(|action| action.name).unique();
        let names: Vec<_> = all.filter(|other| exact.is_none_or(|exact| exact.name != *other)).collect();
        let matches = fuzzy(name, &names, 0).into_iter().filter_map(|index| actions::find(names[index], self.pane));
        // GDB's own commands are short, so `c` and `bt` mean what they do there.
        let (close, loose): (Vec<_>, Vec<_>) =
            matches.partition(|action| action.name.starts_with(name) && name.len() > 2);
        let gdb = (!name.is_empty() && exact.is_none()).then_some(Choice::Gdb);
        exact
            .into_iter()
            .chain(close)
            .map(Choice::Action)
            .chain(gdb)
            .chain(loose.into_iter().map(Choice::Action))
            .collect()
    }
}
