//! Where ranks are, in a few words.

use super::hang::activity_word;
use super::words::{self, counted};
use crate::diagnosis::rank_places::RankPlace;
use crate::protocol::CodePlace;

/// What follows "ranks 0-6: ", from the longest wording to the shortest. `waves` are those of all these ranks.
pub fn wordings(place: &RankPlace, waves: usize) -> Vec<String> {
    let of_waves = |doing: &str, at: &CodePlace| {
        let (count, word) = (indicatif::HumanCount(waves as u64), if at.line.is_some() { "at" } else { "in" });
        let line = at.line.map(|line| format!("{count}{doing} line {line}"));
        [format!("{}{doing} {word} {at}", counted(waves, "wave")), format!("{count}{doing} {word} {at}")]
            .into_iter()
            .chain(line.map(|line| if doing.is_empty() { line.replacen(" line", " at line", 1) } else { line }))
            .collect()
    };
    match place {
        RankPlace::Fault(at) => of_waves(" faulted", at),
        RankPlace::Waves(at, Some(activity)) => of_waves(&format!(" {}", activity_word(Some(*activity))), at),
        RankPlace::Waves(at, None) => of_waves("", at),
        RankPlace::Crash(signal, at) => vec![format!("host got {signal} at {at}"), format!("{signal} at {at}")],
        RankPlace::Host(Some(call), at) => {
            let line = at.as_ref().and_then(words::line).map(|line| format!("host in {call} at {line}"));
            line.into_iter().chain([format!("host in {call}"), format!("in {call}")]).collect()
        }
        RankPlace::Host(None, Some(at)) => vec![format!("host {} {at}", if at.line.is_some() { "at" } else { "in" })],
        RankPlace::Host(None, None) | RankPlace::Stopped => vec!["stopped".into()],
        RankPlace::Running => vec!["running".into()],
        RankPlace::Starting => vec!["starting".into()],
        RankPlace::Ended(ending) => vec![ending.to_string()],
        RankPlace::Lost => vec!["its debugger has ended".into(), "debugger ended".into()],
    }
}
