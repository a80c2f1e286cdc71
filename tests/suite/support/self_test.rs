//! Shows that the support's own checks can fail, since every other test trusts them.

use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::needs::reason_to_ignore;
use super::{Need, Run, Scratch, Signal, Terminal, Trial, compile, line_of, trials, wait_until};

pub fn tests() -> Vec<Trial> {
    trials![
        => a_missing_ring_is_ignored_unless_required,
            a_script_goes_before_the_program_and_after_a_subcommand,
            reports_are_found_among_other_output,
            a_run_past_its_deadline_fails_with_its_output,
            an_orphan_is_found_and_ends_with_its_folder,
            a_terminal_carries_keys_sizes_and_signals,
            a_terminal_left_raw_is_noticed;
        Need::Host => a_program_is_compiled_again_only_when_it_changes,
    ]
}

fn shell(script: &str) -> Run {
    Run::new("sh").args(["-c", script])
}

fn a_missing_ring_is_ignored_unless_required() {
    let needs = [Need::Program("sh"), Need::Data("WAVEBREAK_NO_DATA"), Need::Program("no-tool")];
    assert_eq!(reason_to_ignore(&needs[..1], "sh").unwrap(), None);
    let reason = reason_to_ignore(&needs, "sh,gpu").unwrap();
    assert_eq!(reason.as_deref(), Some("WAVEBREAK_NO_DATA is not set"));
    let failure = reason_to_ignore(&needs, "host, no-tool").unwrap_err();
    assert!(failure.message().unwrap().ends_with("no-tool is not on PATH"));
}

fn a_script_goes_before_the_program_and_after_a_subcommand() {
    let scratch = Scratch::new();
    let echo = scratch.stand_in("echo", r#"echo "$*"; cat test.script"#);
    let run = |first| Run::new(&echo).within(&scratch).arg(first).script("next").run().stdout;
    assert_eq!(run("./app"), "--headless --script test.script ./app\nnext");
    assert_eq!(run("demo"), "demo --headless --script test.script\nnext");
}

fn reports_are_found_among_other_output() {
    let cat = |text: &str| Run::new("cat").stdin(text).run();
    let outcome = cat("$1 = {}\n{x = 1}\n{\n  \"a\": {}\n}\nscreen\n{\"b\": 2}\n");
    assert_eq!(outcome.reports(), [json!({"a": {}}), json!({"b": 2})]);
    assert_eq!(cat("{\"b\": 2}\n").json()["b"], 2);
}

fn a_run_past_its_deadline_fails_with_its_output() {
    let mut run = shell("echo $((6 * 7)); exec sleep 600").deadline(Duration::ZERO).spawn();
    wait_until("the shell is replaced", || {
        run.scratch.processes().iter().any(|process| process.command.starts_with("sleep"))
    });
    assert!(run.is_running());
    let scratch = run.scratch.clone();
    let message = run.wait_or_kill().err().expect("the run is still asleep");
    assert!(message.contains("killed after") && message.contains("stdout\n42"), "{message}");
    scratch.assert_no_leftovers();
}

fn an_orphan_is_found_and_ends_with_its_folder() {
    let outcome = shell("sleep 600 & echo $!").run();
    let pid = outcome.stdout.trim().to_owned();
    wait_until("the orphan is listed", || {
        outcome.scratch.processes().iter().any(|process| process.pid.to_string() == pid)
    });
    assert!(Scratch::new().processes().is_empty());
    drop(outcome);
    wait_until("the orphan ends", || std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty());
}

fn a_terminal_carries_keys_sizes_and_signals() {
    let script = r#"stty size; read -r line; stty size; echo "got $line"; exec sleep 600"#;
    let mut terminal: Terminal = shell(script).terminal(80, 24);
    terminal.wait_for("24 80").resize(100, 30).send("hi").keys("space x backspace y enter");
    terminal.wait_for_match(r"30 100\ngot hi y");
    assert_eq!(terminal.rows().len(), 30);
    assert!(terminal.received().starts_with(b"24 80\r\n"));
    let status = terminal.signal(Signal::TERM).wait_for_exit();
    assert_eq!(status.signal(), Some(Signal::TERM.as_raw()));
    terminal.assert_restored();
    terminal.scratch.assert_no_leftovers();
}

fn a_terminal_left_raw_is_noticed() {
    // The reply to the query for the cursor's position takes six bytes.
    let script = r"stty raw -echo; printf '\033[6n'; head -c 6 | tr '\033' E";
    let mut terminal = shell(script).terminal(80, 24);
    assert!(terminal.wait_for_exit().success());
    assert_eq!(terminal.rows()[0], "E[1;1R");
    assert_ne!(terminal.termios(), terminal.termios_before);
}

fn a_program_is_compiled_again_only_when_it_changes() {
    let scratch = Scratch::new();
    let source = scratch.write("code.c", "#include \"code.h\"\nint main() { return CODE; }\n");
    assert_eq!(line_of(&source, "main"), 2);
    for code in [3, 4] {
        scratch.write("code.h", format!("#define CODE {code}\n"));
        let build = || compile(&source);
        let (first, second) = thread::scope(|scope| {
            let other = scope.spawn(build);
            (build(), other.join().unwrap())
        });
        assert_eq!(first, second);
        Run::new(&first).run().assert_code(code);
        std::fs::remove_dir_all(first.parent().unwrap()).unwrap();
    }
}
