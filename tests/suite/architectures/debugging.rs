//! Stepping over barriers, values and hangs.

use serde_json::json;

use super::*;
use crate::screens::{current_line, screens};

const REDUCE: &str = "samples/reduce.hip";
const LANES: &str = "tests/programs/lanes.hip";
const HANGS: &str = "tests/programs/hangs.hip";

pub fn tests() -> Vec<Trial> {
    let others = [GFX90A, GFX1100];
    let tests = [
        on_each(&[GFX942, GFX90A, GFX1100], "next_passes_barriers", next_passes_barriers),
        on_each(&[GFX942, GFX90A, GFX1100], "values_are_the_programs", values_are_the_programs),
        on_each(&others, "hangs_get_their_verdicts", hangs_get_their_verdicts),
    ];
    tests.into_iter().flatten().collect()
}

/// The first wave alone is stepped through the first rounds of a reduction, which must still give its sum.
fn next_passes_barriers(build: Build) {
    let (sum, waves) = (line_of(REDUCE, "tile[t] = combine"), 256 / build.gpu.lanes);
    let script = format!(
        "tbreak reduce\nrun\n:goto (0,0,0)/0\n{}:continue-all\n:wait exit\n:pane program\n:expect sum of 256 values: 32640",
        "next\n:screen\n".repeat(16)
    );
    let outcome =
        build.wavebreak().script(&script).args(["--size", "160x48"]).arg(build.compile(REDUCE)).arg("1").run();
    let screens = screens(outcome.assert_code(0).assert_no_leftovers());
    assert!(screens.iter().all(|screen| screen.lines().next().unwrap().contains("(0,0,0)/0 · lane 0")), "{outcome}");
    // A barrier lies before each round.
    let mut lines: Vec<_> = screens.iter().map(|screen| current_line(screen, "reduce.hip")).collect();
    lines.dedup();
    assert!(lines.iter().filter(|&&line| line == sum).count() >= 2, "{lines:?}");
    outcome.assert_stdout(&format!("the other {} waves of the workgroup came along", waves - 1));
}

/// Work-item 65 is in lane 1 of a wave of either size.
fn values_are_the_programs(build: Build) {
    let (place, checks) = match build.level {
        "-O0" => (
            "callee",
            ":expect 64 + lane\n:find value % 50 == 47\n:report\n:pane values\n:key u\n:expect 640 + 10·lane\n:search result\n\
             :edit-value -5\n:continue-all\n:wait exit\n:pane program\n:expect changed: [65]=125.",
        ),
        // The compiler gives the variables no place.
        _ => ("store", ":watch threadIdx.x * 2\n:expect 128 + 2·lane\n:find threadIdx.x % 50 == 47\n:report"),
    };
    let start = format!("tbreak lanes.hip:{}\nrun\n:all-to-cursor\n:goto (0,0,0)[65]", mark(LANES, place));
    let script = format!("{start}\n:pane values\n:zoom\n:expect threadIdx (65,0,0)\n{checks}");
    let outcome = build.wavebreak().script(&script).args(["--size", "200x40"]).arg(build.compile(LANES)).run();
    let lanes = build.gpu.lanes;
    let found =
        [47, 97].map(|item| json!({"wave": format!("(0,0,0)/{}", item / lanes), "lanes": (item % lanes).to_string()}));
    assert_eq!(outcome.assert_code(0).reports()[0]["found"], json!(found));
}

/// Unoptimised, a loop's counter lies on the stack, which gfx90a reaches as it does a buffer in global memory.
fn hangs_get_their_verdicts(build: Build) {
    for (kernel, activity) in [("back_off", "spinning"), ("lock", "spinning"), ("reread", "progressing")] {
        let run = build.wavebreak().args(["triage", "--json", "--no-record"]).arg(build.compile(HANGS)).arg(kernel);
        let mut run = run.spawn();
        run.wait_for("launched");
        run.signal(Signal::INT);
        let report = run.wait().assert_code(1).json();
        let group = json!([report["groups"][0]["waves"], report["groups"][0]["activity"], report["groups"][0]["line"]]);
        assert_eq!(group, json!([128 / build.gpu.lanes, activity, mark(HANGS, kernel)]), "{report:#}");
    }
}
