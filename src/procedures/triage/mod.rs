//! Runs a program unattended, up to its end or its first finding, and gathers the evidence.

mod error_watch;
mod job;
mod run;
mod signals;
mod sigterm;
mod unread_errors;
mod watch;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::TryFutureExt;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until, timeout};

use error_watch::ErrorWatch;
pub use job::{Job, rank_of_report};
pub use run::TriageRun;
pub use signals::Signals;
use watch::{is_interrupted, run_job, run_to_stop, unless_silent};

pub use super::rank::Rank;

use super::console::parse::Command;
use super::execution::interrupt;
use super::follow::Following;
use super::launch::{ProgramStreams, Setup};
use super::second_run::SecondRun;
use super::{Debuggee, Launch, console, hang, launch, prefetch};
use crate::gdb::{Debugger, LiveSession};
use crate::journal::{Note, Unseen};

/// Timers, pipes, children and MPI use signals in normal life. GDB leaves SIGINT and SIGTRAP out of `all`.
const GDB_SETTINGS: [&str; 5] = [
    "handle all nostop noprint pass",
    "handle SIGSEGV SIGBUS SIGILL SIGFPE SIGABRT SIGSYS stop print",
    "handle SIGSTOP stop print nopass",
    // A bug that needs random addresses must show here, as it does when the program runs alone.
    "set disable-randomization off",
    // It is how GDB tells that the program has children.
    "set print inferior-events on",
];

