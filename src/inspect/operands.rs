//! What the registers of an instruction hold now, in one lane and in the type that its mnemonic names.

use itertools::Itertools;

use super::memory::element::{ElementType, NumberFormat};
use super::registers::{RegisterSet, lanes_of};
use crate::isa::{Bank, Class, Instruction, Registers};
use crate::protocol::*;

/// A matrix instruction names dozens of registers.
const MAX_WORDS: usize = 4;
/// Operations whose operands are not all of the type in the mnemonic.
const MIXED: [&str; 9] = ["pk", "ldexp", "class", "frexp", "mix", "dot", "dual", "preop", "off"];

#[derive(Debug, PartialEq)]
pub struct OperandValue {
    pub registers: Registers,
    pub text: String,
    pub stale: bool,
}

/// The registers that are read, then those that are only written.
pub fn operand_values(set: &RegisterSet, text: &str, lane: Lane) -> Vec<Fact<OperandValue>> {
    let Some(instruction) = Instruction::parse(text).filter(|_| set.is_wave) else { return Vec::new() };
    let sources = instruction.reads().into_iter().map(|registers| (registers, false));
    let results = instruction.writes().into_iter().map(|registers| (registers, true));
    (sources.chain(results).unique_by(|(registers, _)| *registers))
        .map(|(registers, is_result)| value(set, registers, element(&instruction, registers, is_result), lane))
        .collect()
}

fn element(instruction: &Instruction, registers: Registers, is_result: bool) -> ElementType {
    let words = || instruction.mnemonic.split('_');
    let types = words()
        .filter_map(|word| word.parse::<ElementType>().ok().filter(|_| word.ends_with(['2', '4'])))
        .collect_vec();
    let is_plain = matches!(instruction.class, Class::Vector | Class::Scalar)
        && !words().any(|word| MIXED.iter().any(|mixed| word.starts_with(mixed)) || word.ends_with("16"))
        // A vector instruction's scalar result is a mask.
        && !(is_result && instruction.class == Class::Vector && !registers.bank.is_vector());
    let named = match types[..] {
        [only] if !instruction.mnemonic.contains("cvt") || is_result => Some(only),
        [result, source] if instruction.mnemonic.contains("cvt") => Some(if is_result { result } else { source }),
        _ => None,
    };
    let bytes = if registers.count == 2 { 8 } else { 4 };
    // A 64-bit integer is nearly always an address.
    let fits = |element: &ElementType| is_plain && element.bytes == bytes && (bytes == 4 || element.is_float());
    named.filter(fits).unwrap_or(ElementType::new(NumberFormat::Hex, bytes))
}

fn value(set: &RegisterSet, registers: Registers, element: ElementType, lane: Lane) -> Fact<OperandValue> {
    let mut stale = false;
    let mut read = |name: String| {
        let reading = set.read_named(&name)?;
        stale |= reading.stale;
        let index = if registers.bank.is_vector() { lane.into() } else { 0 };
        lanes_of(&reading.now).get(index).copied().ok_or_else(|| Unavailable::because(format!("{name} is unavailable")))
    };
    let text = match registers.bank {
        Bank::Scc => u8::from(set.scc()?).to_string(),
        // GDB has these as whole registers, which in a wave of 32 lanes are as wide as their lower half.
        bank if bank.is_halved() => {
            let whole = read(Registers::new(registers.bank, 0, 2).to_string())?;
            if registers.first == 1 && matches!(registers.bank, Bank::Vcc | Bank::Exec) && set.exec()?.wave_size == 32 {
                return Err(Unavailable::because(format!("{registers} is unavailable")));
            }
            ElementType::new(NumberFormat::Hex, 4 * u64::from(registers.count))
                .value(whole >> (32 * registers.first))
                .to_string()
        }
        _ => {
            let words = registers.iter().take(MAX_WORDS).map(|register| read(register.to_string())).collect_vec();
            match words.into_iter().collect::<Fact<Vec<_>>>()?[..] {
                [low, high] => element.value(low & 0xffff_ffff | high << 32).to_string(),
                ref words => {
                    let more = (usize::from(registers.count) > MAX_WORDS).then(|| "…".to_owned());
                    words.iter().map(|word| element.value(*word).to_string()).chain(more).join(" ")
                }
            }
        }
    };
    Ok(OperandValue { registers, text, stale })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_type_from_the_mnemonic_only_where_it_is_the_operands() {
        for (text, expected) in [
            ("v_fma_f32 v0, v1, s2, v3", "f32 f32 f32 f32"),
            ("v_cvt_f64_i32_e32 v[0:1], v2", "f64 i32"),
            ("v_cmp_lt_i32_e64 s0, v1, v2", "x32 i32 i32"),
            ("v_ldexp_f32 v0, v1, v2", "x32 x32 x32"),
            ("v_cvt_f32_f16_e32 v0, v1", "x32 x32"),
            ("v_cvt_f32_ubyte0_e32 v0, v1", "f32 x32"),
            ("global_atomic_add_f32 v[0:1], v2, off", "x64 x32"),
        ] {
            let instruction = Instruction::parse(text).unwrap();
            let registers = instruction.operands.iter().filter_map(|operand| operand.registers());
            let types =
                registers.map(|registers| element(&instruction, registers, instruction.writes().contains(&registers)));
            assert_eq!({ types }.join(" "), expected, "{text}");
        }
    }
}
