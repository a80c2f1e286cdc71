//! A stress run, folded from its notes and from GDB's async records. The timeline and the verdict come from here.

mod fold;
mod inferior;
mod round;

use std::sync::Arc;
use std::time::Duration;

pub use inferior::{HaltReason, Phase, StressInferior};
pub use round::Round;

use super::{Scrollback, Session, Target};
use crate::journal::{Entry, Event, HostStops, Note, StressEnd, StressPlan, StressStep};

/// The most inferiors in a round. A damaged recording must not allocate at will.
pub const MAX_INFERIORS: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Stress {
    pub plan: StressPlan,
    pub aim: StressBreakpoint,
    pub rounds: Vec<Arc<Round>>,
    pub is_paused: bool,
    pub finish: Option<StressEnd>,
}

/// Where each inferior must stop.
#[derive(Clone, Debug, Default)]
pub struct StressBreakpoint {
    pub location: Option<String>,
    pub host_stops: HostStops,
    pub kernels: Vec<String>,
}

impl Stress {
    /// The round under way, or the last.
    pub fn round(&self) -> Option<&Round> {
        self.rounds.last().map(|round| &**round)
    }

    /// The rounds that the verdict rests on.
    pub fn counted_rounds(&self) -> impl Iterator<Item = &Round> {
        self.rounds.iter().map(|round| &**round).filter(|round| !round.was_retried)
    }

    /// `target` is the entry's debugger, and has seen the entry.
    pub(super) fn apply(&mut self, entry: &Entry, target: &Target) {
        match &entry.event {
            Event::Note(Note::Stress(step)) => self.apply_step(step, entry.at),
            Event::Note(Note::Closed) => self.apply_step(&StressStep::Finished(StressEnd::Interrupted), entry.at),
            _ => {}
        }
        if let Some(round) = self.rounds.last_mut().filter(|round| round.length.is_none()) {
            Arc::make_mut(round).apply(entry, target, &self.plan, &self.aim);
        }
    }

    fn apply_step(&mut self, step: &StressStep, at: Duration) {
        match step {
            StressStep::Planned(plan) => self.plan = plan.clone(),
            StressStep::Aimed { location, host_stops, kernels } => {
                self.aim = StressBreakpoint {
                    location: Some(location.clone()),
                    host_stops: *host_stops,
                    kernels: kernels.clone(),
                };
            }
            &StressStep::RoundBegan { inferiors } => {
                let round = Round::new(inferiors.min(MAX_INFERIORS), self.plan.spawn, at, self.is_paused);
                self.rounds.push(Arc::new(round));
            }
            StressStep::Paused(is_paused) => self.is_paused = *is_paused && self.finish.is_none(),
            StressStep::Retried => {
                if let Some(round) = self.rounds.last_mut() {
                    Arc::make_mut(round).was_retried = true;
                }
            }
            StressStep::Finished(finish) => {
                self.finish.get_or_insert_with(|| finish.clone());
                self.is_paused = false;
            }
            _ => {}
        }
    }
}

impl Session {
    /// What a row's process printed. Forked children share their parent's terminal.
    pub fn output_of(&self, round: &Round, row: &StressInferior) -> Option<&Scrollback> {
        let owner = round.rows.first().filter(|first| first.is_parent).unwrap_or(row);
        let (debugger, inferior) = row.place.and(owner.place)?;
        Some(&self.target(debugger).inferior(inferior)?.output)
    }
}
