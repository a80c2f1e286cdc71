//! Which launch a wave belongs to, and the launches that failed without the program noticing.

use itertools::Itertools;

use super::host_call::python_thread;
use crate::inspect::hip_calls::{Probe, launches_of, launches_wait};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// With more different lists of callers than this, the candidates' lines are not looked up.
const MAX_CALL_SITES: usize = 4;
/// The most work-items that a workgroup of an AMD GPU can have.
pub const MAX_WORKGROUP: u64 = 1024;

pub struct LaunchVerdict {
    /// The oldest launch that the wave may belong to.
    pub launch: NamedLaunch,
    /// The numbers of all that it may belong to, in order. There is one if the launch is known.
    pub numbers: Vec<u64>,
    /// The different lines that made them. It is empty unless all are known.
    pub places: Vec<CodePlace>,
    /// The launch is known and has not returned, so the host's stack is the one that made it.
    pub is_under_way: bool,
    /// Python made it, and only a run in which launches wait can tell from which line.
    pub lacks_python_line: bool,
}

/// Why a launch was refused, where its own numbers show it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LaunchMistake {
    WorkgroupTooLarge,
    EmptyGrid,
    EmptyWorkgroup,
}

pub fn launch_of(lookup: &Lookup, wave: &Thread) -> Fact<Option<LaunchVerdict>> {
    let (candidates, probe) = (launches_of(lookup, wave)?, Probe::if_readable(lookup, wave.inferior)?);
    let (Some(oldest), Some(probe)) = (candidates.last(), probe) else { return Ok(None) };
    // All calls from Python have the same callers.
    let python = python_thread(lookup, wave.inferior)?.is_some();
    let site = |call: &&&HipCall| (call.callers.clone(), python && call.result == HipResult::Pending);
    let is_under_way = candidates.len() == 1 && oldest.result == HipResult::Pending;
    let sites: Vec<_> = candidates.iter().rev().unique_by(site).take(MAX_CALL_SITES + 1).collect();
    let sites = if sites.len() > MAX_CALL_SITES { &[] } else { &sites[..] };
    let places: Option<Vec<_>> = sites.iter().map(|call| probe.place_of(call)).try_collect()?;
    Ok(Some(LaunchVerdict {
        launch: probe.named(oldest)?,
        numbers: candidates.iter().rev().filter_map(|call| call.launch_number()).collect(),
        places: places.unwrap_or_default().into_iter().unique().collect(),
        is_under_way,
        lacks_python_line: python && !is_under_way && !launches_wait(lookup, wave.inferior)?,
    }))
}

/// The `<<<>>>` launches that failed and whose error a process has not read, oldest first.
///
/// At an ordinary stop the program may be about to read it, so there are none. `is_final` says that it will not run on.
pub fn unread_failures(lookup: &Lookup, inferior: InferiorId, is_final: bool) -> Fact<Vec<NamedLaunch>> {
    let target = lookup.target;
    if let Some(inferior) = target.inferior(inferior).filter(|inferior| !inferior.unread_failures.is_empty()) {
        return Ok(inferior.unread_failures.clone());
    }
    let is_ending = target.stop.as_ref().is_some_and(|stop| stop.reason == StopReason::UnreadLaunchError);
    if !is_ending && !is_final {
        return Ok(Vec::new());
    }
    let Some(probe) = Probe::if_readable(lookup, inferior)? else { return Ok(Vec::new()) };
    probe.state.unread.iter().map(|call| probe.named(call)).collect()
}

pub fn mistake(launch: &NamedLaunch) -> Option<LaunchMistake> {
    let (grid, block) = launch.grid.zip(launch.block)?;
    match (grid.volume(), block.volume()) {
        (0, _) => Some(LaunchMistake::EmptyGrid),
        (_, 0) => Some(LaunchMistake::EmptyWorkgroup),
        (_, size) if size > MAX_WORKGROUP => Some(LaunchMistake::WorkgroupTooLarge),
        _ => None,
    }
}
