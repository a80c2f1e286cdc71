//! The state of the screen, and what actions can do with it.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::Notify;

use super::follow::Seen;
use super::keymap::Keymap;
use super::layout::{Arrangement, Layout, Moment};
use super::overlays::{Overlay, Palette};
use super::panes::{Panes, console};
use super::widgets::LinkedLine;
use super::{PaneId, actions};
use crate::config::{Config, SavedState};
use crate::engine::Engine;
use crate::gdb::Debugger;
use crate::highlight::Highlighter;
use crate::journal::{DebuggerId, Focus, MessageKind, Note};
use crate::procedures::breakpoints;
use crate::protocol::{Fact, SourceLine, ThreadId, Unavailable};
use crate::session::{Lookup, Session, Want};
use crate::theme::{ColourDepth, Theme};

pub struct App {
    pub engine: Engine,
    pub(super) settings: Settings,
    pub(super) theme: Theme,
    pub(super) keymap: Keymap,
    pub(super) panes: Panes,
    pub(super) layout: Layout,
    /// Where everything was in the last frame, for the mouse.
    pub(super) arrangement: Arrangement,
    pub(super) overlay: Option<Overlay>,
    pub(super) status: Option<(MessageKind, String)>,
    pub(super) highlighter: RefCell<Highlighter>,
    pub(super) link: RefCell<LinkedLine>,
    pub(super) pending_actions: Vec<PendingAction>,
    pub(super) animates: bool,
    pub(super) seen: Seen,
    /// Set for the first moment of a step, in which values do not turn faint.
    pub is_steady: bool,
    /// A demo's caption, and the key that it has just pressed.
    pub caption: Option<String>,
    pub pressed: Option<String>,
    /// What only the terminal or a script can carry out.
    pub effects: Vec<Effect>,
    /// The first error of an action since a script last looked.
    pub failure: Option<anyhow::Error>,
    /// Signalled when colours have arrived.
    pub wake: Arc<Notify>,
}

#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    pub depth: ColourDepth,
    /// Where the user's own themes are.
    pub themes: Option<PathBuf>,
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Quit,
    Suspend,
    Redraw,
    Copy(String),
    Edit(SourceLine),
    /// A line of the script language that waits or writes.
    Script(String),
}

/// An action that needs facts. It is tried at each frame for as long as it gives [`Unavailable::Pending`].
pub(super) type PendingAction = Box<dyn FnMut(&mut App, &Lookup) -> Fact<()>>;

impl App {
    pub fn new(engine: Engine, settings: Settings) -> Result<Self> {
        let wake = Arc::new(Notify::new());
        let waker = wake.clone();
        let session = engine.session();
        let mut layout = Layout::default();
        if session.is_stress() {
            layout.focus(PaneId::Timeline);
        }
        let mut seen = Seen::default();
        seen.messages = if engine.is_live() { 0 } else { session.message_count };
        Ok(Self {
            theme: settings.theme(settings.config.theme.as_deref().unwrap_or("dark"))?,
            keymap: Keymap::new(&settings.config)?,
            panes: Panes::default(),
            layout,
            arrangement: Arrangement::default(),
            overlay: None,
            status: engine.player().and_then(|player| player.notice.clone()).map(|notice| (MessageKind::Error, notice)),
            highlighter: RefCell::new(Highlighter::new(move || waker.notify_one())),
            link: RefCell::default(),
            pending_actions: Vec::new(),
            animates: false,
            seen,
            is_steady: false,
            caption: None,
            pressed: None,
            effects: Vec::new(),
            failure: None,
            wake,
            engine,
            settings,
        })
    }

    pub fn session(&self) -> Rc<Session> {
        self.engine.session()
    }

    /// Runs one line of the action language, without its colon.
    pub fn perform(&mut self, line: &str) -> Result<()> {
        let (name, argument) = actions::split(line);
        let action = actions::find(name, self.layout.focused).with_context(|| actions::unknown(name))?;
        anyhow::ensure!(
            !action.needs_argument() || !argument.is_empty(),
            "`:{}` needs {}",
            action.name,
            action.argument
        );
        anyhow::ensure!(!action.argument.is_empty() || argument.is_empty(), "`:{}` takes no argument", action.name);
        match action.run {
            Some(run) => run(self, argument),
            None => {
                self.effects.push(Effect::Script(format!(":{line}")));
                Ok(())
            }
        }
    }

    /// Runs a GDB command or block. One that resumes the program lasts until the next stop.
    pub fn command(&mut self, lines: Vec<String>) -> Result<()> {
        console::submit(self, lines, true)
    }

    /// Gives the keyboard to a pane, and brings it into view.
    pub fn show(&mut self, pane: PaneId) {
        self.layout.focus(pane);
    }

