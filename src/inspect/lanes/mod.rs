//! A value in each lane of a wave: reading it, and finding the pattern across the lanes.

pub mod pattern;
pub mod read;
pub mod scalar;
pub mod value;
