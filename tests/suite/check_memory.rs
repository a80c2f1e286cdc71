//! `--check memory` and `memory-before`, and what all checks refuse.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

const GUARDED: &str = "tests/programs/guarded.hip";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu =>
            a_write_one_element_past_gets_its_line_and_lane,
            a_read_that_would_land_in_the_neighbour_is_found,
            an_underrun_is_found_in_either_mode,
            a_write_into_the_slack_names_its_buffer_and_launch,
            a_use_after_free_names_the_line_that_freed,
            buffers_are_aligned_as_asked,
            a_shared_buffer_is_the_same_in_both_processes,
            says_so_and_goes_on_when_guards_run_out,
            a_session_opens_a_finding_and_goes_on_from_it;
        Need::Knobs => finds_them_on_other_architectures;
        Need::Host => refuses_what_it_cannot_check,
    ]
}

fn optimised() -> PathBuf {
    compile_with(GUARDED, &["-g", "-O2"])
}

fn triage(kind: &str) -> Run {
    wavebreak().env(PACKING_OFF, "0").args(["triage", "--json", "--check", kind])
}

#[track_caller]
fn finding(run: Run) -> Value {
    let report = run.run().assert_code(1).json();
    assert_eq!(report["outcome"], "fault", "{report:#}");
    report["faults"][0].clone()
}

/// The cause, the line, the lanes, and the buffer's name, offset and size.
fn brief(fault: &Value) -> Value {
    let buffer = &fault["buffer"];
    json!([
        fault["cause"],
        fault["instructions"][0]["line"],
        fault["lanes"],
        buffer["name"],
        buffer["offset"],
        buffer["size"]
    ])
}

fn a_write_one_element_past_gets_its_line_and_lane() {
    for program in [compile(GUARDED), optimised()] {
        wavebreak().env(PACKING_OFF, "0").arg("triage").arg(&program).arg("one-past").run().assert_code(0);
        let fault = finding(triage("memory").arg(&program).arg("one-past"));
        assert_eq!(brief(&fault), json!(["out-of-bounds", mark(GUARDED, "store"), "63", "out", 4000, 4000]));
        assert_eq!(json!([fault["kernel"], fault["launch"]["line"]]), json!(["store", mark(GUARDED, "launch")]));
    }
}

fn a_read_that_would_land_in_the_neighbour_is_found() {
    for program in [compile(GUARDED), optimised()] {
        let fault = finding(triage("memory").arg(program).arg("neighbour"));
        assert_eq!(brief(&fault), json!(["out-of-bounds", mark(GUARDED, "gather"), "0-63", "in", 4120, 4000]));
    }
}

fn an_underrun_is_found_in_either_mode() {
    let fault = finding(triage("memory-before").arg(optimised()).arg("before"));
    assert_eq!(brief(&fault), json!(["out-of-bounds", mark(GUARDED, "store"), "0-1", "out", -8, 4000]));
    let fault = finding(triage("memory").arg(optimised()).arg("before"));
    assert_eq!(brief(&fault), json!(["out-of-bounds", null, null, "buffer", -8, 4000]));
}

/// An earlier launch is not blamed, since the slack was whole after it.
fn a_write_into_the_slack_names_its_buffer_and_launch() {
    let fault = finding(triage("memory").arg(optimised()).arg("slack"));
    assert_eq!(brief(&fault), json!(["out-of-bounds", null, null, "odd", 4004, 4004]));
    assert_eq!(json!([fault["kernel"], fault["launch"]["line"]]), json!(["store", mark(GUARDED, "slack")]));
    assert!(fault["next"][0].as_str().unwrap().contains("--check-alignment 4"));

    let fault = finding(triage("memory").arg("--rerun").arg(optimised()).arg("slack"));
    assert_eq!(brief(&fault), json!(["out-of-bounds", mark(GUARDED, "store"), "63", "out", 4004, 4004]));

    let fault = finding(triage("memory").arg(optimised()).arg("copy"));
    let expected =
        format!("Out-of-bounds write to `odd` by hipMemcpy in main at guarded.hip:{}", mark(GUARDED, "copy"));
    assert_eq!(fault["headline"], expected);
}

