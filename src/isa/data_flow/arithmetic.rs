//! What scalar and vector ALU instructions compute, as symbolic values. It covers what indices and addresses are made
//! of. Any other instruction gives unknown results.

use super::operation::Operation::{self, *};
use super::state::State;
use super::value::{ALL_ONES, Definition, ONE, Pair, Value, Values, ZERO};
use crate::isa::instruction::{Instruction, Operand};
use crate::isa::{Bank, Register, Registers};

/// The high words of generic addresses in LDS and in private memory. See [`crate::isa::Space::resolve`].
pub(super) const SHARED_APERTURE: u32 = 0x1_0000;
pub(super) const PRIVATE_APERTURE: u32 = 0x2_0000;
const SCC: Register = Register { bank: Bank::Scc, index: 0 };
const SIGN: u32 = 1 << 31;

/// The new values of those registers that the instruction writes and whose values can be expressed.
pub(super) fn results(
    values: &mut Values,
    state: &State,
    address: u64,
    instruction: &Instruction,
) -> Vec<(Register, Value)> {
    let mut results = Vec::new();
    for instruction in std::iter::successors(Some(instruction), |first| first.dual.as_deref()) {
        let mut step = Step { values, state, instruction, results: Vec::new() };
        let name = instruction.operation().trim_start_matches("dual_");
        let outcome = match instruction.mnemonic.starts_with("s_") {
            _ if !instruction.modifiers.iter().all(|modifier| is_understood(name, modifier)) => None,
            true => step.scalar(name, address),
            false => step.vector(name),
        };
        results.extend(outcome.map(|()| step.results).unwrap_or_default());
    }
    results
}

fn is_understood(name: &str, modifier: &str) -> bool {
    modifier == "dst_sel:DWORD"
        || ["dst_unused:", "src0_sel:", "src1_sel:"].iter().any(|start| modifier.starts_with(start))
        || (name == "pk_mov_b32" && modifier.starts_with("op_sel:"))
}

/// The operations of two words that have the same name in both units.
fn binary_operation(name: &str) -> Option<Operation> {
    Some(match name {
        "add_u32" | "add_i32" | "add_nc_u32" | "add_nc_i32" | "add_co_i32" => Add,
        "sub_u32" | "sub_i32" | "sub_nc_u32" | "sub_nc_i32" | "sub_co_i32" => Subtract,
        "mul_i32" | "mul_lo_u32" => Multiply,
        "mul_hi_u32" => MultiplyHigh,
        "mul_hi_i32" => MultiplyHighSigned,
        "and_b32" => And,
        "or_b32" => Or,
        "xor_b32" => Xor,
        "lshl_b32" => ShiftLeft,
        "lshr_b32" => ShiftRight,
        "ashr_i32" => ShiftRightSigned,
        "min_u32" => Min,
        "max_u32" => Max,
        "min_i32" => MinSigned,
        "max_i32" => MaxSigned,
        "add_f32" => FloatAdd,
        "mul_f32" => FloatMultiply,
        _ => return None,
    })
}

fn unary_operation(name: &str) -> Option<Operation> {
    Some(match name {
        "bcnt1_i32_b32" => CountOnes,
        "brev_b32" | "bfrev_b32" => ReverseBits,
        "rcp_iflag_f32" | "rcp_f32" | "s_rcp_f32" => FloatReciprocal,
        "trunc_f32" => FloatTruncate,
        "floor_f32" => FloatFloor,
        "cvt_f32_u32" => FloatFromUnsigned,
        "cvt_f32_i32" => FloatFromSigned,
        "cvt_u32_f32" => FloatToUnsigned,
        "cvt_i32_f32" => FloatToSigned,
        _ => return None,
    })
}

