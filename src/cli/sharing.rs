//! The options with which triage and stress share a GPU with other jobs.

use std::path::PathBuf;

use clap::Args;

use crate::procedures::sharing::Sharing;

#[derive(Args)]
pub struct SharingOptions {
    /// Wait for an exclusive flock on FILE [default: $AMDGCN_AMDHSA_LOCK_FILE, else /tmp/gcn.lock]
    #[arg(long, value_name = "FILE", help_heading = "Sharing a GPU", num_args = 0..=1, require_equals = true)]
    lock: Option<Option<PathBuf>>,
    /// If the GPU is out of resources, run this shell command and try once more
    #[arg(long, value_name = "CMD", help_heading = "Sharing a GPU")]
    recover: Option<String>,
}

impl SharingOptions {
    pub fn sharing(&self) -> Sharing {
        let lock = self.lock.clone().map(|file| file.unwrap_or_else(Sharing::usual_lock));
        Sharing { lock, recover: self.recover.clone() }
    }
}
