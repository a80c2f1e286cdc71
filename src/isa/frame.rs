//! How a function uses the stack, by LLVM's calling convention for AMDGPU.

use super::Listing;
use super::access::Access;
use super::graph::position;
use super::instruction::{Instruction, Operand};
use super::register::{Bank, Registers};

pub const RETURN_ADDRESS: Registers = Registers::new(Bank::Scalar, 30, 2);
pub const STACK_POINTER: Registers = Registers::new(Bank::Scalar, 32, 1);
const FRAME_POINTER: Registers = Registers::new(Bank::Scalar, 33, 1);
/// Describes the stack to `buffer_` instructions.
const STACK_BUFFER: Registers = Registers::new(Bank::Scalar, 0, 4);

pub fn moves_stack_pointer(listing: &Listing) -> bool {
    listing.iter().any(|(_, text)| Instruction::parse(text).is_some_and(|one| writes(&one, STACK_POINTER)))
}

/// Whether the access at `address` goes to a fixed place in the frame, with no index.
pub fn is_frame_slot(listing: &Listing, address: u64) -> bool {
    let is_frame = |registers: Registers| [STACK_POINTER, FRAME_POINTER].contains(&registers);
    let Some(index) = position(listing, address) else { return false };
    let mut registers = Access::decode(listing[index].1).map(|access| access.address_registers()).unwrap_or_default();
    registers.retain(|&registers| registers != STACK_BUFFER);
    let [base] = registers[..] else { return false };
    // An offset that is too large for the instruction is added just before it.
    let mut earlier = listing[..index].iter().rev().filter_map(|(_, text)| Instruction::parse(text));
    let is_sum = |sum: Instruction| match sum.operands[..] {
        [_, Operand::Registers(from), Operand::Integer(_)] => sum.mnemonic.starts_with("s_add_") && is_frame(from),
        _ => false,
    };
    is_frame(base) || earlier.find(|one| writes(one, base)).is_some_and(is_sum)
}

fn writes(instruction: &Instruction, registers: Registers) -> bool {
    instruction.writes().iter().any(|to| to.overlaps(registers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_is_no_slot() {
        let is_slot = |first, access| is_frame_slot(&[(0, first), (4, access)], 4);
        assert!(is_slot("s_nop 0", "scratch_store_dword off, v1, s33 offset:16"));
        assert!(is_slot("s_add_i32 s1, s32, 0x4010", "scratch_store_dword off, v1, s1"));
        assert!(!is_slot("s_add_i32 s1, s32, s4", "scratch_store_dword off, v1, s1"));
        assert!(!is_slot("s_nop 0", "scratch_store_dword v0, v1, s32"));
    }
}
