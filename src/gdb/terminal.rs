//! A pseudo-terminal for one inferior. Without one, the program would read MI commands and could forge records.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, spawn_local};

use super::output_limit::LimitedOutput;
use crate::protocol::OsText;

/// More than a terminal holds, so that only a program that still runs can outlast it.
const MAX_UNREAD: usize = 256 << 10;

pub struct Terminal {
    pub name: OsText,
    pub input: mpsc::UnboundedSender<Vec<u8>>,
    output: LimitedOutput,
    reader: AbortHandle,
    /// A second handle on our side, to read without waiting for that task.
    our_side: OwnedFd,
    /// Held open, or reading would fail between two runs.
    _program_side: pty_process::Pts,
}

impl Terminal {
    pub fn open(deliver: impl Fn(Vec<u8>) + 'static) -> Result<Self> {
        let (pty, program_side) = pty_process::open().context("cannot open a terminal for the program")?;
        pty.resize(pty_process::Size::new(24, 120))?;
        let name = rustix::termios::ttyname(&program_side, Vec::new())?.as_bytes().into();
        let our_side = pty.as_fd().try_clone_to_owned()?;
        let ((screen, keyboard), output) = (pty.into_split(), LimitedOutput::new(deliver));
        let reader = spawn_local(output.clone().read_to_end(screen)).abort_handle();
        Ok(Self { name, input: feed(keyboard), output, reader, our_side, _program_side: program_side })
    }

    /// Delivers all that the program has printed so far.
    pub fn flush(&self) {
        let (mut buffer, mut total) = ([0; 4 << 10], 0);
        while total < MAX_UNREAD
            && self.has_unread_output()
            && let Ok(length @ 1..) = rustix::io::read(&self.our_side, &mut buffer)
        {
            self.output.push(&buffer[..length]);
            total += length;
        }
        self.output.flush();
    }

    fn has_unread_output(&self) -> bool {
        poll(&mut [PollFd::new(&self.our_side, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

/// Writes from a task of its own, so that a reader that lags blocks nobody. Dropping the sender closes the pipe.
pub fn feed(mut pipe: impl AsyncWrite + Unpin + 'static) -> mpsc::UnboundedSender<Vec<u8>> {
    let (sender, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
    spawn_local(async move {
        while let Some(mut bytes) = queue.recv().await {
            bytes.extend(std::iter::from_fn(|| queue.try_recv().ok()).flatten());
            if pipe.write_all(&bytes).await.is_err() {
                return;
            }
        }
    });
    sender
}
