//! Decides what kind of bug made an access whose bad lanes are known.

use super::address_kind::{AddressKind, LaneAddress, MemoryMap};
use super::{AccessAddresses, AddressSource, BadAccess, Buffer, FaultContext, StackFit, StackUse, buffer, stack_use};
use crate::diagnosis::{Advice, Cause, Certainty};
use crate::inspect::{hip_calls, known_if_asked};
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
    let buffer = buffer::find(context, &addresses, memory)?;
    let allocation = allocation(memory, first.address, buffer.as_ref()).filter(|_| first.space == Space::Global);
    let with_places = |allocation| hip_calls::with_places(context.lookup, context.wave.inferior, allocation);
    let mapping = memory.mapping(first.address).map(|mapping| mapping.name.to_string());
    let end = first.address.saturating_add(addresses.access.bytes.into());
    let stack = (first.space == Space::Private).then(|| stack_use::measure(context, memory, end)).transpose()?;
    let symbol = SymbolAt { thread: context.wave.id, address: Address(first.address) };
    let symbol = known_if_asked((bad_lanes.kind == AddressKind::Host).then(|| context.lookup.get(symbol)))?;
    let by_source = if addresses.source == AddressSource::Reread { Certainty::Likely } else { Certainty::Exact };
    let mut bad = BadAccess {
        cause: Cause::Memory,
        lanes: (!addresses.exec.active.is_empty()).then_some(bad_lanes.lanes),
        addresses,
        certainty: bad_lanes.certainty.max(context.location.certainty).max(by_source),
        space: first.space,
        address: first.address,
        address_kind: bad_lanes.kind,
        mapping: mapping.filter(|name| !name.is_empty()),
        limit: memory.limit(first.space),
        crosses_mapped_memory: crosses_mapped_memory(memory, first.address, buffer.as_ref(), allocation),
        buffer,
        allocation: allocation.map(with_places).transpose()?,
        stack,
        host_symbol: symbol.map(|symbol| symbol.rsplit_once(" + ").map_or(&**symbol, |(name, _)| name).to_owned()),
        devices: memory.owner(first.address).zip(memory.device),
    };
    bad.cause = cause(&bad, memory);
    bad.allocation.take_if(|_| !matches!(bad.cause, Cause::OutOfBounds | Cause::UseAfterFree | Cause::OtherGpu));
    if is_sure_by_buffer(&bad, memory) {
        bad.certainty = context.location.certainty.max(by_source);
    }
    // A function saves registers to its frame with every lane switched on, whichever of them made the call.
    bad.lanes.take_if(|_| bad.cause == Cause::StackOverflow);
    Ok(bad)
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

/// Whether the address lies just outside the buffer's mapping, and that reaches a page or more beyond the buffer.
fn crosses_mapped_memory(
    memory: &MemoryMap,
    address: u64,
    buffer: Option<&Buffer>,
    allocation: Option<&Allocation>,
) -> bool {
    let Some(mapping) = buffer.and_then(|buffer| memory.mapping(buffer.start)).map(|mapping| &mapping.range) else {
        return false;
    };
    let is_just_past = |from: u64, to: u64| to.checked_sub(from).is_some_and(|distance| distance < MAX_OVERRUN);
    allocation.is_some_and(|allocation| {
        is_just_past(mapping.end, address) && mapping.end.saturating_sub(allocation.end()) >= MEMORY_PAGE
            || is_just_past(address, mapping.start) && allocation.start.saturating_sub(mapping.start) >= MEMORY_PAGE
    })
}

/// Memory that only looks like the host's is still the wrong place for a lane that is known to have left its buffer.
fn is_sure_by_buffer(bad: &BadAccess, memory: &MemoryMap) -> bool {
    let buffer = bad.buffer.as_ref().filter(|buffer| buffer.certainty == Certainty::Exact);
    let Some((buffer, extent)) = buffer.zip(bad.extent()).filter(|_| bad.cause == Cause::OutOfBounds) else {
        return false;
    };
    let kind = |lane: &LaneAddress| memory.address_kind(lane.address, bad.addresses.access.kind);
    bad.addresses.bad().all(|lane| buffer.lanes.contains(lane.lane) && !extent.contains(&lane.address))
        && bad.addresses.bad().any(|lane| kind(lane) <= AddressKind::Host)
        && bad.addresses.good().all(|lane| matches!(kind(lane), AddressKind::Good | AddressKind::Unallocated))
}

