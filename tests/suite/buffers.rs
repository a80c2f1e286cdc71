//! Buffers that are named by where the address came from, the values on the page, and second runs.

use serde_json::{Value, json};

use crate::faults::check;
use crate::support::*;

const PROGRAM: &str = "tests/programs/buffers.hip";
const FAR: i64 = 4 << 28;

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu => an_overrun_through_neighbours_keeps_its_name, loaded_pointers_and_variables_have_names,
            swapped_pointers_are_told_apart, a_moved_access_gets_its_line_back, an_access_that_was_jumped_over_is_not_blamed, a_recording_gives_the_same_buffer, the_page_has_the_values,
            the_page_lists_the_calls_that_failed, the_values_pane_has_an_optimised_kernels_arguments,
            a_second_run_finds_a_lost_address, a_key_makes_the_second_run, a_second_run_switches_precise_memory_on,
            a_second_run_that_does_not_fault_keeps_the_finding;
        Need::Knobs => a_second_run_is_exact_without_precise_memory
    ]
}

fn triage(kind: &str, level: &str, options: &[&str]) -> Run {
    let run = wavebreak().env(PACKING_OFF, "0").env("HSA_XNACK", "0").arg("triage").args(options);
    run.arg(compile_with(PROGRAM, &["-g", level])).arg(kind)
}

fn fault(kind: &str, level: &str) -> Value {
    triage(kind, level, &["--json"]).run().assert_code(1).json()["faults"][0].clone()
}

fn exact(name: &str, offset: i64) -> Value {
    json!({"/buffer/name": name, "/buffer/offset": offset, "/buffer/certainty": "exact"})
}

fn an_overrun_through_neighbours_keeps_its_name() {
    for level in ["-O0", "-O2"] {
        let fault = fault("pitched", level);
        check(&fault, &exact("out", 63 * 8323 * 4));
        check(&fault, &json!({"/lanes": "63", "/buffer/stray_lanes": "1-62", "/buffer/size": 4096}));
        assert!(fault["sentences"].to_string().contains("may have begun earlier"), "{fault:#}");
    }
}

fn loaded_pointers_and_variables_have_names() {
    for level in ["-O0", "-O2"] {
        let layered = fault("layered", level);
        check(&layered, &json!({"/buffer/name": "layers[1].bias", "/buffer/offset": FAR, "/lanes": "0-63"}));
        let table = fault("table", level);
        check(&table, &exact("table", FAR));
        check(&table, &json!({"/buffer/size": 1024, "/cause": "out-of-bounds", "/lanes_certainty": "exact"}));
        check(&fault("scratch", level), &json!({"/buffer/name": "scratch", "/cause": "null-pointer"}));
    }
}

fn swapped_pointers_are_told_apart() {
    for level in ["-O0", "-O2"] {
        check(&fault("relax", level), &exact("front", FAR));
    }
}

fn an_access_that_was_jumped_over_is_not_blamed() {
    let report = triage("optional", "-O2", &["--json", "--precise-memory=off"]).run().json();
    check(&report["faults"][0], &json!({"/instructions/0/line": mark(PROGRAM, "both"), "/buffer/name": "out"}));
    assert_eq!(report["faults"][0]["instructions"].as_array().unwrap().len(), 2);
}

fn a_moved_access_gets_its_line_back() {
    let expected = json!({"/instructions/0/line": mark(PROGRAM, "hoisted"), "/line_certainty": "unknown",
        "/headline": {"regex": "^Out-of-bounds write to `out` in hoisted, perhaps at"}});
    check(&fault("hoisted", "-O2"), &expected);
}

fn a_recording_gives_the_same_buffer() {
    let scratch = Scratch::new();
    let live = triage("layered", "-O0", &["--json", "--record", "run.wbr"]).within(&scratch).run().json();
    let replayed = wavebreak().within(&scratch).script(":report").args(["replay", "run.wbr"]).run().reports();
    assert_eq!(replayed[0]["faults"], live["faults"]);
}

