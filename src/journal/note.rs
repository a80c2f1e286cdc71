//! What wavebreak itself learnt, did or said. Recordings store these by name, so they can only be added to.

use serde::{Deserialize, Serialize};

use crate::protocol::{InferiorId, Lane, Locking, NamedLaunch, OsText, ThreadId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// The first entry of a session.
    Opened(SessionInfo),
    /// The last. A recording without it was cut off.
    Closed,
    DebuggerStarted {
        command: String,
        remote: bool,
    },
    /// This debugger is for one process of the job, which the root debugger's program has started.
    Following(super::JobProcess),
    /// This debugger takes the place of a job's root, which has ended.
    RootReplaced,
    /// The panes show this debugger now, at the focus that it has.
    RankSelected,
    /// Moves the focus of a rank that is not shown.
    FocusedAside(Focus),
    RanksChosen(super::RankChoice),
    /// Stands for GDB's announcements of these threads of the first inferior, in a job's rank.
    ThreadsCreated {
        first: ThreadId,
        count: u32,
    },
    ThreadsExited {
        first: ThreadId,
        count: u32,
    },
    /// Set-up is over: commands can be given.
    DebuggerReady,
    DebuggerEnded {
        reason: String,
    },
    /// A line for the console, as the user typed it.
    Typed(String),
    #[serde(rename = "Said")]
    Message(MessageKind, String),
    /// Stays on the screen for as long as the debugger lives.
    #[serde(rename = "Warned")]
    Warning(String),
    Focused(Focus),
    /// The user's own choice of who moves in a step. `None` leaves it to wavebreak.
    Locked(Option<Locking>),
    /// The steps from here on are by instruction, or no longer are.
    StepsInstructions(bool),
    /// GDB's `layout` or `focus` command, which the panes follow.
    Layout(String),
    /// What the Memory pane shows, as `:memory` takes it.
    #[serde(rename = "Examined")]
    MemoryShown(String),
    /// The stops from here on are internal to one operation, such as a step over a barrier, and are not shown.
    #[serde(rename = "Hide")]
    HideStops,
    /// That operation is over. Its last stop is shown, as a stop of this thread if one is named.
    #[serde(rename = "Reveal")]
    ShowStops(Option<ThreadId>),
    /// The source map changed, so files that were missing are looked for again.
    SourcesMoved,
    /// A process starts, and these files have changed since they were read. They are read again when needed.
    SourcesChanged(Vec<OsText>),
    /// All the expressions that the Values pane shows.
    Watches(Vec<String>),
    /// The process is about to end, and never read the errors of these launches.
    UnreadLaunchErrors(InferiorId, Vec<NamedLaunch>),
    /// These waves of a core file have SIGTRAP only because a debugger had stopped them.
    NotFaulted(Vec<ThreadId>),
    /// A second run has stopped this wave at an access with a bad address. It counts as that access's fault.
    FaultAhead(ThreadId),
    /// The architectures among the machine's GPUs that have no precise memory.
    GpusWithoutPreciseMemory(Vec<String>),
    /// The answer to the query of this name, for which no command was sent.
    PythonStacks {
        pid: u32,
        threads: Result<Vec<crate::protocol::PythonThread>, String>,
    },
    /// The program is the Python interpreter, and runs this file.
    MainScript(OsText),
    Searched(super::SearchStep),
    /// The program seemed to hang and was sampled. This follows the `ShowStops` of the last sample.
    Sampled(std::sync::Arc<super::Sampling>),
    #[serde(rename = "Shared")]
    GpuLock(GpuLockStep),
    Stress(super::StressStep),
    Check(super::CheckStep),
    /// Something that this debugger's run cannot observe. The report lists it.
    Unseen(super::Unseen),
    /// The user's text for a breakpoint condition, where GDB was given another.
    ConditionRewritten {
        typed: String,
        sent: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    pub wavebreak: String,
    pub mode: Mode,
    pub program: Option<OsText>,
    /// The kernel's name, release and machine. The debugger and the GPU name themselves later.
    pub system: String,
    /// Seconds since 1970.
    pub started: u64,
    /// Free text on where the recording was made.
    pub remark: Option<String>,
    /// wavebreak itself is one of several ranks, so the others are not its to follow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rank: bool,
}

/// What kind of session it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Debug,
    Triage,
    Stress,
    /// Another tool's MI log.
    Log,
    /// Any that this release has no name for.
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MessageKind {
    #[default]
    Plain,
    Typed,
    /// GDB's log stream and standard error.
    Log,
    /// From wavebreak.
    Notice,
    Error,
}

/// What the panes show, and what console commands apply to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Focus {
    pub inferior: InferiorId,
    pub thread: Option<ThreadId>,
    pub frame: u32,
    /// `None` for a host thread.
    pub lane: Option<Lane>,
}

impl Focus {
    pub fn on_inferior(inferior: InferiorId) -> Self {
        Self { inferior, thread: None, frame: 0, lane: None }
    }

    pub fn context(&self) -> Option<crate::protocol::Context> {
        Some(crate::protocol::Context { thread: self.thread?, frame: self.frame, lane: self.lane })
    }
}

/// A step in sharing the GPU with other jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum GpuLockStep {
    Waiting { file: String },
    Locked { file: String },
    Recovering { command: String },
    Recovered { exit_code: Option<i32>, output: String },
}
