//! Whether a launch has workgroups that cannot start, so that a wait for the whole grid never ends.

use itertools::Itertools;

use crate::session::{Lookup, Thread};

/// ROCgdb counts SIMDs, of which a compute unit (a workgroup processor on RDNA) has four.
const SIMDS_PER_UNIT: u64 = 4;

/// A launch that has workgroups on every compute unit, and later ones that are not on the GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Residency {
    pub resident: u64,
    pub launched: u64,
    /// There seems to be no room for another. If not, the others may have ended.
    pub is_gpu_full: bool,
}

pub fn of(lookup: &Lookup, wave: &Thread) -> Option<Residency> {
    let (devices, id) = (lookup.devices().ok()?, wave.wave()?);
    let (dispatch, agent) = (devices.dispatch(id.dispatch)?, devices.agent(id.agent)?);
    let grid = dispatch.workgroups();
    let on_agent = || lookup.target.threads.iter().filter_map(Thread::wave).filter(|other| other.agent == id.agent);
    let positions = on_agent().filter(|other| other.dispatch == id.dispatch).filter_map(|other| other.position);
    let indices: Vec<_> = positions.map(|position| grid.flatten(dispatch.block_index(position))).unique().collect();
    let has_no_free_slot = on_agent().count() as u64 >= agent.wave_slots?;
    judge(&indices, grid.volume(), (agent.simds? / SIMDS_PER_UNIT).max(1), has_no_free_slot)
}

/// Workgroups start in order, so the last is missing if any has not started. A full GPU has as many on each unit.
fn judge(indices: &[u64], launched: u64, units: u64, has_no_free_slot: bool) -> Option<Residency> {
    let resident = indices.len() as u64;
    let is_gpu_full = has_no_free_slot || resident.is_multiple_of(units);
    let lacks_last = *indices.iter().max()? + 1 < launched;
    (lacks_last && (resident >= units || has_no_free_slot)).then_some(Residency { resident, launched, is_gpu_full })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workgroups_that_have_ended_are_not_said_to_wait() {
        let is_full = |resident: std::ops::Range<u64>| judge(&resident.collect_vec(), 700, 304, false);
        let is_full = |resident| is_full(resident).map(|residency| residency.is_gpu_full);
        assert_eq!([0..608, 0..400, 0..1, 92..700, 0..700].map(is_full), [Some(true), Some(false), None, None, None]);
    }
}
