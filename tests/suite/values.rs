//! The Values and Grid panes, `:find` and changing variables, against a live debugger.

use std::path::Path;

use serde_json::json;

use crate::support::*;

const LANES: &str = "tests/programs/lanes.hip";
const CONTAINERS: &str = "tests/programs/containers.cpp";
const SOFTMAX: &str = "samples/softmax.hip";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu => patterns_agree_with_the_program, tables_agree_lane_by_lane_under_divergence_in_a_partial_wave,
            an_edit_changes_exactly_those_elements, compares_lanes_and_waves, find_locates_the_single_nan,
            every_way_of_searching_agrees,
            arithmetic_on_whole_waves_agrees_with_gdbs_own, parts_of_locals_are_read_in_each_lane, find_can_be_cancelled, a_capture_replays_values_and_searches,
            breaks_for_one_work_item_or_workgroup, watchpoints_work_and_explain_their_limits,
            a_step_asks_as_much_whatever_the_waves_and_nothing_when_hidden, says_why_a_value_is_missing;
        Need::Knobs => upstream_gdb_says_what_it_lacks;
        Need::Host, Need::Program("c++") => containers_open_and_nothing_freezes, a_watch_neither_calls_nor_writes,
            watches_are_remembered;
        Need::Host, Need::Program("gfortran") => fortran_arrays_keep_their_bounds
    ]
}

fn play(program: &Path, script: &str) -> Run {
    wavebreak().script(script).args(["--size", "260x100", "--record", "test.wbr"]).arg(program)
}

/// With the system's own GDB, which finds the system's pretty-printers.
fn on_host(program: &Path, script: &str) -> Run {
    wavebreak().script(script).args(["--size", "200x100", "--gdb", "gdb"]).arg(program)
}

/// Runs to a marked line of `lanes.hip`, and zooms the Values pane on the first wave.
fn in_lanes(name: &str, script: &str) -> Run {
    let start =
        format!("tbreak lanes.hip:{}\nrun\n:goto (0,0,0)/0\n:pane values\n:zoom\n:expect half", mark(LANES, name));
    play(&compile(LANES), &format!("{start}\n{script}"))
}

fn in_softmax(script: &str) -> Run {
    play(&compile(SOFTMAX), &format!("tbreak softmax.hip:{}\nrun\n{script}", line_of(SOFTMAX, "out[i] = p;")))
}

fn in_containers(script: &str) -> Run {
    let start =
        format!("break containers.cpp:{}\nrun\n:pane values\n:zoom\n:expect squares", mark(CONTAINERS, "ready"));
    on_host(&compile(CONTAINERS), &format!("{start}\n{script}"))
}

/// The script that opens a row.
fn open(name: &str) -> String {
    format!(":screen\n:search {name}\n:key enter\n")
}

/// Asserts that the last line which shows this name holds all these texts.
#[track_caller]
fn assert_row(outcome: &Outcome, name: &str, texts: &[&str]) {
    let has_name = |line: &&str| line.trim_start_matches(['│', ' ', '▸', '▾']).starts_with(&format!("{name} "));
    let row = outcome.stdout.lines().rfind(has_name).unwrap_or_else(|| panic!("no `{name}` in\n{}", outcome.stdout));
    assert!(texts.iter().all(|text| row.contains(text)), "{texts:?} are not all in\n{row}");
}

fn patterns_agree_with_the_program() {
    let outcome = in_lanes(
        "all lanes",
        ":watch threadIdx.x * 2 + blockDim.x\n:watch isinf(1 / half)\n:lane 5\nnext\n:search pair\n:key enter\n:screen",
    )
    .run();
    outcome.assert_code(0).assert_stdout("threadIdx (5,0,0)  blockIdx (0,0,0)");
    assert_row(&outcome, "wide", &["1099511627761", "1099511627776 - 3·lane"]);
    assert_row(&outcome, "byte", &["200 in even lanes, 201 in odd"]);
    assert_row(&outcome, "half", &[" 2.5 ", "0.5·lane", "▁▁▁▁▁▂"]);
    assert_row(&outcome, "slot", &[" + 4·lane"]);
    assert_row(&outcome, "low", &[" -5 ", "-lane"]);
    assert_row(&outcome, "high", &["0.25 + lane"]);
    assert_row(&outcome, "result", &["• 50 ", "10·lane"]);
    assert_row(&outcome, "threadIdx.x * 2 + blockDim.x", &[" 110 ", "100 + 2·lane"]);
    assert_row(&outcome, "isinf(1 / half)", &["false, except lane 0 = true"]);
}

