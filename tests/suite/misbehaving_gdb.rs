//! A GDB that fails to start, dies, falls silent or is talked out of MI by its init files and commands.

use std::net::TcpListener;

use crate::debuggers::{debugger, gdb, on_each_debugger, signal_process};
use crate::screens::{current_line, screens};
use crate::support::*;

const HOST: &str = "tests/programs/host.c";
const MISBEHAVING: &str = "tests/programs/misbehaving.c";
/// Ends a script: the session still works, and knows the truth.
const STILL_WORKS: &str = "delete\nbreak multiply\nrun\n:key n\n:assert /outcome = stopped\n:expect #2 volume\n:screen";

pub fn tests() -> Vec<Trial> {
    let live = on_each_debugger![=>
        a_wrapper_may_print_first,
        dies_in_the_middle_of_a_record,
        answers_twice,
        goes_silent_and_comes_back,
        a_silent_one_can_be_left,
        an_init_file_may_set_and_print_anything,
        an_init_file_runs_the_program,
        an_init_file_attaches,
        nothing_nested_reads_mi_or_forges_records,
        runs_twice_and_quits,
        a_foreground_run_can_be_interrupted,
        a_debuginfod_server_never_answers,
    ];
    live.into_iter().chain(trials![=> passes_on_a_loader_error, names_a_program_that_is_no_gdb]).collect()
}

