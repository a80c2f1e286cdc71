//! Journals what GDB writes until it ends, and then why it ended.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use super::Debugger;
use super::secrets::OutputMasker;
use super::signals::TIME_TO_QUIT;
use crate::gdb::output_limit::LimitedOutput;
use crate::gdb::process::{self, Process};
use crate::gdb::{multiplex, sources};
use crate::journal::{Event, MessageKind, Note};
use crate::session::Scrollback;

/// How long output may still arrive after the process is gone.
const LAST_WORDS: Duration = Duration::from_millis(200);

impl Debugger {
    pub(super) async fn listen(self, Process { mut child, mut lines }: Process) {
        let last_errors = Rc::new(RefCell::new((Scrollback::default(), Instant::now())));
        let errors = child.stderr.take().map(|stderr| {
            let (gdb, last_errors) = (self.clone(), last_errors.clone());
            let deliver = move |bytes: Vec<u8>| {
                last_errors.borrow_mut().0.write(MessageKind::Log, &bytes);
                last_errors.borrow_mut().1 = Instant::now();
                gdb.record(match gdb.0.stderr_owner.get() {
                    Some(inferior) => Event::Output(inferior, bytes),
                    None => Event::Stderr(bytes),
                });
            };
            if self.0.invocation.is_remote() {
                spawn_local(self.clone().split_errors(stderr, deliver))
            } else {
                spawn_local(LimitedOutput::new(deliver).read_to_end(stderr))
            }
        });
        let mut masker = OutputMasker::default();
        let (mut is_gone, mut last_heard) = (false, Instant::now());
        loop {
            // A child of GDB may hold the pipe open, so its end alone is not waited for.
            let slice = tokio::select! {
                biased;
                slice = lines.recv() => slice,
                _ = child.wait(), if !is_gone => {
                    is_gone = true;
                    continue;
                }
                () = tokio::time::sleep(LAST_WORDS), if is_gone => None,
            };
            let Some(mut slice) = slice else { break };
            masker.mask(&self, &mut slice, &mut lines).await;
            if slice.last().is_some_and(|line| line.starts_with(b"(gdb)")) {
                last_heard = Instant::now();
            }
            if slice.iter().any(|line| line.starts_with(b"*stopped") || line.starts_with(b"=thread-group-exited")) {
                self.record_program_output();
            }
            let starts_process = slice.iter().any(|line| line.starts_with(b"=thread-group-started"));
            let changed = if starts_process { sources::take_changed(self.live()).await } else { Vec::new() };
            self.record_lines(slice);
            if !changed.is_empty() {
                self.note(Note::SourcesChanged(changed));
            }
            tokio::task::yield_now().await;
        }
        self.0.input.take();
        let status =
            timeout(TIME_TO_QUIT, child.wait()).await.map_or_else(|_| "it closed its output".into(), process::describe);
        if let Some(errors) = errors {
            timeout(LAST_WORDS, errors).await.ok();
        }
        // Only recent error output can explain the exit. A login banner from an hour ago cannot.
        let (errors, written) = &*last_errors.borrow();
        let is_related = !self.has_answered() || *written > last_heard;
        let reason = self.explain_end(&status, &errors.tail(if is_related { 2 } else { 0 }));
        self.note(Note::DebuggerEnded { reason });
        self.0.waiters.take();
    }

    /// Hands each frame to its terminal, and the rest to `deliver`.
    async fn split_errors(self, mut stderr: ChildStderr, deliver: impl Fn(Vec<u8>) + 'static) {
        let own = LimitedOutput::new(deliver);
        let (mut splitter, mut buffer) = (multiplex::Demultiplexer::default(), vec![0; 64 << 10]);
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            for (owner, bytes) in splitter.split(&buffer[..length]) {
                let terminals = self.0.remote_terminals.borrow();
                owner.and_then(|inferior| terminals.get(&inferior)).unwrap_or(&own).push(&bytes);
            }
            tokio::task::yield_now().await;
        }
        own.flush();
    }

    fn explain_end(&self, status: &str, last_errors: &[&str]) -> String {
        let mut reason = format!("`{}` ended ({status})", self.0.invocation.name());
        if let Some(error) = last_errors.last() {
            reason += &format!(": {:.300}", error.trim().trim_end_matches('.'));
        }
        if !self.has_answered() {
            reason.extend(self.0.invocation.remedy(&last_errors.concat()).map(|remedy| format!("; {remedy}")));
        } else if let Some((command, _)) = self.target().unanswered() {
            reason += &format!("; it did not answer `{command:.80}`");
        }
        reason
    }
}
