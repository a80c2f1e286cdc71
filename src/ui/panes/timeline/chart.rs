//! What shares a column's time axis with its tracks: the ticks, and the count of inferiors in the kernel.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::TimelineView;
use super::tracks::TrackColumn;
use crate::diagnosis::stress::stopped_at_once;
use crate::theme::Role;
use crate::ui::widgets::{put, take_top};

/// Cells between the axis's labels, where there is room.
const TICK_SPACING: f64 = 8.0;
const BARS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
/// A chart with this many rows has a title, and a line at half its height.
const TALL: u16 = 5;

impl TrackColumn<'_> {
    /// The column and the label of each tick.
    fn ticks(&self) -> Vec<(u16, String)> {
        let width = self.track(self.area).width;
        let least = self.scale * (f64::from(width) / 3.0).clamp(1.0, TICK_SPACING);
        let decade = 10f64.powf(least.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * decade);
        let step = steps.into_iter().find(|&step| step >= least).unwrap_or(10.0 * decade);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let (mut ticks, mut free) = (Vec::new(), 0);
        for tick in 0..width {
            let seconds = f64::from(tick) * step;
            let label = if tick == 0 { "╵0".into() } else { format!("╵{seconds:.decimals$}s") };
            let (x, length) = ((seconds / self.scale) as usize, label.chars().count());
            if x.saturating_add(length) > width.into() {
                break;
            }
            if x >= free {
                free = x + length + 1;
                ticks.push((x as u16, label));
            }
        }
        ticks
    }

    /// Faint lines up from the ticks, which lead the eye over tracks that lie far apart.
    pub(super) fn draw_grid(&self, timeline: &TimelineView, rows: Rect, buf: &mut Buffer) {
        let track = self.track(rows);
        for ((x, _), y) in itertools::iproduct!(self.ticks(), track.top()..track.bottom()) {
            buf[(track.x + x, y)].set_symbol("┊").set_style(timeline.theme.style(Role::Border));
        }
    }

    pub(super) fn draw_axis(&self, timeline: &TimelineView, line: Rect, buf: &mut Buffer) {
        let track = self.track(line);
        for (x, label) in self.ticks() {
            put(
                buf,
                Rect { x: track.x + x, width: track.width - x, ..line },
                &timeline.line_style(label, Role::Dim).into(),
            );
        }
    }

    /// A bar for each cell: the most inferiors that were in the kernel at once during it. The top is the whole round.
    pub(super) fn draw_count(&self, timeline: &TimelineView, clock: Duration, mut area: Rect, buf: &mut Buffer) {
        if area.height >= TALL {
            let title = if self.track(area).width < 24 { "in kernel" } else { "in the kernel at once" };
            put(buf, self.track(take_top(&mut area, 1)), &timeline.line_style(title, Role::Title).into());
        }
        if area.is_empty() {
            return;
        }
        let (track, total, height) = (self.track(area), self.round.rows.len().max(1), usize::from(area.height));
        let eighths = |count: usize| (count * 8 * height).div_ceil(total);
        let levels = [Some(total), (area.height >= TALL && total > 1).then_some(total / 2), (height > 1).then_some(0)];
        for count in levels.into_iter().flatten() {
            let y = area.bottom() - eighths(count).div_ceil(8).max(1) as u16;
            let label = timeline.line_style(format!("{count:>0$} ", usize::from(track.x - area.x) - 1), Role::Dim);
            let rule = timeline.line_style(
                if count > 0 { "┈" } else { "▁" }.repeat(track.width.saturating_sub(1).into()),
                Role::Border,
            );
            put(buf, Rect { y, height: 1, ..area }, &vec![label, rule].into());
        }
        let mut changes = stopped_at_once(self.round).into_iter().peekable();
        let mut count = 0;
        for x in 0..track.width.min(self.cell(clock).saturating_add(1)) {
            let mut most = count;
            while let Some((_, changed)) = changes.next_if(|&(at, _)| self.cell(at) <= x) {
                (count, most) = (changed, most.max(changed));
            }
            for level in 0..eighths(most).div_ceil(8).min(height) {
                let cell = &mut buf[(track.x + x, area.bottom() - 1 - level as u16)];
                cell.set_symbol(BARS[(eighths(most) - level * 8).min(8)])
                    .set_style(timeline.theme.style(Role::PhaseKernel));
            }
        }
    }
}
