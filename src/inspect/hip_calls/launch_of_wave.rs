//! Which of the host's launches a wave belongs to.
//!
//! The host runs ahead of the GPU, so it is seldom the latest. It is a launch of the wave's kernel and grid that no
//! wait has seen end. Among several on one stream, the wave's queue tells how many more were queued behind it.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Probe;
use crate::inspect::{known, known_if_asked};
use crate::protocol::*;
use crate::session::{Lookup, ProcessOrigin, Thread};

/// How many more calls are searched for a rival on another stream, once there are enough launches.
const MAX_CALLS_BEYOND: usize = 1024;

/// How many dispatches [`launches_on_gpu`] looks at.
const MAX_DISPATCHES: usize = 8;

/// A dispatch that has waves, by one of them.
pub struct WaveLaunch<'a> {
    pub wave: &'a Thread,
    /// From [`launches_of`], and never empty.
    pub candidates: Vec<&'a HipCall>,
}

/// The launches of a process's waves. That of a faulted wave comes first.
pub fn launches_on_gpu<'a>(lookup: &Lookup<'a>, inferior: InferiorId) -> Fact<Vec<WaveLaunch<'a>>> {
    lookup.threads_listed()?;
    let threads = &lookup.target.threads;
    let examples = threads.wave_groups().groups.iter().filter_map(|group| threads.get(*group.threads.first()?));
    let waves = examples.filter(|thread| thread.inferior == inferior).sorted_by_key(|thread| thread.fault.is_none());
    let waves = waves.filter(|thread| thread.is_wave()).unique_by(|wave| wave.wave().map(|id| id.dispatch));
    let launch = |wave| Ok(WaveLaunch { wave, candidates: launches_of(lookup, wave)? });
    // All are asked for before the first error returns.
    let launches: Vec<Fact<_>> = waves.take(MAX_DISPATCHES).map(launch).collect();
    launches.into_iter().filter_ok(|launch| !launch.candidates.is_empty()).collect()
}

/// The launches of which the wave's is one, newest first. Usually there is one; there is none if it is unknown.
pub fn launches_of<'a>(lookup: &Lookup<'a>, wave: &Thread) -> Fact<Vec<&'a HipCall>> {
    let Some(id) = wave.wave() else { return Ok(Vec::new()) };
    let probe = Probe::if_readable(lookup, wave.inferior)?.filter(|probe| probe.state.launch_count > 0);
    let Some(probe) = probe else { return Ok(Vec::new()) };
    let dispatch = known(lookup.devices())?.and_then(|devices| devices.dispatch(id.dispatch));
    let (kernel, behind) = (Kernel::of(lookup, wave, dispatch), queued_behind(&probe, wave, dispatch.is_some()));
    let (Some(kernel), behind) = (kernel?, behind?) else { return Ok(Vec::new()) };

    let mut is_kernel = FxHashMap::default();
    let mut is_alike = |launch: &KernelLaunch| {
        if dispatch.is_some_and(|dispatch| (dispatch.workgroups(), dispatch.workgroup) != (launch.grid, launch.block)) {
            return Ok(false);
        }
        let matches = || Ok(known(probe.kernel(launch))?.flatten().is_some_and(|name| kernel.is(name)));
        is_kernel.entry(launch.kernel).or_insert_with(matches).clone()
    };
    // One more, because a launch that is under way may not be in the queue yet.
    let enough = behind.as_ref().map_or(0, |behind| behind.alike) + 1;
    let (mut launches, mut waits, mut beyond) = (Vec::<&HipCall>::new(), Vec::<&HipCall>::new(), 0);
    for call in probe.calls() {
        let Some(call) = known(call)? else { break };
        let has_enough = launches.iter().skip_while(|call| call.result == HipResult::Pending).nth(enough - 1).is_some();
        beyond += usize::from(has_enough);
        if beyond > MAX_CALLS_BEYOND || has_enough && launches.iter().all(|launch| ends_device(call, launch)) {
            break;
        }
        let may_run = || {
            !call.is_captured
                && !matches!(call.result, HipResult::Failed { .. })
                && !waits.iter().any(|wait| wait.has_waited_for(call))
        };
        match &call.work {
            HipWork::WaitForDevice | HipWork::WaitForStream if may_run() && call.has_waited_for(call) => {
                waits.push(call)
            }
            HipWork::GraphLaunch { .. } if may_run() => launches.push(call),
            HipWork::Launch(launch) if may_run() && is_alike(launch)? => launches.push(call),
            _ => {}
        }
    }
    let mut launches = choose(launches, behind);
    let is_under_way = |call: &&HipCall| call.result == HipResult::Pending;
    if launches.len() > 1 && launches.iter().any(is_under_way) && launches_wait(lookup, wave.inferior)? {
        launches.retain(is_under_way);
    }
    Ok(launches)
}

/// Whether each launch of a process returns only when its kernel has ended.
pub fn launches_wait(lookup: &Lookup, inferior: InferiorId) -> Fact<bool> {
    let pid = lookup.target.inferior(inferior).and_then(|inferior| inferior.pid);
    let pid = pid.filter(|_| lookup.target.origin != ProcessOrigin::Core);
    Ok(known_if_asked(pid.map(|pid| lookup.get(LaunchesWait { pid })))? == Some(&true))
}

