//! Stress: many inferiors on one GPU, each run to `main`, to one kernel stop and to a clean exit.
//!
//! This only acts. What became of each inferior is folded from the journal by `session::stress`.

mod devices;
mod phases;
mod round;
mod stop_location;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::gpu_lock::{GpuLock, GpuLockSettings};
use super::launch::{self, Launch, Setup};
use crate::gdb::{Debugger, LiveSession};
use crate::journal::{MessageKind, Note, Order, Spawn, StressEnd, StressPlan, StressStep};
use crate::protocol::{InferiorId, Interrupt};
use crate::session::stress::MAX_INFERIORS;
use crate::session::{MAX_DEBUGGERS, is_out_of_resources};

/// Past this, a GDB for each inferior is clearly faster.
const MANY_FOR_ONE_GDB: usize = 100;

#[derive(Clone, Debug)]
pub struct StressSettings {
    pub plan: StressPlan,
    pub launch: Launch,
    pub sharing: GpuLockSettings,
    pub kernel: Option<String>,
    /// The program is an amdgcn ELF file behind its runner.
    pub is_device_program: bool,
    pub device: Option<String>,
    pub spread: bool,
    /// `None` leaves it to a probe of GDB.
    pub order: Option<Order>,
    /// How long a round may go without any inferior advancing.
    pub timeout: Option<Duration>,
    /// The failed inferiors of the last round stay alive, to be debugged.
    pub keep_failures: bool,
}

/// What is still on the GPU after the last round.
enum Remaining {
    Nothing,
    Failures,
}

/// The GPU cannot take the test.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Skip(String);

impl StressSettings {
    /// Refuses a run that is past a limit, and raises the limit on open files to what the run needs.
    pub fn check_limits(&self) -> Result<()> {
        let rounds = &self.plan.rounds;
        let largest = rounds.iter().copied().max().unwrap_or(0);
        ensure!(largest <= MAX_INFERIORS, "a round of {largest} inferiors is past the limit of {MAX_INFERIORS}");
        let is_separate = self.plan.spawn == Spawn::SeparateGdb;
        // A recovery repeats one round.
        let debuggers = if is_separate { rounds.iter().sum::<usize>() + largest } else { rounds.len() + 1 };
        ensure!(debuggers <= MAX_DEBUGGERS, "this run could start {debuggers} GDBs, past the limit of {MAX_DEBUGGERS}");

        // Each inferior has a terminal, and each GDB three pipes and a pidfd. GDB inherits the limit, and needs more.
        let needed = largest as u64 * if is_separate { 7 } else { 3 } + 32;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let most = maximum.unwrap_or(u64::MAX);
        ensure!(
            needed <= most,
            "{largest} inferiors need {needed} open files, but the hard limit is {most}: see `ulimit -Hn`"
        );
        let wanted = most.min(largest as u64 * 16 + 256);
        if current.is_some_and(|current| current < wanted) {
            setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })?;
        }
        Ok(())
    }

    fn setup(&self) -> Setup {
        const KEEP_FORKS: &[&str] = &["set detach-on-fork off", "set follow-fork-mode parent"];
        // At each library that loads, GDB's `update_global_location_list` compares all breakpoints at one address
        // with each other. With the same addresses in every inferior, a round takes cubic time.
        const OWN_ADDRESSES: &[&str] = &["set disable-randomization off"];
        let commands = match self.plan.spawn {
            Spawn::Fork => KEEP_FORKS,
            Spawn::AddInferior => OWN_ADDRESSES,
            Spawn::SeparateGdb => &[],
        };
        Setup { commands, skips_program: true, ..Setup::default() }
    }

    /// Bring-up on one GPU is serialised, so the first kernel stop may come only after all of it.
    fn timeout(&self, inferiors: usize) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(30 + 2 * inferiors as u64))
    }
}

/// Journals the plan, so that the first frame is already a timeline.
pub fn announce(live: &LiveSession, settings: &StressSettings) {
    note(live, StressStep::Planned(settings.plan.clone()));
    if settings.plan.spawn == Spawn::AddInferior && settings.plan.rounds.iter().any(|&size| size > MANY_FOR_ONE_GDB) {
        let advice =
            "One GDB is slow with this many inferiors. `--spawn separate-gdb` is faster, and takes more memory.";
        live.message(MessageKind::Notice, advice);
    }
}

