//! What lies at an address, as the GPU sees it, and from that which lanes of an access are bad.

use std::ops::Range;

use itertools::Itertools;

use crate::diagnosis::Certainty;
use crate::inspect::kernel_arguments::launch_memory;
use crate::inspect::{hip_calls, known_if_asked};
use crate::isa::{Access, AccessKind, Space};
use crate::protocol::*;
use crate::session::{Lookup, ProcessOrigin, Thread};

/// Linux maps nothing below this, unless it is told to.
pub const LOWEST_MAPPING: u64 = 0x1_0000;
/// No GPU has wider addresses.
const ADDRESS_BITS: u32 = 48;

/// All that is known of a wave's memory. Any part may be missing.
#[derive(Clone, Copy, Default)]
pub struct MemoryMap<'a> {
    pub mappings: Option<&'a Mappings>,
    pub allocations: Option<&'a Allocations>,
    /// Asked for only where allocations are not tracked.
    pub pinned: &'a [Range<u64>],
    pub launch: LaunchMemory,
    pub xnack: Option<bool>,
    /// HIP's number for the wave's GPU.
    pub device: Option<u16>,
    /// That GPU's `/dev/dri/renderD*`.
    pub render_node: Option<&'a str>,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AddressKind {
    Unmapped,
    /// Address space that is set aside next to a buffer, with no memory behind it.
    Reserved,
    ReadOnly,
    Freed,
    /// Past the launch's LDS or stack.
    PastLimit,
    /// It looks like the host's own, as managed memory does too.
    Host,
    /// Another GPU's, which is good only with peer access.
    OtherGpu,
    /// Address space that is set aside, where `hipMemMap` or a graph may have mapped memory for the GPU alone.
    MaybeMapped,
    /// Mapped, but in no allocation that was tracked.
    Unallocated,
    Unknown,
    Good,
}

/// The first byte that a lane accesses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LaneAddress {
    pub lane: Lane,
    pub space: Space,
    pub address: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BadLanes {
    pub lanes: LaneSet,
    /// What lies at the address of the first of those lanes.
    pub kind: AddressKind,
    pub certainty: Certainty,
}

impl AddressKind {
    /// Whether an access there is a bug for sure.
    pub fn is_invalid(self) -> bool {
        matches!(self, Self::Unmapped | Self::Reserved | Self::ReadOnly | Self::Freed | Self::PastLimit)
    }

    /// Whether it looks bad, and yet a correct program may use such an address.
    pub fn is_doubtful(self) -> bool {
        matches!(self, Self::Host | Self::OtherGpu | Self::MaybeMapped)
    }
}

impl<'a> MemoryMap<'a> {
    pub fn of(lookup: &Lookup<'a>, thread: &Thread, xnack: Option<bool>) -> Fact<Self> {
        let (target, inferior) = (lookup.target, thread.inferior);
        let host = target.threads.of(inferior).find(|thread| !thread.is_wave());
        let mappings = host.map(|host| lookup.mappings(host.id));
        let allocations = hip_calls::allocations(lookup, thread);
        let launch = launch_memory(lookup, thread);
        let (mappings, allocations) = (known_if_asked(mappings)?, allocations?);
        let needs_pinned = allocations.is_none() && xnack != Some(true) && target.origin != ProcessOrigin::Core;
        let pid = target.inferior(inferior).and_then(|inferior| inferior.pid).filter(|_| needs_pinned);
        // ROCm loads each GPU's code into that GPU's own memory.
        let code = thread.frame.as_ref().zip(mappings).and_then(|(frame, mappings)| mappings.at(frame.address.0));
        Ok(Self {
            mappings,
            allocations,
            pinned: known_if_asked(pid.map(|pid| lookup.get(ListPinned { pid })))?.map_or(&[], |pinned| pinned),
            launch: launch?,
            xnack,
            device: hip_calls::launches_of(lookup, thread)?.iter().map(|call| call.device).all_equal_value().ok(),
            render_node: code.and_then(Mapping::render_node),
        })
    }

