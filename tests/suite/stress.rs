//! `wavebreak stress` against the live debugger.

use std::path::PathBuf;

use rustix::process::kill_process;
use serde_json::{Value, json};

use crate::support::*;

const STRESS_MODES: &str = "tests/programs/stress_modes.hip";

pub fn tests() -> Vec<Trial> {
    trials![
        => refuses_what_is_past_a_limit;
        Need::Host => stops_at_a_host_function_with_plain_gdb, writes_junit_for_each_inferior,
            asks_for_a_location_when_there_is_no_kernel, waits_for_a_lock_that_flock_holds,
            names_a_killed_gdb_and_its_last_commands, one_dead_gdb_does_not_hide_the_others,
            names_a_gdb_that_stops_answering, raises_the_limit_on_open_files, a_recording_replays_the_same_timeline,
            sixty_four_inferiors_fit_a_small_screen, a_held_inferior_can_be_debugged_on_a_terminal,
            a_folder_holds_this_runs_reports_alone, records_the_timeline_as_a_cast, works_behind_a_launcher;
        Need::Gpu => a_sweep_passes_on_one_gpu, every_way_of_spawning_passes, counts_every_hit_while_modules_load,
            a_wrong_count_of_hits_fails, a_misspelt_kernel_fails_all,
            lists_several_kernels, too_few_children_fail, skips_a_gpu_that_takes_one_process,
            runs_a_device_program_through_its_runner, no_signal_leaves_a_process, debugs_an_inferior_during_a_pause,
            a_line_in_the_kernel_counts_only_on_the_gpu;
        Need::EndlessKernel => names_the_odd_inferior_and_passes_the_rest;
        Need::Knobs => each_process_confirms_its_device, names_those_that_the_gpu_cannot_hold, recovers_exactly_once;
    ]
}

fn stress(options: &str) -> Run {
    wavebreak().arg("stress").args(options.split_whitespace())
}

fn host_stress(options: &str) -> Run {
    stress(&format!("--gdb gdb --kernel multiply {options}"))
}

fn host() -> PathBuf {
    compile("tests/programs/host.c")
}

fn saxpy() -> PathBuf {
    compile("samples/saxpy.hip")
}

fn results(report: &Value, round: usize) -> &[Value] {
    report["rounds"][round]["results"].as_array().unwrap()
}

fn failed(report: &Value) -> Vec<&Value> {
    results(report, 0).iter().filter(|result| result["passed"] == false).collect()
}

#[track_caller]
fn assert_passed(outcome: &Outcome, sizes: &[usize], hits: u64) -> Value {
    let report = outcome.assert_code(0).assert_no_leftovers().json();
    assert_eq!(report["verdict"], "pass");
    assert_eq!(report["rounds"].as_array().unwrap().len(), sizes.len());
    for (index, &size) in sizes.iter().enumerate() {
        let round = &report["rounds"][index];
        assert_eq!([&round["inferiors"], &round["kernel_stops"], &round["clean_exits"]], [size; 3], "{round}");
        assert_eq!(results(&report, index).len(), size);
        for result in results(&report, index) {
            assert_eq!(json!([result["phase"], result["hits"], result["exit_code"]]), json!(["exited", hits, 0]));
            let times = ["main", "kernel", "exit"].map(|leg| result["seconds"][leg].as_f64().unwrap());
            assert!(times.is_sorted(), "{result}");
        }
    }
    report
}

fn a_sweep_passes_on_one_gpu() {
    let report = assert_passed(&stress("--json --sweep").arg(saxpy()).run(), &[8, 16, 32], 1);
    for (round, size) in [8, 16, 32].into_iter().enumerate() {
        assert_eq!(report["rounds"][round]["most_stopped"], size);
        for result in results(&report, round) {
            let output = result["output"].as_str().unwrap();
            assert!(output.contains(&format!("ROCR_VISIBLE_DEVICES={} ", result["device"].as_str().unwrap())));
            assert!(output.contains("256 of 256"), "{output}");
        }
    }
}

