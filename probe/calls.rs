//! What is noted before a HIP call, and after it.
//!
//! A call is noted before the runtime gets it, because a kernel can fault before its launch has returned.

use crate::allocations::Link;
use crate::checks::{self, Placement};
use crate::functions::{Action, Function};
use crate::intercept::Arguments;
use crate::launches::{self, Configuration, Form};
use crate::layout::{Call, Plain, flag, kind, memory};
use crate::tables::{self, Tables};
use crate::{callers, kernels, thread, unread};

const HIP_STREAM_PER_THREAD: u64 = 2;

/// A call that the runtime has not finished.
pub struct Pending {
    /// Its number is 0 if it is not in the ring.
    pub call: Call,
    /// How many entries of the ring it has, up to that number.
    entries: u64,
    stack: usize,
    pub freeing: Link,
    /// A launch's kernel.
    pub handle: u64,
    /// Where a check has put an allocation, and its size if the runtime does not know that.
    pub placement: Placement,
    pub size: Option<u64>,
}

/// Which arguments of a copy or a fill hold what. The size is the product of those that give it.
#[derive(Clone, Copy)]
pub struct Transfer {
    to: u8,
    from: u8,
    size: [u8; 3],
    unit: u8,
    stream: u8,
    kind_in: u8,
    direction: u8,
}

impl Transfer {
    pub const NONE: u8 = u8::MAX;

    pub const fn of(to: u8, from: u8, size: u8) -> Self {
        const NONE: u8 = Transfer::NONE;
        const HIP_MEMCPY_DEFAULT: u8 = 4;
        Self { to, from, size: [size, NONE, NONE], unit: 1, stream: NONE, kind_in: NONE, direction: HIP_MEMCPY_DEFAULT }
    }

    pub const fn rows(mut self, argument: u8) -> Self {
        self.size[1] = argument;
        self
    }

    pub const fn slices(mut self, argument: u8) -> Self {
        self.size[2] = argument;
        self
    }

    pub const fn unit(self, bytes: u8) -> Self {
        Self { unit: bytes, ..self }
    }

    pub const fn on(self, stream: u8) -> Self {
        Self { stream, ..self }
    }

    pub const fn kind_in(self, argument: u8) -> Self {
        Self { kind_in: argument, ..self }
    }

    pub const fn going(self, direction: u8) -> Self {
        Self { direction, ..self }
    }

    pub const fn copy(self) -> Action {
        Action::Transfer(kind::COPY, self)
    }

    pub const fn fill(self) -> Action {
        Action::Transfer(kind::FILL, self)
    }

    fn describe(self, arguments: &Arguments, call: &mut Call) {
        let argument = |index: u8| arguments.get(usize::from(index)).copied();
        (call.address, call.source) = (argument(self.to).unwrap_or(0), argument(self.from).unwrap_or(0));
        let size = self.size.into_iter().filter_map(argument).reduce(u64::saturating_mul);
        call.size = size.unwrap_or(0).saturating_mul(self.unit.into());
        call.stream = argument(self.stream).unwrap_or(0);
        call.direction = argument(self.kind_in).map_or(self.direction, |kind| kind as u8);
    }
}

/// A place for one breakpoint that every kind of launch passes. Its symbol is local, as the exported ones are hidden.
#[unsafe(naked)]
extern "C" fn every_launch() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "nop",
        ".type wavebreak_every_launch, @function",
        "wavebreak_every_launch:",
        "ret",
        ".size wavebreak_every_launch, 1",
        ".cfi_endproc",
    )
}

/// # Safety
///
/// The arguments are those of the function, whose return address lies just below `stack`.
pub unsafe fn begin(function: Function, arguments: &Arguments, stack: usize) -> Pending {
    let thread = thread::current();
    let call = Call {
        function: function.0,
        thread: thread.id(),
        device: thread.device.get(),
        kind: kind::OTHER,
        ..Call::ZERO
    };
    let mut pending =
        Pending { call, entries: 0, stack, freeing: 0, handle: 0, placement: Placement::default(), size: None };
    let call = &mut pending.call;
    let [first, second, _, fourth, ..] = *arguments;
    match function.action() {
        Action::Launch(form) => {
            // SAFETY: the caller's promise.
            unsafe { pending.begin_launches(form, arguments) };
            every_launch();
            return pending;
        }
        Action::TakeConfiguration => thread.chevron_callers.set(Configuration::pop().callers),
        Action::RegisterKernel => kernels::register(second, fourth),
        Action::BeginCapture => launches::watch_for_capture(),
        Action::Allocate(_, extent) => (call.kind, call.size) = (kind::ALLOCATE, extent.requested(arguments)),
        Action::Array(kind) => call.kind = kind,
        // `hipFree(0)` frees nothing. Programs call it to start the runtime.
        Action::Free if first != 0 => (call.kind, call.address) = (kind::FREE, first),
        Action::Unmap => (call.kind, call.address, call.size) = (kind::FREE, first, second),
        Action::ResetDevice => call.kind = kind::FREE,
        Action::Transfer(kind, transfer) => {
            call.kind = kind;
            transfer.describe(arguments, call);
            note_stream(call);
        }
        Action::Wait(kind) => {
            (call.kind, call.stream) = (kind, if kind == kind::WAIT_FOR_STREAM { first } else { 0 });
            name_default_stream(call);
        }
        _ => {}
    }
    if call.kind != kind::OTHER
        && let Some(mut tables) = pending.lock_with_callers()
    {
        let call = &mut pending.call;
        if call.kind == kind::FREE && call.address != 0 {
            pending.freeing = tables.allocations.take(call.address);
            call.size = call.size.max(tables.allocations.size(pending.freeing));
        }
        tables.add(call);
        pending.entries = 1;
    }
    pending
}

