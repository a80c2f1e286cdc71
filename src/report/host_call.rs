//! Where the host is, and a failed HIP call, in the report.

use serde::{Deserialize, Serialize};

use super::launches::{self, LaunchReport};
use super::{Explanation, Topic, words};
use crate::diagnosis::host_call::{self, HostCall, is_waiting};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// The report's `host`: where the first host thread is when nothing has faulted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostReport {
    /// `MPI_Allreduce`. It is `None` when the thread is in the program's own code.
    pub call: Option<String>,
    pub place: Option<CodePlace>,
    /// How many host threads the process has.
    pub threads: usize,
}

/// The report's `host_call`: the HIP call that a host thread is in when a wave faults.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostCallReport {
    pub thread: ThreadId,
    /// `hipDeviceSynchronize`.
    pub call: Option<String>,
    pub place: Option<CodePlace>,
    /// `The host waits in hipDeviceSynchronize, called from main at stencil.hip:40.`
    pub sentence: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct HipErrorReport {
    /// `hipErrorOutOfMemory`.
    pub name: String,
    pub call: Option<String>,
    pub place: Option<CodePlace>,
    /// Set for a `<<<>>>` launch whose error the program never read.
    pub launch: Option<LaunchReport>,
    #[serde(flatten)]
    pub text: Explanation,
}

pub fn host_report(lookup: &Lookup) -> Option<HostReport> {
    let HostCall { call, place, .. } = host_call::main_thread_call(lookup)?;
    let threads = lookup.target.threads.of(lookup.target.focus.inferior).filter(|thread| thread.is_host()).count();
    Some(HostReport { call, place, threads })
}

pub fn host_call_report(lookup: &Lookup, wave: &Thread) -> Fact<Option<HostCallReport>> {
    let Some(host) = host_call::hip_call(lookup, wave.inferior)? else { return Ok(None) };
    // Without the probe, the source may still show it.
    let is_known = launches::of_wave(lookup, wave)?.is_some();
    let launch = if is_known { None } else { host_call::launch_line(lookup, wave, &host)? };
    let launch = launch.map(|line| format!(" The launch is likely the one on line {line}.")).unwrap_or_default();
    let sentence = sentence(&host.call, &host.place) + &launch;
    Ok(Some(HostCallReport { thread: host.thread, call: host.call, place: host.place, sentence }))
}

pub fn hip_error_report(lookup: &Lookup) -> Fact<Option<HipErrorReport>> {
    let Some(error) = host_call::hip_error(lookup)? else {
        let target = lookup.target;
        let is_final = target.has_fault() || target.sampling().is_some();
        return Ok(launches::unread_error(lookup, target.focus.inferior, is_final)?.map(|(launch, text)| {
            HipErrorReport {
                name: launch.error.map(|error| error.to_string()).unwrap_or_default(),
                launch: Some(LaunchReport::of(&launch)),
                call: Some(launch.call),
                place: launch.place,
                text,
            }
        }));
    };
    let (call, place) = error.call.map_or((None, None), |host| (host.call, host.place));
    let at = place.as_ref().map(|place| format!(" in {}", words::place(place))).unwrap_or_default();
    let subject = call.as_deref().unwrap_or("A HIP call");
    let headline = format!("{subject} failed with {} ({}){at}", error.name, error.description);
    let what = Topic::What.sentence("The call has not returned the error yet, and the program may handle it.");
    let text = Explanation { headline, sentences: vec![what], next: Vec::new() };
    Ok(Some(HipErrorReport { name: error.name, call, place, launch: None, text }))
}

impl HostReport {
    pub fn predicate(&self, is_plural: bool) -> String {
        predicate(&self.call, &self.place, is_plural)
    }

    /// `app.c:12`.
    pub fn line(&self) -> Option<String> {
        words::line(self.place.as_ref()?)
    }
}

/// `waits in MPI_Allreduce`, or `runs in solve`, said of one host or of several.
pub(super) fn predicate(call: &Option<String>, place: &Option<CodePlace>, is_plural: bool) -> String {
    let function = place.as_ref().and_then(|place| place.function.as_deref());
    let (one, many, name) = match call.as_deref() {
        Some(call) if is_waiting(call) => ("waits", "wait", call),
        Some(call) => ("is", "are", call),
        None => ("runs", "run", function.unwrap_or("an unknown function")),
    };
    format!("{} in {name}", if is_plural { many } else { one })
}

/// `The host waits in hipDeviceSynchronize, called from main at stencil.hip:40.`
pub(super) fn sentence(call: &Option<String>, place: &Option<CodePlace>) -> String {
    let from = match call {
        Some(_) => place.as_ref().map(|place| format!(", called from {}", words::place(place))),
        None => place.as_ref().and_then(words::line).map(|line| format!(" at {line}")),
    };
    format!("The host {}{}.", predicate(call, place, false), from.unwrap_or_default())
}
