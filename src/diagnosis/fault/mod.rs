//! From a wave's signal to a verdict: which instruction, which lanes, which address, and which buffer.

mod access_watch;
mod address_kind;
mod arguments;
mod bad_access;
mod bad_jump;
mod buffer;
mod data_flow;
mod finding;
mod groups;
mod guess_buffer;
mod in_flight;
mod instruction;
mod lane_addresses;
mod memory_fault;
mod moved_access;
mod other_functions;
mod rank_candidates;
mod stack_use;
mod trap;
mod triton;
mod values;
mod verdict;

use std::rc::Rc;

use itertools::Itertools;

pub use access_watch::{AccessWatch, good_ranges, is_about_to_fault};
pub use address_kind::AddressKind;
pub(super) use address_kind::LOWEST_MAPPING;
pub use groups::{FaultGroup, fault_groups};
pub use guess_buffer::Element;
pub(super) use guess_buffer::element_at;
use instruction::candidates_from_pc;
pub(super) use instruction::lacks_precise_memory;
pub use instruction::{AddressEvidence, CandidateReason, Candidates, WhyImprecise, xnack};
pub use lane_addresses::{AccessAddresses, AddressSource};
pub use rank_candidates::candidates;
use rank_candidates::rank_candidates;
pub(super) use trap::condition_in_source;
pub use triton::{MemoryCall, TritonFault};
pub use values::{FaultValues, values};
pub use verdict::*;

use super::host_call::{hip_call, is_waiting};
use super::transfer::{self, Transfer};
use super::{Advice, Certainty};
use crate::inspect::hip_calls::Probe;
use crate::inspect::memo::LookupMemo;
use crate::inspect::{known, known_if_asked, user_code};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// The verdict on a wave that has faulted. It is worked out once, and kept until the session learns something new.
pub fn verdict(lookup: &Lookup, wave: &Thread) -> Fact<Rc<FaultVerdict>> {
    thread_local!(static VERDICTS: LookupMemo<ThreadId, Fact<Rc<FaultVerdict>>> = const { LookupMemo::new() });
    VERDICTS.with(|verdicts| verdicts.get(lookup, wave.id, |lookup| diagnose(lookup, wave).map(Rc::new)))
}

/// Empty if the wave has not faulted, or if its bad lanes are unknown.
pub fn bad_lanes(lookup: &Lookup, wave: &Thread) -> Fact<LaneSet> {
    if wave.fault.is_none() {
        return Ok(LaneSet::default());
    }
    Ok(known(verdict(lookup, wave))?.and_then(|verdict| verdict.lanes()).unwrap_or_default())
}

/// What the rules for every kind of fault start from.
struct FaultContext<'a> {
    lookup: &'a Lookup<'a>,
    wave: &'a Thread,
    pc: Address,
    stack: &'a [Frame],
    location: &'a FaultLocation,
}

fn diagnose(lookup: &Lookup, wave: &Thread) -> Fact<FaultVerdict> {
    if let Some(finding) = lookup.target.finding_of(wave) {
        return finding::verdict(lookup, wave, finding);
    }
    let (Some(fault), Some(frame)) = (&wave.fault, &wave.frame) else {
        return Err(Unavailable::because("this thread has not faulted"));
    };
    // All are asked for before any is awaited, so that they travel in one round trip.
    let (stack, exec) = (lookup.get(Backtrace { thread: wave.id }), lookup.get(ExecMask { thread: wave.id }));
    let (devices, listed) = (lookup.devices(), lookup.threads_listed());
    let has_jumped = bad_jump::has_left_gpu_code(lookup, wave);
    let (candidates, addresses) = match candidates_from_pc(lookup, wave) {
        Ok(candidates) if fault.signal.is_memory_fault() && !has_jumped => {
            rank_candidates(lookup, wave, candidates).map(|(ranked, addresses)| (Ok(ranked), addresses))?
        }
        Err(Unavailable::Pending) => return Err(Unavailable::Pending),
        candidates => (candidates, None),
    };
    known(listed)?;
    let stack = known(stack)?.filter(|_| !has_jumped).map_or(&[][..], |stack| stack);
    let dispatch = known(devices)?.and_then(|devices| devices.dispatch(wave.wave()?.dispatch));
    let process = lookup.target.inferior(wave.inferior);
    let faulted = FaultedWave {
        inferior: wave.inferior,
        signal: fault.signal.name.clone(),
        pc: frame.address,
        label: wave.label(),
        position: wave.wave().and_then(|id| id.position),
        size: known(exec)?.map(|exec| exec.wave_size),
        kernel: kernel_name(lookup, wave, stack, dispatch)?,
        dispatch: dispatch.cloned(),
        code_object: process.and_then(|process| process.code_object_at(frame.address)).map(Into::into),
    };
    let mut location = locate(lookup, wave, stack, candidates)?;
    let context = FaultContext { lookup, wave, pc: frame.address, stack, location: &location };
    let (kind, mut advice) = match fault.signal.is_memory_fault() {
        _ if has_jumped => bad_jump::diagnose(&context)?,
        true => memory_fault::diagnose(&context, addresses)?,
        false => trap::diagnose(&context, &fault.signal)?,
    };
    if let FaultKind::Memory(fault) = &kind
        && let MemoryFault::BadAccess(bad) = &**fault
        && let Some(moved) = moved_access::moved_access(&context, bad)?
    {
        location.is_moved = true;
        if let Some((line, first)) = moved.line.zip(location.instructions.first_mut()) {
            (first.line, location.lines) = (Some(line.clone()), vec![line]);
        }
    }
    let has_lines = !location.lines.is_empty() || stack.iter().any(|frame| frame.source.is_some());
    if faulted.kernel.as_deref().is_some_and(is_runtime_kernel) {
        location.transfer = runtime_transfer(lookup, wave, &kind)?;
        advice = vec![Advice::CheckTransfer];
    } else if (frame.function.is_some() || !location.instructions.is_empty() && has_jumped) && !has_lines {
        advice.push(Advice::BuildWithDebugInfo);
    }
    let triton = triton::diagnose(lookup, &faulted, &location, &kind)?;
    let mut verdict = FaultVerdict { kind, wave: faulted, location, triton, advice };
    if let Some(advice) = verdict.triton.as_ref().and_then(|triton| triton.advice(verdict.cause())) {
        verdict.advice.retain(|advice| !matches!(advice, Advice::CheckIndex { .. }));
        verdict.advice.insert(0, advice);
    }
    Ok(verdict)
}

