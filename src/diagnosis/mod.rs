//! Pure rules from facts to verdicts. It does no I/O and draws nothing: what it lacks, it asks of the `Lookup`.

pub mod across;
pub mod checkup;
mod condition;
pub mod device_code;
pub mod element;
pub mod expression;
pub mod fault;
pub mod hang;
pub mod heat;
pub mod host_stand;
mod marks;
pub mod merge;
pub mod operands;
pub mod page;
pub mod pages;
pub mod pattern;
mod reading;
pub mod region;
pub mod registers;
mod report;
mod report_faults;
mod report_groups;
mod scalar;
pub mod search;
pub mod stacks;
pub mod stress;
pub mod values;

pub use marks::{Certainty, Marks, marks, xnack};
pub use reading::Reading;
pub use report::{Outcome, Report, report};
pub use report_faults::*;
pub use report_groups::GroupReport;
pub use scalar::Scalar;
