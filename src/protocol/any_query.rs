//! The list of all queries, as one type that can be journalled and used as a key.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::*;

/// The answer to an [`AnyQuery`]: the `Answer` of the query inside it.
pub type AnyAnswer = Arc<dyn Any + Send + Sync>;

pub fn downcast<'a, Q: Query>(_query: &Q, answer: &'a AnyAnswer) -> &'a Q::Answer {
    answer.downcast_ref().expect("an answer is stored under the question that read it")
}

/// `Name = "Stored"` gives the name that recordings use, where it differs.
macro_rules! queries {
    ($($name:ident $(= $stored:literal)?,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum AnyQuery {
            $($(#[serde(rename = $stored)])? $name($name),)*
        }

        $(impl From<$name> for AnyQuery {
            fn from(query: $name) -> Self {
                Self::$name(query)
            }
        })*

        impl AnyQuery {
            pub fn commands(&self, can: &Capabilities) -> Vec<String> {
                let commands = match self { $(Self::$name(query) => query.commands(can),)* };
                if self.captures_output() { commands.into_iter().map(with_reply_mark).collect() } else { commands }
            }

            pub fn read(&self, replies: &[Reply]) -> Fact<AnyAnswer> {
                match self { $(Self::$name(query) => Ok(Arc::new(query.read(replies)?)),)* }
            }

            pub fn scope(&self) -> Scope {
                match self { $(Self::$name(query) => query.scope(),)* }
            }

            pub fn captures_output(&self) -> bool {
                match self { $(Self::$name(query) => query.captures_output(),)* }
            }

            pub fn disturbs_selection(&self) -> bool {
                match self { $(Self::$name(query) => query.disturbs_selection(),)* }
            }
        }
    };
}

queries! {
    // Starting and ending.
    Configure,
    DetectCapabilities = "Probe",
    Set,
    SetVariable,
    ShowSetting,
    AddInferior,
    AddSpareInferior,
    RemoveInferior,
    LoadProgram,
    ReloadIfRebuilt,
    KeepFaultsVisible,
    ProgramFile,
    Prepare,
    Environment,
    Attach,
    OpenCore,
    ListCoreMappings,
    IsAtTrap,
    Kill,
    // MI's pipes, and a launcher's.
    ProtectPipes = "GuardPipes",
    OpenLink,
    OpenRemoteTerminal = "OpenFarTerminal",
    ReadSource,
    IsChild,
    WasKilled,
    MachineId,
    OwnsFile,
    RunShell,
    KillProcessGroup,
    // Running.
    Run,
    Resume,
    Interrupt,
    SetLocking,
    SuspendLaneDivergence,
    RestoreLaneDivergence,
    QueueSignal,
    SkipHeaders,
    ResumeRuntimeThreads,
    SendSignal,
    HasUnfinishedCalls,
    PopFrames,
    // Threads and the GPU.
    ListThreads,
    RefreshThreads,
    CountWaves,
    FindWaves,
    Backtrace,
    Select,
    CurrentInferior,
    ExecMask,
    Evaluate,
    Topology,
    PacketsRead,
    PreciseMemory,
    DetectXnack = "ProbeXnack",
    // Code.
    MeasureFunction,
    Disassemble,
    MainSource,
    SourceFiles,
    ObjectFilesOf,
    HasGpuCodeOf,
    Functions,
    ListSource,
    Kernels,
    ListKernels,
    // Faults.
    DispatchMemory,
    DefineAddressFilter,
    ParameterNames,
    SymbolAt,
    CalledFunction,
    InlinedCalls,
    ReadFaultFlags = "ExamineWaves",
    FaultAtBreakpoint,
    ListMappings,
    ListPinned,
    CatchHipErrors,
    // The probe.
    InstallProbe,
    ReadProbe,
    ReadProbeText,
    ReadCalls,
    ReadAllocations,
    ReadCallers,
    CallSite,
    Demangle,
    PlaceInQueue,
    ReadPackets,
    TrackAllocations,
    ListAllocations,
    // Checks.
    ReadChecks,
    WriteChecks,
    DescribeKernel,
    WatchBytes,
    // Breakpoints.
    InsertBreakpoint,
    ChangeBreakpoints,
    ListBreakpoints,
    DefineAxisFunction,
    // Python and Triton.
    PythonStacks,
    LaunchesWait,
    WatchTritonBreakpoints,
    KernelSignature,
    // Registers and memory.
    RegisterNames,
    RegisterValues,
    RegisterLanes,
    WriteRegisters,
    TypeOf,
    AddressOf,
    ReadBytes,
    WriteBytes,
    // The machine and the program's file.
    DescribeMachine = "Survey",
    ListArchitectures,
    Sections,
    // Variables.
    ShowEvaluationSettings = "ShowGuard",
    Variables,
    Inspect,
    Children,
    Assign,
    WatchLocation,
    SizeAtStartOfLds,
    HasStringFunctions,
    FindPrivateScalar = "Stored",
    LaneVariables,
    EvaluateInLanes = "AcrossLanes",
    ReadPrivate,
    ReadPrivateAtOnce,
    TestLanes,
    // The console.
    Console,
    Complete,
}
