//! A wave's memory fault, and what can still be said of it when the bad lanes are unknown.

use super::address_kind::{AddressKind, MemoryMap};
use super::arguments::{self, Argument};
use super::{
    AccessAddresses, BadPointer, FaultContext, FaultKind, MemoryFault, WhyNoAddresses, bad_access, buffer,
    guess_buffer, kernel_context, xnack,
};
use crate::diagnosis::{Advice, Cause, Certainty};
use crate::inspect::hip_calls;
use crate::inspect::kernel_arguments::parameters;
use crate::inspect::known;
use crate::isa::{Access, AccessKind, Architecture};
use crate::protocol::*;
use crate::session::Thread;

/// `addresses` are those of the first candidate instruction, if they could be worked out.
pub fn diagnose(context: &FaultContext, addresses: Option<AccessAddresses>) -> Fact<(FaultKind, Vec<Advice>)> {
    let FaultContext { lookup, wave, .. } = context;
    let memory = MemoryMap::of(lookup, wave, known(xnack(lookup, wave))?.flatten())?;
    let fault = match addresses {
        Some(addresses) if addresses.bad_lanes.is_some() => {
            MemoryFault::BadAccess(Box::new(bad_access::diagnose(context, addresses, &memory)?))
        }
        Some(addresses) => MemoryFault::NoBadLane { addresses, has_mappings: memory.mappings.is_some() },
        None => without_addresses(context, &memory)?,
    };
    let advice = advise(context, &fault, &memory);
    Ok((FaultKind::Memory(Box::new(fault)), advice))
}

fn is_imprecise(context: &FaultContext) -> bool {
    context.location.reason.as_ref().is_ok_and(|reason| reason.is_imprecise())
}

fn without_addresses(context: &FaultContext, memory: &MemoryMap) -> Fact<MemoryFault> {
    let is_instruction_known = context.location.certainty != Certainty::Unknown;
    let first = context.location.instructions.first().filter(|_| is_instruction_known);
    let access = first.and_then(|first| Access::decode(&first.instruction.text));
    let why = match &access {
        Some(access) if access.overwrites_address() => WhyNoAddresses::Overwritten,
        Some(_) if is_imprecise(context) => WhyNoAddresses::WaveRanOn,
        Some(_) => WhyNoAddresses::RegistersUnreadable,
        None if is_instruction_known => WhyNoAddresses::NotDecoded,
        None => WhyNoAddresses::InstructionUnknown,
    };
    let Some(kind) = access.as_ref().map(|access| access.kind) else {
        return Ok(MemoryFault::NoAddresses { access, why, pointer: None, bad_pointer: None });
    };
    let pointer = buffer::without_address(context, kind, memory)?;
    let bad_pointer = bad_pointer(context, kind, pointer.as_ref(), memory)?;
    Ok(MemoryFault::NoAddresses { access, why, pointer: pointer.map(|pointer| pointer.name), bad_pointer })
}

/// With the address lost, a pointer that the line uses may still be bad in itself.
fn bad_pointer(
    context: &FaultContext,
    kind: AccessKind,
    traced: Option<&Argument>,
    memory: &MemoryMap,
) -> Fact<Option<BadPointer>> {
    let Some(kernel) = kernel_context(context.wave.id, context.stack) else { return Ok(None) };
    let (parameters, lines) = (parameters(context.lookup, kernel, &memory.launch), context.source_lines());
    let (pointers, lines) = (arguments::pointers(&parameters?), lines?);
    let used = match traced {
        Some(pointer) => vec![pointer],
        None => guess_buffer::named_in(&Vec::from_iter(&pointers), &lines, kind),
    };
    let check = |pointer: &&Argument| {
        let is_freed = memory.allocation(pointer.value).is_some_and(|allocation| allocation.freed_by.is_some());
        let cause = match memory.address_kind(pointer.value, AccessKind::Read) {
            _ if pointer.value == 0 => Cause::NullPointer,
            _ if is_freed => Cause::UseAfterFree,
            AddressKind::Unmapped | AddressKind::Reserved => Cause::WildPointer,
            AddressKind::Host => Cause::HostPointer,
            AddressKind::OtherGpu => Cause::OtherGpu,
            _ => return None,
        };
        // Untracked managed memory looks like the host's, and peer access makes another GPU's memory good.
        let is_bad_for_sure = cause != Cause::OtherGpu && (cause != Cause::HostPointer || memory.allocations.is_some());
        let is_likely_cause = used.len() == 1 && is_bad_for_sure;
        Some(BadPointer { name: pointer.name.clone(), cause, is_likely_cause })
    };
    Ok(used.iter().find_map(check))
}

fn advise(context: &FaultContext, fault: &MemoryFault, memory: &MemoryMap) -> Vec<Advice> {
    let mut advice = Vec::new();
    if is_imprecise(context) {
        let precision = context.lookup.peek(PreciseMemory { inferior: context.wave.inferior });
        let was_refused = precision.is_some_and(|precision| precision.asked && !precision.in_effect);
        let lacks_it = was_refused || super::lacks_precise_memory(context.wave);
        advice.push(if lacks_it { Advice::RerunWatchingAccesses } else { Advice::RerunWithPreciseMemory });
    }
    match fault {
        MemoryFault::BadAccess(bad) => advice.extend(bad_access::advise(context, bad)),
        MemoryFault::NoBadLane { addresses, has_mappings: true }
            if !hip_calls::are_allocations_tracked(context.lookup, context.wave.inferior)
                && !addresses.lanes.is_empty() =>
        {
            advice.push(Advice::TrackAllocations)
        }
        // With XNACK on, a host pointer would not fault at all.
        MemoryFault::NoAddresses { bad_pointer: Some(pointer), .. }
            if pointer.is_likely_cause || pointer.cause == Cause::HostPointer =>
        {
            advice.extend(bad_access::fix(pointer.cause, Some(pointer.name.clone())))
        }
        _ => {}
    }
    if matches!(fault, MemoryFault::NoAddresses { why: WhyNoAddresses::Overwritten, .. }) && !is_imprecise(context) {
        let could_replay = advice.is_empty() && architecture(context.wave).is_some_and(|gpu| gpu.has_xnack);
        advice.push(Advice::RerunWatchingAccesses);
        advice.extend((could_replay && memory.xnack != Some(true)).then_some(Advice::RerunWithXnack));
    }
    advice
}

fn architecture(wave: &Thread) -> Option<Architecture> {
    Some(Architecture::of(wave.frame.as_ref()?.gpu_architecture.as_deref()?))
}
