//! Questions that set threads going and stop them.

use crate::protocol::*;

queries! {
    /// Whether a function that GDB called in the program has yet to return.
    pub struct HasUnfinishedCalls;

    /// Discards this frame and those inside it. The frame of a call by GDB gives the thread its registers back.
    pub struct PopFrames {
        pub thread: ThreadId,
        pub frame: u32,
    }

    pub struct Run {
        pub inferior: InferiorId,
        /// Stop at `main`.
        pub start: bool,
    }

    /// Always names a thread: `--thread-group` or `--all` can resume the wrong inferiors once one has exited.
    pub struct Resume {
        pub context: Context,
        #[serde(rename = "motion")]
        pub resume_kind: ResumeKind,
    }

    #[derive(Copy)]
    pub enum ResumeKind {
        Continue,
        /// Every stopped thread of every inferior, in non-stop mode.
        ContinueAll,
        Next,
        Step,
        NextInstruction,
        StepInstruction,
        Finish,
        Until,
    }

    /// `-exec-interrupt --all` crashes GDB 13 to 18 once an inferior has exited, so there is no such form.
    pub enum Interrupt {
        Inferior(InferiorId),
        Thread(ThreadId),
    }

    pub struct SetLocking(pub Locking);

    /// GDB's `scheduler-locking`.
    #[derive(Copy, Default)]
    pub enum Locking {
        #[default]
        Off,
        Step,
        On,
    }

    /// ROCgdb steps on for as long as the current lane is inactive, even in `stepi`. Answers whether that was on.
    pub struct SuspendLaneDivergence;

    pub struct RestoreLaneDivergence;

    /// Gives a thread a signal when it is next resumed.
    pub struct QueueSignal {
        pub thread: ThreadId,
        pub signal: String,
    }

    /// Makes `step` pass over the functions of HIP's and the system's headers.
    pub struct SkipHeaders;

    /// Resumes the HIP runtime's own threads, unless every wave has stopped meanwhile. It needs Python.
    pub struct ResumeRuntimeThreads;

    /// Signals a process on GDB's machine.
    pub struct SendSignal {
        pub pid: u32,
        pub signal: String,
    }
}

impl Query for HasUnfinishedCalls {
    type Answer = bool;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", "maintenance print dummy-frames")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        Ok(nth(replies, 0)?.text().contains("id="))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for PopFrames {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-exec-return --thread {} --frame {}", self.thread, self.frame)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn scope(&self) -> Scope {
        Scope::Write
    }
}

impl Query for Run {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-exec-run {}{}", self.inferior.option(), if self.start { " --start" } else { "" })]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Resume {
    pub fn continuing(thread: ThreadId) -> Self {
        Self { context: Context::of(thread), resume_kind: ResumeKind::Continue }
    }
}

impl Query for Resume {
    type Answer = ();

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        let Context { thread, lane, .. } = self.context;
        let options = format!("--thread {thread}{}", lane_option(lane, can));
        match self.resume_kind {
            ResumeKind::Continue => vec![format!("-exec-continue {options}")],
            // With a dead inferior current, `--all` would run in the foreground.
            ResumeKind::ContinueAll => vec![format!("-thread-select {thread}"), "-exec-continue --all".into()],
            ResumeKind::Next => vec![format!("-exec-next {options}")],
            ResumeKind::Step => vec![format!("-exec-step {options}")],
            ResumeKind::NextInstruction => vec![format!("-exec-next-instruction {options}")],
            ResumeKind::StepInstruction => vec![format!("-exec-step-instruction {options}")],
            ResumeKind::Finish => vec![format!("-exec-finish {}", self.context.options(can))],
            ResumeKind::Until => vec![format!("-exec-until {}", self.context.options(can))],
        }
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for Interrupt {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![match self {
            Self::Inferior(inferior) => format!("-exec-interrupt {}", inferior.option()),
            Self::Thread(thread) => format!("-exec-interrupt --thread {thread}"),
        }]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Locking {
    pub fn parse(word: &str) -> Option<Self> {
        match word {
            "off" | "replay" => Some(Self::Off),
            "step" => Some(Self::Step),
            "on" => Some(Self::On),
            _ => None,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Step => "step",
            Self::On => "on",
        }
    }
}

impl Query for SetLocking {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-gdb-set scheduler-locking {}", self.0.word())]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

impl Query for SuspendLaneDivergence {
    type Answer = bool;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        ["maint show lane-divergence-support", "maint set lane-divergence-support off"]
            .map(|line| console("", line))
            .into()
    }

    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        Ok(nth(replies, 0).is_ok_and(|reply| !reply.text().trim_end().ends_with("off.")))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for RestoreLaneDivergence {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", "maint set lane-divergence-support on")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

impl Query for QueueSignal {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(&format!("--thread {}", self.thread), format!("queue-signal {}", self.signal))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

impl Query for SkipHeaders {
    type Answer = ();

    /// GDB matches a pattern against the end of a path, and its `*` stops at a slash.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        const MAX_DEPTH: usize = 5;
        let skips = itertools::iproduct!(HEADER_FOLDERS, 1..=MAX_DEPTH)
            .map(|(folder, depth)| format!("skip -gfile {folder}{}\n", "/*".repeat(depth)));
        vec![format!("{}\n{}end", console("", "if 1"), String::from_iter(skips))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ResumeRuntimeThreads {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", python(include_str!("../python/resume_runtime_threads.py")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for SendSignal {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let script = [b"kill -s ", &shell_word(&self.signal)[..], format!(" {} >&2", self.pid).as_bytes()].concat();
        vec![console("", posix_shell(script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}
