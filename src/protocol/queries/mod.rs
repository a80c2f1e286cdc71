//! The queries, in a file for each subject.

mod address_map;
mod breakpoints;
mod code;
mod console;
mod execution;
mod fault;
mod gpu;
mod kernels;
mod lane_values;
mod machine;
mod memory;
mod registers;
mod remote;
mod setup;
mod threads;
mod variables;
mod xnack;

pub use address_map::*;
pub use breakpoints::*;
pub use code::*;
pub use console::*;
pub use execution::*;
pub use fault::*;
pub use gpu::*;
pub use kernels::*;
pub use lane_values::*;
pub use machine::*;
pub use memory::*;
pub use registers::*;
pub use remote::*;
pub use setup::*;
pub use threads::*;
pub use variables::*;
pub use xnack::*;
