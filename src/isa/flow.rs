//! Where control goes after one instruction, on the GPU or the host.

use super::text::{integer, split_mnemonic, starts_with_any, without_comment};

/// How an instruction leaves the straight line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transfer {
    /// Always taken; returns and jumps through a register too.
    Jump,
    Conditional,
    Call,
    End,
}

/// Where a direct jump or call at `address` goes. `None` for any other instruction.
pub fn branch_target(address: u64, text: &str) -> Option<u64> {
    transfer(text)?;
    let (mnemonic, operands) = split_mnemonic(text);
    if mnemonic.starts_with("s_") { relative_target(address, mnemonic, operands) } else { host_target(operands) }
}

pub fn is_call(text: &str) -> bool {
    transfer(text) == Some(Transfer::Call)
}

pub(super) fn transfer(text: &str) -> Option<Transfer> {
    let Some(operation) = split_mnemonic(text).0.strip_prefix("s_") else {
        return host_transfer(text);
    };
    match operation.split('_').next()? {
        "branch" | "setpc" | "rfe" => Some(Transfer::Jump),
        "set" if operation.starts_with("set_pc") => Some(Transfer::Jump),
        "cbranch" => Some(Transfer::Conditional),
        "call" | "swappc" | "swap" => Some(Transfer::Call),
        "endpgm" => Some(Transfer::End),
        _ => None,
    }
}

pub(super) fn host_transfer(text: &str) -> Option<Transfer> {
    let mnemonic = text.split_ascii_whitespace().find(|word| !is_x86_prefix(word))?;
    match mnemonic {
        "jmp" | "jmpq" | "ret" | "retq" => Some(Transfer::Jump),
        "b" | "br" | "braa" | "brab" | "braaz" | "brabz" | "retaa" | "retab" => Some(Transfer::Jump),
        "call" | "callq" | "bl" | "blr" | "blraa" | "blrab" | "blraaz" | "blrabz" => Some(Transfer::Call),
        "cbz" | "cbnz" | "tbz" | "tbnz" => Some(Transfer::Conditional),
        _ if starts_with_any(mnemonic, &["j", "loop", "b.", "bc."]) => Some(Transfer::Conditional),
        _ => None,
    }
}

/// Whether GDB prints this word before an x86 mnemonic.
pub(super) fn is_x86_prefix(word: &str) -> bool {
    matches!(word, "bnd" | "notrack" | "lock" | "rep" | "repz" | "repnz" | "addr32" | "data16" | "rex.W" | "cs" | "ds")
}

/// The operand counts words from the next instruction, and is printed unsigned: 65535 is -1.
fn relative_target(address: u64, mnemonic: &str, operands: &str) -> Option<u64> {
    if !starts_with_any(mnemonic, &["s_branch", "s_cbranch_", "s_call_"]) {
        return None;
    }
    let words = integer(without_comment(operands).rsplit(',').next()?.trim())? as i16;
    Some(address.wrapping_add_signed(4 + 4 * i64::from(words)))
}

/// The last operand, if it is a bare address: not `*0x10(%rip)`, nor the address in its comment.
fn host_target(operands: &str) -> Option<u64> {
    let code = operands.split(['<', '/']).next()?.split("# ").next()?;
    let last = code.trim_end().rsplit([' ', '\t', ',']).next()?;
    u64::from_str_radix(last.strip_prefix("0x")?, 16).ok()
}
