//! Which instruction a wave's fault is blamed on. The PC itself is never corrected.

use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;

use crate::inspect::memo::Memo;
use crate::isa;
use crate::protocol::*;
use crate::session::{Lookup, ProcessOrigin, Thread};

pub(super) const MAX_CANDIDATES: usize = 6;
/// How many accesses in flight have their addresses checked, those to the stack included.
const MAX_IN_FLIGHT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    Exact,
    Likely,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Candidates {
    pub certainty: Certainty,
    /// Best first. One, if exact.
    pub instructions: Vec<Instruction>,
    /// Why these, in a sentence or two.
    pub why: String,
    /// The wave ran on after the access, so a run with precise memory would tell more.
    pub is_late: bool,
}

/// What the PC and the code alone tell.
pub(super) fn candidates_from_pc(lookup: &Lookup, thread: &Thread) -> Fact<Candidates> {
    let (Some(fault), Some(frame)) = (&thread.fault, &thread.frame) else {
        return Err(Unavailable::because("this thread has not faulted"));
    };
    let is_memory_fault = thread.is_wave() && fault.signal.is_memory_fault();
    // Asked together, so that they travel in one round trip.
    let precision = is_memory_fault.then(|| lookup.get(PreciseMemory { inferior: thread.inferior }));
    let mode = (is_memory_fault && !fault.imprecise).then(|| xnack(lookup, thread));
    let listing = lookup.listing(thread.id, frame.address)?;
    let pc = listing.index_of(frame.address).ok_or(Unavailable::because("no instruction starts at the PC"))?;
    match (precision, mode) {
        (None, _) => Ok(at_signal(listing, pc, thread, &fault.signal)),
        (Some(Err(Unavailable::Pending)), _) => Err(Unavailable::Pending),
        (Some(Ok(PreciseMemoryState { in_effect: true, .. })), Some(mode)) => Ok(precise(listing, pc, mode?)),
        (Some(precision), _) => {
            let cause = match precision {
                _ if lookup.target.origin == ProcessOrigin::Core => "A core file is written without precise memory",
                Ok(PreciseMemoryState { asked: true, in_effect: false }) => {
                    "Precise memory was asked for, but this GPU refused it"
                }
                Ok(PreciseMemoryState { asked: true, .. }) => {
                    "Precise memory may have been switched on after the access"
                }
                Err(_) if !fault.imprecise => "Whether precise memory was on is unknown",
                _ => "Precise memory was off",
            };
            Ok(late(listing, frame.address, cause))
        }
    }
}

/// The XNACK mode of a wave's GPU, or `None` if nothing trustworthy tells it.
pub fn xnack(lookup: &Lookup, wave: &Thread) -> Fact<Option<bool>> {
    let pid = lookup
        .target
        .inferior(wave.inferior)
        .and_then(|inferior| inferior.pid)
        .filter(|_| lookup.target.origin != ProcessOrigin::Core);
    let (Some(pid), Some(architecture)) =
        (pid, wave.frame.as_ref().and_then(|frame| frame.gpu_architecture.as_deref()))
    else {
        return Ok(None);
    };
    match (lookup.get(DetectXnack { inferior: wave.inferior, pid }), lookup.devices()) {
        (Err(Unavailable::Pending), _) | (_, Err(Unavailable::Pending)) => Err(Unavailable::Pending),
        (Err(_), _) => Ok(None),
        (Ok(evidence), devices) => {
            let agent = devices.ok().and_then(|devices| devices.agent(wave.wave()?.agent));
            Ok(evidence.mode(architecture, agent.map(|agent| &*agent.location)))
        }
    }
}

fn precise(listing: &Listing, pc: usize, xnack: Option<bool>) -> Candidates {
    let access =
        |index: usize| listing.instructions.get(index).filter(|instruction| isa::touches_memory(&instruction.text));
    let (before, at) = (pc.checked_sub(1).and_then(access), access(pc));
    let (certainty, instructions, why) = match (xnack, before, at) {
        (Some(true), _, Some(at)) => (Certainty::Exact, vec![at], "With XNACK on the wave stops on the instruction."),
        (Some(false), Some(before), _) => {
            (Certainty::Exact, vec![before], "With XNACK off the wave stops one instruction on.")
        }
        (None, Some(before), Some(at)) => (
            Certainty::Unknown,
            vec![before, at],
            "The XNACK mode is unknown: off, it is the first of these; on, the second.",
        ),
        (None, Some(only), None) | (None, None, Some(only)) => (
            Certainty::Exact,
            vec![only],
            "The XNACK mode is unknown, but only this one of the two possible instructions touches memory.",
        ),
        (Some(_), Some(other), None) | (Some(_), None, Some(other)) => (
            Certainty::Likely,
            vec![other],
            "The instruction that the XNACK mode points to touches no memory, but its neighbour does.",
        ),
        (_, None, None) => (
            Certainty::Unknown,
            vec![],
            "Neither the instruction at the PC nor the one before touches memory; the fetch of an instruction may have faulted.",
        ),
    };
    Candidates { certainty, instructions: instructions.into_iter().cloned().collect(), why: why.into(), is_late: false }
}

