//! A program that forges records, writes escape sequences or without end, forks, execs, or is killed from outside.

use bstr::ByteSlice;

use crate::debuggers::{gdb, on_each_debugger, signal_process};
use crate::support::*;

const MISBEHAVING: &str = "tests/programs/misbehaving.c";

pub fn tests() -> Vec<Trial> {
    on_each_debugger![=>
        forged_records_are_only_output,
        no_escape_sequence_reaches_the_terminal,
        a_flood_is_cut_and_its_end_is_kept,
        a_flood_can_be_interrupted,
        forks,
        execs,
        is_killed_while_it_runs,
        is_killed_while_it_is_stopped,
    ]
}

fn debug(script: &str, arguments: &[&str]) -> Outcome {
    let outcome = gdb().script(script).args(["--size", "160x48"]).arg(compile(MISBEHAVING)).args(arguments).run();
    outcome.assert_code(0).assert_no_leftovers();
    outcome
}

fn forged_records_are_only_output() {
    let script = "run &\n:pane program\n:wait say something\n:assert /outcome = running\n\
                  :type -gdb-exit\n:key enter\n:wait done: -gdb-exit\n:wait exit\n:assert /exit_code = 0";
    debug(script, &["forge"]).assert_lacks("forged");
}

fn no_escape_sequence_reaches_the_terminal() {
    const TITLE: &str = "\x1b]0;owned\x07\u{9b}6n";
    let scratch = Scratch::new();
    let source =
        std::fs::read_to_string(project_file(MISBEHAVING)).unwrap().replace("// mark: done", &format!("// {TITLE}"));
    let source = source.replace("  puts(title);", "  puts(title), prctl(PR_SET_NAME, title);");
    let source = scratch.write(format!("a{TITLE}.c"), format!("#include <sys/prctl.h>\n{source}"));
    let program = scratch.path(format!("b{TITLE}"));
    std::fs::copy(compile_with(source, &["-g", "-O0"]), scratch.path("plain")).unwrap();
    let rename = Run::new("objcopy").within(&scratch).arg("plain");
    rename.arg(format!("--add-symbol=c{TITLE}=.text:0,global,function")).arg(&program).run().assert_code(0);

    let run = gdb().within(&scratch).args(["-ex", "break done", "-ex", "run", "-ex", "printf \"%s\\n\", how"]);
    let mut terminal = run.args(["-ex", "info functions owned"]).arg(program).arg("escapes").terminal(200, 50);
    terminal.wait_for("#1 escapes").wait_for("Non-debugging symbols");
    terminal.send(":pane program\r").wait_for("after").send(":pane breakpoints\r:pane log\r").wait_for("^done");
    terminal.keys("o").send("owned").wait_for("esc ").send("\r").send(":quit\r").keys("y").wait_for_exit();
    let received = terminal.received();
    for sequence in ["\x1b]", "\x07", "\u{9b}", "\x1b[6n", "\x1bP"] {
        assert!(!received.contains_str(sequence), "{sequence:?} reached the terminal");
    }
    assert_eq!(received.find_iter("\x1b[?1049l").count(), 1);
}

fn a_flood_is_cut_and_its_end_is_kept() {
    for mode in ["flood", "endless"] {
        let script = "run\n:assert /exit_code = 0\n:pane program\n:expect done: flood";
        let outcome = debug(script, &[mode, "8"]);
        outcome.assert_lacks("xxxx");
    }
}

fn a_flood_can_be_interrupted() {
    debug("run &\n:pane program\n:wait xxxx\n:interrupt\n:wait stop\n:expect ■ interrupted", &["flood", "100000"]);
}

fn forks() {
    debug(
        "break done\nrun\n:expect \"parent\") at\ncontinue\n:assert /exit_code = 0\n:pane program\n:wait done: child",
        &["fork"],
    );
    debug(
        "set follow-fork-mode child\nbreak done\nrun\n:expect \"child\") at\n:expect inferior 2\n:key n\ncontinue\n:expect exited with code 3",
        &["fork"],
    );
    debug(
        "set detach-on-fork off\ntbreak wait\nrun\ninferior 2\nbreak done\ncontinue\n:expect \"child\") at",
        &["fork"],
    );
}

fn execs() {
    for mode in ["same", "new"] {
        let script =
            "break done\nrun\n:expect \"nothing\") at\n:expect #1 main\n:key n\ncontinue\n:assert /exit_code = 0";
        debug(&format!("set follow-exec-mode {mode}\n{script}"), &["exec"]);
    }
}

fn is_killed_while_it_runs() {
    let mut terminal =
        gdb().args(["-ex", "break spin", "-ex", "run"]).arg(compile(MISBEHAVING)).arg("spin").terminal(120, 40);
    terminal.wait_for("#0 spin").send("idelete\rcontinue\r").wait_for("● running");
    signal_process(&terminal.scratch, "/misbehaving", Signal::KILL);
    terminal.wait_for_match("○ .*SIGKILL").send("tbreak spin\rrun\r").wait_for("#0 spin");
}

fn is_killed_while_it_is_stopped() {
    for key in ["n", "c", "r"] {
        let mut terminal = gdb().args(["-ex", "break done", "-ex", "run"]).arg(compile(MISBEHAVING)).terminal(120, 40);
        terminal.wait_for("#1 main").keys("n").wait_for("■ stopped");
        signal_process(&terminal.scratch, "/misbehaving", Signal::KILL);
        terminal.keys(key);
        if key != "r" {
            terminal.wait_for("was killed from outside").wait_for("○ killed").keys("r");
        }
        terminal.wait_for("■ breakpoint 1").wait_for("#1 main");
    }
}
