//! One resume of one thread. Steps and traces are made of these.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::hostcall;
use crate::gdb::Debugger;
use crate::protocol::*;
use crate::session::{Target, Thread};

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
    let (stops, interrupts) = (gdb.target().raw_stops, gdb.interrupts());
    let is_one_instruction = matches!(resume_kind, ResumeKind::StepInstruction | ResumeKind::NextInstruction);
    let has_lanes =
        gdb.target().capabilities().lanes && gdb.target().threads.get(context.thread).is_some_and(Thread::is_wave);
    let suspended = (is_one_instruction && has_lanes).then(|| gdb.ask(SuspendLaneDivergence));
    let resumed = gdb.ask(Resume { context, resume_kind });
    let _restore = match suspended {
        Some(was_on) => was_on.await.is_ok_and(|was_on| *was_on).then(|| LaneDivergenceOff(gdb)),
        None => None,
    };
    resumed.await?;
    gdb.until(|target| !target.is_resuming()).await?;
    let is_still = |target: &Target| !target.threads.get(context.thread).is_some_and(|thread| thread.running);
    let is_over = |target: &Target| {
        (target.raw_stops > stops && is_still(target))
            || target.threads.get(context.thread).is_none() && (target.non_stop || !target.has_process())
    };
    if context.lane.is_some() {
        watch_for_wave_exit(gdb, interrupts, |target| is_over(target) || target.threads.get(context.thread).is_none())
            .await?;
        // When a wave steps off its end, GDB 18.1 stops the others with no `*stopped`. Only a list tells.
        if !is_over(&gdb.target()) {
            let list = gdb.target().list_threads();
            gdb.ask(list).await.ok();
        }
        watch_for_wave_exit(gdb, interrupts, is_over).await?
    } else {
        gdb.until(is_over).await?
    }
    gdb.gather(|lookup| lookup.check_hits([context.thread])).await;
    let target = gdb.target();
    let thread = target.threads.get(context.thread);
    let stop = thread.and_then(|thread| thread.stop.as_deref()).or(target.raw_stop.as_ref()).cloned();
    let stop = stop.unwrap_or(Stop::without_thread(StopReason::Other(String::new())));
    Ok(match thread.and_then(Thread::hidden_signal) {
        Some(signal) => Stop { reason: StopReason::Signal(signal.clone()), ..stop },
        None => stop,
    })
}

/// Switches ROCgdb's lane divergence on again, also when a step is given up.
struct LaneDivergenceOff<'a>(&'a Debugger);

impl Drop for LaneDivergenceOff<'_> {
    fn drop(&mut self) {
        self.0.tell(RestoreLaneDivergence);
    }
}

/// Call before a continue. It fails if a hit turns out to be a fault, and has GDB pass on those that are known.
pub async fn keep_hidden_faults(gdb: &Debugger) -> Result<()> {
    let hidden = |target: &Target| -> Vec<_> {
        target.threads.iter().filter_map(|wave| Some((wave.id, wave.hidden_signal()?.name.clone()))).collect()
    };
    let known = hidden(&gdb.target());
    gdb.gather(|lookup| lookup.check_hits(lookup.target.threads.iter().map(|thread| thread.id))).await;
    ensure!(
        hidden(&gdb.target()).len() == known.len(),
        "a wave at a breakpoint has faulted; continue again to pass the signal on"
    );
    known.into_iter().for_each(|(thread, signal)| gdb.tell(QueueSignal { thread, signal }));
    Ok(())
}

/// Returns once the session shows the resume. `*running` comes after the reply, and until then the thread seems stopped.
pub async fn resume(gdb: &Debugger, resume: Resume) -> Fact<()> {
    gdb.ask(resume).await?;
    gdb.until(|target| !target.is_resuming()).await
}

/// Waits for a condition that the end of a wave can bring about, which GDB does not notice by itself.
/// Meanwhile it lets the host answer the waves' hostcalls.
pub async fn wait_watching_for_wave_exit(gdb: &Debugger, holds: impl Fn(&Target) -> bool) -> Fact<()> {
    watch_for_wave_exit(gdb, gdb.interrupts(), holds).await
}

/// `interrupts` is their count when the waves were resumed.
async fn watch_for_wave_exit(gdb: &Debugger, interrupts: u64, holds: impl Fn(&Target) -> bool) -> Fact<()> {
    loop {
        match tokio::time::timeout(LOOK_AGAIN, gdb.until(&holds)).await {
            // Ctrl-c stops the host's threads itself, and a second interrupt would stay pending.
            Ok(outcome) if gdb.interrupts() != interrupts => return outcome,
            Ok(outcome) => return outcome.and(hostcall::stop_runtime_threads(gdb).await),
            Err(_) if gdb.target().unanswered().is_none() => {
                gdb.tell(RefreshThreads);
                hostcall::resume_runtime_threads(gdb);
            }
            Err(_) => {}
        }
    }
}
