//! Watch expressions, arguments and locals of the selected lane, each with its pattern across the wave.

mod across_ranks;
mod actions;
mod line;
mod table;
pub mod welcome;

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

pub use self::actions::{ACTIONS, EVERYWHERE};
use self::line::Columns;
pub use self::line::is_inactive;
use self::table::LaneTable;
use super::{Pane, PaneId};
use crate::inspect::LaneValue;
use crate::inspect::variables::{self, OpenRows, VariableRow, VariableRowKind};
use crate::protocol::*;
use crate::session::Lookup;
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{Cursor, Move, after, draw_hint, occurrences, put, put_next, put_right, shade_row, take_top};

#[derive(Default)]
pub struct ValuesPane {
    cursor: Cursor,
    /// The cursor as the user left it. Rows go while another lane's are fetched, and it must outlast that.
    chosen: Option<Cursor>,
    opened: OpenRows,
    /// The keys of the rows whose every lane is shown.
    tabled: BTreeSet<String>,
    /// The lane that is beside the selected one.
    compared: Option<Context>,
    /// As last drawn: the rows, their tables, and for each line its row and, in a table, which line of that.
    rows: Vec<VariableRow>,
    tables: Vec<Option<LaneTable>>,
    lines: Vec<(usize, Option<usize>)>,
    heading_height: u16,
    /// The key of a row to put the cursor on at the next frame.
    sought: Option<String>,
    pattern: String,
}

impl Pane for ValuesPane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        let site = match selected_site(cx) {
            Ok(site) => site,
            Err(unavailable) => {
                self.lines.clear();
                if welcome::is_due(cx) {
                    return welcome::draw(cx, area, buf);
                }
                let watches = &cx.lookup.session.watches;
                let watching =
                    if watches.is_empty() { String::new() } else { format!("\nWatching: {}", watches.join("; ")) };
                return draw_hint(cx, format!("{unavailable}{watching}"), area, buf);
            }
        };
        self.rows = variables::rows(cx.lookup, &site, &self.opened);
        across_ranks::add_rows(cx, &mut self.rows);
        let other = self.compared.map(|context| {
            let site = same_name(cx.lookup, context, &site)?;
            Fact::Ok((variables::rows(cx.lookup, &site, &self.opened), site))
        });
        let top = area.y;
        if let Some(heading) = line::heading(cx, &site) {
            let mut row = take_top(&mut area, 1);
            put_next(buf, &mut row, &heading);
            if let Some(lds) = line::lds(cx).filter(|lds| lds.width() < row.width.into()) {
                put_right(buf, row, &lds);
            }
        }
        let columns = Columns::new(&self.rows, area.width);
        if let Some(context) = self.compared {
            let names =
                [site.context, context].map(|context| Line::from(cx.span(Role::Accent, line::lane_name(cx, context))));
            columns.draw_sides(take_top(&mut area, 1), names, buf);
        }
        self.heading_height = area.y - top;

        let table = |row: &VariableRow| {
            self.tabled.contains(&row.key).then(|| LaneTable::new(cx, &site, row, area.width)).flatten()
        };
        self.tables = self.rows.iter().map(table).collect();
        let lines = self.tables.iter().enumerate().flat_map(|(index, table)| {
            [None]
                .into_iter()
                .chain((0..table.as_ref().map_or(0, LaneTable::height)).map(Some))
                .map(move |line| (index, line))
        });
        self.lines = lines.collect();
        if let Some(key) = self.sought.take()
            && let Some(line) = self.lines.iter().position(|&(index, _)| self.rows[index].key == key)
        {
            self.cursor.jump_showing(line, self.tables[self.lines[line].0].as_ref().map_or(0, LaneTable::height));
            self.chosen = None;
        }
        self.cursor = *self.chosen.get_or_insert(self.cursor);
        for (rect, number) in area.rows().zip(self.cursor.window(self.lines.len(), area.height)) {
            if number == self.cursor.index && cx.focused == PaneId::Values {
                shade_row(cx.selection(PaneId::Values), rect, columns.name, buf);
            }
            let (index, table_line) = self.lines[number];
            let row = &self.rows[index];
            if let Some((table, line)) = self.tables[index].as_ref().zip(table_line) {
                put(buf, rect, &table.line(cx, line));
                continue;
            }
            columns.draw_name(cx, row, self.opened.contains_key(&row.key) || self.tables[index].is_some(), rect, buf);
            if let VariableRowKind::AcrossRanks(expression) = &row.kind {
                let rest = after(rect, columns.name);
                put(buf, rest, &across_ranks::line(cx, &site, expression, rest.width));
                continue;
            }
            match &other {
                _ if matches!(row.kind, VariableRowKind::Page(..) | VariableRowKind::Remark) => {}
                Some(other) => columns.draw_comparison(cx, &site, row, other, rect, buf),
                None => columns.draw_value(cx, &site, row, rect, buf),
            }
        }
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn rows_needed(&mut self, cx: &DrawContext, width: u16) -> usize {
        let Ok(site) = selected_site(cx) else { return if welcome::is_due(cx) { welcome::ROWS + 1 } else { 2 } };
        let mut rows = variables::rows(cx.lookup, &site, &self.opened);
        across_ranks::add_rows(cx, &mut rows);
        let tabled = rows.iter().filter(|row| self.tabled.contains(&row.key));
        let tables = tabled.filter_map(|row| LaneTable::new(cx, &site, row, width)).map(|table| table.height());
        let headings = usize::from(site.context.lane.is_some()) + usize::from(self.compared.is_some());
        headings + rows.len() + tables.sum::<usize>()
    }

    fn go(&mut self, resume_kind: Move) {
        self.chosen = None;
        match (resume_kind, self.row().cloned()) {
            (Move::Right, Ok(row)) if !self.is_open(&row) => self.toggle(&row),
            (Move::Left, Ok(row)) if self.is_open(&row) => self.toggle(&row),
            (Move::Left, Ok(row)) => self.sought = row.key.rsplit_once('\n').map(|(parent, _)| parent.into()),
            _ => self.cursor.go(resume_kind),
        }
    }

    fn click(&mut self, at: Position) -> Option<String> {
        at.y.checked_sub(self.heading_height).filter(|&row| self.cursor.click(row))?;
        self.chosen = None;
        match *self.lines.get(self.cursor.index)? {
            (index, Some(line)) => Some(format!("lane {}", self.tables[index].as_ref()?.lane_at(line, at.x)?)),
            (_, None) => Some("open-value".into()),
        }
    }

    fn search(&mut self, pattern: Option<&str>, backwards: bool) -> Result<()> {
        self.pattern = pattern.unwrap_or(&self.pattern).into();
        let is_match = |&line: &usize| {
            let (index, table_line) = self.lines[line];
            table_line.is_none() && !occurrences(&self.rows[index].name, &self.pattern).is_empty()
        };
        let matches = || self.cursor.search_order(self.lines.len(), backwards).filter(is_match);
        let exact = matches().find(|&line| pattern == Some(&self.rows[self.lines[line].0].name));
        let line =
            exact.or_else(|| matches().next()).with_context(|| format!("no name here holds `{}`", self.pattern))?;
        self.cursor.jump(line);
        self.chosen = None;
        Ok(())
    }

    fn copy(&self, _: &Lookup) -> Fact<String> {
        match &self.row().map_err(Unavailable::because)?.reading {
            LaneValue::Value(text) => Ok(text.clone()),
            absent => Err(Unavailable::because(absent)),
        }
    }
}