/// Runs every round and journals how the run finished. The caller keeps the turn on the GPU for as long as a
/// process may live: after an interrupt, or while failed inferiors are kept.
pub async fn run(live: &LiveSession, settings: &StressSettings, turn: &mut Option<GpuLock>) {
    let outcome = async { run_rounds(live, settings, turn.insert(settings.sharing.acquire(live).await?)).await }.await;
    note(live, StressStep::Finished(outcome.as_ref().map_or_else(finish_after, |_| StressEnd::Completed)));
    turn.take_if(|_| !matches!(outcome, Ok(Remaining::Failures)));
}

pub fn pause(live: &LiveSession, is_paused: bool) {
    note(live, StressStep::Paused(is_paused));
}

/// Stops one inferior so that the user can debug it, and selects a wave of it if it has any.
pub async fn stop_inferior(gdb: &Debugger, inferior: InferiorId) -> Result<()> {
    // Only threads that GDB has listed are interrupted, and it finds waves lazily.
    let list = gdb.target().list_threads();
    gdb.ask(list).await?;
    gdb.ask(Interrupt::Inferior(inferior)).await?;
    gdb.until(|target| target.threads.of(inferior).all(|thread| !thread.running)).await?;
    let focus = {
        let target = gdb.target();
        target.threads.of(inferior).min_by_key(|thread| !thread.is_wave()).map(|thread| target.focus_on(thread))
    };
    gdb.note(Note::Focused(focus.context("it has ended")?));
    Ok(())
}

async fn run_rounds(live: &LiveSession, settings: &StressSettings, turn: &mut GpuLock) -> Result<Remaining> {
    for (index, &inferiors) in settings.plan.rounds.iter().enumerate() {
        let mut debuggers = attempt(live, settings, inferiors).await?;
        if settings.sharing.recover.is_some() && live.session().shared.recovery.is_none() && ran_out_of_resources(live)
        {
            quit(&debuggers).await;
            if turn.recover(live).await? {
                note(live, StressStep::Retried);
                debuggers = attempt(live, settings, inferiors).await?;
            }
        }
        let is_last = index + 1 == settings.plan.rounds.len();
        if is_last
            && settings.keep_failures
            && debuggers.iter().any(|gdb| gdb.target().has_process() && !gdb.target().has_ended())
        {
            return Ok(Remaining::Failures);
        }
        quit(&debuggers).await;
    }
    Ok(Remaining::Nothing)
}

/// Each round has fresh debuggers, so that none inherits the damage of the one before.
async fn attempt(live: &LiveSession, settings: &StressSettings, inferiors: usize) -> Result<Vec<Debugger>> {
    live.until(|session| session.stress.as_ref().is_some_and(|stress| !stress.is_paused)).await;
    note(live, StressStep::RoundBegan { inferiors });
    let count = if settings.plan.spawn == Spawn::SeparateGdb { inferiors } else { 1 };
    let mut debuggers = Vec::new();
    let outcome = async {
        for _ in 0..count {
            debuggers.push(launch::spawn(live, &settings.launch, &settings.setup())?);
            tokio::task::yield_now().await;
        }
        round::run(live, settings, &debuggers, inferiors).await
    };
    if let Err(error) = outcome.await {
        // The round must end first, or the debuggers' end would count against its inferiors.
        note(live, StressStep::Finished(finish_after(&error)));
        quit(&debuggers).await;
        return Err(error);
    }
    note(live, StressStep::RoundEnded);
    Ok(debuggers)
}

fn finish_after(error: &anyhow::Error) -> StressEnd {
    if error.is::<Skip>() { StressEnd::Skipped(error.to_string()) } else { StressEnd::Error(format!("{error:#}")) }
}

fn ran_out_of_resources(live: &LiveSession) -> bool {
    let session = live.session();
    let Some(round) = session.stress.as_ref().and_then(|stress| stress.round()) else { return false };
    round.failed().any(|row| session.output_of(round, row).is_some_and(is_out_of_resources))
}

async fn quit(debuggers: &[Debugger]) {
    join_all(debuggers.iter().map(Debugger::quit)).await;
}

fn note(live: &LiveSession, step: StressStep) {
    live.note(Note::Stress(step));
}
