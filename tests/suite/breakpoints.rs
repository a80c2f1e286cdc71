//! What is shown of breakpoints and searches is true: conditions, breakpoints that never bind, and waves left out.

use serde_json::json;

use crate::debuggers::{gdb, on_each_debugger};
use crate::screens::screens;
use crate::support::*;

const HOST: &str = "tests/programs/host.c";
const SOFTMAX: &str = "samples/softmax.hip";

pub fn tests() -> Vec<Trial> {
    let host = on_each_debugger![=> a_failed_condition_is_no_hit, a_condition_with_an_unknown_name_is_named];
    let gpu = trials![Need::Gpu =>
        a_condition_means_what_find_means, a_condition_knows_the_work_item, a_breakpoint_that_was_hit_is_not_reported,
        a_search_counts_the_waves_that_are_not_on_the_gpu,
    ];
    let script = |name: &'static str| {
        trial(&format!("breakpoints::reported_{name}"), &[Need::Gpu, Need::Host], move || {
            let script = project_file(format!("tests/cases/reported/{name}.sh"));
            Run::new("sh").arg(script).env("WAVEBREAK", env!("CARGO_BIN_EXE_wavebreak")).run().assert_code(0);
        })
    };
    host.into_iter().chain(gpu).chain(["never_bound", "moved_breakpoint"].map(script)).collect()
}

fn a_failed_condition_is_no_hit() {
    let script = "break multiply if *(int*)(long)left == 1\nrun\n:pane breakpoints\n:screen\n:report";
    let outcome = gdb().script(script).args(["--size", "160x40"]).arg(compile(HOST)).args(["exit", "0"]).run();
    outcome.assert_code(0).assert_stdout("⚠ condition failed").assert_lacks("1 hit");
    let unseen = outcome.reports()[0]["unseen"][0].to_string();
    assert!(unseen.contains("not a hit of breakpoint 1") && unseen.contains("Cannot access memory"), "{outcome}");
}

fn a_condition_with_an_unknown_name_is_named() {
    let script = ":break multiply\n:pane breakpoints\n:condition lefft == 2\nrun\n:screen";
    let outcome = gdb().script(script).args(["--size", "160x40"]).arg(compile(HOST)).args(["exit", "0"]).run();
    outcome.assert_code(0).assert_stdout("Breakpoint 1 cannot stop the program: `lefft == 2` cannot be evaluated");
}

fn a_condition_means_what_find_means() {
    let by_key = std::fs::read_to_string(project_file("tests/cases/first-use/break_isnan.script")).unwrap();
    let in_console =
        format!("break softmax.hip:{} if isnan(p)\nrun\n:expect lane 37\n", line_of(SOFTMAX, "out[i] = p"));
    for script in [by_key, in_console] {
        let script = script + ":pane breakpoints\n:expect if isnan(p)\n:assert /unseen = []";
        wavebreak().script(&script).arg(compile(SOFTMAX)).run().assert_code(0);
    }
}

fn a_condition_knows_the_work_item() {
    let script = ":search out[i] = p\n:break-if blockIdx.x == 2 && threadIdx.x == 70\nrun\n:screen";
    let outcome = wavebreak().script(script).arg(compile(SOFTMAX)).run();
    assert!(screens(outcome.assert_code(0))[0].contains("(2,0,0)/1 · lane 6"), "{outcome}");
}

/// Device code unloads at the end, and GDB then calls the breakpoint pending again.
fn a_breakpoint_that_was_hit_is_not_reported() {
    let script = "break saxpy\nbreak saxpyy\nignore 1 1000\nrun\n:report";
    let outcome = wavebreak().script(script).arg(compile("samples/saxpy.hip")).run();
    let expected = "Breakpoint 2 was never placed: saxpyy is in no code that the program loaded.";
    assert_eq!(outcome.assert_code(0).reports()[0]["unseen"], json!([expected]));
}

fn a_search_counts_the_waves_that_are_not_on_the_gpu() {
    let script = "break late_nan.hip:10\nrun\n:find i < 0\n:expect not searched\n:report";
    let outcome = wavebreak().script(script).arg(compile("tests/cases/first-use/late_nan.hip")).run();
    let report = &outcome.assert_code(0).reports()[0];
    let number = |value: &serde_json::Value| value.as_u64().unwrap();
    let search = &report["search"];
    assert_eq!((number(&search["waves"]), number(&search["searched"]) + number(&search["unsearched"])), (16384, 16384));
    assert!(number(&search["searched"]) <= number(&report["waves"]) && number(&report["waves"]) < 16384, "{search}");
}
