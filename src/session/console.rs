//! The console and the messages, as the user sees them. In a job each rank has its own lines.

use super::{Line, Session};
use crate::journal::{DebuggerId, MessageKind};
use crate::protocol::{Stop, StopReason};

impl Session {
    /// Without the lines of the ranks that are not selected.
    pub fn console_lines(&self) -> impl DoubleEndedIterator<Item = &Line> {
        self.console.lines().filter(|line| self.is_shown(line))
    }

    /// `(rocgdb) `, or `(rocgdb rank 3) `.
    pub fn prompt(&self) -> String {
        let rank = self.rank(self.current).map(|rank| format!(" {}", rank.name));
        format!("({}{}) ", self.current_target().name(), rank.unwrap_or_default())
    }

    /// The numbers of the console's lines that the user has yet to read: a command with its reply, unless the program
    /// has moved since, or before any command all that GDB and its launcher have said.
    pub fn reply(&self) -> Option<std::ops::Range<usize>> {
        let (start, then) = self.command.unwrap_or_default();
        if then != (self.stops, self.resumes) {
            return None;
        }
        let since = self.console.lines().rev().take(self.console.line_count().saturating_sub(start));
        let count = if self.is_job() {
            since.filter(|line| self.is_shown(line)).count()
        } else {
            self.console.line_count().saturating_sub(start)
        };
        (count > usize::from(self.has_had_command())).then_some(start..start + count)
    }

    pub fn has_had_command(&self) -> bool {
        self.command.is_some()
    }

    /// Of the other ranks' messages, only errors are told at once. The rest stay in each rank's own console.
    pub(super) fn say(&mut self, debugger: DebuggerId, message_kind: MessageKind, text: &str) {
        let other = self.rank(debugger).filter(|_| debugger != self.current).map(|rank| rank.name);
        let text = match other {
            Some(name) if message_kind == MessageKind::Error => {
                self.console.set_debugger(None);
                format!("{name}: {text}")
            }
            Some(_) => return self.console.push_lines(message_kind, text),
            None => text.into(),
        };
        self.console.push_lines(message_kind, &text);
        self.last_message = Some((message_kind, text.into()));
        (self.message_count, self.last_message_at_resume) = (self.message_count + 1, self.resumes);
        let has_warnings = self.console.warnings().any(|line| line.message_kind == MessageKind::Log);
        if message_kind == MessageKind::Error && has_warnings && self.reply().is_none() {
            self.reply_with_warnings();
        }
    }

    pub(super) fn begin_reply(&mut self, debugger: DebuggerId) {
        if debugger == self.current || self.target(debugger).process.is_none() {
            self.command = Some((self.console.line_count().saturating_sub(1), (self.stops, self.resumes)));
        }
    }

    /// A resume that fails late is an error too.
    pub(super) fn show_why_resume_failed(&mut self, debugger: DebuggerId) {
        let target = self.target(debugger);
        let is_failed =
            |stop: &Stop| matches!(&stop.reason, StopReason::Other(why) if target.last_error.as_deref() == Some(why));
        if target.stop.as_ref().is_some_and(is_failed) {
            self.reply_with_warnings();
        }
    }

    /// GDB gives the cause of an error in the warnings before it, so those must be seen as a command's reply is.
    fn reply_with_warnings(&mut self) {
        let line = self.console.line_count().saturating_sub(self.console.warnings().count() + 1);
        self.command = Some((line, (self.stops, self.resumes)));
    }

    fn is_shown(&self, line: &Line) -> bool {
        line.debugger.is_none_or(|debugger| debugger == self.current)
    }
}
