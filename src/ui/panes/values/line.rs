//! Draws one line of the Values pane: a value with its pattern, or two values side by side.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::diagnosis::across::{Across, across};
use crate::diagnosis::pattern::{Level, Pattern};
use crate::diagnosis::values::{Row, RowKind};
use crate::diagnosis::{Reading, Scalar};
use crate::protocol::*;
use crate::theme::Role;
use crate::ui::Scene;
use crate::ui::widgets::{after, put, put_right, spark_levels};

/// What a pattern needs beside a sparkline, and what a type needs to be worth showing.
const PATTERN_ROOM: u16 = 30;
const TYPE_ROOM: usize = 40;

pub struct Columns {
    pub name: u16,
    value: u16,
}

impl Columns {
    pub fn new(rows: &[Row], width: u16) -> Self {
        let name = rows.iter().map(|row| 2 * row.depth + row.name.width()).max().unwrap_or(0) + 5;
        let scalars = rows.iter().filter(|row| row.spread.is_some());
        let value =
            scalars.filter_map(|row| if let Reading::Value(text) = &row.reading { Some(text.width()) } else { None });
        Self { name: name.min(usize::from(width) / 3) as u16, value: value.max().unwrap_or(0).clamp(12, 22) as u16 + 4 }
    }

    pub fn draw_name(&self, scene: &Scene, row: &Row, is_open: bool, rect: Rect, buf: &mut Buffer) {
        let marker = match row.contents {
            _ if is_open => " ▾ ",
            Inside::None => "   ",
            _ => " ▸ ",
        };
        let (name, width) = match row.kind {
            RowKind::Remark => (reading(scene, row, true), rect.width),
            RowKind::Page(..) => (scene.span(Role::Dim, row.name.clone()), rect.width),
            RowKind::Watch => (scene.span(Role::Accent, row.name.clone()), self.name.saturating_sub(1)),
            RowKind::Argument => (scene.span(Role::Function, row.name.clone()), self.name.saturating_sub(1)),
            RowKind::Local | RowKind::Child => (scene.span(Role::Text, row.name.clone()), self.name.saturating_sub(1)),
        };
        put(
            buf,
            Rect { width, ..rect },
            &Line::from(vec![scene.span(Role::Dim, "  ".repeat(row.depth) + marker), name]),
        );
    }

    pub fn draw_value(&self, scene: &Scene, site: &Site, row: &Row, rect: Rect, buf: &mut Buffer) {
        let mut rest = after(rect, self.name);
        let mut line = value(scene, site, row);
        let lanes = lanes(scene, site, row).filter(|lanes| is_telling(row, lanes));
        match lanes {
            Some(Ok(lanes)) => {
                put(buf, Rect { width: (self.value - 1).min(rest.width), ..rest }, &line);
                rest = after(rest, self.value);
                let cells =
                    [64, 32, 16, 8].into_iter().find(|cells| cells + 2 + PATTERN_ROOM + cells / 4 <= rest.width);
                if let Some(cells) = cells.map(|cells| cells.min(lanes.wave_size as u16)) {
                    put(buf, rest, &sparkline(scene, &lanes, cells.into()));
                    rest = after(rest, cells + 2);
                }
                line = describe(scene, &lanes, rest.width);
            }
            Some(Err(lack)) => line.push_span(scene.span(Role::Dim, format!("  lanes: {lack}"))),
            None => {
                let was = row.was.as_ref().filter(|_| row.contents == Inside::None);
                line.extend(was.map(|was| scene.span(Role::Dim, format!("  was {was}"))));
            }
        }
        rest = after(rest, put(buf, rest, &line) + 2);
        if usize::from(rest.width) > row.type_name.width().min(TYPE_ROOM) {
            put_right(buf, rest, &Line::from(scene.span(Role::Dim, format!("{} ", row.type_name))));
        }
    }

