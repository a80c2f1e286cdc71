//! `--check nan` and `inf`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

const VALUES: &str = "tests/programs/bad_values.hip";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::GdbPython =>
            names_the_instruction_that_made_a_stored_nan_in_each_format,
            names_the_division_that_made_an_infinity,
            follows_a_nan_through_lds_and_leaves_the_program_as_it_was,
            finds_a_nan_in_a_long_loop_and_after_one,
            tells_a_nan_from_the_host,
            does_not_repeat_a_launch_that_writes_through_a_table,
            goes_on_past_what_is_ignored_and_where_it_spreads,
            a_nan_that_is_not_stored_is_no_finding,
            correct_programs_pass_with_their_output_unchanged,
            checks_only_the_kernels_that_are_named,
            checks_the_processes_of_a_job,
            a_step_goes_over_a_checked_launch,
            a_finding_opens_in_replay;
        Need::GdbPython, Need::Knobs => finds_a_nan_on_other_architectures_and_without_debug_information,
    ]
}

fn optimised() -> PathBuf {
    compile_with(VALUES, &["-g", "-O2"])
}

fn triage(kind: &str) -> Run {
    wavebreak().env(PACKING_OFF, "0").args(["triage", "--json", "--check", kind])
}

#[track_caller]
fn finding(run: Run) -> Value {
    let report = run.run().assert_code(1).json();
    assert_eq!(json!([report["outcome"], report["signal"]]), json!(["fault", null]), "{report:#}");
    report["faults"][0].clone()
}

/// The cause, the line and its certainty, the operands, and the buffer and its elements.
fn brief(fault: &Value) -> Value {
    let (line, value) = (&fault["instructions"][0]["line"], &fault["value"]);
    json!([fault["cause"], line, fault["certainty"], fault["operands"], fault["buffer"]["name"], value["elements"]])
}

/// Each lane makes two more NaNs, and discards them.
fn names_the_instruction_that_made_a_stored_nan_in_each_format() {
    for program in [compile(VALUES), optimised()] {
        for format in ["f32", "f64", "f16", "bf16"] {
            let fault = finding(triage("nan").arg(&program).arg(format));
            assert_eq!(brief(&fault), json!(["nan", mark(VALUES, "subtract"), "exact", ["inf", "inf"], "out", "357"]));
            let seen = json!([fault["value"]["format"], fault["value"]["operation"], fault["launch"]["number"]]);
            assert_eq!(seen, json!([format, "inf − inf", 4]));
            assert_eq!(fault["lanes"], (357 % fault["wave_size"].as_u64().unwrap()).to_string());
        }
    }
    let fault = finding(triage("nan").arg(optimised()).arg("half"));
    assert_eq!(json!([fault["instructions"][0]["line"], fault["certainty"]]), json!([mark(VALUES, "halves"), "exact"]));
}

fn names_the_division_that_made_an_infinity() {
    for program in [compile(VALUES), optimised()] {
        let fault = finding(triage("inf").arg(program).arg("inf"));
        assert_eq!(brief(&fault), json!(["inf", mark(VALUES, "divide"), "exact", ["1", "0"], "out", "357"]));
    }
    triage("nan").arg(optimised()).arg("inf").run().assert_code(0);
}

/// The launch runs four times, and changes a buffer and a variable each time.
fn follows_a_nan_through_lds_and_leaves_the_program_as_it_was() {
    for program in [compile(VALUES), optimised()] {
        let run = wavebreak().script("run\n:report\nstepi\n:assert /outcome = stopped\ncontinue\n:expect launches 1, in[1] 1\n:assert /exit_code = 0");
        let report = &run.args(["--check", "nan"]).arg(program).arg("lds").run().assert_code(0).reports()[0];
        let fault = &report["faults"][0];
        let seen = json!([
            fault["instructions"][0]["line"],
            fault["certainty"],
            fault["buffer"]["name"],
            fault["value"]["elements"]
        ]);
        assert_eq!(seen, json!([mark(VALUES, "root"), "exact", "sums.total", "1"]));
        assert_ne!(fault["wave"], "(1,0,0)/0");
    }
}

fn finds_a_nan_in_a_long_loop_and_after_one() {
    for (mode, line) in [("in-loop", "turn"), ("after-loop", "mean")] {
        let fault = finding(triage("nan").arg(optimised()).arg(mode));
        assert_eq!(brief(&fault), json!(["nan", mark(VALUES, line), "exact", ["0", "0"], "out", "0-63"]));
    }
}

fn tells_a_nan_from_the_host() {
    for mode in ["host", "in-place"] {
        let fault = finding(triage("nan").arg(optimised()).arg(mode));
        assert_eq!(brief(&fault), json!(["nan", mark(VALUES, "scale"), "exact", null, "out", "357"]));
        assert_eq!(fault["value"]["origin"], "host");
        let copy = format!("bad_values.hip:{} copied it from the host", mark(VALUES, "upload"));
        assert!(fault["sentences"].to_string().contains(&copy), "{fault:#}");
    }
}

fn does_not_repeat_a_launch_that_writes_through_a_table() {
    let fault = finding(triage("nan").arg(optimised()).arg("table"));
    assert_eq!(brief(&fault), json!(["nan", null, "unknown", null, "out", "357"]));
    assert_eq!(json!([fault["kernel"], fault["launch"]["number"]]), json!(["through_table", 4]));
    let fault = finding(triage("nan").arg("--rerun").arg(optimised()).arg("table"));
    assert_eq!(brief(&fault), json!(["nan", mark(VALUES, "table"), "exact", ["0", "0"], "out", "357"]));
}