fn tables_agree_lane_by_lane_under_divergence_in_a_partial_wave() {
    // The first is read from private memory whole, and the second by GDB in each lane.
    for name in ["result", "result + 0"] {
        let script = format!(
            ":watch {name}\n:goto (0,0,0)/1\n:lane 2\n:expect inactive lane\n:key enter\n:screen\n:lane 36\n:expect unused lane"
        );
        let outcome = in_lanes("divergent", &script).run();
        outcome.assert_code(0);
        let lines = outcome.stdout.lines().filter_map(|line| line.strip_prefix("│     lane "));
        let shown: Vec<_> = lines.flat_map(|line| line.trim_end_matches('│').split_whitespace().skip(1)).collect();
        let expected: Vec<_> =
            (64..128).map(|i| if i < 100 && i % 3 != 0 { (10 * i).to_string() } else { "·".into() }).collect();
        assert_eq!(shown, expected, "{}", outcome.stdout);
    }
}

fn an_edit_changes_exactly_those_elements() {
    let finish = "continue\n:pane program\n:screen";
    let one = format!(":goto (0,0,0)/1\n:lane 7\n:screen\n:search result\n:edit-value -5\n:expect -5 … 1176\n{finish}");
    in_lanes("store", &one).run().assert_code(0).assert_stdout("changed: [71]=-5.");

    let all =
        format!(":goto (0,0,0)/1\n:screen\n:search result\n:edit-all-lanes threadIdx.x\n:expect 64 + lane\n{finish}");
    let changed: String = (64..100).filter(|i| i % 3 != 0).map(|i| format!(" [{i}]={}", 3 * i)).collect();
    let outcome = in_lanes("divergent", &all).run();
    outcome.assert_code(0).assert_stdout(&format!("changed:{changed}."));
}

fn compares_lanes_and_waves() {
    let outcome = in_lanes("store", ":lane 3\n:compare lane 4\n:screen").run();
    assert_row(outcome.assert_code(0), "result", &[" 30 ", "≠", " 48 "]);
    assert!(!outcome.stdout.lines().any(|line| line.contains(" out ") && line.contains('≠')), "{}", outcome.stdout);
    let outcome = in_lanes("store", ":lane 3\n:key =\n:goto (0,0,0)/1\n:screen").run();
    assert_row(outcome.assert_code(0), "i", &[" 67 ", "64 + lane", "≠", " 3 "]);
}

fn find_locates_the_single_nan() {
    let script = ":find isnan(p)\n:expect 1 lane in 1 of 512 waves\n:expect 128 of 128 workgroups\n:report\n:key enter\n\
                  :pane values\n:expect 0, except lane 37 = NaN\n:expect threadIdx (101,0,0)  blockIdx (3,0,0)\nnext\n:report";
    let scratch = Scratch::new();
    let reports = in_softmax(&format!(":all-to-cursor\n{script}")).within(&scratch).run().assert_code(0).reports();
    let replay = wavebreak().args(["replay", "test.wbr"]).script(":seek previous\n:report").within(&scratch).run();
    assert_eq!(replay.assert_code(0).reports()[0]["found"], reports[0]["found"], "a stop replays as it was left");
    assert_eq!(reports[0]["found"], json!([{"wave": "(3,0,0)/1", "lanes": "37"}]));
    assert_eq!(reports[0]["search"]["searched"], 512);
    assert_eq!(reports[1].get("found"), None, "a step outdates the search");
}

