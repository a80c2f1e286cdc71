//! One inferior of a stress round: the phases that it went through, and why it failed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::journal::{DebuggerId, FailureCause, Stack};
use crate::protocol::{InferiorId, ThreadId};

/// An inferior goes through these in order, and through each at most once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    #[default]
    Waiting,
    Starting,
    Main,
    /// From `main` to the kernel.
    Running,
    Kernel,
    /// From the kernel to the exit.
    Finishing,
    Exited,
}

/// Why a thread is stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HaltReason {
    AtMain,
    InKernel,
    Faulted,
    /// An interrupt, a harmless signal, or a breakpoint that does not count.
    Passing,
}

#[derive(Clone, Debug, Default)]
pub struct StressInferior {
    /// GDB's number for the inferior. With a GDB each, the GDBs are counted instead.
    pub number: u32,
    pub place: Option<(DebuggerId, InferiorId)>,
    pub device: Option<String>,
    /// The process that forks the others. It need not reach the kernel.
    pub is_parent: bool,
    pub phase: Phase,
    pub hits: u64,
    pub exit_code: Option<i32>,
    pub failure: Option<Failure>,
    /// Stopped threads that have not been told to go on.
    pub halted: BTreeMap<ThreadId, HaltReason>,
    entered: [Option<Duration>; Phase::ALL.len()],
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub at: Duration,
    pub cause: FailureCause,
    pub message: String,
    /// `None` until the inferior has been examined.
    pub stacks: Option<Vec<Stack>>,
    /// The last commands, when it is GDB that failed.
    pub commands: Vec<String>,
}

impl Phase {
    pub const ALL: [Self; 7] =
        [Self::Waiting, Self::Starting, Self::Main, Self::Running, Self::Kernel, Self::Finishing, Self::Exited];

    /// Completes "it failed …".
    pub fn failed_where(self) -> &'static str {
        match self {
            Self::Waiting => "before it started",
            Self::Starting => "before main",
            Self::Main => "at main",
            Self::Running => "before the kernel",
            Self::Kernel => "in the kernel",
            Self::Finishing | Self::Exited => "after the kernel stop",
        }
    }
}

impl StressInferior {
    pub(super) fn numbered(number: usize, is_parent: bool) -> Self {
        Self { number: number as u32, is_parent, ..Self::default() }
    }

    /// When it entered this phase, on the round's clock.
    pub fn entered(&self, phase: Phase) -> Option<Duration> {
        self.entered[phase as usize]
    }

    /// When it exited or failed.
    pub fn ended(&self) -> Option<Duration> {
        self.failure.as_ref().map(|failure| failure.at).or(self.entered(Phase::Exited))
    }

    pub fn has_passed(&self) -> bool {
        self.phase == Phase::Exited && self.failure.is_none()
    }

    /// Each phase that it entered, with its start and, unless it lasts still, its end.
    pub fn spans(&self) -> impl Iterator<Item = (Phase, Duration, Option<Duration>)> {
        Phase::ALL.into_iter().filter_map(|phase| {
            let next = self.entered[phase as usize + 1..].iter().find_map(|&at| at);
            Some((phase, self.entered(phase)?, next.or(self.ended())))
        })
    }

    /// Says whether the row advanced.
    pub(super) fn enter(&mut self, phase: Phase, at: Duration) -> bool {
        let advances = phase > self.phase && self.failure.is_none();
        if advances {
            (self.phase, self.entered[phase as usize]) = (phase, Some(at));
        }
        advances
    }

    /// The first failure is kept, and so is a clean exit.
    pub(super) fn fail(&mut self, at: Duration, cause: FailureCause, message: String) -> Option<&mut Failure> {
        let is_open = self.ended().is_none();
        is_open.then(|| self.failure.insert(Failure { at, cause, message, stacks: None, commands: Vec::new() }))
    }
}
