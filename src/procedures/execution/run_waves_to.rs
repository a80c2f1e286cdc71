//! Moves chosen waves, and no others, to chosen addresses. Its stops and breakpoints are hidden from the user.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::interrupt::stop_all;
use super::locking::{lock, unlock};
use super::resume::{resume, resume_thread, wait_watching_for_wave_exit};
use crate::gdb::Debugger;
use crate::isa::Architecture;
use crate::journal::{MessageKind, Note};
use crate::protocol::*;
use crate::report::words;
use crate::session::{Lookup, Target, Thread};

/// After this long with no stop, the waves under way are taken to be waiting for those that are not.
const BARRIER_TIMEOUT: Duration = Duration::from_millis(500);
const LINE_TIMEOUT: Duration = Duration::from_secs(3);
/// Up to this many waves are placed one by one, which is quicker than listing thousands.
const FEW: usize = 32;

/// Several resumes that the user sees as one.
pub struct HiddenStops<'a> {
    gdb: &'a Debugger,
    interrupts: u64,
}

impl<'a> HiddenStops<'a> {
    pub fn begin(gdb: &'a Debugger) -> Self {
        gdb.note(Note::HideStops);
        Self::already_begun(gdb)
    }

    /// The session hides stops by itself when the probe stops the program for a check.
    pub fn already_begun(gdb: &'a Debugger) -> Self {
        Self { gdb, interrupts: gdb.interrupts() }
    }

    pub fn check(&self) -> Result<()> {
        ensure!(self.gdb.interrupts() == self.interrupts, "interrupted");
        Ok(())
    }

    pub async fn end(self, subject: ThreadId) {
        locate(self.gdb, &[subject]).await;
        self.gdb.note(Note::ShowStops(Some(subject)));
    }
}

/// Takes a workgroup over a barrier. Gives false if something else, such as a fault, stopped it.
pub async fn run_workgroup_over_barrier(
    hidden_stops: &HiddenStops<'_>,
    waves: &[ThreadId],
    landings: &[Address],
) -> Result<bool> {
    let gdb = hidden_stops.gdb;
    let mut internal_breakpoints = InternalBreakpoints::prepare(gdb);
    let crossed = async {
        // A wave that is still where the last barrier left it would report that place again at once.
        let away = waves_elsewhere(gdb, waves, landings).await;
        for &wave in waves.iter().filter(|wave| !away.contains(wave)) {
            hidden_stops.check()?;
            resume_thread(gdb, Context::of(wave), ResumeKind::StepInstruction).await?;
        }
        internal_breakpoints.insert_internal_breakpoints(gdb, landings, waves).await?;
        let mut moving = waves.to_vec();
        while !moving.is_empty() {
            hidden_stops.check()?;
            release(hidden_stops, &moving, landings).await?;
            while timeout(BARRIER_TIMEOUT, still(gdb, waves)).await.is_err() {
                release(hidden_stops, waves, &[]).await?;
            }
            if !internal_breakpoints.explain_last_stop(hidden_stops, waves) {
                // They may be waiting at the barrier for a wave that has faulted.
                stop_waves(gdb, waves).await?;
                return Ok(false);
            }
            moving = waves_elsewhere(gdb, waves, landings).await;
        }
        Ok(true)
    };
    let outcome = crossed.await;
    internal_breakpoints.clear(gdb);
    outcome
}

/// Brings every resident wave of this wave's dispatch to a place.
pub async fn run_dispatch_to(gdb: &Debugger, subject: ThreadId, place: LocationSpec) -> Result<()> {
    let addresses = addresses_of(gdb, subject, place).await?;
    let waves = gdb.gather(|lookup| lookup.threads_listed().map(|()| dispatch_of(lookup.target, subject))).await?;

    let hidden_stops = HiddenStops::begin(gdb);
    let mut internal_breakpoints = InternalBreakpoints::prepare(gdb);
    let gathered = async {
        internal_breakpoints.insert_internal_breakpoints(gdb, &addresses, &waves).await?;
        let mut moving = waves_elsewhere(gdb, &waves, &addresses).await;
        // One continue starts them all at once. Each that is late then needs a command of its own.
        let has_fault = gdb.target().has_fault();
        if moving.len() == waves.len() && waves.len() > FEW && !gdb.target().non_stop && !has_fault {
            lock(gdb, Locking::Off);
            resume_thread(gdb, Context::of(subject), ResumeKind::Continue).await?;
            lock(gdb, Locking::On);
            if !internal_breakpoints.explain_last_stop(&hidden_stops, &waves) {
                return Ok(());
            }
            moving = waves_elsewhere(gdb, &waves, &addresses).await;
        }
        while !moving.is_empty() {
            hidden_stops.check()?;
            release(&hidden_stops, &moving, &addresses).await?;
            if timeout(LINE_TIMEOUT, still(gdb, &moving)).await.is_err() {
                return stop_all(gdb).await;
            }
            if !internal_breakpoints.explain_last_stop(&hidden_stops, &waves) {
                return stop_waves(gdb, &waves).await;
            }
            moving = waves_elsewhere(gdb, &moving, &addresses).await;
        }
        Ok(())
    };
    let outcome = gathered.await;
    internal_breakpoints.clear(gdb);
    unlock(gdb);
    let late = waves_elsewhere(gdb, &waves, &addresses).await.len();
    let left = waves.iter().filter(|&&wave| gdb.target().threads.get(wave).is_some()).count();
    hidden_stops.end(subject).await;
    gdb.message(MessageKind::Notice, format!("{} of {} arrived.", left - late, words::counted(waves.len(), "wave")));
    outcome
}

