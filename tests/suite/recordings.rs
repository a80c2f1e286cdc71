//! Recording, replay, the live session's past, raw MI logs and scripts.

use std::os::unix::fs::PermissionsExt;

use crate::screens::{current_line, pane, screens};
use crate::support::*;

const HOST: &str = "tests/programs/host.c";
const FORMAT_1: &str = "tests/data/recordings/format-1.wbr";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu => replay_shows_what_the_live_session_did, a_quiet_stop_is_recorded_beyond_its_panes;
        Need::Host =>
            keeps_a_bounded_private_history,
            looks_back_and_returns_to_the_present,
            the_past_of_a_long_session_is_what_replay_shows,
            opens_after_sigkill,
            a_full_disk_does_not_end_the_session,
            a_failing_line_is_named_with_the_screen;
        Need::Data("WAVEBREAK_MI_CORPUS") => opens_the_mi_corpus;
        Need::Program("asciinema") => asciinema_plays_the_cast;
        =>
            opens_format_1,
            refuses_a_newer_format_by_name,
            never_overwrites_a_file,
            a_script_gives_the_same_bytes_every_time,
            a_recording_runs_no_gdb_command,
            plays_pauses_and_seeks_on_a_terminal,
            opens_a_raw_log_with_or_without_commands
    ]
}

fn replay(file: impl AsRef<std::ffi::OsStr>, script: &str) -> Run {
    wavebreak().env("PATH", "/nonexistent").script(script).arg("replay").arg(file)
}

fn replay_shows_what_the_live_session_did() {
    let scratch = Scratch::new();
    let source = scratch.write("stencil.hip", std::fs::read(project_file("samples/stencil.hip")).unwrap());
    let show = ":layout split\n:screen\n:report\n";
    let script = format!(
        "break smooth\nrun\n{show}next\n:goto (3,0,0)/1\n{show}next\n:lane 9\n{show}stepi\n{show}delete\ncontinue\n{show}"
    );
    let live = wavebreak()
        .within(&scratch)
        .script(&script)
        .args(["--record", "s.wbr", "--precise-memory"])
        .arg(compile(&source))
        .run();
    live.assert_code(0);
    std::fs::remove_file(source).unwrap();

    let order = [5, 1, 3, 2, 4];
    let replayed = replay("s.wbr", &order.map(|stop| format!(":seek {stop}\n{show}")).concat()).within(&scratch).run();
    replayed.assert_code(0);
    for (index, stop) in order.into_iter().enumerate() {
        assert_eq!(replayed.reports()[index], live.reports()[stop - 1], "the report at stop {stop}");
        for title in ["stencil.hip", "ISA", "Waves"] {
            assert_eq!(
                pane(&screens(&replayed)[index], title),
                pane(&screens(&live)[stop - 1], title),
                "{title} at stop {stop}"
            );
        }
    }
}

fn a_quiet_stop_is_recorded_beyond_its_panes() {
    let scratch = Scratch::new();
    let script = "break smooth\nrun\n:goto (0,0,0)/0\nnext\n:sleep 300ms\nnext\n:capture";
    wavebreak()
        .within(&scratch)
        .script(script)
        .args(["--record", "s.wbr"])
        .arg(compile("samples/stencil.hip"))
        .run()
        .assert_code(0);
    let script = ":seek 2\n:goto (0,0,0)/1\n:expect 64 of 64 active\n:goto (9,0,0)/1\n:expect lanes not in this recording\n\
                  :seek 3\n:goto (9,0,0)/1\n:expect 64 of 64 active";
    replay("s.wbr", script).within(&scratch).run().assert_code(0);
}

fn keeps_a_bounded_private_history() {
    let scratch = Scratch::new();
    scratch.write("config.toml", "recordings_kept = 2\n");
    for code in ["1", "2", "3"] {
        let run =
            wavebreak().within(&scratch).env("SECRET_TOKEN", "hunter2").env("XDG_STATE_HOME", scratch.path("state"));
        run.script("run")
            .args(["--gdb", "gdb", "--config", "config.toml"])
            .arg(compile(HOST))
            .args(["exit", code])
            .run()
            .assert_code(0);
    }
    let files: Vec<_> =
        scratch.path("state/wavebreak/recordings").read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 2);
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let text = String::from_utf8(zstd::decode_all(std::fs::File::open(file).unwrap()).unwrap()).unwrap();
        assert!(text.contains("volume 42") && !text.contains("hunter2"));
    }
    wavebreak()
        .within(&scratch)
        .env("XDG_STATE_HOME", scratch.path("state"))
        .script(":assert /exit_code = 3")
        .arg("replay")
        .run()
        .assert_code(0);
}

fn looks_back_and_returns_to_the_present() {
    let script = "break main\nrun\nnext\nnext\n:key <\n:screen\n:seek 1\n:screen\n:key c\n:expect this is an earlier stop\n:key }\nnext\n:screen\n:key < >\n:screen";
    let outcome = wavebreak().script(script).args(["--gdb", "gdb", "--no-record"]).arg(compile(HOST)).run();
    let seen: Vec<_> = screens(outcome.assert_code(0))
        .iter()
        .map(|screen| (screen.starts_with(" the past"), current_line(screen, "host.c") - mark(HOST, "main")))
        .collect();
    assert_eq!(seen, [(true, 1), (true, 0), (false, 3), (false, 3)]);
}

