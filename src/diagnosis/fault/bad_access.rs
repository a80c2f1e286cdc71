//! Decides what kind of bug made an access whose bad lanes are known.

use itertools::Itertools;

use super::address_kind::{AddressKind, MemoryMap};
use super::{AccessAddresses, BadAccess, Buffer, FaultContext, arguments, buffer, kernel_context};
use crate::diagnosis::{Advice, Cause, Certainty};
use crate::inspect::hip_calls;
use crate::isa::{AccessKind, Space};
use crate::protocol::*;

/// Below this an address is null plus an offset. Not even a program that is not position-independent lies there.
const MAX_NULL_OFFSET: u64 = 4 << 20;
/// A bad address this close above an allocation is taken to have run off its end.
const MAX_OVERRUN: u64 = 1 << 20;

pub fn diagnose(context: &FaultContext, addresses: AccessAddresses, memory: &MemoryMap) -> Fact<BadAccess> {
    let (Some(bad_lanes), Some(&first)) = (addresses.bad_lanes.clone(), addresses.bad().next()) else {
        return Err(Unavailable::because("no lane has a bad address"));
    };
    let buffer = find_buffer(context, &addresses, memory)?;
    let allocation = allocation(memory, first.address, buffer.as_ref()).filter(|_| first.space == Space::Global);
    let with_places = |allocation| hip_calls::with_places(context.lookup, context.wave.inferior, allocation);
    let mapping = memory.mapping(first.address).map(|mapping| mapping.name.to_string());
    let mut bad = BadAccess {
        cause: Cause::Memory,
        lanes: (!addresses.exec.active.is_empty()).then_some(bad_lanes.lanes),
        addresses,
        certainty: bad_lanes.certainty.max(context.location.certainty),
        space: first.space,
        address: first.address,
        address_kind: bad_lanes.kind,
        mapping: mapping.filter(|name| !name.is_empty()),
        limit: memory.limit(first.space),
        buffer,
        allocation: allocation.map(with_places).transpose()?,
        stack_depth: context.stack.len(),
    };
    bad.cause = cause(context, &bad, memory);
    bad.allocation.take_if(|_| !matches!(bad.cause, Cause::OutOfBounds | Cause::UseAfterFree));
    // A function saves registers to its frame with every lane switched on, whichever of them made the call.
    bad.lanes.take_if(|_| bad.cause == Cause::StackOverflow);
    Ok(bad)
}

fn find_buffer(context: &FaultContext, addresses: &AccessAddresses, memory: &MemoryMap) -> Fact<Option<Buffer>> {
    let Some(kernel) = kernel_context(context.wave.id, context.stack) else { return Ok(None) };
    let (pointers, lines) = (arguments::pointers(context.lookup, kernel, &memory.launch), context.source_lines());
    let (pointers, lines) = (pointers?, lines?);
    let Some((pointer, is_sure)) = buffer::origin(&pointers, addresses, memory, &lines) else { return Ok(None) };
    Ok(arguments::element_size(context.lookup, kernel, pointer)?.map(|element_size| Buffer {
        name: pointer.name.clone(),
        start: pointer.value,
        element_size,
        certainty: if is_sure { Certainty::Exact } else { Certainty::Likely },
        mapped_bytes: memory.mapping(pointer.value).map(|mapping| mapping.range.end - pointer.value),
    }))
}

/// The allocation that the buffer is in. With no buffer, the one that the address is in or a little past.
fn allocation<'a>(memory: &MemoryMap<'a>, address: u64, buffer: Option<&Buffer>) -> Option<&'a Allocation> {
    let allocations = memory.allocations?;
    match buffer {
        Some(buffer) => allocations.at(buffer.start),
        None => allocations
            .at(address)
            .or_else(|| allocations.below(address).filter(|below| address.saturating_sub(below.end()) < MAX_OVERRUN)),
    }
}

fn cause(context: &FaultContext, bad: &BadAccess, memory: &MemoryMap) -> Cause {
    let pointer = bad.buffer.as_ref().map(|buffer| (buffer.start, memory.address_kind(buffer.start, AccessKind::Read)));
    let is_freed = bad.allocation.as_ref().is_some_and(|allocation| allocation.freed_by.is_some());
    let is_near_null = bad.address.cast_signed().unsigned_abs() < MAX_NULL_OFFSET;
    let is_recursive = !context.stack.iter().filter_map(|frame| frame.function.as_ref()).all_unique();
    let is_near_a_good_lane = bad.addresses.good().any(|good| good.address.abs_diff(bad.address) < MAX_OVERRUN);
    match (bad.space, bad.address_kind, pointer) {
        (Space::Private, ..) if is_recursive => Cause::StackOverflow,
        (Space::Private | Space::Local, ..) => Cause::OutOfBounds,
        (.., Some((0, _))) => Cause::NullPointer,
        _ if is_near_null => Cause::NullPointer,
        _ if is_freed => Cause::UseAfterFree,
        (.., Some((_, AddressKind::Unmapped | AddressKind::Reserved))) => Cause::WildPointer,
        (_, AddressKind::Host, Some((_, AddressKind::Host))) => Cause::HostPointer,
        (_, AddressKind::Host, None) if bad.addresses.good().next().is_none() => Cause::HostPointer,
        (_, AddressKind::ReadOnly, None) => Cause::ReadOnly,
        (_, AddressKind::ReadOnly, Some((start, _))) if memory.mapping(start) == memory.mapping(bad.address) => {
            Cause::ReadOnly
        }
        (.., Some(_)) => Cause::OutOfBounds,
        _ if bad.allocation.is_some() || is_near_a_good_lane => Cause::OutOfBounds,
        (_, AddressKind::Unmapped, None) => Cause::WildPointer,
        _ => Cause::Memory,
    }
}

pub fn advise(context: &FaultContext, bad: &BadAccess) -> Vec<Advice> {
    let buffer = bad.buffer.as_ref().map(|buffer| buffer.name.clone());
    let fix = match (bad.cause, bad.space) {
        (Cause::OutOfBounds, Space::Global) => Some(Advice::CheckIndex { buffer }),
        (Cause::OutOfBounds, Space::Local) => Some(Advice::CheckSharedMemoryIndex),
        (Cause::OutOfBounds, _) => Some(Advice::CheckLocalArrayIndex),
        (Cause::NullPointer | Cause::WildPointer, _) => Some(Advice::CheckAllocated { buffer }),
        (Cause::HostPointer, _) => Some(Advice::CopyToDevice { buffer }),
        (Cause::UseAfterFree, _) => Some(Advice::FreeAfterLastLaunch { buffer }),
        (Cause::StackOverflow, _) => Some(Advice::LimitRecursion),
        _ => None,
    };
    let could_track = !hip_calls::are_allocations_tracked(context.lookup, context.wave.inferior)
        && bad.space == Space::Global
        && matches!(bad.cause, Cause::OutOfBounds | Cause::WildPointer | Cause::Memory);
    let could_catch = bad.cause == Cause::NullPointer && context.lookup.target.capabilities().hip_errors;
    let all = [fix, could_track.then_some(Advice::TrackAllocations), could_catch.then_some(Advice::CatchHipErrors)];
    all.into_iter().flatten().collect()
}
