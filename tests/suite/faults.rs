//! Faults of each kind against the live debugger, and again from the recording that each run leaves.

use std::fs;
use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::*;

const PROGRAM: &str = "tests/programs/faults.hip";
const CASES: &str = "tests/cases";
const OVERWRITING_ATOMICS: &str = "-O0 -DOVERWRITING_ATOMICS";
const PRECISE: [&str; 3] = ["--precise-memory", "--xnack", "off"];

pub fn tests() -> Vec<Trial> {
    let mut tests = trials![
           Need::Gpu => two_instructions_are_two_findings, a_host_pointer_is_only_likely, a_scalar_load_is_the_whole_waves,
               tracking_sizes_an_overrun, tracking_finds_the_free, tracking_does_not_disturb_a_step,
               a_late_fault_is_likely_at_most, an_overwritten_address_is_computed_again, asserts_and_traps_name_their_lanes, an_illegal_instruction_is_counted,
               code_from_a_header_is_blamed_on_its_caller, host_crashes_are_explained, a_failed_hip_call_is_explained,
    the_pane_answers_and_selects_the_first_bad_lane, held_back_faults_reach_the_tree,
    a_runaway_recursion_overflows_the_stack, tracking_starts_afresh_with_each_run;
           Need::Gpu => cases_give_their_answers, cases_are_never_exact_without_precise_memory
       ];
    for (kind, line, expected) in memory_faults() {
        let test = move || {
            // Each level and each mode is tried for every kind, though not every pair of them.
            for (level, xnack) in [("-O0", "on"), ("-O2", "off")] {
                let report = report_of(kind, level, &["--precise-memory", "--xnack", xnack]);
                let fault = &report["faults"][0];
                let exact = json!({"/certainty": "exact", "/instructions/0/line": mark(PROGRAM, line)});
                [&exact, &expected].into_iter().for_each(|expected| check(fault, expected));
            }
        };
        // Only GDB's Python tells which line a header's function was inlined into.
        let needs: &[_] = if kind == "atomic" { &[Need::Gpu, Need::GdbPython] } else { &[Need::Gpu] };
        tests.push(trial(&format!("faults::explains_{kind}"), needs, test));
    }
    tests
}

/// The argument that plants each fault, the mark on its line, and what the report must say of it.
fn memory_faults() -> Vec<(&'static str, &'static str, Value)> {
    let overrun = |wave, lanes, sentence: &str| {
        json!({"/cause": "out-of-bounds", "/waves": 1, "/wave": wave, "/lanes": lanes, "/lanes_certainty": "exact",
               "/sentences/0": {"regex": regex::escape(sentence)}})
    };
    vec![
        (
            "member",
            "member",
            overrun("(3,0,0)/3", "62-63", "254-255, write `mesh.data.cells[1024…1025]`, at byte 8 of"),
        ),
        ("tile", "tile", overrun("(0,3,0)/3", "48-63", "work-items (0,15,0) to (15,15,0), write `image[1024…1039]`.")),
        ("partial", "shift", overrun("(0,0,0)/1", "26-35", "work-items 90-99, write `out[1024…1033]`.")),
        ("negative", "shift", overrun("(0,0,0)/0", "0-2", "write `out[-3…-1]`.")),
        ("atomic", "histogram", overrun("(0,0,0)/1", "6, 11", "70, 75, atomically update `bins[1024]`.")),
        ("function", "put", overrun("(3,0,0)/3", "60-63", "write `matrix[1024…1027]`.")),
        ("lambda", "lambda", overrun("(3,0,0)/3", "63", "work-item 255, writes `body.out[1024]`.")),
        (
            "null",
            "null_weights",
            json!({"/cause": "null-pointer", "/buffer/name": "mesh.data.weights", "/address": "0x0"}),
        ),
        (
            "chase",
            "chase",
            json!({"/cause": "null-pointer", "/buffer/name": "nodes->next", "/address": "0x8", "/lanes": "0-63"}),
        ),
        ("wild", "shift", json!({"/cause": "wild-pointer", "/signal": "SIGBUS", "/address": "0xdeadbeefdeadbee0"})),
        ("freed", "shift", json!({"/cause": "use-after-free", "/buffer/name": "out", "/lanes": "0-63"})),
    ]
}

fn built_with(flags: &str) -> std::path::PathBuf {
    compile_with(PROGRAM, &Vec::from_iter(["-g"].into_iter().chain(flags.split(' '))))
}

fn report_of(kind: &str, level: &str, options: &[&str]) -> Value {
    live_and_replayed(&built_with(level), &[kind], options)
}

/// The report at the first stop, which the recording must give too.
fn live_and_replayed(program: &Path, arguments: &[&str], options: &[&str]) -> Value {
    let scratch = Scratch::new();
    let report = |run: Run| run.within(&scratch).run().assert_code(0).reports().pop().expect("a report is printed");
    let live = wavebreak().script("run\n:report").args(["--record", "run.wbr"]).args(options);
    let live = report(live.arg(program).args(arguments));
    assert_eq!(report(wavebreak().script(":report").args(["replay", "run.wbr"])), live);
    live
}

