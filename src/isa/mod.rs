//! What AMDGPU instructions mean, from their text as GDB's `-data-disassemble` prints it.
//!
//! This module knows nothing of GDB, does no I/O and accepts any text. Host instructions (x86-64
//! and AArch64) are only coloured and followed through their branches.

mod calls;
mod class;
mod effects;
mod flow;
mod instruction;
mod register;
mod tokens;

pub use calls::call_targets;
pub use class::{Class, class, is_barrier, is_trap, touches_memory};
pub use flow::branch_target;
pub use instruction::{Instruction, Operand};
pub use register::{Bank, Register, Registers};
pub use tokens::{Token, tokens};

/// Instructions as (address, text), in address order and without gaps: at best a whole function.
pub type Listing<'a> = [(u64, &'a str)];
