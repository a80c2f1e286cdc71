//! Compares a fault's report with what the generator knows.

use std::sync::LazyLock;

use regex::Regex;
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
    /// Whether the access was a load that overwrote its own address.
    pub lost_its_address: bool,
}

impl Score {
    pub fn of(bug: &Bug, fault: &Value) -> Self {
        // A hedge counts only for the claim that it stands before.
        static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(likely |perhaps )?at \S+:(\d+)").unwrap());
        static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(likely )?(?:to|from|on) `([^`]*)`").unwrap());
        let (headline, buffer) = (fault["headline"].as_str().unwrap(), &fault["buffer"]);
        let stated = |claim: &Regex| {
            claim.captures(headline).filter(|found| found.get(1).is_none()).map(|found| found[2].to_owned())
        };
        let line = fault["instructions"][0]["line"].as_u64().map(|line| line == bug.line as u64);
        let line_in_headline = stated(&LINE).map(|line| line == bug.line.to_string());
        // With no address, a headline such as "Likely null pointer: read from `in`" is one hedged claim.
        let is_guess = buffer.is_null() && headline.starts_with("Likely");
        let name_in_headline = stated(&NAME).map(|name| bug.is_buffer_name(&name));
        let are_lanes_stated = fault["lanes_certainty"] == "exact"
            || fault["sentences"][0].as_str().is_some_and(|sentence| !sentence.contains("likely"));
        let lost_its_address = fault["why_no_addresses"] == "overwritten"
            || ["recomputed", "reread"].iter().any(|source| fault["addresses_from"] == *source);
        Self {
            line: worse(grade(line, fault["line_certainty"] == "exact"), grade(line_in_headline, true)),
            buffer: worse(
                grade(is_right_buffer(bug, fault), buffer["certainty"] == "exact"),
                grade(name_in_headline, !is_guess),
            ),
            lanes: grade(are_right_lanes(bug, fault), are_lanes_stated),
            lost_its_address,
        }
    }

    pub fn worst(self) -> Grade {
        self.line.max(self.buffer).max(self.lanes)
    }
}

/// The headline can only spoil the grade of the fields.
fn worse(fields: Grade, headline: Grade) -> Grade {
    if headline > Grade::Unknown { fields.max(headline) } else { fields }
}

fn grade(is_right: Option<bool>, is_stated_as_fact: bool) -> Grade {
    match is_right {
        None => Grade::Unknown,
        Some(true) => Grade::Right,
        Some(false) if is_stated_as_fact => Grade::Wrong,
        Some(false) => Grade::Hedged,
    }
}

/// The name, the line that allocated it, the size and the offset must all be right, as far as the report gives them.
fn is_right_buffer(bug: &Bug, fault: &Value) -> Option<bool> {
    let buffer = &fault["buffer"];
    let by_name = buffer["name"].as_str().map(|name| bug.is_buffer_name(name));
    let by_line = buffer["allocated_at"]["line"].as_u64().map(|line| line == bug.allocation_line as u64);
    let is_right = by_name.into_iter().chain(by_line).reduce(|name, line| name && line)?;
    let is_right =
        is_right && buffer["size"].as_i64().is_none_or(|size| size == bug.buffer().length * bug.buffer().element.bytes);
    let index = buffer["offset"].as_i64().map(|offset| offset.div_euclid(bug.buffer().element.bytes));
    let is_bad_index =
        |(index, items): (i64, Vec<i64>)| items.iter().any(|item| bug.bad_indices(*item).contains(&index));
    Some(is_right && index.zip(work_items(bug, fault, &fault["lanes"])).is_none_or(is_bad_index))
}

/// Every lane that is named must be out of bounds. An exact answer with the buffer's size must name all that are.
fn are_right_lanes(bug: &Bug, fault: &Value) -> Option<bool> {
    let (buffer, is_bad) = (&fault["buffer"], |item: &i64| !bug.bad_indices(*item).is_empty());
    let mut named = work_items(bug, fault, &fault["lanes"])?;
    named.extend(work_items(bug, fault, &buffer["stray_lanes"]).unwrap_or_default());
    let is_whole = fault["lanes_certainty"] == "exact" && buffer["certainty"] == "exact" && !buffer["size"].is_null();
    let active = work_items(bug, fault, &fault["active_lanes"]).filter(|_| is_whole && bug.has_one_index());
    Some(named.iter().all(is_bad) && active.into_iter().flatten().filter(is_bad).all(|item| named.contains(&item)))
}

fn work_items(bug: &Bug, fault: &Value, lanes: &Value) -> Option<Vec<i64>> {
    let number = |text: &str| text.parse::<i64>().unwrap();
    let (workgroup, wave) = fault["wave"].as_str()?.strip_prefix('(')?.split_once(",0,0)/")?;
    let first = number(workgroup) * bug.workgroup_size + number(wave) * fault["wave_size"].as_i64()?;
    let ranges = lanes.as_str()?.split(", ").map(|range| range.split_once('-').unwrap_or((range, range)));
    Some(ranges.flat_map(|(from, to)| first + number(from)..=first + number(to)).collect())
}
