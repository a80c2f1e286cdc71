//! Which debuggers belong to the job that the latest run started.

use std::sync::Arc;

use super::{Session, Target};
use crate::journal::{DebuggerId, JobProcess};
use crate::protocol::Stop;

#[derive(Clone, Default)]
pub(super) struct Job {
    root: DebuggerId,
    followed: Arc<Vec<DebuggerId>>,
}

impl Job {
    pub fn started_by(root: DebuggerId) -> Self {
        Self { root, followed: Arc::default() }
    }

    pub fn add(&mut self, debugger: DebuggerId) {
        Arc::make_mut(&mut self.followed).push(debugger);
    }
}

impl Session {
    /// The debugger of the command that the user gave.
    pub fn root(&self) -> DebuggerId {
        self.job.root
    }

    /// Whether any process but the root's has a debugger.
    pub fn is_job(&self) -> bool {
        !self.job.followed.is_empty()
    }

    pub fn followed_count(&self) -> usize {
        self.job.followed.len()
    }

    /// The other processes, in the order of their arrival. Those that have ended are among them.
    pub fn followed(&self) -> impl Iterator<Item = (DebuggerId, &Target, &JobProcess)> {
        self.job.followed.iter().filter_map(|&debugger| {
            let target = self.target(debugger);
            Some((debugger, target, target.process.as_deref()?))
        })
    }
}

impl Target {
    /// Whether its process is at a fault, a breakpoint or the end of a step.
    pub fn has_stopped_by_itself(&self) -> bool {
        let is_own = |stop: &Stop| !stop.is_from_outside() && !stop.ends_process();
        self.has_process() && (self.has_fault() || self.stop.as_ref().is_some_and(is_own))
    }

    /// Whether this is a root that has not loaded the GPU's runtime, such as a script or `mpirun`.
    pub fn is_launcher(&self) -> bool {
        self.process.is_none() && !self.uses_gpu_runtime()
    }
}
