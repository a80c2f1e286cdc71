//! Finds the instructions that may have caused a fault, from the PC and the code. The PC itself is never corrected.

use std::sync::Arc;

use itertools::Itertools;

use super::bad_jump;
use super::in_flight::{InFlight, in_flight};
use super::other_functions::{self, OtherStore};
use crate::diagnosis::Certainty;
use crate::isa;
use crate::protocol::*;
use crate::session::{Lookup, ProcessOrigin, Thread};

pub(super) const MAX_CANDIDATES: usize = 6;

/// The instructions that may have faulted.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidates {
    pub certainty: Certainty,
    /// Best first. There is one if `certainty` is exact.
    pub instructions: Vec<Instruction>,
    pub reason: CandidateReason,
}

/// Why the candidates were chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CandidateReason {
    /// Precise memory was on. The wave stops at the access with XNACK on, and just after it with XNACK off.
    Precise {
        xnack: bool,
    },
    /// A second run stopped the wave at the access, before it ran.
    StoppedBefore,
    /// Precise memory was on and the XNACK mode is unknown, but only one of the two instructions is an access.
    OnlyAccessAtPc,
    /// Precise memory was on, the XNACK mode is unknown, and both instructions are accesses.
    TwoAccessesAtPc(Option<AddressEvidence>),
    /// The instruction that the XNACK mode points to is not an access, but the other one is.
    ContradictsXnack(Option<AddressEvidence>),
    NoAccessAtPc,
    /// The wave ran on after the access, so the candidates are the accesses that it has not waited for.
    Imprecise {
        why: WhyImprecise,
        in_flight: usize,
        /// An access of a caller or a callee can be in flight too.
        elsewhere: bool,
        evidence: Option<AddressEvidence>,
    },
    /// The PC is outside all GPU code, and the candidate is the call that went there.
    BadJump {
        is_found: bool,
    },
    Trap,
    IllegalInstruction,
    HostFault,
    /// A check has found it.
    Check,
    /// The signal may have been raised before the PC.
    OtherSignal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhyImprecise {
    Off,
    Refused,
    CoreFile,
    SwitchedOnLate,
    Unknown,
}

/// How the addresses in the registers put one candidate first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AddressEvidence {
    FirstIsBad,
    /// The earliest of them is first.
    SeveralAreBad,
    OthersAreGood,
}

impl CandidateReason {
    pub fn is_imprecise(self) -> bool {
        matches!(self, Self::Imprecise { .. })
    }

    pub fn is_jump(self) -> bool {
        matches!(self, Self::BadJump { .. })
    }

    pub(super) fn add_evidence(&mut self, found: AddressEvidence) {
        if let Self::Imprecise { evidence, .. } | Self::TwoAccessesAtPc(evidence) | Self::ContradictsXnack(evidence) =
            self
        {
            *evidence = Some(found);
        }
    }
}

/// The candidates before their addresses are checked.
pub(super) fn candidates_from_pc(lookup: &Lookup, thread: &Thread) -> Fact<Candidates> {
    if let Some(finding) = lookup.target.finding_of(thread) {
        let site = finding.site.as_ref().ok_or(Unavailable::because("the finding has no instruction"))?;
        let certainty = if finding.is_exact { Certainty::Exact } else { Certainty::Likely };
        return Ok(Candidates {
            certainty,
            instructions: vec![site.instruction.clone()],
            reason: CandidateReason::Check,
        });
    }
    let (Some(fault), Some(frame)) = (&thread.fault, &thread.frame) else {
        return Err(Unavailable::because("this thread has not faulted"));
    };
    if bad_jump::has_left_gpu_code(lookup, thread) {
        return bad_jump::candidates(lookup, thread, frame.address);
    }
    let is_memory_fault = thread.is_wave() && fault.signal.is_memory_fault();
    // Asked together, so that they travel in one round trip.
    let precision = is_memory_fault.then(|| lookup.get(PreciseMemory { inferior: thread.inferior }));
    let mode = (is_memory_fault && !fault.imprecise).then(|| xnack(lookup, thread));
    let listing = lookup.listing(thread.id, frame.address)?;
    let pc = listing.index_of(frame.address).ok_or(Unavailable::because("no instruction starts at the PC"))?;
    match (precision, mode) {
        _ if fault.is_ahead => {
            let instructions = vec![listing.instructions[pc].clone()];
            Ok(Candidates { certainty: Certainty::Exact, instructions, reason: CandidateReason::StoppedBefore })
        }
        (None, _) => Ok(at_signal(listing, pc, thread, &fault.signal)),
        (Some(Err(Unavailable::Pending)), _) => Err(Unavailable::Pending),
        (Some(Ok(PreciseMemoryState { in_effect: true, .. })), Some(mode)) => Ok(precise(listing, pc, mode?)),
        (Some(precision), _) => {
            let why = match precision {
                _ if lookup.target.origin == ProcessOrigin::Core => WhyImprecise::CoreFile,
                Ok(PreciseMemoryState { in_effect: false, .. }) if lacks_precise_memory(thread) => {
                    WhyImprecise::Refused
                }
                Ok(PreciseMemoryState { asked: true, in_effect: false }) => WhyImprecise::Refused,
                Ok(PreciseMemoryState { asked: true, .. }) => WhyImprecise::SwitchedOnLate,
                Err(_) if !fault.imprecise => WhyImprecise::Unknown,
                _ => WhyImprecise::Off,
            };
            Ok(imprecise(listing, frame.address, why, &other_functions::stores(lookup, thread, frame.address)?))
        }
    }
}

