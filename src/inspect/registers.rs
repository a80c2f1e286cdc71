//! A thread's registers by bank, read a block at a time.
//!
//! The blocks do not depend on the view, so any scroll position finds what a recording holds.

use itertools::Itertools;

use super::memory::element::{ElementType, bits_of};
use crate::isa::{self, Bank, FaultFlag};
use crate::protocol::*;
use crate::session::Lookup;

/// The most useful special registers come first.
const SPECIAL_ORDER: [&str; 6] = ["exec", "vcc", "pc", "status", "state_priv", "mode"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RegisterGroup {
    /// `exec` and `vcc`.
    Masks,
    /// A host's registers, other than SIMD ones.
    General,
    Vector,
    Accumulation,
    Scalar,
    Special,
}

pub struct RegisterSet<'l, 'a> {
    lookup: &'l Lookup<'a>,
    thread: ThreadId,
    pub is_wave: bool,
    /// In the order of their groups.
    pub registers: Vec<(RegisterGroup, &'a NamedRegister)>,
}

#[derive(Clone, Debug)]
pub struct RegisterReading<'a> {
    pub now: Contents,
    /// At the stop before, if it was read there.
    pub before: Option<Contents>,
    pub decoded: Option<&'a str>,
    pub stale: bool,
}

impl RegisterGroup {
    pub fn name(self) -> &'static str {
        match self {
            Self::Masks => "masks",
            Self::General => "general",
            Self::Vector => "vector",
            Self::Accumulation => "accumulation",
            Self::Scalar => "scalar",
            Self::Special => "special",
        }
    }

    fn of_wave(name: &str) -> Self {
        match isa::Registers::parse(name).map(|registers| registers.bank) {
            Some(Bank::Exec | Bank::Vcc) if !name.contains('_') => Self::Masks,
            Some(Bank::Vector) => Self::Vector,
            Some(Bank::Accumulator) => Self::Accumulation,
            Some(Bank::Scalar | Bank::TrapTemporary) => Self::Scalar,
            _ => Self::Special,
        }
    }

    /// `None` for a name that is only a part of another register.
    fn of_host(name: &str, has: impl Fn(&str) -> bool) -> Option<Self> {
        let (letters, number) = name.split_at(name.find(|letter: char| letter.is_ascii_digit()).unwrap_or(name.len()));
        let is_x86_part = || match name.as_bytes() {
            [b'a'..=b'd', b'l' | b'h' | b'x'] | [b'r', b'0'..=b'9', .., b'l' | b'w' | b'd'] => true,
            _ => ["si", "di", "bp", "sp", "ax", "bx", "cx", "dx"]
                .contains(&name.trim_start_matches('e').trim_end_matches('l')),
        };
        match letters {
            "xmm" | "ymm" | "zmm" => {
                let is_widest =
                    ["zmm", "ymm", "xmm"].into_iter().find(|wide| has(&format!("{wide}0"))) == Some(letters);
                (is_widest && !number.ends_with('h')).then_some(Self::Vector)
            }
            _ if has("rax") && is_x86_part() => None,
            "w" | "b" | "h" | "s" | "d" | "q" if has("x0") && !number.is_empty() => None,
            "v" | "z" if has("x0") => Some(Self::Vector),
            _ => Some(Self::General),
        }
    }

    fn block_size(self) -> usize {
        if matches!(self, Self::Vector | Self::Accumulation) { 8 } else { 32 }
    }
}

impl<'l, 'a> RegisterSet<'l, 'a> {
    pub fn of(lookup: &'l Lookup<'a>, thread: ThreadId) -> Fact<Self> {
        let (names, _) = lookup.latest(RegisterNames { thread })?;
        let has = |name: &str| names.iter().any(|register| *register.name == *name);
        let is_wave = has("exec");
        let group = |name| if is_wave { Some(RegisterGroup::of_wave(name)) } else { RegisterGroup::of_host(name, has) };
        let mut registers = names.iter().filter_map(|register| Some((group(&register.name)?, register))).collect_vec();
        let rank = |name: &str| SPECIAL_ORDER.iter().position(|first| is_wave && *first == name).unwrap_or(usize::MAX);
        registers.sort_by_key(|(group, register)| (*group, rank(&register.name)));
        Ok(Self { lookup, thread, is_wave, registers })
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.registers.iter().position(|(_, register)| *register.name == *name)
    }

