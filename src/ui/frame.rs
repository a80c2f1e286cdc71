//! Draws one whole frame: header, panes with their borders and tabs, footer and overlay.

use std::cell::{Cell, OnceCell};

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

use super::layout::Area;
use super::panes::{Panes, Slot, source_is_missing};
use super::widgets::{put, take_bottom, take_top};
use super::{App, PaneId, Scene, footer, header, timeline};
use crate::session::{Lookup, Want};
use crate::theme::{self, Role};

impl App {
    /// Draws what is known, and gives what the panes in view still lack.
    pub fn draw(&mut self, buf: &mut Buffer) -> Vec<Want> {
        self.follow(&self.session());
        let mut wants = self.pursue_intents();
        let session = self.session();
        let lookup = Lookup::new(&session, session.current, self.engine.is_live());
        let mut scene = Scene {
            lookup: &lookup,
            target: lookup.target,
            theme: &self.theme,
            keymap: &self.keymap,
            highlighter: &self.highlighter,
            link: &self.link,
            focused: self.layout.focused,
            now: self.engine.now(),
            tab_width: self.settings.config.tab_width,
            animates: Cell::new(false),
            marks: OnceCell::new(),
        };

        let screen = buf.area;
        buf.set_style(screen, scene.style(Role::Background));
        let mut body = screen;
        let (header_row, hints_row) = (take_top(&mut body, 1), take_bottom(&mut body, 1));
        let is_debugging = self.layout.focused.slot() != Slot::Whole;
        if is_debugging {
            header::draw(&scene, &self.engine, header_row, buf);
            self.arrangement.lanes = header::draw_second_row(&scene, take_top(&mut body, 1), buf);
        } else {
            header::draw_brand(&scene, &self.engine, header_row, buf);
            self.arrangement.lanes = Rect::ZERO;
        }
        header::draw_warnings(&scene, &mut body, buf);

        // The timeline and captions take their rows from the lowest pane, so the others look the same live and replayed.
        let mut areas = self.layout.arrange(body, source_is_missing(&scene, &self.panes));
        scene.focused = self.layout.focused;
        let lowest = &mut areas.last_mut().expect("a layout has at least one area").rect;
        let caption_rows = take_bottom(lowest, footer::caption_height(self.caption.as_deref(), screen.width));
        self.arrangement.timeline = timeline::draw(&scene, &self.engine, lowest, buf);
        let status_row = Rect { y: lowest.bottom().saturating_sub(1), height: lowest.height.min(1), ..*lowest };

        // The focused pane goes first, because the other code pane follows its cursor.
        self.arrangement.tabs.clear();
        for area in areas
            .iter()
            .filter(|area| area.pane == scene.focused)
            .chain(areas.iter().filter(|area| area.pane != scene.focused))
        {
            self.panes.get_mut(area.pane).draw(&scene, inside(area.rect), buf);
            self.arrangement.tabs.extend(draw_border(&scene, &self.panes, area, buf));
        }
        self.arrangement.areas = areas;

        footer::draw_status(&scene, self.status.as_ref(), status_row, buf);
        footer::draw_caption(&scene, self.caption.as_deref(), self.pressed.as_deref(), caption_rows, buf);
        footer::draw_hints(&scene, &self.engine, self.overlay.as_ref(), hints_row, buf);
        if let Some(overlay) = &mut self.overlay {
            overlay.draw(&scene, Rect { height: screen.height - hints_row.height, ..screen }, buf);
        }
        if self.settings.config.ascii {
            theme::to_ascii(buf);
        }
        self.animates = scene.animates.get();
        wants.extend(lookup.into_wants());
        wants
    }
}

pub(super) fn inside(rect: Rect) -> Rect {
    rect.inner(Margin::new(1, 1))
}

/// Gives the place of each tab.
fn draw_border(scene: &Scene, panes: &Panes, area: &Area, buf: &mut Buffer) -> Vec<(Rect, PaneId)> {
    let is_focused = area.pane == scene.focused;
    let border = scene.style(if is_focused { Role::BorderFocused } else { Role::Border });
    Block::bordered().border_type(BorderType::Rounded).border_style(border).render(area.rect, buf);

    let label = |&pane: &PaneId| {
        let (role, title) = match pane == area.pane {
            true => (if is_focused { Role::TitleFocused } else { Role::Title }, panes.get(pane).title(scene)),
            false => (Role::Tab, None),
        };
        // Without colour, the front tab must still stand out.
        let style = if pane == area.pane && area.tabs.len() > 1 { scene.style(role).bold() } else { scene.style(role) };
        (pane, Span::styled(format!(" {} ", title.unwrap_or_else(|| pane.title().into())), style))
    };
    let mut labels: Vec<_> = area.tabs.iter().map(label).collect();
    let mut row = Rect { height: area.rect.height.min(1), ..area.rect.inner(Margin::new(1, 0)) };
    // On a narrow screen the tabs lose their padding and details before any is hidden.
    if labels.iter().map(|(_, label)| label.width() + 1).sum::<usize>() > usize::from(row.width) + 1 {
        for (pane, label) in &mut labels {
            match *pane == area.pane {
                false => label.content = pane.title().into(),
                true if pane.slot() == Slot::Inspector => label.content = format!(" {} ", pane.title()).into(),
                true => {}
            }
        }
    }
    let front = area.tabs.iter().position(|&pane| pane == area.pane).unwrap_or(0);
    let width_to_front = |first: usize| labels[first..=front].iter().map(|(_, label)| label.width() + 1).sum::<usize>();
    let first = (0..front).find(|&first| width_to_front(first) < usize::from(row.width)).unwrap_or(front);
    labels.drain(..first);

    let mut places = Vec::new();
    for (index, (pane, label)) in labels.into_iter().enumerate() {
        let separator = match (index, first) {
            (0, 0) => "",
            (0, _) => "‹",
            _ => "│",
        };
        let used = put(buf, row, &Line::from(vec![Span::styled(separator, border), label]));
        places.push((Rect { width: used, ..row }, pane));
        row = Rect { x: row.x + used, width: row.width - used, ..row };
    }
    places
}
