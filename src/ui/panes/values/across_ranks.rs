//! The row under a watch that compares its value across a job's ranks.

use itertools::Itertools;
use ratatui::text::Line;

use super::line::pattern_line;
use crate::inspect::across_ranks::across_ranks;
use crate::inspect::lanes::pattern::{self, Level};
use crate::inspect::variables::{VariableRow, VariableRowKind};
use crate::protocol::EvaluationContext;
use crate::session::RankName;
use crate::theme::Role;
use crate::ui::DrawContext;

/// The most cells of the sparkline, and the room below which there is none.
const CELLS: usize = 16;
const SPARK_ROOM: u16 = 64;

pub fn add_rows(cx: &DrawContext, rows: &mut Vec<VariableRow>) {
    let Some(rank) = cx.lookup.session.rank(cx.lookup.debugger) else { return };
    let with_ranks = |row: VariableRow| {
        let ranks = (row.kind == VariableRowKind::Watch).then(|| row.across_ranks(rank.name.noun(2)));
        [row].into_iter().chain(ranks)
    };
    *rows = rows.drain(..).flat_map(with_ranks).collect();
}

pub fn line(cx: &DrawContext, site: &EvaluationContext, expression: &str, width: u16) -> Line<'static> {
    let compared = across_ranks(cx.lookup, site, expression);
    let mut line = Line::from("  ");
    if !compared.values.is_empty() {
        if !compared.pattern.is_uniform() && width >= SPARK_ROOM {
            let values = compared.values.iter().map(|(_, value)| value.clone()).enumerate().collect_vec();
            let levels = pattern::levels(&values, values.len());
            let cells = levels.chunks(levels.len().div_ceil(CELLS)).map(|levels| match Level::of_several(levels) {
                Level::Height(height) => cx.span(Role::LaneActive, Level::Height(height.min(6)).glyph().to_string()),
                level => cx.span(Role::Exception, level.glyph().to_string()),
            });
            line.extend(cells.chain([" ".into()]));
        }
        let room = width.saturating_sub(line.width() as u16);
        line.extend(pattern_line(cx, &compared.pattern, false, room));
    }
    for (index, (why, ranks)) in compared.lacking.iter().enumerate() {
        let gap = if index == 0 && compared.values.is_empty() { "" } else { " · " };
        line.push_span(cx.span(Role::Dim, format!("{gap}{}: {why}", RankName::list(ranks.iter().copied()))));
    }
    line
}
