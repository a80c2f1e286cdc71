//! The waves, sorted and grouped by where they are. It is taken once for each change of the threads.
//!
//! A pass over eight GPUs' threads takes a third of a frame's time. Over their entries it takes a tenth of that.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Thread;
use super::user_callers::UserCallers;
use crate::protocol::{Address, Frame, InferiorId, Position, SourceLine, ThreadId};

/// How many backtraces a stop is worth, to place waves that are in library code.
const MAX_BACKTRACES: usize = 128;

#[derive(Default)]
pub struct WaveGroups {
    /// All known waves, running ones too, by dispatch and then by position.
    pub entries: Vec<WaveEntry>,
    pub waves: usize,
    pub classes: Vec<WaveClass>,
    /// The stopped waves. Faulted groups first, then smallest first.
    pub groups: Vec<PlaceGroup>,
    pub hosts: Vec<ThreadId>,
    /// Whether any thread, on the host too, has faulted.
    pub has_fault: bool,
    /// The waves whose backtraces would tell the program's lines behind library code. Too many are left out.
    pub(super) in_headers: Vec<ThreadId>,
    pub at_line: FxHashMap<SourceLine, usize>,
    pub at_address: FxHashMap<(InferiorId, Address), usize>,
}

#[derive(Clone, Copy)]
pub struct WaveEntry {
    pub thread: ThreadId,
    pub position: Option<Position>,
    class: u32,
}

/// Waves that differ in nothing but their positions.
pub struct WaveClass {
    /// Its frame is the one that is shown, which may lie outside the innermost.
    pub example: Thread,
    pub dispatch: DispatchKey,
    /// Its index in [`WaveGroups::groups`], if its place is known.
    pub group: Option<usize>,
    waves: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DispatchKey {
    pub inferior: InferiorId,
    pub agent: Option<u32>,
    pub dispatch: Option<u32>,
}

/// The waves of one dispatch on one line of one function; without line information, at one address.
pub struct PlaceGroup {
    pub inferior: InferiorId,
    pub dispatch: Option<u32>,
    /// The frame of its first wave.
    pub frame: Arc<Frame>,
    pub faulted: bool,
    /// In the order of their positions in the dispatch.
    pub threads: Vec<ThreadId>,
}

impl WaveEntry {
    /// Its index in [`WaveGroups::kinds`].
    pub fn class(&self) -> usize {
        self.class as usize
    }
}

impl WaveGroups {
    pub(super) fn of<'a>(threads: impl Iterator<Item = &'a Thread>, callers: &UserCallers) -> Self {
        let mut wave_groups = Self::default();
        wave_groups.add_wave(threads, callers);
        wave_groups.waves = wave_groups.entries.len();
        wave_groups.show_user_lines(callers);
        wave_groups.group();
        for WaveClass { example, waves, .. } in &wave_groups.classes {
            let Some(frame) = &example.frame else { continue };
            *wave_groups.at_address.entry((example.inferior, frame.address)).or_default() += waves;
            if let Some(source) = &frame.source {
                *wave_groups.at_line.entry(source.clone()).or_default() += waves;
            }
        }
        wave_groups
    }

    /// The wave most worth a look: a faulted one, else one of the smallest group.
    pub fn odd_wave(&self) -> Option<ThreadId> {
        self.groups.first().map(|group| group.threads[0])
    }

