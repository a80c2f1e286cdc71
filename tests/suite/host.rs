//! Debugging host programs with each debugger: launching, the console, attaching, core files and set-up that fails.

use crate::debuggers::{debugger, gdb, on_each_debugger};
use crate::screens::{current_line, marked_row, pane, screens};
use crate::support::*;

const HOST: &str = "tests/programs/host.c";

pub fn tests() -> Vec<Trial> {
    let live = on_each_debugger![=>
        steps_and_selects_frames,
        runs_ex_and_x_in_order,
        passes_arguments_environment_and_folder,
        a_gdb_command_file_is_a_script,
        a_script_does_not_find_its_own_words,
        the_console_has_history_and_completion,
        the_program_has_its_own_input_and_output,
        picks_files_and_functions,
        the_mouse_sets_breakpoints,
        interrupts_a_program_that_blocks_sigint,
        quitting_detaches,
        opens_a_core_file,
        a_resume_that_fails_late_leaves_the_program_stopped,
        missing_source_shows_the_isa_and_can_be_remapped,
        names_a_missing_program,
        names_missing_debug_information, running_to_the_cursor_ends_at_any_stop,
        a_dead_gdb_is_named_and_one_key_starts_again,
        remembers_breakpoints_and_history,
    ];
    live.into_iter().chain(trials![=> names_a_missing_debugger, with_no_arguments_says_what_to_do]).collect()
}

fn debug(script: &str, arguments: &[&str]) -> Outcome {
    let outcome = gdb().script(script).args(["--size", "160x48"]).arg(compile(HOST)).args(arguments).run();
    outcome.assert_code(0).assert_no_leftovers();
    outcome
}

fn steps_and_selects_frames() {
    let script = "layout split\nbreak multiply\nrun\n:screen\n:key u u\n:screen\ndown\n:screen\n:key f\n:expect returned 6\n:key n\n:screen\ncontinue\n:assert /exit_code = 10";
    let screens = screens(&debug(script, &["exit", "10"]));
    let lines: Vec<_> = screens.iter().map(|screen| current_line(screen, "host.c")).collect();
    assert_eq!(lines, ["multiply", "volume", "area", "after-area"].map(|name| mark(HOST, name)));
    assert!(marked_row(&screens[0], "ISA · multiply", '▶').contains("mov"));
}

fn runs_ex_and_x_in_order() {
    let scratch = Scratch::new();
    scratch.write("more.gdb", "set $order = $order * 10 + 2\r\nnonsense\r\nset $order = 0\r\n");
    let options = [
        "-nx",
        "-ex",
        "set $order = 1",
        "-x",
        "more.gdb",
        "-ex",
        "set scheduler-locking step",
        "-ex=print $order * 10 + 3",
        "--args",
    ];
    let outcome = gdb().within(&scratch).args(options).arg(compile(HOST)).arg("-ex").run();
    outcome
        .assert_code(0)
        .assert_stdout("$1 = 123")
        .assert_stderr("Undefined command: \"nonsense\"")
        .assert_lacks("cannot support");
}

fn passes_arguments_environment_and_folder() {
    let scratch = Scratch::new();
    let folder = scratch.write("a folder/file", "").parent().unwrap().to_owned();
    let run = gdb().within(&scratch).script("run\n:pane program\n:zoom\n:screen").args([
        "--env",
        "HOST_A=x \"y\"",
        "--env",
        "HOST_B= padded ",
        "--cwd",
    ]);
    let outcome = run.arg(&folder).arg(compile(HOST)).args(["show", "it's $HOME", "*", "--all", ""]).run();
    for text in [
        "arg 0: [it's $HOME]",
        "arg 1: [*]",
        "arg 2: [--all]",
        "arg 3: []",
        "[HOST_A=x \"y\"]",
        "[HOST_B= padded ]",
        "a folder]",
    ] {
        outcome.assert_code(0).assert_stdout(text);
    }
}

fn a_gdb_command_file_is_a_script() {
    let script = "define twice\n  if $arg0 > 0\n    print $arg0 * 2\n  else\n    echo none\\n\n  end\nend\n\
                  break multiply\ncommands\n  silent\n  printf \"left is %d\\n\", left\n  continue\nend\n\
                  tbreak host.c:PRINT\nrun\ntwice size\ntwice 0\nshell echo shell $((6 * 9)); cat\n:wait shell 54";
    let outcome = debug(&script.replace("PRINT", &mark(HOST, "print").to_string()), &[]);
    outcome.assert_stderr("left is 2").assert_stderr("$1 = 84").assert_stderr("\nnone\n");
}

