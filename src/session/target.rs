//! All that is known of one debugger: its inferiors, threads, breakpoints and answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::answer_cache::{AnswerCache, CachedAnswer};
use super::pending_queries::{Answered, LazyAnswer, PendingQueries, lazy};
use super::stop_hiding::StopHiding;
use super::threads::Threads;
use super::{Inferior, Scrollback, Thread};
use crate::journal::{Entry, Event, Focus, JobProcess, MessageKind, Note, Sampling};
use crate::protocol::*;

#[derive(Clone)]
pub struct Target {
    pub status: DebuggerStatus,
    /// The debugger's command line.
    pub command: String,
    pub remote: bool,
    pub info: DebuggerInfo,
    pub non_stop: bool,
    pub lacks_python: bool,
    /// Only in recordings of 0.1.0, which tracked them with breakpoints.
    pub tracks_allocations: bool,
    pub origin: ProcessOrigin,
    /// Which of a job's processes this debugger is for. The root has none.
    pub process: Option<Arc<JobProcess>>,
    /// Whether the latest run has started a child that this debugger let go.
    pub has_forked: bool,
    pub inferiors: BTreeMap<InferiorId, Arc<Inferior>>,
    pub threads: Threads,
    pub breakpoints: BTreeMap<BreakpointId, Arc<Breakpoint>>,
    /// Where `main` is, to show before the program runs.
    pub main_source: Option<SourceLine>,
    pub focus: Focus,
    /// The latest stop that was shown, until the program moves on from it.
    pub stop: Option<Stop>,
    pub stops: usize,
    pub resumes: usize,
    /// When the program was last set going.
    pub resumed_at: Duration,
    pub warnings: Vec<Warning>,
    pub checks: super::checks::Checks,
    /// Known once precise memory has been wanted.
    pub gpus_without_precise_memory: Option<Vec<String>>,
    /// The latest `:find`, which may be out of date.
    pub search: Option<Arc<super::Search>>,
    /// What `scheduler-locking` is in GDB, and what the user chose, if anything.
    pub locking: Locking,
    pub chosen_locking: Option<Locking>,
    /// Whether the program was last moved by instructions.
    pub steps_instructions: bool,
    /// Whether GDB's own selection is the focus.
    pub selection_is_focus: bool,
    /// Every stop, hidden ones too: how many, and the latest.
    pub raw_stops: usize,
    pub raw_stop: Option<Stop>,
    /// GDB's message for the latest command that failed.
    pub last_error: Option<Arc<str>>,
    pub(super) hiding: StopHiding,
    pub(super) internal_breakpoints: BTreeSet<BreakpointId>,
    pub(super) breakpoint_history: super::breakpoints::BreakpointHistory,
    pub(super) noted_unseen: Vec<crate::journal::Unseen>,
    pub(super) pending: PendingQueries,
    pub(super) answers: AnswerCache,
    pub(super) ticks: EventTicks,
    pub(super) expected: ExpectedRecords,
    /// A hang's samples, and the count of resumes when they were taken.
    sampled: Option<(Arc<Sampling>, usize)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum DebuggerStatus {
    #[default]
    Starting,
    Ready,
    Ended(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ProcessOrigin {
    #[default]
    Launched,
    Attached,
    Core,
}

/// `now` ticks with each entry. The others hold the tick of the latest event of their kind.
#[derive(Clone, Copy, Default)]
pub(super) struct EventTicks {
    pub now: u64,
    pub resume: u64,
    pub write: u64,
    pub threads: u64,
    pub code: u64,
    pub run: u64,
}

/// What one record tells about another that is still to come.
#[derive(Clone, Default)]
pub(super) struct ExpectedRecords {
    pub fault_is_imprecise: bool,
    /// The thread that was last told to step, and the wave whose end was the last stop.
    pub stepping: Option<ThreadId>,
    pub ended_wave: Option<ThreadId>,
    /// ROCgdb may follow that wave's end with a bare `*stopped`.
    pub bare_stop: bool,
    /// GDB has answered `^running`, and has not said yet what runs.
    pub running: bool,
    /// A stepped wave that ended while others ran. GDB may have stopped them without a word.
    pub lost_step: Option<Thread>,
    /// A thread that is found now runs too.
    pub all_are_running: bool,
    pub last_ended: Option<InferiorId>,
    pub core_signal: Option<Signal>,
    /// The next list moves the focus to the odd wave.
    pub seek_odd_wave: bool,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            status: DebuggerStatus::default(),
            command: String::new(),
            remote: false,
            info: DebuggerInfo::default(),
            non_stop: false,
            lacks_python: false,
            tracks_allocations: false,
            origin: ProcessOrigin::default(),
            process: None,
            has_forked: false,
            inferiors: BTreeMap::new(),
            threads: Threads::default(),
            breakpoints: BTreeMap::new(),
            main_source: None,
            focus: Focus::on_inferior(InferiorId::FIRST),
            stop: None,
            stops: 0,
            resumes: 0,
            resumed_at: Duration::ZERO,
            warnings: Vec::new(),
            checks: Default::default(),
            gpus_without_precise_memory: None,
            search: None,
            locking: Locking::Off,
            chosen_locking: None,
            steps_instructions: false,
            selection_is_focus: true,
            raw_stops: 0,
            raw_stop: None,
            last_error: None,
            hiding: StopHiding::default(),
            internal_breakpoints: BTreeSet::new(),
            breakpoint_history: Default::default(),
            noted_unseen: Vec::new(),
            pending: PendingQueries::default(),
            answers: AnswerCache::default(),
            ticks: EventTicks::default(),
            expected: ExpectedRecords::default(),
            sampled: None,
        }
    }
}

impl Target {
    pub fn capabilities(&self) -> &Capabilities {
        &self.info.can
    }

