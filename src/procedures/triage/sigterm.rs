//! Keeps GDB and the program alive for the report when Slurm sends SIGTERM to every process of the job.

use std::time::Duration;

use anyhow::Result;

use crate::gdb::Debugger;
use crate::procedures::execution::{self, interrupt};
use crate::protocol::*;

/// Slurm signals the processes one by one, so the program's SIGTERM may come this long before ours.
const MAX_DELAY: Duration = Duration::from_secs(1);

/// Makes GDB ignore the signal, which takes Python, and stop the program when it gets one.
pub async fn intercept(gdb: &Debugger) {
    gdb.tell(Console::handle("SIGTERM", "stop print pass"));
    gdb.ask(ignore_sigterm()).await.ok();
}

pub fn has_stopped_the_program(gdb: &Debugger) -> bool {
    let target = gdb.target();
    let reason = target.stop.as_ref().map(|stop| &stop.reason);
    matches!(reason, Some(StopReason::Signal(signal)) if signal.name == "SIGTERM")
}

/// Lets the program have its SIGTERM. If wavebreak gets one too meanwhile, the caller drops this future.
pub async fn pass_on_later(gdb: &Debugger) -> Result<()> {
    tokio::time::sleep(MAX_DELAY).await;
    if gdb.target().is_running() {
        interrupt::stop_all(gdb).await?;
    }
    execution::resume(gdb, true).await
}

/// Sampling runs the program, which must not get the signal then.
pub fn discard(gdb: &Debugger) {
    gdb.tell(Console::handle("SIGTERM", "nostop noprint nopass"));
}
