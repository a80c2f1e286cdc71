//! The registers of the focused thread's innermost frame, and the cursor among them.

mod actions;
mod item;
mod rows;
#[cfg(test)]
mod tests;

use anyhow::{Context as _, Result};
use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

pub use self::actions::ACTIONS;
use self::item::RegisterItem;
use self::rows::{Patterns, RegisterRow, RegisterTable};
use super::{Pane, PaneId};
use crate::inspect::memory::element::ElementType;
use crate::inspect::registers::RegisterSet;
use crate::protocol::*;
use crate::session::Lookup;
use crate::ui::DrawContext;
use crate::ui::widgets::{Cursor, Move, draw_hint, occurrences, put, shade_row, take_top};

#[derive(Default)]
pub struct RegistersPane {
    element: ElementType,
    cursor: Cursor,
    /// The cursor's place in a row of scalars, and in a vector.
    column: usize,
    lane: usize,
    /// The first lane of the table's columns.
    first_lane: usize,
    followed_lane: Option<Lane>,
    /// The label of the item whose lanes or flags have rows of their own.
    opened: Option<String>,
    /// As last drawn.
    items: Vec<RegisterItem>,
    rows: Vec<RegisterRow>,
    /// For each row in view, the screen column at which each of its cells begins, with its lane or place.
    cells: Vec<Vec<(u16, usize)>>,
    wave_size: Option<u32>,
    patterns: Patterns,
    pattern: String,
}

impl RegistersPane {
    fn selected_index(&self) -> Option<usize> {
        Some(match self.rows.get(self.cursor.index)? {
            RegisterRow::Scalars(items) => (items.start + self.column).min(items.end - 1),
            RegisterRow::One(item) | RegisterRow::Lanes(item, _) | RegisterRow::Flag(item, _) => *item,
        })
    }

    fn selected(&self) -> Option<&RegisterItem> {
        self.items.get(self.selected_index()?)
    }

    fn place_in_row(&mut self) -> &mut usize {
        match self.rows.get(self.cursor.index) {
            Some(RegisterRow::Scalars(_)) => &mut self.column,
            _ => &mut self.lane,
        }
    }

    fn select(&mut self, item: usize) {
        if let Some(row) = self.rows.iter().position(|row| row.items().contains(&item)) {
            self.cursor.jump(row);
            self.column = item - self.rows[row].items().start;
        }
    }

    /// Lays the rows out anew. The cursor stays on its register.
    fn arrange(&mut self, set: &RegisterSet, width: u16) {
        let items = item::items(set, self.element);
        let rows = rows::arrange(set, &items, self.opened.as_deref(), width);
        if (&items, &rows) != (&self.items, &self.rows) {
            let was = self.selected().map(|item| (item.label.clone(), item.name.clone()));
            let row = self.cursor.index;
            (self.items, self.rows) = (items, rows);
            let same = was.and_then(|(label, name)| {
                let by_label = self.items.iter().position(|item| item.label == label);
                by_label.or(self.items.iter().position(|item| item.name == name))
            });
            if let Some(item) =
                same.filter(|item| self.rows.get(row).is_none_or(|row| row.items() != (*item..item + 1)))
            {
                self.select(item);
            }
        }
    }

    fn toggle(&mut self) {
        let label = self.selected().map(|item| item.label.clone());
        self.opened = label.filter(|label| Some(label) != self.opened.as_ref());
        if let Some(item) = self.selected_index() {
            self.select(item);
        }
    }

    fn next_bank(&mut self) {
        let bank = self.selected().map(|item| item.group);
        self.select(self.items.iter().position(|item| Some(item.group) > bank).unwrap_or(0));
    }

    fn draw_table(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) -> Fact<()> {
        let thread = cx.target.focus.thread.map_or_else(|| cx.frame().and(Err(Unavailable::Running)), Ok)?;
        let set = RegisterSet::of(cx.lookup, thread)?;
        let exec = if set.is_wave { Some(set.exec()?) } else { None };
        self.wave_size = exec.map(|exec| exec.wave_size);
        if std::mem::replace(&mut self.followed_lane, cx.target.focus.lane) != cx.target.focus.lane {
            self.lane = cx.target.focus.lane.unwrap_or(0).into();
        }
        self.arrange(&set, area.width);
        if let Some(RegisterRow::Lanes(_, lanes)) = self.rows.get(self.cursor.index) {
            self.lane = lanes.start + self.lane % lanes.len();
        }

        let header = take_top(&mut area, 1);
        let window = self.cursor.window(self.rows.len(), area.height);
        let selected = self.selected_index();
        let mut table = RegisterTable::new(cx, &set, exec, &self.items, &self.rows[window.clone()], area.width);
        (self.lane, self.first_lane) = table.scroll_to(self.lane, self.first_lane);
        put(buf, header, &table.header(self.selected().map(|item| item.group), self.element));
        self.cells.clear();
        for (place, index) in area.rows().zip(window) {
            let cursor = selected.filter(|_| index == self.cursor.index);
            let (line, cells) = table.line(&self.rows[index], cursor, &mut self.patterns);
            if cursor.is_some() {
                shade_row(cx.selection(PaneId::Registers), place, rows::MASK_LABEL as u16, buf);
            }
            put(buf, place, &line);
            self.cells.push(cells);
        }
        cx.rows_below.set(self.cursor.rows_below());

        Ok(())
    }
}

impl Pane for RegistersPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        if let Err(unavailable) = self.draw_table(cx, area, buf) {
            self.wave_size = None;
            self.cells.clear();
            draw_hint(cx, unavailable, area, buf);
        }
    }

    fn title(&self, cx: &DrawContext) -> Option<String> {
        let size = self.wave_size.map(|size| format!("wave{size}"));
        let frame = (cx.target.focus.frame > 0).then(|| "of frame 0".to_owned());
        Some([Some("Registers".to_owned()), size, frame].into_iter().flatten().join(" · "))
    }

    fn go(&mut self, resume_kind: Move) {
        let place = self.place_in_row();
        match resume_kind {
            Move::Left => *place = place.saturating_sub(1),
            Move::Right => *place += 1,
            _ => self.cursor.go(resume_kind),
        }
        if let Some(RegisterRow::Scalars(items)) = self.rows.get(self.cursor.index) {
            self.column = self.column.min(items.len() - 1);
        }
    }

    fn click(&mut self, at: Position) -> Option<String> {
        let row = at.y.checked_sub(1).filter(|row| self.cursor.click(*row))?;
        let Some(&(_, place)) = self.cells.get(usize::from(row))?.iter().rfind(|(x, _)| *x <= at.x) else {
            return Some("open-register".into());
        };
        *self.place_in_row() = place;
        None
    }

    fn search(&mut self, pattern: Option<&str>, backwards: bool) -> Result<()> {
        self.pattern = pattern.unwrap_or(&self.pattern).into();
        let mut order = Cursor::default();
        order.index = self.selected_index().unwrap_or(0);
        let matches = |&item: &usize| !occurrences(&self.items[item].label, &self.pattern).is_empty();
        let found = order.search_order(self.items.len(), backwards).find(matches);
        self.select(found.with_context(|| format!("no register is named like `{}`", self.pattern))?);
        Ok(())
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        let (item, thread) =
            self.selected().zip(lookup.target.focus.thread).ok_or(Unavailable::because("no register is selected"))?;
        let held = item.read(&RegisterSet::of(lookup, thread)?)?;
        let bits = held.now.get(if item.is_vector() { self.lane } else { 0 });
        Ok(item.element.value(*bits.ok_or(Unavailable::because("there is no such lane"))?).to_string())
    }
}
