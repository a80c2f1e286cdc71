//! The value of a secret environment variable reaches no recording, report, cast or saved history.

use std::path::Path;

use bstr::ByteSlice;

use crate::debuggers::{debugger, gdb, on_each_debugger};
use crate::support::*;

const PROGRAM: &str = "tests/programs/secret.c";
/// Each run of letters is long enough to be looked for by itself, however the characters between them are escaped.
const TOKEN: &str = "ghp_qWzXvKjRm\"tYbNcHdLs\\gFpZwQuEo'éaVxMnBkTi";
const PARTS: [&str; 4] = ["WzXvKjRm", "tYbNcHdL", "gFpZwQuE", "aVxMnBkT"];

const LOOK_EVERYWHERE: &str = "\
:pane values\n:search copy\n:key enter\n:screen\n:memory copy as x8 64\n:screen\n:capture\n\
print token\nprint middle\nprint/x copy\nprint/d bytes\nx/48xb token\nx/6xg token\nx/48c token\n\
set print elements 14\nprint token\nshow environment\ninfo all-registers\n:pane log\n:screen\n:report report.json";

pub fn tests() -> Vec<Trial> {
    on_each_debugger![=>
        triage_keeps_none, a_session_keeps_none_however_it_was_set, an_attached_process_has_its_own,
        the_saved_history_has_none,
    ]
}

/// Looks for text, memory as MI gives it, lists of numbers, and 64-bit words.
#[track_caller]
fn assert_no_secret(name: &str, text: &[u8]) {
    let between = r#"(?: '.')?(?:[, ]|\\t|\\n|"\n[0-9 <]*~")+"#;
    for part in PARTS {
        let each = |spell: fn(u8) -> String, between| itertools::join(part.bytes().map(spell), between);
        let spellings = [
            part.to_owned(),
            each(|byte| format!("{byte:02x}"), ""),
            each(|byte| format!("{byte:#x}"), between),
            each(|byte| byte.to_string(), between),
            itertools::join(part.bytes().rev().take(5).map(|byte| format!("{byte:02x}")), ""),
        ];
        let found = regex::bytes::Regex::new(&spellings.join("|")).unwrap().find(text);
        let around = found.map(|found| text[found.start().saturating_sub(200)..found.end()].as_bstr());
        assert_eq!(around, None, "{name} has {part}");
    }
}

#[track_caller]
fn assert_recording_is_masked(path: &Path) {
    let text = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
    assert_no_secret("the recording", &text);
    assert!(text.contains_str("********"), "the recording never had the secret");
}

fn triage_keeps_none() {
    let run = wavebreak().args(["triage", "--gdb", debugger(), "--json", "--record", "run.wbr"]);
    let outcome = run.env("API_TOKEN", TOKEN).arg(compile(PROGRAM)).arg(format!("--token={TOKEN}")).run();
    // The program has the real value, and its own output is passed on untouched.
    outcome.assert_code(1).assert_stderr(&format!("logging in with {TOKEN}"));
    assert_no_secret("the report", outcome.stdout.as_bytes());
    assert_recording_is_masked(&outcome.scratch.path("run.wbr"));
    let replay = wavebreak().within(&outcome.scratch).args(["replay", "run.wbr"]);
    replay.script(":pane values\n:expect ********\n:assert /crash/cause = null-pointer").run().assert_code(0);
}

fn a_session_keeps_none_however_it_was_set() {
    let (option, typed) = (format!("--env=API_TOKEN={TOKEN}"), format!("set env API_TOKEN {TOKEN}\n"));
    for (option, first_line) in [(&*option, ""), ("--nx", &*typed)] {
        let run = gdb().script(&format!("{first_line}run\n{LOOK_EVERYWHERE}"));
        let outcome = run.args([option, "--record", "run.wbr", "--cast", "run.cast"]).arg(compile(PROGRAM)).run();
        outcome.assert_code(0);
        assert_recording_is_masked(&outcome.scratch.path("run.wbr"));
        for file in ["run.cast", "report.json"] {
            assert_no_secret(file, outcome.scratch.read(file).as_bytes());
        }
        assert_no_secret("the output", (outcome.stdout + &outcome.stderr).as_bytes());
    }
}

fn an_attached_process_has_its_own() {
    let mut program = Run::new(compile(PROGRAM)).env("API_TOKEN", TOKEN).arg("wait").spawn();
    program.wait_for("logging in");
    let run = gdb().script("frame function log_in\ninfo locals").args(["--record", "run.wbr", "-p"]);
    let outcome = run.arg(program.pid().to_string()).run();
    assert_recording_is_masked(&outcome.assert_code(0).scratch.path("run.wbr"));
}

fn the_saved_history_has_none() {
    let (scratch, program) = (Scratch::new(), compile(PROGRAM));
    let mut terminal = gdb().within(&scratch).arg("--no-record").arg(&program).terminal(120, 40);
    terminal.wait_for("r run").send(format!("iset env API_TOKEN={TOKEN}\rprint 6 * 7\r")).wait_for("= 42");
    terminal.send("quit\r").wait_for_exit();
    let saved = scratch.read(format!("home/.local/state/wavebreak/programs{}/remembered.json", program.display()));
    assert!(saved.contains("print 6 * 7") && !saved.contains("API_TOKEN"), "{saved}");
}
