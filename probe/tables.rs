//! The memory that holds the tables, its lock, and the ring of calls.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, compiler_fence};

use crate::checks::{self, Placement};
use crate::hold_protocol::TRACK_VARIABLE;
use crate::layout::{Call, Header, MAX_ALLOCATIONS, MAX_CALLS, Plain, Text, VERSION};
use crate::{allocations, callers, functions, kernels, symbols, system, thread};

const EMPTY: Header = Header { version: VERSION, ..Header::ZERO };

/// Where wavebreak starts to read.
#[unsafe(export_name = "wavebreak_probe")]
static mut HEADER: Header = EMPTY;
static mut MEMORY: *mut Memory = null_mut();
static LOCK: AtomicBool = AtomicBool::new(false);

/// All zeros is its first value.
struct Memory {
    calls: [Call; MAX_CALLS],
    allocations: allocations::Table,
    callers: callers::Table,
    kernels: kernels::Table,
    placements: [Placement; MAX_ALLOCATIONS],
}

/// The tables, while the lock is held. Never call HIP or the loader with it.
pub struct Tables {
    pub header: &'static mut Header,
    calls: &'static mut [Call; MAX_CALLS],
    pub allocations: &'static mut allocations::Table,
    pub callers: &'static mut callers::Table,
    pub kernels: &'static mut kernels::Table,
    /// By the index of the allocation.
    pub placements: &'static mut [Placement; MAX_ALLOCATIONS],
}

pub fn is_tracking() -> bool {
    const UNKNOWN: u8 = 0;
    const ON: u8 = 1;
    const OFF: u8 = 2;
    static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);
    if STATE.load(Relaxed) == UNKNOWN {
        let state = if system::variable(TRACK_VARIABLE) == Some(c"off") { OFF } else { ON };
        if STATE.swap(state, Relaxed) == UNKNOWN && state == ON {
            start_afresh_after_fork();
        }
    }
    STATE.load(Relaxed) == ON
}

/// `None` if there is no memory for the tables.
pub fn lock() -> Option<Tables> {
    while LOCK.swap(true, Acquire) {
        system::yield_processor();
    }
    let header = &raw mut HEADER;
    // SAFETY: the lock guards both variables and the memory.
    unsafe {
        let header = &mut *header;
        if MEMORY.is_null() {
            let Some(memory) = system::map::<Memory>() else {
                LOCK.store(false, Release);
                return None;
            };
            MEMORY = memory;
            header.calls = (*memory).calls.as_ptr() as u64;
            header.allocations = (*memory).allocations.address();
            header.functions =
                Text { address: functions::NAMES.as_ptr() as u64, length: functions::NAMES.len() as u64 };
        }
        let Memory { calls, allocations, callers, kernels, placements } = &mut *MEMORY;
        Some(Tables { header, calls, allocations, callers, kernels, placements })
    }
}

impl Drop for Tables {
    fn drop(&mut self) {
        LOCK.store(false, Release);
    }
}

impl Tables {
    /// Gives the call its number, and puts it in the ring.
    pub fn add(&mut self, call: &mut Call) {
        call.number = self.header.call_count + 1;
        publish(&mut self.calls[self.header.call_count as usize % MAX_CALLS], *call, |call| &mut call.number);
        self.header.call_count = call.number;
    }

    /// `None` once later calls have taken its place.
    pub fn call(&mut self, number: u64) -> Option<&mut Call> {
        Some(&mut self.calls[number.checked_sub(1)? as usize % MAX_CALLS]).filter(|call| call.number == number)
    }
}

/// Writes a record so that its first word is 0 until the rest is there.
pub fn publish<T>(place: &mut T, mut record: T, first_word: fn(&mut T) -> &mut u64) {
    let value = core::mem::take(first_word(&mut record));
    // SAFETY: the pointers come from references. Volatile writes keep their order.
    unsafe {
        core::ptr::write_volatile(first_word(place), 0);
        compiler_fence(SeqCst);
        *place = record;
        compiler_fence(SeqCst);
        core::ptr::write_volatile(first_word(place), value);
    }
}

/// Spreads addresses over a table of `SIZE` entries, which is a power of two.
pub fn slot_of<const SIZE: usize>(key: u64) -> usize {
    (mix(key) >> (64 - SIZE.ilog2())) as usize
}

pub fn mix(key: u64) -> u64 {
    (key ^ key >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A child has none of its parent's GPU memory, and another thread may have held the lock.
fn start_afresh_after_fork() {
    type RegisterAtfork = unsafe extern "C" fn(usize, usize, unsafe extern "C" fn(), usize) -> i32;
    unsafe extern "C" fn in_child() {
        // SAFETY: the child has one thread.
        unsafe {
            if !MEMORY.is_null() {
                system::unmap(MEMORY);
            }
            (MEMORY, HEADER) = (null_mut(), EMPTY);
        }
        LOCK.store(false, Release);
        thread::current().reset_after_fork();
        checks::reset_after_fork();
    }
    // glibc links `pthread_atfork` statically, as a call of this.
    if let Some(register) = symbols::in_any_library(b"__register_atfork") {
        // SAFETY: that is its signature.
        unsafe { core::mem::transmute::<usize, RegisterAtfork>(register)(0, 0, in_child, 0) };
    }
}
