//! Finds the instruction that made a stored NaN or infinity. The launch is repeated: to learn which wave
//! stores the value, to watch that workgroup's arithmetic, and to stop just before the instruction.
//!
//! Correct code makes NaNs too, and discards them: `expf(-inf)` does. So each new NaN gets a payload that names its
//! instruction. Arithmetic, moves, LDS and shuffles all keep it, and the stored value shows which one arrived.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::store::{self, Store};
use super::{Lead, repeat};
use crate::isa::{self, FloatInput, FloatOperation, FloatPlace, RegisterFile, RegisterValues, Registers};
use crate::journal::{CheckKind, CheckWork, ValueOrigin, WaveSite};
use crate::procedures::check::kernel_entry::enter;
use crate::procedures::check::stepper::{Event, Stepper};
use crate::procedures::execution::read_registers::read_registers;
use crate::protocol::*;

/// After this long the waves run on to the store, and only what was seen so far can be the cause.
const MAX_TIME: Duration = Duration::from_secs(60);
/// How often the first try watches one instruction in one wave.
const USUAL_RUNS: u64 = 32;
/// The top of the payload, which even `bf16` keeps. The last value is left out, because -1 has it.
const TAG_BITS: u32 = 6;
const MAX_TAG: usize = (1 << TAG_BITS) - 2;

pub struct Traced {
    /// The wave, which stands there.
    pub place: Option<(ThreadId, WaveSite)>,
    pub is_exact: bool,
    pub origin: ValueOrigin,
}

/// One run of an instruction that gave a bad value from inputs that were not bad.
struct Making {
    /// Into the workgroup's waves, of which the storing one is first.
    wave: usize,
    address: Address,
    /// How often this wave had run the instruction before.
    earlier_runs: u64,
    lanes: LaneSet,
    origin: ValueOrigin,
}

#[derive(Default)]
struct Trace {
    makings: Vec<Making>,
    /// An instruction's tag is its index here, plus 1.
    tagged: Vec<Address>,
    runs: FxHashMap<(usize, Address), u64>,
    /// A first try stops watching an instruction that keeps running, as in a long sum.
    skips_loops: bool,
    /// Not every instruction was watched to the end.
    was_cut_short: bool,
}

/// `None` if no wave stores the value again. `given` is the origin if it came with the launch's buffers.
pub async fn trace(lead: &Lead<'_>, given: Option<&ValueOrigin>) -> Result<Option<Traced>> {
    let Some(storer) = store::find_wave(lead).await? else { return Ok(None) };
    let (format, mut trace) = (lead.scan.stored.format, Trace { skips_loops: true, ..Trace::default() });
    let (waves, wave, store, by_tag) = loop {
        let waves = enter_again(lead, storer).await?;
        let Some((wave, store, bits)) = trace.run_to_store(lead, &waves).await? else { return Ok(None) };
        let by_tag = tag_of(format, bits).and_then(|tag| trace.tagged.get(tag - 1).copied());
        // A tag proves the origin, whatever was skipped. An infinity has none, and is then only likely.
        let is_explained = if lead.kind == CheckKind::Nan { by_tag.is_some() } else { !trace.makings.is_empty() };
        if is_explained || !(trace.skips_loops && trace.was_cut_short) {
            break (waves, wave, store, by_tag);
        }
        trace = Trace::default();
    };
    let is_in_lane = |making: &&Making| {
        waves[making.wave] == wave && store.first_lane.is_some_and(|lane| making.lanes.contains(lane))
    };
    let made = if let Some(address) = by_tag {
        let there = || trace.makings.iter().filter(|making| making.address == address);
        there().find(is_in_lane).or_else(|| there().next()).map(|making| (making, true))
    } else if given.is_some() && lead.kind == CheckKind::Nan && format != FloatFormat::Bf16 {
        // The tag would have arrived.
        None
    } else {
        let own = trace.makings.iter().filter(is_in_lane).collect_vec();
        let candidates = if own.is_empty() && given.is_none() { trace.makings.iter().collect() } else { own };
        let is_only = candidates.iter().map(|making| making.address).all_equal();
        let is_exact = lead.kind == CheckKind::Inf && is_only && given.is_none() && !trace.was_cut_short;
        // Of those that went wrong in as many lanes as store a bad value, the last.
        let misfit = |making: &&&Making| making.lanes.len().abs_diff(store.lanes.len());
        candidates.iter().rev().min_by_key(misfit).map(|&making| (making, is_exact))
    };
    if let Some((making, is_exact)) = made {
        let place = stop_before(lead, storer, making).await?;
        // Two operations that are issued together have one line.
        let is_exact = is_exact && !isa::is_dual_issue(&place.1.instruction.text);
        return Ok(Some(Traced { place: Some(place), is_exact, origin: making.origin.clone() }));
    }
    let site = lead.checking.site(wave, &store.instruction, store.lanes).await?;
    let origin = given.cloned().unwrap_or(ValueOrigin::Unexplained { was_cut_short: trace.was_cut_short });
    Ok(Some(Traced { place: Some((wave, site)), is_exact: store.first_lane.is_some() && !trace.was_cut_short, origin }))
}

