//! What the screen gives its room to at each moment, and what it shows beside the source.

use crate::screens::{current_line, marked_row, pane, screens};
use crate::support::*;

const BRANCHES: &str = "tests/programs/branches.hip";
const FILE: &str = "branches.hip";

pub fn tests() -> Vec<Trial> {
    trials![
        => a_fault_has_source_isa_and_its_whole_explanation_at_every_size, a_hang_has_a_tab_of_its_own_name;
        Need::Host => the_isa_opens_for_an_instruction_step_unless_the_user_chose, an_abort_selects_the_programs_frame,
            a_choice_of_both_panes_is_remembered;
        Need::Gpu => the_lower_pane_follows_the_moment, lists_kernels_to_open_and_break_on, stops_once_at_every_launch,
            names_the_lanes_on_each_side_of_a_branch, shows_values_beside_lines_and_lds_without_its_name,
            a_step_sends_under_a_thousand_bytes;
        Need::Knobs => names_the_sides_of_a_branch_on_other_gpus
    ]
}

fn debug(size: &str, script: &str) -> Outcome {
    let outcome = wavebreak().script(script).args(["--size", size]).arg(compile(BRANCHES)).run();
    outcome.assert_code(0);
    outcome
}

fn demo(name: &str, size: &str) -> String {
    screens(wavebreak().script(":screen").args(["demo", name, "--size", size]).run().assert_code(0)).remove(0)
}

/// The row of the source pane that shows a marked line of the program.
#[track_caller]
fn row(screen: &str, name: &str) -> String {
    let number = format!(" {} ", mark(BRANCHES, name));
    let found = pane(screen, FILE).into_iter().find(|row| row.chars().take(10).collect::<String>().contains(&number));
    found.unwrap_or_else(|| panic!("line{number}is not in view\n{screen}"))
}

fn a_fault_has_source_isa_and_its_whole_explanation_at_every_size() {
    let line = line_of("samples/stencil.hip", "out[i + halo]");
    for (size, characters) in [("80x24", 60), ("100x30", 60), ("119x36", 60), ("120x36", 60), ("200x50", 100)] {
        let screen = demo("fault", size);
        let source = marked_row(&screen, "stencil.hip", '✖');
        assert!(source[source.find("  out[i").unwrap()..].chars().count() >= characters, "{screen}");
        assert!(marked_row(&screen, "ISA", '✖').contains("flat_store_dword"), "{screen}");
        assert!(marked_row(&screen, "ISA", '▶').contains("s_endpgm"), "{screen}");
        let explanation = pane(&screen, "Fault");
        for label in ["who ", "what ", "where ", "launch ", "how sure ", "next "] {
            assert!(explanation.iter().any(|row| row.trim_start().starts_with(label)), "no {label}in\n{screen}");
        }
        assert!(!screen.contains(" more ─╯") && screen.matches("■■■■■■■■ ✖").count() == 1, "{screen}");
        if size != "80x24" {
            let blamed = format!("stencil.hip:{line} pc {}", line + 1);
            assert!(["Waves", "Stack"].iter().all(|title| pane(&screen, title).concat().contains(&blamed)), "{screen}");
        }
    }
}

fn a_hang_has_a_tab_of_its_own_name() {
    let screen = demo("hang", "80x24");
    assert!(pane(&screen, "⁵Hang  ⁶Values").concat().contains("wave 2 spins") && !screen.contains("Fault"), "{screen}");
    wavebreak().script(":pane values\n:pane hang\n:expect Likely deadlock").args(["demo", "hang"]).run().assert_code(0);
}

fn host() -> Run {
    wavebreak().args(["--gdb", "gdb"])
}

fn the_isa_opens_for_an_instruction_step_unless_the_user_chose() {
    let script = "break multiply\nrun\n:expect-not ISA ·\nstepi\n:expect ISA · multiply\nnext\n:expect-not ISA ·\n\
                  :layout src\nstepi\n:expect-not ISA ·\n:layout split\nnext\n:expect ISA ·\n\
                  :layout auto\n:expect-not ISA ·";
    host().script(script).arg(compile("tests/programs/host.c")).run().assert_code(0);
}

fn an_abort_selects_the_programs_frame() {
    let scratch = Scratch::new();
    let source = scratch.write("app.c", "#include <stdlib.h>\nint main(void) {\n  int why = 41;\n  abort();\n}\n");
    let script = "run\n:screen\nprint why + 1\n:expect = 42\n:frame 0\n:expect-not ▶ 4";
    let outcome = host().within(&scratch).script(script).arg(compile(source)).run();
    assert_eq!(current_line(&screens(outcome.assert_code(0))[0], "app.c"), 4);
}

fn a_choice_of_both_panes_is_remembered() {
    let scratch = Scratch::new();
    let open = || host().within(&scratch).arg(compile("tests/programs/host.c")).terminal(120, 40);
    open().wait_for("host.c │ ⁴ISA").keys("v").wait_for("╭ ISA").keys("q").wait_for_exit();
    open().wait_for("╭ ISA").keys("v v").wait_for("host.c │ ⁴ISA").keys("q").wait_for_exit();
    open().wait_for("host.c │ ⁴ISA");
}

