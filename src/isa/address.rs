//! The arithmetic that turns register values into the address that a lane touches.

use std::fmt;

use itertools::Itertools;

use super::instruction::Operand;
use super::register::{Register, Registers};

/// The generic address of the start of a lane's stack.
pub(super) const PRIVATE_APERTURE: u64 = 2 << 48;

/// The register values of one wave. `None` is a value that is not known.
pub trait RegisterFile {
    /// A register that the lanes share: `s4`, `ttmp6`, `m0`, `vcc_lo`.
    fn scalar(&self, register: Register) -> Option<u32>;
    /// One lane of a vector or accumulation register.
    fn vector(&self, register: Register, lane: usize) -> Option<u32>;
}

/// Some registers of a wave. A vector register has a value for each lane. A scalar has one, which for a half of
/// `exec` or `vcc` is that of the whole register.
#[derive(Clone, Debug, Default, Hash)]
pub struct RegisterValues(Vec<(Register, Vec<u64>)>);

impl RegisterValues {
    pub fn exec(&self) -> Option<u64> {
        self.of(Registers::EXEC.iter().next()?)?.first().copied()
    }

    fn of(&self, register: Register) -> Option<&[u64]> {
        self.0.iter().find(|(known, _)| *known == register).map(|(_, values)| &values[..])
    }
}

