//! Interrupts and ends GDB itself.

use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, getsid};
use tokio::time::timeout;

use super::Debugger;
use crate::gdb::multiplex;
use crate::session::Target;

/// How long GDB may take to kill or detach when asked to end. A full GPU takes about a second.
pub(super) const TIME_TO_QUIT: Duration = Duration::from_secs(8);
/// How long an idle GDB gets before SIGTERM. It may only seem idle, running the program in the foreground.
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

impl Debugger {
    /// SIGINT to GDB itself: it stops a foreground run, or ends a slow command.
    pub fn send_sigint(&self) {
        // Running `kill` through the launcher would not work: `srun` and `docker run` would run it on another machine.
        if self.0.invocation.is_remote() {
            if self.is_linked() {
                self.write(multiplex::INTERRUPT.into());
            }
            return;
        }
        // Behind a wrapper script, GDB is not the process that we started.
        let own_pid = self.target().info.pid;
        // A pid that GDB reports from a container or another machine must not be signalled here.
        let is_ours = |pid: &Pid| [getsid, getpgid].iter().any(|leader_of| leader_of(Some(*pid)).ok() == self.0.leader);
        if let Some(pid) = own_pid.and_then(|pid| Pid::from_raw(pid as i32)).filter(is_ours).or(self.0.leader)
            && !self.target().has_ended()
        {
            rustix::process::kill_process(pid, Signal::INT).ok();
        }
    }

    /// Kills GDB if it has no process left to clean up. Waiting for its normal exit would take a fifth of a short
    /// triage.
    pub fn kill_if_no_process(&self) {
        let target = self.target();
        let leader = self.0.leader.filter(|leader| target.info.pid == Some(leader.as_raw_pid() as u32));
        if !target.remote && !target.has_ended() && !target.has_process() && target.unanswered().is_none() {
            leader.map(|leader| rustix::process::kill_process(leader, Signal::KILL));
        }
    }

    /// For a GDB, or a launcher, that no longer answers.
    pub fn kill(&self) {
        if self.0.input.take().is_some() {
            self.0.leader.map(|leader| rustix::process::kill_process_group(leader, Signal::KILL));
        }
    }

    /// Ends GDB, which kills what it started and detaches from the rest.
    pub async fn quit(&self) {
        self.abandon_function_calls().await;
        // The end of its input is enough, unless GDB is busy. SIGTERM works even then, but would cut a launcher's link.
        self.0.input.take();
        // GDB 18 crashes if the signal comes while it shuts Python down, so an idle one may first leave by itself.
        let is_idle = self.target().unanswered().is_none();
        let grace = if is_idle { TIME_TO_LEAVE } else { Duration::ZERO };
        // A launcher that still waits in its queue has no link to cut.
        let is_connected = self.0.invocation.is_remote() && self.has_answered();
        let first_timeout = if is_connected { TIME_TO_QUIT } else { grace };
        for (time_to_exit, signal) in [(first_timeout, Signal::TERM), (TIME_TO_QUIT, Signal::KILL)] {
            if timeout(time_to_exit, self.until(Target::has_ended)).await.is_ok() {
                break;
            }
            // A stopped process takes SIGTERM only once it runs. After `ignore_sigterm`, SIGURG takes its place.
            for signal in [signal, Signal::URG, Signal::CONT] {
                self.0.leader.map(|leader| rustix::process::kill_process_group(leader, signal));
            }
        }
        timeout(TIME_TO_QUIT, self.until(Target::has_ended)).await.ok();
        self.0.terminals.take();
        self.0.remote_terminals.take();
    }
}
