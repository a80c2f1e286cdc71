//! From a signal to its explanation: which waves, which lanes, which address, and what the program calls it.

mod address_kind;
mod arguments;
mod bad_access;
mod buffer;
mod host_call;
mod host_crash;
mod instruction;
mod lane_addresses;
mod memory_fault;
mod rank_candidates;
mod report;
mod trap;

use std::rc::Rc;

use itertools::Itertools;

pub(super) use buffer::element_at;
pub use host_call::{hip_error, host_call};
pub use host_crash::crash;
use instruction::candidates_from_pc;
pub use instruction::{Candidates, Certainty, xnack};
pub use rank_candidates::candidates;
use rank_candidates::rank_candidates;
pub use report::*;

use super::words;
use crate::inspect::memo::Memo;
use crate::inspect::{known, user_code};
use crate::protocol::*;
use crate::session::{Lookup, Thread, WaveGroups};

/// Places beyond these, which only a run without precise memory has, are counted with their line's first.
const MAX_PLACES: usize = 24;
/// More findings than this are seldom more than one mistake, and each costs a few dozen commands.
pub const MAX_FINDINGS: usize = 12;

/// The waves that faulted at one instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultGroup {
    /// The wave that GDB reported, else the first in the grid.
    pub example: ThreadId,
    pub waves: usize,
    /// Where they stand, which without precise memory can be several places.
    pub places: Vec<(InferiorId, Address)>,
}

impl FaultGroup {
    pub fn holds(&self, wave: &Thread) -> bool {
        let place = wave.frame.as_ref().map(|frame| (wave.inferior, frame.address));
        wave.fault.is_some() && place.is_some_and(|place| self.places.contains(&place))
    }
}

/// The reported finding first, then the commonest. The counts are final once [`Lookup::examined`] succeeds.
pub fn fault_groups(lookup: &Lookup) -> Vec<FaultGroup> {
    struct FaultingWave {
        inferior: InferiorId,
        instruction: Address,
        line: Option<SourceLine>,
    }
    let mut findings: Vec<(FaultingWave, FaultGroup)> = Vec::new();
    for (index, place) in faulted_places(lookup).iter().enumerate() {
        let Ok(thread) = lookup.thread(place.example) else { continue };
        let Some(frame) = &thread.frame else { continue };
        let is_weighed = index < MAX_PLACES;
        let blamed = is_weighed.then(|| Some(candidates(lookup, thread).ok()?.instructions.first()?.address)).flatten();
        let culprit = FaultingWave {
            inferior: thread.inferior,
            instruction: blamed.unwrap_or(frame.address),
            line: frame.source.clone(),
        };
        let is_same = |other: &FaultingWave| {
            other.inferior == culprit.inferior
                && (other.instruction == culprit.instruction || (!is_weighed && other.line == culprit.line))
        };
        match findings.iter_mut().find(|(other, _)| is_same(other)) {
            Some((_, finding)) => {
                finding.waves += place.waves;
                finding.places.extend(&place.places);
            }
            None => findings.push((culprit, place.clone())),
        }
    }
    findings.into_iter().map(|(_, finding)| finding).collect()
}

/// One finding for each PC.
fn faulted_places(lookup: &Lookup) -> Rc<Vec<FaultGroup>> {
    thread_local!(static PLACES: Memo<WaveGroups, (), Vec<FaultGroup>> = const { Memo::new() });
    let threads = &lookup.target.threads;
    let compute = || {
        let groups = threads.wave_groups().groups.iter().filter(|group| group.faulted);
        let waves = groups.flat_map(|group| &group.threads).filter_map(|&id| threads.get(id));
        let is_held_back = |wave: &Thread| !wave.fault.as_ref().is_some_and(|fault| fault.reported);
        let by_place = waves.filter_map(|wave| Some(((wave.inferior, wave.frame.as_ref()?.address), wave)));
        let places = by_place.into_group_map().into_iter().filter_map(|(place, waves)| {
            let example = waves.iter().min_by_key(|wave| is_held_back(wave))?;
            let finding = FaultGroup { example: example.id, waves: waves.len(), places: vec![place] };
            Some(((is_held_back(example), std::cmp::Reverse(waves.len()), place), finding))
        });
        places.sorted_by_key(|(order, _)| *order).map(|(_, finding)| finding).collect()
    };
    PLACES.with(|places| places.get(threads.wave_groups(), (), compute))
}

