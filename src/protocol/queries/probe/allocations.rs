//! What the program has allocated through HIP.

use serde::Deserialize;

use super::layout::{self, memory};
use super::{bytes, read_memory, records};
use crate::protocol::*;

queries! {
    /// Made by [`ProbeState::allocations`].
    pub struct ReadAllocations {
        thread: ThreadId,
        table: u64,
        count: u64,
        functions: ProbeText,
        seen_by: Option<u64>,
    }

    /// Release 0.1.0 tracked allocations with breakpoints. These two are only read from its recordings.
    pub struct TrackAllocations;

    pub struct ListAllocations {
        pub inferior: InferiorId,
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Allocations {
    /// In address order.
    pub live: Vec<Allocation>,
    /// The latest few thousand, oldest first.
    pub freed: Vec<Allocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Allocation {
    pub start: u64,
    pub size: u64,
    /// `hipMalloc`.
    pub call: String,
    pub made_by: Callers,
    pub freed_by: Option<Callers>,
    /// Recordings of 0.1.0 lack these two.
    #[serde(skip)]
    pub memory: Option<MemoryKind>,
    #[serde(skip)]
    pub device: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryKind {
    Device,
    Managed,
    Pinned,
    /// The program's own memory, after `hipHostRegister`.
    Registered,
    /// From `hipMemMap`.
    Mapped,
    /// Another process's.
    Ipc,
}

impl Allocations {
    /// The live allocation that starts at or below an address.
    pub fn below(&self, address: u64) -> Option<&Allocation> {
        self.live[..self.live.partition_point(|allocation| allocation.start <= address)].last()
    }

    /// The live allocation that holds an address, else the latest freed one that did.
    pub fn at(&self, address: u64) -> Option<&Allocation> {
        let holds = |allocation: &&Allocation| (allocation.start..allocation.end()).contains(&address);
        self.below(address).filter(holds).or_else(|| self.freed.iter().rfind(holds))
    }
}

impl Allocation {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }
}

impl ProbeState {
    /// The query for the table, unless it is empty.
    ///
    /// `hipMallocAsync` and `hipFreeAsync` take effect in the stream's order, and the host runs ahead of that. With
    /// the number of a launch's call in `seen_by`, later calls of theirs are left out.
    pub fn allocations(&self, thread: ThreadId, seen_by: Option<u64>) -> Option<ReadAllocations> {
        let (table, count, functions) = (self.allocations, self.allocation_count, self.functions);
        (count > 0).then_some(ReadAllocations { thread, table, count, functions, seen_by })
    }
}

impl Query for ReadAllocations {
    type Answer = Allocations;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let length = self.count.saturating_mul(size_of::<layout::Allocation>() as u64);
        vec![read_memory(self.thread, Address(self.table), length), self.functions.command(self.thread)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Allocations> {
        let functions = String::from_utf8_lossy(&bytes(nth(replies, 1)?)?).into_owned();
        let names: Vec<_> = functions.split(' ').collect();
        let name = |function: u16| names.get(usize::from(function)).copied().unwrap_or("HIP");
        let is_yet_to_happen =
            |call, function| self.seen_by.is_some_and(|launch| call > launch) && name(function).ends_with("Async");

        let mut entries = records::<layout::Allocation>(nth(replies, 0)?)?;
        entries.retain(|entry| entry.made != 0 && !is_yet_to_happen(entry.made, entry.made_with));
        entries.sort_by_key(|entry| entry.freed);
        let allocation = |entry: &layout::Allocation| Allocation {
            start: entry.start,
            size: entry.size,
            call: name(entry.made_with).to_owned(),
            made_by: Callers::InProbe(entry.made_by),
            freed_by: (entry.freed != 0 && !is_yet_to_happen(entry.freed, entry.freed_with))
                .then_some(Callers::InProbe(entry.freed_by)),
            memory: memory_kind(entry.memory),
            device: Some(entry.device),
        };
        let (mut live, freed): (Vec<_>, _) = entries.iter().map(allocation).partition(|one| one.freed_by.is_none());
        live.sort_by_key(|allocation| allocation.start);
        Ok(Allocations { live, freed })
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

fn memory_kind(code: u16) -> Option<MemoryKind> {
    Some(match code {
        memory::DEVICE => MemoryKind::Device,
        memory::MANAGED => MemoryKind::Managed,
        memory::PINNED => MemoryKind::Pinned,
        memory::REGISTERED => MemoryKind::Registered,
        memory::MAPPED => MemoryKind::Mapped,
        memory::IPC => MemoryKind::Ipc,
        _ => return None,
    })
}

impl Query for TrackAllocations {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        Vec::new()
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ListAllocations {
    type Answer = Allocations;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        Vec::new()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Allocations> {
        let text = nth(replies, 0)?.text();
        let json = text.lines().rfind(|line| line.starts_with('{')).unwrap_or_default();
        let mut allocations: Allocations = serde_json::from_str(json).map_err(Unavailable::because)?;
        allocations.live.sort_by_key(|allocation| allocation.start);
        Ok(allocations)
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}
