//! A session as it happens: each event is timed, folded into the session and written to the recording.

use std::cell::{Cell, RefCell, RefMut};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Debugger;
use super::sources::SourceVersions;
use crate::journal::{DebuggerId, Entry, Event, MessageKind, Note, Secrets, SessionInfo, Writer};
use crate::protocol::OsText;
use crate::session::{Answered, Checkpoints, Session, StopIndex};

const MAX_CHECKPOINTS: usize = 16;
/// A checkpoint may hold a copy of every thread, so a full GPU gets fewer.
const MAX_THREADS_IN_CHECKPOINTS: usize = 40_000;

/// What a player needs to go back in a live session without folding all of its recording.
pub struct PastIndex {
    pub frame_starts: Vec<usize>,
    pub stops: StopIndex,
    pub checkpoints: Checkpoints,
}

#[derive(Clone)]
pub struct LiveSession(Rc<Inner>);

struct Inner {
    session: RefCell<Rc<Session>>,
    stops: RefCell<StopIndex>,
    checkpoints: RefCell<Checkpoints>,
    began: Instant,
    file: File,
    writer: RefCell<Option<Writer>>,
    failure_was_told: Cell<bool>,
    why_incomplete: RefCell<Option<String>>,
    changes: Cell<u64>,
    changed: Notify,
    /// For those who wait on one debugger. A line from one of 64 must not wake the waiters of all.
    changed_on: RefCell<FxHashMap<DebuggerId, Rc<Notify>>>,
    debuggers: RefCell<Vec<Debugger>>,
    secrets: RefCell<Secrets>,
    source_versions: RefCell<SourceVersions>,
    source_map: RefCell<Vec<(OsText, OsText)>>,
    /// The files that are being read, each with its node if that is not ours.
    sources_coming: RefCell<FxHashSet<(Option<String>, OsText)>>,
}

impl LiveSession {
    /// `file` is empty, and open for reading too: the past is folded again from it.
    pub fn open(file: File, about: SessionInfo) -> std::io::Result<Self> {
        let live = Self(Rc::new(Inner {
            session: RefCell::default(),
            stops: RefCell::default(),
            checkpoints: RefCell::default(),
            began: Instant::now(),
            writer: RefCell::new(Some(Writer::new(file.try_clone()?))),
            file,
            failure_was_told: Cell::new(false),
            why_incomplete: RefCell::default(),
            changes: Cell::new(0),
            changed: Notify::new(),
            changed_on: RefCell::default(),
            debuggers: RefCell::default(),
            secrets: RefCell::default(),
            source_versions: RefCell::default(),
            source_map: RefCell::default(),
            sources_coming: RefCell::default(),
        }));
        std::env::vars_os().for_each(|(name, value)| live.secrets().learn(name.as_bytes(), value.as_bytes()));
        live.note(Note::Opened(about));
        Ok(live)
    }

    /// What is known now. It does not change afterwards, so ask again after an `await`.
    pub fn session(&self) -> Rc<Session> {
        self.0.session.borrow().clone()
    }

    pub fn now(&self) -> Duration {
        self.0.began.elapsed()
    }

    /// Journals a note under the debugger that the panes show.
    pub fn note(&self, note: Note) {
        let current = self.0.session.borrow().current;
        self.record(current, note.into());
    }

    pub fn message(&self, message_kind: MessageKind, text: impl Into<String>) {
        self.note(Note::Message(message_kind, text.into()));
    }

