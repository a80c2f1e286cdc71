//! The verdict on a hang: what each group of waves is doing, from the samples and traces in the journal.

mod story;
pub mod turn;

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub use story::{Story, story};
use turn::Turn;

use super::memo::Memo;
use super::own_code::{is_own, is_own_frame};
use crate::journal::{Sample, Sampling, Spot, Trace};
use crate::protocol::*;
use crate::session::{Lookup, Target, Thread};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Spinning,
    Stuck,
    Barrier,
    Progressing,
}

impl Activity {
    pub fn word(activity: Option<Self>) -> &'static str {
        match activity {
            Some(Self::Spinning) => "spinning",
            Some(Self::Stuck) => "stuck",
            Some(Self::Barrier) => "barrier",
            Some(Self::Progressing) => "progressing",
            None => "unknown",
        }
    }
}

pub struct Verdict {
    /// Smallest first.
    pub groups: Vec<Group>,
    pub samples: usize,
    /// How many waves that a sample saw were gone by the last.
    pub ended: usize,
    /// How many packets, such as kernels and copies, the queues took meanwhile.
    pub packets: u64,
}

pub struct Group {
    pub activity: Option<Activity>,
    /// In the order of their positions, but with the traced wave first.
    pub waves: Vec<ThreadId>,
    /// For a loop: what its traced wave did, and the line that names it.
    pub turn: Option<Turn>,
    loop_spot: Option<Spot>,
    /// For a barrier: the waves of the same workgroups that are not at one.
    pub waits_for: Vec<ThreadId>,
}

/// `None` unless the program stands where a sampling left it.
pub fn verdict(target: &Target) -> Option<Rc<Verdict>> {
    thread_local!(static VERDICTS: Memo<Sampling, (), Verdict> = const { Memo::new() });
    let sampling = target.sampling()?;
    Some(VERDICTS.with(|verdicts| verdicts.get(sampling, (), || Verdict::reach(target, sampling))))
}

/// Waves that share a key are one group.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Loop(usize),
    Barrier(Address),
    Elsewhere(Option<Activity>, Result<SourceLine, Address>),
}

impl Verdict {
    fn reach(target: &Target, sampling: &Sampling) -> Self {
        let samples: Vec<_> = sampling.samples.iter().map(by_thread).collect();
        let turns: Vec<_> = sampling.traces.iter().map(turn::read).collect();
        let spots: Vec<_> = sampling.traces.iter().zip(&turns).map(|(trace, turn)| name_loop(trace, turn)).collect();
        let waves = || target.threads.iter().filter(|thread| thread.is_wave());
        let places = |wave: &Thread| samples.iter().map(|sample| sample.get(&wave.id).copied()).collect::<Vec<_>>();

        // The tightest loop that held the wave in the last two samples. Traces that tell the same story are one loop.
        let loop_of = |wave: &Thread| {
            let places = places(wave);
            let holds = |trace: &Trace| {
                let is_kin = target.threads.get(trace.wave).is_some_and(|traced| is_same_dispatch(traced, wave));
                is_kin && places.iter().rev().take(2).all(|pc| pc.is_some_and(|pc| trace.covers(pc)))
            };
            let fitting = sampling.traces.iter().enumerate().filter(|(_, trace)| holds(trace));
            let (index, _) = fitting.min_by_key(|(_, trace)| (trace.wave != wave.id, trace.code.len()))?;
            let is_twin = |&other: &usize| {
                (turns[other].activity, &spots[other]) == (turns[index].activity, &spots[index])
                    && holds(&sampling.traces[other])
            };
            (0..=index).find(is_twin).filter(|&index| turns[index].activity != Some(Activity::Barrier))
        };
        let parked_at = |wave: &Thread| {
            places(wave).into_iter().rev().take(2).all_equal_value().ok()?.filter(|pc| sampling.barriers.contains(pc))
        };
        let mut absent = FxHashMap::<_, Vec<&Thread>>::default();
        for wave in waves().filter(|wave| parked_at(wave).is_none()) {
            absent.entry(workgroup(wave)).or_default().push(wave);
        }
        let absent_from = |wave: &Thread| workgroup(wave).and_then(|key| absent.get(&Some(key))).into_iter().flatten();

        let key_of = |wave: &Thread| {
            let own_loop = loop_of(wave);
            let is_held = || absent_from(wave).any(|other| loop_of(other) != own_loop);
            match (parked_at(wave), own_loop) {
                (Some(pc), own_loop) if own_loop.is_none() || is_held() => Key::Barrier(pc),
                (_, Some(index)) => Key::Loop(index),
                _ => {
                    let places = places(wave);
                    let has_left_a_trace = |trace: &Trace| {
                        !places.iter().rev().take(2).map(|pc| pc.is_some_and(|pc| trace.covers(pc))).all_equal()
                    };
                    let has_moved_on = places.iter().rev().take(3).any(Option::is_none)
                        || sampling.traces.iter().any(has_left_a_trace);
                    let place = wave.frame.as_ref().map(|frame| frame.source.clone().ok_or(frame.address));
                    Key::Elsewhere(has_moved_on.then_some(Activity::Progressing), place.unwrap_or(Err(Address(0))))
                }
            }
        };
        let members = waves().into_group_map_by(|wave| (wave.inferior, key_of(wave)));
        let group = |((_, key), mut waves): ((InferiorId, Key), Vec<&Thread>)| {
            let index = if let Key::Loop(index) = key { Some(index) } else { None };
            let traced = index.map(|index| sampling.traces[index].wave);
            waves.sort_by_key(|wave| (Some(wave.id) != traced, wave.wave().and_then(|wave| wave.position), wave.id));
            let waited_for = waves.iter().filter(|_| matches!(key, Key::Barrier(_))).flat_map(|wave| absent_from(wave));
            Group {
                activity: match key {
                    Key::Loop(index) => turns[index].activity,
                    Key::Barrier(_) => Some(Activity::Barrier),
                    Key::Elsewhere(activity, _) => activity,
                },
                waits_for: waited_for.map(|wave| wave.id).unique().collect(),
                waves: waves.iter().map(|wave| wave.id).collect(),
                turn: index.map(|index| turns[index].clone()),
                loop_spot: index.and_then(|index| spots[index].clone()),
            }
        };
        let groups = members.into_iter().map(group);
        let is_gone = |id: &&ThreadId| target.threads.get(**id).is_none();
        Self {
            groups: groups.sorted_by_key(|group| (group.waves.len(), group.activity, group.waves[0])).collect(),
            samples: samples.len(),
            packets: sampling
                .packets
                .last()
                .zip(sampling.packets.first())
                .map_or(0, |(last, first)| last.saturating_sub(*first)),
            ended: samples.iter().flat_map(FxHashMap::keys).filter(is_gone).unique().count(),
        }
    }

