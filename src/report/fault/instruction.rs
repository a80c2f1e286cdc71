//! Says how sure the faulting instruction is, and why.

use crate::diagnosis::fault::{AddressEvidence, AddressSource, CandidateReason, WhyImprecise};
use crate::protocol::Fact;

pub fn explain(reason: &Fact<CandidateReason>) -> String {
    let reason = match reason {
        Ok(reason) => *reason,
        Err(why) => return format!("The instruction is unknown: {why}."),
    };
    let (text, evidence) = match reason {
        CandidateReason::Precise { .. } => ("Precise memory was on, so this is the instruction that faulted.", None),
        CandidateReason::StoppedBefore => ("A second run stopped the wave just before this access.", None),
        CandidateReason::OnlyAccessAtPc => {
            ("Precise memory was on, and this is the only memory access at or just before the PC.", None)
        }
        CandidateReason::TwoAccessesAtPc(evidence) => (
            "Precise memory narrows it to these two. Which one depends on the GPU's XNACK (page-fault retry) mode, which is unknown.",
            evidence,
        ),
        CandidateReason::ContradictsXnack(evidence) => (
            "Precise memory was on, but points to an instruction that accesses no memory. This is the access next to it.",
            evidence,
        ),
        CandidateReason::NoAccessAtPc => {
            ("There is no memory access at or just before the PC. Fetching an instruction may have faulted.", None)
        }
        CandidateReason::Imprecise { why, in_flight, elsewhere, evidence } => {
            (&*imprecise(why, in_flight, elsewhere), evidence)
        }
        CandidateReason::BadJump { is_found: true } => {
            ("The PC is outside all GPU code. The wave's return address leads to this call.", None)
        }
        CandidateReason::BadJump { is_found: false } => {
            ("The PC is outside all GPU code, and the wave's return address leads to no call.", None)
        }
        CandidateReason::Check => ("A check has found it.", None),
        CandidateReason::Trap => ("The wave is at a trap instruction.", None),
        CandidateReason::IllegalInstruction => ("The instruction at the PC is illegal.", None),
        CandidateReason::HostFault => {
            ("A host thread stops at the instruction that faults, unless the signal was sent to it.", None)
        }
        CandidateReason::OtherSignal => ("The signal was reported here, but may have been raised earlier.", None),
    };
    let evidence = match (evidence, reason) {
        (Some(AddressEvidence::FirstIsBad), CandidateReason::Imprecise { in_flight: 1, .. }) => {
            " It has a bad address."
        }
        (Some(AddressEvidence::FirstIsBad), _) => " The first has a bad address.",
        (Some(AddressEvidence::SeveralAreBad), _) => " More than one has a bad address, and the earliest is first.",
        (Some(AddressEvidence::OthersAreGood), _) => " All but the first have good addresses, or did not run.",
        (None, _) => "",
    };
    format!("{text}{evidence}")
}

/// A sentence to append, if the addresses were not simply read.
pub fn explain_source(source: Option<AddressSource>) -> &'static str {
    match source {
        None | Some(AddressSource::Registers) => "",
        Some(AddressSource::Recomputed) => " Its addresses were overwritten, and were computed again.",
        Some(AddressSource::Reread) => {
            " Its addresses were overwritten, and were computed again from memory, which may have changed."
        }
    }
}

fn imprecise(why: WhyImprecise, in_flight: usize, elsewhere: bool) -> String {
    let why = match why {
        WhyImprecise::Off => "Precise memory was off",
        WhyImprecise::Refused => "This GPU has no precise memory",
        WhyImprecise::CoreFile => "A core file is written without precise memory",
        WhyImprecise::SwitchedOnLate => "Precise memory may have been switched on after the access",
        WhyImprecise::Unknown => "Precise memory may have been off",
    };
    let candidates = match (in_flight, elsewhere) {
        (0, _) => "No access in this function was unfinished, so it was probably in a caller or a callee.",
        (1, true) => "The marked access was unfinished, and one in a caller or a callee may have been.",
        (_, true) => "The marked accesses were unfinished, and one in a caller or a callee may have been.",
        (1, false) => "The marked access is the only one that was unfinished.",
        (_, false) => "The marked accesses were all unfinished.",
    };
    format!("{why}, so the wave ran on past the bad access before it stopped. {candidates}")
}
