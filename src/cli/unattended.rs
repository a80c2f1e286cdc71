//! What triage and stress have in common: the GPU lock, the timeout, and files that could not be written.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::{Exit, print_error};
use crate::procedures::gpu_lock::GpuLockSettings;

/// What a JUnit file says while the run goes on, and so after SIGKILL.
pub const NO_RESULT: &str = "wavebreak has not finished, or was killed";
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

#[derive(Args)]
pub struct GpuLockOptions {
    /// Wait for an exclusive flock on FILE [default: $AMDGCN_AMDHSA_LOCK_FILE, else /tmp/gcn.lock]
    #[arg(long, value_name = "FILE", help_heading = "Sharing a GPU", num_args = 0..=1, require_equals = true)]
    lock: Option<Option<PathBuf>>,
    /// If the GPU is out of resources, run this shell command and try once more
    #[arg(long, value_name = "CMD", help_heading = "Sharing a GPU")]
    recover: Option<String>,
}

impl GpuLockOptions {
    pub fn settings(&self) -> GpuLockSettings {
        let lock = self.lock.clone().map(|file| file.unwrap_or_else(GpuLockSettings::default_lock_file));
        GpuLockSettings { lock, recover: self.recover.clone() }
    }
}

/// Reads `--timeout`.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    crate::config::parse_duration(text)
        .filter(|duration| !duration.is_zero() && *duration <= MAX_TIMEOUT)
        .ok_or("it is a number of seconds above 0 and up to a year, such as 30 or 0.5")
}

/// Tells of each output that failed. A finding keeps its exit code, but a pass that was not written is no pass.
pub fn exit_after_writing(exit: Exit, written: Vec<anyhow::Result<()>>) -> anyhow::Result<Exit> {
    let mut errors: Vec<_> = written.into_iter().filter_map(Result::err).collect();
    let fatal = if exit == Exit::Finding { None } else { errors.pop() };
    errors.iter().for_each(|error| print_error(format_args!("{error:#}")));
    // As text, so that a broken pipe behind `--junit` is not taken for a reader of ours that has seen enough.
    fatal.map_or(Ok(exit), |error| Err(anyhow::anyhow!("{error:#}")))
}
