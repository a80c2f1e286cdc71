//! Debugging kernels live: breakpoints, the tree, stepping and fault markers.

use crate::screens::{current_line, marked_row, pane, screens};
use crate::support::*;

const REDUCE: &str = "samples/reduce.hip";
const STEPS: &str = "tests/programs/steps.hip";
const NULL_LOAD: &str = "tests/programs/null_scalar_load.hip";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu =>
            follows_amds_how_to_key_for_key,
            next_walks_one_wave_through_barriers,
            next_passes_barriers_in_non_stop_mode,
            steps_into_and_out_of_a_device_function,
            a_step_moves_a_wave_whose_hit_is_held_back,
            stepi_passes_a_barrier,
            a_wave_that_ends_is_explained,
            a_wave_that_ends_before_the_cursor_is_explained,
            one_key_continues_past_all_waves,
            runs_one_wave_or_all_to_the_cursor,
            goes_to_waves_and_work_items,
            groups_and_filters_the_tree,
            a_kernel_line_is_pending_until_its_code_loads,
            a_condition_shows_the_lanes_that_hit,
            counts_every_hit_while_modules_come_and_go,
            one_key_runs_again_with_precise_memory;
        Need::EndlessKernel =>
            an_endless_step_can_be_interrupted,
            an_interrupt_lands_on_the_odd_wave;
        Need::Knobs =>
            marks_the_load_in_both_xnack_modes,
            nothing_is_exact_without_precise_memory,
            precise_memory_switched_on_too_late_is_not_exact,
            an_unknown_xnack_mode_is_said_to_be,
            xnack_is_unknown_if_the_program_sets_it,
            works_with_upstream_gdb,
            answers_keys_while_thousands_of_waves_are_reported,
            a_stop_takes_the_same_commands_at_any_size
    ]
}

fn debug(source: &str, options: &[&str], script: &str) -> Outcome {
    let outcome = wavebreak().script(script).args(["--size", "160x48"]).args(options).arg(compile(source)).run();
    outcome.assert_code(0).assert_no_leftovers();
    outcome
}

fn marks_the_load_in_both_xnack_modes() {
    for (xnack, at_pc) in [("on", "s_load_dword"), ("off", "s_nop")] {
        let outcome = debug(NULL_LOAD, &["--precise-memory", "--xnack", xnack], "run\n:screen\n:report");
        let (screen, report) = (&screens(&outcome)[0], &outcome.reports()[0]);
        assert!(marked_row(screen, "ISA", '✖').contains("s_load_dword"), "{screen}");
        assert!(marked_row(screen, "ISA", '▶').contains(at_pc), "{screen}");
        assert!(
            marked_row(screen, "null_scalar_load.hip", '✖').contains(&format!(" {} ", mark(NULL_LOAD, "load"))),
            "{screen}"
        );
        let fault = &report["faults"][0];
        assert_eq!((&report["xnack"], &fault["certainty"]), (&xnack.into(), &"exact".into()));
        assert_eq!(fault["pc"] == fault["instructions"][0]["address"], xnack == "on");
    }
}

fn assert_inexact(outcome: &Outcome) {
    let (screen, report) = (&screens(outcome)[0], &outcome.reports()[0]);
    assert_eq!(report["outcome"], "fault");
    assert_ne!(report["faults"][0]["certainty"], "exact");
    assert!(!pane(screen, "ISA").concat().contains('✖') && !screen.contains("Exact"), "{screen}");
}

fn nothing_is_exact_without_precise_memory() {
    for options in [&[][..], &["--precise-memory", "--env", "SOFTGPU_NO_PRECISE=1"]] {
        let outcome = debug(NULL_LOAD, options, "run\n:screen\n:report\n:assert /precise_memory = false");
        assert_inexact(&outcome);
        assert!(marked_row(&screens(&outcome)[0], "ISA", '?').contains("s_load_dword"));
    }
}

fn precise_memory_switched_on_too_late_is_not_exact() {
    assert_inexact(&debug(NULL_LOAD, &[], "run\nset amdgpu precise-memory on\n:screen\n:report"));
}

