//! The explanation of a hang.

use ratatui::text::Span;

use super::rows::FaultRows;
use crate::diagnosis::Certainty;
use crate::diagnosis::hang::{Activity, HangReport};
use crate::theme::Role;
use crate::ui::DrawContext;

pub(super) fn compose(story: &HangReport, sheet: &mut FaultRows) {
    sheet.headline(&story.headline, Some(Certainty::Likely));
    story.sentences.iter().for_each(|sentence| sheet.prose(Role::Text, sentence));
    sheet.prose(Role::Dim, &story.evidence);
    sheet.advice(&story.next);
}

pub fn glyph(cx: &DrawContext, activity: Option<Activity>) -> Span<'static> {
    match activity {
        Some(Activity::Spinning | Activity::Stuck) => cx.span(Role::Warning, "! "),
        Some(Activity::Barrier) => cx.span(Role::WaveBarrier, "■ "),
        Some(Activity::Progressing) => cx.span(Role::WaveRunning, "● "),
        None => cx.span(Role::WaveStopped, "■ "),
    }
}
