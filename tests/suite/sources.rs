//! The source that is shown belongs to the code that runs, after an edit and a rebuild too.

use crate::debuggers::{debugger, gdb, on_each_debugger};
use crate::screens::{marked_row, screens};
use crate::support::*;

const OLD: &str = "int main(void) {\n  return *(volatile int*)0; // old\n}\n";
const NEW: &str = "int main(void) {\n  int at = 0;\n  return ((volatile int*)0)[at]; // new\n}\n";

pub fn tests() -> Vec<Trial> {
    on_each_debugger![=>
        a_rebuild_shows_the_new_source_and_replay_keeps_both, an_edit_shows_at_once_and_replay_keeps_the_old_text,
        a_librarys_source_is_held_against_the_library,
    ]
}

fn shell(scratch: &Scratch, commands: &str) {
    Run::new("sh").within(scratch).args(["-ec", commands]).run().assert_code(0);
}

/// The files are dated back, so that an edit is newer on any file system.
fn built_program() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("app.c", OLD);
    scratch.write("new.c", NEW);
    shell(&scratch, "cc -g app.c -o app; touch -d '-1 minute' app.c; touch -d '-30 seconds' app");
    scratch
}

fn replayed(scratch: &Scratch, script: &str) -> Vec<String> {
    screens(wavebreak().within(scratch).args(["replay", "run.wbr"]).script(script).run().assert_code(0))
}

fn a_rebuild_shows_the_new_source_and_replay_keeps_both() {
    let scratch = built_program();
    let script = "run\n:screen\nshell cp new.c app.c && cc -g app.c -o app\nrun\n:screen";
    let outcome = gdb().within(&scratch).script(script).args(["--record", "run.wbr", "./app"]).run();
    let live = screens(outcome.assert_code(0).assert_stderr("[at]; // new"));
    for shown in [live, replayed(&scratch, ":seek 1\n:screen\n:seek end\n:screen")] {
        assert!(marked_row(&shown[0], "app.c", '▶').contains("return *("), "{}", shown[0]);
        assert!(marked_row(&shown[1], "app.c", '▶').contains("return (("), "{}", shown[1]);
        assert!(!shown[1].contains("newer than"), "{}", shown[1]);
    }
}

fn an_edit_shows_at_once_and_replay_keeps_the_old_text() {
    let scratch = built_program();
    let editor = scratch.stand_in("editor", "cp new.c app.c");
    let run = gdb().within(&scratch).env("VISUAL", editor).args(["--record", "run.wbr", "./app"]);
    let mut terminal = run.terminal(200, 40);
    terminal.wait_for("// old").keys("r").wait_for("SIGSEGV").send(":edit\r");
    terminal
        .wait_for("// new")
        .wait_for("newer than the program")
        .keys("q")
        .wait_for("quit?")
        .keys("y")
        .wait_for_exit();
    assert!(marked_row(&replayed(&scratch, ":seek end\n:screen")[0], "app.c", '▶').contains("return *("));
}

fn a_librarys_source_is_held_against_the_library() {
    let scratch = Scratch::new();
    scratch.write("app.c", "int crash(void);\nint main(void) { return crash(); }\n");
    scratch.write("crash.c", "int crash(void) { return *(volatile int*)0; }\n");
    let build = r#"cc -g -shared -fPIC crash.c -o libcrash.so; cc app.c -o app "$PWD/libcrash.so""#;
    shell(&scratch, &format!("{build}; touch -d '-1 hour' app"));
    let triage = || wavebreak().within(&scratch).args(["triage", "--gdb", debugger(), "./app"]).run();
    triage().assert_stdout("crash.c:1").assert_lacks("newer than");
    shell(&scratch, "touch -d '-1 minute' libcrash.so");
    triage().assert_stdout("newer than");
}
