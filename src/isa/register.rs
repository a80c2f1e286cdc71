//! AMDGPU registers, as operands name them.

use std::fmt;

/// A family of 32-bit registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bank {
    /// `v0`…
    Vector,
    /// `a0`…
    Accumulator,
    /// `s0`…
    Scalar,
    /// `ttmp0`…
    TrapTemporary,
    /// Index 0 is `vcc_lo` and 1 is `vcc_hi`; the next three banks have such halves too.
    Vcc,
    Exec,
    FlatScratch,
    XnackMask,
    M0,
    /// The scalar condition bit.
    Scc,
}

/// One 32-bit register. It displays as the assembler spells it: `v4`, `vcc_lo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register {
    pub bank: Bank,
    pub index: u16,
}

/// Consecutive registers, least significant first: `v4`, `s[0:3]`, `vcc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Registers {
    pub bank: Bank,
    pub first: u16,
    pub count: u16,
}

const NUMBERED: [Bank; 4] = [Bank::Vector, Bank::Scalar, Bank::Accumulator, Bank::TrapTemporary];
const HALVED: [Bank; 4] = [Bank::Vcc, Bank::Exec, Bank::FlatScratch, Bank::XnackMask];
/// No architecture has more registers in a bank.
const BANK_SIZE: u16 = 1024;

impl Bank {
    /// Whether each lane has its own value.
    pub fn is_vector(self) -> bool {
        matches!(self, Self::Vector | Self::Accumulator)
    }

    /// Whether its two registers are the halves of one, such as `vcc`.
    pub fn is_halved(self) -> bool {
        HALVED.contains(&self)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Vector => "v",
            Self::Accumulator => "a",
            Self::Scalar => "s",
            Self::TrapTemporary => "ttmp",
            Self::Vcc => "vcc",
            Self::Exec => "exec",
            Self::FlatScratch => "flat_scratch",
            Self::XnackMask => "xnack_mask",
            Self::M0 => "m0",
            Self::Scc => "scc",
        }
    }
}

impl Register {
    /// The name under which a debugger has it. The halves of `vcc` and its like have none of their own.
    pub fn whole_name(self) -> String {
        if self.bank.is_halved() { self.bank.name().into() } else { self.to_string() }
    }

    /// Its bits, from the value that goes by [`Self::whole_name`].
    pub fn bits_in(self, whole: u64) -> u32 {
        let is_upper_half = self.bank.is_halved() && self.index > 0;
        (if is_upper_half { whole >> 32 } else { whole }) as u32
    }
}

impl Registers {
    pub const VCC: Self = Self::new(Bank::Vcc, 0, 2);
    pub const EXEC: Self = Self::new(Bank::Exec, 0, 2);
    pub const M0: Self = Self::new(Bank::M0, 0, 1);
    pub const SCC: Self = Self::new(Bank::Scc, 0, 1);

    pub const fn new(bank: Bank, first: u16, count: u16) -> Self {
        Self { bank, first, count }
    }

    /// Reads an operand such as `v[2:3]` or `exec_lo`. A 16-bit half (`v1.l`) is its register.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_numbered(text).or_else(|| Self::parse_named(text))
    }

    /// Each register in turn.
    pub fn iter(self) -> impl Iterator<Item = Register> {
        let bank = self.bank;
        (self.first..self.end()).map(move |index| Register { bank, index })
    }

    /// The value of the first two registers, or of the only one.
    pub fn value(self, read: impl Fn(Register) -> Option<u32>) -> Option<u64> {
        self.iter().zip([0, 32]).map(|(register, shift)| Some(u64::from(read(register)?) << shift)).sum()
    }

    /// Whether the two share a register.
    pub fn overlaps(self, other: Self) -> bool {
        self.bank == other.bank && self.first < other.end() && other.first < self.end()
    }

    fn end(self) -> u16 {
        self.first.saturating_add(self.count)
    }

    fn parse_numbered(text: &str) -> Option<Self> {
        let (bank, rest) = NUMBERED.iter().find_map(|&bank| Some((bank, text.strip_prefix(bank.name())?)))?;
        let (first, last): (u16, u16) = match rest.strip_prefix('[') {
            Some(range) => {
                let (first, last) = range.strip_suffix(']')?.split_once(':')?;
                (first.parse().ok()?, last.parse().ok()?)
            }
            None => {
                let index = rest.trim_end_matches(['.', 'l', 'h']).parse().ok()?;
                (index, index)
            }
        };
        (first <= last && last < BANK_SIZE).then(|| Self::new(bank, first, last - first + 1))
    }

    fn parse_named(text: &str) -> Option<Self> {
        match text {
            "m0" => Some(Self::M0),
            "scc" | "src_scc" => Some(Self::SCC),
            _ => HALVED.iter().find_map(|&bank| match text.strip_prefix(bank.name())? {
                "" => Some(Self::new(bank, 0, 2)),
                "_lo" => Some(Self::new(bank, 0, 1)),
                "_hi" => Some(Self::new(bank, 1, 1)),
                _ => None,
            }),
        }
    }
}

impl From<Register> for Registers {
    fn from(register: Register) -> Self {
        Self::new(register.bank, register.index, 1)
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Registers::from(*self).fmt(f)
    }
}

impl fmt::Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, first) = (self.bank.name(), self.first);
        let (numbered, halved) = (NUMBERED.contains(&self.bank), self.bank.is_halved());
        match self.count {
            1 if numbered => write!(f, "{name}{first}"),
            _ if numbered => write!(f, "{name}[{first}:{}]", self.end().saturating_sub(1)),
            1 if halved => write!(f, "{name}_{}", if first == 0 { "lo" } else { "hi" }),
            _ => f.write_str(name),
        }
    }
}
