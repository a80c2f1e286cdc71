//! Floating-point instructions: where each number that one reads or writes lies, and in which format.

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use super::Listing;
use super::address::RegisterFile;
use super::class::Class;
use super::instruction::{Instruction, Operand};
use super::register::{Register, Registers};
use super::text::starts_with_any;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FloatFormat {
    F64,
    F32,
    F16,
    Bf16,
}

/// One result of an instruction. A packed or a dual instruction has two.
#[derive(Clone, Debug, PartialEq)]
pub struct FloatOperation {
    /// The mnemonic's own word, such as `mul` or `sqrt`. A difference is always `sub`, and a quotient `div`.
    pub name: String,
    pub result: FloatPlace,
    /// In the order in which they are written: the dividend first, and an addend last.
    pub inputs: Vec<FloatInput>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatPlace {
    pub registers: Registers,
    /// Of a 16-bit number in its register.
    pub shift: u32,
    pub format: FloatFormat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FloatInput {
    Constant(f64),
    Register {
        place: FloatPlace,
        is_absolute: bool,
        is_negated: bool,
    },
    /// The exponent of `ldexp`, or what is converted.
    Integer(Register),
}

/// Operations that can make a NaN or an infinity out of other values.
const ARITHMETIC: &[&str] = &[
    "add", "sub", "subrev", "mul", "fma", "fmac", "fmaak", "fmamk", "mad", "mac", "madak", "madmk", "div", "rcp",
    "rsq", "sqrt", "exp", "log", "sin", "cos", "fract", "ldexp", "cvt",
];

impl FloatFormat {
    pub fn bytes(self) -> u64 {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }

    pub fn fraction_bits(self) -> u32 {
        match self {
            Self::F64 => 52,
            Self::F32 => 23,
            Self::F16 => 10,
            Self::Bf16 => 7,
        }
    }

    pub fn value(self, bits: u64) -> f64 {
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F64 => "f64",
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
        }
    }

    fn named(word: &str) -> Option<Self> {
        [Self::F64, Self::F32, Self::F16, Self::Bf16].into_iter().find(|format| format.name() == word)
    }
}

impl FloatPlace {
    pub fn bits(&self, lane: usize, file: &impl RegisterFile) -> Option<u64> {
        let word = |register: Register| match register.bank.is_vector() {
            true => file.vector(register, lane),
            false => file.scalar(register),
        };
        Some(self.registers.value(word)? >> self.shift & u64::MAX >> (64 - 8 * self.format.bytes()))
    }

    /// `part` picks a register of a pair or a half of a register, whichever the format's size leaves open.
    fn within(registers: Registers, format: FloatFormat, part: u16) -> Self {
        let one = |index: u16| Registers::new(registers.bank, registers.first + index.min(registers.count - 1), 1);
        match format {
            FloatFormat::F64 => Self { registers, shift: 0, format },
            FloatFormat::F32 => Self { registers: one(part), shift: 0, format },
            _ => Self { registers: one(0), shift: 16 * u32::from(part), format },
        }
    }
}

impl FloatInput {
    pub fn value(&self, lane: usize, file: &impl RegisterFile) -> Option<f64> {
        match *self {
            Self::Constant(value) => Some(value),
            Self::Integer(register) => Some(file.vector(register, lane)?.cast_signed().into()),
            Self::Register { place, is_absolute, is_negated } => {
                let value = place.format.value(place.bits(lane, file)?);
                let value = if is_absolute { value.abs() } else { value };
                Some(if is_negated { -value } else { value })
            }
        }
    }

    pub fn registers(&self) -> Option<Registers> {
        match *self {
            Self::Constant(_) => None,
            Self::Register { place, .. } => Some(place.registers),
            Self::Integer(register) => Some(register.into()),
        }
    }

    pub fn format(&self) -> Option<FloatFormat> {
        if let Self::Register { place, .. } = self { Some(place.format) } else { None }
    }

    /// `None` for a format means an integer.
    fn of(operand: Operand, format: Option<FloatFormat>, part: u16) -> Option<Self> {
        Some(match (operand, format) {
            (Operand::Integer(value), None) => Self::Constant((value as i32).into()),
            // A literal holds the upper half of a 64-bit number.
            (Operand::Integer(bits @ 65..), Some(FloatFormat::F64)) => {
                Self::Constant(f64::from_bits((bits as u64) << 32))
            }
            (Operand::Integer(bits), Some(format)) => Self::Constant(format.value(bits as u64)),
            (Operand::Other(text), _) => Self::Constant(match text.strip_prefix("neg(") {
                Some(inner) => -inner.trim_end_matches(')').parse::<f64>().ok()?,
                None => text.parse().ok()?,
            }),
            (_, None) => Self::Integer(operand.registers()?.iter().next()?),
            (_, Some(format)) => {
                let text = if let Operand::Modified(_, text) = operand { text } else { "" };
                Self::Register {
                    place: FloatPlace::within(operand.registers()?, format, part),
                    is_absolute: text.contains('|') || text.contains("abs("),
                    is_negated: text.starts_with('-') || text.starts_with("neg("),
                }
            }
        })
    }

