//! The handle through which procedures talk to one GDB.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem::replace;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future::{OptionFuture, join_all};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::process::{Pid, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::process::ChildStderr;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use super::process::{self, Process};
use super::terminal::{self, Terminal};
use super::{Invocation, Live, frames, sources};
use crate::journal::{DebuggerId, Event, Mode, Note, Sent, Tone};
use crate::protocol::*;
use crate::session::{Lookup, Scrollback, Session, Target, Want};

/// How long GDB may take to kill or detach when asked to end. A full GPU takes about a second.
const TIME_TO_QUIT: Duration = Duration::from_secs(8);
/// How long an idle GDB gets before SIGTERM. It may only seem idle, running the program in the foreground.
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);
/// How long output may still arrive after the process is gone.
const LAST_WORDS: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Debugger(Rc<Inner>);

struct Inner {
    id: DebuggerId,
    live: Live,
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
    far_terminals: RefCell<BTreeMap<InferiorId, Option<DuplexStream>>>,
    /// Where standard error goes: behind a launcher with no frames, it carries the program's output.
    stderr_owner: Cell<Option<InferiorId>>,
    source_map: RefCell<Vec<(OsText, OsText)>>,
    sources_coming: RefCell<FxHashSet<OsText>>,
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
        live: &Live,
        invocation: &Invocation,
        customise: impl FnOnce(&mut tokio::process::Command),
    ) -> Result<Self> {
        let mut process = process::spawn(invocation, customise)?;
        let input = process.child.stdin.take().map(terminal::feed);
        let gdb = live.enrol(|id| {
            Self(Rc::new(Inner {
                id,
                live: live.clone(),
                invocation: invocation.clone(),
                leader: process.child.id().and_then(|pid| Pid::from_raw(pid as i32)),
                input: RefCell::new(input),
                next_token: Cell::new(1),
                waiters: RefCell::default(),
                terminals: RefCell::default(),
                is_linked: Cell::new(false),
                reads_errors: process.child.stderr.is_some(),
                far_terminals: RefCell::default(),
                stderr_owner: Cell::new(None),
                source_map: RefCell::default(),
                sources_coming: RefCell::default(),
                interrupts: Cell::new(0),
            }))
        });
        gdb.note(Note::DebuggerStarted { command: invocation.name(), remote: invocation.is_remote() });
        spawn_local(gdb.clone().listen(process));
        Ok(gdb)
    }

    pub fn id(&self) -> DebuggerId {
        self.0.id
    }

    pub fn live(&self) -> &Live {
        &self.0.live
    }

    /// It does not change afterwards, and holding it across an `await` costs a copy of the session.
    pub fn target(&self) -> Snapshot {
        Snapshot(self.0.live.session(), self.0.id)
    }

    pub fn note(&self, note: Note) {
        self.record(note.into());
    }

    pub fn say(&self, tone: Tone, text: impl Into<String>) {
        self.note(Note::Said(tone, text.into()));
    }

    /// Sends at once, so several questions asked before the first `await` are pipelined.
    pub fn ask<Q: Question>(&self, question: Q) -> impl Future<Output = Fact<Arc<Q::Answer>>> + use<Q> {
        let answer = self.send(question.into());
        async move { Ok(answer.await?.downcast().expect("a query is answered by its own question")) }
    }

    /// Asks without waiting. The session still learns the answer.
    pub fn tell(&self, question: impl Question) {
        drop(self.send(question.into()));
    }

    /// Fails if the debugger ends first.
    pub async fn until(&self, mut holds: impl FnMut(&Target) -> bool) -> Fact<()> {
        let mut outcome = Ok(());
        let is_over = |session: &Session| {
            let target = session.target(self.0.id);
            holds(target) || target.has_ended().then(|| outcome = Err(Lack::Ended)).is_some()
        };
        self.0.live.until(is_over).await;
        outcome
    }

    /// Calls `read` again and again, fetching what it lacked, until it lacks nothing that can be had.
    pub async fn gather<T>(&self, mut read: impl FnMut(&Lookup) -> T) -> T {
        loop {
            let mut result = None;
            let wants = self.wants_of(|lookup| result = Some(read(lookup)));
            if let Some(result) = result.filter(|_| wants.is_empty()) {
                return result;
            }
            self.fetch(wants).await;
        }
    }

    /// What one call of `read` finds lacking.
    pub fn wants_of(&self, read: impl FnOnce(&Lookup)) -> Vec<Want> {
        let session = self.0.live.session();
        let lookup = Lookup::new(&session, self.0.id, true);
        read(&lookup);
        lookup.into_wants()
    }

    /// Asks for all of these at once, and waits for them.
    pub async fn fetch(&self, wants: Vec<Want>) {
        let mut queries = Vec::new();
        let mut files = Vec::new();
        for want in wants {
            match want {
                Want::Source(file) => files.push(self.fetch_source(file)),
                Want::Answer(query) if self.target().lacks(&query) => queries.push(query),
                Want::Answer(_) => {}
            }
        }
        // GDB answers in order, and nothing should wait behind the list of all waves.
        queries.sort_by_key(|query| matches!(query, Query::ListThreads(_)));
        if queries.is_empty() && files.is_empty() {
            // Someone else has asked already.
            let answered =
                self.target().unanswered().is_some().then(|| self.0.live.changed_since(self.0.live.changes()));
            return OptionFuture::from(answered).await.unwrap_or_default();
        }
        let answers: Vec<_> = queries.into_iter().map(|query| self.send(query)).collect();
        tokio::join!(join_all(files), join_all(answers));
    }

    pub async fn fetch_source(&self, file: OsText) {
        if self.0.sources_coming.borrow_mut().insert(file.clone()) {
            let map = self.0.source_map.borrow().clone();
            sources::fetch(self, file.clone(), &map).await;
            self.0.sources_coming.borrow_mut().remove(&file);
        } else {
            self.0.live.until(|_| !self.0.sources_coming.borrow().contains(&file)).await;
        }
    }

    pub fn map_source(&self, from: OsText, to: OsText) {
        self.0.source_map.borrow_mut().push((from, to));
        self.note(Note::SourcesMoved);
    }

    /// Opens the inferior's terminal, and gives its name.
    pub fn open_terminal(&self, inferior: InferiorId) -> Result<OsText> {
        let (live, id) = (self.0.live.clone(), self.0.id);
        let terminal = Terminal::open(move |bytes| drop(live.record(id, Event::Output(inferior, bytes))))?;
        let name = terminal.name.clone();
        self.0.terminals.borrow_mut().insert(inferior, terminal);
        Ok(name)
    }

    /// Behind a launcher, lets its pipes carry terminals and interrupts too, if GDB has Python.
    pub fn link(&self) -> impl Future<Output = ()> {
        let opened = self.0.invocation.is_remote().then(|| self.ask(OpenLink));
        async move { self.0.is_linked.set(OptionFuture::from(opened).await.is_some_and(|opened| opened.is_ok())) }
    }

    pub fn is_linked(&self) -> bool {
        self.0.is_linked.get()
    }

    pub fn can_open_far_terminals(&self) -> bool {
        self.is_linked() && self.0.reads_errors
    }

    /// Opens the inferior's terminal on GDB's machine, and gives its name there.
    pub async fn open_far_terminal(&self, inferior: InferiorId) -> Result<OsText> {
        let name = self.ask(OpenFarTerminal { inferior }).await.context("cannot open a terminal for the program")?;
        let (live, id) = (self.0.live.clone(), self.0.id);
        let (output, _) = terminal::drained(move |bytes| drop(live.record(id, Event::Output(inferior, bytes))));
        self.0.far_terminals.borrow_mut().insert(inferior, Some(output));
        Ok(OsText::clone(&name))
    }

    pub fn has_terminal(&self, inferior: InferiorId) -> bool {
        self.0.terminals.borrow().contains_key(&inferior) || self.0.far_terminals.borrow().contains_key(&inferior)
    }

    pub fn type_into(&self, inferior: InferiorId, bytes: Vec<u8>) -> Result<()> {
        if self.0.far_terminals.borrow().contains_key(&inferior) {
            self.write(frames::input(inferior, &bytes));
            return Ok(());
        }
        let terminals = self.0.terminals.borrow();
        let terminal = terminals.get(&inferior).context("this program's input is not connected to wavebreak")?;
        Ok(terminal.input.send(bytes)?)
    }

    /// Counts GDB's standard error as this inferior's output from now on.
    pub fn give_stderr_to(&self, inferior: InferiorId) {
        self.0.stderr_owner.set(Some(inferior));
    }

    /// How often the user has interrupted. A long procedure gives up when this changes.
    pub fn interrupts(&self) -> u64 {
        self.0.interrupts.get()
    }

    pub fn count_interrupt(&self) {
        self.0.interrupts.set(self.interrupts() + 1);
        self.0.live.touch();
    }

    /// SIGINT to GDB itself: it stops a foreground run, or ends a slow command.
    pub fn break_in(&self) {
        // A second launch with `kill` is no way there: `srun` and `docker run` would take it to another machine.
        if self.0.invocation.is_remote() {
            if self.is_linked() {
                self.write(frames::INTERRUPT.into());
            }
            return;
        }
        // Behind a wrapper script, GDB is not the process that we started.
        let own_pid = self.target().probed.pid;
        // A pid that GDB reports from a container or another machine must not be signalled here.
        let is_ours = |pid: &Pid| rustix::process::getsid(Some(*pid)).ok() == self.0.leader;
        if let Some(pid) = own_pid.and_then(|pid| Pid::from_raw(pid as i32)).filter(is_ours).or(self.0.leader)
            && !self.target().has_ended()
        {
            rustix::process::kill_process(pid, Signal::INT).ok();
        }
    }

    /// Ends GDB, which kills what it started and detaches from the rest.
    pub async fn quit(&self) {
        // With no process left there is nothing to tidy, and GDB's orderly end would be a fifth of a short triage.
        let is_spent = {
            let target = self.target();
            let is_leader = self.0.leader.is_some_and(|leader| target.probed.pid == Some(leader.as_raw_pid() as u32));
            is_leader && !target.remote && !target.has_ended() && !target.has_process() && target.unanswered().is_none()
        };
        if is_spent && self.0.live.session().about.mode == Mode::Triage {
            self.0.leader.map(|leader| rustix::process::kill_process(leader, Signal::KILL));
        }
        // The end of its input is enough, unless GDB is busy. SIGTERM works even then, but would cut a launcher's link.
        self.0.input.take();
        // GDB 18 crashes if the signal comes while it shuts Python down, so an idle one may first leave by itself.
        let is_idle = self.target().unanswered().is_none();
        let grace = if is_idle { TIME_TO_LEAVE } else { Duration::ZERO };
        // A launcher that still waits in its queue has no link to cut.
        let is_connected = self.0.invocation.is_remote() && self.has_answered();
        let first_patience = if is_connected { TIME_TO_QUIT } else { grace };
        for (patience, signal) in [(first_patience, Signal::TERM), (TIME_TO_QUIT, Signal::KILL)] {
            if timeout(patience, self.until(Target::has_ended)).await.is_ok() {
                break;
            }
            // A stopped process takes SIGTERM only once it runs.
            for signal in [signal, Signal::CONT] {
                self.0.leader.map(|leader| rustix::process::kill_process_group(leader, signal));
            }
        }
        timeout(TIME_TO_QUIT, self.until(Target::has_ended)).await.ok();
        self.0.terminals.take();
        self.0.far_terminals.take();
    }

    /// Whether a GDB has come up at the other end.
    pub fn has_answered(&self) -> bool {
        !self.target().probed.version.is_empty()
    }

    pub(super) fn record(&self, event: Event) {
        if let Some(answered) = self.0.live.record(self.0.id, event)
            && let Some(waiter) = self.0.waiters.borrow_mut().remove(&answered.token)
        {
            waiter.send(answered.answer).ok();
        }
    }

    fn write(&self, bytes: Vec<u8>) {
        self.0.input.borrow().as_ref().map(|input| input.send(bytes));
    }

    fn send(&self, query: Query) -> impl Future<Output = Fact<AnyAnswer>> + use<> {
        let (waiter, answer) = oneshot::channel();
        let commands = query.commands(self.target().can());
        if commands.is_empty() {
            waiter.send(query.read(&[])).ok();
        } else if let Some(input) = &*self.0.input.borrow() {
            let token = self.0.next_token.replace(self.0.next_token.get() + commands.len() as u64);
            let lines = (token..).zip(&commands).map(|(token, command)| format!("{token}{command}\n"));
            input.send(lines.collect::<String>().into_bytes()).ok();
            self.0.waiters.borrow_mut().insert(token, waiter);
            self.record(Event::Sent(Sent { token, query, commands }));
        }
        async move { answer.await.unwrap_or(Err(Lack::Ended)) }
    }

    /// What a program printed before it stopped travels apart from GDB's news, and must not be overtaken by it.
    async fn hear_programs(&self) {
        const MOST_WAITS: usize = 5;
        for _ in 0..MOST_WAITS {
            if !self.0.terminals.borrow().values().any(Terminal::has_unread_output) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    async fn listen(self, Process { mut child, mut lines }: Process) {
        let last_errors = Rc::new(RefCell::new((Scrollback::default(), Instant::now())));
        let errors = child.stderr.take().map(|stderr| {
            let (gdb, last_errors) = (self.clone(), last_errors.clone());
            let deliver = move |bytes: Vec<u8>| {
                last_errors.borrow_mut().0.write(Tone::Log, &bytes);
                last_errors.borrow_mut().1 = Instant::now();
                gdb.record(match gdb.0.stderr_owner.get() {
                    Some(inferior) => Event::Output(inferior, bytes),
                    None => Event::Stderr(bytes),
                });
            };
            if self.0.invocation.is_remote() {
                spawn_local(self.clone().split_errors(stderr, deliver))
            } else {
                spawn_local(terminal::drain(stderr, deliver))
            }
        });
        let (mut is_gone, mut last_heard) = (false, Instant::now());
        loop {
            // A child of GDB may hold the pipe open, so its end alone is not waited for.
            let slice = tokio::select! {
                biased;
                slice = lines.recv() => slice,
                _ = child.wait(), if !is_gone => {
                    is_gone = true;
                    continue;
                }
                () = tokio::time::sleep(LAST_WORDS), if is_gone => None,
            };
            let Some(slice) = slice else { break };
            if slice.last().is_some_and(|line| line.starts_with(b"(gdb)")) {
                last_heard = Instant::now();
            }
            if slice.iter().any(|line| line.starts_with(b"*stopped") || line.starts_with(b"=thread-group-exited")) {
                self.hear_programs().await;
            }
            slice.into_iter().for_each(|line| self.record(Event::Received(line)));
            tokio::task::yield_now().await;
        }
        self.0.input.take();
        let status =
            timeout(TIME_TO_QUIT, child.wait()).await.map_or_else(|_| "it closed its output".into(), process::describe);
        if let Some(errors) = errors {
            timeout(LAST_WORDS, errors).await.ok();
        }
        // A login banner explains nothing that happens an hour later.
        let (errors, written) = &*last_errors.borrow();
        let is_related = !self.has_answered() || *written > last_heard;
        let reason = self.explain_end(&status, &errors.tail(if is_related { 2 } else { 0 }));
        self.note(Note::DebuggerEnded { reason });
        self.0.waiters.take();
    }

    /// Hands each frame to its terminal, and the rest to `deliver`.
    async fn split_errors(self, mut stderr: ChildStderr, deliver: impl Fn(Vec<u8>) + 'static) {
        let (mut own, reader) = terminal::drained(deliver);
        let (mut splitter, mut buffer) = (frames::Splitter::default(), vec![0; 64 << 10]);
        let put =
            |inferior, output| self.0.far_terminals.borrow_mut().get_mut(&inferior).map(|slot| replace(slot, output));
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            for (owner, bytes) in splitter.split(&buffer[..length]) {
                match owner.and_then(|inferior| Some((inferior, put(inferior, None)??))) {
                    Some((inferior, mut output)) => {
                        output.write_all(&bytes).await.ok();
                        put(inferior, Some(output));
                    }
                    None => drop(own.write_all(&bytes).await),
                }
            }
        }
        drop(own);
        reader.await.ok();
    }

    fn explain_end(&self, status: &str, last_errors: &[&str]) -> String {
        let mut reason = format!("`{}` ended ({status})", self.0.invocation.name());
        if let Some(error) = last_errors.last() {
            reason += &format!(": {:.300}", error.trim().trim_end_matches('.'));
        }
        if !self.has_answered() {
            reason.extend(self.0.invocation.remedy(&last_errors.concat()).map(|remedy| format!("; {remedy}")));
        } else if let Some((command, _)) = self.target().unanswered() {
            reason += &format!("; it did not answer `{command:.80}`");
        }
        reason
    }
}
