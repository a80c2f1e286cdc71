//! Samples a program that seems to hang. The stops are hidden, and what they saw goes into the journal.

mod trace;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use tokio::time::{Instant, timeout};

use super::execution::interrupt::stop_all;
use super::execution::locking::{lock, unlock};
use super::execution::run_waves_to::HiddenStops;
use crate::diagnosis::hang::{self, Activity, loop_analysis};
use crate::gdb::Debugger;
use crate::inspect::memory::element::{ElementType, NumberFormat};
use crate::isa::{self, Space};
use crate::journal::{Focus, MessageKind, Note, Sample, Sampling, Trace, by_thread};
use crate::protocol::*;
use crate::report::hang::hang_report;
use crate::session::{Lookup, ProcessOrigin, Thread};
use trace::UnrelatedStop;

/// How long the program runs between two samples, and how much longer for each wave, so that all get a turn.
const FREE_RUN: Duration = Duration::from_millis(150);
const FREE_RUN_PER_WAVE: Duration = Duration::from_micros(50);
const MAX_FREE_RUN: Duration = Duration::from_secs(1);
const MAX_SETTLINGS: usize = 5;
const MAX_PASSES: usize = 2;
const MAX_TRACES: usize = 8;
/// No new trace begins after this long.
const TRACING_TIME: Duration = Duration::from_secs(10);
/// The most places that are checked for a barrier, the most crowded first.
const MAX_PLACES: usize = 64;

/// Leaves the program stopped, with the verdict in the session and the odd wave in focus.
/// If the program faults, ends or reaches a breakpoint meanwhile, that stop is shown and there is no verdict.
pub async fn diagnose(gdb: &Debugger) -> Result<()> {
    gdb.cancel_check().await?;
    {
        let target = gdb.target();
        ensure!(target.has_process(), "the program is not running; r starts it");
        ensure!(target.origin != ProcessOrigin::Core, "a core file cannot run, so it cannot be sampled");
        ensure!(!target.has_fault(), "the program stands at a fault, and sampling would pass the signal on");
    }
    let hidden_stops = HiddenStops::begin(gdb);
    let sampled = sample(gdb, &hidden_stops).await;
    unlock(gdb);
    gdb.note(Note::ShowStops(None));
    match sampled {
        Ok(sampling) => gdb.note(Note::Sampled(Arc::new(sampling))),
        Err(error) if error.is::<UnrelatedStop>() => {
            gdb.message(MessageKind::Notice, "The program stopped or ended by itself while it was being sampled.");
            return Ok(());
        }
        Err(error) => return Err(error),
    }
    let odd_focus = |lookup: &Lookup| {
        let target = lookup.target;
        let verdict = hang::groups(target)?;
        let group = verdict.likely_cause()?;
        let lane = group.iteration.as_ref().and_then(|iteration| iteration.poll?.lanes.first());
        let lane = lane.or_else(|| lookup.get(ExecMask { thread: group.waves[0] }).ok()?.active.first()).or(Some(0));
        Some(Focus { lane, ..target.focus_on(target.threads.get(group.waves[0])?) })
    };
    if let Some(focus) = gdb.gather(odd_focus).await {
        gdb.move_focus(focus);
    }
    if let Some(report) = gdb.gather(hang_report).await {
        gdb.message(MessageKind::Notice, format!("{}.", report.text.headline));
    }
    Ok(())
}

