//! Computes the address that each lane of a wave used in one memory instruction, from the wave's registers.

use serde::Serialize;

use super::address_kind::{BadLanes, LaneAddress, MemoryMap};
use super::data_flow::{Finding, TracedAccess, read_register};
use crate::inspect::known;
use crate::isa::{Access, Register, RegisterFile, RegisterValues, Registers};
use crate::protocol::*;
use crate::session::Lookup;

#[derive(Clone, Debug, PartialEq)]
pub struct AccessAddresses {
    pub access: Access,
    pub exec: Exec,
    /// One for each active lane whose access a buffer's range check does not drop.
    pub lanes: Vec<LaneAddress>,
    /// The 64-bit scalar to which the lanes add their offsets, if the instruction has one.
    pub base: Option<u64>,
    pub bad_lanes: Option<BadLanes>,
    pub source: AddressSource,
}

/// How the addresses are known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AddressSource {
    Registers,
    /// The registers were overwritten. Their values were computed from what the wave still holds.
    Recomputed,
    /// The same, and also from memory that the wave had read and that may have changed since.
    Reread,
}

/// For an access whose registers or `exec` have changed. `None` if too little of them survives.
pub fn recomputed_addresses(
    traced: &TracedAccess,
    access: &Access,
    memory: &MemoryMap,
) -> Fact<Option<AccessAddresses>> {
    let Some(&now) = known(traced.lookup.get(ExecMask { thread: traced.wave.id }))? else { return Ok(None) };
    traced.ask(
        |evaluation| (LaneSet(evaluation.exec), evaluation.recompute()),
        |(active, recomputed)| {
            let addresses = recomputed.and_then(|recomputed| {
                let source = if recomputed.is_reread { AddressSource::Reread } else { AddressSource::Recomputed };
                let addresses =
                    AccessAddresses::compute(access, Exec { active, ..now }, &recomputed.registers, memory)?;
                Some(AccessAddresses { source, ..addresses })
            });
            Ok(Finding { is_final: addresses.is_some(), answer: addresses })
        },
    )
}

/// The registers and `exec` must be as the instruction saw them. `None` if they cannot be read.
pub fn lane_addresses(
    lookup: &Lookup,
    thread: ThreadId,
    access: &Access,
    memory: &MemoryMap,
) -> Fact<Option<AccessAddresses>> {
    let Some(&exec) = known(lookup.get(ExecMask { thread }))? else { return Ok(None) };
    let read = |register: Register| Ok((register, read_register(lookup, thread, register, exec.wave_size)?));
    let asked: Vec<Fact<_>> = access.address_registers().into_iter().flat_map(Registers::iter).map(read).collect();
    Ok(AccessAddresses::compute(access, exec, &asked.into_iter().collect::<Fact<RegisterValues>>()?, memory))
}

impl AccessAddresses {
    fn compute(access: &Access, exec: Exec, file: &impl RegisterFile, memory: &MemoryMap) -> Option<Self> {
        // A scalar access is made for the wave, even if no lane is active.
        let active = if access.per_lane || !exec.active.is_empty() { exec.active } else { LaneSet(1) };
        let mut lanes = Vec::new();
        for lane in active.iter().filter(|&lane| !access.is_dropped(lane.into(), file)) {
            let (space, address) = access.resolve(access.address(lane.into(), file)?);
            lanes.push(LaneAddress { lane, space, address });
            lanes.extend(access.second_address(lane.into(), file).map(|address| LaneAddress { lane, space, address }));
        }
        let pair = access.address_registers().into_iter().find(|pair| !pair.bank.is_vector() && pair.count == 2);
        let base = pair.and_then(|pair| pair.value(|half| file.scalar(half)));
        let bad_lanes = memory.bad_lanes(access, &lanes);
        Some(Self { access: access.clone(), exec, lanes, base, bad_lanes, source: AddressSource::Registers })
    }

    pub fn bad(&self) -> impl Iterator<Item = &LaneAddress> + Clone {
        self.lanes.iter().filter(|lane| self.is_bad(lane.lane))
    }

    pub fn good(&self) -> impl Iterator<Item = &LaneAddress> + Clone {
        self.lanes.iter().filter(|lane| !self.is_bad(lane.lane))
    }

    fn is_bad(&self, lane: Lane) -> bool {
        self.bad_lanes.as_ref().is_some_and(|bad| bad.lanes.contains(lane))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute(text: &str, active: u64, registers: &[(&str, &[u64])]) -> Option<AccessAddresses> {
        let register = |name| Registers::parse(name).unwrap().iter().next().unwrap();
        let file = RegisterValues::from_iter(registers.iter().map(|&(name, words)| (register(name), words.to_vec())));
        let exec = Exec { active: LaneSet(active), wave_size: 32 };
        AccessAddresses::compute(&Access::decode(text).unwrap(), exec, &file, &MemoryMap::default())
    }

    fn addresses(computed: &AccessAddresses) -> Vec<(Lane, u64)> {
        computed.lanes.iter().map(|lane| (lane.lane, lane.address)).collect()
    }

    #[test]
    fn adds_the_offsets_of_active_lanes_to_a_scalar_base() {
        let registers: &[(_, &[u64])] = &[("v1", &[0, 4, 8]), ("vcc_lo", &[7 << 32]), ("vcc_hi", &[7 << 32])];
        let computed = compute("global_store_b32 v1, v2, vcc offset:-4", 0b110, registers).unwrap();
        assert_eq!((addresses(&computed), computed.base), (vec![(1, 7 << 32), (2, (7 << 32) + 4)], Some(7 << 32)));
    }

    #[test]
    fn a_scalar_load_has_an_address_with_no_lane_active() {
        let computed = compute("s_load_b64 s[0:1], s[2:3], 0x10", 0, &[("s2", &[0]), ("s3", &[0])]).unwrap();
        assert_eq!(addresses(&computed), [(0, 16)]);
    }

    #[test]
    fn one_unreadable_lane_leaves_all_unknown() {
        assert_eq!(compute("flat_load_b32 v0, v[2:3]", 0b11, &[("v2", &[0, 0]), ("v3", &[0])]), None);
    }
}
