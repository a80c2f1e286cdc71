//! Which accesses a second run must watch to catch a fault before it happens, and how it knows the bad one.

use std::ops::Range;

use itertools::Itertools;

use super::address_kind::{AddressKind, MemoryMap};
use super::lane_addresses::lane_addresses;
use super::{FaultVerdict, xnack};
use crate::inspect::hip_calls::{Probe, launches_of};
use crate::inspect::{known, known_if_asked};
use crate::isa::{Access, AccessKind};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

#[derive(Clone, Debug, PartialEq)]
pub struct AccessWatch {
    /// The earliest launch that can have faulted, if the probe knows.
    pub launch: Option<u64>,
    /// As a breakpoint's location names it.
    pub kernel: String,
    /// The suspects, by their distance from the kernel's start.
    offsets: Vec<i64>,
}

impl AccessWatch {
    pub fn of_fault(lookup: &Lookup, wave: &Thread, verdict: &FaultVerdict) -> Fact<Option<Self>> {
        let Some(start) = verdict.wave.dispatch.as_ref().map(|dispatch| dispatch.kernel) else { return Ok(None) };
        let (oldest, probe) = (launches_of(lookup, wave)?.pop(), Probe::if_readable(lookup, wave.inferior)?);
        let symbol =
            oldest.and_then(HipCall::kernel_launch).zip(probe).map(|(launch, probe)| probe.kernel_symbol(launch));
        let symbol = match known_if_asked(symbol)?.flatten() {
            None => known(lookup.get(SymbolAt { thread: wave.id, address: start }))?.map(String::as_str),
            mangled => mangled,
        };
        let suspects = verdict.location.instructions.iter().map(|suspect| suspect.instruction.address);
        let offsets = suspects.map(|address| address.0.wrapping_sub(start.0).cast_signed()).collect_vec();
        let launch = oldest.and_then(HipCall::launch_number);
        Ok(symbol.filter(|_| !offsets.is_empty()).map(|symbol| Self { launch, kernel: symbol.into(), offsets }))
    }

    /// The suspects in the new process, given a wave that is in the kernel.
    pub fn accesses(&self, lookup: &Lookup, wave: ThreadId) -> Fact<Vec<Instruction>> {
        let devices = lookup.devices()?;
        let dispatch = lookup.thread(wave)?.wave().and_then(|id| devices.dispatch(id.dispatch));
        let start = dispatch.ok_or(Unavailable::because("the wave's dispatch is unknown"))?.kernel;
        let addresses = self.offsets.iter().map(|&offset| start.0.wrapping_add_signed(offset));
        let instruction = |address| Ok(lookup.listing(wave, Address(address))?.at(Address(address)).cloned());
        addresses.map(instruction).collect_vec().into_iter().flatten_ok().collect()
    }
}

/// Whether a wave is at an access, which it has not run, with an address that will fault.
pub fn is_about_to_fault(lookup: &Lookup, wave: ThreadId) -> Fact<bool> {
    lookup.threads_listed()?;
    let wave = lookup.thread(wave)?;
    let pc = wave.frame.as_ref().ok_or(Unavailable::Running)?.address;
    let (listing, memory) =
        (lookup.listing(wave.id, pc), MemoryMap::of(lookup, wave, known(xnack(lookup, wave))?.flatten())?);
    let Some(access) = listing?.at(pc).and_then(|instruction| Access::decode(&instruction.text)) else {
        return Ok(false);
    };
    let bad = lane_addresses(lookup, wave.id, &access, &memory)?.and_then(|addresses| addresses.bad_lanes);
    Ok(bad.is_some_and(|bad| faults(bad.kind)))
}

/// The global memory in which no access of a wave faults, in address order.
pub fn good_ranges(lookup: &Lookup, wave: ThreadId) -> Fact<Vec<Range<u64>>> {
    lookup.threads_listed()?;
    let wave = lookup.thread(wave)?;
    let memory = MemoryMap::of(lookup, wave, known(xnack(lookup, wave))?.flatten())?;
    let mappings = memory.mappings.into_iter().flat_map(Mappings::iter).map(|mapping| mapping.range.clone());
    let allocations = memory.allocations.into_iter().flat_map(|all| &all.live).map(|one| one.start..one.end());
    // Pinned memory can be a part of one of the host's mappings.
    let is_good = |range: &Range<u64>| {
        [range.start, range.end.saturating_sub(1)]
            .iter()
            .all(|&address| !faults(memory.address_kind(address, AccessKind::Write)))
    };
    let ranges = mappings.chain(allocations).filter(is_good).sorted_by_key(|range| range.start);
    Ok(ranges.coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }).collect())
}

/// Freed memory that is still mapped is a bug, but not the one that stopped the first run.
fn faults(kind: AddressKind) -> bool {
    kind == AddressKind::Host || kind.is_invalid() && kind != AddressKind::Freed
}
