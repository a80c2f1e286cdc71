//! The probe's part of `--check`: it places buffers, scans them, and stops the program for wavebreak.

mod guards;
mod ipc;
mod launch;
mod packing;
mod runtime;
mod saved;
mod scan;
mod slack;
mod stop;
mod streams;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use guards::Placement;

use crate::allocations::Extent;
use crate::calls::Pending;
use crate::check_layout::{check, reason};
use crate::functions::{Action, Function};
use crate::hold_protocol::{CHECK_PREFIX, TRACK_VARIABLE, decimal};
use crate::intercept::Arguments;
use crate::layout::{kind, memory};
use crate::{system, tables};
use runtime::HipCall;
use stop::count;

const MEMORY: u64 = check::MEMORY | check::MEMORY_BEFORE;
const VALUES: u64 = check::NAN | check::INF;
const KERNELS: u64 = VALUES | check::LDS;

/// See [`check`]. It is 0 if nothing is checked.
fn setting() -> u64 {
    static SETTING: AtomicU64 = AtomicU64::new(u64::MAX);
    if SETTING.load(Relaxed) == u64::MAX {
        let text =
            system::variable(TRACK_VARIABLE).and_then(|text| text.to_bytes().strip_prefix(CHECK_PREFIX.as_bytes()));
        SETTING.store(text.and_then(decimal).unwrap_or(0), Relaxed);
    }
    SETTING.load(Relaxed)
}

pub fn are_on() -> bool {
    setting() != 0
}

fn is_on(checks: u64) -> bool {
    setting() & checks != 0
}

/// Whether [`make_call`] is to be called in place of the runtime's function.
pub fn takes_over(function: Function) -> bool {
    match function.action() {
        Action::Launch(_) => is_on(KERNELS),
        Action::Allocate(..) | Action::Free | Action::ExportMemory | Action::GetRange => is_on(MEMORY),
        _ => false,
    }
}

/// # Safety
///
/// The arguments are those of the function, which the runtime has.
pub unsafe fn make_call(function: Function, arguments: &Arguments, pending: &mut Pending) -> u32 {
    // SAFETY: the caller's promise, for this and all that follows.
    unsafe {
        let call = HipCall::new(function, arguments);
        match function.action() {
            Action::Launch(form) => launch::launch(call, form, pending),
            Action::Allocate(memory::DEVICE, Extent::Bytes) => guards::allocate(call, pending),
            Action::Allocate(memory::IPC, _) if function.name() == b"hipIpcOpenMemHandle" => ipc::open(call, pending),
            Action::Allocate(..) => {
                let error = call.make();
                count(|counts| counts.unguardable += u64::from(error == 0));
                error
            }
            Action::Free => guards::free(call, pending),
            Action::ExportMemory => ipc::export(call),
            Action::GetRange => ipc::get_range(call),
            _ => call.make(),
        }
    }
}

/// Follows a call that has succeeded and has been noted.
pub fn after_call(function: Function, arguments: &Arguments, pending: &Pending) {
    if !are_on() {
        return;
    }
    stop::note_process();
    let call = &pending.call;
    let is_wait = match function.action() {
        Action::Transfer(kind, _) => kind == kind::COPY && !function.name().windows(5).any(|part| part == b"Async"),
        Action::Wait(_) => true,
        _ => function.name() == b"hipEventSynchronize",
    };
    match function.action() {
        Action::BeginCapture => streams::begin_capture(),
        Action::ResetDevice => {
            streams::forget_all();
            packing::forget_device(call.device);
        }
        Action::Launch(_) | Action::Transfer(..) if is_on(KERNELS) => streams::note_work(call),
        _ if function.name() == b"hipStreamDestroy" => streams::forget(arguments[0]),
        _ => {}
    }
    if is_on(VALUES)
        && call.kind == kind::COPY
        && let Some(tables) = tables::lock()
        && let Some(index) = tables.allocations.holding(call.address)
    {
        tables.placements[index].is_unscanned = true;
    }
    if is_wait && is_on(MEMORY) {
        slack::check_all_if_due();
    }
}

/// A capture also ends if the call fails.
pub fn end_capture() {
    streams::end_capture();
}

/// The counts go with the process, so it stops for its debugger just before it ends.
pub fn before_exit() {
    if are_on() && stop::take_process() {
        if is_on(MEMORY) {
            slack::check_all();
        }
        stop::Turn::soon().map(|mut turn| turn.stop(reason::EXITING));
    }
}

/// A child has none of its parent's GPU memory, and another thread may have held a lock.
pub fn reset_after_fork() {
    if are_on() {
        stop::reset();
        guards::reset();
        packing::reset();
        launch::reset();
        streams::forget_all();
    }
}
