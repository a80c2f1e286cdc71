//! Finds races, overruns and reads of unwritten bytes among one workgroup's accesses to LDS.
//!
//! Two accesses of different waves race if no barrier lies between them and one is a write. So the order in which the
//! waves happened to run does not matter, and they can be run one after the other.

mod source;

use std::ops::Range;

use rustc_hash::FxHashMap;

pub use source::{element_at, is_spin_wait};

use crate::isa::AccessKind;
use crate::protocol::{Address, Lane, LaneSet, ThreadId};

/// One instruction of one wave.
#[derive(Clone, Debug)]
pub struct LdsAccess {
    pub wave: ThreadId,
    pub instruction: Address,
    pub kind: AccessKind,
    pub bytes: u32,
    /// A lane has two entries if the instruction has two addresses.
    pub lanes: Vec<(Lane, u32)>,
    pub active: LaneSet,
    /// It reads a flag until another wave sets it, which orders the two as an atomic would.
    pub is_wait: bool,
}

/// What has happened to each byte.
pub struct LdsHistory {
    bytes: Vec<ByteHistory>,
    /// Since the last barrier.
    accesses: Vec<LdsAccess>,
    /// For a wave and another, the latest access of the other that an atomic has ordered before the wave.
    ordered: FxHashMap<(ThreadId, ThreadId), usize>,
}

/// The numbers are those of accesses since the last barrier.
#[derive(Clone, Copy, Default)]
struct ByteHistory {
    was_written: bool,
    write: Option<usize>,
    /// The first, unless its wave had written the byte itself.
    read: Option<usize>,
    atomic: Option<usize>,
}

/// A byte that an access shares with an earlier one, with nothing to order them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conflict {
    pub earlier: usize,
    pub byte: usize,
}

impl LdsAccess {
    pub fn range(&self, start: u32) -> Range<usize> {
        start as usize..start as usize + self.bytes as usize
    }

    /// Only the lanes whose bytes pass a test. `None` if there are none.
    pub fn narrowed(&self, test: impl Fn(Range<usize>) -> bool) -> Option<Self> {
        let lanes: Vec<_> = self.lanes.iter().copied().filter(|&(_, start)| test(self.range(start))).collect();
        (!lanes.is_empty()).then(|| Self { lanes, ..self.clone() })
    }

    pub fn lane_set(&self) -> LaneSet {
        LaneSet(self.lanes.iter().fold(0, |set, &(lane, _)| set | 1 << lane))
    }
}

impl LdsHistory {
    pub fn new(size: usize) -> Self {
        Self { bytes: vec![ByteHistory::default(); size], accesses: Vec::new(), ordered: FxHashMap::default() }
    }

    pub fn access(&self, number: usize) -> &LdsAccess {
        &self.accesses[number]
    }

    pub fn past_end(&self, access: &LdsAccess) -> Option<LdsAccess> {
        access.narrowed(|range| range.end > self.bytes.len())
    }

    /// The lanes that read nothing but unwritten bytes. A structure's padding may be among the bytes of others.
    pub fn unwritten(&self, access: &LdsAccess) -> Option<LdsAccess> {
        let is_unwritten =
            |range: Range<usize>| self.bytes.get(range).is_some_and(|all| all.iter().all(|it| !it.was_written));
        access.narrowed(is_unwritten).filter(|_| access.kind != AccessKind::Write)
    }

    /// Two writes conflict whatever they write. It is for the caller to compare the values.
    pub fn conflicts(&self, access: &LdsAccess) -> Vec<Conflict> {
        let is_unordered = |&number: &usize| {
            let other = self.accesses[number].wave;
            other != access.wave && self.ordered.get(&(access.wave, other)).is_none_or(|&latest| latest < number)
        };
        let of_byte = |byte: usize| {
            let history = self.bytes[byte];
            // A plain read beside atomics is how a loop of compare-and-swap begins.
            let earlier = match self.kind_at(access, byte) {
                _ if access.is_wait => [None; 3],
                AccessKind::Write => [history.read, history.write, history.atomic],
                AccessKind::Read | AccessKind::Atomic => [history.write, None, None],
            };
            earlier.into_iter().flatten().filter(is_unordered).map(move |earlier| Conflict { earlier, byte })
        };
        self.bytes_of(access).flat_map(of_byte).collect()
    }

