//! Builds the tree's rows as one flat vector. Rows hold no text: that is made for those in view.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::filter::Filter;
use crate::diagnosis::hang;
use crate::journal::Spot;
use crate::protocol::{Dim3, Frame, InferiorId, ThreadId};
use crate::session::{Lookup, Target, Thread};

/// With more inferiors than this, only the focused one starts open.
const FEW_INFERIORS: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Grouping {
    #[default]
    Place,
    Workgroup,
    Queue,
    State,
    Stack,
}

pub struct Shape<'a> {
    pub grouping: Grouping,
    pub filter: &'a str,
    pub folds: &'a FxHashMap<Key, bool>,
}

pub struct Row {
    pub depth: u8,
    pub node: Node,
    /// Set for a row that can fold.
    pub key: Option<Box<Key>>,
    pub is_open: bool,
}

pub enum Node {
    Inferior(InferiorId),
    Gpu {
        agent: Option<u32>,
        waves: usize,
        example: ThreadId,
    },
    Dispatch {
        number: Option<u32>,
        waves: usize,
        example: ThreadId,
    },
    /// How many of the dispatch's waves are on the GPU.
    Residency {
        number: Option<u32>,
        waves: usize,
        example: ThreadId,
    },
    Group(Box<WaveGroup>),
    Host(Vec<ThreadId>),
    Thread(ThreadId),
    /// A frame that these threads' stacks share, or `None` for stacks that are not known.
    Frame {
        site: Option<Spot>,
        threads: Vec<ThreadId>,
        /// The outermost frame after a fork.
        is_first: bool,
    },
}

pub struct WaveGroup {
    pub heading: Heading,
    pub state: State,
    pub threads: Vec<ThreadId>,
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

/// What identifies a row from one stop to the next.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Inferior(InferiorId),
    Host(InferiorId),
    Gpu(InferiorId, Option<u32>),
    Dispatch(Home),
    Group(Home, Heading),
    /// A hash of the frames from the outermost on.
    Stack(u64),
}

/// An inferior, an agent and a dispatch.
type Home = (InferiorId, Option<u32>, Option<u32>);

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

impl Row {
    pub fn first_thread(&self) -> Option<ThreadId> {
        self.threads().first().copied()
    }

    pub fn holds(&self, thread: Option<ThreadId>) -> bool {
        thread.is_some_and(|thread| self.threads().contains(&thread))
    }

    fn threads(&self) -> &[ThreadId] {
        match &self.node {
            Node::Thread(thread) => std::slice::from_ref(thread),
            Node::Group(group) => &group.threads,
            Node::Host(threads) | Node::Frame { threads, .. } => threads,
            _ => &[],
        }
    }
}

pub fn build(lookup: &Lookup, shape: &Shape) -> Vec<Row> {
    let target = lookup.target;
    let mut filter = Filter::new(target, shape.filter);
    if shape.grouping == Grouping::Stack {
        return super::stacks::build(lookup, shape.folds, |thread| filter.admits(thread));
    }
    let mut groups = group_waves(target, shape.grouping, &mut filter);
    let mut hosts = BTreeMap::<InferiorId, Vec<ThreadId>>::new();
    for thread in target
        .threads
        .census()
        .hosts
        .iter()
        .filter_map(|&id| target.threads.get(id))
        .filter(|thread| filter.admits(thread))
    {
        hosts.entry(thread.inferior).or_default().push(thread.id);
    }

    let mut builder = Builder { rows: Vec::new(), folds: shape.folds };
    for &inferior in target.inferiors.keys() {
        let later = groups.split_off(&(InferiorId(inferior.0.saturating_add(1)), None, None));
        let own = std::mem::replace(&mut groups, later);
        let is_usually_open = target.inferiors.len() <= FEW_INFERIORS || inferior == target.focus.inferior;
        if !builder.branch(0, Node::Inferior(inferior), Key::Inferior(inferior), is_usually_open) {
            continue;
        }
        let has_waves = !own.is_empty();
        builder.gpus(own, shape);
        if let Some(threads) = hosts.remove(&inferior)
            && builder.branch(1, Node::Host(threads.clone()), Key::Host(inferior), !has_waves)
        {
            builder.leaves(2, &threads);
        }
    }
    builder.rows
}

