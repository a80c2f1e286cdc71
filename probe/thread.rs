//! What the probe keeps for each thread. Stable Rust has no thread-local variables without `std`, hence the assembly.

use core::arch::{asm, global_asm};
use core::cell::Cell;

use crate::launches::Configuration;
use crate::system;

/// All zeros is its first value.
pub struct Thread {
    /// The caller's stack pointer while a HIP call is under way, else 0.
    pub call_at: Cell<usize>,
    id: Cell<u32>,
    pub device: Cell<u16>,
    /// The number of the latest call that failed.
    pub last_failure: Cell<u64>,
    /// The `<<<>>>` whose arguments are being computed, which may itself launch a kernel.
    pub configurations: [Cell<Configuration>; 4],
    pub configuration_count: Cell<usize>,
    /// The callers of the `<<<>>>` whose stub is about to launch, else 0.
    pub chevron_callers: Cell<u64>,
}

global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl wavebreak_thread",
    ".hidden wavebreak_thread",
    ".balign 16",
    "wavebreak_thread:",
    ".zero {}",
    ".popsection",
    const size_of::<Thread>(),
);

/// `Thread` is not `Sync`, so the reference cannot leave its thread.
pub fn current() -> &'static Thread {
    let address: *const Thread;
    // SAFETY: a preloaded library's thread-local block lies at a fixed offset from the thread pointer.
    unsafe {
        asm!(
            "mov {0}, fs:0",
            "add {0}, [rip + wavebreak_thread@GOTTPOFF]",
            out(reg) address,
            options(nostack, readonly, pure),
        );
        &*address
    }
}

impl Thread {
    pub fn id(&self) -> u32 {
        if self.id.get() == 0 {
            self.id.set(system::thread_id());
        }
        self.id.get()
    }

    /// The child's only thread has a new id, and new tables.
    pub fn reset_after_fork(&self) {
        self.id.set(0);
        self.last_failure.set(0);
        self.configuration_count.set(0);
    }
}
