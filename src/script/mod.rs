//! The script language: GDB's commands and the actions, run on the screen or on an off-screen one.

mod assert;
mod expect;
mod parse;
mod runner;
mod screen;
mod state;

pub use parse::Script;
pub use runner::Runner;
pub use screen::ScriptScreen;