/// Each finding explained, for the report.
pub fn reports(lookup: &Lookup) -> Vec<FaultReport> {
    let explain = |finding: &FaultGroup| explain(lookup, lookup.thread(finding.example).ok()?, finding.waves);
    let explained: Vec<_> = fault_groups(lookup).iter().take(MAX_FINDINGS).filter_map(explain).collect();
    // Counting waits for the first answer.
    if explained.first().is_some_and(|(_, is_complete)| *is_complete) {
        lookup.fault_flags_read().ok();
    }
    explained.into_iter().map(|(report, _)| report).collect()
}

/// The fault of one wave, standing for `waves`. The flag says that nothing more is on its way.
pub fn explain(lookup: &Lookup, thread: &Thread, waves: usize) -> Option<(FaultReport, bool)> {
    let (fault, frame) = (thread.fault.as_ref()?, thread.frame.as_ref()?);
    let mut report = FaultReport {
        inferior: thread.inferior,
        kernel: None,
        waves,
        certainty: Certainty::Unknown,
        pc: frame.address,
        instructions: Vec::new(),
        wave: thread.wave().and_then(|wave| wave.position).map(|position| position.to_string()),
        lanes: None,
        address: None,
        access: None,
        bytes: None,
        buffer: None,
        explanation: String::new(),
        signal: fault.signal.name.clone(),
        cause: if fault.signal.is_memory_fault() { Cause::Memory } else { Cause::Unknown },
        headline: format!("{} in {}", fault.signal.name, frame.name()),
        sentences: Vec::new(),
        next: Vec::new(),
        lanes_certainty: Certainty::Unknown,
        active_lanes: None,
        wave_size: None,
        address_range: None,
        lane_addresses: Vec::new(),
    };
    let is_complete = fill(lookup, thread, &mut report) != Err(Unavailable::Pending);
    Some((report, is_complete))
}

/// Empty if the wave has not faulted, or they are unknown.
pub fn bad_lanes(lookup: &Lookup, wave: &Thread) -> Fact<LaneSet> {
    match explain(lookup, wave, 1) {
        Some((_, false)) => Err(Unavailable::Pending),
        explained => Ok(explained.and_then(|(report, _)| report.lanes).unwrap_or_default()),
    }
}

/// What every kind of fault is told from.
struct FaultContext<'a> {
    lookup: &'a Lookup<'a>,
    thread: &'a Thread,
    stack: &'a [Frame],
    dispatch: Option<&'a Dispatch>,
    /// The program's own lines that led here, innermost first.
    lines: Vec<SourceLine>,
}

