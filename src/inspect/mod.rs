//! What a stop holds: variables, lanes, registers, memory and stacks. It does no I/O and draws nothing.
//!
//! Each function reads a `Lookup`, which notes the facts that are missing so that they can be fetched.

pub mod across_ranks;
pub mod branch;
pub mod built_ins;
pub mod dispatch;
pub mod expression;
pub mod goto;
pub mod hip_calls;
pub mod kernel_arguments;
pub mod kernels;
pub mod lanes;
pub mod line_names;
pub mod memo;
pub mod memory;
pub mod operands;
pub mod python_stack;
pub mod registers;
pub mod search;
pub mod signature;
mod spaces;
pub mod stacks;
pub mod user_code;
pub mod variables;

pub use lanes::scalar::Scalar;
pub use lanes::value::LaneValue;

use crate::protocol::{Fact, Unavailable};

/// Passes on that a fact is still being fetched, and turns any other reason for its absence into `None`.
pub fn known<T>(fact: Fact<T>) -> Fact<Option<T>> {
    match fact {
        Err(Unavailable::Pending) => Err(Unavailable::Pending),
        fact => Ok(fact.ok()),
    }
}

/// The same for a fact that is not always asked for.
pub fn known_if_asked<T>(fact: Option<Fact<T>>) -> Fact<Option<T>> {
    fact.map_or(Ok(None), known)
}
