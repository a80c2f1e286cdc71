//! The handle through which procedures talk to one GDB.

mod function_calls;
mod killed_inferiors;
mod read_output;
#[cfg(test)]
pub mod scripted;
mod secrets;
mod signals;
mod terminals;
mod thread_runs;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::{OptionFuture, join_all};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use rustix::process::Pid;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use super::output_limit::LimitedOutput;
use super::terminal::{self, Terminal};
use super::{Invocation, LiveSession, process, sources};
use crate::journal::{DebuggerId, Event, Focus, MessageKind, Note, Sent};
use crate::protocol::*;
use crate::session::{Lookup, Session, Target, Want};

#[derive(Clone)]
pub struct Debugger(Rc<Inner>);

struct Inner {
    id: DebuggerId,
    live: LiveSession,
    invocation: Invocation,
    /// The process that we started, which leads a session and a process group.
    leader: Option<Pid>,
    input: RefCell<Option<mpsc::UnboundedSender<Vec<u8>>>>,
    next_token: Cell<u64>,
    waiters: RefCell<FxHashMap<u64, oneshot::Sender<Fact<AnyAnswer>>>>,
    terminals: RefCell<BTreeMap<InferiorId, Terminal>>,
    /// Whether GDB is behind a launcher, and takes and sends frames.
    is_linked: Cell<bool>,
    /// False if the caller took standard error for itself.
    reads_errors: bool,
    /// The terminals on GDB's machine: where the output in their frames goes.
    remote_terminals: RefCell<BTreeMap<InferiorId, LimitedOutput>>,
    /// Where standard error goes: behind a launcher with no frames, it carries the program's output.
    stderr_owner: Cell<Option<InferiorId>>,
    interrupts: Cell<u64>,
}

/// One debugger's state at the moment of asking.
pub struct Snapshot(Rc<Session>, DebuggerId);

impl Deref for Snapshot {
    type Target = Target;

    fn deref(&self) -> &Target {
        self.0.target(self.1)
    }
}

impl Debugger {
    /// `customise` can give the process more file descriptors or another environment.
    pub fn spawn(
        live: &LiveSession,
        invocation: &Invocation,
        customise: impl FnOnce(&mut tokio::process::Command),
    ) -> Result<Self> {
        let mut process = process::spawn(invocation, customise)?;
        let input = process.child.stdin.take().map(terminal::feed);
        let leader = process.child.id().and_then(|pid| Pid::from_raw(pid as i32));
        let gdb = Self::new(live, invocation, leader, input, process.child.stderr.is_some());
        spawn_local(gdb.clone().listen(process));
        Ok(gdb)
    }

    fn new(
        live: &LiveSession,
        invocation: &Invocation,
        leader: Option<Pid>,
        input: Option<mpsc::UnboundedSender<Vec<u8>>>,
        reads_errors: bool,
    ) -> Self {
        let gdb = live.add_debugger(|id| {
            Self(Rc::new(Inner {
                id,
                live: live.clone(),
                invocation: invocation.clone(),
                leader,
                input: RefCell::new(input),
                next_token: Cell::new(1),
                waiters: RefCell::default(),
                terminals: RefCell::default(),
                is_linked: Cell::new(false),
                reads_errors,
                remote_terminals: RefCell::default(),
                stderr_owner: Cell::new(None),
                interrupts: Cell::new(0),
            }))
        });
        gdb.note(Note::DebuggerStarted { command: invocation.name(), remote: invocation.is_remote() });
        gdb
    }

    pub fn id(&self) -> DebuggerId {
        self.0.id
    }

    pub fn live(&self) -> &LiveSession {
        &self.0.live
    }

    /// It does not change afterwards, and holding it across an `await` costs a copy of the session.
    pub fn target(&self) -> Snapshot {
        Snapshot(self.0.live.session(), self.0.id)
    }

    pub fn note(&self, note: Note) {
        self.record(note.into());
    }

    /// In a job, this does not turn the panes to this debugger.
    pub fn move_focus(&self, focus: Focus) {
        let session = self.0.live.session();
        let is_aside = session.is_job() && session.current != self.0.id;
        drop(session);
        self.note(if is_aside { Note::FocusedAside(focus) } else { Note::Focused(focus) });
    }

    pub fn message(&self, message_kind: MessageKind, text: impl Into<String>) {
        self.note(Note::Message(message_kind, text.into()));
    }

    /// Sends at once, so several queries sent before the first `await` are pipelined.
    pub fn ask<Q: Query>(&self, query: Q) -> impl Future<Output = Fact<Arc<Q::Answer>>> + use<Q> {
        let answer = self.send(query.into());
        async move { Ok(answer.await?.downcast().expect("a query is answered with its own type")) }
    }

    /// Asks without waiting. The session still learns the answer.
    pub fn tell(&self, query: impl Query) {
        drop(self.send(query.into()));
    }

    /// Fails if the debugger ends first.
    pub async fn until(&self, mut holds: impl FnMut(&Target) -> bool) -> Fact<()> {
        let mut outcome = Ok(());
        let is_over = |session: &Session| {
            let target = session.target(self.0.id);
            holds(target) || target.has_ended().then(|| outcome = Err(Unavailable::Ended)).is_some()
        };
        self.0.live.until_on(self.0.id, is_over).await;
        outcome
    }