fn a_script_does_not_find_its_own_words() {
    let start = format!(":caption a hidden caption\nset $hidden = 1 {}+ 4321\n", "+ 0 ".repeat(22));
    let play = |check: &str| gdb().script(&format!("{start}{check}")).args(["--size", "100x50"]).run();
    // The second is on a row of its own, since the echo is folded.
    for text in ["$hidden", "4321", "hidden caption"] {
        play(&format!(":expect {text}")).assert_code(1).assert_stderr("only as part of a command or a caption");
    }
    play(":timeout 300ms\n:wait $hidden").assert_code(1).assert_stderr("still waiting");
    let found = ":expect-not $hidden\n:expect gdb) set $hidden\n:expect a hidden caption\n\
                 print $hidden\n:expect print $hidden\n:expect 4322\necho again\\n\n:expect again";
    play(found).assert_code(0);
}

fn the_console_has_history_and_completion() {
    let script = ":key i\n:type break mult\n:key tab\n:expect gdb) break multiply\n:key enter\n:type run\n:key enter\n:wait stop\n\
                  :type next\n:key enter enter up up up\n:screen\n:key ctrl-u\n:type info s\n:key tab\n:expect signals";
    let screen = &screens(&debug(script, &[]))[0];
    assert_eq!(current_line(screen, "host.c"), mark(HOST, "multiply") + 2);
    assert!(pane(screen, "Console").last().unwrap().contains("gdb) break multiply"), "{screen}");
}

fn the_program_has_its_own_input_and_output() {
    debug(
        "run &\n:pane program\n:wait volume 42\n:type ^done 1\n:key enter\n:wait echo: ^done 1\n:key ctrl-d\n:wait exit\n:zoom\n:expect end of input",
        &["echo"],
    );
}

fn picks_files_and_functions() {
    debug(
        ":key o\n:type mltply\n:key enter j space\nrun\n:expect #0 multiply\n:open host.c:3\n:key enter\n:expect exits with 0",
        &[],
    );
}

fn the_mouse_sets_breakpoints() {
    let mut terminal = gdb().arg(compile(HOST)).terminal(120, 40);
    let rows = terminal.wait_for("volume(&crate)").rows();
    let row = rows.iter().position(|row| row.contains("volume(&crate)")).unwrap();
    let column = 2;
    terminal.send(format!("\x1b[<0;{column};{0}M\x1b[<0;{column};{0}m", row + 1)).wait_for("●").keys("r");
    terminal.wait_for_match(&format!(r"● ▶ *{} ", mark(HOST, "call")));
}

fn interrupts_a_program_that_blocks_sigint() {
    for mode in ["wait", "block-sigint"] {
        debug(
            "run &\n:pane program\n:wait waiting as pid\n:interrupt\n:wait stop\n:expect ■ interrupted\ncontinue &\n:interrupt\n:wait stop\n:expect wait_for_ever",
            &[mode],
        );
    }
}

fn quitting_detaches() {
    let mut program = Run::new(compile(HOST)).arg("wait").spawn();
    program.wait_for("waiting as pid");
    let mut terminal = gdb().args(["-p", &program.pid().to_string(), "-ex", "break multiply"]).terminal(120, 40);
    terminal
        .wait_for("■ attached")
        .wait_for("wait_for_ever")
        .keys("c")
        .wait_for("● running")
        .keys("q")
        .wait_for("Detach")
        .keys("y");
    assert!(terminal.wait_for_exit().success());
    terminal.assert_restored();
    let status = std::fs::read_to_string(format!("/proc/{}/status", program.pid())).unwrap();
    assert!(program.is_running() && status.contains("TracerPid:\t0") && !status.contains("State:\tT"), "{status}");
}

fn opens_a_core_file() {
    let scratch = Scratch::new();
    gdb().within(&scratch).script("run\ngcore core").arg(compile(HOST)).arg("segfault").run().assert_code(0);
    std::fs::rename(scratch.path("core"), scratch.path("the core")).unwrap();
    let script =
        ":screen\n:assert /outcome = signal\n:assert /signal = SIGSEGV\n:key c\n:expect a core file cannot run";
    let outcome = gdb().within(&scratch).script(script).args(["--core", "the core"]).arg(compile(HOST)).run();
    assert_eq!(current_line(&screens(outcome.assert_code(0))[0], "host.c"), mark(HOST, "segfault"));
}

