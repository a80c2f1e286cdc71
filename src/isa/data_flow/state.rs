//! Which value each register and each word of the stack holds at one point of the code, for the lanes that are active.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::value::{Definition, Pair, Place, Site, UNDEFINED, Value, Values, ZERO};
use crate::isa::{Bank, Register, Registers};

/// The banks that can take part in an address, and their sizes.
const BANKS: [(Bank, u16); 8] = [
    (Bank::Vector, 256),
    (Bank::Accumulator, 256),
    (Bank::Scalar, 108),
    (Bank::TrapTemporary, 16),
    (Bank::Vcc, 2),
    (Bank::Exec, 2),
    (Bank::M0, 1),
    (Bank::Scc, 1),
];

#[derive(Clone, PartialEq)]
pub(super) struct State {
    registers: Vec<Value>,
    /// Registers that a callee may have overwritten. If the code reads one again, the compiler knew that it did not.
    unreliable: Vec<bool>,
    pub stack: BTreeMap<u32, Value>,
}

/// A state that reaches a point where paths meet.
pub(super) struct Incoming<'a> {
    pub state: &'a State,
    /// Set if the path jumps over code that only the lanes of this mask run.
    pub skips: Option<Pair>,
    /// Whether it comes round a loop.
    pub is_back: bool,
}

fn index_of(register: Register) -> Option<usize> {
    let mut start = 0;
    for (bank, size) in BANKS {
        if bank == register.bank {
            return (register.index < size).then_some(usize::from(start + register.index));
        }
        start += size;
    }
    None
}

fn all_registers() -> impl Iterator<Item = Register> {
    BANKS.into_iter().flat_map(|(bank, size)| Registers::new(bank, 0, size).iter())
}

fn register_at(index: usize) -> Register {
    let mut index = index as u16;
    for (bank, size) in BANKS {
        if index < size {
            return Register { bank, index };
        }
        index -= size;
    }
    unreachable!("a state has one word for each register")
}

impl State {
    /// A wave of 32 lanes has no high word of `exec`.
    pub fn new() -> Self {
        let count = BANKS.iter().map(|(_, size)| usize::from(*size)).sum();
        let mut state =
            Self { registers: vec![UNDEFINED; count], unreliable: vec![false; count], stack: BTreeMap::new() };
        state.set(Place::Register(Register { bank: Bank::Exec, index: 1 }), ZERO);
        state
    }

    pub fn register(&self, register: Register) -> Value {
        index_of(register).map_or(UNDEFINED, |index| self.registers[index])
    }

    /// The first two of these registers. The high word of a single one is zero.
    pub fn pair(&self, Registers { bank, first, count }: Registers) -> Pair {
        [0, 1].map(|half| if half < count { self.register(Register { bank, index: first + half }) } else { ZERO })
    }

    pub fn exec(&self) -> Pair {
        self.pair(Registers::EXEC)
    }

    pub fn get(&self, place: Place) -> Value {
        match place {
            Place::Register(register) => self.register(register),
            Place::Stack(offset) => self.stack.get(&offset).copied().unwrap_or(UNDEFINED),
        }
    }

    pub fn set(&mut self, place: Place, value: Value) {
        match place {
            Place::Register(register) => {
                if let Some(index) = index_of(register) {
                    (self.registers[index], self.unreliable[index]) = (value, false);
                }
            }
            Place::Stack(offset) => _ = self.stack.insert(offset, value),
        }
    }

    pub fn mark_unreliable(&mut self, is_kept: impl Fn(Register) -> bool) {
        all_registers().zip(&mut self.unreliable).for_each(|(register, flag)| *flag |= !is_kept(register));
    }

    /// The places that certainly hold their values.
    pub fn contents(&self) -> impl Iterator<Item = (Place, Value)> {
        let registers = all_registers().zip(&self.registers).zip(&self.unreliable);
        let registers = registers.filter(|&((_, &value), &is_unreliable)| value != UNDEFINED && !is_unreliable);
        let stack = self.stack.iter().map(|(&offset, &value)| (Place::Stack(offset), value));
        registers.map(|((register, &value), _)| (Place::Register(register), value)).chain(stack)
    }

    pub fn differences(&self, other: &Self) -> Vec<Place> {
        let mut places = Vec::new();
        for (index, (ours, theirs)) in self.registers.iter().zip(&other.registers).enumerate() {
            if ours != theirs {
                places.push(Place::Register(register_at(index)));
            }
        }
        let offsets = self.stack.keys().merge(other.stack.keys()).dedup().map(|&offset| Place::Stack(offset));
        places.extend(offsets.filter(|&place| self.get(place) != other.get(place)));
        places
    }

