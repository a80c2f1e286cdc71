//! Code from HIP's headers and libraries, which the user did not write and should seldom see.

use crate::screens::{current_line, pane, screens};
use crate::support::*;

const PROGRAM: &str = "tests/programs/library_calls.hip";
const FILE: &str = "library_calls.hip";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu => waves_at_one_pc_are_one_group_on_the_users_line, step_passes_over_headers,
            step_enters_headers_when_asked, every_motion_gets_past_printf, a_wave_can_end_after_printf,
            a_fault_in_a_library_kernel_is_headed_by_the_users_line;
    ]
}

fn debug(level: &str, options: &[&str], script: &str) -> Outcome {
    let program = compile_with(PROGRAM, &["-g", level]);
    let outcome = wavebreak().script(script).args(["--size", "160x48"]).args(options).arg(program).run();
    outcome.assert_code(0).assert_no_leftovers();
    outcome
}

fn lines(outcome: &Outcome) -> Vec<u32> {
    screens(outcome).iter().map(|screen| current_line(screen, FILE)).collect()
}

fn waves_at_one_pc_are_one_group_on_the_users_line() {
    for level in ["-O0", "-O2"] {
        let outcome = debug(level, &[], "break work\nrun\n:report\n:screen\n:goto (1,0,0)/1\n:screen\nnext\n:report");
        let (reports, lines) = (outcome.reports(), lines(&outcome));
        let [group] = &reports[0]["groups"].as_array().unwrap()[..] else { panic!("not one group\n{outcome}") };
        assert_eq!((&group["waves"], &group["line"]), (&4.into(), &lines[0].into()));
        assert_eq!(lines[0], lines[1], "a wave that did not report is shown on the same line");
        let mut after_next = reports[1]["groups"].as_array().unwrap().iter();
        assert!(after_next.all(|group| group["file"].as_str().unwrap().ends_with(FILE)), "{outcome}");
    }
}

fn step_passes_over_headers() {
    let outcome = debug("-O0", &[], &format!("tbreak work\nrun\n{}", "step\n:screen\n".repeat(5)));
    assert_eq!(lines(&outcome), ["max", "barrier", "atomic", "call", "printf"].map(|name| mark(PROGRAM, name)));
    let tree = pane(&screens(&outcome)[2], "Waves").join("\n");
    assert!(!tree.contains("amd_"), "the other wave came back from __syncthreads too\n{tree}");
}

fn step_enters_headers_when_asked() {
    debug("-O0", &[], "tbreak work\nrun\nskip disable\nstep\n:expect ╭ amd_hip_runtime.h");
}

fn every_motion_gets_past_printf() {
    let at = |name| format!("tbreak {FILE}:{}\nrun\n", mark(PROGRAM, name));
    for (start, resume_kind, end) in [
        ("printf", "next", &["announced"][..]),
        ("printf", "finish", &["call", "last"]),
        ("call", ":search mark: last\n:run-to-cursor", &["last"]),
        ("call", ":search mark: last\n:all-to-cursor", &["last"]),
    ] {
        let outcome = debug("-O0", &[], &format!("{}{resume_kind}\n:screen\n:pane program\n:wait item ", at(start)));
        assert!(end.iter().any(|name| lines(&outcome) == [mark(PROGRAM, name)]), "{resume_kind}\n{outcome}");
        assert!(!screens(&outcome)[0].contains("● running"), "{resume_kind}\n{outcome}");
    }
}

fn a_wave_can_end_after_printf() {
    let start = mark(PROGRAM, "call");
    let script = format!("tbreak {FILE}:{start}\nrun\n:search mark: first\n:run-to-cursor\n:screen");
    let screen = &screens(&debug("-O0", &[], &script))[0];
    assert!(screen.contains("ran to the end of its kernel"), "{screen}");
    assert!(!screen.contains("● running"), "{screen}");
}

fn a_fault_in_a_library_kernel_is_headed_by_the_users_line() {
    let source = "tests/programs/bad_gather.hip";
    let report = wavebreak().args(["triage", "--json"]).arg(compile_with(source, &["-g", "-O2", "-w"])).run().json();
    let headline = report["faults"][0]["headline"].as_str().unwrap();
    assert!(headline.ends_with(&format!("at bad_gather.hip:{}", mark(source, "gather"))), "{report:#}");
}
