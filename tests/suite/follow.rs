//! Triage of programs as people launch them: scripts, Python's workers and MPI jobs, and what can fail on the way.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

const FILL: &str = "tests/cases/first-use/fill.hip";
pub const RANKS: &str = "tests/programs/gpu_ranks.hip";
const MPIRUN: [&str; 3] = ["mpirun", "--allow-run-as-root", "--oversubscribe"];

pub fn tests() -> Vec<Trial> {
    let mpi = Need::Program("mpirun");
    trials![
        Need::Gpu => finds_a_fault_however_its_process_is_started,
            finds_a_fault_with_gdbs_own_following_of_forks, breakpoints_apply_to_followed_processes,
            a_process_that_cannot_be_followed_runs_on_and_is_no_pass, says_that_children_were_not_followed,
            follows_behind_a_launcher, children_with_no_probe_are_no_pass,
            no_process_waits_for_a_wavebreak_that_was_killed;
        Need::Gpu, Need::Program("python3") => finds_a_fault_in_pythons_workers;
        Need::EndlessKernel => explains_a_workers_hang_and_leaves_no_process;
        Need::Gpu, mpi => merges_equal_faults_and_tells_where_the_others_wait, names_a_rank_that_was_killed,
            a_debugger_that_dies_costs_its_rank_alone;
        Need::Gpu => a_debugger_that_is_silent_costs_its_process_alone;
        Need::EndlessKernel, mpi => attaches_to_a_launchers_ranks, ctrl_c_explains_a_scripts_mpi_job;
        Need::Host, mpi => tells_where_ranks_wait_that_use_no_gpu;
        Need::Host => names_the_child_that_a_script_waits_for, a_script_keeps_its_streams_and_its_exit_code, a_script_runs_again_in_a_session,
            refuses_what_cannot_be_run;
    ]
}

pub fn ranks_program() -> PathBuf {
    compile_for_mpi(RANKS)
}

/// The pid that a rank of [`RANKS`] has printed.
pub fn pid_of_rank(job: &mut Running, rank: u32) -> i32 {
    let start = format!("rank {rank} is process ");
    job.wait_for(&start);
    job.output().concat().lines().find_map(|line| line.split_once(&start)?.1.parse().ok()).unwrap()
}

pub fn tracer_of(pid: i32) -> i32 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix("TracerPid:")?.trim().parse().ok()).unwrap()
}

