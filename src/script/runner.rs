//! Runs a script's steps, each to its end before the next begins.

use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use crossterm::event::{Event, KeyCode, KeyEvent};
use tokio::time::{Instant, timeout, timeout_at};

use super::parse::{Script, StepKind, duration};
use super::state::state;
use super::{ScriptScreen, assert};
use crate::config::parse_key;
use crate::engine::Driver;
use crate::output::{FileKind, OutputFile};
use crate::procedures::console::run_has_ended;
use crate::procedures::ranks;
use crate::replay::SeekTarget;
use crate::screenshot;
use crate::session::{RankState, Session};
use crate::ui::Effect;

const USUAL_LIMIT: Duration = Duration::from_secs(60);
/// A program's output travels apart from GDB's, and may come a moment later.
const GRACE: Duration = Duration::from_millis(300);
/// How long a viewer gets to see a key, a typed letter and a command.
const KEY_TIME: Duration = Duration::from_millis(450);
const LETTER_TIME: Duration = Duration::from_millis(45);
const COMMAND_TIME: Duration = Duration::from_millis(300);

pub struct Runner {
    script_screen: Rc<ScriptScreen>,
    /// What `:timeout` has set.
    limit: Option<Duration>,
    /// How many of the console's lines have been copied to standard error.
    echoed: usize,
}

impl Runner {
    pub fn new(script_screen: Rc<ScriptScreen>) -> Self {
        Self { script_screen, limit: None, echoed: 0 }
    }

    /// Waits for the debugger's start and the commands of `-ex`. An error here is no script's fault.
    pub async fn prepare(&mut self) -> Result<()> {
        let Some(driver) = self.script_screen.driver() else { return Ok(()) };
        while !driver.is_idle() {
            self.script_screen.next_change(&driver).await;
            self.echo_console();
        }
        driver.take_failure().map_or(Ok(()), Err)
    }

    /// The error names the line as `FILE:LINE`.
    pub async fn run(&mut self, script: &Script) -> Result<()> {
        self.script_screen.settle(false).await;
        for step in &script.steps {
            let outcome = self.step(&step.kind).await;
            self.echo_console();
            self.script_screen.touched.notify_one();
            if self.has_quit() {
                break;
            }
            outcome.with_context(|| format!("{}:{}: {}", script.name, step.line, step.kind))?;
        }
        Ok(())
    }

    fn is_stress(&self) -> bool {
        self.script_screen.app.borrow().session().is_stress()
    }

    fn has_quit(&self) -> bool {
        self.script_screen.app.borrow().effects.contains(&Effect::Quit)
            || self.script_screen.driver().is_some_and(|driver| driver.wants_to_quit())
    }

    async fn step(&mut self, kind: &StepKind) -> Result<()> {
        let (name, argument) = match kind {
            StepKind::Action(line) => {
                line.split_once(char::is_whitespace).map_or((&**line, ""), |(name, argument)| (name, argument.trim()))
            }
            StepKind::Gdb(_) => ("", ""),
        };
        match &*name.to_ascii_lowercase() {
            "timeout" => self.limit = Some(duration(argument)?),
            "sleep" => self.script_screen.pass(duration(argument)?).await?,
            "quit" => self.script_screen.app.borrow_mut().effects.push(Effect::Quit),
            // A stress run has time limits of its own.
            "wait"
                if WaitCondition::read(argument) == WaitCondition::Exit && self.limit.is_none() && self.is_stress() =>
            {
                self.wait(argument).await?
            }
            name => {
                let limit = self.limit.unwrap_or(USUAL_LIMIT);
                let outcome = timeout(limit, self.limited_step(kind, name, argument)).await;
                outcome.map_err(|_| anyhow!("still waiting after {limit:?}; `:timeout` sets this limit"))??;
            }
        }
        Ok(())
    }

    async fn limited_step(&self, kind: &StepKind, name: &str, argument: &str) -> Result<()> {
        let script_screen = &self.script_screen;
        let needs = |what| if argument.is_empty() { Err(anyhow!("`:{name}` needs {what}")) } else { Ok(argument) };
        match (name, kind) {
            ("key", _) => {
                for name in needs("keys")?.split_whitespace() {
                    self.press(parse_key(name)?.into(), Some(name), KEY_TIME).await?;
                }
            }
            ("type", _) => {
                for letter in needs("text")?.chars() {
                    self.press(KeyCode::Char(letter).into(), None, LETTER_TIME).await?;
                }
            }
            ("caption", _) => {
                script_screen.app.borrow_mut().caption = Some(argument.to_owned()).filter(|text| !text.is_empty())
            }
            ("wait", _) => self.wait(needs("stop, exit or text")?).await?,
            ("expect", _) => self.expect(needs("text")?).await?,
            ("expect-not", _) => {
                ensure!(!self.screen_holds(needs("text")?).await, "expected the screen not to hold `{argument}`")
            }
            ("assert", _) => assert::assert(&self.report().await, needs("a claim")?)?,
            ("screen", _) => self.print(&self.screen().await)?,
            ("state", _) => {
                script_screen.settle(false).await;
                self.print(&format!("{}\n", state(script_screen.app.borrow().session().current_target())))?
            }
            ("screenshot", _) => {
                screenshot::save(&script_screen.settle_with_colours().await, needs("a file")?.as_ref())?
            }
            ("report", _) => {
                let json = format!("{:#}\n", self.report().await);
                if argument.is_empty() {
                    self.print(&json)?
                } else {
                    OutputFile::new(argument, FileKind::Report).write(json)?
                }
            }
            (_, StepKind::Gdb(lines)) => self.command(|app| app.command(lines.clone())).await?,
            (_, StepKind::Action(line)) => self.action(line).await?,
        }
        Ok(())
    }

