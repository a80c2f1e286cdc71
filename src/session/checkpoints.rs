//! Copies of a session at some entries of its journal. A seek folds on from the nearest.

use std::rc::Rc;
use std::time::Duration;

use super::Session;
use crate::journal::{Entry, Event};

/// About two milliseconds of folding, counted in bytes of GDB's output.
const SPACING: usize = 128 << 10;
/// What an entry costs beyond its bytes.
const ENTRY_COST: usize = 64;
/// So many of the latest are kept, because the next seek is likely to be near them. The others are spread evenly.
const RECENT: usize = 4;

#[derive(Clone, Default)]
pub struct Checkpoints {
    /// Oldest first. Each has the number of entries that are folded into it.
    all: Vec<(usize, Rc<Session>)>,
    cost_since_last: usize,
}

impl Checkpoints {
    pub fn count(&mut self, entry: &Entry) {
        self.cost_since_last += ENTRY_COST + if let Event::Received(line) = &entry.event { line.len() } else { 0 };
    }

    pub fn is_due(&self) -> bool {
        self.cost_since_last >= SPACING
    }

    /// Keeps this one, and no more than `most` in all.
    pub fn add(&mut self, position: usize, session: &Rc<Session>, most: usize) {
        self.cost_since_last = 0;
        self.all.retain(|(other, _)| *other != position);
        self.all.push((position, session.clone()));
        while self.all.len() > most {
            let gap_without = |index: &usize| {
                let (own, others) = (self.all[*index].0, || self.all.iter().map(|(position, _)| *position));
                let after = others().filter(|&other| other > own).min().unwrap_or(usize::MAX);
                after - others().filter(|&other| other < own).max().unwrap_or(0)
            };
            let index = (0..self.all.len().saturating_sub(RECENT)).min_by_key(gap_without);
            self.all.remove(index.unwrap_or(0));
        }
    }

    /// The last one that is at or before this position. The empty session is one.
    pub fn before(&self, position: usize) -> (usize, Rc<Session>) {
        let earlier = self.all.iter().filter(|(own, _)| *own <= position);
        earlier.max_by_key(|(own, _)| *own).cloned().unwrap_or_default()
    }

    pub fn position_before_time(&self, time: Duration) -> usize {
        self.all.iter().filter(|(_, session)| session.now <= time).map(|(position, _)| *position).max().unwrap_or(0)
    }
}
