//! Typed commands, replies and identifiers of GDB and ROCgdb. It does no I/O.
//!
//! To ask GDB something new, write a [`Query`] in `queries/` and name it in `any_query.rs`.
//! `python/` holds the scripts that some queries run inside GDB.

mod any_query;
mod events;
mod identifiers;
mod library_code;
mod queries;
mod query;
mod text;

pub use any_query::*;
pub use events::*;
pub use identifiers::*;
pub use library_code::*;
pub use queries::*;
pub use query::*;
pub use text::*;
