//! What each entry of the journal means for the inferiors of a round.

use std::time::Duration;

use super::round::DebuggerProgress;
use super::{HaltReason, MAX_INFERIORS, Phase, Round, StressBreakpoint, StressInferior};
use crate::journal::{DebuggerId, Entry, Event, FailureCause, HostStops, Note, Spawn, StressPlan, StressStep};
use crate::mi::{Record, Results};
use crate::protocol::*;
use crate::session::Target;

const COMMANDS_KEPT: usize = 5;

impl Round {
    pub(super) fn apply(&mut self, entry: &Entry, target: &Target, plan: &StressPlan, aim: &StressBreakpoint) {
        let (debugger, at) = (entry.debugger, self.clock(entry.at));
        let mut fold = Fold { round: self, debugger, at, target, plan, aim };
        match &entry.event {
            Event::Sent(sent) => {
                let commands = &mut fold.watch().commands;
                commands.extend(sent.commands.iter().map(|command| format!("{command:.200}")));
                commands.drain(..commands.len().saturating_sub(COMMANDS_KEPT));
                if let AnyQuery::Resume(Resume { context, resume_kind }) = sent.query {
                    match resume_kind {
                        ResumeKind::Continue => fold.released(Some(context.thread)),
                        ResumeKind::ContinueAll => fold.released(None),
                        // The user's step leaves the inferior in its phase.
                        _ => fold.forget_halt(context.thread),
                    }
                }
            }
            Event::Received(line) => {
                fold.watch().heard = entry.at;
                if let Some(notice) = read_notice(line) {
                    fold.notice(notice);
                }
            }
            Event::Note(Note::DebuggerEnded { reason }) => fold.debugger_failed(reason),
            Event::Note(Note::Stress(step)) => fold.step(step, entry.at),
            Event::Note(Note::Closed) => self.length = Some(at),
            _ => {}
        }
    }
}

/// Most of a run's bytes are records of libraries and breakpoint locations, which are not read twice.
fn read_notice(line: &[u8]) -> Option<AsyncRecord> {
    const WANTED: [&[u8]; 4] = [b"*", b"=thread-group-", b"=thread-exited", b"=breakpoint-created"];
    WANTED.iter().find(|start| line.starts_with(start))?;
    let Record::Async { class, results } = Record::parse(line) else { return None };
    AsyncRecord::read(class, Results::parse(results)?.root())
}

/// A round, with all that is needed to apply one entry to it.
struct Fold<'a> {
    round: &'a mut Round,
    debugger: DebuggerId,
    at: Duration,
    target: &'a Target,
    plan: &'a StressPlan,
    aim: &'a StressBreakpoint,
}

