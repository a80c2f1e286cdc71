//! What AMDGPU instructions mean, from their text as GDB's `-data-disassemble` prints it.
//!
//! This module knows nothing of GDB, does no I/O and accepts any text. Host instructions (x86-64
//! and AArch64) are only coloured and followed through their branches.

mod access;
mod address;
mod architecture;
mod calls;
mod class;
mod clause;
mod data_flow;
mod describe;
mod divergence;
mod effects;
mod float;
mod flow;
mod frame;
mod graph;
mod instruction;
mod register;
mod survival;
#[cfg(test)]
mod tests;
mod text;
mod tokens;
mod wait;

pub use access::{Access, AccessKind, Space};
pub use address::{RegisterFile, RegisterValues};
pub use architecture::{
    ARITHMETIC_FLAG_REGISTERS, Architecture, FAULT_FLAG_REGISTERS, FaultFlag, ends_wave, is_abort_trap, is_comparison,
    is_dual_issue, is_indirect_call, is_indirect_jump, is_lane_move, is_return, is_sleep,
};
pub use calls::call_targets;
pub use class::{Class, class, is_barrier, is_trap, touches_memory};
pub use clause::{MAX_CLAUSE, clause_around, is_clause};
pub use data_flow::{
    CodePath, DataFlow, Derivation, Evaluation, KernelDescriptor, KernelStart, LoadedNumber, Origin, StoppedWave,
};
pub use describe::describe;
pub use divergence::{DivergentBranch, MaskWord, divergent_branches};
pub use float::{FloatFormat, FloatInput, FloatOperation, FloatPlace, float_instructions, float_operations};
pub use flow::{branch_target, is_call};
pub use frame::{RETURN_ADDRESS, STACK_POINTER, is_frame_slot, moves_stack_pointer};
pub use graph::enclosing_loop;
pub use instruction::Instruction;
pub use register::{Bank, Register, Registers};
pub use survival::survives;
pub use tokens::{Token, tokens};
pub use wait::{OutstandingAccess, outstanding};

/// Instructions as (address, text), in address order and without gaps: at best a whole function.
pub type Listing<'a> = [(u64, &'a str)];
