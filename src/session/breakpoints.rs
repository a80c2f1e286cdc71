//! What is known of breakpoints beyond GDB's list: where they show in the source, and which did not work.

use std::collections::{BTreeMap, BTreeSet};

use super::{Lookup, Session, Target};
use crate::journal::{DebuggerId, Unseen};
use crate::protocol::{Breakpoint, BreakpointId, HasGpuCodeOf, Location, OsText, Stop, StopReason, downcast};

/// What happened to the breakpoints, which GDB's list does not keep.
#[derive(Clone, Default)]
pub(super) struct BreakpointHistory {
    /// Those that existed during the latest run, each with the best state that it reached.
    in_run: BTreeMap<BreakpointId, Placement>,
    /// The user's text for each condition that was rewritten, by the text that GDB has.
    typed_conditions: BTreeMap<String, String>,
    /// GDB's error in testing a condition, for the stop that follows. It is empty until its line arrives.
    coming_error: Option<String>,
    /// The same for the latest stop.
    condition_error: Option<String>,
    /// Those whose count of hits includes such stops.
    failed: BTreeSet<BreakpointId>,
    /// In a job's root, the locations that some rank has found.
    placed_in_ranks: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Placement {
    Pending,
    InvalidCondition,
    Placed,
}

impl Placement {
    fn of(breakpoint: &Breakpoint) -> Self {
        match &breakpoint.locations[..] {
            _ if !breakpoint.is_in_code() => Self::Placed,
            [] => Self::Pending,
            locations if locations.iter().all(|location| location.has_invalid_condition) => Self::InvalidCondition,
            _ => Self::Placed,
        }
    }
}

impl BreakpointHistory {
    pub fn rewritten(&mut self, typed: &str, sent: &str) {
        self.typed_conditions.insert(sent.into(), typed.into());
    }

    /// What the old condition did says nothing of the new one.
    pub fn condition_changed(&mut self, id: BreakpointId) {
        self.in_run.remove(&id);
    }

    pub fn as_typed(&self, condition: &str) -> String {
        self.typed_conditions.get(condition).map_or(condition, String::as_str).into()
    }

    /// The error is on the line after `Error in testing breakpoint condition:` in GDB 13, and after
    /// `Error in testing condition for breakpoint 1:` in later releases.
    pub fn read_console_line(&mut self, line: &str) {
        if line.starts_with("Error in testing") && line.contains("condition") {
            self.coming_error = Some(String::new());
        } else if let Some(error) = self.coming_error.as_mut().filter(|error| error.is_empty()) {
            *error = line.trim().into();
        }
    }

    pub fn stopped(&mut self, stop: &Stop) {
        self.condition_error = self.coming_error.take();
        if let (StopReason::Breakpoint(id), Some(_)) = (&stop.reason, &self.condition_error) {
            self.failed.insert(*id);
        }
    }
}

impl Session {
    pub(super) fn tell_root_of_placed_breakpoints(&mut self, debugger: DebuggerId) {
        let placed = self.target(debugger).breakpoints.values().filter(|breakpoint| !breakpoint.locations.is_empty());
        let known = &self.target(self.root()).breakpoint_history.placed_in_ranks;
        let news: Vec<_> = placed.map(|it| &it.requested).filter(|it| !known.contains(*it)).cloned().collect();
        if !news.is_empty() {
            self.root_mut().into_iter().for_each(|root| root.breakpoint_history.placed_in_ranks.extend(news.clone()));
        }
    }
}

impl Target {
    pub(super) fn start_breakpoint_history(&mut self) {
        let placements = self.breakpoints.values().map(|breakpoint| (breakpoint.id, Placement::of(breakpoint)));
        self.breakpoint_history.in_run = placements.collect();
        self.breakpoint_history.failed.clear();
        self.breakpoint_history.placed_in_ranks.clear();
    }

    /// Notes the state that GDB reports, and gives the breakpoint with its condition as the user typed it.
    pub(super) fn track_breakpoint(&mut self, mut breakpoint: Breakpoint) -> Breakpoint {
        breakpoint.condition = breakpoint.condition.map(|condition| self.breakpoint_history.as_typed(&condition));
        if self.breakpoints.get(&breakpoint.id).is_some_and(|old| old.condition != breakpoint.condition) {
            self.breakpoint_history.condition_changed(breakpoint.id);
        }
        if self.has_process() {
            let best = self.breakpoint_history.in_run.entry(breakpoint.id).or_insert(Placement::Pending);
            *best = Placement::of(&breakpoint).max(*best);
        }
        breakpoint
    }

    /// The enabled breakpoints that do not stop the program as they were asked to.
    pub fn breakpoint_problems(&self) -> impl Iterator<Item = Unseen> {
        let enabled = self.breakpoints.values().filter(|breakpoint| breakpoint.enabled);
        let problem = |breakpoint| self.placement_problem(breakpoint).or_else(|| self.clause_problem(breakpoint));
        self.failed_condition().into_iter().chain(enabled.map(|breakpoint| &**breakpoint).filter_map(problem))
    }

    /// It is known once the code has been read.
    fn clause_problem(&self, breakpoint: &Breakpoint) -> Option<Unseen> {
        let clause = breakpoint.locations.iter().find_map(|location| {
            let mut listings = self.inferiors.values().flat_map(|inferior| &inferior.listings);
            let listing = listings.find(|listing| listing.index_of(location.address).is_some())?;
            Some(listing.breakpoint_place(location.address)).filter(|&place| place != location.address)
        })?;
        Some(Unseen::BreakpointInClause { id: breakpoint.id, clause })
    }

