//! Watches the first bad element, and finds the wave, the instruction and the lanes that store it.

use anyhow::{Context as _, Result, bail};

use super::{Lead, repeat};
use crate::isa::{Access, AccessKind, Registers, Space};
use crate::procedures::execution::read_registers::read_registers;
use crate::protocol::*;

/// An element that is written more often than this before it goes bad is given up.
const MAX_WRITES: usize = 2000;
/// Without precise memory, a wave reports a watchpoint some instructions late.
const MAX_LATENESS: usize = 64;

pub struct Store {
    pub instruction: Instruction,
    /// Those that store a bad element, and the one that stores the first.
    pub lanes: LaneSet,
    pub first_lane: Option<Lane>,
}

pub async fn watch(lead: &Lead<'_>) -> Result<()> {
    let stored = &lead.scan.stored;
    // A GPU's watchpoint reports only a change. Arithmetic makes a signalling NaN quiet, which is one.
    if lead.scan.is_unchanged {
        let quiet = 1 << (stored.format.fraction_bits() - 1);
        set_element(lead, stored.bits & !quiet | (quiet - 1)).await?;
    }
    let (address, bytes) = (Address(stored.first_address()), stored.format.bytes());
    lead.checking.watch(WatchBytes { thread: lead.launch.host, address, bytes }).await.map(drop)
}

pub async fn set_element(lead: &Lead<'_>, bits: u64) -> Result<()> {
    let stored = &lead.scan.stored;
    let (context, start) = (Context::of(lead.launch.host), Pointer::global(stored.first_address()));
    let bytes = bits.to_le_bytes()[..stored.format.bytes() as usize].into();
    lead.checking.gdb.ask(WriteBytes { context, start, bytes }).await?;
    Ok(())
}

/// Repeats the launch at full speed, up to the wave that makes the element bad.
pub async fn find_wave(lead: &Lead<'_>) -> Result<Option<Position>> {
    let checking = lead.checking;
    repeat::prepare(lead).await?;
    watch(lead).await?;
    for _ in 0..MAX_WRITES {
        let stop = checking.run_all(lead.launch.host).await?;
        let Some(wave) = stop.thread.filter(|_| stop.reason != StopReason::Check) else { return Ok(None) };
        if stop.frame.is_some_and(|frame| frame.on_gpu()) && bad_bits(lead).await?.is_some() {
            let position = checking.gdb.gather(|lookup| {
                lookup.threads_listed()?;
                Ok::<_, Unavailable>(lookup.thread(wave)?.wave().and_then(|id| id.position))
            });
            return position.await?.context("the debugger does not tell which workgroup a wave is in").map(Some);
        }
    }
    bail!("the element is written more than {MAX_WRITES} times")
}

/// What the element holds now, if that is bad.
pub async fn bad_bits(lead: &Lead<'_>) -> Result<Option<u64>> {
    let stored = &lead.scan.stored;
    let (context, start) = (Some(Context::of(lead.launch.host)), Pointer::global(stored.first_address()));
    let bytes = lead.checking.gdb.ask(ReadBytes { context, start, length: stored.format.bytes(), keep: false }).await?;
    let bits = bytes.from(0).iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Ok(lead.is_bad(stored.format.value(bits)).then_some(bits))
}

/// The store that a wave at instruction `at` has just made. It has no first lane if the registers no longer show it.
pub async fn last_store(lead: &Lead<'_>, wave: ThreadId, listing: &Listing, at: usize) -> Option<Store> {
    let stored = &lead.scan.stored;
    let bytes_of = |run: &std::ops::Range<u64>| {
        stored.pointer + run.start * stored.format.bytes()..stored.pointer + run.end * stored.format.bytes()
    };
    let earlier = listing.instructions[at.saturating_sub(MAX_LATENESS)..at].iter().rev();
    let accesses = earlier.filter_map(|instruction| Some((instruction, Access::decode(&instruction.text)?)));
    let stores =
        accesses.filter(|(_, it)| it.kind != AccessKind::Read && matches!(it.space, Space::Global | Space::Generic));
    let mut nearest = None;
    for (instruction, access) in stores {
        let values =
            read_registers(lead.checking.gdb, wave, access.address_registers().into_iter().chain([Registers::EXEC]))
                .await;
        let active = LaneSet(values.exec()?);
        let touches = |lane: Lane, range: &std::ops::Range<u64>| {
            access
                .address(lane.into(), &values)
                .is_some_and(|at| at < range.end && range.start < at.saturating_add(access.bytes.into()))
        };
        let first = stored.first_address();
        let first_lane = active.iter().find(|&lane| touches(lane, &(first..first + 1)));
        let lanes = active.iter().filter(|&lane| stored.runs.iter().any(|run| touches(lane, &bytes_of(run))));
        if first_lane.is_some() {
            return Some(Store { instruction: instruction.clone(), lanes: lanes.collect(), first_lane });
        }
        nearest.get_or_insert(Store { instruction: instruction.clone(), lanes: active, first_lane });
    }
    nearest
}
