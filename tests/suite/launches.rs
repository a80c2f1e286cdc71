//! What the probe notes in a program: its launches, allocations and failed calls.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

const LAUNCHES: &str = "tests/programs/launches.hip";
const ALLOCATIONS: &str = "tests/programs/allocations.hip";
const REACH: &str = "tests/programs/reach_hip.c";
const REAL_HIP: &str = "WAVEBREAK_REAL_HIP";
/// `clear` comes first, and then steps 0 to 6.
const BAD_LAUNCH: u32 = 8;

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu =>
            a_fault_names_its_launch_and_its_buffer,
            a_hang_names_its_launch,
            names_no_single_launch_among_streams,
            notes_every_kind_of_allocation,
            an_unread_launch_error_is_a_finding,
            a_launch_error_that_was_read_is_none,
            a_session_stops_for_an_unread_launch_error,
            the_pane_lists_calls_live_and_in_replay,
            notes_nothing_when_switched_off,
            an_attach_knows_launches_only_with_the_probe,
            sees_hip_by_every_route;
        Need::Gpu, Need::Program("env") => works_behind_a_launcher;
        Need::Host => keeps_the_users_preloaded_library;
        Need::Host, Need::Data(REAL_HIP) => sees_amds_runtime_by_every_route, reads_a_core_file,
    ]
}

fn optimised() -> PathBuf {
    compile_with(LAUNCHES, &["-g", "-O2", "-w"])
}

fn triage() -> Run {
    wavebreak().args(["triage", "--json"])
}

#[track_caller]
fn assert_is_bad_launch(launch: &Value) {
    let seen = ["number", "certainty", "kernel", "line", "function", "grid", "block"].map(|field| &launch[field]);
    assert_eq!(
        json!(seen),
        json!([BAD_LAUNCH, "exact", "smooth", mark(LAUNCHES, "even"), "main", [1, 1, 1], [64, 1, 1]])
    );
}

/// Five later launches of the kernel are queued behind it. At -O0 the caller is a stub and a header's template, and
/// at -O2 those are inlined.
fn a_fault_names_its_launch_and_its_buffer() {
    for program in [compile(LAUNCHES), optimised()] {
        let report = triage().arg(program).arg("fault").run().assert_code(1).json();
        assert_is_bad_launch(&report["faults"][0]["launch"]);
        let buffer = &report["faults"][0]["buffer"];
        assert_eq!(json!([buffer["size"], buffer["allocated_at"]["line"]]), json!([1024, mark(LAUNCHES, "allocate")]));

        let launches = report["launches"].as_array().unwrap();
        let brief = |launch: &Value| json!([launch["number"], launch["kernel"], launch["line"]]);
        assert_eq!(brief(&launches[0]), json!([13, "smooth", mark(LAUNCHES, "odd")]));
        assert_eq!(brief(&launches[12]), json!([1, "clear", mark(LAUNCHES, "clear")]));
        assert_eq!(report["unseen"], json!([]));
    }
}

fn a_hang_names_its_launch() {
    let script = format!("tbreak {}\nrun\n:report\ncontinue &\n:sleep 1\n:diagnose\n:report", mark(LAUNCHES, "wait"));
    let reports = wavebreak().script(&script).arg(optimised()).arg("hang").run().assert_code(0).reports();
    assert_eq!(reports[0]["launches"][0]["number"], 13);
    assert_is_bad_launch(&reports[1]["hang"]["launch"]);
}

fn names_no_single_launch_among_streams() {
    let report = triage().arg(optimised()).arg("streams").run().assert_code(1).json();
    let launch = &report["faults"][0]["launch"];
    assert_eq!(json!([launch["number"], launch["line"], launch["certainty"]]), json!([null, null, "unknown"]));
    let [first, last] = [0, 1].map(|end| launch["between"][end].as_u64().unwrap());
    assert!((first..=last).contains(&BAD_LAUNCH.into()), "{launch}");
}

