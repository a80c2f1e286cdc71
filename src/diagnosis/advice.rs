//! What a verdict can tell the user to try next.

use crate::protocol::Lane;

/// A `buffer` is the name of the pointer in the source, if that is known.
#[derive(Clone, Debug, PartialEq)]
pub enum Advice {
    // Ways to learn more from another run.
    RerunWithPreciseMemory,
    RerunWithXnack,
    TrackAllocations,
    CatchHipErrors,
    /// The GPU has no precise memory, and unoptimised code stops closer to the access.
    BuildUnoptimised,
    BuildWithDebugInfo,
    UsePreciseAluExceptions,
    UseAddressSanitizer,
    InspectWaveBeforeContinuing,
    UseDebuggerThatSeesGpu,
    FindGpuCore,

    // Bugs in a kernel.
    CheckIndex {
        buffer: Option<String>,
    },
    CheckSharedMemoryIndex,
    CheckLocalArrayIndex,
    CheckAllocated {
        buffer: Option<String>,
    },
    CopyToDevice {
        buffer: Option<String>,
    },
    FreeAfterLastLaunch {
        buffer: Option<String>,
    },
    LimitRecursion,
    CheckFunctionPointers,
    CheckArchitecture,
    InspectVariables {
        lane: Option<Lane>,
    },

    // Bugs on the host.
    CopyToHost,
    CheckLaunchErrors,
    CheckHostArrayOverrun,
    CheckHostRecursion,

    // Hangs.
    FindWriterOfPolledAddress,
    WriteBeforeBarrier,
    CheckLockHeldByInactiveLane,
    MakeFlagVolatile,
    CheckBarriers,
    CheckLoopCondition,
    CheckHostLoop,
    CheckWhatHostWaitsFor,
}
