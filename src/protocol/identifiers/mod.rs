//! How GDB names inferiors, threads, waves, lanes and frames.

mod frame;
mod ids;
mod lanes;
mod wave_id;

pub use frame::*;
pub use ids::*;
pub use lanes::*;
pub use wave_id::*;
