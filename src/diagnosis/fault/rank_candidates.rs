//! Puts the candidate instructions of a memory fault in order, by checking the addresses in the wave's registers.

use itertools::Itertools;

use super::address_kind::{AddressKind, MemoryMap};
use super::data_flow::{Finding, TracedAccess};
use super::in_flight::in_flight;
use super::instruction::{AddressEvidence, Candidates, MAX_CANDIDATES, candidates_from_pc, xnack};
use super::lane_addresses::{AccessAddresses, AddressSource, lane_addresses, recomputed_addresses};
use super::other_functions;
use crate::diagnosis::Certainty;
use crate::inspect::known;
use crate::inspect::memo::LookupMemo;
use crate::isa::Access;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

struct CheckedCandidate {
    instruction: Instruction,
    /// `None` if its registers or `exec` may have changed since it ran, and cannot be computed again.
    addresses: Option<AccessAddresses>,
    check: AddressCheck,
}

/// The likeliest to have faulted sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum AddressCheck {
    Bad,
    Host,
    Unknown,
    Good,
}

/// The instructions that may have caused a thread's fault. While their addresses are being read, they are unranked.
pub fn candidates(lookup: &Lookup, thread: &Thread) -> Fact<Candidates> {
    thread_local!(static CANDIDATES: LookupMemo<ThreadId, Fact<Candidates>> = const { LookupMemo::new() });
    let compute = |lookup: &Lookup| {
        let unranked = candidates_from_pc(lookup, thread)?;
        let is_memory_fault = thread.fault.as_ref().is_some_and(|fault| fault.signal.is_memory_fault());
        if thread.is_wave() && is_memory_fault && unranked.certainty != Certainty::Exact && !unranked.reason.is_jump() {
            return Ok(rank_candidates(lookup, thread, unranked.clone()).map_or(unranked, |(ranked, _)| ranked));
        }
        Ok(unranked)
    };
    CANDIDATES.with(|memo| memo.get(lookup, thread.id, compute))
}

/// The candidates in their new order, and the addresses of the first. This never makes a candidate exact.
pub fn rank_candidates(
    lookup: &Lookup,
    wave: &Thread,
    candidates: Candidates,
) -> Fact<(Candidates, Option<AccessAddresses>)> {
    let pc = wave.frame.as_ref().ok_or(Unavailable::Running)?.address;
    let memory = MemoryMap::of(lookup, wave, known(xnack(lookup, wave))?.flatten())?;
    let listing = lookup.listing(wave.id, pc)?;
    let is_late = candidates.reason.is_imprecise();
    let others = if is_late { other_functions::stores(lookup, wave, pc)? } else { Vec::new() };
    let accesses: Vec<_> = if is_late {
        let in_flight = in_flight(listing, pc);
        let own = in_flight.accesses.iter().filter_map(|access| Some((listing.at(access.address)?, access.is_intact)));
        let all = own.chain(others.iter().map(|store| (&store.instruction, store.is_intact)));
        let place = |instruction| candidates.instructions.iter().position(|one| one == instruction);
        all.sorted_by_key(|&(instruction, _)| place(instruction).unwrap_or(usize::MAX)).collect()
    } else {
        let keeps_address = |text| Access::decode(text).is_some_and(|access| !access.overwrites_address());
        candidates.instructions.iter().map(|one| (one, one.address == pc || keeps_address(&one.text))).collect()
    };
    let check = |&(instruction, is_intact): &(&Instruction, bool)| {
        let traced = TracedAccess { lookup, wave, instruction: instruction.address, is_late };
        let addresses = match Access::decode(&instruction.text) {
            Some(access) if is_intact => lane_addresses(lookup, wave.id, &access, &memory)?,
            Some(access) if candidates.instructions.contains(instruction) => {
                recomputed_addresses(&traced, &access, &memory)?
            }
            _ => None,
        };
        let check = addresses.as_ref().map_or(AddressCheck::Unknown, |addresses| check_addresses(addresses, &memory));
        // An access that the wave jumped over, such as one through an optional pointer, can look bad too.
        let was_skipped =
            || traced.ask(|flow| flow.was_skipped(), |was| Ok(Finding { answer: Some(was), is_final: true }));
        if is_late
            && candidates.instructions.len() > 1
            && candidates.instructions.contains(instruction)
            && check != AddressCheck::Good
            && was_skipped()? == Some(true)
        {
            return Ok(CheckedCandidate {
                instruction: instruction.clone(),
                addresses: None,
                check: AddressCheck::Good,
            });
        }
        Ok(CheckedCandidate { instruction: instruction.clone(), addresses, check })
    };
    let checked: Vec<Fact<_>> = accesses.iter().map(check).collect();
    Ok(rank(candidates, checked.into_iter().collect::<Fact<_>>()?))
}

