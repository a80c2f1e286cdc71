//! Reads elements of memory from the pages that hold them, and asks for no other page.

use std::sync::Arc;

use super::element::bits_of;
use crate::protocol::*;
use crate::session::Lookup;

pub struct Pages<'l, 'a> {
    lookup: &'l Lookup<'a>,
    context: Context,
    is_stale: bool,
    /// Neighbours are read one after another, so the last page is nearly always the one.
    last: Option<(Pointer, Fact<MemoryPage<'a>>)>,
}

#[derive(Clone, Copy)]
pub struct MemoryPage<'a> {
    pub now: &'a Arc<Readable>,
    before: Option<&'a Arc<Readable>>,
    pub stale: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ElementBits {
    /// `None` if the memory cannot be read.
    pub bits: Option<u64>,
    pub changed: bool,
    pub stale: bool,
}

/// The least specific context that reaches this address space, so that other lanes and frames can share its pages.
pub fn context_for(context: Context, space: AddressSpace) -> Context {
    Context { frame: 0, lane: context.lane.filter(|_| space.depends_on_lane()), ..context }
}

pub fn page_start(pointer: Pointer) -> Pointer {
    Pointer { address: Address(pointer.address.0 / MEMORY_PAGE * MEMORY_PAGE), ..pointer }
}

impl<'l, 'a> Pages<'l, 'a> {
    pub fn new(lookup: &'l Lookup<'a>, context: Context) -> Self {
        Self { lookup, context, is_stale: false, last: None }
    }

    /// Fresh bytes at an address from an earlier stop are stale too.
    pub fn stale_if(self, is_stale: bool) -> Self {
        Self { is_stale, ..self }
    }

    /// The page that holds this byte.
    pub fn page(&mut self, pointer: Pointer) -> Fact<MemoryPage<'a>> {
        let start = page_start(pointer);
        if let Some((_, page)) = self.last.as_ref().filter(|(last, _)| *last == start) {
            return page.clone();
        }
        let context = Some(context_for(self.context, start.space));
        let query = ReadBytes { context, start, length: MEMORY_PAGE, keep: true };
        let before = self.lookup.before(query.clone());
        let page =
            self.lookup.latest(query).map(|(now, stale)| MemoryPage { now, before, stale: stale || self.is_stale });
        self.last = Some((start, page.clone()));
        page
    }

    /// Up to eight bytes, which may lie on two pages.
    pub fn cell(&mut self, pointer: Pointer, bytes: u64) -> Fact<ElementBits> {
        let offset = pointer.address.0 % MEMORY_PAGE;
        let here = bytes.min(MEMORY_PAGE - offset);
        let page = self.page(pointer)?;
        let read = |page: &Arc<Readable>| page.from(offset).get(..here as usize).map(bits_of);
        let bits = read(page.now);
        let changed = page.before.and_then(read).is_some_and(|before| Some(before) != bits);
        if here == bytes {
            return Ok(ElementBits { bits, changed, stale: page.stale });
        }
        let rest = self.cell(pointer.plus(here), bytes - here)?;
        Ok(ElementBits {
            bits: bits.zip(rest.bits).map(|(low, high)| low | high << (8 * here)),
            changed: changed || rest.changed,
            stale: page.stale || rest.stale,
        })
    }
}