/// Vector instructions that apply one operation to their first two sources, and another to that and the third.
fn two_operations(name: &str) -> Option<(Operation, Operation)> {
    Some(match name {
        "add3_u32" => (Add, Add),
        "lshl_add_u32" => (ShiftLeft, Add),
        "add_lshl_u32" => (Add, ShiftLeft),
        "lshl_or_b32" => (ShiftLeft, Or),
        "and_or_b32" => (And, Or),
        "or3_b32" => (Or, Or),
        "xor3_b32" => (Xor, Xor),
        "xad_u32" => (Xor, Add),
        "min3_i32" => (MinSigned, MinSigned),
        "max3_i32" => (MaxSigned, MaxSigned),
        "min3_u32" => (Min, Min),
        "max3_u32" => (Max, Max),
        "minmax_i32" => (MinSigned, MaxSigned),
        "maxmin_i32" => (MaxSigned, MinSigned),
        "mad_f32" => (FloatMultiply, FloatAdd),
        _ => return None,
    })
}

fn shift_operation(name: &str) -> Option<Operation> {
    [("lshl", ShiftLeft), ("lshr", ShiftRight), ("ashr", ShiftRightSigned)]
        .into_iter()
        .find_map(|(start, operation)| name.starts_with(start).then_some(operation))
}

struct Step<'a> {
    values: &'a mut Values,
    state: &'a State,
    instruction: &'a Instruction<'a>,
    results: Vec<(Register, Value)>,
}

