//! What loads and stores do to the symbolic state. The stack is followed word by word, since unoptimised code keeps
//! every variable there. Other memory is not: a load from it is a new value.

use rustc_hash::FxHashSet;

use super::arithmetic::{PRIVATE_APERTURE, SHARED_APERTURE};
use super::operation::Operation::*;
use super::state::State;
use super::value::{Definition, Pair, Place, Site, UNDEFINED, Value, Values, ZERO};
use crate::isa::address::{AddressingMode, Sum};
use crate::isa::instruction::Instruction;
use crate::isa::{Access, AccessKind, Bank, Register, Space};

/// The third word of the stack's buffer descriptor, which a kernel gets in `s[0:3]` and never changes.
const STACK_DESCRIPTOR: Definition = Definition::Entry(Register { bank: Bank::Scalar, index: 2 });

enum Target {
    Stack(u32),
    /// An element of a local array that starts at or after this offset, perhaps.
    StackFrom(u32),
    Memory(Space, Pair),
    Unknown,
}

pub(super) struct MemoryStep<'a> {
    pub values: &'a mut Values,
    pub state: &'a mut State,
    pub site: Site,
    pub wave_size: u32,
}

impl MemoryStep<'_> {
    /// Applies a store, and gives the words that a load brings, if they can be expressed.
    pub fn run(&mut self, instruction: &Instruction, access: &Access) -> Vec<(Register, Value)> {
        let is_plain = !["d16", "format", "addtid", "_tr"].iter().any(|part| instruction.mnemonic.contains(part));
        let target = self.target(access);
        match (access.kind, target) {
            (AccessKind::Read, target) if is_plain => {
                return self.load(instruction, access, &target).unwrap_or_default();
            }
            (AccessKind::Read, _) | (_, Target::Memory(..) | Target::Unknown) => {}
            (_, Target::StackFrom(first)) => may_change_stack(self.values, self.state, self.site, first, None),
            (kind, Target::Stack(offset)) => {
                let data = instruction.registers(usize::from(!instruction.mnemonic.starts_with("buffer_")));
                let words =
                    data.filter(|_| is_plain && kind == AccessKind::Write).into_iter().flat_map(|data| data.iter());
                let words: Vec<_> = words.map(|register| self.state.register(register)).collect();
                self.store(offset, access.bytes, &words);
            }
        }
        Vec::new()
    }

    fn target(&mut self, access: &Access) -> Target {
        let (space, [low, high]) = match &access.mode {
            AddressingMode::Sum(sum) if sum.lane_stride == 0 => (access.space, self.sum(sum)),
            AddressingMode::Buffer(buffer) => {
                let third = buffer.descriptor.iter().nth(2).map(|register| self.state.register(register));
                if third.is_none_or(|word| *self.values.definition(word) != STACK_DESCRIPTOR) {
                    return Target::Unknown;
                }
                // The frame pointer counts the bytes of all lanes.
                let ([frame, _], [offset, _]) = (self.sum(&buffer.unchecked), self.sum(&buffer.offset));
                let frame = self.values.with_constant(ShiftRight, frame, self.wave_size.trailing_zeros());
                (Space::Private, [self.values.binary(Add, frame, offset), ZERO])
            }
            _ => return Target::Unknown,
        };
        match (space, self.values.as_constant(high)) {
            (Space::Private, _) | (Space::Generic, Some(PRIVATE_APERTURE)) => {
                self.values.as_constant(low).map_or_else(|| Target::StackFrom(self.array_start(low)), Target::Stack)
            }
            (Space::Local, _) | (Space::Generic, Some(SHARED_APERTURE)) => Target::Memory(Space::Local, [low, ZERO]),
            (Space::Generic, None) if self.may_be_private(high, &mut FxHashSet::default()) => {
                Target::StackFrom(self.array_start(low))
            }
            _ => Target::Memory(space, [low, high]),
        }
    }

    fn sum(&mut self, sum: &Sum) -> Pair {
        let constant = self.values.constant_pair(sum.constant.cast_unsigned());
        sum.terms.iter().fold(constant, |total, &(registers, scale)| {
            let [low, high] = self.state.pair(registers);
            let term = [self.values.with_constant(Multiply, low, scale), high];
            self.values.add_pairs(total, term)
        })
    }

    /// The constant to which an index is added. With two constants, neither need be the array's start.
    fn array_start(&self, offset: Value) -> u32 {
        let Definition::Apply(Add, [a, b, _]) = *self.values.definition(offset) else { return 0 };
        let is_sum = |term| matches!(self.values.definition(term), Definition::Apply(Add, _));
        let start = self.values.as_constant(a).or(self.values.as_constant(b));
        start.filter(|start| start.cast_signed() > 0 && !is_sum(a) && !is_sum(b)).unwrap_or(0)
    }

    fn may_be_private(&self, high: Value, seen: &mut FxHashSet<Value>) -> bool {
        let parts = match self.values.definition(high) {
            Definition::Constant(word) => return *word == PRIVATE_APERTURE,
            _ if seen.len() > 256 || !seen.insert(high) => return false,
            Definition::Apply(Add, operands) => &operands[..2],
            Definition::Apply(Select, operands) => &operands[1..],
            Definition::MaybeChanged { was, .. } => std::slice::from_ref(was),
            _ => self.values.choices(high),
        };
        parts.iter().any(|&part| self.may_be_private(part, seen))
    }

    fn load(&mut self, instruction: &Instruction, access: &Access, target: &Target) -> Option<Vec<(Register, Value)>> {
        let (bytes, words_each) = (access.bytes.min(4), access.bytes.div_ceil(4));
        let is_signed = ["sbyte", "sshort", "_i8", "_i16"].iter().any(|end| instruction.mnemonic.ends_with(end));
        let word = |(register, index): (Register, u32)| {
            let second = if index < words_each { 0 } else { access.second? as u32 };
            let offset = second.wrapping_add(index % words_each * 4);
            let (word, first_byte) = match *target {
                Target::Stack(start) if start % 4 + bytes <= 4 => {
                    (self.stack_word(start.checked_add(offset)? & !3), start % 4)
                }
                Target::Memory(space, address) => {
                    (self.values.define(Definition::Load { site: self.site, space, address, offset, bytes }), 0)
                }
                _ => return None,
            };
            Some((register, self.values.field(word, 8 * first_byte, 8 * bytes, is_signed)))
        };
        access.destination?.iter().zip(0..).map(word).collect()
    }

    /// A word that no known store wrote gets a value here, so that it can be read from the stack later.
    fn stack_word(&mut self, offset: u32) -> Value {
        let place = Place::Stack(offset);
        if self.state.get(place) == UNDEFINED {
            self.state.set(place, self.values.define(Definition::Unknown { site: self.site, place, callee: None }));
        }
        self.state.get(place)
    }

    /// With no `words`, the data is unknown.
    fn store(&mut self, start: u32, bytes: u32, words: &[Value]) {
        for (index, offset) in (start & !3..start.saturating_add(bytes)).step_by(4).enumerate() {
            let (place, shift) = (Place::Stack(offset), 8 * (start % 4));
            let value = match words.get(index) {
                Some(&word) if shift == 0 && bytes >= 4 => word,
                Some(&word) if start % 4 + bytes <= 4 => {
                    let mask = u32::MAX >> (32 - 8 * bytes) << shift;
                    let moved = self.values.with_constant(ShiftLeft, word, shift);
                    let new = self.values.with_constant(And, moved, mask);
                    let old = self.values.with_constant(And, self.state.get(place), !mask);
                    self.values.binary(Or, new, old)
                }
                _ => self.values.define(Definition::Unknown { site: self.site, place, callee: None }),
            };
            self.state.set(place, value);
        }
    }
}

/// Notes that the variables from offset `first` on may have been written. Spilled scalars and the addresses of other
/// variables are taken to stay.
pub(super) fn may_change_stack(values: &mut Values, state: &mut State, site: Site, first: u32, callee: Option<u64>) {
    let is_aperture = |offset| values.as_constant(state.get(Place::Stack(offset))) == Some(PRIVATE_APERTURE);
    let changeable = state.stack.range(first..).filter_map(|(&offset, &value)| match *values.definition(value) {
        Definition::Spills(_) => None,
        Definition::Constant(_) if is_aperture(offset) || is_aperture(offset.wrapping_add(4)) => None,
        Definition::MaybeChanged { was, .. } => Some((Place::Stack(offset), was)),
        _ => Some((Place::Stack(offset), value)),
    });
    for (place, was) in changeable.collect::<Vec<_>>() {
        state.set(place, values.define(Definition::MaybeChanged { site, place, was, callee }));
    }
}
