//! One process of a job, which has a debugger of its own.

use serde::{Deserialize, Serialize};

use crate::protocol::OsText;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobProcess {
    /// On its own machine.
    pub pid: u32,
    /// `None` if it is debugged on wavebreak's machine.
    pub host: Option<String>,
    pub program: OsText,
    /// From the launcher's variables, as is the size of the job.
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    /// It waited for its debugger before it first used a GPU. Otherwise it was already under way.
    pub was_held: bool,
}

impl JobProcess {
    /// `rank 3 (app, process 4182 on node7)`, or `process 4182 (app)`.
    pub fn full_name(&self) -> String {
        let (pid, program) = (self.pid, self.program.file_name());
        let on_host = self.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        match self.rank {
            Some(rank) => format!("rank {rank} ({program}, process {pid}{on_host})"),
            None => format!("process {pid}{on_host} ({program})"),
        }
    }
}