/// Where on the GPU a wave's breakpoints must lie to stop it at a place.
pub async fn addresses_of(gdb: &Debugger, wave: ThreadId, place: LocationSpec) -> Result<Vec<Address>> {
    let goal = gdb.ask(InsertBreakpoint { internal: true, ..InsertBreakpoint::at(place) }).await?;
    gdb.tell(ChangeBreakpoints { ids: vec![goal.id], change: Change::Delete });
    let on_gpu = |lookup: &Lookup| -> Option<Vec<_>> {
        let thread = lookup.thread(wave).ok()?;
        let inferior = lookup.target.inferior(thread.inferior)?;
        let architecture = thread.frame.as_ref().and_then(|frame| frame.gpu_architecture.as_deref());
        let has_clauses = architecture.is_some_and(|name| Architecture::of(name).has_clauses);
        let allowed = |address| match has_clauses.then(|| lookup.listing(wave, address)) {
            Some(Ok(listing)) => listing.breakpoint_place(address),
            _ => address,
        };
        let addresses = goal.locations.iter().map(|location| location.address);
        Some(addresses.filter(|&address| inferior.is_gpu_code(address)).map(allowed).collect())
    };
    let addresses = gdb.gather(on_gpu).await.unwrap_or_default();
    ensure!(
        !addresses.is_empty(),
        "there is no device code there, so a wave cannot reach it; set a breakpoint and continue"
    );
    Ok(addresses)
}

/// Sends hidden breakpoints, one for each address and owner, and later gives each one's number or GDB's refusal.
pub fn insert_internal_breakpoints<A: Iterator<Item = Address>>(
    gdb: &Debugger,
    addresses: A,
    owners: &[Option<ThreadId>],
) -> impl Future<Output = Vec<Fact<BreakpointId>>> + use<A> {
    let hidden = |(address, &thread)| {
        gdb.ask(InsertBreakpoint { thread, internal: true, ..InsertBreakpoint::at(LocationSpec::Address(address)) })
    };
    let planted: Vec<_> = itertools::iproduct!(addresses, owners).map(hidden).collect();
    async move { join_all(planted).await.into_iter().map(|breakpoint| Ok(breakpoint?.id)).collect() }
}

/// GDB has already deleted the breakpoints of a wave that ended.
pub fn delete_internal_breakpoints(gdb: &Debugger, owner: ThreadId, ids: Vec<BreakpointId>) {
    if gdb.target().threads.get(owner).is_some() {
        gdb.tell(ChangeBreakpoints { ids, change: Change::Delete });
    }
}

/// Hidden breakpoints at the goal, with the user's own switched off: their pending hits would end each run at once.
struct InternalBreakpoints {
    hidden: Vec<BreakpointId>,
    disabled: Vec<BreakpointId>,
    /// The count of stops when they were planted.
    stops: usize,
}

impl InternalBreakpoints {
    fn prepare(gdb: &Debugger) -> Self {
        let is_armed = |breakpoint: &&std::sync::Arc<Breakpoint>| breakpoint.enabled && breakpoint.is_in_code();
        let disabled: Vec<_> =
            gdb.target().breakpoints.values().filter(is_armed).map(|breakpoint| breakpoint.id).collect();
        gdb.tell(ChangeBreakpoints { ids: disabled.clone(), change: Change::Disable });
        lock(gdb, Locking::On);
        Self { hidden: Vec::new(), disabled, stops: gdb.target().raw_stops }
    }

    /// Fails unless all are set: a wave with no breakpoint ahead would run to the end of its kernel.
    async fn insert_internal_breakpoints(
        &mut self,
        gdb: &Debugger,
        addresses: &[Address],
        waves: &[ThreadId],
    ) -> Result<()> {
        // In non-stop mode other waves may be running, and must not be caught.
        let is_shared = !gdb.target().non_stop || waves.len() > FEW;
        let living = waves.iter().copied().filter(|&wave| gdb.target().threads.get(wave).is_some());
        let owners = if is_shared { vec![None] } else { living.map(Some).collect() };
        let planted = insert_internal_breakpoints(gdb, addresses.iter().copied(), &owners).await;
        self.hidden = planted.iter().flatten().copied().collect();
        self.stops = gdb.target().raw_stops;
        planted.into_iter().try_for_each(|id| id.map(drop)).context("cannot set a breakpoint for the waves to stop at")
    }

