//! How the GPU was shared with other jobs: the wait for the lock, and the recovery.

use std::time::Duration;

use serde::Serialize;

use super::Scrollback;
use crate::journal::GpuLockStep;

#[derive(Clone, Debug, Default)]
pub struct GpuLockState {
    pub lock: Option<LockReport>,
    pub recovery: Option<RecoveryReport>,
    /// When the wait or the recovery began, while it lasts.
    busy_since: Option<Duration>,
}

/// Reports hold this and [`RecoveryReport`] as they are.
#[derive(Clone, Debug, Serialize)]
pub struct LockReport {
    pub file: String,
    /// `None` until the lock is ours.
    pub waited_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RecoveryReport {
    pub command: String,
    pub exit_code: Option<i32>,
    pub output: String,
}

impl GpuLockState {
    /// What is being waited for, and since when.
    pub fn activity(&self) -> Option<(String, Duration)> {
        let since = self.busy_since?;
        Some(match &self.recovery {
            Some(recovery) => (format!("recovering the GPU with `{}`", recovery.command), since),
            None => (format!("waiting for the lock {}", self.lock.as_ref()?.file), since),
        })
    }

    /// A line each for a summary.
    pub fn remarks(&self) -> Vec<String> {
        let lock = self.lock.iter().filter_map(|LockReport { file, waited_seconds }| {
            Some(format!("Waited {:.1} s for the lock {file}.", (*waited_seconds)?))
        });
        let recovery = self.recovery.iter().map(|RecoveryReport { command, exit_code, .. }| {
            let outcome = if *exit_code == Some(0) { "" } else { ", which failed," };
            format!("The GPU was out of resources: ran `{command}`{outcome} and tried once more.")
        });
        lock.chain(recovery).collect()
    }

    pub(super) fn apply(&mut self, step: &GpuLockStep, at: Duration) {
        let began = self.busy_since.take().unwrap_or(at);
        match step.clone() {
            GpuLockStep::Waiting { file } => {
                (self.lock, self.busy_since) = (Some(LockReport { file, waited_seconds: None }), Some(at));
            }
            GpuLockStep::Locked { file } => {
                self.lock = Some(LockReport { file, waited_seconds: Some(at.saturating_sub(began).as_secs_f64()) });
            }
            GpuLockStep::Recovering { command } => {
                self.recovery = Some(RecoveryReport { command, exit_code: None, output: String::new() });
                self.busy_since = Some(at);
            }
            GpuLockStep::Recovered { exit_code, output } => {
                self.recovery = self.recovery.take().map(|recovery| RecoveryReport { exit_code, output, ..recovery });
            }
        }
    }
}

/// Whether this is the runtime's complaint that `--recover` answers.
///
/// HIP also prints that status when a running program's queue lacks memory. That is no reason to reset a shared GPU.
pub fn says_out_of_resources(line: &str) -> bool {
    line.contains("HSA_STATUS_ERROR_OUT_OF_RESOURCES") && !line.contains("Callback: Queue")
}

pub fn is_out_of_resources(output: &Scrollback) -> bool {
    output.lines().any(|line| says_out_of_resources(&line.text))
}
