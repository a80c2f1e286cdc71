//! Reads facts, and notes those that are lacking so that they can be fetched.
//!
//! Panes, diagnoses and reports are plain functions of a [`Lookup`]. Whoever drives a live debugger calls one,
//! fetches its wants, and calls it again. On a recording, what was never fetched is [`Unavailable::NotRecorded`].

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::answer_cache::CachedAnswer;
use super::{DebuggerStatus, Session, SourceText, Target, Thread};
use crate::journal::DebuggerId;
use crate::protocol::*;

/// A missing fact, and the debugger that can fetch it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Want {
    Answer(DebuggerId, AnyQuery),
    Source(DebuggerId, OsText),
}

impl Want {
    pub fn debugger(&self) -> DebuggerId {
        match self {
            Self::Answer(debugger, _) | Self::Source(debugger, _) => *debugger,
        }
    }
}

pub struct Lookup<'a> {
    pub session: &'a Session,
    pub debugger: DebuggerId,
    pub target: &'a Target,
    live: bool,
    wants: Rc<RefCell<(Vec<Want>, FxHashSet<Want>)>>,
}

impl<'a> Lookup<'a> {
    pub fn new(session: &'a Session, debugger: DebuggerId, live: bool) -> Self {
        Self { session, debugger, target: session.target(debugger), live, wants: Rc::default() }
    }

    /// The same view of the session, with nothing noted as lacking yet.
    pub fn without_wants(&self) -> Self {
        Self { wants: Rc::default(), ..*self }
    }

    /// The view of another debugger. What it lacks is noted together with what this one lacks.
    pub fn of(&self, debugger: DebuggerId) -> Self {
        Self { debugger, target: self.session.target(debugger), wants: self.wants.clone(), ..*self }
    }

    /// Whether a debugger can be asked, as it cannot in a recording or in the past.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// What was lacking, in the order of first asking.
    pub fn into_wants(self) -> Vec<Want> {
        self.wants.take().0
    }

