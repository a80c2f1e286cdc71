//! Runs, continues and steps. A step moves the selected wave alone; host threads step as in GDB.

pub(super) mod barrier;
mod hostcall;
pub mod interrupt;
pub(super) mod locking;
pub(super) mod read_registers;
pub(super) mod resume;
pub(super) mod run_waves_to;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};

use crate::gdb::Debugger;
use crate::journal::{MessageKind, Note};
use crate::protocol::*;
use crate::session::{ProcessOrigin, Target};
use locking::{lock, unlock};
use resume::{keep_hidden_faults, resume_thread, unreported_breakpoint_hit};

/// Starts the focused inferior, from the beginning if it was under way.
pub async fn run(gdb: &Debugger) -> Result<()> {
    let inferior = gdb.target().focus.inferior;
    ready_to_run(gdb, inferior).await?;
    start_resume(gdb, Run { inferior, start: false }).await
}

/// Ends the inferior's process, and gives it a terminal if it has none.
pub async fn ready_to_run(gdb: &Debugger, inferior: InferiorId) -> Result<()> {
    gdb.cancel_check().await?;
    let (is_live, origin) = {
        let target = gdb.target();
        (target.inferior(inferior).is_some_and(|inferior| inferior.is_live), target.origin)
    };
    ensure!(
        !is_live || origin != ProcessOrigin::Attached,
        "running again would kill the attached process; `kill` or `detach` it first"
    );
    if is_live && origin == ProcessOrigin::Launched {
        if gdb.target().threads.running() > 0 && !gdb.target().non_stop {
            interrupt::stop_all(gdb).await?;
        }
        lock(gdb, Locking::Off);
        gdb.ask(Kill { inferior }).await?;
    }
    let replaced = gdb.target().inferior(inferior).filter(|it| it.has_executed).and_then(|it| it.program.clone());
    if let Some(path) = replaced {
        gdb.ask(LoadProgram { inferior, path }).await?;
    }
    reload_if_rebuilt(gdb, inferior).await?;
    super::launch::open_missing_terminals(gdb).await
}

/// Only GDB's Python can tell whether the file has changed. Without it, each later run reads the file again.
async fn reload_if_rebuilt(gdb: &Debugger, inferior: InferiorId) -> Fact<()> {
    if !gdb.target().lacks_python {
        gdb.tell(ReloadIfRebuilt { inferior });
    } else if gdb.target().raw_stops > 0
        && let Some(path) = &*gdb.ask(ProgramFile { inferior }).await?
    {
        gdb.ask(LoadProgram { inferior, path: path.clone() }).await?;
    }
    Ok(())
}

pub async fn rerun_with_xnack(gdb: &Debugger) -> Result<()> {
    let inferior = Some(gdb.target().focus.inferior);
    gdb.ask(Set { inferior, setting: OsText::new("environment HSA_XNACK=1") }).await?;
    rerun_precise(gdb).await
}

pub async fn rerun_precise(gdb: &Debugger) -> Result<()> {
    ensure!(gdb.target().capabilities().gpu, "this debugger has no GPU support, and so no precise memory");
    let inferior = gdb.target().focus.inferior;
    ready_to_run(gdb, inferior).await?;
    super::launch::precise_memory::request(gdb, inferior, false).await?;
    run(gdb).await
}

/// In all-stop mode everything goes on. In non-stop mode the focused thread does, or with `all` every thread.
pub async fn resume(gdb: &Debugger, all: bool) -> Result<()> {
    let (thread, resume_kind) = {
        let target = gdb.target();
        ensure_movable(&target)?;
        let wants_any = all || !target.non_stop;
        let stopped = target
            .focused_thread()
            .into_iter()
            .chain(target.threads.iter().filter(|_| wants_any))
            .find(|thread| !thread.running);
        let Some(thread) = stopped.filter(|_| target.non_stop || !target.is_running()) else {
            bail!("the program is running already")
        };
        (thread.id, if all && target.non_stop { ResumeKind::ContinueAll } else { ResumeKind::Continue })
    };
    keep_hidden_faults(gdb).await?;
    unlock(gdb);
    start_resume(gdb, Resume { context: Context::of(thread), resume_kind }).await
}

/// Returns once the session shows the program as resumed: `*running` comes after the reply.
async fn start_resume(gdb: &Debugger, resume: impl Query) -> Result<()> {
    let (resumed, caught_up) = (gdb.ask(resume), gdb.ask(CurrentInferior));
    resumed.await?;
    caught_up.await.ok();
    Ok(())
}

/// Continues with the breakpoint off until the next stop, which drops the hits that other waves have yet to report.
pub async fn resume_past_breakpoint(gdb: &Debugger) -> Result<()> {
    let (ids, stops) = (breakpoints_that_hold_waves(&gdb.target()), gdb.target().raw_stops);
    ensure!(!ids.is_empty(), "no wave is at a breakpoint");
    gdb.ask(ChangeBreakpoints { ids: ids.clone(), change: Change::Disable }).await?;
    let resumed = resume(gdb, true).await;
    if resumed.is_ok() {
        gdb.message(
            MessageKind::Notice,
            format!("Breakpoint {} is off until the next stop.", ranges(ids.iter().map(|id| id.0.into()))),
        );
    }
    tokio::task::spawn_local(change_at_next_stop(gdb.clone(), resumed.is_ok().then_some(stops), ids, Change::Enable));
    resumed
}

pub fn breakpoints_that_hold_waves(target: &Target) -> Vec<BreakpointId> {
    let places = &target.threads.wave_groups().at_address;
    let holds_waves = |location: &Location| places.keys().any(|(_, address)| *address == location.address);
    let was_hit = |id| target.stop.as_ref().is_some_and(|stop| stop.reason == StopReason::Breakpoint(id));
    let held = target.breakpoints.values().filter(|breakpoint| {
        breakpoint.enabled && (was_hit(breakpoint.id) || breakpoint.locations.iter().any(holds_waves))
    });
    held.map(|breakpoint| breakpoint.id).collect()
}

