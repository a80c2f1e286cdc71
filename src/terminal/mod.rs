//! The real terminal: its modes, its events and signals, and when a frame is drawn.

mod event_loop;
mod modes;
mod steady;

pub use event_loop::{RunningScript, run};