    fn read(&self, index: usize) -> Fact<RegisterReading<'a>> {
        let (group, register) = self.registers[index];
        let in_group = index - self.registers.partition_point(|(other, _)| *other < group);
        let in_block = in_group % group.block_size();
        let block = self.registers[index - in_block..].iter().take(group.block_size());
        let query = RegisterValues {
            thread: self.thread,
            numbers: block.take_while(|(other, _)| *other == group).map(|(_, register)| register.number).collect(),
            decoded: matches!(group, RegisterGroup::Special | RegisterGroup::General),
        };
        let (values, stale) = self.lookup.latest(query.clone())?;
        let value = &values[in_block];
        let before = self.lookup.before(query).map(|values| values[in_block].contents.clone());
        let reading = RegisterReading { now: value.contents.clone(), before, decoded: value.decoded.as_deref(), stale };
        if !(self.is_wave && matches!(&reading.now, Contents::Text(text) if text.starts_with('{'))) {
            return Ok(reading);
        }
        let wave_size = self.exec()?.wave_size;
        let query = RegisterLanes { thread: self.thread, name: register.name.to_string(), wave_size };
        let (words, stale) = self.lookup.latest(query.clone())?;
        let before = self.lookup.before(query).cloned().map(Contents::Words);
        Ok(RegisterReading { now: Contents::Words(words.clone()), before, decoded: None, stale })
    }

    pub fn read_named(&self, name: &str) -> Fact<RegisterReading<'a>> {
        self.read(self.index_of(name).ok_or_else(|| Unavailable::because(format!("there is no register {name} here")))?)
    }

    pub fn exec(&self) -> Fact<Exec> {
        Ok(*self.lookup.latest(ExecMask { thread: self.thread })?.0)
    }

    /// The register that holds the upper half of a 64-bit value which begins in this one.
    pub fn upper_half(&self, index: usize) -> Option<&'a str> {
        let low = isa::Registers::parse(&self.registers[index].1.name).filter(|_| self.is_wave)?;
        let high = isa::Registers::new(low.bank, low.first + 1, 1).to_string();
        self.registers.get(index + 1).map(|(_, register)| &*register.name).filter(|name| **name == high)
    }

    /// The scalar condition, which is a flag of `status`, or of `state_priv` from gfx12 on.
    pub fn scc(&self) -> Fact<bool> {
        let reading = self.read_named(if self.index_of("state_priv").is_some() { "state_priv" } else { "status" })?;
        Ok(reading.flags().ok_or(Unavailable::because("this debugger does not name the flags"))?.contains(&"SCC"))
    }

    /// Asks for every register, or for all but the vector registers past the first `most_vectors`.
    pub fn prefetch(&self, most_vectors: usize) {
        let mut vectors = 0;
        for (index, (group, _)) in self.registers.iter().enumerate() {
            let is_vector = matches!(group, RegisterGroup::Vector | RegisterGroup::Accumulation);
            vectors += usize::from(is_vector);
            if !is_vector || vectors <= most_vectors {
                self.read(index).ok();
            }
        }
    }
}

impl<'a> RegisterReading<'a> {
    /// GDB's `[ TRAP_EN SPI_PRIO=0 ]`.
    pub fn flags(&self) -> Option<Vec<&'a str>> {
        Some(self.decoded?.strip_prefix('[')?.strip_suffix(']')?.split_whitespace().collect())
    }
}

/// One value for each lane of a wave's vector register, or a single one for a scalar.
pub fn lanes_of(contents: &Contents) -> Vec<u64> {
    match contents {
        Contents::Number(number) => vec![*number],
        Contents::Words(words) => words.iter().map(|&word| word.into()).collect(),
        Contents::Text(_) => Vec::new(),
    }
}

/// The same for the 64-bit value in two registers.
pub fn pairs_of(low: &Contents, high: &Contents) -> Vec<u64> {
    lanes_of(low).into_iter().zip(lanes_of(high)).map(|(low, high)| low & 0xffff_ffff | high << 32).collect()
}

/// A host's SIMD register, cut into elements.
pub fn elements_of(contents: &Contents, element: ElementType) -> Vec<u64> {
    let bytes = lanes_of(contents).into_iter().flat_map(|word| (word as u32).to_le_bytes()).collect_vec();
    bytes.chunks(element.bytes as usize).map(bits_of).collect()
}

/// What a flag of a wave's special registers means, for those that matter in debugging.
pub fn flag_meaning(flag: &str) -> Option<&'static str> {
    if let Some(fault) = FaultFlag::named(flag) {
        return Some(match fault {
            FaultFlag::PageFault => "an access found no page, or no permission",
            FaultFlag::BadAddress => "an address was outside the valid range",
            FaultFlag::IllegalInstruction => "an instruction was illegal",
        });
    }
    Some(match flag {
        "SCC" => "the scalar condition is true",
        "EXECZ" => "no lane is active",
        "VCCZ" => "vcc is zero",
        "IN_BARRIER" => "the wave waits at a barrier",
        "HALT" | "FATAL_HALT" => "the wave is halted",
        "NO_VGPRS" => "the wave has freed its vector registers",
        "ECC_ERR" => "the memory had an ECC error",
        "IEEE" => "signalling NaNs are handled as IEEE 754 says",
        "DX10_CLAMP" => "clamping turns NaN into zero",
        _ => return None,
    })
}
