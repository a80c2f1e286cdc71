//! The probe's side of `--check`: why it has stopped the program, what it has seen, and our answers.

use std::mem::offset_of;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::check_layout::{self as layout, CheckHeader, answer, check, format, pointer, reason, repeat};
use super::{read_memory, records};
pub use crate::isa::FloatFormat;
use crate::protocol::*;

/// The function in which the probe stops a process for a check.
pub const CHECK_TRAP: &str = "wavebreak_check";

queries! {
    pub struct ReadChecks {
        pub thread: ThreadId,
    }

    /// Made by [`ProbeAnswer::to`].
    pub struct WriteChecks {
        thread: ThreadId,
        offset: usize,
        bytes: Vec<u8>,
    }

    /// Finds a kernel in the loaded code by its mangled name. It needs Python.
    pub struct DescribeKernel {
        pub name: String,
    }

    /// Stops a thread that changes these bytes. It is hidden from the user.
    pub struct WatchBytes {
        pub thread: ThreadId,
        pub address: Address,
        pub bytes: u64,
    }
}

#[derive(Clone, Debug)]
pub struct CheckState {
    pub reason: CheckReason,
    /// The latest launch that the probe has looked at.
    pub launch: Option<HipCall>,
    pub counts: CheckCounts,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CheckReason {
    /// A kernel is about to be launched for the first time on a device. Its code is loaded, and the GPU is idle.
    FirstLaunch,
    /// A launch that we watch or repeat has ended, has failed, or takes too long.
    LaunchEnded,
    BadValue(Box<Scan>),
    /// Memory is as it was before the launch, which is about to be repeated.
    Restored,
    /// The changed bytes count from the buffer's `start`. The slack was whole after call `whole_at`.
    SlackWritten {
        start: u64,
        bytes: [i64; 2],
        whole_at: u64,
    },
    Unguarded,
    Progress,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    pub stored: BadElements,
    /// The launch left them as they were, and may or may not have stored them.
    pub is_unchanged: bool,
    /// Values of the same kind that were in one of its buffers before.
    pub given: Option<BadElements>,
    pub obstacle: Option<RepeatObstacle>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadElements {
    /// Into [`KernelDescription::pointers`].
    pub index: usize,
    pub pointer: u64,
    /// The start of the allocation.
    pub allocation: u64,
    pub format: FloatFormat,
    /// Those of the first element.
    pub bits: u64,
    pub count: u64,
    /// The first few ranges of indices, and the last index.
    pub runs: Vec<std::ops::Range<u64>>,
    pub last: u64,
}

/// Why not all that a launch can write can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RepeatObstacle {
    IndirectPointer,
    ForeignMemory,
    Variables,
    DeviceHeap,
}

/// See `Counts` in `probe/check_layout.rs`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckCounts {
    pub guarded: u64,
    pub unguarded: u64,
    pub unguardable: u64,
    pub without_pattern: u64,
    pub scanned: u64,
    pub untyped: u64,
    pub left_out: u64,
    pub in_graphs: u64,
    pub unfinished: u64,
    pub too_large: u64,
    pub undescribed: u64,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct KernelDescription {
    /// Its first instruction, in the copy of its code that each GPU has.
    pub entries: Vec<Address>,
    /// The bytes of LDS that it declares.
    pub shared: u64,
    pub pointers: Vec<KernelPointer>,
    /// The start and the size of each range that holds `__device__` variables.
    pub variables: Vec<[u64; 2]>,
    /// Whether its code may call `malloc`.
    pub has_heap: bool,
}

/// A word of a kernel's arguments that is a pointer, or may be one.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct KernelPointer {
    /// `out`, `p.mass`. Without debug information there is none.
    pub name: Option<String>,
    /// Which argument holds it, from 0, and how far in.
    pub argument: u16,
    pub within: u16,
    /// Where it is in the packed arguments.
    offset: u16,
    pub target: PointerTarget,
    is_read_only: bool,
    is_declared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PointerTarget {
    /// Known to be no floating-point numbers.
    Other,
    Unknown,
    #[serde(untagged)]
    Floats(FloatFormat),
}

/// What the probe is to do when the program goes on.
pub enum ProbeAnswer<'a> {
    /// With `watches`, it stops again when the launch has ended.
    FirstLaunch {
        scans: bool,
        watches: bool,
    },
    LeaveKernelOut,
    /// Which buffers to scan, if it is told to.
    Plan(&'a KernelDescription),
    Repeat,
    SkipBuffer,
}

/// The number that tells the probe what to check.
pub fn check_setting([memory, memory_before, nan, inf, lds]: [bool; 5], alignment: u64, saves_all_at: u64) -> u64 {
    let bits = [
        (memory, check::MEMORY),
        (memory_before, check::MEMORY_BEFORE),
        (nan, check::NAN),
        (inf, check::INF),
        (lds, check::LDS),
    ];
    bits.iter()
        .filter(|(is_on, _)| *is_on)
        .fold(alignment << layout::ALIGNMENT_SHIFT | saves_all_at << layout::LAUNCH_SHIFT, |all, (_, bit)| all | bit)
}

impl BadElements {
    pub fn first(&self) -> u64 {
        self.runs.first().map_or(self.last, |run| run.start)
    }

