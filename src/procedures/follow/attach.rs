//! Starts the debugger of one process, and ends it when the process has ended.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::state::State;
use super::{node_launcher, process_tree};
use crate::gdb::{Debugger, Invocation};
use crate::journal::{JobProcess, Note};
use crate::probe::hold::{self, Announcement};
use crate::procedures::launch::{self, Setup};
use crate::procedures::rank::Rank;
use crate::procedures::{Debuggee, Launch, execution};
use crate::protocol::*;
use crate::session::{ExitStatus, MAX_DEBUGGERS, Target};

/// sshd begins to refuse logins when ten are under way.
const MAX_LOGINS: usize = 8;
/// How long GDB may take to start, on another node with its launcher, and the process to admit it.
const TIME_TO_CONNECT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);
/// How long after a process's end GDB may tell the cause.
const LAST_RECORD: Duration = Duration::from_secs(2);

/// Counts one process as waiting for its debugger, for as long as it lives.
struct Attaching(Rc<State>);

/// Attaches to a process that the probe holds, and continues it. If that fails, the process runs on alone.
pub fn held(state: &Rc<State>, announcement: Announcement) -> impl Future<Output = ()> + use<> {
    let (attaching, job) = (Attaching::begin(state), state.ended_jobs.get());
    async move {
        let state = &attaching.0;
        let launcher = node_launcher::invocation(state, &announcement).await;
        let rank = Rank::from(|name| announcement.rank_variables.get(name).cloned());
        let is_here = launcher.as_ref().is_ok_and(|invocation| !invocation.is_remote());
        let process = JobProcess {
            pid: announcement.pid,
            host: announcement.host.clone().filter(|_| !is_here),
            program: OsText::new(&announcement.program),
            rank: rank.number,
            ranks: rank.of,
            was_held: true,
        };
        let followed = async {
            ensure!(announcement.state == hold::State::Held, "it stopped waiting before wavebreak saw it");
            let gdb = attach(state, launcher?, &process, Some(&announcement)).await?;
            // If this fails, the process or its debugger has ended, and `until_its_end` tells of that.
            execution::resume(&gdb, true).await.ok();
            state.attached.borrow_mut().push(gdb);
            Ok(())
        };
        if let Err(error) = followed.await {
            // One that was killed while it waited never used the GPU.
            let now = state.follower().and_then(|follower| follower.announcement(&announcement.id));
            let is_gone = announcement.is_local && !process_tree::is_alive(process.pid);
            let was_killed = is_gone && now.is_some_and(|now| now.state == hold::State::Held);
            state.follower().map(|follower| follower.release(&announcement.id));
            if !was_killed && state.ended_jobs.get() == job {
                state.note_unseen(process, false, format!("{error:#}"));
            }
        }
    }
}

/// Attaches to a process of this machine that is under way, and leaves it stopped.
pub async fn running(state: &Rc<State>, process: JobProcess) {
    let _attaching = Attaching::begin(state);
    match attach(state, state.launch.invocation.clone(), &process, None).await {
        Ok(gdb) => state.attached.borrow_mut().push(gdb),
        Err(error) if process_tree::is_alive(process.pid) => state.note_unseen(process, false, format!("{error:#}")),
        Err(_) => {}
    }
}