pub fn kill(pid: i32, signal: Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// `ranks 0-2 wait in …`, for each of a report's findings.
pub fn findings(report: &Value) -> Vec<String> {
    let sentence = |it: &Value| format!("{} {}", it["who"].as_str().unwrap(), it["text"].as_str().unwrap());
    report["findings"].as_array().unwrap_or_else(|| panic!("{report:#}")).iter().map(sentence).collect()
}

pub fn faulted(who: &str) -> String {
    format!("{who} faulted: Out-of-bounds write to `out` in scale at gpu_ranks.hip:{}", mark(RANKS, "fault"))
}

pub fn waiting(who_waits: &str) -> String {
    format!("{who_waits} in MPI_Allreduce at gpu_ranks.hip:{}", mark(RANKS, "wait"))
}

/// A folder with `./fill`, which faults.
pub fn with_fill() -> Scratch {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(compile(FILL), scratch.path("fill")).unwrap();
    scratch
}

fn triage(scratch: &Scratch) -> Run {
    wavebreak().within(scratch).arg("triage")
}

#[track_caller]
pub fn assert_found_fill(outcome: &Outcome) {
    let fault = &outcome.assert_code(1).assert_no_leftovers().json()["faults"][0];
    let found = json!([fault["instructions"][0]["line"], fault["lanes"], fault["launch"]["number"], fault["rank"]]);
    assert_eq!(found, json!([line_of(FILL, "out[i + shift]"), "56-63", 1, null]), "{outcome}");
    assert!(fault["pid"].is_u64(), "{outcome}");
    assert!(!outcome.scratch.path("went-on").exists(), "{outcome}");
}

fn finds_a_fault_however_its_process_is_started() {
    let scratch = with_fill();
    scratch.stand_in("a=b.sh", "./fill | cat; touch went-on");
    scratch.stand_in("shim", r#"exec "$@""#);
    Run::new("sh").within(&scratch).args(["-c", "echo 'timeout 50 ./fill' >bare; chmod +x bare"]).run().assert_code(0);
    let commands: [&[&str]; 6] = [
        &["./a=b.sh"],
        &["bare"],
        &["./shim", "./fill"],
        &["sh", "-c", "setsid ./fill &"],
        &["sh", "-c", "export LD_PRELOAD=libm.so.6; ./fill; touch went-on"],
        &["sh", "-c", "env -i SOFTGPU_STATE_DIR=softgpu HSA_DISABLE_FRAGMENT_ALLOCATOR=1 ./fill; touch went-on"],
    ];
    for command in commands {
        assert_found_fill(&triage(&scratch).args(["--json", "--no-record"]).args(command).run());
    }
    let folders = scratch.path("home/.cache/wavebreak").read_dir().unwrap().flatten();
    assert_eq!(folders.filter(|entry| entry.path().is_dir()).count(), 0);
}

fn finds_a_fault_in_pythons_workers() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(compile_with(FILL, &["-g", "-shared", "-fPIC"]), scratch.path("libfill.so")).unwrap();
    for mode in ["fork", "pool"] {
        let run = triage(&scratch).args(["--json", "python3"]).arg(project_file("tests/cases/first-use/fill.py"));
        let report = run.arg(mode).run().assert_code(1).assert_no_leftovers().json();
        assert_eq!(report["faults"][0]["instructions"][0]["line"], line_of(FILL, "out[i + shift]"), "{report:#}");
    }
}

fn explains_a_workers_hang_and_leaves_no_process() {
    let scratch = Scratch::new();
    // These three outlive their parent, ignore SIGTERM, and have left its session.
    let body = "(sleep 500 &); (trap '' TERM; sleep 501) & setsid sleep 502 & \"$@\"; touch went-on";
    let run = triage(&scratch).args(["--json", "--lock=lock"]).arg(scratch.stand_in("hang.sh", body));
    let mut job = run.arg(compile("tests/programs/launches.hip")).arg("hang").spawn();
    job.wait_for("queued");
    job.signal(Signal::INT);
    let outcome = job.wait();
    assert!(outcome.scratch.processes().is_empty(), "{:?}", outcome.scratch.processes());
    let report = outcome.assert_code(1).json();
    assert!(report["outcome"] == "hang" && report["hang"]["launch"]["line"].is_u64(), "{report:#}");
    assert!(!scratch.path("went-on").exists());
}

fn finds_a_fault_with_gdbs_own_following_of_forks() {
    let settings = ["-ex", "set detach-on-fork off", "-ex", "set schedule-multiple on"];
    let script = project_file("tests/cases/first-use/fill.sh");
    assert_found_fill(&triage(&with_fill()).arg("--json").args(settings).arg("bash").arg(script).run());
}

fn breakpoints_apply_to_followed_processes() {
    let outcome = triage(&with_fill()).args(["-ex", "break fill", "-ex", "run", "sh", "-c", "./fill; true"]).run();
    outcome.assert_code(0).assert_stdout("Stopped with waves in fill at fill.hip:").assert_no_leftovers();
    outcome.assert_lacks("never placed");
}

/// A debugger that starts only once, or whose later starts do this.
fn only_first_debugger(scratch: &Scratch, later: &str) -> Run {
    scratch.stand_in("gdb-once", &format!("mkdir started 2>/dev/null && exec rocgdb \"$@\"\n{later}"));
    triage(scratch).args(["--gdb", "./gdb-once"])
}

fn a_process_that_cannot_be_followed_runs_on_and_is_no_pass() {
    let scratch = Scratch::new();
    let run = only_first_debugger(&scratch, "echo no licence >&2; exit 3");
    let run = run.args(["--json", "--junit", "j.xml", "--out", "out", "sh", "-c", "$0 && touch went-on"]);
    let outcome = run.arg(compile("samples/saxpy.hip")).run();
    let report = outcome.assert_code(2).assert_no_leftovers().json();
    let unseen = report["unseen"][0].as_str().unwrap();
    assert!(unseen.contains("(saxpy)") && unseen.contains("no licence") && report["exit_code"] == 0, "{outcome}");
    assert!(scratch.path("went-on").exists());
    let junit = scratch.read("j.xml");
    assert!(junit.contains(r#"errors="1" failures="0""#) || junit.contains(r#"failures="0" errors="1""#), "{junit}");
    wavebreak().within(&scratch).args(["merge", "out"]).run().assert_code(1).assert_stdout("(saxpy)");
}

fn no_process_waits_for_a_wavebreak_that_was_killed() {
    let scratch = Scratch::new();
    let run = only_first_debugger(&scratch, "touch asked; exec cat >/dev/null 3>&1");
    let run = run.args(["sh", "-c", "($0 && touch went-on) & wait"]).arg(compile("samples/saxpy.hip"));
    let mut job = run.spawn();
    wait_until("the process is held", || scratch.path("asked").exists());
    job.signal(Signal::KILL);
    job.wait();
    wait_until("the process has gone on", || scratch.path("went-on").exists());
    scratch.assert_no_leftovers();
}

fn says_that_children_were_not_followed() {
    let outcome = triage(&with_fill()).args(["--follow=off", "sh", "-c", "./fill; true"]).run();
    outcome.assert_code(0).assert_stderr("The program's children ran with no debugger: --follow is off.");
}

fn follows_behind_a_launcher() {
    let scratch = with_fill();
    scratch.stand_in("run.sh", "./fill; touch went-on");
    assert_found_fill(&triage(&scratch).args(["--json", "--launcher", "env", "./run.sh"]).run());
}

fn children_with_no_probe_are_no_pass() {
    let scratch = with_fill();
    // The script that installs the probe behind a launcher takes any complaint for a file that cannot be loaded.
    let tools = scratch.stand_in("tools/cat", "echo broken");
    scratch.stand_in("launcher", &format!(r#"PATH={}:$PATH exec "$@""#, tools.parent().unwrap().display()));
    scratch.stand_in("tools/mktemp", "exit 1");
    let outcome = triage(&scratch).args(["--launcher", "./launcher", "sh", "-c", "./fill; true"]).run();
    outcome.assert_code(2).assert_stderr("children ran with no debugger: the probe cannot be installed");
}

fn a_script_keeps_its_streams_and_its_exit_code() {
    let scratch = Scratch::new();
    scratch.stand_in("run.sh", r#"echo "$0 [$1]"; tr a-z A-Z; echo wrong >&2; exit 7"#);
    let outcome = triage(&scratch).args(["--gdb", "gdb", "./run.sh", "it's *"]).stdin("quiet\n").run();
    assert_eq!(outcome.assert_code(1).stdout, "./run.sh [it's *]\nQUIET\n");
    assert!(outcome.stderr.starts_with("wrong\nwavebreak: ./run.sh exited with code 7"), "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
}

fn a_script_runs_again_in_a_session() {
    let scratch = Scratch::new();
    scratch.stand_in("run.sh", r#"echo "$1" >>runs; exec true"#);
    let session = wavebreak().within(&scratch).script("run\nrun").args(["--gdb", "gdb", "./run.sh", "one"]);
    session.run().assert_code(0).assert_lacks("no debug information");
    assert_eq!(scratch.read("runs"), "one\none\n");
}

fn refuses_what_cannot_be_run() {
    let scratch = Scratch::new();
    scratch.write("run.sh", "#!/bin/sh\n");
    triage(&scratch).args(["--gdb", "gdb", "./run.sh"]).run().assert_code(2).assert_stderr("`chmod +x ./run.sh`");
    triage(&scratch).args(["--node-launcher", "ssh '{host}", "true"]).run().assert_code(2).assert_stderr("quote");
    triage(&scratch).args(["--shared-folder", "none", "true"]).run().assert_code(2).assert_stderr("no such folder");
}

fn merges_equal_faults_and_tells_where_the_others_wait() {
    let scratch = Scratch::new();
    let run = triage(&scratch).args(["--json", "--out", "out"]).args(MPIRUN).args(["-n", "4"]);
    let report = run.arg(ranks_program()).args(["fault", "1", "3"]).run().assert_code(1).assert_no_leftovers().json();
    assert_eq!(findings(&report), [faulted("ranks 1, 3"), waiting("ranks 0, 2 wait")]);
    let (faults, rank) = (report["faults"].as_array().unwrap(), &report["processes"][1]);
    assert_eq!(json!([faults.len(), faults[0]["rank"], faults[0]["ranks"]]), json!([1, 1, "1, 3"]));
    assert_eq!(json!([faults[0]["pid"], faults[0]["launch"]["line"]]), json!([rank["pid"], mark(RANKS, "launch")]));
    let page = scratch.read("out/rank-0.txt");
    assert!(page.contains("In rank 1 (gpu_ranks, process ") && page.contains(&waiting("■ ranks 0, 2 wait")), "{page}");

    let merged = wavebreak().within(&scratch).args(["merge", "out"]).run();
    merged.assert_code(1).assert_stdout("4 of 4 ranks reported").assert_stdout(&faulted("ranks 1, 3"));
    let replay = wavebreak().within(&scratch).args(["replay", report["recording"].as_str().unwrap()]);
    let replayed = replay.script(":assert /faults/0/rank = 1\n:assert /faults/0/lanes = 56-63\n:report").run();
    assert_eq!(findings(&replayed.assert_code(0).reports()[0]), findings(&report));
}

fn names_a_rank_that_was_killed() {
    let run = triage(&Scratch::new()).args(MPIRUN).args(["-n", "2"]).arg(ranks_program()).args(["die", "1"]);
    run.run().assert_code(1).assert_stderr("wavebreak: rank 1 was killed by SIGKILL.").assert_no_leftovers();
}

fn a_debugger_that_dies_costs_its_rank_alone() {
    let run = triage(&Scratch::new()).env("PAUSE", "1").arg("--json").args(MPIRUN).args(["-n", "3"]);
    let mut job = run.arg(ranks_program()).args(["fault", "2"]).spawn();
    let rank = pid_of_rank(&mut job, 0);
    kill(tracer_of(rank), Signal::KILL);
    wait_until("the rank runs alone", || tracer_of(rank) == 0);
    job.scratch.write("go", "");
    let report = job.wait().assert_code(1).assert_no_leftovers().json();
    assert_eq!(
        findings(&report),
        [faulted("rank 2"), waiting("rank 1 waits"), "rank 0 was lost with its debugger".into()]
    );
    assert!(report["unseen"][0].as_str().unwrap().starts_with("The debugger of rank 0 "), "{report:#}");
}

fn attaches_to_a_launchers_ranks() {
    let run = Run::new(MPIRUN[0]).args(&MPIRUN[1..]).args(["-n", "3"]).arg(ranks_program()).args(["hang", "1"]);
    let mut job = run.spawn();
    let ranks = [0, 1, 2].map(|rank| pid_of_rank(&mut job, rank));
    let run = triage(&job.scratch).args(["--json", "--timeout", "1", "-p", &job.pid().to_string()]);
    let report = run.run().assert_code(1).json();
    let hung = format!("rank 1 did not finish: Likely deadlock in await at gpu_ranks.hip:{}", mark(RANKS, "hang"));
    assert_eq!(findings(&report), [hung, waiting("ranks 0, 2 wait")]);
    assert_eq!((ranks.map(tracer_of), job.is_running()), ([0; 3], true));
}

/// The terminal signals `mpirun` too, which has no debugger to keep the signal from it.
fn ctrl_c_explains_a_scripts_mpi_job() {
    let scratch = Scratch::new();
    scratch.stand_in("run.sh", &format!(r#"{} -n 2 "$1" hang 1; touch went-on"#, MPIRUN.join(" ")));
    let mut terminal = triage(&scratch).arg("./run.sh").arg(ranks_program()).terminal(120, 70);
    terminal.wait_for("rank 0 is process").wait_for("rank 1 is process").send("\x03");
    terminal.wait_for("rank 1 did not finish: Likely deadlock").wait_for(&waiting("rank 0 waits"));
    assert_eq!(terminal.wait_for_exit().code(), Some(1));
    scratch.assert_no_leftovers();
    assert!(!scratch.path("went-on").exists());
}

fn names_the_child_that_a_script_waits_for() {
    let run = triage(&Scratch::new()).args(["--gdb", "gdb", "sh", "-c", "$0 wait; true"]);
    let mut job = run.arg(compile("tests/programs/unattended.c")).spawn();
    job.wait_for("waiting");
    job.signal(Signal::INT);
    job.wait().assert_code(1).assert_stdout("waiting for a child").assert_stdout("(unattended)").assert_no_leftovers();
}

fn tells_where_ranks_wait_that_use_no_gpu() {
    let run = triage(&Scratch::new()).args(["--gdb", "gdb", "--json"]).args(MPIRUN).args(["-n", "2", "--tag-output"]);
    let mut job = run.args(["sh", "-c", "$0 wait; true"]).arg(compile("tests/programs/unattended.c")).spawn();
    job.wait_for(",0]<stderr>:waiting");
    job.wait_for(",1]<stderr>:waiting");
    job.signal(Signal::INT);
    let findings = findings(&job.wait().assert_code(1).assert_no_leftovers().json());
    let place = format!("at unattended.c:{}", mark("tests/programs/unattended.c", "wait"));
    assert!(findings[0].starts_with("ranks 0-1 wait in ") && findings[0].ends_with(&place), "{findings:?}");
}

/// It takes half a minute, in which nothing runs.
fn a_debugger_that_is_silent_costs_its_process_alone() {
    let script = r#"RANK=0 "$0" & until [ -e go ]; do sleep 0.2; done; RANK=1 ./fill"#;
    let scratch = with_fill();
    let run = triage(&scratch).args(["--json", "sh", "-c", script]).arg(compile("tests/programs/idle.hip"));
    let mut job = run.spawn();
    kill(tracer_of(pid_of_rank(&mut job, 0)), Signal::STOP);
    scratch.write("go", "");
    let report = job.wait().assert_code(1).assert_no_leftovers().json();
    let findings = findings(&report);
    assert!(findings[0].starts_with("rank 1 faulted") && findings[1].starts_with("rank 0 was lost"), "{findings:?}");
    assert!(report["unseen"][0].as_str().unwrap().contains("no answer for 30 s"), "{report:#}");
}
