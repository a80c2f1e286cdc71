//! Finds the return addresses of a HIP call, and stores each distinct list once.
//!
//! The system's unwinder takes microseconds. So it runs only for a frame that has not been seen, and the size of each
//! frame is remembered by its return address and its place on the stack.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::layout::{Callers, MAX_CALLERS, Plain};
use crate::symbols;
use crate::tables::{mix, slot_of};

const MAX_LISTS: usize = 1 << 15;
const FRAME_SLOTS: usize = 1 << 13;
const FRAME_WAYS: usize = 4;
const SIZE_BITS: u32 = 28;

pub struct Table {
    lists: [Callers; MAX_LISTS],
    count: usize,
    /// By hash: an index into `lists`, plus 1.
    index: [u16; 2 * MAX_LISTS],
}

impl Table {
    /// The address of the stored list, or 0 if the table is full.
    pub fn store(&mut self, callers: &Callers) -> u64 {
        let hash = callers.iter().fold(0u64, |hash, &address| hash.rotate_left(7) ^ address);
        let mut slot = slot_of::<{ 2 * MAX_LISTS }>(hash);
        while let Some(index) = usize::from(self.index[slot]).checked_sub(1) {
            if self.lists[index] == *callers {
                return self.lists[index].as_ptr() as u64;
            }
            slot = (slot + 1) % self.index.len();
        }
        let Some(list) = self.lists.get_mut(self.count) else { return 0 };
        *list = *callers;
        self.count += 1;
        self.index[slot] = self.count as u16;
        list.as_ptr() as u64
    }
}

/// The callers of the function whose return address lies just below `stack`.
///
/// # Safety
///
/// That function is running on this thread.
pub unsafe fn find(stack: usize) -> Callers {
    let mut callers = Callers::ZERO;
    let mut at = stack;
    for index in 0..MAX_CALLERS {
        // SAFETY: the unwinder has found a return address here before, above a frame like the last.
        callers[index] = unsafe { *(at as *const u64).sub(1) };
        match known_size(callers[index], at) {
            None => return unwind(stack, callers[0]),
            Some(0) => break,
            Some(size) => at += size,
        }
    }
    callers
}

/// Each holds part of a frame's hash, and its size. Size 0 marks the outermost frame.
static FRAMES: [AtomicU64; FRAME_SLOTS] = [const { AtomicU64::new(0) }; FRAME_SLOTS];

/// The slots in which a frame may be, and the mark that it has there.
fn frame_slots(address: u64, stack: usize) -> (&'static [AtomicU64], u64) {
    let hash = mix(mix(address) ^ stack as u64);
    (&FRAMES[slot_of::<FRAME_SLOTS>(hash) / FRAME_WAYS * FRAME_WAYS..][..FRAME_WAYS], hash >> SIZE_BITS | 1)
}

fn known_size(address: u64, stack: usize) -> Option<usize> {
    let (slots, mark) = frame_slots(address, stack);
    let entry = slots.iter().map(|slot| slot.load(Relaxed)).find(|entry| entry >> SIZE_BITS == mark)?;
    Some(entry as usize % (1 << SIZE_BITS))
}

fn remember_size(address: u64, stack: usize, size: usize) {
    static NEXT_VICTIM: AtomicUsize = AtomicUsize::new(0);
    let (slots, mark) = frame_slots(address, stack);
    let own_or_free = slots.iter().find(|slot| [mark, 0].contains(&(slot.load(Relaxed) >> SIZE_BITS)));
    let slot = own_or_free.unwrap_or_else(|| &slots[NEXT_VICTIM.fetch_add(1, Relaxed) % FRAME_WAYS]);
    // A caller that is far away, or below, is on another stack, which may be gone next time.
    slot.store(mark << SIZE_BITS | if size < 1 << SIZE_BITS { size as u64 } else { 0 }, Relaxed);
}

/// `_Unwind_Backtrace`, `_Unwind_GetIP` and `_Unwind_GetCFA`, from the libgcc that HIP itself needs.
static UNWINDER: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

pub fn forget_unwinder() {
    UNWINDER.iter().for_each(|function| function.store(0, Relaxed));
}

fn unwinder(index: usize, name: &[u8]) -> Option<usize> {
    if UNWINDER[index].load(Relaxed) == 0 {
        UNWINDER[index].store(symbols::in_any_library(name)?, Relaxed);
    }
    Some(UNWINDER[index].load(Relaxed)).filter(|&address| address != 0)
}

struct Walk {
    get_address: unsafe extern "C" fn(usize) -> u64,
    get_stack: unsafe extern "C" fn(usize) -> usize,
    /// Frames below this are the probe's own.
    start: usize,
    /// Return addresses and stack pointers. The one extra gives the size of the last.
    frames: [(u64, usize); MAX_CALLERS + 1],
    count: usize,
}

#[cold]
fn unwind(stack: usize, return_address: u64) -> Callers {
    let mut callers = Callers::ZERO;
    callers[0] = return_address;
    let Some(walk) = walk(stack) else { return callers };
    let frames = &walk.frames[..walk.count];
    for (index, &(address, at)) in frames.iter().enumerate().take(MAX_CALLERS) {
        callers[index] = address;
        remember_size(address, at, frames.get(index + 1).map_or(0, |outer| outer.1.wrapping_sub(at)));
    }
    callers
}

fn walk(start: usize) -> Option<Walk> {
    type Backtrace = unsafe extern "C" fn(unsafe extern "C" fn(usize, &mut Walk) -> c_int, &mut Walk) -> c_int;
    type GetAddress = unsafe extern "C" fn(usize) -> u64;
    type GetStack = unsafe extern "C" fn(usize) -> usize;
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;

    unsafe extern "C" fn visit(context: usize, walk: &mut Walk) -> c_int {
        // SAFETY: the context is the unwinder's.
        let (address, stack) = unsafe { ((walk.get_address)(context), (walk.get_stack)(context)) };
        if walk.count == 0 && stack < walk.start {
            return GO_ON;
        }
        match walk.frames.get_mut(walk.count) {
            Some(frame) if address != 0 => *frame = (address, stack),
            _ => return STOP,
        }
        walk.count += 1;
        GO_ON
    }

    // SAFETY: those are their signatures.
    unsafe {
        let backtrace = core::mem::transmute::<usize, Backtrace>(unwinder(0, b"_Unwind_Backtrace")?);
        let get_address = core::mem::transmute::<usize, GetAddress>(unwinder(1, b"_Unwind_GetIP")?);
        let get_stack = core::mem::transmute::<usize, GetStack>(unwinder(2, b"_Unwind_GetCFA")?);
        let mut walk = Walk { get_address, get_stack, start, frames: [(0, 0); _], count: 0 };
        backtrace(visit, &mut walk);
        Some(walk)
    }
}