pub(in crate::diagnosis) fn lacks_precise_memory(wave: &Thread) -> bool {
    let architecture = wave.frame.as_ref().and_then(|frame| frame.gpu_architecture.as_deref());
    architecture.is_some_and(|name| !isa::Architecture::of(name).has_precise_memory)
}

/// The XNACK mode of a wave's GPU, or `None` if it cannot be known for sure.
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
    let (certainty, instructions, reason) = match (xnack, before, at) {
        (Some(xnack @ true), _, Some(one)) | (Some(xnack @ false), Some(one), _) => {
            (Certainty::Exact, vec![one], CandidateReason::Precise { xnack })
        }
        (None, Some(before), Some(at)) => {
            (Certainty::Unknown, vec![before, at], CandidateReason::TwoAccessesAtPc(None))
        }
        (None, Some(only), None) | (None, None, Some(only)) => {
            (Certainty::Exact, vec![only], CandidateReason::OnlyAccessAtPc)
        }
        (Some(_), Some(other), None) | (Some(_), None, Some(other)) => {
            (Certainty::Likely, vec![other], CandidateReason::ContradictsXnack(None))
        }
        (_, None, None) => (Certainty::Unknown, vec![], CandidateReason::NoAccessAtPc),
    };
    Candidates { certainty, instructions: instructions.into_iter().cloned().collect(), reason }
}

fn imprecise(listing: &Arc<Listing>, pc: Address, why: WhyImprecise, others: &[OtherStore]) -> Candidates {
    let InFlight { accesses, elsewhere, .. } = &*in_flight(listing, pc);
    let ordinary = accesses.iter().filter(|access| !access.is_routine).count() + others.len();
    let own = accesses.iter().filter(|access| !access.is_routine || ordinary == 0);
    let own = own.filter_map(|access| Some((access.distance, listing.at(access.address)?)));
    let others = others.iter().map(|store| (store.distance, &store.instruction));
    let candidates = own.merge_by(others, |own, other| own.0 <= other.0);
    let instructions: Vec<_> = candidates.map(|(_, instruction)| instruction.clone()).take(MAX_CANDIDATES).collect();
    let reason =
        CandidateReason::Imprecise { why, in_flight: instructions.len(), elsewhere: *elsewhere, evidence: None };
    Candidates { certainty: if ordinary == 1 { Certainty::Likely } else { Certainty::Unknown }, instructions, reason }
}

/// Signals other than a wave's memory fault are raised where the thread is.
fn at_signal(listing: &Listing, pc: usize, thread: &Thread, signal: &Signal) -> Candidates {
    let at = &listing.instructions[pc];
    let trap = [Some(at), pc.checked_sub(1).map(|before| &listing.instructions[before])]
        .into_iter()
        .flatten()
        .find(|one| isa::is_trap(&one.text));
    let (certainty, instruction, reason) = match (&*signal.name, trap) {
        ("SIGABRT" | "SIGTRAP", Some(trap)) if thread.is_wave() => (Certainty::Exact, trap, CandidateReason::Trap),
        ("SIGILL", _) => (Certainty::Exact, at, CandidateReason::IllegalInstruction),
        ("SIGSEGV" | "SIGBUS" | "SIGFPE", _) if !thread.is_wave() => {
            (Certainty::Likely, at, CandidateReason::HostFault)
        }
        _ => (Certainty::Unknown, at, CandidateReason::OtherSignal),
    };
    Candidates { certainty, instructions: vec![instruction.clone()], reason }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(texts: [&str; 2], xnack: Option<bool>) -> (Certainty, Vec<u64>) {
        let instruction = |(index, text): (u64, &str)| Instruction {
            address: Address(index),
            offset: None,
            text: text.into(),
            source: None,
        };
        let listing = Listing { instructions: (0..).zip(texts).map(instruction).collect(), ..Listing::default() };
        let candidates = precise(&listing, 1, xnack);
        (candidates.certainty, candidates.instructions.iter().map(|instruction| instruction.address.0).collect())
    }

    const STORE: &str = "global_store_dword v[2:3], v4, off";

    #[test]
    fn xnack_decides_between_two_accesses() {
        assert_eq!(chosen([STORE, STORE], Some(false)), (Certainty::Exact, vec![0]));
        assert_eq!(chosen([STORE, STORE], Some(true)), (Certainty::Exact, vec![1]));
        assert_eq!(chosen([STORE, STORE], None), (Certainty::Unknown, vec![0, 1]));
    }

    #[test]
    fn only_an_access_is_ever_exact() {
        assert_eq!(chosen([STORE, "s_nop 0"], None), (Certainty::Exact, vec![0]));
        assert_eq!(chosen([STORE, "s_nop 0"], Some(true)), (Certainty::Likely, vec![0]));
        assert_eq!(chosen(["s_nop 0", "s_nop 0"], Some(false)), (Certainty::Unknown, vec![]));
    }
}
