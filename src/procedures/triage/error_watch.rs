//! Watches the program's standard error for the runtime's complaint that the GPU is full.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bstr::ByteSlice;

use crate::session::says_out_of_resources;

/// How much of an unfinished line is kept for the next read.
const MAX_LINE: usize = 1024;

/// Copies the program's standard error to ours, watching for the runtime's complaint that the GPU is full.
pub struct ErrorWatch {
    seen: Arc<AtomicBool>,
    ended: tokio::sync::oneshot::Receiver<()>,
}

impl ErrorWatch {
    pub fn start() -> io::Result<(Self, io::PipeWriter)> {
        let (mut reader, writer) = io::pipe()?;
        let (seen, (end, ended)) = (Arc::new(AtomicBool::new(false)), tokio::sync::oneshot::channel());
        let watch = Self { seen: seen.clone(), ended };
        std::thread::Builder::new().spawn(move || {
            let (mut buffer, mut recent) = ([0; 8 << 10], Vec::<u8>::new());
            while let Ok(length @ 1..) = io::Read::read(&mut reader, &mut buffer) {
                io::stderr().write_all(&buffer[..length]).ok();
                let line_start = recent.rfind_byte(b'\n').map_or(0, |end| end + 1);
                recent.drain(..line_start.max(recent.len().saturating_sub(MAX_LINE)));
                recent.extend(&buffer[..length]);
                seen.fetch_or(recent.to_str_lossy().lines().any(says_out_of_resources), Ordering::Relaxed);
            }
            end.send(()).ok();
        })?;
        Ok((watch, writer))
    }

    /// Call once GDB has ended. A child of the program may hold the pipe open for ever.
    pub async fn saw_out_of_resources(self) -> bool {
        tokio::time::timeout(Duration::from_secs(1), self.ended).await.ok();
        self.seen.load(Ordering::Relaxed)
    }
}
