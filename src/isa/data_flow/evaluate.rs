//! Finds the numbers behind symbolic values in a stopped wave.
//!
//! A value is read where a register or the stack still holds it. Otherwise it is computed from its operands, or worked
//! back from a sum that is still held. Memory is read again only as the last resort, because it may have changed.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::kernel_start::KernelStart;
use super::operation::Operation::{self, *};
use super::state::State;
use super::value::{Definition, Pair, Place, UNDEFINED, Value, Values};
use crate::isa::{Bank, Register, Space};

/// How many sums deep a lost value is looked for inside one that is held.
const INVERSE_DEPTH: u32 = 4;
const MAX_DEPTH: usize = 200;
/// How many values one evaluation may try to compute.
const MAX_ATTEMPTS: usize = 5_000;

/// What can be read of a stopped wave. Each list has a word for each lane.
pub trait StoppedWave {
    /// A scalar register gives the same word for each.
    fn register(&self, register: Register) -> Option<Vec<u32>>;
    fn stack(&self, offset: u32) -> Option<Vec<u32>>;
    /// Up to four bytes of global memory or LDS.
    fn memory(&self, space: Space, address: u64, bytes: u32) -> Option<u32>;
}

/// A value in each lane. The sets of lanes are masks.
#[derive(Clone)]
pub(super) struct Words {
    pub words: [u32; 64],
    pub known: u64,
    /// The lanes whose word depends on memory that was read again.
    pub reread: u64,
}

/// The lanes whose own bit of a mask is certainly set, and those where it is certainly clear.
#[derive(Clone, Copy, Default)]
pub(super) struct Bits {
    pub set: u64,
    pub clear: u64,
    pub reread: u64,
}

#[derive(Clone, Copy)]
struct Holder {
    place: Place,
    /// The lane to which a scalar was spilled.
    spilled_to: Option<u8>,
    /// The lanes for which the place can be trusted.
    lanes: u64,
}

pub(super) struct Evaluator<'a> {
    pub values: &'a Values,
    wave: &'a dyn StoppedWave,
    start: Option<&'a KernelStart>,
    /// The lanes that are asked about.
    lanes: u64,
    holders: FxHashMap<Value, Vec<Holder>>,
    /// For a value, the sums and selections of it that may be known.
    users: FxHashMap<Value, Vec<Value>>,
    may_reread: bool,
    results: FxHashMap<Value, Rc<Words>>,
    /// The results that are final, even where they are unknown.
    answers: FxHashMap<Value, Rc<Words>>,
    in_progress: FxHashSet<Value>,
    /// The values whose evaluation came back to one that was in progress, and may succeed later.
    incomplete: Vec<Value>,
    has_met_cycle: bool,
    attempts: usize,
    /// The callees whose results were needed.
    pub callees: BTreeSet<u64>,
}

pub(super) fn lanes_of(mask: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |lane| mask >> lane & 1 == 1)
}

impl Words {
    const UNKNOWN: Self = Self { words: [0; 64], known: 0, reread: 0 };

    fn from_fn(lanes: u64, mut word: impl FnMut(usize) -> Option<u32>) -> Self {
        let mut words = Self::UNKNOWN;
        for lane in lanes_of(lanes) {
            if let Some(word) = word(lane) {
                (words.words[lane], words.known) = (word, words.known | 1 << lane);
            }
        }
        words
    }

    fn all(word: u32) -> Self {
        Self { words: [word; 64], known: u64::MAX, reread: 0 }
    }

    pub fn get(&self, lane: usize) -> Option<u32> {
        (self.known >> lane & 1 == 1).then_some(self.words[lane])
    }

    pub fn is_not_zero(&self) -> Bits {
        let set = self.lanes_where(|_, word| word != 0);
        Bits { set, clear: self.known & !set, reread: self.reread }
    }

