//! The report's `python_stack`.

use serde::Serialize;

use crate::diagnosis::host_call::python_thread;
use crate::inspect::python_stack;
use crate::journal::Unseen;
use crate::protocol::*;
use crate::session::Lookup;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PythonFrameReport {
    #[serde(flatten)]
    pub place: CodePlace,
    /// How far it is from the innermost frame.
    pub level: usize,
    /// Whether it is in an installed package or in Python's own library.
    pub library: bool,
}

/// The error is for a thread that runs Python, and whose frames cannot be read.
pub fn report(lookup: &Lookup, inferior: InferiorId) -> Result<Vec<PythonFrameReport>, Unseen> {
    let Ok(Some(thread)) = python_thread(lookup, inferior) else { return Ok(Vec::new()) };
    let frames = match python_stack::of_thread(lookup, thread) {
        Err(Unavailable::Refused(why)) => return Err(Unseen::PythonStack(why.trim_end_matches('.').into())),
        frames => frames.unwrap_or_default(),
    };
    let report = |frame: python_stack::LevelledFrame| PythonFrameReport {
        place: frame.frame.place(),
        level: frame.level,
        library: frame.is_library,
    };
    Ok(frames.into_iter().map(report).collect())
}