    /// The group most likely to blame: one that spins or is stuck, else one that others wait for.
    pub fn odd_group(&self) -> Option<&Group> {
        self.groups.iter().min_by_key(|group| match group.activity {
            Some(Activity::Spinning | Activity::Stuck) => 0,
            Some(Activity::Barrier) => 2,
            _ => 1,
        })
    }
}

impl Group {
    /// The line of the program's own code that names the group.
    pub fn spot(&self, lookup: &Lookup) -> Spot {
        self.loop_spot.clone().unwrap_or_else(|| {
            let stack = lookup.get(Backtrace { thread: self.waves[0] }).map_or(&[][..], |stack| stack);
            let innermost = || lookup.frame(self.waves[0], 0).map(Spot::from).unwrap_or_default();
            let spot = stack.iter().find(|frame| is_own_frame(frame)).map_or_else(innermost, Spot::from);
            self.barrier_line(lookup).map_or(spot.clone(), |line| Spot { line: Some(line), ..spot })
        })
    }

    /// Hardware leaves the PC after the barrier, which can be on the next line.
    fn barrier_line(&self, lookup: &Lookup) -> Option<u32> {
        let frame = lookup.frame(self.waves[0], 0).ok().filter(|_| self.activity == Some(Activity::Barrier))?;
        let listing = lookup.listing(self.waves[0], frame.address).ok()?;
        let before = &listing.instructions[listing.index_of(frame.address)?.checked_sub(1)?];
        let (source, here) = before.source.as_ref().zip(frame.source.as_ref())?;
        (crate::isa::is_barrier(&before.text) && source.file == here.file && is_own_frame(frame)).then_some(source.line)
    }
}

pub fn is_same_dispatch(one: &Thread, other: &Thread) -> bool {
    let key = |thread: &Thread| (thread.inferior, thread.wave().map(|wave| wave.dispatch));
    key(one) == key(other)
}

pub fn workgroup(wave: &Thread) -> Option<(u32, Option<Dim3>, Dim3)> {
    wave.wave()?.workgroup_key()
}

pub fn by_thread(sample: &Sample) -> FxHashMap<ThreadId, Address> {
    sample.iter().flat_map(|(&pc, threads)| threads.iter().map(move |&thread| (thread, pc))).collect()
}

fn name_loop(trace: &Trace, turn: &Turn) -> Option<Spot> {
    let spots = || turn.landmarks.iter().filter_map(|pc| trace.code.get(pc)).flat_map(|code| &code.stack);
    spots().find(|&spot| is_own(&spot.into())).or_else(|| spots().next()).cloned()
}
