//! Triage on every rank of a job, and `wavebreak merge`.

use serde_json::json;

use crate::support::*;

const RANKS: &str = "tests/programs/ranks.c";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Host, Need::Program("mpirun") => a_clean_job_is_not_disturbed, every_rank_reports_when_one_crashes,
            ranks_report_when_one_aborts_the_job;
        Need::Host => sigterm_leaves_a_report, an_alarm_does_not_end_other_ranks, an_earlier_job_is_never_counted,
            a_killed_rank_counts_as_having_run, reports_of_release_0_1_count_until_a_new_job_begins;
        => merges_ten_thousand_reports, names_what_it_cannot_read;
    ]
}

fn under_mpirun(arguments: &[&str]) -> Outcome {
    let program = compile_for_mpi(RANKS);
    let mpirun = Run::new("mpirun").args(["--allow-run-as-root", "--oversubscribe", "-n", "3"]);
    let triage = mpirun.args([env!("CARGO_BIN_EXE_wavebreak"), "triage", "--gdb", "gdb", "--out", "out"]);
    triage.arg(program).args(arguments).run()
}

fn merge(scratch: &Scratch) -> Outcome {
    wavebreak().within(scratch).args(["merge", "out"]).run()
}

fn a_clean_job_is_not_disturbed() {
    let job = under_mpirun(&[]);
    assert_eq!(job.assert_code(0).stdout, "sum 3\n");
    merge(&job.scratch).assert_code(0).assert_stdout("ranks 0-2 exited with code 0");
    let names = job.scratch.path("out").read_dir().unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(itertools::sorted(names).collect::<Vec<_>>(), [".job", "rank-0.json", "rank-1.json", "rank-2.json"]);
    let merged = wavebreak().within(&job.scratch).args(["merge", "--json", "out"]).run().json();
    assert!(merged["job"]["id"].is_string(), "{merged:#}");
}

fn every_rank_reports_when_one_crashes() {
    let job = under_mpirun(&["crash"]);
    job.assert_code(1).assert_no_leftovers();
    let merged = merge(&job.scratch);
    merged.assert_code(1).assert_stdout("rank 1 crashed: ").assert_stdout(&format!("ranks.c:{}", mark(RANKS, "crash")));
    merged.assert_stdout(&format!("ranks 0, 2 wait in MPI_Allreduce at ranks.c:{}", mark(RANKS, "wait")));
    let replay = wavebreak().within(&job.scratch).args(["replay", "out/rank-1.wbr"]);
    replay.script(":assert /signal = SIGSEGV").run().assert_code(0);
}

/// `MPI_Abort` has the launcher signal every rank at once, so there is no time for an alarm.
fn ranks_report_when_one_aborts_the_job() {
    let job = under_mpirun(&["abort"]);
    job.assert_code(3).assert_no_leftovers();
    merge(&job.scratch).assert_code(1).assert_stdout("wait in MPI_Allreduce");
}

fn as_rank(rank: &str, mode: &str) -> Run {
    let run = wavebreak().env("SLURM_PROCID", rank).env("SLURM_STEP_NUM_TASKS", "2");
    run.args(["triage", "--gdb", "gdb", "--out", "out"]).arg(compile("tests/programs/unattended.c")).arg(mode)
}

fn sigterm_leaves_a_report() {
    let mut rank = as_rank("1", "wait").spawn();
    rank.wait_for("waiting");
    rank.signal(Signal::TERM);
    let outcome = rank.wait();
    outcome.assert_code(1).assert_no_leftovers();
    let line = mark("tests/programs/unattended.c", "wait");
    merge(&outcome.scratch).assert_stdout(&format!("unattended.c:{line}")).assert_stdout("rank 0 left no report");
}

fn an_alarm_does_not_end_other_ranks() {
    let mut waiting = as_rank("0", "wait").spawn();
    waiting.wait_for("waiting");
    let scratch = waiting.scratch.clone();
    as_rank("1", "3").within(&scratch).run().assert_code(1);
    merge(&scratch).assert_stdout("2 of 2 ranks reported").assert_stdout("rank 1 exited with code 3");
    waiting.signal(Signal::USR1);
    waiting.wait().assert_code(0).assert_stdout("released");
    merge(&scratch).assert_stdout("rank 0 exited with code 0");
}

