//! Sorts each dispatch's waves into the groups that the tree shows.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diagnosis::hang;
use crate::protocol::{Dim3, Frame};
use crate::session::{Home, Kind, Seat, Target, Thread};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Grouping {
    #[default]
    Place,
    Workgroup,
    Queue,
    State,
    Stack,
}

pub struct WaveGroup {
    pub heading: Heading,
    pub state: State,
    pub seats: Vec<Seat>,
    /// Its workgroups as ranges, made when first drawn.
    pub extent: OnceCell<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Heading {
    Place(Arc<Frame>),
    Workgroup(Option<(Option<Dim3>, Dim3)>),
    Queue(Option<u32>),
    State(State),
    /// One of a hang's groups, by its index.
    Hang(usize),
}

/// Most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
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

impl State {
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

pub fn group(target: &Target, grouping: Grouping, seats: &[Seat]) -> BTreeMap<Home, Vec<WaveGroup>> {
    let census = target.threads.census();
    let sorter = Sorter {
        kinds: &census.kinds,
        states: census.kinds.iter().map(|kind| State::of(target, &kind.example)).collect(),
    };
    let mut homes = match (grouping, hang::verdict(target)) {
        // A spinning wave changes line, so after a hang its place is its loop.
        (Grouping::Place, Some(verdict)) => {
            let members = verdict.groups.iter().enumerate();
            let loops: FxHashMap<_, _> =
                members.flat_map(|(index, group)| group.waves.iter().map(move |wave| (wave, index))).collect();
            let key = |seat: &Seat| Some((sorter.kinds[seat.kind()].home, *loops.get(&seat.thread)?));
            sorter.by(seats, key, Heading::Hang)
        }
        (Grouping::Place, None) => {
            let place = |kind: &Kind| kind.group.or(kind.example.running.then_some(usize::MAX));
            let heading = |index: usize| match census.groups.get(index) {
                Some(group) => Heading::Place(group.frame.clone()),
                None => Heading::State(State::Running),
            };
            sorter.by_kind(seats, |kind, _| Some((kind.home, place(kind)?)), heading)
        }
        (Grouping::Workgroup, _) => sorter.by_workgroup(seats),
        (Grouping::Queue, _) => {
            let key = |kind: &Kind, _| Some(((kind.home.0, kind.home.1, None), kind.example.wave()?.queue));
            sorter.by_kind(seats, key, Heading::Queue)
        }
        (Grouping::State | Grouping::Stack, _) => {
            sorter.by_kind(seats, |kind, state| Some((kind.home, state)), Heading::State)
        }
    };
    homes.values_mut().for_each(|groups| groups.sort_by_key(|group| group.state != State::Faulted));
    homes
}

struct Sorter<'a> {
    kinds: &'a [Kind],
    /// One for each kind.
    states: Vec<State>,
}

impl Sorter<'_> {
    /// The groups come in the order of their keys. A wave without one is left out.
    fn by<K: Ord + Copy>(
        &self,
        seats: &[Seat],
        key: impl Fn(&Seat) -> Option<(Home, K)>,
        heading: impl Fn(K) -> Heading,
    ) -> BTreeMap<Home, Vec<WaveGroup>> {
        let mut members = BTreeMap::<_, Vec<Seat>>::new();
        // Neighbours mostly belong together, so runs of them are filed, not single waves.
        for run in seats.chunk_by(|one, next| key(one) == key(next)) {
            if let Some(key) = key(&run[0]) {
                members.entry(key).or_default().extend_from_slice(run);
            }
        }
        let mut homes = BTreeMap::<_, Vec<_>>::new();
        for ((home, key), seats) in members {
            homes.entry(home).or_default().push(self.gather(heading(key), seats));
        }
        homes
    }

    fn by_kind<K: Ord + Copy>(
        &self,
        seats: &[Seat],
        key: impl Fn(&Kind, State) -> Option<(Home, K)>,
        heading: impl Fn(K) -> Heading,
    ) -> BTreeMap<Home, Vec<WaveGroup>> {
        let keys: Vec<_> = self.kinds.iter().zip(&self.states).map(|(kind, &state)| key(kind, state)).collect();
        self.by(seats, |seat| keys[seat.kind()], heading)
    }

    /// The seats are in this order already.
    fn by_workgroup(&self, seats: &[Seat]) -> BTreeMap<Home, Vec<WaveGroup>> {
        let home = |seat: &Seat| self.kinds[seat.kind()].home;
        let workgroup = |seat: &Seat| seat.position.map(|position| (position.cluster, position.workgroup));
        let groups = |dispatch: &[Seat]| {
            let runs = dispatch.chunk_by(|one, next| workgroup(one) == workgroup(next));
            runs.map(|run| self.gather(Heading::Workgroup(workgroup(&run[0])), run.into())).collect()
        };
        seats.chunk_by(|one, next| home(one) == home(next)).map(|run| (home(&run[0]), groups(run))).collect()
    }

    fn gather(&self, heading: Heading, seats: Vec<Seat>) -> WaveGroup {
        let state = seats.iter().map(|seat| self.states[seat.kind()]).min().unwrap_or(State::Stopped);
        WaveGroup { heading, state, seats, extent: OnceCell::new() }
    }
}