/// The dumps fill several frames of the file, with checkpoints between them.
fn the_past_of_a_long_session_is_what_replay_shows() {
    let steps = "stepi\nx/4000xb $sp-4000\n".repeat(24);
    let seeks = [24, 23, 3, 17, 16, 1, 12].map(|stop| format!(":seek {stop}\n:state\n")).concat();
    let live = wavebreak().script(&format!("break main\nrun\n{steps}{seeks}"));
    let live = live.args(["--gdb", "gdb", "--record", "long.wbr"]).arg(compile(HOST)).run();
    let text = zstd::decode_all(&std::fs::read(live.assert_code(0).scratch.path("long.wbr")).unwrap()[..]).unwrap();
    assert!(text.len() > 1 << 20, "{}", text.len());
    let replayed = replay("long.wbr", &seeks).within(&live.scratch).run();
    assert_eq!(live.stdout, replayed.assert_code(0).stdout);
    assert_eq!(live.stdout.lines().collect::<std::collections::BTreeSet<_>>().len(), 7, "{}", live.stdout);
}

fn opens_after_sigkill() {
    let scratch = Scratch::new();
    let options = ["--gdb", "gdb", "--record", "s.wbr", "-ex", "break multiply", "-ex", "run"];
    let mut terminal = wavebreak().within(&scratch).args(options).arg(compile(HOST)).terminal(120, 40);
    terminal.wait_for("#2 volume");
    let reopen = || replay("s.wbr", ":expect #2 volume\n:expect int product").within(&scratch).run();
    wait_until("the stop to reach the file", || reopen().status.success());
    terminal.signal(Signal::KILL).wait_for_exit();
    reopen().assert_code(0).assert_stderr("cut off").assert_no_leftovers();
}

fn a_full_disk_does_not_end_the_session() {
    let scratch = Scratch::new();
    scratch
        .write("test.script", "break multiply\nrun\n:wait its recording has stopped\ncontinue\n:assert /exit_code = 0");
    let limited =
        r#"(trap "" XFSZ; ulimit -f 2; exec "$0" --gdb gdb --script test.script --record s.wbr "$1") 2>&1 | cat"#;
    let outcome = Run::new("sh").within(&scratch).args(["-c", limited, env!("CARGO_BIN_EXE_wavebreak")]);
    outcome
        .arg(compile(HOST))
        .run()
        .assert_stdout("exited normally")
        .assert_stdout("s.wbr is incomplete: File too large")
        .assert_lacks("test.script:");
}

fn a_failing_line_is_named_with_the_screen() {
    for (script, message) in [
        (
            "run\n\n:expect no such text\nprint 1",
            "test.script:3: :expect no such text: expected the screen to hold `no such text`",
        ),
        ("# one\nprint nothing_here", "test.script:2: print nothing_here: No symbol \"nothing_here\""),
        ("run\n:assert /exit_code = 1", "expected /exit_code to be 1, but it is 0"),
        (":timeout 100ms\n:wait never shown", "test.script:2: :wait never shown: still waiting after 100ms"),
        (":sceen", "there is no action `:sceen`; did you mean `:screen`?"),
    ] {
        let outcome = wavebreak().script(script).args(["--gdb", "gdb"]).arg(compile(HOST)).run();
        outcome
            .assert_code(1)
            .assert_stderr(message)
            .assert_stderr("╭ Waves")
            .assert_lacks("$1 = 1")
            .assert_no_leftovers();
    }
}

fn opens_the_mi_corpus() {
    let files = data("WAVEBREAK_MI_CORPUS").read_dir().unwrap().map(|file| file.unwrap().path());
    let logs: Vec<_> = files.filter(|path| path.extension().is_some_and(|extension| extension == "mi")).collect();
    assert!(logs.len() >= 16);
    let counter = regex::Regex::new(r"stop +\d+ of (\d+)").unwrap();
    for log in logs {
        let text = String::from_utf8_lossy(&std::fs::read(&log).unwrap()).into_owned();
        let stops = text.lines().filter(|line| line.starts_with("*stopped")).count();
        let outcome = replay(&log, ":seek end\n:expect-not not valid MI\n:screen").run();
        let shown = counter.captures(&outcome.assert_code(0).stdout).unwrap()[1].parse::<usize>().unwrap();
        // A resume that fails late is shown as a stop too.
        assert_eq!(shown, stops + text.matches("msg=\"Command aborted").count(), "{}", log.display());
    }
}

