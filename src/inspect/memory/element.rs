//! The types in which raw bits of a register or of memory are shown and typed: `x32`, `i8`, `f16`…

use std::fmt;
use std::str::FromStr;

use anyhow::{Context as _, Result, ensure};
use half::{bf16, f16};
use itertools::Itertools;

use crate::inspect::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementType {
    pub kind: NumberFormat,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumberFormat {
    Hex,
    Signed,
    Unsigned,
    Float,
    /// `bf16`: the upper half of an `f32`.
    BFloat,
}

impl ElementType {
    pub const BYTE: Self = Self::new(NumberFormat::Hex, 1);
    pub const WORD: Self = Self::new(NumberFormat::Hex, 4);
    pub const ADDRESS: Self = Self::new(NumberFormat::Hex, 8);

    /// The usual ones first.
    pub const ALL: [Self; 16] = [
        Self::WORD,
        Self::new(NumberFormat::Signed, 4),
        Self::new(NumberFormat::Unsigned, 4),
        Self::new(NumberFormat::Float, 4),
        Self::new(NumberFormat::Float, 2),
        Self::new(NumberFormat::BFloat, 2),
        Self::ADDRESS,
        Self::new(NumberFormat::Signed, 8),
        Self::new(NumberFormat::Unsigned, 8),
        Self::new(NumberFormat::Float, 8),
        Self::new(NumberFormat::Hex, 2),
        Self::new(NumberFormat::Signed, 2),
        Self::new(NumberFormat::Unsigned, 2),
        Self::BYTE,
        Self::new(NumberFormat::Signed, 1),
        Self::new(NumberFormat::Unsigned, 1),
    ];

    pub const fn new(kind: NumberFormat, bytes: u64) -> Self {
        Self { kind, bytes }
    }

    /// A C type's name, as GDB prints it.
    pub fn of_c_type(name: &str) -> Option<Self> {
        let has = |word| name.split_whitespace().contains(&word);
        let bytes = match name {
            "float" => return Some(Self::new(NumberFormat::Float, 4)),
            "double" => return Some(Self::new(NumberFormat::Float, 8)),
            "_Float16" | "__fp16" | "__half" => return Some(Self::new(NumberFormat::Float, 2)),
            "__bf16" | "__hip_bfloat16" | "hip_bfloat16" => return Some(Self::new(NumberFormat::BFloat, 2)),
            "bool" | "_Bool" => return Some(Self::new(NumberFormat::Unsigned, 1)),
            "char" => return Some(Self::BYTE),
            _ if has("double") || has("__int128") => return None,
            _ if has("char") => 1,
            _ if has("short") => 2,
            _ if has("long") => 8,
            _ if has("int") => 4,
            _ => return None,
        };
        Some(Self::new(if has("unsigned") { NumberFormat::Unsigned } else { NumberFormat::Signed }, bytes))
    }

    /// A type of this size that any program's debugger knows, for a cast.
    pub fn c_type(self) -> String {
        let integer = ["char", "short", "int", "long long"][self.bytes.ilog2() as usize];
        match (self.kind, self.bytes) {
            (NumberFormat::Float, 4) => "float".into(),
            (NumberFormat::Float, 8) => "double".into(),
            (NumberFormat::Signed, _) => format!("signed {integer}"),
            _ => format!("unsigned {integer}"),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, NumberFormat::Float | NumberFormat::BFloat)
    }

    /// The next of `choices` after this one, wrapping around.
    pub fn next_of(self, choices: &[Self]) -> Self {
        choices[choices.iter().position(|choice| *choice == self).map_or(0, |index| (index + 1) % choices.len())]
    }

    /// The value of the lowest bits.
    pub fn value(self, bits: u64) -> Scalar {
        let spare = 64 - 8 * self.bytes;
        match (self.kind, self.bytes) {
            (NumberFormat::Hex, _) => Scalar::hex(bits & self.mask()),
            (NumberFormat::Unsigned, _) => Scalar::Integer((bits & self.mask()).into()),
            (NumberFormat::Signed, _) => Scalar::Integer(((bits << spare).cast_signed() >> spare).into()),
            (NumberFormat::BFloat, _) => Scalar::Single(bf16::from_bits(bits as u16).to_f32()),
            (NumberFormat::Float, 2) => Scalar::Single(f16::from_bits(bits as u16).to_f32()),
            (NumberFormat::Float, 4) => Scalar::Single(f32::from_bits(bits as u32)),
            (NumberFormat::Float, _) => Scalar::Double(f64::from_bits(bits)),
        }
    }

    /// For a table, where hexadecimal has all its digits and no `0x`.
    pub fn cell(self, bits: u64) -> String {
        match self.kind {
            NumberFormat::Hex => format!("{:01$x}", bits & self.mask(), 2 * self.bytes as usize),
            _ => self.value(bits).to_string(),
        }
    }

    /// Room for any value's cell, in a table whose columns must not move.
    pub fn width(self) -> usize {
        match self.kind {
            NumberFormat::Hex | NumberFormat::Unsigned => self.cell(u64::MAX).len(),
            NumberFormat::Signed => self.cell(self.mask() / 2 + 1).len(),
            _ if self.bytes == 8 => 24,
            _ => 15,
        }
    }

    /// The bits of a number that the user typed. `0x…` gives the bits themselves, in any type.
    pub fn parse_value(self, text: &str) -> Result<u64> {
        let text = text.trim().to_ascii_lowercase();
        let too_large = || format!("{text} does not fit {self}");
        if let Some(digits) = text.strip_prefix("0x") {
            let bits = u128::from_str_radix(digits, 16).ok().with_context(|| format!("`{text}` is not a number"))?;
            return u64::try_from(bits).ok().filter(|bits| *bits <= self.mask()).with_context(too_large);
        }
        if !self.is_float() {
            let whole: i128 = text.parse().ok().with_context(|| {
                format!("`{text}` is not a whole number, and the type shown is {self}; hexadecimal begins with 0x")
            })?;
            let half = i128::from(self.mask() / 2);
            let least = if self.kind == NumberFormat::Unsigned { 0 } else { -half - 1 };
            let most = if self.kind == NumberFormat::Signed { half } else { self.mask().into() };
            ensure!((least..=most).contains(&whole), too_large());
            return Ok(whole as u64 & self.mask());
        }
        let digits = if text.ends_with("inf") { &text } else { text.strip_suffix('f').unwrap_or(&text) };
        let number: f64 = digits.parse().ok().with_context(|| format!("`{text}` is not a number"))?;
        let bits = match (self.kind, self.bytes) {
            (NumberFormat::BFloat, _) => bf16::from_f64(number).to_bits().into(),
            (_, 2) => f16::from_f64(number).to_bits().into(),
            (_, 4) => digits.parse::<f32>()?.to_bits().into(),
            _ => number.to_bits(),
        };
        ensure!(self.value(bits).magnitude().is_some() || digits.contains('n'), too_large());
        Ok(bits)
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes)
    }
}

