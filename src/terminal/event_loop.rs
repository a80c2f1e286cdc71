//! Waits for keys, signals and changes of the session, and draws when needed. Input always comes first.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossterm::event::{Event, EventStream, KeyCode};
use futures_util::future::OptionFuture;
use futures_util::stream::SelectAll;
use futures_util::{FutureExt, StreamExt};
use ratatui::layout::Size;
use rustix::process::Signal;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep_until};

use super::modes::{self, Screen};
use super::steady::Steady;
use crate::engine::Driver;
use crate::procedures::prefetch;
use crate::protocol::SourceLine;
use crate::script::{Runner, Script, ScriptScreen};
use crate::signals::Listener;
use crate::ui::{Effect, MAX_SCREEN};

/// A change that is not a stop or an answer is drawn after this long, so that several are drawn together.
const TIMEOUT: Duration = Duration::from_millis(60);
/// A command that ends sooner than this is drawn once, with its outcome. GDB tends to be woken on our own processor,
/// where it would wait for a frame.
const HEAD_START: Duration = Duration::from_millis(30);
/// With no time at all, crossterm does not look for input.
const GLANCE: Duration = Duration::from_micros(20);
const ANIMATION: Duration = Duration::from_millis(80);
/// The header counts the seconds of a run or of slow work.
const BUSY_TICK: Duration = Duration::from_millis(500);

/// A script that plays while the user watches.
pub struct RunningScript {
    pub script: Script,
    /// A tour gives way to any key. The user's own script gives way to Esc.
    pub is_tour: bool,
}

struct EventLoop {
    script_screen: Rc<ScriptScreen>,
    driver: Option<Driver>,
    screen: Screen,
    began: Instant,
    drawn: Instant,
    /// When to draw next, if anything is waiting to be shown.
    due: Option<Instant>,
    /// When to prefetch more for the recording.
    quiet: Option<Instant>,
    /// Set during a step, with the input that began it.
    steady: Option<(Steady, Event)>,
    seen_changes: u64,
    seen_progress: Progress,
    script: Option<(JoinHandle<Result<()>>, bool)>,
    script_failure: Option<anyhow::Error>,
}

/// What is drawn at once when it changes.
#[derive(Default, PartialEq)]
struct Progress {
    stops: usize,
    finished: u64,
}

/// Runs until the user or a signal ends it. Gives the error of a script that failed.
pub async fn run(
    script_screen: Rc<ScriptScreen>,
    playing: Option<RunningScript>,
    uses_mouse: bool,
) -> Result<Option<anyhow::Error>> {
    let mut endings = [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT]
        .map(Listener::new)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    let mut suspensions = Listener::new(Signal::TSTP)?;
    let mut continuations = Listener::new(Signal::CONT)?;
    let wake = script_screen.app.borrow().wake.clone();
    let mut state = EventLoop::new(
        script_screen.clone(),
        Screen::take(uses_mouse).context("cannot use this terminal; pass --headless")?,
        playing,
    );
    state.draw()?;
    let mut events = input_events();
    loop {
        let (driver, seen) = (state.driver.clone(), state.seen_changes);
        let news = OptionFuture::from(driver.as_ref().map(|driver| driver.live().changed_since(seen)));
        let ending = futures_util::future::select_all(endings.iter_mut().map(|ending| ending.recv().boxed()));
        tokio::select! {
            biased;
            _ = ending => break,
            event = events.next() => {
                let Some(Ok(event)) = event else { break };
                state.input(event);
                // Keys that are already waiting are all handled before one frame is drawn.
                while crossterm::event::poll(GLANCE).unwrap_or(false) && state.script_screen.app.borrow().effects.is_empty() {
                    state.input(crossterm::event::read()?);
                }
            }
            _ = suspensions.recv() => script_screen.app.borrow_mut().effects.push(Effect::Suspend),
            _ = continuations.recv() => state.reenter()?,
            Some(outcome) = async { Some((&mut state.script.as_mut()?.0).await) } => state.script_ended(outcome.unwrap_or(Ok(()))),
            () = script_screen.touched.notified() => state.draw_by(Instant::now()),
            () = wake.notified() => state.draw_by(Instant::now()),
            Some(()) = OptionFuture::from(state.due.map(sleep_until)) => {}
            Some(()) = news => state.session_changed(),
            Some(()) = OptionFuture::from(state.quiet.map(sleep_until)) => state.gather(),
        }
        let effects = std::mem::take(&mut script_screen.app.borrow_mut().effects);
        if effects.contains(&Effect::Quit) || state.driver.as_ref().is_some_and(Driver::wants_to_quit) {
            break;
        }
        for effect in effects {
            // An editor or a shell must get the keys meanwhile.
            drop(events);
            if let Err(error) = state.carry_out(effect).await {
                script_screen.app.borrow_mut().show_error(error);
            }
            events = input_events();
            state.draw_by(Instant::now());
        }
        if state.due.is_some_and(|due| due <= Instant::now()) {
            state.draw()?;
        }
    }
    state.script.take().inspect(|(script, _)| script.abort());
    script_screen.screencast.take().map(|screencast| screencast.finish(state.began.elapsed())).transpose()?;
    Ok(state.script_failure)
}

