//! What is known, as a fold over the journal. It reads no clock or file, and draws nothing.

mod announced_threads;
mod answer_cache;
mod answers;
mod async_records;
mod breakpoints;
mod checkpoints;
mod checks;
mod console;
mod gpu_lock;
mod hidden_faults;
mod inferior;
mod job;
mod joint_stop;
mod lookup;
mod output_labels;
mod pending_queries;
mod ranks;
mod receive;
mod scrollback;
mod search;
mod source;
mod stop_hiding;
mod stop_index;
pub mod stress;
mod target;
#[cfg(test)]
mod tests;
mod threads;
mod unreported_faults;
mod unseen;
mod user_callers;
mod wave_groups;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;

pub use checkpoints::Checkpoints;
pub use gpu_lock::{GpuLockState, LockReport, RecoveryReport, is_out_of_resources, says_out_of_resources};
pub use inferior::{ExitStatus, Inferior};
pub use lookup::{Lookup, Want};
pub use pending_queries::Answered;
pub use ranks::{Rank, RankName, RankState};
pub use scrollback::{Line, Scrollback, TextStyle};
pub use search::Search;
pub use source::SourceText;
pub use stop_index::{RecordedStop, StopIndex};
pub use target::{DebuggerStatus, ProcessOrigin, Target};
pub use threads::{Fault, Thread, Workgroup};
pub use unseen::is_gpu_runtime;
pub use wave_groups::{DispatchKey, WaveClass, WaveEntry, WaveGroups};

use crate::journal::{DebuggerId, Entry, Event, MessageKind, Mode, Note, RankChoice, SessionInfo};
use crate::protocol::OsText;

const MI_LOG_LINES: usize = 2000;
const MI_LOG_WIDTH: usize = 500;
/// More debuggers than any stress run uses. A damaged recording must not allocate at will.
pub const MAX_DEBUGGERS: usize = 8192;

/// Cloning is cheap, and a clone shares what neither side changes: replay keeps clones as checkpoints.
#[derive(Clone, Default)]
pub struct Session {
    pub info: SessionInfo,
    /// The time of the latest entry.
    pub now: Duration,
    pub closed: bool,
    targets: Vec<Arc<Target>>,
    /// The debugger that the panes show.
    pub current: DebuggerId,
    job: job::Job,
    pub rank_choice: RankChoice,
    joint_stop: joint_stop::JointStop,
    pub console: Scrollback,
    /// The latest MI lines, each cut short.
    pub mi_log: VecDeque<MiLine>,
    sources: source::Sources,
    /// How many stops were shown, and how often the program then moved on. Debuggers that stop together count once.
    pub stops: usize,
    /// Here each of them counts.
    pub debugger_stops: usize,
    pub resumes: usize,
    /// The last thing that wavebreak said, and how many it has.
    pub last_message: Option<(MessageKind, Arc<str>)>,
    pub message_count: usize,
    /// The count of departures when it was said: it is no news once the program has moved on.
    pub last_message_at_resume: usize,
    /// The last `layout` command, and how many there were.
    pub layout: (usize, String),
    /// The console's line of the last command that the user gave, and the counts of stops and resumes then.
    command: Option<(usize, (usize, usize))>,
    pub watches: Vec<String>,
    /// What the Memory pane was last asked to show.
    pub examined: Option<String>,
    pub shared: GpuLockState,
    pub stress: Option<Arc<stress::Stress>>,
    revision: Arc<Revision>,
}

/// Identifies one state of a session by its address: weak references to it are cut off by the next entry.
#[derive(Clone, Default)]
pub struct Revision;

#[derive(Clone)]
pub struct MiLine {
    pub at: Duration,
    pub sent: bool,
    pub text: Arc<str>,
}

