//! The report that `:report` and `triage --json` share. Its names are a contract; unknown is `null`.

use serde::{Deserialize, Serialize};

use super::{Certainty, marks, xnack};
use crate::protocol::*;
use crate::session::{Ending, Lookup, PlaceGroup};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub outcome: Outcome,
    pub signal: Option<String>,
    pub exit_code: Option<i32>,
    pub precise_memory: Option<bool>,
    pub xnack: Option<String>,
    pub waves: usize,
    pub faults: Vec<FaultReport>,
    pub groups: Vec<GroupReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Fault,
    Signal,
    Stopped,
    Running,
    Exited,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FaultReport {
    pub inferior: InferiorId,
    pub kernel: Option<String>,
    pub waves: usize,
    pub certainty: Certainty,
    pub pc: Address,
    pub instructions: Vec<InstructionReport>,
    pub wave: Option<String>,
    pub lanes: Option<LaneSet>,
    pub address: Option<Address>,
    pub access: Option<String>,
    pub bytes: Option<u32>,
    pub explanation: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstructionReport {
    pub address: Address,
    pub text: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupReport {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub waves: usize,
    pub example: Option<String>,
}

/// As complete as the facts allow. Call it again while the lookup has wants.
pub fn report(lookup: &Lookup) -> Report {
    let target = lookup.target;
    lookup.placed().ok();
    let census = target.threads.census();
    let faulted = target.threads.iter().filter(|thread| thread.fault.is_some()).max_by_key(|thread| thread.is_wave());
    let ending = target.inferior(target.focus.inferior).and_then(|inferior| inferior.ending.as_ref());
    let (outcome, signal) = match (faulted.and_then(|thread| Some((thread.is_wave(), thread.fault.as_ref()?))), ending)
    {
        (Some((is_wave, fault)), _) => {
            (if is_wave { Outcome::Fault } else { Outcome::Signal }, Some(fault.signal.name.clone()))
        }
        _ if target.is_running() => (Outcome::Running, None),
        (_, Some(Ending::Terminated(signal))) => (Outcome::Signal, Some(signal.name.clone())),
        (_, Some(_)) => (Outcome::Exited, None),
        (_, None) => (Outcome::Stopped, None),
    };
    let wave = faulted.filter(|thread| thread.is_wave());
    let inferior = wave.map_or(target.focus.inferior, |wave| wave.inferior);
    Report {
        format: 1,
        outcome,
        signal,
        exit_code: if let Some(&Ending::Exited(code)) = ending { Some(code) } else { None },
        precise_memory: (target.can().gpu && target.has_process())
            .then(|| lookup.get(PreciseMemory { inferior }).ok())
            .flatten()
            .map(|precision| precision.in_effect),
        xnack: wave.and_then(|wave| xnack(lookup, wave).ok().flatten()).map(|on| if on { "on" } else { "off" }.into()),
        waves: census.waves,
        faults: census
            .groups
            .iter()
            .filter(|group| group.faulted)
            .filter_map(|group| fault_report(lookup, group))
            .collect(),
        groups: census.groups.iter().map(|group| group_report(lookup, group)).collect(),
    }
}

fn fault_report(lookup: &Lookup, group: &PlaceGroup) -> Option<FaultReport> {
    let thread = lookup.thread(group.threads[0]).ok()?;
    let marks = marks(lookup, thread);
    let kernel = lookup.get(Backtrace { thread: thread.id }).ok().and_then(|stack| stack.last());
    Some(FaultReport {
        inferior: group.inferior,
        kernel: kernel.filter(|frame| frame.function.is_some()).map(|frame| frame.name().to_owned()),
        waves: group.threads.len(),
        certainty: marks.as_ref().map_or(Certainty::Unknown, |marks| marks.certainty),
        pc: group.frame.address,
        instructions: marks.iter().flat_map(|marks| &marks.instructions).map(InstructionReport::of).collect(),
        wave: thread.wave().and_then(|wave| wave.position).map(|position| position.to_string()),
        lanes: None,
        address: None,
        access: None,
        bytes: None,
        explanation: marks.map_or_else(|lack| format!("The instruction is unknown: {lack}"), |marks| marks.why),
    })
}

fn group_report(lookup: &Lookup, group: &PlaceGroup) -> GroupReport {
    let source = group.frame.source.as_ref();
    GroupReport {
        function: group.frame.function.is_some().then(|| group.frame.name().to_owned()),
        file: source.map(|source| source.file.to_string()),
        line: source.map(|source| source.line),
        waves: group.threads.len(),
        example: lookup.thread(group.threads[0]).ok().and_then(|thread| Some(thread.wave()?.position?.to_string())),
    }
}

impl InstructionReport {
    fn of(instruction: &Instruction) -> Self {
        let source = instruction.source.as_ref();
        Self {
            address: instruction.address,
            text: instruction.text.to_string(),
            file: source.map(|source| source.file.to_string()),
            line: source.map(|source| source.line),
        }
    }
}
