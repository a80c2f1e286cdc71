//! The user's commands as they act on a job: on the chosen ranks, on all of them, or on the root.
//!
//! A single program is a job with no ranks, in which all of these act on its one debugger.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::Driver;
use crate::gdb::Debugger;
use crate::journal::{DebuggerId, MessageKind, Note};
use crate::procedures::console::{self, parse::Command, parse::Reach};
use crate::procedures::execution::{self, interrupt};
use crate::procedures::follow::Following;
use crate::procedures::launch::FollowPaths;
use crate::procedures::ranks::{self, SharedSetup, output_labels};
use crate::procedures::second_run::{self, SecondRun};
use crate::procedures::{Debuggee, breakpoints, hang};
use crate::protocol::{Change, InferiorId, Set};
use crate::report;
use crate::session::{RankState, Target};

/// A rank whose step has lasted this long is waiting for something, and later steps go on without it.
const BLOCKED: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct JobState {
    following: OnceCell<Following>,
    setup: SharedSetup,
    /// Set once the user has run again with precise memory.
    wants_precise_memory: Cell<bool>,
    resumes: Cell<u64>,
}

/// Work that each of several ranks does.
pub trait RankWork: AsyncFnOnce(Debugger) -> Result<()> + Clone + 'static {}

impl<Work: AsyncFnOnce(Debugger) -> Result<()> + Clone + 'static> RankWork for Work {}

/// How a program is started again.
#[derive(Clone, Copy, PartialEq)]
pub enum Rerun {
    Plain,
    PreciseMemory,
    Xnack,
}

impl Driver {
    /// Runs `work` on the selected debugger. What it does to breakpoints is done in every rank.
    pub fn request(&self, label: &'static str, work: impl AsyncFnOnce(Debugger) -> Result<()> + 'static) {
        let setup = self.job().setup.clone();
        self.queue(self.live().session().current, label, async move |gdb| {
            setup.change(&gdb, None, work(gdb.clone())).await
        });
    }

    pub fn catch_hip_errors(&self) {
        let setup = self.job().setup.clone();
        self.queue(self.live().session().current, "setting a catchpoint", async move |gdb| {
            setup.change(&gdb, Some(vec!["catch hiperr".into()]), breakpoints::catch_hip_errors(&gdb)).await
        });
    }

    /// Runs `work`, which moves the selected thread, on each of the chosen ranks.
    pub fn step_ranks(&self, label: &'static str, work: impl RankWork) -> Result<()> {
        self.move_ranks(label, self.on_same_wave(work))
    }

    fn move_ranks(&self, label: &'static str, work: impl RankWork) -> Result<()> {
        let session = self.live().session();
        if !session.is_job() {
            self.queue_repeatable(session.current, label, work);
            return Ok(());
        }
        let movable = self.movable_ranks()?;
        // A key that is held down is dropped for all ranks or for none, so that they stay together.
        if movable.iter().all(|&debugger| !self.has_waiting(debugger, label)) {
            movable.into_iter().for_each(|debugger| self.queue(debugger, label, self.if_stopped(work.clone())));
        }
        Ok(())
    }

    /// Continues the chosen ranks with `work`, which does not wait for them to stop.
    pub fn resume_ranks(&self, work: impl RankWork) -> Result<()> {
        self.job().resumes.update(|count| count + 1);
        self.move_ranks("continuing", work)
    }

    /// How often the job was started or continued. A script then waits for its stop.
    pub fn resumes(&self) -> u64 {
        self.job().resumes.get()
    }

    /// Stops the chosen ranks, and cancels the selected debugger's slow work.
    pub fn interrupt_ranks(&self) {
        let session = self.live().session();
        let mut debuggers = session.chosen_debuggers();
        if !debuggers.contains(&session.current) && !session.current_target().is_running() {
            debuggers.push(session.current);
        }
        debuggers.into_iter().for_each(|debugger| self.interrupt(debugger));
    }

