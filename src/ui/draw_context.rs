//! What a pane can use while it draws one frame.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::PaneId;
use super::fault_marks::{self, FaultMark};
use super::keymap::Keymap;
use super::widgets::LinkedLine;
use crate::highlight::Highlighter;
use crate::protocol::{Backtrace, Fact, Frame, Unavailable, library_frames};
use crate::session::{Lookup, ProcessOrigin, Target};
use crate::theme::{Role, Theme};

pub struct DrawContext<'a> {
    pub lookup: &'a Lookup<'a>,
    pub target: &'a Target,
    pub theme: &'a Theme,
    pub keymap: &'a Keymap,
    pub highlighter: &'a RefCell<Highlighter>,
    pub link: &'a RefCell<LinkedLine>,
    /// The pane that has the keyboard.
    pub focused: PaneId,
    /// The session's time.
    pub now: Duration,
    pub tab_width: usize,
    /// See [`super::App::is_steady`].
    pub is_steady: bool,
    /// Set by a pane whose picture changes with time alone, to be drawn again soon.
    pub animates: Cell<bool>,
    /// Set by a pane that has rows below those in view, for its border to say so.
    pub rows_below: Cell<usize>,
    /// Set by a pane that has something to say on its bottom border.
    pub border_note: Cell<Option<Line<'static>>>,
    pub(super) marks: OnceCell<Vec<FaultMark>>,
}

impl<'a> DrawContext<'a> {
    pub fn style(&self, role: Role) -> Style {
        self.theme.style(role)
    }

    pub fn span<'t>(&self, role: Role, text: impl Into<std::borrow::Cow<'t, str>>) -> Span<'t> {
        Span::styled(text, self.style(role))
    }

    /// The background of a pane's cursor row.
    pub fn selection(&self, pane: PaneId) -> Style {
        self.style(if self.focused == pane { Role::Selection } else { Role::SelectionUnfocused })
    }

    /// The key for an action as the user has bound it, else its name for the palette.
    pub fn key(&self, action: &str) -> String {
        self.keymap.way_to(action)
    }

    /// Whether the process is there, but has neither run nor stopped. GDB tells of it well before `*running`.
    pub fn is_launching(&self) -> bool {
        let (target, inferior) = (self.target, self.target.focus.inferior);
        target.stop.is_none()
            && target.origin != ProcessOrigin::Core
            && target.inferior(inferior).is_some_and(|inferior| inferior.is_live)
            && target.threads.of(inferior).all(|thread| !thread.running && thread.frame.is_none())
    }

    /// The focused frame, or in the user's words why there is none.
    pub fn frame(&self) -> Fact<&'a Frame> {
        match self.target.focused_thread() {
            // What became of it is unknown.
            Some(thread) if thread.running && self.target.has_ended() => Err(Unavailable::Ended),
            Some(thread) if thread.running || self.target.hides_stops() => Err(Unavailable::Running),
            Some(thread) => self.lookup.frame(thread.id, self.target.focus.frame),
            None if self.target.is_running() => Err(Unavailable::Running),
            None if self.target.has_ended() => Err(Unavailable::Ended),
            None if self.target.has_process() => {
                self.lookup.threads_listed().and(Err(Unavailable::because("no thread is selected")))
            }
            None => Err(Unavailable::because("the program is not running")),
        }
    }

    /// What most likely caused the focused thread's fault, if the focused frame is the one that it is blamed on, or the
    /// innermost.
    pub fn focused_fault(&self) -> Option<&FaultMark> {
        let (thread, level) = (self.target.focused_thread()?, self.target.focus.frame as usize);
        let is_blamed = level == 0 || thread.is_wave() && level == self.own_level();
        self.fault_marks().first().filter(|mark| mark.thread == thread.id && is_blamed)
    }

    /// The level of the focused thread's innermost frame that is the program's own.
    pub fn own_level(&self) -> usize {
        let stack = self.target.focus.thread.and_then(|thread| self.lookup.peek(Backtrace { thread }));
        stack.map_or(0, |stack| library_frames(stack))
    }

    pub fn fault_marks(&self) -> &[FaultMark] {
        self.marks.get_or_init(|| fault_marks::find(self.lookup))
    }
}
