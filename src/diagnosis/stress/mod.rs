//! The verdict on a stress run: whether it passed, which inferiors failed alike, and which were slow.

mod latency;

use itertools::Itertools;
use serde::Serialize;

pub use latency::{Interval, Percentiles, most_stopped, seconds, stopped_at_once, stragglers};

use crate::journal::{FailureCause, StressEnd};
use crate::session::stress::{Phase, Round, Stress, StressInferior};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StressVerdict {
    Pass,
    Fail,
    Skip,
    Error,
    Interrupted,
    Running,
}

pub fn verdict(stress: &Stress) -> StressVerdict {
    match stress.finish {
        None => StressVerdict::Running,
        Some(StressEnd::Skipped(_)) => StressVerdict::Skip,
        Some(StressEnd::Error(_)) => StressVerdict::Error,
        _ if stress.counted_rounds().any(Round::has_failed) => StressVerdict::Fail,
        Some(StressEnd::Interrupted) => StressVerdict::Interrupted,
        Some(StressEnd::Completed) => StressVerdict::Pass,
    }
}

/// The failed inferiors, grouped by what went wrong. The rarest failure comes first.
pub fn failures(round: &Round) -> Vec<(&str, Vec<&StressInferior>)> {
    let groups = round.failed().filter_map(|row| Some((&*row.failure.as_ref()?.message, row))).into_group_map();
    groups.into_iter().sorted_by_key(|(_, rows)| (rows.len(), rows[0].number)).collect()
}

/// The location to stop at, if it is none of the program's kernels and inferiors exited without stopping there.
pub fn misspelt_location(stress: &Stress) -> Option<&str> {
    let missed = |row: &StressInferior| {
        row.exit_code == Some(0) && row.failure.as_ref().is_some_and(|failure| failure.cause == FailureCause::NoKernel)
    };
    let is_never_hit = stress.rounds.iter().all(|round| round.reached(Phase::Kernel) == 0)
        && stress.rounds.iter().any(|round| round.is_complete && round.members().any(missed));
    let location = stress.aim.location.as_ref()?;
    (is_never_hit && !stress.aim.kernels.contains(location)).then_some(location)
}
