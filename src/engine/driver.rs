//! Works for the screen, which never waits: runs the user's requests to each debugger in order,
//! and fetches what the panes lack.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio::task::spawn_local;

use super::job::JobState;
use super::queues::{Queues, Request, Work};
use crate::config::SavedBreakpoint;
use crate::gdb::{Debugger, LiveSession};
use crate::journal::{DebuggerId, MessageKind, Note};
use crate::procedures::console::{self, Quit};
use crate::procedures::execution::interrupt;
use crate::procedures::launch::Setup;
use crate::procedures::ranks::preview;
use crate::procedures::{Launch, breakpoints, launch, prefetch};
use crate::report::words;
use crate::session::Want;

/// A repeatable key that has waited this long is dropped, so that holding one leaves no backlog.
const MAX_KEY_AGE: Duration = Duration::from_millis(250);
/// The most queries sent before the user gets a turn.
const BATCH: usize = 96;

#[derive(Clone)]
pub struct Driver(Rc<Inner>);

struct Inner {
    live: LiveSession,
    launch: Launch,
    queues: RefCell<Queues>,
    job: JobState,
    /// The debugger of each fetch and interrupt under way.
    background_tasks: RefCell<Vec<DebuggerId>>,
    failure: RefCell<Option<anyhow::Error>>,
    wants_to_quit: Cell<bool>,
    finished: Cell<u64>,
    /// Counts the user's requests and the panes' wants, for which prefetching stops.
    demands: Cell<u64>,
    is_prefetching: Cell<bool>,
    /// How the latest debugger's set-up went, once it is over.
    start: RefCell<Option<Result<(), String>>>,
}

impl Driver {
    pub fn new(live: LiveSession, launch: Launch) -> Self {
        Self(Rc::new(Inner {
            live,
            launch,
            queues: RefCell::default(),
            job: JobState::default(),
            background_tasks: RefCell::default(),
            failure: RefCell::default(),
            wants_to_quit: Cell::new(false),
            finished: Cell::new(0),
            demands: Cell::new(0),
            is_prefetching: Cell::new(false),
            start: RefCell::default(),
        }))
    }

    pub fn live(&self) -> &LiveSession {
        &self.0.live
    }

    pub fn launch(&self) -> &Launch {
        &self.0.launch
    }

    pub(super) fn job(&self) -> &JobState {
        &self.0.job
    }

    /// For a callback that the driver itself holds.
    pub(super) fn downgrade(&self) -> impl Fn() -> Option<Self> + use<> {
        let weak = Rc::downgrade(&self.0);
        move || weak.upgrade().map(Self)
    }

    /// Starts a debugger on the program, sets these breakpoints, and runs the commands of `-ex` and `-x`.
    pub fn start(&self, saved: Vec<SavedBreakpoint>, commands: Vec<Vec<String>>) -> Result<()> {
        let setup = Setup { follow: self.following().folder(), ..Setup::default() };
        let debugger = launch::spawn(&self.0.live, &self.0.launch, &setup)?.id();
        if self.0.live.session().is_job() {
            self.0.live.record(debugger, Note::RootReplaced.into());
        }
        let (launch, driver) = (self.0.launch.clone(), self.clone());
        self.queue(debugger, "starting the debugger", async move |gdb| {
            let opened = launch::open(&gdb, &launch, &setup).await;
            spawn_local(gdb.clone().detect_killed_inferiors());
            driver.0.start.replace(Some(opened.as_ref().map_err(|error| format!("{error:#}")).copied()));
            opened?;
            if gdb.ask(crate::protocol::MainSource).await.is_err()
                && !preview::show_launched_program(&gdb, &launch).await
            {
                launch::inspect_program(&gdb, &launch).await;
            }
            if let count @ 1.. = breakpoints::restore(&gdb, &saved).await {
                gdb.message(MessageKind::Notice, format!("Set {} from before.", words::counted(count, "breakpoint")));
            }
            driver.follow(&gdb).await;
            Ok(())
        });
        if !commands.is_empty() {
            let driver = self.clone();
            self.queue(debugger, "running -ex and -x", async move |gdb| {
                console::execute_files_with(&gdb, &commands, async |lines| driver.execute(&gdb, lines, true).await)
                    .await
            });
        }
        Ok(())
    }

    /// Runs `work` on the debugger after all earlier requests. Its error goes to the console and the status line.
    pub fn queue(
        &self,
        debugger: DebuggerId,
        label: &'static str,
        work: impl AsyncFnOnce(Debugger) -> Result<()> + 'static,
    ) {
        self.push(debugger, Request { label, work: Box::new(move |gdb| Box::pin(work(gdb))), expires: None });
    }

    /// Like [`Self::queue`], for a key that people hold down.
    pub(super) fn queue_repeatable(
        &self,
        debugger: DebuggerId,
        label: &'static str,
        work: impl AsyncFnOnce(Debugger) -> Result<()> + 'static,
    ) {
        let latest =
            self.0.queues.borrow().last_waiting(debugger).or(self.activity_of(debugger).map(|(label, _)| label));
        let is_repeat = latest == Some(label);
        let expires = is_repeat.then(|| self.0.live.now() + MAX_KEY_AGE);
        self.push(debugger, Request { label, work: Box::new(move |gdb| Box::pin(work(gdb))), expires });
    }

    /// Goes past the queue, and empties it.
    pub fn interrupt(&self, debugger: DebuggerId) {
        self.0.queues.borrow_mut().drop_waiting(debugger);
        self.background_task(debugger, async |gdb| interrupt::interrupt(&gdb).await);
    }

