//! Draws one whole frame: header, panes with their borders and tabs, footer and overlay.

use std::cell::{Cell, OnceCell};

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::layout::{Contents, Moment};
use super::panes::Slot;
use super::widgets::{take_bottom, take_top};
use super::{App, DrawContext, PaneId, border, header, hints, job_bar, messages, seek_bar};
use crate::session::{Lookup, Want};
use crate::theme::{self, Role};

impl App {
    /// Catches up with the session and draws it. Gives the facts that are still missing.
    pub fn update_and_draw(&mut self, buf: &mut Buffer) -> Vec<Want> {
        let mut wants = self.update();
        wants.extend(self.draw(buf));
        self.mask_secrets(buf);
        wants
    }

    /// Where the source and the ISA were in the last frame.
    pub fn code_areas(&self) -> Vec<Rect> {
        let code = self.arrangement.areas.iter().filter(|area| matches!(area.pane, PaneId::Source | PaneId::Isa));
        code.map(|area| area.rect).collect()
    }

    /// The session has no secrets, but the user can type one, and a cast records that.
    fn mask_secrets(&self, buf: &mut Buffer) {
        let Some(driver) = self.engine.background() else { return };
        let mut secrets = driver.live().secrets().clone();
        secrets.learn_from_command(self.panes.console.editor.text());
        if secrets.is_empty() {
            return;
        }
        let first_byte = |cell: &ratatui::buffer::Cell| cell.symbol().bytes().next().unwrap_or(b' ');
        let mut text: Vec<_> = buf.content.iter().map(first_byte).collect();
        if secrets.mask(&mut text) {
            let changed = buf.content.iter_mut().zip(text).filter(|(cell, byte)| first_byte(cell) != *byte);
            changed.for_each(|(cell, byte)| _ = cell.set_char(byte.into()));
        }
    }

    /// Draws what is known, and gives what the panes in view still lack. It changes no session.
    pub(super) fn draw(&mut self, buf: &mut Buffer) -> Vec<Want> {
        let session = self.session();
        let lookup = Lookup::new(&session, session.current, self.engine.is_live());
        let mut cx = DrawContext {
            lookup: &lookup,
            target: lookup.target,
            theme: &self.theme,
            keymap: &self.keymap,
            highlighter: &self.highlighter,
            link: &self.link,
            focused: self.layout.focused,
            now: self.engine.now(),
            tab_width: self.settings.config.tab_width,
            is_steady: self.is_steady,
            animates: Cell::new(false),
            rows_below: Cell::new(0),
            border_note: Cell::new(None),
            marks: OnceCell::new(),
        };

        let screen = buf.area;
        buf.set_style(screen, cx.style(Role::Background));
        let mut body = screen;
        let (header_row, hints_row) = (take_top(&mut body, 1), take_bottom(&mut body, 1));
        let is_debugging = self.layout.focused.slot() != Slot::Whole;
        if is_debugging {
            header::draw(&cx, &self.engine, header_row, buf);
            let is_tree_hidden = !self.arrangement.areas.is_empty() && !self.arrangement.shows(PaneId::Waves);
            let places = if is_tree_hidden { self.panes.waves.rank_places(&cx) } else { Vec::new() };
            job_bar::draw(&cx, &places, &mut body, buf);
            self.arrangement.lanes = header::draw_second_row(&cx, take_top(&mut body, 1), buf);
        } else {
            header::draw_title(&cx, &self.engine, header_row, buf);
            self.arrangement.lanes = Rect::ZERO;
        }
        header::draw_warnings(&cx, &mut body, buf);

        let caption_height = messages::caption_height(self.caption.as_deref(), screen.width);
        let without_tab = PaneId::ALL.iter().copied().filter(|&pane| !self.panes.get(pane).has_tab(&cx)).collect();
        let mut contents = Contents {
            lacks_source: self.panes.source.lacks_source(&cx),
            needs_isa: cx.target.threads.wave_groups().has_fault || cx.target.steps_instructions,
            lists_kernels: self.seen.moment == Moment::KernelsListed && cx.target.inferiors.len() <= 1,
            is_job: session.is_job(),
            footer_rows: caption_height + u16::from(self.engine.player().is_some()),
            without_tab,
            rows_needed: &mut |pane, width| self.panes.get_mut(pane).rows_needed(&cx, width).min(1000) as u16,
        };
        let (areas, is_compact) = self.layout.arrange(body, &mut contents);
        (self.arrangement.is_compact, self.arrangement.without_tab) = (is_compact, contents.without_tab);
        cx.focused = self.layout.focused;
        let caption_rows = take_bottom(&mut body, caption_height);
        self.arrangement.seek_bar = seek_bar::draw(&cx, &self.engine, &mut body, buf);
        let status_row = take_bottom(&mut body, 1);

        // The focused pane goes first, because the other code pane follows its cursor.
        self.arrangement.tabs.clear();
        for area in areas.iter().sorted_by_key(|area| area.pane != cx.focused) {
            self.panes.get_mut(area.pane).draw(&cx, area.inside(), buf);
            self.arrangement.tabs.extend(border::draw(&cx, &self.panes, area, buf));
            border::draw_note(cx.border_note.take(), area, buf);
            border::draw_rows_below(&cx, cx.rows_below.take(), area.rect, buf);
        }
        self.arrangement.areas = areas;

        messages::draw_status(&cx, self.status.as_ref(), status_row, buf);
        messages::draw_caption(&cx, self.caption.as_deref(), self.pressed.as_deref(), caption_rows, buf);
        hints::draw(&cx, self, hints_row, buf);
        if let Some(overlay) = &mut self.overlay {
            overlay.draw(&cx, Rect { height: screen.height - hints_row.height, ..screen }, buf);
        }
        if self.settings.config.ascii {
            theme::to_ascii(buf);
        }
        self.animates = cx.animates.get();
        lookup.into_wants()
    }
}
