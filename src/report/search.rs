//! The result of `:find`, as one line and as part of the JSON report.

use serde::{Deserialize, Serialize};

use crate::journal::Coverage;
use crate::protocol::LaneSet;
use crate::report::words;
use crate::session::{Search, Target};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub wave: String,
    pub lanes: LaneSet,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchReport {
    pub expression: String,
    /// All the waves of the launches, on the GPU or not.
    pub waves: usize,
    /// The waves in which every active lane was tested.
    pub searched: usize,
    /// The rest. Unless this is 0, an empty `found` does not clear the launch.
    pub unsearched: usize,
}

/// `isnan(p): 1 lane in 1 of 512 waves`, with what was left out.
pub fn summary(search: &Search) -> String {
    let text = summary_of_stopped_waves(search);
    match search.absent {
        0 => text,
        absent => format!("{text}; {absent} not searched: not stopped on the GPU. A conditional breakpoint tests all"),
    }
}

fn summary_of_stopped_waves(search: &Search) -> String {
    let Coverage { waves, hits, untested, problem } = &search.covered;
    if let Some(problem) = problem.as_ref().filter(|_| hits.is_empty()) {
        return match waves.saturating_sub(*untested) {
            0 => format!("{}: no wave could be searched: {problem}", search.expression),
            searched => format!(
                "{}: {untested} of {waves} waves not searched, no lane in the other {searched}: {problem}",
                search.expression
            ),
        };
    }
    let lanes = match hits.iter().map(|hit| hit.lanes.len()).sum::<u32>() {
        0 => "no lane in".into(),
        1 => "1 lane in 1 of".into(),
        lanes => format!("{lanes} lanes in {} of", hits.len()),
    };
    let mut text = format!("{}: {lanes} {}", search.expression, words::counted(*waves, "wave"));
    if search.has_ended && *waves < search.waves {
        text += &format!("; cancelled with {} to go", search.waves - waves);
    }
    if let Some(problem) = problem {
        text += &format!("; {untested} not fully searched: {problem}");
    }
    text
}

/// The report's `found` and `search`, while the search still holds.
pub fn report(target: &Target) -> (Option<Vec<Found>>, Option<SearchReport>) {
    let describe = |Search { expression, waves, absent, covered, .. }: &Search| {
        let found = covered.hits.iter().map(|hit| Found { wave: hit.wave.clone(), lanes: hit.lanes }).collect();
        let searched = covered.waves.saturating_sub(covered.untested);
        let waves = waves.saturating_add(*absent);
        (
            found,
            SearchReport {
                expression: expression.clone(),
                waves,
                searched,
                unsearched: waves.saturating_sub(searched),
            },
        )
    };
    target.fresh_search().map(describe).unzip()
}
