//! Triage under a real Slurm, which signals GDB and the program too when it ends a job.

use serde_json::Value;

use crate::support::*;

const UNATTENDED: &str = "tests/programs/unattended.c";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Slurm, Need::Host => a_cancel_leaves_each_ranks_hang, a_time_limit_leaves_each_ranks_hang,
            a_job_runs_as_it_would_alone, a_debugger_runs_behind_srun;
        Need::Slurm, Need::EndlessKernel => a_cancel_explains_a_hung_kernel;
    ]
}

fn srun(slurm: &Slurm, ranks: &str) -> Run {
    slurm.command("srun").args(["--label", "-n", ranks, env!("CARGO_BIN_EXE_wavebreak"), "triage", "--out", "out"])
}

fn report(scratch: &Scratch, rank: u32) -> Value {
    serde_json::from_str(&scratch.read(format!("out/rank-{rank}.json"))).unwrap()
}

/// Runs two ranks that wait for ever, and ends them with a command that takes the job's id last.
fn end_a_waiting_job(slurm: &Slurm, command: &str, options: &[&str], id_prefix: &str) {
    let job = srun(slurm, "2").args(["--gdb", "gdb", "--junit", "j.xml"]).arg(compile(UNATTENDED)).arg("wait");
    let mut job = job.spawn();
    job.wait_for("0: waiting");
    job.wait_for("1: waiting");
    let id = slurm.running_job();
    slurm.command(command).args(options).arg(format!("{id_prefix}{id}")).run().assert_code(0);
    let outcome = job.wait();
    outcome.assert_code(1).assert_no_leftovers();
    let place = format!("unattended.c:{}", mark(UNATTENDED, "wait"));
    for rank in 0..2 {
        let report = report(&outcome.scratch, rank);
        assert!(report["outcome"] == "hang" && report["cancelled"] == true, "{report:#}\n{outcome}");
        assert_eq!(report["job"]["id"], format!("{id}.0"));
        assert!(outcome.scratch.read(format!("out/rank-{rank}.txt")).contains(&place));
        assert!(outcome.scratch.read(format!("j.rank-{rank}.xml")).contains(r#"type="hang""#));
        let replay = wavebreak().within(&outcome.scratch).arg("replay").arg(format!("out/rank-{rank}.wbr"));
        replay.script(":assert /outcome = hang").run().assert_code(0).assert_lacks("cut off");
    }
    let merged = wavebreak().within(&outcome.scratch).args(["merge", "out"]).run();
    merged.assert_code(1).assert_stdout("2 of 2 ranks reported").assert_stdout(&place);
}

/// The order in which the processes get the signal varies.
fn a_cancel_leaves_each_ranks_hang() {
    let slurm = Slurm::start();
    for _ in 0..3 {
        end_a_waiting_job(&slurm, "scancel", &[], "");
    }
}

/// Slurm looks at time limits every 30 seconds.
fn a_time_limit_leaves_each_ranks_hang() {
    end_a_waiting_job(&Slurm::start(), "scontrol", &["update", "EndTime=now+2seconds"], "JobId=");
}

fn a_job_runs_as_it_would_alone() {
    let slurm = Slurm::start();
    let host = || srun(&slurm, "1").args(["--gdb", "gdb"]);
    host().arg(compile(UNATTENDED)).arg("signals").run().assert_code(0).assert_stdout("caught 9");
    let killed = host().args(["/bin/sh", "-c", "kill $$; echo survived"]).run();
    killed.assert_code(1).assert_lacks("survived\n").assert_no_leftovers();
    assert_eq!(report(&killed.scratch, 0)["signal"], "SIGTERM");
}

fn a_debugger_runs_behind_srun() {
    let slurm = Slurm::start();
    let triage = slurm.command(env!("CARGO_BIN_EXE_wavebreak")).args(["triage", "--gdb", "gdb"]);
    let outcome = triage.args(["--launcher", "srun -N1 -n1 --unbuffered"]).arg(compile(UNATTENDED)).arg("crash").run();
    outcome.assert_code(1).assert_stdout(&format!("unattended.c:{}", mark(UNATTENDED, "crash")));
}

fn a_cancel_explains_a_hung_kernel() {
    let slurm = Slurm::start();
    // The breakpoint tells when the kernel runs.
    let commands = ["tbreak handoff", "run", "shell touch started"].into_iter().flat_map(|line| ["-ex", line]);
    let job = srun(&slurm, "1").args(commands).args(["-ex", "continue"]).arg(compile("samples/handoff.hip")).spawn();
    wait_until("the kernel runs", || job.scratch.path("started").exists());
    slurm.command("scancel").arg(slurm.running_job()).run().assert_code(0);
    job.wait().assert_code(1).assert_stdout("3 of 4 waves wait at the barrier").assert_no_leftovers();
}
