//! What a session does across the ranks of a job. `follow` gives each its debugger.

pub mod output_labels;
pub mod preview;
mod shared_setup;

use std::time::Duration;

use tokio::time::timeout;

pub use shared_setup::SharedSetup;

use crate::gdb::{Debugger, LiveSession};
use crate::inspect::across_ranks::waves_at;
use crate::journal::Focus;
use crate::protocol::{Lane, Position};
use crate::session::{RankState, Session};

/// Once a rank has stopped, the rest are waited for until none has stopped or started for this long.
const STRAGGLERS: Duration = Duration::from_secs(3);

/// Waits for the stop that ends a job's run. `stops` is [`Session::debugger_stops`] before that run.
/// It never returns outside a job.
///
/// Ranks stop one by one, and one that waits for a stopped rank never does.
pub async fn until_stopped(live: &LiveSession, stops: usize) {
    let count = |session: &Session, is_it: fn(RankState) -> bool| {
        session.followed().filter(|(_, target, _)| is_it(target.rank_state())).count()
    };
    let is_moving = |session: &Session| {
        let root = session.rank(session.root());
        count(session, |state| matches!(state, RankState::Running | RankState::Starting)) > 0
            || root.is_some_and(|root| root.target.is_running())
    };
    let has_ended = |session: &Session| !session.target(session.root()).rank_state().is_live();
    let is_held =
        |session: &Session| !is_moving(session) && (count(session, RankState::is_stopped) > 0 || has_ended(session));
    live.until(|session| session.is_job() && (session.debugger_stops > stops || is_held(session))).await;

    let progress = |session: &Session| (session.debugger_stops, session.followed_count());
    let is_over = |session: &Session| has_ended(session) || (!is_moving(session) && session.ranks_to_come() == 0);
    while !is_over(&live.session()) {
        let before = progress(&live.session());
        let news = timeout(STRAGGLERS, live.until(|session| is_over(session) || progress(session) != before)).await;
        if news.is_err() && count(&live.session(), |state| state == RankState::Starting) == 0 {
            return;
        }
    }
}

/// Selects the wave at this position, if the rank has one. The same work-item then steps in every rank.
pub async fn select_wave_at(gdb: &Debugger, position: Position, lane: Option<Lane>) {
    let waves = gdb.gather(|lookup| waves_at(lookup, position)).await.unwrap_or_default();
    let focus = gdb.target().focus;
    if let Some(&wave) = waves.first().filter(|_| focus.thread.is_none_or(|thread| !waves.contains(&thread))) {
        gdb.move_focus(Focus { thread: Some(wave), frame: 0, lane, ..focus });
    }
}
