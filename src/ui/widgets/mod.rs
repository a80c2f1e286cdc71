//! Small parts that several panes draw with.

mod cursor;
mod editor;
mod gutter;
mod lanes;
mod text;

pub use cursor::{Cursor, Move};
pub use editor::Editor;
pub use gutter::Gutter;
pub use lanes::LaneStrip;
pub use text::*;
