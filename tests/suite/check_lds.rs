//! `--check lds`.

use serde_json::{Value, json};

use crate::support::*;

const PROGRAM: &str = "tests/programs/lds.hip";
const LEVELS: [&str; 2] = ["-O0", "-O2"];

pub fn tests() -> Vec<Trial> {
    trials![Need::Gpu =>
        a_race_names_both_accesses, a_missing_barrier_is_placed, different_values_written_twice_race,
        an_index_past_the_launch_is_found, an_unwritten_element_is_found, right_kernels_pass_with_their_output,
        the_finding_opens_in_a_session_and_its_replay;
        Need::Knobs => works_on_other_architectures]
}

fn triage(flags: &[&str], kernel: &str) -> Run {
    let program = compile_with(PROGRAM, &[&["-g", "-w"], flags].concat());
    wavebreak().args(["triage", "--json", "--check", "lds"]).arg(program).arg(kernel)
}

fn finding(level: &str, kernel: &str) -> Value {
    let report = triage(&[level], kernel).run().assert_code(1).json();
    assert_eq!(report["outcome"], "fault", "{report:#}");
    report["faults"][0].clone()
}

fn summary(fault: &Value) -> Value {
    json!([fault["cause"], fault["instructions"][0]["line"], fault["access"], fault["wave"], fault["lanes"]])
}

fn a_race_names_both_accesses() {
    for level in LEVELS {
        let fault = finding(level, "reverse");
        assert_eq!(summary(&fault), json!(["race", mark(PROGRAM, "store"), "write", "(0,0,0)/1", "0-63"]));
        let conflict = &fault["conflict"];
        let seen = json!([conflict["instruction"]["line"], conflict["access"], conflict["wave"], conflict["lanes"]]);
        assert_eq!(seen, json!([mark(PROGRAM, "load"), "read", "(0,0,0)/0", "0-63"]));
        assert!(fault["sentences"].to_string().contains("element 64 of `line`"), "{fault:#}");
    }
}

fn a_missing_barrier_is_placed() {
    let (fill, used) = (mark(PROGRAM, "fill"), mark(PROGRAM, "use"));
    for level in LEVELS {
        for (kernel, advice) in [
            ("before", format!("between line {fill} and line {used}")),
            ("after", format!("after line {used}, before the loop comes back to line {fill}")),
        ] {
            let fault = finding(level, kernel);
            assert!(fault["next"][0].as_str().unwrap().contains(&advice), "{level} {kernel}: {fault:#}");
            assert_eq!(fault["buffer"]["name"], "right");
        }
    }
}

fn different_values_written_twice_race() {
    let fault = finding("-O2", "last_wins");
    assert_eq!(json!([fault["cause"], fault["conflict"]["access"]]), json!(["race", "write"]));
}

fn an_index_past_the_launch_is_found() {
    for level in LEVELS {
        let expected = json!(["out-of-bounds", mark(PROGRAM, "past"), "write", "(0,0,0)/1", "56-63"]);
        assert_eq!(summary(&finding(level, "too_small")), expected);
    }
}

fn an_unwritten_element_is_found() {
    for level in LEVELS {
        let expected = json!(["uninitialized", mark(PROGRAM, "unwritten"), "read", "(0,0,0)/1", "36-63"]);
        assert_eq!(summary(&finding(level, "half_filled")), expected);
    }
}

fn right_kernels_pass_with_their_output() {
    for level in LEVELS {
        let outcome = triage(&[level], "right").run();
        let report = outcome.assert_code(0).assert_stderr("225\n").json();
        assert_eq!(report["checks"][0]["covered"], "4 of 7 workgroups, in the first launch of each of 2 kernels");
    }
}

fn works_on_other_architectures() {
    for (architecture, level, lanes) in [("gfx90a", "-O0", "0-63"), ("gfx1100", "-O2", "0-31")] {
        let target = format!("--offload-arch={architecture}");
        let run = |kernel| triage(&[level, &target], kernel).env("SOFTGPU_ARCH", architecture).run();
        let fault = &run("reverse").assert_code(1).json()["faults"][0];
        assert_eq!(json!([fault["cause"], fault["lanes"]]), json!(["race", lanes]));
        run("right").assert_code(0);
    }
}

fn the_finding_opens_in_a_session_and_its_replay() {
    let scratch = Scratch::new();
    let run = wavebreak()
        .within(&scratch)
        .script("run\n:expect Race on tile")
        .args(["--check", "lds", "--record", "run.wbr"]);
    run.arg(compile("samples/transpose.hip")).run().assert_code(0);
    wavebreak().within(&scratch).args(["replay", "run.wbr"]).script(":expect Race on tile").run().assert_code(0);
}
