//! Says what kind of hang the groups of waves add up to, and picks the wave that explains it.

use std::rc::Rc;

use itertools::Itertools;

use super::loop_analysis::Iteration;
use super::{Activity, HangGroup, HangGroups, groups};
use crate::diagnosis::Advice;
use crate::diagnosis::fault::{Element, element_at};
use crate::diagnosis::host_call::{HostCall, main_thread_call};
use crate::inspect::memo::LookupMemo;
use crate::isa::Space;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// How many groups a verdict describes, of the GPU and of one workgroup. Each costs a backtrace.
const MAX_GROUPS: usize = 4;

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
    let kind = if all.groups.is_empty() && lookup.target.cannot_see_gpu() { HangKind::GpuUnseen } else { kind(all) };
    let wave = all.likely_cause().map(|group| hung_wave(lookup, all, group));
    HangVerdict {
        kind,
        advice: advise(all, kind, wave.as_ref()),
        wave,
        groups: all.groups.iter().take(MAX_GROUPS).map(|group| summary(lookup, group, group.waves.len())).collect(),
        has_more_groups: all.groups.len() > MAX_GROUPS,
        waves: all.groups.iter().map(|group| group.waves.len()).sum(),
        ended: all.ended,
        samples: all.samples,
        host: main_thread_call(lookup),
    }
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
    HungWave {
        thread: group.waves[0],
        label: wave.map(Thread::label).unwrap_or_default(),
        place: group.user_line(lookup),
        iteration: group.iteration.clone(),
        polled: wave.zip(global_poll).and_then(|(wave, poll)| element_at(lookup, wave, poll.address)),
        exec: lookup.get(ExecMask { thread: group.waves[0] }).ok().copied(),
        workgroup: wave.and_then(|wave| hung_workgroup(lookup, all, wave)),
    }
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

fn advise(all: &HangGroups, kind: HangKind, wave: Option<&HungWave>) -> Vec<Advice> {
    let poll = wave.and_then(|wave| wave.iteration.as_ref()?.poll);
    match (kind, poll) {
        (HangKind::Deadlock | HangKind::LongWait, Some(poll)) => {
            let spinning = all.likely_cause().map(|group| group.waves[0]);
            let blocks_a_barrier = all.groups.iter().flat_map(|group| &group.waits_for).any(|&id| Some(id) == spinning);
            let wave_size = wave.and_then(|wave| wave.exec).map_or(0, |exec| exec.wave_size);
            let may_be_a_lock = poll.is_atomic && (2..wave_size).contains(&poll.lanes.len());
            let all = [
                Some(Advice::FindWriterOfPolledAddress),
                blocks_a_barrier.then_some(Advice::WriteBeforeBarrier),
                may_be_a_lock.then_some(Advice::CheckLockHeldByInactiveLane),
            ];
            all.into_iter().flatten().collect()
        }
        (HangKind::InfiniteLoop | HangKind::BlockedInstruction, _) => vec![Advice::MakeFlagVolatile],
        (HangKind::BarrierDeadlock, _) => vec![Advice::CheckBarriers],
        (HangKind::ShortKernels, _) => vec![Advice::CheckHostLoop],
        (HangKind::GpuUnseen, _) => vec![Advice::UseDebuggerThatSeesGpu],
        (HangKind::HostOnly, _) => vec![Advice::CheckWhatHostWaitsFor],
        _ => vec![Advice::CheckLoopCondition],
    }
}
