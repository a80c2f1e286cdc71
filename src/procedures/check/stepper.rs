//! Takes the waves of one workgroup from one chosen instruction to the next, while all other waves are held.
//!
//! One wave runs at a time, up to a barrier or its end, and then the next. A function gets its breakpoints when a wave
//! first enters it. No wave ends unless a barrier needs that, so no other workgroup can take this one's place.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::timeout;

use super::checking::{Checking, Unrelated};
use crate::isa;
use crate::procedures::execution::interrupt::stop_all;
use crate::procedures::execution::locking::lock;
use crate::procedures::execution::resume::resume_thread;
use crate::procedures::execution::run_waves_to::run_workgroup_over_barrier;
use crate::protocol::*;

/// A wave that runs alone for this long is taken to wait for another.
const MAX_WAIT: Duration = Duration::from_secs(20);

pub enum Event {
    /// The wave is about to run a chosen instruction.
    At(ThreadId, Instruction),
    /// The wave has triggered a watchpoint.
    Watchpoint(ThreadId),
    /// All waves have crossed a barrier.
    Barrier,
    /// All waves are at their ends.
    End,
}

pub struct Stepper<'a> {
    checking: &'a Checking<'a>,
    /// Gives the chosen instructions of a function.
    choose: &'a dyn Fn(&Listing) -> Vec<Address>,
    waves: Vec<Wave>,
    functions: Vec<Arc<Listing>>,
    /// The calls that have only one callee.
    direct_calls: Vec<Address>,
    chosen: FxHashSet<Address>,
    breakpoints: FxHashMap<Address, BreakpointId>,
    /// The clauses that hold a chosen instruction. They can have no breakpoint inside, so they are stepped through.
    clauses: FxHashSet<Address>,
    /// A wave that has triggered a watchpoint in a single step.
    watcher: Option<ThreadId>,
}

struct Wave {
    id: ThreadId,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The instruction at its PC has yet to be looked at.
    Arrived,
    Seen,
    AtBarrier {
        landing: Address,
    },
    AtEnd,
}

impl<'a> Stepper<'a> {
    /// `waves` may be some of the workgroup's, if they reach no barrier.
    pub fn new(checking: &'a Checking<'a>, waves: &[ThreadId], choose: &'a dyn Fn(&Listing) -> Vec<Address>) -> Self {
        checking.disable_user_breakpoints();
        let waves = waves.iter().map(|&id| Wave { id, state: State::Arrived }).collect();
        Self {
            checking,
            choose,
            waves,
            functions: Vec::new(),
            direct_calls: Vec::new(),
            chosen: FxHashSet::default(),
            breakpoints: FxHashMap::default(),
            clauses: FxHashSet::default(),
            watcher: None,
        }
    }

    pub async fn next(&mut self) -> Result<Event> {
        match self.next_before_barrier().await? {
            Some(event) => Ok(event),
            None => self.cross_barrier().await,
        }
    }

