//! Triage beside `rocgdb -batch`, and stress beside the same job on bare MI.

use std::time::Instant;

use crate::bare_mi::BareMi;
use crate::fixtures::{Fixtures, WAVEBREAK, median, milliseconds, rounds, timed};

const INFERIORS: usize = 64;

pub fn compare(what: &str, rounds: usize, floor: impl Fn() -> f64, ours: impl Fn() -> f64) {
    let (floors, ours): (Vec<_>, Vec<_>) = (0..rounds).map(|_| (floor(), ours())).unzip();
    let (floor, ours) = (median(floors), median(ours));
    println!("{what}: floor {floor:.0} ms, wavebreak {ours:.0} ms, ratio {:.2}", ours / floor);
}

pub fn triage(fixtures: &Fixtures) {
    fixtures.compile("samples/saxpy.hip", &[]);
    let batch = || timed(fixtures.command("rocgdb").args(["-batch", "-ex", "run", "saxpy"]));
    compare("a clean run", rounds() * 3, batch, || timed(fixtures.command(WAVEBREAK).args(["triage", "./saxpy"])));
}

pub fn stress(fixtures: &Fixtures) {
    fixtures.compile("tests/programs/steps.hip", &[]);
    for order in ["serial", "overlapped"] {
        let ours = || {
            timed(fixtures.command(WAVEBREAK).args([
                "stress",
                "-n",
                &INFERIORS.to_string(),
                "--order",
                order,
                "./steps",
            ]))
        };
        compare(
            &format!("{INFERIORS} inferiors, {order}"),
            rounds().min(3),
            || bare_stress(fixtures, order == "serial"),
            ours,
        );
    }
}

pub fn big_stress(fixtures: &Fixtures) {
    fixtures.compile("tests/programs/steps.hip", &[]);
    for spawn in ["add-inferior", "separate-gdb"] {
        let time =
            |count| timed(fixtures.command(WAVEBREAK).args(["stress", "-n", count, "--spawn", spawn, "./steps"]));
        let [few, many] = ["64", "256"].map(|count| time(count) / 1000.0);
        println!("{spawn}: 64 inferiors {few:.1} s, 256 inferiors {many:.1} s, ratio {:.1}", many / few);
    }
}

/// Each to `main`, all into the kernel, then each to its end.
fn bare_stress(fixtures: &Fixtures, is_serial: bool) -> f64 {
    let began = Instant::now();
    let mut gdb = BareMi::start(fixtures);
    let groups: Vec<_> = (1..=INFERIORS).map(|inferior| format!("--thread-group i{inferior}")).collect();
    ["-gdb-set mi-async on", "-gdb-set non-stop on", "-gdb-set disable-randomization off"]
        .into_iter()
        .chain(["-add-inferior"; INFERIORS - 1])
        .for_each(|command| drop(gdb.ask(command)));
    for group in &groups {
        gdb.ask(&format!("-file-exec-and-symbols {group} steps"));
        gdb.ask(&format!("-gdb-set {group} environment ROCR_VISIBLE_DEVICES=0"));
        gdb.ask(&format!("-inferior-tty-set {group} /dev/null"));
    }
    for batch in groups.chunks(if is_serial { 1 } else { INFERIORS }) {
        gdb.send(batch.iter().map(|group| format!("-exec-run {group} --start")));
        batch.iter().for_each(|_| drop(gdb.until("*stopped")));
    }
    gdb.ask("-break-insert -f steps");
    gdb.send(["-exec-continue --all"]);
    (0..INFERIORS).for_each(|_| drop(gdb.until("*stopped")));
    gdb.ask("-break-delete");
    for batch in groups.chunks(if is_serial { 1 } else { INFERIORS }) {
        gdb.send(batch.iter().map(|group| format!("-exec-continue {group}")));
        batch.iter().for_each(|_| drop(gdb.until("*stopped,reason=\"exited-normally\"")));
    }
    milliseconds(began, Instant::now())
}
