//! The parts of the report that tell of a fault, a host crash or a failed HIP call.

use serde::Serialize;

use super::Certainty;
use crate::protocol::*;

/// The waves that faulted at one instruction, told through one of them.
#[derive(Clone, Debug, Serialize)]
pub struct FaultReport {
    pub inferior: InferiorId,
    pub kernel: Option<String>,
    /// How many waves faulted here, whether or not GDB has reported them yet.
    pub waves: usize,
    /// Of `instructions`.
    pub certainty: Certainty,
    /// Where the wave stands, which is seldom the instruction that faulted.
    pub pc: Address,
    /// Best first; one, if exact. For code from a header, `file` and `line` are those of the program's own call.
    pub instructions: Vec<InstructionReport>,
    /// The wave that the rest describes: `(15,0,0)/3`.
    pub wave: Option<String>,
    /// The lanes of that wave that are to blame.
    pub lanes: Option<LaneSet>,
    /// The first bad lane's.
    pub address: Option<Address>,
    /// `read`, `write` or `atomic`.
    pub access: Option<String>,
    /// For each lane.
    pub bytes: Option<u32>,
    /// The pointer argument or the allocation from which `address` was reached.
    pub buffer: Option<BufferReport>,
    /// Why these instructions, in a sentence or two.
    pub explanation: String,
    pub signal: String,
    pub cause: Cause,
    /// One line with no address in it, so that it is equal between runs and ranks:
    /// `Out-of-bounds write to `out` in blur at stencil.hip:23`.
    pub headline: String,
    /// What happened in the program's own terms, most telling first. Whole sentences, not wrapped:
    /// `Lanes 40-63 of workgroup (15,0,0), work-items 232-255, write …`; names from the source stand in backticks.
    pub sentences: Vec<String>,
    /// What to try next, best first. Whole sentences that name command-line options, never keys.
    pub next: Vec<String>,
    /// Of `lanes` and `address`.
    pub lanes_certainty: Certainty,
    /// The lanes that ran the instruction, out of `wave_size`: with `lanes`, enough to draw a strip.
    pub active_lanes: Option<LaneSet>,
    pub wave_size: Option<u32>,
    /// The lowest and highest address of the bad lanes or, where no lane is singled out, of all active ones.
    pub address_range: Option<[Address; 2]>,
    /// Of every active lane, for the screen.
    #[serde(skip)]
    pub lane_addresses: Vec<(Lane, Address)>,
}

/// The kind of mistake, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    OutOfBounds,
    NullPointer,
    WildPointer,
    HostPointer,
    UseAfterFree,
    ReadOnly,
    StackOverflow,
    /// A memory fault of which no more can be said.
    Memory,
    Assert,
    Trap,
    IllegalInstruction,
    Arithmetic,
    Abort,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BufferReport {
    /// As the source spells it: `out`, `p.mass`.
    pub name: Option<String>,
    /// In bytes from the buffer's start; negative before it.
    pub offset: i64,
    /// In bytes. This and the two places need `--track-allocations`.
    pub size: Option<u64>,
    pub allocated_at: Option<PlaceReport>,
    pub freed_at: Option<PlaceReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InstructionReport {
    pub address: Address,
    pub text: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// A host thread's fatal signal.
#[derive(Clone, Debug, Serialize)]
pub struct CrashReport {
    pub inferior: InferiorId,
    pub thread: ThreadId,
    pub signal: String,
    pub cause: Cause,
    /// The address that the thread could not reach.
    pub address: Option<Address>,
    /// The innermost frame of the program's own code: the line to show.
    pub place: Option<PlaceReport>,
    /// Innermost first; at most 12.
    pub stack: Vec<PlaceReport>,
    /// These three are as in [`FaultReport`].
    pub headline: String,
    pub sentences: Vec<String>,
    pub next: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostCall {
    pub thread: ThreadId,
    /// `hipDeviceSynchronize`.
    pub call: String,
    /// Where the program made it.
    pub place: Option<PlaceReport>,
    /// `The host waits in hipDeviceSynchronize, called from main at stencil.hip:40.`
    pub sentence: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HipErrorReport {
    /// `hipErrorOutOfMemory`.
    pub name: String,
    pub call: Option<String>,
    pub place: Option<PlaceReport>,
    /// `hipMalloc failed with hipErrorOutOfMemory (out of memory) in main at app.hip:12`.
    pub headline: String,
}

impl InstructionReport {
    pub(super) fn of(instruction: &Instruction, own_line: Option<&SourceLine>) -> Self {
        let source = own_line.or(instruction.source.as_ref());
        Self {
            address: instruction.address,
            text: instruction.text.to_string(),
            file: source.map(|source| source.file.to_string()),
            line: source.map(|source| source.line),
        }
    }
}
