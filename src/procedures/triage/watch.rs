//! Runs every process of a job, up to the job's end or its first finding.

use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use rustc_hash::FxHashSet;
use tokio::time::{Instant, sleep};

use super::{sigterm, unread_errors};
use crate::gdb::Debugger;
use crate::journal::{Note, Unseen};
use crate::procedures::console;
use crate::procedures::execution::{self, interrupt};
use crate::procedures::follow::Following;
use crate::protocol::*;

/// After a finding the other processes run on, to fail alike or to come to where they wait for the one that failed.
/// They are stopped when nothing has happened for so long, and at the latest after [`MAX_WAIT`].
const QUIET: Duration = Duration::from_secs(1);
/// The same, while ranks are still to come, and for what the root leaves in the background when it ends.
const QUIET_BEFORE_START: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(100);
/// A debugger that takes longer over one command, while the evidence is taken, is given up.
const MAX_SILENCE: Duration = Duration::from_secs(30);

/// Returns when all processes have ended, or soon after one has stopped by itself. Others may then still be running.
/// `was_halted` says that the present stops are ours.
pub async fn run_job(
    root: &Debugger,
    run_root: impl Future<Output = Result<()>>,
    following: &Following,
    was_halted: bool,
) -> Result<()> {
    let mut runs = FuturesUnordered::new();
    runs.push(run_root.map(|outcome| (root.clone(), outcome)).boxed_local());
    let (mut watched, mut stopped) = (FxHashSet::default(), Vec::new());
    let (mut first_finding, mut root_outcome, mut last_news) = (None, None, Instant::now());
    loop {
        for gdb in following.debuggers().into_iter().filter(|gdb| watched.insert(gdb.id())) {
            runs.push(async move { (gdb.clone(), run_to_stop(&gdb, was_halted).await) }.boxed_local());
        }
        let may_be_over = first_finding.is_some() || (runs.is_empty() && !following.is_attaching());
        if may_be_over {
            let has_others = root.target().has_forked || root.live().session().is_job() || following.is_attaching();
            if !has_others {
                break;
            }
            // A process announces itself before it can end, so the folder is read after the list of processes.
            let others = following.local_leaves().into_iter().filter(|pid| !stopped.contains(pid)).count();
            following.look().await;
            let is_unwatched = following.debuggers().iter().any(|gdb| !watched.contains(&gdb.id()));
            let is_starting = following.is_attaching() || is_unwatched;
            let has_live_process = following.debuggers().len() + usize::from(is_gpu_process(root)) > stopped.len();
            let lacks_ranks = first_finding.is_some() && lacks_ranks(root);
            let quiet = if lacks_ranks || first_finding.is_none() { QUIET_BEFORE_START } else { QUIET };
            let is_alone = others == 0 && !has_live_process && !lacks_ranks;
            let is_late = first_finding.is_some_and(|found: Instant| found.elapsed() > MAX_WAIT);
            if is_late || (!is_starting && (is_alone || last_news.elapsed() > quiet)) {
                if first_finding.is_none() && others > 0 {
                    root.note(Note::Unseen(Unseen::LeftRunning { processes: others }));
                }
                break;
            }
            if is_unwatched {
                last_news = Instant::now();
                continue;
            }
        }
        tokio::select! {
            Some((gdb, outcome)) = runs.next() => {
                let is_root = gdb.id() == root.id();
                if outcome.is_ok() && gdb.target().has_process() {
                    first_finding.get_or_insert_with(Instant::now);
                    stopped.extend(gdb.target().inferiors.values().filter_map(|inferior| inferior.pid));
                }
                // A rank's debugger that fails costs that rank alone. So does the root's, once there are ranks.
                if is_root && root.live().session().is_job() {
                    root_outcome = Some(outcome);
                } else if is_root {
                    outcome?;
                }
            }
            () = following.changed() => {}
            () = sleep(POLL), if may_be_over => continue,
        }
        last_news = Instant::now();
    }
    root_outcome.filter(|_| first_finding.is_none()).unwrap_or(Ok(()))
}

fn is_gpu_process(root: &Debugger) -> bool {
    root.target().has_process() && !root.target().is_launcher()
}

fn lacks_ranks(root: &Debugger) -> bool {
    let session = root.live().session();
    let size = session.followed().filter_map(|(_, _, process)| process.ranks).max();
    !session.info.is_rank && size.is_some_and(|size| size as usize > session.followed().count())
}

/// Runs until the program faults, ends or reaches a breakpoint. `was_halted` says that the present stop is ours.
pub async fn run_to_stop(gdb: &Debugger, mut was_halted: bool) -> Result<()> {
    loop {
        let stops = gdb.target().raw_stops;
        let stop = gdb.target().stop.clone();
        let has_process = gdb.target().has_process();
        match stop.as_ref().map(|stop| &stop.reason) {
            _ if sigterm::has_stopped_the_program(gdb) => sigterm::pass_on_later(gdb).await?,
            _ if gdb.target().is_running() => {}
            _ if !has_process && stops > 0 => return Ok(()),
            _ if !has_process => {
                gdb.ask(Run { inferior: InferiorId::FIRST, start: false }).await.context("cannot start the program")?;
            }
            // GDB keeps SIGINT from the program, but this one was meant for it.
            Some(StopReason::Signal(signal)) if signal.name == "SIGINT" && !was_halted => {
                console::execute(gdb, vec!["signal SIGINT".into()], false).await?
            }
            Some(StopReason::UnreadLaunchError) => unread_errors::note_and_resume(gdb).await?,
            // With `detach-on-fork off`, GDB stops all processes when one of them ends.
            _ if is_interrupted(gdb) || stop.as_ref().is_some_and(Stop::ends_process) => {
                execution::resume(gdb, true).await?
            }
            _ => return Ok(()),
        }
        was_halted = false;
        gdb.until(|target| target.raw_stops > stops && !target.is_checking()).await?;
        // A breakpoint's commands may continue at once. GDB answers only after it has run them.
        gdb.ask(CurrentInferior).await.ok();
        if gdb.target().non_stop && gdb.target().has_fault() {
            return interrupt::stop_all(gdb).await;
        }
    }
}

/// Whether the program is where we stopped it.
pub fn is_interrupted(gdb: &Debugger) -> bool {
    gdb.target().stop.as_ref().is_some_and(Stop::is_from_outside)
}

/// Does work on a followed process's debugger, and gives that debugger up if it stops answering. One node's silence
/// must not hold up the job's report.
pub async fn unless_silent(gdb: &Debugger, following: &Following, work: impl Future) {
    let silence = async {
        let oldest = || gdb.target().unanswered().map(|(command, sent)| (command.to_owned(), sent));
        loop {
            let before = oldest();
            sleep(if before.is_some() { MAX_SILENCE } else { QUIET }).await;
            if before.is_some() && oldest() == before {
                return;
            }
        }
    };
    let work = async {
        work.await;
        // The work may have given up by itself.
        gdb.until(|target| target.unanswered().is_none()).await
    };
    tokio::select! {
        _ = work => {}
        () = silence => following.give_up(gdb, format!("it gave no answer for {} s", MAX_SILENCE.as_secs())).await,
    }
}
