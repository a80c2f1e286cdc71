//! Options that the unattended subcommands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::procedures::sharing::Sharing;

#[derive(Args)]
pub struct SharingOptions {
    /// Wait for an exclusive lock on this file [default: $AMDGCN_AMDHSA_LOCK_FILE, else /tmp/gcn.lock]
    #[arg(long, value_name = "FILE", help_heading = "Sharing a GPU", num_args = 0..=1, require_equals = true)]
    lock: Option<Option<PathBuf>>,
    /// If the GPU is out of resources, run this shell command and try once more
    #[arg(long, value_name = "CMD", help_heading = "Sharing a GPU")]
    recover: Option<String>,
}

impl SharingOptions {
    pub fn sharing(self) -> Sharing {
        Sharing { lock: self.lock.map(|file| file.unwrap_or_else(Sharing::usual_lock)), recover: self.recover }
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("it is a number of seconds above 0, such as 30 or 0.5")
}
