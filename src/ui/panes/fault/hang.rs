//! The explanation of a hang.

use ratatui::text::Span;

use super::rows::FaultRows;
use crate::diagnosis::Certainty;
use crate::diagnosis::hang::Activity;
use crate::report::hang::HangReport;
use crate::theme::Role;
use crate::ui::DrawContext;

pub(super) fn compose(report: &HangReport, rows: &mut FaultRows) {
    rows.headline(&report.text.headline, Some(Certainty::Likely));
    rows.sentences(&report.text.sentences);
    rows.how_sure(&report.evidence);
    rows.advice(&report.text.next);
}

pub fn glyph(cx: &DrawContext, activity: Option<Activity>) -> Span<'static> {
    match activity {
        Some(Activity::Spinning | Activity::Stuck) => cx.span(Role::Warning, "! "),
        Some(Activity::Barrier) => cx.span(Role::WaveBarrier, "■ "),
        Some(Activity::Progressing) => cx.span(Role::WaveRunning, "● "),
        None => cx.span(Role::WaveStopped, "■ "),
    }
}
