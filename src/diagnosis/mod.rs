//! Pure rules from facts to verdicts. It does no I/O and draws nothing: what it lacks, it asks of the `Lookup`.
//!
//! A diagnosis that belongs in the JSON report is named in `src/report/mod.rs`.

pub mod doctor;
pub mod fault;
pub mod hang;
pub mod host_location;
pub mod stress;
pub mod words;

pub use fault::{Candidates, Certainty, CrashReport, FaultReport, InstructionReport, candidates, xnack};