    /// An action that resumes the program lasts until the next stop, as GDB's own commands do.
    async fn action(&self, line: &str) -> Result<()> {
        let driver = self.script_screen.driver().filter(|driver| !driver.live().session().is_stress());
        let count = |driver: &Driver| {
            let session = driver.live().session();
            let is_running = session.chosen_debuggers().iter().all(|&it| session.target(it).is_running());
            (session.current_target().stops, session.debugger_stops, driver.resumes(), is_running)
        };
        let before = driver.as_ref().map(count);
        self.command(|app| app.perform(line)).await?;
        let Some((driver, (stops, stops_in_job, resumes, was_running))) = driver.zip(before) else { return Ok(()) };
        let live = driver.live();
        // A job's ranks also stop and start by themselves, during actions that move nothing.
        if !was_running && (!live.session().is_job() || driver.resumes() > resumes) {
            tokio::select! {
                () = live.until(|session| !session.is_job() && run_has_ended(session.current_target(), stops)) => {}
                () = ranks::until_stopped(live, stops_in_job) => {}
            }
            self.script_screen.settle(false).await;
        }
        Ok(())
    }

    /// Runs a GDB command or an action to its end, and fails if it does.
    async fn command(&self, begin: impl FnOnce(&mut crate::ui::App) -> Result<()>) -> Result<()> {
        self.take_failure();
        begin(&mut self.script_screen.app.borrow_mut())?;
        if let Some(driver) = self.script_screen.driver() {
            driver.live().until(|_| driver.is_idle()).await;
        }
        self.script_screen.settle(false).await;
        self.take_failure().map_or(Ok(()), Err)?;
        self.script_screen.hold(if self.script_screen.is_headless { COMMAND_TIME } else { Duration::ZERO }).await
    }

    fn take_failure(&self) -> Option<anyhow::Error> {
        let of_app = self.script_screen.app.borrow_mut().failure.take();
        self.script_screen.driver().and_then(|driver| driver.take_failure()).or(of_app)
    }

    async fn press(&self, key: KeyEvent, shown: Option<&str>, time: Duration) -> Result<()> {
        let is_watched = !self.script_screen.is_headless || self.script_screen.screencast.borrow().is_some();
        self.script_screen.app.borrow_mut().handle(Event::Key(key));
        // A line typed into the palette may be one of ours.
        let lines: Vec<_> = self
            .script_screen
            .app
            .borrow_mut()
            .effects
            .extract_if(.., |effect| matches!(effect, Effect::Script(_)))
            .collect();
        for line in lines {
            if let Effect::Script(line) = line {
                Box::pin(
                    Runner { script_screen: self.script_screen.clone(), ..*self }
                        .run(&Script::parse("the palette", &line)?),
                )
                .await?;
            }
        }
        self.script_screen.settle(false).await;
        self.script_screen.app.borrow_mut().pressed = shown.filter(|_| is_watched).map(str::to_owned);
        let shown = self.script_screen.hold(time).await;
        self.script_screen.app.borrow_mut().pressed = None;
        shown
    }

    async fn screen(&self) -> String {
        screenshot::text(&self.script_screen.settle(false).await)
    }

    async fn screen_holds(&self, text: &str) -> bool {
        let screen = self.script_screen.settle(false).await;
        super::expect::screen_holds(&mut self.script_screen.app.borrow_mut(), &screen, text)
    }

    async fn report(&self) -> serde_json::Value {
        self.script_screen.settle(true).await;
        self.script_screen.app.borrow().report().0
    }

    async fn expect(&self, text: &str) -> Result<()> {
        let deadline = Instant::now() + GRACE;
        while !self.screen_holds(text).await {
            let driver = self.script_screen.driver().filter(|_| Instant::now() < deadline);
            let Some(driver) = driver else {
                let is_echo = self.screen().await.contains(text);
                let hint = if is_echo { "; it is there only as part of a command or a caption" } else { "" };
                bail!("expected the screen to hold `{text}`{hint}");
            };
            timeout_at(deadline, self.script_screen.next_change(&driver)).await.ok();
        }
        Ok(())
    }

