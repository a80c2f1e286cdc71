//! A check's finding as a verdict, so that it opens as a fault does.

use std::sync::Arc;

use super::{CandidateReason, FaultKind, FaultLocation, FaultVerdict, FaultedWave, FaultingInstruction};
use crate::diagnosis::{Advice, Certainty};
use crate::inspect::known;
use crate::isa::AccessKind;
use crate::journal::*;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

pub fn verdict(lookup: &Lookup, thread: &Thread, finding: &Arc<Finding>) -> Fact<FaultVerdict> {
    let site = finding.site.as_ref();
    let devices = site.map(|_| known(lookup.devices())).transpose()?.flatten();
    let kernel = finding.launch.as_ref().or_else(|| match &finding.defect {
        Defect::SlackWritten(SlackWritten { suspects, transfer: None, .. }) if suspects.len() == 1 => suspects.first(),
        _ => None,
    });
    let kernel = kernel.and_then(|launch| launch.kernel.as_deref());
    let wave = FaultedWave {
        code_object: None,
        inferior: thread.inferior,
        signal: String::new(),
        pc: thread.frame.as_ref().map(|frame| frame.address).unwrap_or_default(),
        label: thread.label(),
        position: site.and_then(|site| site.position),
        size: site.map(|site| site.wave_size),
        kernel: kernel.map(|name| without_parameters(name).trim_start_matches("void ").into()),
        dispatch: devices.and_then(|devices| devices.dispatch(thread.wave()?.dispatch)).cloned(),
    };
    let instruction = |site: &WaveSite| FaultingInstruction {
        instruction: site.instruction.clone(),
        line: site.lines.first().cloned(),
    };
    let location = FaultLocation {
        is_moved: false,
        instructions: site.map(instruction).into_iter().collect(),
        certainty: certainty(finding),
        reason: Ok(CandidateReason::Check),
        function: None,
        lines: site.map(|site| site.lines.clone()).unwrap_or_default(),
        library_caller: None,
        transfer: None,
    };
    Ok(FaultVerdict {
        kind: FaultKind::Finding(finding.clone()),
        wave,
        location,
        triton: None,
        advice: advise(finding),
    })
}

fn certainty(finding: &Finding) -> Certainty {
    match finding.site {
        None => Certainty::Unknown,
        Some(_) if finding.is_exact => Certainty::Exact,
        Some(_) => Certainty::Likely,
    }
}

fn advise(finding: &Finding) -> Vec<Advice> {
    match &finding.defect {
        Defect::SlackWritten(SlackWritten { transfer: Some(_), .. }) => vec![Advice::CheckTransfer],
        Defect::SlackWritten(SlackWritten { bytes: [..0, _], name, .. }) => {
            vec![Advice::GuardStart, Advice::CheckIndex { buffer: name.clone() }]
        }
        Defect::SlackWritten(SlackWritten { size, name, .. }) => {
            // With this alignment the buffer has no slack after it.
            let alignment = 1 << size.trailing_zeros().min(4);
            vec![Advice::GuardEnd { alignment }, Advice::CheckIndex { buffer: name.clone() }]
        }
        Defect::Lds(LdsDefect { problem: LdsProblem::PastEnd, .. }) => vec![Advice::CheckSharedMemoryIndex],
        Defect::Lds(LdsDefect { problem: LdsProblem::Uninitialized, .. }) => vec![Advice::WriteSharedMemoryFirst],
        Defect::Lds(LdsDefect { problem: LdsProblem::Race { other, other_access, write_is_first }, .. }) => {
            let line = |site: &WaveSite| site.lines.first().map(|line| line.line);
            let lines = finding.site.as_ref().and_then(line).zip(line(other));
            match lines.map(|(write, other)| if *write_is_first { [write, other] } else { [other, write] }) {
                Some([one, other]) if one == other && *other_access == AccessKind::Write => {
                    vec![Advice::WriteOwnElement]
                }
                lines => vec![Advice::AddBarrier { lines }],
            }
        }
        Defect::BadValue(BadValue { stored, origin }) => {
            let line = finding.site.as_ref().and_then(|site| site.lines.first());
            let (fix, ignored) = match (origin, line) {
                (ValueOrigin::Made { .. }, Some(line)) => (Some(Advice::CheckOperands), line.to_string()),
                (ValueOrigin::Given { buffer, .. }, _) => {
                    (Some(Advice::CheckInput { buffer: buffer.name.clone() }), stored.name.clone())
                }
                _ => (None, stored.name.clone()),
            };
            let could_repeat =
                *origin == ValueOrigin::NotTraced(WhyNotTraced::CannotRepeat(RepeatObstacle::IndirectPointer));
            could_repeat
                .then_some(Advice::RerunSavingAll)
                .into_iter()
                .chain(fix)
                .chain([Advice::IgnoreValue { ignored }])
                .collect()
        }
    }
}
