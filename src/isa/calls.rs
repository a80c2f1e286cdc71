//! Finds callees. AMDGPU code computes them from the program counter, so this follows those values
//! through registers, spills and branches.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Listing;
use super::flow::{Transfer, branch_target, transfer};
use super::instruction::{Instruction, Operand};
use super::register::{Register, Registers};
use super::text::{split_mnemonic, starts_with_any};

/// The calls whose callee is certain, as (call site, callee) in address order; host calls too.
/// A call through a function pointer or a table in memory is left out.
pub fn call_targets(listing: &Listing) -> Vec<(u64, u64)> {
    let computed = computed_targets(listing);
    (listing.iter())
        .filter(|(_, text)| transfer(text) == Some(Transfer::Call))
        .filter_map(|&(site, text)| {
            let callee = branch_target(site, text).or_else(|| computed.get(&site).copied());
            Some((site, callee?))
        })
        .collect()
}

/// Where each call or jump through a register goes, if it is the same on every path.
pub(super) fn computed_targets(listing: &Listing) -> FxHashMap<u64, u64> {
    let mut targets = FxHashMap::default();
    if !listing.iter().any(|(_, text)| reads_pc(text)) {
        return targets;
    }
    // `None` until a branch to the label has been followed.
    let mut labels: FxHashMap<u64, Option<PcRelativeValues>> =
        (listing.iter()).filter_map(|&(address, text)| Some((jump_target(address, text)?, None))).collect();
    let mut unsettled = true;
    while std::mem::take(&mut unsettled) {
        targets.clear();
        let mut state = Some(PcRelativeValues::default());
        for &(address, text) in listing {
            if let Some(label) = labels.get_mut(&address) {
                if let Some(known) = &state {
                    known.merge_into(label);
                }
                state.clone_from(label);
            } else if state.is_none() {
                state = Some(PcRelativeValues::default());
            }
            let Some(known) = &mut state else { continue };
            if let Some(target) = known.execute(address, text) {
                targets.insert(address, target);
            }
            if let Some(target) = jump_target(address, text) {
                let changed = known.merge_into(labels.entry(target).or_default());
                unsettled |= changed && target <= address;
            }
            if matches!(transfer(text), Some(Transfer::Jump | Transfer::End)) {
                state = None;
            }
        }
    }
    targets
}

/// Where a 32-bit piece of an address can be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ValueSlot {
    Scalar(Register),
    Lane(SpillLocation, i64),
}

/// Where a vector register that holds spilled scalars can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SpillLocation {
    Register(Register),
    Stack { base: Option<Registers>, offset: i64 },
}

/// The values that derive from the program counter.
#[derive(Clone, Debug, Default)]
struct PcRelativeValues(BTreeMap<ValueSlot, u32>);

impl PcRelativeValues {
    /// Keeps at a label only what agrees with this path, and says whether that changed it.
    fn merge_into(&self, label: &mut Option<Self>) -> bool {
        let Some(Self(there)) = label else {
            *label = Some(self.clone());
            return true;
        };
        let before = there.len();
        there.retain(|place, value| self.0.get(place) == Some(value));
        there.len() != before
    }

    /// Applies one instruction, and gives its target if it jumps through known registers. A call
    /// forgets nothing: the compiler reuses a register after it only if the callee keeps it.
    fn execute(&mut self, address: u64, text: &str) -> Option<u64> {
        if self.0.is_empty() && !reads_pc(text) {
            return None;
        }
        let instruction = Instruction::parse(text)?;
        let target = transfer(text).and_then(|_| self.value(*instruction.operands.last()?, 2));
        let results = self.results(address, &instruction).unwrap_or_default();
        if instruction.mnemonic == "v_writelane_b32"
            && let Some(lane) = lane(&instruction, 0)
        {
            self.0.remove(&lane);
        } else {
            let written = instruction.writes();
            let stored = stack_slot(&instruction).filter(|_| written.is_empty());
            self.0.retain(|place, _| match *place {
                ValueSlot::Scalar(register) | ValueSlot::Lane(SpillLocation::Register(register), _) => {
                    !written.iter().any(|to| to.overlaps(register.into()))
                }
                ValueSlot::Lane(slot, _) => stored.is_none_or(|(_, to)| to != slot),
            });
        }
        self.0.extend(results);
        target.filter(|_| instruction.last_integer().is_none())
    }