impl Step<'_> {
    fn scalar(&mut self, name: &str, address: u64) -> Option<()> {
        let scc = self.state.register(SCC);
        match name {
            "mov_b32" | "mov_b64" => self.copy(),
            "movk_i32" => {
                let number = self.short_constant(true)?;
                self.put(0, &[number])
            }
            "addk_i32" | "addk_co_i32" | "mulk_i32" => {
                let (a, b) = (self.word(0)?, self.short_constant(true)?);
                self.put_binary(if name == "mulk_i32" { Multiply } else { Add }, a, b)
            }
            "getpc_b64" | "get_pc_i64" => {
                let next = address.wrapping_add(4);
                let pc = [self.values.constant(next as u32), self.values.define(Definition::ProgramCounter(next))];
                self.put(0, &pc)
            }
            "add_u32" | "add_co_u32" | "addc_u32" | "add_co_ci_u32" => {
                let ([a, b], carry) =
                    (self.words(1)?, if matches!(name, "add_u32" | "add_co_u32") { ZERO } else { scc });
                let (sum, carry_out) = self.values.add_with_carry(a, b, carry);
                let sum = self.symbol(a, b, carry).unwrap_or(sum);
                self.results.push((SCC, carry_out));
                self.put(0, &[sum])
            }
            "sub_u32" | "sub_co_u32" | "subb_u32" | "sub_co_ci_u32" => {
                let ([a, b], borrow) =
                    (self.words(1)?, if matches!(name, "sub_u32" | "sub_co_u32") { ZERO } else { scc });
                let (difference, borrow) = self.values.subtract_with_borrow(a, b, borrow);
                self.results.push((SCC, borrow));
                self.put(0, &[difference])
            }
            "add_nc_u64" => {
                let (a, b) = (self.pair(1)?, self.pair(2)?);
                let sum = self.values.add_pairs(a, b);
                self.put(0, &sum)
            }
            "mul_u64" => {
                let (a, b) = (self.pair(1)?, self.pair(2)?);
                let [low, high] = self.wide_product(a[0], b[0], false);
                let crossed = [(a[0], b[1]), (a[1], b[0])].map(|(a, b)| self.values.binary(Multiply, a, b));
                let high = crossed.into_iter().fold(high, |sum, term| self.values.binary(Add, sum, term));
                self.put(0, &[low, high])
            }
            "cselect_b32" | "cselect_b64" => {
                let (a, b) = (self.pair(1)?, self.pair(2)?);
                let chosen = [0, 1].map(|half| self.values.select(scc, a[half], b[half]));
                self.put(0, &chosen)
            }
            "lshl_b64" | "lshr_b64" | "ashr_i64" => {
                let (number, count) = (self.pair(1)?, self.word(2)?);
                let shifted = self.values.shift_pair(shift_operation(name)?, number, count);
                self.put(0, &shifted)
            }
            "lshl1_add_u32" | "lshl2_add_u32" | "lshl3_add_u32" | "lshl4_add_u32" => {
                let [a, b] = self.words(1)?;
                let shifted = self.values.with_constant(ShiftLeft, a, name[4..5].parse().ok()?);
                self.put_binary(Add, shifted, b)
            }
            "abs_i32" => {
                let number = self.word(1)?;
                let negated = self.values.binary(Subtract, ZERO, number);
                self.put_binary(MaxSigned, number, negated)
            }
            "sext_i32_i16" | "sext_i32_i8" => {
                let word = self.word(1)?;
                let is_pc = matches!(self.values.definition(word), Definition::ProgramCounter(_));
                let extended = if is_pc { word } else { self.values.field(word, 0, name[10..].parse().ok()?, true) };
                self.put(0, &[extended])
            }
            "bfe_u32" | "bfe_i32" | "bfe_i64" => {
                let (word, control) = (self.pair(1)?[0], self.constant(2)?);
                let (first, bits) = (control & 63, control >> 16 & 127);
                let field = self.values.field(word, first, bits, name != "bfe_u32");
                let sign = self.values.with_constant(ShiftRightSigned, field, 31);
                (first + bits <= 32).then(|| self.put(0, &[field, sign]))?
            }
            "bitcmp0_b32" | "bitcmp1_b32" => {
                let [word, position] = self.words(0)?;
                let shifted = self.values.binary(ShiftRight, word, position);
                let bit = self.values.binary(And, shifted, ONE);
                self.results.push((SCC, self.values.with_constant(Xor, bit, (name == "bitcmp0_b32").into())));
                Some(())
            }
            _ if name.starts_with("cmp") => {
                let (kind, test) = name.split_once('_')?;
                let b =
                    if kind == "cmpk" { [self.short_constant(test.ends_with("i32"))?, ZERO] } else { self.pair(1)? };
                let a = self.pair(0)?;
                let holds = self.compare(test, a, b)?;
                self.results.push((SCC, holds));
                Some(())
            }
            _ => self.scalar_logic(name).or_else(|| self.common(name)),
        }
    }

    /// The high word of `s_getpc_b64` plus a relocation. The low word was added first.
    fn symbol(&mut self, high: Value, offset: Value, carry: Value) -> Option<Value> {
        let Definition::ProgramCounter(pc) = *self.values.definition(high) else { return None };
        let Registers { bank, first, .. } = self.instruction.registers(0)?;
        let low = self.values.as_constant(self.state.register(Register { bank, index: first.checked_sub(1)? }))?;
        let offset = self.values.as_constant(offset)?.wrapping_add(self.values.as_constant(carry)?);
        let high = ((pc >> 32) as u32).wrapping_add(offset);
        Some(self.values.define(Definition::Symbol(u64::from(high) << 32 | u64::from(low))))
    }

    /// Bitwise operations of either width, with those that also save `exec`.
    fn scalar_logic(&mut self, name: &str) -> Option<()> {
        let name = name.strip_suffix("_b64").or(name.strip_suffix("_b32"))?;
        let (name, saves_exec) = name.strip_suffix("_saveexec").map_or((name, false), |name| (name, true));
        let (operation, negates_second) = match name {
            "and" => (And, false),
            "or" => (Or, false),
            "xor" => (Xor, false),
            "andn2" | "and_not1" => (And, true),
            "orn2" | "or_not1" => (Or, true),
            "not" => (Xor, true),
            _ => return None,
        };
        let (a, width) = (self.pair(1)?, self.instruction.registers(0)?.count.min(2));
        let b = match name {
            _ if saves_exec => self.state.exec(),
            "not" => [ZERO; 2],
            _ => self.pair(2)?,
        };
        let result = [0, 1].map(|half| {
            let b = if negates_second { self.values.binary(Xor, b[half], ALL_ONES) } else { b[half] };
            if half < width.into() { self.values.binary(operation, a[half], b) } else { ZERO }
        });
        let any = self.values.binary(Or, result[0], result[1]);
        self.results.push((SCC, self.values.binary(Less, ZERO, any)));
        if saves_exec {
            self.results.extend(Registers::new(Bank::Exec, 0, width).iter().zip(result));
        }
        self.put(0, if saves_exec { &b } else { &result })
    }

    fn common(&mut self, name: &str) -> Option<()> {
        if let Some(operation) = unary_operation(name) {
            let operand = self.word(1)?;
            return self.put_binary(operation, operand, ZERO);
        }
        let ([a, b], operation) = (self.words(1)?, binary_operation(name)?);
        self.put_binary(operation, a, b)
    }

    fn vector(&mut self, name: &str) -> Option<()> {
        match name {
            "mov_b32" | "mov_b64" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => self.copy(),
            "pk_mov_b32" => {
                let choice = self.instruction.modifiers.first().copied().unwrap_or("op_sel:[0,0]");
                let halves = [choice.contains("[1"), choice.contains("1]")].map(usize::from);
                let words = [self.pair(1)?[halves[0]], self.pair(2)?[halves[1]]];
                self.put(0, &words)
            }
            "readfirstlane_b32" => {
                let word = self.word(1)?;
                self.values.is_uniform(word).then(|| self.put(0, &[word]))?
            }
            "readlane_b32" | "writelane_b32" => self.lane_move(name == "writelane_b32"),
            "cndmask_b32" => {
                let ([otherwise, then], condition) = (self.words(1)?, self.lane_bit(3)?);
                self.put_applied(Select, [condition, then, otherwise])
            }
            "add_co_u32" | "addc_co_u32" | "add_co_ci_u32" | "sub_co_u32" | "subb_co_u32" | "sub_co_ci_u32"
            | "subrev_co_u32" | "subbrev_co_u32" | "subrev_co_ci_u32" => {
                let [a, b] = self.words(2)?;
                let carry = if self.instruction.operands.len() > 4 { self.lane_bit(4)? } else { ZERO };
                let (result, carry) = match name {
                    _ if name.starts_with("add") => self.values.add_with_carry(a, b, carry),
                    _ if name.contains("rev") => self.values.subtract_with_borrow(b, a, carry),
                    _ => self.values.subtract_with_borrow(a, b, carry),
                };
                let carries = self.values.ballot(carry, self.state.exec());
                self.put(1, &carries).and(self.put(0, &[result]))
            }
            "mad_u64_u32" | "mad_i64_i32" | "mad_co_u64_u32" | "mad_co_i64_i32" => {
                let ([a, b], addend) = (self.words(2)?, self.pair(4)?);
                let product = self.wide_product(a, b, name.ends_with("i32"));
                let sum = self.values.add_pairs(product, addend);
                self.put(0, &sum)
            }
            "lshl_add_u64" => {
                let (number, count, addend) = (self.pair(1)?, self.word(2)?, self.pair(3)?);
                let shifted = self.values.shift_pair(ShiftLeft, number, count);
                let sum = self.values.add_pairs(shifted, addend);
                self.put(0, &sum)
            }
            "lshlrev_b64" | "lshrrev_b64" | "ashrrev_i64" => {
                let (count, number) = (self.word(1)?, self.pair(2)?);
                let shifted = self.values.shift_pair(shift_operation(name)?, number, count);
                self.put(0, &shifted)
            }
            "lshlrev_b32" | "lshrrev_b32" | "ashrrev_i32" | "subrev_u32" | "subrev_nc_u32" => {
                let [b, a] = self.words(1)?;
                self.put_binary(shift_operation(name).unwrap_or(Subtract), a, b)
            }
            "alignbit_b32" => {
                let [high, low, count] = self.words(1)?;
                let count = self.values.with_constant(And, count, 31);
                let shifted = self.values.shift_pair(ShiftRight, [low, high], count);
                self.put(0, &shifted)
            }
            "not_b32" => {
                let word = self.word(1)?;
                self.put_binary(Xor, word, ALL_ONES)
            }
            "bfe_u32" | "bfe_i32" => {
                let (word, first, bits) = (self.word(1)?, self.constant(2)?, self.constant(3)?);
                let field = self.values.field(word, first & 31, bits & 31, name == "bfe_i32");
                self.put(0, &[field])
            }
            "bfi_b32" => {
                let [mask, a, b] = self.words(1)?;
                let difference = self.values.binary(Xor, a, b);
                let masked = self.values.binary(And, difference, mask);
                self.put_binary(Xor, masked, b)
            }
            "med3_i32" | "med3_u32" => {
                let (min, max) = if name == "med3_i32" { (MinSigned, MaxSigned) } else { (Min, Max) };
                let [a, b, c] = self.words(1)?;
                let (low, high) = (self.values.binary(min, a, b), self.values.binary(max, a, b));
                let capped = self.values.binary(min, high, c);
                self.put_binary(max, low, capped)
            }
            "mbcnt_lo_u32_b32" | "mbcnt_hi_u32_b32" if self.word(1)? == ALL_ONES => {
                let (lane, addend) = (self.values.define(Definition::LaneNumber), self.word(2)?);
                let low = self.values.with_constant(Min, lane, 32);
                let below = if name.contains("_lo_") { low } else { self.values.binary(Subtract, lane, low) };
                self.put_binary(Add, below, addend)
            }
            "perm_b32" | "fma_f32" | "fmaak_f32" | "fmamk_f32" => {
                let operands = self.words(1)?;
                self.put_applied(if name == "perm_b32" { PermuteBytes } else { FloatMultiplyAdd }, operands)
            }
            "fmac_f32" => {
                let [sum, a, b] = self.words(0)?;
                self.put_applied(FloatMultiplyAdd, [a, b, sum])
            }
            "sub_f32" => {
                let [a, b] = self.words(1)?;
                let negated = self.values.with_constant(Xor, b, SIGN);
                self.put_binary(FloatAdd, a, negated)
            }
            _ if name.starts_with("cmp") => self.vector_compare(name),
            _ if name.ends_with("24") => self.product_of_24_bits(name),
            _ if name.ends_with("16") => self.of_16_bits(name),
            _ => {
                let Some((first, second)) = two_operations(name) else { return self.common(name) };
                let [a, b, c] = self.words(1)?;
                let partial = self.values.binary(first, a, b);
                self.put_binary(second, partial, c)
            }
        }
    }

    fn lane_move(&mut self, is_write: bool) -> Option<()> {
        let (lane, vector) = (self.constant(2)? as u8, self.word(usize::from(!is_write))?);
        let mut spills = match self.values.definition(vector) {
            Definition::Spills(spills) => spills.clone(),
            _ => Vec::new(),
        };
        let position = spills.binary_search_by_key(&lane, |spill| spill.0);
        match position {
            _ if !is_write => return self.put(0, &[spills[position.ok()?].1]),
            Ok(position) => spills[position].1 = self.word(1)?,
            Err(position) => spills.insert(position, (lane, self.word(1)?)),
        }
        let spills = self.values.define(Definition::Spills(spills));
        self.put(0, &[spills])
    }

    fn vector_compare(&mut self, name: &str) -> Option<()> {
        let ((kind, test), first) = (name.split_once('_')?, self.instruction.destination_count());
        let mut operand =
            |position| if test.ends_with("64") { self.pair(position) } else { Some([self.word(position)?, ZERO]) };
        let (a, b) = (operand(first)?, operand(first + 1)?);
        let holds = self.compare(test, a, b)?;
        let mask = self.values.ballot(holds, self.state.exec());
        if kind == "cmpx" {
            self.results.extend(Registers::EXEC.iter().zip(mask));
        }
        if first > 0 { self.put(0, &mask) } else { Some(()) }
    }

    /// `test` is such as `lt_i32`.
    fn compare(&mut self, test: &str, a: Pair, b: Pair) -> Option<Value> {
        let (relation, format) = test.split_once('_')?;
        let values = &mut *self.values;
        let (equal, less) = match format {
            "u16" | "u32" | "u64" => (Equal, Less),
            "i16" | "i32" | "i64" => (Equal, LessSigned),
            "f32" => (FloatEqual, FloatLess),
            _ => return None,
        };
        let [a, b] = [a, b].map(|[low, high]| match &format[1..] {
            "16" => [ZERO, values.field(low, 0, 16, less == LessSigned)],
            "32" => [ZERO, low],
            _ => [low, high],
        });
        let are_highs_equal = values.binary(equal, a[1], b[1]);
        let [is_less, is_greater] = [(a, b), (b, a)].map(|(a, b)| {
            let (by_high, by_low) = (values.binary(less, a[1], b[1]), values.binary(Less, a[0], b[0]));
            let by_low = values.binary(And, are_highs_equal, by_low);
            values.binary(Or, by_high, by_low)
        });
        let are_lows_equal = values.binary(Equal, a[0], b[0]);
        let is_equal = values.binary(Multiply, are_highs_equal, are_lows_equal);
        let (relation, is_negated) = match relation {
            "ne" => ("eq", true),
            _ => relation.strip_prefix('n').map_or((relation, false), |relation| (relation, true)),
        };
        let (one, other) = match relation {
            "eq" => (is_equal, ZERO),
            "lt" => (is_less, ZERO),
            "gt" => (is_greater, ZERO),
            "le" => (is_less, is_equal),
            "ge" => (is_greater, is_equal),
            "lg" => (is_less, is_greater),
            _ => return None,
        };
        let holds = values.binary(Or, one, other);
        Some(values.with_constant(Xor, holds, is_negated.into()))
    }

    fn product_of_24_bits(&mut self, name: &str) -> Option<()> {
        let is_signed = name.ends_with("i24");
        let [a, b] = self.words(1)?.map(|word| self.values.field(word, 0, 24, is_signed));
        let [low, high] = self.wide_product(a, b, is_signed);
        match name.get(..5)? {
            "mul_u" | "mul_i" => self.put(0, &[low]),
            "mul_h" => self.put(0, &[high]),
            "mad_u" | "mad_i" => self.word(3).and_then(|addend| self.put_binary(Add, low, addend)),
            _ => None,
        }
    }

    /// The compiler narrows arithmetic on small numbers, such as `threadIdx.x / 3`. From gfx10 on the high half of the
    /// result is not cleared, but the compiler then masks it before any use.
    fn of_16_bits(&mut self, name: &str) -> Option<()> {
        let [a, b] = self.words(1)?.map(|word| self.values.field(word, 0, 16, name.ends_with("i16")));
        let result = match name {
            "add_u16" | "add_nc_u16" => self.values.binary(Add, a, b),
            "sub_u16" | "sub_nc_u16" => self.values.binary(Subtract, a, b),
            "mul_lo_u16" => self.values.binary(Multiply, a, b),
            "mad_u16" | "mad_legacy_u16" => {
                let (product, addend) = (self.values.binary(Multiply, a, b), self.word(3)?);
                self.values.binary(Add, product, addend)
            }
            "lshlrev_b16" | "lshrrev_b16" | "ashrrev_i16" => {
                let count = self.values.with_constant(And, a, 15);
                self.values.binary(shift_operation(name)?, b, count)
            }
            _ => return None,
        };
        let result = self.values.field(result, 0, 16, false);
        self.put(0, &[result])
    }

    fn wide_product(&mut self, a: Value, b: Value, is_signed: bool) -> Pair {
        let high = if is_signed { MultiplyHighSigned } else { MultiplyHigh };
        [Multiply, high].map(|operation| self.values.binary(operation, a, b))
    }

    fn copy(&mut self) -> Option<()> {
        let is_wide = self.instruction.registers(0)?.count > 1;
        let words = if is_wide { self.pair(1)? } else { [self.word(1)?, ZERO] };
        self.put(0, &words)
    }

    /// A source of up to 64 bits that has no modifier.
    fn pair(&mut self, position: usize) -> Option<Pair> {
        Some(match *self.instruction.operands.get(position)? {
            Operand::Registers(registers) => self.state.pair(registers),
            Operand::Integer(number) => self.values.constant_pair(number.cast_unsigned()),
            Operand::Null => [ZERO; 2],
            Operand::Other("src_shared_base") => [ZERO, self.values.constant(SHARED_APERTURE)],
            Operand::Other("src_private_base") => [ZERO, self.values.constant(PRIVATE_APERTURE)],
            _ => return None,
        })
    }

    /// A 32-bit source, after its modifiers.
    fn word(&mut self, position: usize) -> Option<Value> {
        let (mut word, text) = match *self.instruction.operands.get(position)? {
            Operand::Modified(registers, text) => (self.state.pair(registers)[0], text),
            Operand::Other(text) => (self.values.constant(text.parse::<f32>().ok()?.to_bits()), ""),
            _ => (self.pair(position)?[0], ""),
        };
        if !self.instruction.modifiers.is_empty()
            && let Some(source) = position.checked_sub(self.instruction.destination_count())
        {
            let name = format!("src{source}_sel:");
            let part = self.instruction.modifiers.iter().find_map(|modifier| modifier.strip_prefix(&name));
            if let Some((unit, index)) = part.and_then(|part| part.split_once('_')) {
                let bits = if unit == "BYTE" { 8 } else { 16 };
                word =
                    self.values.field(word, bits * u32::from(index.parse::<u8>().ok()?), bits, text.contains("sext"));
            }
        }
        if text.contains('|') || text.contains("abs") {
            word = self.values.with_constant(And, word, !SIGN);
        }
        if text.starts_with('-') || text.starts_with("neg") {
            word = self.values.with_constant(Xor, word, SIGN);
        }
        Some(word)
    }

    fn words<const COUNT: usize>(&mut self, first: usize) -> Option<[Value; COUNT]> {
        let mut words = [ZERO; COUNT];
        for (word, position) in words.iter_mut().zip(first..) {
            *word = self.word(position)?;
        }
        Some(words)
    }

    fn constant(&mut self, position: usize) -> Option<u32> {
        let word = self.word(position)?;
        self.values.as_constant(word)
    }

    /// The 16 bits of an instruction such as `s_movk_i32`.
    fn short_constant(&mut self, is_signed: bool) -> Option<Value> {
        let word = self.word(1)?;
        Some(self.values.field(word, 0, 16, is_signed))
    }

    /// A dual-issue instruction does not name its mask.
    fn lane_bit(&mut self, position: usize) -> Option<Value> {
        let is_named = position < self.instruction.operands.len();
        let mask = if is_named { self.pair(position)? } else { self.state.pair(Registers::new(Bank::Vcc, 0, 1)) };
        Some(self.values.lane_bit(mask, self.state.exec()))
    }

    fn put_binary(&mut self, operation: Operation, a: Value, b: Value) -> Option<()> {
        self.put_applied(operation, [a, b, ZERO])
    }

    fn put_applied(&mut self, operation: Operation, operands: [Value; 3]) -> Option<()> {
        let result = self.values.apply(operation, operands);
        self.put(0, &[result])
    }

    /// Words beyond the operand's width are dropped.
    fn put(&mut self, position: usize, words: &[Value]) -> Option<()> {
        let registers = self.instruction.operands.get(position)?.registers().into_iter().flat_map(Registers::iter);
        self.results.extend(registers.zip(words.iter().copied()));
        Some(())
    }
}
