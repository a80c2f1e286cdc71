//! The layout of the probe's tables. The probe writes them, and wavebreak compiles this same file to read them.
//!
//! Recordings hold these bytes, so the layout is recording format. To change it, raise [`VERSION`] and keep a reader
//! for the earlier one.
//!
//! A debugger can stop a thread halfway through a record. So a record's first word is 0 while it is being written.

pub const VERSION: u64 = 1;

/// The ring of calls is longer than the 16,384 packets that a GPU's queue holds by default.
pub const MAX_CALLS: usize = 1 << 15;
/// Live and freed together.
pub const MAX_ALLOCATIONS: usize = 1 << 17;
pub const MAX_CALLERS: usize = 16;
pub const MAX_UNREAD: usize = 8;

/// The variable `wavebreak_probe`. The addresses in it are 0 until the program's first call to HIP.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub version: u64,
    pub call_count: u64,
    pub launch_count: u64,
    /// How many entries of the table of allocations have ever been used.
    pub allocation_count: u64,
    /// How many allocations found that table full.
    pub allocations_missed: u64,
    /// The address of the ring. Call `n` is at index `(n - 1) % MAX_CALLS`.
    pub calls: u64,
    /// The address of the table of allocations.
    pub allocations: u64,
    /// The names of the functions, each followed by a space. Records give a function by its index here.
    pub functions: Text,
    /// The first `<<<>>>` launches that failed and whose error the program has not read. Free entries have number 0.
    pub unread: [Call; MAX_UNREAD],
}

/// Text in the program's memory that never changes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Text {
    pub address: u64,
    pub length: u64,
}

/// Return addresses, innermost first, and then zeros. Records point to one, or hold 0. It never changes.
pub type Callers = [u64; MAX_CALLERS];

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Counts all noted calls, from 1.
    pub number: u64,
    /// Counts launches, from 1. It is 0 for other calls.
    pub launch: u64,
    pub callers: u64,
    pub stream: u64,
    /// The buffer that is made, freed or written.
    pub address: u64,
    /// The buffer that a copy reads.
    pub source: u64,
    /// In bytes, or 0 if unknown. For a launch, the dynamic shared memory.
    pub size: u64,
    /// The kernel's mangled name.
    pub kernel: Text,
    /// In workgroups.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// A `hipError_t`.
    pub error: u32,
    /// The thread's id in Linux.
    pub thread: u32,
    pub function: u16,
    /// The thread's current device.
    pub device: u16,
    /// One of [`kind`].
    pub kind: u8,
    /// A copy's `hipMemcpyKind`.
    pub direction: u8,
    /// Some of [`flag`].
    pub flags: u16,
}

pub mod kind {
    pub const LAUNCH: u8 = 1;
    pub const GRAPH_LAUNCH: u8 = 2;
    pub const COPY: u8 = 3;
    pub const FILL: u8 = 4;
    pub const ALLOCATE: u8 = 5;
    pub const FREE: u8 = 6;
    pub const WAIT_FOR_DEVICE: u8 = 7;
    pub const WAIT_FOR_STREAM: u8 = 8;
    /// Any other call. It is noted only if it fails.
    pub const OTHER: u8 = 9;
}

pub mod flag {
    pub const RETURNED: u16 = 1;
    /// A launch written as `<<<>>>`, which gives the program no result.
    pub const CHEVRONS: u16 = 2;
    /// `hipGetLastError` or `hipPeekAtLastError` has since returned its error.
    pub const ERROR_READ: u16 = 4;
    /// It went into a graph, and did not run.
    pub const CAPTURED: u16 = 8;
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// The number of the call that made it.
    pub made: u64,
    /// The number of the call that freed it, or 0.
    pub freed: u64,
    pub start: u64,
    pub size: u64,
    pub made_by: u64,
    pub freed_by: u64,
    pub made_with: u16,
    pub freed_with: u16,
    pub device: u16,
    /// One of [`memory`].
    pub memory: u16,
}

pub mod memory {
    pub const DEVICE: u16 = 1;
    pub const MANAGED: u16 = 2;
    pub const PINNED: u16 = 3;
    pub const REGISTERED: u16 = 4;
    pub const MAPPED: u16 = 5;
    pub const IPC: u16 = 6;
}

/// A record of integers with no padding, which any bytes make valid.
///
/// # Safety
///
/// Implement it for such types only.
pub unsafe trait Plain: Copy {
    // SAFETY: the trait's promise.
    const ZERO: Self = unsafe { core::mem::zeroed() };
}

// SAFETY: all four hold only integers.
unsafe impl Plain for Header {}
unsafe impl Plain for Callers {}
unsafe impl Plain for Call {}
unsafe impl Plain for Allocation {}

const _: () = assert!(size_of::<Call>() == 112 && size_of::<Allocation>() == 56 && size_of::<Header>() == 968);
