//! A second run that stops a wave just before an access with a bad address. It needs neither precise memory nor XNACK.
//!
//! Each suspect access gets a breakpoint, from the suspect launch on. So every wave that passes one costs a trap.

use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use super::HiddenRun;
use crate::diagnosis::fault::{self, AccessWatch};
use crate::gdb::Debugger;
use crate::journal::{MessageKind, Note};
use crate::procedures::execution::{self, interrupt};
use crate::protocol::*;

/// After this long with breakpoints in a kernel, the program runs on without them.
const MAX_TIME: Duration = Duration::from_secs(120);

enum Ending {
    Found(ThreadId),
    /// The program stopped or ended by itself.
    Missed,
    TooSlow,
}

pub async fn run_to_bad_access(gdb: &Debugger, watch: &AccessWatch) -> Result<()> {
    let mut run = HiddenRun::begin(gdb).await?;
    let ending = search(gdb, &mut run, watch).await;
    let found = if let Ok(Ending::Found(thread)) = ending { Some(thread) } else { None };
    found.inspect(|&thread| gdb.note(Note::FaultAhead(thread)));
    run.end(found).await;
    if let Ending::TooSlow = ending? {
        let text = "Too many waves pass that access to check them all, so the program runs on. Try a smaller input.";
        gdb.message(MessageKind::Notice, text);
        execution::resume(gdb, true).await?;
    }
    Ok(())
}

async fn search(gdb: &Debugger, run: &mut HiddenRun<'_>, watch: &AccessWatch) -> Result<Ending> {
    if let Some(number) = watch.launch
        && run.run_to_launch(number).await?.is_none()
    {
        return Ok(Ending::Missed);
    }
    // The code is loaded at another address than before, and perhaps not yet.
    let entry = run.insert(LocationSpec::Location(format!("'{}'", watch.kernel)), None).await?;
    let Some(first) = run.resume().await? else { return Ok(Ending::Missed) };
    match timeout(MAX_TIME, check_each_hit(gdb, run, watch, entry, first)).await {
        Ok(ending) => ending,
        Err(_) if gdb.target().threads.running() > 0 => interrupt::stop_all(gdb).await.map(|()| Ending::TooSlow),
        Err(_) => Ok(Ending::TooSlow),
    }
}

async fn check_each_hit(
    gdb: &Debugger,
    run: &mut HiddenRun<'_>,
    watch: &AccessWatch,
    entry: BreakpointId,
    first: (BreakpointId, ThreadId),
) -> Result<Ending> {
    let mut hit = Some(first);
    while let Some((id, thread)) = hit {
        if gdb.target().threads.get(thread).is_some_and(|thread| thread.frame.as_deref().is_some_and(Frame::on_gpu)) {
            // With GDB's Python, only a wave that leaves these ranges is reported, which is several times as fast.
            let has_filter = !gdb.target().lacks_python && {
                let ranges = gdb.gather(|lookup| fault::good_ranges(lookup, thread)).await?;
                gdb.ask(DefineAddressFilter { ranges }).await.is_ok()
            };
            let mut waves = vec![thread];
            if id == entry {
                run.delete(&[id]);
                let accesses = gdb.gather(|lookup| watch.accesses(lookup, thread)).await?;
                for Instruction { address, text, .. } in &accesses {
                    let condition = address_filter(text).filter(|_| has_filter);
                    run.insert(LocationSpec::Address(*address), condition).await?;
                }
                // GDB steps over a breakpoint that was set where a wave already is.
                let threads = &gdb.target().threads;
                let is_there = |frame: &Frame| accesses.iter().any(|access| access.address == frame.address);
                waves = threads
                    .iter()
                    .filter(|wave| wave.frame.as_deref().is_some_and(is_there))
                    .map(|wave| wave.id)
                    .collect();
            }
            for wave in waves {
                if gdb.gather(|lookup| fault::is_about_to_fault(lookup, wave)).await == Ok(true) {
                    return Ok(Ending::Found(wave));
                }
            }
        }
        hit = run.resume().await?;
    }
    Ok(Ending::Missed)
}