    pub fn mapping(&self, address: u64) -> Option<&'a Mapping> {
        self.mappings?.at(address)
    }

    pub fn allocation(&self, address: u64) -> Option<&'a Allocation> {
        self.allocations?.at(address)
    }

    pub fn address_kind(&self, address: u64, kind: AccessKind) -> AddressKind {
        if address < LOWEST_MAPPING || address >> ADDRESS_BITS != 0 {
            return AddressKind::Unmapped;
        }
        let is_live = self.allocation(address).map(|allocation| allocation.freed_by.is_none());
        let Some(mappings) = self.mappings else { return AddressKind::Unknown };
        match (mappings.at(address), is_live) {
            (_, Some(true)) if self.owner(address).is_some() => AddressKind::OtherGpu,
            (_, Some(true)) => AddressKind::Good,
            (None, _) => AddressKind::Unmapped,
            (Some(mapping), _) if !mapping.is_gpu_memory() && mapping.is(|flags| flags.starts_with("---")) => {
                let is_known = is_live.is_some() || self.touches_a_buffer(mapping);
                if is_known { AddressKind::Reserved } else { AddressKind::MaybeMapped }
            }
            (_, Some(false)) => AddressKind::Freed,
            (Some(mapping), _) if mapping.render_node().zip(self.render_node).is_some_and(|(its, own)| its != own) => {
                AddressKind::OtherGpu
            }
            (Some(mapping), _) if mapping.is_gpu_memory() => self.untracked(),
            (Some(mapping), _) if kind != AccessKind::Read && mapping.is(|flags| flags.starts_with("r-")) => {
                AddressKind::ReadOnly
            }
            (Some(mapping), _) if mapping.is(|flags| flags.ends_with('s')) => self.untracked(),
            (Some(mapping), _) if mapping.permissions.is_none() => AddressKind::Unknown,
            _ if self.pinned.iter().any(|range| range.contains(&address)) => AddressKind::Good,
            // With XNACK the GPU reaches whatever the host does.
            _ if self.xnack == Some(true) => AddressKind::Good,
            _ => AddressKind::Host,
        }
    }

    /// HIP's number for the GPU whose memory this is, if that is known to be another than the wave's.
    pub fn owner(&self, address: u64) -> Option<u16> {
        let allocation = self.allocation(address).filter(|allocation| allocation.memory == Some(MemoryKind::Device))?;
        allocation.device.filter(|&device| self.device.is_some_and(|own| own != device))
    }

    /// ROCm leaves a hole on each side of a range that it reserves, so one that touches a buffer is only a guard.
    fn touches_a_buffer(&self, reserved: &Mapping) -> bool {
        let is_shared = |mapping: &Mapping| mapping.is(|flags| flags.ends_with('s'));
        let is_buffer = |address| self.mapping(address).is_some_and(is_shared) || self.allocation(address).is_some();
        is_buffer(reserved.range.start.wrapping_sub(1)) || is_buffer(reserved.range.end)
    }

    fn untracked(&self) -> AddressKind {
        if self.allocations.is_some() { AddressKind::Unallocated } else { AddressKind::Good }
    }

    /// The size of the launch's LDS or of a lane's stack.
    pub fn limit(&self, space: Space) -> Option<u64> {
        match space {
            Space::Local => self.launch.shared,
            Space::Private => self.launch.private,
            _ => None,
        }
    }

    fn kind_of_access(&self, lane: &LaneAddress, access: &Access) -> AddressKind {
        let last = lane.address.saturating_add(u64::from(access.bytes) - 1);
        match (lane.space, self.limit(lane.space)) {
            (_, Some(size)) if last >= size => AddressKind::PastLimit,
            (_, Some(_)) => AddressKind::Good,
            (Space::Local | Space::Private, None) => AddressKind::Unknown,
            _ => self.address_kind(lane.address, access.kind).min(self.address_kind(last, access.kind)),
        }
    }

    /// Picks the lanes with the worst kind of address, or `None` if all look good. This is exact only for unmapped or
    /// read-only memory, because pinned memory looks like the host's.
    pub fn bad_lanes(&self, access: &Access, lanes: &[LaneAddress]) -> Option<BadLanes> {
        let kinds: Vec<_> = lanes.iter().map(|lane| (lane.lane, self.kind_of_access(lane, access))).collect();
        let worst = kinds.iter().map(|&(_, kind)| kind).min().filter(|&worst| worst < AddressKind::Unknown)?;
        let any = |wanted: &[AddressKind]| kinds.iter().any(|(_, kind)| wanted.contains(kind));
        // A lane in host memory is bad if other lanes are in GPU memory. If not, it may be in a pinned buffer.
        let is_host_bad = any(&[AddressKind::Good, AddressKind::Unallocated]);
        let is_bad =
            |kind: AddressKind| kind.is_invalid() || kind <= worst || (kind == AddressKind::Host && is_host_bad);
        let bad = || kinds.iter().filter(|&&(_, kind)| is_bad(kind));
        let is_unsure = any(&[AddressKind::Freed, AddressKind::PastLimit, AddressKind::Unknown]);
        let is_exact =
            worst <= AddressKind::ReadOnly && !is_unsure && !kinds.iter().any(|(_, kind)| kind.is_doubtful());
        Some(BadLanes {
            lanes: bad().map(|&(lane, _)| lane).collect(),
            kind: bad().next()?.1,
            certainty: if is_exact { Certainty::Exact } else { Certainty::Likely },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As ROCm lays a process out: GPU memory is `---` without a large BAR, and pinned memory is anonymous.
    const HARDWARE: &str = "\
        0x550000000000 0x550000100000 0x100000 0x0 rw-p [heap]
        0x7f0000000000 0x7f0000200000 0x200000 0x1a0000000 ---s /dev/dri/renderD128
        0x7f0000200000 0x7f0000400000 0x200000 0x0 ---p
        0x7f0000400000 0x7f0000401000 0x1000 0x0 rw-p
        0x7f0000500000 0x7f0000501000 0x1000 0x0 r--p /usr/lib/libc.so.6";
    const GPU: u64 = 0x7f00_0000_0000;
    const HEAP: u64 = 0x5500_0000_0000;
    const LOAD: &str = "global_load_dword v4, v[2:3], off";
    const STORE: &str = "global_store_b64 v[2:3], v[4:5], off";

    fn check(memory: MemoryMap, text: &str, addresses: &[u64]) -> Option<(String, AddressKind, Certainty)> {
        let access = Access::decode(text).unwrap();
        let lane_address = |(lane, &address)| {
            let (space, address) = access.resolve(address);
            LaneAddress { lane, space, address }
        };
        let bad = memory.bad_lanes(&access, &(0..).zip(addresses).map(lane_address).collect::<Vec<_>>())?;
        Some((bad.lanes.to_string(), bad.kind, bad.certainty))
    }

    fn on_hardware(xnack: Option<bool>, text: &str, addresses: &[u64]) -> Option<(String, AddressKind, Certainty)> {
        check(MemoryMap { mappings: Some(&Mappings::parse(HARDWARE)), xnack, ..MemoryMap::default() }, text, addresses)
    }

    #[test]
    fn gpu_memory_without_permissions_is_good() {
        let addresses = [GPU, GPU + 0x1f_fffc, GPU + 0x20_0000];
        assert_eq!(
            on_hardware(Some(false), LOAD, &addresses),
            Some(("2".into(), AddressKind::Reserved, Certainty::Exact))
        );
        assert_eq!(on_hardware(Some(false), STORE, &addresses[..1]), None);
    }

    #[test]
    fn a_reservation_of_its_own_may_be_mapped_for_the_gpu() {
        let mappings = Mappings::parse("0x7f0000000000 0x7f0000001000 0x1000 0x0 ---p");
        let check = |addresses| check(MemoryMap { mappings: Some(&mappings), ..MemoryMap::default() }, LOAD, addresses);
        assert_eq!(check(&[GPU, GPU + 0x1000]), Some(("1".into(), AddressKind::Unmapped, Certainty::Likely)));
        assert_eq!(check(&[GPU]), Some(("0".into(), AddressKind::MaybeMapped, Certainty::Likely)));
    }

    #[test]
    fn the_render_node_tells_another_gpus_memory() {
        let mappings = Mappings::parse(HARDWARE);
        let on = |node| MemoryMap { mappings: Some(&mappings), render_node: Some(node), ..MemoryMap::default() };
        assert_eq!(check(on("/dev/dri/renderD128"), LOAD, &[GPU]), None);
        assert_eq!(check(on("/dev/dri/renderD129"), LOAD, &[GPU]).unwrap().1, AddressKind::OtherGpu);
    }

    #[test]
    fn an_access_that_straddles_the_end_is_bad() {
        assert_eq!(on_hardware(None, STORE, &[GPU + 0x1f_fff8, GPU + 0x1f_fffc]).unwrap().0, "1");
    }

    #[test]
    fn host_memory_is_at_most_likely_and_good_with_xnack() {
        let likely = Some(("0-1".into(), AddressKind::Host, Certainty::Likely));
        assert_eq!(on_hardware(Some(false), LOAD, &[HEAP, HEAP + 4]), likely);
        assert_eq!(on_hardware(None, LOAD, &[HEAP, HEAP + 4]), likely);
        assert_eq!(on_hardware(Some(true), LOAD, &[HEAP, HEAP + 4]), None);
    }

    #[test]
    fn an_overrun_of_pinned_memory_spares_the_lanes_inside_it() {
        let bad = on_hardware(Some(false), LOAD, &[GPU + 0x40_0ffc, GPU + 0x40_1000]);
        assert_eq!(bad, Some(("1".into(), AddressKind::Unmapped, Certainty::Likely)));
    }

    #[test]
    fn a_lane_that_points_into_a_library_is_bad() {
        let bad = on_hardware(Some(false), LOAD, &[GPU, GPU + 0x50_0000, GPU + 0x60_0000]);
        assert_eq!(bad, Some(("1-2".into(), AddressKind::Host, Certainty::Likely)));
        assert_eq!(on_hardware(Some(true), STORE, &[GPU, GPU + 0x50_0000]).unwrap().1, AddressKind::ReadOnly);
    }

    #[test]
    fn without_mappings_only_impossible_addresses_are_bad() {
        assert_eq!(check(MemoryMap::default(), LOAD, &[GPU, HEAP]), None);
        let bad = check(MemoryMap::default(), LOAD, &[GPU, 8, 1 << 60]);
        assert_eq!(bad, Some(("1-2".into(), AddressKind::Unmapped, Certainty::Likely)));
    }

    #[test]
    fn flat_addresses_into_the_stack_and_lds_are_held_to_the_launch() {
        let launch = LaunchMemory { shared: Some(512), private: Some(48), ..LaunchMemory::default() };
        let (lds, stack) = (1 << 48, 2 << 48);
        let addresses = [lds + 508, lds + 512, stack + 44, stack + 48];
        let bad = check(MemoryMap { launch, ..MemoryMap::default() }, "flat_load_dword v4, v[2:3]", &addresses);
        assert_eq!(bad, Some(("1, 3".into(), AddressKind::PastLimit, Certainty::Likely)));
    }

    #[test]
    fn tracked_allocations_tell_lanes_apart_inside_one_mapping() {
        let allocation = |start, freed_by| Allocation { start, size: 64, freed_by, ..Allocation::default() };
        let allocations = Allocations {
            live: vec![allocation(HEAP, None), allocation(GPU, None)],
            freed: vec![allocation(GPU + 256, Some(Callers::default()))],
        };
        let mappings = Mappings::parse(HARDWARE);
        let memory = MemoryMap { mappings: Some(&mappings), allocations: Some(&allocations), ..MemoryMap::default() };
        assert_eq!(check(memory, LOAD, &[HEAP, GPU]), None);
        assert_eq!(
            check(memory, LOAD, &[GPU, GPU + 64]),
            Some(("1".into(), AddressKind::Unallocated, Certainty::Likely))
        );
        assert_eq!(check(memory, LOAD, &[GPU, GPU + 256]), Some(("1".into(), AddressKind::Freed, Certainty::Likely)));
    }
}
