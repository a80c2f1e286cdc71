//! Whether the registers of a stopped wave still hold what an earlier instruction used.

use super::Listing;
use super::architecture::frees_vector_registers;
use super::class::{Class, class};
use super::flow::{Transfer, transfer};
use super::graph::{Graph, position};
use super::instruction::Instruction;
use super::register::Registers;

/// Whether `registers` and `exec` certainly hold, with the wave at `pc`, what they held when the
/// instruction at `from` last started, on every path between the two.
///
/// That instruction's own results count as changes, and a call changes everything. `exec` is ignored for scalar memory,
/// which does not use it. If `from` is `pc`, nothing has run yet. In a loop this covers only the latest iteration,
/// though a late fault can come from an earlier one.
pub fn survives(listing: &Listing, from: u64, pc: u64, registers: &[Registers]) -> bool {
    let Some((from, pc)) = position(listing, from).zip(position(listing, pc)) else {
        return false;
    };
    if from == pc {
        return true;
    }
    let graph = Graph::new(listing);
    let mut executed = graph.between(from, pc, |index| index != from);
    executed[from] = true;
    if !graph.predecessors[pc].iter().any(|&index| executed[index]) {
        return false;
    }
    let needs_exec = class(listing[from].1) != Class::ScalarMemory;
    let mut exec_restored_at = None;
    (0..listing.len()).filter(|&index| executed[index]).all(|index| {
        let text = listing[index].1;
        let Some(instruction) = Instruction::parse(text) else {
            return false;
        };
        let written = instruction.writes();
        if needs_exec && changes(&written, Registers::EXEC) && exec_restored_at != Some(index) {
            exec_restored_at = restore_of_exec(listing, &graph, index, &instruction)
                .filter(|&end| [from, pc].iter().all(|stop| !(index + 1..=end).contains(stop)));
            if exec_restored_at.is_none() {
                return false;
            }
        }
        let is_lost =
            |kept: Registers| changes(&written, kept) || kept.bank.is_vector() && frees_vector_registers(text);
        transfer(text) != Some(Transfer::Call) && !registers.iter().copied().any(is_lost)
    })
}

/// Where `exec` gets back the value that `save` puts aside, in the same straight line. Unoptimised
/// code wraps every spill in such a pair.
fn restore_of_exec(listing: &Listing, graph: &Graph, start: usize, save: &Instruction) -> Option<usize> {
    let saved = save.registers(0).filter(|_| save.mnemonic.contains("_saveexec_"))?;
    for (index, &(_, text)) in listing.iter().enumerate().skip(start + 1) {
        if graph.predecessors[index] != [index - 1] || transfer(text).is_some() {
            return None;
        }
        let instruction = Instruction::parse(text)?;
        let written = instruction.writes();
        if changes(&written, Registers::EXEC) {
            let restores = instruction.mnemonic.starts_with("s_mov_") && instruction.registers(1) == Some(saved);
            return restores.then_some(index);
        }
        if changes(&written, saved) {
            return None;
        }
    }
    None
}

fn changes(written: &[Registers], registers: Registers) -> bool {
    written.iter().any(|to| to.overlaps(registers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_registers_do_not_survive() {
        let listing =
            [(0, "global_store_b32 v[0:1], v2, off"), (8, "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"), (12, "s_endpgm")];
        let address = [Registers::parse("v[0:1]").unwrap()];
        assert_eq!([8, 12].map(|pc| survives(&listing, 0, pc, &address)), [true, false]);
    }
}
