//! The buffers that a launch was given, with a copy of all that it can write, so that it can be repeated.

use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::runtime;
use super::stop::Turn;
use crate::check_layout::{MAX_POINTERS, MAX_VARIABLE_RANGES, Plan, Pointer, format, pointer, repeat};
use crate::intercept::Arguments;
use crate::launches::Form;
use crate::layout::memory;
use crate::system::{self, OwnMemory};
use crate::tables;

/// The most that is saved for one launch. Host memory is used only as far as it is needed.
const MAX_BYTES: u64 = 4 << 30;
/// GPU memory is read in pieces of this size.
const PIECE: u64 = 1 << 20;

/// A piece, and then the copies. A [`Turn`] guards it.
static SPACE: AtomicPtr<[u8; (PIECE + MAX_BYTES) as usize]> = AtomicPtr::new(null_mut());

#[derive(Clone, Copy, Default)]
pub struct Buffer {
    /// Into the plan's pointers.
    pub index: usize,
    pub format: u8,
    pub flags: u8,
    /// From the pointer to the next pointer in its allocation, or to the allocation's end.
    pub pointer: u64,
    pub end: u64,
    pub allocation: Span,
    /// The host may have put values there that no scan has seen.
    pub is_unscanned: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: u64,
    size: u64,
    /// The address of its copy, or 0.
    copy: u64,
}

pub struct Saved {
    buffers: [Buffer; MAX_POINTERS],
    count: usize,
    variables: [Span; MAX_VARIABLE_RANGES],
    /// The others, if all are saved. The list lies in our space.
    others: Option<&'static [Span]>,
    obstacle: u64,
    space: u64,
}

impl Saved {
    /// With `saves_all`, every other allocation is saved too. `None` if it is too much, or cannot be copied.
    ///
    /// # Safety
    ///
    /// These are the arguments of a launch of that form, and the plan is its kernel's.
    pub unsafe fn take(_: &mut Turn, plan: &Plan, form: Form, arguments: &Arguments, saves_all: bool) -> Option<Self> {
        if SPACE.load(Relaxed).is_null() {
            SPACE.store(system::map()?, Relaxed);
        }
        let mut saved = Self {
            buffers: [Buffer::default(); MAX_POINTERS],
            count: 0,
            variables: plan.variables.map(|[start, size]| Span { start, size, copy: 0 }),
            others: None,
            obstacle: repeat::POSSIBLE,
            space: SPACE.load(Relaxed) as u64,
        };
        for (index, described) in plan.pointers.iter().enumerate().take(plan.pointer_count as usize) {
            // SAFETY: the caller's promise.
            saved.add(index, described, unsafe { value_of(described, form, arguments) });
        }
        for index in 0..saved.count {
            let Buffer { pointer, end, .. } = saved.buffers[index];
            let pointers = saved.buffers().map(|other| other.pointer);
            saved.buffers[index].end = pointers.filter(|&other| other > pointer).fold(end, u64::min);
        }
        saved.copy(saves_all).map(|()| saved)
    }

    fn add(&mut self, index: usize, &Pointer { format, flags, .. }: &Pointer, value: u64) {
        let is_writable = flags & pointer::READ_ONLY == 0;
        let Some(tables) = tables::lock().filter(|_| value != 0) else { return };
        let Some(found) = tables.allocations.holding(value) else {
            let is_end = tables.allocations.holding(value - 1).is_some();
            let is_variable = self.variables.iter().any(|range| range.holds(value));
            if flags & pointer::DECLARED != 0 && is_writable && !is_end && !is_variable {
                self.obstacle = repeat::FOREIGN_MEMORY;
            }
            return;
        };
        let entry = tables.allocations.entry(found);
        if entry.memory == memory::IPC && is_writable {
            self.obstacle = repeat::FOREIGN_MEMORY;
        }
        let is_unscanned = &mut tables.placements[found].is_unscanned;
        self.buffers[self.count] = Buffer {
            index,
            format,
            flags,
            pointer: value,
            end: entry.start + entry.size,
            allocation: Span { start: entry.start, size: entry.size, copy: 0 },
            is_unscanned: is_writable && core::mem::take(is_unscanned),
        };
        self.count += 1;
    }

    fn copy(&mut self, saves_all: bool) -> Option<()> {
        let (mut used, copies) = (0, self.space + PIECE);
        let mut place = |size: u64| {
            let at = used;
            used += size.next_multiple_of(64);
            (used <= MAX_BYTES).then_some(copies + at)
        };
        for index in 0..self.count {
            let Buffer { allocation: Span { start, size, copy }, flags, .. } = self.buffers[index];
            if copy == 0 && flags & pointer::READ_ONLY == 0 {
                let copy = place(size)?;
                // SAFETY: one is a live allocation, and the other lies in our space.
                unsafe { runtime::copy(copy, start, size) }.then_some(())?;
                let sharers = self.buffers[..self.count].iter_mut().filter(|other| other.allocation.start == start);
                sharers.for_each(|other| other.allocation.copy = copy);
            }
        }
        for range in self.variables.iter_mut().filter(|range| range.size > 0) {
            range.copy = place(range.size)?;
            // HIP copies only from a variable that it has been asked about.
            if !OwnMemory::open().is_some_and(|memory| memory.read(range.start, range.bytes())) {
                self.obstacle = repeat::VARIABLES;
            }
        }
        if saves_all {
            let count = tables::lock()?.header.allocation_count as usize;
            // SAFETY: that part of our space is for this list alone, and any bytes make a span.
            let others = unsafe {
                core::slice::from_raw_parts_mut(place((count * size_of::<Span>()) as u64)? as *mut Span, count)
            };
            for (index, other) in others.iter_mut().enumerate() {
                let entry = tables::lock()?.allocations.entry(index);
                *other = Span::default();
                if entry.freed == 0 && entry.memory != memory::IPC {
                    *other = Span { start: entry.start, size: entry.size, copy: place(entry.size)? };
                    // SAFETY: one is a live allocation, and the other lies in our space.
                    unsafe { runtime::copy(other.copy, other.start, other.size) }.then_some(())?;
                }
            }
            self.others = Some(others);
        }
        Some(())
    }

