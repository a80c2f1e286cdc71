//! The syntax of GDB/MI: records, values and quoting. It must not know what a command means.

mod record;
mod string;
mod value;

pub use record::{Record, Stream, find_glued_result};
pub use string::{escape, quote, unescape};
pub use value::{Results, Value};