    /// Ends the job if it is under way, and starts it from the beginning.
    pub fn rerun(&self, how: Rerun) -> Result<()> {
        let session = self.live().session();
        let root = session.target(if session.is_stress() { session.current } else { session.root() });
        let driver = self.clone();
        self.job().resumes.update(|count| count + 1);
        if root.has_ended() {
            self.start(breakpoints::saved(root), Vec::new())?;
            if self.launch().subject != Debuggee::Program {
                return Ok(());
            }
        } else if root.is_running() && self.activity_of(session.root()).is_some() {
            self.interrupt(session.root());
        }
        let session = self.live().session();
        self.queue(if session.is_stress() { session.current } else { session.root() }, "starting", async move |gdb| {
            let rank = driver.live().current().filter(|_| driver.live().session().is_job());
            let mut of_job = SecondRun::WithPreciseMemory;
            if let Some(rank) = rank.as_ref().filter(|rank| how == Rerun::PreciseMemory && rank.target().has_fault()) {
                let needed = rank.gather(SecondRun::needed).await;
                if let Ok(Some(SecondRun::WithWaitingLaunches(_))) = needed {
                    of_job = SecondRun::WithWaitingLaunches(of_job.into());
                }
                ensure!(
                    !matches!(needed, Ok(Some(SecondRun::WatchingAccesses(_)))),
                    "a job cannot be run up to its bad access; start this rank's program by itself"
                );
            }
            driver.end_ranks(&gdb).await?;
            driver.job().wants_precise_memory.update(|wanted| wanted || how != Rerun::Plain);
            match how {
                Rerun::Plain => execution::run(&gdb).await,
                Rerun::PreciseMemory if rank.is_some() => of_job.start(&gdb).await,
                Rerun::PreciseMemory => second_run::rerun(&gdb).await,
                Rerun::Xnack => execution::rerun_with_xnack(&gdb).await,
            }
        });
        Ok(())
    }

    /// Samples every rank, and selects the odd one.
    pub fn diagnose(&self) {
        let (session, driver) = (self.live().session(), self.clone());
        if !session.is_job() || session.ranks().iter().all(|rank| !rank.target.rank_state().is_live()) {
            return self.queue(session.current, "sampling", async |gdb| hang::diagnose(&gdb).await);
        }
        let busy = session.ranks().into_iter().filter(|rank| rank.target.is_running());
        busy.filter(|rank| rank.target.process.is_some() && self.activity_of(rank.debugger).is_some())
            .for_each(|rank| self.interrupt(rank.debugger));
        self.queue(session.current, "sampling", async move |gdb| driver.diagnose_job(&gdb).await);
    }

    /// Runs a console command or block. With `wait`, one that resumes the program lasts until the next stop.
    pub fn command(&self, lines: Vec<String>, wait: bool) -> Result<()> {
        let (session, driver) = (self.live().session(), self.clone());
        let label = "running a command";
        match Reach::of(&lines) {
            Reach::StoppedRanks if session.is_job() && !wait => {
                return self.step_ranks(label, async move |gdb: Debugger| console::execute(&gdb, lines, false).await);
            }
            Reach::RunningRanks if session.is_job() && !wait => {
                self.live().note(Note::Typed(lines.concat()));
                self.interrupt_ranks();
            }
            reach => {
                let is_for_root = matches!(reach, Reach::Root | Reach::WholeJob) && session.is_job();
                let debugger = if is_for_root { session.root() } else { session.current };
                self.queue(debugger, label, async move |gdb| driver.execute(&gdb, lines, wait).await);
            }
        }
        Ok(())
    }

    /// Ends the recording at the present stop, and then the processes of a job that this session has started.
    pub async fn end_job(&self) {
        if let Some(following) = self.job().following.get().filter(|_| self.has_other_processes()) {
            self.live().end_recording();
            following.end_job().await;
        }
    }

    pub(super) fn following(&self) -> &Following {
        self.job().following.get_or_init(|| Following::new(self.live(), self.launch()))
    }