fn group_waves(target: &Target, grouping: Grouping, filter: &mut Filter) -> BTreeMap<Home, Vec<WaveGroup>> {
    let mut homes = BTreeMap::<Home, Vec<WaveGroup>>::new();
    let group = |heading, state, threads| WaveGroup { heading, state, threads, extent: OnceCell::new() };
    // A spinning wave changes line, so after a hang its place is its loop.
    if let Some(verdict) = hang::verdict(target).filter(|_| grouping == Grouping::Place) {
        for (index, members) in verdict.groups.iter().enumerate() {
            let waves =
                members.waves.iter().filter_map(|&id| target.threads.get(id)).filter(|wave| filter.admits(wave));
            let waves =
                waves.filter_map(|wave| Some(((wave.inferior, wave.wave()?.agent, wave.wave()?.dispatch), wave.id)));
            for (home, threads) in itertools::Itertools::into_group_map(waves) {
                homes.entry(home).or_default().push(group(Heading::Hang(index), State::Stopped, threads));
            }
        }
        return homes;
    }
    if grouping == Grouping::Place {
        let refused: FxHashSet<_> = if filter.admits_all() {
            FxHashSet::default()
        } else {
            target.threads.iter().filter(|thread| !filter.admits(thread)).map(|thread| thread.id).collect()
        };
        for place in &target.threads.census().groups {
            let threads: Vec<_> = place.threads.iter().copied().filter(|id| !refused.contains(id)).collect();
            let state = if place.faulted { State::Faulted } else { State::Stopped };
            if !threads.is_empty() {
                homes.entry((place.inferior, place.agent, place.dispatch)).or_default().push(group(
                    Heading::Place(place.frame.clone()),
                    state,
                    threads,
                ));
            }
        }
        if target.threads.running() == 0 {
            return homes;
        }
    }

    // Neighbours mostly belong together, so runs of them are sorted and joined, not single waves.
    let mut runs: Vec<(_, State, Vec<ThreadId>)> = Vec::new();
    for thread in
        target.threads.iter().filter(|thread| (grouping != Grouping::Place || thread.running) && filter.admits(thread))
    {
        let Some(wave) = thread.wave() else { continue };
        let state = State::of(target, thread);
        let home = (thread.inferior, wave.agent, wave.dispatch.filter(|_| grouping != Grouping::Queue));
        let key = match grouping {
            Grouping::Workgroup => {
                (home, None, None, wave.position.map(|position| (position.cluster, position.workgroup)))
            }
            Grouping::Queue => (home, None, Some(wave.queue), None),
            Grouping::Place | Grouping::State | Grouping::Stack => (home, Some(state), None, None),
        };
        match runs.last_mut().filter(|run| run.0 == key) {
            Some((_, most_urgent, threads)) => {
                *most_urgent = state.min(*most_urgent);
                threads.push(thread.id);
            }
            None => runs.push((key, state, vec![thread.id])),
        }
    }
    runs.sort_by_key(|run| run.0);
    runs.dedup_by(|later, run| {
        if later.0 == run.0 {
            run.1 = run.1.min(later.1);
            run.2.append(&mut later.2);
        }
        later.0 == run.0
    });
    for ((home, own_state, queue, workgroup), state, threads) in runs {
        let heading =
            own_state.map(Heading::State).or(queue.map(Heading::Queue)).unwrap_or(Heading::Workgroup(workgroup));
        homes.entry(home).or_default().push(group(heading, state, threads));
    }
    homes.values_mut().for_each(|groups| groups.sort_by_key(|group| group.state != State::Faulted));
    homes
}

struct Builder<'a> {
    rows: Vec<Row>,
    folds: &'a FxHashMap<Key, bool>,
}

impl Builder<'_> {
    /// Gives whether the row is open.
    fn branch(&mut self, depth: u8, node: Node, key: Key, is_usually_open: bool) -> bool {
        let is_open = self.folds.get(&key).copied().unwrap_or(is_usually_open);
        self.rows.push(Row { depth, node, key: Some(Box::new(key)), is_open });
        is_open
    }

    fn leaves(&mut self, depth: u8, threads: &[ThreadId]) {
        self.rows.extend(threads.iter().map(|&thread| Row {
            depth,
            node: Node::Thread(thread),
            key: None,
            is_open: false,
        }));
    }

    fn gpus(&mut self, homes: BTreeMap<Home, Vec<WaveGroup>>, shape: &Shape) {
        let count = |groups: &[WaveGroup]| groups.iter().map(|group| group.threads.len()).sum::<usize>();
        let mut per_agent = BTreeMap::<_, usize>::new();
        homes.iter().for_each(|(home, groups)| *per_agent.entry(home.1).or_default() += count(groups));
        let mut is_gpu_open = false;
        for (home @ (inferior, agent, number), groups) in homes {
            let (waves, example) =
                (count(&groups), groups.iter().map(|group| group.threads[0]).min().unwrap_or(ThreadId(0)));
            if let Some(waves) = per_agent.remove(&agent) {
                is_gpu_open = self.branch(1, Node::Gpu { agent, waves, example }, Key::Gpu(inferior, agent), true);
            }
            let has_dispatches = shape.grouping != Grouping::Queue;
            if !is_gpu_open
                || (has_dispatches
                    && !self.branch(2, Node::Dispatch { number, waves, example }, Key::Dispatch(home), true))
            {
                continue;
            }
            let depth = 2 + u8::from(has_dispatches);
            for group in groups {
                let key = Key::Group(home, group.heading.clone());
                if self.branch(depth, Node::Group(Box::new(group)), key, !shape.filter.is_empty()) {
                    let threads = self.rows.last().map(|row| row.threads().to_vec()).unwrap_or_default();
                    self.leaves(depth + 1, &threads);
                }
            }
            if has_dispatches && shape.filter.is_empty() {
                self.rows.push(Row {
                    depth,
                    node: Node::Residency { number, waves, example },
                    key: None,
                    is_open: false,
                });
            }
        }
    }
}