    pub fn show_message(&mut self, text: impl Into<String>) {
        self.status = Some((MessageKind::Notice, text.into()));
    }

    pub fn show_error(&mut self, error: anyhow::Error) {
        self.status = Some((MessageKind::Error, format!("{error:#}")));
        self.failure.get_or_insert(error);
    }

    /// The JSON report, and what it still lacks.
    pub fn report(&self) -> (serde_json::Value, Vec<Want>) {
        let session = self.session();
        if let Some(report) = crate::report::stress::stress_report(&session) {
            return (serde_json::json!(report), Vec::new());
        }
        let lookup = Lookup::new(&session, session.current, self.engine.is_live());
        let report = serde_json::json!(crate::report::job::report(&lookup));
        (report, lookup.into_wants())
    }

    /// Whether the last frame lacked colours that are on their way.
    pub fn is_colouring(&self) -> bool {
        self.highlighter.borrow().is_busy()
    }

    /// Then nothing is asked about a stop, which would hold up the stress run that is being timed.
    pub(super) fn shows_timeline(&self) -> bool {
        self.layout.focused == PaneId::Timeline
    }

    /// Whether the program is at a stop, and nothing is being typed.
    pub fn is_at_rest(&self) -> bool {
        self.seen.moment == Moment::Stopped && !self.takes_text()
    }

    /// Whether the picture changes with time alone.
    pub fn is_animated(&self) -> bool {
        self.animates || self.engine.is_playing
    }

    pub fn restore_state(&mut self, saved: &SavedState) {
        self.panes.console.editor.history = saved.history.clone();
        self.layout.restore(&saved.layout);
        self.engine.note(DebuggerId::default(), Note::Watches(saved.watches.clone()));
    }

    /// Updates what is kept for this program's next session.
    pub fn save_state(&self, saved: &mut SavedState) {
        if let Some(driver) = self.engine.background() {
            let session = driver.live().session();
            saved.breakpoints = breakpoints::saved(session.target(session.root()));
            saved.watches = driver.live().session().watches.clone();
        }
        saved.history = self.panes.console.editor.history.clone();
        saved.layout = self.layout.saved();
        if let Some(driver) = self.engine.background() {
            let secrets = driver.live().secrets();
            saved.history.retain(|line| !secrets.are_in(line));
            saved.watches.retain(|watch| !secrets.are_in(watch));
            saved.breakpoints.retain(|it| !it.condition.iter().any(|condition| secrets.are_in(condition)));
        }
    }

    /// Queues work for the debugger that the panes show now. Its error reaches the status line and the console.
    pub(super) fn request(
        &self,
        label: &'static str,
        work: impl AsyncFnOnce(Debugger) -> Result<()> + 'static,
    ) -> Result<()> {
        self.engine.driver()?.request(label, work);
        Ok(())
    }

    /// Does something once the facts that it needs are known.
    pub(super) fn when_known(&mut self, action: impl FnMut(&mut App, &Lookup) -> Fact<()> + 'static) -> Result<()> {
        self.pending_actions.push(Box::new(action));
        Ok(())
    }

    /// Opens the palette with a line begun.
    pub(super) fn prompt(&mut self, start: &str) {
        self.overlay = Some(Overlay::Palette(Palette::new(start, self.layout.focused)));
    }

    pub(super) fn set_focus(&mut self, focus: Focus) {
        let debugger = self.session().current;
        self.engine.focus(debugger, focus);
    }

    pub(super) fn focus_thread(&mut self, id: ThreadId) -> Result<()> {
        let focus = {
            let session = self.session();
            let target = session.current_target();
            target.focus_on(target.threads.get(id).with_context(|| format!("there is no thread {id}"))?)
        };
        self.set_focus(focus);
        Ok(())
    }

    /// Reacts to what has happened since the last frame. Gives the facts that this still needs.
    pub(super) fn update(&mut self) -> Vec<Want> {
        let mut wants = self.follow();
        if !self.shows_timeline() {
            wants.extend(self.engine.follow_stop());
        }
        wants.extend(self.retry_pending_actions());
        wants
    }

    /// Tries the actions that wait for facts. Gives what they still lack.
    fn retry_pending_actions(&mut self) -> Vec<Want> {
        let mut wants = Vec::new();
        for mut action in std::mem::take(&mut self.pending_actions) {
            let session = self.session();
            let lookup = Lookup::new(&session, session.current, self.engine.is_live());
            match action(self, &lookup) {
                Ok(()) => {}
                Err(Unavailable::Pending) => self.pending_actions.push(action),
                Err(unavailable) => self.show_error(unavailable.into()),
            }
            wants.extend(lookup.into_wants());
        }
        wants
    }
}

impl Settings {
    pub(super) fn theme(&self, name: &str) -> Result<Theme> {
        Theme::load(name, self.themes.as_deref(), self.depth)
    }
}