fn fill(lookup: &Lookup, thread: &Thread, report: &mut FaultReport) -> Fact<()> {
    let (stack, exec) = (lookup.get(Backtrace { thread: thread.id }), lookup.get(ExecMask { thread: thread.id }));
    let (devices, placed) = (lookup.devices(), lookup.threads_listed());
    let (marks, reach) = match candidates_from_pc(lookup, thread) {
        Ok(marks) if report.cause == Cause::Memory => {
            rank_candidates(lookup, thread, marks).map(|(marks, reach)| (Ok(marks), reach))?
        }
        Err(Unavailable::Pending) => return Err(Unavailable::Pending),
        marks => (marks, None),
    };
    known(placed)?;
    let stack = known(stack)?.map_or(&[][..], |stack| stack);
    let outermost = kernel_frame(stack).filter(|frame| frame.function.is_some());
    report.kernel = outermost.map(|frame| frame.name().to_owned());
    report.wave_size = known(exec)?.map(|exec| exec.wave_size);
    let dispatch = known(devices)?.and_then(|devices| devices.dispatch(thread.wave()?.dispatch));
    let mut scene = FaultContext { lookup, thread, stack, dispatch, lines: Vec::new() };
    match &marks {
        Ok(marks) => {
            (report.certainty, report.explanation) = (marks.certainty, marks.why.clone());
            for instruction in &marks.instructions {
                let lines = user_code::user_lines(lookup, thread.id, instruction, stack)?;
                report.instructions.push(InstructionReport::of(instruction, lines.first()));
                if report.instructions.len() == 1 {
                    scene.lines = lines;
                }
            }
        }
        Err(lack) => report.explanation = format!("The instruction is unknown: {lack}."),
    }
    let what = match report.cause {
        Cause::Memory => memory_fault::tell(&scene, marks.as_ref().ok(), reach.as_ref(), report)?,
        _ => trap::tell(&scene, report)?,
    };
    report.headline = scene.headline(&what, report);
    if let Some(line) = host_call::waiting_for_library(lookup, thread, stack, &scene.lines)? {
        let library = scene.headline("The instruction is", report);
        report.headline = format!("{what} in a library kernel, which the host waits for at {line}");
        report.sentences.push(format!("{library}."));
    }
    if let more @ 1.. = report.waves.saturating_sub(1) {
        let place = if report.certainty == Certainty::Exact { "at this instruction" } else { "in the same way" };
        report.sentences.push(format!("{} faulted {place}.", words::count(more, "more wave")));
    }
    if scene.lines.len() > 1 {
        report.sentences.push(format!("Called from {}.", scene.lines[1..].iter().take(3).join(", from ")));
    }
    if thread.frame.as_ref().is_some_and(|frame| frame.function.is_some())
        && stack.iter().all(|frame| frame.source.is_none())
    {
        report.next.push("Build with -g to see the line and the names.".into());
    }
    Ok(())
}

impl FaultContext<'_> {
    fn headline(&self, what: &str, report: &FaultReport) -> String {
        let function = report
            .kernel
            .as_deref()
            .or(self.stack.iter().find_map(|frame| frame.function.as_ref().map(|_| frame.name())));
        let function = function.map(|name| format!(" in {}", words::short_name(name))).unwrap_or_default();
        let place = match (self.lines.first(), report.certainty) {
            (Some(line), Certainty::Exact) => format!(" at {line}"),
            (Some(line), Certainty::Likely) => format!(", likely at {line}"),
            (Some(line), _) if report.instructions.iter().map(|one| (&one.file, one.line)).all_equal() => {
                format!(", likely at {line}")
            }
            (Some(line), Certainty::Unknown) => format!(", perhaps at {line}"),
            (None, _) => String::new(),
        };
        format!("{what}{function}{place}")
    }

    /// The text of those of [`Self::lines`] that can be read.
    fn texts(&self) -> Fact<Vec<&str>> {
        let text = |line: &SourceLine| Ok(known(self.lookup.source(&line.file))?.and_then(|text| text.line(line.line)));
        self.lines.iter().take(8).map(text).flatten_ok().collect()
    }

    /// `Lanes 40-63 of workgroup (15,0,0), work-items 232-255,`
    fn who(&self, lanes: LaneSet, wave_size: u32) -> String {
        words::lanes(lanes, self.thread.wave().and_then(|wave| wave.position), self.dispatch, wave_size)
    }
}

/// A wave's outermost frame, unless the stack is unknown or was cut short.
fn kernel_frame(stack: &[Frame]) -> Option<&Frame> {
    stack.last().filter(|_| stack.len() < MAX_STACK)
}

fn kernel_context(wave: ThreadId, stack: &[Frame]) -> Option<Context> {
    kernel_frame(stack).map(|_| Context { frame: stack.len() as u32 - 1, ..Context::of(wave) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_frame_of_a_stack_that_was_cut_short_is_not_the_kernel() {
        let frame = Frame { address: Address(0), function: None, source: None, library: None, gpu_architecture: None };
        let level = |depth| kernel_context(ThreadId(1), &vec![frame.clone(); depth]).map(|kernel| kernel.frame);
        assert_eq!([0, 3, MAX_STACK].map(level), [None, Some(2), None]);
    }
}
