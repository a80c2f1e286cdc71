//! Decodes what a memory instruction does: its kind, space, width and addressing mode.

use super::address::{AccessTarget, AddressingMode, Buffer, PRIVATE_APERTURE, RegisterFile, Sum};
use super::class::touches_memory;
use super::instruction::{Instruction, Operand};
use super::register::{Register, Registers};
use super::text::starts_with_any;

/// The memory access of one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub kind: AccessKind,
    pub space: Space,
    /// Bytes at each address. For a `_format_` buffer access, their size once converted.
    pub bytes: u32,
    /// False for scalar memory, which makes one access for the wave, whatever `exec` holds.
    pub per_lane: bool,
    /// The registers that receive the result.
    pub destination: Option<Registers>,
    pub(super) mode: AddressingMode,
    /// How far a two-offset LDS instruction's second address lies from its first.
    pub(super) second: Option<i64>,
}

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
}

/// What an address refers to, under ROCgdb's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The process's memory: global, buffer and scalar instructions.
    Global,
    /// Flat instructions, whose address picks one of the other spaces: see [`Space::resolve`].
    Generic,
    /// An offset in the lane's scratch memory (`private_lane#`).
    Private,
    /// An offset in the workgroup's LDS (`local#`).
    Local,
}

impl Access {
    /// `None` if the instruction touches no memory, or does so in a way that is not decoded:
    /// images, GDS, block transfers and LDS counters.
    pub fn decode(text: &str) -> Option<Self> {
        let instruction = Instruction::parse(text).filter(|_| touches_memory(text))?;
        let (family, operation) = instruction.mnemonic.split_once('_')?;
        let bytes = width(operation)?;
        let (space, mode, second) = match family {
            "global" => (Space::Global, vector_mode(&instruction, bytes, 64)?, None),
            "flat" => (Space::Generic, vector_mode(&instruction, bytes, 64)?, None),
            "scratch" => (Space::Private, vector_mode(&instruction, bytes, 32)?, None),
            "buffer" | "tbuffer" => (Space::Global, buffer_mode(&instruction)?, None),
            "s" => (Space::Global, scalar_mode(&instruction, bytes)?, None),
            "ds" => {
                let (mode, second) = lds_mode(&instruction, bytes)?;
                (Space::Local, mode, second)
            }
            _ => return None,
        };
        Some(Self {
            kind: kind(operation),
            space,
            bytes,
            per_lane: family != "s",
            destination: instruction.registers(0).filter(|_| instruction.destination_count() > 0),
            mode,
            second,
        })
    }

    /// The registers that [`Self::address`] reads.
    pub fn address_registers(&self) -> Vec<Registers> {
        self.mode.registers()
    }

    /// A global or generic address as registers, each with its factor, and a constant, if it is such a sum.
    pub fn global_sum(&self) -> Option<(Vec<(Register, u64)>, i64)> {
        let AddressingMode::Sum(sum) = &self.mode else { return None };
        let words =
            |&(registers, scale): &(Registers, u32)| registers.iter().zip([u64::from(scale), u64::from(scale) << 32]);
        let is_global = matches!(self.space, Space::Global | Space::Generic) && sum.lane_stride == 0;
        is_global.then(|| (sum.terms.iter().flat_map(words).collect(), sum.constant))
    }

    /// Whether the result lands in the address registers, so that the address is lost once the
    /// instruction has run.
    pub fn overwrites_address(&self) -> bool {
        let registers = self.address_registers();
        self.destination.is_some_and(|to| registers.iter().any(|from| from.overlaps(to)))
    }

    /// The first byte that `lane` touches, if it is active, for [`Self::resolve`]. `None` when a
    /// register is unknown or the access [is dropped](Self::is_dropped).
    pub fn address(&self, lane: usize, registers: &impl RegisterFile) -> Option<u64> {
        match self.mode.target(lane, registers)? {
            AccessTarget::At(address) => Some(address),
            AccessTarget::Dropped => None,
        }
    }

    /// The space that one of this access's addresses lies in, and its address there. Before gfx940, and on gfx10,
    /// a buffer can be the stack.
    pub fn resolve(&self, address: u64) -> (Space, u64) {
        match self.mode {
            AddressingMode::Buffer(_) => Space::Generic.resolve(address),
            _ => self.space.resolve(address),
        }
    }

    /// The other address of a two-offset LDS instruction such as `ds_read2_b32`.
    pub fn second_address(&self, lane: usize, registers: &impl RegisterFile) -> Option<u64> {
        Some(self.address(lane, registers)?.wrapping_add_signed(self.second?) & 0xffff_ffff)
    }

    /// Whether a buffer's range check discards this lane's access, which then cannot fault.
    pub fn is_dropped(&self, lane: usize, registers: &impl RegisterFile) -> bool {
        self.mode.target(lane, registers) == Some(AccessTarget::Dropped)
    }
}

impl Space {
    /// The high halves of generic addresses in LDS and on the stack.
    pub const LOCAL_APERTURE: u64 = 0x1_0000;
    pub const PRIVATE_APERTURE: u64 = PRIVATE_APERTURE >> 32;

    /// Turns a generic address into the space and address that it stands for, by the apertures
    /// that Linux's compute driver sets from gfx9 on. Other spaces pass through.
    pub fn resolve(self, address: u64) -> (Self, u64) {
        match (self, address >> 32) {
            (Self::Generic, Self::LOCAL_APERTURE) => (Self::Local, address & 0xffff_ffff),
            (Self::Generic, Self::PRIVATE_APERTURE) => (Self::Private, address & 0xffff_ffff),
            (Self::Generic, _) => (Self::Global, address),
            _ => (self, address),
        }
    }
}

