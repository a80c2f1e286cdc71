//! Runs a program unattended, up to its end or its first finding, and gathers the evidence.

mod error_watch;
mod job;
mod rank;
mod run;
mod signals;
mod sigterm;
mod unread_errors;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use tokio::time::{Instant, sleep_until};

use error_watch::ErrorWatch;
pub use job::{Job, rank_of_report};
pub use rank::Rank;
pub use run::TriageRun;
pub use signals::Signals;

use super::console::parse::Command;
use super::execution::{self, interrupt};
use super::launch::{ProgramStreams, Setup};
use super::{Debuggee, Launch, console, hang, launch, prefetch};
use crate::gdb::{Debugger, LiveSession};
use crate::protocol::*;

/// Timers, pipes, children and MPI use signals in normal life. GDB leaves SIGINT and SIGTRAP out of `all`.
const GDB_SETTINGS: [&str; 4] = [
    "handle all nostop noprint pass",
    "handle SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT SIGSYS stop print",
    "handle SIGSTOP stop print nopass",
    // A bug that needs random addresses must show here, as it does when the program runs alone.
    "set disable-randomization off",
];

/// Why the evidence was taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// The program faulted, stopped or ended, or it is a core file.
    ByItself,
    Timeout,
    /// Ctrl-c, or an attach with no timeout.
    Request,
    /// SIGTERM or SIGHUP, as from a launcher.
    Termination,
    /// Another rank has a finding. The program then runs on.
    Alarm,
}

pub struct Triage<'a> {
    pub launch: &'a Launch,
    pub timeout: Option<Duration>,
    /// The program's standard output goes to standard error, to leave ours to the report.
    pub reserves_output: bool,
    pub job: Option<&'a Job>,
    pub signals: Signals,
}

impl Triage<'_> {
    /// Starts GDB and gives it the program, which does not run yet. `errors` replaces our standard error.
    pub async fn open(&self, live: &LiveSession, errors: Option<io::PipeWriter>) -> Result<Debugger> {
        let launch = self.launch;
        let gives_arguments = |line: &String| match Command::read(line.trim_end_matches([' ', '&'])) {
            Command::Run { arguments } => !arguments.is_empty(),
            _ => false,
        };
        ensure!(
            !launch.commands.iter().flatten().any(gives_arguments),
            "in triage, the program's arguments follow its name; `run` with arguments would cut off its input and output"
        );
        let errors = errors.map_or_else(|| io::stderr().as_fd().try_clone_to_owned(), |pipe| Ok(pipe.into()))?;
        let stdout = io::stdout();
        let output = if self.reserves_output { errors.as_fd() } else { stdout.as_fd() };
        let is_remote = launch.invocation.is_remote();
        let mut setup = Setup { commands: &GDB_SETTINGS, ..Setup::default() };
        if is_remote || launch.subject == Debuggee::Program {
            setup.streams = ProgramStreams::passed_on(is_remote, output, errors.as_fd())?;
        }
        let gdb = launch::spawn(live, launch, &setup)?;
        launch::open(&gdb, launch, &setup).await?;
        Ok(gdb)
    }

    /// Returns with the program stopped or ended. `save` is called if another rank raises the alarm meanwhile.
    pub async fn watch(&self, gdb: &Debugger, save: impl AsyncFn(Trigger)) -> Result<Trigger> {
        let is_at_once = matches!(self.launch.subject, Debuggee::Process(_)) && self.timeout.is_none();
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut job = self.job;
        let mut commands = &self.launch.commands[..];
        let trigger = loop {
            let run = async {
                console::execute_files(gdb, std::mem::take(&mut commands)).await?;
                match &self.launch.subject {
                    Debuggee::Core(_) => Ok(Trigger::ByItself),
                    _ if is_at_once => Ok(Trigger::Request),
                    _ => run_to_stop(gdb, job.is_none() && self.job.is_some()).await.map(|()| Trigger::ByItself),
                }
            };
            let alarm = async { Some(job?.alarm().await) };
            let timeout = async {
                sleep_until(deadline?).await;
                Some(())
            };
            let others_hang = tokio::select! {
                // The terminal's ctrl-c reaches the program too, and `run` would pass it on.
                biased;
                trigger = self.signals.arrival(gdb.live()) => break trigger,
                trigger = run => break trigger?,
                Some(()) = timeout => break Trigger::Timeout,
                Some(is_hang) = alarm => is_hang,
            };
            job = None;
            self.stop(gdb, others_hang).await?;
            if !is_interrupted(gdb) {
                break Trigger::ByItself;
            }
            save(Trigger::Alarm).await;
        };
        if trigger != Trigger::ByItself {
            self.stop(gdb, trigger != Trigger::Termination).await?;
        }
        Ok(if is_interrupted(gdb) { trigger } else { Trigger::ByItself })
    }

    async fn stop(&self, gdb: &Debugger, samples: bool) -> Result<()> {
        // The command that starts the program may still be under way.
        gdb.until(|target| target.is_settled()).await?;
        let interrupts = gdb.interrupts();
        let can_sample = gdb.target().has_process() && (gdb.target().is_running() || is_interrupted(gdb));
        if samples && can_sample {
            // A second signal cuts the sampling short, and where the waves are is then all that is told.
            hang::diagnose(gdb)
                .await
                .or_else(|error| if gdb.interrupts() > interrupts { Ok(()) } else { Err(error) })?;
        }
        if gdb.target().is_running() {
            interrupt::stop_all(gdb).await?;
        }
        Ok(())
    }
}

/// Whether the program is where we stopped it.
fn is_interrupted(gdb: &Debugger) -> bool {
    gdb.target().stop.as_ref().is_some_and(|stop| match &stop.reason {
        StopReason::Signal(signal) => signal.is_interrupt() || signal.name == "SIGTERM",
        reason => *reason == StopReason::Attached,
    })
}

/// Runs until the program faults, ends or reaches a breakpoint. `was_halted` says that the present stop is ours.
async fn run_to_stop(gdb: &Debugger, mut was_halted: bool) -> Result<()> {
    loop {
        let stops = gdb.target().raw_stops;
        let reason = gdb.target().stop.as_ref().map(|stop| stop.reason.clone());
        let has_process = gdb.target().has_process();
        match reason {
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
            _ if is_interrupted(gdb) => execution::resume(gdb, true).await?,
            _ => return Ok(()),
        }
        was_halted = false;
        gdb.until(|target| target.raw_stops > stops).await?;
        // A breakpoint's commands may continue at once. GDB answers only after it has run them.
        gdb.ask(CurrentInferior).await.ok();
        if gdb.target().non_stop && gdb.target().has_fault() {
            return interrupt::stop_all(gdb).await;
        }
    }
}

/// Fetches what replay needs beyond the report.
async fn prefetch(gdb: &Debugger, launch: &Launch) {
    if gdb.target().has_process() {
        launch::inspect_program(gdb, launch).await;
        gdb.gather(prefetch::stop_summary).await;
    }
}
