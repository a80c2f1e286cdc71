//! Symbolic values: what a 32-bit word is, in terms of other words. Equal expressions are one value.

use rustc_hash::FxHashMap;

use super::operation::Operation::{self, *};
use crate::isa::{Register, Space};

/// How deep the search for a proof that one lane mask lies within another goes.
const MASK_DEPTH: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Value(u32);

/// The low and the high word of an address, a number or a lane mask.
pub(super) type Pair = [Value; 2];

pub(super) const ZERO: Value = Value(0);
pub(super) const ONE: Value = Value(1);
pub(super) const ALL_ONES: Value = Value(2);
/// What a register holds before anything is written to it.
pub(super) const UNDEFINED: Value = Value(3);

/// An instruction, as reached through one chain of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub chain: u32,
    pub address: u64,
}

/// Where a word is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Register(Register),
    /// An offset in the lane's private memory.
    Stack(u32),
}

/// A value with a `site` stands for the latest time that the wave passed there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Definition {
    Constant(u32),
    Undefined,
    /// What the register held when the outermost function began.
    Entry(Register),
    LaneNumber,
    Apply(Operation, [Value; 3]),
    /// One word of a lane mask: the lanes of `exec`, a word too, in which the condition holds.
    Ballot {
        condition: Value,
        exec: Value,
    },
    /// The lane's own bit of a mask.
    LaneBit(Pair),
    /// The high word of the program counter.
    ProgramCounter(u64),
    /// The high word of an address that was computed from the program counter: a function's or a variable's.
    Symbol(u64),
    /// Up to four bytes, from `offset` past the address.
    Load {
        site: Site,
        space: Space,
        address: Pair,
        offset: u32,
        bytes: u32,
    },
    /// One of [`Values::choices`], where paths meet. `lane` is set for a scalar that is spilled to that lane.
    Phi {
        site: Site,
        place: Place,
        lane: Option<u8>,
    },
    /// Still `was`, unless a callee that was not followed or a store to an unknown part of the stack changed it.
    MaybeChanged {
        site: Site,
        place: Place,
        was: Value,
        callee: Option<u64>,
    },
    /// The result of an instruction that is not modelled, or of a callee that was not followed.
    Unknown {
        site: Site,
        place: Place,
        callee: Option<u64>,
    },
    /// A vector register whose lanes hold spilled scalars, in the order of the lanes.
    Spills(Vec<(u8, Value)>),
}

pub(super) struct Values {
    entries: Vec<Entry>,
    numbers: FxHashMap<Definition, Value>,
    choices: FxHashMap<Value, Vec<Value>>,
}

struct Entry {
    definition: Definition,
    is_uniform: bool,
    is_invariant: bool,
}

impl Place {
    /// Whether each lane has its own word there.
    pub fn is_per_lane(self) -> bool {
        match self {
            Self::Register(register) => register.bank.is_vector(),
            Self::Stack(_) => true,
        }
    }
}

impl Values {
    pub fn new() -> Self {
        let mut values = Self { entries: Vec::new(), numbers: FxHashMap::default(), choices: FxHashMap::default() };
        let first = [0, 1, u32::MAX].map(Definition::Constant).into_iter().chain([Definition::Undefined]);
        first.for_each(|definition| _ = values.define(definition));
        values
    }

    pub fn definition(&self, value: Value) -> &Definition {
        &self.entries[value.0 as usize].definition
    }

    pub fn find(&self, definition: &Definition) -> Option<Value> {
        self.numbers.get(definition).copied()
    }

    pub fn as_constant(&self, value: Value) -> Option<u32> {
        if let Definition::Constant(word) = *self.definition(value) { Some(word) } else { None }
    }