impl ValuesPane {
    fn row(&self) -> Result<&VariableRow> {
        self.lines
            .get(self.cursor.index)
            .map(|&(index, _)| &self.rows[index])
            .context("there is no value under the cursor")
    }

    fn is_open(&self, row: &VariableRow) -> bool {
        self.opened.contains_key(&row.key) || self.tabled.contains(&row.key)
    }

    /// Opens a row's children or, where it has none, its lanes; or closes either.
    fn toggle(&mut self, row: &VariableRow) {
        match &row.kind {
            VariableRowKind::Page(parent, from) => {
                self.opened.insert(parent.clone(), *from);
                self.sought = Some(parent.clone());
            }
            _ if self.is_open(row) => {
                self.opened.remove(&row.key);
                self.tabled.remove(&row.key);
                self.sought = Some(row.key.clone());
            }
            _ if row.contents != ChildrenKind::None => drop(self.opened.insert(row.key.clone(), 0)),
            _ if row.spread.is_some() => self.toggle_table(row),
            _ => {}
        }
    }

    fn toggle_table(&mut self, row: &VariableRow) {
        if !self.tabled.remove(&row.key) {
            self.tabled.insert(row.key.clone());
        }
        self.sought = Some(row.key.clone());
    }
}

/// While the thread runs it has no frame, but its last stack names the values to show as stale.
fn selected_site(cx: &DrawContext) -> Fact<EvaluationContext> {
    let context = cx.target.focus.context();
    let last = || cx.lookup.latest(Backtrace { thread: context?.thread }).ok()?.0.get(context?.frame as usize);
    let frame = cx.frame().or_else(|unavailable| {
        last().filter(|_| matches!(unavailable, Unavailable::Running | Unavailable::Ended)).ok_or(unavailable)
    })?;
    Ok(EvaluationContext::new(context.ok_or(Unavailable::because("no thread is selected"))?, frame))
}

/// The other lane's frame of the same function.
fn same_name(lookup: &Lookup, other: Context, site: &EvaluationContext) -> Fact<EvaluationContext> {
    if other.thread == site.context.thread {
        return Ok(site.in_lane(other.lane));
    }
    let mut stack = (0..).zip(lookup.get(Backtrace { thread: other.thread })?);
    let (level, frame) =
        stack.find(|(_, frame)| frame.name() == site.function).ok_or(Unavailable::because("in another function"))?;
    Ok(EvaluationContext::new(Context { frame: level, ..other }, frame))
}