    /// Calls `read` again and again, fetching what it lacked, until it lacks nothing that can be had.
    pub async fn gather<T>(&self, mut read: impl FnMut(&Lookup) -> T) -> T {
        loop {
            let mut result = None;
            let wants = self.missing_from(|lookup| result = Some(read(lookup)));
            if let Some(result) = result.filter(|_| wants.is_empty()) {
                return result;
            }
            self.fetch(wants).await;
        }
    }

    /// What one call of `read` finds lacking.
    pub fn missing_from(&self, read: impl FnOnce(&Lookup)) -> Vec<Want> {
        let session = self.0.live.session();
        let lookup = Lookup::new(&session, self.0.id, true);
        read(&lookup);
        lookup.into_wants()
    }

    /// Asks for all of these at once, each from its own debugger, and waits for them.
    pub async fn fetch(&self, wants: Vec<Want>) {
        let by_debugger = wants.into_iter().into_group_map_by(Want::debugger).into_iter().sorted_by_key(|(id, _)| *id);
        let fetch_own = async |(id, wants)| self.0.live.debugger(id).as_ref().unwrap_or(self).fetch_own(wants).await;
        join_all(by_debugger.map(fetch_own)).await;
    }

    async fn fetch_own(&self, wants: Vec<Want>) {
        let mut queries = Vec::new();
        let mut files = Vec::new();
        let mut stacks = Vec::new();
        for want in wants {
            match want {
                Want::Source(_, file) => files.push(self.fetch_source(file)),
                Want::Answer(_, query) if !self.target().should_fetch(&query) => {}
                Want::Answer(_, AnyQuery::PythonStacks(query)) if !self.target().remote => {
                    stacks.push(super::python_stacks::fetch(self, query))
                }
                Want::Answer(_, query) => queries.push(query),
            }
        }
        // GDB answers in order, and nothing should wait behind the list of all waves.
        queries.sort_by_key(|query| matches!(query, AnyQuery::ListThreads(_)));
        if queries.is_empty() && files.is_empty() && stacks.is_empty() {
            // Someone else has asked already.
            let answered =
                self.target().unanswered().is_some().then(|| self.0.live.changed_since(self.0.live.changes()));
            return OptionFuture::from(answered).await.unwrap_or_default();
        }
        let answers: Vec<_> = queries.into_iter().map(|query| self.send(query)).collect();
        tokio::join!(join_all(files), join_all(stacks), join_all(answers));
    }

    pub async fn fetch_source(&self, file: OsText) {
        // The ranks on one machine all want the same file, and one of them reads it.
        let key = (self.target().host().map(str::to_owned), file.clone());
        if self.0.live.sources_coming().insert(key.clone()) {
            sources::fetch(self, file, &self.source_map(), false).await;
            self.0.live.sources_coming().remove(&key);
            self.0.live.wake_waiters();
        } else {
            self.0.live.until(|_| !self.0.live.sources_coming().contains(&key)).await;
        }
    }

    /// Shows what the user has just done to a file in their editor.
    pub async fn fetch_edited_source(&self, file: OsText) {
        sources::fetch(self, file, &self.source_map(), true).await;
    }

    fn source_map(&self) -> Vec<(OsText, OsText)> {
        self.0.live.source_map().clone()
    }

    pub fn map_source(&self, from: OsText, to: OsText) {
        self.0.live.source_map().push((from, to));
        self.note(Note::SourcesMoved);
    }

    /// How often the user has interrupted. A long procedure gives up when this changes.
    pub fn interrupts(&self) -> u64 {
        self.0.interrupts.get()
    }

    pub fn count_interrupt(&self) {
        self.0.interrupts.set(self.interrupts() + 1);
        self.0.live.wake_waiters();
    }

    /// Ends a check that is at work, which leaves the program stopped.
    pub async fn cancel_check(&self) -> Fact<()> {
        if self.target().is_checking() {
            self.count_interrupt();
        }
        self.until(|target| !target.is_checking()).await
    }

    /// Whether a GDB has come up at the other end.
    pub fn has_answered(&self) -> bool {
        !self.target().info.version.is_empty()
    }

    pub(super) fn record(&self, event: Event) {
        if let Some(answered) = self.0.live.record(self.0.id, event)
            && let Some(waiter) = self.0.waiters.borrow_mut().remove(&answered.token)
        {
            waiter.send(Fact::clone(&answered.answer)).ok();
        }
    }

    fn write(&self, bytes: Vec<u8>) {
        self.0.input.borrow().as_ref().map(|input| input.send(bytes));
    }

    fn send(&self, query: AnyQuery) -> impl Future<Output = Fact<AnyAnswer>> + use<> {
        let (waiter, answer) = oneshot::channel();
        let commands = query.commands(self.target().capabilities());
        if commands.is_empty() {
            waiter.send(query.read(&[])).ok();
        } else if let Some(input) = &*self.0.input.borrow() {
            let token = self.0.next_token.replace(self.0.next_token.get() + commands.len() as u64);
            let lines = (token..).zip(&commands).map(|(token, command)| format!("{token}{command}\n"));
            input.send(lines.collect::<String>().into_bytes()).ok();
            self.0.waiters.borrow_mut().insert(token, waiter);
            self.record(Event::Sent(Sent { token, query, commands }));
        }
        async move { answer.await.unwrap_or(Err(Unavailable::Ended)) }
    }
}
