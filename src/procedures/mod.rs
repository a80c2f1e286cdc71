//! Things that take several commands, as `async fn`s that read like their steps. It must not know the panes.

mod advance;
mod barrier;
pub mod breakpoints;
pub mod capture;
pub mod command;
pub mod console;
mod core_file;
pub mod doctor;
mod driver;
pub mod export;
pub mod find;
pub mod gcn;
pub mod hang;
mod herd;
pub mod interrupt;
pub mod launch;
pub mod motion;
pub mod sharing;
pub mod stress;
mod trace;
pub mod triage;
pub mod variables;

pub use driver::Driver;
pub use launch::{Debuggee, Launch};
