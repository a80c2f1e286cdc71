//! Things that take several commands, as `async fn`s that read like their steps. It must not know the panes.

pub mod breakpoints;
pub mod check;
pub mod console;
pub mod doctor;
pub mod edit;
pub mod execution;
pub mod follow;
pub mod gpu_lock;
pub mod hang;
pub mod launch;
pub mod prefetch;
pub mod rank;
pub mod ranks;
pub mod save_memory;
pub mod search;
pub mod second_run;
pub mod source_map;
pub mod stress;
pub mod triage;
pub mod variables;

pub use launch::{Debuggee, Launch};
