//! Each kind of hang gets its verdict, at -O0 and -O2, live and from the recording.

use serde_json::{Value, json};

use crate::support::*;

const HANGS: &str = "tests/programs/hangs.hip";
const KINDS: [(&str, &str); 14] = [
    ("retry", "spinning"),
    ("bounded_retry", "spinning"),
    ("lock", "spinning"),
    ("sleepy", "spinning"),
    ("back_off", "spinning"),
    ("calling", "spinning"),
    ("nested", "spinning"),
    ("shared_flag", "spinning"),
    ("in_step", "spinning"),
    ("idle", "stuck"),
    ("scan", "progressing"),
    ("reread", "progressing"),
    ("cancellable", "progressing"),
    ("rounds", "progressing"),
];

pub fn tests() -> Vec<Trial> {
    let mut tests = trials![
        Need::EndlessKernel => names_the_wave_that_holds_up_a_barrier, groups_thousands_of_waves, tells_of_a_host_with_no_waves,
            diagnose_selects_the_odd_wave_and_hides_its_stops, a_verdict_lasts_until_the_program_moves,
            merges_the_stacks_of_waves_and_hosts, waves_in_the_kernels_own_code_share_one_backtrace,
            a_kernel_that_begins_during_the_samples_is_traced, short_kernels_are_progress, a_fault_is_not_sampled, samples_in_non_stop_mode;
    ];
    for ((kernel, activity), level) in itertools::iproduct!(KINDS, ["-O0", "-O2"]) {
        tests.push(trial(&format!("hangs::{kernel}{level}"), &[Need::EndlessKernel], move || {
            check(kernel, level, activity)
        }));
    }
    tests
}

/// Ctrl-c asks for the verdict once the kernel is known to run, which no timeout could promise.
fn sampled(level: &str, arguments: &[&str]) -> Value {
    let program = compile_with(HANGS, &["-g", level]);
    let mut run = wavebreak().args(["triage", "--json", "--record", "hang.wbr"]).arg(program).args(arguments).spawn();
    run.wait_for("launched");
    run.signal(Signal::INT);
    let outcome = run.wait();
    let live = outcome.assert_code(1).assert_no_leftovers().json();
    assert_eq!(live["outcome"], "hang", "{outcome}");

    let replayed = wavebreak().within(&outcome.scratch).args(["replay", "hang.wbr"]).script(":report").run();
    let replayed = &replayed.assert_code(0).reports()[0];
    for part in ["outcome", "groups", "hang", "host"] {
        assert_eq!(replayed[part], live[part], "{part} differs in replay");
    }
    live
}

fn summary(report: &Value) -> Vec<Value> {
    let groups = report["groups"].as_array().unwrap();
    groups.iter().map(|group| json!([group["waves"], group["activity"], group["line"]])).collect()
}

fn check(kernel: &str, level: &str, activity: &str) {
    let report = sampled(level, &[kernel]);
    assert_eq!(summary(&report), [json!([2, activity, mark(HANGS, kernel)])], "{report:#}");
    let polled = match (kernel, activity) {
        ("lock", _) => json!(1),
        (_, "spinning") => json!(0),
        _ => Value::Null,
    };
    assert_eq!(report["groups"][0]["polls"]["value"], polled, "{report:#}");
    if let Some(address) = report["groups"][0]["polls"]["address"].as_str() {
        let is_right = if kernel == "shared_flag" { address.starts_with("local#") } else { address.ends_with("004") };
        assert!(is_right, "{address}");
    }
}

fn divergent(waves: usize) -> [Value; 2] {
    [json!([waves, "spinning", mark(HANGS, "divergent")]), json!([waves, "barrier", mark(HANGS, "divergent barrier")])]
}

fn names_the_wave_that_holds_up_a_barrier() {
    let report = sampled("-O0", &["divergent"]);
    assert_eq!(summary(&report), divergent(1));
    assert_eq!(report["groups"][1]["waits_for"], json!(["(0,0,0)/1"]));
}

fn groups_thousands_of_waves() {
    assert_eq!(summary(&sampled("-O2", &["divergent", "1000"])), divergent(1000));
}

