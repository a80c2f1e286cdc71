//! The files that wavebreak writes: nothing else is destroyed, no old pass stays, and a full disk loses no verdict.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

const UNATTENDED: &str = "tests/programs/unattended.c";
const HOST: &str = "tests/programs/host.c";
const HISTORY: &str = "home/.local/state/wavebreak/recordings";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Host => a_forgotten_file_name_destroys_nothing, another_programs_findings_are_kept,
            streams_take_output, a_failed_start_leaves_no_pass, a_mistyped_option_leaves_no_pass,
            a_dead_debugger_leaves_an_error,
            a_killed_triage_leaves_a_failing_junit_file, a_program_killed_by_a_command_is_no_pass,
            every_recording_is_private, clean_runs_leave_the_history_alone, saved_breakpoints_survive_other_sessions,
            an_ignored_signal_stays_ignored, a_full_disk_loses_no_verdict, a_size_limit_leaves_the_terminal_usable,
            no_terminal_and_nothing_to_do_is_an_error;
        => a_recording_is_never_written_over, earlier_outputs_are_replaced, an_mi_log_may_have_any_line_endings;
    ]
}

fn triage(scratch: &Scratch, options: &str, mode: &str) -> Run {
    let run = wavebreak().within(scratch).args(["triage", "--gdb", "gdb"]).args(options.split_whitespace());
    run.arg(compile(UNATTENDED)).arg(mode)
}

fn stress(scratch: &Scratch, options: &str) -> Run {
    let run = wavebreak().within(scratch).args(["stress", "--gdb", "gdb", "-n", "1", "--kernel", "multiply"]);
    run.args(options.split_whitespace())
}

