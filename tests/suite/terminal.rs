//! The terminal: its sizes and colours, lending it to a shell or an editor, and what is left after each way of ending.

use bstr::ByteSlice;
use regex::bytes::Regex;

use crate::debuggers::signal_process;
use crate::support::*;

const HOST: &str = "tests/programs/host.c";
const MISBEHAVING: &str = "tests/programs/misbehaving.c";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Host =>
            steps_at_any_size,
            keeps_to_the_colours_and_glyphs_on_offer,
            clicks_select_memory_in_each_view,
            a_closed_pipe_ends_quietly,
            every_ending_restores_the_terminal,
            nothing_outlives_sigkill,
            an_attached_process_outlives_sigkill,
            a_lost_terminal_ends_the_session;
        Need::Host, Need::Program("bash") => suspends_and_resumes, lends_the_terminal_to_an_editor;
        Need::Host, Need::Program("tmux") => works_in_tmux
    ]
}

fn at_multiply() -> Run {
    wavebreak().args(["--gdb", "gdb", "-ex", "break multiply", "-ex", "run"])
}

fn at_line(offset: u32) -> String {
    format!(r"▶ *{} ", mark(HOST, "multiply") + offset)
}

fn steps_at_any_size() {
    let mut terminal = at_multiply().arg(compile(HOST)).terminal(1, 1);
    wait_until("something is drawn", || terminal.screen().alternate_screen());
    terminal.resize(80, 24).wait_for_match(&at_line(0));
    for (offset, (columns, rows)) in (1..).zip([(1, 1), (300, 2)]) {
        let drawn = terminal.received().len();
        terminal.resize(columns, rows).keys("n");
        wait_until("it is drawn again", || terminal.received().len() > drawn);
        terminal.resize(2, 90).resize(19, 5).resize(100, 30).wait_for_match(&at_line(offset));
    }
    assert!(terminal.resize(1, 1).keys("q y").wait_for_exit().success());
    terminal.assert_restored();
}

fn keeps_to_the_colours_and_glyphs_on_offer() {
    let output = |run: Run| {
        let mut terminal = run.arg(compile(HOST)).terminal(120, 40);
        terminal.wait_for("#2 volume").keys("?").wait_for("Step to the next line");
        terminal.received()
    };
    let holds = |output: &[u8], pattern| Regex::new(pattern).unwrap().is_match(output);
    let (any_colour, rich_colour) = (r"\x1b\[([0-9]+;)*([349][0-8]|10[0-7])(;[0-9]+)*m", r";[34]8;[25];[0-9;]*m");
    assert!(holds(&output(at_multiply()), rich_colour));
    let sixteen = output(at_multiply().env("TERM", "linux"));
    assert!(holds(&sixteen, any_colour) && !holds(&sixteen, r"[\[;][34]8;[0-9;]*m"), "{}", sixteen.as_bstr());
    assert!(!holds(&output(at_multiply().env("NO_COLOR", "1")), any_colour));
    assert!(output(at_multiply().arg("--ascii")).is_ascii());
}

fn clicks_select_memory_in_each_view() {
    let mut terminal = at_multiply().arg(compile(HOST)).terminal(120, 40);
    terminal.wait_for("#2 volume").send(":memory $sp as u8 4x4\r");
    // Each click is on the last character of a match.
    for (place, selected) in
        [(r"\[2\]( +\d+){4}", "[2][3] ="), (r"\[1\] █", "[1][0] ="), (r"( [0-9a-f]{2}){16}  .{6}", "[5] =")]
    {
        let rows = terminal.wait_for_match(place).rows();
        let place = regex::Regex::new(place).unwrap();
        let column_in = |row: &String| Some(row[..place.find(row)?.end()].chars().count());
        let (y, x) = (1..).zip(&rows).find_map(|(y, row)| Some((y, column_in(row)?))).unwrap();
        terminal.send(format!("\x1b[<0;{x};{y}M\x1b[<0;{x};{y}m")).wait_for(selected).keys("enter");
    }
}

fn a_closed_pipe_ends_quietly() {
    let scratch = Scratch::new();
    scratch.write("long.script", format!("break multiply\nrun\n{}", ":screen\n".repeat(100)));
    let pipeline = r#"{ "$0" --gdb gdb --script long.script "$1"; echo "code $?" >&2; } | head -n 1"#;
    let run = Run::new("sh").within(&scratch).args(["-c", pipeline, env!("CARGO_BIN_EXE_wavebreak")]);
    let outcome = run.arg(compile(HOST)).run();
    outcome.assert_stdout(" wavebreak ").assert_stderr("code 0").assert_lacks("pipe").assert_no_leftovers();
}

fn every_ending_restores_the_terminal() {
    for signal in [None, Some(Signal::TERM), Some(Signal::HUP), Some(Signal::INT), Some(Signal::QUIT)] {
        let mut terminal = at_multiply().arg(compile(HOST)).terminal(80, 24);
        terminal.wait_for_match(&at_line(0));
        assert_ne!(terminal.termios(), terminal.termios_before);
        match signal {
            Some(signal) => terminal.signal(signal),
            None => terminal.keys("q y"),
        };
        terminal.wait_for_exit();
        terminal.assert_restored();
        terminal.scratch.assert_no_leftovers();
    }
}