    /// Gives the processes that a new root starts, or has started, their debuggers.
    pub(super) async fn follow(&self, root: &Debugger) {
        let folder = if let FollowPaths::In { folder, .. } = self.following().folder() { Some(folder) } else { None };
        folder.iter().for_each(|folder| output_labels::name_session_terminal(root, folder));
        self.job().setup.start(root);
        let (weak, own_root) = (self.downgrade(), root.clone());
        self.following().start(root, &[], async move |gdb: Debugger| {
            let Some(driver) = weak() else { return };
            folder.as_ref().and_then(|folder| output_labels::offer_terminal(&gdb, &own_root, folder));
            if driver.job().wants_precise_memory.get() {
                gdb.tell(Set::precise_memory(InferiorId::FIRST, true));
            }
            driver.job().setup.add(&gdb).await;
        });
        if let Debuggee::Process(pid) = self.launch().subject {
            self.following().attach_descendants(pid).await;
            if self.live().session().is_job() && root.target().is_launcher() {
                execution::resume(root, true).await.ok();
            }
        }
    }

    /// Runs a console command wherever it belongs. It is called from `own`'s queue.
    pub(super) async fn execute(&self, own: &Debugger, lines: Vec<String>, wait: bool) -> Result<()> {
        let (reach, is_job) = (Reach::of(&lines), self.live().session().is_job());
        let (root, current) = (self.live().session().root(), self.live().session().current);
        let stops = self.live().session().debugger_stops;
        let is_in_background = lines.iter().any(|line| line.trim_end().ends_with('&'));
        let execute = move |lines, wait| async move |gdb: Debugger| console::execute(&gdb, lines, wait).await;
        match reach {
            Reach::StoppedRanks if is_job => {
                let is_resume = Command::read(lines[0].trim().trim_end_matches('&')) == Command::Resume;
                self.on_each(own, self.movable_ranks()?, self.if_stopped(self.on_same_wave(execute(lines, false))))
                    .await?;
                if wait && is_resume && !is_in_background {
                    ranks::until_stopped(self.live(), stops).await;
                }
                Ok(())
            }
            Reach::RunningRanks if is_job => {
                own.note(Note::Typed(lines.concat()));
                let chosen = self.live().session().chosen_debuggers().into_iter();
                let running = chosen.filter_map(|id| self.live().debugger(id)).filter(|gdb| gdb.target().is_running());
                join_all(running.map(async |gdb| interrupt::interrupt(&gdb).await)).await.into_iter().collect()
            }
            Reach::WholeJob => {
                let root = self.live().debugger(root).filter(|_| is_job).unwrap_or(own.clone());
                if is_job && !matches!(Command::read(lines[0].trim().trim_end_matches('&')), Command::Run { .. }) {
                    own.note(Note::Typed(lines.concat()));
                    return self.end_ranks(&root).await;
                }
                if matches!(Command::read(lines[0].trim().trim_end_matches('&')), Command::Run { .. }) {
                    self.end_ranks(&root).await?;
                }
                console::execute(&root, lines, wait).await
            }
            _ => {
                let debugger = if !is_job {
                    own.id()
                } else if reach == Reach::Root {
                    root
                } else {
                    current
                };
                let gdb = self.live().debugger(debugger).context("there is no debugger")?;
                if reach == Reach::StoppedRanks {
                    return console::execute(&gdb, lines, wait).await;
                }
                let shared = (reach == Reach::EveryDebugger).then(|| lines.clone());
                self.job().setup.change(&gdb, shared, console::execute(&gdb, lines, wait)).await
            }
        }
    }

    /// Whether the root may have started processes that would outlive it.
    fn has_other_processes(&self) -> bool {
        let has_children = |root: &Target| root.is_launcher() && root.has_forked && root.has_process();
        let session = self.live().session();
        let Some(following) = self.job().following.get() else { return false };
        session.is_job() || !following.debuggers().is_empty() || has_children(session.target(session.root()))
    }

    async fn end_ranks(&self, root: &Debugger) -> Result<()> {
        let is_attached_alone = self.launch().subject != Debuggee::Program && !self.live().session().is_job();
        if !self.has_other_processes() || is_attached_alone {
            return Ok(());
        }
        ensure!(
            self.launch().subject == Debuggee::Program,
            "wavebreak has only attached to this job, so it neither ends nor restarts it"
        );
        self.following().end_job().await;
        // They were kept for ranks that had yet to start.
        let temporary =
            root.target().breakpoints.values().filter(|it| it.temporary && it.hits == 0).map(|it| it.id).collect();
        let was_hit = self.live().session().followed().any(|(_, rank, _)| rank.stops > 0);
        if was_hit && !root.target().has_ended() {
            breakpoints::change(root, temporary, Change::Delete).await?;
        }
        Ok(())
    }

