//! Sets of lanes, and sets of numbers written as ranges.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub type Lane = u8;

/// One bit a lane, as in `exec`. It reads `3, 17-19, 58`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct LaneSet(pub u64);

impl LaneSet {
    pub fn first_n(count: u32) -> Self {
        Self(1u64.checked_shl(count).map_or(u64::MAX, |bit| bit - 1))
    }

    pub fn contains(self, lane: Lane) -> bool {
        lane < 64 && self.0 >> lane & 1 == 1
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Lane> {
        (0..64).filter(move |&lane| self.contains(lane))
    }

    pub fn first(self) -> Option<Lane> {
        self.iter().next()
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// `lane 3`, or `lanes 3-5`.
    pub fn named(self) -> String {
        format!("lane{} {self}", if self.len() == 1 { "" } else { "s" })
    }
}

impl FromIterator<Lane> for LaneSet {
    fn from_iter<T: IntoIterator<Item = Lane>>(lanes: T) -> Self {
        Self(lanes.into_iter().filter(|&lane| lane < 64).fold(0, |mask, lane| mask | 1 << lane))
    }
}

impl fmt::Display for LaneSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&ranges(self.iter().map(u64::from)))
    }
}

/// Reads our own form and ROCgdb's `hit-lanes="0 2-4 10"`.
impl FromStr for LaneSet {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Ok(first.parse::<Lane>()?..=last.parse()?)
        };
        text.split([' ', ',']).filter(|part| !part.is_empty()).map(range).flatten_ok().collect()
    }
}

impl From<LaneSet> for String {
    fn from(lanes: LaneSet) -> Self {
        lanes.to_string()
    }
}

impl TryFrom<String> for LaneSet {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Writes ascending numbers as `0-39, 41`. Repeats are folded.
pub fn ranges(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers
        .into_iter()
        .map(|number| (number, number))
        .coalesce(|run, next| if next.0 <= run.1.saturating_add(1) { Ok((run.0, next.1)) } else { Err((run, next)) })
        .map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") })
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_hit_lanes_and_writes_ranges() {
        assert_eq!("0 2-4 10".parse::<LaneSet>().unwrap().to_string(), "0, 2-4, 10");
        assert_eq!("0-63".parse(), Ok(LaneSet::first_n(64)));
        assert_eq!(LaneSet::first_n(32).0, 0xffff_ffff);
    }
}
