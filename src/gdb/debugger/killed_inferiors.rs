//! Finds out that a stopped program was killed from outside, as by the OOM killer or a job's time limit.
//!
//! GDB 13 to 18 go on listing it as stopped, and fail each resume with `Cannot insert breakpoint` and `Command aborted.`

use super::Debugger;
use crate::journal::MessageKind;
use crate::protocol::{Kill, StopReason, WasKilled};
use crate::session::Session;

/// Parts of GDB's errors for a process that is gone.
const SIGNS: [&str; 3] = ["Command aborted", "No such process", "Cannot access memory"];

impl Debugger {
    /// Checks for a killed process after each failure that one would cause, until the debugger ends.
    pub async fn detect_killed_inferiors(self) {
        let mut seen = (0, 0);
        let is_sign = |text: &str| SIGNS.iter().any(|sign| text.contains(sign));
        let mut has_failed = |session: &Session| {
            let target = session.target(self.id());
            let (messages, stops) = std::mem::replace(&mut seen, (session.message_count, target.raw_stops));
            let was_refused = matches!(session.last_message, Some((MessageKind::Error, _)))
                && target.last_error.as_deref().is_some_and(is_sign);
            let was_aborted = matches!(target.raw_stop.as_ref().map(|stop| &stop.reason), Some(StopReason::Other(text)) if is_sign(text));
            (was_refused && session.message_count > messages) || (was_aborted && target.raw_stops > stops)
        };
        while self.until(|_| has_failed(&self.live().session())).await.is_ok() && !self.target().has_ended() {
            let inferior = self.target().focus.inferior;
            let Some(pid) = self.target().inferior(inferior).and_then(|inferior| inferior.pid) else { continue };
            if self.ask(WasKilled { pid }).await.is_ok_and(|was_killed| *was_killed) {
                self.ask(Kill { inferior }).await.ok();
                self.message(
                    MessageKind::Notice,
                    format!("Process {pid} was killed from outside (SIGKILL) while it was stopped."),
                );
            }
        }
    }
}
