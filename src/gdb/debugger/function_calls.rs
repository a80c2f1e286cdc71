//! Takes an attached process out of the functions that GDB called in it, before GDB lets it go.
//!
//! Such a function returns to a breakpoint of GDB's. With GDB gone, the process would die there of SIGSEGV.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::time::timeout;

use super::Debugger;
use super::signals::TIME_TO_QUIT;
use crate::protocol::*;
use crate::session::{ProcessOrigin, Target};

/// How long a command gets to end before it is interrupted, and again after each way of doing that.
const TIME_TO_ANSWER: Duration = Duration::from_millis(700);
const CALL_FRAME: &str = "<function called from gdb>";

impl Debugger {
    /// Afterwards each thread is where it was before its first call.
    pub async fn abandon_function_calls(&self) {
        let is_attached = self.target().origin == ProcessOrigin::Attached && self.target().has_process();
        if is_attached && !self.target().has_ended() {
            timeout(TIME_TO_QUIT, self.unwind_function_calls()).await.ok();
        }
    }

    async fn unwind_function_calls(&self) -> Fact<()> {
        self.interrupt_commands().await;
        if !*self.ask(HasUnfinishedCalls).await? {
            return Ok(());
        }
        let inferiors: Vec<_> = self.target().inferiors.keys().copied().collect();
        if self.target().threads.running() > 0 {
            inferiors.into_iter().for_each(|inferior| self.tell(Interrupt::Inferior(inferior)));
            self.until(|target| target.threads.running() == 0).await?;
        }
        self.gather(|lookup| lookup.threads_listed()).await?;
        let hosts: Vec<_> = self.target().threads.iter().filter(|it| !it.is_wave()).map(|it| it.id).collect();
        for thread in hosts {
            let Ok(stack) = self.ask(Backtrace { thread }).await else { continue };
            if let Some(frame) = stack.iter().rposition(|frame| frame.function.as_deref() == Some(CALL_FRAME)) {
                self.ask(PopFrames { thread, frame: frame as u32 }).await.ok();
            }
        }
        Ok(())
    }

    /// GDB reads no command while it waits for a call.
    async fn interrupt_commands(&self) {
        let is_idle = |target: &Target| target.unanswered().is_none();
        let mut interrupted = None;
        while timeout(TIME_TO_ANSWER, self.until(is_idle)).await.is_err() {
            let command = self.target().unanswered().map(|(_, sent)| sent);
            if interrupted != command || self.target().remote || self.target().threads.running() > 0 {
                interrupted = command;
                self.send_sigint();
                continue;
            }
            // The program blocks SIGINT. SIGCONT takes back a SIGSTOP that came too late.
            self.tell(Console { lines: vec!["handle SIGSTOP nopass".into()], read_only: true });
            self.signal_inferiors(Signal::STOP);
            timeout(TIME_TO_ANSWER, self.until(is_idle)).await.ok();
            self.signal_inferiors(Signal::CONT);
        }
    }

    fn signal_inferiors(&self, signal: Signal) {
        let target = self.target();
        let pids = target.inferiors.values().filter_map(|inferior| Pid::from_raw(inferior.pid? as i32));
        pids.for_each(|pid| _ = kill_process(pid, signal));
    }
}
