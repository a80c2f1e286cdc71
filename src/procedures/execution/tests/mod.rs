//! Steps, barriers and interrupts against a scripted GDB, in orders of events that depend on timing.
//!
//! At the end of each test, [`scripted::run`] checks that no breakpoint, locking or hidden stop is left behind.

mod barriers;
mod interrupts;
mod steps;

use anyhow::Result;
use tokio::task::JoinHandle;

use super::{interrupt, step};
use crate::gdb::scripted::{self, Mode::*, *};
use crate::protocol::*;

fn press_next(gdb: &ScriptedGdb) -> JoinHandle<Result<()>> {
    gdb.start(async |debugger| step(&debugger, ResumeKind::Next).await)
}

fn press_ctrl_c(gdb: &ScriptedGdb) -> JoinHandle<Result<()>> {
    gdb.start(async |debugger| interrupt::interrupt(&debugger).await)
}

/// The stop that the user sees, as `REASON in THREAD at PC`.
fn shown(gdb: &ScriptedGdb) -> String {
    let Some(stop) = gdb.debugger.target().stop.clone() else { return "no stop".into() };
    let reason = match stop.reason {
        StopReason::Signal(signal) => format!("signal {}", signal.name),
        reason => format!("{reason:?}"),
    };
    match stop.thread.zip(stop.frame) {
        Some((thread, frame)) => format!("{reason} in {thread} at {:#x}", frame.address.0),
        None => reason,
    }
}

fn stops_shown(gdb: &ScriptedGdb) -> usize {
    gdb.debugger.target().stops
}

/// Lets a stopped thread run in the background, in non-stop mode.
async fn let_run(gdb: &mut ScriptedGdb, thread: u32) {
    gdb.debugger.tell(Resume::continuing(ThreadId(thread)));
    gdb.expect("-exec-continue").await.running(thread).pass(Default::default()).await;
}
