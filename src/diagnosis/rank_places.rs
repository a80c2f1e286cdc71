//! Where a rank is, in terms that are equal for all ranks that are at the same place.

use itertools::Itertools;

use super::fault::{candidates, fault_groups};
use super::hang::{self, Activity};
use super::host_call::main_thread_call;
use crate::inspect::known;
use crate::protocol::*;
use crate::session::{ExitStatus, Lookup, RankState};

/// Of a rank that is only counted, the waves at this many pcs are placed, the most crowded first.
const MAX_COUNTED_PLACES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RankPlace {
    /// Waves that have faulted, at the line of the faulting instruction.
    Fault(CodePlace),
    /// With what they were doing, if they were sampled.
    Waves(CodePlace, Option<Activity>),
    /// A host thread's signal.
    Crash(String, CodePlace),
    /// The library call that the host is in, and the program's own line.
    Host(Option<String>, Option<CodePlace>),
    /// No more is known yet.
    Stopped,
    Running,
    Starting,
    Ended(ExitStatus),
    Lost,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RankAtPlace {
    pub place: RankPlace,
    pub waves: usize,
    /// A thread that is there.
    pub thread: Option<ThreadId>,
}

/// There is always at least one.
pub fn rank_places(lookup: &Lookup) -> Vec<RankAtPlace> {
    let whole = |place| vec![RankAtPlace { place, waves: 0, thread: None }];
    match (lookup.target.rank_state(), lookup.target.ending()) {
        (_, Some(ending)) => whole(RankPlace::Ended(ending.clone())),
        (RankState::Lost, _) => whole(RankPlace::Lost),
        (RankState::Running, _) => whole(RankPlace::Running),
        (RankState::Starting, _) => whole(RankPlace::Starting),
        _ => stopped_places(lookup).ok().filter(|places| !places.is_empty()).unwrap_or(whole(RankPlace::Stopped)),
    }
}

fn stopped_places(lookup: &Lookup) -> Fact<Vec<RankAtPlace>> {
    let target = lookup.target;
    let is_listed = target.threads.unlisted() == 0;
    let lists =
        is_listed || target.rank_state() == RankState::Faulted || lookup.session.is_worth_listing(lookup.debugger);
    let counts = if lists && (is_listed || lookup.is_live()) { None } else { known(lookup.get(CountWaves))? };
    let mut places = match counts {
        Some(counts) => counted_waves(lookup, counts)?,
        None => listed_waves(lookup)?,
    };
    let stop = target.stop.as_ref().filter(|stop| !matches!(&stop.reason, StopReason::Signal(it) if it.is_interrupt()));
    let stopped_host = stop.filter(|stop| stop.reason != StopReason::Attached).and_then(|stop| stop.thread);
    match stopped_host.and_then(|id| target.threads.get(id)).filter(|thread| thread.is_host()) {
        Some(host) => {
            let stack = known(lookup.get(Backtrace { thread: host.id }))?;
            let frame = stack.and_then(|stack| stack.get(library_frames(stack))).or(host.frame.as_deref());
            let line = frame.map(CodePlace::from);
            let place = match &host.fault {
                Some(fault) => RankPlace::Crash(fault.signal.name.clone(), line.unwrap_or_default()),
                None => RankPlace::Host(None, line),
            };
            places.push(RankAtPlace { place, waves: 0, thread: Some(host.id) });
        }
        None if places.is_empty() => places.extend(main_thread(lookup)?),
        None => {}
    }
    Ok(merged(places))
}

fn listed_waves(lookup: &Lookup) -> Fact<Vec<RankAtPlace>> {
    lookup.threads_listed()?;
    let at = |place, waves, thread| RankAtPlace { place, waves, thread: Some(thread) };
    if let Some(sampled) = hang::groups(lookup.target) {
        let groups = sampled.groups.iter();
        return Ok(groups
            .map(|group| {
                at(RankPlace::Waves(group.user_line(lookup), group.activity), group.waves.len(), group.waves[0])
            })
            .collect());
    }
    let (wave_groups, mut places) = (lookup.target.threads.wave_groups(), Vec::new());
    if wave_groups.has_fault {
        known(lookup.fault_flags_read())?;
        for group in fault_groups(lookup).iter() {
            let wave = lookup.thread(group.example)?;
            let mut place =
                wave_groups.groups.iter().find(|it| it.threads.contains(&wave.id)).map(|it| (*it.frame).clone());
            let line = known(candidates(lookup, wave))?.and_then(|found| found.instructions.first()?.source.clone());
            // The pc can be past the faulting line. A line in a header says less than the program's own.
            if let Some(frame) = place
                .as_mut()
                .filter(|frame| frame.source.as_ref().map(|it| &it.file) == line.as_ref().map(|it| &it.file))
            {
                frame.source = line;
            }
            places.push(at(
                RankPlace::Fault(place.as_ref().map(CodePlace::from).unwrap_or_default()),
                group.waves,
                wave.id,
            ));
        }
    }
    let sound = wave_groups.groups.iter().filter(|group| !group.faulted);
    places.extend(
        sound.map(|group| at(RankPlace::Waves((&*group.frame).into(), None), group.threads.len(), group.threads[0])),
    );
    Ok(places)
}

fn counted_waves(lookup: &Lookup, counts: &[WaveCount]) -> Fact<Vec<RankAtPlace>> {
    let crowded = counts.iter().sorted_by_key(|count| std::cmp::Reverse(count.waves));
    let place = |(index, &WaveCount { waves, example }): (usize, &WaveCount)| {
        let stack = if index < MAX_COUNTED_PLACES { known(lookup.get(Backtrace { thread: example }))? } else { None };
        let frame = stack.and_then(|stack| {
            // Waves at one pc share the calls that are inlined there, but not their callers.
            let (innermost, own) = (stack.first()?, &stack[library_frames(stack)]);
            Some(if own.address == innermost.address || waves == 1 { own } else { innermost })
        });
        let place = RankPlace::Waves(frame.map(CodePlace::from).unwrap_or_default(), None);
        Ok(RankAtPlace { place, waves, thread: Some(example) })
    };
    // All the backtraces are asked for before the first that is lacking ends this.
    crowded.enumerate().map(place).collect_vec().into_iter().collect()
}

fn main_thread(lookup: &Lookup) -> Fact<Option<RankAtPlace>> {
    // Its backtrace shows that it is a host thread, if no list has.
    if let Some(first) = lookup.target.threads.iter().next() {
        lookup.get(Backtrace { thread: first.id })?;
    }
    Ok(main_thread_call(lookup).map(|host| RankAtPlace {
        place: RankPlace::Host(host.call, host.place),
        waves: 0,
        thread: Some(host.thread),
    }))
}

/// Several GPUs, dispatches and pcs can share a line.
fn merged(places: Vec<RankAtPlace>) -> Vec<RankAtPlace> {
    let mut merged = Vec::<RankAtPlace>::new();
    for at in places {
        match merged.iter_mut().find(|known| known.place == at.place) {
            Some(known) => known.waves += at.waves,
            None => merged.push(at),
        }
    }
    merged
}
