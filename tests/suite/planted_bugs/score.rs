//! Compares a fault's report with what the generator knows.

use serde_json::Value;

use super::generate::Bug;

/// How one part of a report compares with the truth, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Right,
    /// The report gives no answer.
    Unknown,
    /// The answer is wrong, and the report does not call it certain.
    Hedged,
    Wrong,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    pub line: Grade,
    pub buffer: Grade,
    pub lanes: Grade,
}

impl Score {
    pub fn of(bug: &Bug, fault: &Value) -> Self {
        let headline = fault["headline"].as_str().unwrap();
        let is_fact_in_headline = |text: &str| headline.contains(text) && !headline.to_lowercase().contains("likely");
        let line = fault["instructions"][0]["line"].as_u64();
        let line_is_stated =
            fault["certainty"] == "exact" || line.is_some_and(|line| is_fact_in_headline(&format!(":{line}")));
        let buffer = &fault["buffer"];
        let buffer_is_stated =
            buffer["certainty"] == "exact" || buffer["name"].as_str().is_some_and(is_fact_in_headline);
        Self {
            line: grade(line.map(|line| line == bug.line as u64), line_is_stated),
            buffer: grade(is_right_buffer(bug, fault), buffer_is_stated),
            lanes: grade(are_right_lanes(bug, fault), fault["lanes_certainty"] == "exact"),
        }
    }

    pub fn worst(self) -> Grade {
        self.line.max(self.buffer).max(self.lanes)
    }
}

fn grade(is_right: Option<bool>, is_stated_as_fact: bool) -> Grade {
    match is_right {
        None => Grade::Unknown,
        Some(true) => Grade::Right,
        Some(false) if is_stated_as_fact => Grade::Wrong,
        Some(false) => Grade::Hedged,
    }
}

/// The name, the line that allocated it and the offset must all be right, as far as the report gives them.
fn is_right_buffer(bug: &Bug, fault: &Value) -> Option<bool> {
    let buffer = &fault["buffer"];
    // `data` is the kernel's own name for whichever buffer it chose, so it does not say which.
    let by_name = buffer["name"].as_str().filter(|name| *name != "data").map(|name| bug.is_buffer_name(name));
    let by_line = buffer["allocated_at"]["line"].as_u64().map(|line| line == bug.allocation_line as u64);
    let is_right = by_name.into_iter().chain(by_line).reduce(|name, line| name && line)?;
    let index = buffer["offset"].as_i64().map(|offset| offset.div_euclid(bug.buffer().element.bytes));
    let is_bad_index =
        |(index, items): (i64, Vec<i64>)| items.iter().any(|item| bug.bad_indices(*item).contains(&index));
    Some(is_right && index.zip(reported_work_items(bug, fault)).is_none_or(is_bad_index))
}

/// Every lane that is named must be out of bounds. One that overran into mapped memory need not be named.
fn are_right_lanes(bug: &Bug, fault: &Value) -> Option<bool> {
    Some(reported_work_items(bug, fault)?.iter().all(|item| !bug.bad_indices(*item).is_empty()))
}

fn reported_work_items(bug: &Bug, fault: &Value) -> Option<Vec<i64>> {
    let number = |text: &str| text.parse::<i64>().unwrap();
    let (workgroup, wave) = fault["wave"].as_str()?.strip_prefix('(')?.split_once(",0,0)/")?;
    let first = number(workgroup) * bug.workgroup_size + number(wave) * fault["wave_size"].as_i64()?;
    let ranges = fault["lanes"].as_str()?.split(", ").map(|range| range.split_once('-').unwrap_or((range, range)));
    Some(ranges.flat_map(|(from, to)| first + number(from)..=first + number(to)).collect())
}
