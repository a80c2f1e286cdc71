//! The names of kernels, by the handle that a launch gives.

use core::ffi::{CStr, c_char};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use crate::layout::Text;
use crate::system;
use crate::tables::slot_of;

const MAX_KERNELS: usize = 1 << 15;
const MAX_REGISTERED: usize = 1 << 19;
const UNKNOWN: Text = Text { address: 0, length: 0 };

/// The kernels that were launched, or looked up in a module. Names are copied, because libraries get unloaded.
pub struct Table {
    by_handle: [Kernel; 2 * MAX_KERNELS],
    count: usize,
    text: [u8; 4 << 20],
    text_used: usize,
}

struct Kernel {
    handle: u64,
    name: Text,
    /// How many kernels had been registered when the name was found. A later one may have the same handle.
    registered: usize,
}

/// Stubs and names as the compiler registers them. PyTorch registers many thousands and launches few, so this is only
/// a list. It stays valid in a forked child, and so lives outside the other tables.
type Registrations = [[AtomicU64; 2]; MAX_REGISTERED];
static REGISTRATIONS: AtomicPtr<Registrations> = AtomicPtr::new(null_mut());
static REGISTERED: AtomicUsize = AtomicUsize::new(0);

pub fn register(stub: u64, name: u64) {
    if REGISTRATIONS.load(Acquire).is_null()
        && let Some(list) = system::map()
        && REGISTRATIONS.compare_exchange(null_mut(), list, AcqRel, Acquire).is_err()
    {
        // SAFETY: nobody else has seen it.
        unsafe { system::unmap(list) };
    }
    if let Some(entry) = registrations().get(REGISTERED.fetch_add(1, Relaxed)) {
        entry[1].store(name, Relaxed);
        entry[0].store(stub, Release);
    }
}

fn registrations() -> &'static [[AtomicU64; 2]] {
    // SAFETY: once set, the list is never unmapped.
    unsafe { REGISTRATIONS.load(Acquire).as_ref() }.map_or(&[], |list| list)
}

impl Table {
    /// The name of a kernel that the compiler has registered.
    pub fn of_stub(&mut self, stub: u64) -> Text {
        let registered = REGISTERED.load(Relaxed).min(registrations().len());
        let Some(slot) = self.slot(stub) else { return UNKNOWN };
        let unsearched = registrations().get(self.by_handle[slot].registered..registered).unwrap_or_default();
        if let Some(entry) = unsearched.iter().rfind(|entry| entry[0].load(Acquire) == stub) {
            // SAFETY: the name lies in the same library as the stub that is being launched.
            unsafe { self.set_name(stub, entry[1].load(Relaxed)) };
        }
        self.by_handle[slot].registered = registered;
        self.by_handle[slot].name
    }

    /// The name of a kernel that was looked up in a module.
    pub fn of_function(&mut self, handle: u64) -> Text {
        self.slot(handle).map_or(UNKNOWN, |slot| self.by_handle[slot].name)
    }

    /// # Safety
    ///
    /// `name` is the address of a C string.
    pub unsafe fn set_name(&mut self, handle: u64, name: u64) {
        let Some(slot) = self.slot(handle).filter(|_| name != 0) else { return };
        // SAFETY: the caller's promise.
        let name = unsafe { CStr::from_ptr(name as *const c_char) }.to_bytes();
        let known = &mut self.by_handle[slot].name;
        let offset = known.address.wrapping_sub(self.text.as_ptr() as u64) as usize;
        if self.text.get(offset..).and_then(|rest| rest.get(..known.length as usize)) == Some(name) {
            return;
        }
        *known = UNKNOWN;
        if let Some(copy) = self.text.get_mut(self.text_used..self.text_used + name.len()) {
            copy.copy_from_slice(name);
            self.text_used += name.len();
            *known = Text { address: copy.as_ptr() as u64, length: name.len() as u64 };
        }
    }

    /// Finds or adds a handle. `None` if the table is full.
    fn slot(&mut self, handle: u64) -> Option<usize> {
        let mut slot = slot_of::<{ 2 * MAX_KERNELS }>(handle);
        while ![handle, 0].contains(&self.by_handle[slot].handle) {
            slot = (slot + 1) % self.by_handle.len();
        }
        if self.by_handle[slot].handle == 0 {
            if handle == 0 || self.count == MAX_KERNELS {
                return None;
            }
            self.by_handle[slot].handle = handle;
            self.count += 1;
        }
        Some(slot)
    }
}
