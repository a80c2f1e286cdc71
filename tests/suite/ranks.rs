//! A live session on a whole job, and its replay.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const WORKER: &str = "tests/programs/worker.hip";
const ALLREDUCE: &str = "samples/allreduce.hip";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu => steers_all_ranks_a_set_or_one, later_ranks_get_the_breakpoints_as_they_are_then,
            a_fault_selects_its_rank_and_the_job_runs_again, a_lost_debugger_and_a_killed_rank_cost_those_alone,
            counts_the_waves_of_a_large_job, attaches_to_a_launchers_ranks, output_to_a_file_has_no_labels;
        Need::Gpu, Need::Program("python3") => workers_with_no_rank_go_by_their_pids;
        Need::Gpu, Need::Program("mpirun") => diagnoses_an_mpi_job;
        Need::Gpu, Need::Slurm => steps_and_labels_slurms_tasks;
        Need::Gpu => commands_from_the_command_line_reach_the_job;
        => replays_a_job_of_many_ranks;
    ]
}

/// A session on a script, in which `worker RANK [ARGUMENTS]` starts a rank.
fn job(scratch: &Scratch, ranks: u32, body: &str) -> Run {
    wavebreak()
        .within(scratch)
        .args(["--size", "160x60"])
        .arg("--record=job.wbr")
        .args(["--", &job_script(scratch, ranks, body)])
}

