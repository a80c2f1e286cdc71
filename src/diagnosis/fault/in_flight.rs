//! The accesses of one function that may still be in flight when a wave stops, worked out once for all its waves.

use std::rc::Rc;
use std::sync::Arc;

use crate::inspect::memo::Memo;
use crate::isa;
use crate::protocol::*;

/// How many accesses in flight have their addresses checked, those to the stack included.
const MAX_IN_FLIGHT: usize = 16;

/// The accesses that no wait has covered at a PC, best first.
pub(super) struct InFlight {
    pub accesses: Vec<InFlightAccess>,
    /// Whether one by a caller or a callee can be in flight too.
    pub elsewhere: bool,
    /// As in [`isa::Outstanding`].
    pub calls: Vec<(u64, usize)>,
    pub entry: Option<usize>,
}

pub(super) struct InFlightAccess {
    pub address: Address,
    /// It goes to the stack or to the kernel's arguments, and so seldom faults.
    pub is_routine: bool,
    pub is_awaited: bool,
    pub distance: usize,
    /// Whether its address registers and `exec` are as it saw them.
    pub is_intact: bool,
}

pub(super) fn in_flight(listing: &Arc<Listing>, pc: Address) -> Rc<InFlight> {
    thread_local!(static IN_FLIGHT: Memo<Listing, Address, InFlight> = const { Memo::new() });
    let compute = || {
        let texts = listing.texts();
        let outstanding = isa::outstanding(&texts, pc.0);
        let unawaited = |candidate: &isa::OutstandingAccess| {
            let address = Address(candidate.address);
            let access = listing.at(address).and_then(|instruction| isa::Access::decode(&instruction.text));
            // In a loop, the access at the PC is in flight from the iteration before.
            let is_intact = address != pc
                && access.is_some_and(|access| isa::survives(&texts, address.0, pc.0, &access.address_registers()));
            let isa::OutstandingAccess { routine, awaited, distance, .. } = *candidate;
            InFlightAccess { address, is_routine: routine, is_awaited: awaited, distance, is_intact }
        };
        let accesses = outstanding.candidates.iter().take(MAX_IN_FLIGHT).map(unawaited).collect();
        InFlight { accesses, elsewhere: outstanding.elsewhere, calls: outstanding.calls, entry: outstanding.entry }
    };
    IN_FLIGHT.with(|memo| memo.get(listing, pc, compute))
}
