//! The entries that record the progress of a search of the waves.

use serde::{Deserialize, Serialize};

use crate::protocol::{LaneSet, ThreadId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SearchStep {
    Began {
        expression: String,
        waves: usize,
        /// The other waves of the same launches, which have ended, have not begun or are running.
        #[serde(default)]
        absent: usize,
    },
    Covered(Coverage),
    /// Short of the last wave, it was cancelled.
    Ended,
}

/// What was learnt of some more waves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub waves: usize,
    pub hits: Vec<Hit>,
    /// The waves in which not every active lane could be tested, and the first reason.
    pub untested: usize,
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub thread: ThreadId,
    /// The wave's name, which outlasts the wave.
    pub wave: String,
    /// The frame in which the expression was read.
    pub frame: u32,
    pub lanes: LaneSet,
}

impl Coverage {
    pub fn add(&mut self, more: Self) {
        self.waves = self.waves.saturating_add(more.waves);
        self.untested = self.untested.saturating_add(more.untested);
        self.hits.extend(more.hits);
        self.problem = self.problem.take().or(more.problem);
    }
}
