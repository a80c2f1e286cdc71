//! What kind of instruction a text is, from its mnemonic alone and without allocating.

use super::flow::host_transfer;
use super::text::{split_mnemonic, starts_with_any};

/// The unit that executes an instruction, or its part in control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Scalar,
    Vector,
    Matrix,
    ScalarMemory,
    VectorMemory,
    Lds,
    /// Jumps, calls, returns and the end of the program.
    Branch,
    /// Waits on a counter, sleeps and padding.
    Wait,
    Barrier,
    Trap,
    Other,
}

/// The class of an instruction. Host instructions are `Branch` or `Other`.
pub fn class(text: &str) -> Class {
    match amdgpu_class(split_mnemonic(text).0) {
        Some(class) => class,
        None if host_transfer(text).is_some() => Class::Branch,
        None => Class::Other,
    }
}

/// Whether this is an AMDGPU instruction that can raise a memory fault. LDS accesses can; cache
/// control, prefetches, clock reads and lane permutes cannot.
pub fn touches_memory(text: &str) -> bool {
    let mnemonic = split_mnemonic(text).0;
    let operation = mnemonic.split_once('_').map_or("", |(_, rest)| rest);
    match amdgpu_class(mnemonic) {
        Some(Class::ScalarMemory) => starts_with_any(operation, SCALAR_ACCESSES),
        Some(Class::VectorMemory) => !starts_with_any(operation, CACHE_CONTROL),
        Some(Class::Lds) => !starts_with_any(operation, LDS_WITHOUT_ACCESS),
        _ => false,
    }
}

/// Whether a wave waits here for the rest of its workgroup.
pub fn is_barrier(text: &str) -> bool {
    matches!(split_mnemonic(text).0, "s_barrier" | "s_barrier_wait")
}

/// Whether this is `s_trap`, which asserts, aborts and breakpoints compile to.
pub fn is_trap(text: &str) -> bool {
    split_mnemonic(text).0 == "s_trap"
}

const SCALAR_ACCESSES: &[&str] =
    &["load_", "store_", "atomic_", "scratch_", "buffer_load_", "buffer_store_", "buffer_atomic_"];
const SCALAR_MEMORY_CONTROL: &[&str] =
    &["dcache_", "gl1_inv", "memtime", "memrealtime", "atc_probe", "prefetch_", "buffer_prefetch_"];
const CACHE_CONTROL: &[&str] = &["inv", "wb", "gl0_", "gl1_", "prefetch", "nop", "get_"];
const LDS_WITHOUT_ACCESS: &[&str] = &["swizzle", "permute", "bpermute", "nop", "gws_"];
const SCALAR_BRANCHES: &[&str] =
    &["branch", "cbranch_", "call_", "setpc_", "swappc_", "set_pc_", "swap_pc_", "rfe_", "endpgm"];
const SCALAR_WAITS: &[&str] = &["wait", "nop", "sleep", "delay_alu"];

/// `None` for a mnemonic that is not AMDGPU's.
pub(super) fn amdgpu_class(mnemonic: &str) -> Option<Class> {
    let (family, operation) = mnemonic.split_once('_')?;
    let is = |prefixes| starts_with_any(operation, prefixes);
    Some(match family {
        "v" if is(&["mfma_", "smfmac_", "wmma_", "swmmac_"]) => Class::Matrix,
        "v" => Class::Vector,
        "s" if is(SCALAR_WAITS) => Class::Wait,
        "s" if is(SCALAR_BRANCHES) => Class::Branch,
        "s" if is(SCALAR_ACCESSES) || is(SCALAR_MEMORY_CONTROL) => Class::ScalarMemory,
        "s" if is(&["barrier"]) => Class::Barrier,
        "s" if operation == "trap" => Class::Trap,
        "s" => Class::Scalar,
        "global" | "flat" | "scratch" | "buffer" | "tbuffer" | "image" => Class::VectorMemory,
        "ds" | "lds" => Class::Lds,
        _ => return None,
    })
}
