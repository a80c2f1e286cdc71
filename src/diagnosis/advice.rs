//! What a verdict can tell the user to try next.

use crate::protocol::Lane;

/// A `buffer` is the name of the pointer in the source, if that is known.
#[derive(Clone, Debug, PartialEq)]
pub enum Advice {
    // Ways to learn more from another run.
    RerunWithPreciseMemory,
    RerunWatchingAccesses,
    RerunWithXnack,
    RerunWithWaitingLaunches,
    TrackAllocations,
    CatchHipErrors,
    /// Unoptimised code keeps its registers to the end, so the wave can stop.
    BuildUnoptimisedToKeepWave,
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
    /// `call` is Triton's `tl.load` or the like.
    AddMask {
        call: String,
    },
    CheckMask {
        call: String,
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
    UseOwnGpusMemory {
        buffer: Option<String>,
    },
    LimitRecursion,
    /// `needed` is the least that a lane's stack must hold, in bytes.
    RaiseStackLimit {
        needed: Option<u64>,
        large_local: Option<String>,
    },
    SetFunctionPointer,
    TakeFunctionAddressOnDevice,
    ConstructOnDevice,
    CheckReturnAddress,
    UseLessMemoryInKernel,
    CheckFunctionPointers,
    CheckArchitecture,
    InspectVariables {
        lane: Option<Lane>,
    },

    // Findings of checks.
    GuardStart,
    GuardEnd {
        alignment: u64,
    },
    RerunSavingAll,
    CheckOperands,
    /// The lines of a race, in the order in which they run.
    AddBarrier {
        lines: Option<[u32; 2]>,
    },
    WriteOwnElement,
    WriteSharedMemoryFirst,
    CheckInput {
        buffer: String,
    },
    /// What `--check-ignore` would take.
    IgnoreValue {
        ignored: String,
    },

    // Bugs on the host.
    CopyToHost,
    CheckTransfer,
    KeepRegisteredMemory,
    ReadRuntimeMessage,
    CheckLaunchErrors,
    CheckHostArrayOverrun,
    CheckHostRecursion,

    // Hangs.
    FindWriterOfPolledAddress,
    WriteBeforeBarrier,
    CheckLockHeldByInactiveLane,
    LaunchOnlyWhatFits {
        workgroups: u64,
    },
    CheckLoopBound,
    MakeFlagVolatile,
    RerunWithoutPreciseMemory,
    FindWriterOfStreamValue,
    AllowTimeToStart,
    CheckHostWork,
    CheckBarriers,
    CheckLoopCondition,
    CheckHostLoop,
    CheckWhatHostWaitsFor,
}