fn asciinema_plays_the_cast() {
    let scratch = Scratch::new();
    replay(project_file(FORMAT_1), ":caption Hello there\n:key <\n:sleep 60s")
        .within(&scratch)
        .args(["--cast", "a.cast"])
        .run()
        .assert_code(0);
    let last = serde_json::from_str::<serde_json::Value>(scratch.read("a.cast").lines().last().unwrap()).unwrap();
    assert!(last[0].as_f64().unwrap() > 60.0);
    let mut player =
        Run::new("asciinema").within(&scratch).args(["play", "--idle-time-limit", "0.01", "a.cast"]).terminal(120, 41);
    assert!(player.wait_for_exit().success());
    assert!(String::from_utf8_lossy(&player.received()).contains("Hello there"));
}

fn opens_format_1() {
    let script = ":expect out[i + halo] = s / 2;\n:assert /faults/0/certainty = exact\n:assert /faults/0/lanes = 40-63\n:assert /xnack = off\n:seek 1\n:assert /waves = 64";
    replay(project_file(FORMAT_1), script).run().assert_code(0).assert_lacks("skipped").assert_lacks("cut off");
}

fn refuses_a_newer_format_by_name() {
    let scratch = Scratch::new();
    for (bytes, message) in [
        (zstd::encode_all(&b"wavebreak recording 7\n"[..], 1).unwrap(), "it has format 7"),
        (b"shopping list\n".into(), "neither a wavebreak recording nor"),
    ] {
        replay(scratch.write("new.wbr", bytes), "").within(&scratch).run().assert_code(2).assert_stderr(message);
    }
}

fn never_overwrites_a_file() {
    let scratch = Scratch::new();
    scratch.write("precious", "keep me");
    wavebreak()
        .within(&scratch)
        .args(["--record", "precious", "/bin/sh"])
        .run()
        .assert_code(2)
        .assert_stderr("precious exists already");
    assert_eq!(scratch.read("precious"), "keep me");
}

fn a_script_gives_the_same_bytes_every_time() {
    let outputs = || {
        let script = ":seek 1\n:key ] . j\n:screenshot a.svg\n:screenshot a.png\n:screenshot a.txt\n:seek start\n:play\n:wait stop\n:screen\n:report";
        let outcome = replay(project_file(FORMAT_1), script).args(["--cast", "a.cast", "--size", "80x24"]).run();
        outcome.assert_code(0);
        (
            ["a.svg", "a.png", "a.txt", "a.cast"].map(|name| std::fs::read(outcome.scratch.path(name)).unwrap()),
            outcome.stdout,
        )
    };
    assert!(outputs() == outputs());
}

fn a_recording_runs_no_gdb_command() {
    let outcome = replay(project_file(FORMAT_1), "layout asm\nlane 3\n:expect · lane 3\nshell touch ran").run();
    outcome.assert_code(1).assert_stderr("test.script:4: shell touch ran: this is a recording");
    assert!(!outcome.scratch.path("ran").exists());
}

fn plays_pauses_and_seeks_on_a_terminal() {
    let mut terminal = wavebreak().arg("replay").arg(project_file(FORMAT_1)).terminal(80, 24);
    terminal
        .wait_for("✖ SIGSEGV")
        .keys("{")
        .wait_for("stop 0 of")
        .keys(">")
        .wait_for("■ breakpoint 1")
        .keys("p")
        .wait_for("✖ SIGSEGV")
        .wait_for("paused");
    terminal.keys("q");
    assert!(terminal.wait_for_exit().success());
    terminal.assert_restored();
}

fn opens_a_raw_log_with_or_without_commands() {
    let frame = |line| {
        format!(
            r#"frame={{level="0",addr="0x1{line}0",func="scale",args=[],file="k.hip",fullname="/src/k.hip",line="{line}",arch="amdgcn:gfx1250"}}"#
        )
    };
    let wave = |id, target: &str, line| {
        format!(r#"{{id="{id}",target-id="AMDGPU Wave {target}",{},state="stopped"}}"#, frame(line))
    };
    let threads = [
        wave(2, "1:2:1:1 (1,0,0)/(0,0,0)/0", 14),
        wave(3, "1:2:1:2 (1,0,0)/(0,0,0)/1", 14),
        wave(4, "1:2:?:3 (?,?,?)/?", 20),
    ]
    .join(",");
    let output = format!(
        "=thread-group-started,id=\"i1\",pid=\"9\"\r\n=thread-created,id=\"2\",group-id=\"i1\"\r\n~\"hello from the log\\n\"\r\n\
         *stopped,reason=\"breakpoint-hit\",bkptno=\"1\",{},thread-id=\"2\",lane-id=\"5\",stopped-threads=\"all\"\r\nCOMMAND7^done,threads=[{threads}]\r\n",
        frame(14)
    );
    let script = ":assert /waves = 3\n:assert /groups/0/example = null\n:assert /groups/1/example = (1,0,0)/(0,0,0)/0\n:expect · lane 5\n:expect hello from the log\n:expect not in this recording";
    for log in [output.replace("COMMAND", ""), output.replace("COMMAND", "<- 7-thread-info\r\n-> ")] {
        let scratch = Scratch::new();
        replay(scratch.write("other.log", log), script).within(&scratch).run().assert_code(0);
    }
}
