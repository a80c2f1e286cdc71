//! Works for the screen, which never waits: runs the user's requests in order, and fetches what the panes lack.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::spawn_local;

use crate::config::SavedBreakpoint;
use crate::diagnosis::words;
use crate::gdb::{Debugger, LiveSession};
use crate::journal::MessageKind;
use crate::procedures::console::{self, Quit};
use crate::procedures::execution::interrupt;
use crate::procedures::launch::Setup;
use crate::procedures::{Launch, breakpoints, launch, prefetch};
use crate::session::Want;

/// A repeatable key that has waited this long is dropped, so that holding one leaves no backlog.
const SHELF_LIFE: Duration = Duration::from_millis(250);
/// The most queries sent before the user gets a turn.
const BATCH: usize = 96;

type Work = Box<dyn FnOnce(Debugger) -> Pin<Box<dyn Future<Output = Result<()>>>>>;

#[derive(Clone)]
pub struct Driver(Rc<Inner>);

struct Inner {
    live: LiveSession,
    launch: Launch,
    queue: RefCell<VecDeque<Request>>,
    /// The job under way, and when it began.
    current: Cell<Option<(&'static str, Duration)>>,
    /// Fetches and interrupts under way.
    errands: Cell<usize>,
    failure: RefCell<Option<anyhow::Error>>,
    wants_to_quit: Cell<bool>,
    finished: Cell<u64>,
    /// Counts the user's requests and the panes' wants, to which the recording's bundle gives way.
    demands: Cell<u64>,
    is_gathering: Cell<bool>,
    /// How the latest debugger's set-up went, once it is over.
    start: RefCell<Option<Result<(), String>>>,
}

struct Request {
    label: &'static str,
    work: Work,
    expires: Option<Duration>,
}

impl Driver {
    pub fn new(live: LiveSession, launch: Launch) -> Self {
        Self(Rc::new(Inner {
            live,
            launch,
            queue: RefCell::default(),
            current: Cell::new(None),
            errands: Cell::new(0),
            failure: RefCell::default(),
            wants_to_quit: Cell::new(false),
            finished: Cell::new(0),
            demands: Cell::new(0),
            is_gathering: Cell::new(false),
            start: RefCell::default(),
        }))
    }

    pub fn live(&self) -> &LiveSession {
        &self.0.live
    }

    pub fn launch(&self) -> &Launch {
        &self.0.launch
    }

    /// Starts a debugger on the program, sets these breakpoints, and runs the commands of `-ex` and `-x`.
    pub fn start(&self, saved: Vec<SavedBreakpoint>, commands: Vec<Vec<String>>) -> Result<()> {
        launch::spawn(&self.0.live, &self.0.launch, &Setup::default())?;
        let (launch, driver) = (self.0.launch.clone(), self.clone());
        self.queue("starting the debugger", async move |gdb| {
            let opened = launch::open(&gdb, &launch, &Setup::default()).await;
            spawn_local(gdb.clone().detect_killed_inferiors());
            driver.0.start.replace(Some(opened.as_ref().map_err(|error| format!("{error:#}")).copied()));
            opened?;
            launch::inspect_program(&gdb, &launch).await;
            if let count @ 1.. = breakpoints::restore(&gdb, &saved).await {
                gdb.message(MessageKind::Notice, format!("Set {} from before.", words::count(count, "breakpoint")));
            }
            Ok(())
        });
        if !commands.is_empty() {
            self.queue("running -ex and -x", async move |gdb| console::execute_files(&gdb, &commands).await);
        }
        Ok(())
    }

    /// Runs `work` on the shown debugger after all earlier requests. Its error goes to the console and the status line.
    pub fn queue(&self, label: &'static str, work: impl AsyncFnOnce(Debugger) -> Result<()> + 'static) {
        self.push(Request { label, work: Box::new(move |gdb| Box::pin(work(gdb))), expires: None });
    }

