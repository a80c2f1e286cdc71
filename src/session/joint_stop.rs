//! Debuggers that stop together make one stop of the session, and one of them is selected.

use std::collections::BTreeSet;

use super::{RankName, RankState, Session};
use crate::journal::{DebuggerId, Note};
use crate::protocol::{Stop, StopReason};

#[derive(Clone, Default)]
pub(super) struct JointStop {
    /// The stop lasts until one of these moves on. Until then, other debuggers' stops are part of it.
    debuggers: BTreeSet<DebuggerId>,
    /// The debugger that the user worked with last. It is selected again when it stops.
    preferred: Option<DebuggerId>,
}

impl Session {
    /// Whether the present stop is other debuggers', so that it goes on whatever this one does.
    pub fn is_outside_stop(&self, debugger: DebuggerId) -> bool {
        !self.joint_stop.debuggers.is_empty() && !self.joint_stop.debuggers.contains(&debugger)
    }

    pub(super) fn count_resumes(&mut self, debugger: DebuggerId, count: usize) {
        self.resumes += count;
        if self.joint_stop.debuggers.contains(&debugger) {
            self.joint_stop.debuggers.clear();
            self.joint_stop.preferred = Some(self.current);
        }
    }

    pub(super) fn count_stops(&mut self, debugger: DebuggerId, count: usize) {
        let target = self.target(debugger);
        if target.process.is_some() && !target.has_process() {
            return;
        }
        let joins = self.is_outside_stop(debugger) || (self.is_job() && !self.joint_stop.debuggers.is_empty());
        if !joins {
            self.joint_stop.debuggers.clear();
            self.stops += count;
        }
        self.joint_stop.debuggers.insert(debugger);
        self.debugger_stops += count;
        if self.is_job() && self.deserves_selection(debugger) {
            self.current = debugger;
        }
    }

    pub(super) fn note_for_joint_stop(&mut self, debugger: DebuggerId, note: &Note) {
        // What the user turns to at a stop is part of it, so that stepping it begins another.
        let turned_to = match note {
            Note::Focused(_) | Note::RankSelected => {
                self.joint_stop.preferred = Some(debugger);
                vec![debugger]
            }
            Note::RanksChosen(_) => self.chosen_debuggers(),
            Note::DebuggerEnded { .. } => {
                self.joint_stop.debuggers.remove(&debugger);
                return;
            }
            _ => return,
        };
        for debugger in turned_to {
            if self.is_outside_stop(debugger) && self.target(debugger).rank_state().is_stopped() {
                self.joint_stop.debuggers.insert(debugger);
            }
        }
    }

    /// The ranks of the last run are no longer shown.
    pub(super) fn select_root_after_job(&mut self) {
        if self.current_target().process.is_some() {
            (self.current, self.joint_stop) = (self.root(), JointStop::default());
        }
    }

    /// Leaves a rank whose process has just ended for the most urgent of the others, or else for the root.
    pub(super) fn select_another_rank(&mut self) {
        let live = self.ranks().into_iter().filter(|rank| rank.target.rank_state().is_live());
        self.current = live.min_by_key(|rank| rank.target.rank_state()).map_or(self.root(), |rank| rank.debugger);
    }

    /// Whether the panes should turn to a debugger that has just stopped.
    fn deserves_selection(&self, debugger: DebuggerId) -> bool {
        let (new, shown) = (self.target(debugger), self.current_target().rank_state());
        let Some(rank) = self.rank(debugger) else {
            return !shown.is_stopped() && (new.has_process() || !shown.is_live());
        };
        let is_preferred = match self.joint_stop.preferred.filter(|&it| self.rank(it).is_some()) {
            Some(preferred) => preferred == debugger,
            None => rank.name == RankName::Rank(0),
        };
        match (new.rank_state(), shown) {
            (_, RankState::Faulted) => false,
            (RankState::Faulted, _) => true,
            _ if self.rank(self.current).is_none() || !shown.is_live() => true,
            (_, RankState::Running) => {
                self.is_chosen(rank) && (is_preferred || !new.stop.as_ref().is_some_and(was_asked_for))
            }
            _ => is_preferred,
        }
    }
}

/// The selected rank is then about to stop too.
fn was_asked_for(stop: &Stop) -> bool {
    match &stop.reason {
        StopReason::Signal(signal) => signal.is_interrupt(),
        reason => matches!(reason, StopReason::Stepped | StopReason::Finished { .. } | StopReason::WaveEnded(_)),
    }
}
