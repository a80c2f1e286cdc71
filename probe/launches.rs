//! Reads a launch from the arguments of HIP's many launch functions.

use core::arch::naked_asm;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::hold_protocol::LAUNCH_VARIABLE;
use crate::intercept::Arguments;
use crate::layout::{Call, flag, kind};
use crate::tables::Tables;
use crate::{symbols, system, thread};

/// More launches than this in one call are an error that the runtime will report.
const MAX_DEVICES: u32 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// `(stub, dim3 grid, dim3 block, arguments, shared, stream)`.
    Stub,
    /// `(stub)`, after `hipConfigureCall`.
    Configured,
    /// `(function, grid x, y, z, block x, y, z, shared, stream)`.
    Module,
    /// Like `Module`, with the grid in work-items.
    WorkItems,
    /// `(hipLaunchParams *list, int count)`.
    StubList,
    /// `(hipFunctionLaunchParams *list, unsigned count)`.
    ModuleList,
    /// `(hipLaunchConfig_t *, stub)`.
    StubConfig,
    /// `(HIP_LAUNCH_CONFIG *, function)`.
    ModuleConfig,
    /// `(graph, stream)`.
    Graph,
}

/// What stands between `<<<` and `>>>`, and who wrote it.
#[derive(Clone, Copy, Default)]
pub struct Configuration {
    /// Two `dim3` of two words each, the shared bytes and the stream.
    pub words: [u64; 6],
    pub callers: u64,
}

impl Configuration {
    pub fn push(self) {
        let thread = thread::current();
        let count = thread.configuration_count.get();
        thread.configurations[count % thread.configurations.len()].set(self);
        thread.configuration_count.set(count + 1);
    }

    pub fn pop() -> Self {
        let thread = thread::current();
        let Some(count) = thread.configuration_count.get().checked_sub(1) else { return Self::default() };
        thread.configuration_count.set(count);
        thread.configurations[count % thread.configurations.len()].take()
    }

    pub fn describe(&self, call: &mut Call) {
        let [grid_xy, grid_z, block_xy, block_z, shared, stream] = self.words;
        let dim3 = |xy: u64, z: u64| [xy as u32, (xy >> 32) as u32, z as u32];
        (call.grid, call.block) = (dim3(grid_xy, grid_z), dim3(block_xy, block_z));
        // Some functions take it as 32 bits, and the rest of that word is then undefined.
        (call.size, call.stream) = ((shared as u32).into(), stream);
    }
}

impl Form {
    /// How many launches the call makes.
    pub fn count(self, arguments: &Arguments) -> usize {
        match self {
            Self::StubList | Self::ModuleList if arguments[0] == 0 || arguments[1] as u32 > MAX_DEVICES => 0,
            Self::StubList | Self::ModuleList => arguments[1] as u32 as usize,
            Self::StubConfig | Self::ModuleConfig => usize::from(arguments[0] != 0),
            _ => 1,
        }
    }

    /// Fills in one of the call's launches, and gives the handle of its kernel.
    ///
    /// # Safety
    ///
    /// The arguments are those of a function of this form, and `index` is below [`Self::count`].
    pub unsafe fn describe(self, arguments: &Arguments, index: usize, call: &mut Call) -> u64 {
        const LIST_ENTRY_BYTES: u64 = 56;
        let first = arguments[0];
        call.kind = kind::LAUNCH;
        match self {
            Self::Stub => {
                let [_, grid_xy, grid_z, block_xy, block_z, _, shared, stream, ..] = *arguments;
                Configuration { words: [grid_xy, grid_z, block_xy, block_z, shared, stream], callers: 0 }
                    .describe(call);
                first
            }
            Self::Configured => {
                Configuration::pop().describe(call);
                first
            }
            Self::Module | Self::WorkItems => {
                let three = |start: usize| [0, 1, 2].map(|axis| arguments[start + axis] as u32);
                (call.grid, call.block) = (three(1), three(4));
                (call.size, call.stream) = ((arguments[7] as u32).into(), arguments[8]);
                if self == Self::WorkItems {
                    call.grid = [0, 1, 2].map(|axis| call.grid[axis].div_ceil(call.block[axis].max(1)));
                }
                first
            }
            Self::StubList | Self::ModuleList => {
                let entry = first + index as u64 * LIST_ENTRY_BYTES;
                let shared_at = if self == Self::StubList { 40 } else { 32 };
                // SAFETY: the caller's promise.
                unsafe {
                    describe_from_memory(entry + 8, entry + shared_at, call);
                    *(entry as *const u64)
                }
            }
            Self::StubConfig | Self::ModuleConfig => {
                // SAFETY: the caller's promise.
                unsafe { describe_from_memory(first, first + 24, call) };
                arguments[1]
            }
            Self::Graph => {
                (call.kind, call.stream) = (kind::GRAPH_LAUNCH, arguments[1]);
                0
            }
        }
    }