async fn sample(gdb: &Debugger, hidden_stops: &HiddenStops<'_>) -> Result<Sampling> {
    let mut sampling = Sampling::default();
    if gdb.target().threads.running() > 0 {
        stop(gdb).await?;
    } else {
        run_briefly(gdb).await?;
    }
    look(gdb, &mut sampling).await?;
    settle(gdb, hidden_stops, &mut sampling).await?;

    let began = Instant::now();
    // A kernel that begins only during the last samples has not been seen to do anything, and needs another pass.
    for _ in 0..MAX_PASSES {
        while sampling.traces.len() < MAX_TRACES
            && began.elapsed() < TRACING_TIME
            && let Some(wave) = gdb.gather(|lookup| next_to_trace(lookup, &sampling)).await
        {
            sampling.traces.push(trace::trace_wave(gdb, hidden_stops, wave).await?);
        }
        // A traced wave ran alone, so it may have waited for one that would have released it.
        settle(gdb, hidden_stops, &mut sampling).await?;
        if !sampling.traces.is_empty() || gdb.gather(|lookup| next_to_trace(lookup, &sampling)).await.is_none() {
            break;
        }
    }
    for trace in &mut sampling.traces {
        trace.polled_later = read_polled(gdb, trace).await;
    }
    Ok(sampling)
}

/// Samples once, and again while more waves arrive on the GPU or at barriers: a kernel that is only just starting
/// would seem to make progress.
async fn settle(gdb: &Debugger, hidden_stops: &HiddenStops<'_>, sampling: &mut Sampling) -> Result<()> {
    for _ in 0..MAX_SETTLINGS {
        hidden_stops.check()?;
        run_briefly(gdb).await?;
        look(gdb, sampling).await?;
        let counts = |sample: &Sample| {
            let at_barriers = sample.iter().filter(|(pc, _)| sampling.barriers.contains(pc));
            (sample.values().map(Vec::len).sum::<usize>(), at_barriers.map(|(_, waves)| waves.len()).sum::<usize>())
        };
        let latest = sampling.samples.last_chunk::<2>().map(|pair| pair.each_ref().map(counts));
        if latest.is_none_or(|[before, now]| now.0 <= before.0 && now.1 <= before.1) {
            break;
        }
    }
    Ok(())
}

async fn run_briefly(gdb: &Debugger) -> Result<()> {
    let (thread, non_stop, stops) = {
        let target = gdb.target();
        (target.threads.iter().next().map(|thread| thread.id), target.non_stop, target.raw_stops)
    };
    let Some(thread) = thread else { bail!(UnrelatedStop) };
    lock(gdb, Locking::Off);
    let resume_kind = if non_stop { ResumeKind::ContinueAll } else { ResumeKind::Continue };
    gdb.ask(Resume { context: Context::of(thread), resume_kind }).await?;
    gdb.until(|target| target.threads.running() > 0 || target.raw_stops > stops).await?;
    let length = MAX_FREE_RUN.min(FREE_RUN + FREE_RUN_PER_WAVE * gdb.target().threads.len() as u32);
    if timeout(length, gdb.until(|target| target.raw_stops > stops)).await.is_ok() {
        return trace::ensure_interrupted(gdb);
    }
    stop(gdb).await
}

async fn stop(gdb: &Debugger) -> Result<()> {
    stop_all(gdb).await?;
    trace::ensure_interrupted(gdb)
}

async fn look(gdb: &Debugger, sampling: &mut Sampling) -> Result<()> {
    gdb.gather(|lookup| lookup.threads_listed()).await?;
    // In non-stop mode, the list can bring waves that still run.
    if gdb.target().threads.running() > 0 {
        stop(gdb).await?;
        gdb.gather(|lookup| lookup.threads_listed()).await?;
    }
    let mut sample = Sample::new();
    for thread in gdb.target().threads.iter().filter(|thread| thread.is_wave()) {
        if let Some(frame) = &thread.frame {
            sample.entry(frame.address).or_default().push(thread.id);
        }
    }
    let crowded = sample.iter().sorted_by_key(|(_, waves)| std::cmp::Reverse(waves.len())).take(MAX_PLACES);
    let places: Vec<_> = crowded.map(|(&pc, waves)| (pc, waves[0])).collect();
    let barriers = |lookup: &Lookup| {
        places.iter().filter(|&&(pc, wave)| is_at_barrier(lookup, wave, pc)).map(|&(pc, _)| pc).collect::<Vec<_>>()
    };
    sampling.barriers = sampling.barriers.iter().copied().chain(gdb.gather(barriers).await).unique().collect();
    sampling.samples.push(sample);
    sampling.code_objects.push(gdb.target().inferiors.values().map(|inferior| inferior.code_object_count()).sum());
    if gdb.target().capabilities().topology {
        sampling.packets.extend(gdb.ask(PacketsRead).await.as_deref());
    }
    Ok(())
}

