//! The verdict on a hang: what each group of waves is doing, from the samples and traces in the journal.

mod grouping;
pub mod loop_analysis;
mod residency;
mod verdict;

use std::rc::Rc;

use serde::Serialize;

use loop_analysis::Iteration;
pub use residency::Residency;
pub use verdict::*;

use crate::inspect::memo::Memo;
use crate::inspect::user_code::is_user_frame;
use crate::journal::Sampling;
use crate::protocol::*;
use crate::session::{Lookup, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Spinning,
    Stuck,
    Barrier,
    Progressing,
}

/// All waves, grouped by what they did between the samples.
pub struct HangGroups {
    /// Smallest first.
    pub groups: Vec<HangGroup>,
    pub samples: usize,
    /// How many waves that a sample saw were gone by the last.
    pub ended: usize,
    /// How many packets, such as kernels and copies, the queues took meanwhile.
    pub packets: u64,
    pub has_loaded_code: bool,
}

pub struct HangGroup {
    pub activity: Option<Activity>,
    /// In the order of their positions, but with the traced wave first.
    pub waves: Vec<ThreadId>,
    /// For a loop: what its traced wave did in one iteration, and the loop's line.
    pub iteration: Option<Iteration>,
    loop_place: Option<CodePlace>,
    /// For a loop that does not wait: the lines that it repeats, outermost first.
    loop_lines: Vec<CodePlace>,
    /// For a barrier: the waves of the same workgroups that are not at one.
    pub waits_for: Vec<ThreadId>,
}

/// `None` unless the program is still where the last sample left it.
pub fn groups(target: &Target) -> Option<Rc<HangGroups>> {
    thread_local!(static GROUPS: Memo<Sampling, (), HangGroups> = const { Memo::new() });
    let sampling = target.sampling()?;
    Some(GROUPS.with(|groups| groups.get(sampling, (), || grouping::groups(target, sampling))))
}

impl HangGroups {
    /// The group that most likely causes the hang: one that spins or is stuck, else one that others wait for.
    pub fn likely_cause(&self) -> Option<&HangGroup> {
        self.groups.iter().min_by_key(|group| match group.activity {
            Some(Activity::Spinning | Activity::Stuck) => 0,
            Some(Activity::Barrier) => 2,
            _ => 1,
        })
    }
}

impl HangGroup {
    /// The line of the program's own code that names the group.
    pub fn user_line(&self, lookup: &Lookup) -> CodePlace {
        let header = self.loop_lines.iter().find(|place| source_text(lookup, place).is_some_and(is_loop_header));
        header.or(self.loop_place.as_ref()).cloned().unwrap_or_else(|| {
            let stack = lookup.get(Backtrace { thread: self.waves[0] }).map_or(&[][..], |stack| stack);
            let innermost = || lookup.frame(self.waves[0], 0).map(CodePlace::from).unwrap_or_default();
            let place = stack.iter().find(|frame| is_user_frame(frame)).map_or_else(innermost, CodePlace::from);
            self.barrier_line(lookup).map_or(place.clone(), |line| CodePlace { line: Some(line), ..place })
        })
    }

    /// Hardware leaves the PC after the barrier, which can be on the next line.
    fn barrier_line(&self, lookup: &Lookup) -> Option<u32> {
        let frame = lookup.frame(self.waves[0], 0).ok().filter(|_| self.activity == Some(Activity::Barrier))?;
        let listing = lookup.listing(self.waves[0], frame.address).ok()?;
        let before = &listing.instructions[listing.index_of(frame.address)?.checked_sub(1)?];
        let (source, here) = before.source.as_ref().zip(frame.source.as_ref())?;
        (crate::isa::is_barrier(&before.text) && source.file == here.file && is_user_frame(frame))
            .then_some(source.line)
    }
}

fn source_text<'a>(lookup: &Lookup<'a>, place: &CodePlace) -> Option<&'a str> {
    let text = lookup.source(&OsText::new(place.file.as_ref()?)).ok()?.line(place.line?)?;
    text.split("//").next()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

fn is_loop_header(text: &str) -> bool {
    words(text).any(|word| matches!(word, "for" | "while" | "do"))
}