    pub fn record(&mut self, access: LdsAccess) {
        let number = self.accesses.len();
        for byte in self.bytes_of(&access).collect::<Vec<_>>() {
            let (kind, history) = (self.kind_at(&access, byte), self.bytes[byte]);
            let released = if access.is_wait { history.atomic.max(history.write) } else { history.atomic };
            if let Some(released) = released.filter(|_| access.is_wait || kind == AccessKind::Atomic) {
                self.order_after(access.wave, released);
            }
            let wrote_it =
                history.write.is_some_and(|write| write == number || self.accesses[write].wave == access.wave);
            let history = &mut self.bytes[byte];
            match kind {
                AccessKind::Read if wrote_it || access.is_wait => {}
                AccessKind::Read => history.read = history.read.or(Some(number)),
                AccessKind::Write => (history.was_written, history.write) = (true, Some(number)),
                AccessKind::Atomic => (history.was_written, history.atomic) = (true, Some(number)),
            }
        }
        self.accesses.push(access);
    }

    pub fn barrier(&mut self) {
        self.bytes
            .iter_mut()
            .for_each(|byte| *byte = ByteHistory { was_written: byte.was_written, ..Default::default() });
        self.accesses.clear();
        self.ordered.clear();
    }

    /// Whether the program runs the first of two instructions before the second, between two barriers.
    pub fn runs_before(&self, first: Address, second: Address) -> bool {
        let turn = |wave, at| self.accesses.iter().position(|it| it.wave == wave && it.instruction == at);
        let in_one_wave = |access: &LdsAccess| Some(turn(access.wave, first)? < turn(access.wave, second)?);
        self.accesses.iter().find_map(in_one_wave).unwrap_or(first < second)
    }

    /// Locks pass from wave to wave, so a wave also comes after all that the releasing one came after.
    fn order_after(&mut self, wave: ThreadId, released: usize) {
        let Some(other) = self.accesses.get(released).map(|it| it.wave).filter(|&other| other != wave) else { return };
        let inherited = self.ordered.iter().filter(|((later, _), _)| *later == other);
        for (earlier, number) in
            inherited.map(|(&(_, it), &number)| (it, number)).chain([(other, released)]).collect::<Vec<_>>()
        {
            let latest = self.ordered.entry((wave, earlier)).or_default();
            *latest = number.max(*latest);
        }
    }

    /// An atomic store is an ordinary instruction. A write after the wave's own atomic is taken for one: it frees a lock.
    fn kind_at(&self, access: &LdsAccess, byte: usize) -> AccessKind {
        let atomic = self.bytes[byte].atomic.and_then(|number| self.accesses.get(number));
        match access.kind {
            AccessKind::Write if atomic.is_some_and(|atomic| atomic.wave == access.wave) => AccessKind::Atomic,
            kind => kind,
        }
    }

    fn bytes_of(&self, access: &LdsAccess) -> impl Iterator<Item = usize> {
        access.lanes.iter().flat_map(|&(_, start)| access.range(start)).filter(|&byte| byte < self.bytes.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `W0@4` is a write of wave 0 at byte 4, `R` a read, `A` an atomic and `S` a wait. Gives the step that races.
    fn first_race(steps: &str) -> Option<&str> {
        let mut history = LdsHistory::new(16);
        steps.split(' ').find(|&step| {
            let Some((who, byte)) = step.split_once('@') else { return (history.barrier(), false).1 };
            let kind = [('W', AccessKind::Write), ('A', AccessKind::Atomic)].iter().find(|it| who.starts_with(it.0));
            let access = LdsAccess {
                wave: ThreadId(who[1..].parse().unwrap()),
                instruction: Address(0),
                kind: kind.map_or(AccessKind::Read, |it| it.1),
                bytes: 4,
                lanes: vec![(0, byte.parse().unwrap())],
                active: LaneSet(1),
                is_wait: who.starts_with('S'),
            };
            let races = !history.conflicts(&access).is_empty();
            history.record(access);
            races
        })
    }

    #[test]
    fn accesses_of_two_waves_race_unless_something_orders_them() {
        for (steps, race) in [
            ("W0@0 R1@0", Some("R1@0")),
            ("R0@0 W1@2", Some("W1@2")),
            ("W0@0 | R1@0 | W0@0", None),
            ("W0@0 R0@0 W0@0 R1@4 R2@4", None),
            ("A0@0 A1@0 R2@0", None),
            ("W0@0 A0@0 A1@0", Some("A1@0")),
            ("A0@0 W1@0", Some("W1@0")),
            // A lock at 8 guards 0, and is freed by an atomic or by a store.
            ("A0@8 R0@0 W0@0 A0@8 A1@8 R1@0 W1@0 W1@8 A2@8 R2@0 W2@0", None),
            ("A0@8 W0@0 A1@8 R1@0", Some("R1@0")),
            ("W0@0 W0@8 S1@8 R1@0", None),
            ("W0@8 W0@0 S1@8 R1@0", Some("R1@0")),
        ] {
            assert_eq!(first_race(steps), race, "{steps}");
        }
    }
}
