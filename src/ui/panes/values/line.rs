//! Draws one line of the Values pane: a value with its pattern, or two values side by side.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::inspect::dispatch::lds_bytes;
use crate::inspect::lanes::pattern::{Level, Pattern};
use crate::inspect::lanes::read::{LaneValues, read_lanes};
use crate::inspect::variables::{VariableRow, VariableRowKind};
use crate::inspect::{LaneValue, Scalar};
use crate::protocol::*;
use crate::report::words::counted;
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{after, put, put_right, spark_levels};

/// What a pattern needs beside a sparkline, and what a type needs to be worth showing.
const PATTERN_ROOM: u16 = 30;
const TYPE_ROOM: usize = 40;

pub struct Columns {
    pub name: u16,
    value: u16,
}

impl Columns {
    pub fn new(rows: &[VariableRow], width: u16) -> Self {
        let name = rows.iter().map(|row| 2 * row.depth + row.name.width()).max().unwrap_or(0) + 5;
        let scalars = rows.iter().filter(|row| row.spread.is_some());
        let value =
            scalars.filter_map(|row| if let LaneValue::Value(text) = &row.reading { Some(text.width()) } else { None });
        Self { name: name.min(usize::from(width) / 3) as u16, value: value.max().unwrap_or(0).clamp(12, 22) as u16 + 4 }
    }

    pub fn draw_name(&self, cx: &DrawContext, row: &VariableRow, is_open: bool, rect: Rect, buf: &mut Buffer) {
        let marker = match row.contents {
            _ if is_open => " ▾ ",
            ChildrenKind::None => "   ",
            _ => " ▸ ",
        };
        let (name, width) = match row.kind {
            VariableRowKind::Remark => (reading(cx, row, true), rect.width),
            VariableRowKind::AcrossRanks(_) => (cx.span(Role::Dim, row.name.clone()), self.name.saturating_sub(1)),
            VariableRowKind::Page(..) => (cx.span(Role::Dim, row.name.clone()), rect.width),
            VariableRowKind::Watch => (cx.span(Role::Accent, row.name.clone()), self.name.saturating_sub(1)),
            VariableRowKind::Argument => (cx.span(Role::Function, row.name.clone()), self.name.saturating_sub(1)),
            VariableRowKind::Local | VariableRowKind::Child => {
                (cx.span(Role::Text, row.name.clone()), self.name.saturating_sub(1))
            }
        };
        put(buf, Rect { width, ..rect }, &Line::from(vec![cx.span(Role::Dim, "  ".repeat(row.depth) + marker), name]));
    }

    pub fn draw_value(
        &self,
        cx: &DrawContext,
        site: &EvaluationContext,
        row: &VariableRow,
        rect: Rect,
        buf: &mut Buffer,
    ) {
        let mut rest = after(rect, self.name);
        let mut line = value(cx, site, row);
        let lanes = lanes(cx, site, row).filter(|lanes| is_telling(row, lanes));
        match lanes {
            Some(Ok(lanes)) => {
                put(buf, Rect { width: (self.value - 1).min(rest.width), ..rest }, &line);
                rest = after(rest, self.value);
                let cells =
                    [64, 32, 16, 8].into_iter().find(|cells| cells + 2 + PATTERN_ROOM + cells / 4 <= rest.width);
                if let Some(cells) = cells.map(|cells| cells.min(lanes.wave_size as u16)) {
                    put(buf, rest, &sparkline(cx, &lanes, cells.into()));
                    rest = after(rest, cells + 2);
                }
                line = describe(cx, &lanes, rest.width);
            }
            Some(Err(unavailable)) => line.push_span(cx.span(Role::Dim, format!("  lanes: {unavailable}"))),
            None => {
                let was = row.was.as_ref().filter(|_| row.contents == ChildrenKind::None);
                line.extend(was.map(|was| cx.span(Role::Dim, format!("  was {was}"))));
            }
        }
        rest = after(rest, put(buf, rest, &line) + 2);
        if usize::from(rest.width) > row.type_name.width().min(TYPE_ROOM) {
            put_right(buf, rest, &Line::from(cx.span(Role::Dim, format!("{} ", row.type_name))));
        }
    }

