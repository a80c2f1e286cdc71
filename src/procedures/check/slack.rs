//! Works out what can be said of a write that the probe has found in a guarded buffer's slack.

use std::sync::LazyLock;

use anyhow::{Context as _, Result};
use itertools::Itertools;
use regex::Regex;

use super::checking::Checking;
use crate::inspect::hip_calls::{self, Probe};
use crate::inspect::known;
use crate::journal::{Defect, Finding, HostCall, SlackWritten};
use crate::protocol::*;
use crate::session::Lookup;

const MAX_CALLS: usize = 4096;
const MAX_SUSPECTS: usize = 8;

/// `bytes` are the first and the last that changed, from `start`. They were whole after call `whole_at`.
pub async fn finding(
    checking: &Checking<'_>,
    thread: ThreadId,
    start: u64,
    bytes: [i64; 2],
    whole_at: u64,
) -> Result<Finding> {
    let kind = checking.settings.guarding().context("the probe guards buffers unasked")?;
    let written = |lookup: &Lookup, probe: &Probe| {
        let host = lookup.thread(thread)?;
        let allocation = hip_calls::allocations(lookup, host)?.and_then(|all| all.at(start));
        let allocation = allocation.ok_or(Unavailable::because("the buffer is not in the probe's table"))?;
        let place = probe.place(&allocation.made_by)?;
        let calls = calls_since(probe, start, whole_at)?;
        let address = start.wrapping_add_signed(bytes[0]);
        let reaches = |call: &&&HipCall| match call.work {
            HipWork::Copy { to, size, .. } | HipWork::Fill { to, size } => address.wrapping_sub(to) < size,
            _ => false,
        };
        let launches = calls.iter().filter(|call| call.launch_number().is_some()).collect_vec();
        let suspects = launches.iter().unique_by(|call| call.kernel_launch().map(|launch| launch.kernel));
        Ok(SlackWritten {
            name: place.as_ref().map(|place| allocated_name(lookup, place)).transpose()?.flatten(),
            start,
            size: allocation.size,
            allocated_by: HostCall { function: allocation.call.clone(), place },
            bytes,
            transfer: calls.iter().find(reaches).map(|call| host_call(probe, call)).transpose()?,
            suspects: suspects.take(MAX_SUSPECTS).map(|call| probe.named(call)).try_collect()?,
            launches: launches.len() as u64,
        })
    };
    let written = checking.with_probe(thread, written).await?;
    let launch = written.suspects.first().filter(|_| written.launches == 1 && written.transfer.is_none()).cloned();
    Ok(Finding { kind, thread, site: None, is_exact: false, launch, defect: Defect::SlackWritten(written) })
}

pub fn host_call(probe: &Probe, call: &HipCall) -> Fact<HostCall> {
    let (function, place) = (probe.function(call), probe.place_of(call));
    Ok(HostCall { function: function?.into(), place: place? })
}

/// The calls, newest first, whose work may have been done after the slack was last seen whole.
fn calls_since<'a>(probe: &Probe<'_, 'a>, start: u64, whole_at: u64) -> Fact<Vec<&'a HipCall>> {
    let (mut calls, mut waits) = (Vec::new(), Vec::<&HipCall>::new());
    for call in probe.calls().take(MAX_CALLS) {
        let Some(call) = known(call)? else { break };
        let is_earlier = call.number <= whole_at;
        if matches!(call.work, HipWork::Allocate { start: made, .. } if made == start) {
            break;
        }
        let is_copy = matches!(call.work, HipWork::Copy { .. });
        let is_blocking_copy = is_copy && !probe.function(call)?.contains("Async");
        if is_earlier && (call.has_waited_for(call) || is_blocking_copy) {
            waits.push(call);
        }
        let has_waited = |wait: &&HipCall| match wait.work {
            HipWork::Copy { .. } => wait.stream_key() == call.stream_key(),
            _ => wait.has_waited_for(call),
        };
        if !call.is_captured && !matches!(call.result, HipResult::Failed { .. }) && !waits.iter().any(has_waited) {
            calls.push(call);
        }
    }
    Ok(calls)
}

/// `out`, from `hipMalloc(&out, bytes)`, if the line allocates nothing else.
fn allocated_name(lookup: &Lookup, place: &CodePlace) -> Fact<Option<String>> {
    static ALLOCATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"Malloc\w*\s*\([^&,]*&\s*([\w.]+(?:->[\w.]+)*)[\s)]*,").expect("it is valid"));
    let Some((file, line)) = place.file.as_ref().zip(place.line) else { return Ok(None) };
    let text = known(lookup.source(&OsText::new(file)))?.and_then(|source| source.line(line)).unwrap_or_default();
    Ok(ALLOCATION.captures_iter(text).exactly_one().ok().map(|found| found[1].to_owned()))
}