fn every_way_of_searching_agrees() {
    let expected = json!([{"wave": "(0,0,0)/0", "lanes": "61-62"}, {"wave": "(0,0,0)/1", "lanes": "0-1, 3"}]);
    // By private memory and by `lane apply`, in the kernel and in a callee; and lane by lane in a caller's frame.
    for (name, conditions) in [
        (
            "divergent",
            &[
                "half >= 30 && i < 68",
                "!(half < 30 || isinf(half)) && fabs(half) <= 33.5 && i != 99",
                "byte > 199 && i > 59 && i <= 67",
                "i + 0 >= 60 && threadIdx.x < 68",
            ][..],
        ),
        ("callee", &["value >= 60 && value < 68", "(int)value / 4 == 15 || value / 4 == 16", "half >= 30 && i < 68"]),
    ] {
        let searches: String = conditions.iter().map(|condition| format!(":find {condition}\n:report\n")).collect();
        let script = format!("tbreak lanes.hip:{}\nrun\n{searches}", mark(LANES, name));
        let reports = play(&compile(LANES), &script).run().assert_code(0).reports();
        assert_eq!(
            reports.iter().map(|report| &report["found"]).collect::<Vec<_>>(),
            vec![&expected; conditions.len()]
        );
    }
    in_lanes("store", ":find isnan(nothing)").run().assert_code(1).assert_stderr("`nothing` is not in scope");
    in_lanes("store", ":find i = 3").run().assert_code(1).assert_stderr("would change the program");
}

fn arithmetic_on_whole_waves_agrees_with_gdbs_own() {
    let conditions = [
        "wide % 7 == 3 && wide >> 8 > i",
        "(byte & 1) - 1 < 0 && result - 500u < 100",
        "fabs(half * 0.1f - 2.5) < 0.3 || i / 8 * 8 == half",
        "slot != 0 && (~i ^ result) << 28 < 0",
        "threadIdx.x % 7 == blockIdx.x + gridDim.x && result % blockDim.x < 50",
        "(int)half == 20 || (unsigned char)(i * 9) < 5 || (float)wide == wide + i && (long)slot % 32 == 4",
        "pair.low < -90 || (int)pair.high == 7",
    ];
    // Only GDB knows `?:`.
    let script = conditions.map(|it| format!(":find {it}\n:report\n:find ({it}) ? 1 : 0\n:report\n")).concat();
    let scratch = Scratch::new();
    let reports = in_lanes("store", &script).within(&scratch).run().assert_code(0).reports();
    for (condition, pair) in conditions.iter().zip(reports.chunks(2)) {
        assert_ne!(pair[0]["found"], json!([]), "{condition}");
        assert_eq!(pair[0]["found"], pair[1]["found"], "{condition}");
    }
    let recording = zstd::decode_all(&std::fs::read(scratch.path("test.wbr")).unwrap()[..]).unwrap();
    assert_eq!(String::from_utf8_lossy(&recording).matches("\"TestLanes\"").count(), conditions.len());
}

fn parts_of_locals_are_read_in_each_lane() {
    const PARTS: &str = "tests/programs/parts.hip";
    let script = format!(
        "tbreak parts.hip:{}\nrun\n:goto (0,0,0)/0\n:pane values\n:zoom\n:expect flags\n{}:expect all 5\n",
        mark(PARTS, "ready"),
        open("flags")
    );
    // The first lanes of a workgroup, which is 4 by 4 by 2.
    let searches = [
        ("flags.low == 5 && flags.high == 1", "8-15"),
        ("row[1] == 3 && cell.sides[1] > 0", "2"),
        ("own[0] == 4 || cell.next[0] == 4", "2-3"),
        ("threadIdx.y == 3 && threadIdx.z == 1 && blockIdx.y == 0", "28-31"),
    ];
    let finds = searches.map(|(condition, _)| format!(":find {condition}\n:report\n")).concat();
    let reports = play(&compile(PARTS), &(script + &finds)).run().assert_code(0).reports();
    let expected = searches.map(|(_, lanes)| json!([{"wave": "(0,0,0)/0", "lanes": lanes}]));
    assert_eq!(reports.iter().map(|report| report["found"].clone()).collect::<Vec<_>>(), expected);
}

