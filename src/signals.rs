//! How wavebreak takes signals. One that was ignored at the start, as under `nohup`, stays ignored.

use std::io;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub struct Listener(Option<unix::Signal>);

impl Listener {
    pub fn new(signal: Signal) -> io::Result<Self> {
        (!is_ignored(signal)).then(|| unix::signal(SignalKind::from_raw(signal.as_raw()))).transpose().map(Self)
    }

    /// Waits for the next arrival, which is never if the signal is ignored.
    pub async fn recv(&mut self) {
        match &mut self.0 {
            Some(arrivals) => arrivals.recv().await.unwrap_or_default(),
            None => std::future::pending().await,
        }
    }
}

/// Makes a write past `ulimit -f` fail as on a full disk. A handler is not inherited, as `SIG_IGN` would be.
pub fn survive_file_size_limit() -> io::Result<()> {
    // Tokio's handler stays when its listener is dropped.
    Listener::new(Signal::XFSZ).map(drop)
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads the present one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal.as_raw(), std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
