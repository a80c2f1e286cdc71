//! The stopped waves, grouped by where they stand. It is taken once for each change of the threads.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Thread;
use crate::protocol::{Address, Frame, InferiorId, SourceLine, ThreadId};

#[derive(Default)]
pub struct Census {
    /// Faulted groups first, then smallest first.
    pub groups: Vec<PlaceGroup>,
    /// All known waves, running ones too.
    pub waves: usize,
    pub hosts: Vec<ThreadId>,
    /// Whether any thread, on the host too, has faulted.
    pub has_fault: bool,
    pub at_line: FxHashMap<SourceLine, usize>,
    pub at_address: FxHashMap<(InferiorId, Address), usize>,
}

/// The waves of one dispatch on one line of one function; without line information, at one address.
pub struct PlaceGroup {
    pub inferior: InferiorId,
    pub agent: Option<u32>,
    pub dispatch: Option<u32>,
    /// The frame of its first wave.
    pub frame: Arc<Frame>,
    pub faulted: bool,
    /// In the order of their positions in the dispatch.
    pub threads: Vec<ThreadId>,
}

impl Census {
    pub(super) fn take<'a>(threads: impl Iterator<Item = &'a Thread>) -> Self {
        let mut census = Self::default();
        // Waves that were listed together share their frame, so most are sorted by pointer alone.
        let mut by_frame = FxHashMap::<_, Vec<&Thread>>::default();
        for thread in threads {
            census.has_fault |= thread.fault.is_some();
            if !thread.is_wave() {
                census.hosts.extend(thread.is_host().then_some(thread.id));
                continue;
            }
            census.waves += 1;
            if let Some(frame) = &thread.frame {
                let dispatch = thread.wave().map(|wave| (wave.agent, wave.dispatch));
                by_frame
                    .entry((thread.inferior, dispatch, thread.fault.is_some(), Arc::as_ptr(frame)))
                    .or_default()
                    .push(thread);
            }
        }

        let mut by_place = FxHashMap::<_, Vec<&Thread>>::default();
        for ((inferior, dispatch, faulted, _), mut waves) in by_frame {
            let Some(frame) = waves[0].frame.as_deref() else { continue };
            *census.at_address.entry((inferior, frame.address)).or_default() += waves.len();
            if let Some(source) = &frame.source {
                *census.at_line.entry(source.clone()).or_default() += waves.len();
            }
            let place = frame.source.as_ref().ok_or(frame.address);
            by_place.entry((inferior, dispatch, faulted, frame.name(), place)).or_default().append(&mut waves);
        }

        census.groups = by_place.into_values().filter_map(PlaceGroup::of).collect();
        census.groups.sort_by_key(|group| {
            (!group.faulted, group.threads.len(), group.inferior, group.frame.address, group.threads[0])
        });
        census
    }

    /// The wave most worth a look: a faulted one, else one of the smallest group.
    pub fn odd_wave(&self) -> Option<ThreadId> {
        self.groups.first().map(|group| group.threads[0])
    }
}

impl PlaceGroup {
    fn of(mut waves: Vec<&Thread>) -> Option<Self> {
        waves.sort_by_key(|thread| (thread.wave().and_then(|wave| wave.position), thread.id));
        let first = waves.first()?;
        Some(Self {
            inferior: first.inferior,
            agent: first.wave().and_then(|wave| wave.agent),
            dispatch: first.wave().and_then(|wave| wave.dispatch),
            frame: first.frame.clone()?,
            faulted: first.fault.is_some(),
            threads: waves.iter().map(|thread| thread.id).collect(),
        })
    }
}
