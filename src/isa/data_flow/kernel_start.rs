//! The registers with which a wave starts its kernel. See "Initial Kernel Execution State" in LLVM's AMDGPU guide.

use crate::isa::{Bank, Register, Registers};

/// The sizes of the scalar inputs that a kernel can ask for, in the order of their bits and of their registers.
const USER_REGISTERS: [u16; 7] = [4, 2, 2, 2, 2, 2, 1];
const ARGUMENTS_POINTER: usize = 3;

/// The fields of a kernel's descriptor, `KERNEL.kd`, that place its inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KernelDescriptor {
    pub argument_bytes: u32,
    resources: u32,
    properties: u16,
    preload: u16,
}

/// The inputs of one wave.
pub struct KernelStart {
    pub descriptor: KernelDescriptor,
    pub arguments: u64,
    pub workgroup: [u32; 3],
    /// One for each lane that the wave starts with.
    pub work_items: Vec<[u32; 3]>,
    /// Whether `v0` holds all three of a lane's ids.
    pub packs_work_item_ids: bool,
}

impl KernelDescriptor {
    pub const BYTES: u64 = 64;

    pub fn read(bytes: &[u8]) -> Option<Self> {
        let word = |offset: usize| Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?));
        let (argument_bytes, resources, last) = (word(8)?, word(52)?, word(56)?);
        Some(Self { argument_bytes, resources, properties: last as u16, preload: (last >> 16) as u16 })
    }

    fn first_register_of(self, input: usize) -> u16 {
        (0..input).filter(|bit| self.properties >> bit & 1 == 1).map(|bit| USER_REGISTERS[bit]).sum()
    }

    pub(super) fn arguments_pointer(self) -> Option<Registers> {
        let is_asked_for = self.properties >> ARGUMENTS_POINTER & 1 == 1;
        is_asked_for.then(|| Registers::new(Bank::Scalar, self.first_register_of(ARGUMENTS_POINTER), 2))
    }

    /// The registers that start with a word of the arguments, and that word's offset.
    pub(super) fn preloaded(self) -> impl Iterator<Item = (Register, u32)> {
        let registers = Registers::new(Bank::Scalar, self.first_register_of(USER_REGISTERS.len()), self.preload & 0x7f);
        registers.iter().zip((4 * u32::from(self.preload >> 7)..).step_by(4))
    }
}

impl KernelStart {
    pub(super) fn value(&self, register: Register, lane: usize) -> Option<u32> {
        let ([x, y, z], resources) = (self.workgroup, self.descriptor.resources);
        let half = |number: u64, half: u16| number.checked_shr(32 * u32::from(half)).map(|word| word as u32);
        match (register.bank, register.index) {
            (Bank::Exec, index) => {
                half(u64::MAX.checked_shr(64_u32.checked_sub(self.work_items.len() as u32)?)?, index)
            }
            (Bank::Vector, index) => {
                let ids = self.work_items.get(lane)?.iter().take(1 + (resources >> 11 & 3) as usize);
                match self.packs_work_item_ids {
                    true => (index == 0).then(|| ids.zip([0, 10, 20]).map(|(id, shift)| id << shift).sum()),
                    false => ids.copied().nth(index.into()),
                }
            }
            // Only gfx12's code reads these.
            (Bank::TrapTemporary, 9) => Some(x),
            (Bank::TrapTemporary, 7) => Some(y & 0xffff | z << 16),
            (Bank::Scalar, index) => match self.descriptor.arguments_pointer() {
                Some(pointer) if pointer.overlaps(register.into()) => half(self.arguments, index - pointer.first),
                _ => {
                    let mut axes = (0..3).filter(|axis| resources >> (7 + axis) & 1 == 1);
                    Some(self.workgroup[axes.nth(usize::from(index).checked_sub((resources >> 1 & 31) as usize)?)?])
                }
            },
            _ => None,
        }
    }
}