fn the_page_has_the_values() {
    let outcome = triage("pitched", "-O0", &[]).run();
    outcome.assert_stdout("Launch of pitched<<<1, 64>>>").assert_stdout("pitch = 8323");
    outcome.assert_stdout("Variables of lane 63 in pitched\n  row = 63\n");
    let expected = json!({"/arguments/pitch": "8323", "/grid": [1, 1, 1], "/block": [64, 1, 1], "/locals/lane": 63});
    check(&fault("pitched", "-O2"), &expected);
}

fn the_page_lists_the_calls_that_failed() {
    let line = format!("hipMalloc failed with hipErrorOutOfMemory in main at buffers.hip:{}", mark(PROGRAM, "failed"));
    triage("failed", "-O2", &[]).run().assert_stdout("Null-pointer write to `out`").assert_stdout(&line);
}

fn session(script: &str, kind: &str) -> Outcome {
    let run = wavebreak().script(script).env(PACKING_OFF, "0").args(["--xnack", "off", "--size", "160x50"]);
    run.arg(compile_with(PROGRAM, &["-g", "-O2"])).arg(kind).run()
}

fn the_values_pane_has_an_optimised_kernels_arguments() {
    let outcome = session("run\n:pane values\n:zoom\n:expect pitch (at launch)\n:expect 8323", "pitched");
    outcome.assert_code(0);
}

fn found_draw() -> Value {
    json!({"/certainty": "exact", "/wave": "(2,0,0)/0", "/lanes": "44", "/lanes_certainty": "exact",
        "/instructions/0/line": mark(PROGRAM, "draw"), "/buffer/name": "prizes", "/buffer/offset": FAR})
}

fn a_second_run_finds_a_lost_address() {
    let lost = json!({"/lanes": null, "/why_no_addresses": "overwritten", "/next/0": {"regex": "--rerun"}});
    check(&fault("draw", "-O2"), &lost);
    let report = triage("draw", "-O2", &["--json", "--rerun"]).run().assert_code(1).assert_no_leftovers().json();
    check(&report, &json!({"/run": 2, "/outcome": "fault", "/faults/0/launch/number": 2}));
    check(&report["faults"][0], &found_draw());
}

fn a_key_makes_the_second_run() {
    let script = "run\n:expect P runs again with precise memory\n:key P\n:wait stop\n\
                  :expect P runs again, and stops just before\n:key P\n:wait stop\n:expect prizes[268435456]\n:report";
    check(&session(script, "draw").assert_code(0).reports()[0]["faults"][0], &found_draw());
}

fn a_second_run_switches_precise_memory_on() {
    let report = triage("pitched", "-O2", &["--json", "--rerun", "--precise-memory=off"]).run().json();
    check(&report, &json!({"/run": 2, "/precise_memory": true, "/faults/0/certainty": "exact"}));
    check(&triage("pitched", "-O2", &["--json", "--rerun"]).run().json(), &json!({"/run": 1}));
}

fn a_second_run_that_does_not_fault_keeps_the_finding() {
    let outcome = triage("draw-once", "-O2", &["--rerun"]).run();
    outcome
        .assert_code(1)
        .assert_stdout("Bad read in draw")
        .assert_stdout("Run 2 did not fault, so this describes run 1.");
}

fn a_second_run_is_exact_without_precise_memory() {
    for (level, python) in [("-O2", "on"), ("-O0", "off")] {
        let program = compile_with(PROGRAM, &["-g", level, "--offload-arch=gfx1100"]);
        let run = wavebreak().env("SOFTGPU_ARCH", "gfx1100").env("SOFTGPU_PYTHON", python);
        let report = run.args(["triage", "--json", "--rerun"]).arg(program).arg("draw").run().assert_code(1).json();
        let mut expected = found_draw();
        (expected["/wave"], expected["/lanes"]) = ("(2,0,0)/1".into(), "12".into());
        check(&report["faults"][0], &expected);
    }
    // A last store, in the fortieth launch of fifty that are all queued at once.
    let run = wavebreak().env("SOFTGPU_ARCH", "gfx1100").args(["triage", "--json", "--rerun"]);
    let report = run.arg(compile_with(PROGRAM, &["-g", "-O2", "--offload-arch=gfx1100"])).arg("fill").run().json();
    let expected = json!({"/certainty": "exact", "/wave": "(5,0,0)/2", "/lanes": "6", "/launch/number": 40});
    check(&report["faults"][0], &expected);
}
