//! The stores of callees and callers that a late fault can have come from.
//!
//! From gfx10 on, stores have a counter of their own, and no function waits for it when it starts or returns.

use std::sync::Arc;

use itertools::Itertools;

use super::in_flight::in_flight;
use crate::inspect::{known, user_code};
use crate::isa::{self, Access, Registers, Space};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// How many of a function's latest calls are followed, and through how many functions.
const MAX_CALLS: usize = 3;
const MAX_DEPTH: usize = 3;

pub(super) struct OtherStore {
    pub instruction: Instruction,
    /// How many instructions ago it ran, on the shortest path.
    pub distance: usize,
    /// Whether its address registers and `exec` are as it saw them.
    pub is_intact: bool,
    /// The level of the frame that made it or called the function that did.
    level: usize,
    /// The calls that led from that frame to it, innermost first.
    calls: Vec<Instruction>,
}

/// Latest first. There are none if the wave has just waited for an access of its own, which then explains the stop.
pub(super) fn stores(lookup: &Lookup, wave: &Thread, pc: Address) -> Fact<Vec<OtherStore>> {
    let listing = lookup.listing(wave.id, pc)?;
    let own = in_flight(listing, pc);
    if own.accesses.iter().any(|access| access.is_awaited && !access.is_routine) {
        return Ok(Vec::new());
    }
    let mut stores = of_callees(lookup, wave.id, listing, pc, MAX_DEPTH)?;
    if let Some(distance) = own.entry {
        stores.extend(of_callers(lookup, wave.id, distance)?);
    }
    stores.sort_by_key(|store| store.distance);
    Ok(stores.into_iter().unique_by(|store| store.instruction.address).collect())
}

/// The call in the function at `pc` whose callee made this store itself.
pub(super) fn direct_call(lookup: &Lookup, wave: &Thread, pc: Address, store: Address) -> Fact<Option<Address>> {
    let found = stores(lookup, wave, pc)?.into_iter().find(|one| one.instruction.address == store && one.level == 0);
    Ok(found.and_then(|found| Some(found.calls.iter().exactly_one().ok()?.address)))
}

/// The program's own lines that led to a candidate of a late fault, innermost first.
pub(super) fn lines(lookup: &Lookup, wave: &Thread, candidate: &Instruction, stack: &[Frame]) -> Fact<Vec<SourceLine>> {
    let stores = wave.frame.as_ref().map(|frame| stores(lookup, wave, frame.address)).transpose()?;
    let Some(store) = stores.iter().flatten().find(|store| store.instruction.address == candidate.address) else {
        return user_code::user_lines(lookup, wave.id, candidate, stack);
    };
    let mut lines = Vec::new();
    for (index, instruction) in [candidate].into_iter().chain(&store.calls).enumerate() {
        let frames = stack.get(store.level..).filter(|_| index == store.calls.len()).unwrap_or_default();
        lines.extend(user_code::user_lines(lookup, wave.id, instruction, frames)?);
    }
    let is_own = |line: &SourceLine| !is_library_file(&line.file.to_string());
    if lines.iter().any(is_own) {
        lines.retain(is_own);
    }
    Ok(lines)
}

/// Those of one function, and of its callees, that are in flight at `pc`.
fn of_function(
    lookup: &Lookup,
    wave: ThreadId,
    listing: &Arc<Listing>,
    pc: Address,
    depth: usize,
) -> Fact<Vec<OtherStore>> {
    let mut stores = of_callees(lookup, wave, listing, pc, depth)?;
    let is_store = |access: Access| access.destination.is_none() && access.space != Space::Local;
    stores.extend(in_flight(listing, pc).accesses.iter().filter(|access| !access.is_routine).filter_map(|access| {
        let instruction = listing.at(access.address).filter(|one| Access::decode(&one.text).is_some_and(is_store))?;
        let (distance, is_intact) = (access.distance, access.is_intact);
        Some(OtherStore { instruction: instruction.clone(), distance, is_intact, level: 0, calls: Vec::new() })
    }));
    Ok(stores)
}

fn of_callees(
    lookup: &Lookup,
    wave: ThreadId,
    listing: &Arc<Listing>,
    pc: Address,
    depth: usize,
) -> Fact<Vec<OtherStore>> {
    let own = in_flight(listing, pc);
    if depth == 0 || own.calls.is_empty() {
        return Ok(Vec::new());
    }
    let texts = listing.texts();
    let (targets, mut stores) = (isa::call_targets(&texts), Vec::new());
    for &(site, distance) in own.calls.iter().take(MAX_CALLS) {
        let target = targets.iter().find(|call| call.0 == site).map(|call| Address(call.1));
        let (Some(target), Some(index)) = (target, listing.index_of(Address(site))) else { continue };
        let Some(callee) = known(lookup.listing(wave, target))? else { continue };
        let (call, after) = (&listing.instructions[index], listing.instructions.get(index + 1));
        let survives = |text: &str| {
            Access::decode(text).zip(after).is_some_and(|(access, after)| {
                let registers = [access.address_registers(), vec![Registers::EXEC]].concat();
                isa::survives(&texts, after.address.0, pc.0, &registers)
            })
        };
        for exit in callee.instructions.iter().filter(|instruction| isa::is_return(&instruction.text)) {
            for mut store in of_function(lookup, wave, callee, exit.address, depth - 1)? {
                store.distance += distance;
                store.is_intact &= survives(&store.instruction.text);
                store.calls.push(call.clone());
                stores.push(store);
            }
        }
    }
    Ok(stores)
}

/// `distance` is that of the innermost function's first instruction.
fn of_callers(lookup: &Lookup, wave: ThreadId, mut distance: usize) -> Fact<Vec<OtherStore>> {
    let Some(stack) = known(lookup.get(Backtrace { thread: wave }))? else { return Ok(Vec::new()) };
    // Inlined frames share their address with the frame that holds them.
    let callers = stack.iter().enumerate().dedup_by(|one, other| one.1.address == other.1.address).skip(1);
    let mut stores = Vec::new();
    for (level, frame) in callers.take(MAX_DEPTH) {
        let Some(listing) = known(lookup.listing(wave, frame.address))? else { break };
        let Some(index) = listing.index_of(frame.address).and_then(|index| index.checked_sub(1)) else { break };
        let call = listing.instructions[index].address;
        let moved =
            |store: OtherStore| OtherStore { distance: store.distance + distance, is_intact: false, level, ..store };
        stores.extend(of_function(lookup, wave, listing, call, MAX_DEPTH)?.into_iter().map(moved));
        let Some(entry) = in_flight(listing, call).entry else { break };
        distance += entry;
    }
    Ok(stores)
}