    /// With another wave, each side has its pattern too.
    pub fn draw_comparison(
        &self,
        cx: &DrawContext,
        site: &EvaluationContext,
        row: &VariableRow,
        other: &Fact<(Vec<VariableRow>, EvaluationContext)>,
        rect: Rect,
        buf: &mut Buffer,
    ) {
        let compared = other.as_ref().map_err(Unavailable::clone).and_then(|(rows, site)| {
            Ok((rows.iter().find(|compared| compared.key == row.key).ok_or(Unavailable::because("not there"))?, site))
        });
        let is_other_wave = compared.as_ref().is_ok_and(|(_, other)| other.context.thread != site.context.thread);
        let room = self.side(rect).saturating_sub(self.value + 3);
        let side = |row, site| {
            let mut line = value(cx, site, row);
            if let Some(Ok(lanes)) = lanes(cx, site, row).filter(|lanes| is_other_wave && is_telling(row, lanes)) {
                line.push_span(" ".repeat(usize::from(self.value).saturating_sub(line.width()).max(1)));
                line.extend(describe(cx, &lanes, room));
            }
            line
        };
        let right = match &compared {
            Ok((compared, site)) => side(compared, site),
            Err(unavailable) => Line::from(cx.span(Role::Dim, unavailable.to_string())),
        };
        self.draw_sides(rect, [side(row, site), right], buf);
        if let (LaneValue::Value(ours), Ok((VariableRow { reading: LaneValue::Value(theirs), .. }, _))) =
            (&row.reading, compared)
            && ours != theirs
        {
            put(
                buf,
                after(rect, (self.name + self.side(rect)).saturating_sub(2)),
                &Line::from(cx.span(Role::Exception, "≠")),
            );
        }
    }

    pub fn draw_sides(&self, rect: Rect, [left, right]: [Line; 2], buf: &mut Buffer) {
        put(buf, Rect { width: self.side(rect).saturating_sub(3), ..after(rect, self.name) }, &left);
        put(buf, after(rect, self.name + self.side(rect)), &right);
    }

    fn side(&self, rect: Rect) -> u16 {
        (rect.width.saturating_sub(self.name) / 2).min(64)
    }
}

/// Which work-item a lane is, from the wave's name, so on any release.
pub fn heading(cx: &DrawContext, site: &EvaluationContext) -> Option<Line<'static>> {
    let (lookup, lane) = (cx.lookup, site.context.lane?);
    if !cx.target.capabilities().lanes {
        let block = lookup.thread(site.context.thread).ok()?.wave().and_then(|wave| wave.position);
        let block = block.map(|position| format!("blockIdx {}  ", position.workgroup)).unwrap_or_default();
        return Some(Line::from(
            cx.span(Role::Warning, format!(" {block}This GDB has no lanes: a wave's variables need ROCgdb.")),
        ));
    }
    let exec = lookup.latest(ExecMask { thread: site.context.thread }).ok().map(|(exec, _)| *exec);
    let geometry = lookup.devices().ok().and_then(|devices| {
        let wave = lookup.thread(site.context.thread).ok()?.wave()?;
        Some((devices.dispatch(wave.dispatch)?, wave.position?))
    });
    let mut line = Line::from(cx.span(Role::Accent, format!(" lane {lane}")));
    let mut is_unused = false;
    if let Some(((dispatch, position), exec)) = geometry.zip(exec) {
        let item = dispatch.work_item(position, lane, exec.wave_size);
        is_unused = item.is_none();
        for (name, index) in [("threadIdx", item), ("blockIdx", Some(dispatch.block_index(position)))] {
            line.extend(
                index.into_iter().flat_map(|index| {
                    [cx.span(Role::Dim, format!("  {name} ")), cx.span(Role::Text, index.to_string())]
                }),
            );
        }
    }
    if is_inactive(cx, site) {
        let warning = if is_unused { "  □ unused lane: no work-item" } else { "  □ inactive lane: may be stale" };
        line.push_span(cx.span(Role::Warning, warning));
    }
    Some(line)
}

/// The size of the workgroup's LDS, and the way to its contents.
pub fn lds(cx: &DrawContext) -> Option<Line<'static>> {
    let bytes = lds_bytes(cx.lookup, cx.target.focused_thread()?).ok().filter(|&bytes| bytes > 0)?;
    let size = cx.span(Role::Dim, format!(" LDS: {} ", counted(bytes, "byte")));
    Some(Line::from(vec![cx.span(Role::Key, cx.key("lds")), size]))
}

pub fn lane_name(cx: &DrawContext, context: Context) -> String {
    let thread = cx.target.threads.get(context.thread).map_or("an ended thread".into(), |thread| thread.label());
    thread + &context.lane.map(|lane| format!(" lane {lane}")).unwrap_or_default()
}

