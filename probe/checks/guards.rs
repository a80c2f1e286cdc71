//! Places each buffer against address space that is kept unmapped, and keeps freed buffers unmapped.
//!
//! With `HSA_DISABLE_FRAGMENT_ALLOCATOR=1` each `hipMalloc` is a mapping of its own, with a hole on both sides. The
//! program gets a pointer that is shifted towards the mapping's end. The holes are reserved, because the host's later
//! mappings would fill them, and with XNACK the GPU reaches those.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::runtime::{self, HipCall};
use super::stop::{Turn, count};
use super::{is_on, packing, setting, slack, streams};
use crate::calls::Pending;
use crate::check_layout::{ALIGNMENT_SHIFT, LAUNCH_SHIFT, check, reason};
use crate::hold_protocol::{GUARD_PAGES, decimal};
use crate::{system, tables};

pub const PAGE: u64 = 4096;
/// As many as the table of allocations remembers.
const FREED_KEPT: usize = 4096;

/// What the checks know of an allocation. All zeros is one that is as the runtime made it.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub kind: Placed,
    /// The runtime's own allocation.
    pub base: u64,
    pub bytes: u64,
    /// The bytes that are reserved before and after it.
    holes: [u64; 2],
    /// While its slack holds the pattern: the number of the last call before that was seen.
    pub whole_at: Option<core::num::NonZeroU64>,
    /// The host may have put values there that no scan has seen.
    pub is_unscanned: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
#[repr(u8)]
pub enum Placed {
    #[default]
    ByRuntime = 0,
    Guarded,
    Packed,
    Imported,
}

static LIVE: AtomicU64 = AtomicU64::new(0);
/// The reserved ranges of the latest freed buffers, each as its start and its size.
static FREED: [[AtomicU64; 2]; FREED_KEPT] = [const { [const { AtomicU64::new(0) }; 2] }; FREED_KEPT];
static FREED_COUNT: AtomicU64 = AtomicU64::new(0);

/// # Safety
///
/// The call's first arguments are `(void **start, size_t size)`.
pub unsafe fn allocate(call: HipCall, pending: &mut Pending) -> u32 {
    let [result, size, ..] = call.arguments;
    let name = call.function.name();
    let has_room = tables::lock().is_some_and(|tables| tables.allocations.has_room());
    if result == 0 || size == 0 || size > 1 << 48 {
        return call.make();
    }
    // A graph owns what is allocated during its capture, and a pool of the program's may be shared.
    if name == b"hipMallocFromPoolAsync" || streams::is_any_capturing() || !has_room {
        count(|counts| counts.unguardable += 1);
        return call.make();
    }
    let has_flags = name == b"hipExtMallocWithFlags";
    let pages = |bytes: u64| {
        let mut base = 0u64;
        let place = &raw mut base as u64;
        // SAFETY: the result goes to `base`.
        let is_done = unsafe {
            match has_flags {
                true => runtime::succeeds(name, [place, bytes, call.arguments[2]]),
                false => runtime::succeeds(b"hipMalloc", [place, bytes]),
            }
        };
        is_done.then_some(base)
    };
    let guarded = (LIVE.load(Relaxed) < most_guarded()).then(|| guard(size, pending.call.number, pages)).flatten();
    let placed =
        guarded.or_else(|| (!has_flags).then(|| packing::allocate(size, pending.call.device, pages)).flatten());
    let error = match placed {
        Some((start, placement)) => {
            pending.placement = placement;
            // SAFETY: the caller's promise.
            unsafe { *(result as *mut u64) = start };
            0
        }
        None => call.make(),
    };
    if guarded.is_none() && error == 0 {
        let unguarded = count(|counts| {
            counts.unguarded += 1;
            counts.unguarded
        });
        if unguarded == 1 {
            Turn::take().stop(reason::UNGUARDED);
        }
    }
    error
}