/// Each poll of a waiting `EventStream` spins on a lock that its thread holds. Within a set, it is polled only once woken.
fn input_events() -> SelectAll<EventStream> {
    SelectAll::from_iter([EventStream::new()])
}

impl EventLoop {
    fn new(script_screen: Rc<ScriptScreen>, screen: Screen, playing: Option<RunningScript>) -> Self {
        let script = playing.map(|RunningScript { script, is_tour }| {
            let mut runner = Runner::new(script_screen.clone());
            let played = async move {
                runner.prepare().await?;
                runner.run(&script).await
            };
            (spawn_local(played), is_tour)
        });
        let now = Instant::now();
        Self {
            driver: script_screen.driver(),
            script_screen,
            screen,
            began: now,
            drawn: now,
            due: None,
            quiet: None,
            steady: None,
            seen_changes: 0,
            seen_progress: Progress::default(),
            script,
            script_failure: None,
        }
    }

    fn input(&mut self, event: Event) {
        let is_idle = |driver: &Option<Driver>| driver.as_ref().is_none_or(Driver::is_idle);
        let was_idle = is_idle(&self.driver);
        let (input, is_plain) = (event.clone(), self.script_screen.app.borrow().is_at_rest());
        let is_key = matches!(event, Event::Key(_));
        let is_escape = matches!(event, Event::Key(key) if key.code == KeyCode::Esc);
        if let Some((script, is_tour)) = self.script.take_if(|(_, is_tour)| is_escape || (is_key && *is_tour)) {
            script.abort();
            let mut app = self.script_screen.app.borrow_mut();
            (app.caption, app.pressed, app.engine.is_playing) = (None, None, false);
            app.handle(event);
            app.show_message(if is_tour {
                "You left the tour. The recording is yours to explore."
            } else {
                "The script was stopped."
            });
        } else {
            self.script_screen.app.borrow_mut().handle(event);
        }
        self.quiet = self.quiet.map(|_| Instant::now() + prefetch::QUIET);
        let has_set_to_work = was_idle && !is_idle(&self.driver);
        // A key that is held down renews nothing, or the panes would stay out of date for as long.
        self.steady.take_if(|(_, first)| *first != input);
        if has_set_to_work && is_plain && self.steady.is_none() {
            self.steady = Some((Steady::begin(self.script_screen.app.borrow().code_areas()), input));
        }
        self.draw_by(Instant::now() + if has_set_to_work { HEAD_START } else { Duration::ZERO });
    }

    fn session_changed(&mut self) {
        let Some(driver) = &self.driver else { return };
        self.seen_changes = driver.live().changes();
        let session = driver.live().session();
        let target = session.current_target();
        let progress = Progress { stops: session.stops, finished: driver.finished() };
        // In non-stop mode thousands of stops may come, and only the first is urgent.
        let is_flood = target.non_stop && target.is_running() && self.drawn.elapsed() < TIMEOUT;
        let is_urgent = progress != self.seen_progress && !is_flood;
        self.seen_progress = progress;
        self.draw_by(Instant::now() + if is_urgent { Duration::ZERO } else { TIMEOUT });
    }