/// `expected` maps JSON pointers to a value, to `{"regex": PATTERN}` or to `{"any": [...]}`.
#[track_caller]
pub fn check(report: &Value, expected: &Value) {
    fn matches(actual: &Value, expected: &Value) -> bool {
        match (expected["regex"].as_str(), expected["any"].as_array()) {
            (Some(pattern), _) => actual.as_str().is_some_and(|text| Regex::new(pattern).unwrap().is_match(text)),
            (_, Some(choices)) => choices.iter().any(|choice| matches(actual, choice)),
            _ => actual == expected,
        }
    }
    for (pointer, expected) in expected.as_object().unwrap() {
        let is_right = report.pointer(pointer).is_some_and(|actual| matches(actual, expected));
        assert!(is_right, "{pointer} is not {expected} in {report:#}");
    }
}

fn two_instructions_are_two_findings() {
    let report = report_of("split", "-O2", &PRECISE);
    let summary = |fault: &Value| json!([fault["waves"], fault["instructions"][0]["line"], fault["buffer"]["name"]]);
    let mut findings: Vec<_> = report["faults"].as_array().unwrap().iter().map(summary).collect();
    findings.sort_by_key(|finding| finding[0].as_u64());
    assert_eq!(findings, [json!([12, mark(PROGRAM, "low"), "low"]), json!([20, mark(PROGRAM, "high"), "high"])]);
    let synchronize = mark(PROGRAM, "synchronize");
    check(&report, &json!({"/host_call/call": "hipDeviceSynchronize", "/host_call/place/line": synchronize}));
}

fn a_host_pointer_is_only_likely() {
    let expected = json!({"/cause": "host-pointer", "/lanes_certainty": "likely", "/buffer/name": "out"});
    check(&report_of("host", "-O2", &PRECISE)["faults"][0], &expected);
}

fn a_scalar_load_is_the_whole_waves() {
    let report = live_and_replayed(&compile("tests/programs/null_scalar_load.hip"), &[], &PRECISE);
    check(&report["faults"][0], &json!({"/cause": "null-pointer", "/sentences/0": {"regex": "for all its lanes"}}));
}

fn tracking_sizes_an_overrun() {
    let expected = json!({"/buffer/name": "matrix", "/buffer/size": 8192, "/buffer/offset": 8192,
        "/buffer/allocated_at/line": mark(PROGRAM, "allocate"), "/sentences/1": {"regex": "just past the end of the 8,192"}});
    check(&report_of("function", "-O0", &["--precise-memory", "--track-allocations"])["faults"][0], &expected);
}

fn tracking_finds_the_free() {
    let expected = json!({"/cause": "use-after-free", "/buffer/freed_at/line": mark(PROGRAM, "free")});
    check(&report_of("freed", "-O2", &["--precise-memory", "--track-allocations"])["faults"][0], &expected);
}

fn tracking_does_not_disturb_a_step() {
    let line = mark(PROGRAM, "allocate");
    let script = format!("tbreak faults.hip:{line}\nrun\nnext\n:expect ▶ {}", line + 1);
    wavebreak().script(&script).arg("--track-allocations").arg(compile(PROGRAM)).run().assert_code(0);
}

fn a_late_fault_is_likely_at_most() {
    let expected = json!({"/certainty": "likely", "/lanes_certainty": "likely", "/lanes": "26-35",
        "/instructions/0/line": mark(PROGRAM, "shift"), "/next/0": {"regex": "--precise-memory"}});
    check(&report_of("partial", "-O2", &[])["faults"][0], &expected);
}

fn an_overwritten_address_is_computed_again() {
    let expected = json!({"/certainty": "exact", "/lanes": "6, 11", "/buffer/name": "bins", "/buffer/offset": 4096});
    check(&report_of("atomic", OVERWRITING_ATOMICS, &PRECISE)["faults"][0], &expected);
    let expected = json!({"/lanes": "0-63", "/addresses_from": "recomputed", "/headline": {"regex": "^Null-pointer atomic on `low`"}});
    let report = report_of("split", OVERWRITING_ATOMICS, &PRECISE);
    check(report["faults"].as_array().unwrap().iter().find(|fault| fault["access"] == "atomic").unwrap(), &expected);
}

fn asserts_and_traps_name_their_lanes() {
    let expected = json!({"/cause": "assert", "/lanes": "62-63", "/instructions/0/line": mark(PROGRAM, "checked"),
        "/sentences/0": {"regex": "failed the assertion `threadIdx.x % 64 < limit`"}});
    check(&report_of("assert", "-O2", &[])["faults"][0], &expected);
    check(&report_of("trap", "-O0", &[])["faults"][0], &json!({"/cause": "trap", "/lanes": "5"}));
}

fn an_illegal_instruction_is_counted() {
    let expected =
        json!({"/cause": "illegal-instruction", "/waves": 2, "/instructions/0/line": mark(PROGRAM, "illegal")});
    check(&report_of("illegal", "-O0", &[])["faults"][0], &expected);
}

