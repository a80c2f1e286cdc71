//! The bounded cache of answers, each stamped so that it can be told from a stale one.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pending_queries::LazyAnswer;
use crate::protocol::{AnyAnswer, AnyQuery, Fact};

/// Stale answers are swept out when the cache has grown by this much.
const GROWTH: usize = 256;

#[derive(Clone, Default)]
pub(super) struct AnswerCache {
    answers: Arc<FxHashMap<AnyQuery, CachedAnswer>>,
    sweep_at: usize,
}

#[derive(Clone)]
pub(super) struct CachedAnswer {
    pub answer: LazyAnswer,
    /// The target's clock, and its count of stops, when GDB answered.
    pub clock: u64,
    pub stop: usize,
    /// The answer at the stop before, for showing what changed.
    pub before: Option<LazyAnswer>,
}

impl CachedAnswer {
    pub fn known(&self) -> Option<&AnyAnswer> {
        Fact::as_ref(&self.answer).ok()
    }
}

impl AnswerCache {
    pub fn get(&self, query: &AnyQuery) -> Option<&CachedAnswer> {
        self.answers.get(query)
    }

    pub fn insert(&mut self, query: AnyQuery, answer: LazyAnswer, clock: u64, stop: usize) {
        let answers = Arc::make_mut(&mut self.answers);
        let before =
            answers.remove(&query).and_then(|old| if old.stop == stop { old.before } else { Some(old.answer) });
        answers.insert(query, CachedAnswer { answer, clock, stop, before });
    }

    pub fn needs_sweeping(&self) -> bool {
        self.answers.len() > self.sweep_at + GROWTH
    }

    pub fn sweep(&mut self, mut keep: impl FnMut(&AnyQuery, &CachedAnswer) -> bool) {
        Arc::make_mut(&mut self.answers).retain(|query, stamped| keep(query, stamped));
        self.sweep_at = self.answers.len() * 3 / 2;
    }
}
