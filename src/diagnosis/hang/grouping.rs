//! Sorts the sampled waves into groups: those in one loop, those at one barrier, and the rest by where they are.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::loop_analysis::{self, Iteration};
use super::{Activity, HangGroup, HangGroups};
use crate::inspect::user_code::is_user_file;
use crate::journal::{Sampling, Trace, by_thread};
use crate::protocol::*;
use crate::session::{Target, Thread, Workgroup};

/// Waves that share a key are one group.
#[derive(Clone, PartialEq, Eq, Hash)]
enum GroupKey {
    /// The index of the loop's trace.
    Loop(usize),
    Barrier(Address),
    /// On a line or, where there is none, at an address.
    Elsewhere(Option<Activity>, Result<SourceLine, Address>),
}

/// What one trace showed.
struct Loop<'a> {
    trace: &'a Trace,
    iteration: Iteration,
    place: Option<CodePlace>,
    lines: Vec<CodePlace>,
}

struct HangEvidence<'a> {
    target: &'a Target,
    samples: Vec<FxHashMap<ThreadId, Address>>,
    loops: Vec<Loop<'a>>,
    barriers: &'a [Address],
    /// The waves of each workgroup that do not wait at a barrier.
    not_at_barrier: FxHashMap<Workgroup, Vec<&'a Thread>>,
}

pub fn groups(target: &Target, sampling: &Sampling) -> HangGroups {
    let evidence = HangEvidence::new(target, sampling);
    let members = evidence.waves().into_group_map_by(|wave| (wave.inferior, evidence.key_of(wave)));
    let groups = members.into_iter().map(|((_, key), waves)| evidence.group(key, waves));
    let sampled = evidence.samples.iter().flat_map(FxHashMap::keys);
    let packets = sampling.packets.first().zip(sampling.packets.last());
    HangGroups {
        groups: groups.sorted_by_key(|group| (group.waves.len(), group.activity, group.waves[0])).collect(),
        samples: evidence.samples.len(),
        ended: sampled.filter(|&&id| target.threads.get(id).is_none()).unique().count(),
        packets: packets.map_or(0, |(first, last)| last.saturating_sub(*first)),
        has_loaded_code: sampling.code_objects.first() < sampling.code_objects.last(),
    }
}

impl<'a> HangEvidence<'a> {
    fn new(target: &'a Target, sampling: &'a Sampling) -> Self {
        let mut evidence = Self {
            target,
            samples: sampling.samples.iter().map(by_thread).collect(),
            loops: sampling.traces.iter().map(Loop::read).collect(),
            barriers: &sampling.barriers,
            not_at_barrier: FxHashMap::default(),
        };
        for wave in evidence.waves() {
            if let Some(workgroup) = wave.workgroup().filter(|_| evidence.barrier_of(wave).is_none()) {
                evidence.not_at_barrier.entry(workgroup).or_default().push(wave);
            }
        }
        evidence
    }

    fn waves(&self) -> impl Iterator<Item = &'a Thread> + use<'a> {
        self.target.threads.iter().filter(|thread| thread.is_wave())
    }

    fn key_of(&self, wave: &Thread) -> GroupKey {
        let own_loop = self.loop_of(wave);
        // A barrier inside a loop holds a wave up only while another of its workgroup is outside that loop.
        let is_blocked = || own_loop.is_none() || self.awaited_by(wave).any(|other| self.loop_of(other) != own_loop);
        match (self.barrier_of(wave), own_loop) {
            (Some(pc), _) if is_blocked() => GroupKey::Barrier(pc),
            (_, Some(index)) => GroupKey::Loop(index),
            _ => {
                let place = wave.frame.as_ref().map(|frame| frame.source.clone().ok_or(frame.address));
                let activity = self.has_moved_on(wave).then_some(Activity::Progressing);
                GroupKey::Elsewhere(activity, place.unwrap_or(Err(Address(0))))
            }
        }
    }