fn one_key_runs_again_with_precise_memory() {
    debug(
        NULL_LOAD,
        &[],
        "run\n:assert /precise_memory = false\n:key P\n:wait stop\n:assert /faults/0/certainty = exact",
    );
}

fn an_unknown_xnack_mode_is_said_to_be() {
    let scratch = Scratch::new();
    let broken = scratch.stand_in("bin/rocminfo", "exit 8");
    let path = format!("{}:{}", broken.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let script =
        "run\n:expect xnack unknown\n:assert /xnack = null\n:assert /faults/0/instructions/0/text ~ ^s_load_dword";
    wavebreak()
        .within(&scratch)
        .env("PATH", path)
        .script(script)
        .arg("--precise-memory")
        .arg(compile(NULL_LOAD))
        .run()
        .assert_code(0);
}

fn xnack_is_unknown_if_the_program_sets_it() {
    let script = "tbreak main\nrun\ncall (int)setenv(\"HSA_XNACK\", \"1\", 1)\ncontinue\n:assert /xnack = null\n:assert /faults/0/instructions/0/text ~ ^s_load";
    debug(NULL_LOAD, &["--precise-memory"], script);
}

fn works_with_upstream_gdb() {
    let script = "break smooth\nrun\nnext\n:expect 64 of 64 active\n:goto (3,0,0)/1\n:expect (3,0,0)/1 · lane\ndelete\ncontinue\n:report";
    let outcome = wavebreak()
        .env("SOFTGPU_UPSTREAM", "1")
        .script(script)
        .arg("--precise-memory")
        .arg(compile("samples/stencil.hip"))
        .run();
    let fault = &outcome.assert_code(0).json()["faults"][0];
    assert_eq!((&fault["certainty"], &fault["wave"]), (&"exact".into(), &"(15,0,0)/3".into()));
    assert_eq!(fault["instructions"][0]["line"], line_of("samples/stencil.hip", "out[i + halo]"));
}

fn follows_amds_how_to_key_for_key() {
    let line = line_of("samples/saxpy.hip", "y[i] = a *");
    let mut terminal = wavebreak().arg(compile("samples/saxpy.hip")).terminal(140, 44);
    terminal
        .wait_for("r run")
        .send(format!("itbreak saxpy.hip:{line}\rrun\r"))
        .wait_for_match(&format!(r"▶[^│]*\b{line} "));
    terminal.wait_for("all 4 waves").send("thread 5\r").wait_for("Stack · thread 5");
    terminal.send("lane 7\r").wait_for("· lane 7");
    terminal.send("layout asm\r").wait_until("the source to give way", |screen| {
        !screen.contains("╭ saxpy.hip") && screen.contains("ISA · saxpy")
    });
    terminal.send("i r\r").wait_for_match(r"│(exec|vcc) +0x");
    terminal.send("layout src\r").wait_for("╭ saxpy.hip").send("quit\r");
    assert!(terminal.wait_for_exit().success());
    terminal.assert_restored();
}

/// The lines of a reduction over 256 work-items, for a wave that takes part in every round.
fn walk_reduction(options: &[&str], workgroups: &str) {
    let line = |text| line_of(REDUCE, text);
    let (store, head) = (line("tile[t] = in[i]"), line("for (int stride"));
    // The loop's increment and its test are two stops on one line, as in GDB itself.
    let round = [line("if (t < stride)"), line("tile[t] = combine"), head + 3, head, head];
    let expected: Vec<_> = [store + 1, head].into_iter().chain(round.repeat(8)).chain([line("if (t == 0)")]).collect();
    let (steps, waves) = ("next\n:screen\n".repeat(expected.len()), workgroups.parse::<u32>().unwrap() * 4);
    let script = format!(
        "break reduce\nrun\n:wait {waves} reduce.hip\n:goto (1,0,0)/0\n:search tile[t] = in\n:run-to-cursor\n{steps}\
         delete\n:continue-all\n:wait exit\n:assert /exit_code = 0"
    );
    let outcome = wavebreak().script(&script).args(options).arg(compile(REDUCE)).arg(workgroups).run();
    let screens = screens(outcome.assert_code(0));
    assert_eq!(screens.iter().map(|screen| current_line(screen, "reduce.hip")).collect::<Vec<_>>(), expected);
    assert!(screens.iter().all(|screen| screen.lines().next().unwrap().contains("(1,0,0)/0 · lane 0")));
    assert!(screens[1].contains("the other 3 waves of the workgroup came along"), "{}", screens[1]);
}

fn next_walks_one_wave_through_barriers() {
    walk_reduction(&[], "128");
}

fn next_passes_barriers_in_non_stop_mode() {
    walk_reduction(&["--non-stop"], "2");
}

fn steps_into_and_out_of_a_device_function() {
    let call = line_of(REDUCE, "tile[t] = combine");
    let outcome = debug(
        REDUCE,
        &[],
        &format!("tbreak reduce.hip:{call}\nrun\n:key s\n:screen\n:key u\n:screen\n:key d f\n:screen"),
    );
    let screens = screens(&outcome);
    assert_eq!(
        screens.iter().map(|screen| current_line(screen, "reduce.hip")).collect::<Vec<_>>(),
        [line_of(REDUCE, "int sum ="), call, call]
    );
    assert!(pane(&screens[0], "Stack")[1].contains("#1 reduce") && !pane(&screens[2], "Stack")[1].contains("#1"));
}

fn a_step_moves_a_wave_whose_hit_is_held_back() {
    let script = "break smooth\nrun\n:goto (9,0,0)/2\nnext\n:assert /groups/0/example = (9,0,0)/2\n:assert /groups/1/waves = 63\n:pane breakpoints\n:expect 2 hits";
    debug("samples/stencil.hip", &[], script);
}

/// Optimised, the barrier lies in the kernel itself and not in the functions behind `__syncthreads`.
fn stepi_passes_a_barrier() {
    let to_barrier = "tbreak reduce\nrun\n:pane isa\n:search s_barrier\n:key k k\n:run-to-cursor\n";
    let script = format!("{to_barrier}{}", "stepi\n:screen\n".repeat(6));
    let program = compile_with(REDUCE, &["-g", "-O2"]);
    let outcome = wavebreak().script(&script).args(["--size", "160x48"]).arg(program).run();
    let instructions: Vec<_> = screens(outcome.assert_code(0).assert_no_leftovers())
        .iter()
        .map(|screen| marked_row(screen, "ISA", '▶'))
        .collect();
    assert_eq!(instructions.iter().filter(|row| row.contains("s_barrier")).count(), 1, "{instructions:#?}");
    assert!(!instructions[5].contains("s_barrier"));
}

fn a_wave_that_ends_is_explained() {
    let script = format!("break steps.hip:{}\nrun\n:goto (0,0,0)/0\nnext 5\n:screen", mark(STEPS, "bottom"));
    let outcome = wavebreak().script(&script).arg(compile(STEPS)).arg("3").run();
    outcome
        .assert_code(0)
        .assert_stdout("Wave (0,0,0)/0 ran to the end of its kernel")
        .assert_stdout("2 of 3 waves on the GPU")
        .assert_stdout("(1,0,0)/0 · lane 0");
    let unlocked = script.replace("next 5", "delete\n:lock\nnext 5\n:expect-not ● running");
    wavebreak().script(&unlocked).arg(compile(STEPS)).arg("1").run().assert_code(0);
}

fn a_wave_that_ends_before_the_cursor_is_explained() {
    let script = "break reduce\nrun\n:goto (0,0,0)/2\n:search sums[blockIdx.x] =\n:run-to-cursor\n:expect Wave (0,0,0)/2 ran to the end";
    for mode in ["--args", "--non-stop"] {
        let script = script.replace(":goto", ":wait 4 reduce.hip\n:goto");
        wavebreak().script(&script).arg(mode).arg(compile(REDUCE)).arg("1").run().assert_code(0);
    }
}

fn one_key_continues_past_all_waves() {
    debug(
        REDUCE,
        &[],
        "break reduce\nrun\n:expect C past all\n:key C\n:wait exit\n:assert /exit_code = 0\n:pane breakpoints\n:expect ◌ 1\n:expect-not disabled",
    );
}

fn runs_one_wave_or_all_to_the_cursor() {
    let (goal, end) = (line_of(REDUCE, "if (t < stride)"), line_of(REDUCE, "if (t == 0)"));
    let script = format!(
        "break reduce\nrun\n:search if (t < stride)\n:all-to-cursor\n:assert /groups/0/line = {goal}\n:assert /groups/0/waves = 16\n\
         :search if (t == 0)\n:run-to-cursor\n:screen\n:assert /groups/2/waves = 12"
    );
    let outcome = wavebreak().script(&script).arg(compile(REDUCE)).arg("4").run();
    assert_eq!(current_line(&screens(outcome.assert_code(0))[0], "reduce.hip"), end);
}

fn goes_to_waves_and_work_items() {
    let script = "break reduce\nrun\n:goto (15,0,0)/3\n:expect (15,0,0)/3 · lane 0\n:goto (7,0,0)[232]\n:expect (7,0,0)/3 · lane 40\n\
                  :goto [4100]\n:expect (16,0,0)/0 · lane 4\nprint threadIdx.x + 1000\n:expect = 1004\n:key ] .\n:expect (16,0,0)/1 · lane 5\n\
                  :goto 1\n:expect Stack · thread 1\n:key g\n:type (200,0,0)/0\n:key enter\n:expect is not resident";
    debug(REDUCE, &[], script);
}

fn groups_and_filters_the_tree() {
    let script = "break reduce\nrun\n:goto (0,0,0)/0\nnext\n:screen\n:group workgroup\n:screen\n:group queue\n:screen\n:group state\n:screen\n:group place\n:filter (12,0,0)\n:screen";
    let trees: Vec<_> =
        screens(&debug(REDUCE, &[], script)).iter().map(|screen| pane(screen, "Waves").join("\n")).collect();
    let first = line_of(REDUCE, "int t =");
    for (tree, texts) in trees.iter().zip([
        [format!("  1 reduce.hip:{}", first + 1), format!("511 reduce.hip:{first}")],
        ["4 (0,0,0)".into(), "4 (9,0,0)".into()],
        ["512 queue".into(), "HSA".into()],
        ["511 at a breakpoint".into(), "1 stopped".into()],
        ["  4 reduce.hip".into(), "(12,0,0)/3".into()],
    ]) {
        assert!(texts.iter().all(|text| tree.contains(text)), "expected {texts:?} in\n{tree}");
    }
    assert!(!trees[4].contains("(11,0,0)"));
}

fn a_kernel_line_is_pending_until_its_code_loads() {
    let line = mark(STEPS, "middle");
    let outcome = debug(STEPS, &[], ":search mark: middle\n:key space\n:pane breakpoints\n:screen\nrun\n:screen");
    let screens = screens(&outcome);
    assert!(marked_row(&screens[0], "steps.hip", '◌').contains("height += 6"));
    assert!(
        marked_row(&screens[1], "steps.hip", '●').contains('▶')
            && screens[1].contains(&format!("GPU steps.hip:{line}")),
        "{}",
        screens[1]
    );
}

fn a_condition_shows_the_lanes_that_hit() {
    debug(
        STEPS,
        &[],
        ":search mark: middle\n:break-if i >= 3 && i < 6\nrun\n:expect hit 3-5\n:expect · lane 3\n:expect ■■■●●●■■",
    );
}

fn an_endless_step_can_be_interrupted() {
    let mut terminal = wavebreak()
        .args(["-ex", "tbreak spin", "-ex", "run"])
        .arg(compile("tests/programs/endless.hip"))
        .terminal(120, 40);
    terminal.wait_for("■ breakpoint 1");
    for _ in 0..2 {
        terminal
            .wait_for("n next")
            .keys("n")
            .wait_for("● running")
            .keys("ctrl-c")
            .wait_for("■ interrupted")
            .wait_for("(0,0,0)/0 · lane 0");
    }
}

fn an_interrupt_lands_on_the_odd_wave() {
    let mut terminal = wavebreak().args(["-ex", "run&"]).arg(compile("samples/handoff.hip")).terminal(120, 40);
    terminal.wait_for_match("│waiting for the handoff");
    // A wave is listed in HIP's header until its backtrace has come.
    let is_in_header = |row: &str| row.contains("▸ ■ ") && !row.contains("handoff.hip");
    // The kernel may not have got that far yet at the first try.
    wait_until("an interrupt to find one wave apart from three", || {
        terminal
            .wait_for("● running")
            .keys("ctrl-c")
            .wait_for("■ interrupted")
            .wait_until("the list", |screen| !screen.contains("placing") && !screen.lines().any(is_in_header));
        let is_settled = terminal.text().contains("■ 3 handoff.hip");
        if !is_settled {
            terminal.keys("c");
        }
        is_settled
    });
    terminal.wait_for_match(r"▶1 +\d+ .*(while|if)");
}

fn counts_every_hit_while_modules_come_and_go() {
    let module = compile_with("tests/programs/churn_module.hip", &["-g", "--genco"]);
    let source = "tests/programs/module_churn.hip";
    let script = format!(
        ":timeout 5m\nlayout split\nbreak visit\nignore 1 1200\nbreak module_churn.hip:{}\nrun\n:pane breakpoints\n:screen\n:report\nignore 1 9999\ncontinue\n:screen\n:report",
        mark(source, "done")
    );
    let outcome = wavebreak().script(&script).args(["--size", "160x48"]).arg(compile(source)).arg(module).run();
    let (screens, reports) = (screens(outcome.assert_code(0)), outcome.reports());
    let placed: u64 =
        reports[0]["groups"].as_array().unwrap().iter().map(|group| group["waves"].as_u64().unwrap()).sum();
    assert_eq!((placed, &reports[0]["waves"]), (512, &512.into()));
    assert!(screens[0].contains("1,201 hits") && marked_row(&screens[0], "ISA", '●').contains('▶'), "{}", screens[0]);
    assert!(
        screens[1].contains("2,560 hits") && !pane(&screens[1], "Waves").concat().contains("GPU"),
        "{}",
        screens[1]
    );
    assert_eq!(reports[1]["waves"], 0);
}

/// GDB is held in the middle of its report, so the keys cannot have waited for its end.
fn answers_keys_while_thousands_of_waves_are_reported() {
    let scratch = Scratch::new();
    let gate = "rocgdb \"$@\" | { sed -u '/^=thread-created,id=\"5000\"/q'; touch held; while [ ! -e released ]; do sleep 0.05; done; cat; }";
    let gdb = scratch.stand_in("gated-gdb", gate);
    let mut terminal = wavebreak()
        .within(&scratch)
        .arg("--gdb")
        .arg(gdb)
        .args(["-ex", "break reduce"])
        .arg(compile(REDUCE))
        .arg("2432")
        .terminal(120, 40);
    terminal.wait_for("r run").keys("r");
    wait_until("5,000 waves to be reported", || scratch.path("held").exists());
    terminal.keys("?").wait_for("Help ·").keys("q :").send("hello").wait_for(":hello").keys("ctrl-c");
    scratch.write("released", "");
    terminal.wait_for("9728 reduce.hip");
}

fn a_stop_takes_the_same_commands_at_any_size() {
    let commands = |waves: &str| {
        let scratch = Scratch::new();
        let gdb = scratch.stand_in("logged-gdb", "tee commands | rocgdb \"$@\"");
        let script = "break steps\nrun\nnext\nnext\n:report\nshell cp commands so-far";
        wavebreak()
            .within(&scratch)
            .script(script)
            .arg("--gdb")
            .arg(gdb)
            .arg(compile(STEPS))
            .arg(waves)
            .run()
            .assert_code(0);
        let names = scratch
            .read("so-far")
            .lines()
            .map(|line| line.trim_start_matches(char::is_numeric).split(' ').next().unwrap().to_owned())
            .collect::<Vec<_>>();
        itertools::sorted(names).collect::<Vec<_>>()
    };
    let few = commands("64");
    assert_eq!(few, commands("9728"));
    assert_eq!(few.iter().filter(|name| *name == "-thread-info").count(), 1);
}