fn code_from_a_header_is_blamed_on_its_caller() {
    for level in ["-O0", "-O2"] {
        let expected = json!({"/instructions/0/line": mark(PROGRAM, "header"), "/buffer/name": "out"});
        check(&report_of("header", level, &["--precise-memory", "--xnack", "on"])["faults"][0], &expected);
    }
}

fn host_crashes_are_explained() {
    let crashes = [
        ("host-null", "host_null", "Null pointer on the host in main"),
        ("host-divide", "divide", "Division by zero on the host in divide"),
        ("host-assert", "host_assert", "Failed assertion on the host in main"),
        ("host-throw", "host_throw", "Uncaught exception on the host in main"),
    ];
    for (kind, line, headline) in crashes {
        let headline = format!("{headline} at faults.hip:{}", mark(PROGRAM, line));
        check(&report_of(kind, "-O0", &[]), &json!({"/outcome": "signal", "/crash/headline": headline}));
    }
}

fn a_failed_hip_call_is_explained() {
    let outcome = wavebreak().script(":hip-errors\nrun\n:report").arg(compile(PROGRAM)).arg("hip-error").run();
    let expected =
        json!({"/call": "hipMalloc", "/name": "hipErrorOutOfMemory", "/place/line": mark(PROGRAM, "hip_error")});
    check(&outcome.assert_code(0).reports()[0]["hip_error"], &expected);
}

fn a_runaway_recursion_overflows_the_stack() {
    let expected = json!({"/cause": "stack-overflow", "/lanes": null, "/kernel": "descend"});
    check(&report_of("recursion", "-O0", &PRECISE)["faults"][0], &expected);
}

fn tracking_starts_afresh_with_each_run() {
    let run = wavebreak()
        .script("run\n:rerun-precise\n:wait stop\n:assert /faults/0/cause = use-after-free\n:assert /faults/0/certainty = exact");
    run.arg("--track-allocations").arg(compile(PROGRAM)).arg("freed").run().assert_code(0);
}

fn the_pane_answers_and_selects_the_first_bad_lane() {
    let script = "run\n:expect Out-of-bounds write to out\n:expect ■■■■■■■■ ✖✖✖✖✖✖✖✖\n:expect (15,0,0)/3 · lane 40\n\
                  :pane fault\n:key enter\n:expect (15,0,0)/3 · lane 41";
    for size in ["80x24", "200x50"] {
        let run = wavebreak().script(script).args(["--size", size]).args(PRECISE);
        run.arg(compile("samples/stencil.hip")).run().assert_code(0);
    }
}

fn held_back_faults_reach_the_tree() {
    let script = "run\n:expect ✖ 12 faults.hip\n:expect ✖ 20 faults.hip\n:expect X goes on\n:key X\n:expect is a null pointer\n:key X";
    let run = wavebreak().script(script).args(["--size", "200x50", "--precise-memory", "--xnack", "on"]);
    run.arg(compile(PROGRAM)).arg("split").run().assert_code(0);
}

/// Runs each known-answer case that ends in a fault, in both XNACK modes. `judge` gets the report and the answers.
fn for_each_case(options: &[&str], judge: impl Fn(&Value, Value)) {
    let mut tried = 0;
    for path in fs::read_dir(project_file(CASES)).unwrap().map(|entry| entry.unwrap().path()) {
        let Some(case) = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok()) else {
            continue;
        };
        if case["expect"]["/outcome"] != "fault" {
            continue;
        }
        let words = |name| case[name].as_array().unwrap().iter().map(|word: &Value| word.as_str().unwrap());
        let program =
            compile_with(path.with_extension("hip"), &Vec::from_iter(["-g"].into_iter().chain(words("flags"))));
        for xnack in ["off", "on"] {
            let options = [options, &["--xnack", xnack]].concat();
            let mut answers = case["expect"].clone();
            answers["/xnack"] = xnack.into();
            judge(&live_and_replayed(&program, &Vec::from_iter(words("args")), &options), answers);
            tried += 1;
        }
    }
    assert!(tried > 0, "{CASES} holds no fault");
}

fn allow_unknown(answers: &mut Value, pointers: &[&str]) {
    for pointer in pointers {
        if let Some(answer) = answers.get_mut(pointer) {
            *answer = json!({"any": [answer.clone(), null]});
        }
    }
}

fn cases_give_their_answers() {
    for_each_case(&["--precise-memory"], |report, answers| check(report, &answers));
}

fn cases_are_never_exact_without_precise_memory() {
    for_each_case(&[], |report, mut answers| {
        if answers["/signal"] != "SIGABRT" {
            answers["/faults/0/certainty"] = json!({"any": ["likely", "unknown"]});
            answers["/faults/0/lanes_certainty"] = json!({"any": ["likely", "unknown"]});
            allow_unknown(&mut answers, &["/faults/0/lanes", "/faults/0/address"]);
        }
        check(report, &answers);
    });
}