    /// `None` once every wave is at a barrier or at its end.
    pub async fn next_before_barrier(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(wave) = self.watcher.take() {
                return Ok(Some(Event::Watchpoint(wave)));
            }
            let Some(index) = self.waves.iter().position(|wave| matches!(wave.state, State::Arrived | State::Seen))
            else {
                return Ok(None);
            };
            let Wave { id, state } = self.waves[index];
            if self.checking.gdb.target().threads.get(id).is_none() {
                self.waves.remove(index);
                continue;
            }
            let (listing, at) = self.place(id).await?;
            let instruction = &listing.instructions[at];
            let is_chosen = self.chosen.contains(&instruction.address);
            if isa::ends_wave(&instruction.text) {
                self.waves[index].state = State::AtEnd;
            } else if isa::is_barrier(&instruction.text) {
                let landing = listing.instructions.get(at + 1).context("the code ends at a barrier")?.address;
                self.waves[index].state = State::AtBarrier { landing };
            } else if is_chosen && state == State::Arrived {
                self.waves[index].state = State::Seen;
                return Ok(Some(Event::At(id, instruction.clone())));
            } else if isa::is_call(&instruction.text) && self.breakpoints.contains_key(&instruction.address) {
                self.step(id).await?;
                // The callee gets its breakpoints now, so this call need not stop a wave again.
                self.place(id).await?;
                if self.direct_calls.contains(&instruction.address) {
                    self.forget(instruction.address);
                }
            } else if !self.clauses.is_empty() && self.clauses.contains(&listing.breakpoint_place(instruction.address))
            {
                self.step(id).await?;
            } else {
                self.resume(id, ResumeKind::Continue, instruction.address).await?;
            }
        }
    }

    /// The instruction is no longer chosen.
    pub fn forget(&mut self, instruction: Address) {
        self.chosen.remove(&instruction);
        self.checking.delete(self.breakpoints.remove(&instruction).into_iter().collect());
    }

    /// Leaves the waves where they are, and removes the breakpoints.
    pub fn finish(self) {
        self.checking.delete(self.breakpoints.into_values().collect());
    }

    /// Runs the instruction that a wave is at, so that its result can be read.
    pub async fn step(&mut self, wave: ThreadId) -> Result<()> {
        let (listing, at) = self.place(wave).await?;
        self.resume(wave, ResumeKind::StepInstruction, listing.instructions[at].address).await
    }

    /// From now on no instruction is chosen, and the waves run from barrier to barrier.
    pub fn choose_nothing(&mut self) {
        self.choose = &|_| Vec::new();
        let chosen = self.breakpoints.extract_if(|address, _| self.chosen.contains(address));
        self.checking.delete(chosen.map(|(_, id)| id).collect());
        self.chosen.clear();
    }

    /// The function that a wave is in, and the index of its next instruction.
    pub async fn place(&mut self, wave: ThreadId) -> Result<(Arc<Listing>, usize)> {
        let gdb = self.checking.gdb;
        let pc = gdb.gather(|lookup| lookup.frame(wave, 0).map(|frame| frame.address)).await?;
        if let Some(found) = self.functions.iter().find_map(|listing| Some((listing.clone(), listing.index_of(pc)?))) {
            return Ok(found);
        }
        let whole = Disassemble { thread: wave, address: pc, extent: Extent::Function };
        let listing = gdb.gather(|lookup| lookup.get(whole.clone()).cloned()).await?;
        let at = listing.index_of(pc).context("no instruction starts at the wave's PC")?;
        let chosen = (self.choose)(&listing);
        let is_needed = |text: &str| isa::ends_wave(text) || isa::is_barrier(text) || isa::is_call(text);
        let needed = listing.instructions.iter().filter(|it| is_needed(&it.text)).map(|it| it.address);
        let addresses =
            chosen.iter().map(|&address| listing.breakpoint_place(address)).chain(needed).unique().collect_vec();
        let ids = self.checking.break_at(addresses.iter().copied()).await?;
        let is_clause = |address: &&Address| listing.at(**address).is_some_and(|it| isa::is_clause(&it.text));
        self.clauses.extend(addresses.iter().filter(is_clause));
        self.breakpoints.extend(addresses.into_iter().zip(ids));
        self.chosen.extend(chosen);
        self.direct_calls.extend(isa::call_targets(&listing.texts()).into_iter().map(|(site, _)| Address(site)));
        self.functions.push(listing.clone());
        Ok((listing, at))
    }

    /// Returns once the wave has moved. A workgroup that starts meanwhile stops at our breakpoints, and stays there.
    async fn resume(&mut self, wave: ThreadId, resume_kind: ResumeKind, from: Address) -> Result<()> {
        let gdb = self.checking.gdb;
        lock(gdb, Locking::On);
        loop {
            self.checking.hidden_stops.check()?;
            let was_reported = gdb.target().threads.get(wave).is_some_and(|thread| thread.stop.is_some());
            let Ok(stop) = timeout(MAX_WAIT, resume_thread(gdb, Context::of(wave), resume_kind)).await else {
                stop_all(gdb).await?;
                bail!("a wave does not get on while the others are held");
            };
            let stop = stop?;
            let is_own =
                matches!(stop.reason, StopReason::Stepped | StopReason::WaveEnded(_)) || self.checking.is_own(&stop);
            ensure!(is_own, Unrelated);
            let is_watchpoint = matches!(stop.reason, StopReason::Watchpoint { .. });
            self.watcher = self.watcher.or(stop.thread.filter(|_| is_watchpoint));
            let pc = gdb.gather(|lookup| lookup.frame(wave, 0).map(|frame| frame.address)).await;
            // A wave that stands at a breakpoint which it has not reported may only report it.
            if pc != Ok(from) || (stop.thread == Some(wave) && was_reported) {
                self.waves.iter_mut().filter(|it| it.id == wave).for_each(|it| it.state = State::Arrived);
                return Ok(());
            }
        }
    }

    pub async fn cross_barrier(&mut self) -> Result<Event> {
        let gdb = self.checking.gdb;
        let landing = |wave: &Wave| if let State::AtBarrier { landing } = wave.state { Some(landing) } else { None };
        let landings = self.waves.iter().filter_map(landing).unique().collect_vec();
        if landings.is_empty() {
            return Ok(Event::End);
        }
        let ids = self.breakpoints.values().copied().collect_vec();
        gdb.tell(ChangeBreakpoints { ids: ids.clone(), change: Change::Disable });
        // A barrier waits for every wave that has not ended.
        for ending in self.waves.extract_if(.., |wave| wave.state == State::AtEnd).collect_vec() {
            resume_thread(gdb, Context::of(ending.id), ResumeKind::Continue).await?;
        }
        let waves = self.waves.iter().map(|wave| wave.id).collect_vec();
        let crossing = timeout(MAX_WAIT, run_workgroup_over_barrier(&self.checking.hidden_stops, &waves, &landings));
        let Ok(has_crossed) = crossing.await else {
            stop_all(gdb).await?;
            bail!("the waves do not get over a barrier");
        };
        ensure!(has_crossed?, Unrelated);
        gdb.tell(ChangeBreakpoints { ids, change: Change::Enable });
        self.waves.iter_mut().for_each(|wave| wave.state = State::Arrived);
        Ok(Event::Barrier)
    }
}