    fn negated(self) -> Self {
        match self {
            Self::Register { place, is_absolute, is_negated } => {
                Self::Register { place, is_absolute, is_negated: !is_negated }
            }
            Self::Constant(value) => Self::Constant(-value),
            integer => integer,
        }
    }
}

/// The results of a vector instruction that could be a new NaN or infinity. Matrix instructions are not decoded.
pub fn float_operations(text: &str) -> Vec<FloatOperation> {
    let Some(first) = Instruction::parse(text).filter(|instruction| instruction.class == Class::Vector) else {
        return Vec::new();
    };
    // With DPP, the first input is another lane's, which is not followed.
    let halves = [Some(&first), first.dual.as_deref()].into_iter().flatten();
    halves.flat_map(|half| [0, 1].map(|part| decode(half, part))).flatten().collect()
}

/// The addresses of a function's instructions that have such results. The steps inside a division are left out: the
/// last one has the dividend and the divisor, and decides the result.
pub fn float_instructions(listing: &Listing) -> Vec<u64> {
    let (mut partial, mut found) = (Vec::<Register>::new(), Vec::new());
    for &(address, text) in listing {
        let Some(instruction) = Instruction::parse(text) else { continue };
        let reads_partial = instruction.reads().into_iter().flat_map(Registers::iter).any(|it| partial.contains(&it));
        let is_partial = instruction.mnemonic.starts_with("v_div_scale")
            || (reads_partial && instruction.dual.is_none() && !instruction.mnemonic.starts_with("v_div_fixup"));
        let written: Vec<_> = instruction.writes().into_iter().flat_map(Registers::iter).collect();
        partial.retain(|register| !written.contains(register));
        if is_partial {
            partial.extend(written.into_iter().filter(|register| register.bank.is_vector()));
        } else if !float_operations(text).is_empty() {
            found.push(address);
        }
    }
    found
}

/// Result 0 or 1 of an instruction.
fn decode(instruction: &Instruction, part: u16) -> Option<FloatOperation> {
    let words: Vec<_> = instruction.operation().split('_').filter(|word| *word != "dual").collect();
    let name = *words.iter().find(|word| **word != "pk").filter(|name| ARITHMETIC.contains(name))?;
    let has = |prefix: &str| words.iter().any(|word| word.starts_with(prefix));
    let formats: Vec<_> = words.iter().filter_map(|word| FloatFormat::named(word)).collect();
    let (is_packed, is_conversion, is_mixed) = (has("pk"), name == "cvt", has("mix"));
    let format = *formats.first()?;
    let source = match formats[..] {
        _ if !is_conversion => Some(format),
        [to, from] if to.bytes() < from.bytes() => Some(from),
        [FloatFormat::F16] if words.get(1) == Some(&"f16") => None,
        _ => return None,
    };
    if (part == 1 && !is_packed) || (name == "div" && !has("fixup")) {
        return None;
    }
    let select = |list: &str, index: usize| {
        let values =
            instruction.modifiers.iter().find_map(|modifier| modifier.strip_prefix(list)?.strip_prefix(":["))?;
        Some(u16::from(values.split(',').nth(index)?.starts_with('1')))
    };
    let is_upper_word =
        |field: &str| u16::from(instruction.modifiers.iter().any(|it| *it == format!("{field}_sel:WORD_1")));
    let sources = instruction.operands.get(1..)?;
    let input = |(index, &operand): (usize, &Operand)| {
        let half = select("op_sel", index).unwrap_or(0);
        let (format, which) = match part {
            _ if name == "ldexp" && index == 1 => (None, 0),
            _ if is_mixed && select("op_sel_hi", index) == Some(1) => (Some(FloatFormat::F16), half),
            _ if is_mixed => (Some(FloatFormat::F32), 0),
            1 if !is_conversion => (source, select("op_sel_hi", index).unwrap_or(1)),
            _ => (source, half | is_upper_word(&format!("src{index}"))),
        };
        let input = FloatInput::of(operand, format, which)?;
        let is_negated = select(if part == 0 { "neg_lo" } else { "neg_hi" }, index) == Some(1);
        Some(if is_negated { input.negated() } else { input })
    };
    let mut inputs: Vec<_> = sources.iter().enumerate().map(input).collect::<Option<_>>()?;
    let is_upper = has("mixhi") || (!is_packed && !is_mixed && select("op_sel", sources.len()) == Some(1));
    let result =
        FloatPlace::within(instruction.registers(0)?, format, part | u16::from(is_upper) | is_upper_word("dst"));
    let name = match (name, &inputs[..]) {
        ("cvt", &[first, second]) => {
            inputs = vec![if part == 0 { first } else { second }];
            name
        }
        ("div", &[_, divisor, dividend]) => {
            inputs = vec![dividend, divisor];
            name
        }
        ("subrev", _) => {
            inputs.reverse();
            "sub"
        }
        ("add", &[first, second @ FloatInput::Register { is_negated: true, .. }]) => {
            inputs = vec![first, second.negated()];
            "sub"
        }
        ("fmac" | "mac", _) => {
            inputs.push(FloatInput::Register { place: result, is_absolute: false, is_negated: false });
            "fma"
        }
        _ if starts_with_any(name, &["fma", "mad"]) => "fma",
        _ => name,
    };
    Some(FloatOperation { name: name.into(), result, inputs })
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn spelt(text: &str) -> String {
        let place = |place: FloatPlace| {
            format!("{}{}:{}", place.registers, if place.shift > 0 { "h" } else { "" }, place.format.name())
        };
        let input = |input: &FloatInput| match *input {
            FloatInput::Constant(value) => value.to_string(),
            FloatInput::Integer(register) => register.to_string(),
            FloatInput::Register { place: at, is_negated, .. } => {
                format!("{}{}", if is_negated { "-" } else { "" }, place(at))
            }
        };
        let operation = |it: FloatOperation| {
            format!("{} = {} {}", place(it.result), it.name, it.inputs.iter().map(input).join(" "))
        };
        float_operations(text).into_iter().map(operation).join("; ")
    }

    #[test]
    fn finds_each_result_and_its_inputs() {
        for (text, expected) in [
            ("v_subrev_f32_e32 v0, s1, v2", "v0:f32 = sub v2:f32 s1:f32"),
            ("v_add_f64 v[0:1], v[2:3], -v[4:5]", "v[0:1]:f64 = sub v[2:3]:f64 v[4:5]:f64"),
            ("v_div_fixup_f32 v0, v1, v2, 1.0", "v0:f32 = div 1 v2:f32"),
            ("v_fmac_f32_e32 v0, 0x40400000, v2", "v0:f32 = fma 3 v2:f32 v0:f32"),
            ("v_ldexp_f32 v0, v1, v2", "v0:f32 = ldexp v1:f32 v2"),
            ("v_cvt_f16_f32_e32 v0, v1", "v0:f16 = cvt v1:f32"),
            (
                "v_pk_mul_f32 v[0:1], v[2:3], s[4:5] op_sel_hi:[1,0]",
                "v0:f32 = mul v2:f32 s4:f32; v1:f32 = mul v3:f32 s4:f32",
            ),
            (
                "v_pk_add_f16 v0, v1, v2 neg_lo:[0,1] neg_hi:[0,1]",
                "v0:f16 = sub v1:f16 v2:f16; v0h:f16 = sub v1h:f16 v2h:f16",
            ),
            ("v_fma_mixhi_f16 v0, v1, v2, 0 op_sel:[0,1,0] op_sel_hi:[0,1,0]", "v0h:f16 = fma v1:f32 v2h:f16 0"),
            ("v_dual_mov_b32 v0, v1 :: v_dual_mul_f32 v3, -2.0, v4", "v3:f32 = mul -2 v4:f32"),
            ("v_cvt_f32_f16_e32 v0, v1", ""),
            ("v_cvt_i16_f16_e32 v0, v1", ""),
            ("v_add_u32_e32 v0, v1, v2", ""),
            ("v_max_f32_e32 v0, v1, v2", ""),
        ] {
            assert_eq!(spelt(text), expected, "{text}");
        }
    }

    #[test]
    fn a_division_is_one_operation() {
        let texts = [
            "v_div_scale_f32 v3, s[0:1], v2, v2, v1",
            "v_rcp_f32_e32 v4, v3",
            "v_fma_f32 v5, -v3, v4, 1.0",
            "v_mul_f32_e32 v9, v8, v8",
            "v_div_fixup_f32 v3, v5, v2, v1",
            "v_add_f32_e32 v3, v3, v9",
        ];
        assert_eq!(float_instructions(&(0..).zip(texts).collect_vec()), [3, 4, 5]);
    }
}
