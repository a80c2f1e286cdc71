//! Ends a job, so that no process and no kernel of it stays.

use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep, timeout};

use super::process_tree::ProcessTree;
use super::state::State;
use crate::gdb::Debugger;
use crate::procedures::Debuggee;
use crate::procedures::execution::{self, interrupt};
use crate::protocol::*;

/// How long launchers get to end their tasks on other nodes and to remove their files. `mpirun` takes two seconds.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(4);
const TIME_TO_KILL: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

pub async fn end_job(state: &State) {
    let Some(root) = state.root().filter(|_| state.launch.subject == Debuggee::Program) else { return };
    state.ended_jobs.set(state.ended_jobs.get() + 1);
    state.is_ending.set(true);
    let tree = ProcessTree::read();
    let (roots, mut others) = (state.root_pids(&tree), tree.parents_first(state.local_processes(&tree)));
    others.retain(|pid| !roots.contains(pid));
    let root_pid = root.target().inferior(InferiorId::FIRST).and_then(|inferior| inferior.pid);
    let followed = state.started.take();

    // Parents are told first, so that no script goes on to its next command.
    let is_told = (!others.is_empty() || !followed.is_empty()) && may_clean_up(&root);
    if let Some(pid) = root_pid.filter(|_| is_told) {
        timeout(TIME_TO_KILL, terminate(&root, pid)).await.ok();
    }
    for kind in [Signal::TERM, Signal::CONT] {
        others.iter().for_each(|&pid| signal(&tree, pid, kind));
    }
    join_all(followed.iter().map(kill_followed)).await;

    let (deadline, waits_for_root) = (Instant::now() + TIME_TO_CLEAN_UP, || is_told && root.target().is_running());
    while Instant::now() < deadline && (waits_for_root() || others.iter().any(|&pid| tree.still_has(pid))) {
        sleep(POLL).await;
    }
    // A process may have started more meanwhile, or have lost the parent through which it was found.
    let deadline = Instant::now() + TIME_TO_KILL;
    loop {
        let now = ProcessTree::read();
        others.retain(|&pid| tree.still_has(pid));
        let mut left = [state.local_processes(&now), now.below(&others), others.clone()].concat();
        left.retain(|pid| !roots.contains(pid));
        left.iter().for_each(|&pid| signal(&now, pid, Signal::KILL));
        if left.is_empty() || Instant::now() > deadline {
            break;
        }
        sleep(POLL).await;
    }
    timeout(TIME_TO_KILL, kill_root(&root)).await.ok();
    if let Some(leader) = root_pid.filter(|_| root.target().remote) {
        timeout(TIME_TO_KILL, root.ask(KillProcessGroup { leader })).await.ok();
    }
    if is_told {
        root.tell(Console::handle("SIGTERM", "stop print pass"));
    }
    // What was announced meanwhile is dead, and must not count for the next job.
    state.announced.borrow_mut().extend(state.follower().and_then(|follower| follower.ids().ok()).unwrap_or_default());
    state.is_ending.set(false);
}

pub fn pause_launchers(state: &State) {
    if state.launch.subject != Debuggee::Program || !state.live.session().is_job() {
        return;
    }
    let (tree, session) = (ProcessTree::read(), state.live.session());
    let followed = session.followed().filter(|(_, _, process)| process.host.is_none());
    let followed: Vec<_> = followed.map(|(_, _, process)| process.pid).collect();
    for pid in tree.below(&state.root_pids(&tree)) {
        if tree.has_children(pid) && !followed.contains(&pid) && tree.shares_our_group(pid) {
            signal(&tree, pid, Signal::STOP);
        }
    }
}

/// A root that has a finding of its own must not run again.
fn may_clean_up(root: &Debugger) -> bool {
    let target = root.target();
    target.is_launcher() && target.has_process() && !target.has_fault() && !target.has_ended()
}

async fn terminate(root: &Debugger, pid: u32) {
    root.tell(Console::handle("SIGTERM", "nostop noprint pass"));
    root.ask(SendSignal { pid, signal: "TERM".into() }).await.ok();
    if !root.target().is_running() {
        execution::resume(root, true).await.ok();
    }
}

/// A debugger that has attached would only detach when it ends.
async fn kill_followed(gdb: &Debugger) {
    let pid = gdb.target().inferior(InferiorId::FIRST).and_then(|inferior| inferior.pid);
    if let Some(pid) = pid {
        timeout(TIME_TO_KILL, gdb.ask(SendSignal { pid, signal: "KILL".into() })).await.ok();
    }
    gdb.quit().await;
}

async fn kill_root(root: &Debugger) {
    if root.target().threads.running() > 0 && !root.target().non_stop {
        interrupt::stop_all(root).await.ok();
    }
    let live: Vec<_> = root.target().inferiors.iter().filter(|(_, it)| it.is_live).map(|(&id, _)| id).collect();
    join_all(live.into_iter().map(|inferior| root.ask(Kill { inferior }))).await;
}

fn signal(tree: &ProcessTree, pid: u32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid as i32).filter(|_| tree.still_has(pid)) {
        kill_process(pid, signal).ok();
    }
}
