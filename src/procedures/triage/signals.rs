//! The signals sent to wavebreak itself. The program is in another session, and gets none of them directly.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;

use super::Trigger;
use crate::gdb::LiveSession;
use crate::protocol::{InferiorId, SendSignal};

/// The occasion that the latest of them gave.
#[derive(Clone, Default)]
pub struct Signals(Rc<Cell<Option<Trigger>>>);

#[derive(Clone, Copy)]
enum Response {
    Report(Trigger),
    /// Launchers send these as a warning to write a checkpoint.
    PassOn(&'static str),
}

impl Signals {
    pub fn listen(live: &LiveSession) -> Result<Self> {
        let signals = Self::default();
        let responses = [
            (SignalKind::interrupt(), Response::Report(Trigger::Request)),
            (SignalKind::terminate(), Response::Report(Trigger::Termination)),
            (SignalKind::hangup(), Response::Report(Trigger::Termination)),
            (SignalKind::user_defined1(), Response::PassOn("USR1")),
            (SignalKind::user_defined2(), Response::PassOn("USR2")),
        ];
        for (kind, response) in responses {
            let (mut arrivals, signals, live) = (signal(kind)?, signals.clone(), live.clone());
            spawn_local(async move {
                while arrivals.recv().await.is_some() {
                    signals.respond(&live, response);
                }
            });
        }
        Ok(signals)
    }

    pub async fn arrival(&self, live: &LiveSession) -> Trigger {
        live.until(|_| self.0.get().is_some()).await;
        self.0.get().unwrap_or(Trigger::Request)
    }

    fn respond(&self, live: &LiveSession, response: Response) {
        match response {
            Response::Report(occasion) => {
                self.0.set(Some(occasion));
                if let Some(gdb) = live.current() {
                    gdb.count_interrupt();
                }
                live.wake_waiters();
            }
            Response::PassOn(name) => {
                if let Some(gdb) = live.current()
                    && let Some(pid) = gdb.target().inferior(InferiorId::FIRST).and_then(|inferior| inferior.pid)
                {
                    gdb.tell(SendSignal { pid, signal: name.into() });
                }
            }
        }
    }
}
