//! The HIP calls that failed before a fault or a hang. A failed allocation or copy is often its cause.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::words;
use crate::inspect::hip_calls::Probe;
use crate::protocol::*;
use crate::session::Lookup;

/// How many are listed, and among how many of the latest calls they are looked for.
const MAX_FAILURES: usize = 8;
const MAX_CALLS: usize = 1024;
/// `hipErrorNotReady` only answers a query.
const NOT_READY: HipErrorCode = HipErrorCode(600);

/// All failures of one call of the program with one error.
#[derive(Clone, Debug, Serialize)]
pub struct FailedCallReport {
    /// `hipMemcpy`.
    pub call: String,
    /// `hipErrorInvalidValue`.
    pub name: String,
    pub place: Option<CodePlace>,
    pub times: usize,
}

/// Oldest first. A launch whose error is unread is left out, since `hip_error` has it.
pub fn earlier(lookup: &Lookup, inferior: InferiorId) -> Vec<FailedCallReport> {
    let Ok(Some(probe)) = Probe::of(lookup, inferior) else { return Vec::new() };
    let failure = |call: &'_ HipCall| match call.result {
        HipResult::Failed { error, is_unread: false } if error != NOT_READY => {
            Some((call.function, error, call.callers.clone()))
        }
        _ => None,
    };
    // Triton, for one, asks for functions that it can do without.
    let is_question = |call: &HipCall| probe.function(call) == Ok("hipGetProcAddress");
    let calls = probe.calls().take(MAX_CALLS).flatten();
    let calls = calls.filter(|call| failure(call).is_some() && !is_question(call)).collect_vec();
    let mut firsts: Vec<(&HipCall, usize)> = Vec::new();
    for call in calls.into_iter().rev() {
        match firsts.iter_mut().find(|(first, _)| failure(first) == failure(call)) {
            Some((_, times)) => *times += 1,
            None => firsts.push((call, 1)),
        }
    }
    let report = |(call, times): (&HipCall, usize)| {
        let (function, place) = (probe.function(call), probe.place_of(call));
        Some(FailedCallReport {
            call: function.ok()?.into(),
            name: failure(call)?.1.to_string(),
            place: place.ok()?,
            times,
        })
    };
    firsts.into_iter().take(MAX_FAILURES).filter_map(report).collect()
}

/// `hipMemcpy failed with hipErrorInvalidValue in main at app.hip:12`.
impl fmt::Display for FailedCallReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let times = if self.times > 1 { format!(" {}", words::counted(self.times, "time")) } else { String::new() };
        let place = self.place.as_ref().map(|place| format!(" in {}", words::place(place))).unwrap_or_default();
        write!(formatter, "{} failed{times} with {}{place}", self.call, self.name)
    }
}