fn the_lower_pane_follows_the_moment() {
    let (first, last) = (mark(BRANCHES, "outer"), mark(BRANCHES, "idle"));
    let script = format!(
        ":expect Kernels · 2\ntbreak {FILE}:{first}\nrun\n:expect threadIdx (0,0,0)\nprint 6 * 7\n:expect = 42\n\
         next\n:expect threadIdx\n:pane grid\n:expect branches<double, 8>  3 of 3\n:pane source\n\
         tbreak {FILE}:{last}\ncontinue\n:expect idle  1 of 1\ncontinue\n:wait all done"
    );
    debug("80x24", &script).assert_lacks("[New Thread").assert_lacks("libthread_db").assert_lacks("[Switching to");
}

fn lists_kernels_to_open_and_break_on() {
    let script =
        ":key O\n:expect-not void branches(\n:key enter\n:expect void branches(\n:key space r\n:wait stop\n:screen";
    let listed = format!(":expect {FILE}:{}\n", mark(BRANCHES, "idle"));
    let screen = screens(&debug("120x36", &(listed + script))).remove(0);
    assert!(pane(&screen, "Waves").concat().contains("▾ branches<double, 8>"), "{screen}");
    assert_eq!(current_line(&screen, FILE), line_of(BRANCHES, "int t = threadIdx.x"));
}

fn stops_once_at_every_launch() {
    let script =
        ":break-launches\nrun\n:screen\ncontinue\n:screen\ncontinue\n:screen\ncontinue\n:assert /exit_code = 0";
    for tracking in ["--track-allocations=on", "--track-allocations=off"] {
        let outcome = wavebreak().script(script).arg(tracking).arg(compile(BRANCHES)).run();
        let lines: Vec<_> = screens(outcome.assert_code(0)).iter().map(|screen| current_line(screen, FILE)).collect();
        assert_eq!(lines, ["launch", "launch", "last launch"].map(|name| mark(BRANCHES, name)));
        assert_eq!(outcome.stdout.contains("launch 2: branches<double, 8><<<3, 32>>>"), tracking.ends_with("on"));
    }
}

fn check_sides(level: &str, architecture: Option<&str>) {
    let stops = [
        ("first side", Some(("outer", "■ 0-19 this side  □ 20-31 other side"))),
        ("nested", Some(("inner", "■ 16-19 this side  □ 0-15 other side"))),
        ("joined", Some(("outer", "■ 0-19 this side  □ 20-31 other side"))),
        ("second side", Some(("outer", "■ 20-31 this side  □ 0-19 other side"))),
        ("all lanes", None),
        ("in callee", Some(("callee", "■ 5 this side  □ 0-4, 6-31 other side"))),
    ];
    // The compiler decides which side runs first, so each stop has a run of its own.
    let stop = |name| format!("tbreak {FILE}:{}\nrun\n:zoom\n:screen\n:zoom\n", mark(BRANCHES, name));
    let script: String = stops.iter().map(|(name, _)| stop(name)).collect();
    let target = architecture.map(|name| format!("--offload-arch={name}"));
    let program = compile_with(BRANCHES, &Vec::from_iter(["-g", level].into_iter().chain(target.as_deref())));
    let run = architecture.into_iter().fold(wavebreak(), |run, name| run.env("SOFTGPU_ARCH", name));
    let outcome = run.script(&script).args(["--size", "160x60"]).arg(program).run();
    for (screen, (_, sides)) in screens(outcome.assert_code(0)).iter().zip(stops) {
        match sides {
            Some((line, lanes)) => assert!(row(screen, line).contains(lanes), "no {lanes} at {level}\n{screen}"),
            None => assert!(!screen.contains("this side") && !screen.contains("elsewhere"), "{screen}"),
        }
    }
}

fn names_the_lanes_on_each_side_of_a_branch() {
    ["-O0", "-O2"].into_iter().for_each(|level| check_sides(level, None));
}

/// One has waves of 32 lanes, and the other reaches its stack through a buffer.
fn names_the_sides_of_a_branch_on_other_gpus() {
    check_sides("-O2", Some("gfx1100"));
    check_sides("-O0", Some("gfx90a"));
}

fn shows_values_beside_lines_and_lds_without_its_name() {
    let script = format!(
        "tbreak {FILE}:{}\nrun\n:lane 17\n:screen\n:expect LDS: 512 bytes\n:key V\n:expect 8×8 f64 in LDS\n\
         :element 5 1\n:expect [5][1] = 9.5\n:lds u32\n:expect 8×16 u32 in LDS",
        mark(BRANCHES, "nested")
    );
    let screen = screens(&debug("120x36", &script)).remove(0);
    assert!(row(&screen, "nested").contains("◂ t = 17"), "{screen}");
    assert!(!row(&screen, "joined").contains('◂'), "a line that has not run has no values\n{screen}");
}

fn a_step_sends_under_a_thousand_bytes() {
    const STEPS: usize = 8;
    let source = "tests/programs/steps.hip";
    let start = format!("tbreak steps.hip:{}", mark(source, "top") + 2);
    let mut terminal = wavebreak().args(["-ex", &start, "-ex", "run"]).arg(compile(source)).arg("64").terminal(160, 48);
    terminal.wait_for("1 + lane").keys("n").wait_for("3 + lane");
    // A step that the machine holds up is drawn twice, so the cheapest one counts.
    let step = |last: usize| {
        let before = terminal.received().len();
        terminal.keys("n").wait_for(&format!(" {} + lane", last * (last + 1) / 2));
        terminal.received().len() - before
    };
    let bytes: Vec<_> = (3..3 + STEPS).map(step).collect();
    assert!(bytes.iter().any(|&bytes| bytes < 1000), "{bytes:?}");
}
