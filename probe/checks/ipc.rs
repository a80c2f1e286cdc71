//! Keeps a shifted buffer the same buffer to other processes, and to a program that asks where it begins.
//!
//! `hipIpcOpenMemHandle` gives the start of the runtime's allocation (`IpcAttach` in clr), so the shift travels in the
//! handle's last word, which clr's `ihipIpcMemHandle_t` reserves.

use super::guards::{Placed, Placement};
use super::runtime::{self, HipCall};
use crate::calls::Pending;
use crate::layout::Allocation;
use crate::tables;

const LAST_WORD: usize = 7;
/// That word holds this mark, then the bytes after the buffer, then those before it.
const MARK: u64 = 0x7762;
const FIELD_BITS: u32 = 24;

fn shifted(address: u64) -> Option<(Allocation, Placement)> {
    let tables = tables::lock()?;
    let index = tables.allocations.holding(address)?;
    Some((tables.allocations.entry(index), tables.placements[index])).filter(|it| it.1.kind != Placed::ByRuntime)
}

/// # Safety
///
/// The call is `hipIpcGetMemHandle(hipIpcMemHandle_t *, void *)`.
pub unsafe fn export(call: HipCall) -> u32 {
    let [handle, address, ..] = call.arguments;
    let Some((buffer, placement)) = shifted(address) else { return call.make() };
    let error = call.with(1, placement.base).make();
    if error == 0 {
        let before = buffer.start - placement.base;
        let word = (MARK << FIELD_BITS | (placement.bytes - before - buffer.size)) << FIELD_BITS | before;
        // SAFETY: the runtime has just written the handle.
        unsafe { (handle as *mut u64).add(LAST_WORD).write_unaligned(word) };
    }
    error
}

/// # Safety
///
/// The call is `hipIpcOpenMemHandle(void **, hipIpcMemHandle_t, unsigned)`, whose handle is on the stack.
pub unsafe fn open(call: HipCall, pending: &mut Pending) -> u32 {
    let (result, word) = (call.arguments[0] as *mut u64, call.arguments[6 + LAST_WORD]);
    if word >> (2 * FIELD_BITS) != MARK {
        return call.make();
    }
    let error = call.with(6 + LAST_WORD, 0).make();
    if error == 0 {
        let [before, after] = [word, word >> FIELD_BITS].map(|field| field & ((1 << FIELD_BITS) - 1));
        let (mut base, mut bytes) = (0u64, 0u64);
        // SAFETY: the runtime has written the start there, and the range goes to our variables.
        unsafe {
            runtime::succeeds(b"hipMemGetAddressRange", [&raw mut base as u64, &raw mut bytes as u64, *result]);
            base = *result;
            *result += before;
        }
        let placement = &mut pending.placement;
        (placement.kind, placement.base, placement.bytes) = (Placed::Imported, base, bytes);
        pending.size = bytes.checked_sub(before + after);
    }
    error
}

/// # Safety
///
/// The call is `hipMemGetAddressRange(void **start, size_t *size, void *address)`.
pub unsafe fn get_range(call: HipCall) -> u32 {
    let [start, size, address, ..] = call.arguments;
    let error = call.make();
    if let Some((buffer, _)) = shifted(address).filter(|_| error == 0) {
        for (place, value) in [(start, buffer.start), (size, buffer.size)] {
            // SAFETY: the runtime has just written there, unless it is null.
            if let Some(place) = unsafe { (place as *mut u64).as_mut() } {
                *place = value;
            }
        }
    }
    error
}
