//! The samples and test programs do what other tests rely on, with no wavebreak involved.

use std::os::unix::process::ExitStatusExt;

use crate::support::{Need, Outcome, Run, Signal, Trial, compile, compile_with, line_of, mark, project_file, trials};

const HOST: &str = "tests/programs/host.c";

pub fn tests() -> Vec<Trial> {
    trials![
        => samples_fit_a_narrow_pane;
        Need::Host =>
            host_exits_and_crashes_on_request,
            host_shows_what_it_was_given,
            host_outlasts_a_blocked_sigint;
        Need::Gpu =>
            stencil_faults,
            stencil_faults_on_its_store_in_the_last_wave,
            reduce_sums_512_waves,
            reduce_sums_9728_waves,
            softmax_gives_one_nan,
            saxpy_is_right,
            null_scalar_load_faults,
            module_churn_counts_every_visit,
            the_steps_program_runs_all_its_lines;
        Need::EndlessKernel =>
            handoff_leaves_one_wave_spinning_and_three_at_the_barrier;
        Need::Knobs =>
            saxpy_names_the_device_that_it_saw,
    ]
}

fn program(source: &str) -> Run {
    Run::new(compile(source))
}

fn rocgdb(source: &str, commands: &[&str]) -> Run {
    Run::new("rocgdb")
        .args(["-nx", "-batch"])
        .args(commands.iter().flat_map(|command| ["-ex", command]))
        .arg(compile(source))
}

#[track_caller]
fn assert_memory_fault(outcome: &Outcome) {
    outcome.assert_stderr("Memory access fault");
    assert_eq!(outcome.status.signal(), Some(Signal::ABORT.as_raw()), "{outcome}");
}

fn samples_fit_a_narrow_pane() {
    for name in ["drift", "handoff", "reduce", "saxpy", "softmax", "stencil"] {
        let text = std::fs::read_to_string(project_file(format!("samples/{name}.hip"))).unwrap();
        assert_eq!(text.lines().find(|line| line.len() >= 70), None, "in {name}.hip");
    }
}

fn host_exits_and_crashes_on_request() {
    program(HOST).run().assert_code(0).assert_stdout("volume 42\n");
    program(HOST).args(["exit", "7"]).run().assert_code(7);
    let crash = program(HOST).arg("segfault").run();
    assert_eq!(crash.status.signal(), Some(Signal::SEGV.as_raw()), "{crash}");
    Run::new("gdb")
        .args(["-nx", "-batch", "-ex", "run segfault"])
        .arg(compile(HOST))
        .run()
        .assert_stdout(&format!("host.c:{}\n", mark(HOST, "segfault")));
}

fn host_shows_what_it_was_given() {
    let shown = program(HOST).args(["show", "a b", ""]).env("HOST_COLOUR", "red").run();
    let folder = shown.scratch.path("").canonicalize().unwrap();
    shown
        .assert_stdout("arg 0: [a b]\narg 1: []\n")
        .assert_stdout(&format!("cwd: [{}]", folder.display()))
        .assert_stdout("env: [HOST_COLOUR=red]");
    let echoed = program(HOST).arg("echo").stdin("one\ntwo\n").run();
    echoed.assert_stdout("echo: one\necho: two\nend of input\n");
}

fn host_outlasts_a_blocked_sigint() {
    for (mode, fatal) in [("wait", Signal::INT), ("block-sigint", Signal::TERM)] {
        let mut host = program(HOST).arg(mode).spawn();
        host.wait_for(&format!("waiting as pid {}", host.pid()));
        host.signal(Signal::INT);
        if fatal != Signal::INT {
            host.signal(fatal);
        }
        assert_eq!(host.wait().status.signal(), Some(fatal.as_raw()), "in mode {mode}");
    }
}

fn stencil_faults() {
    let outcome = program("samples/stencil.hip").run();
    assert_memory_fault(outcome.assert_lacks("smoothed").assert_no_leftovers());
}

fn stencil_faults_on_its_store_in_the_last_wave() {
    let source = "samples/stencil.hip";
    let store = line_of(source, "out[i + halo]");
    rocgdb(source, &["set amdgpu precise-memory on", "run"])
        .env("HSA_XNACK", "1")
        .run()
        .assert_stdout("SIGSEGV")
        .assert_stdout("(15,0,0)[192,0,0]")
        .assert_stdout(&format!("stencil.hip:{store}\n"));
}

fn reduce_sums_512_waves() {
    let outcome = program("samples/reduce.hip").run();
    outcome.assert_code(0).assert_stdout("sum of 32768 values: 16278528\n");
}

fn reduce_sums_9728_waves() {
    let outcome = program("samples/reduce.hip").arg("2432").run();
    outcome.assert_code(0).assert_stdout("sum of 622592 values: 310863936\n");
}

fn softmax_gives_one_nan() {
    let outcome = program("samples/softmax.hip").run();
    outcome.assert_code(1).assert_stdout("NaN in 1 of 32768 probabilities\n");
}

fn saxpy_is_right() {
    let outcome = program("samples/saxpy.hip").run();
    outcome.assert_code(0).assert_stdout("256 of 256 results are right\n");
}

fn saxpy_names_the_device_that_it_saw() {
    let [first, second] = ["0", "1"].map(|device| {
        let saxpy = program("samples/saxpy.hip").env("SOFTGPU_AGENTS", "2");
        let outcome = saxpy.env("ROCR_VISIBLE_DEVICES", device).run();
        let label = format!("ROCR_VISIBLE_DEVICES={device} pci=");
        outcome.assert_code(0).assert_stdout(&label).stdout.replace(&label, "")
    });
    assert_ne!(first, second);
}

fn handoff_leaves_one_wave_spinning_and_three_at_the_barrier() {
    let source = "samples/handoff.hip";
    let spin = line_of(source, "while (*ready == 0)");
    let barrier = line_of(source, "__syncthreads()");
    // The other waves run, and reach the barrier, while this one is stepped round its loop.
    let commands =
        ["set breakpoint pending on", &format!("tbreak handoff.hip:{spin}"), "run", "stepi 300", "thread apply all bt"];
    let outcome = rocgdb(source, &commands).run();
    let waves_at = |line: u32| {
        let place = format!("handoff.hip:{line}");
        let waves = outcome.stdout.lines().filter(|row| row.starts_with('#') && row.contains("handoff (ready"));
        waves.filter(|row| row.ends_with(&place)).count()
    };
    assert_eq!((waves_at(spin), waves_at(barrier)), (1, 3), "{outcome}");
}

fn null_scalar_load_faults() {
    assert_memory_fault(&program("tests/programs/null_scalar_load.hip").run());
}

fn module_churn_counts_every_visit() {
    let module = compile_with("tests/programs/churn_module.hip", &["-g", "--genco"]);
    let outcome = program("tests/programs/module_churn.hip").arg(module).run();
    outcome.assert_code(0).assert_stdout("2560 visits, 5 loads\n");
}

fn the_steps_program_runs_all_its_lines() {
    let outcome = program("tests/programs/steps.hip").arg("64").run();
    outcome.assert_code(0).assert_stdout("64 waves, 0 wrong\n");
}