    async fn wait(&self, what: &str) -> Result<()> {
        let awaited = WaitCondition::read(what);
        let stops = self.script_screen.app.borrow().session().stops;
        loop {
            let has_text = self.screen_holds(what).await;
            let session = self.script_screen.app.borrow().session();
            let has_come = match awaited {
                WaitCondition::Stop => has_stopped(&session, stops),
                WaitCondition::Exit => has_exited(&session),
                WaitCondition::Text => has_text,
            };
            if has_come {
                return self.script_screen.hold(Duration::ZERO).await;
            }
            ensure!(
                !session.current_target().has_ended() || session.is_stress() || session.is_job(),
                "the debugger has ended, so `{what}` cannot come"
            );
            if let Some(stress) = session.stress.as_ref().filter(|_| self.script_screen.app.borrow().engine.is_live()) {
                ensure!(
                    stress.finish.is_none() || session.current_target().is_running(),
                    "the run is over, so `{what}` cannot come"
                );
                let is_stuck = stress.is_paused && self.script_screen.is_headless && awaited == WaitCondition::Exit;
                ensure!(!is_stuck, "the run is paused, so it cannot end; `:resume` lets it go on");
            }
            drop(session);
            self.advance(what).await?;
        }
    }

    /// Lets the session go on: live by waiting, in a recording by playing or by going to the next stop.
    async fn advance(&self, what: &str) -> Result<()> {
        let (is_live, is_playing) =
            (self.script_screen.app.borrow().engine.is_live(), self.script_screen.app.borrow().engine.is_playing);
        if let Some(driver) = self.script_screen.driver().filter(|_| is_live) {
            timeout(Duration::from_secs(1), self.script_screen.next_change(&driver)).await.ok();
            return self
                .script_screen
                .hold(if self.script_screen.is_headless { LETTER_TIME } else { Duration::ZERO })
                .await;
        }
        if is_playing {
            return self.script_screen.pass(Duration::from_millis(100)).await;
        }
        let engine = &mut self.script_screen.app.borrow_mut().engine;
        ensure!(!engine.player().is_some_and(|player| player.is_at_end()), "the recording ends before `{what}`");
        engine.seek(SeekTarget::Next).or_else(|_| engine.seek(SeekTarget::End))
    }

    fn print(&self, text: &str) -> Result<()> {
        if self.script_screen.is_headless {
            std::io::stdout().write_all(text.as_bytes())?;
        } else {
            self.script_screen.held_output.borrow_mut().push_str(text);
        }
        Ok(())
    }

    /// Off screen, the console goes to standard error, as it would go to the terminal with `gdb -batch`.
    fn echo_console(&mut self) {
        let Some(driver) = self.script_screen.driver().filter(|_| self.script_screen.is_headless) else { return };
        let session = driver.live().session();
        let (lines, count) = session.console.since(self.echoed);
        self.echoed = count;
        let labelled = |line: &crate::session::Line| match line.debugger.and_then(|debugger| session.rank(debugger)) {
            Some(rank) if !line.text.is_empty() => line.labelled(rank.name.number()).text + "\n",
            _ => format!("{}\n", line.text),
        };
        let text: String = lines.map(labelled).collect();
        std::io::stderr().write_all(text.as_bytes()).ok();
    }
}

/// What `:wait` was given.
#[derive(Clone, Copy, PartialEq)]
enum WaitCondition {
    Stop,
    Exit,
    Text,
}

impl WaitCondition {
    fn read(argument: &str) -> Self {
        match &*argument.to_ascii_lowercase() {
            "stop" => Self::Stop,
            "exit" => Self::Exit,
            _ => Self::Text,
        }
    }
}

fn has_stopped(session: &Session, stops_before: usize) -> bool {
    if session.is_job() && session.ranks().iter().any(|rank| rank.target.rank_state().is_stopped()) {
        return true;
    }
    let target = session.current_target();
    let is_at_stop = target.stop.is_some() || (session.stops > 0 && !target.has_process());
    is_at_stop && (!target.is_running() || target.non_stop) || (target.non_stop && session.stops > stops_before)
}

fn has_exited(session: &Session) -> bool {
    if let Some(stress) = &session.stress {
        return stress.finish.is_some();
    }
    let target = if session.is_job() { session.target(session.root()) } else { session.current_target() };
    // A launcher can end before the news of its ranks' ends has come from their debuggers.
    !target.has_process()
        && target.inferiors.values().any(|inferior| inferior.ending.is_some())
        && session.ranks().iter().all(|rank| rank.target.rank_state() != RankState::Running)
}