    pub fn get<Q: Query>(&self, query: Q) -> Fact<&'a Q::Answer> {
        let key = query.clone().into();
        match self.target.fresh(&key) {
            Some(answer) => answer.as_ref().map(|answer| downcast(&query, answer)).map_err(Unavailable::clone),
            None => {
                self.check_askable(query.scope())?;
                Err(self.want(Want::Answer(self.debugger, key)))
            }
        }
    }

    /// Like [`Self::get`], but it never causes a command.
    pub fn peek<Q: Query>(&self, query: Q) -> Option<&'a Q::Answer> {
        Some(downcast(&query, self.target.fresh(&query.clone().into())?.as_ref().ok()?))
    }

    /// Like [`Self::get`], but while an answer is on its way or the program runs, it gives the one before.
    /// The flag says that it is stale, and the pane must then make it look so.
    pub fn latest<Q: Query>(&self, query: Q) -> Fact<(&'a Q::Answer, bool)> {
        self.get(query.clone()).map(|answer| (answer, false)).or_else(|unavailable| {
            let stamped =
                self.target.answers.get(&query.clone().into()).filter(|_| {
                    matches!(unavailable, Unavailable::Pending | Unavailable::Running | Unavailable::Ended)
                });
            Ok((downcast(&query, stamped.and_then(CachedAnswer::known).ok_or(unavailable)?), true))
        })
    }

    /// The answer at the last earlier stop at which it was asked.
    pub fn before<Q: Query>(&self, query: Q) -> Option<&'a Q::Answer> {
        let before: &Fact<_> = self.target.answers.get(&query.clone().into())?.before.as_ref()?;
        Some(downcast(&query, before.as_ref().ok()?))
    }

    /// The mappings of a host thread's process.
    pub fn mappings(&self, thread: ThreadId) -> Fact<&'a Mappings> {
        match self.target.origin {
            super::ProcessOrigin::Core => self.get(ListCoreMappings { thread }),
            _ => self.get(ListMappings { thread }),
        }
    }

    /// Succeeds once every stopped thread has its identity and place. It also asks whether a hit is really a fault.
    pub fn threads_listed(&self) -> Fact<()> {
        self.check_hits(self.target.stop.iter().filter_map(|stop| stop.thread).chain(self.target.focus.thread));
        if self.target.threads.unlisted() > 0 || self.target.expected.seek_odd_wave {
            self.get(self.target.list_threads())?;
        }
        if self.target.hides_stops() {
            return Ok(());
        }
        let asked = self.target.threads.wave_groups().in_headers.iter();
        let pending = asked.filter(|&&thread| self.get(Backtrace { thread }) == Err(Unavailable::Pending)).count();
        if pending > 0 { Err(Unavailable::Pending) } else { Ok(()) }
    }

    pub fn thread(&self, id: ThreadId) -> Fact<&'a Thread> {
        self.target.threads.get(id).ok_or_else(|| Unavailable::because(format!("thread {id} has ended")))
    }

    /// One frame of a thread. The innermost needs no backtrace.
    pub fn frame(&self, thread: ThreadId, level: u32) -> Fact<&'a Frame> {
        match &self.thread(thread)?.frame {
            Some(frame) if level == 0 => Ok(frame),
            _ => self
                .get(Backtrace { thread })?
                .get(level as usize)
                .ok_or_else(|| Unavailable::because(format!("there is no frame {level}"))),
        }
    }

    /// Agents, queues and dispatches. They are asked for after the list, which may bring new ones.
    pub fn devices(&self) -> Fact<&'a Devices> {
        if !self.target.capabilities().topology {
            return Err(Unavailable::because("this debugger does not list dispatches"));
        }
        self.threads_listed()?;
        self.get(Topology)
    }

    /// The instructions around an address, as this thread's architecture decodes them.
    pub fn listing(&self, thread: ThreadId, address: Address) -> Fact<&'a Arc<Listing>> {
        let inferior = self.target.inferior(self.thread(thread)?.inferior);
        if let Some(listing) =
            inferior.into_iter().flat_map(|inferior| &inferior.listings).find(|listing| listing.covers(address))
        {
            return Ok(listing);
        }
        let extent = *self.get(MeasureFunction { thread, address })?;
        self.get(Disassemble { thread, address, extent })
    }

    pub fn source(&self, file: &OsText) -> Fact<&'a Arc<SourceText>> {
        let (sources, host) = (&self.session.sources, self.target.host());
        let own = sources.get(host, file, self.live);
        // A node often has the program but not its source, and a recording may have only another node's copy.
        if host.is_some() && self.debugger != self.session.root() && own.is_some_and(Result::is_err) {
            return self.of(self.session.root()).source(file);
        }
        match own.or_else(|| sources.any_copy(file).filter(|_| !self.live || self.target.has_ended())) {
            Some(text) => text.as_ref().map_err(|reason| Unavailable::Refused(reason.clone())),
            None if !self.live => Err(Unavailable::NotRecorded),
            None if self.target.remote && self.target.has_ended() => Err(Unavailable::Ended),
            None => Err(self.want(Want::Source(self.debugger, file.clone()))),
        }
    }

    fn check_askable(&self, scope: Scope) -> Fact<()> {
        let threads = &self.target.threads;
        let is_running = match scope {
            _ if !self.target.non_stop => threads.running() > 0,
            Scope::Thread(thread) | Scope::Stop(Some(thread)) => self.thread(thread)?.running,
            _ => threads.running() > 0 && threads.running() == threads.len(),
        };
        match &self.target.status {
            DebuggerStatus::Ended(_) if self.live || is_running => Err(Unavailable::Ended),
            _ if is_running => Err(Unavailable::Running),
            _ if !self.live => Err(Unavailable::NotRecorded),
            DebuggerStatus::Starting => Err(Unavailable::Pending),
            _ => Ok(()),
        }
    }

    /// Notes that something is lacking.
    pub fn want(&self, want: Want) -> Unavailable {
        let (ordered, seen) = &mut *self.wants.borrow_mut();
        if seen.insert(want.clone()) {
            ordered.push(want);
        }
        Unavailable::Pending
    }
}

impl Target {
    /// Whether asking would be of use: the answer is neither known nor on its way.
    pub fn should_fetch(&self, query: &AnyQuery) -> bool {
        self.fresh(query).is_none() && !self.pending.awaits(|pending| pending == query)
    }
}
