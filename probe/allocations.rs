//! The table of allocations: every live one, and the latest that were freed.

use crate::intercept::Arguments;
use crate::layout::{Allocation, Call, Header, MAX_ALLOCATIONS, memory};
use crate::symbols;
use crate::tables::{publish, slot_of};

/// A freed entry is used again once this many later ones have been freed.
const FREED_KEPT: usize = 4096;
const BUCKETS: usize = 1 << 14;

/// An index into the table, plus 1. 0 is none.
pub type Link = u32;

pub struct Table {
    entries: [Allocation; MAX_ALLOCATIONS],
    /// Chains a live entry to the next in its bucket, and a freed one to the one that was freed next.
    next: [Link; MAX_ALLOCATIONS],
    buckets: [Link; BUCKETS],
    oldest_freed: Link,
    newest_freed: Link,
    freed_count: usize,
    used: usize,
    lowest: u64,
    highest: u64,
}

/// How an allocating function tells the start and the size.
#[derive(Clone, Copy)]
pub enum Extent {
    /// `(void **start, size_t size)`.
    Bytes,
    /// `(void **start, size_t *pitch, size_t width, size_t height)`.
    Rows,
    /// `(hipPitchedPtr *result, hipExtent extent)`.
    Slices,
    /// `(void *start, size_t size)`.
    Given,
    /// `(void **start, …)`, and the runtime must be asked for the size.
    Asked,
}

impl Extent {
    /// The size that was asked for, as far as the arguments tell.
    pub fn requested(self, arguments: &Arguments) -> u64 {
        match self {
            Self::Bytes | Self::Given => arguments[1],
            Self::Rows => arguments[2].saturating_mul(arguments[3]),
            Self::Slices => arguments[6].saturating_mul(arguments[7]).saturating_mul(arguments[8]),
            Self::Asked => 0,
        }
    }

    /// The start and the size.
    ///
    /// # Safety
    ///
    /// The call with these arguments has just succeeded.
    pub unsafe fn granted(self, arguments: &Arguments) -> (u64, u64) {
        // SAFETY: the runtime has written its results there.
        let word = |address: u64| unsafe { (address as *const u64).as_ref() }.copied().unwrap_or(0);
        let [first, second, _, height, ..] = *arguments;
        match self {
            Self::Bytes => (word(first), second),
            Self::Rows => (word(first), word(second).saturating_mul(height)),
            Self::Slices => (word(first), word(first + 8).saturating_mul(arguments[7]).saturating_mul(arguments[8])),
            Self::Given => (first, second),
            Self::Asked => (word(first), size_from_runtime(word(first))),
        }
    }
}

fn size_from_runtime(address: u64) -> u64 {
    type GetRange = unsafe extern "C" fn(&mut u64, &mut u64, u64) -> u32;
    let (mut base, mut size) = (0, 0);
    if let Some(get_range) = symbols::in_any_library(b"hipMemGetAddressRange") {
        // SAFETY: that is its signature.
        unsafe { core::mem::transmute::<usize, GetRange>(get_range)(&mut base, &mut size, address) };
    }
    base.saturating_add(size).saturating_sub(address)
}

impl Table {
    pub fn address(&self) -> u64 {
        self.entries.as_ptr() as u64
    }

    /// Gives its index, unless the table is full.
    pub fn add(&mut self, header: &mut Header, call: &Call, memory: u16) -> Option<usize> {
        let used = header.allocation_count as usize;
        let link = if self.freed_count > FREED_KEPT || used == MAX_ALLOCATIONS && self.freed_count > 0 {
            let oldest = self.oldest_freed;
            self.oldest_freed = self.next[oldest as usize - 1];
            self.freed_count -= 1;
            oldest
        } else if used < MAX_ALLOCATIONS {
            header.allocation_count += 1;
            used as Link + 1
        } else {
            header.allocations_missed += 1;
            return None;
        };
        let allocation = Allocation {
            made: call.number,
            freed: 0,
            start: call.address,
            size: call.size,
            made_by: call.callers,
            freed_by: 0,
            made_with: call.function,
            freed_with: 0,
            device: call.device,
            memory,
        };
        publish(&mut self.entries[link as usize - 1], allocation, |allocation| &mut allocation.made);
        self.put_back(link);
        self.used = header.allocation_count as usize;
        self.lowest = if self.lowest == 0 { call.address } else { self.lowest.min(call.address) };
        self.highest = self.highest.max(call.address.saturating_add(call.size));
        Some(link as usize - 1)
    }