fn check_addresses(addresses: &AccessAddresses, memory: &MemoryMap) -> AddressCheck {
    match addresses.bad_lanes.as_ref().map(|bad| bad.kind) {
        Some(kind) if kind.is_invalid() => AddressCheck::Bad,
        Some(AddressKind::Host | AddressKind::OtherGpu) => AddressCheck::Host,
        None if memory.mappings.is_some() => AddressCheck::Good,
        _ => AddressCheck::Unknown,
    }
}

fn rank(mut candidates: Candidates, mut checked: Vec<CheckedCandidate>) -> (Candidates, Option<AccessAddresses>) {
    use AddressCheck::*;
    if candidates.certainty != Certainty::Exact {
        // An access to the stack or the arguments becomes a candidate only if its address is bad.
        checked.retain(|one| one.check == Bad || candidates.instructions.contains(&one.instruction));
        // Of two bad accesses, the earlier faults first.
        checked.sort_by_key(|one| (one.check, (one.check == Bad).then_some(one.instruction.address)));
        checked.truncate(MAX_CANDIDATES);
        let evidence = match checked.iter().map(|one| one.check).collect::<Vec<_>>()[..] {
            [Bad, Bad, ..] => Some(AddressEvidence::SeveralAreBad),
            [Bad, ..] => Some(AddressEvidence::FirstIsBad),
            [Host | Unknown, Good, ..] => Some(AddressEvidence::OthersAreGood),
            _ => None,
        };
        if let Some(evidence) = evidence {
            candidates.certainty = Certainty::Likely;
            candidates.reason.add_evidence(evidence);
        }
        candidates.instructions = checked.iter().map(|one| one.instruction.clone()).collect();
    }
    let addresses = checked.into_iter().next().and_then(|first| first.addresses);
    // Some access did fault. Computed addresses that are all good only show that their inputs have changed.
    let addresses =
        addresses.filter(|addresses| addresses.source == AddressSource::Registers || addresses.bad_lanes.is_some());
    let is_known = candidates.certainty != Certainty::Unknown;
    (candidates, addresses.filter(|_| is_known))
}

#[cfg(test)]
mod tests {
    use super::super::CandidateReason;
    use super::*;

    /// Ranks accesses at addresses 0, 1, 2…, of which the first `ordinary` are not to the stack.
    fn ranked(checks: &[AddressCheck], ordinary: usize) -> (Certainty, Vec<u64>) {
        let text = "global_store_dword v[2:3], v4, off";
        let candidate = |(address, &check)| CheckedCandidate {
            instruction: Instruction { address: Address(address), offset: None, text: text.into(), source: None },
            addresses: None,
            check,
        };
        let checked: Vec<_> = (0..).zip(checks).map(candidate).collect();
        let instructions = checked[..ordinary].iter().map(|one| one.instruction.clone()).collect();
        let reason = CandidateReason::TwoAccessesAtPc(None);
        let (ranked, _) = rank(Candidates { certainty: Certainty::Unknown, instructions, reason }, checked);
        (ranked.certainty, ranked.instructions.iter().map(|instruction| instruction.address.0).collect())
    }

    #[test]
    fn a_bad_address_makes_a_candidate_likely_and_no_more() {
        use AddressCheck::*;
        assert_eq!(ranked(&[Good, Unknown, Bad], 3), (Certainty::Likely, vec![2, 1, 0]));
        assert_eq!(ranked(&[Good, Unknown], 2), (Certainty::Likely, vec![1, 0]));
        assert_eq!(ranked(&[Unknown, Host], 2), (Certainty::Unknown, vec![1, 0]));
    }

    #[test]
    fn a_routine_access_is_a_candidate_only_with_a_bad_address() {
        use AddressCheck::*;
        assert_eq!(ranked(&[Unknown, Unknown, Unknown, Bad], 2), (Certainty::Likely, vec![3, 0, 1]));
    }
}
