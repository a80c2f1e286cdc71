//! Addresses that are computed again, and the pointers that they came from.

use itertools::Itertools;

use super::compiled::{OBJECTS, function};
use crate::isa::*;

const ARGUMENTS: u64 = 0x7000_0000_0000;
/// The kernel's arguments are three pointers, to buffers this far apart.
const SPACING: u64 = 1 << 32;
const LANES: usize = 4;

/// A wave of four lanes, of which only the given registers can be read. Every word of a buffer holds -2.
struct Wave<'a>(&'a [(&'a str, [u32; LANES])]);

impl StoppedWave for Wave<'_> {
    fn register(&self, register: Register) -> Option<Vec<u32>> {
        self.0.iter().find(|(name, _)| *name == register.to_string()).map(|(_, words)| words.to_vec())
    }

    fn stack(&self, _: u32) -> Option<Vec<u32>> {
        None
    }

    fn memory(&self, _: Space, address: u64, _: u32) -> Option<u32> {
        Some(match address.checked_sub(ARGUMENTS) {
            Some(offset) => (((offset / 8 + 1) * SPACING) >> (offset % 8 * 8)) as u32,
            None => (-2_i32).cast_unsigned(),
        })
    }
}

#[derive(Debug, PartialEq)]
struct Found {
    /// For each lane that ran the access: which argument its pointer is, and the offset from that.
    lanes: Vec<(Option<u64>, i64)>,
    is_reread: bool,
}

/// `inputs` are the descriptor's bits for the scalar inputs. The wave is at `pc`, with all its lanes active.
fn find(listing: &Listing, name: &str, inputs: u8, [access, pc]: [usize; 2], wave: &Wave) -> Option<Found> {
    let mut bytes = [0; 64];
    (bytes[8], bytes[56]) = (24, inputs);
    let (descriptor, architecture) = (KernelDescriptor::read(&bytes)?, Architecture::of(name));
    let flow = DataFlow::of(&CodePath {
        has_returned: false,
        callers: Vec::new(),
        function: listing,
        access: listing[access].0,
        pc: listing[pc].0,
        is_late: pc > access + 1,
        callees: Vec::new(),
        descriptor: Some(descriptor),
        architecture,
        wave_size: if name.starts_with("gfx9") { 64 } else { 32 },
    })?;
    let work_items = (0..LANES as u32).map(|x| [x, 0, 0]).collect();
    let packs_work_item_ids = architecture.packs_work_item_ids();
    let start = KernelStart { descriptor, arguments: ARGUMENTS, workgroup: [0; 3], work_items, packs_work_item_ids };
    let mut evaluation = flow.evaluate(wave, Some(&start), (1 << LANES) - 1)?;
    let (recomputed, exec, access) = (evaluation.recompute()?, evaluation.exec, Access::decode(listing[access].1)?);
    let in_lane = |lane| {
        let (argument, pointer) = match evaluation.derivation(lane)?.origin {
            Origin::Loaded(loaded) => (Some((loaded.location?.0.checked_sub(ARGUMENTS)?) / 8), loaded.value?),
            _ => (None, 0),
        };
        Some((argument, access.address(lane, &recomputed.registers)?.wrapping_sub(pointer).cast_signed()))
    };
    let lanes = (0..LANES).filter(|lane| exec >> lane & 1 == 1).map(in_lane).collect::<Option<_>>()?;
    Some(Found { lanes, is_reread: recomputed.is_reread })
}

/// The code follows a load of the first two arguments into `s[4:7]`. Its access is the line with `global_`.
fn in_kernel(code: &str, later: usize, wave: &Wave) -> Option<Vec<(Option<u64>, i64)>> {
    let lines = ["s_load_dwordx4 s[4:7], s[0:1], 0x0"].into_iter().chain(code.lines()).chain(["s_endpgm"]);
    let listing = (0..).step_by(4).zip(lines.map(str::trim)).collect_vec();
    let access = listing.iter().position(|line| line.1.starts_with("global_"))?;
    Some(find(&listing, "gfx942", 0b1000, [access, access + 1 + later], wave)?.lanes)
}

#[test]
fn a_gathering_load_is_computed_again_with_no_register_left() {
    for (name, object) in OBJECTS {
        let listing = function(object, "gather");
        let is_element = |access: Access| access.kind == AccessKind::Read && access.bytes == 4;
        let load = listing.iter().rposition(|line| Access::decode(line.1).is_some_and(is_element)).unwrap();
        // The listings do not say which inputs precede the pointer to the arguments.
        let layouts = [0b1000, 0b1010, 0b1001, 0b1011, 0b1111];
        let found = layouts.iter().filter_map(|&inputs| find(&listing, name, inputs, [load, load + 1], &Wave(&[])));
        assert_eq!(found.collect_vec(), [Found { lanes: vec![(Some(1), -8); LANES], is_reread: true }], "{name}");
    }
}

#[test]
fn an_if_with_no_branch_changes_only_its_own_lanes() {
    let code = "v_mov_b64 v[2:3], s[4:5]
        v_cmp_lt_u32_e32 vcc, 1, v0
        s_and_saveexec_b64 s[8:9], vcc
        v_mov_b64 v[2:3], s[6:7]
        s_or_b64 exec, exec, s[8:9]
        global_load_dwordx2 v[2:3], v[2:3], off offset:8";
    assert_eq!(in_kernel(code, 0, &Wave(&[])).unwrap(), [0, 0, 1, 1].map(|argument| (Some(argument), 8)));
}

#[test]
fn the_lanes_of_a_late_access_are_those_of_its_branch() {
    let code = "v_cmp_eq_u32_e32 vcc, 2, v0
        s_and_saveexec_b64 s[8:9], vcc
        s_cbranch_execz 2
        v_lshlrev_b32_e32 v1, 2, v0
        global_store_dword v1, v0, s[6:7]
        s_or_b64 exec, exec, s[8:9]";
    assert_eq!(in_kernel(code, 1, &Wave(&[])).unwrap(), [(Some(1), 8)]);
}

#[test]
fn an_index_that_has_advanced_is_worked_back() {
    let code = "v_lshlrev_b32_e32 v1, 2, v0
        v_add_u32_e32 v0, 64, v0
        global_load_dword v1, v1, s[4:5]
        s_cbranch_scc1 65532";
    let found = in_kernel(code, 0, &Wave(&[("v0", [128, 129, 130, 131])]));
    assert_eq!(found.unwrap(), [256, 260, 264, 268].map(|offset| (Some(0), offset)));
    assert_eq!(in_kernel(code, 0, &Wave(&[])), None);
}

#[test]
fn a_pointer_that_nested_loops_advance_keeps_its_origin() {
    let code = "v_mov_b64 v[2:3], s[6:7]
        v_mov_b32_e32 v4, v5
        s_nop 0
        s_nop 0
        global_store_dword v[2:3], v4, off
        v_lshl_add_u64 v[2:3], v[2:3], 0, s[20:21]
        s_cbranch_scc1 65532
        s_cbranch_scc1 65530
        v_add_u32_e32 v5, 1, v5
        s_cbranch_scc1 65527";
    let wave = Wave(&[("v2", [400; LANES]), ("v3", [2; LANES])]);
    assert_eq!(in_kernel(code, 0, &wave).unwrap(), [(Some(1), 400); LANES]);
}

#[test]
fn a_lane_that_left_a_loop_early_does_not_get_the_last_count() {
    let code = "s_mov_b32 s10, 0
        s_mov_b64 s[8:9], 0
        s_add_i32 s10, s10, 1
        v_mov_b32_e32 v1, s10
        v_cmp_gt_u32_e32 vcc, s10, v0
        s_or_b64 s[8:9], vcc, s[8:9]
        s_andn2_b64 exec, exec, s[8:9]
        s_cbranch_execnz 65530
        s_or_b64 exec, exec, s[8:9]
        global_load_dword v1, v1, s[4:5]";
    assert_eq!(in_kernel(code, 0, &Wave(&[("s10", [4; LANES])])), None);
}

#[test]
fn a_surviving_half_that_disagrees_refutes_the_computation() {
    let code = "v_mov_b64 v[2:3], s[4:5]
        v_lshl_add_u64 v[2:3], v[2:3], 0, 4
        global_load_dword v2, v[2:3], off";
    assert_eq!(in_kernel(code, 0, &Wave(&[("v3", [1; LANES])])).unwrap(), [(Some(0), 4); LANES]);
    assert_eq!(in_kernel(code, 0, &Wave(&[("v3", [9; LANES])])), None);
}

#[test]
fn both_halves_of_a_dual_instruction_read_the_old_registers() {
    let code = "v_mov_b32_e32 v1, 40
        v_dual_mov_b32 v1, v0 :: v_dual_add_nc_u32 v2, v1, v0
        global_load_b32 v2, v2, s[4:5]";
    assert_eq!(in_kernel(code, 0, &Wave(&[])).unwrap(), [40, 41, 42, 43].map(|offset| (Some(0), offset)));
}
