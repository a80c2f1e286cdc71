//! What GDB reports without being asked.

mod async_record;
mod stop;

pub use async_record::*;
pub use stop::*;