    /// Numbers a launch and puts it in the ring.
    pub fn add(self, tables: &mut Tables, handle: u64, call: &mut Call) {
        call.kernel = match self {
            Self::Stub | Self::Configured | Self::StubList | Self::StubConfig => tables.kernels.of_stub(handle),
            _ => tables.kernels.of_function(handle),
        };
        if call.flags & flag::CAPTURED == 0 {
            tables.header.launch_count += 1;
            call.launch = tables.header.launch_count;
        }
        tables.add(call);
    }
}

/// Calls the function in which a second run has its breakpoint, if that run waits for one of the latest launches.
pub fn announce_if_awaited(latest: u64, count: u64) {
    const UNREAD: u64 = u64::MAX;
    static AWAITED: AtomicU64 = AtomicU64::new(UNREAD);
    if AWAITED.load(Relaxed) == UNREAD {
        let number = system::variable(LAUNCH_VARIABLE).and_then(|text| text.to_str().ok()?.parse().ok());
        AWAITED.store(number.unwrap_or(0), Relaxed);
    }
    if let awaited @ 1.. = AWAITED.load(Relaxed)
        && latest.wrapping_sub(awaited) < count
    {
        launch_reached();
    }
}

/// wavebreak knows it by the name of the label.
#[unsafe(naked)]
extern "C" fn launch_reached() {
    naked_asm!(
        ".cfi_startproc",
        "nop",
        ".type wavebreak_launch_reached, @function",
        "wavebreak_launch_reached:",
        "ret",
        ".size wavebreak_launch_reached, 1",
        ".cfi_endproc",
    )
}

/// In each of HIP's structures the block follows the grid, and the stream follows the shared bytes.
unsafe fn describe_from_memory(grid: u64, shared: u64, call: &mut Call) {
    // SAFETY: the caller's promise.
    unsafe {
        [call.grid, call.block] = *(grid as *const [[u32; 3]; 2]);
        (call.size, call.stream) = ((*(shared as *const u32)).into(), *((shared + 8) as *const u64));
    }
}

/// `hipStreamIsCapturing`, once the program has begun to capture a graph.
static IS_CAPTURING: AtomicUsize = AtomicUsize::new(0);

pub fn watch_for_capture() {
    IS_CAPTURING.store(symbols::in_any_library(b"hipStreamIsCapturing").unwrap_or(0), Relaxed);
}

/// Only the runtime knows this, because a stream also joins a capture by waiting for an event.
pub fn is_capturing(stream: u64) -> bool {
    type IsCapturing = unsafe extern "C" fn(u64, &mut u32) -> u32;
    let mut status = 0;
    // The null stream cannot capture, and to ask about it during a capture is an error.
    if let ask @ 1.. = IS_CAPTURING.load(Relaxed)
        && stream != 0
    {
        // SAFETY: that is its signature.
        unsafe { core::mem::transmute::<usize, IsCapturing>(ask)(stream, &mut status) };
    }
    status != 0
}

pub fn forget_addresses() {
    if IS_CAPTURING.load(Relaxed) != 0 {
        watch_for_capture();
    }
}