fn cause(bad: &BadAccess, memory: &MemoryMap) -> Cause {
    let pointer = bad.buffer.as_ref().map(|buffer| (buffer.start, memory.address_kind(buffer.start, AccessKind::Read)));
    let is_freed = bad.allocation.as_ref().is_some_and(|allocation| allocation.freed_by.is_some());
    let is_near_null = bad.address.cast_signed().unsigned_abs() < MAX_NULL_OFFSET;
    let overflows = bad.stack.as_ref().is_some_and(|stack| match stack.fit {
        StackFit::Overflows { .. } => true,
        StackFit::Fits => false,
        StackFit::Unknown => stack.is_recursive,
    });
    let is_near_a_good_lane = bad.addresses.good().any(|good| good.address.abs_diff(bad.address) < MAX_OVERRUN);
    match (bad.space, bad.address_kind, pointer) {
        (Space::Private, ..) if overflows => Cause::StackOverflow,
        (Space::Private | Space::Local, ..) => Cause::OutOfBounds,
        (.., Some((0, _))) => Cause::NullPointer,
        _ if is_near_null => Cause::NullPointer,
        _ if is_freed => Cause::UseAfterFree,
        (.., Some((_, AddressKind::Unmapped | AddressKind::Reserved))) => Cause::WildPointer,
        (_, AddressKind::Host, Some((_, AddressKind::Host))) => Cause::HostPointer,
        (_, AddressKind::Host, None) if bad.addresses.good().next().is_none() => Cause::HostPointer,
        (_, AddressKind::OtherGpu, Some((_, AddressKind::OtherGpu))) => Cause::OtherGpu,
        (_, AddressKind::OtherGpu, None) if bad.addresses.good().next().is_none() => Cause::OtherGpu,
        (_, AddressKind::MaybeMapped, Some((_, AddressKind::MaybeMapped))) => Cause::Memory,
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
    let buffer = bad.buffer.as_ref().and_then(|buffer| buffer.name.clone());
    let is_vtable = bad.host_symbol.as_ref().is_some_and(|symbol| symbol.starts_with("vtable for "));
    let mut advice = match (bad.cause, &bad.stack) {
        (cause, Some(stack)) => advise_on_stack(cause, stack),
        (Cause::OutOfBounds, _) if bad.space == Space::Local => vec![Advice::CheckSharedMemoryIndex],
        _ if is_vtable => vec![Advice::ConstructOnDevice],
        (cause, _) => Vec::from_iter(fix(cause, buffer)),
    };
    let could_track = !hip_calls::are_allocations_tracked(context.lookup, context.wave.inferior)
        && bad.space == Space::Global
        && matches!(bad.cause, Cause::OutOfBounds | Cause::WildPointer | Cause::Memory);
    let could_catch = bad.cause == Cause::NullPointer && context.lookup.target.capabilities().hip_errors;
    advice.extend(could_track.then_some(Advice::TrackAllocations));
    advice.extend(could_catch.then_some(Advice::CatchHipErrors));
    advice
}

/// What mends a bug with a pointer to global memory.
pub fn fix(cause: Cause, buffer: Option<String>) -> Option<Advice> {
    match cause {
        Cause::OutOfBounds => Some(Advice::CheckIndex { buffer }),
        Cause::NullPointer | Cause::WildPointer => Some(Advice::CheckAllocated { buffer }),
        Cause::HostPointer => Some(Advice::CopyToDevice { buffer }),
        Cause::OtherGpu => Some(Advice::UseOwnGpusMemory { buffer }),
        Cause::UseAfterFree => Some(Advice::FreeAfterLastLaunch { buffer }),
        _ => None,
    }
}

fn advise_on_stack(cause: Cause, stack: &StackUse) -> Vec<Advice> {
    let needed = if let StackFit::Overflows { needed } = stack.fit { Some(needed) } else { None };
    let large_local = stack.large_local.as_ref().map(|(name, _)| name.clone());
    let make_room = match stack.is_recursive && large_local.is_none() {
        true => Advice::LimitRecursion,
        false => Advice::RaiseStackLimit { needed, large_local },
    };
    match (stack.fit, cause) {
        (StackFit::Overflows { .. }, _) => vec![make_room],
        (StackFit::Fits, _) => vec![Advice::CheckLocalArrayIndex],
        (StackFit::Unknown, Cause::StackOverflow) => vec![make_room, Advice::CheckLocalArrayIndex],
        (StackFit::Unknown, _) => vec![Advice::CheckLocalArrayIndex, make_room],
    }
}
