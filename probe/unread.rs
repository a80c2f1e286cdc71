//! `<<<>>>` launches that failed, until the program reads their error. If it never does, the debugger is told.

use core::arch::naked_asm;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::layout::{Call, flag};
use crate::tables::{self, Tables, publish};
use crate::{checks, system, thread};

/// The process that has unread errors, else 0. A child of `vfork` shares this memory, and has none.
static PROCESS: AtomicU32 = AtomicU32::new(0);

pub fn note_failure(tables: &mut Tables, call: &Call) {
    thread::current().last_failure.set(call.number);
    let unread = &mut tables.header.unread;
    let is_repeat = |earlier: &Call| {
        earlier.number != 0
            && (earlier.callers, earlier.error, earlier.thread) == (call.callers, call.error, call.thread)
    };
    if call.flags & flag::CHEVRONS != 0
        && !unread.iter().any(is_repeat)
        && let Some(free) = unread.iter_mut().find(|entry| entry.number == 0)
    {
        publish(free, *call, |call| &mut call.number);
        PROCESS.store(system::process_id(), Relaxed);
    }
}

/// `hipGetLastError` has returned this. Before ROCm 7, any later call replaces a launch's error, even with success.
pub fn note_read(error: u32) {
    let thread = thread::current();
    if error == 0 || thread.last_failure.get() == 0 {
        return;
    }
    let Some(mut tables) = tables::lock() else { return };
    let is_read = |call: &Call| call.error == error && call.thread == thread.id();
    let mark = |tables: &mut Tables, number| {
        if let Some(call) = tables.call(number).filter(|call| is_read(call)) {
            call.flags |= flag::ERROR_READ;
        }
    };
    mark(&mut tables, thread.last_failure.get());
    for index in 0..tables.header.unread.len() {
        if is_read(&tables.header.unread[index]) {
            let number = core::mem::take(&mut tables.header.unread[index].number);
            mark(&mut tables, number);
        }
    }
    if tables.header.unread.iter().all(|entry| entry.number == 0) {
        PROCESS.store(0, Relaxed);
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = stop_if_any;

/// The tables go with the process, so it stops for its debugger just before it ends.
///
/// A breakpoint of wavebreak's would take one of the user's breakpoint numbers. The handler makes the trap harmless
/// under a tracer that passes signals on, such as strace.
pub extern "C" fn stop_if_any() {
    const SIGTRAP: i32 = 5;
    const SIG_UNBLOCK: i32 = 1;
    unsafe extern "C" {
        fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
        fn sigprocmask(how: i32, set: &[u64; 16], old: usize) -> i32;
    }
    extern "C" fn ignore(_: i32) {}

    checks::before_exit();
    let process = PROCESS.load(Relaxed);
    if process == 0 || process != system::process_id() || !system::is_traced() {
        return;
    }
    PROCESS.store(0, Relaxed);
    let mut only_trap = [0; 16];
    only_trap[0] = 1 << (SIGTRAP - 1);
    // SAFETY: the process is ending, and no longer needs a handler of its own.
    unsafe {
        signal(SIGTRAP, ignore);
        sigprocmask(SIG_UNBLOCK, &only_trap, 0);
        trap();
    }
}

/// wavebreak knows this stop by the name of the label.
#[unsafe(naked)]
unsafe extern "C" fn trap() {
    naked_asm!(
        ".cfi_startproc",
        "nop",
        ".type wavebreak_unread_launch_error, @function",
        "wavebreak_unread_launch_error:",
        "int3",
        "ret",
        ".size wavebreak_unread_launch_error, 2",
        ".cfi_endproc",
    )
}
