//! A good address in a kernel's own terms, such as the one that a spinning wave polls.

use super::arguments;
use super::ground::Memory;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// `ready[15]`, from the nearest pointer argument in the same mapping. Buffers can share one, so it is a guess.
pub fn element_at(lookup: &Lookup, wave: &Thread, address: u64) -> Option<String> {
    let (stack, memory) = (lookup.get(Backtrace { thread: wave.id }), Memory::of(lookup, wave, None).ok()?);
    let kernel = Context { thread: wave.id, frame: stack.ok()?.len().checked_sub(1)? as u32, lane: None };
    let before = memory.mapping(address)?.range.start..=address;
    let pointers = arguments::pointers(lookup, kernel, &memory.launch).ok()?;
    let pointer =
        pointers.iter().filter(|pointer| before.contains(&pointer.value)).max_by_key(|pointer| pointer.value)?;
    let size = arguments::element_size(lookup, kernel, pointer).ok()??;
    Some(format!("{}[{}]", pointer.name, (address - pointer.value) / size))
}