    /// Whether the last stop is a wave arriving or ending, and no news for the user.
    fn explain_last_stop(&self, hidden_stops: &HiddenStops, waves: &[ThreadId]) -> bool {
        let target = hidden_stops.gdb.target();
        if hidden_stops.check().is_err() || has_event(&target, waves) {
            return false;
        }
        let is_new = |stop: &&Stop| target.raw_stops > self.stops && concerns(&target, stop, waves);
        target.raw_stop.as_ref().filter(is_new).is_none_or(|stop| match &stop.reason {
            StopReason::Breakpoint(id) => self.hidden.contains(id),
            StopReason::WaveEnded(_) => true,
            StopReason::Other(why) => why.is_empty() || why == "no-resumed",
            _ => false,
        })
    }

    fn clear(self, gdb: &Debugger) {
        gdb.tell(ChangeBreakpoints { ids: self.hidden, change: Change::Delete });
        gdb.tell(ChangeBreakpoints { ids: self.disabled, change: Change::Enable });
    }
}

/// Resumes the waves that are not known to be at the goal, until one stops. All-stop mode accepts that one by one,
/// under `scheduler-locking on`. After a fault or ctrl-c, no more are resumed.
async fn release(hidden_stops: &HiddenStops<'_>, waves: &[ThreadId], goal: &[Address]) -> Result<()> {
    let gdb = hidden_stops.gdb;
    let is_waiting = |thread: &Thread| {
        !thread.running
            && thread.fault.is_none()
            && !thread.frame.as_ref().is_some_and(|frame| goal.contains(&frame.address))
    };
    let mut next = 0;
    while let Some(&wave) = waves.get(next).filter(|_| hidden_stops.check().is_ok() && !has_event(&gdb.target(), waves))
    {
        next += 1;
        if !gdb.target().threads.get(wave).is_some_and(is_waiting) {
            continue;
        }
        let stops = gdb.target().raw_stops;
        resume(gdb, Resume::continuing(wave)).await?;
        let target = gdb.target();
        match (target.raw_stops > stops && !target.non_stop, target.threads.running()) {
            (false, _) => {}
            (true, 0) => break,
            // The stop crossed our command, so this wave runs alone, and may be waiting for the others.
            (true, _) => next = 0,
        }
    }
    Ok(())
}

/// Waits until none of the waves runs, or until a fault means that they may never stop.
async fn still(gdb: &Debugger, waves: &[ThreadId]) -> Fact<()> {
    wait_watching_for_wave_exit(gdb, |target| running(target, waves).next().is_none() || has_event(target, waves))
        .await?;
    gdb.gather(|lookup| lookup.check_hits(waves.iter().copied())).await;
    Ok(())
}

fn running(target: &Target, waves: &[ThreadId]) -> impl Iterator<Item = ThreadId> {
    // With thousands of waves, this spares a search at each of GDB's records.
    let waves = if target.threads.running() == 0 { &[] } else { waves };
    waves.iter().copied().filter(|&wave| target.threads.get(wave).is_some_and(|thread| thread.running))
}

fn has_event(target: &Target, waves: &[ThreadId]) -> bool {
    target.hidden_event().is_some_and(|stop| concerns(target, stop, waves))
}

/// In non-stop mode, other threads stop and go on without affecting these waves.
fn concerns(target: &Target, stop: &Stop, waves: &[ThreadId]) -> bool {
    !target.non_stop || stop.thread.is_none_or(|thread| waves.contains(&thread))
}

async fn stop_waves(gdb: &Debugger, waves: &[ThreadId]) -> Result<()> {
    let still_running: Vec<_> = running(&gdb.target(), waves).collect();
    if !still_running.is_empty() && !gdb.target().non_stop {
        return stop_all(gdb).await;
    }
    still_running.into_iter().for_each(|wave| gdb.tell(Interrupt::Thread(wave)));
    Ok(wait_watching_for_wave_exit(gdb, |target| running(target, waves).next().is_none()).await?)
}

/// The waves that still exist, have not faulted and are at none of the addresses.
async fn waves_elsewhere(gdb: &Debugger, waves: &[ThreadId], addresses: &[Address]) -> Vec<ThreadId> {
    locate(gdb, waves).await;
    let target = gdb.target();
    let threads = waves.iter().filter_map(|&wave| target.threads.get(wave)).filter(|thread| thread.fault.is_none());
    threads
        .filter(|thread| thread.frame.as_ref().is_some_and(|frame| !addresses.contains(&frame.address)))
        .map(|thread| thread.id)
        .collect()
}

async fn locate(gdb: &Debugger, waves: &[ThreadId]) {
    gdb.gather(|lookup| {
        let lost: Vec<_> =
            waves.iter().filter(|&&wave| lookup.thread(wave).is_ok_and(|thread| thread.frame.is_none())).collect();
        if lost.len() > FEW {
            lookup.threads_listed().ok();
        } else {
            lost.into_iter().for_each(|&thread| drop(lookup.get(Backtrace { thread })));
        }
    })
    .await;
}

fn dispatch_of(target: &Target, subject: ThreadId) -> Vec<ThreadId> {
    let Some(subject) = target.threads.get(subject) else { return Vec::new() };
    let waves = target.threads.iter().filter(|thread| thread.is_wave() && thread.shares_dispatch_with(subject));
    waves.map(|wave| wave.id).collect()
}
