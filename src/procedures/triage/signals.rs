//! The signals sent to wavebreak itself. The program is in another session, and gets none of them directly.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::Result;
use rustix::process::Signal;
use tokio::task::spawn_local;

use super::Trigger;
use crate::gdb::{Debugger, LiveSession};
use crate::protocol::{InferiorId, SendSignal};
use crate::signals::Listener;

/// What the signals so far ask for.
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
            (Signal::INT, Response::Report(Trigger::Request)),
            (Signal::TERM, Response::Report(Trigger::Termination)),
            (Signal::HUP, Response::Report(Trigger::Termination)),
            (Signal::USR1, Response::PassOn("USR1")),
            (Signal::USR2, Response::PassOn("USR2")),
        ];
        for (signal, response) in responses {
            let (mut listener, signals, live) = (Listener::new(signal)?, signals.clone(), live.clone());
            spawn_local(async move {
                loop {
                    listener.recv().await;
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

    pub fn is_cancelled(&self) -> bool {
        self.0.get() == Some(Trigger::Termination)
    }

    fn respond(&self, live: &LiveSession, response: Response) {
        match response {
            // Slurm may send SIGTERM twice, and the second must not cut the diagnosis short.
            Response::Report(Trigger::Termination) if self.is_cancelled() => {}
            Response::Report(trigger) => {
                if !self.is_cancelled() {
                    self.0.set(Some(trigger));
                }
                live.debuggers().iter().for_each(Debugger::count_interrupt);
                live.wake_waiters();
            }
            Response::PassOn(name) => {
                if let Some(gdb) = live.debugger(live.session().root())
                    && let Some(pid) = gdb.target().inferior(InferiorId::FIRST).and_then(|inferior| inferior.pid)
                {
                    gdb.tell(SendSignal { pid, signal: name.into() });
                }
            }
        }
    }
}
