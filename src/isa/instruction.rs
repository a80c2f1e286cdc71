//! One AMDGPU instruction, split into its mnemonic, typed operands and modifiers.

use std::fmt;

use super::class::{Class, amdgpu_class};
use super::register::Registers;
use super::text::{integer, split_mnemonic, without_comment};

/// A parsed AMDGPU instruction, which borrows from its text.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction<'a> {
    /// Without an encoding suffix such as `_e32` or `_dpp`.
    pub mnemonic: &'a str,
    pub class: Class,
    pub operands: Vec<Operand<'a>>,
    /// What follows the operands: `offset:16`, `glc`, `vmcnt(0)`.
    pub modifiers: Vec<&'a str>,
    /// The second half of a dual-issue pair, `v_dual_… :: v_dual_…`.
    pub dual: Option<Box<Instruction<'a>>>,
}

/// One operand. It displays as it was written, but for the radix of a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand<'a> {
    Registers(Registers),
    /// Registers read through a sign or size modifier, with the text: `-v1`, `|v2|`, `sext(v3)`.
    Modified(Registers, &'a str),
    Integer(i64),
    /// An address part that the instruction does not use.
    Off,
    /// Reads as zero and discards what is written.
    Null,
    /// A floating-point constant, `src_shared_base`, `hwreg(…)` and the like.
    Other(&'a str),
}

impl<'a> Instruction<'a> {
    /// `None` for host instructions and other text.
    pub fn parse(text: &'a str) -> Option<Self> {
        let code = without_comment(text);
        match code.split_once("::") {
            Some((first, second)) => {
                Some(Self { dual: Some(Box::new(Self::parse_single(second)?)), ..Self::parse_single(first)? })
            }
            None => Self::parse_single(code),
        }
    }

    /// The registers of the operand at this position.
    pub fn registers(&self, position: usize) -> Option<Registers> {
        self.operands.get(position)?.registers()
    }

    /// The last operand, if it is a number.
    pub fn last_integer(&self) -> Option<i64> {
        match self.operands.last()? {
            Operand::Integer(number) => Some(*number),
            _ => None,
        }
    }

    /// Whether a modifier such as `glc` is present.
    pub fn has(&self, flag: &str) -> bool {
        self.modifiers.contains(&flag)
    }

    /// The number in a modifier such as `offset:-16` or `vmcnt(2)`.
    pub fn value(&self, name: &str) -> Option<i64> {
        self.modifiers.iter().find_map(|modifier| {
            let value = modifier.strip_prefix(name)?.strip_prefix([':', '('])?;
            integer(value.trim_end_matches(')'))
        })
    }

    fn parse_single(code: &'a str) -> Option<Self> {
        let (mnemonic, rest) = split_mnemonic(code);
        let class = amdgpu_class(mnemonic)?;
        let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
        for (word, starts_field) in words(rest) {
            match Operand::parse(word) {
                // `s_waitcnt vmcnt(0)` has modifiers alone.
                Operand::Other(_) if class == Class::Wait => modifiers.push(word),
                operand if starts_field && !is_modifier(operand) => operands.push(operand),
                _ => modifiers.push(word),
            }
        }
        let mnemonic =
            ["_dpp", "_sdwa", "_e32", "_e64"].iter().fold(mnemonic, |name, end| name.strip_suffix(end).unwrap_or(name));
        Some(Self { mnemonic, class, operands, modifiers, dual: None })
    }
}

impl<'a> Operand<'a> {
    /// The registers that the operand names, modified or not.
    pub fn registers(self) -> Option<Registers> {
        match self {
            Self::Registers(registers) | Self::Modified(registers, _) => Some(registers),
            _ => None,
        }
    }

    fn parse(word: &'a str) -> Self {
        if let Some(registers) = Registers::parse(word) {
            return Self::Registers(registers);
        }
        if let Some(value) = integer(word) {
            return Self::Integer(value);
        }
        let innermost = word.rsplit('(').next().unwrap_or(word);
        match (word, Registers::parse(innermost.trim_matches(['-', '|', ')']))) {
            (_, Some(registers)) => Self::Modified(registers, word),
            ("off", _) => Self::Off,
            ("null", _) => Self::Null,
            _ => Self::Other(word),
        }
    }
}

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registers(registers) => registers.fmt(f),
            Self::Modified(_, text) | Self::Other(text) => f.write_str(text),
            Self::Integer(value @ ..=0xfff) => value.fmt(f),
            Self::Integer(value) => write!(f, "{value:#x}"),
            Self::Off => f.write_str("off"),
            Self::Null => f.write_str("null"),
        }
    }
}

/// An instruction without operands can have `name:value` where the first would be.
fn is_modifier(operand: Operand) -> bool {
    matches!(operand, Operand::Other(word) if word.contains(':') && !word.starts_with('['))
}

/// Splits at commas and spaces outside brackets, and tells which words come first or after a comma.
fn words(mut rest: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut first = true;
    std::iter::from_fn(move || {
        let is_separator = |byte: u8| byte == b',' || byte.is_ascii_whitespace();
        let (gap, text) = rest.split_at(rest.bytes().position(|byte| !is_separator(byte))?);
        let mut depth = 0_usize;
        let end = text.bytes().position(|byte| {
            match byte {
                b'(' | b'[' => depth += 1,
                b')' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && is_separator(byte)
        });
        let word;
        (word, rest) = text.split_at(end.unwrap_or(text.len()));
        Some((word, std::mem::take(&mut first) || gap.contains(',')))
    })
}