/// The waves of the storing wave's workgroup, at their start. That wave is first, so the others run only if a barrier
/// needs them.
async fn enter_again(lead: &Lead<'_>, storer: Position) -> Result<Vec<ThreadId>> {
    repeat::prepare(lead).await?;
    let entered = enter(lead.checking, lead.kind, &lead.launch, Some(storer.workgroup)).await?;
    let workgroup = entered.into_iter().find(|workgroup| workgroup.position == storer.workgroup);
    let mut waves = workgroup.context("the workgroup did not start")?.waves;
    let first = usize::from(storer.wave) % waves.len();
    waves.rotate_left(first);
    Ok(waves)
}

async fn stop_before(lead: &Lead<'_>, storer: Position, making: &Making) -> Result<(ThreadId, WaveSite)> {
    let waves = enter_again(lead, storer).await?;
    let choose = |listing: &Listing| Vec::from_iter(listing.at(making.address).map(|it| it.address));
    let (mut stepper, mut runs) = (Stepper::new(lead.checking, &waves, &choose), 0);
    loop {
        match stepper.next().await? {
            Event::At(wave, instruction) if waves.get(making.wave) == Some(&wave) => {
                if runs == making.earlier_runs {
                    return Ok((wave, lead.checking.site(wave, &instruction, making.lanes).await?));
                }
                runs += 1;
                lead.progress(CheckWork::Stepping { workgroup: storer.workgroup, instructions: runs });
            }
            Event::End => bail!("the wave went another way when the launch was repeated"),
            _ => {}
        }
    }
}

impl Trace {
    /// Gives the wave that stored the bad value, its store and the value's bits.
    async fn run_to_store(&mut self, lead: &Lead<'_>, waves: &[ThreadId]) -> Result<Option<(ThreadId, Store, u64)>> {
        let gdb = lead.checking.gdb;
        let workgroup = gdb.target().threads.get(waves[0]).and_then(|wave| wave.workgroup()).map(|it| it.position);
        let choose = |listing: &Listing| isa::float_instructions(&listing.texts()).into_iter().map(Address).collect();
        let (mut stepper, began, mut instructions) = (Stepper::new(lead.checking, waves, &choose), gdb.live().now(), 0);
        store::watch(lead).await?;
        loop {
            match stepper.next().await? {
                Event::At(wave, instruction) => {
                    let index = waves.iter().position(|&other| other == wave).unwrap_or_default();
                    self.observe(lead, &mut stepper, (index, wave), &instruction).await?;
                    instructions += 1;
                    let is_loop = self.runs.get(&(index, instruction.address)) == Some(&USUAL_RUNS);
                    if self.skips_loops && is_loop {
                        self.was_cut_short = true;
                        stepper.forget(instruction.address);
                    }
                    lead.progress(CheckWork::Stepping { workgroup: workgroup.unwrap_or_default(), instructions });
                    if gdb.live().now() > began + MAX_TIME {
                        self.was_cut_short = true;
                        stepper.choose_nothing();
                    }
                }
                Event::Watchpoint(wave) => {
                    let Some(bits) = store::bad_bits(lead).await? else { continue };
                    let (listing, at) = stepper.place(wave).await?;
                    let store = store::last_store(lead, wave, &listing, at).await;
                    return Ok(Some((wave, store.context("no store precedes the watchpoint's stop")?, bits)));
                }
                Event::Barrier => {}
                Event::End => return Ok(None),
            }
        }
    }