fn job_script(scratch: &Scratch, ranks: u32, body: &str) -> String {
    let worker = compile(WORKER);
    let start = format!(r#"worker() {{ r=$1; shift; RANK=$r WORLD_SIZE={ranks} {} "$@"; }}"#, worker.display());
    scratch.stand_in("run.sh", &format!("{start}\n{body}")).display().to_string()
}

fn at(name: &str) -> String {
    format!("worker.hip:{}", mark(WORKER, name))
}

fn workers(scratch: &Scratch) -> Vec<i32> {
    let workers = scratch.processes().into_iter().filter(|process| process.command.contains("/worker 1 wait"));
    workers.map(|process| process.pid.as_raw_pid()).collect()
}

fn steers_all_ranks_a_set_or_one() {
    let (scratch, [first, second, store]) = (Scratch::new(), ["first", "second", "store"].map(at));
    let script = format!(
        "break {first}\nrun\n:wait ranks 0-3: 8 waves at {first}\n:expect commands: all ranks
        :rank 0\n:goto (0,0,0)/1\n:lane 5\n:watch rank * 3\n:expect 3·rank
        :sleep 300ms\n:pane source\n:key j\n:all-to-cursor\n:expect ranks 0-3: 8 waves at {second}
        :watch value\n:expect 0 in rank 0, 10 in 1, -1 in 2, 30 in 3\n:sleep 300ms
        :ranks 1,3\n:expect commands: ranks 1, 3 only\n:next\n:expect ranks 1, 3: 2 waves at {store}
        :ranks selected\n:rank 2\nnext\n:expect ranks 1-3: 3 waves at {store}
        :ranks 0\ndelete\ncontinue\n:wait rank 0: exited with code 0\n:expect 3 stopped
        :ranks all\n:continue\n:wait exit\n:expect ranks 0-3: exited with code 0
        :pane program\n:expect [2] hello from 2\n:expect [3] goodbye from 3\n:assert /exit_code = 0"
    );
    let body = "for r in 0 1 2 3; do worker $r & done; wait";
    job(&scratch, 4, body).script(&script).run().assert_code(0).assert_no_leftovers();

    // Four ranks that stop together are one stop, which has the facts of each.
    let replay = format!(
        ":seek 1\n:expect ranks 0-3: 8 waves at {first}\n:expect 3·rank\n:rank 3\n:expect rank 3 · (0,0,0)
        :expect all 9\n:expect rank 3  worker\n:seek next\n:expect -1 in 2\n:expect stop 2 of 5"
    );
    wavebreak().within(&scratch).args(["replay", "--size", "160x60", "job.wbr"]).script(&replay).run().assert_code(0);
}

fn later_ranks_get_the_breakpoints_as_they_are_then() {
    let (scratch, [first, second, goodbye]) = (Scratch::new(), ["first", "second", "goodbye"].map(at));
    let script = format!(
        "break {first}\nbreak no_such_function\nrun\n:wait rank 0: 2 waves at {first}
        delete 1\nbreak {second} if rank == 2\ndprintf {goodbye},\"leaving %d\\n\", rank\nset print elements 7
        continue\n:wait rank 2: 2 waves at {second}\n:expect ranks 0-1: exited\nshow print elements
        disable\ncontinue\n:wait exit\n:report"
    );
    let outcome = job(&scratch, 0, "worker 0; worker 1; worker 2; worker 3").script(&script).run();
    outcome.assert_code(0).assert_stderr("[1] leaving 1").assert_stderr("elements to print is 7");
    outcome.assert_stderr("[1] Dprintf 4 at").assert_lacks("leaving 3").assert_lacks(&format!("{first} was never"));
}

fn a_fault_selects_its_rank_and_the_job_runs_again() {
    let scratch = Scratch::new();
    let script = format!(
        "run\n:wait rank 1 faulted\n:expect rank 1 · (0,0,0)\n:assert /faults/0/rank = 1
        :assert /precise_memory = false\n:rerun-precise\n:wait rank 1 faulted\n:assert /precise_memory = true
        :expect waves faulted at {}\n:wait 1 faulted · 1 running\n:interrupt\n:expect rank 1 · (0,0,0)\n:expect rank 0: host in",
        at("store")
    );
    job(&scratch, 2, "worker 0 1 wait & worker 1 1 fault; wait")
        .script(&script)
        .run()
        .assert_code(0)
        .assert_no_leftovers();
}

fn a_lost_debugger_and_a_killed_rank_cost_those_alone() {
    let scratch = Scratch::new();
    let mut terminal = job(&scratch, 3, "for r in 0 1 2; do worker $r 1 wait & done; wait").terminal(160, 60);
    terminal.wait_for("r run").send("r").wait_for("ranks 0-2: running");
    let of_rank = |rank: u32| {
        let has_rank = |pid: &i32| {
            let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap();
            variables.split(|&byte| byte == 0).any(|variable| variable == format!("RANK={rank}").as_bytes())
        };
        workers(&scratch).into_iter().find(has_rank).unwrap()
    };
    let status = std::fs::read_to_string(format!("/proc/{}/status", of_rank(1))).unwrap();
    let debugger = status.lines().find_map(|line| line.strip_prefix("TracerPid:\t")).unwrap().parse().unwrap();
    for pid in [debugger, of_rank(2)] {
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    }
    terminal.wait_for("rank 1: its debugger has ended").wait_for("rank 2: died of SIGKILL");
    terminal.send(":rank 0\r").wait_for("rank 0  worker");
    terminal.send(format!(":break {}\r", at("second"))).wait_for("Breakpoint 1 at");
    scratch.write("go", "");
    terminal.wait_for(&format!("rank 0: 2 waves at {}", at("second"))).send("n");
    terminal.wait_for(&format!("rank 0: 1 wave at {}", at("store"))).send("qy");
    assert!(terminal.wait_for_exit().success());
    scratch.assert_no_leftovers();
}

/// Two ranks of a job that claims 1,024, so that only the selected one is listed.
fn counts_the_waves_of_a_large_job() {
    let (scratch, [first, second]) = (Scratch::new(), ["first", "second"].map(at));
    let script = format!(
        "break {first}\nrun\n:wait 2 stopped\n:rank 0\n:expect ranks 0-1: 256 waves at {first}
        :goto (60,0,0)/1\n:watch rank\n:expect 0 in rank 0, 1 in 1\n:seek start\n:seek end
        :rank 1\n:goto (63,0,0)/1\n:next\n:expect ranks 0-1: 2 waves at {second}\n:rank 0\n:expect rank 0 · (63,0,0)/1\ndelete\ncontinue\n:wait exit"
    );
    job(&scratch, 1024, "worker 0 64 & worker 1 64; wait").script(&script).run().assert_code(0);
    let text = zstd::decode_all(&std::fs::read(scratch.path("job.wbr")).unwrap()[..]).unwrap();
    let count = |what: &str| String::from_utf8_lossy(&text).matches(what).count();
    assert!(count("CountWaves") > 0 && count("FindWaves") > 0 && count("=thread-created") < 140);
}

fn attaches_to_a_launchers_ranks() {
    let scratch = Scratch::new();
    let script = job_script(&scratch, 2, "worker 0 1 wait & worker 1 1 wait; wait; echo all done");
    let mut launcher = Run::new(script).within(&scratch).spawn();
    launcher.wait_for("hello from 0");
    launcher.wait_for("hello from 1");
    let script = format!(
        ":wait ranks 0-1: host in\nbreak {0}\nshell touch go\ncontinue\n:wait ranks 0-1: 4 waves at {0}",
        at("second")
    );
    let session = wavebreak().within(&scratch).args(["--size", "160x60", "-p", &launcher.pid().to_string()]);
    session.script(&script).run().assert_code(0);
    launcher.wait().assert_code(0).assert_stdout("all done").assert_stderr("goodbye from 1");
}

fn output_to_a_file_has_no_labels() {
    let scratch = Scratch::new();
    let script = "run\n:wait exit\n:pane program\n:expect [0] goodbye from 0\n:expect HELLO FROM 1\n:expect-not hello";
    job(&scratch, 2, "worker 0 >log; worker 1 | tr a-z A-Z").script(script).run().assert_code(0);
    assert_eq!(scratch.read("log"), "hello from 0\n");
}

fn workers_with_no_rank_go_by_their_pids() {
    let scratch = Scratch::new();
    let python =
        "import subprocess, sys\nfor it in [subprocess.Popen(sys.argv[1:]) for _ in range(2)]:\n    it.wait()\n";
    scratch.write("workers.py", python);
    let script = format!(
        "break {0}\nrun\n:wait 4 waves at {0}\n:expect commands: all processes\n:watch rank\n:expect all 0",
        at("first")
    );
    let session = wavebreak().within(&scratch).args(["--size", "160x60", "python3", "workers.py"]).arg(compile(WORKER));
    session.script(&script).run().assert_code(0).assert_no_leftovers();
}

fn diagnoses_an_mpi_job() {
    let (scratch, line) = (Scratch::new(), |text| format!("allreduce.hip:{}", line_of(ALLREDUCE, text)));
    let (kernel, sum, barrier) = (line("float x ="), line("MPI_Allreduce("), line("MPI_Barrier("));
    let script = format!(
        ":expect int main(\nbreak {kernel}\nrun\n:wait ranks 0-2: 12 waves at {kernel}\n:interrupt
        :expect rank 3: host in MPI_Barrier\n:pane program\n:expect [3] -68 items from 768
        delete\ncontinue &\n:wait 4 running\n:sleep 500ms\n:diagnose\n:expect rank 3 waits in MPI_Barrier at {barrier}
        :expect ranks 0-2 wait in MPI_Allreduce at {sum}\n:assert /findings/0/ranks = 3"
    );
    let mpirun = ["--size", "160x60", "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4"];
    let session = wavebreak().within(&scratch).args(mpirun).arg(compile_for_mpi(ALLREDUCE));
    session.script(&script).run().assert_code(0).assert_no_leftovers();
}

/// Slurm starts each debugger, as it would on another node.
fn steps_and_labels_slurms_tasks() {
    let (slurm, scratch, [first, second]) = (Slurm::start(), Scratch::new(), ["first", "second"].map(at));
    let script = format!(
        "break {first}\nrun\n:wait ranks 0-1: 4 waves at {first}\n:next\n:expect ranks 0-1: 2 waves at {second}
        :expect int value = 10 * rank\n:pane program\n:wait 1: hello from 0\ndelete\ncontinue\n:wait exit
        :assert /findings/0/text = exited with code 0"
    );
    scratch.write("test.script", script);
    let session = slurm.command(env!("CARGO_BIN_EXE_wavebreak")).within(&scratch);
    let session = session.args(["--size", "160x60", "--script", "test.script", "srun", "-n", "2"]);
    session.arg(compile(WORKER)).run().assert_code(0);
}

fn commands_from_the_command_line_reach_the_job() {
    let (scratch, [first, second]) = (Scratch::new(), ["first", "second"].map(at));
    let script = job_script(&scratch, 2, "worker 0 & worker 1; wait");
    let tbreak = format!("tbreak {first}");
    let commands = [&*tbreak, "run", "print rank * 0 + 77"].map(|command| ["-ex", command]);
    let session = wavebreak().within(&scratch).args(["--size", "160x60"]).args(commands.concat()).arg(script);
    let script = format!(
        ":wait 2 stopped\nnext\n:expect ranks 0-1: 2 waves at {second}\nkill\n:expect-not stopped
        run\n:wait exit\n:expect ranks 0-1: exited with code 0"
    );
    session.script(&script).run().assert_code(0).assert_stderr("= 77").assert_no_leftovers();
}

fn replays_a_job_of_many_ranks() {
    let scratch = Scratch::new();
    scratch.write("job.wbr", crate::job_recording::generate(200, 80, 3));
    let script =
        ":expect stop 1 of 1\n:expect ranks 0-198: 15,920 waves at k.hip:10\n:expect rank 199: 80 waves at k.hip:20
        :rank 2\n:goto (19,0,0)/3\n:expect rank 2 · (19,0,0)/3\n:previous-rank\n:expect rank 1 · \n:expect 200 stopped";
    wavebreak().within(&scratch).args(["replay", "--size", "160x60", "job.wbr"]).script(script).run().assert_code(0);
}