    /// The chosen ranks that are stopped, or are in a short step.
    fn movable_ranks(&self) -> Result<Vec<DebuggerId>> {
        let session = self.live().session();
        let is_movable = |&debugger: &DebuggerId| {
            let target = session.target(debugger);
            let is_stepping = self.activity_of(debugger).is_some_and(|(_, began)| self.live().now() < began + BLOCKED);
            let state = target.rank_state();
            state.is_stopped() || (state == RankState::Running && (is_stepping || target.non_stop))
        };
        let chosen = session.chosen_debuggers();
        match chosen.iter().copied().filter(is_movable).collect::<Vec<_>>() {
            movable if !movable.is_empty() => Ok(movable),
            _ if chosen.iter().any(|&debugger| session.target(debugger).is_running()) => {
                bail!("the chosen ranks are running; interrupt them first")
            }
            _ => bail!("none of the chosen ranks has a process"),
        }
    }

    /// The other ranks first select the wave that is selected here.
    fn on_same_wave<W: RankWork>(&self, work: W) -> impl RankWork + use<W> {
        let session = self.live().session();
        let (selected, target) = (session.current, session.current_target());
        let (position, lane) = (target.focused_thread().and_then(|thread| thread.wave()?.position), target.focus.lane);
        async move |gdb: Debugger| {
            if let Some(position) = position.filter(|_| gdb.id() != selected) {
                ranks::select_wave_at(&gdb, position, lane).await;
            }
            work(gdb).await
        }
    }

    /// By the time its turn comes, a rank may have been continued or have ended.
    fn if_stopped<W: RankWork>(&self, work: W) -> impl RankWork + use<W> {
        let setup = self.job().setup.clone();
        async move |gdb: Debugger| {
            setup.until_changes_are_made(gdb.live()).await;
            let can_move = gdb.target().has_process() && gdb.target().threads.running() < gdb.target().threads.len();
            let is_running = gdb.target().is_running() && !gdb.target().non_stop;
            if can_move && !is_running { work(gdb).await } else { Ok(()) }
        }
    }

    /// Runs `work` in each debugger's turn, and waits for all. It is called from `own`'s queue.
    async fn on_each(&self, own: &Debugger, debuggers: Vec<DebuggerId>, work: impl RankWork) -> Result<()> {
        let label = self.activity_of(own.id()).map_or("working", |(label, _)| label);
        let on_one = async |debugger| {
            let (work, (done, outcome)) = (work.clone(), oneshot::channel());
            if debugger == own.id() {
                return work(own.clone()).await;
            }
            self.queue(debugger, label, async move |gdb| done.send(work(gdb).await).or_else(|unheard| unheard));
            let name = self.live().session().rank(debugger).map(|rank| rank.name.to_string());
            outcome.await.unwrap_or(Ok(())).context(name.unwrap_or("the launcher".into()))
        };
        join_all(debuggers.into_iter().map(on_one)).await.into_iter().collect()
    }

    async fn diagnose_job(&self, own: &Debugger) -> Result<()> {
        let interrupts = own.interrupts();
        self.following().attach_late_ranks().await;
        let can_be_sampled = |state| matches!(state, RankState::Running | RankState::Stopped);
        let ranks: Vec<_> = {
            let session = self.live().session();
            session.ranks().iter().filter(|it| can_be_sampled(it.target.rank_state())).map(|it| it.debugger).collect()
        };
        let sampled = self.on_each(own, ranks, async |gdb: Debugger| hang::diagnose(&gdb).await).await;
        if own.interrupts() == interrupts {
            let report = own.gather(report::job::report).await;
            let odd = self.live().debugger(report.debugger).unwrap_or(own.clone());
            odd.note(Note::RankSelected);
            if let Some(finding) = report.findings.first() {
                odd.message(MessageKind::Notice, format!("{} {}.", finding.who, finding.text));
            }
        }
        sampled
    }
}
