//! A stress run as JSON. The names are a contract; unknown is `null`.

mod summary;

use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
pub use summary::{brief_time, evidence, interval_name, name_rows, summary};

use crate::diagnosis::stress::{
    Interval, Percentiles, StressVerdict, misspelt_location, most_stopped, seconds, stragglers, verdict,
};
use crate::journal::{FailureCause, Order, Spawn, Stack, StressEnd};
use crate::session::stress::{Phase, Round, Stress, StressInferior};
use crate::session::{LockReport, RecoveryReport, Session};

/// How many of an inferior's last lines a report holds.
const OUTPUT_LINES: usize = 20;

#[derive(Clone, Debug, Serialize)]
pub struct StressReport {
    pub format: u32,
    pub verdict: StressVerdict,
    /// Why the run was skipped, or could not be done.
    pub reason: Option<String>,
    pub program: Option<String>,
    pub kernel: Option<String>,
    pub spawn: Spawn,
    pub rounds: Vec<RoundReport>,
    /// Over all rounds of each size.
    pub sizes: Vec<SizeReport>,
    /// The round that failed before the recovery.
    pub retried: Option<RoundReport>,
    pub lock: Option<LockReport>,
    pub recovery: Option<RecoveryReport>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RoundReport {
    pub inferiors: usize,
    pub kernel_stops: usize,
    pub clean_exits: usize,
    pub seconds: f64,
    pub passed: bool,
    pub failure: Option<String>,
    pub order: Option<Order>,
    pub most_stopped: usize,
    pub paused_seconds: f64,
    pub latency: Intervals<Option<Percentiles>>,
    pub stragglers: Vec<u32>,
    /// The process that forked the others.
    pub parent: Option<InferiorReport>,
    pub results: Vec<InferiorReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SizeReport {
    pub inferiors: usize,
    /// Those that ran to their end.
    pub rounds: usize,
    pub failed_rounds: usize,
    pub latency: Intervals<Option<Percentiles>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InferiorReport {
    pub inferior: u32,
    pub device: Option<String>,
    pub passed: bool,
    /// For a failure, the phase in which it happened.
    pub phase: Phase,
    pub hits: u64,
    pub exit_code: Option<i32>,
    /// Since the round began.
    pub seconds: Intervals<Option<f64>>,
    pub failure: Option<String>,
    pub cause: Option<FailureCause>,
    pub output: String,
    pub stacks: Vec<Stack>,
    pub last_commands: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Intervals<T> {
    pub main: T,
    pub kernel: T,
    pub exit: T,
}

impl<T> Intervals<T> {
    fn from_fn(value: impl FnMut(Interval) -> T) -> Self {
        let [main, kernel, exit] = Interval::ALL.map(value);
        Self { main, kernel, exit }
    }
}

/// `None` unless the session is a stress run.
pub fn stress_report(session: &Session) -> Option<StressReport> {
    let stress = session.stress.as_deref()?;
    let of_round = |round| round_report(session, stress, round);
    let sizes = stress.counted_rounds().map(|round| round.inferiors).unique();
    Some(StressReport {
        format: super::FORMAT,
        verdict: verdict(stress),
        reason: match &stress.finish {
            Some(StressEnd::Skipped(reason) | StressEnd::Error(reason)) => Some(reason.clone()),
            _ => None,
        },
        program: session.info.program.as_ref().map(ToString::to_string),
        kernel: stress.aim.location.clone(),
        spawn: stress.plan.spawn,
        rounds: stress.counted_rounds().map(of_round).collect(),
        sizes: sizes.map(|inferiors| size_report(stress, inferiors)).collect(),
        retried: stress.rounds.iter().find(|round| round.was_retried).map(|round| of_round(round)),
        lock: session.shared.lock.clone(),
        recovery: session.shared.recovery.clone(),
        warnings: warnings(session, stress),
    })
}

/// What GDB warned of, and whether the breakpoint may be misspelt.
pub fn warnings(session: &Session, stress: &Stress) -> Vec<String> {
    let debuggers = stress.rounds.iter().flat_map(|round| round.debuggers.keys());
    let warned = debuggers.flat_map(|&debugger| &session.target(debugger).warnings).map(ToString::to_string).unique();
    let hint = misspelt_location(stress).map(|location| {
        let kernels = stress.aim.kernels.iter().take(10).join(", ");
        let known = if kernels.is_empty() { kernels } else { format!(" The program's kernels: {kernels}.") };
        format!("No inferior stopped at {location}: is it misspelt?{known}")
    });
    hint.into_iter().chain(warned).collect()
}

fn round_report(session: &Session, stress: &Stress, round: &Round) -> RoundReport {
    let clock = round.clock(session.now);
    let of_row = |row| inferior_report(session, stress, round, row);
    RoundReport {
        inferiors: round.inferiors,
        kernel_stops: round.reached(Phase::Kernel),
        clean_exits: round.clean_exits(),
        seconds: seconds(clock),
        passed: round.is_complete && !round.has_failed(),
        failure: round.round_failure(),
        order: round.order,
        most_stopped: most_stopped(round),
        paused_seconds: seconds(round.time_paused),
        latency: Intervals::from_fn(|interval| interval.percentiles([round])),
        stragglers: stragglers(round, clock).into_iter().map(|(row, _)| round.rows[row].number).sorted().collect(),
        parent: round.rows.iter().find(|row| row.is_parent).map(of_row),
        results: round.members().map(of_row).collect(),
    }
}

fn size_report(stress: &Stress, inferiors: usize) -> SizeReport {
    let rounds = || stress.counted_rounds().filter(|round| round.inferiors == inferiors && round.is_complete);
    SizeReport {
        inferiors,
        rounds: rounds().count(),
        failed_rounds: rounds().filter(|round| round.has_failed()).count(),
        latency: Intervals::from_fn(|interval| interval.percentiles(rounds())),
    }
}

fn inferior_report(session: &Session, stress: &Stress, round: &Round, row: &StressInferior) -> InferiorReport {
    let failure = row.failure.as_ref();
    let reached = |interval: Interval| -> Option<Duration> {
        if interval == Interval::Exit { row.exit_code.and(row.ended()) } else { row.entered(interval.phases().1) }
    };
    InferiorReport {
        inferior: row.number,
        device: row.device.clone(),
        passed: row.has_passed(),
        phase: row.phase,
        // How many other waves report before the breakpoint goes is a matter of chance.
        hits: if stress.plan.expect_hits.is_some() { row.hits } else { row.hits.min(1) },
        exit_code: row.exit_code,
        seconds: Intervals::from_fn(|interval| reached(interval).map(seconds)),
        failure: failure.map(|failure| failure.message.clone()),
        cause: failure.map(|failure| failure.cause),
        output: session.output_of(round, row).map(|output| output.tail(OUTPUT_LINES).join("\n")).unwrap_or_default(),
        stacks: failure.and_then(|failure| failure.stacks.clone()).unwrap_or_default(),
        last_commands: failure.map(|failure| failure.commands.clone()).unwrap_or_default(),
    }
}
