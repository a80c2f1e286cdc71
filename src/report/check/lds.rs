//! A race, an overrun or a read of unwritten bytes in LDS, in words.

use serde::Serialize;

use crate::diagnosis::fault::{FaultedWave, FaultingInstruction};
use crate::isa::AccessKind;
use crate::journal::*;
use crate::protocol::*;
use crate::report::fault::InstructionReport;
use crate::report::words::{self, counted, noun, toward, verb};
use crate::report::{Sentence, Topic};

/// The report's `conflict`: the other access of a race.
#[derive(Clone, Debug, Serialize)]
pub struct ConflictReport {
    pub instruction: InstructionReport,
    pub wave: Option<String>,
    pub lanes: LaneSet,
    pub access: &'static str,
}

impl ConflictReport {
    pub fn of(defect: &LdsDefect) -> Option<Self> {
        let LdsProblem::Race { other, other_access, .. } = &defect.problem else { return None };
        Some(Self {
            instruction: InstructionReport::of(&FaultingInstruction {
                instruction: other.instruction.clone(),
                line: other.lines.first().cloned(),
            }),
            wave: other.position.map(|position| position.to_string()),
            lanes: other.lanes,
            access: noun(*other_access),
        })
    }
}

pub fn explain(wave: &FaultedWave, finding: &Finding, defect: &LdsDefect) -> (String, Vec<Sentence>) {
    let LdsDefect { problem, access, offset, element, size, .. } = defect;
    let name = element.as_ref().map_or("shared memory".into(), |element| format!("`{}`", element.name));
    let first = match element {
        Some(LdsElement { index: Some(index), .. }) => format!("element {index} of {name}"),
        Some(_) => format!("byte {offset} of LDS (in {name})"),
        None => format!("byte {offset} of LDS"),
    };
    let does = |site: &WaveSite, kind: AccessKind| {
        let who = words::lanes(site.lanes, site.position, wave.dispatch.as_ref(), site.wave_size);
        format!("{who} {}", verb(kind, site.lanes.len()))
    };
    let at = |site: &WaveSite| site.lines.first().map(|line| format!(" on line {}", line.line)).unwrap_or_default();
    let Some(site) = &finding.site else { return ("Misuse of shared memory".into(), Vec::new()) };
    let from = if site.lanes.len() > 1 { "from " } else { "" };
    let who = Topic::Who.sentence(format!(
        "{} {from}{first}{}.",
        does(site, *access),
        if from.is_empty() { "" } else { " on" }
    ));
    match problem {
        LdsProblem::Race { other, other_access, .. } => {
            let what = format!("Two waves use the same bytes, from {first} on, with no barrier between.");
            let both = [(site, access), (&**other, other_access)];
            let who = both.map(|(site, kind)| Topic::Who.sentence(format!("{} them{}.", does(site, *kind), at(site))));
            (format!("Race on {name}"), [Topic::What.sentence(what)].into_iter().chain(who).collect())
        }
        LdsProblem::PastEnd => {
            let what = format!("The launch has {} of shared memory (LDS).", counted(*size, "byte"));
            (
                format!("Out-of-bounds {} {} {name}", noun(*access), toward(*access)),
                vec![who, Topic::What.sentence(what)],
            )
        }
        LdsProblem::Uninitialized => {
            let what = "Nothing in the workgroup has written there. Shared memory does not start as zeros.";
            (format!("Uninitialized read of {name}"), vec![who, Topic::What.sentence(what)])
        }
    }
}

pub fn how_sure(finding: &Finding) -> &'static str {
    if finding.is_exact {
        "The workgroup was stepped from one access to the next, so this is the instruction."
    } else {
        "The kernel has atomics or flags in shared memory, which may order these accesses in a way that was not seen."
    }
}
