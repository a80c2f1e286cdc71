//! What was seen of a program that seemed to hang. It holds observations only: the verdict is computed from them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::protocol::{Address, CodePlace, LaneSet, ThreadId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// In order. Everything ran freely between two samples.
    pub samples: Vec<Sample>,
    /// At each sample, how many packets the queues had read, if the debugger tells.
    pub packets: Vec<u64>,
    /// At each sample, how many code objects were loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code_objects: Vec<usize>,
    /// Taken between two samples. At least one sample follows them.
    pub traces: Vec<Trace>,
    /// The addresses at which a wave was at a barrier, or just past one.
    pub barriers: Vec<Address>,
}

/// The threads at each address.
pub type Sample = BTreeMap<Address, Vec<ThreadId>>;

/// The address of each thread.
pub fn by_thread(sample: &Sample) -> FxHashMap<ThreadId, Address> {
    sample.iter().flat_map(|(&pc, threads)| threads.iter().map(move |&thread| (thread, pc))).collect()
}

/// One wave, followed instruction by instruction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub wave: ThreadId,
    pub steps: Vec<TraceStep>,
    pub code: BTreeMap<Address, TracedCode>,
    /// The loops that it went through, with the branches that it did not take.
    pub loops: Vec<RangeInclusive<Address>>,
    pub end: TraceEnd,
    /// What the polled address held at the last sample.
    pub polled_later: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceStep {
    pub pc: Address,
    /// A hash of `exec` and of the registers that the instruction reads.
    pub inputs: u64,
    pub lanes: LaneSet,
    /// For a memory access, the first active lane's address and the first eight bytes that it received.
    pub address: Option<u64>,
    pub value: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TracedCode {
    pub text: String,
    /// Innermost first. It is kept only for instructions that a loop may be named by.
    #[serde(with = "escaped_files")]
    pub stack: Vec<CodePlace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TraceEnd {
    /// It ran enough iterations of a loop, or reached the limit on steps.
    Enough,
    KernelEnd,
    /// The last instruction did not finish.
    Blocked,
    /// Time ran out, or the debugger could not go on.
    CutShort,
}

/// A recording has file names as [`OsText`] writes them, with escapes.
mod escaped_files {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::protocol::{CodePlace, OsText};

    pub fn serialize<S: Serializer>(stack: &[CodePlace], serializer: S) -> Result<S::Ok, S::Error> {
        let escape = |place: &CodePlace| place.file.as_ref().map(|file| OsText::new(file).into());
        serializer.collect_seq(stack.iter().map(|place| CodePlace { file: escape(place), ..place.clone() }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<CodePlace>, D::Error> {
        let mut stack = Vec::<CodePlace>::deserialize(deserializer)?;
        for place in &mut stack {
            place.file = place.file.take().map(|file| OsText::from(file).to_string());
        }
        Ok(stack)
    }
}

impl Trace {
    pub fn new(wave: ThreadId) -> Self {
        let (steps, code, loops) = Default::default();
        Self { wave, steps, code, loops, end: TraceEnd::CutShort, polled_later: None }
    }

    pub fn text(&self, pc: Address) -> &str {
        self.code.get(&pc).map_or("", |code| &code.text)
    }

    pub fn covers(&self, pc: Address) -> bool {
        self.code.contains_key(&pc) || self.loops.iter().any(|range| range.contains(&pc))
    }

    /// The length of an iteration, if the last two ran the same instructions on the same values.
    pub fn period(&self) -> Option<usize> {
        let latest_first = || self.steps.iter().rev().map(|step| (step.pc, step.inputs));
        (1..=self.steps.len() / 2)
            .find(|&period| latest_first().take(period).eq(latest_first().skip(period).take(period)))
    }
}
