//! Waits for the GPU, but never for ever: a kernel may itself be waiting for the host or for a later launch.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::runtime;
use crate::layout::{Call, flag};
use crate::system;

const MAX_WAIT_US: u64 = 10_000_000;

/// The streams that may have work, each plus 1.
static BUSY: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];
/// A wait has been given up, and nothing is waited for until the GPU is next seen idle.
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
static CAPTURES: AtomicU32 = AtomicU32::new(0);

pub fn begin_capture() {
    CAPTURES.fetch_add(1, Relaxed);
}

pub fn end_capture() {
    CAPTURES.try_update(Relaxed, Relaxed, |count| count.checked_sub(1)).ok();
}

/// While any stream captures a graph, to wait or to copy is an error that ends the capture.
pub fn is_any_capturing() -> bool {
    CAPTURES.load(Relaxed) > 0
}

pub fn note_work(call: &Call) {
    if call.flags & flag::CAPTURED == 0 {
        remember(call.stream);
    }
}

fn remember(stream: u64) {
    let key = stream.wrapping_add(1);
    if !BUSY.iter().any(|entry| entry.load(Relaxed) == key) {
        BUSY.iter().find(|entry| entry.compare_exchange(0, key, Relaxed, Relaxed).is_ok());
    }
}

pub fn forget(stream: u64) {
    BUSY.iter().for_each(|entry| _ = entry.compare_exchange(stream.wrapping_add(1), 0, Relaxed, Relaxed));
}

pub fn forget_all() {
    BUSY.iter().for_each(|entry| entry.store(0, Relaxed));
    HAS_GIVEN_UP.store(false, Relaxed);
}

/// Whether all work that the program has queued has ended.
pub fn wait_for_all() -> bool {
    for entry in BUSY.iter().filter(|entry| entry.load(Relaxed) != 0) {
        if let Some(stream) = entry.swap(0, Relaxed).checked_sub(1)
            && !wait_for(stream)
        {
            remember(stream);
            return false;
        }
    }
    HAS_GIVEN_UP.store(false, Relaxed);
    true
}

/// It counts its own sleeps, so that the time at a debugger's stop does not count.
pub fn wait_for(stream: u64) -> bool {
    let mut slept = 0;
    loop {
        // SAFETY: the runtime checks the handle.
        match unsafe { runtime::call(b"hipStreamQuery", [stream]) } {
            runtime::NOT_READY if slept < MAX_WAIT_US && !HAS_GIVEN_UP.load(Relaxed) => {}
            runtime::NOT_READY => {
                HAS_GIVEN_UP.store(true, Relaxed);
                return false;
            }
            _ => return true,
        }
        let pause = (slept / 8).clamp(20, 5000);
        system::sleep_us(pause);
        slept += pause;
    }
}
