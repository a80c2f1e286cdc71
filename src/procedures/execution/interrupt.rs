//! Stops the program by whichever means works, or says what is left to do.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, timeout};

use super::locking::{lock, unlock};
use crate::gdb::Debugger;
use crate::journal::MessageKind;
use crate::protocol::*;
use crate::session::Target;

/// How long each means is given before the next is tried.
const TIMEOUT: Duration = Duration::from_millis(700);
const MORE_TRIES: usize = 4;
const LAST_TIMEOUT: Duration = Duration::from_secs(5);

/// What ctrl-c does: ends a step over a barrier, a run or a slow command.
pub async fn interrupt(gdb: &Debugger) -> Result<()> {
    gdb.count_interrupt();
    gdb.until(|target| !target.is_checking()).await?;
    let (is_running, is_busy) = (gdb.target().threads.running() > 0, gdb.target().unanswered().is_some());
    if is_running {
        return stop_all(gdb).await;
    }
    if is_busy && gdb.target().remote && !gdb.has_answered() {
        bail!("the launcher has not started GDB yet. Wait for it, or quit to end it");
    }
    if is_busy {
        gdb.send_sigint();
        let asked = gdb.target().unanswered().map(|(_, asked)| asked);
        let has_answered = |target: &Target| target.unanswered().map(|(_, asked)| asked) != asked;
        let is_silent = timeout(LAST_TIMEOUT, gdb.until(|target| has_answered(target) || target.threads.running() > 0));
        if is_silent.await.is_err() {
            bail!("GDB does not answer. Wait for it, or quit to end it");
        }
    }
    // A command may have been about to start the program.
    timeout(TIMEOUT, gdb.until(|target| target.unanswered().is_none() && !target.is_resuming())).await.ok();
    if gdb.target().threads.running() > 0 { stop_all(gdb).await } else { Ok(()) }
}

/// Stops every running thread.
pub async fn stop_all(gdb: &Debugger) -> Result<()> {
    let (inferiors, idle_host) = plan(&gdb.target());
    let mut stops = gdb.target().raw_stops;
    let asked =
        futures_util::future::join_all(inferiors.iter().map(|&(inferior, _)| gdb.ask(Interrupt::Inferior(inferior))));
    // The interrupt is a SIGINT, which only a host thread can take. With only waves running, one must be resumed.
    if let Some(host) = idle_host {
        lock(gdb, Locking::On);
        gdb.tell(Resume::continuing(host));
    }
    let was_heard = timeout(TIMEOUT, asked).await.is_ok();
    if !was_heard {
        // GDB runs the program in the foreground, and reads no command until it stops.
        gdb.send_sigint();
    }
    let mut has_stopped = stops_before_silence(gdb, TIMEOUT).await?;
    for _ in 0..MORE_TRIES {
        // GDB drops an interrupt that comes during a stop, even if the program goes on at once.
        let may_be_lost = std::mem::replace(&mut stops, gdb.target().raw_stops) < gdb.target().raw_stops;
        // In non-stop mode, the waves that GDB finds while it interrupts are left running.
        if has_stopped || !(may_be_lost || gdb.target().non_stop) {
            break;
        }
        let inferiors = plan(&gdb.target()).0;
        inferiors.into_iter().for_each(|(inferior, _)| gdb.tell(Interrupt::Inferior(inferior)));
        has_stopped = stops_before_silence(gdb, TIMEOUT).await?;
    }
    if !has_stopped && was_heard && !gdb.target().non_stop {
        gdb.message(MessageKind::Notice, "The program ignores SIGINT, so it is sent SIGSTOP.");
        gdb.tell(Console { lines: vec!["handle SIGSTOP nopass".into()], read_only: true });
        inferiors
            .iter()
            .filter_map(|&(_, pid)| pid)
            .for_each(|pid| gdb.tell(SendSignal { pid, signal: "STOP".into() }));
    }
    has_stopped = has_stopped || stops_before_silence(gdb, LAST_TIMEOUT).await?;
    if !has_stopped {
        bail!("the program does not stop. Interrupt it again, or quit to end it together with the debugger");
    }
    if idle_host.is_some() {
        unlock(gdb);
    }
    Ok(())
}

/// The inferiors to interrupt, with their pids, and a host thread if none of them has one running.
fn plan(target: &Target) -> (Vec<(InferiorId, Option<u32>)>, Option<ThreadId>) {
    let running = || target.threads.iter().filter(|thread| thread.running);
    let mut inferiors: Vec<_> = itertools::Itertools::unique(running().map(|thread| thread.inferior)).collect();
    if !target.non_stop {
        inferiors.truncate(1);
    }
    let first_thread = inferiors.first().and_then(|&inferior| target.threads.of(inferior).next());
    let only_waves_run = !target.non_stop
        && running().all(|thread| thread.is_wave() || (thread.identity.is_none() && target.focus.lane.is_some()));
    let idle_host = first_thread.filter(|thread| only_waves_run && !thread.running).map(|thread| thread.id);
    (inferiors.into_iter().map(|id| (id, target.inferior(id).and_then(|inferior| inferior.pid))).collect(), idle_host)
}

/// Waits for the stop for as long as GDB keeps finding threads: thousands of waves take seconds to report.
async fn stops_before_silence(gdb: &Debugger, silence: Duration) -> Fact<bool> {
    let began = Instant::now();
    let is_stopped = |target: &Target| target.threads.running() == 0 && !target.is_resuming();
    loop {
        let (version, stops) = (gdb.target().threads.version(), gdb.target().raw_stops);
        if let Ok(stopped) = timeout(silence, gdb.until(is_stopped)).await {
            return stopped.map(|()| true);
        }
        if gdb.target().threads.version() == version {
            return Ok(false);
        }
        // The program's own threads may come and go for ever. GDB then has time to answer, and reports no stops.
        let reports_stops = gdb.target().non_stop && gdb.target().raw_stops > stops;
        if began.elapsed() > LAST_TIMEOUT && !reports_stops && timeout(silence, gdb.ask(CurrentInferior)).await.is_ok()
        {
            return Ok(is_stopped(&gdb.target()));
        }
    }
}
