//! A job's GPU processes as the user steers them: their numbers and states, and which of them commands act on.
//!
//! Here any such process is a rank. One that no launcher has numbered goes by its pid.

use itertools::Itertools;

use super::{DebuggerStatus, ExitStatus, Session, Target};
use crate::journal::{DebuggerId, RankChoice};
use crate::protocol::{InferiorId, StopReason, ranges};

/// All ranks' waves are listed at each stop while that makes no more than this. Past it they are only counted, and a
/// rank's waves are listed when it is selected.
const MAX_LISTED_THREADS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RankName {
    Rank(u32),
    Process(u32),
}

#[derive(Clone, Copy)]
pub struct Rank<'a> {
    pub name: RankName,
    pub debugger: DebuggerId,
    pub target: &'a Target,
}

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RankState {
    Faulted,
    /// Its debugger ended before it did.
    Lost,
    /// It died of a signal, or exited with a code other than 0.
    Failed,
    Stopped,
    Running,
    Starting,
    Ended,
}

impl RankName {
    pub fn number(self) -> u32 {
        let (Self::Rank(number) | Self::Process(number)) = self;
        number
    }

    /// `ranks 0-6`, `process 4182`, or both kinds.
    pub fn list(names: impl IntoIterator<Item = Self>) -> String {
        let names = names.into_iter().sorted().dedup().collect_vec();
        let kinds = names.chunk_by(|one, next| std::mem::discriminant(one) == std::mem::discriminant(next));
        let list = |names: &[Self]| {
            let numbers = ranges(names.iter().map(|name| name.number().into()));
            format!("{} {numbers}", names[0].noun(names.len()))
        };
        kinds.map(list).join(" and ")
    }

    pub fn noun(self, count: usize) -> &'static str {
        match (self, count) {
            (Self::Rank(_), 1) => "rank",
            (Self::Rank(_), _) => "ranks",
            (Self::Process(_), 1) => "process",
            (Self::Process(_), _) => "processes",
        }
    }
}

impl std::fmt::Display for RankName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", self.noun(1), self.number())
    }
}

impl RankState {
    /// Whether it has a process that its debugger can move.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Faulted | Self::Stopped | Self::Running)
    }

    pub fn is_stopped(self) -> bool {
        matches!(self, Self::Faulted | Self::Stopped)
    }
}

impl Session {
    /// In the order of their names. The root is one of them if it uses a GPU itself. Outside a job there are none.
    pub fn ranks(&self) -> Vec<Rank<'_>> {
        let debuggers = self.followed().map(|(debugger, ..)| debugger).chain([self.root()]);
        let mut ranks = debuggers.filter_map(|debugger| self.rank(debugger)).collect_vec();
        ranks.sort_by_key(|rank| rank.name);
        ranks
    }

    pub fn rank(&self, debugger: DebuggerId) -> Option<Rank<'_>> {
        let target = self.target(debugger);
        let name = match &target.process {
            Some(process) => process.rank.map_or(RankName::Process(process.pid), RankName::Rank),
            None if !self.is_job() || target.is_launcher() => return None,
            None => RankName::Process(target.inferior(InferiorId::FIRST)?.pid?),
        };
        Some(Rank { name, debugger, target })
    }

    /// How many of the ranks that the launcher has promised have no debugger yet.
    pub fn ranks_to_come(&self) -> usize {
        let size = self.followed().filter_map(|(.., process)| process.ranks).max().unwrap_or(0) as usize;
        size.saturating_sub(self.followed().filter_map(|(.., process)| process.rank).unique().count())
    }

    pub fn is_chosen(&self, rank: Rank) -> bool {
        match &self.rank_choice {
            RankChoice::All => true,
            RankChoice::Selected => rank.debugger == self.current,
            RankChoice::Ranges(ranges) => {
                ranges.iter().any(|&(first, last)| (first..=last).contains(&rank.name.number()))
            }
        }
    }

    /// The debuggers that continue, step and interrupt act on.
    ///
    /// A running launcher is left alone while it has ranks, because it carries their output and messages.
    pub fn chosen_debuggers(&self) -> Vec<DebuggerId> {
        if !self.is_job() || self.rank_choice == RankChoice::Selected {
            return vec![self.current];
        }
        let live = self.ranks().into_iter().filter(|rank| rank.target.rank_state().is_live()).collect_vec();
        let launcher = Some(self.root()).filter(|&root| {
            let is_stopped = self.target(root).rank_state().is_stopped() && self.rank_choice == RankChoice::All;
            self.rank(root).is_none() && (live.is_empty() || is_stopped)
        });
        live.into_iter().filter(|&rank| self.is_chosen(rank)).map(|rank| rank.debugger).chain(launcher).collect()
    }

    /// Whether a rank's waves are few enough to be listed while another rank is selected.
    pub fn is_worth_listing(&self, debugger: DebuggerId) -> bool {
        let target = self.target(debugger);
        let promised = target.process.as_ref().and_then(|process| process.ranks).unwrap_or(0) as usize;
        let ranks = promised.max(self.followed_count());
        debugger == self.current || target.threads.len().saturating_mul(ranks) <= MAX_LISTED_THREADS
    }
}

impl Target {
    /// Needs no list of threads.
    pub fn rank_state(&self) -> RankState {
        let is_fault = matches!(self.stop.as_ref().map(|stop| &stop.reason), Some(StopReason::Signal(signal)) if signal.is_fault());
        match (self.ending(), &self.status) {
            (Some(ExitStatus::Exited(0) | ExitStatus::Released), _) => RankState::Ended,
            (Some(_), _) => RankState::Failed,
            (None, DebuggerStatus::Ended(_)) => RankState::Lost,
            // In non-stop mode its other threads run on.
            _ if self.is_running() && (!self.non_stop || self.stop.is_none() || self.hides_stops()) => {
                RankState::Running
            }
            _ if is_fault => RankState::Faulted,
            _ if self.stop.is_some() => RankState::Stopped,
            _ => RankState::Starting,
        }
    }

    /// The node that its process is on, if that is not wavebreak's own.
    pub fn host(&self) -> Option<&str> {
        self.process.as_ref()?.host.as_deref()
    }

    pub(super) fn printed_lines(&self) -> usize {
        self.inferior(InferiorId::FIRST).map_or(0, |inferior| inferior.output.since(0).1)
    }

    /// How the process of its first inferior ended.
    pub fn ending(&self) -> Option<&ExitStatus> {
        self.inferior(InferiorId::FIRST)?.ending.as_ref()
    }
}
