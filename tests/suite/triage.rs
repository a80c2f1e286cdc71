//! `wavebreak triage` on one program: what passes through, what counts as a finding, and the forms of the report.

use serde_json::json;

use crate::support::*;

const UNATTENDED: &str = "tests/programs/unattended.c";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Host => passes_input_and_output_through, json_has_standard_output_to_itself, an_exit_code_is_a_finding,
            everyday_signals_reach_the_program, children_run_freely, descriptors_and_environment_reach_the_program,
            a_killed_program_is_a_finding, sigusr1_is_passed_on, an_attached_process_runs_on, reads_a_core_file,
            writes_junit, runs_commands_first, works_behind_a_launcher, recovers_once, a_greedy_kernel_resets_no_gpu, a_missing_program_is_no_finding,
            a_run_off_a_local_array_is_no_stack_overflow, reports_when_standard_error_is_full;
        Need::Gpu => a_fault_is_one_plain_page_and_a_recording, precise_memory_can_be_refused;
        Need::EndlessKernel => a_timeout_finds_a_hang;
    ]
}

fn triage(options: &[&str], arguments: &[&str]) -> Run {
    wavebreak().args(["triage", "--gdb", "gdb"]).args(options).arg(compile(UNATTENDED)).args(arguments)
}

fn passes_input_and_output_through() {
    let input = "one\r\n^done\n\ttwo, unfinished";
    let outcome = triage(&[], &["copy"]).env("SHELL", "/bin/false").stdin(input).run();
    outcome.assert_code(0).assert_no_leftovers();
    assert_eq!(outcome.stdout, input);
    let lines: Vec<_> = outcome.stderr.lines().collect();
    assert!(matches!(lines[..], ["copied", ours] if ours.contains("exited with code 0")), "{outcome}");
}

fn json_has_standard_output_to_itself() {
    let outcome = triage(&["--json"], &["copy"]).stdin("chatter\n").run();
    let report = outcome.assert_code(0).assert_stderr("chatter").json();
    assert_eq!((&report["outcome"], &report["exit_code"]), (&json!("exited"), &json!(0)));
}

fn an_exit_code_is_a_finding() {
    assert_eq!(triage(&["--json"], &["10"]).run().assert_code(1).json()["exit_code"], 10);
}

fn everyday_signals_reach_the_program() {
    triage(&[], &["signals"]).run().assert_code(0).assert_stdout("caught 9");
}

fn children_run_freely() {
    assert_eq!(triage(&[], &["fork"]).run().assert_code(0).stdout, "child\ngrandchild\n");
}