/// A later buffer of the same size would otherwise take its place.
fn a_use_after_free_names_the_line_that_freed() {
    for (program, mode) in [(compile(GUARDED), "freed"), (optimised(), "freed"), (optimised(), "freed-async")] {
        let fault = finding(triage("memory").arg(program).arg(mode));
        assert_eq!(brief(&fault), json!(["use-after-free", mark(GUARDED, "gather"), "0-63", "in", 0, 4000]));
        assert_eq!(fault["buffer"]["freed_at"]["line"], mark(GUARDED, "free"));
    }
}

fn buffers_are_aligned_as_asked() {
    let outcome = triage("memory").args(["--check-alignment", "256"]).arg(optimised()).arg("aligned").run();
    let checks = &outcome.assert_code(0).assert_stderr("0\ndone").json()["checks"];
    assert_eq!(json!([checks[0]["kind"], checks[0]["covered"]]), json!(["memory", "3 buffers"]));
    assert!(checks[0]["not_covered"][0].as_str().unwrap().contains("255 bytes"));
    triage("memory").arg(optimised()).arg("aligned").run().assert_stderr("80\ndone");
}

fn a_shared_buffer_is_the_same_in_both_processes() {
    let output = "child reads 2\nparent reads 0 7, range 1 4000\n";
    Run::new(optimised()).arg("share").run().assert_stdout(output);
    triage("memory").arg(optimised()).arg("share").run().assert_code(0).assert_stderr(output);
}

fn says_so_and_goes_on_when_guards_run_out() {
    let limit: u64 = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
    let report =
        triage("memory").arg(optimised()).arg("many").run().assert_code(0).assert_stderr("last holds 7").json();
    let has_run_out = report["unseen"].to_string().contains("go unguarded");
    assert_eq!(has_run_out, limit / 8 < 70_000, "{report:#}");
    assert_eq!(report["checks"][0]["not_covered"].to_string().contains("after guards ran out"), has_run_out);
}

fn a_session_opens_a_finding_and_goes_on_from_it() {
    let script = "run\n:expect ✖ finding\n:expect Out-of-bounds write to odd in store\n:report\ncontinue\n:report";
    let run = wavebreak().script(script).args(["--check", "memory"]).arg(optimised()).arg("slack");
    let reports = run.run().assert_code(0).reports();
    assert_eq!(json!([reports[0]["outcome"], reports[0]["signal"], reports[0]["crash"]]), json!(["fault", null, null]));
    assert_eq!(json!([reports[1]["exit_code"], reports[1]["faults"]]), json!([0, []]));
}

/// gfx1100 has no precise memory, so the read needs a second run.
fn finds_them_on_other_architectures() {
    for (architecture, level, last_lane) in
        [("gfx90a", "-O2", "63"), ("gfx1100", "-O0", "31"), ("gfx1100", "-O2", "31")]
    {
        let program = compile_with(GUARDED, &["-g", level, &format!("--offload-arch={architecture}")]);
        let run = |mode| triage("memory").env("SOFTGPU_ARCH", architecture).arg("--rerun").arg(&program).arg(mode);
        let expected = json!(["out-of-bounds", mark(GUARDED, "store"), last_lane, "out", 4000, 4000]);
        assert_eq!(brief(&finding(run("one-past"))), expected, "{architecture} {level}");
        let fault = finding(run("freed"));
        let seen = json!([fault["cause"], fault["instructions"][0]["line"], fault["buffer"]["freed_at"]["line"]]);
        assert_eq!(
            seen,
            json!(["use-after-free", mark(GUARDED, "gather"), mark(GUARDED, "free")]),
            "{architecture} {level}"
        );
    }
}

fn refuses_what_it_cannot_check() {
    let program = compile("tests/programs/host.c");
    for (options, why) in [
        ("--check races", "the kinds are memory, memory-before, nan, inf, lds and all"),
        ("--check all,memory-before", "a run each"),
        ("--check nan --non-stop", "cannot be --non-stop"),
        ("--check memory --track-allocations=off", "leave --track-allocations on"),
        ("--check memory --check-alignment 24", "a power of two"),
        ("--check memory --check-ignore out", "applies to --check nan"),
        ("--kernel saxpy", "--check"),
        ("--check nan -p 1", "already runs"),
        ("--check memory --gdb gdb", "needs a debugger that sees the GPU"),
    ] {
        wavebreak().arg("triage").args(options.split(' ')).arg(&program).run().assert_code(2).assert_stderr(why);
    }
}
