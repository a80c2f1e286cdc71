//! A terminal front end for ROCgdb. The product is the `wavebreak` program; this library is its body.

mod cli;
mod config;
mod diagnosis;
mod engine;
mod gdb;
mod highlight;
mod inspect;
mod isa;
mod journal;
mod mi;
mod output;
mod probe;
mod procedures;
mod protocol;
mod replay;
mod report;
mod screenshot;
mod script;
mod session;
mod signals;
mod terminal;
mod theme;
mod ui;

pub use cli::main;

/// Property tests always try the same cases.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