fn each_process_confirms_its_device() {
    let seen = |run: Run| -> Vec<String> {
        let report = assert_passed(&run.arg(saxpy()).env("SOFTGPU_AGENTS", "2").run(), &[3], 1);
        let first_line = |result: &Value| result["output"].as_str().unwrap().lines().next().unwrap().to_owned();
        results(&report, 0).iter().map(first_line).collect()
    };
    let (first, second) = ("ROCR_VISIBLE_DEVICES=0 pci=0000:05:00", "ROCR_VISIBLE_DEVICES=1 pci=0000:25:00");
    assert_eq!(seen(stress("--json -n 3")), [first; 3]);
    assert_eq!(seen(stress("--json -n 3").env("ROCR_VISIBLE_DEVICES", "1,0")), [second; 3]);
    assert_eq!(seen(stress("--json -n 3 --device 1")), [second; 3]);
    assert_eq!(seen(stress("--json -n 3 --spread")), [first, second, first]);
}

fn every_way_of_spawning_passes() {
    let program = compile(STRESS_MODES);
    assert_passed(&stress("--json -n 3 --order serial").arg(&program).run(), &[3], 1);
    assert_passed(&stress("--json -n 3 --spawn separate-gdb").arg(&program).run(), &[3], 1);
    let report = assert_passed(&stress("--json -n 4 --spawn fork").arg(&program).args(["fork", "4"]).run(), &[4], 1);
    assert_eq!(report["rounds"][0]["parent"]["exit_code"], 0);
    assert_eq!(report["rounds"][0]["most_stopped"], 4);
}

fn too_few_children_fail() {
    let outcome = stress("--json -n 3 --spawn fork --timeout 5").arg(compile(STRESS_MODES)).args(["fork", "2"]).run();
    let report = outcome.assert_code(1).assert_no_leftovers().json();
    assert_eq!(report["rounds"][0]["clean_exits"], 2);
    assert_eq!(results(&report, 0)[2]["failure"], "was not forked within 5 s");
}

fn counts_every_hit_while_modules_load() {
    let module = compile_with("tests/programs/churn_module.hip", &["-g", "-O0", "--genco"]);
    let run = stress("--json -n 1 --kernel visit --expect-hits 2560").arg(compile("tests/programs/module_churn.hip"));
    let report = assert_passed(&run.arg(module).run(), &[1], 2560);
    assert_eq!(results(&report, 0)[0]["output"], "2560 visits, 5 loads");
}

fn a_wrong_count_of_hits_fails() {
    let outcome = stress("-n 2 --expect-hits 1000").arg(compile(STRESS_MODES)).run();
    outcome.assert_code(1).assert_stdout("inferiors 1-2: 1 hit, not the 1000 expected");
}

fn a_line_in_the_kernel_counts_only_on_the_gpu() {
    // Until the kernel loads, this line belongs to its host stub.
    let line = line_of(STRESS_MODES, "__global__ void work");
    let outcome = stress(&format!("--json -n 2 --expect-hits 1 --kernel stress_modes.hip:{line}"))
        .arg(compile(STRESS_MODES))
        .run();
    assert_passed(&outcome, &[2], 1);
}

