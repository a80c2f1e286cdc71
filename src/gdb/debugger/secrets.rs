//! Masks secrets in GDB's output, and learns those of each process that GDB starts or attaches to.

use std::time::Duration;

use bstr::ByteSlice;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, timeout_at};

use super::Debugger;
use crate::mi::Results;

/// How long console text is held back, in case the rest of a secret follows. A result or a prompt ends the wait.
const REST_OF_TEXT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct OutputMasker {
    /// Processes whose environment is still to be read. It is empty while a process is inside `exec`.
    unread: Vec<u32>,
}

impl OutputMasker {
    /// Masks `lines`, and first adds to them from `more` if they end in the middle of console text.
    pub async fn mask(&mut self, gdb: &Debugger, lines: &mut Vec<Vec<u8>>, more: &mut Receiver<Vec<Vec<u8>>>) {
        let deadline = Instant::now() + REST_OF_TEXT;
        while lines.last().is_some_and(|line| line.starts_with(b"~"))
            && !gdb.live().secrets().is_empty()
            && Instant::now() < deadline
            && let Ok(Some(rest)) = timeout_at(deadline, more.recv()).await
        {
            lines.extend(rest);
        }
        if !gdb.0.invocation.is_remote() {
            self.unread.extend(lines.iter().filter_map(|line| started_process(line)));
        }
        let mut secrets = gdb.live().secrets();
        self.unread.retain(|pid| {
            let Ok(environment) = std::fs::read(format!("/proc/{pid}/environ")) else { return false };
            let variables = environment.split_str("\0").filter_map(|variable| variable.split_once_str("="));
            variables.for_each(|(name, value)| secrets.learn(name, value));
            environment.is_empty()
        });
        secrets.mask_records(lines);
    }
}

fn started_process(line: &[u8]) -> Option<u32> {
    Results::parse(line.strip_prefix(b"=thread-group-started")?)?.get("pid").parse()
}
