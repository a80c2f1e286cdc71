//! What the probe adds to a HIP call, and to the start of a process that uses no GPU.

#[path = "../src/probe/mod.rs"]
#[allow(dead_code, unused_imports)]
mod product;

use std::process::{Command, Stdio};

use crate::fixtures::*;

const STARTS: usize = 400;

pub fn run(fixtures: &Fixtures) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/null_hip.c");
    timed(fixtures.command("cc").args([source, "-DRUNTIME", "-O2", "-shared", "-fPIC", "-o", "libnull.so"]));
    // A real runtime brings libgcc's unwinder with it.
    timed(fixtures.command("cc").args([source, "./libnull.so", "-Wl,--no-as-needed", "-lgcc_s", "-o", "calls"]));

    let follower = product::hold::Follower::start(&fixtures.path(""), Default::default()).unwrap();
    let library = product::install_in(&fixtures.path("probe")).unwrap();
    let preload = product::Preload { library, track_allocations: true, follow: Some(follower.folder().into()) };
    let command = |program: &str, has_probe: bool| {
        let mut command = fixtures.command(program);
        command.envs(preload.environment(|_| None).into_iter().filter(|_| has_probe));
        command
    };

    let figures = |mut command: Command| -> Vec<f64> {
        let output = command.stdout(Stdio::piped()).output().unwrap();
        String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    };
    let runs: Vec<_> =
        (0..rounds()).map(|_| [false, true].map(|has_probe| figures(command("./calls", has_probe)))).collect();
    println!("| Calls | A runtime that does nothing | With the probe | Added to each call |\n|---|---|---|---|");
    let rows = [("`hipMalloc` and `hipFree`", 2.0), ("`hipMemcpy`", 1.0), ("`<<<>>>`, which is three calls", 3.0)];
    for (row, (name, calls)) in rows.into_iter().enumerate() {
        let [without, with] = [0, 1].map(|side| median(runs.iter().map(|run| run[side][row])));
        println!("| {name} | {without:.0} ns | {with:.0} ns | {:.0} ns |", (with - without) / calls);
    }

    let starts: Vec<_> = (0..STARTS * rounds())
        .map(|_| [false, true].map(|has_probe| timed(&mut command("/bin/true", has_probe))))
        .collect();
    let [without, with] = [0, 1].map(|side| median(starts.iter().map(|pair| pair[side])));
    println!("\n`/bin/true` takes {without:.3} ms, and {with:.3} ms with the probe: {:.3} ms more.", with - without);
}