    fn add_wave<'a>(&mut self, threads: impl Iterator<Item = &'a Thread>, callers: &UserCallers) {
        let mut known = FxHashMap::default();
        let mut latest = None;
        for thread in threads {
            self.has_fault |= thread.fault.is_some();
            if !thread.is_wave() {
                self.hosts.extend(thread.is_host().then_some(thread.id));
                continue;
            }
            let wave = thread.wave();
            let key = DispatchKey {
                inferior: thread.inferior,
                agent: wave.and_then(|wave| wave.agent),
                dispatch: wave.and_then(|wave| wave.dispatch),
            };
            // Waves that were listed together share their frame and name, so pointers tell most of them apart.
            let shared = (thread.frame.as_ref().map(Arc::as_ptr), thread.name.as_deref().map(str::as_ptr));
            let caller = callers.of_call(thread).map(|caller| caller.as_ref().map(|caller| Arc::as_ptr(&caller.frame)));
            let class_key = (key, wave.map(|wave| wave.queue), shared, caller, thread.running, thread.fault.is_some());
            let kind = match latest {
                Some((before, kind)) if before == class_key => kind,
                _ => *known.entry(class_key).or_insert_with(|| {
                    self.classes.push(WaveClass { example: thread.clone(), dispatch: key, group: None, waves: 0 });
                    self.classes.len() - 1
                }),
            };
            latest = Some((class_key, kind));
            self.classes[kind].waves += 1;
            let position = wave.and_then(|wave| wave.position);
            self.entries.push(WaveEntry { thread: thread.id, position, class: kind as u32 });
        }
        self.entries.sort_by_key(|wave_entry| (self.classes[wave_entry.class()].dispatch, wave_entry.position));
    }

    /// Shows waves in library code on the program's own line, and others at one pc in one frame.
    /// GDB hides the inlined calls that begin at a pc only from the wave that reported a stop there.
    fn show_user_lines(&mut self, callers: &UserCallers) {
        let examples = || self.classes.iter().map(|class| &class.example);
        let places: Vec<_> = examples().filter(|wave| callers.lacks_place(wave)).map(|wave| wave.id).collect();
        let lacks_call: Vec<_> = examples().map(|wave| callers.lacks_call(wave)).collect();
        let calls = self.entries.iter().filter(|entry| lacks_call[entry.class()]).map(|entry| entry.thread);
        let calls = calls.take(MAX_BACKTRACES + 1).collect();
        self.in_headers = [places, calls].into_iter().filter(|waves| waves.len() <= MAX_BACKTRACES).flatten().collect();

        let mut at_pc = FxHashMap::default();
        for WaveClass { example, .. } in &self.classes {
            let frame = example.frame.as_ref().filter(|frame| frame.is_user_code());
            if let Some(frame) = frame {
                let known = at_pc.entry((example.inferior, frame.address)).or_insert_with(|| frame.clone());
                if example.stop.is_some() {
                    *known = frame.clone();
                }
            }
        }
        for WaveClass { example, .. } in &mut self.classes {
            let Some(own) = &example.frame else { continue };
            let caller = callers.of(example).map(|caller| &caller.frame);
            example.frame = Some(at_pc.get(&(example.inferior, own.address)).or(caller).unwrap_or(own).clone());
        }
    }

    fn group(&mut self) {
        let mut known = FxHashMap::default();
        let mut index_of_kind = vec![None; self.classes.len()];
        let mut groups = Vec::new();
        for wave_entry in &self.entries {
            let WaveClass { example, dispatch: key, .. } = &self.classes[wave_entry.class()];
            let Some(frame) = &example.frame else { continue };
            let index = *index_of_kind[wave_entry.class()].get_or_insert_with(|| {
                let (faulted, place) = (example.fault.is_some(), frame.source.as_ref().ok_or(frame.address));
                *known.entry((key, faulted, frame.name(), place)).or_insert_with(|| {
                    let DispatchKey { inferior, dispatch, .. } = *key;
                    groups.push(PlaceGroup { inferior, dispatch, frame: frame.clone(), faulted, threads: Vec::new() });
                    groups.len() - 1
                })
            });
            groups[index].threads.push(wave_entry.thread);
        }

        let mut groups: Vec<_> = groups.into_iter().enumerate().collect();
        groups.sort_by_key(|(_, group)| {
            (!group.faulted, group.threads.len(), group.inferior, group.frame.address, group.threads[0])
        });
        let ranks: FxHashMap<_, _> = groups.iter().enumerate().map(|(rank, (index, _))| (*index, rank)).collect();
        for (kind, index) in self.classes.iter_mut().zip(index_of_kind) {
            kind.group = index.map(|index| ranks[&index]);
        }
        self.groups = groups.into_iter().map(|(_, group)| group).collect();
    }
}