    /// With another wave, each side has its pattern too.
    pub fn draw_comparison(
        &self,
        scene: &Scene,
        site: &Site,
        row: &Row,
        other: &Fact<(Vec<Row>, Site)>,
        rect: Rect,
        buf: &mut Buffer,
    ) {
        let twin = other.as_ref().map_err(Lack::clone).and_then(|(rows, site)| {
            Ok((rows.iter().find(|twin| twin.key == row.key).ok_or(Lack::because("not there"))?, site))
        });
        let is_other_wave = twin.as_ref().is_ok_and(|(_, other)| other.context.thread != site.context.thread);
        let room = self.side(rect).saturating_sub(self.value + 3);
        let side = |row, site| {
            let mut line = value(scene, site, row);
            if let Some(Ok(lanes)) = lanes(scene, site, row).filter(|lanes| is_other_wave && is_telling(row, lanes)) {
                line.push_span(" ".repeat(usize::from(self.value).saturating_sub(line.width()).max(1)));
                line.extend(describe(scene, &lanes, room));
            }
            line
        };
        let right = match &twin {
            Ok((twin, site)) => side(twin, site),
            Err(lack) => Line::from(scene.span(Role::Dim, lack.to_string())),
        };
        self.draw_sides(rect, [side(row, site), right], buf);
        if let (Reading::Value(ours), Ok((Row { reading: Reading::Value(theirs), .. }, _))) = (&row.reading, twin)
            && ours != theirs
        {
            put(
                buf,
                after(rect, (self.name + self.side(rect)).saturating_sub(2)),
                &Line::from(scene.span(Role::Exception, "≠")),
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
pub fn heading(scene: &Scene, site: &Site) -> Option<Line<'static>> {
    let (lookup, lane) = (scene.lookup, site.context.lane?);
    if !scene.target.can().lanes {
        let block = lookup.thread(site.context.thread).ok()?.wave().and_then(|wave| wave.position);
        let block = block.map(|position| format!("blockIdx {}  ", position.workgroup)).unwrap_or_default();
        return Some(Line::from(
            scene.span(Role::Warning, format!(" {block}This GDB has no lanes: a wave's variables need ROCgdb.")),
        ));
    }
    let exec = lookup.latest(ExecMask { thread: site.context.thread }).ok().map(|(exec, _)| *exec);
    let geometry = lookup.devices().ok().and_then(|devices| {
        let wave = lookup.thread(site.context.thread).ok()?.wave()?;
        Some((devices.dispatch(wave.dispatch)?, wave.position?))
    });
    let mut line = Line::from(scene.span(Role::Accent, format!(" lane {lane}")));
    let mut is_unused = false;
    if let Some(((dispatch, position), exec)) = geometry.zip(exec) {
        let item = dispatch.work_item(position, lane, exec.wave_size);
        is_unused = item.is_none();
        for (name, index) in [("threadIdx", item), ("blockIdx", Some(dispatch.block_index(position)))] {
            line.extend(index.into_iter().flat_map(|index| {
                [scene.span(Role::Dim, format!("  {name} ")), scene.span(Role::Text, index.to_string())]
            }));
        }
    }
    if is_inactive(scene, site) {
        let warning = if is_unused { "  □ unused lane: no work-item" } else { "  □ inactive lane: may be stale" };
        line.push_span(scene.span(Role::Warning, warning));
    }
    Some(line)
}

pub fn lane_name(scene: &Scene, context: Context) -> String {
    let thread = scene.target.threads.get(context.thread).map_or("an ended thread".into(), |thread| thread.label());
    thread + &context.lane.map(|lane| format!(" lane {lane}")).unwrap_or_default()
}

fn is_inactive(scene: &Scene, site: &Site) -> bool {
    let exec = || Some(scene.lookup.latest(ExecMask { thread: site.context.thread }).ok()?.0);
    site.context
        .lane
        .filter(|_| scene.target.can().lanes)
        .is_some_and(|lane| exec().is_some_and(|exec| !exec.active.contains(lane)))
}

pub fn lanes(scene: &Scene, site: &Site, row: &Row) -> Option<Fact<Across>> {
    let spread = row.spread.as_ref().filter(|_| site.context.lane.is_some() && scene.target.can().lanes)?;
    Some(across(scene.lookup, site, spread, &row.type_name))
}

/// Where no lane has a value, the selected lane's reason says more.
fn is_telling(row: &Row, lanes: &Fact<Across>) -> bool {
    match lanes {
        Ok(lanes) => {
            matches!(row.reading, Reading::Value(_))
                || lanes.values.iter().any(|(_, value)| value.magnitude().is_some())
        }
        Err(lack) => !matches!(lack, Lack::Pending | Lack::Running) && matches!(row.reading, Reading::Value(_)),
    }
}

fn reading(scene: &Scene, row: &Row, is_active: bool) -> Span<'static> {
    let role = match row.reading {
        Reading::Value(_) if row.stale || !is_active => Role::Stale,
        Reading::Value(_) if row.was.is_some() => Role::Changed,
        Reading::Value(_) => Role::Text,
        Reading::Unreadable(_) => Role::Error,
        Reading::OptimisedOut | Reading::NoDebugInformation => Role::Warning,
        Reading::OutOfScope(_) | Reading::Lacking(_) => Role::Dim,
    };
    scene.span(role, row.reading.to_string())
}

fn value(scene: &Scene, site: &Site, row: &Row) -> Line<'static> {
    let is_active = !is_inactive(scene, site);
    let mark = match row.reading {
        Reading::Value(_) if !is_active => scene.span(Role::LaneInactive, "□ "),
        Reading::Value(_) if row.was.is_some() => scene.span(Role::Changed, "• "),
        _ => Span::raw("  "),
    };
    Line::from(vec![mark, reading(scene, row, is_active)])
}

/// Text, such as `true` or an enumerator, is drawn by the order in which it first appears.
fn sparkline(scene: &Scene, lanes: &Across, cells: usize) -> Line<'static> {
    let mut values = lanes.values.clone();
    if values.iter().all(|(_, value)| matches!(value, Scalar::Text(_))) {
        let texts: Vec<_> = values.iter().map(|(_, value)| value.to_string()).unique().collect();
        for (_, value) in &mut values {
            *value = Scalar::Integer(texts.iter().position(|text| *text == value.to_string()).unwrap_or(0) as i128);
        }
    }
    let is_flat = values.iter().all(|(_, value)| *value == values[0].1);
    let cell = |level: Level| match level {
        Level::Height(_) if is_flat => scene.span(Role::Dim, "─"),
        _ if lanes.stale => scene.span(Role::Stale, level.glyph().to_string()),
        Level::Odd => scene.span(Role::Exception, level.glyph().to_string()),
        Level::Absent => scene.span(Role::LaneInactive, level.glyph().to_string()),
        Level::Height(_) => scene.span(Role::LaneActive, level.glyph().to_string()),
    };
    spark_levels(&values, lanes.wave_size, cells).into_iter().map(cell).collect()
}

/// Where both do not fit, the exceptions matter more than the rule.
fn describe(scene: &Scene, lanes: &Across, width: u16) -> Line<'static> {
    let pattern = Pattern::of(&lanes.values);
    let role = |role| if lanes.stale { Role::Stale } else { role };
    match pattern.exceptions_text() {
        None if pattern.is_uniform() => Line::from(scene.span(role(Role::Dim), format!("all {pattern}"))),
        None => Line::from(scene.span(role(Role::Text), pattern.to_string())),
        Some(exceptions) => {
            let shape = if pattern.to_string().width() <= width.into() {
                format!("{}, ", pattern.shape)
            } else {
                "… ".into()
            };
            Line::from(vec![scene.span(role(Role::Text), shape), scene.span(role(Role::Exception), exceptions)])
        }
    }
}
