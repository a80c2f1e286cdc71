//! Runs a test of host programs once with the system's `gdb`, and once with `rocgdb`, which is another release.

use std::cell::Cell;

use crate::support::{Need, Run, Scratch, Signal, Trial, trial, wavebreak};

type NamedTest = (&'static str, fn());

thread_local! {
    static DEBUGGER: Cell<&'static str> = const { Cell::new("gdb") };
}

/// Like `trials!` for one group of tests, which get their debugger from [`gdb`] or [`debugger`].
macro_rules! on_each_debugger {
    ($($need:expr),* => $($test:ident),+ $(,)?) => {
        $crate::debuggers::make_trials(module_path!(), &[$($need),*], &[$((stringify!($test), $test as fn())),+])
    };
}
pub(crate) use on_each_debugger;

pub fn make_trials(module: &str, needs: &[Need], tests: &[NamedTest]) -> Vec<Trial> {
    let module = module.rsplit("::").next().unwrap();
    let debuggers = [("gdb", &[Need::Host][..]), ("rocgdb", &[Need::Host, Need::Gpu])];
    let make = |(&(name, test), (debugger, own_needs)): (&NamedTest, (&'static str, &[Need]))| {
        trial(&format!("{module}::{name}::{debugger}"), &[own_needs, needs].concat(), move || {
            DEBUGGER.set(debugger);
            test();
        })
    };
    itertools::iproduct!(tests, debuggers).map(make).collect()
}

/// The name of this test's debugger.
pub fn debugger() -> &'static str {
    DEBUGGER.get()
}

/// wavebreak with this test's debugger.
pub fn gdb() -> Run {
    wavebreak().args(["--gdb", debugger()])
}

/// Signals the one process of this test whose first word ends in `name`.
#[track_caller]
pub fn signal_process(scratch: &Scratch, name: &str, signal: Signal) {
    let mut processes = scratch.processes();
    processes.retain(|process| process.command.split(' ').next().is_some_and(|word| word.ends_with(name)));
    assert_eq!(processes.len(), 1, "expected one {name}: {processes:?}");
    rustix::process::kill_process(processes[0].pid, signal).unwrap();
}