    /// Whether all lanes have the same word.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.entries[value.0 as usize].is_uniform
    }

    /// Whether it is computed in the same way from the same places in every iteration of every loop.
    pub fn is_invariant(&self, value: Value) -> bool {
        self.entries[value.0 as usize].is_invariant
    }

    /// What a [`Definition::Phi`] can be.
    pub fn choices(&self, phi: Value) -> &[Value] {
        self.choices.get(&phi).map_or(&[], Vec::as_slice)
    }

    pub fn define(&mut self, definition: Definition) -> Value {
        if let Some(value) = self.find(&definition) {
            return value;
        }
        let all = |operands: &[Value]| {
            (operands.iter().all(|&one| self.is_uniform(one)), operands.iter().all(|&one| self.is_invariant(one)))
        };
        let (is_uniform, is_invariant) = match &definition {
            Definition::Constant(_) | Definition::ProgramCounter(_) | Definition::Symbol(_) => (true, true),
            Definition::Entry(register) => (!register.bank.is_vector(), true),
            Definition::LaneNumber => (false, true),
            Definition::Apply(_, operands) => all(operands),
            Definition::Ballot { condition, exec } => (true, all(&[*condition, *exec]).1),
            Definition::LaneBit(mask) => (false, all(mask).1),
            Definition::Load { address, .. } => all(address),
            Definition::Phi { place, lane, .. } => (!place.is_per_lane() || lane.is_some(), false),
            Definition::MaybeChanged { place, .. } | Definition::Unknown { place, .. } => (!place.is_per_lane(), false),
            Definition::Undefined | Definition::Spills(_) => (false, false),
        };
        let value = Value(self.entries.len() as u32);
        self.numbers.insert(definition.clone(), value);
        self.entries.push(Entry { definition, is_uniform, is_invariant });
        value
    }

    pub fn constant(&mut self, word: u32) -> Value {
        self.define(Definition::Constant(word))
    }

    pub fn constant_pair(&mut self, number: u64) -> Pair {
        [self.constant(number as u32), self.constant((number >> 32) as u32)]
    }

    /// A value that is one of these, and is equal to no other value.
    pub fn phi(&mut self, site: Site, place: Place, lane: Option<u8>, choices: Vec<Value>) -> Value {
        let phi = self.define(Definition::Phi { site, place, lane });
        self.choices.insert(phi, choices);
        phi
    }

    pub fn binary(&mut self, operation: Operation, a: Value, b: Value) -> Value {
        self.apply(operation, [a, b, ZERO])
    }

    pub fn with_constant(&mut self, operation: Operation, a: Value, b: u32) -> Value {
        let b = self.constant(b);
        self.binary(operation, a, b)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.apply(Select, [condition, then, otherwise])
    }

    pub fn apply(&mut self, operation: Operation, mut operands: [Value; 3]) -> Value {
        if let [Some(a), Some(b), Some(c)] = operands.map(|operand| self.as_constant(operand)) {
            return self.constant(operation.apply([a, b, c]));
        }
        if operation.is_commutative() && operands[0] < operands[1] {
            operands.swap(0, 1);
        }
        self.simplify(operation, operands).unwrap_or_else(|| self.define(Definition::Apply(operation, operands)))
    }

    /// Besides the usual identities, these rules see that the end of an `if` gives `exec` its old value back.
    fn simplify(&self, operation: Operation, [a, b, c]: [Value; 3]) -> Option<Value> {
        Some(match (operation, b) {
            (Select, _) if b == c => b,
            (Select, _) => [c, b][usize::from(self.as_constant(a)? != 0)],
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned, ZERO) | (Multiply, ONE) => a,
            (Multiply | MultiplyHigh | MultiplyHighSigned | And | Less, ZERO) => ZERO,
            (Xor | Subtract | Less | LessSigned, _) if a == b => ZERO,
            (And, _) if self.is_within(a, b, MASK_DEPTH) => a,
            (And, _) if self.is_within(b, a, MASK_DEPTH) => b,
            (And, _) if self.other_operand_of_xor(a, b).or(self.other_operand_of_xor(b, a)) == Some(ALL_ONES) => ZERO,
            (Or, _) if self.is_within(a, b, MASK_DEPTH) => b,
            (Or, _) if self.is_within(b, a, MASK_DEPTH) => a,
            (Or, _) => [(a, b), (b, a)].into_iter().find_map(|(rest, part)| {
                self.other_operand_of_xor(rest, part).filter(|&whole| self.is_within(part, whole, MASK_DEPTH))
            })?,
            (Xor, _) => self.other_operand_of_xor(a, b).or(self.other_operand_of_xor(b, a))?,
            _ => return None,
        })
    }

    fn other_operand_of_xor(&self, xor: Value, operand: Value) -> Option<Value> {
        match *self.definition(xor) {
            Definition::Apply(Xor, [a, b, _]) if a == operand => Some(b),
            Definition::Apply(Xor, [a, b, _]) if b == operand => Some(a),
            _ => None,
        }
    }

    /// Whether every bit of `part` is certainly set in `whole`.
    fn is_within(&self, part: Value, whole: Value, depth: u32) -> bool {
        let is_within = |part| depth > 0 && self.is_within(part, whole, depth - 1);
        match *self.definition(part) {
            _ if part == whole || part == ZERO || whole == ALL_ONES => true,
            Definition::Apply(And, [a, b, _]) => is_within(a) || is_within(b),
            Definition::Apply(Or | Xor, [a, b, _]) => is_within(a) && is_within(b),
            Definition::Ballot { exec, .. } => is_within(exec),
            _ => false,
        }
    }

    pub fn ballot(&mut self, condition: Value, exec: Pair) -> Pair {
        exec.map(|exec| match self.as_constant(condition) {
            _ if exec == ZERO => ZERO,
            Some(0) => ZERO,
            Some(_) => exec,
            None => self.define(Definition::Ballot { condition, exec }),
        })
    }

    /// The bit of a lane that is in `exec`.
    pub fn lane_bit(&mut self, mask: Pair, exec: Pair) -> Value {
        let of_word = |half: usize| match *self.definition(mask[half]) {
            _ if mask[half] == ZERO => Some(ZERO),
            _ if self.is_within(exec[half], mask[half], MASK_DEPTH) => Some(ONE),
            Definition::Ballot { condition, exec: then } if self.is_within(exec[half], then, MASK_DEPTH) => {
                Some(condition)
            }
            _ => None,
        };
        let bit = of_word(0).filter(|&bit| exec[1] == ZERO || of_word(1) == Some(bit));
        bit.unwrap_or_else(|| self.define(Definition::LaneBit(mask)))
    }

    /// The sum and its carry.
    pub fn add_with_carry(&mut self, a: Value, b: Value, carry: Value) -> (Value, Value) {
        let partial = self.binary(Add, a, b);
        let sum = self.binary(Add, partial, carry);
        let (first, second) = (self.binary(Less, partial, a.min(b)), self.binary(Less, sum, partial));
        (sum, self.binary(Or, first, second))
    }

    /// The difference and its borrow.
    pub fn subtract_with_borrow(&mut self, a: Value, b: Value, borrow: Value) -> (Value, Value) {
        let partial = self.binary(Subtract, a, b);
        let (first, second) = (self.binary(Less, a, b), self.binary(Less, partial, borrow));
        (self.binary(Subtract, partial, borrow), self.binary(Or, first, second))
    }

    pub fn add_pairs(&mut self, a: Pair, b: Pair) -> Pair {
        let (low, carry) = self.add_with_carry(a[0], b[0], ZERO);
        let high = self.binary(Add, a[1], b[1]);
        [low, self.binary(Add, high, carry)]
    }

    /// A 64-bit shift, of any of the three kinds.
    pub fn shift_pair(&mut self, operation: Operation, [low, high]: Pair, count: Value) -> Pair {
        if count == ZERO {
            return [low, high];
        }
        let is_left = operation == ShiftLeft;
        let (giver, taker) = if is_left { (low, high) } else { (high, low) };
        let (forward, back) = if is_left { (ShiftLeft, ShiftRight) } else { (ShiftRight, ShiftLeft) };
        let (is_long, count) = (self.with_constant(And, count, 32), self.with_constant(And, count, 31));
        // In two steps, because a shift by 32 is one by 0.
        let (crossing, rest) = (self.binary(back, giver, ONE), self.with_constant(Xor, count, 31));
        let (crossing, kept) = (self.binary(back, crossing, rest), self.binary(forward, taker, count));
        let (taken, given) = (self.binary(Or, kept, crossing), self.binary(operation, giver, count));
        let fill = if operation == ShiftRightSigned { self.with_constant(operation, high, 31) } else { ZERO };
        let (giver, taker) = (self.select(is_long, fill, given), self.select(is_long, given, taken));
        if is_left { [giver, taker] } else { [taker, giver] }
    }

    /// `bits` bits from bit `first` on, extended to a word.
    pub fn field(&mut self, word: Value, first: u32, bits: u32, is_signed: bool) -> Value {
        let bits = bits.min(32_u32.saturating_sub(first));
        if bits == 0 {
            return ZERO;
        }
        if is_signed {
            let at_top = self.with_constant(ShiftLeft, word, 32 - first - bits);
            return self.with_constant(ShiftRightSigned, at_top, 32 - bits);
        }
        let at_bottom = self.with_constant(ShiftRight, word, first);
        self.with_constant(And, at_bottom, u32::MAX >> (32 - bits))
    }
}
