//! Each debugger has its own queue of requests, so that a slow or dead rank holds up no other.

use std::collections::VecDeque;
use std::pin::Pin;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::gdb::Debugger;
use crate::journal::DebuggerId;

pub(super) type Work = Box<dyn FnOnce(Debugger) -> Pin<Box<dyn Future<Output = Result<()>>>>>;

pub(super) struct Request {
    pub label: &'static str,
    pub work: Work,
    pub expires: Option<Duration>,
}

/// Only the debuggers that have work are here.
#[derive(Default)]
pub(super) struct Queues(FxHashMap<DebuggerId, Queue>);

struct Queue {
    /// The request under way, and when it began.
    current: (&'static str, Duration),
    waiting: VecDeque<Request>,
}

impl Queues {
    /// Gives true if the debugger was idle. Someone must then call [`Self::next`] until it gives `None`.
    pub fn push(&mut self, debugger: DebuggerId, request: Request, now: Duration) -> bool {
        let was_idle = !self.0.contains_key(&debugger);
        let queue = self.0.entry(debugger).or_insert(Queue { current: (request.label, now), waiting: VecDeque::new() });
        queue.waiting.push_back(request);
        was_idle
    }

    pub fn next(&mut self, debugger: DebuggerId, now: Duration) -> Option<Work> {
        let queue = self.0.get_mut(&debugger)?;
        let is_due = |request: &Request| request.expires.is_none_or(|expires| now < expires);
        let Some(request) = std::iter::from_fn(|| queue.waiting.pop_front()).find(is_due) else {
            self.0.remove(&debugger);
            return None;
        };
        queue.current = (request.label, now);
        Some(request.work)
    }

    pub fn drop_waiting(&mut self, debugger: DebuggerId) {
        self.0.entry(debugger).and_modify(|queue| queue.waiting.clear());
    }

    pub fn current(&self, debugger: DebuggerId) -> Option<(&'static str, Duration)> {
        self.0.get(&debugger).map(|queue| queue.current)
    }

    pub fn last_waiting(&self, debugger: DebuggerId) -> Option<&'static str> {
        Some(self.0.get(&debugger)?.waiting.back()?.label)
    }

    pub fn busy(&self) -> impl Iterator<Item = DebuggerId> {
        self.0.keys().copied()
    }
}
