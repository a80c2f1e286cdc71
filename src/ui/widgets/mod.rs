//! Small parts that several panes draw with.

mod code;
mod cursor;
mod editor;
mod gutter;
mod lanes;
mod matching;
mod split;
mod tail;
mod text;

pub use code::{CodeView, LinkedLine};
pub use cursor::{Cursor, Move};
pub use editor::Editor;
pub use gutter::{BreakpointMark, Gutter};
pub use lanes::{LaneStrip, spark_levels};
pub use matching::{fuzzy, occurrences};
pub use split::*;
pub use tail::Tail;
pub use text::*;