/// wavebreak, from a shell that first runs `setup`.
fn after(setup: &str) -> Run {
    Run::new("sh").args(["-c", &format!(r#"{setup}; exec "$@""#), "sh", env!("CARGO_BIN_EXE_wavebreak")])
}

fn replay(scratch: &Scratch, script: &str) -> Run {
    wavebreak().within(scratch).arg("replay").arg(project_file("samples/recordings/fault.wbr")).script(script)
}

fn a_forgotten_file_name_destroys_nothing() {
    let scratch = Scratch::new();
    scratch.write("app", "\x7fELF my program");
    for subcommand in ["triage", "stress"] {
        let outcome = wavebreak().within(&scratch).args([subcommand, "--junit", "./app", "in.dat"]).run();
        outcome.assert_code(2).assert_stderr("cannot write ./app: it exists, and is not a JUnit report");
        assert_eq!(scratch.read("app"), "\x7fELF my program");
    }
    scratch.write("d/stress.txt", "my notes");
    stress(&scratch, "--out d").arg(compile(HOST)).run().assert_code(2).assert_stderr("d/stress.txt");
    assert_eq!(scratch.read("d/stress.txt"), "my notes");

    scratch.write("data.csv", "name,size\n");
    let save = wavebreak().within(&scratch).script("break main\nrun\n:memory &argc as 1\n:save-memory data.csv");
    save.args(["--gdb", "gdb"]).arg(compile(UNATTENDED)).run().assert_code(1).assert_stderr("is not a CSV file of");
    assert_eq!(scratch.read("data.csv"), "name,size\n");
}

fn a_recording_is_never_written_over() {
    let scratch = Scratch::new();
    let recording = std::fs::read(project_file("samples/recordings/fault.wbr")).unwrap();
    for name in ["my.wbr", "my.txt", "my.svg", "my.png"] {
        let path = scratch.write(name, &recording);
        replay(&scratch, "").args(["--cast", name]).run().assert_code(2).assert_stderr(name);
        replay(&scratch, &format!(":report {name}")).run().assert_code(1).assert_stderr("it exists");
        replay(&scratch, &format!(":screenshot {name}")).run().assert_code(1).assert_stderr(name);
        assert!(std::fs::read(path).unwrap() == recording, "{name} was changed");
    }
}

fn earlier_outputs_are_replaced() {
    let scratch = Scratch::new();
    let script = ":report a.json\n:screenshot a.txt\n:screenshot a.svg\n:screenshot a.png\n:key ?\n:screenshot a.txt";
    for (config, cast) in [("", "a.cast"), ("ascii = true", "a.cast"), ("", "film.png"), ("", "film.png")] {
        let run = replay(&scratch, script).arg("--config").arg(scratch.write("config.toml", config));
        run.args(["--cast", cast, "--size", "80x24"]).run().assert_code(0);
    }
    for _ in 0..2 {
        let run = wavebreak().within(&scratch).args(["demo", "stress"]);
        run.script(":report a.json\n:screenshot a.txt").run().assert_code(0);
    }
    assert!(scratch.read("a.json").contains("\"verdict\""));
}

fn another_programs_findings_are_kept() {
    let scratch = Scratch::new();
    for _ in 0..2 {
        triage(&scratch, "--out d --junit j.xml", "crash").run().assert_code(1);
    }
    stress(&scratch, "--out d --junit s.xml").arg(compile(HOST)).args(["exit", "3"]).run().assert_code(1);
    let files = ["j.xml", "d/rank-0.json", "d/rank-0.txt", "d/rank-0.wbr", "s.xml", "d/stress.json", "d/stress.wbr"];
    let before = files.map(|file| scratch.read(file));
    for options in ["triage --out d", "triage --junit j.xml", "stress --out d", "stress --junit s.xml"] {
        let other = wavebreak().within(&scratch).args(options.split(' ')).arg("/bin/true").run();
        other.assert_code(2).assert_stderr("findings about another program");
    }
    assert_eq!(files.map(|file| scratch.read(file)), before);

    triage(&scratch, "--out d --junit j.xml", "0").run().assert_code(0);
    let other = wavebreak().within(&scratch).args(["triage", "--gdb", "gdb", "--out", "d", "--junit", "j.xml"]);
    other.arg("/bin/true").run().assert_code(0);
}

fn streams_take_output() {
    let scratch = Scratch::new();
    let outcome = triage(&scratch, "--junit /dev/stdout", "copy").stdin("the program's own\n").run();
    assert!(outcome.assert_code(0).stdout.starts_with("the program's own\n<?xml"), "{outcome}");
    assert_eq!(outcome.stdout.matches("<testcase").count(), 1);
    assert_eq!(replay(&scratch, ":report /dev/stdout").run().assert_code(0).json()["outcome"], "fault");

    Run::new("mkfifo").within(&scratch).arg("pipe").run().assert_code(0);
    let reader = Run::new("cat").within(&scratch).arg("pipe").spawn();
    triage(&scratch, "--junit pipe", "crash").run().assert_code(1);
    reader.wait().assert_stdout(r#"type="signal""#);
}

fn a_failed_start_leaves_no_pass() {
    let scratch = Scratch::new();
    for mistake in ["./absent", "--config absent.toml /bin/true"] {
        triage(&scratch, "--out d --junit triage.xml", "0").run().assert_code(0);
        stress(&scratch, "--out d --junit stress.xml").arg(compile(HOST)).run().assert_code(0);
        for subcommand in ["triage", "stress"] {
            let junit = format!("{subcommand}.xml");
            let run = wavebreak().within(&scratch).args([subcommand, "--out", "d", "--junit", &junit]);
            run.args(mistake.split(' ')).run().assert_code(2);
            let xml = scratch.read(junit);
            assert!(xml.contains(r#"errors="1""#) && xml.contains("absent"), "{xml}");
        }
        assert!(!scratch.path("d/stress.json").exists() && !scratch.path("d/stress.txt").exists());
        wavebreak().within(&scratch).args(["merge", "d"]).run().assert_code(1).assert_stdout("could not be debugged");
    }
}

fn a_mistyped_option_leaves_no_pass() {
    let scratch = Scratch::new();
    let files = ["j.xml", "d/rank-0.json", "s.xml", "d/stress.json", "d/stress.txt"];
    let mistype = |option: &str, code| {
        triage(&scratch, &format!("{option} --out d --junit=j.xml"), "0").run().assert_code(code);
        stress(&scratch, &format!("{option} --out=d --junit s.xml")).arg(compile(HOST)).run().assert_code(code);
        files.map(|file| scratch.path(file).exists())
    };
    assert_eq!(mistype("", 0), [true; 5]);
    assert_eq!(mistype("--help", 0), [true; 5]);
    assert_eq!(mistype("--timeuot 5", 2), [false; 5]);
    triage(&scratch, "--out d --junit j.xml", "crash").run().assert_code(1);
    assert_eq!(mistype("--timeout soon", 2)[..2], [true; 2], "a finding was removed");
    triage(&scratch, "--junit absent/j.xml", "0")
        .run()
        .assert_code(2)
        .assert_stderr("j.xml: No such file or directory");
}

fn a_dead_debugger_leaves_an_error() {
    for signal in [Signal::KILL, Signal::TERM] {
        let scratch = Scratch::new();
        let mut run = triage(&scratch, "--out d --junit j.xml", "wait").spawn();
        run.wait_for("waiting");
        let gdb = scratch.processes().into_iter().find(|process| process.command.starts_with("gdb "));
        rustix::process::kill_process(gdb.unwrap().pid, signal).unwrap();
        run.wait().assert_code(2).assert_stderr("`gdb` ended");
        assert!(scratch.read("j.xml").contains("`gdb` ended"));
        let report: Value = serde_json::from_str(&scratch.read("d/rank-0.json")).unwrap();
        assert!(report["outcome"].is_null() && report["error"].is_string(), "{report:#}");
    }
}

fn a_killed_triage_leaves_a_failing_junit_file() {
    let scratch = Scratch::new();
    // Under Slurm GDB ignores SIGTERM, and must still end with us.
    let mut run = triage(&scratch, "--junit j.xml -ex run", "wait").env("SLURM_JOB_ID", "1").spawn();
    run.wait_for("waiting");
    run.signal(Signal::KILL);
    run.wait().assert_no_leftovers();
    assert!(scratch.read("j.xml").contains(r#"errors="1""#));
}

fn a_program_killed_by_a_command_is_no_pass() {
    triage(&Scratch::new(), "-ex run -ex kill", "crash").run().assert_code(1).assert_stderr("with no exit code");
}

fn every_recording_is_private() {
    let scratch = Scratch::new();
    triage(&scratch, "--out d", "crash").run().assert_code(1);
    triage(&scratch, "--record own.wbr", "crash").run().assert_code(1);
    stress(&scratch, "--out d").arg(compile(HOST)).run().assert_code(0);
    for path in ["d/rank-0.wbr", "d/stress.wbr", "own.wbr"].map(|name| scratch.path(name)) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{path:?}");
    }
}

fn clean_runs_leave_the_history_alone() {
    let scratch = Scratch::new();
    scratch.write("home/.config/wavebreak/config.toml", "recordings_kept = 2\n");
    let history = || -> Vec<PathBuf> {
        let files = scratch.path(HISTORY).read_dir().unwrap().map(|file| file.unwrap().path());
        itertools::sorted(files).collect()
    };
    let crash = || {
        triage(&scratch, "", "crash").run().assert_code(1).assert_stdout("Explore it");
    };
    crash();
    crash();
    let kept = history();
    let mut clean = [(); 2].map(|()| triage(&scratch, "", "wait").spawn());
    clean.iter_mut().for_each(|run| run.wait_for("waiting"));
    // The two that still run take no place from a new finding either.
    crash();
    for mut run in clean {
        run.signal(Signal::USR1);
        run.wait().assert_code(0);
    }
    assert_eq!((history().len(), &history()[0]), (2, &kept[1]));
}

fn saved_breakpoints_survive_other_sessions() {
    let (scratch, program) = (Scratch::new(), compile(HOST).canonicalize().unwrap());
    let open = |options: &[&str]| {
        wavebreak().within(&scratch).args(["--gdb", "gdb"]).args(options).arg(&program).terminal(120, 40)
    };
    let mut sessions = [open(&["-ex", "break main"]), open(&["-ex", "break multiply"])];
    for session in &mut sessions {
        session.wait_for("Breakpoint 1 at");
    }
    for session in &mut sessions {
        assert!(session.keys("q").wait_for_exit().success());
    }
    assert!(open(&["-ex", "print 6 * 7"]).wait_for("= 42").keys("q").wait_for_exit().success());
    open(&[]).wait_for("2 breakpoints");
}

fn an_ignored_signal_stays_ignored() {
    let mut run =
        after("trap '' HUP TERM").args(["triage", "--gdb", "gdb"]).arg(compile(UNATTENDED)).arg("wait").spawn();
    run.wait_for("waiting");
    for signal in [Signal::HUP, Signal::TERM, Signal::USR1] {
        run.signal(signal);
    }
    run.wait().assert_code(0).assert_stdout("released");
}

fn a_full_disk_loses_no_verdict() {
    let place = format!("unattended.c:{}", mark(UNATTENDED, "crash"));
    let scratch = Scratch::new();
    triage(&scratch, "--junit /dev/full", "crash").run().assert_code(1).assert_stdout(&place).assert_stderr("No space");
    triage(&scratch, "--junit /dev/full", "0").run().assert_code(2).assert_stderr("exited with code 0");

    // The limit is on files alone, so the output goes through a pipe.
    let limited = |arguments: &str| {
        let script = r#"{ ulimit -f 0; "$@" 2>&1; echo "exit code $?"; } | cat"#;
        let shell = Run::new("sh").within(&scratch).args(["-c", script, "sh", env!("CARGO_BIN_EXE_wavebreak")]);
        shell.args(arguments.split(' ')).args(["--gdb", "gdb", "--out", "d", "--junit", "j.xml"])
    };
    triage(&scratch, "--out d --junit j.xml", "0").run().assert_code(0);
    let crashed = limited("triage").arg(compile(UNATTENDED)).arg("crash").run();
    crashed.assert_stdout(&place).assert_stdout("exit code 1").assert_lacks("Explore it");
    assert!(!scratch.path("j.xml").exists() && !scratch.path("d/rank-0.json").exists(), "the earlier pass is left");
    let clean = limited("triage").arg(compile(UNATTENDED)).run();
    clean.assert_stdout("exited with code 0").assert_stdout("cannot write d/rank-0.json").assert_stdout("exit code 2");
    let stressed = limited("stress -n 1 --kernel multiply").arg(compile(HOST)).run();
    stressed.assert_stdout("1 inferior, ").assert_stdout("cannot write d/stress.json").assert_stdout("exit code 2");
}

fn a_size_limit_leaves_the_terminal_usable() {
    let run = after("ulimit -f 2").args(["--gdb", "gdb", "-ex", "run"]).arg(compile(UNATTENDED)).arg("crash");
    let mut terminal = run.terminal(120, 40);
    terminal.wait_for("SIGSEGV").signal(Signal::TERM);
    assert!(terminal.wait_for_exit().success());
    terminal.assert_restored();
}

fn no_terminal_and_nothing_to_do_is_an_error() {
    let run = |options: &[&str]| wavebreak().args(["--gdb", "gdb"]).args(options).arg(compile(HOST)).run();
    assert_eq!(run(&[]).assert_code(2).assert_stderr("not a terminal").assert_stderr("srun --pty").stdout, "");
    for options in [&["--headless"][..], &["-ex", "print 1"], &["--record", "new.wbr"]] {
        run(options).assert_code(0).assert_lacks("not a terminal");
    }
}

fn an_mi_log_may_have_any_line_endings() {
    let log = "=thread-group-started,id=\"i1\",pid=\"7\"\n=thread-created,id=\"1\",group-id=\"i1\"\n(gdb)\n\
               *stopped,reason=\"signal-received\",signal-name=\"SIGSEGV\",thread-id=\"1\",stopped-threads=\"all\"\n";
    for ending in ["\n", "\r\n", "\r"] {
        let scratch = Scratch::new();
        scratch.write("mi.log", log.replace('\n', ending));
        wavebreak()
            .within(&scratch)
            .args(["replay", "mi.log"])
            .script(":assert /signal = SIGSEGV")
            .run()
            .assert_code(0);
    }
}
