//! A real Slurm cluster of one node, which lives as long as one test.
//!
//! It has a network namespace of its own, so it is reachable from nowhere else, and several can run at once.

use super::run::Running;
use super::{Run, Scratch, wait_until};

/// With only 127.0.0.1, `getaddrinfo` finds no address for the node.
const START: &str = r#"
set -e
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
munged --foreground --force --key-file "$PWD/munge.key" --socket "$PWD/munge.sock" --pid-file "$PWD/munge.pid" \
  --seed-file "$PWD/munge.seed" &
until [ -S munge.sock ]; do kill -0 $!; sleep 0.05; done
slurmctld -D -c &
slurmd -D &
echo "the daemons have started"
wait
"#;

/// Declare [`super::Need::Slurm`] to use it.
pub struct Slurm {
    daemons: Running,
}

impl Slurm {
    /// Returns when the node, which claims eight processors, can take a job.
    pub fn start() -> Self {
        let scratch = Scratch::new();
        let folder = scratch.path("").display().to_string();
        let config = format!(
            "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser=root\nAuthInfo=socket={folder}munge.sock\n\
             StateSaveLocation={folder}state\nSlurmdSpoolDir={folder}spool\nSlurmctldPidFile={folder}slurmctld.pid\n\
             SlurmdPidFile={folder}slurmd.pid\nCommunicationParameters=NoCtldInAddrAny,NoInAddrAny\n\
             ProctrackType=proctrack/linuxproc\nSlurmdParameters=config_overrides\nMailProg=/bin/true\n\
             NodeName=localhost NodeAddr=127.0.0.1 CPUs=8\nPartitionName=test Nodes=localhost Default=YES State=UP\n"
        );
        scratch.write("munge.key", "a key that only this test's own daemons ever see");
        let unshare = Run::new("unshare").within(&scratch).env("SLURM_CONF", scratch.write("slurm.conf", config));
        let mut daemons = unshare.args(["--net", "--uts", "sh", "-c", START]).spawn();
        daemons.wait_for("the daemons have started");
        let slurm = Self { daemons };
        wait_until("the node is idle", || slurm.command("sinfo").args(["-h", "-o", "%t"]).run().stdout == "idle\n");
        slurm
    }

    /// `srun`, `scancel` or any other program, on the cluster's node.
    pub fn command(&self, program: &str) -> Run {
        let nsenter = Run::new("nsenter").env("SLURM_CONF", self.daemons.scratch.path("slurm.conf"));
        nsenter.args(["--net", "--uts", "--target", &self.daemons.pid().to_string(), program])
    }

    /// The id of the one job that runs.
    pub fn running_job(&self) -> String {
        self.command("squeue").args(["-h", "-t", "running", "-o", "%i"]).run().assert_code(0).stdout.trim().into()
    }
}
