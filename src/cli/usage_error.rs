//! A triage or stress with a mistyped option never starts, and an earlier pass must not stand for it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::output::{FileKind, OutputFile};
use crate::procedures::triage::{Job, Rank, rank_of_report};

/// The command line could not be parsed, so an option found here may be the program's. That does no harm: nothing is
/// written to a new place, and with no program named, no finding is removed.
pub fn clear_earlier_passes(arguments: &[OsString]) {
    let rank = match arguments.get(1).and_then(|subcommand| subcommand.to_str()) {
        Some("triage") => Some(Rank::from(|name| std::env::var(name).ok())),
        Some("stress") => None,
        _ => return,
    };
    if let Some(path) = value_of("--junit", arguments) {
        OutputFile::new(rank.clone().unwrap_or_default().own_file(path.into()), FileKind::Junit).clear().ok();
    }
    let Some(folder) = value_of("--out", arguments) else { return };
    let has_reports =
        || folder.read_dir().into_iter().flatten().flatten().any(|file| rank_of_report(&file.path()).is_some());
    match rank {
        Some(rank) if has_reports() => drop(Job::join(folder, &rank, "")),
        None if folder.join("stress.json").exists() => drop(super::stress::OutFolder::clear(folder, "")),
        _ => {}
    }
}

fn value_of<'a>(option: &str, arguments: &'a [OsString]) -> Option<&'a Path> {
    arguments.iter().enumerate().find_map(|(index, word)| match word.as_bytes().strip_prefix(option.as_bytes())? {
        [] => arguments.get(index + 1).map(Path::new),
        [b'=', value @ ..] => Some(Path::new(OsStr::from_bytes(value))),
        _ => None,
    })
}
