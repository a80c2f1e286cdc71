//! A matrix as a heat map that fits the pane, with its least and greatest value and its NaNs.

use std::sync::Arc;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};

use crate::inspect::memory::heat_map::{Heat, HeatMap, MatrixWindow};
use crate::inspect::memory::pages::Pages;
use crate::inspect::memory::region::Region;
use crate::protocol::{Fact, Readable};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{Move, draw_hint, put, put_lines, take_bottom};

/// Heights tell values apart where colours cannot.
const SHADES: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
const MAX_BLOCK: u16 = 4;

#[derive(Default)]
pub struct HeatView {
    drawn: Option<CachedHeatMap>,
}

/// A map is worked out again only when its pages or its size change.
struct CachedHeatMap {
    tile: MatrixWindow,
    pages: Vec<Arc<Readable>>,
    size: (u16, u16),
    map: HeatMap,
}

impl HeatView {
    /// Gives the element that the cursor's block shows.
    pub fn draw(
        &mut self,
        cx: &DrawContext,
        pages: &mut Pages,
        region: Region,
        index: u64,
        mut area: Rect,
        buf: &mut Buffer,
    ) -> Option<u64> {
        let legend = take_bottom(&mut area, 2);
        let tile = MatrixWindow::around(region, index);
        let label_width = label_width(&tile);
        let (drawn, is_stale) =
            match self.update(pages, tile, (area.height, area.width.saturating_sub(label_width + 1))) {
                Ok(updated) => updated,
                Err(unavailable) => {
                    draw_hint(cx, unavailable, area, buf);
                    return None;
                }
            };
        let (tile, map, cursor) = (&drawn.tile, &drawn.map, drawn.block_of(index));
        for (place, (row, blocks)) in area.rows().zip(map.blocks.iter().enumerate()) {
            let label = format!("[{}] ", tile.rows.start + row as u64 * map.block.0);
            let mut line = Line::from(cx.span(Role::Address, format!("{label:>0$}", label_width.into())));
            for (column, block) in blocks.iter().enumerate() {
                let mut span = match block.heat {
                    Heat::Outside => Span::raw(" "),
                    Heat::Value(value) => shade(cx, map.fraction(value)),
                    Heat::Unreadable => cx.span(Role::Warning, "?"),
                    Heat::Infinite => cx.span(Role::Exception, "i"),
                    Heat::NotANumber => cx.span(Role::Exception, "✖"),
                };
                if (row, column) == cursor {
                    let glyph = if matches!(block.heat, Heat::Value(_)) { "◆".into() } else { span.content };
                    span = Span::styled(glyph, cx.style(Role::Text).add_modifier(Modifier::REVERSED));
                }
                let style = if is_stale { cx.style(Role::Stale) } else { span.style };
                line.push_span(Span::styled(span.content.repeat(drawn.block_width().into()), style));
            }
            put(buf, place, &line);
        }
        put_lines(buf, legend, [drawn.statistics(cx, is_stale), drawn.coverage(cx)]);
        let block = map.blocks.get(cursor.0).and_then(|blocks| blocks.get(cursor.1));
        block.filter(|block| block.heat != Heat::Outside).map(|block| block.index)
    }

    fn update(&mut self, pages: &mut Pages, tile: MatrixWindow, size: (u16, u16)) -> Fact<(&CachedHeatMap, bool)> {
        let old = self.drawn.take().filter(|drawn| drawn.tile == tile && drawn.size == size);
        let (read, is_stale) = tile.pages(pages)?;
        // While new pages come in one by one, the old map will do.
        let drawn =
            match old.filter(|old| is_stale || old.pages.iter().zip(&read).all(|(old, new)| Arc::ptr_eq(old, new))) {
                Some(old) => old,
                None => CachedHeatMap { map: tile.map(pages, size.0.into(), size.1.into())?, tile, pages: read, size },
            };
        Ok((self.drawn.insert(drawn), is_stale))
    }

