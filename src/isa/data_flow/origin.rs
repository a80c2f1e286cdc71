//! Which pointer an address was computed from.
//!
//! It follows the address's high word back through sums. An index reaches that word only by a shift, a product or its
//! sign, so what is left are the 64-bit numbers that were loaded. Which of those is a pointer, only their types say.

use rustc_hash::FxHashMap;

use super::evaluate::Evaluator;
use super::operation::Operation::*;
use super::value::{Definition, Pair, Value};
use crate::isa::Space;

/// How many pointers back one that was loaded through another is followed.
const MAX_INDIRECTION: u32 = 3;
const MAX_VISITS: usize = 400;

/// How one lane's address came about.
#[derive(Clone, Debug, PartialEq)]
pub struct Derivation {
    pub origin: Origin,
    /// The low words of the numbers that were added up last. A pointer that was not advanced is one of them.
    pub terms: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// An index or a constant.
    Number,
    Unknown,
    /// An address in the code object, as of a `__device__` array. A constant index may have been added to it.
    Symbol(u64),
    Loaded(Box<LoadedNumber>),
    Sum(Vec<Origin>),
    /// One of these, by a branch whose outcome is lost.
    Either(Vec<Origin>),
    /// This, unless it was replaced in a way that the analysis does not see.
    Unconfirmed(Box<Origin>),
}

/// Eight bytes from memory, which includes the kernel's arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct LoadedNumber {
    pub value: Option<u64>,
    /// Its address in global memory, and how that came about.
    pub location: Option<(u64, Derivation)>,
    /// Whether `value` or `location` depends on memory that may have changed since.
    pub is_reread: bool,
}

impl Origin {
    /// Whether it lists anything that may be a pointer.
    fn has_pointer(&self) -> bool {
        match self {
            Self::Number | Self::Unknown => false,
            Self::Symbol(_) | Self::Loaded(_) => true,
            Self::Sum(parts) | Self::Either(parts) => parts.iter().any(Self::has_pointer),
            Self::Unconfirmed(origin) => origin.has_pointer(),
        }
    }
}

pub(super) fn derivation(evaluator: &mut Evaluator, address: Pair, lane: usize) -> Derivation {
    Search { evaluator, lane, seen: FxHashMap::default(), indirection: 0 }.derivation(address)
}

struct Search<'a, 'b> {
    evaluator: &'a mut Evaluator<'b>,
    lane: usize,
    /// What to give for a word that is met again.
    seen: FxHashMap<Value, Option<Origin>>,
    indirection: u32,
}

impl Search<'_, '_> {
    fn derivation(&mut self, [low, high]: Pair) -> Derivation {
        let (origin, mut terms) = (self.origin(high, false).unwrap_or(Origin::Unknown), Vec::new());
        if !matches!(origin, Origin::Number | Origin::Symbol(_) | Origin::Loaded(_)) {
            self.seen.clear();
            self.terms(low, &mut terms);
        }
        Derivation { origin, terms }
    }

    /// `None` for a word whose pointers are listed already, as where a loop brings one round again. `is_earlier` says
    /// that the word may be from an earlier iteration than the wave's registers are.
    fn origin(&mut self, high: Value, is_earlier: bool) -> Option<Origin> {
        if let Some(seen) = self.seen.get(&high) {
            return seen.clone();
        }
        if self.seen.len() > MAX_VISITS {
            return Some(Origin::Unknown);
        }
        self.seen.insert(high, None);
        let origin = self.follow(high, is_earlier);
        let repeated = origin.as_ref().filter(|origin| !origin.has_pointer());
        self.seen.insert(
            high,
            repeated.map(|origin| if *origin == Origin::Number { Origin::Number } else { Origin::Unknown }),
        );
        origin
    }

