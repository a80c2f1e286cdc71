//! Tells the probe which terminals a job prints to. `probe/output_labels.rs` has the other half.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::gdb::Debugger;
use crate::probe::{OWN_TERMINAL_SUFFIX, TERMINAL_FILE};
use crate::protocol::{InferiorId, OsText};

/// Each takes three file descriptors until the session ends. Later processes print with no label.
const MAX_TERMINALS: usize = 96;

/// Without this file nothing is labelled, as in triage.
pub fn name_session_terminal(root: &Debugger, folder: &Path) {
    if let Some(terminal) = root.terminal_name(InferiorId::FIRST) {
        write_name(&folder.join(OsStr::from_bytes(TERMINAL_FILE.to_bytes())), &terminal);
    }
}

/// Gives a held process a terminal of its own, if it prints to the root's.
pub fn offer_terminal(gdb: &Debugger, root: &Debugger, folder: &Path) -> Option<()> {
    let pid = gdb.target().process.as_ref().filter(|process| process.was_held && process.host.is_none())?.pid;
    let shared = root.terminal_name(InferiorId::FIRST)?;
    let is_shared = |stream| std::fs::read_link(format!("/proc/{pid}/fd/{stream}")).is_ok_and(|it| it == shared.path());
    let terminals = gdb.live().debuggers().iter().filter(|it| it.has_terminal(InferiorId::FIRST)).count();
    if terminals < MAX_TERMINALS && [1, 2].into_iter().any(is_shared) {
        write_name(&folder.join(format!("{pid}{OWN_TERMINAL_SUFFIX}")), &gdb.open_terminal(InferiorId::FIRST).ok()?);
    }
    Some(())
}

/// If this fails, the output still arrives, with no label.
fn write_name(file: &Path, terminal: &OsText) {
    std::fs::write(file, [terminal.bytes(), b"\0"].concat()).ok();
}
