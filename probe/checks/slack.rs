//! The bytes between a guarded buffer and the edges of its pages. They hold a pattern, which a stray write spoils.
//!
//! They are read and written as a debugger would, because a copy through HIP would wait for running kernels.

use core::num::NonZeroU64;
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::guards::{PAGE, Placement, alignment};
use super::stop::{Turn, field};
use crate::check_layout::{SlackWrite, reason};
use crate::system::{self, OwnMemory};
use crate::tables::{self, Tables};

const PATTERN: u8 = 0xa5;
/// No more is used on either side, unless the alignment leaves more.
const USUAL_BYTES: u64 = 256;
/// A look at all buffers takes at most this share of the program's time, unless it is this quick.
const SHARE: u64 = 20;
const QUICK_US: u64 = 50;

fn sides(placement: &Placement, start: u64, size: u64) -> impl Iterator<Item = Range<u64>> {
    let (end, most) = (start + size, alignment().max(USUAL_BYTES));
    let after = end..(placement.base + placement.bytes).min(end + most);
    [after, placement.base.max(start - USUAL_BYTES)..start].into_iter().filter(|side| !side.is_empty())
}

pub fn fill(placement: &Placement, start: u64, size: u64) -> bool {
    let pattern = [PATTERN; PAGE as usize];
    let write = |side: Range<u64>| {
        OwnMemory::open().is_some_and(|memory| memory.write(side.start, &pattern[..(side.end - side.start) as usize]))
    };
    sides(placement, start, size).all(write)
}

/// At a wait of the program's. A write that is not seen now is seen later, with more launches to choose from.
pub fn check_all_if_due() {
    static DUE_US: AtomicU64 = AtomicU64::new(0);
    if system::monotonic_us() >= DUE_US.load(Relaxed) {
        let before = system::thread_time_us();
        check_all();
        let spent = system::thread_time_us() - before;
        DUE_US.store(system::monotonic_us() + spent.saturating_sub(QUICK_US) * SHARE, Relaxed);
    }
}

pub fn check_all() {
    let count = tables::lock().map_or(0, |tables| tables.header.allocation_count as usize);
    check_each(0..count);
}

pub fn check(index: usize) {
    check_each(index..index + 1);
}

fn check_each(mut indices: Range<usize>) {
    let Some(memory) = OwnMemory::open() else { return };
    loop {
        let found =
            tables::lock().and_then(|mut tables| indices.find_map(|index| inspect(&memory, &mut tables, index)));
        let Some(write) = found else { return };
        let mut turn = Turn::take();
        turn.write(field!(slack), write);
        turn.stop(reason::SLACK_WRITTEN);
    }
}

/// Mends the pattern, so that the program can go on from a finding.
fn inspect(memory: &OwnMemory, tables: &mut Tables, index: usize) -> Option<SlackWrite> {
    let (allocation, placement) = (tables.allocations.entry(index), &mut tables.placements[index]);
    let whole_at = placement.whole_at.filter(|_| allocation.freed == 0)?.get();
    placement.whole_at = NonZeroU64::new(tables.header.call_count);
    let mut buffer = [0; PAGE as usize];
    let changed = sides(placement, allocation.start, allocation.size).find_map(|side| {
        let bytes = &mut buffer[..(side.end - side.start) as usize];
        memory.read(side.start, bytes).then_some(())?;
        let offset = |index: usize| (side.start + index as u64).wrapping_sub(allocation.start) as i64;
        let is_changed = |&byte: &u8| byte != PATTERN;
        Some((offset(bytes.iter().position(is_changed)?), offset(bytes.iter().rposition(is_changed)?)))
    });
    let (first, last) = changed?;
    fill(placement, allocation.start, allocation.size);
    Some(SlackWrite { start: allocation.start, first, last, whole_at })
}
