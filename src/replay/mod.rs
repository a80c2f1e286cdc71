//! Folds a recording, or another tool's MI log, to any point. It runs nothing and reads no other file.

mod player;
mod raw_log;
#[cfg(test)]
mod tests;

pub use player::{Player, SeekTarget};