/// `body` is a shell script in which `GDB` stands for the debugger with its arguments.
fn wrapped(body: &str) -> Run {
    let scratch = Scratch::new();
    scratch.stand_in("wrapper", &body.replace("GDB", &format!(r#"{} "$@""#, debugger())));
    wavebreak().within(&scratch).args(["--gdb", "./wrapper"])
}

fn with_init_file(text: &str) -> (Run, Scratch) {
    let scratch = Scratch::new();
    scratch.write("home/.gdbinit", text);
    (gdb().within(&scratch), scratch)
}

#[track_caller]
fn assert_still_works(run: Run, script: &str) -> Outcome {
    let outcome = run.script(&format!("{script}\n{STILL_WORKS}")).arg(compile(HOST)).run();
    let screen = screens(outcome.assert_code(0)).pop().unwrap();
    assert_eq!(current_line(&screen, "host.c"), mark(HOST, "multiply") + 1);
    outcome
}

fn passes_on_a_loader_error() {
    let error = "rocgdb: error while loading shared libraries: libpython3.10.so.1.0";
    let outcome = wrapped(&format!("echo '{error}' >&2; exit 127")).args(["--headless", "/bin/sh"]).run();
    outcome.assert_code(2).assert_stderr(&format!("`./wrapper` ended (exit status: 127): {error}"));
}

fn names_a_program_that_is_no_gdb() {
    wrapped("echo 'usage: other'")
        .args(["--headless", "/bin/sh"])
        .run()
        .assert_code(2)
        .assert_stderr("`./wrapper` ended");
}

fn a_wrapper_may_print_first() {
    let run = wrapped(r"printf '\033[1mLoading rocm/7.0\033[0m\n==== 2^10 ====\nno newline'; GDB");
    assert_still_works(run, ":expect Loading rocm/7.0").assert_no_leftovers();
}

fn dies_in_the_middle_of_a_record() {
    let cut = r#"GDB | { sed -u '/end-stepping-range/Q'; printf '*stopped,reason="end-st'; kill -KILL 0; }"#;
    let script = "break multiply if left == 2\nrun\n:key n\n:expect `./wrapper` ended\n:expect last state\n\
                  :key r\n:wait ■ breakpoint 1\n:pane breakpoints\n:expect left == 2";
    wrapped(cut).script(script).arg(compile(HOST)).run().assert_code(0).assert_no_leftovers();
}

fn answers_twice() {
    assert_still_works(wrapped(r"GDB | sed -u '/^[0-9]*\^/p'"), "print 6 * 7\n:expect $1 = 42");
}

fn at_a_stop(run: Run) -> Terminal {
    let mut terminal = run.args(["-ex", "break multiply", "-ex", "run"]).arg(compile(HOST)).terminal(120, 40);
    terminal.wait_for("#2 volume");
    terminal
}

fn goes_silent_and_comes_back() {
    let mut terminal = at_a_stop(gdb());
    signal_process(&terminal.scratch, "gdb", Signal::STOP);
    terminal.keys("n").wait_for(" 1 s, ctrl-c cancels").keys("?").wait_for("Step to the next line").keys("?");
    signal_process(&terminal.scratch, "gdb", Signal::CONT);
    terminal.wait_for_match(&format!(r"▶ *{} ", mark(HOST, "multiply") + 1));
}

fn a_silent_one_can_be_left() {
    let mut terminal = at_a_stop(gdb());
    signal_process(&terminal.scratch, "gdb", Signal::STOP);
    terminal.keys("n").wait_for("ctrl-c cancels").keys("ctrl-c").wait_for("GDB does not answer");
    assert!(terminal.keys("q y").wait_for_exit().success());
    terminal.scratch.assert_no_leftovers();
}

fn an_init_file_may_set_and_print_anything() {
    let init = "set prompt \\001\\033[1;31m\\002gdb> \\001\\033[0m\\002\nset height 2\nset width 20\nset pagination on\n\
                set confirm on\nset verbose on\nset print pretty on\nset output-radix 16\nset trace-commands on\n\
                set startup-with-shell off\nset non-stop on\nset logging redirect on\nset logging enabled on\n\
                define hook-stop\n  echo \\033[2J*running,thread-id=\"all\"\\nfrom the hook\\n\n\
                  shell echo '=thread-group-exited,id=\"i1\"'; head -n 1\nend\nnonsense\n";
    let script = "run show 'a b'\n:pane program\n:zoom\n:wait arg 0: [a b]\n:zoom\n:pane source";
    let outcome = assert_still_works(with_init_file(init).0, script);
    outcome.assert_stderr("from the hook").assert_stdout("all-stop").assert_stdout("GNU gdb");
}

fn an_init_file_runs_the_program() {
    for rest in ["run", "break main\nrun", "run echo", "run wait"] {
        let (run, scratch) = with_init_file(&format!("file {}\n{rest}\n", compile(HOST).display()));
        let outcome = assert_still_works(run, "");
        let was_left_running = rest.contains("main") || rest.contains("wait");
        assert!(!was_left_running || outcome.stderr.contains("An init file started a program"), "{outcome}");
        scratch.assert_no_leftovers();
    }
}

fn an_init_file_attaches() {
    let mut program = Run::new(compile(HOST)).arg("wait").spawn();
    program.wait_for("waiting as pid");
    let run = with_init_file(&format!("attach {}\n", program.pid())).0;
    assert_still_works(run, "").assert_stderr("An init file attached to a process");
    assert!(program.is_running());
}

fn nothing_nested_reads_mi_or_forges_records() {
    let scratch = Scratch::new();
    let forge = r#"cat; echo '=thread-group-exited,id="i1"'"#;
    scratch.write(
        "nested.gdb",
        format!("shell {forge}\n!{forge}; exit 3\nprint $_shell_exitcode * 100\npython input()\n"),
    );
    let script = format!(
        "break multiply\nrun\npipe print 6 * 7 | tr 4 X; {forge}\n:expect  = X2\n| -d ! print 1 | 8 ! tr 9 Y\n:expect  = Y\n\
         define nested\n  shell {forge}\n  make -f - || true\nend\nnested\n\
         if 1\n  shell sleep 600 & echo $! >pid\n  shell kill $(cat pid)\nend\n\
         :key i\n:type source nested.gdb\n:key enter\n:expect  = 300\n:expect EOF\n:type python input()\n:key enter\n\
         :type pi\n:key enter\n:expect would take over\n:key esc\n:assert /outcome = stopped\n:expect #2 volume"
    );
    assert_still_works(gdb().within(&scratch).args(["--size", "120x70"]), &script).assert_lacks("~\"");
}

fn runs_twice_and_quits() {
    let script = "break multiply\nrun\nrun\n:expect #0 multiply\ndelete\nrun wait &\n:pane program\n:wait waiting as pid\n\
                  run exit 4\n:assert /exit_code = 4\nrun wait &\nquit\n:expect never reached";
    gdb().script(script).arg(compile(HOST)).run().assert_code(0).assert_no_leftovers();
}

fn a_foreground_run_can_be_interrupted() {
    let mut terminal = gdb().arg(compile(MISBEHAVING)).terminal(120, 40);
    terminal.wait_for("r run").send("idefine go\rrun spin\rend\rgo\r").wait_for("● running");
    terminal.keys("ctrl-c").wait_for("■ interrupted").send("shell echo slow$((1 + 1)); sleep 600\r").wait_for("slow2");
    terminal.keys("ctrl-c").wait_for("Quit").send("quit\r").wait_for_exit();
    terminal.scratch.assert_no_leftovers();
}

fn a_debuginfod_server_never_answers() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let run = with_init_file("set debuginfod enabled on\n").0;
    let run = run.env("DEBUGINFOD_URLS", format!("http://{}", server.local_addr().unwrap())).env("no_proxy", "*");
    assert_still_works(run, "");
    assert!(server.accept().is_err(), "the server was asked");
}
