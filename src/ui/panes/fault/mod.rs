//! The explanation of a fault: the answer first, then the lanes, the evidence and what to try.

mod actions;
pub(super) mod hang;
mod rows;
mod wave;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};

pub use self::actions::{ACTIONS, EVERYWHERE};
use self::rows::FaultRows;
use super::Pane;
use crate::diagnosis::fault;
use crate::protocol::{Fact, Lane, Unavailable};
use crate::report::Explanation;
use crate::report::hang::hang_report;
use crate::report::host_call::hip_error_report;
use crate::report::host_crash::crash_report;
use crate::session::{Lookup, Thread};
use crate::ui::DrawContext;
use crate::ui::widgets::{Cursor, LaneStrip, Move, draw_hint, put};

#[derive(Default)]
pub struct FaultPane {
    cursor: Cursor,
    /// The stop that the window was last scrolled in.
    stop: usize,
    /// Each run of lanes in the last frame: its place, from the pane's corner, and its first lane.
    strips: Vec<(Rect, Lane)>,
}

impl Pane for FaultPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        self.strips.clear();
        let inner = area.inner(Margin::new(1, 0));
        let mut rows = FaultRows::new(cx, inner.width);
        if let Err(why) = compose(cx, &mut rows) {
            return draw_hint(cx, why, area, buf);
        }
        if self.stop != cx.lookup.session.stops {
            self.stop = cx.lookup.session.stops;
            self.cursor.go(Move::Top);
        }
        let window = self.cursor.window(rows.lines.len(), area.height);
        for (row, index) in inner.rows().zip(window) {
            put(buf, row, &rows.lines[index]);
            let strips = rows.strips.iter().filter(|strip| strip.row == index);
            self.strips.extend(
                strips.map(|strip| (Rect::new(strip.column + 1, row.y - area.y, strip.width, 1), strip.first_lane)),
            );
        }
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn go(&mut self, resume_kind: Move) {
        // There is no cursor to see, so each key moves the window.
        self.cursor.go(match resume_kind {
            Move::Up => Move::Scroll(-1),
            Move::Down => Move::Scroll(1),
            other => other,
        });
    }

    fn click(&mut self, at: Position) -> Option<String> {
        let (place, first_lane) = self.strips.iter().find(|(place, _)| place.contains(at))?;
        Some(format!("bad-lane {}", u16::from(*first_lane) + LaneStrip::lane_at(at.x - place.x)))
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        Ok(crate::report::page::page(lookup, &crate::report::report(lookup), &[]).plain())
    }
}

fn has_faulted(thread: &Thread) -> bool {
    thread.is_wave() && thread.fault.is_some()
}

/// The selected wave if it has faulted, else the one that GDB reported.
fn shown_wave<'a>(lookup: &Lookup<'a>) -> Option<&'a Thread> {
    let focused = lookup.target.focused_thread().filter(|thread| has_faulted(thread));
    focused.or_else(|| lookup.target.threads.get(fault::fault_groups(lookup).first()?.example))
}

fn compose(cx: &DrawContext, rows: &mut FaultRows) -> Fact<()> {
    let (lookup, target) = (cx.lookup, cx.target);
    if let Some(report) = hang_report(lookup) {
        hang::compose(&report, rows);
        return Ok(());
    }
    let focused = target.focused_thread().filter(|thread| thread.fault.is_some());
    let faulted = focused.or_else(|| shown_wave(lookup));
    match faulted.or_else(|| target.threads.get(target.stop.as_ref()?.thread?).filter(|thread| thread.fault.is_some()))
    {
        Some(wave) if wave.is_wave() => wave::compose(cx, wave, rows),
        Some(thread) => crash_report(lookup, thread).map(|crash| explanation(&crash.text, rows)),
        None => {
            let offer = format!(" To stop at HIP calls that fail, use {}.", cx.key("hip-errors"));
            let offer = if target.capabilities().hip_errors && lookup.is_live() { offer.as_str() } else { "" };
            let error = hip_error_report(lookup)?
                .ok_or_else(|| Unavailable::because(format!("Nothing has faulted.{offer}")))?;
            explanation(&error.text, rows);
            Ok(())
        }
    }
}

fn explanation(text: &Explanation, rows: &mut FaultRows) {
    rows.headline(&text.headline, None);
    rows.sentences(&text.sentences);
    rows.advice(&text.next);
}
