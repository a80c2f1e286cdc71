//! The functions of the C library that the probe stands in for.
//!
//! Each looks at its arguments and then jumps to the real function, so it leaves no frame. `dlsym` depends on that:
//! its return address says what `RTLD_NEXT` means.

use core::arch::naked_asm;
use core::ffi::{CStr, c_char, c_int};
use core::hint::black_box;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::functions::Function;
use crate::{callers, exec, hold, launches, symbols, system, unread};

type Dlsym = unsafe extern "C" fn(usize, *const u8) -> usize;

/// Each hook gets the call's arguments in registers and the real function, and gives the function to jump to.
macro_rules! hooks {
    ($($name:ident => $hook:expr,)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            extern "C" fn choose(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                static REAL: AtomicUsize = AtomicUsize::new(0);
                let hook: fn([usize; 6], usize) -> usize = $hook;
                hook([a, b, c, d, e, f], real(&REAL, stringify!($name)))
            }
            naked_asm!(
                ".cfi_startproc",
                "lea r11, [rip + {choose}]",
                "jmp {jump}",
                ".cfi_endproc",
                choose = sym choose,
                jump = sym jump_to_chosen,
            )
        }
    )*};
}

hooks! {
    open => before_open,
    open64 => before_open,
    __open_2 => before_open,
    __open64_2 => before_open,
    openat => before_openat,
    openat64 => before_openat,
    __openat_2 => before_openat,
    __openat64_2 => before_openat,
    dlsym => before_dlsym,
    dlclose => |_, _| close_library as *const () as usize,
    _exit => before_exit,
    _Exit => before_exit,
    prctl => before_prctl,
    execv => |_, real| exec::choose(None, real, exec::mended_execv as _),
    execvp => |_, real| exec::choose(None, real, exec::mended_execvp as _),
    execve => |[_, _, environment, ..], real| exec::choose(Some(environment), real, exec::mended_execve as _),
    execvpe => |[_, _, environment, ..], real| exec::choose(Some(environment), real, exec::mended_execvpe as _),
    posix_spawn => |[.., environment], real| exec::choose(Some(environment), real, exec::mended_spawn as _),
    posix_spawnp => |[.., environment], real| exec::choose(Some(environment), real, exec::mended_spawnp as _),
}

/// Calls the function in `r11`, and jumps to its result with the arguments as they were.
#[unsafe(naked)]
unsafe extern "C" fn jump_to_chosen() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "call r11",
        "mov r11, rax",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
    )
}

fn real(cache: &AtomicUsize, name: &str) -> usize {
    if cache.load(Relaxed) == 0 {
        cache.store(symbols::in_libc(name.as_bytes()).unwrap_or(0), Relaxed);
    }
    cache.load(Relaxed)
}

fn before_open([path, flags, ..]: [usize; 6], real: usize) -> usize {
    const ACCESS_MODE: usize = 3;
    const READ_WRITE: usize = 2;
    // SAFETY: the path is a C string.
    if flags & ACCESS_MODE == READ_WRITE && path != 0 && unsafe { symbols::is_named(path as _, b"/dev/kfd") } {
        hold::wait_for_debugger();
    }
    real
}

fn before_openat([_, path, flags, ..]: [usize; 6], real: usize) -> usize {
    before_open([path, flags, 0, 0, 0, 0], real)
}

fn before_prctl([option, tracer, ..]: [usize; 6], real: usize) -> usize {
    if option as u32 as usize == system::PR_SET_PTRACER {
        hold::OWN_TRACER.store(tracer, Relaxed);
    }
    real
}

fn before_exit(_: [usize; 6], real: usize) -> usize {
    unread::stop_if_any();
    real
}

fn before_dlsym([handle, name, ..]: [usize; 6], real: usize) -> usize {
    const RTLD_NEXT: usize = usize::MAX;

    /// A handle leads past the probe, and without one a program that has no HIP would find the probe's function.
    unsafe extern "C" fn find_hip_function(handle: usize, name: *const u8) -> usize {
        // SAFETY: these are `dlsym` and its arguments.
        unsafe {
            let dlsym = core::mem::transmute::<usize, Dlsym>(symbols::in_libc(b"dlsym").unwrap_or(0));
            let found = dlsym(handle, name);
            match Function::named(name) {
                Some(function) if function.real().is_some() => function.in_place_of(found),
                // This fails and sets `dlerror`. As a tail call it would be the program's, and find ours again.
                Some(function) if symbols::ours(function.name()) == Some(found) => black_box(dlsym(RTLD_NEXT, name)),
                _ => found,
            }
        }
    }

    // SAFETY: the name is a C string.
    match unsafe { Function::named(name as _) } {
        Some(function) if handle != RTLD_NEXT || function.real().is_none() => find_hip_function as *const () as usize,
        _ => real,
    }
}

/// HIP itself may be unloaded, and come back at another address.
unsafe extern "C" fn close_library(handle: usize) -> c_int {
    type Dlclose = unsafe extern "C" fn(usize) -> c_int;
    // SAFETY: these are `dlclose` and its argument.
    let result = unsafe { core::mem::transmute::<usize, Dlclose>(symbols::in_libc(b"dlclose").unwrap_or(0))(handle) };
    Function::forget_addresses();
    callers::forget_unwinder();
    launches::forget_addresses();
    result
}

/// A shared AddressSanitizer ends the program unless it is the first library. wavebreak also says this in
/// `ASAN_OPTIONS`, but a script may replace that variable.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    const OPTIONS: &CStr = c"verify_asan_link_order=0";
    OPTIONS.as_ptr()
}
