//! Finds the divergent branches that an instruction is inside, and where each keeps the lanes that went the other way.
//!
//! The compiler saves those lanes as a mask, and puts it back into `exec` where the two sides join. So the code from
//! here to the end of the function names each mask, through whatever copies and spills lie on the way.

use super::Listing;
use super::access::{Access, AccessKind};
use super::graph::{Graph, enclosing_loop, position};
use super::instruction::Instruction;
use super::register::{Bank, Register, Registers};

/// The branches further out than these are not looked for.
const MAX_BRANCHES: usize = 6;
/// Unoptimised code spills a mask between saving it and branching on it.
const MAX_SAVE_TO_BRANCH: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub struct DivergentBranch {
    /// Where each 32 bits of the mask are now, the lowest first. It may hold the active lanes too.
    pub mask: Vec<MaskWord>,
    /// The address of the branch, if it alone decided which of the mask's lanes are active.
    pub address: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum MaskWord {
    Scalar(Register),
    /// Spilled to one lane of a vector register.
    Lane(Register, usize),
    /// And with that register to the stack, from which this access loads it.
    Stack(Box<Access>, usize),
}

enum Origin {
    Held(MaskWord),
    /// By the instruction at this place of the path.
    Computed(usize),
}

/// Innermost first.
pub fn divergent_branches(listing: &Listing, pc: u64) -> Vec<DivergentBranch> {
    let Some(here) = position(listing, pc) else { return Vec::new() };
    let graph = Graph::new(listing);
    let parsed = |path: &[usize]| {
        let parse = |&index: &usize| Some((listing[index].0, listing[index].1, Instruction::parse(listing[index].1)?));
        path.iter().filter_map(parse).collect::<Vec<_>>()
    };
    let ahead = parsed(&graph.shortest_path(here, |index| graph.is_exit(index)).unwrap_or_default());
    let behind = graph.shortest_path(0, |index| index == here).unwrap_or_default();
    let behind = parsed(behind.split_last().map_or(&[], |(_, before)| before));

    let held = |at: usize, register| match origin(&ahead[..at], MaskWord::Scalar(register)) {
        Origin::Held(word) => Some(word),
        // That branch is still to come.
        Origin::Computed(_) => None,
    };
    let masks = ahead.iter().enumerate().filter_map(|(at, (.., instruction))| {
        joined_mask(instruction)?.iter().map(|register| held(at, register)).collect::<Option<Vec<_>>>()
    });
    let has_left_loop = |start: u64| {
        let body = enclosing_loop(listing, pc).filter(|body| !body.contains(&start));
        body.is_some_and(|body| listing.iter().any(|(address, text)| body.contains(address) && leaves_loop(text)))
    };
    let branch = |(inner, mask): (usize, Vec<MaskWord>)| {
        let address = mask.first().and_then(|word| start_of(&behind, word.clone(), inner));
        DivergentBranch { address: address.filter(|&start| !has_left_loop(start)), mask }
    };
    masks.take(MAX_BRANCHES).enumerate().map(branch).collect()
}

type Path<'a> = [(u64, &'a str, Instruction<'a>)];

/// The lanes that this instruction lets back in: at the end of a branch, or at its `else`.
fn joined_mask(instruction: &Instruction) -> Option<Registers> {
    let is_join = is(instruction, &["or"]) && is_exec(instruction.registers(0)) && is_exec(instruction.registers(1));
    let last = instruction.operands.last()?.registers().filter(|registers| registers.bank != Bank::Exec);
    last.filter(|_| is_join || is_else(instruction))
}

fn is_else(instruction: &Instruction) -> bool {
    is(instruction, &["or_saveexec", "andn2_saveexec", "and_not1_saveexec"])
}

fn narrows_exec(instruction: &Instruction) -> bool {
    is(instruction, &["and_saveexec"])
        || instruction.mnemonic.starts_with("v_cmpx_")
        || is(instruction, &["and"]) && is_exec(instruction.registers(0))
}

fn leaves_loop(text: &str) -> bool {
    Instruction::parse(text).is_some_and(|it| is(&it, &["andn2", "and_not1"]) && is_exec(it.registers(0)))
}

/// Whether it is one of these scalar operations, on 32 or on 64 bits.
fn is(instruction: &Instruction, operations: &[&str]) -> bool {
    let name = instruction.mnemonic.strip_prefix("s_");
    name.and_then(|name| name.strip_suffix("_b64").or(name.strip_suffix("_b32")))
        .is_some_and(|it| operations.contains(&it))
}

fn is_exec(registers: Option<Registers>) -> bool {
    registers.is_some_and(|registers| registers.bank == Bank::Exec)
}

/// The branch that saved this mask. `inner` is how many branches with masks of their own lie inside it.
fn start_of(path: &Path, mut word: MaskWord, inner: usize) -> Option<u64> {
    let mut end = path.len();
    let start = loop {
        let Origin::Computed(at) = origin(&path[..end], word) else { return None };
        let instruction = &path[at].2;
        if is(instruction, &["and_saveexec"]) || is(instruction, &["mov"]) && is_exec(instruction.registers(1)) {
            break at;
        }
        // The mask of each side of an `if` and `else` is made from the one that was saved.
        let source = instruction
            .operands
            .last()?
            .registers()
            .filter(|_| is_else(instruction) || is(instruction, &["xor", "and"]));
        (word, end) = (MaskWord::Scalar(source?.iter().next()?), at);
    };
    // The optimiser gives one join to nested branches that end together.
    let since = || path[start..].iter().map(|(.., instruction)| instruction);
    let joins = since().filter(|instruction| joined_mask(instruction).is_some() && !is_else(instruction)).count();
    if since().filter(|instruction| narrows_exec(instruction)).count() > joins + inner + 1 {
        return None;
    }
    let decides = |instruction: &Instruction| narrows_exec(instruction) || instruction.mnemonic == "s_cbranch_execz";
    path[start..].iter().take(MAX_SAVE_TO_BRANCH).find(|(.., instruction)| decides(instruction)).map(|step| step.0)
}

/// Follows a word from the end of a path back through its copies.
fn origin(path: &Path, mut word: MaskWord) -> Origin {
    for (at, (_, text, instruction)) in path.iter().enumerate().rev() {
        match copied_from(text, instruction, &word) {
            Some(source) => word = source,
            None => return Origin::Computed(at),
        }
    }
    Origin::Held(word)
}

/// Where the word was before this instruction. `None` if the instruction computes it.
fn copied_from(text: &str, instruction: &Instruction, word: &MaskWord) -> Option<MaskWord> {
    let first_of = |position| instruction.registers(position)?.iter().next();
    let spill = |kind| {
        let access =
            Access::decode(text).filter(|access| access.kind == kind && access.bytes == 4 && access.per_lane)?;
        access.address_registers().iter().all(|registers| !registers.bank.is_vector()).then_some(access)
    };
    let lane = instruction.last_integer().and_then(|lane| usize::try_from(lane).ok());
    let register = match word {
        MaskWord::Scalar(register) | MaskWord::Lane(register, _) => *register,
        MaskWord::Stack(load, lane) => {
            if !spill(AccessKind::Write).is_some_and(|store| store.mode == load.mode) {
                return Some(word.clone());
            }
            let mut operands = instruction.operands.iter().filter_map(|operand| operand.registers());
            return Some(MaskWord::Lane(operands.find(|registers| registers.bank.is_vector())?.iter().next()?, *lane));
        }
    };
    if !instruction.writes().iter().any(|written| written.iter().any(|one| one == register)) {
        return Some(word.clone());
    }
    match (instruction.mnemonic, word) {
        ("v_readlane_b32", _) => Some(MaskWord::Lane(first_of(1)?, lane?)),
        ("v_writelane_b32", MaskWord::Lane(_, own)) if lane? != *own => Some(word.clone()),
        ("v_writelane_b32", _) => Some(MaskWord::Scalar(first_of(1)?)),
        ("s_mov_b32" | "s_mov_b64", _) => {
            let index = instruction.registers(0)?.iter().position(|one| one == register)?;
            let source = instruction.registers(1).filter(|source| source.bank != Bank::Exec)?;
            Some(MaskWord::Scalar(source.iter().nth(index)?))
        }
        ("v_mov_b32" | "v_accvgpr_read_b32" | "v_accvgpr_write_b32" | "v_accvgpr_mov_b32", MaskWord::Lane(_, own)) => {
            Some(MaskWord::Lane(first_of(1).filter(|source| source.bank.is_vector())?, *own))
        }
        (_, MaskWord::Lane(_, own)) => Some(MaskWord::Stack(spill(AccessKind::Read)?.into(), *own)),
        _ => None,
    }
}
