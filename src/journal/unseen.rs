//! What a run could not observe. "All is well" holds only apart from these.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::JobProcess;
use crate::protocol::BreakpointId;

/// To add a reason, give it a variant and a sentence here, and record it with [`super::Note::Unseen`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Unseen {
    /// The program loaded the GPU's runtime, and the debugger has no GPU support or had to switch it off.
    Gpu,
    GpuStateNotInCore,
    /// The file of a code object.
    CodeObjectUnread(String),
    /// The program loaded the GPU's runtime, and not the probe.
    NoProbe,
    /// The probe's table was full.
    AllocationsMissed(u64),
    /// `--check memory` had guarded this many buffers when it first had to do without.
    GuardsRanOut {
        guarded: u64,
    },
    CheckFailed(String),
    /// A process of the job used a GPU with no debugger: from the start, or since it lost the one that had attached.
    Process {
        process: JobProcess,
        was_attached: bool,
        why: String,
    },
    /// The program's children are not followed. It counts only once the program has started one.
    Children {
        why: String,
    },
    /// At a hang with no followed process: the descendants for which the program may be waiting.
    NotSampled(Vec<JobProcess>),
    /// So many of the job's processes were still running when triage ended.
    LeftRunning {
        processes: usize,
    },
    /// Why a thread's Python frames cannot be read.
    PythonStack(String),
    BreakpointNeverPlaced {
        id: BreakpointId,
        location: String,
    },
    /// GDB could not parse the condition at any of the breakpoint's locations, and so disabled them.
    ConditionInvalid {
        id: BreakpointId,
        condition: String,
    },
    BreakpointInClause {
        id: BreakpointId,
        clause: crate::protocol::Address,
    },
    /// On gfx90a and older, waves that began with no debugger have no ids.
    WaveIds,
    /// GDB stopped, as it does whenever a condition gives an error.
    ConditionFailed {
        id: BreakpointId,
        condition: String,
        error: String,
    },
}

impl Unseen {
    /// The process that used a GPU with no debugger, if that is what this is about.
    pub fn process(&self) -> Option<&JobProcess> {
        if let Self::Process { process, .. } = self { Some(process) } else { None }
    }
}

impl fmt::Display for Unseen {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gpu => write!(f, "This debugger cannot see the GPU."),
            Self::GpuStateNotInCore => f.write_str(
                "This core file has no GPU state, so it shows no waves. ROCm writes that to a second file, gpucore.PID or \
                 core.PID.gpu, if `ulimit -c` allows it and the GPU can.",
            ),
            Self::CodeObjectUnread(file) => write!(
                f,
                "The debugger could not read the GPU code in {file}, so its waves have no lines. The file must be where \
                 it was when the program ran."
            ),
            Self::NoProbe => f.write_str(
                "The process has no probe, so its launches and its buffers' sizes are unknown. \
                 To attach or to read a core file with it, start the program with LD_PRELOAD=$(wavebreak probe).",
            ),
            Self::AllocationsMissed(count) => {
                write!(f, "The probe's table was full, so {count} of the allocations have no size or line.")
            }
            Self::Process { process, was_attached: false, why } => {
                write!(
                    f,
                    "No debugger could follow {}, so it ran alone: {}.",
                    process.full_name(),
                    why.trim_end_matches('.')
                )
            }
            Self::Process { process, was_attached: true, why } => {
                write!(
                    f,
                    "The debugger of {} was lost, so the rest of its run was not seen: {why}.",
                    process.full_name()
                )
            }
            Self::Children { why } => write!(f, "The program's children ran with no debugger: {why}."),
            Self::NotSampled(children) => {
                let names = itertools::join(children.iter().take(3).map(JobProcess::full_name), ", ");
                let more = if children.len() > 3 { format!(" and {} more", children.len() - 3) } else { String::new() };
                write!(f, "The program may be waiting for a child that has no debugger: {names}{more}.")
            }
            Self::LeftRunning { processes: 1 } => {
                write!(f, "The program left a process running, which is not followed.")
            }
            Self::LeftRunning { processes } => {
                write!(f, "The program left {processes} processes running, which are not followed.")
            }
            Self::GuardsRanOut { guarded } => write!(
                f,
                "More guards would use up the process's mappings or memory, so after {guarded} buffers some go unguarded."
            ),
            Self::CheckFailed(why) => write!(f, "A check could not go on: {why}."),
            Self::PythonStack(why) => write!(f, "The Python stack is unknown: {why}."),
            Self::BreakpointNeverPlaced { id, location } => {
                write!(f, "Breakpoint {id} was never placed: {location} is in no code that the program loaded.")
            }
            Self::ConditionInvalid { id, condition } => write!(
                f,
                "Breakpoint {id} cannot stop the program: `{condition}` cannot be evaluated there. Check its names."
            ),
            Self::BreakpointInClause { id, clause } => write!(
                f,
                "Breakpoint {id} lies inside an `s_clause`, where AMD allows none. Use `break *{clause}` instead."
            ),
            Self::WaveIds => write!(
                f,
                "Waves that began with no debugger have no known workgroup or launch on this GPU. Start the program with HSA_ENABLE_DEBUG=1 to get them."
            ),
            Self::ConditionFailed { id, condition, error } => {
                write!(f, "This stop is not a hit of breakpoint {id}: `{condition}` cannot be evaluated. {error}")
            }
        }
    }
}