pub fn is_inactive(cx: &DrawContext, site: &EvaluationContext) -> bool {
    let exec = || Some(cx.lookup.latest(ExecMask { thread: site.context.thread }).ok()?.0);
    site.context
        .lane
        .filter(|_| cx.target.capabilities().lanes)
        .is_some_and(|lane| exec().is_some_and(|exec| !exec.active.contains(lane)))
}

pub fn lanes(cx: &DrawContext, site: &EvaluationContext, row: &VariableRow) -> Option<Fact<LaneValues>> {
    let spread = row.spread.as_ref().filter(|_| site.context.lane.is_some() && cx.target.capabilities().lanes)?;
    Some(read_lanes(cx.lookup, site, spread, &row.type_name))
}

/// Where no lane has a value, the selected lane's reason says more.
fn is_telling(row: &VariableRow, lanes: &Fact<LaneValues>) -> bool {
    match lanes {
        Ok(lanes) => {
            matches!(row.reading, LaneValue::Value(_))
                || lanes.values.iter().any(|(_, value)| value.magnitude().is_some())
        }
        Err(unavailable) => {
            !matches!(unavailable, Unavailable::Pending | Unavailable::Running)
                && matches!(row.reading, LaneValue::Value(_))
        }
    }
}

fn reading(cx: &DrawContext, row: &VariableRow, is_active: bool) -> Span<'static> {
    let role = match row.reading {
        LaneValue::Value(_) if row.stale || !is_active => Role::Stale,
        LaneValue::Value(_) if row.was.is_some() => Role::Changed,
        LaneValue::Value(_) => Role::Text,
        LaneValue::Unreadable(_) => Role::Error,
        LaneValue::OptimisedOut | LaneValue::NoDebugInformation => Role::Warning,
        LaneValue::OutOfScope(_) | LaneValue::Lacking(_) => Role::Dim,
    };
    cx.span(role, row.reading.to_string())
}

fn value(cx: &DrawContext, site: &EvaluationContext, row: &VariableRow) -> Line<'static> {
    let is_active = !is_inactive(cx, site);
    let mark = match row.reading {
        LaneValue::Value(_) if !is_active => cx.span(Role::LaneInactive, "□ "),
        LaneValue::Value(_) if row.was.is_some() => cx.span(Role::Changed, "• "),
        _ => Span::raw("  "),
    };
    Line::from(vec![mark, reading(cx, row, is_active)])
}

/// Text, such as `true` or an enumerator, is drawn by the order in which it first appears.
fn sparkline(cx: &DrawContext, lanes: &LaneValues, cells: usize) -> Line<'static> {
    let mut values = lanes.values.clone();
    if values.iter().all(|(_, value)| matches!(value, Scalar::Text(_))) {
        let texts: Vec<_> = values.iter().map(|(_, value)| value.to_string()).unique().collect();
        for (_, value) in &mut values {
            *value = Scalar::Integer(texts.iter().position(|text| *text == value.to_string()).unwrap_or(0) as i128);
        }
    }
    let is_flat = values.iter().all(|(_, value)| *value == values[0].1);
    let cell = |level: Level| match level {
        Level::Height(_) if is_flat => cx.span(Role::Dim, "─"),
        _ if lanes.stale => cx.span(Role::Stale, level.glyph().to_string()),
        Level::Odd => cx.span(Role::Exception, level.glyph().to_string()),
        Level::Absent => cx.span(Role::LaneInactive, level.glyph().to_string()),
        Level::Height(_) => cx.span(Role::LaneActive, level.glyph().to_string()),
    };
    spark_levels(&values, lanes.wave_size, cells).into_iter().map(cell).collect()
}

fn describe(cx: &DrawContext, lanes: &LaneValues, width: u16) -> Line<'static> {
    pattern_line(cx, &Pattern::of(&lanes.values), lanes.stale, width)
}

/// Where both do not fit, the exceptions matter more than the rule.
pub fn pattern_line(cx: &DrawContext, pattern: &Pattern, is_stale: bool, width: u16) -> Line<'static> {
    let role = |role| if is_stale { Role::Stale } else { role };
    match pattern.exceptions_text() {
        None if pattern.is_uniform() => Line::from(cx.span(role(Role::Dim), format!("all {pattern}"))),
        None => Line::from(cx.span(role(Role::Text), pattern.to_string())),
        Some(exceptions) => {
            let shape = if pattern.to_string().width() <= width.into() {
                format!("{}, ", pattern.shape_text())
            } else {
                "… ".into()
            };
            Line::from(vec![cx.span(role(Role::Text), shape), cx.span(role(Role::Exception), exceptions)])
        }
    }
}
