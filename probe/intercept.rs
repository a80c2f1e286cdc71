//! Passes a HIP call on to the runtime, with a look at it before and after.
//!
//! One piece of assembly serves every signature: HIP's functions take only integers and structures, in six registers
//! and at most eight words of stack.

use core::arch::naked_asm;
use core::mem::offset_of;

use crate::calls::{self, Pending};
use crate::functions::Function;
use crate::{checks, tables, thread};

const STACK_WORDS: usize = 8;

/// The six registers, and then the words on the stack.
pub type Arguments = [u64; 6 + STACK_WORDS];

/// The stack frame of one of our functions.
#[repr(C, align(16))]
pub struct Frame {
    /// What the runtime's function finds on the stack. It may change them.
    outgoing: [u64; STACK_WORDS],
    arguments: Arguments,
    function: Function,
    /// Unset for a call that is only passed on.
    pending: Option<Pending>,
}

/// Defines an exported function. `build.rs` hides its name from GDB, so that `break hipMalloc` stops only once.
/// The second name is what a backtrace shows.
macro_rules! stand_in {
    ($name:ident, $index:expr) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                concat!(".type wavebreak_probe_", stringify!($name), ", @function"),
                concat!("wavebreak_probe_", stringify!($name), ":"),
                ".cfi_startproc",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "sub rsp, {size}",
                "mov eax, {index}",
                "call {enter}",
                "call rax",
                "mov rdi, rsp",
                "mov esi, eax",
                "call {after}",
                "leave",
                ".cfi_def_cfa rsp, 8",
                "ret",
                ".cfi_endproc",
                size = const size_of::<$crate::intercept::Frame>(),
                index = const $index,
                enter = sym $crate::intercept::enter,
                after = sym $crate::intercept::after,
            )
        }
    };
}
pub(crate) use stand_in;

/// Keeps the argument registers in the frame while [`before`] runs, and returns what that returns.
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        "mov [rsp + {function}], ax",
        "mov [rsp + {arguments}], rdi",
        "mov [rsp + {arguments} + 8], rsi",
        "mov [rsp + {arguments} + 16], rdx",
        "mov [rsp + {arguments} + 24], rcx",
        "mov [rsp + {arguments} + 32], r8",
        "mov [rsp + {arguments} + 40], r9",
        "lea rdi, [rsp + 8]",
        "lea rsi, [rbp + 16]",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {before}",
        "pop rdi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, [rsp + {arguments}]",
        "mov rsi, [rsp + {arguments} + 8]",
        "mov rdx, [rsp + {arguments} + 16]",
        "mov rcx, [rsp + {arguments} + 24]",
        "mov r8, [rsp + {arguments} + 32]",
        "mov r9, [rsp + {arguments} + 40]",
        "ret",
        ".cfi_endproc",
        function = const 8 + offset_of!(Frame, function),
        arguments = const 8 + offset_of!(Frame, arguments),
        before = sym before,
    )
}

/// Gives the function to call. `caller_stack` is the caller's stack pointer, just above the return address.
unsafe extern "C" fn before(frame: *mut Frame, caller_stack: *const [u64; STACK_WORDS]) -> usize {
    // SAFETY: `enter` has filled in the function and the registers, and these lines fill in the rest.
    let frame = unsafe {
        (&raw mut (*frame).outgoing).write(*caller_stack);
        (&raw mut (*frame).arguments).cast::<u64>().add(6).cast::<[u64; STACK_WORDS]>().write(*caller_stack);
        (&raw mut (*frame).pending).write(None);
        &mut *frame
    };
    let Some(real) = frame.function.real() else { return no_runtime as *const () as usize };
    // The runtime calls some of its own functions through ours. A call that was left by an exception or by `longjmp`
    // never returned, so the mark is the place on the stack and not a count.
    let thread = thread::current();
    if thread.call_at.get() <= caller_stack as usize && tables::is_tracking() {
        thread.call_at.set(caller_stack as usize);
        // SAFETY: these are the arguments of that function.
        frame.pending = Some(unsafe { calls::begin(frame.function, &frame.arguments, caller_stack as usize) });
        if checks::takes_over(frame.function) {
            return to_checks as *const () as usize;
        }
    }
    real
}

/// Is called in place of the runtime's function, with the frame just above the return address.
#[unsafe(naked)]
unsafe extern "C" fn to_checks() {
    unsafe extern "C" fn make_call(frame: &mut Frame) -> u32 {
        let Some(pending) = &mut frame.pending else { return no_runtime() };
        // SAFETY: these are the arguments of that function.
        unsafe { checks::make_call(frame.function, &frame.arguments, pending) }
    }
    naked_asm!(".cfi_startproc", "lea rdi, [rsp + 8]", "jmp {}", ".cfi_endproc", sym make_call)
}

/// Gives the call's result back.
pub unsafe extern "C" fn after(frame: &mut Frame, error: u32) -> u32 {
    if let Some(pending) = &mut frame.pending {
        // SAFETY: these are the arguments and the result of that function.
        unsafe { calls::end(frame.function, &frame.arguments, pending, error) };
        if error == 0 {
            checks::after_call(frame.function, &frame.arguments, pending);
        }
        thread::current().call_at.set(0);
    }
    error
}

/// A weak reference to HIP finds the probe even where there is no HIP.
extern "C" fn no_runtime() -> u32 {
    const HIP_ERROR_NO_DEVICE: u32 = 100;
    HIP_ERROR_NO_DEVICE
}
