//! The stop that the probe makes when a process is about to end with a launch's error unread.

use anyhow::Result;

use crate::diagnosis::launches::unread_failures;
use crate::gdb::Debugger;
use crate::journal::Note;
use crate::procedures::{execution, prefetch};
use crate::protocol::{OsText, Unavailable};

/// Keeps the finding, and lets the process end: its output is still in its buffers, and its exit code is not known.
pub async fn note_and_resume(gdb: &Debugger) -> Result<()> {
    let inferior = gdb.target().focus.inferior;
    let failures = gdb.gather(|lookup| {
        prefetch::stop_summary(lookup);
        let failures = unread_failures(lookup, inferior, true)?;
        for file in failures.iter().filter_map(|launch| launch.place.as_ref()?.file.as_ref()) {
            lookup.source(&OsText::new(file)).ok();
        }
        Ok::<_, Unavailable>(failures)
    });
    gdb.note(Note::UnreadLaunchErrors(inferior, failures.await?));
    execution::resume(gdb, true).await
}