fn is_at_barrier(lookup: &Lookup, wave: ThreadId, pc: Address) -> bool {
    let status = lookup.get(Evaluate { context: Context::of(wave), expression: "$status".into() });
    let by_code = lookup.listing(wave, pc).is_ok_and(|listing| trace::is_near_barrier(listing, pc));
    by_code || status.is_ok_and(|flags| flags.contains("IN_BARRIER"))
}

/// The first wave that no trace explains yet.
fn next_to_trace(lookup: &Lookup, sampling: &Sampling) -> Option<ThreadId> {
    let [first, second] = sampling.samples.last_chunk::<2>()?.each_ref().map(by_thread);
    let has_lasted = |wave: &&Thread| first.contains_key(&wave.id) && second.contains_key(&wave.id);
    let waves = lookup.target.threads.iter().filter(has_lasted);
    let waves: Vec<_> = waves.sorted_by_key(|wave| (wave.inferior, wave.wave().map(|wave| wave.position))).collect();
    let is_parked = |wave: &Thread| sampling.barriers.contains(&second[&wave.id]);
    let with_late_waves: FxHashSet<_> =
        waves.iter().filter(|wave| !is_parked(wave)).map(|wave| wave.workgroup()).collect();
    let activities: Vec<_> = sampling.traces.iter().map(|trace| loop_analysis::read(trace).activity).collect();
    let mut polling_loops = rustc_hash::FxHashMap::default();
    let mut is_explained = |wave: &Thread| {
        let pc = second[&wave.id];
        sampling.traces.iter().zip(&activities).any(|(trace, &activity)| {
            let is_kin = lookup.thread(trace.wave).is_ok_and(|traced| traced.shares_dispatch_with(wave));
            // A working wave may pass quickly through the very loop in which another waits.
            let mut may_differ = || {
                let inner = polling_loops.entry(pc).or_insert_with(|| polling_loop(lookup, wave.id, pc));
                let began_there = |range: &std::ops::RangeInclusive<u64>| range.contains(&second[&trace.wave].0);
                activity == Some(Activity::Progressing) && inner.as_ref().is_some_and(|range| !began_there(range))
            };
            trace.wave == wave.id || (is_kin && trace.covers(pc) && !may_differ())
        })
    };
    let can_move = |wave: &Thread| !is_parked(wave) || !with_late_waves.contains(&wave.workgroup());
    waves.into_iter().find(|wave| can_move(wave) && !is_explained(wave)).map(|wave| wave.id)
}

/// The innermost loop at `pc`, if it has a volatile or atomic read.
fn polling_loop(lookup: &Lookup, wave: ThreadId, pc: Address) -> Option<std::ops::RangeInclusive<u64>> {
    let texts = lookup.listing(wave, pc).ok()?.texts();
    isa::enclosing_loop(&texts, pc.0).filter(|range| {
        texts.iter().any(|(address, text)| range.contains(address) && loop_analysis::is_coherent_read(text))
    })
}

async fn read_polled(gdb: &Debugger, trace: &Trace) -> Option<u64> {
    let poll = loop_analysis::read(trace)
        .poll
        .filter(|poll| poll.space == Space::Global || gdb.target().capabilities().lanes)?;
    let kind = ElementType::new(NumberFormat::Unsigned, poll.bytes.into()).c_type();
    let space = if poll.space == isa::Space::Local { "local#" } else { "" };
    let expression = format!("(unsigned long long) *({kind} *) {space}{:#x}", poll.address);
    parse_integer(&gdb.ask(Evaluate { context: Context::of(trace.wave), expression }).await.ok()?)
}
