//! Benchmarks of the real program, each beside its floor or its peers in the same run.
//!
//! `cargo bench` runs all that the installed tools allow; `cargo bench -- live scale` runs some.

mod bare_mi;
mod big_inputs;
mod checks;
mod fixtures;
mod front_ends;
mod jobs;
mod long_session;
mod many_ranks;
mod many_waves;
mod probe;
mod python;
mod scale;
mod screen;
mod search;
mod unattended;

type Benchmark = (&'static str, &'static [&'static str], fn(&fixtures::Fixtures));

const GPU: &[&str] = &["rocgdb", "hipcc"];
const BENCHMARKS: [Benchmark; 14] = [
    ("scale", &[], scale::run),
    ("ranks", &[], many_ranks::run),
    ("probe", &["cc"], probe::run),
    ("live", GPU, front_ends::run),
    ("find", GPU, search::run),
    ("waves", GPU, many_waves::run),
    ("big", GPU, big_inputs::run),
    ("long", GPU, long_session::run),
    ("triage", GPU, unattended::triage),
    ("checks", GPU, checks::run),
    ("python", GPU, python::run),
    ("stress", GPU, unattended::stress),
    ("spawn", GPU, unattended::big_stress),
    ("jobs", GPU, jobs::run),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    // It would slow GDB's output for the floor and the peers, but not for wavebreak.
    // SAFETY: no other thread has started.
    unsafe { std::env::remove_var("PYTHONUNBUFFERED") };
    // A script's `&` starts us with it ignored, and triage would inherit that.
    // SAFETY: the default is no handler.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    let fixtures = fixtures::Fixtures::new();
    for (name, tools, run) in
        BENCHMARKS.into_iter().filter(|(name, ..)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        println!("\n## {name}\n");
        match tools.iter().find(|tool| which::which(tool).is_err()) {
            Some(tool) => println!("not run: {tool} is not on PATH"),
            None => run(&fixtures),
        }
    }
}
