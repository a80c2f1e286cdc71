//! What the checks of one debugger have covered and found, and whether one is at work.
//!
//! A stop of the probe is never shown. Stops are hidden from there until a [`CheckStep`] says how the work has ended.

use std::sync::Arc;
use std::time::Duration;

use super::{Fault, Scrollback, Target, Thread};
use crate::journal::{CheckProgress, CheckSettings, CheckStep, Finding, KernelCoverage};
use crate::protocol::*;

#[derive(Clone, Default)]
pub struct Checks {
    pub settings: Arc<CheckSettings>,
    /// The rest is about the latest process. This is `None` until the probe has first stopped it.
    pub counts: Option<CheckCounts>,
    pub coverage: Arc<Vec<KernelCoverage>>,
    /// The latest, and when the work that it belongs to began.
    pub progress: Option<(CheckProgress, Duration)>,
    /// The user's step of a host thread, while it is under way, and the frame that it began in.
    pub host_step: Option<(Resume, Arc<Frame>)>,
    /// GDB's text about a stop waits for the stop itself, which may be the probe's.
    pub(super) text_of_stop: Option<Vec<u8>>,
    finding: Option<Arc<Finding>>,
    phase: Phase,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Working,
    /// The command to go on is under way.
    Resuming,
}

/// Stands in a [`Fault`] that is a finding, in place of a signal's meaning.
const NO_SIGNAL: &str = "check";

impl Checks {
    pub(super) fn is_resuming(&self) -> bool {
        self.phase == Phase::Resuming
    }

    /// The program has run or stopped.
    pub(super) fn moved(&mut self) {
        if self.is_resuming() {
            self.phase = Phase::Idle;
        }
    }

    pub(super) fn forget_process(&mut self) {
        *self = Self { settings: self.settings.clone(), ..Self::default() };
    }
}

impl Fault {
    pub fn is_finding(&self) -> bool {
        self.signal.meaning == NO_SIGNAL
    }
}

impl Target {
    /// Whether the probe has stopped the program, and a check has not finished with it.
    pub fn is_checking(&self) -> bool {
        self.checks.phase == Phase::Working && !self.has_ended()
    }

    /// The finding that a thread stands at, and that thread.
    pub fn finding(&self) -> Option<(&Arc<Finding>, &Thread)> {
        let finding = self.checks.finding.as_ref()?;
        let thread = self.threads.get(finding.thread)?;
        thread.fault.as_ref()?.is_finding().then_some((finding, thread))
    }

    pub fn finding_of(&self, thread: &Thread) -> Option<&Arc<Finding>> {
        self.finding().filter(|(_, own)| own.id == thread.id).map(|(finding, _)| finding)
    }

    pub(super) fn begin_check(&mut self) {
        self.hiding.begin(self.raw_stops);
        (self.checks.phase, self.checks.progress) = (Phase::Working, None);
    }

    pub(super) fn follow_resume(&mut self, resume: &Resume) {
        if self.checks.phase == Phase::Idle {
            let is_step = !matches!(resume.resume_kind, ResumeKind::Continue | ResumeKind::ContinueAll);
            let thread = self.threads.get(resume.context.thread).filter(|thread| is_step && !thread.is_wave());
            self.checks.host_step = thread.and_then(|thread| Some((resume.clone(), thread.frame.clone()?)));
        }
    }

    pub(super) fn follow_check(&mut self, step: &CheckStep, now: Duration, console: &mut Scrollback) {
        let checks = &mut self.checks;
        match step {
            CheckStep::Asked(settings) => checks.settings = settings.clone(),
            CheckStep::Counted(counts) => checks.counts = Some(*counts),
            CheckStep::Covered(coverage) => Arc::make_mut(&mut checks.coverage).push(coverage.clone()),
            CheckStep::Progress(progress) => {
                checks.progress = Some((progress.clone(), checks.progress.as_ref().map_or(now, |(_, began)| *began)))
            }
            CheckStep::Resuming => {
                checks.phase = Phase::Resuming;
                self.hiding.end();
                self.hiding.forget_event_of(None);
            }
            CheckStep::Stopped => self.leave_stopped(console),
            CheckStep::Found(finding) => self.show_finding(finding),
        }
    }

    fn end_check(&mut self) {
        (self.checks.phase, self.checks.progress) = (Phase::Idle, None);
        self.hiding.end();
        // Whoever waits for the program's next stop must look again.
        self.raw_stops += 1;
    }

    fn leave_stopped(&mut self, console: &mut Scrollback) {
        self.end_check();
        if self.hiding.event().is_some_and(|stop| self.is_check_watchpoint(stop)) {
            self.hiding.forget_event_of(None);
        }
        let Some(mut stop) = self.hiding.take_event().or_else(|| self.raw_stop.clone()) else { return };
        let is_on_host = stop.frame.as_ref().is_some_and(|frame| !frame.on_gpu());
        if is_on_host && matches!(stop.reason, StopReason::Finished { .. } | StopReason::Other(_)) {
            // The check has completed the user's step.
            stop.reason = StopReason::Stepped;
        }
        let is_ours = match &stop.reason {
            StopReason::Breakpoint(id) => !self.breakpoints.contains_key(id),
            StopReason::Stepped => !is_on_host,
            StopReason::Check | StopReason::WaveEnded(_) | StopReason::Other(_) => true,
            _ => self.is_check_watchpoint(&stop),
        };
        if is_ours {
            stop.reason = StopReason::Signal(Signal { name: "0".into(), meaning: "Interrupt".into() });
        } else if stop.reason != StopReason::Stepped {
            console.write(crate::journal::MessageKind::Plain, &self.hiding.take_text());
        }
        self.raw_stop = Some(stop.clone());
        self.show_stop(stop);
        self.selection_is_focus = false;
    }

    /// The user's own are switched off while a check has one.
    fn is_check_watchpoint(&self, stop: &Stop) -> bool {
        let StopReason::Watchpoint { expression, .. } = &stop.reason else { return false };
        expression.starts_with("*(unsigned ") && !self.breakpoints.values().any(|it| it.requested == *expression)
    }

    fn show_finding(&mut self, finding: &Arc<Finding>) {
        self.end_check();
        self.checks.finding = Some(finding.clone());
        self.hiding.forget_event_of(None);
        let signal = Signal { name: finding.kind.name().into(), meaning: NO_SIGNAL.into() };
        let fault = Arc::new(Fault { signal, imprecise: false, reported: true, is_ahead: false });
        self.threads.update(finding.thread, |thread| thread.fault = Some(fault));
        self.show_stop(Stop {
            thread: Some(finding.thread),
            lane: finding.site.as_ref().and_then(|site| site.lanes.first()),
            frame: self.threads.get(finding.thread).and_then(|thread| thread.frame.clone()),
            ..Stop::without_thread(StopReason::Finding)
        });
        self.selection_is_focus = false;
    }
}
