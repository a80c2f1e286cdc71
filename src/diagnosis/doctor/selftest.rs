//! The programs with known answers that `doctor --selftest` runs, and how their reports are marked.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

/// The known answers count lanes in waves of this size.
const KNOWN_WAVE_SIZE: u64 = 64;

pub struct Case {
    pub name: &'static str,
    pub source: &'static str,
    pub known: KnownAnswer,
}

/// `tests/cases/README.md` has the format.
#[derive(Deserialize)]
pub struct KnownAnswer {
    pub flags: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub args: Vec<String>,
    #[serde(default)]
    expect: BTreeMap<String, Value>,
    /// A wrong value is searched for at this line.
    #[serde(rename = "break")]
    pub line: Option<u32>,
    pub find: Option<String>,
    wave: Option<String>,
    lane: Option<u32>,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Wrong,
    /// It is wrong, and the report had said that it might be.
    WrongGuess,
    Unknown,
    /// It is right, and the report was not sure of it.
    Likely,
    Right,
}

/// A mark is `None` where the case has no such answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marks {
    pub verdict: Mark,
    pub line: Option<Mark>,
    pub lanes: Option<Mark>,
}

pub fn cases() -> Vec<Case> {
    macro_rules! cases {
        ($($name:literal)*) => {
            vec![$(Case {
                name: $name,
                source: include_str!(concat!("../../../tests/cases/", $name, ".hip")),
                known: serde_json::from_str(include_str!(concat!("../../../tests/cases/", $name, ".json")))
                    .expect("the known answers are valid"),
            }),*]
        };
    }
    cases!["clean_sum" "halo_overrun" "back_to_back" "gather_index" "null_member" "device_assert" "nan_normalize"
        "spin_at_barrier" "slow_progress"]
}

impl KnownAnswer {
    pub fn is_endless(&self) -> bool {
        self.expect.get("/outcome").is_some_and(|outcome| outcome == "hang")
    }

    pub fn mark(&self, report: &Value) -> Marks {
        if let (Some(wave), Some(lane)) = (&self.wave, self.lane) {
            let found = report["found"].as_array().filter(|found| found.len() == 1).map_or(&Value::Null, |it| &it[0]);
            let is_right = |size| same_work_items(Some(wave), &lane.to_string(), found, size) == Some(true);
            let lanes = mark(Some(is_right(64) || is_right(32)), true);
            return Marks { verdict: mark(Some(report["outcome"] == "stopped"), true), line: None, lanes: Some(lanes) };
        }
        let agrees = |pointer: &str| {
            let (known, got) = (self.expect.get(pointer)?, report.pointer(pointer).unwrap_or(&Value::Null));
            Some(known["any"].as_array().map_or(known == got, |any| any.contains(got)))
        };
        let verdict = ["/outcome", "/exit_code", "/signal", "/groups/0/activity", "/groups/1/activity"];
        let fault = &report["faults"][0];
        let is_sure = |field: &str| fault.is_null() || fault[field] == "exact";
        let line = ["/faults/0/instructions/0/line", "/groups/0/line"].into_iter().find_map(|pointer| {
            let is_right = agrees(pointer)?;
            Some(mark(report.pointer(pointer).filter(|line| !line.is_null()).map(|_| is_right), is_sure("certainty")))
        });
        let known = |pointer| self.expect.get(pointer).and_then(Value::as_str);
        let lanes = known("/faults/0/lanes").map(|lanes| {
            let size = fault["wave_size"].as_u64().unwrap_or(KNOWN_WAVE_SIZE);
            mark(same_work_items(known("/faults/0/wave"), lanes, fault, size), is_sure("lanes_certainty"))
        });
        Marks { verdict: mark(Some(verdict.into_iter().filter_map(agrees).all(|agrees| agrees)), true), line, lanes }
    }
}

impl Marks {
    pub fn worst(&self) -> Mark {
        [self.line, self.lanes].into_iter().flatten().fold(self.verdict, Mark::min)
    }
}

fn mark(is_right: Option<bool>, is_sure: bool) -> Mark {
    match (is_right, is_sure) {
        (None, _) => Mark::Unknown,
        (Some(true), true) => Mark::Right,
        (Some(true), false) => Mark::Likely,
        (Some(false), true) => Mark::Wrong,
        (Some(false), false) => Mark::WrongGuess,
    }
}

/// Whether a finding's `wave` and `lanes` are the known ones, or as many of them as a smaller wave holds.
fn same_work_items(known_wave: Option<&str>, known_lanes: &str, finding: &Value, wave_size: u64) -> Option<bool> {
    let (workgroup, index) = finding["wave"].as_str()?.split_once('/')?;
    let first = index.parse::<u64>().ok()? * wave_size;
    let offset = first % KNOWN_WAVE_SIZE;
    let got: BTreeSet<_> = lanes(finding["lanes"].as_str()?)?.into_iter().map(|lane| lane + offset).collect();
    let known = lanes(known_lanes)?.range(offset..offset + wave_size).copied().collect();
    Some(got == known && known_wave.is_none_or(|wave| wave == format!("{workgroup}/{}", first / KNOWN_WAVE_SIZE)))
}

/// Reads `3, 17-19`.
fn lanes(text: &str) -> Option<BTreeSet<u64>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    Some(text.split(", ").map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marks_follow_the_answer_and_its_certainty() {
        let cases = cases();
        let known = &cases.iter().find(|case| case.name == "halo_overrun").unwrap().known;
        let check = |line: u32, wave: &str, lanes: Value, wave_size: u32, certainty: &str| {
            let fault = json!({"instructions": [{"line": line}], "wave": wave, "lanes": lanes, "wave_size": wave_size,
                "certainty": certainty, "lanes_certainty": certainty});
            let marks = known.mark(&json!({"outcome": "fault", "signal": "SIGSEGV", "faults": [fault]}));
            (marks.line.unwrap(), marks.lanes.unwrap())
        };
        assert_eq!(check(19, "(15,0,0)/3", json!("40-63"), 64, "exact"), (Mark::Right, Mark::Right));
        assert_eq!(check(19, "(15,0,0)/7", json!("8-31"), 32, "likely"), (Mark::Likely, Mark::Likely));
        assert_eq!(check(18, "(15,0,0)/2", json!("40-63"), 64, "exact"), (Mark::Wrong, Mark::Wrong));
        assert_eq!(check(18, "(15,0,0)/3", Value::Null, 64, "likely"), (Mark::WrongGuess, Mark::Unknown));
        assert_eq!(known.mark(&json!({"outcome": "exited", "faults": []})).worst(), Mark::Wrong);
    }
}