/// How long the report waits for a process that is just getting its debugger.
const TIME_TO_ATTACH: Duration = Duration::from_secs(10);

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
    pub following: Following,
    /// Slurm sends SIGTERM to each debugger and each process too.
    pub is_under_slurm: bool,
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
        let mut setup = Setup { commands: &GDB_SETTINGS, follow: self.following.folder(), ..Setup::default() };
        if is_remote || launch.subject == Debuggee::Program {
            setup.streams = ProgramStreams::passed_on(is_remote, output, errors.as_fd())?;
        }
        let gdb = launch::spawn(live, launch, &setup)?;
        launch::open(&gdb, launch, &setup).await?;
        let intercepts = self.is_under_slurm && launch.subject == Debuggee::Program && !is_remote;
        if intercepts {
            sigterm::intercept(&gdb).await;
        }
        let commands = if launch.subject == Debuggee::Program { commands_before_run(&launch.commands) } else { vec![] };
        self.following.start(&gdb, &GDB_SETTINGS, async move |gdb| {
            if intercepts {
                sigterm::intercept(&gdb).await;
            }
            console::execute_files(&gdb, &commands).await.ok();
        });
        if let Debuggee::Process(pid) = launch.subject {
            self.following.attach_descendants(pid).await;
        }
        Ok(gdb)
    }

    /// Returns with the job stopped or ended. `save` is called if another rank raises the alarm meanwhile.
    /// With `second`, the program starts again in that way, and the user's commands are not repeated.
    pub async fn watch(
        &self,
        gdb: &Debugger,
        mut second: Option<&SecondRun>,
        save: impl AsyncFn(Trigger),
    ) -> Result<Trigger> {
        let is_at_once = matches!(self.launch.subject, Debuggee::Process(_)) && self.timeout.is_none();
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut job = self.job;
        let mut commands = &self.launch.commands[..];
        let trigger = loop {
            let (files, was_halted) = (std::mem::take(&mut commands), job.is_none() && self.job.is_some());
            let second = second.take();
            let run = async {
                let execute = async {
                    match second {
                        Some(second) => second.start(gdb).await,
                        None => console::execute_files(gdb, files).await,
                    }
                };
                match &self.launch.subject {
                    Debuggee::Core(_) => execute.await.map(|()| Trigger::ByItself),
                    _ if is_at_once => execute.await.map(|()| Trigger::Request),
                    _ => {
                        let run_root = execute.and_then(|()| run_to_stop(gdb, was_halted));
                        run_job(gdb, run_root, &self.following, was_halted).await.map(|()| Trigger::ByItself)
                    }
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
            self.stop_job(gdb, others_hang).await?;
            if !self.is_where_we_stopped_it(gdb) {
                break Trigger::ByItself;
            }
            save(Trigger::Alarm).await;
        };
        if trigger == Trigger::Request {
            self.following.pause_launchers();
        }
        if trigger != Trigger::ByItself || gdb.live().session().is_job() {
            let samples = !matches!(trigger, Trigger::ByItself | Trigger::Termination) && !self.has_finding(gdb);
            self.stop_job(gdb, samples).await?;
        }
        Ok(if self.is_where_we_stopped_it(gdb) { trigger } else { Trigger::ByItself })
    }

    /// Stops all processes at once. A launcher runs on while it has ranks, so that it passes their last lines on.
    async fn stop_job(&self, root: &Debugger, samples: bool) -> Result<()> {
        let following = &self.following;
        let has_finding = |gdb: &Debugger| gdb.live().session().is_job() && has_stopped_by_itself(gdb);
        if !self.signals.is_cancelled() {
            timeout(TIME_TO_ATTACH, root.live().until(|_| !following.is_attaching())).await.ok();
            timeout(TIME_TO_ATTACH, following.attach_late_ranks()).await.ok();
        }
        let followed = following.debuggers();
        let stop_followed = followed.iter().filter(|gdb| !has_finding(gdb));
        let stop_followed = stop_followed.map(|gdb| unless_silent(gdb, following, self.stop(gdb, samples)));
        let is_spared = has_finding(root) || (root.target().is_launcher() && !followed.is_empty());
        let stop_root = async { if is_spared { Ok(()) } else { self.stop(root, samples).await } };
        let (stopped, _) = tokio::join!(stop_root, join_all(stop_followed));
        if followed.is_empty() {
            let is_own = |pid| root.target().inferiors.values().any(|inferior| inferior.pid == Some(pid));
            let children = (samples && root.target().has_forked).then(|| following.described_leaves());
            let children: Vec<_> = children.into_iter().flatten().filter(|child| !is_own(child.pid)).collect();
            if !children.is_empty() {
                root.note(Note::Unseen(Unseen::NotSampled(children)));
            }
            return stopped;
        }
        // The ranks ended while they were being stopped.
        if is_spared && following.debuggers().is_empty() && !has_finding(root) {
            self.stop(root, samples).await?;
        }
        Ok(())
    }

    fn debuggers(&self, root: &Debugger) -> Vec<Debugger> {
        [vec![root.clone()], self.following.debuggers()].concat()
    }

    fn has_finding(&self, root: &Debugger) -> bool {
        root.live().session().is_job() && self.debuggers(root).iter().any(has_stopped_by_itself)
    }

    fn is_where_we_stopped_it(&self, root: &Debugger) -> bool {
        self.debuggers(root).iter().any(is_interrupted) && !self.has_finding(root)
    }

    async fn stop(&self, gdb: &Debugger, samples: bool) -> Result<()> {
        gdb.cancel_check().await?;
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
        Ok(gdb.cancel_check().await?)
    }
}

fn has_stopped_by_itself(gdb: &Debugger) -> bool {
    gdb.target().has_stopped_by_itself()
}

/// The user's commands that come before `run`. They set breakpoints and settings, which every process needs.
fn commands_before_run(files: &[Vec<String>]) -> Vec<Vec<String>> {
    let runs = |line: &String| matches!(Command::read(line.trim().trim_end_matches([' ', '&'])), Command::Run { .. });
    let is_shell = |line: &String| matches!(Command::read(line.trim()), Command::Shell(_));
    let last = files.iter().position(|lines| lines.iter().any(runs)).unwrap_or(files.len());
    let before =
        |lines: &Vec<String>| lines.iter().take_while(|it| !runs(it)).filter(|it| !is_shell(it)).cloned().collect();
    files.iter().take(last + 1).map(before).collect()
}

/// Fetches what replay needs beyond the report.
async fn prefetch(gdb: &Debugger, launch: &Launch) {
    if gdb.target().has_process() {
        let program = gdb.target().process.as_ref().map(|process| process.program.clone()).or(launch.program.clone());
        launch::inspect_program(gdb, &Launch { program, ..launch.clone() }).await;
        gdb.gather(prefetch::stop_summary).await;
    }
}