    /// Fetches what the panes lack, if GDB has nothing of the user's to do. Source files need no GDB.
    pub fn fetch_missing(&self, wants: Vec<Want>) {
        for (debugger, wants) in
            wants.into_iter().into_group_map_by(Want::debugger).into_iter().sorted_by_key(|it| it.0)
        {
            self.0.live.debugger(debugger).inspect(|gdb| self.fetch_from(gdb, wants));
        }
    }

    fn fetch_from(&self, gdb: &Debugger, wants: Vec<Want>) {
        let is_free = {
            let target = gdb.target();
            // A request that only waits for a thread to stop leaves GDB free, in non-stop mode.
            let request_waits = target.non_stop && target.is_running() && !target.hides_stops();
            let is_quiet = target.is_quiet() || self.0.is_prefetching.get();
            !self.0.background_tasks.borrow().contains(&gdb.id())
                && is_quiet
                && !target.is_checking()
                && (self.activity_of(gdb.id()).is_none() || request_waits)
        };
        let (files, mut queries): (Vec<_>, Vec<_>) =
            wants.into_iter().partition(|want| matches!(want, Want::Source(..)));
        if !files.is_empty() {
            let (gdb, driver) = (gdb.clone(), self.clone());
            spawn_local(async move {
                gdb.fetch(files).await;
                driver.0.finished.set(driver.finished() + 1);
                driver.0.live.wake_waiters();
            });
        }
        queries.truncate(BATCH);
        self.0.demands.set(self.0.demands.get() + u64::from(!queries.is_empty()));
        if is_free && !queries.is_empty() {
            self.background_task(gdb.id(), async |gdb| {
                gdb.fetch(queries).await;
                Ok(())
            });
        }
    }

    /// Fetches what replay will need of this stop, one query at a time, and gives up as soon as anything else is asked.
    pub fn prefetch(&self, debugger: DebuggerId) {
        let Some(gdb) = self.0.live.debugger(debugger).filter(|_| !self.0.is_prefetching.replace(true)) else { return };
        let (driver, demands) = (self.clone(), self.0.demands.get());
        spawn_local(async move {
            'prefetching: while let wants @ [_, ..] = &gdb.missing_from(prefetch::stop_summary)[..] {
                for want in wants {
                    if driver.0.demands.get() != demands || !driver.is_idle() {
                        break 'prefetching;
                    }
                    gdb.fetch(vec![want.clone()]).await;
                }
            }
            driver.0.is_prefetching.set(false);
        });
    }

    /// How many requests and fetches have ended. Each may have brought something to show.
    pub fn finished(&self) -> u64 {
        self.0.finished.get()
    }

    pub fn has_started(&self) -> bool {
        *self.0.start.borrow() == Some(Ok(()))
    }

    /// Why the debugger could not be given its program, process or core file.
    pub fn start_failure(&self) -> Option<String> {
        self.0.start.borrow().clone()?.err()
    }

    /// The selected debugger's request under way, and when it began.
    pub fn activity(&self) -> Option<(&'static str, Duration)> {
        self.activity_of(self.0.live.session().current)
    }

    pub(super) fn activity_of(&self, debugger: DebuggerId) -> Option<(&'static str, Duration)> {
        self.0.queues.borrow().current(debugger)
    }

    pub(super) fn has_waiting(&self, debugger: DebuggerId, label: &str) -> bool {
        self.0.queues.borrow().last_waiting(debugger) == Some(label)
    }

    /// Whether some request has lasted this long, with its program running.
    pub fn has_run_for(&self, duration: Duration) -> bool {
        let is_long =
            |debugger| self.activity_of(debugger).is_some_and(|(_, began)| self.0.live.now() > began + duration);
        self.0.queues.borrow().busy().any(|it| is_long(it) && self.0.live.session().target(it).is_running())
    }

    pub fn is_idle(&self) -> bool {
        self.0.queues.borrow().busy().next().is_none() && self.0.background_tasks.borrow().is_empty()
    }

    /// The first error since the last call. A script fails on it.
    pub fn take_failure(&self) -> Option<anyhow::Error> {
        self.0.failure.take()
    }

    pub fn wants_to_quit(&self) -> bool {
        self.0.wants_to_quit.get()
    }

    fn push(&self, debugger: DebuggerId, request: Request) {
        self.0.demands.set(self.0.demands.get() + 1);
        if self.0.queues.borrow_mut().push(debugger, request, self.0.live.now()) {
            spawn_local(self.clone().work_through_queue(debugger));
        }
    }

    async fn work_through_queue(self, debugger: DebuggerId) {
        let next = || self.0.queues.borrow_mut().next(debugger, self.0.live.now());
        while let Some(work) = next() {
            self.attempt(debugger, work).await;
        }
        self.0.live.wake_waiters();
    }

    fn background_task(&self, debugger: DebuggerId, work: impl AsyncFnOnce(Debugger) -> Result<()> + 'static) {
        let driver = self.clone();
        self.0.background_tasks.borrow_mut().push(debugger);
        spawn_local(async move {
            driver.attempt(debugger, Box::new(move |gdb| Box::pin(work(gdb)))).await;
            let mut tasks = driver.0.background_tasks.borrow_mut();
            tasks.iter().position(|&other| other == debugger).map(|index| tasks.swap_remove(index));
            driver.0.live.wake_waiters();
        });
    }

    async fn attempt(&self, debugger: DebuggerId, work: Work) {
        let Some(gdb) = self.0.live.debugger(debugger) else { return };
        let outcome = work(gdb.clone()).await;
        self.0.finished.set(self.0.finished.get() + 1);
        match outcome {
            Ok(()) => {}
            Err(error) if error.is::<Quit>() => self.0.wants_to_quit.set(true),
            Err(error) => {
                let error = launch::explain(&gdb, error);
                gdb.message(MessageKind::Error, format!("{error:#}"));
                self.0.failure.borrow_mut().get_or_insert(error);
            }
        }
    }
}