    fn follow(&mut self, high: Value, is_earlier: bool) -> Option<Origin> {
        let values = self.evaluator.values;
        let unconfirmed = |origin| Origin::Unconfirmed(Box::new(origin));
        Some(match *values.definition(high) {
            Definition::Symbol(address) => Origin::Symbol(address),
            Definition::Load { bytes: 4, .. } if is_earlier && !values.is_invariant(high) => {
                unconfirmed(self.loaded(high))
            }
            Definition::Load { bytes: 4, .. } => self.loaded(high),
            Definition::Apply(Add, [a, b, _]) => match [a, b].map(|term| self.origin(term, is_earlier)) {
                // What a loop adds to a pointer is a number.
                [None, other] | [other, None] => other.filter(Origin::has_pointer)?,
                terms => combine(terms, Origin::Sum)?,
            },
            Definition::Apply(Subtract, [a, b, _]) => match [a, b].map(|term| self.origin(term, is_earlier)) {
                [origin, Some(Origin::Number)] | [origin @ (None | Some(Origin::Number)), _] => origin?,
                // The difference of two pointers is a number.
                [origin, _] => unconfirmed(origin?),
            },
            // A buffer's descriptor has flags in the top bits of its address.
            Definition::Apply(And | Or, [a, b, _]) if values.as_constant(b).is_some() => self.origin(a, is_earlier)?,
            Definition::Apply(And | Or, [a, b, _]) if values.as_constant(a).is_some() => self.origin(b, is_earlier)?,
            Definition::Apply(Select, [condition, then, otherwise]) => {
                let is_current = !is_earlier || values.is_invariant(condition);
                match is_current.then(|| self.choose(condition, [then, otherwise])).flatten() {
                    Some((choice, false)) => self.origin(choice, is_earlier)?,
                    _ => combine([then, otherwise].map(|choice| self.origin(choice, is_earlier)), Origin::Either)?,
                }
            }
            Definition::Phi { .. } => {
                let origins: Vec<_> = values.choices(high).iter().map(|&choice| self.origin(choice, true)).collect();
                combine(origins, Origin::Either)?
            }
            Definition::MaybeChanged { was, callee, .. } => {
                self.evaluator.callees.extend(callee);
                unconfirmed(self.origin(was, is_earlier).unwrap_or(Origin::Number))
            }
            Definition::Unknown { callee, .. } => {
                self.evaluator.callees.extend(callee);
                Origin::Unknown
            }
            Definition::Entry(register) if register.bank.is_vector() => Origin::Unknown,
            _ => Origin::Number,
        })
    }

    /// The choice, and whether it depends on memory that was read again.
    fn choose(&mut self, condition: Value, [then, otherwise]: Pair) -> Option<(Value, bool)> {
        let (word, is_reread) = self.word(condition)?;
        Some((if word != 0 { then } else { otherwise }, is_reread))
    }

    fn word(&mut self, value: Value) -> Option<(u32, bool)> {
        let words = self.evaluator.evaluate(value);
        Some((words.get(self.lane)?, words.reread >> self.lane & 1 == 1))
    }

    fn number(&mut self, [low, high]: Pair) -> Option<(u64, bool)> {
        let (low, high) = (self.word(low), self.word(high));
        low.zip(high).map(|(low, high)| (u64::from(high.0) << 32 | u64::from(low.0), low.1 || high.1))
    }

    fn loaded(&mut self, high: Value) -> Origin {
        let values = self.evaluator.values;
        let Definition::Load { site, space, address, offset, bytes } = *values.definition(high) else {
            return Origin::Unknown;
        };
        let offset = offset.wrapping_sub(4);
        let low = values.find(&Definition::Load { site, space, address, offset, bytes });
        let value = low.and_then(|low| self.number([low, high]));
        let location = self.number(address).filter(|&(start, _)| space.resolve(start).0 == Space::Global);
        let is_reread = value.is_some_and(|value| value.1) || location.is_some_and(|location| location.1);
        let location = location.filter(|_| self.indirection < MAX_INDIRECTION).map(|(start, _)| {
            let (evaluator, seen) = (&mut *self.evaluator, FxHashMap::default());
            let mut search = Search { evaluator, lane: self.lane, seen, indirection: self.indirection + 1 };
            (start.wrapping_add_signed(offset.cast_signed().into()), search.derivation(address))
        });
        Origin::Loaded(Box::new(LoadedNumber { value: value.map(|value| value.0), location, is_reread }))
    }

    fn terms(&mut self, low: Value, terms: &mut Vec<u32>) {
        if self.seen.len() > MAX_VISITS || self.seen.insert(low, None).is_some() {
            return;
        }
        match *self.evaluator.values.definition(low) {
            Definition::Apply(Add, [a, b, _]) => [a, b].into_iter().for_each(|term| self.terms(term, terms)),
            Definition::Apply(Subtract, [a, ..]) => self.terms(a, terms),
            Definition::Apply(Select, [condition, then, otherwise])
                if let Some((choice, false)) = self.choose(condition, [then, otherwise]) =>
            {
                self.terms(choice, terms)
            }
            Definition::Apply(Select, _)
            | Definition::Load { .. }
            | Definition::Phi { .. }
            | Definition::MaybeChanged { .. }
            | Definition::Unknown { .. }
            | Definition::Entry(_) => terms.extend(self.word(low).filter(|word| !word.1).map(|word| word.0)),
            _ => {}
        }
    }
}

fn combine(parts: impl IntoIterator<Item = Option<Origin>>, of_several: fn(Vec<Origin>) -> Origin) -> Option<Origin> {
    let parts: Vec<_> = parts.into_iter().filter(|part| *part != Some(Origin::Number)).collect();
    let otherwise = (!parts.contains(&None)).then_some(Origin::Number);
    let mut parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.len() > 1 { Some(of_several(parts)) } else { parts.pop().or(otherwise) }
}
