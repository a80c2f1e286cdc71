//! Fetches source text into the journal: from disk, or through a GDB that is on another machine.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Debugger, LiveSession};
use crate::journal::{Event, SourceFile};
use crate::protocol::{ListSource, ObjectFilesOf, OsText, ReadSource, is_python_file, is_python_interpreter};

const MAX_SOURCE: u64 = 64 << 20;
/// How long a slow file system or a busy GDB may hold up a query about a file's age.
const TIMEOUT: Duration = Duration::from_secs(5);

/// For each file that was read, the version that the session has. `None` means that each run reads it again.
pub(super) type SourceVersions = FxHashMap<OsText, Option<Version>>;

#[derive(Clone, PartialEq)]
pub(super) struct Version {
    path: PathBuf,
    /// The inode, the size and the time of the last change, if the file exists.
    stamp: Option<(u64, u64, SystemTime)>,
}

impl Version {
    fn of(path: PathBuf) -> Self {
        let stamp = path.metadata().ok().and_then(|file| Some((file.ino(), file.len(), file.modified().ok()?)));
        Self { path, stamp }
    }
}

/// `edited` says that the session has the file already, and the user has changed it since.
pub async fn fetch(gdb: &Debugger, file: OsText, map: &[(OsText, OsText)], edited: bool) {
    let mut version = None;
    let (text, newer_than_program) = if gdb.is_linked() {
        match gdb.ask(ReadSource { file: OsText::new(mapped(file.path(), map)), largest: MAX_SOURCE }).await {
            Ok(source) => (Ok(source.0.clone()), source.1),
            Err(unavailable) => (Err(format!("{file}: {unavailable}")), false),
        }
    } else if gdb.target().remote {
        let text = gdb.ask(ListSource { file: file.clone() }).await;
        (text.map(|text| text.as_str().into()).map_err(|unavailable| format!("{file}: {unavailable}")), false)
    } else {
        let path = mapped(file.path(), map);
        match spawn_blocking(move || (Version::of(path.clone()), read(&path))).await {
            Ok((read_version, text)) => {
                let is_newer = is_newer_than_its_code(gdb, &file, &read_version).await;
                // A rebuild ends the warning, and leaves the file as it is.
                version = Some(read_version).filter(|_| !is_newer && !edited);
                (text, is_newer)
            }
            Err(error) => (Err(error.to_string()), false),
        }
    };
    gdb.live().source_versions().insert(file.clone(), version);
    gdb.record(Event::Source(SourceFile { file, text, newer_than_program, edited }));
}

/// The files that a new process needs read again. Each is given once.
pub(super) async fn take_changed(live: &LiveSession) -> Vec<OsText> {
    let versions = live.source_versions().clone();
    if versions.is_empty() {
        return Vec::new();
    }
    let all = versions.keys().cloned().collect();
    let is_current = |version: Version| Version::of(version.path.clone()) == version;
    let changed =
        versions.into_iter().filter_map(move |(file, version)| (!version.is_some_and(is_current)).then_some(file));
    let changed: Vec<_> =
        timeout(TIMEOUT, spawn_blocking(|| changed.collect())).await.ok().and_then(Result::ok).unwrap_or(all);
    live.source_versions().retain(|file, _| !changed.contains(file));
    changed
}

/// Holds the file against the program or, if it is a library's, against that library.
async fn is_newer_than_its_code(gdb: &Debugger, file: &OsText, version: &Version) -> bool {
    let Some((.., changed)) = version.stamp else { return false };
    let (program, pid, holds_main) = {
        let target = gdb.target();
        let Some(inferior) = target.inferior(target.focus.inferior) else { return false };
        let holds_main = target.main_source.as_ref().is_some_and(|main| main.file == *file);
        (inferior.program.clone().unwrap_or_default(), inferior.pid, holds_main)
    };
    let is_older = |code: &Path| Some(code.metadata().ok()?.modified().ok()? < changed);
    // After a rebuild, the process still runs the old file.
    let running = pid.map(|pid| PathBuf::from(format!("/proc/{pid}/exe")));
    // The interpreter was not built from the program's files. An extension may have been.
    let executable = running.as_deref().and_then(|link| link.read_link().ok());
    let is_interpreted = is_python_interpreter(executable.as_deref().unwrap_or(program.path()));
    if is_python_file(file.path()) {
        return false;
    }
    if is_interpreted {
        let Ok(Ok(owners)) = timeout(TIMEOUT, gdb.ask(ObjectFilesOf { file: file.clone() })).await else {
            return false;
        };
        let is_extension =
            |owner: &&OsText| !owner.file_name().contains("python") || owner.file_name().contains(".cpython-");
        return owners.iter().filter(is_extension).any(|owner| is_older(owner.path()) == Some(true));
    }
    if running.as_deref().and_then(is_older).or_else(|| is_older(program.path())) != Some(true) {
        return false;
    }
    if holds_main {
        return true;
    }
    let Ok(Ok(owners)) = timeout(TIMEOUT, gdb.ask(ObjectFilesOf { file: file.clone() })).await else { return true };
    let is_program = |owner: &OsText| owner.file_name() == program.file_name();
    let ages: Vec<_> = owners.iter().filter_map(|owner| Some(is_older(owner.path())? || is_program(owner))).collect();
    ages.is_empty() || ages.contains(&true)
}

/// The latest rule that fits wins.
fn mapped(path: &Path, map: &[(OsText, OsText)]) -> PathBuf {
    let moved = map.iter().rev().find_map(|(from, to)| Some(to.path().join(path.strip_prefix(from.path()).ok()?)));
    moved.map_or_else(|| path.to_owned(), |moved| moved.components().collect())
}

fn read(path: &Path) -> Result<Arc<str>, String> {
    let complain = |reason: &dyn std::fmt::Display| format!("{}: {reason}", path.display());
    let metadata = path.metadata().map_err(|error| complain(&error))?;
    if !metadata.is_file() {
        return Err(complain(&"not a regular file"));
    }
    if metadata.len() > MAX_SOURCE {
        return Err(complain(&format_args!("larger than {} MiB, the limit for source files", MAX_SOURCE >> 20)));
    }
    let bytes = std::fs::read(path).map_err(|error| complain(&error))?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}
