//! Every host thread and wave of one debugger, and whether each one's place is up to date.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::WaveGroups;
use super::announced_threads::AnnouncedThreads;
use super::user_callers::UserCallers;
use crate::protocol::{Dim3, Frame, Identity, InferiorId, LaneSet, Signal, Stop, ThreadId, WaveId};

#[derive(Clone, Debug)]
pub struct Thread {
    pub id: ThreadId,
    pub inferior: InferiorId,
    /// GDB announces a thread by number alone. Only a list tells what it is.
    pub identity: Option<Identity>,
    pub name: Option<Arc<str>>,
    pub running: bool,
    /// Where it is, if it is stopped and GDB has said.
    pub frame: Option<Arc<Frame>>,
    pub fault: Option<Arc<Fault>>,
    /// The lanes for which it reported the breakpoint where it is.
    pub hit_lanes: Option<LaneSet>,
    /// The stop that GDB reported for it where it is now. Without one, a breakpoint hit there may still be held back.
    pub stop: Option<Arc<Stop>>,
    /// The target's clock when it last ran or stopped. 0 until GDB first says either.
    pub(super) moved_at: u64,
    /// Whether it was searched for an unreported fault since it last ran.
    pub(super) fault_flags_read: bool,
}

/// A signal that this thread has raised.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub signal: Signal,
    /// Precise memory was not, or may not have been, in effect for the access.
    pub imprecise: bool,
    /// If so, resuming the thread passes the signal on. If not, GDB holds it back for a later stop.
    pub reported: bool,
    /// The wave is at the access, and has not run it: a second run saw that its address is bad.
    pub is_ahead: bool,
}

/// Equal for the waves of one workgroup, and for no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Workgroup {
    inferior: InferiorId,
    dispatch: u32,
    cluster: Option<Dim3>,
    /// As the waves' names spell it.
    pub position: Dim3,
}

impl Thread {
    pub fn wave(&self) -> Option<&WaveId> {
        match &self.identity {
            Some(Identity::Wave(wave)) => Some(wave),
            _ => None,
        }
    }

    /// A host thread's `pthread_t`, from `Thread 0x7ffff75a46c0 (LWP 4653)`. GDB needs libthread_db for it.
    pub fn pthread(&self) -> Option<u64> {
        crate::protocol::parse_integer(self.word_after("Thread ")?)
    }

    pub fn linux_id(&self) -> Option<u32> {
        self.word_after("LWP ").or_else(|| self.word_after("process "))?.parse().ok()
    }

    fn word_after(&self, label: &str) -> Option<&str> {
        let Some(Identity::Host(name)) = &self.identity else { return None };
        name.split_once(label)?.1.split([' ', ')']).next()
    }

    pub fn is_wave(&self) -> bool {
        self.wave().is_some() || self.frame.as_ref().is_some_and(|frame| frame.on_gpu())
    }

    pub fn is_host(&self) -> bool {
        !self.is_wave() && (self.identity.is_some() || self.frame.is_some())
    }

    /// Unknown for a wave that began before an attach.
    pub fn workgroup(&self) -> Option<Workgroup> {
        let wave = self.wave()?;
        let (dispatch, at) = wave.dispatch.zip(wave.position)?;
        Some(Workgroup { inferior: self.inferior, dispatch, cluster: at.cluster, position: at.workgroup })
    }

    /// Where the dispatches are unknown, the waves of one queue count as one dispatch.
    pub fn shares_dispatch_with(&self, other: &Self) -> bool {
        let dispatch = |thread: &Self| thread.wave().map(|wave| (wave.queue, wave.dispatch));
        self.inferior == other.inferior && dispatch(self) == dispatch(other)
    }

    /// `(15,0,0)/3` for a wave, else `thread 2`.
    pub fn label(&self) -> String {
        self.wave().map_or_else(|| format!("thread {}", self.id), WaveId::to_string)
    }

    pub(super) fn has_unread_fault_flags(&self) -> bool {
        !self.fault_flags_read && self.fault.is_none() && self.frame.as_ref().is_some_and(|frame| frame.on_gpu())
    }

    fn is_unlisted(&self) -> bool {
        !self.running && (self.identity.is_none() || self.frame.is_none())
    }
}

#[derive(Clone, Default)]
pub struct Threads {
    all: Arc<BTreeMap<ThreadId, Thread>>,
    /// Further threads of the first inferior, which run and stop with the rest.
    announced: AnnouncedThreads,
    running: usize,
    unplaced: usize,
    unexamined: usize,
    /// Counts changes, so that a view can tell when its rows are out of date.
    version: u64,
    wave_groups: OnceLock<Arc<WaveGroups>>,
    pub(super) user_callers: Arc<UserCallers>,
}

