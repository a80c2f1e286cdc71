//! The calls into HIP that the checks make themselves.

use core::mem::transmute;

use crate::functions::Function;
use crate::intercept::Arguments;
use crate::symbols;

pub const NOT_READY: u32 = 600;
const NOT_SUPPORTED: u32 = 801;

/// A call of the program's, which can be made with other arguments, or more than once.
#[derive(Clone, Copy)]
pub struct HipCall {
    pub function: Function,
    pub arguments: Arguments,
}

impl HipCall {
    /// # Safety
    ///
    /// The arguments are valid for the function, and stay so when they are changed.
    pub unsafe fn new(function: Function, arguments: &Arguments) -> Self {
        Self { function, arguments: *arguments }
    }

    pub fn with(mut self, index: usize, value: u64) -> Self {
        self.arguments[index] = value;
        self
    }

    pub fn make(&self) -> u32 {
        // A structure of eight words is passed on the stack, as those words would be.
        #[repr(C)]
        struct Stack([u64; 8]);
        type Any = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, Stack) -> u32;
        let [a, b, c, d, e, f, stack @ ..] = self.arguments;
        // SAFETY: the promise of `new`.
        let call = |real| unsafe { transmute::<usize, Any>(real)(a, b, c, d, e, f, Stack(stack)) };
        self.function.real().map_or(NOT_SUPPORTED, call)
    }
}

/// # Safety
///
/// The arguments are valid for that function.
pub unsafe fn call<const N: usize>(name: &[u8], arguments: [u64; N]) -> u32 {
    type Any = unsafe extern "C" fn(u64, u64, u64, u64) -> u32;
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let Some(real) = symbols::in_any_library(name) else { return NOT_SUPPORTED };
    // SAFETY: the caller's promise.
    unsafe { transmute::<usize, Any>(real)(argument(0), argument(1), argument(2), argument(3)) }
}

/// Like [`call`], but the program does not learn of a failure through `hipGetLastError`.
///
/// # Safety
///
/// As for [`call`].
pub unsafe fn succeeds<const N: usize>(name: &[u8], arguments: [u64; N]) -> bool {
    // SAFETY: the caller's promise.
    let is_done = unsafe { call(name, arguments) } == 0;
    if !is_done {
        clear_error();
    }
    is_done
}

pub fn clear_error() {
    // SAFETY: it takes no arguments.
    unsafe { call(b"hipGetLastError", []) };
}

/// # Safety
///
/// Both ranges are valid, on the host or on a GPU.
pub unsafe fn copy(to: u64, from: u64, size: u64) -> bool {
    const HIP_MEMCPY_DEFAULT: u64 = 4;
    // SAFETY: the caller's promise.
    size == 0 || unsafe { succeeds(b"hipMemcpy", [to, from, size, HIP_MEMCPY_DEFAULT]) }
}
