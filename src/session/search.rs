//! The latest search of the waves, and whether what it found still holds.

use std::sync::Arc;

use super::Target;
use crate::journal::{Coverage, SearchStep};

#[derive(Clone)]
pub struct Search {
    pub expression: String,
    /// How many waves there are to search.
    pub waves: usize,
    /// The other waves of the same launches, which cannot be searched.
    pub absent: usize,
    pub covered: Coverage,
    pub has_ended: bool,
    /// The target's clock at its start, which also tells it from other searches.
    pub began: u64,
}

impl Search {
    /// Whether every active lane of every wave of the launches was tested.
    pub fn is_complete(&self) -> bool {
        self.covered.waves == self.waves && self.covered.untested == 0 && self.absent == 0
    }
}

impl Target {
    /// The latest search, unless something has run or been written since it began.
    pub fn fresh_search(&self) -> Option<&Search> {
        self.search
            .as_deref()
            .filter(|search| search.began >= self.ticks.resume.max(self.ticks.write).max(self.ticks.run))
    }

    pub(super) fn follow_search(&mut self, step: &SearchStep) {
        match (step, self.search.as_mut().map(Arc::make_mut)) {
            (SearchStep::Began { expression, waves, absent }, _) => {
                let (expression, covered) = (expression.clone(), Coverage::default());
                let search = Search {
                    expression,
                    waves: *waves,
                    absent: *absent,
                    covered,
                    has_ended: false,
                    began: self.ticks.now,
                };
                self.search = Some(Arc::new(search));
            }
            (SearchStep::Covered(more), Some(search)) => search.covered.add(more.clone()),
            (SearchStep::Ended, Some(search)) => search.has_ended = true,
            (_, None) => {}
        }
    }
}
