//! Which of a job's ranks continue, step and interrupt act on.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RankChoice {
    #[default]
    All,
    /// The one that the panes show, whichever that is.
    Selected,
    /// The first and last number of each range. A process that has no rank goes by its pid.
    Ranges(Vec<(u32, u32)>),
}

impl FromStr for RankChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first <= last)
        };
        match &*text.trim().to_ascii_lowercase() {
            "all" => Some(Self::All),
            "selected" => Some(Self::Selected),
            list => {
                let ranges: Option<Vec<_>> = list.split([',', ' ']).filter(|it| !it.is_empty()).map(range).collect();
                ranges.filter(|ranges| !ranges.is_empty()).map(Self::Ranges)
            }
        }
        .ok_or_else(|| format!("expected all, selected or ranks such as 0-3,7, not `{text}`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_ranks_as_the_screen_writes_them() {
        assert_eq!("0-3, 7".parse(), Ok(RankChoice::Ranges(vec![(0, 3), (7, 7)])));
        assert_eq!("ALL".parse(), Ok(RankChoice::All));
        for bad in ["", ",", "3-1", "-1", "1-", "x", "99999999999"] {
            assert!(bad.parse::<RankChoice>().is_err(), "{bad}");
        }
    }
}
