//! Gives each inferior a terminal, here or on GDB's machine.

use anyhow::{Context as _, Result};
use futures_util::future::OptionFuture;

use super::Debugger;
use crate::gdb::multiplex;
use crate::gdb::output_limit::LimitedOutput;
use crate::gdb::terminal::Terminal;
use crate::journal::Event;
use crate::protocol::{InferiorId, OpenLink, OpenRemoteTerminal, OsText};

impl Debugger {
    /// Opens the inferior's terminal, and gives its name.
    pub fn open_terminal(&self, inferior: InferiorId) -> Result<OsText> {
        let (live, id) = (self.0.live.clone(), self.0.id);
        let terminal = Terminal::open(move |bytes| drop(live.record(id, Event::Output(inferior, bytes))))?;
        let name = terminal.name.clone();
        self.0.terminals.borrow_mut().insert(inferior, terminal);
        Ok(name)
    }

    /// Behind a launcher, lets its pipes carry terminals and interrupts too, if GDB has Python.
    pub fn link(&self) -> impl Future<Output = ()> {
        let opened = self.0.invocation.is_remote().then(|| self.ask(OpenLink));
        async move { self.0.is_linked.set(OptionFuture::from(opened).await.is_some_and(|opened| opened.is_ok())) }
    }

    pub fn is_linked(&self) -> bool {
        self.0.is_linked.get()
    }

    pub fn can_open_remote_terminals(&self) -> bool {
        self.is_linked() && self.0.reads_errors
    }

    /// Opens the inferior's terminal on GDB's machine, and gives its name there.
    pub async fn open_remote_terminal(&self, inferior: InferiorId) -> Result<OsText> {
        let name = self.ask(OpenRemoteTerminal { inferior }).await.context("cannot open a terminal for the program")?;
        let (live, id) = (self.0.live.clone(), self.0.id);
        let output = LimitedOutput::new(move |bytes| drop(live.record(id, Event::Output(inferior, bytes))));
        self.0.remote_terminals.borrow_mut().insert(inferior, output);
        Ok(OsText::clone(&name))
    }

    /// What a program printed travels apart from GDB's records, and must not be overtaken by its stop.
    pub(in crate::gdb) fn record_program_output(&self) {
        self.0.terminals.borrow().values().for_each(Terminal::flush);
        self.0.remote_terminals.borrow().values().for_each(LimitedOutput::flush);
    }

    /// The name of the inferior's terminal, if that is on this machine.
    pub fn terminal_name(&self, inferior: InferiorId) -> Option<OsText> {
        Some(self.0.terminals.borrow().get(&inferior)?.name.clone())
    }

    pub fn has_terminal(&self, inferior: InferiorId) -> bool {
        self.0.terminals.borrow().contains_key(&inferior) || self.0.remote_terminals.borrow().contains_key(&inferior)
    }

    pub fn type_into(&self, inferior: InferiorId, bytes: Vec<u8>) -> Result<()> {
        if self.0.remote_terminals.borrow().contains_key(&inferior) {
            self.write(multiplex::input(inferior, &bytes));
            return Ok(());
        }
        let terminals = self.0.terminals.borrow();
        let terminal = terminals.get(&inferior).context("this program's input is not connected to wavebreak")?;
        Ok(terminal.input.send(bytes)?)
    }

    /// Counts GDB's standard error as this inferior's output from now on.
    pub fn give_stderr_to(&self, inferior: InferiorId) {
        self.0.stderr_owner.set(Some(inferior));
    }
}