/// # Safety
///
/// The function has just returned `error` for these arguments.
pub unsafe fn end(function: Function, arguments: &Arguments, pending: &mut Pending, error: u32) {
    let action = function.action();
    let [first, second, third, ..] = *arguments;
    match action {
        // It returns nothing.
        Action::RegisterKernel => return,
        Action::EndCapture => checks::end_capture(),
        Action::ReadError => return unread::note_read(error),
        Action::Configure => {
            let words = core::array::from_fn(|index| arguments[index]);
            pending.end_configure(Configuration { words, callers: 0 }, error);
        }
        _ if error != 0 => {}
        Action::SetDevice => thread::current().device.set(first as u16),
        Action::GetFunction => {
            // SAFETY: the runtime has written the function's address there.
            if let Some(address) = unsafe { (second as *mut usize).as_mut() } {
                *address = Function::in_place_of_any(*address);
            }
        }
        Action::GetKernel => {
            if let Some(tables) = tables::lock() {
                // SAFETY: the runtime has written the handle there, and has read the name.
                unsafe { tables.kernels.set_name(*(first as *const u64), third) };
            }
        }
        Action::Allocate(_, extent) => {
            // SAFETY: the caller's promise.
            let (start, size) = unsafe { extent.granted(arguments) };
            (pending.call.address, pending.call.size) = (start, pending.size.unwrap_or(size));
        }
        _ => {}
    }
    if pending.entries == 0
        && error != 0
        && let Some(mut tables) = pending.lock_with_callers()
    {
        tables.add(&mut pending.call);
        pending.entries = 1;
    }
    if pending.entries > 0
        && let Some(mut tables) = tables::lock()
    {
        pending.note_result(&mut tables, action, error);
    }
}

impl Pending {
    fn lock_with_callers(&mut self) -> Option<Tables> {
        // SAFETY: the call is under way. The unwinder takes the loader's lock, so it runs before we take ours.
        let found = (self.call.callers == 0).then(|| unsafe { callers::find(self.stack) });
        let tables = tables::lock()?;
        if let Some(found) = found {
            self.call.callers = tables.callers.store(&found);
        }
        Some(tables)
    }

    unsafe fn begin_launches(&mut self, form: Form, arguments: &Arguments) {
        // The caller of a `<<<>>>` launch is a stub that the compiler wrote, and has the line of the kernel.
        self.call.callers = thread::current().chevron_callers.take();
        if self.call.callers != 0 {
            self.call.flags |= flag::CHEVRONS;
        }
        let count = form.count(arguments);
        if count == 0 {
            return;
        }
        // SAFETY: the caller's promise.
        let handle = unsafe { form.describe(arguments, 0, &mut self.call) };
        self.handle = handle;
        note_stream(&mut self.call);
        let Some(mut tables) = self.lock_with_callers() else { return };
        form.add(&mut tables, handle, &mut self.call);
        for index in 1..count {
            // SAFETY: the caller's promise.
            let handle = unsafe { form.describe(arguments, index, &mut self.call) };
            form.add(&mut tables, handle, &mut self.call);
        }
        self.entries = count as u64;
        drop(tables);
        launches::announce_if_awaited(self.call.launch, count as u64);
    }

    /// If this half of a `<<<>>>` fails, the compiler's code skips the other, so this is the failed launch.
    fn end_configure(&mut self, configuration: Configuration, error: u32) {
        let Some(mut tables) = self.lock_with_callers() else { return };
        if error == 0 {
            return Configuration { callers: self.call.callers, ..configuration }.push();
        }
        configuration.describe(&mut self.call);
        self.call.kind = kind::LAUNCH;
        if Function(self.call.function).name().starts_with(b"__") {
            self.call.flags |= flag::CHEVRONS;
        }
        Form::Stub.add(&mut tables, 0, &mut self.call);
        self.entries = 1;
    }

    fn note_result(&mut self, tables: &mut Tables, action: Action, error: u32) {
        let call = &mut self.call;
        call.error = error;
        for number in call.number + 1 - self.entries..=call.number {
            if let Some(noted) = tables.call(number) {
                if call.kind == kind::ALLOCATE {
                    (noted.address, noted.size) = (call.address, call.size);
                }
                noted.error = error;
                noted.flags |= flag::RETURNED;
            }
        }
        call.flags |= flag::RETURNED;
        match action {
            _ if error != 0 => {
                tables.allocations.put_back(self.freeing);
                unread::note_failure(tables, call);
            }
            Action::Allocate(memory, _) if call.address != 0 => {
                if let Some(index) = tables.allocations.add(tables.header, call, memory).filter(|_| checks::are_on()) {
                    self.placement.is_unscanned = memory != memory::DEVICE;
                    tables.placements[index] = self.placement;
                }
            }
            Action::Free => tables.allocations.free(self.freeing, call),
            Action::Unmap => tables.allocations.free_range(self.freeing, call),
            Action::ResetDevice => tables.allocations.free_device(tables.header, call),
            _ => {}
        }
    }
}

fn note_stream(call: &mut Call) {
    name_default_stream(call);
    if launches::is_capturing(call.stream) {
        call.flags |= flag::CAPTURED;
    }
}

/// For the functions whose names end in `_spt`, the null stream is the thread's own.
fn name_default_stream(call: &mut Call) {
    if call.stream == 0 && Function(call.function).name().ends_with(b"_spt") {
        call.stream = HIP_STREAM_PER_THREAD;
    }
}
