//! What opens over the panes and takes the keyboard: the palette, the picker, help and the question on quitting.

mod help;
mod palette;
mod picker;

use anyhow::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Block, BorderType, Clear, Widget};

pub use palette::Palette;
pub use picker::Picker;

use super::hints::Hint;
use super::widgets::{Move, put};
use super::{App, DrawContext, Effect};
use crate::session::ProcessOrigin;
use crate::theme::Role;

pub enum Overlay {
    Palette(Palette),
    Picker(Picker),
    Help(help::Help),
    Quit(ProcessOrigin),
}

impl Overlay {
    pub fn help() -> Self {
        Self::Help(help::Help::default())
    }

    pub fn takes_text(&self) -> bool {
        matches!(self, Self::Palette(_) | Self::Picker(_))
    }

    pub fn hints(&self) -> &'static [Hint] {
        match self {
            Self::Palette(_) => &[("enter", "run"), ("tab", "complete"), ("up down", "choose"), ("esc", "close")],
            Self::Picker(_) => &[("enter", "open"), ("up down", "choose"), ("esc", "close")],
            Self::Help(_) => &[("j k", "scroll"), ("space", "page"), ("end", "the marks"), ("esc", "close")],
            Self::Quit(_) => &[("y", "quit"), ("n", "stay")],
        }
    }

    pub fn draw(&mut self, cx: &DrawContext, screen: Rect, buf: &mut Buffer) {
        // What is typed into the palette is often read off the panes.
        if !matches!(self, Self::Palette(_)) {
            buf.set_style(screen, Style::new().dim().not_bold());
        }
        match self {
            Self::Palette(palette) => palette.draw(cx, screen, buf),
            Self::Picker(picker) => picker.draw(cx, screen, buf),
            Self::Help(help) => help.draw(cx, screen, buf),
            Self::Quit(origin) => {
                let query = if *origin == ProcessOrigin::Attached {
                    " Detach from the process and quit? y/n"
                } else {
                    " Kill the program and quit? y/n"
                };
                let inside = popup(cx, "Quit", centred(screen, query.len() as u16 + 3, 3), buf);
                put(buf, inside, &Line::from(query));
            }
        }
    }

    pub fn go(&mut self, resume_kind: Move) {
        match self {
            Self::Palette(Palette { cursor, .. }) | Self::Picker(Picker { cursor, .. }) => cursor.go(resume_kind),
            Self::Help(help) => help.go(resume_kind),
            Self::Quit(_) => {}
        }
    }
}

/// The overlay has been taken from the app, and is put back if it stays open.
pub fn key(app: &mut App, mut overlay: Overlay, key: KeyEvent) -> Result<()> {
    let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
    match (key.code, &mut overlay) {
        (KeyCode::Char('y' | 'Y' | 'q') | KeyCode::Enter, Overlay::Quit(_)) => {
            app.effects.push(Effect::Quit);
            return Ok(());
        }
        (KeyCode::Esc, _) | (_, Overlay::Quit(_)) => return Ok(()),
        (KeyCode::Char('c'), _) if has_control => return Ok(()),
        (KeyCode::Up, _) | (KeyCode::Char('k'), Overlay::Help(_)) => overlay.go(Move::Up),
        (KeyCode::Down, _) | (KeyCode::Char('j'), Overlay::Help(_)) => overlay.go(Move::Down),
        (KeyCode::PageUp, _) => overlay.go(Move::PageUp),
        (KeyCode::PageDown, _) | (KeyCode::Char(' '), Overlay::Help(_)) => overlay.go(Move::PageDown),
        (KeyCode::Home, Overlay::Help(_)) => overlay.go(Move::Top),
        (KeyCode::End | KeyCode::Char('G'), Overlay::Help(_)) => overlay.go(Move::Bottom),
        (_, Overlay::Help(_)) => return Ok(()),
        (KeyCode::Enter, Overlay::Palette(palette)) => return palette.accept(app),
        (KeyCode::Enter, Overlay::Picker(picker)) => return picker.accept(app),
        (_, Overlay::Palette(palette)) => palette.key(key),
        (_, Overlay::Picker(picker)) => picker.key(key),
    }
    app.overlay = Some(overlay);
    Ok(())
}

fn centred(screen: Rect, width: u16, height: u16) -> Rect {
    screen.centered(Constraint::Length(width), Constraint::Length(height))
}

/// Clears and frames an area, and gives its inside.
fn popup(cx: &DrawContext, title: &str, area: Rect, buf: &mut Buffer) -> Rect {
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(cx.style(Role::BorderFocused));
    let block = block
        .style(cx.style(Role::Background).patch(cx.style(Role::Popup)))
        .title(cx.span(Role::TitleFocused, format!(" {title} ")));
    let inside = block.inner(area);
    Clear.render(area, buf);
    block.render(area, buf);
    inside
}
