//! Pure rules from facts to verdicts. It does no I/O and draws nothing: what it lacks, it asks of the `Lookup`.

mod marks;
mod report;

pub use marks::{Certainty, Marks, marks, xnack};
pub use report::report;
