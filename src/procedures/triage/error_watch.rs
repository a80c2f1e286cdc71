//! Watches the program's standard error for the runtime's complaint that the GPU is full.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bstr::ByteSlice;

use crate::session::OUT_OF_RESOURCES;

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
            let (mut buffer, mut recent) = ([0; 8 << 10], Vec::new());
            while let Ok(length @ 1..) = io::Read::read(&mut reader, &mut buffer) {
                io::stderr().write_all(&buffer[..length]).ok();
                recent.drain(..recent.len().saturating_sub(OUT_OF_RESOURCES.len()));
                recent.extend(&buffer[..length]);
                seen.fetch_or(recent.contains_str(OUT_OF_RESOURCES), Ordering::Relaxed);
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
