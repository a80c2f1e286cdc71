//! Chooses the command that starts a process's debugger: here, or on the process's own node.

use anyhow::{Context as _, Result, ensure};

use super::process_tree;
use super::state::State;
use crate::gdb::Invocation;
use crate::probe::hold::Announcement;
use crate::protocol::MachineId;

const HOST: &str = "{host}";
/// It asks no questions, and notices a link that has gone silent.
const SSH: &str = "ssh -o BatchMode=yes -o ServerAliveInterval=15 {host}";
/// A step beside the job's own, which may use all that the job has on that node, its GPUs included.
const SRUN: &str = "srun --overlap --whole --nodes=1 --ntasks=1 --ntasks-per-node=1 --cpu-bind=none --mpi=none \
                    --input=0 --output=0 --error=0 --unbuffered --quiet";

/// Checks the value of `--node-launcher`.
pub fn check_node_launcher(text: &str) -> Result<String> {
    split(text).map(|_| text.into())
}

pub async fn invocation(state: &State, process: &Announcement) -> Result<Invocation> {
    let own = &state.launch.invocation;
    let variable = |name| process.rank_variables.get(name);
    let in_slurm = variable("SLURM_JOB_ID").zip(variable("SLURMD_NODENAME").or(process.host.as_ref()));
    let chosen = state.launch.follow.node_launcher.as_deref();
    // What slurmd or sshd started on this machine may have GPUs that a debugger of ours could not open.
    let is_ours = || process_tree::is_below_us(process.pid) || (chosen.is_none() && in_slurm.is_none());
    if process.is_local && !own.is_remote() && is_ours() {
        return Ok(own.clone());
    }
    let launcher = match (chosen, in_slurm) {
        (Some(chosen), _) => for_host(chosen, process)?,
        (None, Some((job, node))) => {
            [split(SRUN)?, vec![format!("--jobid={job}"), format!("--nodelist={node}")]].concat()
        }
        (None, None) if is_beside_root(state, process).await => return Ok(own.clone()),
        (None, None) => for_host(SSH, process)?,
    };
    own.behind(launcher)
}

/// Whether `--launcher` has led the root to the process's machine.
async fn is_beside_root(state: &State, process: &Announcement) -> bool {
    let Some(root) = state.root().filter(|root| root.target().remote) else { return false };
    root.ask(MachineId).await.is_ok_and(|machine| machine.as_bytes() == process.machine)
}

/// The name goes in after the words are split, and [`Announcement::host`] is never more than a plain word.
fn for_host(template: &str, process: &Announcement) -> Result<Vec<String>> {
    let fill = |word: String| match &process.host {
        _ if !word.contains(HOST) => Ok(word),
        Some(host) => Ok(word.replace(HOST, host)),
        None => anyhow::bail!("its machine's name has other characters than letters, digits, `.`, `_` and `-`"),
    };
    split(template)?.into_iter().map(fill).collect()
}

fn split(text: &str) -> Result<Vec<String>> {
    let words = shlex::split(text).context("it has an unclosed quote")?;
    ensure!(!words.is_empty(), "it names no command");
    Ok(words)
}