impl Session {
    /// The only way in which a session changes. Yields the answer, if the entry completes one.
    pub fn apply(&mut self, entry: &Entry) -> Option<Answered> {
        let index = usize::from(entry.debugger.0);
        if index >= MAX_DEBUGGERS {
            return None;
        }
        if self.targets.len() <= index {
            self.targets.resize_with(index + 1, Arc::default);
        }
        Arc::make_mut(&mut self.revision);
        self.now = entry.at;
        self.log_traffic(entry);
        let target = Arc::make_mut(&mut self.targets[index]);
        let (stops, resumes, had_process) = (target.stops, target.resumes, target.has_process());
        let (is_followed, printed) = (target.process.is_some(), target.printed_lines());
        self.console.set_debugger(is_followed.then_some(entry.debugger));
        let answered = target.apply(entry, &mut self.console);
        let (stops, resumes, has_process) = (target.stops - stops, target.resumes - resumes, target.has_process());
        if has_process && !had_process && !is_followed {
            self.job = job::Job::started_by(entry.debugger);
            self.select_root_after_job();
        }
        if resumes > 0 {
            self.count_resumes(entry.debugger, resumes);
        }
        if stops > 0 {
            self.count_stops(entry.debugger, stops);
            self.show_why_resume_failed(entry.debugger);
        }
        if had_process && !has_process && self.is_job() && self.current == entry.debugger {
            self.select_another_rank();
        }
        match &entry.event {
            Event::Source(source) => self.sources.insert(self.targets[index].host(), source),
            Event::Note(note) => self.apply_note(entry.debugger, note),
            Event::Output(..) if is_followed => self.pass_output_to_root(entry.debugger, printed),
            Event::Received(line) if is_followed && (answered.is_some() || line.starts_with(b"=breakpoint")) => {
                self.tell_root_of_placed_breakpoints(entry.debugger)
            }
            _ => {}
        }
        if let Some(stress) = &mut self.stress {
            Arc::make_mut(stress).apply(entry, &self.targets[index]);
        }
        answered
    }

    /// A debugger that has not started yet knows nothing.
    pub fn target(&self, debugger: DebuggerId) -> &Target {
        static UNSTARTED: std::sync::LazyLock<Target> = std::sync::LazyLock::new(Target::default);
        self.targets.get(usize::from(debugger.0)).map_or(&UNSTARTED, |target| target)
    }

    /// The threads that have an entry, which are most of a session's memory.
    pub fn tracked_threads(&self) -> usize {
        self.targets.iter().map(|target| target.threads.tracked()).sum()
    }

    pub fn revision(&self) -> &Arc<Revision> {
        &self.revision
    }

    pub fn current_target(&self) -> &Target {
        self.target(self.current)
    }

    /// Known from the first entry, before [`Self::stress`] holds anything.
    pub fn is_stress(&self) -> bool {
        self.info.mode == Mode::Stress
    }

    /// The files whose text is held, in order.
    pub fn source_files(&self) -> Vec<OsText> {
        self.sources.files()
    }

    fn root_mut(&mut self) -> Option<&mut Target> {
        let root = usize::from(self.root().0);
        self.targets.get_mut(root).map(Arc::make_mut)
    }

    fn apply_note(&mut self, debugger: DebuggerId, note: &Note) {
        match note {
            Note::Opened(about) => self.info = about.clone(),
            Note::Closed => self.closed = true,
            Note::Following(_) => self.job.add(debugger),
            Note::Focused(_) | Note::RankSelected => self.current = debugger,
            Note::RanksChosen(choice) => self.rank_choice = choice.clone(),
            Note::DebuggerStarted { .. } if self.current_target().has_ended() && !self.is_job() => {
                self.replace_root(debugger)
            }
            Note::RootReplaced => self.replace_root(debugger),
            Note::Message(message_kind, text) => self.say(debugger, *message_kind, text),
            Note::Typed(_) => self.begin_reply(debugger),
            Note::MemoryShown(request) => self.examined = Some(request.clone()),
            Note::Layout(layout) => self.layout = (self.layout.0 + 1, layout.clone()),
            Note::Stress(_) => _ = self.stress.get_or_insert_default(),
            Note::GpuLock(step) => self.shared.apply(step, self.now),
            Note::Watches(watches) => self.watches = watches.clone(),
            Note::SourcesChanged(files) => self.sources.forget(files),
            Note::SourcesMoved => self.sources.forget_missing(),
            _ => {}
        }
        self.note_for_joint_stop(debugger, note);
    }

    fn replace_root(&mut self, debugger: DebuggerId) {
        (self.job, self.joint_stop) = (job::Job::started_by(debugger), Default::default());
        // The last stop of the debugger that ended is over now.
        (self.current, self.resumes) = (debugger, self.resumes + 1);
    }

    fn log_traffic(&mut self, entry: &Entry) {
        let mut log = |sent, line: &[u8]| {
            if self.mi_log.len() == MI_LOG_LINES {
                self.mi_log.pop_front();
            }
            let text = match line.split_at_checked(MI_LOG_WIDTH) {
                Some((start, _)) => format!("{}… ({} bytes)", start.as_bstr(), line.len()).into(),
                None => line.to_str_lossy().into(),
            };
            self.mi_log.push_back(MiLine { at: entry.at, sent, text });
        };
        match &entry.event {
            Event::Received(line) if !line.starts_with(b"(gdb)") => log(false, line),
            Event::Sent(sent) => (0..).zip(&sent.commands).for_each(|(index, command)| {
                log(true, format!("{}{command}", sent.token.wrapping_add(index)).as_bytes())
            }),
            _ => {}
        }
    }
}