    /// The state where paths meet. Those that skip code come last, the innermost first. At a loop's header, `previous`
    /// is the state with which the last pass went round.
    pub fn join(values: &mut Values, site: Site, paths: &[Incoming], previous: Option<&Self>) -> Option<Self> {
        let (first, others) = paths.split_first()?;
        let mut joined = first.state.clone();
        let states = others.iter().map(|path| path.state).chain(previous);
        for place in states.flat_map(|state| first.state.differences(state)).unique() {
            let choices = paths.iter().map(|path| path.state.get(place)).collect_vec();
            let (join, previous) = (Join { site, place, paths }, previous.map(|state| state.get(place)));
            let skipping = others.iter().filter_map(|path| Some((path.skips?, path.state.get(place))));
            let value = match join.spills(values, &choices, previous) {
                Some(spills) => spills,
                None if place.is_per_lane() => {
                    let inside = &choices[..paths.len() - skipping.clone().count()];
                    skipping.fold(join.either(values, None, inside, previous), |inside, (mask, outside)| {
                        let has_run = values.define(Definition::LaneBit(mask));
                        values.select(has_run, inside, outside)
                    })
                }
                None => join.either(values, None, &choices, previous),
            };
            joined.set(place, value);
        }
        for path in paths {
            joined.unreliable.iter_mut().zip(&path.state.unreliable).for_each(|(flag, other)| *flag |= other);
        }
        Some(joined)
    }

    /// Gives the lanes that are not in `mask` the values back that they had in `before`.
    pub fn limit_changes_to(&mut self, values: &mut Values, mask: Pair, before: &Self) {
        let has_run = values.define(Definition::LaneBit(mask));
        for place in self.differences(before).into_iter().filter(|place| place.is_per_lane()) {
            if !matches!(values.definition(self.get(place)), Definition::Spills(_)) {
                self.set(place, values.select(has_run, self.get(place), before.get(place)));
            }
        }
    }

    /// Each lane leaves a loop with the values of its own last iteration, so they no longer equal any scalar.
    pub fn leave_loop(&mut self, values: &mut Values, site: Site, before_loop: &Self) {
        for place in self.differences(before_loop).into_iter().filter(|place| place.is_per_lane()) {
            let value = self.get(place);
            if !values.is_invariant(value) && !matches!(values.definition(value), Definition::Spills(_)) {
                self.set(place, values.phi(site, place, None, vec![value]));
            }
        }
    }
}

/// One place, where paths meet.
struct Join<'a> {
    site: Site,
    place: Place,
    paths: &'a [Incoming<'a>],
}

impl Join<'_> {
    /// `choices` has a value for each of the first paths.
    fn either(&self, values: &mut Values, lane: Option<u8>, choices: &[Value], previous: Option<Value>) -> Value {
        let Self { site, place, paths } = *self;
        // What comes round as it went in is not changed by the loop.
        let is_new = |&(&choice, path): &(&Value, &Incoming)| !path.is_back || Some(choice) != previous;
        let choices = choices.iter().zip(paths).filter(is_new).map(|(&choice, _)| choice).collect_vec();
        // A phi stays one, or nested loops would never settle.
        let was_phi = previous.is_some() && previous == values.find(&Definition::Phi { site, place, lane });
        match choices.iter().all_equal_value() {
            Ok(&only) if !was_phi => only,
            _ => values.phi(site, place, lane, choices),
        }
    }

    /// `None` unless the place holds spilled scalars on every path.
    fn spills(&self, values: &mut Values, choices: &[Value], previous: Option<Value>) -> Option<Value> {
        let spills = |&choice: &Value| match values.definition(choice) {
            Definition::Spills(lanes) => Some(lanes.clone()),
            _ => None,
        };
        let lists: Vec<_> = choices.iter().map(spills).collect::<Option<_>>()?;
        let previous = previous.as_ref().and_then(spills);
        let in_lane = |&(lane, _): &(u8, Value)| {
            let of = |list: &Vec<(u8, Value)>| Some(list[list.binary_search_by_key(&lane, |spill| spill.0).ok()?].1);
            let choices: Vec<_> = lists.iter().map(of).collect::<Option<_>>()?;
            Some((lane, self.either(values, Some(lane), &choices, previous.as_ref().and_then(of))))
        };
        let lanes = lists.first()?.iter().filter_map(in_lane).collect();
        Some(values.define(Definition::Spills(lanes)))
    }
}