fn guard(size: u64, number: u64, pages: impl Fn(u64) -> Option<u64>) -> Option<(u64, Placement)> {
    let bytes = size.next_multiple_of(PAGE);
    let base = pages(bytes)?;
    let alignment = if is_on(check::MEMORY_BEFORE) { PAGE } else { alignment() };
    let start = base + bytes - size.next_multiple_of(alignment);
    let widest = |place: &dyn Fn(u64) -> u64| {
        [GUARD_PAGES * PAGE, PAGE].into_iter().find(|&width| system::reserve(place(width), width)).unwrap_or(0)
    };
    let holes = [widest(&|width| base.wrapping_sub(width)), widest(&|_| base + bytes)];
    let mut placement = Placement { kind: Placed::Guarded, base, bytes, holes, ..Placement::default() };
    let has_pattern = slack::fill(&placement, start, size);
    placement.whole_at = core::num::NonZeroU64::new(number).filter(|_| has_pattern);
    LIVE.fetch_add(1, Relaxed);
    count(|counts| {
        counts.guarded += 1;
        counts.without_pattern += u64::from(!has_pattern);
    });
    Some((start, placement))
}

pub fn alignment() -> u64 {
    ((setting() % (1 << LAUNCH_SHIFT)) >> ALIGNMENT_SHIFT).clamp(1, PAGE)
}

/// A guarded buffer takes up to three of the mappings that Linux allows, and the program needs some too.
fn most_guarded() -> u64 {
    static MOST: AtomicU64 = AtomicU64::new(0);
    if MOST.load(Relaxed) == 0 {
        let mut buffer = [0; 24];
        let limit = decimal(system::read_file(c"/proc/sys/vm/max_map_count", &mut buffer).trim_ascii());
        MOST.store((limit.unwrap_or(65_530) / 8).max(1), Relaxed);
    }
    MOST.load(Relaxed)
}

/// # Safety
///
/// The call frees its first argument.
pub unsafe fn free(call: HipCall, pending: &Pending) -> u32 {
    let Some(index) = (pending.freeing as usize).checked_sub(1) else { return call.make() };
    let placement = tables::lock().map(|tables| tables.placements[index]).unwrap_or_default();
    let name = call.function.name();
    match placement.kind {
        Placed::Imported => return call.with(0, placement.base).make(),
        Placed::Guarded | Placed::Packed if name == b"hipFree" || name == b"hipFreeAsync" => {}
        _ => return call.make(),
    }
    // Kernels may still be using it. `hipFree` would wait for them too.
    // SAFETY: the second argument of `hipFreeAsync` is a stream.
    let error = unsafe {
        match name == b"hipFree" {
            true => runtime::call(b"hipDeviceSynchronize", []),
            false => runtime::call(b"hipStreamSynchronize", [call.arguments[1]]),
        }
    };
    if error != 0 {
        return error;
    }
    slack::check(index);
    if let Some(tables) = tables::lock() {
        tables.placements[index] = Placement::default();
    }
    if placement.kind == Placed::Packed && !packing::release(placement.base) {
        return 0;
    }
    // SAFETY: it is the runtime's own allocation.
    let error = unsafe { runtime::call(b"hipFree", [placement.base]) };
    if placement.kind == Placed::Guarded {
        LIVE.fetch_sub(1, Relaxed);
        keep_unmapped(&placement);
    }
    error
}

fn keep_unmapped(&Placement { base, bytes, holes: [before, after], .. }: &Placement) {
    if !system::reserve(base, bytes) {
        system::release(base - before, before);
        system::release(base + bytes, after);
        return;
    }
    let [start, size] = &FREED[FREED_COUNT.fetch_add(1, Relaxed) as usize % FREED_KEPT];
    system::release(start.swap(base - before, Relaxed), size.swap(before + bytes + after, Relaxed));
}

pub fn reset() {
    LIVE.store(0, Relaxed);
}
