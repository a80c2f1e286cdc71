//! Turns verdicts into sentences, pages, JSON and JUnit. No other module words a verdict.
//!
//! This file has the report that `:report` and `triage --json` share. Its names are a contract; unknown is `null`.

mod advice;
pub mod check;
pub mod doctor;
mod explanation;
mod failed_calls;
pub mod fault;
mod gpu_error;
mod groups;
pub mod hang;
pub mod host_call;
pub mod host_crash;
pub mod job;
pub mod junit;
pub mod launches;
pub mod merge;
pub mod page;
mod process;
pub mod python_stack;
pub mod rank_places;
pub mod search;
pub mod selftest;
pub mod stress;
pub mod triage;
pub mod words;

use serde::{Deserialize, Serialize};

use crate::diagnosis;
use crate::inspect::hip_calls::Probe;
use crate::journal::DebuggerId;
use crate::journal::Unseen;
use crate::protocol::*;
use crate::session::{ExitStatus, Lookup, Target, Thread};
pub use explanation::{Explanation, Label, Sentence, Topic, by_topic};
use failed_calls::FailedCallReport;
use fault::FaultReport;
use groups::GroupReport;
use hang::HangReport;
use host_call::{HipErrorReport, HostCallReport, HostReport};
use host_crash::CrashReport;
use launches::LaunchReport;
use search::{Found, SearchReport};

/// The version of the JSON reports.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub format: u32,
    pub outcome: Outcome,
    /// `SIGSEGV`: the first faulted wave's, else the host thread's, else the one that ended the process.
    pub signal: Option<String>,
    pub exit_code: Option<i32>,
    /// Whether it is in effect, not whether it was asked for.
    pub precise_memory: Option<bool>,
    /// `on` or `off`.
    pub xnack: Option<&'static str>,
    /// All the waves on the GPU.
    pub waves: usize,
    /// One for each instruction at which waves faulted. The one that GDB reported comes first.
    pub faults: Vec<FaultReport>,
    pub groups: Vec<GroupReport>,
    /// A host thread's signal, explained. Set when the outcome is `signal` and the process still exists.
    pub crash: Option<CrashReport>,
    /// The program's call into HIP that a host thread is in, at a fault.
    pub host_call: Option<HostCallReport>,
    /// The failed HIP call that the program is stopped at, if it was told to stop on those. Otherwise a `<<<>>>`
    /// launch that failed, and whose error the program never read.
    pub hip_error: Option<HipErrorReport>,
    /// At a fault, a crash or a hang: the other HIP calls that failed before it, oldest first.
    pub failed_calls: Vec<FailedCallReport>,
    /// Of the thread that waits: the program's own frames and then those of libraries, each innermost first.
    pub python_stack: Vec<python_stack::PythonFrameReport>,
    /// The latest launches, newest first.
    pub launches: Vec<LaunchReport>,
    /// A hang, in words.
    pub hang: Option<HangReport>,
    /// Where the first host thread is, at a hang or a plain stop.
    pub host: Option<HostReport>,
    /// The hits of `:find`, and how far it got, until something runs or is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<Vec<Found>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<SearchReport>,
    /// What each kind of `--check` has covered.
    pub checks: Vec<check::CheckReport>,
    /// What this run could not observe, a sentence each.
    pub unseen: Vec<String>,
    /// In a job, every process that used a GPU. The fields above, but for `faults` and `unseen`, are of the odd one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<process::ProcessReport>,
    /// The odd one, which those fields describe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<process::ProcessReport>,
    /// The same processes, merged where they are alike. The odd ones come first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<job::Finding>,
    /// The debugger of the process that is described.
    #[serde(skip)]
    pub debugger: DebuggerId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// A wave's signal.
    Fault,
    /// A host thread's.
    Signal,
    Hang,
    Stopped,
    Running,
    Exited,
}