    pub fn entry(&self, index: usize) -> Allocation {
        self.entries[index]
    }

    /// Whether the next allocation will get an entry, even if other threads allocate first.
    pub fn has_room(&self) -> bool {
        self.used - self.freed_count < MAX_ALLOCATIONS - 1024
    }

    /// No allocation has been outside these addresses.
    pub fn bounds(&self) -> core::ops::Range<u64> {
        self.lowest..self.highest
    }

    /// The index of the live allocation that holds an address.
    pub fn holding(&self, address: u64) -> Option<usize> {
        let holds = |&index: &usize| {
            let entry = &self.entries[index];
            entry.freed == 0 && address.wrapping_sub(entry.start) < entry.size
        };
        let index_of = |link: Link| (link as usize).checked_sub(1);
        let first = index_of(self.buckets[slot_of::<BUCKETS>(address)]);
        let bucket = core::iter::successors(first, |&index| index_of(self.next[index]));
        self.bounds().contains(&address).then(|| bucket.chain(0..self.used).find(holds))?
    }

    /// Takes the allocation that starts there out of the index, before the runtime frees it: another thread may get
    /// the same address before that call returns. It still reads as live, because `hipFree` first waits for kernels.
    pub fn take(&mut self, start: u64) -> Link {
        let bucket = slot_of::<BUCKETS>(start);
        let (mut previous, mut link) = (0, self.buckets[bucket]);
        while link != 0 && self.entries[link as usize - 1].start != start {
            (previous, link) = (link, self.next[link as usize - 1]);
        }
        if link != 0 {
            let next = self.next[link as usize - 1];
            *if previous == 0 { &mut self.buckets[bucket] } else { &mut self.next[previous as usize - 1] } = next;
        }
        link
    }

    pub fn size(&self, link: Link) -> u64 {
        (link as usize).checked_sub(1).map_or(0, |index| self.entries[index].size)
    }

    /// Undoes [`Self::take`].
    pub fn put_back(&mut self, link: Link) {
        let Some(index) = (link as usize).checked_sub(1) else { return };
        let bucket = &mut self.buckets[slot_of::<BUCKETS>(self.entries[index].start)];
        self.next[index] = core::mem::replace(bucket, link);
    }

    /// Marks an allocation that was taken as freed by a call.
    pub fn free(&mut self, link: Link, call: &Call) {
        let Some(index) = (link as usize).checked_sub(1) else { return };
        let freed =
            Allocation { freed: call.number, freed_by: call.callers, freed_with: call.function, ..self.entries[index] };
        publish(&mut self.entries[index], freed, |allocation| &mut allocation.made);
        if self.freed_count == 0 {
            self.oldest_freed = link;
        } else {
            self.next[self.newest_freed as usize - 1] = link;
        }
        self.newest_freed = link;
        self.freed_count += 1;
    }

    /// One `hipMemUnmap` can undo several mappings that lie side by side. The first was taken already.
    pub fn free_range(&mut self, first: Link, call: &Call) {
        let (mut link, mut done) = (first, 0);
        while link != 0 {
            done += self.size(link).max(1);
            self.free(link, call);
            link = if done < call.size { self.take(call.address.wrapping_add(done)) } else { 0 };
        }
    }

    /// `hipDeviceReset` frees the device's own memory.
    pub fn free_device(&mut self, header: &Header, call: &Call) {
        for index in 0..header.allocation_count as usize {
            let entry = self.entries[index];
            if entry.freed == 0
                && entry.made < call.number
                && entry.device == call.device
                && entry.memory == memory::DEVICE
            {
                let link = self.take(entry.start);
                self.free(link, call);
            }
        }
    }
}
