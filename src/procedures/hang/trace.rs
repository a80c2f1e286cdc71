//! Steps one wave round its loop, noting what each instruction reads. It judges nothing.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustc_hash::{FxBuildHasher, FxHashMap};
use tokio::time::{Instant, timeout};

use crate::diagnosis::hang::loop_analysis::is_coherent_read;
use crate::gdb::Debugger;
use crate::isa::{self, Access, RegisterFile, Registers, Space};
use crate::journal::{Trace, TraceEnd, TraceStep, TracedCode};
use crate::procedures::execution::interrupt::stop_all;
use crate::procedures::execution::locking::lock;
use crate::procedures::execution::read_registers::read_registers;
use crate::procedures::execution::resume::resume_thread;
use crate::procedures::execution::run_waves_to::{self, HiddenStops};
use crate::protocol::*;

const MAX_STEPS: usize = 1500;
/// A loop in which something changes is followed for this many turns, or for [`USUAL_TIME`] once it has made three.
const MAX_ITERATIONS: usize = 24;
const USUAL_TIME: Duration = Duration::from_secs(3);
const MAX_TIME: Duration = Duration::from_secs(30);
/// A step that GDB has had no news of for this long is blocked.
const STEP_TIMEOUT: Duration = Duration::from_secs(2);
/// After this many turns in a loop that only lets time pass, the wave is run to the loop's end.
const DELAY_ITERATIONS: usize = 3;

/// The program stopped for a reason of its own, which is more news than a sample.
#[derive(Debug, thiserror::Error)]
#[error("the program stopped by itself")]
pub struct UnrelatedStop;

pub fn ensure_interrupted(gdb: &Debugger) -> Result<()> {
    let target = gdb.target();
    let is_ours = |stop: &Stop| matches!(&stop.reason, StopReason::Signal(signal) if signal.is_interrupt());
    ensure!(
        target.has_process() && !target.has_fault() && target.raw_stop.as_ref().is_some_and(is_ours),
        UnrelatedStop
    );
    Ok(())
}

/// A waiting wave stands on the barrier. One that has just been let through stands after it.
pub fn is_near_barrier(listing: &Listing, pc: Address) -> bool {
    let near = listing.index_of(pc).map(|index| &listing.instructions[index.saturating_sub(1)..=index]);
    near.into_iter().flatten().any(|instruction| isa::is_barrier(&instruction.text))
}

pub async fn trace_wave(gdb: &Debugger, hidden_stops: &HiddenStops<'_>, wave: ThreadId) -> Result<Trace> {
    let mut tracer = Tracer { gdb, wave, trace: Trace::new(wave) };
    let mut visits = FxHashMap::<Address, usize>::default();
    let began = Instant::now();
    tracer.trace.end = loop {
        hidden_stops.check()?;
        let Ok((pc, listing)) = tracer.place().await else { break TraceEnd::CutShort };
        let Some(text) = listing.at(pc).map(|instruction| &*instruction.text) else { break TraceEnd::CutShort };
        if isa::ends_wave(text) {
            tracer.trace.code.entry(pc).or_default();
            break TraceEnd::KernelEnd;
        }
        if tracer.observe(pc, text, &listing).await.is_err() {
            break TraceEnd::CutShort;
        }
        let iterations = *visits.entry(pc).and_modify(|count| *count += 1).or_insert(1);
        let is_long = iterations > MAX_ITERATIONS
            || (iterations > 3 && began.elapsed() > USUAL_TIME && tracer.is_in_outermost(pc));
        if is_long || tracer.trace.steps.len() >= MAX_STEPS || tracer.trace.period().is_some() {
            break TraceEnd::Enough;
        }
        if began.elapsed() > MAX_TIME {
            break TraceEnd::CutShort;
        }
        if iterations >= DELAY_ITERATIONS
            && let Some(exits) = tracer.exits_of_delay(pc, &listing)
        {
            if !tracer.run_to_any(exits).await? {
                break TraceEnd::Enough;
            }
            visits.clear();
            continue;
        }
        // A wave passes a barrier only together with its workgroup.
        let needs_others = is_near_barrier(&listing, pc);
        if needs_others && gdb.target().non_stop {
            break TraceEnd::CutShort;
        }
        lock(gdb, if needs_others { Locking::Off } else { Locking::On });
        match tracer.go(ResumeKind::StepInstruction).await? {
            Some(StopReason::Stepped) => tracer.note_result().await,
            Some(StopReason::WaveEnded(_)) => break TraceEnd::KernelEnd,
            Some(_) => return Err(UnrelatedStop.into()),
            None => break TraceEnd::Blocked,
        }
    };
    Ok(tracer.trace)
}

struct Tracer<'a> {
    gdb: &'a Debugger,
    wave: ThreadId,
    trace: Trace,
}

