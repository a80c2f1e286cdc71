//! Fetches source text into the journal: from disk, or through a GDB that is on another machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Debugger;
use crate::journal::{Event, SourceFile};
use crate::protocol::{ListSource, OsText, ReadSource};

const MAX_SOURCE: u64 = 64 << 20;

pub async fn fetch(gdb: &Debugger, file: OsText, map: &[(OsText, OsText)]) {
    let (text, newer_than_program) = if gdb.is_linked() {
        match gdb.ask(ReadSource { file: OsText::new(mapped(file.path(), map)), largest: MAX_SOURCE }).await {
            Ok(source) => (Ok(source.0.clone()), source.1),
            Err(lack) => (Err(format!("{file}: {lack}")), false),
        }
    } else if gdb.target().remote {
        let text = gdb.ask(ListSource { file: file.clone() }).await;
        (text.map(|text| text.as_str().into()).map_err(|lack| format!("{file}: {lack}")), false)
    } else {
        let path = mapped(file.path(), map);
        let target = gdb.target();
        let program = target.inferior(target.focus.inferior).and_then(|inferior| inferior.program.clone());
        drop(target);
        let reading = tokio::task::spawn_blocking(move || {
            (read(&path), program.is_some_and(|program| is_newer(&path, program.path())))
        });
        reading.await.unwrap_or_else(|error| (Err(error.to_string()), false))
    };
    gdb.record(Event::Source(SourceFile { file, text, newer_than_program }));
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

fn is_newer(source: &Path, program: &Path) -> bool {
    let modified = |path: &Path| path.metadata().ok()?.modified().ok();
    modified(source).zip(modified(program)).is_some_and(|(source, program)| source > program)
}
