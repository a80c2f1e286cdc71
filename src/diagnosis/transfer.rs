//! Which of the host's copies and fills was under way when the GPU faulted, by the probe's calls.

use itertools::Itertools;

use crate::inspect::hip_calls::Probe;
use crate::inspect::known;
use crate::protocol::*;

pub const PAGE: u64 = 4096;
/// How many of the latest calls are searched.
const MAX_CALLS: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    /// `hipMemcpyAsync`.
    pub call: String,
    pub place: Option<CodePlace>,
    pub bytes: u64,
    /// The side that holds the bad address, if that address is known.
    pub side: Option<TransferSide>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransferSide {
    Source,
    Destination,
}

/// The launches, copies and fills that may not have ended, newest first.
pub fn unfinished<'a>(probe: &Probe<'_, 'a>) -> Fact<Vec<&'a HipCall>> {
    let (mut work, mut waits) = (Vec::new(), Vec::<&HipCall>::new());
    for call in probe.calls().take(MAX_CALLS) {
        let Some(call) = known(call)? else { break };
        let has_ended = call.is_captured
            || matches!(call.result, HipResult::Failed { .. })
            || waits.iter().any(|wait| wait.has_waited_for(call));
        match call.work {
            _ if has_ended => {}
            HipWork::WaitForDevice | HipWork::WaitForStream => waits.push(call),
            // A plain copy has ended when it returns, unless it stays on the device. A fill may not have.
            HipWork::Copy { direction, .. } => {
                let is_async = known(probe.function(call))?.is_some_and(|name| name.contains("Async"));
                let may_run = is_async || direction == Some(CopyDirection::OnDevice);
                work.extend((may_run || call.result == HipResult::Pending).then_some(call));
            }
            HipWork::Fill { .. } | HipWork::Launch(_) | HipWork::GraphLaunch { .. } => work.push(call),
            _ => {}
        }
    }
    Ok(work)
}

/// The oldest of these calls that copies or fills the page of `address`.
pub fn at(probe: &Probe, calls: &[&HipCall], address: u64) -> Fact<Option<Transfer>> {
    let holds =
        |start: u64, size: u64| start != 0 && (start / PAGE * PAGE..start.saturating_add(size)).contains(&address);
    let side = |call: &HipCall| match call.work {
        HipWork::Copy { to, size, .. } | HipWork::Fill { to, size } if holds(to, size) => {
            Some(TransferSide::Destination)
        }
        HipWork::Copy { from, size, .. } if holds(from, size) => Some(TransferSide::Source),
        _ => None,
    };
    calls.iter().rev().find(|call| side(call).is_some()).map(|call| named(probe, call, side(call))).transpose()
}

/// The copy or fill among these calls, if there is just one.
pub fn only(probe: &Probe, calls: &[&HipCall]) -> Fact<Option<Transfer>> {
    let transfers = calls.iter().filter(|call| call.launch_number().is_none());
    transfers.exactly_one().ok().map(|call| named(probe, call, None)).transpose()
}

fn named(probe: &Probe, call: &HipCall, side: Option<TransferSide>) -> Fact<Transfer> {
    let (function, place) = (known(probe.function(call)), probe.place_of(call));
    let bytes = if let HipWork::Copy { size, .. } | HipWork::Fill { size, .. } = call.work { size } else { 0 };
    Ok(Transfer { call: function?.unwrap_or("HIP").into(), place: place?, bytes, side })
}
