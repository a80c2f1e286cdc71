//! View state, the action table and the panes. It never awaits, and must not know MI.
//!
//! To add a pane, write its file in `panes/` and name it in `panes/mod.rs`. To add an action, put it in an
//! [`ActionGroup`]: keys, the palette, help, scripts and the reference page all read that one table.

mod actions;
mod app;
mod border;
mod draw;
mod draw_context;
mod fault_marks;
mod follow;
mod header;
mod hints;
mod input;
mod job_bar;
mod keymap;
mod layout;
mod messages;
mod overlays;
mod panes;
mod seek_bar;
#[cfg(test)]
mod tests;
mod widgets;

pub use actions::{Action, ActionGroup, reference};
pub use app::{App, Effect, Settings};
use draw_context::DrawContext;
pub use panes::PaneId;

/// A larger terminal is used up to this size.
pub const MAX_SCREEN: ratatui::layout::Size = ratatui::layout::Size::new(1000, 500);
