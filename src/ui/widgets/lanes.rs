//! A wave's lanes as one row of glyphs.

use ratatui::text::{Line, Span};

use super::reversed_if;
use crate::diagnosis::fault;
use crate::inspect::Scalar;
use crate::inspect::lanes::pattern::{self, Level};
use crate::protocol::*;
use crate::session::{Lookup, Thread};
use crate::theme::Role;
use crate::ui::DrawContext;

pub struct LaneStrip<'a> {
    pub exec: Exec,
    /// Lanes beyond the workgroup's last work-item.
    pub unused: LaneSet,
    pub hit: LaneSet,
    pub faulted: LaneSet,
    is_stale: bool,
    geometry: Option<(&'a Dispatch, Position)>,
}

impl<'a> LaneStrip<'a> {
    pub fn of(lookup: &Lookup<'a>, wave: &Thread) -> Fact<Self> {
        let (&exec, is_stale) = lookup.latest(ExecMask { thread: wave.id })?;
        // During a step the old mask keeps its colours, or the strip would flicker.
        let is_stale = is_stale && (lookup.target.is_running() || lookup.target.has_ended());
        let geometry = wave.wave().and_then(|id| Some((lookup.devices().ok()?.dispatch(id.dispatch)?, id.position?)));
        let is_unused = |&lane: &Lane| {
            geometry.is_some_and(|(dispatch, position)| dispatch.work_item(position, lane, exec.wave_size).is_none())
        };
        let unused = LaneSet::first_n(exec.wave_size).iter().filter(is_unused).collect();
        // Without a condition every active lane hits, which tells nothing more.
        let hit = wave.hit_lanes.filter(|&hit| hit != exec.active).unwrap_or_default();
        let faulted = fault::bad_lanes(lookup, wave).unwrap_or_default();
        Ok(Self { exec, unused, hit, faulted, is_stale, geometry })
    }

    /// The lane drawn in this column of the strip.
    pub fn lane_at(column: u16) -> u16 {
        column - column / 9
    }

    pub fn line<'t>(&self, cx: &DrawContext, selected: Option<Lane>) -> Line<'t> {
        let mut spans = Vec::new();
        for lane in LaneSet::first_n(self.exec.wave_size).iter() {
            if lane % 8 == 0 && lane > 0 {
                spans.push(Span::raw(" "));
            }
            let is_selected = selected == Some(lane);
            let (glyph, role) = match lane {
                _ if self.faulted.contains(lane) => ("✖", Role::LaneFault),
                _ if self.unused.contains(lane) => ("·", Role::LaneUnused),
                _ if self.hit.contains(lane) => ("●", Role::LaneHit),
                _ if self.exec.active.contains(lane) => (if is_selected { "◆" } else { "■" }, Role::LaneActive),
                _ => (if is_selected { "◇" } else { "□" }, Role::LaneInactive),
            };
            let style = cx.style(self.role(role));
            spans.push(Span::styled(glyph, reversed_if(is_selected, style)));
        }
        Line::from(spans)
    }

    pub fn role(&self, if_fresh: Role) -> Role {
        if self.is_stale { Role::Stale } else { if_fresh }
    }

    pub fn describe(&self, selected: Option<Lane>) -> Vec<String> {
        let lane = selected.unwrap_or(0);
        let item =
            self.geometry.and_then(|(dispatch, position)| dispatch.work_item(position, lane, self.exec.wave_size));
        let own = match item {
            _ if self.unused.contains(lane) => Some(format!("lane {lane} is unused")),
            _ if !self.exec.active.contains(lane) => Some(format!("lane {lane} is inactive")),
            Some(item) => Some(format!("work-item [{},{},{}]", item.x, item.y, item.z)),
            None => None,
        };
        let counts = format!("{} of {} active", self.exec.active.len(), self.exec.wave_size);
        let hit = (!self.hit.is_empty()).then(|| format!("hit {}", self.hit));
        [Some(counts), own, hit].into_iter().flatten().collect()
    }
}

/// The lanes' values as a sparkline of this many cells.
pub fn spark_levels(values: &[(Lane, Scalar)], wave_size: u32, cells: usize) -> Vec<Level> {
    let levels = pattern::levels(values, wave_size as usize);
    let merged = levels.chunks(levels.len().div_ceil(cells).max(1)).map(Level::of_several);
    // A full block would run into the row above.
    merged.map(|level| if let Level::Height(height) = level { Level::Height(height.min(6)) } else { level }).collect()
}