/// Runs these ranks of a job one after another. Each exits with 0.
fn run_ranks(scratch: &Scratch, ranks: &[u32], size: u32, variables: &[(&str, &str)]) {
    for rank in ranks {
        let run = wavebreak().within(scratch).env("RANK", rank.to_string()).env("WORLD_SIZE", size.to_string());
        let run = variables.iter().fold(run, |run, (name, value)| run.env(name, value));
        run.args(["triage", "--gdb", "gdb", "--out", "out", "/bin/true"]).run().assert_code(0);
    }
}

fn an_earlier_job_is_never_counted() {
    let scratch = Scratch::new();
    run_ranks(&scratch, &[0, 1, 2], 3, &[]);
    merge(&scratch).assert_code(0).assert_stdout("3 of 3 ranks");
    run_ranks(&scratch, &[1], 3, &[]);
    merge(&scratch).assert_code(1).assert_stdout("1 of 3 ranks").assert_stdout("ranks 0, 2 left no report");
    // The launcher's id tells two jobs apart even if they share no rank.
    run_ranks(&scratch, &[0, 2], 3, &[("SLURM_JOB_ID", "7")]);
    merge(&scratch).assert_code(1).assert_stdout("rank 1 left no report");
    run_ranks(&scratch, &[0, 1], 2, &[]);
    merge(&scratch).assert_code(0).assert_stdout("2 of 2 ranks").assert_stdout("an earlier job left for rank 2");
    // `cp out/*` leaves the hidden file behind.
    std::fs::remove_file(scratch.path("out/.job")).unwrap();
    merge(&scratch).assert_code(0).assert_stdout("2 of 2 ranks");
}

fn a_killed_rank_counts_as_having_run() {
    let mut killed = as_rank("0", "wait").spawn();
    killed.wait_for("waiting");
    killed.signal(Signal::KILL);
    let scratch = killed.wait().scratch;
    as_rank("1", "0").within(&scratch).run().assert_code(0);
    as_rank("0", "0").within(&scratch).run().assert_code(0);
    merge(&scratch).assert_code(1).assert_stdout("rank 1 left no report");
}

fn reports_of_release_0_1_count_until_a_new_job_begins() {
    let scratch = Scratch::new();
    let old = json!({"format": 1, "ranks": 2, "outcome": "exited", "exit_code": 0, "headline": "Exited with code 0"});
    for rank in 0..2 {
        scratch.write(format!("out/rank-{rank}.json"), old.to_string());
    }
    merge(&scratch).assert_code(0);
    run_ranks(&scratch, &[0], 2, &[]);
    merge(&scratch).assert_code(1).assert_stdout("rank 1 left no report");
}

fn merges_ten_thousand_reports() {
    let scratch = Scratch::new();
    let host = json!({"call": "MPI_Allreduce", "place": null, "threads": 2});
    let waits = json!({"format": 1, "ranks": 10_002, "outcome": "stopped", "headline": "Stopped", "host": host});
    let faults = json!({"format": 1, "ranks": 10_002, "outcome": "fault", "headline": "Wild write in k at a.hip:3"});
    for rank in (0..=10_000).filter(|&rank| rank != 600) {
        scratch.write(format!("out/rank-{rank}.json"), if rank == 511 { &faults } else { &waits }.to_string());
    }
    let expected = "10000 of 10002 ranks reported.\n✖ rank 511 faulted: Wild write in k at a.hip:3\n\
                    ■ ranks 0-510, 512-599, 601-10000 wait in MPI_Allreduce\n? ranks 600, 10001 left no report\n";
    assert_eq!(merge(&scratch).assert_code(1).stdout, expected);
}

fn names_what_it_cannot_read() {
    let scratch = Scratch::new();
    merge(&scratch).assert_code(2).assert_stderr("cannot read the folder out");
    scratch.write("out/notes.txt", "");
    merge(&scratch).assert_code(2).assert_stderr("holds no rank-N.json");
    scratch.write(
        "out/rank-0.json",
        "\u{feff}{\"format\": 1,\r\n\"outcome\": \"exited\", \"exit_code\": 0, \"headline\": \"\"}\r\n",
    );
    merge(&scratch).assert_code(0);
    scratch.write("out/rank-1.json", "{\"format\": 1, \"outc");
    merge(&scratch)
        .assert_code(1)
        .assert_stdout("rank 0 exited with code 0")
        .assert_stdout("cannot read out/rank-1.json");
}
