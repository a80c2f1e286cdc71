//! What the report of a job says of each of its processes.

use serde::{Deserialize, Serialize};

use super::Outcome;
use super::host_call::HostReport;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessReport {
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    /// The root has none once it has ended.
    pub pid: Option<u32>,
    /// `None` on wavebreak's own machine.
    pub node: Option<String>,
    pub program: Option<String>,
    /// `None` if its debugger was lost.
    pub outcome: Option<Outcome>,
    pub headline: String,
    pub signal: Option<String>,
    pub exit_code: Option<i32>,
    pub waves: usize,
    pub host: Option<HostReport>,
    /// The error's name.
    pub hip_error: Option<String>,
}