fn ends_device(call: &HipCall, launch: &HipCall) -> bool {
    call.work == HipWork::WaitForDevice && call.has_waited_for(launch)
}

/// Narrows the launches that may be running, newest first, by what the queue holds.
fn choose(launches: Vec<&HipCall>, behind: Option<Behind>) -> Vec<&HipCall> {
    // A graph can hold the kernel any number of times.
    let Some(behind) = behind.filter(|_| launches.iter().all(|call| call.kernel_launch().is_some())) else {
        return launches;
    };
    let under_way = launches.iter().take_while(|call| call.result == HipResult::Pending).count();
    let positions = match under_way {
        // Streams share queues in a way that only the runtime knows.
        _ if !launches.iter().map(|call| call.stream_key()).all_equal() => behind.alike..=usize::MAX,
        1 if behind.lacks_launch_under_way => behind.alike + 1..=behind.alike + 1,
        _ => behind.alike..=behind.alike + under_way,
    };
    launches.into_iter().enumerate().filter(|(index, _)| positions.contains(index)).map(|(_, call)| call).collect()
}

/// What was queued after the wave's own dispatch.
struct Behind {
    /// Dispatches of the same kernel and grid.
    alike: usize,
    /// Whether a launch of that kernel which has not returned is known not to be among them.
    lacks_launch_under_way: bool,
}

fn queued_behind(probe: &Probe, wave: &Thread, has_dispatch: bool) -> Fact<Option<Behind>> {
    let (lookup, inferior) = (probe.lookup, wave.inferior);
    let numbers = wave.wave().and_then(|id| id.queue.zip(id.dispatch)).filter(|_| has_dispatch);
    let place = numbers.map(|(queue, dispatch)| lookup.get(PlaceInQueue { inferior, queue, dispatch }));
    let Some(&place) = known_if_asked(place)? else { return Ok(None) };
    let packets = known(lookup.get(ReadPackets { thread: probe.thread, place }))?;
    let Some((own @ Packet::Dispatch(_), later)) = packets.and_then(|packets| packets.split_first()) else {
        return Ok(None);
    };
    let last = later.iter().rfind(|packet| **packet != Packet::Other);
    Ok(Some(Behind {
        alike: later.iter().filter(|packet| *packet == own).count(),
        lacks_launch_under_way: place.is_full() || last.is_some_and(|last| last != own),
    }))
}

enum Kernel<'a> {
    /// With its parameters.
    Symbol(&'a str),
    /// A debugger that lists no dispatches gives only the outermost frame's name.
    Function(&'a str),
}

impl<'a> Kernel<'a> {
    fn of(lookup: &Lookup<'a>, wave: &Thread, dispatch: Option<&Dispatch>) -> Fact<Option<Self>> {
        Ok(match dispatch {
            Some(dispatch) => known(lookup.get(SymbolAt { thread: wave.id, address: dispatch.kernel }))?
                .map(|symbol| Self::Symbol(symbol)),
            None => known(lookup.get(Backtrace { thread: wave.id }))?
                .and_then(|stack| stack.last())
                .map(|frame| Self::Function(frame.name())),
        })
    }

    fn is(&self, name: &str) -> bool {
        let plain = |name| without_parameters(name).trim_start_matches("void ");
        match *self {
            Self::Symbol(symbol) => symbol == name,
            Self::Function(function) => plain(function) == plain(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Newest first. A letter is a stream, and a capital is a launch that has not returned.
    fn check(streams: &str, alike: usize, lacks_launch_under_way: bool) -> Vec<u64> {
        let launch = |(index, stream): (usize, char)| HipCall {
            number: (streams.len() - index) as u64,
            function: 0,
            work: HipWork::Launch(KernelLaunch {
                launch: 1,
                kernel: None,
                grid: Dim3::default(),
                block: Dim3::default(),
                shared: 0,
            }),
            callers: Callers::default(),
            stream: stream.to_ascii_lowercase().into(),
            thread: 1,
            device: 0,
            result: if stream.is_uppercase() { HipResult::Pending } else { HipResult::Success },
            is_captured: false,
        };
        let launches: Vec<_> = streams.chars().enumerate().map(launch).collect();
        let chosen = choose(launches.iter().collect(), Some(Behind { alike, lacks_launch_under_way }));
        chosen.iter().map(|call| call.number).collect()
    }

    #[test]
    fn counts_back_from_the_newest_launch() {
        assert_eq!(check("aaaaa", 2, false), [3]);
        assert_eq!(check("Aaaaa", 2, true), [2]);
        assert_eq!(check("A", 0, false), [1]);
    }

    #[test]
    fn names_every_launch_that_it_cannot_rule_out() {
        assert_eq!(check("Aaaaa", 2, false), [3, 2]);
        assert_eq!(check("ababa", 2, false), [3, 2, 1]);
        assert_eq!(check("aa", 5, false), [0; 0]);
    }
}
