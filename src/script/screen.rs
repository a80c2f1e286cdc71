//! Where a script runs: the app, a screen of some size, and a clock that is virtual when there is no terminal.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::engine::Driver;
use crate::procedures::prefetch;
use crate::screenshot::Screencast;
use crate::session::Want;
use crate::ui::App;

/// The time between two frames of a recording that plays off screen.
const FRAME: Duration = Duration::from_millis(100);
/// A step that runs for longer than this is taken for a running program, which nothing waits for.
const LONG_STEP: Duration = Duration::from_secs(3);

pub struct ScriptScreen {
    pub app: RefCell<App>,
    pub size: Cell<Size>,
    /// Off screen, time passes only as the script says.
    pub is_headless: bool,
    pub screencast: RefCell<Option<Screencast>>,
    /// What `:screen` and `:report` print while the terminal is in use. It is written on leaving.
    pub held_output: RefCell<String>,
    /// Tells the terminal that a script changed the app.
    pub touched: Notify,
    clock: Cell<Duration>,
}

impl ScriptScreen {
    pub fn new(app: App, size: Size, is_headless: bool, screencast: Option<Screencast>) -> Rc<Self> {
        Rc::new(Self {
            app: RefCell::new(app),
            size: Cell::new(size),
            is_headless,
            screencast: RefCell::new(screencast),
            held_output: RefCell::default(),
            touched: Notify::new(),
            clock: Cell::default(),
        })
    }

    pub fn driver(&self) -> Option<Driver> {
        self.app.borrow().engine.background().cloned()
    }

    pub fn clock(&self) -> Duration {
        self.clock.get()
    }

    /// Draws a frame, and gives it with what its panes lack.
    pub fn render(&self) -> (Buffer, Vec<Want>) {
        let Size { width, height } = self.size.get();
        let mut screen = Buffer::empty(Rect::new(0, 0, width, height));
        let wants = self.app.borrow_mut().update_and_draw(&mut screen);
        (screen, wants)
    }

    /// Waits until the user's commands are done and the panes, and the report if asked, have what they asked for.
    pub async fn settle(&self, with_report: bool) -> Buffer {
        loop {
            let (screen, mut wants) = self.render();
            if with_report {
                wants.extend(self.app.borrow().report().1);
            }
            let Some(driver) = self.driver() else { return screen };
            let is_busy = {
                let session = driver.live().session();
                let target = session.current_target();
                let is_long = driver.has_run_for(LONG_STEP);
                let is_deaf = target.is_running() && target.unanswered().is_some();
                let is_done = driver.is_idle() && (wants.is_empty() || is_deaf);
                !is_long && !is_done
            };
            if !is_busy {
                return screen;
            }
            driver.fetch_missing(wants);
            timeout(LONG_STEP, self.next_change(&driver)).await.ok();
        }
    }

    /// Like [`Self::settle`], with the source coloured too.
    pub async fn settle_with_colours(&self) -> Buffer {
        loop {
            let screen = self.settle(false).await;
            let wake = Some(self.app.borrow()).filter(|app| app.is_colouring()).map(|app| app.wake.clone());
            let Some(wake) = wake else { return screen };
            // On screen, the terminal may take the signal first.
            timeout(FRAME, wake.notified()).await.ok();
        }
    }

    /// Waits for the session to change, and then for the rest of a burst of records.
    pub async fn next_change(&self, driver: &Driver) {
        let live = driver.live();
        live.changed_since(live.changes()).await;
        let is_quiet = |session: &crate::session::Session| driver.is_idle() && !session.current_target().is_running();
        timeout(Duration::from_millis(20), live.until(is_quiet)).await.ok();
    }

    /// Shows the present screen for a while: to a viewer, or in the screencast.
    pub async fn hold(&self, duration: Duration) -> Result<()> {
        self.touched.notify_one();
        if !self.is_headless {
            sleep(duration).await;
        } else if self.screencast.borrow().is_some() {
            let screen = self.settle_with_colours().await;
            self.screencast
                .borrow_mut()
                .iter_mut()
                .try_for_each(|screencast| screencast.frame(self.clock.get(), &screen))?;
            self.clock.set(self.clock.get() + duration);
        }
        Ok(())
    }

    /// Lets time pass. Off screen it takes none, unless a live program needs it.
    pub async fn pass(&self, duration: Duration) -> Result<()> {
        if !self.is_headless {
            return self.hold(duration).await;
        }
        let mut left = duration;
        while !left.is_zero() {
            let is_playing = self.app.borrow().engine.is_playing;
            let is_running = self.app.borrow().is_animated() && !is_playing
                || self.driver().is_some_and(|driver| driver.live().session().current_target().is_running());
            let slice = if is_playing || is_running { left.min(FRAME) } else { left };
            let began = Instant::now();
            self.hold(slice).await?;
            if is_running {
                tokio::time::sleep_until(began + slice).await;
            } else if slice >= prefetch::QUIET {
                self.prefetch().await;
            }
            self.app.borrow_mut().engine.tick(slice);
            left -= slice;
        }
        Ok(())
    }

    async fn prefetch(&self) {
        if let Some(gdb) = self.driver().and_then(|driver| driver.live().current()) {
            gdb.gather(prefetch::stop_summary).await;
        }
    }
}
