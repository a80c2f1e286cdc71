//! Tests each suspect of a memory fault against the addresses in the wave's registers.

use super::address_kind::{AddressKind, MemoryMap};
use super::instruction::{Candidates, Certainty, MAX_CANDIDATES, candidates_from_pc, in_flight, xnack};
use super::lane_addresses::{AccessAddresses, lane_addresses};
use crate::inspect::known;
use crate::isa::Access;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

struct CheckedCandidate {
    instruction: Instruction,
    /// `None` where its registers or `exec` may have changed since.
    reach: Option<AccessAddresses>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum AddressCheck {
    BadAddress,
    HostAddress,
    Unknown,
    Cleared,
}

/// The marks for a thread that stands at a fault.
pub fn candidates(lookup: &Lookup, thread: &Thread) -> Fact<Candidates> {
    let marks = candidates_from_pc(lookup, thread)?;
    let is_memory_fault = thread.is_wave() && thread.fault.as_ref().is_some_and(|fault| fault.signal.is_memory_fault());
    if is_memory_fault && marks.certainty != Certainty::Exact {
        return Ok(rank_candidates(lookup, thread, marks.clone()).map_or(marks, |(weighed, _)| weighed));
    }
    Ok(marks)
}

/// The marks in their new order, and where the first of them reached. Nothing becomes exact here.
pub fn rank_candidates(
    lookup: &Lookup,
    wave: &Thread,
    marks: Candidates,
) -> Fact<(Candidates, Option<AccessAddresses>)> {
    let pc = wave.frame.as_ref().ok_or(Unavailable::Running)?.address;
    let memory = MemoryMap::of(lookup, wave, known(xnack(lookup, wave))?.flatten())?;
    let listing = lookup.listing(wave.id, pc)?;
    let candidates: Vec<_> = if marks.is_late {
        let in_flight = in_flight(listing, pc);
        in_flight.accesses.iter().filter_map(|access| Some((listing.at(access.address)?, access.is_intact))).collect()
    } else {
        let keeps_address = |text| Access::decode(text).is_some_and(|access| !access.overwrites_address());
        marks.instructions.iter().map(|one| (one, one.address == pc || keeps_address(&one.text))).collect()
    };
    let examine = |&(instruction, is_intact): &(&Instruction, bool)| {
        let access = Access::decode(&instruction.text).filter(|_| is_intact);
        let reach = access.map(|access| lane_addresses(lookup, wave.id, &access, &memory)).transpose()?.flatten();
        Ok(CheckedCandidate { instruction: instruction.clone(), reach })
    };
    let suspects: Vec<Fact<_>> = candidates.iter().map(examine).collect();
    Ok(rank(marks, suspects.into_iter().collect::<Fact<_>>()?))
}

fn rank(mut marks: Candidates, mut suspects: Vec<CheckedCandidate>) -> (Candidates, Option<AccessAddresses>) {
    if marks.certainty != Certainty::Exact {
        // An access to the stack or the arguments joins the marks only if its address is bad.
        suspects.retain(|one| one.guilt() == AddressCheck::BadAddress || marks.instructions.contains(&one.instruction));
        // Of two bad accesses, the earlier faults first.
        suspects.sort_by_key(|one| {
            (one.guilt(), (one.guilt() == AddressCheck::BadAddress).then_some(one.instruction.address))
        });
        suspects.truncate(MAX_CANDIDATES);
        let guilts: Vec<_> = suspects.iter().map(CheckedCandidate::guilt).collect();
        let reason = match guilts[..] {
            [AddressCheck::BadAddress] => Some("Its registers still hold a bad address."),
            [AddressCheck::BadAddress, AddressCheck::BadAddress, ..] => {
                Some("More than one has a bad address; the earliest is first.")
            }
            [AddressCheck::BadAddress, ..] => Some("The registers of the first still hold a bad address."),
            [AddressCheck::HostAddress | AddressCheck::Unknown, AddressCheck::Cleared, ..] => {
                Some("All but the first have good addresses.")
            }
            _ => None,
        };
        if let Some(reason) = reason {
            (marks.certainty, marks.why) = (Certainty::Likely, format!("{} {reason}", marks.why));
        }
        marks.instructions = suspects.iter().map(|suspect| suspect.instruction.clone()).collect();
    }
    let reach = suspects.into_iter().next().and_then(|first| first.reach);
    let is_named = marks.certainty != Certainty::Unknown;
    (marks, reach.filter(|_| is_named))
}

impl CheckedCandidate {
    fn guilt(&self) -> AddressCheck {
        let Some(reach) = &self.reach else { return AddressCheck::Unknown };
        match reach.blame.as_ref().map(|blame| blame.ground) {
            Some(ground) if ground <= AddressKind::Beyond => AddressCheck::BadAddress,
            Some(AddressKind::Host) => AddressCheck::HostAddress,
            None if reach.is_on_known_ground => AddressCheck::Cleared,
            _ => AddressCheck::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::address_kind::BadLanes;
    use super::*;

    /// Ranks suspects at addresses 0, 1, 2…, of which `marked` are not routine.
    fn ranked(guilts: &[AddressCheck], marked: usize) -> (Certainty, Vec<u64>) {
        let text = "global_store_dword v[2:3], v4, off";
        let suspect = |(address, &guilt)| {
            let ground = if guilt == AddressCheck::HostAddress { AddressKind::Host } else { AddressKind::Unmapped };
            let reach = (guilt != AddressCheck::Unknown).then(|| AccessAddresses {
                access: Access::decode(text).unwrap(),
                exec: Exec { active: LaneSet(1), wave_size: 64 },
                touches: Vec::new(),
                base: None,
                blame: (guilt != AddressCheck::Cleared).then_some(BadLanes {
                    lanes: LaneSet(1),
                    ground,
                    certainty: Certainty::Exact,
                }),
                is_on_known_ground: true,
            });
            CheckedCandidate {
                instruction: Instruction { address: Address(address), offset: None, text: text.into(), source: None },
                reach,
            }
        };
        let suspects: Vec<_> = (0..).zip(guilts).map(suspect).collect();
        let instructions = suspects[..marked].iter().map(|suspect| suspect.instruction.clone()).collect();
        let (marks, _) = rank(
            Candidates { certainty: Certainty::Unknown, instructions, why: String::new(), is_late: true },
            suspects,
        );
        (marks.certainty, marks.instructions.iter().map(|instruction| instruction.address.0).collect())
    }

    #[test]
    fn a_bad_address_makes_a_late_suspect_likely_and_no_more() {
        use AddressCheck::*;
        assert_eq!(ranked(&[Cleared, Unknown, BadAddress], 3), (Certainty::Likely, vec![2, 1, 0]));
        assert_eq!(ranked(&[Cleared, Unknown], 2), (Certainty::Likely, vec![1, 0]));
        assert_eq!(ranked(&[Unknown, HostAddress], 2), (Certainty::Unknown, vec![1, 0]));
    }

    #[test]
    fn a_routine_access_is_marked_only_with_a_bad_address() {
        use AddressCheck::*;
        assert_eq!(ranked(&[Unknown, Unknown, Unknown, BadAddress], 2), (Certainty::Likely, vec![3, 0, 1]));
    }
}
