//! The MI parser on a real list of waves, beside the `gdbmi` crate.

use std::hint::black_box;
use std::time::Instant;

use crate::workshop::{Workshop, median};

/// The parser is private to the library, so the benchmark compiles it again.
#[allow(dead_code, unused_imports, reason = "only the parser itself is measured")]
#[path = "../src/mi"]
mod mi {
    pub mod string;
    pub mod value;
    pub use string::unescape;
}

pub fn run(_: &Workshop) {
    let recording = zstd::decode_all(&include_bytes!("../samples/recordings/step.wbr")[..]).unwrap();
    let recording = String::from_utf8_lossy(&recording);
    let list = recording
        .lines()
        .filter_map(|line| Some(&line[line.find("^done,threads=")?..]))
        .max_by_key(|list| list.len())
        .unwrap();
    let speed = |parse: &dyn Fn()| {
        let began = Instant::now();
        (0..20).for_each(|_| parse());
        20.0 * list.len() as f64 / 1e6 / began.elapsed().as_secs_f64()
    };
    let ours = || drop(black_box(mi::value::Results::parse(black_box(&list.as_bytes()["^done".len()..])).unwrap()));
    let theirs = || drop(black_box(gdbmi::parser::parse_message(black_box(list)).unwrap()));
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..15).map(|_| (speed(&ours), speed(&theirs))).unzip();
    let (ours, theirs) = (median(ours), median(theirs));
    println!(
        "{} waves, {} kB: wavebreak {ours:.0} MB/s, gdbmi {theirs:.0} MB/s, ratio {:.1}",
        list.matches("AMDGPU Wave").count(),
        list.len() / 1000,
        ours / theirs
    );
}
