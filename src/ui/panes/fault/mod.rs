//! The explanation of a fault or a hang: the answer first, then the evidence and what to try.

mod actions;
pub(super) mod hang;
mod job;
mod rows;
mod wave;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};

pub use self::actions::{ACTIONS, EVERYWHERE};
use self::rows::FaultRows;
use super::{Pane, PaneId};
use crate::diagnosis::fault;
use crate::protocol::{Fact, Stop, StopReason, Unavailable};
use crate::report::Explanation;
use crate::report::hang::hang_report;
use crate::report::host_call::hip_error_report;
use crate::report::host_crash::crash_report;
use crate::session::{Lookup, Target, Thread};
use crate::ui::DrawContext;
use crate::ui::widgets::{Cursor, Move, draw_hint, put_lines};

/// The pane's name while it explains a hang.
pub const HANG: &str = "Hang";

#[derive(Default)]
pub struct FaultPane {
    cursor: Cursor,
    /// The stop that the window was last scrolled in.
    stop: usize,
    job: job::JobFindings,
}

impl Pane for FaultPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        let inner = area.inner(Margin::new(1, 0));
        let mut rows = FaultRows::new(cx, inner.width);
        let job_lines = self.job.lines(cx, inner.width);
        if let Err(why) = compose(cx, &mut rows) {
            return draw_hint(cx, why, area, buf);
        }
        if self.stop != cx.lookup.session.stops {
            self.stop = cx.lookup.session.stops;
            self.cursor.go(Move::Top);
        }
        if cx.focused != PaneId::Fault {
            rows.shorten_to(usize::from(area.height).saturating_sub(job_lines.len()));
        }
        let mut lines = [job_lines, rows.into_lines()].concat();
        let window = self.cursor.window(lines.len(), area.height);
        put_lines(buf, inner, lines.drain(window));
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn rows_needed(&mut self, cx: &DrawContext, width: u16) -> usize {
        let mut rows = FaultRows::new(cx, width.saturating_sub(2));
        let job_rows = self.job.lines(cx, width.saturating_sub(2)).len();
        match compose(cx, &mut rows) {
            Ok(()) if cx.focused == PaneId::Fault => job_rows + rows.into_lines().len(),
            Ok(()) => job_rows + rows.needed_height(),
            Err(_) => 2,
        }
    }

    fn name(&self, cx: &DrawContext) -> Option<&'static str> {
        cx.target.sampling().map(|_| HANG)
    }

    fn has_tab(&self, cx: &DrawContext) -> bool {
        has_explanation(cx.target)
    }

    fn go(&mut self, resume_kind: Move) {
        // There is no cursor to see, so each key moves the window.
        self.cursor.go(match resume_kind {
            Move::Up => Move::Scroll(-1),
            Move::Down => Move::Scroll(1),
            other => other,
        });
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        Ok(crate::report::page::page(lookup, &crate::report::job::report(lookup), &[]).plain())
    }
}

pub fn has_explanation(target: &Target) -> bool {
    let is_hip_error =
        matches!(target.stop, Some(Stop { reason: StopReason::HipError { .. } | StopReason::UnreadLaunchError, .. }));
    is_hip_error || target.finding().is_some() || target.threads.wave_groups().has_fault || target.sampling().is_some()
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
        Some(wave) if wave.is_wave() || target.finding().is_some() => wave::compose(cx, wave, rows),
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