    /// Like [`Self::queue`], for a key that people hold down.
    pub fn queue_repeatable(&self, label: &'static str, work: impl AsyncFnOnce(Debugger) -> Result<()> + 'static) {
        let is_repeat =
            self.0.queue.borrow().back().map(|job| job.label).or(self.0.current.get().map(|(label, _)| label))
                == Some(label);
        let expires = is_repeat.then(|| self.0.live.now() + SHELF_LIFE);
        self.push(Request { label, work: Box::new(move |gdb| Box::pin(work(gdb))), expires });
    }

    /// Goes past the queue, and empties it.
    pub fn interrupt(&self) {
        self.0.queue.borrow_mut().clear();
        self.background_task(async |gdb| interrupt::interrupt(&gdb).await);
    }

    /// Fetches what the panes lack, if GDB has nothing of the user's to do. Source files need no GDB.
    pub fn fetch_missing(&self, wants: Vec<Want>) {
        let Some(gdb) = self.0.live.current() else { return };
        let is_free = {
            let target = gdb.target();
            // A job that only waits for a thread to stop leaves GDB free, in non-stop mode.
            let job_waits = target.non_stop && target.is_running() && !target.hides_stops();
            let is_quiet = target.unanswered().is_none() || self.0.is_gathering.get();
            self.0.errands.get() == 0 && is_quiet && (self.0.current.get().is_none() || job_waits)
        };
        let (files, mut queries): (Vec<_>, Vec<_>) =
            wants.into_iter().partition(|want| matches!(want, Want::Source(_)));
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
            self.background_task(async |gdb| {
                gdb.fetch(queries).await;
                Ok(())
            });
        }
    }

    /// Fetches the recording's bundle one query at a time, and gives up as soon as anything else is asked.
    pub fn prefetch(&self) {
        let Some(gdb) = self.0.live.current().filter(|_| !self.0.is_gathering.replace(true)) else { return };
        let (driver, demands) = (self.clone(), self.0.demands.get());
        spawn_local(async move {
            'gathering: while let wants @ [_, ..] = &gdb.missing_from(prefetch::stop_summary)[..] {
                for want in wants {
                    if driver.0.demands.get() != demands || !driver.is_idle() {
                        break 'gathering;
                    }
                    gdb.fetch(vec![want.clone()]).await;
                }
            }
            driver.0.is_gathering.set(false);
        });
    }

    /// How many jobs and fetches have ended. Each may have brought something to show.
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

    /// The job under way, and when it began.
    pub fn activity(&self) -> Option<(&'static str, Duration)> {
        self.0.current.get()
    }

    pub fn is_idle(&self) -> bool {
        self.0.current.get().is_none() && self.0.errands.get() == 0
    }

    /// The first error since the last call. A script fails on it.
    pub fn take_failure(&self) -> Option<anyhow::Error> {
        self.0.failure.take()
    }

    pub fn wants_to_quit(&self) -> bool {
        self.0.wants_to_quit.get()
    }

    fn push(&self, job: Request) {
        let label = job.label;
        self.0.demands.set(self.0.demands.get() + 1);
        self.0.queue.borrow_mut().push_back(job);
        if self.0.current.get().is_none() {
            self.0.current.set(Some((label, self.0.live.now())));
            spawn_local(self.clone().work_through_queue());
        }
    }

    async fn work_through_queue(self) {
        while let Some(job) = self.next_request() {
            self.0.current.set(Some((job.label, self.0.live.now())));
            self.attempt(job.work).await;
        }
        self.0.current.set(None);
        self.0.live.wake_waiters();
    }

    fn next_request(&self) -> Option<Request> {
        let mut queue = self.0.queue.borrow_mut();
        std::iter::from_fn(|| queue.pop_front())
            .find(|job| job.expires.is_none_or(|expires| self.0.live.now() < expires))
    }

    fn background_task(&self, work: impl AsyncFnOnce(Debugger) -> Result<()> + 'static) {
        let driver = self.clone();
        self.0.errands.set(self.0.errands.get() + 1);
        spawn_local(async move {
            driver.attempt(Box::new(move |gdb| Box::pin(work(gdb)))).await;
            driver.0.errands.set(driver.0.errands.get() - 1);
            driver.0.live.wake_waiters();
        });
    }

    async fn attempt(&self, work: Work) {
        let Some(gdb) = self.0.live.current() else { return };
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