/// The accesses that no wait has covered at a PC, best first.
pub(super) struct InFlight {
    pub accesses: Vec<InFlightAccess>,
    /// Whether one by a caller or a callee can be in flight too.
    elsewhere: bool,
}

pub(super) struct InFlightAccess {
    pub address: Address,
    is_routine: bool,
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
            // In a loop, the access at the PC is in flight from the round before.
            let is_intact = address != pc
                && access.is_some_and(|access| isa::survives(&texts, address.0, pc.0, &access.address_registers()));
            InFlightAccess { address, is_routine: candidate.routine, is_intact }
        };
        let accesses = outstanding.candidates.iter().take(MAX_IN_FLIGHT).map(unawaited).collect();
        InFlight { accesses, elsewhere: outstanding.elsewhere }
    };
    IN_FLIGHT.with(|memo| memo.get(listing, pc, compute))
}

fn late(listing: &Arc<Listing>, pc: Address, cause: &str) -> Candidates {
    let outstanding = in_flight(listing, pc);
    let suspects = outstanding.accesses.iter().filter(|access| !access.is_routine).count();
    let candidates = outstanding.accesses.iter().filter(|access| !access.is_routine || suspects == 0);
    let instructions: Vec<_> =
        candidates.filter_map(|access| listing.at(access.address)).take(MAX_CANDIDATES).cloned().collect();
    let detail = match (instructions.len(), outstanding.elsewhere) {
        (0, _) => "No access in this function can still be outstanding; it was probably made by a caller or a callee.",
        (_, true) => "The marked accesses can still be outstanding, and so can one by a caller or a callee.",
        (1, false) => "The marked access is the one that can still be outstanding.",
        _ => "The marked accesses can still be outstanding.",
    };
    let certainty = if suspects == 1 { Certainty::Likely } else { Certainty::Unknown };
    Candidates { certainty, instructions, why: format!("{cause}, so the PC is late. {detail}"), is_late: true }
}

/// Signals other than a wave's memory fault are raised where the thread stands.
fn at_signal(listing: &Listing, pc: usize, thread: &Thread, signal: &Signal) -> Candidates {
    let at = &listing.instructions[pc];
    let trap = [Some(at), pc.checked_sub(1).map(|before| &listing.instructions[before])]
        .into_iter()
        .flatten()
        .find(|one| isa::is_trap(&one.text));
    let (certainty, instruction, why) = match (&*signal.name, trap) {
        ("SIGABRT" | "SIGTRAP", Some(trap)) if thread.is_wave() => {
            (Certainty::Exact, trap, "The wave stands at a trap instruction.")
        }
        ("SIGILL", _) => (Certainty::Exact, at, "The instruction at the PC is illegal."),
        ("SIGSEGV" | "SIGBUS" | "SIGFPE", _) if !thread.is_wave() => (
            Certainty::Likely,
            at,
            "A host thread stops on the instruction that faults, unless the signal was sent to it.",
        ),
        _ => (Certainty::Unknown, at, "The signal was reported here, but may have been raised earlier."),
    };
    Candidates { certainty, instructions: vec![instruction.clone()], why: why.into(), is_late: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(texts: [&str; 2], xnack: Option<bool>) -> (Certainty, Vec<u64>) {
        let instruction = |(index, text): (u64, &str)| Instruction {
            address: Address(index),
            offset: None,
            text: text.into(),
            source: None,
        };
        let listing = Listing { instructions: (0..).zip(texts).map(instruction).collect(), ..Listing::default() };
        let marks = precise(&listing, 1, xnack);
        (marks.certainty, marks.instructions.iter().map(|instruction| instruction.address.0).collect())
    }

    const STORE: &str = "global_store_dword v[2:3], v4, off";

    #[test]
    fn xnack_decides_between_two_accesses() {
        assert_eq!(marked([STORE, STORE], Some(false)), (Certainty::Exact, vec![0]));
        assert_eq!(marked([STORE, STORE], Some(true)), (Certainty::Exact, vec![1]));
        assert_eq!(marked([STORE, STORE], None), (Certainty::Unknown, vec![0, 1]));
    }

    #[test]
    fn only_an_access_is_ever_exact() {
        assert_eq!(marked([STORE, "s_nop 0"], None), (Certainty::Exact, vec![0]));
        assert_eq!(marked([STORE, "s_nop 0"], Some(true)), (Certainty::Likely, vec![0]));
        assert_eq!(marked(["s_nop 0", "s_nop 0"], Some(false)), (Certainty::Unknown, vec![]));
    }
}
