//! What following a job costs: its ranks, beside as many bare GDBs, and its processes that use no GPU.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::bare_mi::BareMi;
use crate::fixtures::{Fixtures, WAVEBREAK, median, milliseconds, rounds};

const STARTS: usize = 2000;

/// A launcher that adds nothing of its own to the time.
const LAUNCHER: &str = r#"for rank in $(seq 0 $(($1 - 1))); do RANK=$rank WORLD_SIZE=$1 ./steps & done; wait"#;

pub fn run(fixtures: &Fixtures) {
    let ranks = std::env::var("WAVEBREAK_RANKS").ok().and_then(|ranks| ranks.parse().ok()).unwrap_or(64);
    fixtures.compile("tests/programs/steps.hip", &[]);
    let (floors, ours): (Vec<_>, Vec<_>) =
        (0..rounds().min(3)).map(|_| (bare_ranks(fixtures, ranks), followed_ranks(fixtures, ranks))).unzip();
    let (floor, ours) = (median(floors), median(ours));
    println!(
        "{ranks} ranks at a kernel's breakpoint: bare GDBs {floor:.0} ms, wavebreak {ours:.0} ms, ratio {:.2}",
        ours / floor
    );

    // The script times itself, so that neither figure has the debugger's own start in it.
    let script =
        format!("began=$(date +%s%N); for _ in $(seq {STARTS}); do /bin/true; done; echo $(($(date +%s%N) - began))");
    let each_start = |follow: &str| {
        let mut triage = fixtures.command(WAVEBREAK);
        let triage = triage.args(["triage", follow, "sh", "-c", &format!("({script}); true")]).stdout(Stdio::piped());
        let nanoseconds: f64 = String::from_utf8(triage.output().unwrap().stdout).unwrap().trim().parse().unwrap();
        nanoseconds / 1e6 / STARTS as f64
    };
    let (off, on): (Vec<_>, Vec<_>) =
        (0..rounds()).map(|_| (each_start("--follow=off"), each_start("--follow=on"))).unzip();
    let (off, on) = (median(off), median(on));
    println!("a process that uses no GPU: {off:.3} ms with --follow=off, {on:.3} ms by default, {:+.3} ms", on - off);
}

/// All start at once, and each runs its own copy of the program.
fn bare_ranks(fixtures: &Fixtures, ranks: usize) -> f64 {
    let began = Instant::now();
    let mut debuggers: Vec<_> = (0..ranks).map(|_| BareMi::start(fixtures)).collect();
    let commands =
        ["-file-exec-and-symbols steps", "-inferior-tty-set /dev/null", "-break-insert -f steps", "-exec-run"];
    debuggers.iter_mut().for_each(|gdb| gdb.send(commands));
    debuggers.iter_mut().for_each(|gdb| drop(gdb.until("*stopped,reason=\"breakpoint-hit\"")));
    milliseconds(began, Instant::now())
}

/// From wavebreak's start until its screen shows all ranks as stopped.
fn followed_ranks(fixtures: &Fixtures, ranks: usize) -> f64 {
    let (script, screen) = (format!("break steps\nrun\n:wait {ranks} stopped\n:screenshot ranks.txt\n"), "ranks.txt");
    let mut command = fixtures.command(WAVEBREAK);
    command.args(["--nx", "--headless", "--script"]).arg(fixtures.write("ranks.script", script));
    std::fs::remove_file(fixtures.path(screen)).ok();
    let began = Instant::now();
    let mut session = command.args(["sh", "-c", LAUNCHER, "sh", &ranks.to_string()]).spawn().unwrap();
    while !fixtures.path(screen).exists() && session.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    let time = milliseconds(began, Instant::now());
    assert!(session.wait().unwrap().success(), "the ranks did not all stop");
    time
}
