//! Changes a register or an element of memory, in one lane or in all active lanes.

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::gdb::Debugger;
use crate::inspect::memory::region::Region;
use crate::inspect::registers::RegisterSet;
use crate::journal::MessageKind;
use crate::protocol::*;
use crate::session::Lookup;

/// `writes` says what to write in the given lanes. Gives the lanes that were changed.
pub async fn registers(
    gdb: &Debugger,
    thread: ThreadId,
    lane: Lane,
    in_all_lanes: bool,
    writes: impl Fn(&RegisterSet, LaneSet) -> Result<Vec<RegisterWrite>>,
) -> Result<LaneSet> {
    let plan = |lookup: &Lookup| {
        let set = RegisterSet::of(lookup, thread)?;
        let lanes = if in_all_lanes && set.is_wave { set.exec()?.active } else { LaneSet::from_iter([lane]) };
        anyhow::Ok((writes(&set, lanes)?, lanes))
    };
    let (writes, lanes) = gdb.gather(plan).await?;
    ensure!(!writes.is_empty(), "no lane is active");
    gdb.ask(WriteRegisters { thread, writes }).await?;
    Ok(lanes)
}

/// Gives element `index` of the region these bits.
pub async fn memory(
    gdb: &Debugger,
    context: Context,
    region: Region,
    index: u64,
    bits: u64,
    in_all_lanes: bool,
) -> Result<()> {
    let active = if in_all_lanes { Some(gdb.ask(ExecMask { thread: context.thread }).await?.active) } else { None };
    let lanes = active.map_or(vec![context.lane], |active| active.iter().map(Some).collect());
    ensure!(!lanes.is_empty(), "no lane is active");
    let (start, bytes) = (region.pointer(index), bits.to_le_bytes()[..region.element.bytes as usize].to_vec());
    let write = |&lane| gdb.ask(WriteBytes { context: Context { lane, ..context }, start, bytes: bytes.clone() });
    try_join_all(lanes.iter().map(write)).await?;
    let lanes = active.map(|active| format!(" in lanes {active}")).unwrap_or_default();
    let (element, value) = (region.subscript(index), region.element.value(bits));
    gdb.message(MessageKind::Notice, format!("Set {element} at {start} to {value}{lanes}."));
    Ok(())
}
