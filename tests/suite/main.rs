//! The end-to-end suite. Each test names the tools that it needs, and is ignored with the reason
//! where they are missing; see [`support`].

mod faults;
mod hangs;
mod jobs;
mod samples;
mod support;
mod triage;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let mut tests: Vec<Trial> = Vec::new();
    tests.extend(faults::tests());
    tests.extend(hangs::tests());
    tests.extend(jobs::tests());
    tests.extend(triage::tests());
    tests.extend(samples::tests());
    tests.extend(support::tests());
    libtest_mimic::run(&Arguments::from_args(), tests).exit_code()
}
