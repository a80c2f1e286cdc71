//! What end-to-end tests share: requirements, compiled programs, scratch folders and a terminal.
//!
//! ```ignore
//! pub fn tests() -> Vec<Trial> {
//!     trials![Need::Gpu => stops_in_the_kernel; => prints_help]
//! }
//!
//! fn stops_in_the_kernel() {
//!     let line = line_of("samples/saxpy.hip", "y[i] = a *");
//!     let script = format!("tbreak saxpy.hip:{line}\nrun\n:report");
//!     let outcome = wavebreak().script(&script).arg(compile("samples/saxpy.hip")).run();
//!     outcome.assert_code(0).assert_no_leftovers();
//!     assert_eq!(outcome.json()["outcome"], "stopped");
//! }
//! ```

mod needs;
mod outcome;
mod programs;
mod run;
mod scratch;
mod self_test;
mod slurm;
mod terminal;
mod wait;

pub use libtest_mimic::Trial;
pub use rustix::process::Signal;

pub(crate) use needs::trials;
pub use needs::{Need, data, trial};
pub use outcome::Outcome;
pub use programs::{compile, compile_for_mpi, compile_with, line_of, mark, project_file};
pub use run::{Run, Running, TRITON, shell_beside_samples, wavebreak};
pub use scratch::{PACKING_OFF, Scratch};
pub use self_test::tests;
pub use slurm::Slurm;
pub use terminal::Terminal;
pub use wait::wait_until;
