//! Groups the faulted waves by the instruction that faulted.

use std::rc::Rc;

use itertools::Itertools;

use super::candidates;
use crate::inspect::memo::{LookupMemo, Memo};
use crate::protocol::*;
use crate::session::{Lookup, Thread, WaveGroups};

/// The faulting instruction is worked out for this many PCs. Only a run without precise memory has more, and those
/// are grouped by their line.
const MAX_PCS: usize = 24;

/// The waves that faulted at one instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultGroup {
    /// The wave that GDB reported, else the first in the grid.
    pub example: ThreadId,
    pub waves: usize,
    /// Where the waves are. Without precise memory they can be at several PCs.
    pcs: Vec<(InferiorId, Address)>,
}

impl FaultGroup {
    pub fn contains(&self, wave: &Thread) -> bool {
        let pc = wave.frame.as_ref().map(|frame| (wave.inferior, frame.address));
        wave.fault.is_some() && pc.is_some_and(|pc| self.pcs.contains(&pc))
    }
}

/// The group that GDB reported comes first, then the largest. The counts are final once
/// [`Lookup::fault_flags_read`] succeeds.
pub fn fault_groups(lookup: &Lookup) -> Rc<Vec<FaultGroup>> {
    thread_local!(static GROUPS: LookupMemo<(), Rc<Vec<FaultGroup>>> = const { LookupMemo::new() });
    GROUPS.with(|groups| groups.get(lookup, (), |lookup| Rc::new(groups_by_instruction(lookup))))
}

fn groups_by_instruction(lookup: &Lookup) -> Vec<FaultGroup> {
    struct Key {
        inferior: InferiorId,
        instruction: Address,
        line: Option<SourceLine>,
    }
    let mut groups: Vec<(Key, FaultGroup)> = Vec::new();
    for (index, at_pc) in groups_by_pc(lookup).iter().enumerate() {
        let Ok(wave) = lookup.thread(at_pc.example) else { continue };
        let Some(frame) = &wave.frame else { continue };
        let is_examined = index < MAX_PCS;
        let best = is_examined.then(|| Some(candidates(lookup, wave).ok()?.instructions.first()?.address)).flatten();
        let key =
            Key { inferior: wave.inferior, instruction: best.unwrap_or(frame.address), line: frame.source.clone() };
        let is_same = |other: &Key| {
            other.inferior == key.inferior
                && (other.instruction == key.instruction || (!is_examined && other.line == key.line))
        };
        match groups.iter_mut().find(|(other, _)| is_same(other)) {
            Some((_, group)) => {
                group.waves += at_pc.waves;
                group.pcs.extend(&at_pc.pcs);
            }
            None => groups.push((key, at_pc.clone())),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

fn groups_by_pc(lookup: &Lookup) -> Rc<Vec<FaultGroup>> {
    thread_local!(static GROUPS: Memo<WaveGroups, (), Vec<FaultGroup>> = const { Memo::new() });
    let threads = &lookup.target.threads;
    let compute = || {
        let faulted = threads.wave_groups().groups.iter().filter(|group| group.faulted);
        let waves = faulted.flat_map(|group| &group.threads).filter_map(|&id| threads.get(id));
        let is_unreported = |wave: &Thread| !wave.fault.as_ref().is_some_and(|fault| fault.reported);
        let by_pc = waves.filter_map(|wave| Some(((wave.inferior, wave.frame.as_ref()?.address), wave)));
        let groups = by_pc.into_group_map().into_iter().filter_map(|(pc, waves)| {
            let example = waves.iter().min_by_key(|wave| is_unreported(wave))?;
            let group = FaultGroup { example: example.id, waves: waves.len(), pcs: vec![pc] };
            Some(((is_unreported(example), std::cmp::Reverse(waves.len()), pc), group))
        });
        groups.sorted_by_key(|(order, _)| *order).map(|(_, group)| group).collect()
    };
    GROUPS.with(|groups| groups.get(threads.wave_groups(), (), compute))
}