/// Where the stack does not reach the kernel, the dispatch still names it.
fn kernel_name(lookup: &Lookup, wave: &Thread, stack: &[Frame], dispatch: Option<&Dispatch>) -> Fact<Option<String>> {
    if let Some(frame) = kernel_frame(stack).filter(|frame| frame.function.is_some()) {
        return Ok(Some(frame.name().to_owned()));
    }
    let symbol = dispatch.map(|dispatch| lookup.get(SymbolAt { thread: wave.id, address: dispatch.kernel }));
    Ok(known_if_asked(symbol)?.map(|symbol| bad_jump::function_of(symbol).to_owned()))
}

/// The host's copy or fill that one of HIP's own kernels was doing.
fn runtime_transfer(lookup: &Lookup, wave: &Thread, kind: &FaultKind) -> Fact<Option<Transfer>> {
    let Some(probe) = Probe::if_readable(lookup, wave.inferior)? else { return Ok(None) };
    let calls = transfer::unfinished(&probe)?;
    let addresses = if let FaultKind::Memory(fault) = kind { fault.addresses() } else { None };
    let bad = addresses.and_then(|addresses| addresses.bad().next());
    match bad.map(|bad| transfer::at(&probe, &calls, bad.address)).transpose()?.flatten() {
        None => transfer::only(&probe, &calls),
        found => Ok(found),
    }
}

/// Finds the program's own lines for the candidate instructions.
fn locate(lookup: &Lookup, wave: &Thread, stack: &[Frame], candidates: Fact<Candidates>) -> Fact<FaultLocation> {
    let mut location = FaultLocation {
        instructions: Vec::new(),
        certainty: candidates.as_ref().map_or(Certainty::Unknown, |candidates| candidates.certainty),
        reason: candidates.as_ref().map(|candidates| candidates.reason).map_err(Unavailable::clone),
        function: stack.iter().find(|frame| frame.function.is_some()).map(|frame| frame.name().to_owned()),
        lines: Vec::new(),
        is_moved: false,
        library_caller: None,
        transfer: None,
    };
    for instruction in candidates.into_iter().flat_map(|candidates| candidates.instructions) {
        let lines = match &location.reason {
            Ok(reason) if reason.is_imprecise() => other_functions::lines(lookup, wave, &instruction, stack)?,
            _ => user_code::user_lines(lookup, wave.id, &instruction, stack)?,
        };
        location.instructions.push(FaultingInstruction { instruction, line: lines.first().cloned() });
        if location.instructions.len() == 1 {
            location.lines = lines;
        }
    }
    if is_library_kernel(stack, &location.lines) {
        let host = known(hip_call(lookup, wave.inferior))?.flatten();
        location.library_caller =
            host.filter(|host| host.call.as_deref().is_some_and(is_waiting)).and_then(|host| host.place);
    }
    Ok(location)
}

fn is_library_kernel(stack: &[Frame], lines: &[SourceLine]) -> bool {
    let is_library = |line: &SourceLine| is_library_file(&line.file.to_string());
    // An optimised kernel's own frame may have no line.
    let is_library_frame =
        |kernel: &Frame| kernel.source.as_ref().map_or_else(|| is_library_function(kernel.name()), is_library);
    kernel_frame(stack).is_some_and(is_library_frame) && lines.iter().all(is_library)
}

impl FaultContext<'_> {
    /// The text of the lines that led to the fault, innermost first, without those that cannot be read.
    fn source_lines(&self) -> Fact<Vec<&str>> {
        let text = |line: &SourceLine| Ok(known(self.lookup.source(&line.file))?.and_then(|text| text.line(line.line)));
        self.location.lines.iter().take(8).map(text).flatten_ok().collect()
    }
}

/// A wave's outermost frame, unless the stack is unknown or was cut short.
pub(super) fn kernel_frame(stack: &[Frame]) -> Option<&Frame> {
    stack.last().filter(|_| stack.len() < MAX_STACK)
}

fn kernel_context(wave: ThreadId, stack: &[Frame]) -> Option<Context> {
    kernel_frame(stack).map(|_| Context { frame: stack.len() as u32 - 1, ..Context::of(wave) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_frame_of_a_stack_that_was_cut_short_is_not_the_kernel() {
        let frame = Frame { address: Address(0), function: None, source: None, library: None, gpu_architecture: None };
        let level = |depth| kernel_context(ThreadId(1), &vec![frame.clone(); depth]).map(|kernel| kernel.frame);
        assert_eq!([0, 3, MAX_STACK].map(level), [None, Some(2), None]);
    }
}
