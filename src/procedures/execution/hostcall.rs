//! Lets a wave that moves alone get through `printf`, `assert` and `malloc`.
//!
//! These are hostcalls: the wave sleeps until a thread of the HIP runtime has answered (ROCm/clr, `devhostcall.cpp`).
//! So when waves are slow to stop, the runtime's threads are resumed too. The program's own threads stay stopped.

use super::interrupt::stop_all;
use super::locking::lock;
use crate::gdb::Debugger;
use crate::protocol::*;
use crate::session::Target;

/// Does nothing if the runtime's threads may be running already.
pub fn resume_runtime_threads(gdb: &Debugger) {
    let is_needed = {
        let target = gdb.target();
        let mut hosts = target.threads.iter().filter(|thread| thread.is_host());
        if target.non_stop {
            hosts.any(|host| !host.running)
        } else {
            target.locking != Locking::Off && hosts.all(|host| !host.running)
        }
    };
    if is_needed {
        // Under `step` locking, a continue would resume every thread.
        lock(gdb, Locking::On);
        gdb.tell(ResumeRuntimeThreads);
    }
}

/// Whether the last moving wave has ended, and left the runtime's threads running with nothing to stop them.
fn only_runtime_threads_run(target: &Target) -> bool {
    let mut running = target.threads.iter().filter(|thread| thread.running).peekable();
    let is_locked = !target.non_stop && target.locking == Locking::On;
    is_locked && running.peek().is_some() && running.all(|thread| thread.is_host())
}

pub async fn stop_runtime_threads(gdb: &Debugger) -> Fact<()> {
    if only_runtime_threads_run(&gdb.target()) {
        // After a step, GDB 18.1 has stopped them with no `*stopped`. Only a list tells.
        let list = gdb.target().list_threads();
        gdb.ask(list).await.ok();
    }
    if only_runtime_threads_run(&gdb.target()) {
        Box::pin(stop_all(gdb)).await.map_err(Unavailable::because)?;
    }
    Ok(())
}
