//! The explanation of a hang.

use ratatui::text::Span;

use super::sheet::Sheet;
use crate::diagnosis::Certainty;
use crate::diagnosis::hang::{Activity, Story};
use crate::theme::Role;
use crate::ui::Scene;

pub(super) fn compose(story: &Story, sheet: &mut Sheet) {
    sheet.headline(&story.headline, Some(Certainty::Likely));
    story.sentences.iter().for_each(|sentence| sheet.prose(Role::Text, sentence));
    sheet.prose(Role::Dim, &story.evidence);
    sheet.advice(&story.next);
}

pub fn glyph(scene: &Scene, activity: Option<Activity>) -> Span<'static> {
    match activity {
        Some(Activity::Spinning | Activity::Stuck) => scene.span(Role::Warning, "! "),
        Some(Activity::Barrier) => scene.span(Role::WaveBarrier, "■ "),
        Some(Activity::Progressing) => scene.span(Role::WaveRunning, "● "),
        None => scene.span(Role::WaveStopped, "■ "),
    }
}
