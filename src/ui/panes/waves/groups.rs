//! Sorts each dispatch's waves into the groups that the tree shows.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diagnosis::hang;
use crate::protocol::{Dim3, Frame};
use crate::session::{DispatchKey, Target, Thread, WaveClass, WaveEntry};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Grouping {
    #[default]
    Place,
    Workgroup,
    Queue,
    State,
    Stack,
}

pub struct TreeGroup {
    pub heading: Heading,
    pub state: GroupState,
    pub wave_entries: Vec<WaveEntry>,
    /// Its workgroups as ranges, made when first drawn.
    pub extent: OnceCell<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Heading {
    Place(Arc<Frame>),
    Workgroup(Option<(Option<Dim3>, Dim3)>),
    Queue(Option<u32>),
    State(GroupState),
    /// One of a hang's groups, by its index.
    Hang(usize),
}

/// Most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupState {
    Faulted,
    AtBreakpoint,
    Stopped,
    Running,
}

impl Grouping {
    pub const ALL: &[Self] = &[Self::Place, Self::Workgroup, Self::Queue, Self::State, Self::Stack];

    pub fn word(self) -> &'static str {
        match self {
            Self::Place => "place",
            Self::Workgroup => "workgroup",
            Self::Queue => "queue",
            Self::State => "state",
            Self::Stack => "stack",
        }
    }
}

impl GroupState {
    pub fn of(target: &Target, thread: &Thread) -> Self {
        let is_at_breakpoint = |frame: &Frame| {
            let mut enabled = target.breakpoints.values().filter(|breakpoint| breakpoint.enabled);
            enabled.any(|breakpoint| breakpoint.locations.iter().any(|location| location.address == frame.address))
        };
        match thread {
            Thread { running: true, .. } => Self::Running,
            Thread { fault: Some(_), .. } => Self::Faulted,
            Thread { frame: Some(frame), .. } if is_at_breakpoint(frame) => Self::AtBreakpoint,
            _ => Self::Stopped,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Faulted => "faulted",
            Self::AtBreakpoint => "at a breakpoint",
            Self::Stopped => "stopped",
            Self::Running => "running",
        }
    }
}

pub fn group(target: &Target, grouping: Grouping, wave_entries: &[WaveEntry]) -> BTreeMap<DispatchKey, Vec<TreeGroup>> {
    let wave_groups = target.threads.wave_groups();
    let sorter = Grouper {
        kinds: &wave_groups.classes,
        states: wave_groups.classes.iter().map(|kind| GroupState::of(target, &kind.example)).collect(),
    };
    let mut homes = match (grouping, hang::groups(target)) {
        // A spinning wave changes line, so after a hang its place is its loop.
        (Grouping::Place, Some(verdict)) => {
            let members = verdict.groups.iter().enumerate();
            let loops: FxHashMap<_, _> =
                members.flat_map(|(index, group)| group.waves.iter().map(move |wave| (wave, index))).collect();
            let key = |wave_entry: &WaveEntry| {
                Some((sorter.kinds[wave_entry.class()].dispatch, *loops.get(&wave_entry.thread)?))
            };
            sorter.by(wave_entries, key, Heading::Hang)
        }
        (Grouping::Place, None) => {
            let place = |kind: &WaveClass| kind.group.or(kind.example.running.then_some(usize::MAX));
            let heading = |index: usize| match wave_groups.groups.get(index) {
                Some(group) => Heading::Place(group.frame.clone()),
                None => Heading::State(GroupState::Running),
            };
            sorter.by_kind(wave_entries, |kind, _| Some((kind.dispatch, place(kind)?)), heading)
        }
        (Grouping::Workgroup, _) => sorter.by_workgroup(wave_entries),
        (Grouping::Queue, _) => {
            let key = |kind: &WaveClass, _| {
                Some((DispatchKey { dispatch: None, ..kind.dispatch }, kind.example.wave()?.queue))
            };
            sorter.by_kind(wave_entries, key, Heading::Queue)
        }
        (Grouping::State | Grouping::Stack, _) => {
            sorter.by_kind(wave_entries, |kind, state| Some((kind.dispatch, state)), Heading::State)
        }
    };
    homes.values_mut().for_each(|groups| groups.sort_by_key(|group| group.state != GroupState::Faulted));
    homes
}

struct Grouper<'a> {
    kinds: &'a [WaveClass],
    /// One for each class of waves.
    states: Vec<GroupState>,
}

impl Grouper<'_> {
    /// The groups come in the order of their keys. A wave without one is left out.
    fn by<K: Ord + Copy>(
        &self,
        wave_entries: &[WaveEntry],
        key: impl Fn(&WaveEntry) -> Option<(DispatchKey, K)>,
        heading: impl Fn(K) -> Heading,
    ) -> BTreeMap<DispatchKey, Vec<TreeGroup>> {
        let mut members = BTreeMap::<_, Vec<WaveEntry>>::new();
        // Neighbours mostly belong together, so runs of them are filed, not single waves.
        for run in wave_entries.chunk_by(|one, next| key(one) == key(next)) {
            if let Some(key) = key(&run[0]) {
                members.entry(key).or_default().extend_from_slice(run);
            }
        }
        let mut homes = BTreeMap::<_, Vec<_>>::new();
        for ((home, key), wave_entries) in members {
            homes.entry(home).or_default().push(self.gather(heading(key), wave_entries));
        }
        homes
    }

    fn by_kind<K: Ord + Copy>(
        &self,
        wave_entries: &[WaveEntry],
        key: impl Fn(&WaveClass, GroupState) -> Option<(DispatchKey, K)>,
        heading: impl Fn(K) -> Heading,
    ) -> BTreeMap<DispatchKey, Vec<TreeGroup>> {
        let keys: Vec<_> = self.kinds.iter().zip(&self.states).map(|(kind, &state)| key(kind, state)).collect();
        self.by(wave_entries, |wave_entry| keys[wave_entry.class()], heading)
    }

    /// The entries are in this order already.
    fn by_workgroup(&self, wave_entries: &[WaveEntry]) -> BTreeMap<DispatchKey, Vec<TreeGroup>> {
        let home = |wave_entry: &WaveEntry| self.kinds[wave_entry.class()].dispatch;
        let workgroup =
            |wave_entry: &WaveEntry| wave_entry.position.map(|position| (position.cluster, position.workgroup));
        let groups = |dispatch: &[WaveEntry]| {
            let runs = dispatch.chunk_by(|one, next| workgroup(one) == workgroup(next));
            runs.map(|run| self.gather(Heading::Workgroup(workgroup(&run[0])), run.into())).collect()
        };
        wave_entries.chunk_by(|one, next| home(one) == home(next)).map(|run| (home(&run[0]), groups(run))).collect()
    }

    fn gather(&self, heading: Heading, wave_entries: Vec<WaveEntry>) -> TreeGroup {
        let state =
            wave_entries.iter().map(|wave_entry| self.states[wave_entry.class()]).min().unwrap_or(GroupState::Stopped);
        TreeGroup { heading, state, wave_entries, extent: OnceCell::new() }
    }
}
