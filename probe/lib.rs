//! The probe: the library that wavebreak preloads into a program. It notes the program's HIP calls in tables that
//! wavebreak reads through GDB, and holds a process that starts to use a GPU until a debugger has attached.
//!
//! It gets into every process of a job, also shells and compilers, and can be called before any constructor has run.
//! So its hooks need no constructor, never call `malloc`, and leave `errno` and `dlerror` alone.
//!
//! `build.rs` compiles it. Cargo knows it as an example only so that rustfmt and clippy cover it.

#![no_std]
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod allocations;
mod buffer;
mod callers;
mod calls;
mod check_layout;
mod checks;
mod exec;
mod functions;
mod hold;
mod hold_protocol;
mod intercept;
mod kernels;
mod launches;
mod layout;
mod libc_hooks;
mod output_labels;
mod symbols;
mod system;
mod tables;
mod thread;
mod unread;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: it only raises SIGILL.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}
