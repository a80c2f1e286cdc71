//! Which memory instructions a late fault can have come from, by the wait counters.

use std::collections::{BTreeMap, VecDeque};

use super::Listing;
use super::access::{Access, Space};
use super::class::{Class, class, touches_memory};
use super::flow::{Transfer, transfer};
use super::graph::{Graph, position};
use super::instruction::{Instruction, Operand};
use super::register::{Bank, Register, Registers};
use super::text::{split_mnemonic, starts_with_any};

/// The memory instructions that may have been in flight when a wave stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outstanding {
    /// Best first. The order is a guess, and no candidate is ever exact.
    pub candidates: Vec<OutstandingAccess>,
    /// Whether an access made by a caller or a callee may have been in flight too.
    pub elsewhere: bool,
    /// The calls whose callee's stores may have been in flight, with their distances, nearest first.
    pub calls: Vec<(u64, usize)>,
    /// The distance of the function's first instruction, if a caller's stores may have been in flight.
    pub entry: Option<usize>,
}

/// One instruction that may have been in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutstandingAccess {
    pub address: u64,
    /// How many instructions back it lies on the shortest path: 1 is the one before.
    pub distance: usize,
    /// Whether the wave is at, or just after, the wait for it.
    pub awaited: bool,
    /// Whether it seems to reach only the stack, LDS or kernel arguments, which seldom fault.
    pub routine: bool,
}

/// What no completed wait has covered when a wave is at `pc`, on any path to it. Waits right
/// before `pc` do not count as completed, since they may have delivered the fault. The listing
/// should be one whole function.
pub fn outstanding(listing: &Listing, pc: u64) -> Outstanding {
    let Some(pc) = position(listing, pc) else {
        return Outstanding::default();
    };
    let search = BackwardSearch {
        listing,
        graph: Graph::new(listing),
        counts_stores_apart: listing.iter().any(|(_, text)| is_after_gfx9(text)),
        pc,
    };
    let mut result = Outstanding::default();
    for queue in [CounterQueue::Load, CounterQueue::Store, CounterQueue::Scalar, CounterQueue::Lds] {
        if queue == CounterQueue::Store && !search.counts_stores_apart {
            continue;
        }
        let (in_flight, exits) = search.run(queue, false);
        let (after_waiting, _) = search.run(queue, true);
        result.elsewhere |= exits.entry.is_some() || !exits.calls.is_empty();
        if queue == CounterQueue::Store {
            result.calls = exits.calls.into_iter().map(|(index, distance)| (listing[index].0, distance)).collect();
            result.calls.sort_by_key(|&(_, distance)| distance);
            result.entry = exits.entry;
        }
        result.candidates.extend(in_flight.iter().map(|(&index, &distance)| OutstandingAccess {
            address: listing[index].0,
            distance,
            awaited: !after_waiting.contains_key(&index),
            routine: is_routine(listing, index),
        }));
    }
    result.candidates.sort_by_key(|one| (one.routine, !one.awaited, one.distance, one.address));
    result
}

/// Accesses that one counter covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum CounterQueue {
    /// Vector loads; on gfx9, vector stores too.
    Load,
    Store,
    Scalar,
    Lds,
}

/// More than any counter can hold.
const UNLIMITED: u8 = u8::MAX;
/// How far back to look for the origin of an address.
const ORIGIN_WINDOW: usize = 512;

/// Where a walk left the function with accesses still in flight, and at what distance.
#[derive(Default)]
struct Exits {
    calls: BTreeMap<usize, usize>,
    entry: Option<usize>,
}

struct BackwardSearch<'a> {
    listing: &'a Listing<'a>,
    graph: Graph,
    counts_stores_apart: bool,
    pc: usize,
}