fn descriptors_and_environment_reach_the_program() {
    // With five of 3 to 9 taken, ours do not fit in one digit.
    for taken in ["3", "3 4 5 7 9"] {
        let redirections: String = taken.split(' ').map(|number| format!(" {number}>&1")).collect();
        let script = format!(r#"unset LINES; SHELL=/my/shell OWN=' a b' "$@"{redirections}"#);
        let run = Run::new("sh").args(["-c", &script, "sh", env!("CARGO_BIN_EXE_wavebreak"), "triage", "--gdb", "gdb"]);
        let outcome = run.arg(compile(UNATTENDED)).args(["inherit", "SHELL", "LINES", "OWN"]).run();
        let descriptors: String = taken.split(' ').map(|number| format!("descriptor {number}\n")).collect();
        assert_eq!(outcome.assert_code(0).stdout, descriptors + "SHELL=/my/shell\nLINES=unset\nOWN= a b\n");
    }
}

fn a_killed_program_is_a_finding() {
    let mut run = triage(&["--json"], &["wait"]).spawn();
    run.wait_for("waiting");
    let program = compile(UNATTENDED).display().to_string();
    let process = run.scratch.processes().into_iter().find(|process| process.command.starts_with(&program));
    rustix::process::kill_process(process.unwrap().pid, Signal::KILL).unwrap();
    let report = run.wait().assert_code(1).json();
    assert_eq!((&report["outcome"], &report["signal"]), (&json!("signal"), &json!("SIGKILL")));
}

fn sigusr1_is_passed_on() {
    let mut run = triage(&[], &["wait"]).spawn();
    run.wait_for("waiting");
    run.signal(Signal::USR1);
    run.wait().assert_code(0).assert_stdout("released");
}

fn an_attached_process_runs_on() {
    let mut program = Run::new(compile(UNATTENDED)).arg("wait").spawn();
    program.wait_for("waiting");
    let status = format!("/proc/{}/status", program.pid());
    for timeout in [&[][..], &["--timeout", "0.1"]] {
        wait_until("the program to sleep", || std::fs::read_to_string(&status).unwrap().contains("State:\tS"));
        let run = wavebreak().args(["triage", "--gdb", "gdb", "--json", "-p", &program.pid().to_string()]);
        let report = run.args(timeout).run().assert_code(1).json();
        assert_eq!(report["host"]["place"]["line"], mark(UNATTENDED, "wait"), "{report:#}");
    }
    program.signal(Signal::USR1);
    program.wait().assert_code(0).assert_stdout("released");
}

fn reads_a_core_file() {
    let gdb =
        Run::new("gdb").args(["-batch", "-ex", "run crash", "-ex", "gcore crash.core"]).arg(compile(UNATTENDED)).run();
    let outcome = triage(&["--core", "crash.core"], &[]).within(&gdb.scratch).run();
    outcome.assert_code(1).assert_stdout(&format!("unattended.c:{}", mark(UNATTENDED, "crash")));
}

fn a_run_off_a_local_array_is_no_stack_overflow() {
    let crash = &triage(&["--json"], &["overrun"]).run().assert_code(1).json()["crash"];
    assert_eq!(crash["cause"], "out-of-bounds", "{crash}");
}

fn reports_when_standard_error_is_full() {
    let line = r#"exec "$0" triage --gdb gdb --json -ex "print 1" "$1" 7 2>/dev/full"#;
    let run = Run::new("sh").args(["-c", line, env!("CARGO_BIN_EXE_wavebreak")]).arg(compile(UNATTENDED));
    assert_eq!(run.run().assert_code(1).json()["exit_code"], 7);
}

fn writes_junit() {
    let clean = triage(&["--junit", "out.xml"], &["0"]).run().scratch.read("out.xml");
    assert!(clean.contains(r#"tests="1""#) && !clean.contains("<failure"), "{clean}");
    let crashed = triage(&["--junit", "out.xml"], &["crash"]).run().scratch.read("out.xml");
    assert!(crashed.contains(r#"type="signal""#) && crashed.contains("*(volatile int *)NULL"), "{crashed}");
}

fn runs_commands_first() {
    let options = ["--json", "-ex", "break main", "-ex", "run", "-ex", "print argc", "-ex", "continue"];
    assert_eq!(triage(&options, &["7"]).run().assert_stderr("$1 = 2").json()["exit_code"], 7);
    assert_eq!(triage(&["--json", "-ex", "break main"], &[]).run().assert_code(0).json()["outcome"], "stopped");
    assert_eq!(triage(&["--json", "--timeout", "1", "-ex", "run"], &["wait"]).run().json()["outcome"], "hang");
    triage(&["-ex", "run 7"], &[]).run().assert_code(2).assert_stderr("arguments follow its name");
}

fn works_behind_a_launcher() {
    triage(&["--launcher", "env"], &["fork"]).run().assert_code(0).assert_stderr("child\ngrandchild\n");
    triage(&["--launcher", "env"], &["crash"]).run().assert_code(1).assert_stdout("*(volatile int *)NULL");
}

fn recovers_once() {
    let program = "test -e healed || { echo HSA_STATUS_ERROR_OUT_OF_RESOURCES >&2; exit 1; }";
    let with = |recovery| {
        wavebreak().args(["triage", "--gdb", "gdb", "--lock=gpu.lock", "--recover", recovery, "/bin/sh", "-c", program])
    };
    with("touch healed").run().assert_code(0).assert_stderr("trying once more");
    let in_vain = with("echo again >> tries").run();
    assert_eq!(in_vain.assert_code(1).scratch.read("tries"), "again\n");
}

fn a_greedy_kernel_resets_no_gpu() {
    let program = "echo Callback: Queue 0x10 aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES >&2; exit 1";
    let options = ["triage", "--gdb", "gdb", "--lock=gpu.lock", "--recover", "touch reset", "/bin/sh", "-c", program];
    assert!(!wavebreak().args(options).run().assert_code(1).scratch.path("reset").exists());
}

fn a_missing_program_is_no_finding() {
    let outcome = wavebreak().args(["triage", "--gdb", "gdb", "--json", "./absent"]).run();
    assert_eq!(outcome.assert_code(2).assert_stderr("absent").stdout, "");
}

fn a_fault_is_one_plain_page_and_a_recording() {
    let outcome = wavebreak().arg("triage").arg(compile("samples/stencil.hip")).run();
    outcome.assert_code(1).assert_no_leftovers().assert_lacks("\x1b");
    for part in
        ["▶", "Instruction (exact)", "(15,0,0)/3, lanes 40-63", "address 0x", "Waves (", "Precise memory was on"]
    {
        outcome.assert_stdout(part);
    }
    assert!(outcome.stdout.lines().count() < 60, "{outcome}");
    let script = ":assert /faults/0/lanes = 40-63\n:assert /faults/0/certainty = exact\n:expect __global__\n:expect _store_dword";
    wavebreak().within(&outcome.scratch).args(["replay", "--size", "200x50"]).script(script).run().assert_code(0);
}

fn precise_memory_can_be_refused() {
    let outcome =
        wavebreak().args(["triage", "--json", "--precise-memory=off"]).arg(compile("samples/stencil.hip")).run();
    let report = outcome.assert_code(1).assert_stderr("Precise memory was off").json();
    assert_eq!((&report["outcome"], &report["precise_memory"]), (&json!("fault"), &json!(false)));
    assert_ne!(report["faults"][0]["certainty"], "exact");
}

fn a_timeout_finds_a_hang() {
    let outcome = wavebreak().args(["triage", "--timeout", "5"]).arg(compile("samples/handoff.hip")).run();
    outcome
        .assert_code(1)
        .assert_no_leftovers()
        .assert_stdout("3 of 4 waves wait at the barrier")
        .assert_stdout("wave 2 spins");
}
