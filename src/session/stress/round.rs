//! One round of a stress run: its rows and its clock.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Phase, StressInferior};
use crate::journal::{DebuggerId, Order, Spawn};
use crate::protocol::{BreakpointId, InferiorId};

/// Its times are on its own clock, which starts at 0 and is stopped during a pause.
#[derive(Clone, Debug, Default)]
pub struct Round {
    /// How many were asked for. A program may fork more.
    pub inferiors: usize,
    pub rows: Vec<StressInferior>,
    pub order: Option<Order>,
    /// Set once the round is over.
    pub length: Option<Duration>,
    /// Whether it ran to its end, and was not skipped or interrupted.
    pub is_complete: bool,
    pub was_retried: bool,
    pub pauses: Vec<Duration>,
    /// How long the finished pauses took.
    pub time_paused: Duration,
    /// When an inferior last advanced.
    pub progressed: Duration,
    /// GDB 13 to 15 put the breakpoint of each `start` in every inferior, so overlapped starts take cubic time.
    pub starts_are_shared: bool,
    pub debuggers: BTreeMap<DebuggerId, DebuggerProgress>,
    began: Duration,
    pub(super) paused_since: Option<Duration>,
    pub(super) rows_by_place: BTreeMap<(DebuggerId, InferiorId), usize>,
}

/// What a round knows of one of its debuggers.
#[derive(Clone, Debug, Default)]
pub struct DebuggerProgress {
    pub breakpoint: Option<BreakpointId>,
    /// The session's time of its latest line.
    pub heard: Duration,
    pub(super) commands: VecDeque<String>,
    /// The row whose process has just ended with no code. Only the next stop names its signal.
    pub(super) ended_row: Option<usize>,
}

impl Round {
    pub(super) fn new(inferiors: usize, spawn: Spawn, began: Duration, is_paused: bool) -> Self {
        let has_parent = spawn == Spawn::Fork;
        let numbers = 1..=inferiors + usize::from(has_parent);
        let rows = numbers.map(|number| StressInferior::numbered(number, has_parent && number == 1)).collect();
        Self { inferiors, rows, began, paused_since: is_paused.then_some(began), ..Self::default() }
    }

    /// The round's time at this time of the session.
    pub fn clock(&self, now: Duration) -> Duration {
        self.length.unwrap_or(self.paused_since.unwrap_or(now).saturating_sub(self.began + self.time_paused))
    }

    /// The rows that must stop in the kernel.
    pub fn members(&self) -> impl Iterator<Item = &StressInferior> {
        self.rows.iter().filter(|row| !row.is_parent)
    }

    pub fn failed(&self) -> impl Iterator<Item = &StressInferior> {
        self.rows.iter().filter(|row| row.failure.is_some())
    }

    /// How many members have entered this phase.
    pub fn reached(&self, phase: Phase) -> usize {
        self.members().filter(|row| row.entered(phase).is_some()).count()
    }

    pub fn clean_exits(&self) -> usize {
        self.members().filter(|row| row.exit_code == Some(0)).count()
    }

    /// What is wrong with the round though no inferior is to blame.
    pub fn round_failure(&self) -> Option<String> {
        let forked = self.members().count();
        (forked > self.inferiors).then(|| format!("the program forked {forked} children, not {}", self.inferiors))
    }

    pub fn has_failed(&self) -> bool {
        self.failed().next().is_some() || self.round_failure().is_some()
    }
}