/// A wrapper that does not `exec` takes the signal that was meant for GDB, and in a call GDB reads no input.
fn nothing_outlives_sigkill() {
    for (debugger, command) in itertools::iproduct!(["gdb", "./wrapper"], ["jump spin", "print spin()"]) {
        let scratch = Scratch::new();
        scratch.stand_in("wrapper", r#"gdb "$@"; exit"#);
        let run = wavebreak().within(&scratch).args(["--gdb", debugger, "-ex", "break done", "-ex", "run"]);
        let mut terminal = run.arg(compile(MISBEHAVING)).terminal(120, 40);
        terminal.wait_for("#1 main").send(format!("i{command}\r")).wait_for_match("● running|running a command 1 s");
        terminal.signal(Signal::KILL).wait_for_exit();
        scratch.assert_no_leftovers();
    }
}

fn an_attached_process_outlives_sigkill() {
    for keys in ["", "c"] {
        let mut program = Run::new(compile(HOST)).arg("wait").spawn();
        program.wait_for("waiting as pid");
        let run = wavebreak().args(["--gdb", "gdb", "-p", &program.pid().to_string(), "-ex", "break multiply"]);
        let mut terminal = run.terminal(120, 40);
        terminal.wait_for("Breakpoint 1 at").keys(keys).wait_for(if keys.is_empty() {
            "wait_for_ever"
        } else {
            "● running"
        });
        terminal.signal(Signal::KILL).wait_for_exit();
        terminal.scratch.assert_no_leftovers();
        let status = || std::fs::read_to_string(format!("/proc/{}/status", program.pid())).unwrap();
        wait_until("it sleeps, untraced", || status().contains("TracerPid:\t0") && status().contains("State:\tS"));
    }
}

fn a_lost_terminal_ends_the_session() {
    let scratch = Scratch::new();
    let mut terminal = in_a_shell(&scratch);
    signal_process(&scratch, "bash", Signal::KILL);
    terminal.wait_for_exit();
    drop(terminal);
    scratch.assert_no_leftovers();
}

/// wavebreak at a stop, as a job of an interactive shell. Its editor is `./editor`.
fn in_a_shell(scratch: &Scratch) -> Terminal {
    let shell = Run::new("bash").within(scratch).args(["--norc", "--noediting", "-i"]).env("PS1", "shell> ");
    let shell = shell.env("WAVEBREAK", env!("CARGO_BIN_EXE_wavebreak")).env("PROGRAM", compile(HOST));
    let mut terminal = shell.env("VISUAL", "").env("EDITOR", "./editor --wait").terminal(120, 40);
    // The inner shell stands for `cargo run` or a module's wrapper: the job is more than one process.
    let command = r#"sh -c '"$WAVEBREAK" --gdb gdb -ex "break multiply" -ex run "$PROGRAM"; exit'"#;
    terminal.wait_for("shell> ").send(format!("{command}\r")).wait_for_match(&at_line(0));
    terminal
}

fn suspends_and_resumes() {
    let mut terminal = in_a_shell(&Scratch::new());
    terminal.keys("ctrl-z").wait_for_match(r"Stopped(?s).*shell> ").assert_restored();
    terminal.resize(100, 30).send("fg\r").wait_for_match(&at_line(0)).keys("n").wait_for_match(&at_line(1));
    terminal.keys("q y").wait_for("shell> ").assert_restored();
}

fn lends_the_terminal_to_an_editor() {
    let scratch = Scratch::new();
    scratch.stand_in("editor", r#"echo "editing $*"; read -r line; echo "$line" >typed"#);
    let mut terminal = in_a_shell(&scratch);
    let opened = format!("editing --wait +{} ", mark(HOST, "multiply"));
    terminal.keys("e").wait_for(&opened).assert_restored();
    terminal.keys("ctrl-z").wait_for_match(r"Stopped(?s).*shell> ").send("fg\rall of it\r").wait_for_match(&at_line(0));
    assert_eq!(scratch.read("typed"), "all of it\n");

    scratch.stand_in("editor", "echo waiting for ever; exec sleep 600");
    terminal.keys("e").wait_for("waiting for ever").keys("ctrl-c").wait_for("ended with signal: 2");
    terminal.keys("n").wait_for_match(&at_line(1));
}

fn works_in_tmux() {
    let scratch = Scratch::new();
    let tmux = Run::new("tmux").within(&scratch).args(["-u", "-S", "socket", "-f", "/dev/null", "new-session"]);
    let run = tmux.args([env!("CARGO_BIN_EXE_wavebreak"), "--gdb", "gdb", "-ex", "break multiply", "-ex", "run"]);
    let mut terminal = run.arg(compile(HOST)).terminal(100, 30);
    terminal.wait_for_match(&at_line(0)).keys("F10").wait_for_match(&at_line(1));
    terminal.resize(160, 48).keys("v").wait_for("ISA · multiply").keys("q y").wait_for_exit();
    scratch.assert_no_leftovers();
}