fn find_can_be_cancelled() {
    let place = format!("tbreak softmax.hip:{}", line_of(SOFTMAX, "out[i] = p;"));
    let mut terminal = wavebreak().args(["-ex", &place, "-ex", "run"]).arg(compile(SOFTMAX)).terminal(160, 48);
    terminal.wait_for("512 waves");
    terminal.send(":find isnan(p) ? 1 : 0\r");
    terminal.wait_for("★ (3,0,0)/1 lane 37");
    terminal.send("\x03");
    terminal.wait_for("cancelled with");
}

fn a_capture_replays_values_and_searches() {
    let scratch = Scratch::new();
    let live = in_lanes("divergent", ":watch i * 2\n:capture");
    live.within(&scratch).run().assert_code(0);
    let script =
        ":seek end\n:pane values\n:zoom\n:expect 2·lane\n:goto (0,0,0)/1\n:lane 4\n:screen\n:find half > 48.2\n:report";
    let outcome = wavebreak().args(["replay", "test.wbr", "--size", "200x60"]).script(script).within(&scratch).run();
    assert_row(outcome.assert_code(0), "result", &[" 680 ", "640 + 10·lane"]);
    assert_eq!(outcome.reports()[0]["found"], json!([{"wave": "(0,0,0)/1", "lanes": "33-34"}]));
}

fn breaks_for_one_work_item_or_workgroup() {
    let program = compile("samples/saxpy.hip");
    let cursor = ":expect saxpy.hip\n:search y[i] = a *";
    let script = format!(
        "{cursor}\n:break-item (0,0,0)[70]\nrun\n:pane values\n:expect threadIdx (70,0,0)\ncontinue\n:assert /outcome = exited"
    );
    play(&program, &script).run().assert_code(0);
    let script = format!("{cursor}\n:break-workgroup (7,0,0)\nrun\n:assert /outcome = exited");
    play(&program, &script).run().assert_code(0);
    let script = format!("{cursor}\n:break-workgroup (0,0,0)\nrun\n:assert /outcome = stopped");
    play(&program, &script).run().assert_code(0);
}

fn watchpoints_work_and_explain_their_limits() {
    let script = format!(
        ":lane 5\n{}:screen\n:search *slot\n:key W\n:expect Watchpoint 2\ncontinue\n:pane console\n:expect New value = 60",
        open("slot")
    );
    in_lanes("all lanes", &script).run().assert_code(0);
    in_lanes("all lanes", ":watchpoint *out@100").run().assert_code(1).assert_stderr("32 bytes in all");
}

fn a_step_asks_as_much_whatever_the_waves_and_nothing_when_hidden() {
    const OURS: [&str; 6] = ["Variables", "Stored", "LaneVariables", "Inspect", "Children", "AcrossLanes"];
    // The commands that the pane sent for one step, and in how many round trips.
    let cost = |workgroups: &str, pane: &str| {
        let line = line_of("samples/reduce.hip", "int t = threadIdx.x;");
        let script = format!("tbreak reduce.hip:{line}\nrun\n:watch t + 1\n:pane {pane}\nnext\n:screen\nnext\n:screen");
        let outcome = play(&compile("samples/reduce.hip"), &script).arg(workgroups).run();
        let recording = std::fs::read(outcome.assert_code(0).scratch.path("test.wbr")).unwrap();
        let text = String::from_utf8(zstd::decode_all(&recording[..]).unwrap()).unwrap();
        let (mut commands, mut trips, mut is_asking) = (0, 0, false);
        for entry in text.rsplit("*stopped").next().unwrap().lines().filter_map(|line| line.splitn(3, ' ').nth(2)) {
            let sent = entry.strip_prefix("> ").map(|sent| serde_json::from_str::<serde_json::Value>(sent).unwrap());
            is_asking &= sent.is_some();
            if let Some(sent) = sent.filter(|sent| OURS.iter().any(|name| sent["query"].get(name).is_some())) {
                commands += sent["commands"].as_array().unwrap().len();
                trips += usize::from(!std::mem::replace(&mut is_asking, true));
            }
        }
        (commands, trips)
    };
    let (few, many) = (cost("16", "values"), cost("256", "values"));
    assert!(few.0 > 0 && few.1 <= 2, "{few:?}");
    assert_eq!(few, many);
    // The source shows values too, so it is hidden as well.
    assert_eq!(cost("16", "breakpoints\n:zoom"), (0, 0));
}

