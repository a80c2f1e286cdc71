//! Says what kind of hang the groups of waves add up to, and picks the wave that explains it.

use std::rc::Rc;

use itertools::Itertools;

use super::loop_analysis::Iteration;
use super::{Activity, HangGroup, HangGroups, Residency, groups, residency, source_text, words};
use crate::diagnosis::Advice;
use crate::diagnosis::fault::{Element, element_at, lacks_precise_memory};
use crate::diagnosis::host_call::{HostCall, is_compiling, main_thread_call};
use crate::inspect::memo::LookupMemo;
use crate::isa::Space;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// How many groups a verdict describes, of the GPU and of one workgroup. Each costs a backtrace.
const MAX_GROUPS: usize = 4;
const MAX_VARIABLES: usize = 4;

pub struct HangVerdict {
    pub kind: HangKind,
    /// The wave that most likely causes the hang. It is `None` if no wave is on the GPU.
    pub wave: Option<HungWave>,
    /// The smallest groups on the GPU, and whether there are more.
    pub groups: Vec<GroupSummary>,
    pub has_more_groups: bool,
    pub waves: usize,
    /// How many waves ended between the samples.
    pub ended: usize,
    pub samples: usize,
    pub host: Option<HostCall>,
    pub advice: Vec<Advice>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HangKind {
    /// A wave polls memory, and no other wave does any work.
    Deadlock,
    /// A wave polls memory while others work, so the wait may yet end.
    LongWait,
    BarrierDeadlock,
    /// Nothing changes from one iteration to the next.
    InfiniteLoop,
    /// An instruction does not finish.
    BlockedInstruction,
    Working,
    /// The wave could not be traced.
    Unknown,
    /// No wave is on the GPU now, but kernels or copies ran between the samples.
    ShortKernels,
    /// HIP's own kernel polls memory, for `hipStreamWaitValue32` or `64`.
    StreamWait,
    /// The runtime sets a GPU up, or compiles or loads code.
    Starting,
    /// The GPU is idle.
    HostOnly,
    /// The program uses a GPU, and the debugger would not show its waves.
    GpuUnseen,
}

pub struct HungWave {
    pub thread: ThreadId,
    pub label: String,
    pub place: CodePlace,
    pub iteration: Option<Iteration>,
    /// What the polled address probably is.
    pub polled: Option<Element>,
    pub exec: Option<Exec>,
    pub workgroup: Option<HungWorkgroup>,
    /// Set if it waits, and its launch has workgroups that may not have started.
    pub residency: Option<Residency>,
    /// For an endless loop: the variables on its line, with their values.
    pub variables: Vec<(String, String)>,
}

/// The workgroup of the [`HungWave`].
pub struct HungWorkgroup {
    pub position: Dim3,
    pub waves: usize,
    /// Those at a barrier come first.
    pub parts: Vec<WorkgroupPart>,
}

/// The waves of one workgroup that are in one group.
pub struct WorkgroupPart {
    pub summary: GroupSummary,
    /// Their numbers in the workgroup, in order.
    pub numbers: Vec<u8>,
    pub has_hung_wave: bool,
}

pub struct GroupSummary {
    pub activity: Option<Activity>,
    pub place: CodePlace,
    pub waves: usize,
}

/// `None` unless the program is still where the last sample left it.
pub fn verdict(lookup: &Lookup) -> Option<Rc<HangVerdict>> {
    thread_local!(static VERDICTS: LookupMemo<(), Rc<HangVerdict>> = const { LookupMemo::new() });
    let groups = groups(lookup.target)?;
    Some(VERDICTS.with(|verdicts| verdicts.get(lookup, (), |lookup| Rc::new(diagnose(lookup, &groups)))))
}

fn diagnose(lookup: &Lookup, all: &HangGroups) -> HangVerdict {
    let wave = all.likely_cause().map(|group| hung_wave(lookup, all, group));
    let host = main_thread_call(lookup);
    let is_runtimes = wave.as_ref().and_then(|wave| wave.place.function.as_deref()).is_some_and(is_runtime_kernel);
    let kind = match kind(all) {
        _ if wave.is_none() && lookup.target.cannot_see_gpu() => HangKind::GpuUnseen,
        HangKind::HostOnly if all.has_loaded_code || is_starting(lookup, host.as_ref()) => HangKind::Starting,
        HangKind::Deadlock if is_runtimes => HangKind::StreamWait,
        kind => kind,
    };
    HangVerdict {
        kind,
        advice: advise(lookup, all, kind, wave.as_ref(), host.as_ref()),
        wave,
        groups: all.groups.iter().take(MAX_GROUPS).map(|group| summary(lookup, group, group.waves.len())).collect(),
        has_more_groups: all.groups.len() > MAX_GROUPS,
        waves: all.groups.iter().map(|group| group.waves.len()).sum(),
        ended: all.ended,
        samples: all.samples,
        host,
    }
}

/// HIP loads its own kernels with its first queue. So a HIP call with no GPU code loaded is still setting up.
fn is_starting(lookup: &Lookup, host: Option<&HostCall>) -> bool {
    let target = lookup.target;
    let is_in_hip = host.and_then(|host| host.call.as_deref()).is_some_and(|call| call.starts_with("hip"));
    let has_code = target.inferior(target.focus.inferior).is_some_and(|inferior| inferior.has_gpu_code());
    (is_in_hip && !has_code) || is_compiling(lookup)
}

fn kind(all: &HangGroups) -> HangKind {
    let Some(group) = all.likely_cause() else {
        return if all.packets > 0 || all.ended > 0 { HangKind::ShortKernels } else { HangKind::HostOnly };
    };
    let others_work = all.ended > 0 || all.groups.iter().any(|group| group.activity == Some(Activity::Progressing));
    let is_blocked = group.iteration.as_ref().is_some_and(|iteration| iteration.is_blocked);
    match group.activity {
        Some(Activity::Spinning) if others_work => HangKind::LongWait,
        Some(Activity::Spinning) => HangKind::Deadlock,
        Some(Activity::Stuck) if is_blocked => HangKind::BlockedInstruction,
        Some(Activity::Stuck) => HangKind::InfiniteLoop,
        Some(Activity::Barrier) => HangKind::BarrierDeadlock,
        Some(Activity::Progressing) => HangKind::Working,
        None => HangKind::Unknown,
    }
}

fn summary(lookup: &Lookup, group: &HangGroup, waves: usize) -> GroupSummary {
    GroupSummary { activity: group.activity, place: group.user_line(lookup), waves }
}

fn hung_wave(lookup: &Lookup, all: &HangGroups, group: &HangGroup) -> HungWave {
    let wave = lookup.thread(group.waves[0]).ok();
    let poll = group.iteration.as_ref().and_then(|iteration| iteration.poll);
    let global_poll = poll.filter(|poll| poll.space == Space::Global);
    let place = group.user_line(lookup);
    let is_endless = group.activity == Some(Activity::Stuck);
    HungWave {
        residency: wave
            .filter(|_| global_poll.is_some() && all.ended == 0)
            .and_then(|wave| residency::of(lookup, wave)),
        variables: is_endless.then(|| variables_on_line(lookup, group.waves[0], &place)).flatten().unwrap_or_default(),
        thread: group.waves[0],
        label: wave.map(Thread::label).unwrap_or_default(),
        place,
        iteration: group.iteration.clone(),
        polled: wave.zip(global_poll).and_then(|(wave, poll)| element_at(lookup, wave, poll.address)),
        exec: lookup.get(ExecMask { thread: group.waves[0] }).ok().copied(),
        workgroup: wave.and_then(|wave| hung_workgroup(lookup, all, wave)),
    }
}

/// The numbers among the variables that a line names, in the wave's first active lane.
fn variables_on_line(lookup: &Lookup, thread: ThreadId, place: &CodePlace) -> Option<Vec<(String, String)>> {
    let (stack, exec) = (lookup.get(Backtrace { thread }), lookup.get(ExecMask { thread }));
    let (level, frame) = (0..).zip(stack.ok()?).find(|(_, frame)| Some(frame.name()) == place.function.as_deref())?;
    let context = Context { thread, frame: level, lane: exec.ok()?.active.first() };
    let variables = lookup.get(Variables { site: EvaluationContext::new(context, frame) }).ok()?;
    let named = |name: &str| {
        let value = variables.iter().find(|variable| variable.name == name)?.value.as_ref()?;
        value.parse::<f64>().is_ok().then(|| (name.to_owned(), value.clone()))
    };
    Some(words(source_text(lookup, place)?).unique().filter_map(named).take(MAX_VARIABLES).collect())
}

fn hung_workgroup(lookup: &Lookup, all: &HangGroups, wave: &Thread) -> Option<HungWorkgroup> {
    let workgroup = wave.workgroup()?;
    // GDB announces a workgroup's waves together, and there are at most 32.
    let others = || lookup.target.threads.after(wave.id);
    let near = others().take(64).chain(others().rev().take(64)).chain(lookup.thread(wave.id));
    let members = near.filter(|other| other.workgroup() == Some(workgroup));
    let members: Vec<_> = members.filter_map(|wave| Some((wave.id, wave.wave()?.position?.wave))).unique().collect();
    let part = |group: &HangGroup| {
        let in_group = members.iter().filter(|(id, _)| group.waves.contains(id));
        let numbers: Vec<_> = in_group.map(|&(_, number)| number).sorted().collect();
        (!numbers.is_empty()).then(|| WorkgroupPart {
            summary: summary(lookup, group, numbers.len()),
            numbers,
            has_hung_wave: group.waves[0] == wave.id,
        })
    };
    let barriers_first = all.groups.iter().sorted_by_key(|group| group.activity != Some(Activity::Barrier));
    let parts = barriers_first.filter_map(part).take(MAX_GROUPS).collect();
    Some(HungWorkgroup { position: workgroup.position, waves: members.len(), parts })
}

fn advise(
    lookup: &Lookup,
    all: &HangGroups,
    kind: HangKind,
    wave: Option<&HungWave>,
    host: Option<&HostCall>,
) -> Vec<Advice> {
    let iteration = wave.and_then(|wave| wave.iteration.as_ref());
    let residency = wave.and_then(|wave| wave.residency);
    let launch_fewer = residency.map(|residency| Advice::LaunchOnlyWhatFits { workgroups: residency.resident });
    match (kind, iteration.and_then(|iteration| iteration.poll)) {
        (HangKind::Deadlock, _) if residency.is_some_and(|residency| residency.is_gpu_full) => {
            launch_fewer.into_iter().chain([Advice::FindWriterOfPolledAddress]).collect()
        }
        (HangKind::Deadlock | HangKind::LongWait, Some(poll)) => {
            let spinning = all.likely_cause().map(|group| group.waves[0]);
            let blocks_a_barrier = all.groups.iter().flat_map(|group| &group.waits_for).any(|&id| Some(id) == spinning);
            let wave_size = wave.and_then(|wave| wave.exec).map_or(0, |exec| exec.wave_size);
            let may_be_a_lock = poll.is_atomic && (2..wave_size).contains(&poll.lanes.len());
            let all = [
                Some(Advice::FindWriterOfPolledAddress),
                launch_fewer,
                blocks_a_barrier.then_some(Advice::WriteBeforeBarrier),
                may_be_a_lock.then_some(Advice::CheckLockHeldByInactiveLane),
            ];
            all.into_iter().flatten().collect()
        }
        (HangKind::InfiniteLoop, _) if iteration.is_some_and(|iteration| iteration.is_empty) => {
            vec![Advice::CheckLoopBound, Advice::MakeFlagVolatile]
        }
        (HangKind::InfiniteLoop, _) => vec![Advice::CheckLoopBound],
        (HangKind::BlockedInstruction, _) => match wave.filter(|wave| has_unsafe_precise_memory(lookup, wave.thread)) {
            Some(_) => vec![Advice::RerunWithoutPreciseMemory],
            None => vec![Advice::InspectVariables { lane: None }],
        },
        (HangKind::StreamWait, _) => vec![Advice::FindWriterOfStreamValue],
        (HangKind::Starting, _) => vec![Advice::AllowTimeToStart],
        (HangKind::HostOnly, _) if host.is_some_and(|host| host.call.is_none() && host.place.is_some()) => {
            vec![Advice::CheckHostWork]
        }
        (HangKind::BarrierDeadlock, _) => vec![Advice::CheckBarriers],
        (HangKind::ShortKernels, _) => vec![Advice::CheckHostLoop],
        (HangKind::GpuUnseen, _) => vec![Advice::UseDebuggerThatSeesGpu],
        (HangKind::HostOnly, _) => vec![Advice::CheckWhatHostWaitsFor],
        _ => vec![Advice::CheckLoopCondition],
    }
}

/// Older drivers accept precise memory on GPUs whose waves then hang at `s_clause`.
fn has_unsafe_precise_memory(lookup: &Lookup, wave: ThreadId) -> bool {
    let Ok(wave) = lookup.thread(wave) else { return false };
    lacks_precise_memory(wave)
        && lookup.get(PreciseMemory { inferior: wave.inferior }).is_ok_and(|precision| precision.in_effect)
}