    /// Counts its entries.
    pub fn version(&self) -> u64 {
        self.ticks.now
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, DebuggerStatus::Ended(_))
    }

    /// Whether any thread runs, or stops are being hidden.
    pub fn is_running(&self) -> bool {
        !self.has_ended() && (self.threads.running() > 0 || self.hides_stops() || self.checks.is_resuming())
    }

    /// Whether a resume was sent, and the threads do not show it yet.
    pub fn is_resuming(&self) -> bool {
        self.expected.running || self.pending.awaits(|query| matches!(query, AnyQuery::Resume(_)))
    }

    /// A signal or a watchpoint that has stopped a thread while stops are hidden.
    pub fn hidden_event(&self) -> Option<&Stop> {
        self.hiding.event()
    }

    pub fn hides_stops(&self) -> bool {
        self.hiding.is_on()
    }

    /// A hang's samples, for as long as the program is where the last one left it.
    pub fn sampling(&self) -> Option<&Arc<Sampling>> {
        self.sampled
            .as_ref()
            .filter(|(_, earlier_resumes)| *earlier_resumes == self.resumes)
            .map(|(sampling, _)| sampling)
    }

    pub fn has_process(&self) -> bool {
        self.inferiors.values().any(|inferior| inferior.is_live)
    }

    pub fn inferior(&self, id: InferiorId) -> Option<&Inferior> {
        self.inferiors.get(&id).map(|inferior| &**inferior)
    }

    pub fn focused_thread(&self) -> Option<&Thread> {
        self.threads.get(self.focus.thread?)
    }

    /// The focus for a thread's innermost frame, or for the program's own if the wave merely happens to be in library
    /// code. A wave keeps the lane that is in focus now.
    pub fn focus_on(&self, thread: &Thread) -> Focus {
        let lane = thread.is_wave().then(|| self.focus.lane.unwrap_or(0));
        let caller = self.threads.user_callers.of(thread).filter(|_| thread.stop.is_none() && thread.fault.is_none());
        Focus { inferior: thread.inferior, thread: Some(thread.id), frame: caller.map_or(0, |it| it.level), lane }
    }

