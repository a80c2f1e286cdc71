//! Routes keys, pastes and the mouse to an overlay, a pane that takes text, or an action.

use anyhow::Result;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::panes::{console, program};
use super::widgets::{LaneStrip, Move};
use super::{App, PaneId, actions, overlays};

const WHEEL_ROWS: isize = 3;

impl App {
    pub fn handle(&mut self, event: Event) {
        let outcome = match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Mouse(mouse) => self.mouse(mouse),
            Event::Paste(text) => self.paste(&text),
            _ => Ok(()),
        };
        if let Err(error) = outcome {
            self.show_error(error);
        }
    }

    fn key(&mut self, key: KeyEvent) -> Result<()> {
        self.status = None;
        // Over a slow link, Esc and the next key arrive as one Alt key.
        if key.modifiers == KeyModifiers::ALT
            && self.takes_text()
            && matches!(key.code, KeyCode::Char(letter) if !"bfd".contains(letter))
        {
            self.key(KeyCode::Esc.into())?;
            return self.key(key.code.into());
        }
        if let Some(overlay) = self.overlay.take() {
            return overlays::key(self, overlay, key);
        }
        let was_taken = match self.layout.focused {
            PaneId::Console => console::key(self, key)?,
            PaneId::Program if self.engine.is_live() => program::key(self, key)?,
            _ => false,
        };
        match self.keymap.line_for(key.into(), self.layout.focused).map(str::to_owned) {
            Some(line) if !was_taken => self.invoke(&line),
            _ => Ok(()),
        }
    }

    /// Runs an action. If it lacks its argument, or ends in `…`, the palette asks for the rest.
    pub(super) fn invoke(&mut self, line: &str) -> Result<()> {
        if line.ends_with('…') || actions::find(line, self.layout.focused).is_some_and(|action| action.needs_argument())
        {
            self.prompt(&format!("{} ", line.trim_end_matches(['…', ' '])));
            return Ok(());
        }
        self.perform(line)
    }

    pub(super) fn takes_text(&self) -> bool {
        self.overlay
            .as_ref()
            .map_or(matches!(self.layout.focused, PaneId::Console | PaneId::Program), |overlay| overlay.takes_text())
    }

    /// Pasted text is never read as single keys.
    fn paste(&mut self, text: &str) -> Result<()> {
        if !self.takes_text() {
            self.overlay = None;
            self.show(PaneId::Console);
        }
        for character in text.replace("\r\n", "\n").chars() {
            match character {
                _ if !self.takes_text() => break,
                '\n' | '\r' => self.key(KeyCode::Enter.into())?,
                '\t' => self.key(KeyCode::Char(' ').into())?,
                _ if character.is_control() => {}
                _ => self.key(KeyCode::Char(character).into())?,
            }
        }
        Ok(())
    }

    fn mouse(&mut self, mouse: MouseEvent) -> Result<()> {
        let at = Position::new(mouse.column, mouse.row);
        let area = self.arrangement.area_at(at).map(|area| (area.pane, area.inside()));
        let wheel = match mouse.kind {
            MouseEventKind::ScrollUp => -WHEEL_ROWS,
            MouseEventKind::ScrollDown => WHEEL_ROWS,
            _ => 0,
        };
        match (mouse.kind, &mut self.overlay, area) {
            (_, Some(overlay), _) if wheel != 0 => overlay.go(Move::Scroll(wheel)),
            (_, None, Some((pane, _))) if wheel != 0 => self.panes.get_mut(pane).go(Move::Scroll(wheel)),
            (MouseEventKind::Down(_), overlay @ Some(_), _) => *overlay = None,
            (MouseEventKind::Down(MouseButton::Left), None, _) => return self.click(at, area),
            (MouseEventKind::Drag(MouseButton::Left), None, _) => self.drag(at),
            (MouseEventKind::Up(_), ..) => self.arrangement.dragging = None,
            _ => {}
        }
        Ok(())
    }

    fn click(&mut self, at: Position, area: Option<(PaneId, Rect)>) -> Result<()> {
        self.status = None;
        if let Some(&(_, pane)) = self.arrangement.tabs.iter().find(|(tab, _)| tab.contains(at)) {
            self.show(pane);
        } else if self.arrangement.lanes.contains(at) {
            return self.perform(&format!("lane {}", LaneStrip::lane_at(at.x - self.arrangement.lanes.x)));
        } else if let Some((pane, content)) = area.filter(|(_, content)| content.contains(at)) {
            self.show(pane);
            if let Some(line) = self.panes.get_mut(pane).click(Position::new(at.x - content.x, at.y - content.y)) {
                return self.invoke(&line);
            }
        } else {
            self.arrangement.dragging = self.arrangement.divider_at(at).map(|divider| (divider, at));
            self.drag(at);
        }
        Ok(())
    }

    fn drag(&mut self, to: Position) {
        let bar = self.arrangement.seek_bar;
        if let Some((divider, from)) = &mut self.arrangement.dragging {
            let (new, old) = if divider.is_vertical() { (to.x, from.x) } else { (to.y, from.y) };
            self.layout.shift(*divider, new.wrapping_sub(old).cast_signed());
            *from = to;
        } else if bar.contains(to) {
            self.engine.seek_fraction(f64::from(to.x - bar.x) / f64::from(bar.width.max(2) - 1));
        }
    }
}