async fn attach(
    state: &Rc<State>,
    invocation: Invocation,
    process: &JobProcess,
    announcement: Option<&Announcement>,
) -> Result<Debugger> {
    let hooks = state.hooks.borrow().clone().context("there is no root debugger")?;
    let job = state.ended_jobs.get();
    let logins = process.host.clone().map(|host| {
        state.logins.borrow_mut().entry(host).or_insert_with(|| Rc::new(Semaphore::new(MAX_LOGINS))).clone()
    });
    let login = match &logins {
        Some(logins) => Some(logins.acquire().await?),
        None => None,
    };
    ensure!(state.ended_jobs.get() == job && !state.live.session().closed, "the job has been ended");
    ensure!(state.live.debuggers().len() < MAX_DEBUGGERS, "a session has at most {MAX_DEBUGGERS} debuggers");

    // The root has told the user if this is plain gdb.
    let invocation = Invocation { is_fallback: false, ..invocation };
    let launch = Launch { invocation, program: None, subject: Debuggee::Process(process.pid), ..state.launch.clone() };
    let setup = Setup { commands: hooks.settings, ..Setup::default() };
    let gdb = launch::spawn(&state.live, &launch, &setup)?;
    gdb.note(Note::Following(process.clone()));
    state.started.borrow_mut().push(gdb.clone());
    let attached = async {
        let connected = async {
            launch::set_up(&gdb, &launch, &setup).await?;
            match announcement.filter(|_| launch.invocation.is_remote()) {
                Some(announcement) => admit(state, &gdb, announcement).await,
                None => Ok(()),
            }
        };
        let late = |_| anyhow!("`{}` was not ready after {} s", launch.invocation.name(), TIME_TO_CONNECT.as_secs());
        timeout(TIME_TO_CONNECT, connected).await.map_err(late)??;
        drop(login);
        launch::connect(&gdb, &launch).await
    };
    let outcome = attached.await.map_err(|error| launch::explain(&gdb, error));
    gdb.note(Note::DebuggerReady);
    let (weak, own) = (Rc::downgrade(state), gdb.clone());
    let was_attached = outcome.is_ok();
    spawn_local(async move {
        let loss = if was_attached { until_its_end(&own).await } else { None };
        if let Some(state) = weak.upgrade() {
            state.attached.borrow_mut().retain(|other| other.id() != own.id());
            state.started.borrow_mut().retain(|other| other.id() != own.id());
            let process = own.target().process.as_deref().cloned();
            if let Some((why, process)) = loss.zip(process).filter(|_| state.ended_jobs.get() == job) {
                state.note_unseen(process, true, why);
            }
            state.changed.notify_waiters();
        }
        own.kill_if_no_process();
        own.quit().await;
    });
    outcome?;
    (hooks.prepare)(gdb.clone()).await;
    Ok(gdb)
}

/// Makes sure that the pid means the held process on the debugger's machine, and has that process admit the debugger.
async fn admit(state: &State, gdb: &Debugger, announcement: &Announcement) -> Result<()> {
    let follower = state.follower().context("there is no folder")?;
    let machine = gdb.ask(MachineId).await?;
    ensure!(
        machine.as_bytes() == announcement.machine,
        "`{}` leads to another machine or container than the process is in; check --node-launcher",
        gdb.target().command
    );
    let debugger = gdb.target().info.pid.context("the debugger did not tell its pid")?;
    follower.allow(&announcement.id, debugger).context("cannot answer it")?;
    loop {
        match follower.announcement(&announcement.id) {
            Some(now) if now.state != hold::State::Held => bail!("it stopped waiting for its debugger"),
            Some(now) if now.allowed == Some(debugger) => return Ok(()),
            _ => sleep(POLL).await,
        }
    }
}

/// Returns when the process or its debugger has ended. If the debugger went first, it gives the reason.
async fn until_its_end(gdb: &Debugger) -> Option<String> {
    gdb.until(|target| !target.has_process()).await.ok();
    // GDB tells of a fatal signal last. If it was told to end, it detaches first.
    let is_explained = |target: &Target| {
        let ending = target.inferior(InferiorId::FIRST).and_then(|inferior| inferior.ending.as_ref());
        matches!(ending, Some(ExitStatus::Exited(_) | ExitStatus::Terminated(_)))
    };
    let was_lost = matches!(timeout(LAST_RECORD, gdb.until(is_explained)).await, Ok(Err(_)));
    let why = launch::explain(gdb, anyhow!("the debugger has ended"));
    (was_lost && !gdb.live().session().closed).then(|| why.to_string())
}

impl Attaching {
    fn begin(state: &Rc<State>) -> Self {
        state.attaching.set(state.attaching.get() + 1);
        state.changed.notify_waiters();
        Self(state.clone())
    }
}

impl Drop for Attaching {
    fn drop(&mut self) {
        self.0.attaching.set(self.0.attaching.get() - 1);
        self.0.changed.notify_waiters();
        self.0.live.wake_waiters();
    }
}