impl Threads {
    pub fn get(&self, id: ThreadId) -> Option<&Thread> {
        self.all.get(&id)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Thread> {
        self.all.values()
    }

    /// The threads after this one, going round to those before it.
    pub fn after(&self, id: ThreadId) -> impl DoubleEndedIterator<Item = &Thread> {
        self.all.range(id..).chain(self.all.range(..id)).map(|(_, thread)| thread).filter(move |thread| thread.id != id)
    }

    pub fn of(&self, inferior: InferiorId) -> impl Iterator<Item = &Thread> {
        self.iter().filter(move |thread| thread.inferior == inferior)
    }

    pub fn len(&self) -> usize {
        self.all.len() + self.announced.len()
    }

    pub(super) fn tracked(&self) -> usize {
        self.all.len()
    }

    pub fn running(&self) -> usize {
        self.running
    }

    /// Whether this thread runs, and every other is stopped at a known place.
    pub(super) fn runs_alone(&self, id: Option<ThreadId>) -> bool {
        self.running == 1 && self.unplaced == 0 && id.and_then(|id| self.get(id)).is_some_and(|thread| thread.running)
    }

    /// How many stopped threads only a new list can place.
    pub fn unlisted(&self) -> usize {
        self.unplaced + if self.running == 0 { self.announced.len() } else { 0 }
    }

    pub(super) fn with_unread_fault_flags(&self) -> usize {
        self.unexamined
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn wave_groups(&self) -> &Arc<WaveGroups> {
        self.wave_groups.get_or_init(|| Arc::new(WaveGroups::of(self.iter(), &self.user_callers)))
    }

    pub(super) fn learn_user_caller(&mut self, id: ThreadId, stack: &[Frame]) {
        let is_news = |wave: &&Thread| self.user_callers.lacks_place(wave) || self.user_callers.lacks_call(wave);
        if let Some(wave) = self.get(id).filter(is_news).cloned() {
            Arc::make_mut(&mut self.user_callers).learn(&wave, stack);
            self.changing();
        }
    }

    pub(super) fn announce(&mut self, ids: Range<u32>) {
        self.announced.add(ids);
    }

    pub(super) fn is_announced(&self, id: ThreadId) -> bool {
        self.announced.contains(id.0)
    }

    /// Gives a thread an entry of its own, if only its number was known. GDB has named it, so it is stopped.
    pub(super) fn track(&mut self, id: ThreadId) {
        if self.is_announced(id) {
            self.create(id, InferiorId::FIRST);
            self.update(id, |thread| thread.moved_at = 1);
        }
    }

    /// Forgets those of which only the number is known, and gives the others.
    pub(super) fn forget_announced(&mut self, ids: Range<u32>) -> Vec<ThreadId> {
        self.announced.remove(ids.clone());
        self.all.range(ThreadId(ids.start)..ThreadId(ids.end)).map(|(&id, _)| id).collect()
    }

    pub(super) fn create(&mut self, id: ThreadId, inferior: InferiorId) {
        self.remove(id);
        let thread = Thread {
            id,
            inferior,
            identity: None,
            name: None,
            running: false,
            frame: None,
            fault: None,
            hit_lanes: None,
            stop: None,
            moved_at: 0,
            fault_flags_read: false,
        };
        self.changing().insert(id, thread);
        self.unplaced += 1;
    }

    pub(super) fn remove(&mut self, id: ThreadId) -> Option<Thread> {
        self.announced.remove(id.0..id.0.saturating_add(1));
        let thread = self.changing().remove(&id)?;
        self.running -= usize::from(thread.running);
        self.unplaced -= usize::from(thread.is_unlisted());
        self.unexamined -= usize::from(thread.has_unread_fault_flags());
        Some(thread)
    }

    pub(super) fn update(&mut self, id: ThreadId, change: impl FnOnce(&mut Thread)) {
        let Some(thread) = self.changing().get_mut(&id) else { return };
        let before = (thread.running, thread.is_unlisted(), thread.has_unread_fault_flags());
        change(thread);
        let after = (thread.running, thread.is_unlisted(), thread.has_unread_fault_flags());
        self.running = self.running + usize::from(after.0) - usize::from(before.0);
        self.unplaced = self.unplaced + usize::from(after.1) - usize::from(before.1);
        self.unexamined = self.unexamined + usize::from(after.2) - usize::from(before.2);
    }

    pub(super) fn update_all(&mut self, mut change: impl FnMut(&mut Thread)) {
        let (mut running, mut unplaced, mut unexamined) = (0, 0, 0);
        for thread in self.changing().values_mut() {
            change(thread);
            running += usize::from(thread.running);
            unplaced += usize::from(thread.is_unlisted());
            unexamined += usize::from(thread.has_unread_fault_flags());
        }
        (self.running, self.unplaced, self.unexamined) = (running, unplaced, unexamined);
    }

    fn changing(&mut self) -> &mut BTreeMap<ThreadId, Thread> {
        self.version += 1;
        self.wave_groups.take();
        Arc::make_mut(&mut self.all)
    }
}
