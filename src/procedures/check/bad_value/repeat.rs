//! Has the probe restore a launch's memory and make the launch again.

use anyhow::{Result, ensure};

use super::Lead;
use crate::journal::CheckWork;
use crate::protocol::*;

/// Returns with the probe stopped just before the launch. One that is under way is first left to end.
pub async fn prepare(lead: &Lead<'_>) -> Result<()> {
    let (checking, host) = (lead.checking, lead.launch.host);
    lead.progress(CheckWork::Repeating);
    run_to_end(lead).await?;
    checking.answer(host, ProbeAnswer::Repeat).await?;
    checking.run_all(host).await?;
    let is_restored = checking.is_at_probe_stop() && checking.read_probe(host).await?.reason == CheckReason::Restored;
    ensure!(is_restored, "the launch's memory cannot be restored");
    Ok(())
}

/// Returns with the probe stopped after the launch.
pub async fn run_to_end(lead: &Lead<'_>) -> Result<()> {
    let (checking, host) = (lead.checking, lead.launch.host);
    checking.delete_all();
    // The user's breakpoints have had their turn in the launch itself.
    checking.disable_user_breakpoints();
    while !checking.is_at_probe_stop() || checking.read_probe(host).await?.reason == CheckReason::Restored {
        checking.run_all(host).await?;
    }
    Ok(())
}
