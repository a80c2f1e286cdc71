//! What the probe's checks and wavebreak tell each other. wavebreak compiles this same file.
//!
//! The probe fills the header in and stops the program. wavebreak reads it, may write an answer, and lets the program
//! go on. Recordings hold these bytes, so the layout is recording format, as that of `layout.rs` is.

use super::layout::{Call, Plain};

pub const VERSION: u64 = 1;
pub const MAX_POINTERS: usize = 96;
pub const MAX_VARIABLE_RANGES: usize = 8;
pub const MAX_RUNS: usize = 4;

/// The setting is a number: some of these, plus the alignment of guarded buffers and the number of a launch before
/// which all memory is saved, each shifted as below.
pub mod check {
    pub const MEMORY: u64 = 1;
    pub const MEMORY_BEFORE: u64 = 2;
    pub const NAN: u64 = 4;
    pub const INF: u64 = 8;
    pub const LDS: u64 = 16;
}
pub const ALIGNMENT_SHIFT: u32 = 8;
pub const LAUNCH_SHIFT: u32 = 24;

/// The variable `wavebreak_checks`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CheckHeader {
    pub version: u64,
    /// One of [`reason`].
    pub reason: u64,
    /// Some of [`answer`]. It is 0 at each stop, until wavebreak writes it.
    pub answer: u64,
    /// wavebreak sets this to have the buffer of `stored` left alone in that kernel's later launches.
    pub skips_buffer: u64,
    /// The launch that the stop is about.
    pub call: Call,
    pub counts: Counts,
    pub slack: SlackWrite,
    /// The bad elements that the launch left, and those that one of its buffers held before it.
    pub stored: Elements,
    pub given: Elements,
    /// One of [`repeat`].
    pub repeat: u64,
    /// wavebreak writes it before a kernel's first launch.
    pub plan: Plan,
}

pub mod reason {
    /// A kernel is about to be launched for the first time on a device. Its code is loaded, and the GPU is idle.
    pub const FIRST_LAUNCH: u64 = 1;
    /// A launch that wavebreak watches or repeats has ended, has failed, or takes too long.
    pub const LAUNCH_ENDED: u64 = 2;
    pub const BAD_VALUE: u64 = 3;
    /// Memory is as it was before the launch, which is about to be repeated.
    pub const RESTORED: u64 = 4;
    pub const SLACK_WRITTEN: u64 = 5;
    /// The first buffer goes without a guard for lack of mappings or memory.
    pub const UNGUARDED: u64 = 6;
    pub const PROGRESS: u64 = 7;
    pub const EXITING: u64 = 8;
}

pub mod answer {
    /// Scan this kernel's buffers as the plan says.
    pub const SCAN: u64 = 1;
    /// Stop again when this launch has ended.
    pub const WATCH: u64 = 2;
    /// The user's pattern leaves this kernel out.
    pub const LEAVE_OUT: u64 = 4;
    pub const REPEAT: u64 = 8;
}

pub mod repeat {
    pub const POSSIBLE: u64 = 0;
    /// A buffer holds a pointer to memory that was not saved.
    pub const INDIRECT_POINTER: u64 = 1;
    /// An argument points to memory that HIP did not allocate, or that another process shares.
    pub const FOREIGN_MEMORY: u64 = 2;
    /// The `__device__` variables could not be saved.
    pub const VARIABLES: u64 = 3;
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    /// Buffers: with a guard, without one for lack of mappings or memory, and of a kind that gets none.
    pub guarded: u64,
    pub unguarded: u64,
    pub unguardable: u64,
    /// Guarded buffers whose slack cannot be written or read.
    pub without_pattern: u64,
    /// Launches whose buffers were scanned, and those among them with a buffer of no known type.
    pub scanned: u64,
    pub untyped: u64,
    /// Launches that were not checked, by the reason.
    pub left_out: u64,
    pub in_graphs: u64,
    pub unfinished: u64,
    pub too_large: u64,
    pub undescribed: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct SlackWrite {
    /// The buffer's.
    pub start: u64,
    /// The first and the last changed byte, from that start.
    pub first: i64,
    pub last: i64,
    /// The number of the last call before the pattern was last seen whole.
    pub whole_at: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Elements {
    /// 0 if there are none.
    pub count: u64,
    /// The index of the plan's pointer, and its value.
    pub index: u64,
    pub pointer: u64,
    /// The start of the allocation.
    pub allocation: u64,
    /// One of [`format`].
    pub format: u64,
    /// Those of the first element.
    pub bits: u64,
    /// Whether the launch left them as they were. It may or may not have stored them.
    pub is_unchanged: u64,
    pub last: u64,
    /// The first few ranges of indices, each as its start and its end.
    pub runs: [[u64; 2]; MAX_RUNS],
}

/// Where a kernel's arguments hold pointers.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub pointer_count: u64,
    /// The start and the size of each range that holds its `__device__` variables.
    pub variables: [[u64; 2]; MAX_VARIABLE_RANGES],
    pub pointers: [Pointer; MAX_POINTERS],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    /// Which argument holds it, and how far in.
    pub argument: u16,
    pub within: u16,
    /// Where it is in the packed arguments.
    pub offset: u16,
    /// One of [`format`].
    pub format: u8,
    /// Some of [`pointer`].
    pub flags: u8,
}

pub mod pointer {
    pub const READ_ONLY: u8 = 1;
    /// It is known to be a pointer. Any other is just a word of an argument.
    pub const DECLARED: u8 = 2;
    pub const SKIPPED: u8 = 4;
}

pub mod format {
    pub const NOT_FLOAT: u8 = 0;
    pub const F64: u8 = 1;
    pub const F32: u8 = 2;
    pub const F16: u8 = 3;
    pub const BF16: u8 = 4;
    pub const UNKNOWN: u8 = 5;
}

// SAFETY: they hold only integers.
unsafe impl Plain for CheckHeader {}
unsafe impl Plain for Elements {}
unsafe impl Plain for Plan {}

const _: () = assert!(size_of::<Plan>() == 904 && size_of::<CheckHeader>() == 1432);
