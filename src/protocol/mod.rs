//! Typed commands, replies and identifiers of GDB and ROCgdb. It does no I/O.
//!
//! To ask GDB something new, write a [`Query`] and name it in `query.rs`.

mod address_map;
mod breakpoint;
mod code;
mod console;
mod control;
mod fault;
mod frame;
mod gpu;
mod ids;
mod kernels;
mod lane_values;
mod lanes;
mod link;
mod memory;
mod notice;
mod query;
mod question;
mod registers;
mod setup;
mod stop;
mod survey;
mod text;
mod threads;
mod variables;
mod wave_id;
mod xnack;

pub use address_map::*;
pub use breakpoint::*;
pub use code::*;
pub use console::*;
pub use control::*;
pub use fault::*;
pub use frame::*;
pub use gpu::*;
pub use ids::*;
pub use kernels::*;
pub use lane_values::*;
pub use lanes::*;
pub use link::*;
pub use memory::*;
pub use notice::*;
pub use query::*;
pub use question::*;
pub use registers::*;
pub use setup::*;
pub use stop::*;
pub use survey::*;
pub use text::*;
pub use threads::*;
pub use variables::*;
pub use wave_id::*;
pub use xnack::*;
