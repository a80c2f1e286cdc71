//! Packs small buffers into shared blocks, once guards have run out.
//!
//! The runtime would do so itself, but guards need its packing switched off, and Linux limits the number of mappings.

use super::guards::{Placed, Placement};
use crate::tables;

const BLOCK: u64 = 2 << 20;
const LARGEST: u64 = BLOCK / 4;
const ALIGNMENT: u64 = 256;

#[derive(Clone, Copy)]
struct Block {
    /// 0 for a free entry.
    base: u64,
    used: u32,
    buffers: u16,
    device: u16,
}

const FREE: Block = Block { base: 0, used: 0, buffers: 0, device: 0 };
/// The tables' lock guards it.
static mut BLOCKS: [Block; 2048] = [FREE; 2048];

fn with_blocks<T>(change: impl FnOnce(&mut [Block]) -> Option<T>) -> Option<T> {
    let (_tables, blocks) = (tables::lock()?, &raw mut BLOCKS);
    // SAFETY: the lock is held.
    change(unsafe { &mut *blocks })
}

/// `pages` allocates from the runtime.
pub fn allocate(size: u64, device: u16, pages: impl Fn(u64) -> Option<u64>) -> Option<(u64, Placement)> {
    let size = Some(size.next_multiple_of(ALIGNMENT)).filter(|&size| size <= LARGEST)?;
    let take = |block: &mut Block| {
        let start = block.base + u64::from(block.used);
        (block.used, block.buffers) = (block.used + size as u32, block.buffers + 1);
        let mut placement = Placement::default();
        (placement.kind, placement.base, placement.bytes) = (Placed::Packed, block.base, BLOCK);
        (start, placement)
    };
    let fits = |block: &&mut Block| block.base != 0 && block.device == device && u64::from(block.used) + size <= BLOCK;
    with_blocks(|blocks| blocks.iter_mut().find(fits).map(take)).or_else(|| {
        with_blocks(|blocks| blocks.iter().position(|block| block.base == 0))?;
        let base = pages(BLOCK)?;
        with_blocks(|blocks| {
            let block = blocks.iter_mut().find(|block| block.base == 0)?;
            *block = Block { base, device, ..FREE };
            Some(take(block))
        })
    })
}

/// Whether that was the block's last buffer, so that the block is to be freed.
pub fn release(base: u64) -> bool {
    let release = |blocks: &mut [Block]| {
        let block = blocks.iter_mut().find(|block| block.base == base)?;
        block.buffers -= 1;
        (block.buffers == 0).then(|| *block = FREE)
    };
    with_blocks(release).is_some()
}

/// A device was reset, and its blocks are gone.
pub fn forget_device(device: u16) {
    with_blocks(|blocks| {
        blocks.iter_mut().filter(|block| block.device == device).for_each(|block| *block = FREE);
        Some(())
    });
}

pub fn reset() {
    // SAFETY: a forked child has one thread.
    unsafe { (&raw mut BLOCKS).write_bytes(0, 1) };
}