impl FromIterator<(Register, Vec<u64>)> for RegisterValues {
    fn from_iter<I: IntoIterator<Item = (Register, Vec<u64>)>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl RegisterFile for RegisterValues {
    fn scalar(&self, register: Register) -> Option<u32> {
        Some(register.bits_in(*self.of(register)?.first()?))
    }

    fn vector(&self, register: Register, lane: usize) -> Option<u32> {
        match register.bank.is_vector() {
            true => self.of(register)?.get(lane).map(|&value| value as u32),
            false => self.scalar(register),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum AddressingMode {
    Sum(Sum),
    Buffer(Buffer),
    ScalarBuffer { descriptor: Registers, offset: Sum },
}

/// Scaled, unsigned registers plus a signed constant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Sum {
    pub terms: Vec<(Registers, u32)>,
    pub constant: i64,
    pub lane_stride: u64,
    pub mask: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Buffer {
    pub descriptor: Registers,
    pub index: Option<Register>,
    pub offset: Sum,
    /// The scalar offset, which is not swizzled. Architectures differ on whether it is range
    /// checked, so an access counts as dropped only if it is out of range without it.
    pub unchecked: Sum,
    /// Whether the mnemonic is spelt as from gfx11 on, which changed the descriptor's swizzle bits.
    pub from_gfx11: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AccessTarget {
    At(u64),
    Dropped,
}

impl AddressingMode {
    pub fn registers(&self) -> Vec<Registers> {
        match self {
            Self::Sum(sum) => sum.registers().collect(),
            Self::Buffer(buffer) => std::iter::once(buffer.descriptor)
                .chain(buffer.index.map(Registers::from))
                .chain(buffer.offset.registers())
                .chain(buffer.unchecked.registers())
                .collect(),
            Self::ScalarBuffer { descriptor, offset } => {
                std::iter::once(*descriptor).chain(offset.registers()).collect()
            }
        }
    }

    pub fn target(&self, lane: usize, file: &impl RegisterFile) -> Option<AccessTarget> {
        match self {
            Self::Sum(sum) => sum.value(lane, file).map(AccessTarget::At),
            Self::Buffer(buffer) => buffer.target(lane, file),
            Self::ScalarBuffer { descriptor, offset } => {
                let descriptor = Descriptor::read(*descriptor, file)?;
                let offset = offset.value(lane, file)?;
                Some(if offset < descriptor.records * descriptor.stride.max(1) {
                    AccessTarget::At(descriptor.base + offset)
                } else {
                    AccessTarget::Dropped
                })
            }
        }
    }
}

impl Sum {
    /// A sum that wraps at `bits`, which is 32 or 64.
    pub fn new(constant: i64, bits: u32) -> Self {
        Self { terms: Vec::new(), constant, lane_stride: 0, mask: u64::MAX >> (64 - bits) }
    }

    /// `None` if the operand cannot be part of an address.
    pub fn add(&mut self, operand: Operand, scale: u32) -> Option<()> {
        match operand {
            Operand::Registers(registers) => self.terms.push((registers, scale)),
            Operand::Integer(value) => self.constant = self.constant.wrapping_add(value),
            Operand::Off | Operand::Null => {}
            Operand::Modified(..) | Operand::Other(_) => return None,
        }
        Some(())
    }

    fn registers(&self) -> impl Iterator<Item = Registers> {
        self.terms.iter().map(|&(registers, _)| registers)
    }

    fn value(&self, lane: usize, file: &impl RegisterFile) -> Option<u64> {
        let mut total = self.lane_stride.wrapping_mul(lane as u64).wrapping_add_signed(self.constant);
        for &(registers, scale) in &self.terms {
            total = total.wrapping_add(read(registers, lane, file)?.wrapping_mul(scale.into()));
        }
        Some(total & self.mask)
    }

    fn is_zero(&self) -> bool {
        self.terms.is_empty() && self.constant == 0
    }
}

impl Buffer {
    fn target(&self, lane: usize, file: &impl RegisterFile) -> Option<AccessTarget> {
        let descriptor = Descriptor::read(self.descriptor, file)?;
        let offset = self.offset.value(lane, file)?;
        if descriptor.is_stack() && self.index.is_none() {
            // Its scalar offset counts the bytes of all lanes.
            let frame = self.unchecked.value(lane, file)? / descriptor.index_stride;
            return Some(AccessTarget::At(PRIVATE_APERTURE | (frame + offset) & 0xffff_ffff));
        }
        let mut index = self.index.map_or(Some(0), |register| file.vector(register, lane))?;
        if descriptor.adds_lane {
            index = index.wrapping_add(lane as u32);
        }
        let index = u64::from(index);
        let element = match (descriptor.swizzle, self.from_gfx11) {
            (3, true) => Some(16),
            (1, true) | (2 | 3, false) => Some(4),
            _ => None,
        };
        let Descriptor { stride, records, index_stride, .. } = descriptor;
        let position = match element {
            None => index * stride + offset,
            Some(element) => {
                let row = index / index_stride * stride + offset / element * element;
                row * index_stride + index % index_stride * element + offset % element
            }
        };
        let is_structured = stride > 0 && (self.index.is_some() || descriptor.adds_lane);
        let out_of_range = match descriptor.range_check {
            // gfx9 has no such field, and picks the rule by the stride.
            0 if is_structured => index >= records || (element.is_some() && offset >= stride),
            1 => index >= records,
            2 => records == 0,
            _ if is_structured && element.is_some() => index >= records,
            0 if stride > 0 => records == 0,
            _ => offset >= records,
        };
        Some(if out_of_range {
            AccessTarget::Dropped
        } else {
            AccessTarget::At(descriptor.base + self.unchecked.value(lane, file)? + position)
        })
    }
}

/// The fields of a 128-bit buffer resource that decide an address.
struct Descriptor {
    base: u64,
    stride: u64,
    swizzle: u64,
    records: u64,
    index_stride: u64,
    adds_lane: bool,
    range_check: u64,
}

impl Descriptor {
    /// The runtime describes scratch memory so, with the words of a wave's lanes side by side.
    fn is_stack(&self) -> bool {
        self.swizzle != 0 && self.adds_lane && self.stride == 0
    }

    fn read(registers: Registers, file: &impl RegisterFile) -> Option<Self> {
        let mut words = 0_u128;
        for (register, shift) in registers.iter().zip([0, 32, 64, 96]) {
            words |= u128::from(file.scalar(register)?) << shift;
        }
        let field = |first: u32, bits: u32| (words >> first) as u64 & ((1 << bits) - 1);
        Some(Self {
            base: field(0, 48),
            stride: field(48, 14),
            swizzle: field(62, 2),
            records: field(64, 32),
            index_stride: 8 << field(117, 2),
            adds_lane: field(119, 1) == 1,
            range_check: field(124, 2),
        })
    }
}

fn read(registers: Registers, lane: usize, file: &impl RegisterFile) -> Option<u64> {
    registers
        .value(|register| if register.bank.is_vector() { file.vector(register, lane) } else { file.scalar(register) })
}

impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.terms.iter().map(|&(registers, scale)| match scale {
            1 => registers.to_string(),
            _ => format!("{scale} × {registers}"),
        });
        let lanes = (self.lane_stride > 0).then(|| format!("{} × lane", self.lane_stride));
        let variable = terms.chain(lanes).join(" + ");
        match self.constant {
            constant if variable.is_empty() => write!(f, "{constant}"),
            0 => f.write_str(&variable),
            constant @ 1.. => write!(f, "{variable} + {constant}"),
            constant => write!(f, "{variable} - {}", constant.unsigned_abs()),
        }
    }
}

impl fmt::Display for AddressingMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sum(sum) => write!(f, "{sum}"),
            Self::ScalarBuffer { descriptor, offset } => {
                write!(f, "offset {offset} of buffer {descriptor}")
            }
            Self::Buffer(buffer) => {
                if let Some(index) = buffer.index {
                    write!(f, "record {index}, ")?;
                }
                let (scalar, offset) = (&buffer.unchecked, &buffer.offset);
                match (scalar.is_zero(), offset.is_zero()) {
                    (true, _) => write!(f, "offset {offset}")?,
                    (false, true) => write!(f, "offset {scalar}")?,
                    (false, false) => write!(f, "offset {scalar} + {offset}")?,
                }
                write!(f, " of buffer {}", buffer.descriptor)
            }
        }
    }
}
