//! The bounded history of recordings in the state folder.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;

const FOLDER: &str = "recordings";
/// However few they are, old recordings go once they fill this much.
const MAX_BYTES: u64 = 1 << 30;

/// Names a new recording.
pub fn next_recording(state: &Path, started: Duration) -> io::Result<PathBuf> {
    let folder = state.join(FOLDER);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    Ok(folder.join(format!("{}-{}.wbr", started.as_micros(), std::process::id())))
}

/// Removes the oldest recordings, so that `newest`, which has just been kept, is one of at most `limit`.
///
/// Running sessions do not count, since they may yet be discarded.
pub fn prune_history(newest: &Path, limit: usize) {
    let finished = recordings(newest.parent().unwrap_or(newest)).filter(|path| path != newest && !is_running(path));
    let finished = finished.filter_map(|path| Some((path.metadata().ok()?, path)));
    let by_age = finished.sorted_by_key(|(metadata, path)| Reverse((metadata.modified().ok(), start_time(path))));
    let mut bytes = newest.metadata().map_or(0, |metadata| metadata.len());
    for (count, (metadata, path)) in (2..).zip(by_age) {
        bytes += metadata.len();
        // Another rank of the same job has just told the user where its recording is.
        let ended = metadata.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let ran_beside_newest = ended >= start_time(newest);
        if (count > limit || bytes > MAX_BYTES) && !ran_beside_newest {
            fs::remove_file(path).ok();
        }
    }
}

pub fn newest_recording(state: &Path) -> Option<PathBuf> {
    recordings(&state.join(FOLDER)).max_by_key(|path| start_time(path))
}

/// Only files that we named: the user may have put others here.
fn recordings(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    paths.filter(|path| start_time(path).is_some())
}

fn start_time(path: &Path) -> Option<Duration> {
    let (time, pid) = path.file_name()?.to_str()?.strip_suffix(".wbr")?.split_once('-')?;
    pid.parse::<u32>().ok().and(time.parse().ok()).map(Duration::from_micros)
}

/// A session holds a lock on its recording for as long as it runs.
fn is_running(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
