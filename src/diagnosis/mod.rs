//! Pure rules from facts to verdicts. It does no I/O and draws nothing: what it lacks, it asks of the `Lookup`.
//!
//! A diagnosis that belongs in the JSON report is named in `report/mod.rs`.

pub mod across;
pub mod checkup;
mod condition;
pub mod element;
pub mod expression;
pub mod fault;
pub mod hang;
pub mod heat;
mod host_stand;
mod memo;
pub mod operands;
mod own_code;
pub mod pages;
pub mod pattern;
mod reading;
pub mod region;
pub mod registers;
mod report;
mod scalar;
pub mod search;
pub mod stacks;
pub mod stress;
pub mod values;
pub mod words;

pub use fault::{Candidates, Certainty, CrashReport, FaultReport, InstructionReport, candidates, xnack};
pub use reading::LaneValue;
pub use report::{FORMAT, Outcome, Report, merge, page, report};
pub use scalar::Scalar;

use crate::protocol::{Fact, Unavailable};

/// Waits for what is on its way, and does without what cannot be had.
fn known<T>(fact: Fact<T>) -> Fact<Option<T>> {
    match fact {
        Err(Unavailable::Pending) => Err(Unavailable::Pending),
        fact => Ok(fact.ok()),
    }
}

/// The same for a fact that is not always asked for.
fn known_if_asked<T>(fact: Option<Fact<T>>) -> Fact<Option<T>> {
    fact.map_or(Ok(None), known)
}
