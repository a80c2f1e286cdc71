//! Stops the program for wavebreak, one thread at a time, and keeps the counts of what was checked.

use core::arch::naked_asm;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};

use crate::check_layout::{CheckHeader, Counts, VERSION};
use crate::layout::Plain;
use crate::{symbols, system, tables};

const EMPTY: CheckHeader = CheckHeader { version: VERSION, ..CheckHeader::ZERO };

/// The tables' lock guards its counts, and a [`Turn`] the rest.
#[unsafe(export_name = "wavebreak_checks")]
static mut HEADER: CheckHeader = EMPTY;
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
/// The process that has used HIP, else 0. A child of `vfork` shares this memory.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// The right to stop for wavebreak. A thread keeps it through a checked launch, so that no other launch interferes.
pub struct Turn(());

impl Turn {
    pub fn take() -> Self {
        loop {
            if let Some(turn) = Self::soon() {
                return turn;
            }
        }
    }

    /// Gives up after about a second.
    pub fn soon() -> Option<Self> {
        (0..1000).find_map(|_| match IS_TAKEN.swap(true, Acquire) {
            false => Some(Self(())),
            true => {
                system::sleep_ms(1);
                None
            }
        })
    }

    pub fn write<T>(&mut self, field: fn(*mut CheckHeader) -> *mut T, value: T) {
        // SAFETY: the turn guards the field.
        unsafe { field(&raw mut HEADER).write_volatile(value) }
    }

    /// wavebreak may have written it.
    pub fn read<T>(&self, field: fn(*mut CheckHeader) -> *mut T) -> T {
        // SAFETY: the turn guards the field.
        unsafe { field(&raw mut HEADER).read_volatile() }
    }

    /// Gives wavebreak's answer, which is 0 if there is no debugger.
    pub fn stop(&mut self, reason: u64) -> u64 {
        self.write(field!(reason), reason);
        self.write(field!(answer), 0);
        if system::is_traced() {
            compiler_fence(SeqCst);
            // SAFETY: the debugger takes the signal.
            unsafe { trap() };
        }
        self.read(field!(answer))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        IS_TAKEN.store(false, Release);
    }
}

/// Names a field of the header, for a [`Turn`].
macro_rules! field {
    ($name:ident) => {
        |header: *mut $crate::check_layout::CheckHeader| {
            #[allow(unused_unsafe)]
            // SAFETY: it only computes an address within the header.
            unsafe {
                &raw mut (*header).$name
            }
        }
    };
}
pub(super) use field;

pub fn count<T>(change: impl FnOnce(&mut Counts) -> T) -> T {
    let _tables = tables::lock();
    let header = &raw mut HEADER;
    // SAFETY: the lock guards the counts.
    change(unsafe { &mut (*header).counts })
}

pub fn note_process() {
    if PROCESS.load(Relaxed) == 0 {
        PROCESS.store(system::process_id(), Relaxed);
    }
}

/// True once, in a process that has used HIP. One that only asked it questions has made no call that the probe sees.
pub fn take_process() -> bool {
    if PROCESS.load(Relaxed) == 0 && system::is_traced() && symbols::in_any_library(b"hipMalloc").is_some() {
        note_process();
    }
    PROCESS.load(Relaxed) != 0 && PROCESS.compare_exchange(system::process_id(), u32::MAX, Relaxed, Relaxed).is_ok()
}

pub fn reset() {
    // SAFETY: a forked child has one thread.
    unsafe { HEADER = EMPTY };
    IS_TAKEN.store(false, Release);
    PROCESS.store(0, Relaxed);
}

/// wavebreak knows this stop by the name of the label.
#[unsafe(naked)]
unsafe extern "C" fn trap() {
    naked_asm!(
        ".cfi_startproc",
        "nop",
        ".type wavebreak_check, @function",
        "wavebreak_check:",
        "int3",
        "ret",
        ".size wavebreak_check, 2",
        ".cfi_endproc",
    )
}