    /// The values that are masked in all that is recorded from now on.
    pub fn secrets(&self) -> RefMut<'_, Secrets> {
        self.0.secrets.borrow_mut()
    }

    /// Learns the secrets among variables that a program will get.
    pub fn learn_secrets(&self, environment: &[(OsText, OsText)]) {
        environment.iter().for_each(|(name, value)| self.secrets().learn(name.bytes(), value.bytes()));
    }

    pub(super) fn source_versions(&self) -> RefMut<'_, SourceVersions> {
        self.0.source_versions.borrow_mut()
    }

    pub(super) fn source_map(&self) -> RefMut<'_, Vec<(OsText, OsText)>> {
        self.0.source_map.borrow_mut()
    }

    pub(super) fn sources_coming(&self) -> RefMut<'_, FxHashSet<(Option<String>, OsText)>> {
        self.0.sources_coming.borrow_mut()
    }

    pub fn record(&self, debugger: DebuggerId, mut event: Event) -> Option<Answered> {
        self.secrets().mask_event(debugger, &mut event);
        let mut entry = Entry { at: Duration::from_micros(self.now().as_micros() as u64), debugger, event };
        let answered = self.apply(&entry);
        self.secrets().mask_for_recording(&mut entry.event);
        let failure = self.0.writer.borrow().as_ref().and_then(|writer| {
            writer.push(entry);
            writer.failure().filter(|_| !self.0.failure_was_told.replace(true)).map(str::to_owned)
        });
        if let Some(failure) = failure {
            self.note(Note::Warning(format!("The session goes on, but its recording has stopped: {failure}")));
        }
        self.0.changed_on.borrow().get(&debugger).inspect(|changed| changed.notify_waiters());
        self.count_change();
        answered
    }

    fn apply(&self, entry: &Entry) -> Option<Answered> {
        let (mut session, mut stops) = (self.0.session.borrow_mut(), self.0.stops.borrow_mut());
        let mut checkpoints = self.0.checkpoints.borrow_mut();
        let answered = stops.apply(Rc::make_mut(&mut session), entry);
        checkpoints.count(entry);
        if checkpoints.is_due() && stops.is_at_stop() && !session.is_stress() {
            let affordable = MAX_THREADS_IN_CHECKPOINTS / session.tracked_threads().max(1);
            checkpoints.add(stops.position, &session, affordable.min(MAX_CHECKPOINTS));
        }
        answered
    }

    /// Wakes all who wait, for a change that is not journalled.
    pub fn wake_waiters(&self) {
        self.0.changed_on.borrow().values().for_each(|changed| changed.notify_waiters());
        self.count_change();
    }

    fn count_change(&self) {
        self.0.changes.set(self.0.changes.get() + 1);
        self.0.changed.notify_waiters();
    }

    pub fn changes(&self) -> u64 {
        self.0.changes.get()
    }

    /// Waits until [`Self::changes`] is no longer `seen`.
    pub async fn changed_since(&self, seen: u64) {
        while self.changes() == seen {
            self.0.changed.notified().await;
        }
    }

    pub async fn until(&self, mut holds: impl FnMut(&Session) -> bool) {
        while !holds(&self.session()) {
            self.changed_since(self.changes()).await;
        }
    }

    /// Like [`Self::until`], for a condition that only this debugger's entries can change.
    pub(super) async fn until_on(&self, debugger: DebuggerId, mut holds: impl FnMut(&Session) -> bool) {
        let changed = self.0.changed_on.borrow_mut().entry(debugger).or_default().clone();
        while !holds(&self.session()) {
            changed.notified().await;
        }
    }

    /// The debugger that the panes show, if one was started.
    pub fn current(&self) -> Option<Debugger> {
        self.debugger(self.session().current)
    }

    pub fn debugger(&self, id: DebuggerId) -> Option<Debugger> {
        self.0.debuggers.borrow().get(usize::from(id.0)).cloned()
    }

    /// All that were started, in order.
    pub fn debuggers(&self) -> Vec<Debugger> {
        self.0.debuggers.borrow().clone()
    }

    pub(super) fn add_debugger(&self, make: impl FnOnce(DebuggerId) -> Debugger) -> Debugger {
        let debugger = make(DebuggerId(self.0.debuggers.borrow().len() as u16));
        self.0.debuggers.borrow_mut().push(debugger.clone());
        debugger
    }

    /// Whether everything so far has reached the file.
    pub fn is_recording_whole(&self) -> bool {
        self.flush().is_some()
    }

    fn flush(&self) -> Option<Vec<usize>> {
        self.0.writer.borrow().as_ref()?.flush()
    }

    /// `None` unless the recording is whole.
    pub fn past_index(&self) -> Option<PastIndex> {
        let (stops, checkpoints) = (self.0.stops.borrow().clone(), self.0.checkpoints.borrow().clone());
        Some(PastIndex { frame_starts: self.flush()?, stops, checkpoints })
    }

    /// The recording so far.
    pub fn recorded_bytes(&self) -> std::io::Result<Vec<u8>> {
        self.flush();
        let mut bytes = vec![0; self.0.file.metadata()?.len() as usize];
        self.0.file.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    /// Ends the recording at the present state. The debuggers go on.
    pub fn end_recording(&self) {
        if !self.session().closed {
            self.0.debuggers.borrow().iter().for_each(Debugger::record_program_output);
            self.note(Note::Closed);
            self.0.why_incomplete.replace(self.0.writer.take().and_then(Writer::close));
        }
    }

    /// Ends the recording, then every debugger. Gives the reason if the recording is incomplete.
    pub async fn close(&self) -> Option<String> {
        self.end_recording();
        let debuggers = self.0.debuggers.take();
        futures_util::future::join_all(debuggers.iter().map(Debugger::quit)).await;
        self.0.why_incomplete.take()
    }
}