fn notes_every_kind_of_allocation() {
    let program = compile_with(ALLOCATIONS, &["-g", "-O2", "-w"]);
    for mode in ["pitch", "managed", "pinned", "async", "threads"] {
        let report = triage().arg(&program).arg(mode).run().assert_code(1).json();
        let buffer = &report["faults"][0]["buffer"];
        let seen = json!([buffer["size"], buffer["allocated_at"]["line"], buffer["freed_at"]]);
        assert_eq!(seen, json!([3072, mark(ALLOCATIONS, mode), null]), "{mode}");
    }
}

fn an_unread_launch_error_is_a_finding() {
    for mode in ["unread", "unread-_exit"] {
        let report = triage().arg(optimised()).arg(mode).run().assert_code(1).json();
        let error = &report["hip_error"];
        let seen = json!([report["exit_code"], error["name"], error["call"], error["place"]["line"]]);
        assert_eq!(seen, json!([0, "hipErrorInvalidConfiguration", "hipLaunchKernel", mark(LAUNCHES, "too-wide")]));
    }
    // The program's own output is still in its buffer when the probe stops it.
    let outcome = wavebreak().arg("triage").arg(compile("tests/cases/reported/launch_unchecked.hip")).run();
    outcome.assert_code(1).assert_stdout("corner 0").assert_stdout("Its block has 2560 threads").assert_no_leftovers();
}

fn a_launch_error_that_was_read_is_none() {
    let outcome = triage().arg(optimised()).arg("read").run();
    assert_eq!(outcome.assert_code(0).assert_stderr("hipErrorInvalidConfiguration").json()["hip_error"], Value::Null);
}

fn a_session_stops_for_an_unread_launch_error() {
    let script = format!(
        "tbreak {}\nrun\n:report\ncontinue\n:expect Unchecked launch of clear\n:report\ncontinue\n:report",
        mark(LAUNCHES, "wait")
    );
    let reports = wavebreak().script(&script).arg(optimised()).arg("unread").run().assert_code(0).reports();
    assert_eq!(reports[0]["hip_error"], Value::Null, "the program may yet read it");
    assert_eq!(reports[1]["hip_error"]["place"]["line"], mark(LAUNCHES, "too-wide"));
    assert_eq!(reports[2]["exit_code"], 0);
}

fn the_pane_lists_calls_live_and_in_replay() {
    let scratch = Scratch::new();
    let check = format!(
        ":pane launches\n:expect ✖  #{BAD_LAUNCH} smooth\n:key end\n:expect 1,024 bytes to device\n:expect launches.hip:{}",
        mark(LAUNCHES, "copy")
    );
    wavebreak().within(&scratch).script(&format!("run\n{check}")).arg(optimised()).arg("fault").run().assert_code(0);
    // No pane was open here.
    wavebreak()
        .within(&scratch)
        .args(["triage", "--record", "run.wbr"])
        .arg(optimised())
        .arg("fault")
        .run()
        .assert_code(1);
    wavebreak().within(&scratch).args(["replay", "run.wbr"]).script(&check).run().assert_code(0);
}

fn notes_nothing_when_switched_off() {
    let report = triage().arg("--track-allocations=off").arg(optimised()).arg("fault").run().assert_code(1).json();
    let fault = &report["faults"][0];
    assert_eq!(json!([report["launches"], fault["launch"], fault["buffer"]["size"]]), json!([[], null, null]));
    let outcome = wavebreak().args(["triage", "--track-allocations=off", "--follow=off", "/usr/bin/env"]).run();
    outcome.assert_code(0).assert_lacks("wavebreak-probe");
}

fn an_attach_knows_launches_only_with_the_probe() {
    let scratch = Scratch::new();
    let probe = wavebreak().within(&scratch).arg("probe").run().assert_code(0).stdout.trim().to_owned();
    for preload in [&probe, ""] {
        let mut program = Run::new(optimised()).arg("hang").env("LD_PRELOAD", preload).spawn();
        program.wait_for("queued");
        let report = triage().args(["-p", &program.pid().to_string()]).run().assert_code(1).json();
        if preload.is_empty() {
            assert!(report["unseen"][0].as_str().unwrap().contains("LD_PRELOAD=$(wavebreak probe)"), "{report}");
        } else {
            assert_eq!(json!([report["launches"][0]["number"], report["unseen"]]), json!([13, []]));
        }
    }
}