    /// Moves by blocks, and by whole windows past the edge.
    pub fn go(&self, index: u64, resume_kind: Move) -> u64 {
        let Some(CachedHeatMap { tile, map, .. }) = &self.drawn else { return index };
        let (row, column) = (index / tile.width, index % tile.width);
        let step = |at: u64, span: &std::ops::Range<u64>, block: u64, is_forward: bool| {
            let first = at - at.saturating_sub(span.start) % block;
            if is_forward { (first + block).min(span.end.max(at + 1)) } else { first.saturating_sub(1) }
        };
        let (row, column) = match resume_kind {
            Move::Left | Move::Right => (row, step(column, &tile.columns, map.block.1, resume_kind == Move::Right)),
            Move::PageUp => (tile.rows.start.saturating_sub(1), column),
            Move::PageDown => (tile.rows.end, column),
            Move::Down | Move::Scroll(1..) => (step(row, &tile.rows, map.block.0, true), column),
            _ => (step(row, &tile.rows, map.block.0, false), column),
        };
        row.min((tile.region.len() - 1) / tile.width) * tile.width + column.min(tile.width - 1)
    }

    pub fn element_at(&self, at: Position) -> Option<u64> {
        let drawn = self.drawn.as_ref()?;
        let column = at.x.checked_sub(label_width(&drawn.tile))? / drawn.block_width();
        Some(drawn.map.blocks.get(usize::from(at.y))?.get(usize::from(column))?.index)
    }
}

impl CachedHeatMap {
    fn block_of(&self, index: u64) -> (usize, usize) {
        let (row, column) =
            (index / self.tile.width - self.tile.rows.start, index % self.tile.width - self.tile.columns.start);
        ((row / self.map.block.0) as usize, (column / self.map.block.1) as usize)
    }

    fn block_width(&self) -> u16 {
        (self.size.1 / self.map.blocks.first().map_or(1, |blocks| blocks.len().max(1) as u16)).clamp(1, MAX_BLOCK)
    }

    fn statistics(&self, cx: &DrawContext, is_stale: bool) -> Line<'static> {
        let (map, text) = (&self.map, if is_stale { Role::Stale } else { Role::Text });
        let mut line = Line::from(" ");
        if let Some((least, most)) = &map.extremes {
            line.push_span(cx.span(text, format!("min {least} ")));
            line.extend((0..8).map(|step| shade(cx, f64::from(step) / 7.0)));
            line.push_span(cx.span(text, format!(" max {most}  ")));
        }
        let counts = [
            self.tile.region.element.is_float().then(|| format!("{} NaN", map.nans)),
            (map.infinities > 0).then(|| format!("{} infinite", map.infinities)),
            map.first_odd.map(|index| format!("first at {}", self.tile.region.subscript(index))),
            (map.unreadable > 0).then(|| format!("{} unreadable", map.unreadable)),
        ];
        let role = if map.first_odd.is_some() && !is_stale { Role::Exception } else { text };
        line.push_span(cx.span(role, counts.into_iter().flatten().join(", ")));
        line
    }

    fn coverage(&self, cx: &DrawContext) -> Line<'static> {
        let (MatrixWindow { rows, columns, width, region }, (height, breadth)) = (&self.tile, self.map.block);
        let parts = [
            (!self.tile.is_whole()).then(|| {
                format!("only rows {}-{}, columns {}-{}", rows.start, rows.end - 1, columns.start, columns.end - 1)
            }),
            region.columns.is_none().then(|| format!("in rows of {width}")),
            Some(if height * breadth > 1 {
                format!("a cell is the greatest of {height}×{breadth}")
            } else {
                "a cell is one element".into()
            }),
        ];
        Line::from(cx.span(Role::Dim, format!(" {}", parts.into_iter().flatten().join(" · "))))
    }
}

fn label_width(tile: &MatrixWindow) -> u16 {
    tile.rows.end.to_string().len() as u16 + 4
}

fn shade(cx: &DrawContext, fraction: f64) -> Span<'static> {
    let style = cx.theme.heat(fraction);
    Span::styled(
        if style.fg.is_some() { "█" } else { SHADES[(fraction.clamp(0.0, 1.0) * 7.0).round() as usize] },
        style,
    )
}