fn names_the_odd_inferior_and_passes_the_rest() {
    let (crash, spin) = (mark(STRESS_MODES, "crash"), mark(STRESS_MODES, "spin"));
    let cases = [
        ("early", "starting", "SIGABRT in ".to_owned(), "draw_lots".to_owned()),
        ("crash", "running", format!("SIGSEGV in stumble at stress_modes.hip:{crash}"), "launch at".into()),
        ("fault", "finishing", "SIGSEGV on the GPU in work at or before".into(), "wave (0,0,0)/0".into()),
        ("hang", "running", "hung before the kernel".into(), "launch at".into()),
        ("spin", "finishing", "hung after the kernel stop".into(), format!("work at stress_modes.hip:{spin}")),
        ("exit", "finishing", "exited with code 3".into(), String::new()),
    ];
    for (mode, phase, failure, frame) in cases {
        let outcome = stress("--json -n 3 --timeout 5").arg(compile(STRESS_MODES)).arg(mode).run();
        let report = outcome.assert_code(1).assert_no_leftovers().json();
        let [odd] = failed(&report)[..] else { panic!("exactly one must fail\n{outcome}") };
        assert_eq!(json!([odd["inferior"], odd["phase"]]), json!([1, phase]), "{outcome}");
        assert!(odd["failure"].as_str().unwrap().starts_with(&failure), "{outcome}");
        assert!(odd["stacks"].to_string().contains(&frame), "{outcome}");
        assert!(mode == "early" || odd["output"].as_str().unwrap().contains("odd one"), "{outcome}");
        assert_eq!(report["rounds"][0]["clean_exits"], 2);
    }
}

fn a_misspelt_kernel_fails_all() {
    let outcome = stress("-n 3 --kernel saxpi").arg(saxpy()).run();
    outcome.assert_code(1).assert_stdout("inferiors 1-3: exited without a stop at saxpi");
    outcome.assert_stdout("is it misspelt? The program's kernels: saxpy.");
}

fn lists_several_kernels() {
    let scratch = Scratch::new();
    let source = "#include <hip/hip_runtime.h>\n__global__ void one() {}\n\
        namespace tile { template <int N> __global__ void two() {} }\n\
        int main() { one<<<1, 1>>>(); tile::two<4><<<1, 1>>>(); return hipDeviceSynchronize(); }\n";
    let program = compile(scratch.write("two.hip", source));
    stress("-n 2").arg(&program).run().assert_code(2).assert_stderr("--kernel:\n  one\n  tile::two<4>");
    assert_passed(&stress("--json -n 2 --kernel tile::two<4>").arg(&program).run(), &[2], 1);
}

fn names_those_that_the_gpu_cannot_hold() {
    let outcome = stress("--json -n 5").env("SOFTGPU_MAX_PROCESSES", "3").arg(saxpy()).run();
    let report = outcome.assert_code(1).assert_no_leftovers().json();
    assert_eq!([&report["rounds"][0]["kernel_stops"], &report["rounds"][0]["clean_exits"]], [3, 3]);
    assert_eq!(failed(&report).len(), 2);
    for result in failed(&report) {
        assert_eq!(result["cause"], "no-kernel");
        assert!(result["output"].as_str().unwrap().contains("HSA_STATUS_ERROR_OUT_OF_RESOURCES"));
    }
}

fn recovers_exactly_once() {
    let attempt = |recovery: Option<&str>| {
        let scratch = Scratch::new();
        let run = stress("--json -n 2 --repeat 2 --lock=gpu.lock")
            .args(recovery.iter().flat_map(|command| ["--recover", command]));
        run.env("SOFTGPU_OUT_OF_RESOURCES", scratch.write("wedged", "")).within(&scratch).arg(saxpy()).run()
    };
    let cured = attempt(Some("flock -n gpu.lock true || echo locked >>log; echo noise; rm wedged"));
    let report = assert_passed(&cured, &[2, 2], 1);
    assert_eq!(cured.scratch.read("log"), "locked\n");
    assert_eq!(json!([report["recovery"]["output"], report["retried"]["clean_exits"]]), json!(["noise", 0]));

    let uncured = attempt(Some("echo ran >>log"));
    assert_eq!(uncured.assert_code(1).scratch.read("log"), "ran\n");
    assert_eq!(attempt(None).assert_code(1).json()["recovery"], Value::Null);
}