    fn group(&self, key: GroupKey, mut waves: Vec<&Thread>) -> HangGroup {
        let (activity, own_loop) = match key {
            GroupKey::Loop(index) => (self.loops[index].iteration.activity, Some(&self.loops[index])),
            GroupKey::Barrier(_) => (Some(Activity::Barrier), None),
            GroupKey::Elsewhere(activity, _) => (activity, None),
        };
        let traced = own_loop.map(|own| own.trace.wave);
        waves.sort_by_key(|wave| (Some(wave.id) != traced, wave.wave().and_then(|wave| wave.position), wave.id));
        let waiting = waves.iter().filter(|_| activity == Some(Activity::Barrier));
        HangGroup {
            activity,
            waits_for: waiting.flat_map(|wave| self.awaited_by(wave)).map(|wave| wave.id).unique().collect(),
            waves: waves.iter().map(|wave| wave.id).collect(),
            iteration: own_loop.map(|own| own.iteration.clone()),
            loop_place: own_loop.and_then(|own| own.place.clone()),
            loop_lines: own_loop.map(|own| own.lines.clone()).unwrap_or_default(),
        }
    }

    /// Where the wave was in each of the last samples, latest first.
    fn pcs(&self, wave: &Thread, samples: usize) -> impl Iterator<Item = Option<Address>> {
        self.samples.iter().rev().take(samples).map(|sample| sample.get(&wave.id).copied())
    }

    /// For each of the last two samples, whether the wave was in the code of this trace.
    fn was_within(&self, wave: &Thread, trace: &Trace) -> impl Iterator<Item = bool> {
        self.pcs(wave, 2).map(|pc| pc.is_some_and(|pc| trace.covers(pc)))
    }

    /// The tightest loop that held the wave in the last two samples. Traces with the same activity and line are one loop.
    fn loop_of(&self, wave: &Thread) -> Option<usize> {
        let holds = |candidate: &Loop| {
            let traced = self.target.threads.get(candidate.trace.wave);
            traced.is_some_and(|traced| traced.shares_dispatch_with(wave))
                && self.was_within(wave, candidate.trace).all(|within| within)
        };
        let fitting = self.loops.iter().filter(|candidate| holds(candidate));
        let best = fitting.min_by_key(|candidate| (candidate.trace.wave != wave.id, candidate.trace.code.len()))?;
        let is_same = |other: &Loop| other.iteration.activity == best.iteration.activity && other.place == best.place;
        let first_same = self.loops.iter().position(|other| is_same(other) && holds(other));
        first_same.filter(|_| best.iteration.activity != Some(Activity::Barrier))
    }

    /// The barrier at which the wave was in both of the last two samples.
    fn barrier_of(&self, wave: &Thread) -> Option<Address> {
        self.pcs(wave, 2).all_equal_value().ok()?.filter(|pc| self.barriers.contains(pc))
    }

    /// Whether the wave is new, or has entered or left a traced loop.
    fn has_moved_on(&self, wave: &Thread) -> bool {
        self.pcs(wave, 3).any(|pc| pc.is_none())
            || self.loops.iter().any(|known| !self.was_within(wave, known.trace).all_equal())
    }

    fn awaited_by(&self, wave: &Thread) -> impl Iterator<Item = &'a Thread> {
        wave.workgroup().and_then(|workgroup| self.not_at_barrier.get(&workgroup)).into_iter().flatten().copied()
    }
}

impl<'a> Loop<'a> {
    fn read(trace: &'a Trace) -> Self {
        let iteration = loop_analysis::read(trace);
        let places =
            || iteration.key_instructions.iter().filter_map(|pc| trace.code.get(pc)).flat_map(|code| &code.stack);
        let place = places().find(|&place| is_user_file(place)).or_else(|| places().next()).cloned();
        // A wait is named by its read, and a blocked instruction by itself.
        let is_named_by_header = iteration.poll.is_none() && !iteration.is_blocked;
        let repeated = iteration.repeated.iter().filter_map(|pc| trace.code.get(pc)).filter(|_| is_named_by_header);
        let lines = repeated.flat_map(|code| code.stack.iter().rev().enumerate()).filter(|(_, at)| is_user_file(at));
        // A caller's own loop is not this one, unless its code runs too.
        let depths =
            iteration.repeated.iter().filter_map(|pc| trace.code.get(pc)?.stack.iter().rev().rposition(is_user_file));
        let outermost = depths.min().unwrap_or(0);
        let lines = lines.filter(|&(depth, _)| depth >= outermost).sorted_by_key(|(depth, place)| (*depth, place.line));
        let lines = lines.map(|(_, place)| place.clone()).dedup().collect();
        Self { trace, iteration, place, lines }
    }
}
