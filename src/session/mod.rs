//! What is known, as a fold over the journal. It reads no clock or file, and draws nothing.

mod answer_cache;
mod answers;
mod async_records;
mod breakpoints;
mod checks;
mod gpu_lock;
mod hidden_faults;
mod inferior;
mod job;
mod lookup;
mod pending_queries;
mod scrollback;
mod search;
mod source;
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
use rustc_hash::FxHashMap;

pub use gpu_lock::{GpuLockState, LockReport, RecoveryReport, is_out_of_resources, says_out_of_resources};
pub use inferior::{ExitStatus, Inferior};
pub use lookup::{Lookup, Want};
pub use pending_queries::Answered;
pub use scrollback::{Line, Scrollback, TextStyle};
pub use search::Search;
pub use source::SourceText;
pub use target::{DebuggerStatus, ProcessOrigin, Target};
pub use threads::{Fault, Thread, Workgroup};
pub use unseen::is_gpu_runtime;
pub use wave_groups::{DispatchKey, WaveClass, WaveEntry, WaveGroups};

use crate::journal::{DebuggerId, Entry, Event, MessageKind, Mode, Note, SessionInfo};
use crate::protocol::{OsText, Stop, StopReason};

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
    pub console: Scrollback,
    /// The latest MI lines, each cut short.
    pub mi_log: VecDeque<MiLine>,
    sources: FxHashMap<OsText, Result<Arc<SourceText>, Arc<str>>>,
    /// What a live session shows in their place, from an edit until the next run.
    edited_sources: FxHashMap<OsText, Result<Arc<SourceText>, Arc<str>>>,
    /// How many stops were shown, and how often the program then moved on.
    pub stops: usize,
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
        let (stops, earlier_resumes) = (target.stops, target.resumes);
        let had_process = target.has_process();
        let answered = target.apply(entry, &mut self.console);
        if !had_process && target.process.is_none() && target.has_process() {
            self.job = job::Job::started_by(entry.debugger);
        }
        self.stops += target.stops - stops;
        self.resumes += target.resumes - earlier_resumes;
        // A resume that fails late is an error too.
        let is_failed =
            |stop: &Stop| matches!(&stop.reason, StopReason::Other(why) if target.last_error.as_deref() == Some(why));
        if target.stops > stops && target.stop.as_ref().is_some_and(is_failed) {
            self.reply_with_warnings();
        }
        match &entry.event {
            Event::Source(source) => {
                let text =
                    source.text.as_ref().map(|text| Arc::new(SourceText::new(text.clone(), source.newer_than_program)));
                let sources = if source.edited { &mut self.edited_sources } else { &mut self.sources };
                sources.insert(source.file.clone(), text.map_err(|reason| reason.as_str().into()));
            }
            Event::Note(note) => self.apply_note(entry.debugger, note),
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

    /// The numbers of the console's lines that the user has yet to read: a command with its reply, unless the program
    /// has moved since, or before any command all that GDB and its launcher have said.
    pub fn reply(&self) -> Option<std::ops::Range<usize>> {
        let (start, then) = self.command.unwrap_or_default();
        let (lines, echo) = (start..self.console.line_count(), usize::from(self.has_had_command()));
        (then == (self.stops, self.resumes) && lines.len() > echo).then_some(lines)
    }

    pub fn has_had_command(&self) -> bool {
        self.command.is_some()
    }

    /// The files whose text is held, in order.
    pub fn source_files(&self) -> Vec<OsText> {
        itertools::sorted(self.sources.iter().filter(|(_, text)| text.is_ok()).map(|(file, _)| file.clone())).collect()
    }

    fn apply_note(&mut self, debugger: DebuggerId, note: &Note) {
        match note {
            Note::Opened(about) => self.info = about.clone(),
            Note::Closed => self.closed = true,
            Note::Following(_) => self.job.add(debugger),
            Note::Focused(_) => self.current = debugger,
            Note::DebuggerStarted { .. } if matches!(self.current_target().status, DebuggerStatus::Ended(_)) => {
                // The last stop of the debugger that ended is over now.
                (self.current, self.resumes) = (debugger, self.resumes + 1);
            }
            Note::Message(message_kind, text) => {
                self.console.push_lines(*message_kind, text);
                self.last_message = Some((*message_kind, text.as_str().into()));
                (self.message_count, self.last_message_at_resume) = (self.message_count + 1, self.resumes);
                let has_warnings = self.console.warnings().any(|line| line.message_kind == MessageKind::Log);
                if *message_kind == MessageKind::Error && has_warnings && self.reply().is_none() {
                    self.reply_with_warnings();
                }
            }
            Note::Typed(_) => {
                let line = self.console.line_count().saturating_sub(1);
                self.command = Some((line, (self.stops, self.resumes)));
            }
            Note::MemoryShown(request) => self.examined = Some(request.clone()),
            Note::Layout(layout) => self.layout = (self.layout.0 + 1, layout.clone()),
            Note::Stress(_) => _ = self.stress.get_or_insert_default(),
            Note::GpuLock(step) => self.shared.apply(step, self.now),
            Note::Watches(watches) => self.watches = watches.clone(),
            Note::SourcesChanged(files) => {
                self.sources.retain(|file, _| !files.contains(file));
                self.edited_sources.clear();
            }
            Note::SourcesMoved => self.sources.retain(|_, text| text.is_ok()),
            _ => {}
        }
    }

    /// GDB gives the cause of an error in the warnings before it, so those must be seen as a command's reply is.
    fn reply_with_warnings(&mut self) {
        let line = self.console.line_count().saturating_sub(self.console.warnings().count() + 1);
        self.command = Some((line, (self.stops, self.resumes)));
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
