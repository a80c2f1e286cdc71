//! Faults that only one architecture makes hard.

use serde_json::{Value, json};

use super::*;
use crate::faults::check;

const PROGRAM: &str = "tests/programs/late_stores.hip";
const OPTIMISED_RADEON: Build = Build { gpu: GFX1100, level: "-O2" };

pub fn tests() -> Vec<Trial> {
    let mut tests = trials![
        Need::Knobs => a_stack_overflow_is_seen_through_a_buffer;
        Need::Knobs, Need::GdbPython => a_kernels_last_store_stops_its_wave, held_back_page_faults_are_counted
    ];
    tests.extend(on_each(
        &[GFX1100],
        "faults::a_store_is_found_in_another_function",
        a_store_is_found_in_another_function,
    ));
    tests
}

fn triage(build: Build, kind: &str) -> Run {
    build.wavebreak().args(["triage", "--json", "--no-record"]).arg(build.compile(PROGRAM)).arg(kind)
}

fn first_fault(build: Build, kind: &str) -> Value {
    triage(build, kind).run().assert_code(1).json()["faults"][0].clone()
}

fn a_stack_overflow_is_seen_through_a_buffer() {
    let expected = json!({"/cause": "stack-overflow", "/instructions/0/text": {"regex": "^buffer_store"}});
    check(&first_fault(Build { gpu: GFX90A, level: "-O0" }, "recursion"), &expected);
}

fn a_kernels_last_store_stops_its_wave() {
    let expected = json!({"/certainty": "likely", "/instructions/0/line": mark(PROGRAM, "last"),
        "/wave": "(0,0,0)/3", "/lanes": "28-31", "/buffer/name": "out"});
    check(&first_fault(OPTIMISED_RADEON, "last"), &expected);
    let as_compiled = triage(OPTIMISED_RADEON, "last").env("WAVEBREAK_KEEP_CODE", "1").run();
    check(&as_compiled.assert_code(1).json(), &json!({"/signal": "SIGABRT", "/faults": []}));
}

/// GDB reports one wave. The others are known by their flags.
fn held_back_page_faults_are_counted() {
    let report = triage(OPTIMISED_RADEON, "null").run().json();
    check(&report, &json!({"/faults/0/signal": "SIGSEGV", "/faults/0/waves": 4}));
}

fn a_store_is_found_in_another_function(build: Build) {
    for kind in ["callee", "caller"] {
        let expected = json!({"/certainty": "likely", "/instructions/0/line": mark(PROGRAM, kind)});
        let fault = first_fault(build, kind);
        check(&fault, &expected);
        if kind == "callee" {
            check(&fault, &json!({"/lanes": "28-31", "/buffer/name": "out", "/buffer/certainty": "likely"}));
        }
        let rerun = build.wavebreak().args(["triage", "--json", "--rerun"]).arg(build.compile(PROGRAM)).arg(kind).run();
        let exact = json!({"/certainty": "exact", "/instructions/0/line": mark(PROGRAM, kind), "/lanes": "28-31"});
        check(&rerun.json()["faults"][0], &exact);
    }
}