impl Fold<'_> {
    fn step(&mut self, step: &StressStep, now: Duration) {
        let round = &mut *self.round;
        match step.clone() {
            StressStep::Enrolled { row, inferior, device } => self.add_inferior(row, inferior, Some(device)),
            StressStep::Ordered(order) => round.order = Some(order),
            StressStep::Planted(breakpoint) => self.watch().breakpoint = Some(breakpoint),
            StressStep::Paused(true) if round.paused_since.is_none() => {
                round.paused_since = Some(now);
                round.pauses.push(self.at);
            }
            StressStep::Paused(false) => {
                round.time_paused += now.saturating_sub(round.paused_since.take().unwrap_or(now));
                round.progressed = self.at;
            }
            StressStep::Failed { row, cause, message } => self.fail(row, cause, message),
            StressStep::Examined { row, stacks } => {
                if let Some(failure) = round.rows.get_mut(row).and_then(|row| row.failure.as_mut()) {
                    failure.stacks = Some(stacks);
                }
            }
            StressStep::Silent(seconds) => {
                let command = self.target.unanswered().map_or("", |(command, _)| command);
                let name = &self.target.command;
                self.debugger_failed(&format!(
                    "`{name}` stopped answering: no word for {seconds:.0} s after `{command:.80}`"
                ));
            }
            StressStep::RoundEnded => (round.length, round.is_complete) = (Some(self.at), true),
            StressStep::Finished(_) => round.length = Some(self.at),
            _ => {}
        }
    }

    fn notice(&mut self, notice: AsyncRecord) {
        match notice {
            AsyncRecord::ProcessStarted { inferior, .. } => match self.row_of(inferior) {
                Some(row) => self.enter(row, Phase::Starting),
                None if self.plan.spawn == Spawn::Fork => self.forked(inferior),
                None => {}
            },
            AsyncRecord::ProcessEnded { inferior, code } => {
                if let Some(row) = self.row_of(inferior) {
                    self.ended(row, code);
                }
            }
            AsyncRecord::Running(thread) => self.released(thread),
            AsyncRecord::Stopped(stop) => self.stopped(&stop),
            // Its inferior is no longer known.
            AsyncRecord::ThreadExited(thread) => self.forget_halt(thread),
            AsyncRecord::BreakpointChanged(breakpoint) => {
                self.round.starts_are_shared |= breakpoint.temporary && breakpoint.locations.len() > 1;
            }
            _ => {}
        }
    }

    fn stopped(&mut self, stop: &Stop) {
        if let StopReason::Terminated(signal) = &stop.reason
            && let Some(row) = self.watch().ended_row.take()
        {
            let row = &mut self.round.rows[row];
            if let Some(failure) = &mut row.failure {
                failure.message = format!("died of {} {}", signal.name, row.phase.failed_where());
            }
        }
        let Some((thread, index)) = stop.thread.and_then(|id| Some((id, self.row_of_thread(id)?))) else { return };
        let ours = self.watch().breakpoint;
        let row = &self.round.rows[index];
        let halt = match &stop.reason {
            StopReason::Signal(signal) if signal.is_fault() => {
                let fault = self.target.threads.get(thread).and_then(|thread| thread.fault.as_ref());
                let at = if fault.is_some_and(|fault| fault.imprecise) { "at or before" } else { "at" };
                let place = stop.frame.as_ref().map(|frame| format!(" in {} {at} {}", frame.name(), frame.place()));
                let side = if stop.frame.as_ref().is_some_and(|frame| frame.on_gpu()) { " on the GPU" } else { "" };
                self.fail(index, FailureCause::Crash, format!("{}{side}{}", signal.name, place.unwrap_or_default()));
                HaltReason::Faulted
            }
            // GDB has deleted the temporary breakpoint of `start` by now, or is about to.
            StopReason::Breakpoint(id)
                if row.phase == Phase::Starting && self.target.breakpoints.get(id).is_none_or(|hit| hit.temporary) =>
            {
                self.enter(index, Phase::Main);
                HaltReason::AtMain
            }
            StopReason::Breakpoint(id) if ours == Some(*id) && !row.is_parent && self.counts(stop.frame.as_deref()) => {
                self.round.rows[index].hits += 1;
                // Hits beyond those expected are no progress, or an endless kernel would never time out.
                if self.plan.expect_hits.is_none_or(|expected| self.round.rows[index].hits <= expected) {
                    self.round.progressed = self.at;
                }
                self.enter(index, Phase::Kernel);
                HaltReason::InKernel
            }
            StopReason::Stepped | StopReason::Finished { .. } if row.phase == Phase::Main => HaltReason::AtMain,
            StopReason::Stepped | StopReason::Finished { .. } if row.phase == Phase::Kernel => HaltReason::InKernel,
            _ => HaltReason::Passing,
        };
        self.round.rows[index].halted.insert(thread, halt);
    }

    fn counts(&self, frame: Option<&Frame>) -> bool {
        frame.is_some_and(|frame| match self.aim.host_stops {
            _ if frame.on_gpu() => true,
            _ if is_kernel_stub(frame.name()) => false,
            HostStops::Never => false,
            HostStops::AtLine(line) => frame.source.as_ref().is_some_and(|source| source.line == line),
            HostStops::Anywhere => true,
        })
    }

    /// One thread goes on, or all of this debugger's.
    fn released(&mut self, thread: Option<ThreadId>) {
        let mut halts = Vec::new();
        match thread {
            Some(id) => {
                let Some(row) = self.row_of_thread(id) else { return };
                halts.extend(self.round.rows[row].halted.remove(&id).map(|halt| (row, halt)));
            }
            None => {
                for (index, row) in self.rows() {
                    halts.extend(std::mem::take(&mut row.halted).into_values().map(|halt| (index, halt)));
                }
            }
        }
        for (row, halt) in halts {
            match halt {
                HaltReason::AtMain => self.enter(row, Phase::Running),
                HaltReason::InKernel => self.enter(row, Phase::Finishing),
                HaltReason::Faulted | HaltReason::Passing => {}
            }
        }
    }

    fn forget_halt(&mut self, thread: ThreadId) {
        for (_, row) in self.rows() {
            row.halted.remove(&thread);
        }
    }

    fn ended(&mut self, index: usize, code: Option<i32>) {
        let row = &mut self.round.rows[index];
        row.halted.clear();
        if row.ended().is_some() {
            return;
        }
        row.exit_code = code;
        let failed_where = row.phase.failed_where();
        let exited = |code| format!("exited with code {code} {failed_where}");
        let failure = match (code, self.plan.expect_hits) {
            (None, _) => Some((FailureCause::Crash, format!("was killed {failed_where}"))),
            (Some(code), _) if row.phase < Phase::Main => Some((FailureCause::NoMain, exited(code))),
            (Some(0), _) if row.is_parent => None,
            (Some(code), _) if row.is_parent => Some((FailureCause::ExitCode, format!("exited with code {code}"))),
            (Some(0), _) if row.hits == 0 => {
                let location = self.aim.location.as_deref().unwrap_or_default();
                Some((FailureCause::NoKernel, format!("exited without a stop at {location}")))
            }
            (Some(code), _) if row.hits == 0 => Some((FailureCause::NoKernel, exited(code))),
            (Some(code), _) if code != 0 => Some((FailureCause::ExitCode, exited(code))),
            (_, Some(expected)) if row.hits != expected => {
                let plural = if row.hits == 1 { "" } else { "s" };
                Some((FailureCause::Hits, format!("{} hit{plural}, not the {expected} expected", row.hits)))
            }
            _ => None,
        };
        match failure {
            Some((cause, message)) => self.fail(index, cause, message),
            None => self.enter(index, Phase::Exited),
        }
        self.watch().ended_row = code.is_none().then_some(index);
        if self.plan.spawn == Spawn::Fork && !self.target.has_process() {
            for row in 0..self.round.rows.len() {
                if self.round.rows[row].place.is_none() {
                    self.fail(row, FailureCause::NotStarted, "was never forked".into());
                }
            }
        }
    }

    /// A child is past `main` from its birth.
    fn forked(&mut self, inferior: InferiorId) {
        let rows = &mut self.round.rows;
        let index = rows.iter().position(|row| row.place.is_none() && row.failure.is_none()).unwrap_or(rows.len());
        if index == rows.len() && index <= MAX_INFERIORS {
            rows.push(StressInferior::default());
        }
        let device = rows.first().and_then(|parent| parent.device.clone());
        if let Some(row) = rows.get_mut(index) {
            row.number = inferior.0;
        }
        self.add_inferior(index, inferior, device);
        self.enter(index, Phase::Main);
        self.enter(index, Phase::Running);
    }

    fn debugger_failed(&mut self, reason: &str) {
        let commands = Vec::from(self.watch().commands.clone());
        let (debugger, at, is_alone) = (self.debugger, self.at, self.plan.spawn != Spawn::SeparateGdb);
        if !self.round.rows_by_place.keys().any(|place| place.0 == debugger) {
            return;
        }
        for row in self.round.rows.iter_mut().filter(|row| row.place.map_or(is_alone, |place| place.0 == debugger)) {
            row.halted.clear();
            if let Some(failure) = row.fail(at, FailureCause::Debugger, reason.to_owned()) {
                failure.commands = commands.clone();
            }
        }
    }

    fn add_inferior(&mut self, index: usize, inferior: InferiorId, device: Option<String>) {
        let Some(row) = self.round.rows.get_mut(index) else { return };
        (row.place, row.device) = (Some((self.debugger, inferior)), device);
        self.round.rows_by_place.insert((self.debugger, inferior), index);
    }

    fn enter(&mut self, row: usize, phase: Phase) {
        if self.round.rows.get_mut(row).is_some_and(|row| row.enter(phase, self.at)) {
            self.round.progressed = self.at;
        }
    }

    fn fail(&mut self, row: usize, cause: FailureCause, message: String) {
        if self.round.rows.get_mut(row).is_some_and(|row| row.fail(self.at, cause, message).is_some()) {
            self.round.progressed = self.at;
        }
    }

    fn watch(&mut self) -> &mut DebuggerProgress {
        self.round.debuggers.entry(self.debugger).or_default()
    }

    /// This debugger's rows, with their indices.
    fn rows(&mut self) -> impl Iterator<Item = (usize, &mut StressInferior)> {
        let debugger = self.debugger;
        self.round
            .rows
            .iter_mut()
            .enumerate()
            .filter(move |(_, row)| row.place.is_some_and(|place| place.0 == debugger))
    }

    fn row_of(&self, inferior: InferiorId) -> Option<usize> {
        self.round.rows_by_place.get(&(self.debugger, inferior)).copied()
    }

    fn row_of_thread(&self, thread: ThreadId) -> Option<usize> {
        self.row_of(self.target.threads.get(thread)?.inferior)
    }
}
