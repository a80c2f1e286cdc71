//! A job's row under the header: the state of every rank, and the ranks that commands act on.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::DrawContext;
use super::widgets::{put, put_next, put_right, reversed_if, take_top};
use crate::journal::{RankChoice, Unseen};
use crate::session::{Rank, RankName, RankState};
use crate::theme::Role;

/// Takes no row outside a job. `places` stand in for the tree, as far as they fit.
pub fn draw(cx: &DrawContext, places: &[String], body: &mut Rect, buf: &mut Buffer) {
    let ranks = cx.lookup.session.ranks();
    let Some(first) = ranks.first() else { return };
    let mut row = take_top(body, 1);
    let cells = usize::from(row.width / 8).max(1);
    if cx.lookup.is_live() && ranks.iter().any(|rank| rank.target.rank_state().is_live()) {
        row = put_right(buf, row, &choice(cx, &ranks));
    }
    put_next(buf, &mut row, &Line::from(cx.span(Role::Dim, format!(" {} ", first.name.noun(2)))));
    put_next(buf, &mut row, &strip(cx, &ranks, cells));
    let mut line = counts(cx, &ranks);
    for place in places {
        if line.width() + place.chars().count() + 3 > row.width.into() {
            break;
        }
        line.extend([cx.span(Role::Dim, " · "), cx.span(Role::Text, place.clone())]);
    }
    put(buf, row, &line);
}

pub fn mark(state: RankState) -> (Role, &'static str) {
    match state {
        RankState::Faulted => (Role::WaveFaulted, "✖"),
        RankState::Lost => (Role::Error, "?"),
        RankState::Failed => (Role::Error, "✖"),
        RankState::Stopped => (Role::WaveStopped, "■"),
        RankState::Running => (Role::WaveRunning, "●"),
        RankState::Starting | RankState::Ended => (Role::Dim, "○"),
    }
}

/// Where a cell stands for several ranks, it shows the most urgent.
fn strip(cx: &DrawContext, ranks: &[Rank], cells: usize) -> Line<'static> {
    let cell = |ranks: &[Rank]| {
        let (role, glyph) = mark(ranks.iter().map(|rank| rank.target.rank_state()).min().unwrap_or(RankState::Ended));
        let is_selected = ranks.iter().any(|rank| rank.debugger == cx.lookup.debugger);
        Span::styled(if is_selected && glyph == "■" { "◆" } else { glyph }, reversed_if(is_selected, cx.style(role)))
    };
    ranks.chunks(ranks.len().div_ceil(cells)).map(cell).collect()
}

fn counts(cx: &DrawContext, ranks: &[Rank]) -> Line<'static> {
    let session = cx.lookup.session;
    let states = ranks.iter().map(|rank| rank.target.rank_state()).counts().into_iter().sorted();
    let known = states.map(|(state, count)| {
        let word = match state {
            RankState::Faulted => "faulted",
            RankState::Lost => "lost",
            RankState::Failed => "failed",
            RankState::Stopped => "stopped",
            RankState::Running => "running",
            RankState::Starting => "starting",
            RankState::Ended => "ended",
        };
        (if state < RankState::Stopped { Role::Error } else { Role::Text }, count, word)
    });
    let root = session.target(session.root());
    let is_unfollowed = |unseen: &Unseen| matches!(unseen, Unseen::Process { was_attached: false, .. });
    let unfollowed = (Role::Warning, root.unseen().into_iter().filter(is_unfollowed).count(), "not followed");
    let to_come = (Role::Dim, session.ranks_to_come().saturating_sub(unfollowed.1), "not on a GPU yet");
    let parts = known.chain([unfollowed, to_come]).filter(|(_, count, _)| *count > 0).enumerate();
    let spans = parts.flat_map(|(index, (role, count, word))| {
        [cx.span(Role::Dim, if index == 0 { "  " } else { " · " }), cx.span(role, format!("{count} {word}"))]
    });
    spans.collect()
}

fn choice(cx: &DrawContext, ranks: &[Rank]) -> Line<'static> {
    let session = cx.lookup.session;
    let chosen = ranks.iter().filter(|&&rank| session.is_chosen(rank)).map(|rank| rank.name).collect_vec();
    let (role, whom) = match (&session.rank_choice, &chosen[..]) {
        (RankChoice::All, _) => (Role::Accent, format!("all {}", ranks[0].name.noun(2))),
        (RankChoice::Selected, []) => (Role::Warning, "the launcher only".into()),
        (_, []) => (Role::Warning, "no rank yet".into()),
        _ => match RankName::list(chosen.iter().copied()) {
            list if list.len() <= 24 => (Role::Warning, format!("{list} only")),
            _ => (Role::Warning, format!("{} {} only", chosen.len(), chosen[0].noun(2))),
        },
    };
    let key = cx.span(Role::Key, format!(" {} ", cx.key("ranks")));
    Line::from(vec![key, cx.span(Role::Dim, "commands: "), cx.span(role, whom + " ")])
}