    fn results(&self, address: u64, instruction: &Instruction) -> Option<Vec<(ValueSlot, u32)>> {
        if let Some((register, slot)) = stack_slot(instruction) {
            let is_load = instruction.destination_count() > 0;
            let (from, to) = if is_load { (slot, register) } else { (register, slot) };
            return Some(self.copy_lanes(from, to));
        }
        let destination = instruction.registers(0)?;
        let source = |position| self.value(*instruction.operands.get(position)?, destination.count);
        let value = match instruction.mnemonic {
            "s_getpc_b64" | "s_get_pc_i64" => address.wrapping_add(4),
            "s_mov_b32" | "s_mov_b64" => instruction.registers(1).and(source(1))?,
            "s_sext_i32_i16" => i64::from(source(1)? as i16).cast_unsigned(),
            "s_add_nc_u64" => source(1)?.wrapping_add(source(2)?),
            "s_add_u32" | "s_add_co_u32" => source(1)? + source(2)?,
            "s_addc_u32" | "s_add_co_ci_u32" => {
                source(1)? + source(2)? + self.value(Operand::Registers(Registers::SCC), 1)?
            }
            "v_readlane_b32" => u64::from(*self.0.get(&lane(instruction, 1)?)?),
            "v_writelane_b32" => {
                let value = instruction.registers(1).and(source(1))?;
                return Some(vec![(lane(instruction, 0)?, value as u32)]);
            }
            "v_mov_b32" | "v_accvgpr_write_b32" | "v_accvgpr_read_b32" | "v_accvgpr_mov_b32" => {
                return Some(self.copy_lanes(home(instruction, 1)?, home(instruction, 0)?));
            }
            _ => return None,
        };
        // Above a 32-bit sum is its carry.
        let carry = instruction.mnemonic.ends_with("_u32").then_some(Registers::SCC);
        let registers = destination.iter().chain(carry.into_iter().flat_map(Registers::iter));
        let halves = [value as u32, (value >> 32) as u32];
        Some(registers.map(ValueSlot::Scalar).zip(halves).collect())
    }

    /// An operand that is one register wide, or two.
    fn value(&self, operand: Operand, width: u16) -> Option<u64> {
        let value = match operand {
            Operand::Integer(value) => value.cast_unsigned(),
            _ => operand.registers()?.value(|register| self.0.get(&ValueSlot::Scalar(register)).copied())?,
        };
        Some(if width > 1 { value } else { value & 0xffff_ffff })
    }

    fn copy_lanes(&self, from: SpillLocation, to: SpillLocation) -> Vec<(ValueSlot, u32)> {
        (self.0.iter())
            .filter_map(|(&place, &value)| match place {
                ValueSlot::Lane(home, lane) if home == from => Some((ValueSlot::Lane(to, lane), value)),
                _ => None,
            })
            .collect()
    }
}

fn reads_pc(text: &str) -> bool {
    starts_with_any(split_mnemonic(text).0, &["s_getpc_", "s_get_pc_"])
}

fn jump_target(address: u64, text: &str) -> Option<u64> {
    branch_target(address, text).filter(|_| transfer(text) != Some(Transfer::Call))
}

fn home(instruction: &Instruction, position: usize) -> Option<SpillLocation> {
    Some(SpillLocation::Register(instruction.registers(position)?.iter().next()?))
}

/// The lane that `v_readlane` or `v_writelane` names, of the register at this position.
fn lane(instruction: &Instruction, position: usize) -> Option<ValueSlot> {
    match instruction.operands.get(2)? {
        Operand::Integer(lane) => Some(ValueSlot::Lane(home(instruction, position)?, *lane)),
        _ => None,
    }
}

/// The register and the slot of a spill or a reload, which have no per-lane address.
fn stack_slot(instruction: &Instruction) -> Option<(SpillLocation, SpillLocation)> {
    if !starts_with_any(instruction.mnemonic, &["scratch_", "buffer_"]) {
        return None;
    }
    let position = match instruction.operands.get(..2)? {
        [Operand::Off, _] => 1,
        [_, Operand::Off] => 0,
        _ => return None,
    };
    let slot = SpillLocation::Stack {
        base: instruction.operands.last()?.registers(),
        offset: instruction.value("offset").unwrap_or(0),
    };
    Some((home(instruction, position)?, slot))
}