impl Tracer<'_> {
    async fn place(&self) -> Fact<(Address, Arc<Listing>)> {
        let place = |lookup: &crate::session::Lookup| {
            let pc = lookup.frame(self.wave, 0)?.address;
            Ok((pc, lookup.listing(self.wave, pc)?.clone()))
        };
        self.gdb.gather(place).await
    }

    /// Adds the instruction that the wave is about to run.
    async fn observe(&mut self, pc: Address, text: &str, listing: &Listing) -> Fact<()> {
        let inputs = isa::Instruction::parse(text).map(|instruction| instruction.reads()).unwrap_or_default();
        let values = read_registers(self.gdb, self.wave, inputs.into_iter().chain([Registers::EXEC])).await;
        let lanes = values.exec().map(LaneSet).ok_or(Unavailable::because("`exec` cannot be read"))?;
        let access = Access::decode(text);
        let lane = |access: &Access| lanes.first().or((!access.per_lane).then_some(0));
        let address = access.as_ref().and_then(|access| access.address(lane(access)?.into(), &values));

        let has_jumped_back = self.trace.steps.last().is_none_or(|last| last.pc >= pc);
        if has_jumped_back
            && !self.trace.loops.iter().any(|range| *range.start() == pc)
            && let Some(range) = isa::enclosing_loop(&listing.texts(), pc.0)
            && let range = (Address(*range.start())..=Address(*range.end()))
            && !self.trace.loops.contains(&range)
        {
            self.trace.loops.push(range);
        }
        if !self.trace.code.contains_key(&pc) {
            let is_shared = access.zip(address).is_some_and(|(access, at)| access.resolve(at).0 != Space::Private);
            let names_loop = is_shared || isa::is_comparison(text) || isa::class(text) == isa::Class::Branch;
            let mut stack = Vec::new();
            if names_loop || self.trace.code.is_empty() {
                let frames = self.gdb.ask(Backtrace { thread: self.wave }).await;
                stack.extend(frames.iter().flat_map(|frames| frames.iter().map(CodePlace::from)));
            }
            self.trace.code.insert(pc, TracedCode { text: text.into(), stack });
        }
        self.trace.steps.push(TraceStep { pc, inputs: FxBuildHasher.hash_one(&values), lanes, address, value: None });
        Ok(())
    }

    /// Keeps what the last instruction loaded from shared memory.
    async fn note_result(&mut self) {
        let Some(&step) = self.trace.steps.last() else { return };
        let Some((access, address)) = Access::decode(self.trace.text(step.pc)).zip(step.address) else { return };
        let Some(to) = access.destination.filter(|_| access.resolve(address).0 != Space::Private) else { return };
        let bytes = access.bytes.min(8);
        let to = Registers { count: to.count.min(bytes.div_ceil(4) as u16), ..to };
        let (values, lane) = (read_registers(self.gdb, self.wave, [to]).await, step.lanes.first().unwrap_or(0).into());
        let value = to.value(|register| values.vector(register, lane));
        if let Some(step) = self.trace.steps.last_mut() {
            step.value = value.map(|value| value & u64::MAX >> (64 - 8 * bytes));
        }
    }

    /// Whether no known loop is wider than the one at `pc`, so that the turns seen are whole ones.
    fn is_in_outermost(&self, pc: Address) -> bool {
        self.trace.loops.iter().filter(|range| range.contains(&pc)).count() <= 1
    }

    /// Where the loop at `pc` can be left, if its last turn slept and touched no shared memory: a back-off.
    fn exits_of_delay(&self, pc: Address, listing: &Listing) -> Option<Vec<Address>> {
        let last_iteration = || self.trace.steps.iter().rev().skip(1).take_while(|step| step.pc != pc);
        let is_shared = |step: &TraceStep| {
            Access::decode(self.trace.text(step.pc))
                .is_some_and(|access| access.resolve(step.address.unwrap_or(0)).0 != Space::Private)
        };
        if !last_iteration().any(|step| isa::is_sleep(self.trace.text(step.pc))) || last_iteration().any(is_shared) {
            return None;
        }
        let texts = listing.texts();
        let range = isa::enclosing_loop(&texts, pc.0)?;
        let targets =
            texts.iter().filter(|(at, _)| range.contains(at)).filter_map(|&(at, text)| isa::branch_target(at, text));
        let after = texts.iter().map(|&(at, _)| at).find(|at| at > range.end());
        // Unoptimised code mixes the outer loop's blocks in among the inner one's.
        let may_poll = |text: &str| is_coherent_read(text) || isa::is_indirect_call(text);
        let is_elsewhere = |at: u64| at != pc.0 && last_iteration().all(|step| step.pc.0 != at);
        let polls = texts
            .iter()
            .filter(|&&(at, text)| may_poll(text) && is_elsewhere(at))
            .map(|&(at, _)| listing.breakpoint_place(Address(at)).0);
        Some(targets.chain(after).filter(|target| !range.contains(target)).chain(polls).map(Address).collect())
    }

    /// Runs the wave alone to one of these addresses. Says whether it got there.
    async fn run_to_any(&self, goals: Vec<Address>) -> Result<bool> {
        let internal_breakpoints =
            run_waves_to::insert_internal_breakpoints(self.gdb, goals.into_iter(), &[Some(self.wave)]).await;
        let internal_breakpoints: Vec<_> = internal_breakpoints.into_iter().flatten().collect();
        lock(self.gdb, Locking::On);
        let reason = self.go(ResumeKind::Continue).await;
        let has_arrived = matches!(&reason, Ok(Some(StopReason::Breakpoint(id))) if internal_breakpoints.contains(id));
        run_waves_to::delete_internal_breakpoints(self.gdb, self.wave, internal_breakpoints);
        ensure!(matches!(reason?, None | Some(StopReason::WaveEnded(_))) || has_arrived, UnrelatedStop);
        Ok(has_arrived)
    }

    /// Gives why the wave stopped, or `None` if it had to be interrupted.
    async fn go(&self, resume_kind: ResumeKind) -> Result<Option<StopReason>> {
        let mut moving = std::pin::pin!(resume_thread(self.gdb, Context::of(self.wave), resume_kind));
        loop {
            let version = self.gdb.target().threads.version();
            match timeout(STEP_TIMEOUT, &mut moving).await {
                Ok(stop) => return Ok(Some(stop?.reason)),
                Err(_) if self.gdb.target().threads.version() == version => break,
                Err(_) => {}
            }
        }
        stop_all(self.gdb).await?;
        ensure_interrupted(self.gdb).map(|()| None)
    }
}