    /// The debugger's name as a prompt shows it.
    pub fn name(&self) -> &'static str {
        if self.capabilities().lanes { "rocgdb" } else { "gdb" }
    }

    /// The oldest command that GDB has not answered, and when it was sent.
    pub fn unanswered(&self) -> Option<(&str, Duration)> {
        self.pending.oldest().map(|(command, since)| (without_wrapping(command), since))
    }

    /// Whether the oldest unanswered command is the one that lists threads and waves.
    pub fn is_listing_threads(&self) -> bool {
        matches!(self.pending.oldest_query(), Some(AnyQuery::ListThreads(_)))
    }

    /// Whether no command is under way that is about to move or end the program.
    pub fn is_settled(&self) -> bool {
        !self.pending.awaits_command()
    }

    /// Whether GDB has answered all that could take time. The setting that ends a step is not worth a round trip.
    pub fn is_quiet(&self) -> bool {
        !self.pending.awaits(|query| !matches!(query, AnyQuery::RestoreLaneDivergence(_)))
    }

    pub fn list_threads(&self) -> ListThreads {
        ListThreads { frame_arguments: self.info.frame_arguments.clone() }
    }

    /// The answer to a query, if it still holds.
    pub fn fresh(&self, query: &AnyQuery) -> Option<&Fact<AnyAnswer>> {
        self.answers
            .get(query)
            .filter(|stamped| is_fresh(&self.ticks, &self.threads, query, stamped))
            .map(|stamped| &**stamped.answer)
    }

    pub(super) fn apply(&mut self, entry: &Entry, console: &mut Scrollback) -> Option<Answered> {
        self.ticks.now += 1;
        let earlier_resumes = self.resumes;
        let mut answered = None;
        match &entry.event {
            Event::Sent(sent) => self.sent(sent, entry.at),
            Event::Received(line) => answered = self.receive(line, console),
            Event::Stderr(bytes) => console.write(MessageKind::Log, bytes),
            Event::Output(inferior, bytes) => self.inferior_mut(*inferior).output.write(MessageKind::Plain, bytes),
            Event::Note(Note::Check(step)) => self.follow_check(step, entry.at, console),
            Event::Note(note) => self.apply_note(note, console),
            Event::Source(_) => {}
        }
        if self.resumes > earlier_resumes {
            self.resumed_at = entry.at;
        }
        answered
    }

    pub(super) fn inferior_mut(&mut self, id: InferiorId) -> &mut Inferior {
        Arc::make_mut(self.inferiors.entry(id).or_default())
    }

    pub(super) fn warn(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) && self.warnings.len() < 8 {
            self.warnings.push(warning);
        }
    }

    pub(super) fn keep(&mut self, query: AnyQuery, answer: LazyAnswer, clock: u64) {
        self.answers.insert(query, answer, clock, self.stops);
        if self.answers.needs_sweeping() {
            // A step outdates what the panes show, but they still compare with it.
            let is_recent = |stamped: &CachedAnswer| stamped.stop + 1 >= self.stops;
            self.answers
                .sweep(|query, stamped| is_recent(stamped) || is_fresh(&self.ticks, &self.threads, query, stamped));
        }
    }

    fn apply_note(&mut self, note: &Note, console: &mut Scrollback) {
        match note {
            Note::DebuggerStarted { command, remote } => (self.command, self.remote) = (command.clone(), *remote),
            Note::Following(process) => self.process = Some(Arc::new(process.clone())),
            Note::DebuggerReady if !self.has_ended() => self.status = DebuggerStatus::Ready,
            Note::DebuggerEnded { reason } if !self.has_ended() => {
                self.status = DebuggerStatus::Ended(reason.clone());
                self.hiding = StopHiding::default();
                self.pending = PendingQueries::default();
            }
            Note::Typed(line) => console.push_lines(MessageKind::Typed, &format!("({}) {line}", self.name())),
            Note::Warning(warning) => self.warn(Warning::Other(warning.clone())),
            Note::Focused(focus) | Note::FocusedAside(focus) => {
                self.selection_is_focus &= self.focus == *focus;
                self.focus = *focus;
                self.expected.seek_odd_wave = false;
            }
            Note::StepsInstructions(steps) => self.steps_instructions = *steps,
            &Note::ThreadsCreated { first, count } => {
                self.threads.announce(first.0..first.0.saturating_add(count));
                self.ticks.threads = self.ticks.now;
            }
            &Note::ThreadsExited { first, count } => {
                let tracked = self.threads.forget_announced(first.0..first.0.saturating_add(count));
                tracked.into_iter().for_each(|thread| self.thread_exited(thread));
                self.ticks.threads = self.ticks.now;
            }
            Note::Locked(locking) => self.chosen_locking = *locking,
            Note::Unseen(unseen) => self.note_unseen(unseen),
            Note::ConditionRewritten { typed, sent } => self.breakpoint_history.rewritten(typed, sent),
            Note::UnreadLaunchErrors(inferior, launches) => {
                self.inferior_mut(*inferior).unread_failures = launches.clone()
            }
            Note::NotFaulted(waves) => {
                waves.iter().for_each(|&wave| self.threads.update(wave, |thread| thread.fault = None))
            }
            Note::FaultAhead(thread) => self.fault_ahead(*thread),
            Note::GpusWithoutPreciseMemory(names) => self.gpus_without_precise_memory = Some(names.clone()),
            Note::PythonStacks { pid, threads } => {
                let answer = threads.clone().map(|threads| Arc::new(threads) as AnyAnswer);
                self.keep(
                    PythonStacks { pid: *pid }.into(),
                    lazy(|| answer.map_err(Unavailable::because)),
                    self.ticks.now,
                )
            }
            Note::MainScript(file) => self.main_source = Some(SourceLine { file: file.clone(), line: 1 }),
            Note::Searched(step) => self.follow_search(step),
            Note::HideStops => {
                self.hiding.begin(self.raw_stops);
                self.resumes += 1;
            }
            Note::Sampled(sampling) => self.sampled = Some((sampling.clone(), self.resumes)),
            Note::ShowStops(thread) => self.show_hidden_stop(*thread, console),
            _ => {}
        }
    }
}

fn is_fresh(clock: &EventTicks, threads: &Threads, query: &AnyQuery, stamped: &CachedAnswer) -> bool {
    let outdated = match query.scope() {
        Scope::Once | Scope::Write => return false,
        Scope::Thread(thread) => threads.get(thread).map_or(u64::MAX, |thread| thread.moved_at).max(clock.write),
        Scope::Stop(_) => clock.resume.max(clock.write).max(clock.run),
        Scope::ThreadList => clock.threads.max(clock.run),
        Scope::Process => clock.code.max(clock.write).max(clock.run),
        Scope::Run => clock.run,
    };
    // A refusal may only mean that something was running.
    stamped.clock >= outdated && (stamped.clock >= clock.resume || stamped.answer.is_ok())
}
