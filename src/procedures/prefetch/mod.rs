//! What is fetched at a stop for the recording's sake, so that replay has more than the panes happened to show.

mod variables;

use std::time::Duration;

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;

use super::execution::barrier;
use crate::diagnosis::rank_places::rank_places;
use crate::gdb::Debugger;
use crate::inspect::across_ranks::across_ranks;
use crate::inspect::hip_calls::{Probe, launches_on_gpu};
use crate::inspect::memory::heat_map::MatrixWindow;
use crate::inspect::memory::pages::Pages;
use crate::inspect::memory::region::MemoryRequest;
use crate::inspect::registers::RegisterSet;
use crate::journal::MessageKind;
use crate::protocol::*;
use crate::session::Lookup;

/// The bundle is fetched once nothing has happened at a stop for this long.
pub const QUIET: Duration = Duration::from_millis(200);
/// The queries between two looks at whether the user has interrupted.
const BATCH: usize = 512;
/// How many places the bundle covers.
const PLACES: usize = 8;
/// And how many ranks: the first ones, and as many at other places.
const RANKS: usize = 8;
const FRAMES: usize = 4;
/// How many of the latest HIP calls are fetched at every stop, and for `:capture`.
const CALLS: usize = 64;
const ALL_CALLS: usize = 4096;
const VECTOR_REGISTERS: usize = 32;
/// A wave's registers can be 400 kB of text.
const THREADS_WITH_REGISTERS: usize = 64;

/// The selected debugger's summary. In a job, also where every rank is, and the summaries of a few.
pub fn stop_summary(lookup: &Lookup) {
    debugger_summary(lookup);
    let session = lookup.session;
    let stopped = session.ranks().into_iter().filter(|rank| rank.target.rank_state().is_stopped());
    let mut places = FxHashSet::default();
    for (index, rank) in stopped.enumerate() {
        let own = lookup.of(rank.debugger);
        let is_new = rank_places(&own).into_iter().any(|at| places.len() < RANKS && places.insert(at.place));
        if (index < RANKS || is_new) && session.is_worth_listing(rank.debugger) {
            debugger_summary(&own);
        }
    }
    let site = lookup.target.focus.context().and_then(|context| crate::inspect::variables::site(lookup, context).ok());
    if let Some(site) = site.filter(|_| session.is_job()) {
        session.watches.iter().for_each(|watch| drop(across_ranks(lookup, &site, watch)));
    }
}

/// One wave in each of a few places, and the focused thread.
fn debugger_summary(lookup: &Lookup) {
    // This also finds the faults that GDB holds back, for the tree and the gutters.
    if lookup.target.has_fault() {
        crate::report::report(lookup);
    }
    if lookup.threads_listed().is_ok() {
        for thread in examples(lookup) {
            thread_facts(lookup, thread, false).ok();
            variables::locals(lookup, thread).ok();
            RegisterSet::of(lookup, thread).inspect(|set| set.prefetch(VECTOR_REGISTERS)).ok();
        }
        if let Some(wave) = lookup.target.focused_thread().filter(|thread| thread.is_wave() && thread.fault.is_none()) {
            barrier::prefetch(lookup, wave.id);
        }
        lookup.devices().ok();
        latest_calls(lookup, CALLS);
        crate::report::report(lookup);
    }
}

/// What `:capture` does.
pub async fn fetch_everything(gdb: &Debugger) -> Result<()> {
    ensure!(
        gdb.target().has_process() && gdb.target().threads.running() < gdb.target().threads.len(),
        "nothing is stopped, so there is nothing to capture"
    );
    let interrupts = gdb.interrupts();
    while let wants @ [_, ..] = &gdb.missing_from(everything)[..] {
        for batch in wants.chunks(BATCH) {
            ensure!(
                gdb.interrupts() == interrupts,
                "the capture was interrupted; what it had fetched is in the recording"
            );
            gdb.fetch(batch.to_vec()).await;
        }
    }
    gdb.message(MessageKind::Notice, "This stop is now in the recording.");
    Ok(())
}

/// Every stopped thread of the selected rank, and of the chosen ones.
pub fn everything(lookup: &Lookup) {
    stop_summary(lookup);
    let others =
        lookup.session.chosen_debuggers().into_iter().filter(|&it| lookup.session.target(it).rank_state().is_stopped());
    let others = others.filter(|&other| other != lookup.debugger && lookup.session.is_job());
    [lookup.debugger].into_iter().chain(others).for_each(|debugger| every_thread(&lookup.of(debugger)));
}

fn every_thread(lookup: &Lookup) {
    debugger_summary(lookup);
    if lookup.threads_listed().is_ok() {
        variables::everything(lookup);
        shown_memory(lookup);
        latest_calls(lookup, ALL_CALLS);
        let threads = || lookup.target.threads.iter().map(|thread| thread.id);
        threads().for_each(|thread| drop(thread_facts(lookup, thread, true)));
        for thread in examples(lookup).chain(threads().take(THREADS_WITH_REGISTERS)) {
            RegisterSet::of(lookup, thread).inspect(|set| set.prefetch(usize::MAX)).ok();
        }
    }
}

fn latest_calls(lookup: &Lookup, count: usize) {
    let inferior = lookup.target.focus.inferior;
    if let Ok(Some(probe)) = Probe::of(lookup, inferior) {
        probe.prefetch(count);
        launches_on_gpu(lookup, inferior).ok();
    }
}

/// The Memory pane may be hidden at this stop, and so have asked for nothing.
fn shown_memory(lookup: &Lookup) -> Option<()> {
    let (request, context) =
        (lookup.session.examined.as_ref()?.parse::<MemoryRequest>().ok()?, lookup.target.focus.context()?);
    MatrixWindow::around(request.locate(lookup, context).ok()?, 0)
        .pages(&mut Pages::new(lookup, context))
        .ok()
        .map(drop)
}

fn examples(lookup: &Lookup) -> impl Iterator<Item = ThreadId> {
    let places = lookup.target.threads.wave_groups().groups.iter().take(PLACES);
    lookup.target.focus.thread.into_iter().chain(places.map(|group| group.threads[0]))
}

fn thread_facts(lookup: &Lookup, thread: ThreadId, all_frames: bool) -> Fact<()> {
    let is_wave = lookup.thread(thread)?.is_wave();
    if is_wave {
        lookup.get(ExecMask { thread }).ok();
    }
    let stack = lookup.get(Backtrace { thread })?;
    for (level, frame) in stack.iter().enumerate().take(if all_frames { usize::MAX } else { FRAMES }) {
        if level == 0 || frame.source.is_some() {
            lookup.listing(thread, frame.address).ok();
        }
        frame.source.as_ref().map(|source| lookup.source(&source.file));
    }
    Ok(())
}