    fn lanes_where(&self, test: impl Fn(usize, u32) -> bool) -> u64 {
        lanes_of(self.known).filter(|&lane| test(lane, self.words[lane])).fold(0, |mask, lane| mask | 1 << lane)
    }

    /// Takes those of `lanes` that it lacks.
    fn fill(&mut self, other: &Self, lanes: u64) {
        let new = other.known & !self.known & lanes;
        lanes_of(new).for_each(|lane| self.words[lane] = other.words[lane]);
        (self.known, self.reread) = (self.known | new, self.reread | other.reread & new);
    }
}

impl<'a> Evaluator<'a> {
    /// `now` is the state at the wave's PC. `trusted` gives the lanes for which a place holds what `now` says.
    pub fn new(
        (values, now): (&'a Values, &State),
        (wave, start): (&'a dyn StoppedWave, Option<&'a KernelStart>),
        lanes: u64,
        trusted: impl Fn(Place, Value) -> u64,
    ) -> Self {
        let mut holders = FxHashMap::<_, Vec<_>>::default();
        for (place, value) in now.contents() {
            let mut hold =
                |value, spilled_to, lanes| holders.entry(value).or_default().push(Holder { place, spilled_to, lanes });
            match values.definition(value) {
                _ if matches!(place, Place::Register(Register { bank: Bank::Scc | Bank::TrapTemporary, .. })) => {}
                Definition::Spills(spills) => {
                    spills.iter().for_each(|&(lane, value)| hold(value, Some(lane), u64::MAX))
                }
                _ => hold(value, None, if place.is_per_lane() { trusted(place, value) } else { u64::MAX }),
            }
        }
        holders.remove(&UNDEFINED);
        let (mut users, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::from_iter(holders.keys().copied()));
        let mut level: BTreeSet<_> = seen.iter().copied().collect();
        for _ in 0..INVERSE_DEPTH {
            for user in std::mem::take(&mut level) {
                let operands = match values.definition(user) {
                    Definition::Apply(Add | Subtract, operands) => &operands[..2],
                    Definition::Apply(Select, operands) => &operands[1..],
                    _ => &[],
                };
                for &operand in operands.iter().filter(|&&operand| operand != UNDEFINED) {
                    users.entry(operand).or_default().push(user);
                    level.extend(seen.insert(operand).then_some(operand));
                }
            }
        }
        Self {
            values,
            wave,
            start,
            lanes,
            holders,
            users,
            may_reread: false,
            results: FxHashMap::default(),
            answers: FxHashMap::default(),
            in_progress: FxHashSet::default(),
            incomplete: Vec::new(),
            has_met_cycle: false,
            attempts: 0,
            callees: BTreeSet::new(),
        }
    }

    pub fn evaluate(&mut self, value: Value) -> Rc<Words> {
        if let Some(words) = self.answers.get(&value) {
            return words.clone();
        }
        let lanes = self.lanes;
        let words = self.with_last_resort(|this| this.words(value), |words| lanes & !words.known == 0);
        self.answers.entry(value).or_insert(words).clone()
    }

    pub fn evaluate_mask(&mut self, mask: Pair) -> Bits {
        let lanes = self.lanes;
        self.with_last_resort(|this| this.bits(mask), |bits| lanes & !(bits.set | bits.clear) == 0)
    }

    /// Whether computing a value from its operands contradicts what the wave holds of it.
    pub fn contradicts(&mut self, value: Value) -> bool {
        let held = self.held(value);
        if held.known == 0 {
            return false;
        }
        self.may_reread = self.results.values().any(|words| words.reread != 0);
        let computed = self.compute(value);
        lanes_of(held.known & computed.known).any(|lane| held.words[lane] != computed.words[lane])
    }

    fn with_last_resort<T>(&mut self, attempt: impl Fn(&mut Self) -> T, is_whole: impl Fn(&T) -> bool) -> T {
        (self.may_reread, self.attempts) = (false, 0);
        let result = attempt(self);
        if is_whole(&result) {
            return result;
        }
        (self.may_reread, self.attempts) = (true, 0);
        let lanes = self.lanes;
        self.results.retain(|_, words| lanes & !words.known == 0);
        attempt(self)
    }

    fn words(&mut self, value: Value) -> Rc<Words> {
        if let Some(word) = self.values.as_constant(value) {
            return Rc::new(Words::all(word));
        }
        if let Some(words) = self.results.get(&value) {
            return words.clone();
        }
        self.attempts += 1;
        if self.attempts > MAX_ATTEMPTS || self.in_progress.len() > MAX_DEPTH || !self.in_progress.insert(value) {
            self.has_met_cycle = true;
            return Rc::new(Words::UNKNOWN);
        }
        let had_met_cycle = std::mem::take(&mut self.has_met_cycle);
        let mut words = self.held(value);
        if self.lanes & !words.known != 0 {
            words.fill(&self.compute(value), self.lanes);
        }
        for user in self.users.get(&value).cloned().unwrap_or_default() {
            if self.lanes & !words.known != 0 {
                words.fill(&self.work_back(value, user), self.lanes);
            }
        }
        self.in_progress.remove(&value);
        let (is_whole, words) = (self.lanes & !words.known == 0, Rc::new(words));
        if is_whole {
            // What failed for want of this value gets another try.
            self.incomplete.drain(..).for_each(|value| _ = self.results.remove(&value));
        } else if self.has_met_cycle {
            self.incomplete.push(value);
        }
        self.has_met_cycle |= had_met_cycle;
        self.results.insert(value, words.clone());
        words
    }

    fn held(&self, value: Value) -> Words {
        let mut words = Words::UNKNOWN;
        for &Holder { place, spilled_to, lanes } in self.holders.get(&value).into_iter().flatten() {
            if lanes & self.lanes & !words.known == 0 {
                continue;
            }
            let contents = match place {
                Place::Register(register) => self.wave.register(register),
                Place::Stack(offset) => self.wave.stack(offset),
            };
            let word = |lane| contents.as_ref()?.get(spilled_to.map_or(lane, usize::from)).copied();
            words.fill(&Words::from_fn(self.lanes, word), lanes);
        }
        words
    }

    fn compute(&mut self, value: Value) -> Words {
        match *self.values.definition(value) {
            Definition::Constant(word) => Words::all(word),
            Definition::ProgramCounter(address) | Definition::Symbol(address) => Words::all((address >> 32) as u32),
            Definition::Entry(register) => Words::from_fn(self.lanes, |lane| self.start?.value(register, lane)),
            Definition::LaneNumber => Words::from_fn(self.lanes, |lane| Some(lane as u32)),
            Definition::Apply(Select, [condition, then, otherwise]) => {
                let (bits, mut words) = (self.words(condition).is_not_zero(), Words::UNKNOWN);
                for (lanes, choice) in [(bits.set, then), (bits.clear, otherwise)] {
                    if lanes & self.lanes != 0 {
                        words.fill(&self.words(choice), lanes);
                    }
                }
                Words { reread: words.reread | bits.reread, ..words }
            }
            Definition::Apply(operation, operands) => self.apply(operation, operands),
            Definition::LaneBit(mask) => {
                let Bits { set, clear, reread } = self.bits(mask);
                Words { reread, ..Words::from_fn(set | clear, |lane| Some((set >> lane & 1) as u32)) }
            }
            Definition::Load { space, address, offset, bytes, .. } => self.load(space, address, offset, bytes),
            Definition::MaybeChanged { callee, .. } | Definition::Unknown { callee, .. } => {
                self.callees.extend(callee);
                Words::UNKNOWN
            }
            Definition::Undefined | Definition::Ballot { .. } | Definition::Phi { .. } | Definition::Spills(_) => {
                Words::UNKNOWN
            }
        }
    }

    fn apply(&mut self, operation: Operation, operands: [Value; 3]) -> Words {
        let [a, b, c] = operands.map(|operand| self.words(operand));
        let word = |lane: usize| Some(operation.apply([a.words[lane], b.words[lane], c.words[lane]]));
        Words {
            reread: a.reread | b.reread | c.reread,
            ..Words::from_fn(self.lanes & a.known & b.known & c.known, word)
        }
    }

    fn load(&mut self, space: Space, address: Pair, offset: u32, bytes: u32) -> Words {
        let [low, high] = address.map(|half| self.words(half));
        let arguments = self.start.map_or(0..0, |start| {
            start.arguments..start.arguments.saturating_add(start.descriptor.argument_bytes.into())
        });
        let mut reread = low.reread | high.reread;
        let words = Words::from_fn(self.lanes & low.known & high.known, |lane| {
            let address = u64::from(high.words[lane]) << 32 | u64::from(low.words[lane]);
            let (space, address) = space.resolve(address.wrapping_add_signed(offset.cast_signed().into()));
            // No kernel can change its arguments.
            if space != Space::Global || !arguments.contains(&address) {
                self.may_reread.then_some(())?;
                reread |= 1 << lane;
            }
            self.wave.memory(space, address, bytes)
        });
        Words { reread, ..words }
    }

    /// An operand, from the result and the other operand.
    fn work_back(&mut self, operand: Value, user: Value) -> Words {
        let Definition::Apply(operation, [a, b, c]) = *self.values.definition(user) else { return Words::UNKNOWN };
        match operation {
            Select => {
                let (bits, mut words) = (self.words(a).is_not_zero(), Words::UNKNOWN);
                words.fill(&self.words(user), if operand == b { bits.set } else { bits.clear });
                Words { reread: words.reread | bits.reread, ..words }
            }
            Add => self.apply(Subtract, [user, if operand == a { b } else { a }, c]),
            _ if operand == a => self.apply(Add, [user, b, c]),
            _ => self.apply(Subtract, [a, user, c]),
        }
    }

    fn bits(&mut self, mask: Pair) -> Bits {
        let [low, high] = [0, 1].map(|half| self.bits_of_word(mask[half], self.lanes & 0xffff_ffff << (32 * half), 0));
        Bits { set: low.set | high.set, clear: low.clear | high.clear, reread: low.reread | high.reread }
    }

    /// A mask is seldom known whole, since its conditions are known only in some lanes. Those still have their bits.
    fn bits_of_word(&mut self, word: Value, lanes: u64, depth: usize) -> Bits {
        self.attempts += 1;
        if lanes == 0 || depth > MAX_DEPTH / 4 || self.attempts > MAX_ATTEMPTS {
            return Bits::default();
        }
        let is_held = self.held(word).known != 0;
        let bits = match *self.values.definition(word) {
            Definition::Ballot { condition, exec } if !is_held => {
                let (a, b) = (self.bits_of_word(exec, lanes, depth + 1), self.words(condition).is_not_zero());
                Bits { set: a.set & b.set, clear: a.clear | b.clear, reread: a.reread | b.reread }
            }
            Definition::Apply(operation @ (And | Or | Xor), [a, b, _]) if !is_held => {
                let [a, b] = [a, b].map(|operand| self.bits_of_word(operand, lanes, depth + 1));
                let (set, clear) = match operation {
                    And => (a.set & b.set, a.clear | b.clear),
                    Or => (a.set | b.set, a.clear & b.clear),
                    _ => (a.set & b.clear | a.clear & b.set, a.set & b.set | a.clear & b.clear),
                };
                Bits { set, clear, reread: a.reread | b.reread }
            }
            _ => {
                let words = self.words(word);
                let set = words.lanes_where(|lane, word| word >> (lane % 32) & 1 == 1);
                Bits { set, clear: words.known & !set, reread: words.reread }
            }
        };
        Bits { set: bits.set & lanes, clear: bits.clear & lanes, reread: bits.reread & lanes }
    }
}