fn a_resume_that_fails_late_leaves_the_program_stopped() {
    debug(
        "break multiply\nrun\nbreak *8\n:key n\n:expect Cannot insert breakpoint\n:assert /outcome = stopped\ndelete\ncontinue\n:assert /exit_code = 0",
        &[],
    );
}

fn missing_source_shows_the_isa_and_can_be_remapped() {
    let (source, folder) = (project_file(HOST), project_file("tests/programs"));
    let program = compile_with(source, &["-g", &format!("-ffile-prefix-map={}=/moved/away", folder.display())]);
    let script = format!("break multiply\nrun\n:screen\n:remap {}\n:screen", folder.display());
    let screens = screens(gdb().script(&script).args(["--size", "80x24"]).arg(&program).run().assert_code(0));
    assert!(
        screens[0].contains("/moved/away/host.c") && marked_row(&screens[0], "ISA", '▶').contains("mov"),
        "{}",
        screens[0]
    );
    assert_eq!(current_line(&screens[1], "host.c"), mark(HOST, "multiply"));
    let mapped = gdb()
        .script("break multiply\nrun\n:expect int product")
        .arg(format!("--source-map=/moved/away={}", folder.display()));
    mapped.arg(program).run().assert_code(0);
}

fn names_a_missing_debugger() {
    wavebreak()
        .args(["--gdb", "no-such-gdb", "--headless", "/bin/sh"])
        .run()
        .assert_code(2)
        .assert_stderr("cannot start `no-such-gdb`: not on PATH");
}

fn names_a_missing_program() {
    gdb().arg("./absent").run().assert_code(2).assert_stderr("cannot debug ./absent: No such file");
    let scratch = Scratch::new();
    gdb()
        .within(&scratch)
        .arg("--headless")
        .arg(scratch.write("notes.txt", "text"))
        .run()
        .assert_code(2)
        .assert_stderr("not in executable format");
}

fn running_to_the_cursor_ends_at_any_stop() {
    let script = "break multiply\n:expect host.c\n:search mark: print\n:run-to-cursor\n:expect #0 multiply\n:state";
    let state = debug(script, &[]).json();
    assert_eq!(state["breakpoints"].as_array().unwrap().len(), 1, "{state:#}");
}

fn names_missing_debug_information() {
    let script = ":expect host has no debug information\nbreak multiply\nrun\n:expect No line information for\n:screen";
    let outcome = gdb().script(script).arg(compile_with(HOST, &["-O0"])).run();
    assert!(marked_row(&screens(outcome.assert_code(0))[0], "ISA", '▶').contains("mov"));
}

fn a_dead_gdb_is_named_and_one_key_starts_again() {
    let scratch = Scratch::new();
    let mut terminal =
        gdb().within(&scratch).args(["-ex", "break multiply", "-ex", "run"]).arg(compile(HOST)).terminal(120, 40);
    let at_stop = format!(r"▶ *{} ", mark(HOST, "multiply"));
    terminal.wait_for_match(&at_stop).wait_for("#2 volume").send(":shell kill -9 $PPID\r");
    terminal
        .wait_for(&format!("`{}` ended (signal: 9 (SIGKILL))", debugger()))
        .wait_for_match(&at_stop)
        .wait_for("#2 volume");
    terminal.keys("r").wait_for("■ breakpoint 1").wait_for_match(&at_stop).keys("q y").wait_for_exit();
    scratch.assert_no_leftovers();
}

fn remembers_breakpoints_and_history() {
    let scratch = Scratch::new();
    let open = || gdb().within(&scratch).arg(compile(HOST)).terminal(120, 40);
    let mut first = open();
    first
        .wait_for("r run")
        .send("ibreak multiply if left == 2\r")
        .wait_for("Breakpoint 1 at")
        .send("quit\r")
        .wait_for_exit();
    open()
        .wait_for("Set 1 breakpoint from before")
        .keys("r")
        .wait_for("#0 multiply")
        .keys("i up up")
        .wait_for("gdb) break multiply if left == 2");
}

fn with_no_arguments_says_what_to_do() {
    wavebreak().run().assert_code(0).assert_stdout("wavebreak demo");
}