    pub fn first_address(&self) -> u64 {
        self.pointer.wrapping_add(self.first().wrapping_mul(self.format.bytes()))
    }

    fn read(elements: &layout::Elements) -> Option<Self> {
        let format = FORMATS.iter().find(|(_, code)| u64::from(*code) == elements.format)?.0;
        let &layout::Elements { count, pointer, allocation, bits, last, .. } = elements;
        let runs = elements.runs.iter().map(|&[start, end]| start..end).filter(|run| !run.is_empty()).collect();
        (count > 0).then_some(Self {
            index: elements.index as usize,
            pointer,
            allocation,
            format,
            bits,
            count,
            runs,
            last,
        })
    }
}

const FORMATS: [(FloatFormat, u8); 4] = [
    (FloatFormat::F64, format::F64),
    (FloatFormat::F32, format::F32),
    (FloatFormat::F16, format::F16),
    (FloatFormat::Bf16, format::BF16),
];

impl Query for ReadChecks {
    type Answer = CheckState;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![read_memory(self.thread, "&wavebreak_checks", size_of::<CheckHeader>() as u64)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<CheckState> {
        let header = records::<CheckHeader>(nth(replies, 0)?)?.pop().filter(|it| it.version == layout::VERSION);
        let header = header.ok_or(Unavailable::because("the probe's checks are of another version of wavebreak"))?;
        let scan = |stored| Scan {
            stored,
            is_unchanged: header.stored.is_unchanged != 0,
            given: BadElements::read(&header.given),
            obstacle: match header.repeat {
                repeat::POSSIBLE => None,
                repeat::INDIRECT_POINTER => Some(RepeatObstacle::IndirectPointer),
                repeat::VARIABLES => Some(RepeatObstacle::Variables),
                _ => Some(RepeatObstacle::ForeignMemory),
            },
        };
        let layout::SlackWrite { start, first, last, whole_at } = header.slack;
        let reason = match (header.reason, BadElements::read(&header.stored)) {
            (reason::FIRST_LAUNCH, _) => CheckReason::FirstLaunch,
            (reason::LAUNCH_ENDED, _) => CheckReason::LaunchEnded,
            (reason::BAD_VALUE, Some(stored)) => CheckReason::BadValue(Box::new(scan(stored))),
            (reason::RESTORED, _) => CheckReason::Restored,
            (reason::SLACK_WRITTEN, _) => CheckReason::SlackWritten { start, bytes: [first, last], whole_at },
            (reason::UNGUARDED, _) => CheckReason::Unguarded,
            (reason::PROGRESS, _) => CheckReason::Progress,
            _ => CheckReason::Other,
        };
        let counts = header.counts;
        let counts = CheckCounts {
            guarded: counts.guarded,
            unguarded: counts.unguarded,
            unguardable: counts.unguardable,
            without_pattern: counts.without_pattern,
            scanned: counts.scanned,
            untyped: counts.untyped,
            left_out: counts.left_out,
            in_graphs: counts.in_graphs,
            unfinished: counts.unfinished,
            too_large: counts.too_large,
            undescribed: counts.undescribed,
        };
        Ok(CheckState { reason, launch: HipCall::read(&header.call), counts })
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

impl ProbeAnswer<'_> {
    /// `thread` is the one that the probe has stopped.
    pub fn to(self, thread: ThreadId) -> WriteChecks {
        let word = |offset, value: u64| WriteChecks { thread, offset, bytes: value.to_le_bytes().into() };
        let answer = |value| word(offset_of!(CheckHeader, answer), value);
        match self {
            Self::FirstLaunch { scans, watches } => {
                answer((u64::from(scans) * answer::SCAN) | (u64::from(watches) * answer::WATCH))
            }
            Self::LeaveKernelOut => answer(answer::LEAVE_OUT),
            Self::Repeat => answer(answer::REPEAT),
            Self::SkipBuffer => word(offset_of!(CheckHeader, skips_buffer), 1),
            Self::Plan(kernel) => WriteChecks { thread, offset: offset_of!(CheckHeader, plan), bytes: kernel.plan() },
        }
    }
}

impl KernelDescription {
    /// Whether the probe has room for all its pointers and variables.
    pub fn fits_plan(&self) -> bool {
        self.pointers.len() <= layout::MAX_POINTERS && self.variables.len() <= layout::MAX_VARIABLE_RANGES
    }

    /// The bytes of a [`layout::Plan`].
    fn plan(&self) -> Vec<u8> {
        let pointers = &self.pointers[..self.pointers.len().min(layout::MAX_POINTERS)];
        let variables = self.variables.iter().copied().chain(std::iter::repeat([0; 2]));
        let words = [pointers.len() as u64].into_iter().chain(variables.take(layout::MAX_VARIABLE_RANGES).flatten());
        let pointer = |pointer: &KernelPointer| {
            let format = match pointer.target {
                PointerTarget::Floats(format) => FORMATS.iter().find(|(it, _)| *it == format).map_or(0, |it| it.1),
                PointerTarget::Other => format::NOT_FLOAT,
                PointerTarget::Unknown => format::UNKNOWN,
            };
            let flags = (u8::from(pointer.is_read_only) * pointer::READ_ONLY)
                | (u8::from(pointer.is_declared) * pointer::DECLARED);
            [pointer.argument, pointer.within, pointer.offset]
                .into_iter()
                .flat_map(u16::to_le_bytes)
                .chain([format, flags])
        };
        words.flat_map(u64::to_le_bytes).chain(pointers.iter().flat_map(pointer)).collect()
    }
}

impl Query for WriteChecks {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let (Self { thread, offset, .. }, hex) = (self, self.bytes.iter().map(|byte| format!("{byte:02x}")).join(""));
        vec![format!(
            "-data-write-memory-bytes --thread {thread} --language c \"(char *)&wavebreak_checks + {offset}\" {hex}"
        )]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for DescribeKernel {
    type Answer = KernelDescription;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let (script, name) = (include_str!("../../python/describe_kernel.py"), serde_json::Value::from(&*self.name));
        vec![console("", python(&format!("{SIGNATURE_READER}{script}\ndescribe({name})")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<KernelDescription> {
        let text = nth(replies, 0)?.text();
        let json = text.lines().find_map(|line| line.strip_prefix("kernel "));
        let json = json.ok_or(Unavailable::because("the kernel is in no code that the debugger sees"))?;
        serde_json::from_str(json).map_err(Unavailable::because)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for WatchBytes {
    type Answer = BreakpointId;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let element = match self.bytes {
            2 => "short",
            4 => "int",
            _ => "long long",
        };
        let Self { thread, address, .. } = self;
        vec![format!("-break-watch --thread {thread} --language c \"*(unsigned {element} *){address}\"")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<BreakpointId> {
        nth(replies, 0)?.get("wpt").get("number").parse().ok_or(Unavailable::because("GDB set no watchpoint"))
    }

    fn captures_output(&self) -> bool {
        true
    }
}
