//! Timed entries for all that happens in a session, and their file format. It must not know the model.

mod check;
mod entry;
mod format;
mod history;
mod note;
mod process;
mod rank_choice;
mod reader;
mod sampling;
mod search;
mod secrets;
#[cfg(test)]
mod stored_tests;
mod stress;
mod unseen;
mod writer;

pub use check::*;
pub use entry::{DebuggerId, Entry, Event, Sent, SourceFile};
pub use history::{newest_recording, next_recording, prune_history};
pub use note::*;
pub use process::JobProcess;
pub use rank_choice::RankChoice;
pub use reader::{Chunk, Recording};
pub use sampling::*;
pub use search::*;
pub use secrets::Secrets;
pub use stress::*;
pub use unseen::Unseen;
pub use writer::{Encoder, Writer};
