//! Finds bugs that do not fault. The probe stops the program whenever a check needs the debugger.
//!
//! Each debugger has one task, [`serve`], that takes those stops, in a session and in triage alike. While it works,
//! stops are hidden and the program counts as running. It then lets the program go on, or leaves it at a finding.

mod bad_value;
mod checking;
mod first_launch;
mod go_on;
mod kernel_entry;
mod lds;
mod set_up;
mod slack;
mod stepper;

use std::sync::Arc;

use anyhow::{Context as _, Result};

pub use set_up::{environment, for_second_run, run_again, start};

use super::execution::interrupt::stop_all;
use crate::gdb::Debugger;
use crate::journal::{CheckStep, CheckWork, Finding, MessageKind, Note, Unseen};
use crate::protocol::*;
use crate::session::Target;
use checking::Checking;

/// What the checks remember of one process.
#[derive(Default)]
struct Process {
    pid: Option<u32>,
    /// By their mangled names.
    kernels: rustc_hash::FxHashMap<String, Arc<KernelDescription>>,
    /// The buffers whose bad values are known, and are no finding wherever they spread.
    excused: Vec<bad_value::BufferKey>,
}

async fn serve(gdb: Debugger) {
    let mut process = Process::default();
    while gdb.until(Target::is_checking).await.is_ok() {
        let pid = gdb.target().inferiors.values().find_map(|inferior| inferior.pid);
        if process.pid != pid {
            process = Process { pid, ..Process::default() };
        }
        let checking = Checking::begin(&gdb);
        let outcome = work(&checking, &mut process).await;
        if outcome.is_err() && gdb.target().threads.running() > 0 && !gdb.target().non_stop {
            stop_all(&gdb).await.ok();
        }
        checking.clean_up().await;
        match outcome {
            Ok(Outcome::GoOn(resume)) => {
                checking.note(CheckStep::Resuming);
                gdb.tell(resume);
            }
            Ok(Outcome::Found(finding)) => checking.note(CheckStep::Found(Arc::new(*finding))),
            Ok(Outcome::StepEnded) => checking.note(CheckStep::Stopped),
            Err(error) => {
                checking.note(CheckStep::Stopped);
                if !checking.is_abandoned(&error) {
                    gdb.message(MessageKind::Error, format!("The check cannot go on: {error:#}"));
                    gdb.note(Note::Unseen(Unseen::CheckFailed(format!("{error:#}"))));
                }
            }
        }
    }
}

enum Outcome {
    GoOn(Resume),
    Found(Box<Finding>),
    /// The user's step, which the probe had cut short, is complete.
    StepEnded,
}

/// The work for one of the probe's stops can end at another.
async fn work(checking: &Checking<'_>, process: &mut Process) -> Result<Outcome> {
    let gdb = checking.gdb;
    loop {
        let stops = gdb.target().raw_stops;
        let thread = gdb.target().raw_stop.as_ref().and_then(|stop| stop.thread).context("GDB named no thread")?;
        let state = checking.read_probe(thread).await?;
        let finding = match &state.reason {
            CheckReason::FirstLaunch => first_launch::check(checking, process, thread, &state).await?,
            &CheckReason::SlackWritten { start, bytes, whole_at } => {
                Some(slack::finding(checking, thread, start, bytes, whole_at).await?)
            }
            CheckReason::BadValue(scan) => bad_value::examine(checking, process, thread, &state, scan).await?,
            CheckReason::Progress => {
                let work = CheckWork::Scanning { launches: state.counts.scanned };
                checking.settings.scanning().inspect(|&kind| checking.progress(kind, "", work));
                None
            }
            CheckReason::Unguarded => {
                gdb.note(Note::Unseen(Unseen::GuardsRanOut { guarded: state.counts.guarded }));
                None
            }
            _ => None,
        };
        if let Some(finding) = finding {
            return Ok(Outcome::Found(Box::new(finding)));
        }
        checking.clean_up().await;
        if gdb.target().raw_stops > stops && checking.is_at_probe_stop() {
            continue;
        }
        if let Some(outcome) = go_on::go_on(checking, thread).await? {
            return Ok(outcome);
        }
    }
}