/// As complete as the facts allow. Call it again while the lookup has wants.
pub fn report(lookup: &Lookup) -> Report {
    let target = lookup.target;
    lookup.threads_listed().ok();
    let first_wave = diagnosis::fault::fault_groups(lookup).first().and_then(|group| target.threads.get(group.example));
    let faulted = first_wave.or_else(|| target.threads.iter().find(|thread| thread.fault.is_some()));
    let ending = target.inferior(target.focus.inferior).and_then(|inferior| inferior.ending.as_ref());
    let (outcome, signal) = outcome(target, faulted, ending);
    let wave = faulted.filter(|thread| thread.is_wave());
    let inferior = wave.map_or(target.focus.inferior, |wave| wave.inferior);
    let (found, search) = search::report(target);
    let python_stack = python_stack::report(lookup, inferior);
    Report {
        format: FORMAT,
        processes: Vec::new(),
        process: None,
        findings: Vec::new(),
        debugger: lookup.debugger,
        outcome,
        signal: signal.map(|signal| signal.name.clone()),
        exit_code: if let Some(&ExitStatus::Exited(code)) = ending { Some(code) } else { None },
        precise_memory: (target.capabilities().gpu && target.has_process())
            .then(|| lookup.get(PreciseMemory { inferior }).ok())
            .flatten()
            .map(|precision| precision.in_effect),
        xnack: wave.and_then(|wave| diagnosis::xnack(lookup, wave).ok().flatten()).map(words::on_or_off),
        waves: target.threads.wave_groups().waves,
        faults: fault::fault_reports(lookup),
        groups: groups::groups(lookup),
        found,
        search,
        checks: check::check_reports(lookup),
        unseen: unseen(lookup, inferior, python_stack.clone().err()),
        python_stack: python_stack.unwrap_or_default(),
        hang: hang::hang_report(lookup),
        host: matches!(outcome, Outcome::Hang | Outcome::Stopped).then(|| host_call::host_report(lookup)).flatten(),
        crash: faulted
            .filter(|thread| !thread.is_wave() && target.finding().is_none())
            .and_then(|thread| host_crash::crash_report(lookup, thread).ok()),
        failed_calls: match outcome {
            Outcome::Fault | Outcome::Signal | Outcome::Hang => failed_calls::earlier(lookup, inferior),
            _ => Vec::new(),
        },
        host_call: wave
            .filter(|_| target.finding().is_none())
            .and_then(|wave| host_call::host_call_report(lookup, wave).ok().flatten()),
        launches: launches::latest(lookup, inferior),
        hip_error: host_call::hip_error_report(lookup).ok().flatten(),
    }
}

fn unseen(lookup: &Lookup, inferior: InferiorId, more: Option<Unseen>) -> Vec<String> {
    let missed = Probe::of(lookup, inferior).ok().flatten().map(|probe| probe.state.allocations_missed);
    let missed = missed.filter(|&count| count > 0).map(Unseen::AllocationsMissed);
    lookup.target.unseen().into_iter().chain(missed).chain(more).map(|unseen| unseen.to_string()).collect()
}

fn outcome<'a>(
    target: &Target,
    faulted: Option<&'a Thread>,
    ending: Option<&'a ExitStatus>,
) -> (Outcome, Option<&'a Signal>) {
    let signal = faulted.and_then(|thread| thread.fault.as_ref()).map(|fault| &fault.signal);
    match (faulted, ending) {
        _ if target.finding().is_some() => (Outcome::Fault, None),
        (Some(thread), _) if thread.is_wave() => (Outcome::Fault, signal),
        (Some(_), _) => (Outcome::Signal, signal),
        _ if target.sampling().is_some() => (Outcome::Hang, None),
        _ if target.is_running() => (Outcome::Running, None),
        (_, Some(ExitStatus::Terminated(signal))) => (Outcome::Signal, Some(signal)),
        (_, Some(_)) => (Outcome::Exited, None),
        (_, None) => (Outcome::Stopped, None),
    }
}
