//! The program runs as it would alone, and an attached one survives the debugger.

use std::collections::BTreeSet;
use std::path::Path;

use crate::debuggers::{debugger, gdb, on_each_debugger};
use crate::support::*;

const SURROUNDINGS: &str = "tests/programs/surroundings.c";
const WAVEBREAK: &str = env!("CARGO_BIN_EXE_wavebreak");

pub fn tests() -> Vec<Trial> {
    on_each_debugger![=>
        triage_changes_nothing_that_the_program_sees, a_session_passes_on_odd_variables, the_named_file_runs,
        triage_shares_its_terminal, the_users_own_start_up_settings_hold, quitting_in_a_call_spares_the_process,
        detaching_from_a_stopped_call_spares_the_process,
    ]
}

fn copy(program: &Path, scratch: &Scratch, name: &str) {
    Run::new("install").within(scratch).arg("-D").arg(program).arg(name).run().assert_code(0);
}

fn triage_changes_nothing_that_the_program_sees() {
    let scratch = Scratch::new();
    copy(&compile(SURROUNDINGS), &scratch, "app");
    let lines = |launcher: &[&str]| {
        let script =
            r#"f() { echo hi; }; export -f f; trap '' HUP INT PIPE USR1; exec env a.b=1 PS1='> ' "$@" ./app '*'"#;
        let outcome = Run::new("bash").within(&scratch).args(["-c", script, "bash"]).args(launcher).run();
        // The probe is the one thing that wavebreak adds.
        let is_ours = |line: &&str| {
            ["LD_PRELOAD=", "ASAN_OPTIONS=verify_asan_link_order=0", "WAVEBREAK_"]
                .iter()
                .any(|start| line.starts_with(start))
        };
        outcome.assert_code(0).stdout.lines().filter(|line| !is_ours(line)).map(String::from).collect::<BTreeSet<_>>()
    };
    let (alone, in_triage) = (lines(&[]), lines(&[WAVEBREAK, "triage", "--gdb", debugger()]));
    assert!(["a.b=1", "ignores 13", "argument 0: ./app"].iter().all(|line| alone.contains(*line)), "{alone:?}");
    assert_eq!(Vec::from_iter(alone.symmetric_difference(&in_triage)), [""; 0]);
}

fn a_session_passes_on_odd_variables() {
    let run = gdb().script("run >seen").env("SHELL", "/bin/sh").env("a.b", "1");
    let outcome = run.args(["--env", "c-d=2", "--env", "PS1=3"]).arg(compile(SURROUNDINGS)).run();
    let seen = outcome.assert_code(0).scratch.read("seen");
    assert!(["a.b=1", "c-d=2", "PS1=3"].iter().all(|variable| seen.lines().any(|line| line == *variable)), "{seen}");
    assert!(!seen.contains("WAVEBREAK_SET_"), "{seen}");
}

fn the_named_file_runs() {
    let scratch = Scratch::new();
    ["g1/app", "g2/app"].iter().for_each(|decoy| copy("/bin/false".as_ref(), &scratch, decoy));
    for name in ["g[1]/app", "g*/app", "g{1,2}/app"] {
        copy(&compile(SURROUNDINGS), &scratch, name);
        let outcome = wavebreak().within(&scratch).args(["triage", "--gdb", debugger(), name, "one"]).run();
        outcome
            .assert_code(0)
            .assert_stdout(&format!("argument 0: {name}\nargument 1: one\n"))
            .assert_lacks("argument 2");
    }
}

fn triage_shares_its_terminal() {
    let run = wavebreak().args(["triage", "--gdb", debugger()]).arg(compile(SURROUNDINGS)).arg("ask");
    let mut terminal = run.terminal(120, 50);
    terminal.wait_for("asking").send("yes\r").wait_for("answer: yes").send("\x03").wait_for("was sampled on request");
    assert_eq!(terminal.wait_for_exit().code(), Some(1));
}

fn the_users_own_start_up_settings_hold() {
    let scratch = Scratch::new();
    scratch.write("home/.gdbinit", "set exec-wrapper env WRAPPED=yes\n");
    gdb().within(&scratch).script("run >seen").arg(compile(SURROUNDINGS)).run().assert_code(0);
    assert!(scratch.read("seen").contains("WRAPPED=yes"));
    let script = "set startup-with-shell off\nbreak main\nrun\n:expect ■ breakpoint 1";
    gdb().script(script).arg(compile(SURROUNDINGS)).run().assert_code(0);
}

/// Runs `leave` on a session that is attached to a process, which must then go on as before.
fn assert_survives(leave: impl FnOnce(&mut Terminal, &mut dyn FnMut(&str))) {
    let mut program = Run::new(compile("tests/programs/called.c")).spawn();
    program.wait_for("ready");
    let mut terminal = gdb().args(["-p", &program.pid().to_string()]).terminal(120, 40);
    leave(terminal.wait_for("■ attached"), &mut |text| program.wait_for(text));
    assert!(terminal.wait_for_exit().success());
    program.signal(Signal::USR1);
    program.wait().assert_code(0).assert_stdout("back in main");
}

fn quitting_in_a_call_spares_the_process() {
    for blocks_sigint in [0, 1] {
        assert_survives(|terminal, wait_for_program| {
            terminal.send(format!("icall wait_for_signal({blocks_sigint})\r"));
            wait_for_program("called");
            terminal.keys("esc").wait_for("i console").keys("q").wait_for("Detach").keys("y");
        });
    }
}

fn detaching_from_a_stopped_call_spares_the_process() {
    assert_survives(|terminal, _| {
        terminal.send("ibreak wait_for_signal\rcall wait_for_signal(0)\r").wait_for("■ breakpoint 1");
        terminal.send("detach\r").wait_for("killed or detached").send("quit\r");
    });
}