    /// Runs one instruction, notes the bad values that it makes, and tags them.
    async fn observe(
        &mut self,
        lead: &Lead<'_>,
        stepper: &mut Stepper<'_>,
        (index, wave): (usize, ThreadId),
        instruction: &Instruction,
    ) -> Result<()> {
        let (gdb, address) = (lead.checking.gdb, instruction.address);
        let earlier_runs = *self.runs.entry((index, address)).and_modify(|runs| *runs += 1).or_default();
        let operations = isa::float_operations(&instruction.text);
        let inputs = operations.iter().flat_map(|operation| &operation.inputs).filter_map(FloatInput::registers);
        let before = read_registers(gdb, wave, inputs.chain([Registers::EXEC])).await;
        let active = LaneSet(before.exec().context("`exec` cannot be read")?);
        let values = |operation: &FloatOperation, lane: Lane| {
            operation.inputs.iter().map(|input| input.value(lane.into(), &before)).collect::<Option<Vec<_>>>()
        };
        let may_make = |operation: &FloatOperation, lane: Lane| {
            values(operation, lane).is_none_or(|values| {
                !values.iter().any(|&value| value.is_nan() || lead.is_bad(value)) && !is_harmless(operation, &values)
            })
        };
        if !operations.iter().any(|operation| active.iter().any(|lane| may_make(operation, lane))) {
            return Ok(());
        }
        stepper.step(wave).await?;
        let mut after = read_registers(gdb, wave, operations.iter().map(|it| it.result.registers)).await;
        for operation in &operations {
            let (result, format) = (operation.result, operation.result.format);
            let is_bad =
                |lane: Lane| result.bits(lane.into(), &after).is_some_and(|bits| lead.is_bad(format.value(bits)));
            let lanes: LaneSet = active.iter().filter(|&lane| is_bad(lane) && may_make(operation, lane)).collect();
            let Some(first) = lanes.first() else { continue };
            let spelt = |(input, value): (&FloatInput, f64)| number(value, input.format().unwrap_or(format));
            let operands =
                operation.inputs.iter().zip(values(operation, first).unwrap_or_default()).map(spelt).collect();
            let origin = ValueOrigin::Made { operation: operation.name.clone(), operands, format };
            self.makings.push(Making { wave: index, address, earlier_runs, lanes, origin });
            if let Some(tag) = self.tag(address).filter(|_| lead.kind == CheckKind::Nan) {
                let writes = lanes.iter().filter_map(|lane| tagging(result, lane, tag, &after)).collect();
                gdb.ask(WriteRegisters { thread: wave, writes }).await?;
                // The other half of the register may be tagged next.
                after = read_registers(gdb, wave, operations.iter().map(|it| it.result.registers)).await;
            }
        }
        Ok(())
    }

    fn tag(&mut self, address: Address) -> Option<u32> {
        if !self.tagged.contains(&address) && self.tagged.len() < MAX_TAG {
            self.tagged.push(address);
        }
        self.tagged.iter().position(|&tagged| tagged == address).map(|index| index as u32 + 1)
    }
}

/// Sums and products of small numbers are finite, which saves a step.
fn is_harmless(operation: &FloatOperation, values: &[f64]) -> bool {
    let limit = if operation.result.format == FloatFormat::F16 { 250.0 } else { 1e18 };
    matches!(&*operation.name, "add" | "sub" | "mul" | "fma" | "cvt") && values.iter().all(|value| value.abs() < limit)
}

/// How many bits of a NaN's payload lie below the tag. The bit above it makes the NaN quiet.
fn tag_shift(format: FloatFormat) -> u32 {
    format.fraction_bits() - 1 - TAG_BITS
}

fn tag_of(format: FloatFormat, bits: u64) -> Option<usize> {
    let (tag, below) = (bits >> tag_shift(format) & ((1 << TAG_BITS) - 1), bits & ((1 << tag_shift(format)) - 1));
    (tag > 0 && below == 0).then_some(tag as usize)
}

fn tagging(place: FloatPlace, lane: Lane, tag: u32, values: &RegisterValues) -> Option<RegisterWrite> {
    let register = place.registers.iter().last().filter(|register| register.bank.is_vector())?;
    let word = values.vector(register, lane.into())? | tag << ((tag_shift(place.format) + place.shift) % 32);
    Some(RegisterWrite { name: register.to_string(), lane: Some(lane), bits: word.into() })
}

/// `inf`, `-1`, `0.1`, `1e38`.
fn number(value: f64, format: FloatFormat) -> String {
    let is_ordinary = value == 0.0 || !value.is_finite() || (1e-4..1e9).contains(&value.abs());
    match (format == FloatFormat::F64, is_ordinary) {
        (true, true) => value.to_string(),
        (true, false) => format!("{value:e}"),
        (false, true) => (value as f32).to_string(),
        (false, false) => format!("{:e}", value as f32),
    }
}
