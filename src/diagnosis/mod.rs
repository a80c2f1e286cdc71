//! Rules that say why a program stopped, as data. `report` turns their verdicts into sentences.
//!
//! A rule does no I/O: it reads a `Lookup`, which notes the facts that are missing so that they can be fetched.

mod advice;
pub mod doctor;
pub mod fault;
pub mod gpu_error;
pub mod hang;
pub mod host_call;
pub mod host_crash;
pub mod launches;
pub mod lds;
pub mod rank_places;
pub mod stress;
pub mod transfer;

use serde::Serialize;

pub use advice::Advice;
pub use fault::{candidates, xnack};

/// How sure a part of a verdict is. The surest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    Exact,
    Likely,
    Unknown,
}

/// The kind of bug behind a GPU fault or a host crash, as far as it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    OutOfBounds,
    NullPointer,
    WildPointer,
    HostPointer,
    /// Memory of another GPU, to which this one has no peer access.
    OtherGpu,
    UseAfterFree,
    ReadOnly,
    StackOverflow,
    /// A memory fault of which no more can be said.
    Memory,
    Assert,
    Trap,
    IllegalInstruction,
    Arithmetic,
    Nan,
    Inf,
    Race,
    Uninitialized,
    Abort,
    Unknown,
}
