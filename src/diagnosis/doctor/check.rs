//! What each of `wavebreak doctor`'s checks can find, and how serious that is.

use super::WhyUnread;
use crate::protocol::{DeviceFile, Warning};

#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    Debugger(DebuggerFinding),
    Abilities(AbilityFinding),
    NoPython,
    Gpus(GpuFinding),
    DeviceFiles(DeviceFileFinding),
    Ptrace(PtraceFinding),
    PreciseMemory(PreciseMemoryFinding),
    Xnack(XnackFinding),
    Program(ProgramFinding),
    DeviceCode(DeviceCodeFinding),
    DeviceLines(DeviceLinesFinding),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckResult {
    Ok,
    Unknown,
    /// Debugging works, but some features do not.
    Limited,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DebuggerFinding {
    Works { command: String, version: String },
    Fails { why: String, is_remote: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum AbilityFinding {
    HostOnly,
    NoLanes,
    Lanes { dispatches: bool, hip_errors: bool },
}

/// `filters` are the environment variables, such as `ROCR_VISIBLE_DEVICES`, that hide GPUs from programs.
#[derive(Clone, Debug, PartialEq)]
pub enum GpuFinding {
    DebuggingOff(Warning),
    Supported { gpus: Vec<Gpu>, filters: Vec<String> },
    OnlyInRocminfo { gpus: Vec<Gpu>, filters: Vec<String> },
    SomeUnsupported { supported: Vec<Gpu>, unsupported: Vec<Gpu> },
    Unsupported(Vec<Gpu>),
    MayBeHidden { filters: Vec<String> },
    NoDriver,
    NoneListed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub architecture: String,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceFileFinding {
    NoShell,
    /// The file cannot be opened, but GPUs are listed anyway, as under an emulator.
    NotNeeded {
        path: &'static str,
    },
    Checked {
        path: &'static str,
        file: DeviceFile,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum PtraceFinding {
    Forbidden,
    OnlyRoot,
    CannotStart(String),
    CannotAttach,
    CanStartAndAttach,
    /// Whether attaching works is unknown.
    CanStart,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PreciseMemoryFinding {
    /// An older driver accepts it on these architectures, whose waves then hang.
    Unsafe(Vec<String>),
    NoGpu,
    NotAsked,
    Refused,
    Available,
    LikelyAvailable,
    /// On these architectures.
    LikelyMissing(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum XnackFinding {
    NoGpu,
    /// The mode of each architecture.
    Known(Vec<(String, bool)>),
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProgramFinding {
    CannotLoad(String),
    Loaded { name: String, has_debug_info: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceCodeFinding {
    Matches {
        targets: Vec<String>,
    },
    Unread(WhyUnread),
    None,
    NoGpu {
        targets: Vec<String>,
    },
    Mismatch {
        targets: Vec<String>,
        /// The GPUs that it has no code for.
        missing: Vec<String>,
        /// The XNACK mode in which it would run on one of those.
        needs_xnack: Option<bool>,
        runs_on_some: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceLinesFinding {
    CompiledAtLoad,
    Present,
    Missing,
    PartlyMissing { without: usize, total: usize },
}

impl Check {
    pub fn result(&self) -> CheckResult {
        use CheckResult::*;
        match self {
            Self::Debugger(DebuggerFinding::Works { .. }) => Ok,
            Self::Debugger(DebuggerFinding::Fails { .. }) => Failed,
            Self::Abilities(AbilityFinding::HostOnly) => Failed,
            Self::Abilities(AbilityFinding::NoLanes) | Self::NoPython => Limited,
            Self::Abilities(AbilityFinding::Lanes { .. }) => Ok,
            Self::Gpus(finding) => match finding {
                GpuFinding::Supported { .. } | GpuFinding::OnlyInRocminfo { .. } => Ok,
                GpuFinding::MayBeHidden { .. } | GpuFinding::NoneListed => Unknown,
                GpuFinding::SomeUnsupported { .. } => Limited,
                GpuFinding::DebuggingOff(_) | GpuFinding::Unsupported(_) | GpuFinding::NoDriver => Failed,
            },
            Self::DeviceFiles(finding) => match finding {
                DeviceFileFinding::Checked { file: DeviceFile::Usable, .. } | DeviceFileFinding::NotNeeded { .. } => Ok,
                DeviceFileFinding::NoShell => Unknown,
                DeviceFileFinding::Checked { .. } => Failed,
            },
            Self::Ptrace(PtraceFinding::CanStart | PtraceFinding::CanStartAndAttach) => Ok,
            Self::Ptrace(PtraceFinding::CannotAttach) => Limited,
            Self::Ptrace(_) => Failed,
            Self::PreciseMemory(PreciseMemoryFinding::Available | PreciseMemoryFinding::LikelyAvailable) => Ok,
            Self::PreciseMemory(PreciseMemoryFinding::Refused | PreciseMemoryFinding::Unsafe(_)) => Limited,
            Self::PreciseMemory(_) => Unknown,
            Self::Xnack(XnackFinding::Known(_)) => Ok,
            Self::Xnack(_) => Unknown,
            Self::Program(ProgramFinding::Loaded { has_debug_info: true, .. }) => Ok,
            Self::Program(ProgramFinding::Loaded { .. }) => Limited,
            Self::Program(ProgramFinding::CannotLoad(_)) => Failed,
            Self::DeviceCode(DeviceCodeFinding::Matches { .. }) => Ok,
            Self::DeviceCode(DeviceCodeFinding::Mismatch { runs_on_some: true, .. }) => Limited,
            Self::DeviceCode(DeviceCodeFinding::Mismatch { .. }) => Failed,
            Self::DeviceCode(_) => Unknown,
            Self::DeviceLines(DeviceLinesFinding::Present) => Ok,
            Self::DeviceLines(DeviceLinesFinding::CompiledAtLoad) => Unknown,
            Self::DeviceLines(DeviceLinesFinding::PartlyMissing { .. }) => Limited,
            Self::DeviceLines(DeviceLinesFinding::Missing) => Failed,
        }
    }
}
