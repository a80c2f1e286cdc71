//! From a wave's signal to a verdict: which instruction, which lanes, which address, and which buffer.

mod address_kind;
mod arguments;
mod bad_access;
mod buffer;
mod groups;
mod instruction;
mod lane_addresses;
mod memory_fault;
mod rank_candidates;
mod trap;
mod verdict;

use std::rc::Rc;

use itertools::Itertools;

pub use address_kind::AddressKind;
pub(super) use address_kind::LOWEST_MAPPING;
pub use buffer::Element;
pub(super) use buffer::element_at;
pub use groups::{FaultGroup, fault_groups};
use instruction::candidates_from_pc;
pub use instruction::{AddressEvidence, CandidateReason, Candidates, WhyImprecise, xnack};
pub use lane_addresses::AccessAddresses;
pub use rank_candidates::candidates;
use rank_candidates::rank_candidates;
pub(super) use trap::condition_in_source;
pub use verdict::*;

use super::host_call::{hip_call, is_waiting};
use super::{Advice, Certainty};
use crate::inspect::memo::LookupMemo;
use crate::inspect::{known, user_code};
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
    let (Some(fault), Some(frame)) = (&wave.fault, &wave.frame) else {
        return Err(Unavailable::because("this thread has not faulted"));
    };
    // All are asked for before any is awaited, so that they travel in one round trip.
    let (stack, exec) = (lookup.get(Backtrace { thread: wave.id }), lookup.get(ExecMask { thread: wave.id }));
    let (devices, listed) = (lookup.devices(), lookup.threads_listed());
    let (candidates, addresses) = match candidates_from_pc(lookup, wave) {
        Ok(candidates) if fault.signal.is_memory_fault() => {
            rank_candidates(lookup, wave, candidates).map(|(ranked, addresses)| (Ok(ranked), addresses))?
        }
        Err(Unavailable::Pending) => return Err(Unavailable::Pending),
        candidates => (candidates, None),
    };
    known(listed)?;
    let stack = known(stack)?.map_or(&[][..], |stack| stack);
    let faulted = FaultedWave {
        inferior: wave.inferior,
        signal: fault.signal.name.clone(),
        pc: frame.address,
        label: wave.label(),
        position: wave.wave().and_then(|id| id.position),
        size: known(exec)?.map(|exec| exec.wave_size),
        kernel: kernel_frame(stack).filter(|frame| frame.function.is_some()).map(|frame| frame.name().to_owned()),
        dispatch: known(devices)?.and_then(|devices| devices.dispatch(wave.wave()?.dispatch)).cloned(),
    };
    let location = locate(lookup, wave, stack, candidates)?;
    let context = FaultContext { lookup, wave, pc: frame.address, stack, location: &location };
    let (kind, mut advice) = match fault.signal.is_memory_fault() {
        true => memory_fault::diagnose(&context, addresses)?,
        false => trap::diagnose(&context, &fault.signal)?,
    };
    if frame.function.is_some() && stack.iter().all(|frame| frame.source.is_none()) {
        advice.push(Advice::BuildWithDebugInfo);
    }
    Ok(FaultVerdict { kind, wave: faulted, location, advice })
}

/// Finds the program's own lines for the candidate instructions.
fn locate(lookup: &Lookup, wave: &Thread, stack: &[Frame], candidates: Fact<Candidates>) -> Fact<FaultLocation> {
    let mut location = FaultLocation {
        instructions: Vec::new(),
        certainty: candidates.as_ref().map_or(Certainty::Unknown, |candidates| candidates.certainty),
        reason: candidates.as_ref().map(|candidates| candidates.reason).map_err(Unavailable::clone),
        function: stack.iter().find(|frame| frame.function.is_some()).map(|frame| frame.name().to_owned()),
        lines: Vec::new(),
        library_caller: None,
    };
    for instruction in candidates.into_iter().flat_map(|candidates| candidates.instructions) {
        let lines = user_code::user_lines(lookup, wave.id, &instruction, stack)?;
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