impl BackwardSearch<'_> {
    /// Walks back from the PC, carrying how many more accesses can be in flight. Gives their
    /// positions and distances, and where the walk left the function.
    fn run(&self, queue: CounterQueue, waits_complete: bool) -> (BTreeMap<usize, usize>, Exits) {
        let (mut found, mut exits) = (BTreeMap::new(), Exits::default());
        let mut most_room_seen = vec![[0; 2]; self.listing.len()];
        let on_wait = Instruction::parse(self.listing[self.pc].1).and_then(|wait| limit(&wait, queue));
        let room = on_wait.filter(|_| waits_complete).unwrap_or(UNLIMITED);
        let mut pending: VecDeque<_> =
            (self.graph.predecessors[self.pc].iter()).map(|&index| (index, 1, room, !waits_complete)).collect();
        while let Some((index, distance, mut room, just_passed)) = pending.pop_front() {
            let seen = &mut most_room_seen[index][usize::from(just_passed)];
            if room <= *seen {
                continue;
            }
            *seen = room;
            let text = self.listing[index].1;
            let just_passed = just_passed && class(text) == Class::Wait;
            if transfer(text) == Some(Transfer::Call) {
                // A function waits on entry and before it returns, but not on the store counter.
                if queue == CounterQueue::Store {
                    exits.calls.entry(index).or_insert(distance);
                } else {
                    room = 0;
                }
            } else if let Some(instruction) = Instruction::parse(text) {
                if let Some(limit) = limit(&instruction, queue).filter(|_| !just_passed) {
                    room = room.min(limit);
                }
                if touches_memory(text) && self.queue(&instruction) == queue {
                    found.entry(index).or_insert(distance);
                    room -= u8::from(room != UNLIMITED && completes_in_order(&instruction));
                }
            }
            let earlier = &self.graph.predecessors[index];
            // Only functions start with a wait: a kernel has no caller to wait for.
            if earlier.is_empty() && room > 0 && split_mnemonic(text).0.starts_with("s_wait") {
                exits.entry.get_or_insert(distance);
            }
            pending.extend(earlier.iter().map(|&index| (index, distance + 1, room, just_passed)));
        }
        if self.graph.predecessors[self.pc].is_empty() && self.listing[self.pc].1.starts_with("s_wait") {
            exits.entry = Some(0);
        }
        (found, exits)
    }

    fn queue(&self, access: &Instruction) -> CounterQueue {
        let returns_data = access.destination_count() > 0 || access.loads_into_lds();
        match access.class {
            Class::ScalarMemory => CounterQueue::Scalar,
            Class::Lds => CounterQueue::Lds,
            _ if self.counts_stores_apart && !returns_data => CounterQueue::Store,
            _ => CounterQueue::Load,
        }
    }
}

/// How many accesses of `queue` can still be in flight after this instruction, if it waits for any.
fn limit(wait: &Instruction, queue: CounterQueue) -> Option<u8> {
    let number = wait.last_integer();
    let count = match (wait.mnemonic.strip_prefix("s_wait")?, queue) {
        ("_idle", _) => 0,
        ("cnt", CounterQueue::Load) => wait.value("vmcnt")?,
        ("cnt", CounterQueue::Scalar | CounterQueue::Lds) => wait.value("lgkmcnt")?,
        ("cnt_vmcnt" | "_loadcnt", CounterQueue::Load)
        | ("cnt_vscnt" | "_storecnt", CounterQueue::Store)
        | ("cnt_lgkmcnt" | "_kmcnt", CounterQueue::Scalar)
        | ("cnt_lgkmcnt" | "_dscnt", CounterQueue::Lds) => number?,
        ("_loadcnt_dscnt", CounterQueue::Load) | ("_storecnt_dscnt", CounterQueue::Store) => number? >> 8 & 0x3f,
        ("_loadcnt_dscnt" | "_storecnt_dscnt", CounterQueue::Lds) => number? & 0x3f,
        _ => return None,
    };
    // A count that a register adds to could be anything.
    u8::try_from(count).ok().filter(|_| wait.registers(0).is_none())
}

/// The others can overtake, so only a wait for zero says that they, or earlier ones, are done.
fn completes_in_order(access: &Instruction) -> bool {
    !starts_with_any(access.mnemonic, &["s_", "flat_", "image_"])
}

/// Whether only gfx10 and later, whose `vmcnt` leaves out stores, have such an instruction.
fn is_after_gfx9(text: &str) -> bool {
    let mnemonic = split_mnemonic(text).0;
    let is_memory = matches!(class(text), Class::VectorMemory | Class::ScalarMemory);
    let prefixes = ["s_waitcnt_", "s_wait_", "s_clause", "s_delay_alu", "s_code_end", "buffer_gl"];
    starts_with_any(mnemonic, &prefixes)
        || (is_memory && ["_b32", "_b64", "_b128"].iter().any(|width| mnemonic.ends_with(width)))
        || ["_nc_", "_co_ci_", "saveexec_b32"].iter().any(|part| mnemonic.contains(part))
        || (text.contains("null") && Instruction::parse(text).is_some_and(|one| one.operands.contains(&Operand::Null)))
}

