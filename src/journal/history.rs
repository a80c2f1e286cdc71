//! The bounded history of recordings in the state folder.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// However few they are, old recordings go once they fill this much.
const MAX_BYTES: u64 = 1 << 30;

/// Names a new recording, and removes old ones so that it is one of at most `kept`.
pub fn next_recording(state: &Path, started: std::time::Duration, kept: usize) -> io::Result<PathBuf> {
    let folder = state.join("recordings");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let mut bytes = 0;
    for (age, old) in newest_first(&folder).iter().enumerate() {
        bytes += old.metadata().map_or(0, |metadata| metadata.len());
        // A session holds a lock on its recording for as long as it runs.
        let is_finished = || {
            std::fs::File::open(old)
                .is_ok_and(|file| !matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
        };
        if (age + 1 >= kept || (age > 0 && bytes > MAX_BYTES)) && is_finished() {
            std::fs::remove_file(old).ok();
        }
    }
    Ok(folder.join(format!("{}-{}.wbr", started.as_micros(), std::process::id())))
}

pub fn newest_recording(state: &Path) -> Option<PathBuf> {
    newest_first(&state.join("recordings")).into_iter().next()
}

/// Only files that we named: the user may have put others here.
fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let time = |path: &Path| {
        let (time, pid) = path.file_name()?.to_str()?.strip_suffix(".wbr")?.split_once('-')?;
        pid.parse::<u32>().ok().and(time.parse::<u64>().ok())
    };
    let mut paths: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path())
        .filter(|path| time(path).is_some())
        .collect();
    paths.sort_by_key(|path| std::cmp::Reverse(time(path)));
    paths
}
