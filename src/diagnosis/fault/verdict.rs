//! What the rules find out about one wave's fault.

use std::sync::Arc;

use serde::Serialize;

use super::{AccessAddresses, AddressKind, CandidateReason};
use crate::diagnosis::transfer::Transfer;
use crate::diagnosis::{Advice, Cause, Certainty};
use crate::isa::{Access, Space};
use crate::journal::{CheckKind, Defect, Finding, LdsProblem};
use crate::protocol::*;

#[derive(Clone, Debug)]
pub struct FaultVerdict {
    pub kind: FaultKind,
    pub wave: FaultedWave,
    pub location: FaultLocation,
    pub triton: Option<super::TritonFault>,
    /// Best first.
    pub advice: Vec<Advice>,
}

/// The wave and the launch that it belongs to.
#[derive(Clone, Debug)]
pub struct FaultedWave {
    pub inferior: InferiorId,
    pub signal: String,
    pub pc: Address,
    /// The position, or the thread's number if there is none.
    pub label: String,
    pub position: Option<Position>,
    pub size: Option<u32>,
    pub kernel: Option<String>,
    /// The URI of the one that the PC is in.
    pub code_object: Option<String>,
    pub dispatch: Option<Dispatch>,
}

#[derive(Clone, Debug)]
pub struct FaultLocation {
    /// Best first. There is one if `certainty` is exact.
    pub instructions: Vec<FaultingInstruction>,
    pub certainty: Certainty,
    /// Why these instructions, or why the code could not be read.
    pub reason: Fact<CandidateReason>,
    /// The innermost function that has a name.
    pub function: Option<String>,
    /// The program's own lines that led to the first instruction, innermost first.
    pub lines: Vec<SourceLine>,
    /// The optimiser has moved the access and dropped its line, so `lines` is a guess.
    pub is_moved: bool,
    /// Where the host waits, if the kernel is a library's and has no line of the program's.
    pub library_caller: Option<CodePlace>,
    /// The host's call, if the kernel is one with which HIP copies or fills.
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Debug)]
pub struct FaultingInstruction {
    pub instruction: Instruction,
    /// For code from a header, the line of the program's own call.
    pub line: Option<SourceLine>,
}

#[derive(Clone, Debug)]
pub enum FaultKind {
    Memory(Box<MemoryFault>),
    /// The PC is outside all GPU code.
    BadJump(BadJump),
    Trap {
        kind: TrapKind,
        /// The lanes that reached the trap, if they are known.
        lanes: Option<LaneSet>,
    },
    IllegalInstruction,
    /// The exception flags that are set. They stay set from earlier instructions too.
    Arithmetic(Vec<ArithmeticException>),
    OtherSignal,
    /// There was no signal: a check has found a bug.
    Finding(Arc<Finding>),
}