    fn placement_problem(&self, breakpoint: &Breakpoint) -> Option<Unseen> {
        let (id, now) = (breakpoint.id, Placement::of(breakpoint));
        // Code unloads when its process ends, so the present state then says little.
        let in_ended_run = self.breakpoint_history.in_run.get(&id).filter(|_| !self.has_process());
        match in_ended_run.map(|&best| best.max(now)) {
            // The root speaks for a whole job, in which a breakpoint need not fit every process.
            Some(Placement::Pending)
                if self.process.is_some()
                    || self.breakpoint_history.placed_in_ranks.contains(&breakpoint.requested) =>
            {
                None
            }
            Some(Placement::Pending) => {
                Some(Unseen::BreakpointNeverPlaced { id, location: breakpoint.short_location() })
            }
            Some(Placement::Placed) => None,
            None if now != Placement::InvalidCondition || self.may_move(breakpoint) => None,
            _ => Some(Unseen::ConditionInvalid { id, condition: breakpoint.condition.clone()? }),
        }
    }

    /// Set if the present stop came from an error in a condition, and so is no hit.
    pub fn failed_condition(&self) -> Option<Unseen> {
        let StopReason::Breakpoint(id) = self.stop.as_ref()?.reason else { return None };
        let error = self.breakpoint_history.condition_error.clone()?;
        Some(Unseen::ConditionFailed { id, condition: self.breakpoints.get(&id)?.condition.clone()?, error })
    }

    /// Whether GDB has counted an error in this breakpoint's condition as a hit.
    pub fn counts_failed_conditions(&self, id: BreakpointId) -> bool {
        self.breakpoint_history.failed.contains(&id)
    }

    pub fn enabled_breakpoints(&self) -> usize {
        self.breakpoints.values().filter(|breakpoint| breakpoint.enabled && !breakpoint.temporary).count()
    }

    pub fn is_on_gpu(&self, location: &Location) -> bool {
        self.inferiors.values().any(|inferior| inferior.is_gpu_code(location.address))
    }

    /// Until device code loads, a line in a kernel lands on the next host line. This tells whether that may be so.
    pub fn may_move(&self, breakpoint: &Breakpoint) -> bool {
        let Some((_, requested)) = breakpoint.requested_line() else { return false };
        let is_settled = |location: &Location| {
            self.is_on_gpu(location) || location.source.as_ref().is_some_and(|source| source.line == requested)
        };
        let has_run = self.inferiors.values().any(|inferior| inferior.is_live || inferior.ending.is_some());
        self.capabilities().gpu
            && (!has_run || self.uses_gpu_runtime())
            && !breakpoint.locations.iter().any(is_settled)
            && !self.has_gpu_code_for(breakpoint)
    }

    /// Without an answer for the breakpoint's file, any GPU code counts but the runtime's own.
    fn has_gpu_code_for(&self, breakpoint: &Breakpoint) -> bool {
        let query = file_of(breakpoint).map(|file| HasGpuCodeOf { file: file.clone() });
        let answer = query.and_then(|query| Some(*downcast(&query, self.answers.get(&query.clone().into())?.known()?)));
        answer != Some(false) && self.inferiors.values().any(|inferior| inferior.has_own_gpu_code())
    }

    /// The lines of `file` that show this breakpoint, each with whether it is really there.
    pub fn lines_of<'a>(
        &self,
        breakpoint: &'a Breakpoint,
        file: &'a OsText,
    ) -> impl Iterator<Item = (u32, bool)> + use<'a> {
        let is_tentative = breakpoint.locations.is_empty() || self.may_move(breakpoint);
        let requested = breakpoint
            .requested_line()
            .filter(|(name, _)| is_tentative && file.path().ends_with(name.trim_start_matches("./")));
        let sources = breakpoint.locations.iter().filter_map(|location| location.source.as_ref());
        let real =
            sources.filter(move |source| !is_tentative && source.file == *file).map(|source| (source.line, true));
        requested.map(|(_, line)| (line, false)).into_iter().chain(real)
    }
}

fn file_of(breakpoint: &Breakpoint) -> Option<&OsText> {
    breakpoint.locations.iter().find_map(|location| Some(&location.source.as_ref()?.file))
}

impl Lookup<'_> {
    /// Asks what [`Target::may_move`] needs. Each source file's GPU code loads by itself, at its first use.
    pub fn check_moved_breakpoints(&self) {
        let target = self.target;
        let has_moved = |breakpoint: &&std::sync::Arc<Breakpoint>| {
            let requested = breakpoint.requested_line().map(|(_, line)| line);
            let is_elsewhere =
                |at: &Location| !target.is_on_gpu(at) && at.source.as_ref().map(|it| it.line) != requested;
            requested.is_some() && breakpoint.locations.iter().all(is_elsewhere)
        };
        let has_code = target.inferiors.values().any(|inferior| inferior.has_own_gpu_code());
        for breakpoint in target.breakpoints.values().filter(|_| has_code).filter(has_moved) {
            let Some((file, text)) = file_of(breakpoint).and_then(|file| Some((file, self.source(file).ok()?))) else {
                continue;
            };
            let mut lines = (1..).map_while(|line| text.line(line));
            if lines.any(|line| line.contains("__global__") || line.contains("__device__")) {
                self.get(HasGpuCodeOf { file: file.clone() }).ok();
            }
        }
    }
}
