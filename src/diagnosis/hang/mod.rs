//! The verdict on a hang: what each group of waves is doing, from the samples and traces in the journal.

mod grouping;
pub mod loop_analysis;
mod report;

use std::rc::Rc;

use serde::Serialize;

use loop_analysis::Iteration;
pub use report::{HangReport, hang_report};

use crate::inspect::memo::Memo;
use crate::inspect::user_code::is_user_frame;
use crate::journal::{CodePlace, Sampling};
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

impl Activity {
    pub fn word(activity: Option<Self>) -> &'static str {
        match activity {
            Some(Self::Spinning) => "spinning",
            Some(Self::Stuck) => "stuck",
            Some(Self::Barrier) => "barrier",
            Some(Self::Progressing) => "progressing",
            None => "unknown",
        }
    }
}

pub struct HangVerdict {
    /// Smallest first.
    pub groups: Vec<HangGroup>,
    pub samples: usize,
    /// How many waves that a sample saw were gone by the last.
    pub ended: usize,
    /// How many packets, such as kernels and copies, the queues took meanwhile.
    pub packets: u64,
}

pub struct HangGroup {
    pub activity: Option<Activity>,
    /// In the order of their positions, but with the traced wave first.
    pub waves: Vec<ThreadId>,
    /// For a loop: what its traced wave did, and the line that names it.
    pub turn: Option<Iteration>,
    loop_spot: Option<CodePlace>,
    /// For a barrier: the waves of the same workgroups that are not at one.
    pub waits_for: Vec<ThreadId>,
}

/// `None` unless the program stands where a sampling left it.
pub fn verdict(target: &Target) -> Option<Rc<HangVerdict>> {
    thread_local!(static VERDICTS: Memo<Sampling, (), HangVerdict> = const { Memo::new() });
    let sampling = target.sampling()?;
    Some(VERDICTS.with(|verdicts| verdicts.get(sampling, (), || grouping::verdict(target, sampling))))
}

impl HangVerdict {
    /// The group most likely to blame: one that spins or is stuck, else one that others wait for.
    pub fn odd_group(&self) -> Option<&HangGroup> {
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
        self.loop_spot.clone().unwrap_or_else(|| {
            let stack = lookup.get(Backtrace { thread: self.waves[0] }).map_or(&[][..], |stack| stack);
            let innermost = || lookup.frame(self.waves[0], 0).map(CodePlace::from).unwrap_or_default();
            let spot = stack.iter().find(|frame| is_user_frame(frame)).map_or_else(innermost, CodePlace::from);
            self.barrier_line(lookup).map_or(spot.clone(), |line| CodePlace { line: Some(line), ..spot })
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