/// The debugger's machine has another home folder, so the probe must get there through GDB.
fn works_behind_a_launcher() {
    let scratch = Scratch::new();
    let launcher = format!("env XDG_CACHE_HOME={}", scratch.path("far").display());
    for _first_and_later in 0..2 {
        let outcome = triage().within(&scratch).args(["--launcher", &launcher]).arg(optimised()).arg("fault").run();
        assert_is_bad_launch(&outcome.assert_code(1).json()["faults"][0]["launch"]);
    }
    assert_eq!(scratch.path("far/wavebreak").read_dir().unwrap().count(), 1);
    assert_eq!(scratch.path("home/.cache/wavebreak").read_dir().unwrap().count(), 0);
}

fn keeps_the_users_preloaded_library() {
    let run = || wavebreak().args(["triage", "--gdb", "gdb"]);
    let inherited =
        run().env("LD_PRELOAD", "libm.so.6").env("ASAN_OPTIONS", "detect_leaks=0").arg("/usr/bin/env").run();
    inherited
        .assert_stdout("LD_PRELOAD=libm.so.6:/")
        .assert_stdout("ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0");
    run().args(["--env", "LD_PRELOAD=libm.so.6", "/usr/bin/env"]).run().assert_stdout("LD_PRELOAD=libm.so.6:/");
}

fn linked_with(library: &Path, more: &[&str]) -> PathBuf {
    let folder = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
    compile_with(REACH, &[&["-g", "-DLINKED", library.to_str().unwrap(), &folder], more].concat())
}

#[track_caller]
fn assert_saw_the_launch(report: &Value) {
    let launch = &report["launches"][0];
    let seen = ["number", "call", "grid", "block", "shared", "line"].map(|field| &launch[field]);
    assert_eq!(json!(seen), json!([1, "hipModuleLaunchKernel", [2, 3, 4], [5, 6, 7], 128, mark(REACH, "launch")]));
    assert!(launch["error"].as_str().unwrap().starts_with("hipError"), "{launch}");
}

fn check_routes(debugger: &str, library: &Path, routes: &[&str]) {
    let run = || triage().args(["--gdb", debugger]);
    assert_saw_the_launch(&run().arg(linked_with(library, &[])).run().json());
    assert_saw_the_launch(&run().arg(linked_with(library, &["-fno-plt", "-fsanitize=address"])).run().json());
    let plugin = linked_with(library, &["-DPLUGIN", "-shared", "-fPIC"]);
    assert_saw_the_launch(&run().arg(compile(REACH)).arg("plugin").arg(plugin).run().json());
    for route in routes {
        assert_saw_the_launch(&run().arg(compile(REACH)).arg(route).arg(library).run().json());
    }
}

fn sees_hip_by_every_route() {
    let library =
        which::which("hipcc").unwrap().canonicalize().unwrap().parent().unwrap().join("../lib/libamdhip64.so");
    check_routes("rocgdb", &library, &["dlsym", "hipGetProcAddress"]);
}

/// With no GPU, its `hipGetProcAddress` fails like every other call.
fn sees_amds_runtime_by_every_route() {
    let library = data(REAL_HIP).join("lib/libamdhip64.so");
    check_routes("gdb", &library, &["dlsym"]);
    if !Path::new("/dev/kfd").exists() {
        let report = triage().args(["--gdb", "gdb"]).arg(linked_with(&library, &[])).arg("chevrons").run().json();
        let error = &report["hip_error"];
        assert_eq!(
            json!([error["name"], error["place"]["line"]]),
            json!(["hipErrorNoDevice", mark(REACH, "chevrons")])
        );
    }
}

fn reads_a_core_file() {
    let (scratch, program) = (Scratch::new(), linked_with(&data(REAL_HIP).join("lib/libamdhip64.so"), &[]));
    wavebreak().within(&scratch).args(["--gdb", "gdb"]).script("run\ngcore core").arg(&program).run().assert_code(0);
    assert_saw_the_launch(
        &triage().within(&scratch).args(["--gdb", "gdb", "--core", "core"]).arg(&program).run().json(),
    );
}
