//! The debugger's process, the programs' terminals and the live journal. It must not know the panes.
//!
//! Everything here runs on one thread, inside a tokio `LocalSet`.

mod debugger;
mod invocation;
mod live_session;
mod multiplex;
mod output_limit;
mod process;
mod python_stacks;
mod sources;
mod terminal;

pub use debugger::Debugger;
#[cfg(test)]
pub use debugger::scripted;
pub use invocation::Invocation;
pub use live_session::{LiveSession, PastIndex};