/// Little-endian, as AMD's GPUs and their hosts are.
pub fn bits_of(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
}

impl Default for ElementType {
    fn default() -> Self {
        Self::WORD
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let letters = match self.kind {
            NumberFormat::Hex => "x",
            NumberFormat::Signed => "i",
            NumberFormat::Unsigned => "u",
            NumberFormat::Float => "f",
            NumberFormat::BFloat => "bf",
        };
        write!(formatter, "{letters}{}", self.bytes * 8)
    }
}

impl FromStr for ElementType {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_ascii_lowercase();
        (Self::ALL.into_iter().find(|element| element.to_string() == name))
            .or_else(|| Self::of_c_type(&name))
            .with_context(|| format!("`{text}` is no type; there are {}", Self::ALL.iter().join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn element(name: &str) -> ElementType {
        name.parse().unwrap()
    }

    #[test]
    fn shows_bits_in_each_type() {
        for (name, bits, text) in [
            ("x32", 0x2a, "0000002a"),
            ("i32", 0xffff_fffe, "-2"),
            ("U32", 0xffff_fffe, "4294967294"),
            ("i8", 0x180, "-128"),
            ("float", 0x3fc0_0000, "1.5"),
            ("f16", 0xc100, "-2.5"),
            ("bf16", 0x3fc0, "1.5"),
            ("f64", 0x7ff8 << 48, "NaN"),
        ] {
            assert_eq!(element(name).cell(bits), text, "{name}");
        }
    }

    #[test]
    fn refuses_a_number_that_would_be_stored_as_another() {
        for (name, text) in [
            ("i8", "128"),
            ("u32", "-1"),
            ("x16", "0x10000"),
            ("f16", "70000"),
            ("f64", "1e999"),
            ("i32", "1.5"),
            ("x8", ""),
        ] {
            assert!(element(name).parse_value(text).is_err(), "{text} as {name}");
        }
        assert_eq!(element("x32").parse_value("-1").unwrap(), 0xffff_ffff);
        assert_eq!(element("f32").parse_value(" 1.5F").unwrap(), 0x3fc0_0000);
        assert_eq!(element("f32").parse_value("-inf").unwrap(), 0xff80_0000);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]
        #[test]
        fn what_is_shown_can_be_typed_back(element in prop::sample::select(&ElementType::ALL[..]), bits: u64) {
            let value = element.value(bits);
            prop_assert!(element.cell(bits).len() <= element.width());
            prop_assert_eq!(element.value(element.parse_value(&value.to_string()).unwrap()), value);
        }
    }
}