fn says_why_a_value_is_missing() {
    in_lanes(
        "store",
        ":watch *(int *)8\n:expect ✖ unreadable: Cannot access memory\n:watch nothing\n:expect is not in scope",
    )
    .run()
    .assert_code(0);
    let at_kernel = "tbreak softmax\nrun\n:pane values\n:zoom\n:screen";
    play(&compile_with(SOFTMAX, &["-g", "-O2"]), at_kernel).run().assert_code(0).assert_stdout("◌ optimised out");
    let at_kernel = "tbreak fill\nrun\n:pane values\n:zoom\n:screen";
    play(&compile_with(LANES, &["-O0"]), at_kernel).run().assert_code(0).assert_stdout(" arg0 ");
}

fn upstream_gdb_says_what_it_lacks() {
    let script = ":expect variables need ROCgdb\n:expect unreadable\n:expect-not ·lane\n:pane grid\n:expect size is unknown\n:find i > 0";
    in_lanes("store", script).env("SOFTGPU_UPSTREAM", "1").run().assert_code(1).assert_stderr("searching needs ROCgdb");
}

fn containers_open_and_nothing_freezes() {
    let more = open("… more");
    let script = [
        format!("{}:expect unreadable\n:key enter\n", open("garbage")),
        format!("{}{more}{more}:expect [150]\n:expect 1.5\n:key enter\n", open("huge")),
        format!("{}{}:screen\n", open("places"), open("[7]")),
        format!("{}:expect area\n{}{}:screen\n", open("shape"), open("corners"), open("[1]")),
        format!(":key home\n{}:screen\n:search [2]\n:edit-value 44\nnext\n:screen\n", open("squares")),
        "continue\n:pane program\n:expect total 42, square 44, calls 0".into(),
    ];
    let outcome = in_containers(&script.concat()).run();
    outcome.assert_code(0).assert_lacks("\x1b");
    assert_row(&outcome, "name", &[r#""wave \033[31m""#]);
    assert_row(&outcome, "y", &[" 4 "]);
    assert_row(&outcome, "[9]", &[" 81 "]);
}

fn a_watch_neither_calls_nor_writes() {
    let script = ":watch count_call()\n:expect it would call a function\n:watch \"a \\\" b\"\nnext\n:expect was 1\n\
                  print count_call()\ncontinue\n:pane program\n:expect total 42, square 4, calls 1";
    in_containers(script).run().assert_code(0);
    in_containers(":watch total++").run().assert_code(1).assert_stderr("`++` would change the program");
}

fn watches_are_remembered() {
    let scratch = Scratch::new();
    for keys in [":watch total * 7\r", ":pane values\r"] {
        let mut terminal = wavebreak().within(&scratch).arg(compile(CONTAINERS)).terminal(120, 40);
        terminal.wait_for("int main()");
        terminal.send(keys);
        terminal.wait_for("Watching: total * 7");
        terminal.send("qy");
        terminal.wait_for_exit();
    }
}

fn fortran_arrays_keep_their_bounds() {
    let (scratch, source) = (Scratch::new(), "tests/programs/field.f90");
    Run::new("gfortran").args(["-g", "-o", "field"]).arg(project_file(source)).within(&scratch).run().assert_code(0);
    let start = format!(
        "break field.f90:{}\nrun\n:pane values\n:zoom\n:watch steps /= 3\n:watch isnan(probe%heat)\n",
        line_of(source, "! ready")
    );
    let script = [
        start,
        open("probe"),
        open("plane"),
        open("(:,3)"),
        ":screen\n:key home\n".into(),
        open("long"),
        ":screen".into(),
    ];
    let outcome = on_host(Path::new("./field"), &script.concat()).within(&scratch).run();
    assert_row(outcome.assert_code(0), "steps /= 3", &[".FALSE."]);
    assert_row(&outcome, "isnan(probe%heat)", &[".FALSE."]);
    assert_row(&outcome, "heat", &[" 1.5 "]);
    assert_row(&outcome, "(-5)", &[" -10 "]);
}