fn is_routine(listing: &Listing, index: usize) -> bool {
    let text = listing[index].1;
    let Some(access) = Access::decode(text) else {
        return false;
    };
    let first = access.address_registers().first().and_then(|registers| registers.iter().next());
    let origin = || first.and_then(|register| origin(&listing[..index], register));
    match access.space {
        Space::Local => true,
        // Unoptimised code reaches its variables through flat addresses, which it casts from stack
        // offsets with a `v_cndmask`, or from clang 20 an `s_cselect`, and spills across blocks.
        Space::Generic => {
            origin().is_some_and(|text| text.contains("v_cndmask_") || text.starts_with("s_cselect_") || is_spill(text))
        }
        // A base that nothing has written came with the launch.
        Space::Global if !access.per_lane => index <= ORIGIN_WINDOW && origin().is_none(),
        Space::Global | Space::Private => is_spill(text),
    }
}

/// Whether this reaches a fixed place in the stack frame.
fn is_spill(text: &str) -> bool {
    Access::decode(text).is_some_and(|access| {
        let registers = access.address_registers();
        let through_stack_buffer = access.per_lane && registers.first() == Some(&Registers::new(Bank::Scalar, 0, 4));
        (access.space == Space::Private || through_stack_buffer)
            && registers.iter().all(|registers| !registers.bank.is_vector())
    })
}

/// The last instruction in the text that computed `register`, looking through copies.
fn origin<'a>(earlier: &Listing<'a>, mut register: Register) -> Option<&'a str> {
    for &(_, text) in earlier.iter().rev().take(ORIGIN_WINDOW) {
        let instruction = Instruction::parse(text)?;
        if !instruction.writes().iter().any(|to| to.overlaps(register.into())) {
            continue;
        }
        let is_copy = starts_with_any(instruction.operation(), &["mov_b", "accvgpr_"]);
        let copy = instruction.registers(0).zip(instruction.registers(1)).filter(|_| is_copy);
        let source = copy.and_then(|(to, from)| to.iter().zip(from.iter()).find(|&(to, _)| to == register));
        match source.map(|(_, from)| from).or_else(|| source_of_packed_move(&instruction, register)) {
            Some(from) => register = from,
            None => return Some(text),
        }
    }
    None
}

/// Each half of the result of `v_pk_mov_b32` comes from its own operand, and `op_sel` picks that operand's half.
fn source_of_packed_move(instruction: &Instruction, register: Register) -> Option<Register> {
    let to = instruction.registers(0).filter(|_| instruction.mnemonic == "v_pk_mov_b32")?;
    let half = to.iter().position(|to| to == register)?;
    let selection = instruction.modifiers.iter().find_map(|modifier| modifier.strip_prefix("op_sel:["));
    let is_high = selection.is_some_and(|bits| bits.split(',').nth(half).is_some_and(|bit| bit.starts_with('1')));
    instruction.registers(1 + half)?.iter().nth(is_high.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidates(texts: &[&str]) -> Vec<(u64, bool)> {
        let listing: Vec<_> = (0..).step_by(4).zip(texts.iter().copied()).collect();
        let found = outstanding(&listing, listing[listing.len() - 1].0).candidates;
        found.iter().map(|one| (one.address / 4, one.routine)).collect()
    }

    #[test]
    fn follows_a_stack_address_through_a_packed_move() {
        let through =
            |copy| candidates(&["v_cndmask_b32 v0, v4, v5, vcc", copy, "flat_load_dword v6, v[2:3]", "s_nop 0"]);
        assert_eq!(through("v_pk_mov_b32 v[2:3], v[0:1], v[0:1] op_sel:[0,1]"), [(2, true)]);
        assert_eq!(through("v_pk_mov_b32 v[2:3], v[0:1], v[0:1] op_sel:[1,0]"), [(2, false)]);
    }

    #[test]
    fn a_kernels_name_does_not_change_its_architecture() {
        let branch = "s_cbranch_execz 0 # 0x4 <null_member(int*)+4>";
        let texts = [branch, "global_store_dword v[0:1], v2, off", "s_waitcnt vmcnt(0)", "v_nop", "v_nop"];
        assert_eq!(candidates(&texts), []);
    }
}
