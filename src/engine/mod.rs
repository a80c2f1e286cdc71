//! All that a front end needs: a session from a live debugger, a recording, or a live session's own past.
//!
//! It must not know the terminal or the panes.

mod driver;
mod follow_stop;
mod job;
mod queues;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub use driver::Driver;
pub use job::Rerun;

use crate::gdb::PastIndex;
use crate::journal::{DebuggerId, Focus, Note};
use crate::replay::{Player, SeekTarget};
use crate::session::Session;

pub struct Engine {
    driver: Option<Driver>,
    /// With a driver too, this is the past, and it is what the panes show.
    player: Option<Player>,
    pub is_playing: bool,
    pub speed: f64,
    /// The stop at which [`Self::follow_stop`] last did its work.
    followed_stop: Option<(usize, DebuggerId)>,
}

impl Engine {
    pub fn live(driver: Driver) -> Self {
        Self { driver: Some(driver), player: None, is_playing: false, speed: 1.0, followed_stop: None }
    }

    pub fn replaying(player: Player) -> Self {
        Self { driver: None, player: Some(player), is_playing: false, speed: 1.0, followed_stop: None }
    }

    pub fn session(&self) -> Rc<Session> {
        let live = || self.driver.as_ref().map(|driver| driver.live().session());
        self.player.as_ref().map(Player::session).or_else(live).unwrap_or_default()
    }

    /// The session's time, which runs on between entries.
    pub fn now(&self) -> Duration {
        let live = || self.driver.as_ref().map(|driver| driver.live().now());
        self.player.as_ref().map(Player::clock).or_else(live).unwrap_or_default()
    }

    /// Whether the panes show a live session's present.
    pub fn is_live(&self) -> bool {
        self.player.is_none()
    }

    pub fn player(&self) -> Option<&Player> {
        self.player.as_ref()
    }

    /// The driver, even while the panes show the past.
    pub fn background(&self) -> Option<&Driver> {
        self.driver.as_ref()
    }

    /// The driver, if the user can give commands now.
    pub fn driver(&self) -> Result<&Driver> {
        let driver = self.driver.as_ref().context("this is a recording, so there is no debugger to ask")?;
        ensure!(self.is_live(), "this is an earlier stop; use `:seek end` to return to the present");
        Ok(driver)
    }

    /// Moves the focus, and with it the panes to that debugger. Live, that is journalled, so replay follows it.
    pub fn focus(&mut self, debugger: DebuggerId, focus: Focus) {
        self.note(debugger, Note::Focused(focus));
    }

    /// Journals a note or, in a recording, applies it until the next seek.
    pub fn note(&mut self, debugger: DebuggerId, note: Note) {
        match (&mut self.player, &self.driver) {
            (Some(player), _) => player.annotate(debugger, note),
            (None, Some(driver)) => drop(driver.live().record(debugger, note.into())),
            (None, None) => {}
        }
    }

    pub fn seek(&mut self, to: SeekTarget) -> Result<()> {
        self.is_playing = false;
        let has_present = self.driver.is_some();
        if has_present && to == SeekTarget::End {
            self.player = None;
            return Ok(());
        }
        let was_live = self.is_live();
        let sought = self.past()?.seek(to);
        let is_at_present = self.driver.as_ref().is_some_and(|driver| {
            let present = driver.live().session();
            present.stops == self.session().stops
                && present.resumes == self.session().resumes
                && to != SeekTarget::Start
        });
        if is_at_present || (sought.is_err() && (was_live || (has_present && to == SeekTarget::Next))) {
            self.player = None;
        }
        sought.or_else(|error| if has_present && !was_live && to == SeekTarget::Next { Ok(()) } else { Err(error) })
    }

    pub fn seek_fraction(&mut self, fraction: f64) {
        if let Some(player) = &mut self.player {
            player.seek_time(player.duration().mul_f64(fraction.clamp(0.0, 1.0)));
        }
    }

    pub fn play(&mut self) -> Result<()> {
        let player = self.player.as_mut().context("this is the present; go to an earlier stop first, with <")?;
        if player.is_at_end() {
            player.seek(SeekTarget::Start)?;
        }
        self.is_playing = true;
        Ok(())
    }

    /// Lets time pass, if a recording is playing.
    pub fn tick(&mut self, elapsed: Duration) {
        if let Some(player) = self.player.as_mut().filter(|_| self.is_playing) {
            player.play(elapsed.mul_f64(self.speed));
            self.is_playing = !player.is_at_end();
        }
    }

    fn past(&mut self) -> Result<&mut Player> {
        if let (None, Some(driver)) = (&self.player, &self.driver) {
            let (live, bytes) = (driver.live(), driver.live().recorded_bytes()?);
            let past = match live.past_index() {
                Some(PastIndex { frame_starts, stops, checkpoints }) => {
                    Player::indexed(bytes, frame_starts, stops, checkpoints, live.session())
                }
                None => Player::open(bytes),
            };
            self.player = Some(past.context("cannot read this session's recording")?);
        }
        self.player.as_mut().context("there is nothing to replay")
    }
}
