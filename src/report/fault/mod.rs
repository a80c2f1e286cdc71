//! A wave's fault in the report.

mod instruction;
mod memory;
mod text;
mod triton;

use std::rc::Rc;

use itertools::Itertools;
use serde::Serialize;

use super::check::{self, ValueReport};
use super::launches::{self, WaveLaunchReport};
use super::{Explanation, words};
use crate::diagnosis::fault::{
    self, AddressSource, BadAccess, FaultKind, FaultValues, FaultVerdict, MemoryFault, WhyNoAddresses,
};
use crate::diagnosis::{Advice, Cause, Certainty};
use crate::inspect::memo::LookupMemo;
use crate::journal::CheckKind;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// More faulting instructions than this are seldom more than one bug, and each costs a few dozen commands.
pub const MAX_FAULTS: usize = 12;

/// The waves that faulted at one instruction, described through one of them.
#[derive(Clone, Debug, Serialize)]
pub struct FaultReport {
    pub inferior: InferiorId,
    /// From the launcher's variables.
    pub rank: Option<u32>,
    /// In a job, all the ranks that have this fault: `1, 3-5`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<String>,
    pub pid: Option<u32>,
    pub kernel: Option<String>,
    /// The URI of the code object that the wave is in.
    pub code_object: Option<String>,
    /// Set where the faulting line is Python.
    pub triton: Option<triton::TritonReport>,
    /// How many waves faulted here, whether or not GDB has reported them yet.
    pub waves: usize,
    /// Of `instructions`.
    pub certainty: Certainty,
    /// Of the first instruction's line. The optimiser can move an access away from its line.
    pub line_certainty: Certainty,
    /// Where the wave is, which is seldom the instruction that faulted.
    pub pc: Address,
    /// Best first; one, if exact. For code from a header, `file` and `line` are those of the program's own call.
    pub instructions: Vec<InstructionReport>,
    /// The wave that the rest describes: `(15,0,0)/3`.
    pub wave: Option<String>,
    /// The lanes of that wave that caused the fault.
    pub lanes: Option<LaneSet>,
    /// The first bad lane's.
    pub address: Option<Address>,
    /// `read`, `write` or `atomic`.
    pub access: Option<&'static str>,
    /// For each lane.
    pub bytes: Option<u32>,
    /// The pointer argument or the allocation from which `address` was computed.
    pub buffer: Option<BufferReport>,
    /// The launch that the wave belongs to.
    pub launch: Option<WaveLaunchReport>,
    /// Why these instructions were chosen, in a sentence or two.
    pub explanation: String,
    /// A check's finding has no signal, but the kind of the check.
    pub signal: Option<String>,
    pub check: Option<CheckKind>,
    pub cause: Cause,
    #[serde(flatten)]
    pub text: Explanation,
    /// Of `lanes` and `address`.
    pub lanes_certainty: Certainty,
    /// The lanes that ran the instruction, out of `wave_size`.
    pub active_lanes: Option<LaneSet>,
    pub wave_size: Option<u32>,
    /// The lowest and highest address of the bad lanes or, if none is known to be bad, of all active lanes.
    pub address_range: Option<[Address; 2]>,
    /// Why a memory fault has no addresses.
    pub why_no_addresses: Option<WhyNoAddresses>,
    /// How the addresses are known.
    pub addresses_from: Option<AddressSource>,
    /// The launch's size, in workgroups and in work-items of each.
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    /// The kernel's, as it was launched.
    pub arguments: NamedValues,
    pub locals: Option<LocalsReport>,
    /// For a NaN or an infinity: the inputs of the first lane of the instruction that made it, and where it was stored.
    pub operands: Option<Vec<String>>,
    pub value: Option<ValueReport>,
    /// For a race: the other access.
    pub conflict: Option<super::check::ConflictReport>,
    #[serde(skip)]
    pub verdict: Rc<FaultVerdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BufferReport {
    /// As the source spells it: `out`, `p.mass`.
    pub name: Option<String>,
    /// That the address was computed from this pointer or allocation.
    pub certainty: Certainty,
    /// In bytes from the buffer's start; negative before it.
    pub offset: i64,
    /// In bytes. This and the two places need a table of allocations.
    pub size: Option<u64>,
    pub allocated_at: Option<CodePlace>,
    pub freed_at: Option<CodePlace>,
    /// The lanes that leave the buffer too, but reach mapped memory and so do not fault.
    pub stray_lanes: Option<LaneSet>,
}

/// GDB's text for each name, in order.
pub type NamedValues = serde_json::Map<String, serde_json::Value>;

/// The variables of the first bad lane, in the program's innermost function.
#[derive(Clone, Debug, Serialize)]
pub struct LocalsReport {
    pub lane: Lane,
    pub function: String,
    pub values: NamedValues,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InstructionReport {
    pub address: Address,
    pub text: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// One report for each faulting instruction whose verdict is known.
pub fn fault_reports(lookup: &Lookup) -> Vec<FaultReport> {
    if let Some((_, host)) = lookup.target.finding().filter(|(_, thread)| !thread.is_wave()) {
        return fault_report(lookup, host, 0).into_iter().map(Rc::unwrap_or_clone).collect();
    }
    let groups = fault::fault_groups(lookup);
    let report = |group: &fault::FaultGroup| fault_report(lookup, lookup.thread(group.example)?, group.waves);
    let reports: Vec<_> = groups.iter().take(MAX_FAULTS).map(report).collect();
    // Counting the other faulted waves is slow, so it waits for the first verdict.
    if reports.first().is_some_and(Result::is_ok) {
        lookup.fault_flags_read().ok();
    }
    reports.into_iter().flatten().map(Rc::unwrap_or_clone).collect()
}

/// The fault of one wave, as an example of `waves` that faulted alike.
pub fn fault_report(lookup: &Lookup, wave: &Thread, waves: usize) -> Fact<Rc<FaultReport>> {
    thread_local!(static REPORTS: LookupMemo<(ThreadId, usize), Fact<Rc<FaultReport>>> = const { LookupMemo::new() });
    let compute = |lookup: &Lookup| {
        let finding = lookup.target.finding_of(wave);
        let launch = match finding {
            Some(finding) => Ok(finding.launch.as_ref().and_then(WaveLaunchReport::known)),
            None => launches::of_wave(lookup, wave),
        };
        let verdict = fault::verdict(lookup, wave)?;
        let values = if wave.is_wave() { fault::values(lookup, wave, &verdict) } else { Ok(FaultValues::default()) };
        let rank = lookup.target.process.as_ref().and_then(|process| process.rank);
        let pid = lookup.target.inferior(wave.inferior).and_then(|inferior| inferior.pid);
        let mut report = FaultReport { rank, pid, ..FaultReport::of(verdict, launch?, values?, waves) };
        finding.inspect(|finding| check::complete(&mut report, finding));
        Ok(Rc::new(report))
    };
    REPORTS.with(|reports| reports.get(lookup, (wave.id, waves), compute))
}

/// What can be said of a fault at once, before there is a verdict.
pub fn first_headline(wave: &Thread) -> Option<String> {
    Some(format!("{} in {}", wave.fault.as_ref()?.signal.name, wave.frame.as_ref()?.name()))
}

impl FaultReport {
    /// `Exact. Precise memory was on, …`
    pub fn how_sure(&self) -> String {
        if self.check.is_some() && self.instructions.is_empty() {
            return self.explanation.clone();
        }
        let is_buffer_likely = self.buffer.as_ref().is_some_and(|buffer| buffer.certainty != Certainty::Exact);
        let start = match (self.certainty, self.lanes.map(|_| self.lanes_certainty)) {
            _ if self.verdict.location.is_moved => "The line is a guess, because the optimiser moved the access",
            (Certainty::Exact, Some(Certainty::Likely)) => "The instruction is exact, and the lanes are likely",
            (Certainty::Exact, _) if is_buffer_likely => "The instruction is exact, and the buffer is likely",
            (Certainty::Exact, _) => "Exact",
            (Certainty::Likely, _) => "Likely",
            (Certainty::Unknown, _) => "Not sure",
        };
        format!("{start}. {}", self.explanation)
    }

    fn of(verdict: Rc<FaultVerdict>, launch: Option<WaveLaunchReport>, values: FaultValues, waves: usize) -> Self {
        let FaultVerdict { kind, wave, location, .. } = &*verdict;
        let (memory, bad) = (verdict.memory_fault(), verdict.bad_access());
        let (access, addresses) = (memory.and_then(MemoryFault::access), memory.and_then(MemoryFault::addresses));
        let range = addresses.and_then(|addresses| {
            let lanes = if bad.is_some() { addresses.bad().collect_vec() } else { addresses.good().collect_vec() };
            lanes.iter().map(|lane| Address(lane.address)).minmax().into_option()
        });
        let mut text = text::explain(&verdict, waves);
        text.sentences.extend(launch.as_ref().map(WaveLaunchReport::sentence));
        if launch.as_ref().is_some_and(|launch| launch.lacks_python_line) {
            text.next.insert(text.next.len().min(1), Advice::RerunWithWaitingLaunches);
        }
        let named =
            |values: Vec<(String, String)>| values.into_iter().map(|(name, value)| (name, value.into())).collect();
        let array = |Dim3 { x, y, z }| [x, y, z];
        let addresses_from = addresses.map(|addresses| addresses.source);
        Self {
            inferior: wave.inferior,
            rank: None,
            ranks: None,
            pid: None,
            kernel: wave.kernel.clone(),
            code_object: wave.code_object.clone(),
            triton: verdict.triton.as_ref().map(triton::TritonReport::of),
            waves,
            certainty: location.certainty,
            line_certainty: if location.is_moved { Certainty::Unknown } else { location.certainty },
            pc: wave.pc,
            instructions: location.instructions.iter().map(InstructionReport::of).collect(),
            wave: wave.position.map(|position| position.to_string()),
            lanes: verdict.lanes(),
            address: match kind {
                FaultKind::BadJump(jump) => Some(jump.address),
                _ => bad.map(|bad| Address(bad.address)),
            },
            access: access.map(|access| words::noun(access.kind)),
            bytes: access.map(|access| access.bytes),
            buffer: bad.and_then(BufferReport::of),
            explanation: instruction::explain(&location.reason) + instruction::explain_source(addresses_from),
            signal: Some(wave.signal.clone()),
            check: None,
            operands: None,
            conflict: None,
            value: None,
            cause: verdict.cause(),
            text,
            launch,
            lanes_certainty: verdict.lanes_certainty(),
            active_lanes: addresses.map(|addresses| addresses.exec.active).or(verdict.lanes()),
            wave_size: wave.size,
            address_range: range.map(Into::into),
            why_no_addresses: match memory {
                Some(MemoryFault::NoAddresses { why, .. }) => Some(*why),
                _ => None,
            },
            addresses_from,
            grid: wave.dispatch.as_ref().map(|dispatch| array(dispatch.workgroups())),
            block: wave.dispatch.as_ref().map(|dispatch| array(dispatch.workgroup)),
            arguments: named(values.arguments),
            locals: (values.locals).map(|locals| LocalsReport {
                lane: locals.lane,
                function: locals.function,
                values: named(locals.values),
            }),
            verdict: verdict.clone(),
        }
    }
}

impl BufferReport {
    fn of(bad: &BadAccess) -> Option<Self> {
        let (buffer, allocation) = (bad.buffer.as_ref(), bad.allocation.as_ref());
        let buffer = buffer.filter(|buffer| buffer.name.is_some() || allocation.is_some());
        let start = buffer.map(|buffer| buffer.start).or(allocation.map(|allocation| allocation.start))?;
        let own = |callers: &Callers| callers.places().first().cloned();
        Some(Self {
            name: buffer.and_then(|buffer| buffer.name.clone()),
            certainty: buffer.map_or(Certainty::Likely, |buffer| buffer.certainty),
            offset: bad.address.wrapping_sub(start).cast_signed(),
            size: bad.extent().map(|extent| extent.end.saturating_sub(start)),
            allocated_at: allocation.and_then(|allocation| own(&allocation.made_by)),
            freed_at: allocation.and_then(|allocation| own(allocation.freed_by.as_ref()?)),
            stray_lanes: Some(bad.stray_lanes()).filter(|lanes| !lanes.is_empty()),
        })
    }
}

impl InstructionReport {
    pub fn of(fault::FaultingInstruction { instruction, line }: &fault::FaultingInstruction) -> Self {
        Self {
            address: instruction.address,
            text: instruction.text.to_string(),
            file: line.as_ref().map(|line| line.file.to_string()),
            line: line.as_ref().map(|line| line.line),
        }
    }
}

/// The subject of a sentence: `Lanes 40-63 of workgroup (15,0,0), work-items 232-255,`.
fn who(wave: &fault::FaultedWave, lanes: LaneSet) -> String {
    words::lanes(lanes, wave.position, wave.dispatch.as_ref(), wave.size.unwrap_or(64))
}