    fn draw_by(&mut self, time: Instant) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    fn draw(&mut self) -> Result<()> {
        let (width, height) = crossterm::terminal::size()?;
        self.script_screen.size.set(Size::new(width.min(MAX_SCREEN.width), height.min(MAX_SCREEN.height)));
        self.script_screen.app.borrow_mut().engine.tick(self.drawn.elapsed().min(ANIMATION * 2));
        self.drawn = Instant::now();
        self.steady.take_if(|(steady, _)| steady.until <= Instant::now());
        self.script_screen.app.borrow_mut().is_steady = self.steady.is_some();
        let (mut frame, wants) = self.script_screen.render();
        if let Some(driver) = &self.driver {
            let (code, is_whole) = (self.script_screen.app.borrow().code_areas(), wants.is_empty() && driver.is_idle());
            self.steady.take_if(|(steady, _)| is_whole || steady.code != code);
            let is_running = driver.live().session().current_target().is_running();
            self.steady.iter().for_each(|(steady, _)| steady.apply(self.screen.shown(), &mut frame, is_running));
        }
        self.script_screen
            .screencast
            .borrow_mut()
            .iter_mut()
            .try_for_each(|screencast| screencast.frame(self.began.elapsed(), &frame))?;
        self.screen.show(frame)?;

        let mut is_busy = false;
        if let Some(driver) = &self.driver {
            let session = driver.live().session();
            let target = session.current_target();
            is_busy = !driver.is_idle() || target.is_running() || target.unanswered().is_some();
            let is_at_rest = wants.is_empty() && target.stop.is_some() && !is_busy;
            self.quiet = is_at_rest.then(|| self.quiet.unwrap_or(Instant::now() + prefetch::QUIET));
            drop(session);
            driver.fetch_missing(wants);
        }
        let tick =
            if self.script_screen.app.borrow().is_animated() { Some(ANIMATION) } else { is_busy.then_some(BUSY_TICK) };
        self.due = tick.map(|tick| Instant::now() + tick);
        if let Some((steady, _)) = &self.steady {
            self.draw_by(steady.until);
        }
        Ok(())
    }

    fn gather(&mut self) {
        self.quiet = None;
        if let Some(driver) = &self.driver {
            driver.prefetch(driver.live().session().current);
        }
    }

    fn script_ended(&mut self, outcome: Result<()>) {
        self.script = None;
        if let Err(error) = outcome {
            self.script_screen.app.borrow_mut().show_error(anyhow::anyhow!("{error:#}"));
            self.script_failure = Some(error);
        }
        self.draw_by(Instant::now());
    }

    fn reenter(&mut self) -> Result<()> {
        self.draw_by(Instant::now());
        Ok(self.screen.enter()?)
    }

    async fn carry_out(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::Quit => {}
            Effect::Redraw => self.screen.forget(),
            Effect::Copy(text) => self.screen.copy(&text)?,
            Effect::Suspend => {
                modes::release();
                // The shell waits for the whole job, which may be a wrapper and us.
                rustix::process::kill_current_process_group(Signal::TSTP)?;
                self.reenter()?;
            }
            Effect::Edit(place) => {
                modes::release();
                let edited = edit(&place).await;
                self.reenter()?;
                if let Some(gdb) = self.driver.as_ref().and_then(|driver| driver.live().current()) {
                    spawn_local(async move { gdb.fetch_edited_source(place.file).await });
                }
                edited?;
            }
            Effect::Script(line) => {
                let (script_screen, script) = (self.script_screen.clone(), Script::parse("the palette", &line)?);
                spawn_local(async move {
                    match Runner::new(script_screen.clone()).run(&script).await {
                        Ok(()) if script_screen.held_output.borrow().is_empty() => {
                            script_screen.app.borrow_mut().show_message(format!("Done: {line}"))
                        }
                        Ok(()) => script_screen
                            .app
                            .borrow_mut()
                            .show_message(format!("Done: {line}. Output is printed when you quit.")),
                        Err(error) => {
                            script_screen.app.borrow_mut().show_error(anyhow::anyhow!("{}", error.root_cause()))
                        }
                    }
                    script_screen.touched.notify_one();
                });
            }
        }
        Ok(())
    }
}

async fn edit(place: &SourceLine) -> Result<()> {
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
        .unwrap_or("vi".into());
    let words = shlex::split(&editor).unwrap_or_default();
    let (program, arguments) = words.split_first().with_context(|| format!("$EDITOR names no command: {editor}"))?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).arg(format!("+{}", place.line)).arg(std::path::absolute(place.file.path())?);
    let status = command.status().await.with_context(|| format!("cannot start `{editor}`; set $EDITOR"))?;
    ensure!(status.success(), "`{editor}` ended with {status}");
    Ok(())
}