fn skips_a_gpu_that_takes_one_process() {
    let scratch = Scratch::new();
    scratch.stand_in("old-gpu", r#"rocgdb "$@" | sed -u 's/architecture="[a-z0-9]*"/architecture="gfx1030"/g'"#);
    scratch.stand_in("bin/rocminfo", "echo '  Name: amdgcn-amd-amdhsa--gfx1030'");
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    let run = || stress("--gdb ./old-gpu --junit junit.xml").env("PATH", &path).within(&scratch);
    run().arg(saxpy()).run().assert_code(77).assert_stdout("SKIP: gfx1030 cannot debug several processes");
    assert!(scratch.read("junit.xml").contains(r#"<skipped message="gfx1030 cannot"#));
    run().args(["-n", "1"]).arg(saxpy()).run().assert_code(0);
    run().args(["-n", "2", "--kernel", "multiply"]).arg(host()).run().assert_code(0).assert_no_leftovers();
}

fn runs_a_device_program_through_its_runner() {
    let flags = ["-g", "-O0", "--cuda-device-only", "--no-gpu-bundle-output", "-c"];
    let program = compile_with("tests/programs/churn_module.hip", &flags);
    let runner = compile("tests/programs/gcn_run.hip");
    let run = stress("--json -n 2 --kernel bystander").env("AMDGCN_AMDHSA_RUN", &runner);
    let report = assert_passed(&run.arg(&program).arg("a b").run(), &[2], 1);
    assert_eq!(results(&report, 0)[1]["output"], format!("argument 1: {}\nargument 2: a b", program.display()));

    let debug = wavebreak().script("break bystander\nrun\n:assert /groups/0/function = bystander");
    debug.env("AMDGCN_AMDHSA_RUN", &runner).arg(&program).run().assert_code(0);
    wavebreak().arg("triage").env("AMDGCN_AMDHSA_RUN", &runner).arg(&program).run().assert_code(0);
    let lost = stress("").env("AMDGCN_AMDHSA_RUN", "no-such-runner").arg(&program).run();
    lost.assert_code(2).assert_stderr("its runner `no-such-runner` was not found");
}

fn no_signal_leaves_a_process() {
    for (signal, spawn) in
        [(Signal::INT, "add-inferior"), (Signal::TERM, "separate-gdb"), (Signal::KILL, "add-inferior")]
    {
        let mut running = stress(&format!("-n 3 --hold --spawn {spawn}")).arg(saxpy()).spawn();
        running.wait_for("Holding 3 inferiors");
        assert!(running.scratch.processes().len() >= 5);
        running.signal(signal);
        let outcome = running.wait();
        outcome.assert_no_leftovers();
        if signal != Signal::KILL {
            outcome.assert_code(2).assert_stdout("INTERRUPTED");
        }
    }
}

fn debugs_an_inferior_during_a_pause() {
    let script = ":wait holding\n:key down enter\n:expect saxpy.hip\n:expect inferior 2\nnext\nprint i + 1000\n:expect $1 = 1\n\
        :timeline\n:expect 3 stopped\n:resume\n:wait exit\n:assert /verdict = pass\n:assert /rounds/0/clean_exits = 3";
    for spawn in ["add-inferior", "separate-gdb"] {
        stress(&format!("-n 3 --hold --spawn {spawn}"))
            .script(script)
            .arg(saxpy())
            .run()
            .assert_code(0)
            .assert_no_leftovers();
    }
}

fn stops_at_a_host_function_with_plain_gdb() {
    let report = assert_passed(&host_stress("--json -n 4 --repeat 3").arg(host()).run(), &[4, 4, 4], 1);
    assert_eq!(json!([report["sizes"][0]["rounds"], report["sizes"][0]["failed_rounds"]]), json!([3, 0]));
    let longest = (0..3).map(|round| report["rounds"][round]["latency"]["main"]["max"].as_f64().unwrap());
    assert_eq!(report["sizes"][0]["latency"]["main"]["max"], longest.fold(0.0, f64::max));
}

fn writes_junit_for_each_inferior() {
    let outcome = host_stress("-n 2 --junit out.xml").arg(host()).arg("<&>").run();
    let xml = outcome.assert_code(1).scratch.read("out.xml");
    assert!(xml.contains(r#"tests="2" "#) && xml.contains(r#"failures="2""#), "{xml}");
    assert!(xml.contains("exited with code 2") && xml.contains("unknown mode &lt;&amp;&gt;"), "{xml}");
}

fn a_folder_holds_this_runs_reports_alone() {
    let run = |options: &[&str]| host_stress("-n 1 --no-record --out").arg("my run").args(options).arg(host());
    let failed = run(&[]).arg("unknown").run();
    failed.assert_code(1).assert_stdout("1 inferior, ").assert_stdout("wavebreak replay 'my run/stress.wbr'");
    let scratch = &failed.scratch;
    assert_eq!(scratch.read("my run/stress.txt"), failed.stdout);
    let replay = wavebreak().args(["replay", "my run/stress.wbr"]).script(":report").within(scratch).run();
    assert_eq!(
        replay.assert_code(0).json(),
        serde_json::from_str::<Value>(&scratch.read("my run/stress.json")).unwrap()
    );

    let unstarted = run(&["--cast", "absent/run.cast"]).within(scratch).run();
    assert_eq!(unstarted.assert_code(2).assert_stderr("cannot write absent/run.cast").stdout, "");
    assert_eq!(scratch.path("my run").read_dir().unwrap().count(), 0);
}

fn records_the_timeline_as_a_cast() {
    let outcome = host_stress("-n 2 --json --cast run.cast").arg(host()).run();
    assert_passed(&outcome, &[2], 1);
    let cast = outcome.scratch.read("run.cast");
    assert!(cast.contains("Timeline") && cast.contains("✔ passed"), "{cast}");
}

fn works_behind_a_launcher() {
    let report = assert_passed(&host_stress("-n 2 --json --launcher env").arg(host()).run(), &[2], 1);
    assert!(results(&report, 0).iter().all(|result| result["output"] == "volume 42"), "{report}");
}

fn asks_for_a_location_when_there_is_no_kernel() {
    stress("--gdb gdb").arg(host()).run().assert_code(2).assert_stderr("--kernel").assert_no_leftovers();
}

fn refuses_what_is_past_a_limit() {
    stress("-n 0 /bin/sh").run().assert_code(2).assert_stderr("0 is not in 1..");
    stress("-n 600 --sweep /bin/sh").run().assert_code(2).assert_stderr("past the limit of 1024");
    stress("--spawn fork --spread /bin/sh").run().assert_code(2).assert_stderr("--spread");
}

fn raises_the_limit_on_open_files() {
    let limited = |limit: &str| {
        let shell = Run::new("sh").args([
            "-c",
            &format!(r#"ulimit {limit}; exec "$@""#),
            "sh",
            env!("CARGO_BIN_EXE_wavebreak"),
        ]);
        shell.args("stress --gdb gdb --kernel multiply --json -n 8 --spawn separate-gdb".split(' ')).arg(host()).run()
    };
    assert_passed(&limited("-Sn 40"), &[8], 1);
    limited("-n 40").assert_code(2).assert_stderr("ulimit -Hn");
}

fn waits_for_a_lock_that_flock_holds() {
    let scratch = Scratch::new();
    let until_told = "echo held; until test -e release; do sleep 0.02; done";
    let mut holder = Run::new("flock").args(["gpu.lock", "-c", until_told]).within(&scratch).spawn();
    holder.wait_for("held");
    let run = host_stress("--json -n 2 --lock").env("AMDGCN_AMDHSA_LOCK_FILE", "gpu.lock");
    let mut waiter = run.within(&scratch).arg(host()).spawn();
    waiter.wait_for("Waiting for another job to release gpu.lock");
    assert!(debuggers(&scratch).is_empty());
    scratch.write("release", "");
    let report = assert_passed(&waiter.wait(), &[2], 1);
    assert!(report["lock"]["waited_seconds"].as_f64().unwrap() > 0.0);
}

/// The GDBs of this test's own run.
fn debuggers(scratch: &Scratch) -> Vec<rustix::process::Pid> {
    scratch.processes().iter().filter(|process| process.command.contains("-i=mi3")).map(|process| process.pid).collect()
}

/// Holds two inferiors, signals one GDB, and lets the run go on.
fn harm_a_debugger(options: &str, signal: Signal) -> Outcome {
    let mut running = host_stress(&format!("-n 2 --hold --record run.wbr {options}")).arg(host()).spawn();
    running.wait_for("Holding 2 inferiors");
    kill_process(debuggers(&running.scratch)[0], signal).unwrap();
    running.signal(Signal::USR1);
    running.wait()
}

fn names_a_killed_gdb_and_its_last_commands() {
    let outcome = harm_a_debugger("", Signal::KILL);
    outcome.assert_code(1).assert_no_leftovers().assert_stdout("inferiors 1-2: `gdb` ended (signal: 9");
    outcome.assert_stdout("GDB's last commands").assert_stdout("-break-insert").assert_stdout("run.wbr");
    let replay =
        wavebreak().args(["replay", "run.wbr"]).script(":seek end\n:expect `gdb` ended\n:assert /verdict = fail");
    replay.within(&outcome.scratch).run().assert_code(0);
}

fn one_dead_gdb_does_not_hide_the_others() {
    let report = harm_a_debugger("--json --spawn separate-gdb", Signal::KILL).assert_code(1).json();
    let [lost] = failed(&report)[..] else { panic!("exactly one must fail: {report}") };
    assert_eq!(json!([lost["cause"], report["rounds"][0]["clean_exits"]]), json!(["debugger", 1]));
}

fn names_a_gdb_that_stops_answering() {
    let outcome = harm_a_debugger("--timeout 5", Signal::STOP);
    outcome
        .assert_code(1)
        .assert_no_leftovers()
        .assert_stdout("`gdb` stopped answering")
        .assert_stdout("-break-delete");
}

fn a_recording_replays_the_same_timeline() {
    let live = host_stress("-n 4 --sweep --record run.wbr").script(":wait exit\n:screen\n:report").arg(host()).run();
    let replay =
        wavebreak().args(["replay", "run.wbr"]).script(":seek end\n:screen\n:report").within(&live.scratch).run();
    assert_eq!(live.assert_code(0).reports()[0], replay.assert_code(0).reports()[0]);
    let exits = |outcome: &Outcome| {
        outcome.stdout.lines().filter(|line| line.contains('✔')).map(|line| line.matches('✔').count()).sum::<usize>()
    };
    assert!(exits(&live) >= 2 + 4 + 8, "{live}");
    assert_eq!(exits(&live), exits(&replay), "{live}\n{replay}");
    for size in ["1x1", "3x5", "9x7", "20x6", "44x12", "114x5", "300x9"] {
        let script = ":key down left s v right end pageup\n:seek 3\n:key v enter T\n:seek start\n:key down";
        wavebreak()
            .args(["replay", "--size", size, "run.wbr"])
            .script(script)
            .within(&live.scratch)
            .run()
            .assert_code(0);
    }
}

fn sixty_four_inferiors_fit_a_small_screen() {
    let outcome = host_stress("-n 64 --size 80x24").script(":wait exit\n:screen").arg(host()).run();
    let rows = regex::Regex::new(r"(\d+)[ !][^\d✔│]*✔").unwrap();
    let shown: Vec<_> = rows.captures_iter(&outcome.assert_code(0).stdout).map(|row| row[1].to_owned()).collect();
    assert!((1..=64).all(|number| shown.contains(&number.to_string())), "{outcome}");
}

fn a_held_inferior_can_be_debugged_on_a_terminal() {
    let mut terminal = host_stress("-n 3 --hold").arg(host()).terminal(100, 30);
    terminal.wait_for("holding").keys("down enter").wait_for("int product = left * right");
    terminal.keys("T").wait_for("3 stopped").keys("space").wait_for("passed").keys("q");
    assert_eq!(terminal.wait_for_exit().code(), Some(0));
    terminal.assert_restored();
}