fn goes_on_past_what_is_ignored_and_where_it_spreads() {
    finding(triage("nan").args(["--check-ignore", "elsewhere.hip:1"]).arg(optimised()).arg("spread"));
    let line = format!("bad_values.hip:{}", mark(VALUES, "divide"));
    for ignored in [&*line, "out"] {
        let outcome = triage("nan").args(["--check-ignore", ignored]).arg(optimised()).arg("spread").run();
        let gaps = outcome.assert_code(0).assert_stderr("done").json()["checks"][0]["not_covered"].to_string();
        assert!(gaps.contains("`out` in divide, `out` in scale, after an ignored value"), "{gaps}");
    }
}

fn a_nan_that_is_not_stored_is_no_finding() {
    for program in [compile(VALUES), optimised()] {
        let report = triage("all,inf").arg(program).arg("correct").run().assert_code(0).json();
        assert_eq!(
            json!([report["checks"][1]["kind"], report["checks"][1]["covered"]]),
            json!(["nan", "6 launches of 3 kernels"])
        );
    }
}

fn correct_programs_pass_with_their_output_unchanged() {
    let sort = compile_with("tests/programs/sort.hip", &["-g", "-O2", "-w"]);
    let samples = ["samples/saxpy.hip", "samples/reduce.hip", "tests/cases/clean_sum.hip"].map(compile);
    for program in samples.into_iter().chain([sort]) {
        let alone = Run::new(&program).run();
        let checked = wavebreak().args(["triage", "--check", "all"]).arg(&program).run();
        assert_eq!(checked.assert_code(0).assert_stderr("Check nan covered").stdout, alone.assert_code(0).stdout);
    }
}

fn checks_only_the_kernels_that_are_named() {
    let run = |pattern| triage("nan").args(["--kernel", pattern]).arg(optimised()).arg("f32");
    finding(run("sub*<float"));
    let report = run("scale").run().assert_code(0).json();
    assert_eq!(report["checks"][0]["not_covered"][0], "1 launch that --kernel leaves out");
    run("scael").run().assert_code(2).assert_stderr("no kernel's name matches scael");
}

fn checks_the_processes_of_a_job() {
    let job = |modes| triage("nan").args(["sh", "-c", modes]).arg(optimised());
    let fault = finding(job("$0 inf && $0 f32; true"));
    assert_eq!(fault["instructions"][0]["line"], mark(VALUES, "subtract"));
    let report = job("$0 inf && $0 inf; true").run().assert_code(0).json();
    assert_eq!(report["checks"][0]["covered"], "8 launches of 2 kernels");
    let session =
        wavebreak().script("run\n:expect NaN from inf − inf in subtract").args(["--check", "nan", "sh", "-c"]);
    session.arg("$0 inf && $0 f32; true").arg(optimised()).run().assert_code(0);
    job("true").run().assert_code(2).assert_stderr("covered nothing");
}

/// The probe stops the program inside the kernel's first launch.
fn a_step_goes_over_a_checked_launch() {
    let launch = mark(VALUES, "launch");
    let script = format!("break bad_values.hip:{launch}\nrun\nnext\n:assert /host/place/line = {}", launch + 1);
    wavebreak()
        .script(&script)
        .args(["--check", "nan"])
        .arg(compile(VALUES))
        .arg("inf")
        .run()
        .assert_code(0)
        .assert_lacks("SIGTRAP");
}

fn a_finding_opens_in_replay() {
    let scratch = Scratch::new();
    let live = finding(triage("nan").args(["--record", "run.wbr"]).arg(optimised()).arg("f32").within(&scratch));
    let script = ":expect ✖ finding\n:expect computes inf − inf\n:report";
    let replayed = wavebreak().arg("replay").script(script).arg("run.wbr").within(&scratch).run();
    assert_eq!(replayed.assert_code(0).reports()[0]["faults"][0], live);
}

fn finds_a_nan_on_other_architectures_and_without_debug_information() {
    for (architecture, level, lane) in [("gfx90a", "-O0", "37"), ("gfx1100", "-O2", "5")] {
        let program = compile_with(VALUES, &["-g", level, &format!("--offload-arch={architecture}")]);
        for (mode, line) in [("f32", "subtract"), ("lds", "root")] {
            let fault = finding(triage("nan").env("SOFTGPU_ARCH", architecture).arg(&program).arg(mode));
            let instruction = &fault["instructions"][0];
            let is_dual = instruction["text"].as_str().unwrap().starts_with("v_dual");
            assert_eq!(
                json!([fault["lanes"], fault["certainty"]]),
                json!([lane, if is_dual { "likely" } else { "exact" }])
            );
            assert!(is_dual || instruction["line"] == mark(VALUES, line), "{fault:#}");
        }
    }
    let stripped = compile_with(VALUES, &["-O2"]);
    for (mode, name) in [("f64", "argument 1"), ("lds", "argument 1 at byte 8")] {
        let fault = finding(triage("nan").arg(&stripped).arg(mode));
        assert_eq!(json!([fault["buffer"]["name"], fault["value"]["origin"]]), json!([name, "kernel"]));
    }
}
