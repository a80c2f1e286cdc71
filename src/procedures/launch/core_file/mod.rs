//! Opens a core file, with the GPU's state if that is in a second file.

mod headers;
mod merge;

use anyhow::{Context as _, Result};
use itertools::Itertools;

use crate::gdb::{Debugger, Invocation};
use crate::journal::{MessageKind, Note};
use crate::protocol::*;
use crate::session::Thread;

pub async fn open(gdb: &Debugger, invocation: &Invocation, path: &OsText) -> Result<()> {
    // After an internal error GDB lifts `ulimit -c` and dumps its own core, which would replace one named `core`.
    gdb.tell(Console { lines: vec!["maintenance set internal-error corefile no".into()], read_only: true });
    let opened = async {
        // Behind a launcher, the files are on the other machine.
        let is_local = !invocation.is_remote();
        let merges = is_local && gdb.target().capabilities().gpu;
        let merged = if merges { merge::with_other_half(path.path(), invocation).await? } else { None };
        let shortfall = is_local.then(|| headers::why_incomplete(path.path())).flatten();

        let core = OpenCore { path: merged.as_ref().map_or(path.clone(), |merged| OsText::new(&merged.path)) };
        let needs_quotes = core.path.bytes().iter().any(|byte| b" \t\n'\"\\".contains(byte));
        if !needs_quotes || gdb.ask(core.quoted()).await.is_err() {
            gdb.ask(core).await.map_err(|refusal| shortfall.as_ref().map_or(refusal, Unavailable::because))?;
        }
        if let Some(why) = shortfall {
            gdb.note(Note::Warning(format!("Memory is missing from {path}: {why}")));
        }
        if let Some(merge::Merged { halves: [host, gpu], .. }) = &merged {
            gdb.message(MessageKind::Notice, format!("Merged {} and {}.", host.display(), gpu.display()));
        }
        anyhow::Ok(note_waves_at_breakpoints(gdb).await?)
    };
    opened.await.with_context(|| format!("cannot open the core file {path}"))
}

/// After `gcore`, a wave that was at a breakpoint or had stepped has SIGTRAP, as one that ran into a trap does.
async fn note_waves_at_breakpoints(gdb: &Debugger) -> Fact<()> {
    let has_sigtrap = |thread: &&Thread| thread.fault.as_ref().is_some_and(|fault| fault.signal.name == "SIGTRAP");
    if !gdb.target().threads.iter().any(|thread| has_sigtrap(&thread)) {
        return Ok(());
    }
    let list = gdb.target().list_threads();
    gdb.ask(list).await?;
    let places = {
        let target = gdb.target();
        let waves = target.threads.iter().filter(|thread| thread.is_wave()).filter(has_sigtrap);
        waves.filter_map(|wave| Some((wave.frame.as_ref()?.address, wave.id))).into_group_map()
    };
    for (pc, waves) in places.into_iter().sorted() {
        if !*gdb.ask(IsAtTrap { thread: waves[0], pc }).await? {
            gdb.note(Note::NotFaulted(waves));
        }
    }
    Ok(())
}
