//! The MI parser on a real list of waves, beside the `gdbmi` crate.

use std::hint::black_box;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::fixtures::{Fixtures, median};

/// The parser is private to the library, so the benchmark compiles it again.
#[allow(dead_code, unused_imports, reason = "only the parser itself is measured")]
#[path = "../src/mi"]
mod mi {
    pub mod string;
    pub mod value;
    pub use string::unescape;
}

const REPEATS: usize = 20;

pub fn run(fixtures: &Fixtures) {
    let recording = zstd::decode_all(&include_bytes!("../samples/recordings/step.wbr")[..]).unwrap();
    let recording = String::from_utf8_lossy(&recording);
    let lists = recording.lines().filter_map(|line| line.split_once("^done,threads="));
    let results = format!(",threads={}", lists.map(|(_, list)| list).max_by_key(|list| list.len()).unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let seconds = |work: &dyn Fn()| {
        let began = Instant::now();
        (0..REPEATS).for_each(|_| work());
        began.elapsed().as_secs_f64() / REPEATS as f64
    };
    // `gdbmi` parses only what a process sends it. The time for a short reply is taken off, as the cost of that process.
    let _context = runtime.enter();
    let replying = |name, results: &str| {
        let mut command = tokio::process::Command::new("sh");
        command.args(["-c", r#"echo "(gdb) "; while read -r line; do printf "%s^done" "${line%%-*}"; cat "$0"; done"#]);
        command
            .arg(fixtures.write(name, format!("{results}\n")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        gdbmi::Gdb::new(command.kill_on_drop(true).spawn().unwrap(), Duration::from_secs(60))
    };
    let (long, short) = (replying("list", &results), replying("empty", ",threads=[]"));
    let ask = |gdb: &gdbmi::Gdb| seconds(&|| drop(black_box(runtime.block_on(gdb.raw_cmd("-thread-info")).unwrap())));
    let parse = || drop(black_box(mi::value::Results::parse(black_box(results.as_bytes())).unwrap()));
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..9).map(|_| (seconds(&parse), ask(&long) - ask(&short))).unzip();
    let [ours, theirs] = [ours, theirs].map(|seconds| results.len() as f64 / 1e6 / median(seconds));
    let waves = results.matches("AMDGPU Wave").count();
    println!("{waves} waves: wavebreak {ours:.0} MB/s, gdbmi {theirs:.1} MB/s, ratio {:.1}", ours / theirs);
}
