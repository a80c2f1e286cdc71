//! What a stress run planned, did and learnt outside MI. Recordings store these by name.

use serde::{Deserialize, Serialize};

use crate::protocol::{BreakpointId, InferiorId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StressStep {
    Planned(StressPlan),
    RoundBegan {
        inferiors: usize,
    },
    /// This row is that inferior of the entry's debugger.
    Enrolled {
        row: usize,
        inferior: InferiorId,
        device: String,
    },
    /// Where the inferiors must stop, and the kernels that the program is known to have.
    Aimed {
        location: String,
        host_stops: HostStops,
        kernels: Vec<String>,
    },
    Ordered(Order),
    Planted(BreakpointId),
    /// While paused, wavebreak starts and resumes nothing, and the round's clock is paused.
    Paused(bool),
    Failed {
        row: usize,
        cause: FailureCause,
        message: String,
    },
    Examined {
        row: usize,
        stacks: Vec<Stack>,
    },
    /// The entry's debugger has not answered for this many seconds.
    Silent(f64),
    RoundEnded,
    /// The last round does not count: it is tried again after a recovery.
    Retried,
    Finished(StressEnd),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StressPlan {
    /// The number of inferiors in each round.
    pub rounds: Vec<usize>,
    pub spawn: Spawn,
    pub expect_hits: Option<u64>,
    pub hold: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Spawn {
    /// One GDB holds all the inferiors
    #[default]
    AddInferior,
    /// The program forks its own children, and -n is how many to expect
    Fork,
    /// One GDB for each inferior
    SeparateGdb,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// Start the inferiors one at a time, and let them exit one at a time
    Serial,
    /// Start them all at once, and release them all at once
    Overlapped,
}

/// Which hits of the breakpoint in host code count as the kernel stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum HostStops {
    #[default]
    Never,
    /// Before a kernel loads, a breakpoint on one of its lines slides to the next line of host code.
    AtLine(u32),
    Anywhere,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureCause {
    NotStarted,
    NoMain,
    NoKernel,
    Crash,
    ExitCode,
    Hang,
    Hits,
    Debugger,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub thread: String,
    /// Innermost first.
    pub frames: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StressEnd {
    Completed,
    Skipped(String),
    /// wavebreak could not do the job.
    Error(String),
    Interrupted,
}
