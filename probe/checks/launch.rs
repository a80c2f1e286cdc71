//! A launch under the checks that look at kernels: wavebreak sees each kernel's first, and every one is scanned.

use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

use super::runtime::{self, HipCall};
use super::saved::Saved;
use super::stop::{Turn, count, field};
use super::{VALUES, is_on, scan, setting, streams};
use crate::calls::Pending;
use crate::check_layout::{Counts, Elements, LAUNCH_SHIFT, Plan, answer, pointer, reason};
use crate::launches::Form;
use crate::layout::{Call, Plain, flag};
use crate::system;
use crate::tables::slot_of;

const MAX_KERNELS: usize = 1 << 15;
const PROGRESS_MS: u64 = 5000;

/// All zeros is a free entry.
struct Kernel {
    /// Its handle, the address of its name, and the device.
    key: [u64; 3],
    /// `None` until wavebreak has seen it.
    answer: Option<core::num::NonZeroU64>,
    /// A wait for it was once given up, so it may be one that waits for the host.
    is_slow: bool,
    plan: Plan,
}

/// Marks an answer as given, even if it is 0.
const ANSWERED: u64 = 1 << 63;

/// A [`Turn`] guards it.
static KERNELS: AtomicPtr<[Kernel; MAX_KERNELS]> = AtomicPtr::new(null_mut());

/// # Safety
///
/// The call is a launch of that form, which `pending` describes.
pub unsafe fn launch(call: HipCall, form: Form, pending: &Pending) -> u32 {
    let unchecked = |turn: Option<Turn>, counter| {
        drop(turn);
        skipped(counter);
        call.make()
    };
    match form {
        _ if pending.call.flags & flag::CAPTURED != 0 => return call.make(),
        _ if form == Form::Graph || streams::is_any_capturing() => return unchecked(None, |it| &mut it.in_graphs),
        Form::Configured | Form::StubList | Form::ModuleList => return unchecked(None, |it| &mut it.undescribed),
        _ if pending.call.kernel.length == 0 => return unchecked(None, |it| &mut it.undescribed),
        _ => {}
    }
    let mut turn = Turn::take();
    let Some(kernel) = find(&mut turn, pending) else { return unchecked(Some(turn), |it| &mut it.undescribed) };
    turn.write(field!(call), pending.call);
    let mut is_watched = false;
    if kernel.answer.is_none() {
        if !streams::wait_for_all() {
            return unchecked(Some(turn), |it| &mut it.unfinished);
        }
        if matches!(form, Form::Stub | Form::StubConfig) {
            // This loads the kernel's code, which the launch would do only later.
            let mut attributes = [0u64; 64];
            // SAFETY: the buffer is larger than `hipFuncAttributes`.
            unsafe { runtime::succeeds(b"hipFuncGetAttributes", [attributes.as_mut_ptr() as u64, pending.handle]) };
        }
        turn.write(field!(plan), Plan::ZERO);
        let answer = turn.stop(reason::FIRST_LAUNCH);
        (kernel.answer, kernel.plan) = (core::num::NonZeroU64::new(answer | ANSWERED), turn.read(field!(plan)));
        is_watched = answer & answer::WATCH != 0;
    }
    let answer = kernel.answer.map_or(0, u64::from);
    let saves_all = setting() >> LAUNCH_SHIFT == pending.call.launch;
    let saved = match answer {
        _ if answer & answer::LEAVE_OUT != 0 => return unchecked(Some(turn), |it| &mut it.left_out),
        _ if !is_on(VALUES) => None,
        _ if answer & answer::SCAN == 0 => skipped(|it| &mut it.undescribed),
        _ if kernel.is_slow || !streams::wait_for_all() => skipped(|it| &mut it.unfinished),
        // SAFETY: the caller's promise, and wavebreak's that the plan is this kernel's.
        _ => unsafe { Saved::take(&mut turn, &kernel.plan, form, &call.arguments, saves_all) }
            .or_else(|| skipped(|it| &mut it.too_large)),
    };
    if saved.is_none() && !is_watched {
        drop(turn);
        return call.make();
    }
    let error = call.make();
    let has_ended = error == 0 && streams::wait_for(pending.call.stream);
    if is_watched {
        turn.stop(reason::LAUNCH_ENDED);
        kernel.answer.take_if(|_| error != 0);
    }
    match saved {
        Some(saved) if has_ended => examine(&mut turn, &saved, &mut kernel.plan, &call, &pending.call),
        Some(_) if error == 0 => {
            kernel.is_slow = true;
            count(|counts| counts.unfinished += 1);
        }
        _ => {}
    }
    error
}

/// Counts a launch that is not checked.
fn skipped(counter: fn(&mut Counts) -> &mut u64) -> Option<Saved> {
    count(|counts| *counter(counts) += 1);
    None
}

fn find(_: &mut Turn, pending: &Pending) -> Option<&'static mut Kernel> {
    if KERNELS.load(Relaxed).is_null() {
        KERNELS.store(system::map()?, Relaxed);
    }
    // SAFETY: the turn is held for as long as the entry is used.
    let kernels = unsafe { &mut *KERNELS.load(Relaxed) };
    let key = [pending.handle, pending.call.kernel.address, pending.call.device.into()];
    let first = slot_of::<MAX_KERNELS>(key[0] ^ key[2]);
    let mut slots = (0..MAX_KERNELS / 4).map(|step| (first + step) % MAX_KERNELS);
    let kernel = &mut kernels[slots.find(|&slot| [key, [0; 3]].contains(&kernels[slot].key))?];
    kernel.key = key;
    Some(kernel)
}

/// Stops for each buffer in which the launch may have stored a bad value, and repeats the launch on request.
fn examine(turn: &mut Turn, saved: &Saved, plan: &mut Plan, call: &HipCall, noted: &Call) {
    count(|counts| {
        counts.scanned += 1;
        counts.untyped += u64::from(saved.has_untyped_buffer());
    });
    for buffer in saved.buffers() {
        let Some(stored) = scan::stored(saved, buffer) else { continue };
        turn.write(field!(stored), stored);
        turn.write(field!(given), scan::given(saved, &stored).unwrap_or(Elements::ZERO));
        turn.write(field!(repeat), saved.can_repeat());
        turn.write(field!(skips_buffer), 0);
        let mut answer = turn.stop(reason::BAD_VALUE);
        while answer & answer::REPEAT != 0 {
            if saved.restore() {
                turn.stop(reason::RESTORED);
                if call.make() == 0 {
                    // SAFETY: the launch has just taken that stream.
                    unsafe { runtime::call(b"hipStreamSynchronize", [noted.stream]) };
                }
            }
            answer = turn.stop(reason::LAUNCH_ENDED);
        }
        if turn.read(field!(skips_buffer)) != 0 {
            plan.pointers[buffer.index].flags |= pointer::SKIPPED;
        }
    }
    static LAST_PROGRESS_MS: AtomicU64 = AtomicU64::new(0);
    let (last, now) = (LAST_PROGRESS_MS.load(Relaxed), system::monotonic_ms());
    if last == 0 || now - last > PROGRESS_MS {
        (last != 0).then(|| turn.stop(reason::PROGRESS));
        LAST_PROGRESS_MS.store(system::monotonic_ms(), Relaxed);
    }
}

pub fn reset() {
    KERNELS.store(null_mut(), Relaxed);
}