fn kind(operation: &str) -> AccessKind {
    let has = |word| operation.contains(word);
    if has("load") || has("read") {
        AccessKind::Read
    } else if (has("store") || has("write")) && !has("xchg") && !has("cmpstore") {
        AccessKind::Write
    } else {
        AccessKind::Atomic
    }
}

fn width(operation: &str) -> Option<u32> {
    let has = |word| operation.split('_').any(|part| part == word);
    let component = if has("d16") { 2 } else { 4 };
    let named = operation.split('_').find_map(|part| match part {
        "byte" | "ubyte" | "sbyte" => Some(1),
        "short" | "ushort" | "sshort" | "bf16" => Some(2),
        "dword" => Some(4),
        "x2" => Some(8),
        "x" | "xy" | "xyz" | "xyzw" => Some(component * part.len() as u32),
        _ => match part.strip_prefix("dwordx") {
            Some(words) => Some(4 * u32::from(words.parse::<u8>().ok()?)),
            None => Some(u32::from(part.strip_prefix(['b', 'i', 'u', 'f'])?.parse::<u16>().ok()?) / 8),
        },
    });
    match named {
        Some(bytes) if has("pk") => Some(2 * bytes),
        // Before gfx11, a 32-bit atomic names no width.
        None if has("atomic") => Some(4),
        _ => named.filter(|&bytes| bytes > 0),
    }
}

fn immediate(instruction: &Instruction) -> i64 {
    instruction.value("offset").unwrap_or(0)
}

/// Global, flat and scratch: `[destination,] vector address, [data,] [scalar base]`.
fn vector_mode(instruction: &Instruction, bytes: u32, bits: u32) -> Option<AddressingMode> {
    let mut sum = Sum::new(immediate(instruction), bits);
    let base = instruction.operands.last()?.registers();
    sum.terms.extend(base.filter(|base| !base.bank.is_vector()).map(|base| (base, 1)));
    if instruction.mnemonic.contains("addtid") {
        sum.lane_stride = 4;
    } else {
        let scale = if instruction.has("scale_offset") { bytes } else { 1 };
        sum.add(*instruction.operands.get(instruction.destination_count())?, scale)?;
    }
    Some(AddressingMode::Sum(sum))
}

/// `[data,] [index and offset,] descriptor, scalar offset`.
fn buffer_mode(instruction: &Instruction) -> Option<AddressingMode> {
    let [leading @ .., descriptor, scalar_offset] = &instruction.operands[..] else {
        return None;
    };
    let mut vector = leading.last().and_then(|operand| operand.registers()).into_iter().flat_map(Registers::iter);
    let mut next_if = |flag| match instruction.has(flag) {
        true => vector.next().map(Some),
        false => Some(None),
    };
    let index = next_if("idxen")?;
    let mut offset = Sum::new(immediate(instruction), 32);
    offset.terms.extend(next_if("offen")?.map(|register| (register.into(), 1)));
    let mut unchecked = Sum::new(0, 32);
    unchecked.add(*scalar_offset, 1)?;
    let names_bits = |part: &str| part.starts_with(['b', 'i', 'u']) && part.ends_with(char::is_numeric);
    Some(AddressingMode::Buffer(Buffer {
        descriptor: descriptor.registers().filter(|registers| registers.count == 4)?,
        index,
        offset,
        unchecked,
        from_gfx11: instruction.operation().split('_').any(names_bits),
    }))
}

/// `data, base or descriptor, offset`.
fn scalar_mode(instruction: &Instruction, bytes: u32) -> Option<AddressingMode> {
    let (base, offset) = (instruction.registers(1)?, *instruction.operands.get(2)?);
    let scale = match offset {
        Operand::Registers(_) if instruction.mnemonic.starts_with("s_scratch_") => 64,
        Operand::Registers(_) if instruction.has("scale_offset") => bytes,
        _ => 1,
    };
    let mut sum = Sum::new(immediate(instruction), 64);
    sum.add(offset, scale)?;
    // Scalar memory ignores the low bits of a misaligned address.
    sum.mask &= !u64::from(bytes.min(4) - 1);
    if instruction.mnemonic.starts_with("s_buffer_") {
        return (base.count == 4).then_some(AddressingMode::ScalarBuffer { descriptor: base, offset: sum });
    }
    sum.terms.insert(0, (base, 1));
    Some(AddressingMode::Sum(sum))
}

/// `[destination,] address, [data…]`, and the distance to a second address.
fn lds_mode(instruction: &Instruction, bytes: u32) -> Option<(AddressingMode, Option<i64>)> {
    let operation = instruction.operation();
    let has = |word| operation.contains(word);
    if instruction.has("gds") || has("src2") || has("bvh") || has("gs_reg") {
        return None;
    }
    let (mut offset, mut second) = (immediate(instruction), None);
    if starts_with_any(operation, &["read2", "write2", "wrxchg2"]) || has("2addr") {
        let unit = i64::from(bytes) * if has("st64") || has("stride64") { 64 } else { 1 };
        let scaled = |name| i64::from(instruction.value(name).unwrap_or(0) as u8) * unit;
        offset = scaled("offset0");
        second = Some(scaled("offset1") - offset);
    }
    let mut sum = Sum::new(offset, 32);
    if has("addtid") {
        sum.terms.push((Registers::M0, 1));
        sum.lane_stride = 4;
        sum.mask = 0xffff;
    } else {
        sum.add(*instruction.operands.get(instruction.destination_count())?, 1)?;
    }
    Some((AddressingMode::Sum(sum), second))
}
