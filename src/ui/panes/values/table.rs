//! A scalar's value in every lane, under its row.

use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::line::lanes;
use crate::inspect::lanes::pattern::Pattern;
use crate::inspect::lanes::read::LaneValues;
use crate::inspect::variables::VariableRow;
use crate::protocol::{EvaluationContext, Lane, LaneSet};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::reversed_if;

/// The columns of `     lane 12`, and of the gap before each value.
const LABEL: usize = 12;
const GAP: usize = 2;

/// As many lanes to a line as fit.
pub struct LaneTable {
    lanes: LaneValues,
    odd: LaneSet,
    selected: Option<Lane>,
    cell: usize,
    per_line: usize,
}

impl LaneTable {
    pub fn new(cx: &DrawContext, site: &EvaluationContext, row: &VariableRow, width: u16) -> Option<Self> {
        let lanes = lanes(cx, site, row)?.ok()?;
        let cell = lanes.values.iter().map(|(_, value)| value.to_string().width()).max().unwrap_or(0).clamp(1, 40);
        let per_line =
            [16, 8, 4, 2].into_iter().find(|count| count * (cell + GAP) + LABEL <= width.into()).unwrap_or(1);
        Some(Self { odd: Pattern::of(&lanes.values).odd_lanes(), selected: site.context.lane, lanes, cell, per_line })
    }

    pub fn height(&self) -> usize {
        self.lanes.wave_size as usize / self.per_line
    }

    pub fn lane_at(&self, line: usize, x: u16) -> Option<usize> {
        let place = usize::from(x).checked_sub(LABEL)? / (self.cell + GAP);
        (place < self.per_line).then_some(line * self.per_line + place)
    }

    pub fn line(&self, cx: &DrawContext, line: usize) -> Line<'static> {
        let first = line * self.per_line;
        let cells = (first..first + self.per_line).flat_map(|lane| {
            let lane = lane as Lane;
            let (role, text) = match self.lanes.values.iter().find(|(known, _)| *known == lane) {
                None => (Role::LaneInactive, "·".into()),
                Some((_, value)) if self.lanes.stale => (Role::Stale, value.to_string()),
                Some((_, value)) => {
                    (if self.odd.contains(lane) { Role::Exception } else { Role::Text }, value.to_string())
                }
            };
            let style = reversed_if(self.selected == Some(lane), cx.style(role));
            [Span::raw(" ".repeat(GAP)), Span::styled(format!("{text:>0$.0$}", self.cell), style)]
        });
        [cx.span(Role::Dim, format!("     lane {first:>2}"))].into_iter().chain(cells).collect()
    }
}