    fn spans(&self) -> impl Iterator<Item = Span> {
        let all = self.buffers().map(|buffer| buffer.allocation).chain(self.others.into_iter().flatten().copied());
        all.filter(|span| span.copy != 0)
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> + Clone {
        self.buffers[..self.count].iter()
    }

    pub fn has_untyped_buffer(&self) -> bool {
        self.buffers().any(|buffer| buffer.format == format::UNKNOWN && buffer.flags & pointer::READ_ONLY == 0)
    }

    /// Hands each piece of a range of GPU memory to `look`, with its offset, until that gives something.
    pub fn read<T>(&self, start: u64, end: u64, mut look: impl FnMut(usize, &[u8]) -> Option<T>) -> Option<T> {
        let pieces = (start..end).step_by(PIECE as usize).map(|at| (at, PIECE.min(end - at)));
        // SAFETY: the range is in a live allocation, and a piece fits the start of our space.
        let mut copied = pieces.take_while(|&(at, size)| unsafe { runtime::copy(self.space, at, size) });
        copied.find_map(|(at, size)| look((at - start) as usize, Span { start, size, copy: self.space }.bytes()))
    }

    /// One of [`repeat`].
    pub fn can_repeat(&self) -> u64 {
        let bounds = tables::lock().map(|tables| tables.allocations.bounds()).unwrap_or_default();
        let is_saved = |address| self.spans().any(|span| span.holds(address));
        let leads_elsewhere = |word: &[u8; 8]| {
            let address = u64::from_le_bytes(*word);
            bounds.contains(&address)
                && !is_saved(address)
                && tables::lock().is_some_and(|tables| tables.allocations.holding(address).is_some())
        };
        let holds_pointer = |bytes: &[u8]| bytes.as_chunks().0.iter().any(leads_elsewhere);
        let is_indirect = |buffer: &Buffer| {
            let start = buffer.pointer.next_multiple_of(8);
            matches!(buffer.format, format::NOT_FLOAT | format::UNKNOWN)
                && self.read(start, buffer.end, |_, piece| holds_pointer(piece).then_some(())).is_some()
        };
        match self.obstacle {
            repeat::POSSIBLE
                if self.buffers().any(is_indirect) || self.variables.iter().any(|it| holds_pointer(it.bytes())) =>
            {
                repeat::INDIRECT_POINTER
            }
            obstacle => obstacle,
        }
    }

    pub fn restore(&self) -> bool {
        let write = |range: &Span| OwnMemory::open().is_some_and(|memory| memory.write(range.start, range.bytes()));
        // SAFETY: these are the ranges that were copied the other way.
        let copy_back = |span: Span| unsafe { runtime::copy(span.start, span.copy, span.size) };
        self.spans().all(copy_back) && self.variables.iter().filter(|range| range.copy != 0).all(write)
    }
}

impl Buffer {
    /// Its bytes before the launch. `None` if the launch cannot write it, so that they are still there.
    pub fn before(&self) -> Option<&'static [u8]> {
        let range = (self.pointer - self.allocation.start) as usize..(self.end - self.allocation.start) as usize;
        (self.allocation.copy != 0).then(|| &self.allocation.bytes()[range])
    }
}

impl Span {
    fn holds(&self, address: u64) -> bool {
        (self.start..self.start + self.size).contains(&address)
    }

    fn bytes(&self) -> &'static mut [u8] {
        if self.copy == 0 {
            return &mut [];
        }
        // SAFETY: the copy lies in our space, which is never unmapped and which the turn guards.
        unsafe { core::slice::from_raw_parts_mut(self.copy as *mut u8, self.size as usize) }
    }
}

/// Arguments come as a list of their addresses, or packed in a buffer that `extra` names.
unsafe fn value_of(described: &Pointer, form: Form, arguments: &Arguments) -> u64 {
    const BUFFER_POINTER: u64 = 1;
    const BUFFER_SIZE: u64 = 2;
    let [list, extra] = match form {
        Form::Stub => [arguments[5], 0],
        Form::StubConfig => [arguments[2], 0],
        Form::ModuleConfig => [arguments[2], arguments[3]],
        _ => [arguments[9], arguments[10]],
    };
    // SAFETY: the runtime is about to read the same places.
    let word = |address: u64| unsafe { (address as *const u64).read_unaligned() };
    let offset = u64::from(described.offset);
    if list != 0 {
        return word(word(list + 8 * u64::from(described.argument)) + u64::from(described.within));
    }
    let is_packed = extra != 0 && word(extra) == BUFFER_POINTER && word(extra + 16) == BUFFER_SIZE;
    // Some programs give the size in 32 bits.
    if is_packed && offset + 8 <= word(word(extra + 24)) & 0xffff_ffff { word(word(extra + 8) + offset) } else { 0 }
}
