//! A terminal front end for ROCgdb. The product is the `wavebreak` program; this library is its body.

mod capture;
mod config;
mod diagnosis;
mod gdb;
mod highlight;
mod isa;
mod journal;
mod mi;
mod procedures;
mod protocol;
mod replay;
mod session;
mod theme;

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