fn tells_of_a_host_with_no_waves() {
    let report = sampled("-O0", &[]);
    assert_eq!(report["headline"], "No wave is on the GPU, and the host waits in pause");
    assert_eq!((&report["waves"], &report["host"]["place"]["line"]), (&json!(0), &json!(mark(HANGS, "host"))));
}

const HANDOFF: &str = "run &\n:pane program\n:zoom\n:wait waiting for the handoff\n:zoom\n:diagnose\n";

fn on_handoff(options: &[&str], script: &str) -> Outcome {
    let program = compile("samples/handoff.hip");
    wavebreak().script(&format!("{HANDOFF}{script}")).args(["--size", "200x50"]).args(options).arg(program).run()
}

fn diagnose_selects_the_odd_wave_and_hides_its_stops() {
    let script = ":expect 3 of 4 waves wait at the barrier\n:expect wave 2 spins\n:expect ready[0]\n:assert /groups/1/waits_for/0 = (0,0,0)/2\n\
                  print $_wave_id\n:pane console\n:expect = \"(0,0,0)/2\"";
    let outcome = on_handoff(&["--record", "hang.wbr"], script);
    outcome.assert_code(0);
    let replay = wavebreak().within(&outcome.scratch).args(["replay", "--size", "200x50", "hang.wbr"]);
    replay.script(":expect wave 2 spins\n:seek 2").run().assert_code(1).assert_stderr("there are 1");
}

fn a_verdict_lasts_until_the_program_moves() {
    let script = ":assert /outcome = hang\nstepi\n:assert /outcome = stopped\n:assert /groups/0/activity = null";
    on_handoff(&[], script).assert_code(0);
}

fn samples_in_non_stop_mode() {
    let script = ":assert /groups/0/activity = spinning\n:assert /groups/1/activity = barrier";
    on_handoff(&["--non-stop"], script).assert_code(0);
}

fn merges_the_stacks_of_waves_and_hosts() {
    let script = "run nested 100 &\n:pane program\n:zoom\n:wait launched\n:zoom\n:diagnose\n:group stack\n:pane waves\n:zoom\n:screen";
    let outcome = wavebreak().script(script).arg(compile(HANGS)).run();
    outcome
        .assert_code(0)
        .assert_stdout("200 nested  hangs.hip:")
        .assert_stdout("1 main  hangs.hip:")
        .assert_stdout("?? in lib")
        .assert_lacks("stacks…");
    outcome.assert_stdout(&format!("await  hangs.hip:{}", mark(HANGS, "nested")));
}

fn waves_in_the_kernels_own_code_share_one_backtrace() {
    let script = "run divergent 100 &\n:pane program\n:zoom\n:wait launched\n:zoom\n:interrupt\n:group stack\n:pane waves\n:zoom\n:screen";
    let outcome = wavebreak().script(script).args(["--record", "s.wbr"]).arg(compile_with(HANGS, &["-g", "-O2"])).run();
    let spinning = format!("100 divergent  hangs.hip:{}", mark(HANGS, "divergent"));
    outcome.assert_code(0).assert_stdout(&spinning).assert_lacks("stacks…");
    let recording = zstd::decode_all(&std::fs::read(outcome.scratch.path("s.wbr")).unwrap()[..]).unwrap();
    let backtraces = String::from_utf8_lossy(&recording).matches("-stack-list-frames").count();
    assert!((2..40).contains(&backtraces), "{backtraces}");
}

/// On a busy machine the kernel may miss the samples altogether, but it is never called progress.
fn a_kernel_that_begins_during_the_samples_is_traced() {
    let report = sampled("-O2", &["late"]);
    let is_spinning = summary(&report) == [json!([2, "spinning", mark(HANGS, "sleepy")])];
    assert!(is_spinning || report["waves"] == 0, "{report:#}");
}

fn short_kernels_are_progress() {
    let report = sampled("-O2", &["brief"]);
    assert!(report["headline"].as_str().unwrap().starts_with("Still working"), "{report:#}");
}

fn a_fault_is_not_sampled() {
    let outcome = wavebreak().script("run\n:diagnose").arg(compile("samples/stencil.hip")).run();
    outcome.assert_code(1).assert_stderr("stands at a fault");
}
