//! One thing that happened.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Note;
use crate::protocol::{AnyQuery, InferiorId, OsText};

/// A session holds any number of debuggers, together or in turn. They count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DebuggerId(pub u16);

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Since the session began.
    pub at: Duration,
    pub debugger: DebuggerId,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Sent(Sent),
    /// A line of GDB's standard output, without its newline.
    Received(Vec<u8>),
    /// A piece of GDB's standard error.
    Stderr(Vec<u8>),
    Output(InferiorId, Vec<u8>),
    Source(SourceFile),
    Note(Note),
}

/// A query, and the commands that served it. Their tokens count up from `token`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub token: u64,
    pub query: AnyQuery,
    pub commands: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceFile {
    /// As GDB names it.
    pub file: OsText,
    /// The text, or why it could not be read.
    pub text: Result<Arc<str>, String>,
    pub newer_than_program: bool,
    /// The user has just edited the file. A replay keeps the text from before, which the process was built from.
    #[serde(default)]
    pub edited: bool,
}

impl From<Note> for Event {
    fn from(note: Note) -> Self {
        Self::Note(note)
    }
}