/// `stops` is the count before the resume. If there was no resume, the change is made at once.
async fn change_at_next_stop(gdb: Debugger, stops: Option<usize>, ids: Vec<BreakpointId>, change: Change) {
    gdb.until(|target| stops.is_none_or(|stops| target.raw_stops > stops) || !target.has_process()).await.ok();
    let ids = ids.into_iter().filter(|id| gdb.target().breakpoints.contains_key(id)).collect();
    gdb.ask(ChangeBreakpoints { ids, change }).await.ok();
}

/// Steps the focused thread, and returns when it has stopped again.
pub async fn step(gdb: &Debugger, resume_kind: ResumeKind) -> Result<()> {
    let context = stopped_focus(&gdb.target())?;
    let is_instruction = matches!(resume_kind, ResumeKind::StepInstruction | ResumeKind::NextInstruction);
    if is_instruction != gdb.target().steps_instructions {
        gdb.note(Note::StepsInstructions(is_instruction));
    }
    let (is_wave, chosen, non_stop) = {
        let target = gdb.target();
        (context.lane.is_some(), target.chosen_locking, target.non_stop)
    };
    if !is_wave || (chosen == Some(Locking::Off) && !non_stop) {
        lock(gdb, chosen.unwrap_or(Locking::Off));
        return resume_thread(gdb, context, resume_kind).await.map(drop);
    }
    let name = name_of(gdb, context.thread);
    let barriers = barrier::reachable(gdb, context, resume_kind).await?;
    // To GDB, `finish` is a continue, which only `on` keeps to one thread.
    lock(
        gdb,
        if resume_kind == ResumeKind::Finish || chosen == Some(Locking::On) { Locking::On } else { Locking::Step },
    );
    let stepped = if !barriers.is_empty() || barrier::starts_in_library(gdb, context, resume_kind).await {
        barrier::step(gdb, context, resume_kind, &barriers).await
    } else if unreported_breakpoint_hit(&gdb.target(), context.thread).is_some() {
        let hidden_stops = run_waves_to::HiddenStops::begin(gdb);
        let stepped = resume_thread(gdb, context, resume_kind).await.map(drop);
        hidden_stops.end(context.thread).await;
        stepped
    } else {
        resume_thread(gdb, context, resume_kind).await.map(drop)
    };
    if gdb.target().locking == Locking::On {
        unlock(gdb);
    }
    explain_end(gdb, context.thread, &name);
    stepped
}

/// Runs to a place: the focused wave alone, every wave of its dispatch, or on the host the whole program.
pub async fn run_to(gdb: &Debugger, place: LocationSpec, all_waves: bool) -> Result<()> {
    let is_on_wave = gdb.target().focused_thread().is_some_and(|thread| thread.is_wave());
    if is_on_wave {
        let context = stopped_focus(&gdb.target())?;
        if all_waves {
            return run_waves_to::run_dispatch_to(gdb, context.thread, place).await;
        }
        let name = name_of(gdb, context.thread);
        barrier::run_to(gdb, context, place).await?;
        explain_end(gdb, context.thread, &name);
        return Ok(());
    }
    let goal = gdb.ask(InsertBreakpoint { temporary: true, ..InsertBreakpoint::at(place) }).await?;
    let stops = gdb.target().raw_stops;
    let resumed = if gdb.target().has_process() { resume(gdb, false).await } else { run(gdb).await };
    // As with GDB's `advance`, any stop ends it. Left behind, an address in a library would fail the next run.
    change_at_next_stop(gdb.clone(), resumed.is_ok().then_some(stops), vec![goal.id], Change::Delete).await;
    resumed
}

fn name_of(gdb: &Debugger, wave: ThreadId) -> String {
    gdb.target().threads.get(wave).map(|wave| wave.label()).unwrap_or_default()
}

fn explain_end(gdb: &Debugger, wave: ThreadId, name: &str) {
    if gdb.target().threads.get(wave).is_none() && gdb.target().has_process() {
        gdb.message(MessageKind::Notice, format!("Wave {name} ran to the end of its kernel."));
    }
}

/// Switches between steps that move one wave and steps that let everything run.
pub fn toggle_locking(gdb: &Debugger) {
    let chosen = if gdb.target().chosen_locking == Some(Locking::Off) { None } else { Some(Locking::Off) };
    gdb.note(Note::Locked(chosen));
    gdb.message(
        MessageKind::Notice,
        if chosen.is_some() { "A step now lets every wave run." } else { "A step now moves the selected wave alone." },
    );
}

fn stopped_focus(target: &Target) -> Result<Context> {
    ensure_movable(target)?;
    let (Some(thread), Some(context)) = (target.focused_thread(), target.focus.context()) else {
        bail!("no thread is selected")
    };
    ensure!(!thread.running && (target.non_stop || !target.is_running()), "the program is running; interrupt it first");
    // A wave that gets its signal halts until a host thread acts on it, so a step of the wave alone would never end.
    let fault =
        thread.fault.as_ref().filter(|fault| thread.is_wave() && fault.signal.name != "SIGTRAP" && !fault.is_finding());
    if let Some(fault) = fault {
        bail!(
            "this wave has faulted, so it cannot step; `continue` passes its {} on, which ends the program",
            fault.signal.name
        )
    }
    Ok(context)
}

fn ensure_movable(target: &Target) -> Result<()> {
    ensure!(target.origin != ProcessOrigin::Core, "a core file cannot run");
    ensure!(target.has_process(), "the program is not running; r starts it");
    Ok(())
}
