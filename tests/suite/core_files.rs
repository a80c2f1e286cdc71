//! Core files with the GPU's state: the two that a fault leaves, and the one that `gcore` writes.

use serde_json::json;

use crate::support::*;

const STENCIL: &str = "samples/stencil.hip";

pub fn tests() -> Vec<Trial> {
    trials![Need::Gpu, Need::CoreFiles =>
        either_half_gives_the_line_lanes_and_address, the_half_of_another_crash_is_not_taken,
        a_missing_half_is_explained, a_moved_program_is_no_bad_jump;
        Need::Gpu => waves_at_a_breakpoint_have_not_faulted]
}

/// Runs `./app` until it aborts, and gives the name of the GPU's core. The host's is `core`.
fn crash(scratch: &Scratch) -> String {
    std::fs::copy(compile(STENCIL), scratch.path("app")).unwrap();
    let outcome = Run::new("sh").within(scratch).args(["-c", "ulimit -c unlimited; ./app; mv core.[0-9]* core"]).run();
    let name = outcome.stdout.split_once("GPU core dump created: ").unwrap_or_else(|| panic!("{outcome}")).1;
    name.trim().to_owned()
}

fn triage(scratch: &Scratch, core: &str, program: &str) -> Outcome {
    wavebreak().within(scratch).args(["triage", "--json", "--core", core, program]).run()
}

fn either_half_gives_the_line_lanes_and_address() {
    let scratch = Scratch::new();
    let gpu = crash(&scratch);
    let files = || scratch.path("").read_dir().unwrap().count();
    let before = files();
    for core in ["core", &gpu] {
        let report = triage(&scratch, core, "app").assert_code(1).json();
        let fault = &report["faults"][0];
        let seen = json!([fault["instructions"][0]["line"], fault["wave"], fault["lanes"], fault["buffer"]["name"]]);
        assert_eq!(seen, json!([line_of(STENCIL, "out[i"), "(15,0,0)/3", "40-63", "out"]), "{report:#}");
        assert!(fault["address"].as_str().unwrap().ends_with("000") && fault["certainty"] == "likely", "{fault:#}");
    }
    assert_eq!(files(), before);
}

fn the_half_of_another_crash_is_not_taken() {
    let scratch = Scratch::new();
    // Newer runtimes name it after the host's core, and never replace an earlier one.
    std::fs::rename(scratch.path(crash(&scratch)), scratch.path("core.gpu")).unwrap();
    assert_eq!(triage(&scratch, "core", "app").json()["outcome"], "fault");
    std::fs::remove_file(scratch.path(crash(&scratch))).unwrap();
    triage(&scratch, "core", "app").assert_code(1).assert_stdout("has no GPU state");
}

fn a_missing_half_is_explained() {
    let scratch = Scratch::new();
    let gpu = crash(&scratch);
    std::fs::create_dir(scratch.path("away")).unwrap();
    std::fs::rename(scratch.path(&gpu), scratch.path("away/gpu")).unwrap();
    let outcome = triage(&scratch, "core", "app");
    outcome.assert_code(1).assert_stdout("has no GPU state").assert_stdout("perhaps because a kernel faulted");
    outcome.assert_lacks("on the host");

    std::fs::rename(scratch.path("core"), scratch.path("away/host")).unwrap();
    std::fs::rename(scratch.path("away/gpu"), scratch.path(&gpu)).unwrap();
    triage(&scratch, &gpu, "app").assert_code(2).assert_stderr("the host's core of the same crash is not beside it");
}

fn a_moved_program_is_no_bad_jump() {
    let scratch = Scratch::new();
    crash(&scratch);
    std::fs::rename(scratch.path("app"), scratch.path("moved")).unwrap();
    triage(&scratch, "core", "moved")
        .assert_code(1)
        .assert_stdout("could not read the GPU code in")
        .assert_lacks("jump");
}

fn waves_at_a_breakpoint_have_not_faulted() {
    let (scratch, line) = (Scratch::new(), line_of(STENCIL, "out[i"));
    let script = format!("break stencil.hip:{line}\nrun\ngcore saved");
    wavebreak().within(&scratch).script(&script).arg(compile(STENCIL)).run().assert_code(0);
    let report = triage(&scratch, "saved", compile(STENCIL).to_str().unwrap()).assert_code(0).json();
    assert_eq!(json!([report["outcome"], report["faults"], report["groups"][0]["line"]]), json!(["stopped", [], line]));
}
