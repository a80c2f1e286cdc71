//! One resume of one thread. Steps and traces are made of these.

use std::time::Duration;

use anyhow::Result;

use super::hostcall;
use crate::gdb::Debugger;
use crate::protocol::*;
use crate::session::Target;

const LOOK_AGAIN: Duration = Duration::from_millis(400);

/// Resumes one thread and gives the stop that ends the step.
pub async fn resume_thread(gdb: &Debugger, context: Context, resume_kind: ResumeKind) -> Result<Stop> {
    let (held_back, interrupts) = (unreported_breakpoint_hit(&gdb.target(), context.thread), gdb.interrupts());
    let stop = resume_until_stop(gdb, context, resume_kind).await?;
    let is_that_hit = matches!(stop.reason, StopReason::Breakpoint(_)) && stop.thread == Some(context.thread);
    let has_not_moved = held_back.is_some() && stop.frame.as_ref().map(|frame| frame.address) == held_back;
    if is_that_hit && has_not_moved && gdb.interrupts() == interrupts {
        return resume_until_stop(gdb, context, resume_kind).await;
    }
    Ok(stop)
}

/// The breakpoint at which a wave is stopped without having reported it. Resumed, it reports that and does not move.
pub fn unreported_breakpoint_hit(target: &Target, wave: ThreadId) -> Option<Address> {
    let address =
        target.threads.get(wave).filter(|thread| thread.is_wave() && thread.stop.is_none())?.frame.as_ref()?.address;
    let mut locations = target
        .breakpoints
        .values()
        .filter(|breakpoint| breakpoint.enabled)
        .flat_map(|breakpoint| &breakpoint.locations);
    locations.any(|location| location.address == address).then_some(address)
}

async fn resume_until_stop(gdb: &Debugger, context: Context, resume_kind: ResumeKind) -> Result<Stop> {
    let stops = gdb.target().raw_stops;
    resume(gdb, Resume { context, resume_kind }).await?;
    let is_still = |target: &Target| !target.threads.get(context.thread).is_some_and(|thread| thread.running);
    let is_over = |target: &Target| {
        (target.raw_stops > stops && is_still(target))
            || target.threads.get(context.thread).is_none() && (target.non_stop || !target.has_process())
    };
    if context.lane.is_some() {
        wait_watching_for_wave_exit(gdb, |target| is_over(target) || target.threads.get(context.thread).is_none())
            .await?;
        // When a wave steps off its end, GDB 18.1 stops the others with no `*stopped`. Only a list tells.
        if !is_over(&gdb.target()) {
            let list = gdb.target().list_threads();
            gdb.ask(list).await.ok();
        }
        wait_watching_for_wave_exit(gdb, is_over).await?
    } else {
        gdb.until(is_over).await?
    }
    let target = gdb.target();
    let own_stop = target.threads.get(context.thread).and_then(|thread| thread.stop.as_deref());
    Ok(own_stop.or(target.raw_stop.as_ref()).cloned().unwrap_or(Stop::without_thread(StopReason::Other(String::new()))))
}

/// Returns once the session shows the resume. `*running` comes after the reply, and until then the thread seems stopped.
pub async fn resume(gdb: &Debugger, resume: Resume) -> Fact<()> {
    gdb.ask(resume).await?;
    gdb.until(|target| !target.is_resuming()).await
}

/// Waits for a condition that the end of a wave can bring about, which GDB does not notice by itself.
/// Meanwhile it lets the host answer the waves' hostcalls.
pub async fn wait_watching_for_wave_exit(gdb: &Debugger, holds: impl Fn(&Target) -> bool) -> Fact<()> {
    loop {
        match tokio::time::timeout(LOOK_AGAIN, gdb.until(&holds)).await {
            Ok(outcome) => return outcome.and(hostcall::stop_runtime_threads(gdb).await),
            Err(_) if gdb.target().unanswered().is_none() => {
                gdb.tell(RefreshThreads);
                hostcall::resume_runtime_threads(gdb);
            }
            Err(_) => {}
        }
    }
}
