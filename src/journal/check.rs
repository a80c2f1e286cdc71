//! What `--check` was asked for, what it covered and what it found. Recordings store these, so they can only be added to.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::isa::AccessKind;
use crate::protocol::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CheckStep {
    Asked(Arc<CheckSettings>),
    /// The probe's counts at one of its stops.
    Counted(CheckCounts),
    Covered(KernelCoverage),
    Progress(CheckProgress),
    /// A check's work at a stop of the probe ends in one of these three. This one precedes the command to go on.
    Resuming,
    /// It was interrupted, or the program stopped for a reason of its own.
    Stopped,
    Found(Arc<Finding>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckKind {
    Memory,
    MemoryBefore,
    Nan,
    Inf,
    Lds,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckSettings {
    /// In order. Empty if nothing is checked.
    pub kinds: Vec<CheckKind>,
    /// Patterns for the kernels that are checked. With none, all are.
    pub kernels: Vec<String>,
    /// Of guarded buffers, in bytes.
    pub alignment: u64,
    /// Buffers and lines whose NaN or infinity is no finding.
    pub ignored: Vec<String>,
    /// In a second run: the launch before which all memory is saved, so that it can be repeated.
    pub saves_all_at: Option<u64>,
}

/// Something that a check did, or could not do, to one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelCoverage {
    pub kind: CheckKind,
    /// Without its parameters.
    pub kernel: String,
    pub extent: CoveredExtent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CoveredExtent {
    /// The buffers of its launches are scanned.
    Scanned,
    /// So many workgroups of its first launch were stepped, perhaps not to their ends.
    Stepped { workgroups: u64, of: u64, is_whole: bool },
    /// One of its buffers is no longer scanned.
    BufferLeft { buffer: String, why: WhyLeft },
    /// The check could not be done. This is GDB's message, or ours.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WhyLeft {
    /// The user named it, or the line that made its value, or that of the buffer which the value came from.
    Ignored,
    /// The user went on from a finding in it.
    Reported,
    /// Bits that look like a bad value were stored there, but no arithmetic made them.
    NotNumbers,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckProgress {
    pub kind: CheckKind,
    pub kernel: String,
    pub work: CheckWork,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CheckWork {
    Scanning {
        launches: u64,
    },
    Repeating,
    /// The workgroup that is wanted has not started yet. So many others have.
    AwaitingWorkgroup {
        started: u64,
        of: u64,
    },
    Stepping {
        workgroup: Dim3,
        instructions: u64,
    },
}

/// A bug that did not fault. The session shows it as a fault of `thread`, until that thread runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: CheckKind,
    /// The wave of `site`. Without a site it is the host thread that the probe stopped.
    pub thread: ThreadId,
    pub site: Option<WaveSite>,
    /// Whether it is certain that the site is the cause.
    pub is_exact: bool,
    pub launch: Option<NamedLaunch>,
    pub defect: Defect,
}

/// Some lanes of one wave at one instruction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaveSite {
    pub position: Option<Position>,
    pub lanes: LaneSet,
    pub active: LaneSet,
    pub wave_size: u32,
    pub instruction: Instruction,
    /// The program's own lines that led there, innermost first.
    pub lines: Vec<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Defect {
    SlackWritten(SlackWritten),
    BadValue(BadValue),
    Lds(LdsDefect),
}

/// A wrong use of shared memory. In a race, the site is the write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LdsDefect {
    pub problem: LdsProblem,
    pub access: AccessKind,
    /// Where the first lane's bytes are in LDS, and how many.
    pub offset: i64,
    pub bytes: u32,
    pub element: Option<LdsElement>,
    /// The bytes of LDS that the launch has.
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LdsProblem {
    Race { other: Box<WaveSite>, other_access: AccessKind, write_is_first: bool },
    PastEnd,
    Uninitialized,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LdsElement {
    pub name: String,
    /// With all its dimensions taken as one. It is unknown if the kernel has other `__shared__` variables.
    pub index: Option<i64>,
}

/// A write just outside a guarded buffer, which the probe saw afterwards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackWritten {
    /// The host's name for it, as the line that allocates it spells it.
    pub name: Option<String>,
    pub start: u64,
    pub size: u64,
    pub allocated_by: HostCall,
    /// The first and the last changed byte, from `start`.
    pub bytes: [i64; 2],
    /// The copy or fill that reached those bytes, if one did.
    pub transfer: Option<HostCall>,
    /// The latest launch of each kernel that may have done it, newest first, and how many launches may have.
    pub suspects: Vec<NamedLaunch>,
    pub launches: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostCall {
    /// `hipMemcpy`.
    pub function: String,
    pub place: Option<CodePlace>,
}

/// A NaN or an infinity that a launch stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadValue {
    pub stored: NamedElements,
    pub origin: ValueOrigin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedElements {
    /// The kernel's name for the pointer: `out`, `p.mass`, `argument 3`.
    pub name: String,
    pub elements: BadElements,
    /// The bytes from the pointer to the end of its allocation.
    pub size: Option<u64>,
    pub allocated_at: Option<CodePlace>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "a finding has one, and is itself boxed")]
pub enum ValueOrigin {
    /// The site made it, from these inputs of its first lane. `operation` is `sub`, `div`, `sqrt`…
    Made {
        operation: String,
        operands: Vec<String>,
        format: FloatFormat,
    },
    /// It was in a buffer before the launch. The site, if there is one, is the store.
    Given {
        buffer: NamedElements,
        source: ValueSource,
    },
    /// The site is the store. Either no arithmetic made the value, or the search gave up.
    Unexplained {
        was_cut_short: bool,
    },
    NotTraced(WhyNotTraced),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ValueSource {
    CopiedFromHost(HostCall),
    /// A fill, or a copy within the GPU.
    Transferred(HostCall),
    /// The host can write the buffer directly.
    HostMemory,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WhyNotTraced {
    CannotRepeat(RepeatObstacle),
    /// The repeated launch did not store it, or the GPU did not tell.
    NotSeenAgain,
    /// GDB's message, or ours.
    Failed(String),
}

impl CheckKind {
    pub const ALL: [Self; 5] = [Self::Memory, Self::MemoryBefore, Self::Nan, Self::Inf, Self::Lds];

    /// As `--check` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::MemoryBefore => "memory-before",
            Self::Nan => "nan",
            Self::Inf => "inf",
            Self::Lds => "lds",
        }
    }

    pub fn guards_buffers(self) -> bool {
        matches!(self, Self::Memory | Self::MemoryBefore)
    }

    pub fn scans_buffers(self) -> bool {
        matches!(self, Self::Nan | Self::Inf)
    }
}

impl fmt::Display for CheckKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl CheckSettings {
    pub fn has(&self, kind: CheckKind) -> bool {
        self.kinds.contains(&kind)
    }

    pub fn guarding(&self) -> Option<CheckKind> {
        self.kinds.iter().copied().find(|kind| kind.guards_buffers())
    }

    /// The first of `nan` and `inf`, which share their coverage.
    pub fn scanning(&self) -> Option<CheckKind> {
        self.kinds.iter().copied().find(|kind| kind.scans_buffers())
    }
}