#[derive(Clone, Debug)]
pub struct BadJump {
    pub address: Address,
    pub target: JumpTarget,
    /// The lanes that made the call, if they are known.
    pub lanes: Option<LaneSet>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JumpTarget {
    Null,
    /// The host's code for this function.
    Host(String),
    /// A function returned to it.
    Return,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TrapKind {
    Assert { condition: Option<String> },
    Abort,
    Debug,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArithmeticException {
    IntegerDivisionByZero,
    DivisionByZero,
    Invalid,
    Overflow,
    Underflow,
    Denormal,
    Inexact,
}

#[derive(Clone, Debug)]
pub enum MemoryFault {
    /// The bad lanes are known.
    BadAccess(Box<BadAccess>),
    /// Each lane's address is known, but none of them is known to be bad.
    NoBadLane { addresses: AccessAddresses, has_mappings: bool },
    NoAddresses {
        access: Option<Access>,
        why: WhyNoAddresses,
        /// The pointer that all lanes added their indices to, if the code shows it.
        pointer: Option<String>,
        bad_pointer: Option<BadPointer>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WhyNoAddresses {
    /// The instruction put its result in its own address registers.
    Overwritten,
    /// The wave ran on, and may have changed the registers or `exec`.
    WaveRanOn,
    RegistersUnreadable,
    InstructionUnknown,
    NotDecoded,
}

/// A kernel argument that the faulting line uses, and that is bad whatever the index was.
#[derive(Clone, Debug)]
pub struct BadPointer {
    pub name: String,
    pub cause: Cause,
    /// Whether it is taken as the cause of the fault, and not only worth a mention.
    pub is_likely_cause: bool,
}

#[derive(Clone, Debug)]
pub struct BadAccess {
    pub cause: Cause,
    pub addresses: AccessAddresses,
    /// `None` if the access belongs to no lane in particular.
    pub lanes: Option<LaneSet>,
    /// Of the lanes and their addresses.
    pub certainty: Certainty,
    /// The address of the first bad lane, and what lies there.
    pub space: Space,
    pub address: u64,
    pub address_kind: AddressKind,
    /// The name of the mapping that holds the address, such as `[heap]`.
    pub mapping: Option<String>,
    /// The bytes of LDS or of stack that the launch has, if the address is in one of those.
    pub limit: Option<u64>,
    pub buffer: Option<Buffer>,
    /// Whether an overrun would have passed through other mapped memory before it got here.
    pub crosses_mapped_memory: bool,
    /// The allocation that was overrun or freed.
    pub allocation: Option<Allocation>,
    /// Set if the address is in the lane's stack.
    pub stack: Option<StackUse>,
    /// The host's variable or table at the address: `vtable for Steel`.
    pub host_symbol: Option<String>,
    /// HIP's numbers for the GPU that the memory belongs to, and for the wave's.
    pub devices: Option<(u16, u16)>,
}

#[derive(Clone, Debug)]
pub struct StackUse {
    pub fit: StackFit,
    /// In calls.
    pub depth: usize,
    pub is_recursive: bool,
    /// A local that takes much of the stack, with its bytes.
    pub large_local: Option<(String, u64)>,
}

/// Whether the frames fit in the lane's stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StackFit {
    /// They need at least this many bytes.
    Overflows {
        needed: u64,
    },
    Fits,
    Unknown,
}

/// The pointer from which a bad address was computed.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// As the source would spell it: `out`, `p.mass`, `layers[2]`. A pointer from a place of unknown type has none.
    pub name: Option<String>,
    pub start: u64,
    pub element_size: Option<u64>,
    /// The bytes of a `__device__` variable.
    pub variable_size: Option<u64>,
    /// That the address was computed from this pointer.
    pub certainty: Certainty,
    /// The lanes that use this pointer, rightly or not. One instruction can reach several buffers.
    pub lanes: LaneSet,
}

impl FaultLocation {
    /// Whether no other access can have caused the fault.
    pub fn is_only_suspect(&self) -> bool {
        self.certainty == Certainty::Exact
            || matches!(self.reason, Ok(CandidateReason::Imprecise { in_flight: 1, elsewhere: false, .. }))
    }
}

impl BadAccess {
    /// The bytes that the buffer may use, if they are known.
    pub fn extent(&self) -> Option<std::ops::Range<u64>> {
        let variable = self
            .buffer
            .as_ref()
            .and_then(|buffer| Some(buffer.start..buffer.start.saturating_add(buffer.variable_size?)));
        variable.or(self.allocation.as_ref().map(|allocation| allocation.start..allocation.end()))
    }

    /// The lanes that leave the buffer too, but reach mapped memory and so do not fault.
    pub fn stray_lanes(&self) -> LaneSet {
        let buffer = self.buffer.as_ref().filter(|buffer| buffer.certainty == Certainty::Exact);
        let Some((buffer, extent)) = buffer.zip(self.extent()).filter(|_| self.cause == Cause::OutOfBounds) else {
            return LaneSet::default();
        };
        let own = self.addresses.good().filter(|lane| buffer.lanes.contains(lane.lane));
        own.filter(|lane| !extent.contains(&lane.address)).map(|lane| lane.lane).collect()
    }
}

impl FaultVerdict {
    pub fn cause(&self) -> Cause {
        match &self.kind {
            FaultKind::Memory(fault) => fault.cause(),
            FaultKind::BadJump(BadJump { target: JumpTarget::Null, .. }) => Cause::NullPointer,
            FaultKind::BadJump(BadJump { target: JumpTarget::Host(_), .. }) => Cause::HostPointer,
            FaultKind::BadJump(_) => Cause::WildPointer,
            FaultKind::Trap { kind: TrapKind::Assert { .. }, .. } => Cause::Assert,
            FaultKind::Trap { .. } => Cause::Trap,
            FaultKind::IllegalInstruction => Cause::IllegalInstruction,
            FaultKind::Arithmetic(_) => Cause::Arithmetic,
            FaultKind::OtherSignal => Cause::Unknown,
            FaultKind::Finding(finding) => match finding.defect {
                Defect::SlackWritten(_) => Cause::OutOfBounds,
                Defect::BadValue(_) if finding.kind == CheckKind::Inf => Cause::Inf,
                Defect::BadValue(_) => Cause::Nan,
                Defect::Lds(ref lds) => match lds.problem {
                    LdsProblem::Race { .. } => Cause::Race,
                    LdsProblem::PastEnd => Cause::OutOfBounds,
                    LdsProblem::Uninitialized => Cause::Uninitialized,
                },
            },
        }
    }

    pub fn memory_fault(&self) -> Option<&MemoryFault> {
        if let FaultKind::Memory(fault) = &self.kind { Some(fault) } else { None }
    }

    pub fn bad_access(&self) -> Option<&BadAccess> {
        if let MemoryFault::BadAccess(bad) = self.memory_fault()? { Some(bad) } else { None }
    }

    /// The lanes that caused the fault, if they are known.
    pub fn lanes(&self) -> Option<LaneSet> {
        match self.kind {
            FaultKind::Trap { lanes, .. } | FaultKind::BadJump(BadJump { lanes, .. }) => lanes,
            FaultKind::Finding(ref finding) => Some(finding.site.as_ref()?.lanes),
            _ => self.bad_access()?.lanes,
        }
    }

    pub fn lanes_certainty(&self) -> Certainty {
        match self.kind {
            FaultKind::Trap { lanes: Some(_), .. } => Certainty::Exact,
            FaultKind::BadJump(BadJump { lanes: Some(_), .. }) => self.location.certainty,
            FaultKind::Finding(_) => self.location.certainty,
            _ => self.bad_access().map_or(Certainty::Unknown, |bad| bad.certainty),
        }
    }
}

impl MemoryFault {
    fn cause(&self) -> Cause {
        match self {
            Self::BadAccess(bad) => bad.cause,
            Self::NoAddresses { bad_pointer: Some(pointer), .. } if pointer.is_likely_cause => pointer.cause,
            _ => Cause::Memory,
        }
    }

    pub fn addresses(&self) -> Option<&AccessAddresses> {
        match self {
            Self::BadAccess(bad) => Some(&bad.addresses),
            Self::NoBadLane { addresses, .. } => Some(addresses),
            Self::NoAddresses { .. } => None,
        }
    }

    pub fn access(&self) -> Option<&Access> {
        match self {
            Self::NoAddresses { access, .. } => access.as_ref(),
            _ => self.addresses().map(|addresses| &addresses.access),
        }
    }
}
