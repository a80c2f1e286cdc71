//! Ranks on other nodes, as far as loopback has them: real Open MPI over a real sshd, and real Slurm.

use serde_json::Value;

use crate::follow::{
    assert_found_fill, faulted, findings, kill, pid_of_rank, ranks_program, tracer_of, waiting, with_fill,
};
use crate::remote::{SSH, start_sshd};
use crate::support::*;

pub fn tests() -> Vec<Trial> {
    let mpi = Need::Program("mpirun");
    trials![
        Need::Gpu, mpi, SSH[0], SSH[1], SSH[2] => follows_open_mpi_over_ssh_and_survives_a_dropped_link;
        Need::EndlessKernel, Need::Slurm => follows_slurms_tasks_through_srun, a_cancel_reports_the_whole_job;
        Need::Gpu, Need::Slurm => never_attaches_on_another_machine, a_host_name_stays_text, follows_into_a_container_that_shares_no_folder;
    ]
}

fn follows_open_mpi_over_ssh_and_survives_a_dropped_link() {
    let scratch = Scratch::new();
    let sshd = start_sshd(&scratch);
    scratch.stand_in("login", r#"echo "$1 $$" >>logins; exec ssh -F ssh_config "$@""#);
    let triage = wavebreak().within(&scratch).args(["triage", "--json", "--out", "out"]);
    let mpirun = triage.args(["--node-launcher", "./login {host}", "mpirun", "--allow-run-as-root", "--host", "far:3"]);
    let mpirun = mpirun.args(["--oversubscribe", "--mca", "plm_rsh_args", "-F ssh_config", "-x", "PAUSE=1", "-x"]);
    let mut job = mpirun.args([PACKING_OFF, "-n", "3"]).arg(ranks_program()).args(["fault", "2"]).spawn();
    let ranks = [0, 1, 2].map(|rank| pid_of_rank(&mut job, rank));

    let logins = scratch.read("logins");
    let host = logins.split_once(' ').unwrap().0;
    assert_eq!((logins.lines().count(), host), (3, rustix::system::uname().nodename().to_str().unwrap()));
    // Rank 2 must keep its debugger, so the link is one that leads to another.
    let port_of = |pid: i32| {
        let environment = std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
        environment.split('\0').find_map(|it| it.strip_prefix("SSH_CLIENT=")?.split(' ').nth(1)?.parse::<u16>().ok())
    };
    let leads_to = |ssh: i32, rank: i32| {
        let local = format!("0100007F:{:04X}", port_of(tracer_of(rank)).unwrap());
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let socket = sockets.lines().map(|line| Vec::from_iter(line.split_whitespace())).find(|it| it[1] == local);
        let socket = format!("socket:[{}]", socket.unwrap()[9]);
        let files = std::fs::read_dir(format!("/proc/{ssh}/fd")).unwrap().flatten();
        files.flat_map(|file| file.path().read_link()).any(|target| target.as_os_str() == &*socket)
    };
    let mut clients = logins.lines().map(|line| line.split_once(' ').unwrap().1.parse().unwrap());
    kill(clients.find(|&ssh| leads_to(ssh, ranks[0])).unwrap(), Signal::KILL);
    wait_until("the rank runs alone", || tracer_of(ranks[0]) == 0);
    scratch.write("go", "");

    let report = job.wait().assert_code(1).json();
    assert_eq!(
        findings(&report),
        [faulted("rank 2"), waiting("rank 1 waits"), "rank 0 was lost with its debugger".into()]
    );
    assert_eq!((&report["processes"][2]["node"], &report["faults"][0]["lanes"]), (&host.into(), &"56-63".into()));
    drop(sshd);
    scratch.assert_no_leftovers();
}

fn on_slurm(slurm: &Slurm, scratch: &Scratch, launcher: &[&str]) -> Run {
    let run = slurm.command("env").within(scratch).args(launcher);
    run.args([env!("CARGO_BIN_EXE_wavebreak"), "triage", "--json", "--out", "out"])
}

/// The rank that its argument names faults, and the others hang.
fn task(scratch: &Scratch) -> std::path::PathBuf {
    let (faulty, sound) = (compile("tests/cases/first-use/fill.hip"), compile("tests/programs/launches.hip"));
    let body = format!("[ $SLURM_PROCID = \"$1\" ] && exec {}\nexec {} hang", faulty.display(), sound.display());
    scratch.stand_in("task", &body)
}

fn follows_slurms_tasks_through_srun() {
    let (slurm, scratch) = (Slurm::start(), Scratch::new());
    let outcome = on_slurm(&slurm, &scratch, &[]).args(["srun", "-n", "2"]).arg(task(&scratch)).arg("1").run();
    let report = outcome.assert_code(1).assert_no_leftovers().json();
    let findings = findings(&report);
    assert!(findings[0].starts_with("rank 1 faulted: Out-of-bounds write to `out` in fill"), "{outcome}");
    assert!(findings[1].starts_with("rank 0 ") && report["processes"][0]["node"] == "localhost", "{outcome}");
    wait_until("the job has left the queue", || slurm.running_job().is_empty());
}

fn a_cancel_reports_the_whole_job() {
    let (slurm, scratch) = (Slurm::start(), Scratch::new());
    let wavebreak = env!("CARGO_BIN_EXE_wavebreak");
    let script = format!("exec {wavebreak} triage --out out srun -n 2 {} none", task(&scratch).display());
    let sbatch = slurm.command("sbatch").within(&scratch).args(["-n", "2", "-o", "log"]);
    sbatch.arg(scratch.stand_in("batch", &script)).run().assert_code(0);
    wait_until("both kernels run", || {
        scratch.path("log").exists() && scratch.read("log").matches("queued").count() == 2
    });
    slurm.command("scancel").arg(slurm.running_job()).run().assert_code(0);
    wait_until("the report is written", || scratch.path("out/rank-0.json").exists());
    scratch.assert_no_leftovers();
    let report: Value = serde_json::from_str(&scratch.read("out/rank-0.json")).unwrap();
    let findings = findings(&report);
    assert!(findings[0].starts_with("ranks 0-1 did not finish: Likely "), "{findings:?}\n{}", scratch.read("log"));
    assert_eq!(report["cancelled"], true);
}

/// A process in namespaces of its own is on another machine, for all that wavebreak can tell.
fn on_another_machine(host: &str, node_launcher: &str) -> Outcome {
    let scratch = Scratch::new();
    let run = wavebreak().within(&scratch).args(["triage", "--node-launcher", node_launcher]);
    let run = run.args(["unshare", "--uts", "--pid", "--fork", "--mount-proc", "sh", "-c"]);
    let run = run.args([r#"printf %s "$0" >/proc/sys/kernel/hostname; "$1" && touch went-on"#, host]);
    let outcome = run.arg(compile("samples/saxpy.hip")).run();
    assert!(outcome.assert_code(2).scratch.path("went-on").exists(), "{outcome}");
    outcome
}

fn never_attaches_on_another_machine() {
    on_another_machine("node7", "env").assert_stderr("on node7 (saxpy)").assert_stderr("leads to another machine");
}

fn a_host_name_stays_text() {
    let outcome = on_another_machine("a;touch injected", "sh -c 'echo {host}'");
    outcome.assert_stderr("its machine's name has other characters");
    assert!(!outcome.scratch.path("injected").exists());
}

fn follows_into_a_container_that_shares_no_folder() {
    let scratch = with_fill();
    let start = r#"mount -t tmpfs none "$XDG_CACHE_HOME" && echo started && exec sleep 1000"#;
    let mut container = Run::new("unshare").within(&scratch).args(["--mount", "sh", "-c", start]).spawn();
    container.wait_for("started");
    let launcher = format!("nsenter --mount --wd --target {}", container.pid());
    let triage = || wavebreak().within(&scratch).args(["triage", "--json", "--launcher"]);
    let found = triage().args([&launcher, "sh", "-c", "./fill; touch went-on"]).run();

    // Only its first run leads there.
    scratch.stand_in("once", &format!(r#"mkdir launched 2>/dev/null && exec {launcher} "$@""#));
    let unseen = triage().args(["./once", "sh", "-c", "./fill; true"]).run().json()["unseen"].to_string();
    assert!(unseen.contains("children ran with no debugger: a second `once` ended"), "{unseen}");
    drop(container);
    assert_found_fill(&found);
}
