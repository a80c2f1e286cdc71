//! A pseudo-terminal for one inferior. Without one, the program would read MI commands and could forge records.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinHandle, spawn_local};
use tokio::time::{Instant, timeout_at};

use crate::protocol::OsText;

/// This much output is journalled whole. Beyond it, only the tail of each period is.
const BURST: usize = 4 << 20;
const TAIL: usize = 16 << 10;
const PERIOD: Duration = Duration::from_millis(250);

pub struct Terminal {
    pub name: OsText,
    pub input: mpsc::UnboundedSender<Vec<u8>>,
    reader: AbortHandle,
    /// A second handle on our side, to ask whether output is waiting.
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
        let (output, keyboard) = pty.into_split();
        let reader = spawn_local(drain(output, deliver)).abort_handle();
        Ok(Self { name, input: feed(keyboard), reader, our_side, _program_side: program_side })
    }

    pub fn has_unread_output(&self) -> bool {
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

/// A pipe within this process, whose other end a task drains.
pub fn drained(deliver: impl Fn(Vec<u8>) + 'static) -> (DuplexStream, JoinHandle<()>) {
    let (writing_end, reading_end) = tokio::io::duplex(64 << 10);
    (writing_end, spawn_local(drain(reading_end, deliver)))
}

/// Reads to the end, so that the program never blocks, but keeps a flood out of the journal and says so.
pub async fn drain(mut output: impl AsyncRead + Unpin, deliver: impl Fn(Vec<u8>)) {
    let mut buffer = vec![0; 8 << 10];
    let (mut allowance, mut refilled) = (BURST, Instant::now());
    while let Ok(length @ 1..) = output.read(&mut buffer).await {
        allowance = BURST.min(allowance + (refilled.elapsed().as_secs_f64() * TAIL as f64) as usize);
        refilled = Instant::now();
        if let Some(left) = allowance.checked_sub(length) {
            allowance = left;
            deliver(buffer[..length].to_vec());
            tokio::task::yield_now().await;
            continue;
        }
        let (mut tail, mut dropped) = (buffer[..length].to_vec(), 0);
        while Instant::now() < refilled + PERIOD
            && let Ok(Ok(length @ 1..)) = timeout_at(refilled + PERIOD, output.read(&mut buffer)).await
        {
            tail.extend(&buffer[..length]);
            dropped += tail.drain(..tail.len().saturating_sub(TAIL)).len();
            tokio::task::yield_now().await;
        }
        if dropped > 0 {
            deliver(format!("\n[wavebreak: {dropped} bytes of output were not kept]\n").into());
        }
        deliver(tail);
        (allowance, refilled) = (0, Instant::now());
    }
}
