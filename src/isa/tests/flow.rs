//! Waits, survival, loops and calls, on written listings in which line N is at address 4·N.

use itertools::Itertools;

use crate::isa::*;

fn listing(code: &str) -> Vec<(u64, &str)> {
    (0..).step_by(4).zip(code.split(';').map(str::trim)).collect()
}

/// The candidates' line numbers, for a wave on the last line.
#[track_caller]
fn check_outstanding(code: &str, expected: &[u64]) {
    let listing = listing(code);
    let found = outstanding(&listing, listing.last().unwrap().0);
    assert_eq!(found.candidates.iter().map(|one| one.address / 4).collect_vec(), expected, "{code}");
}

const LOAD: &str = "global_load_dword v1, v[2:3], off";
const STORE: &str = "global_store_dword v[2:3], v1, off";
const SCALAR: &str = "s_load_dword s4, s[2:3], 0x0";
const WORK: &str = "v_mov_b32_e32 v9, 0";

#[test]
fn a_wait_covers_all_but_the_newest() {
    check_outstanding(&format!("{LOAD}; {STORE}; s_waitcnt vmcnt(0); {WORK}; s_endpgm"), &[]);
    check_outstanding(&format!("{LOAD}; {STORE}; {LOAD}; s_waitcnt vmcnt(2); {WORK}; s_endpgm"), &[2, 1]);
    check_outstanding(&format!("{LOAD}; {SCALAR}; s_waitcnt lgkmcnt(0); {WORK}; s_endpgm"), &[0]);
    check_outstanding(&format!("{LOAD}; buffer_inv sc1; s_endpgm"), &[0]);
}

#[test]
fn the_wait_that_delivered_the_fault_points_at_its_access() {
    check_outstanding(&format!("{LOAD}; {LOAD}; s_waitcnt vmcnt(1)"), &[0, 1]);
    check_outstanding(&format!("{LOAD}; {LOAD}; s_waitcnt vmcnt(1); s_nop 0; {WORK}"), &[0, 1]);
    check_outstanding(&format!("{LOAD}; s_waitcnt vmcnt(0); {LOAD}; s_waitcnt vmcnt(0); {WORK}"), &[2]);
}

#[test]
fn accesses_that_overtake_need_a_wait_for_zero() {
    check_outstanding(&format!("{SCALAR}; {SCALAR}; s_waitcnt lgkmcnt(1); {WORK}; s_endpgm"), &[1, 0]);
    check_outstanding(&format!("{LOAD}; flat_load_dword v4, v[6:7]; s_waitcnt vmcnt(1); {WORK}; s_endpgm"), &[1, 0]);
}

#[test]
fn stores_have_their_own_counter_after_gfx9() {
    let both = "global_store_b32 v[2:3], v1, off; global_load_b32 v1, v[2:3], off; ds_load_b32 v4, v5";
    for (wait, expected) in [
        ("s_waitcnt vmcnt(0)", &[0, 2][..]),
        ("s_waitcnt_vscnt null, 0x0", &[1, 2]),
        ("s_wait_storecnt 0x0", &[1, 2]),
        ("s_wait_loadcnt_dscnt 0x0", &[0]),
        ("s_wait_loadcnt_dscnt 0x100", &[1, 0]),
        ("s_wait_storecnt_dscnt 0x1", &[1, 2]),
        ("s_wait_kmcnt 0x0", &[1, 0, 2]),
        ("s_wait_idle", &[]),
    ] {
        check_outstanding(&format!("{both}; {wait}; {WORK}; s_endpgm"), expected);
    }
}

#[test]
fn every_path_counts() {
    check_outstanding(&format!("{LOAD}; s_cbranch_scc1 1; s_waitcnt vmcnt(0); {WORK}; s_endpgm"), &[0]);
    check_outstanding(&format!("s_branch 2; {STORE}; s_endpgm; {WORK}"), &[]);
    let looping = format!("{WORK}; {WORK}; {STORE}; s_cbranch_scc1 65532; s_endpgm");
    assert_eq!(outstanding(&listing(&looping), 4).candidates[0].address, 8);
}

#[test]
fn kernel_arguments_and_spills_rank_last() {
    let code = format!(
        "s_mov_b64 s[2:3], 0; {SCALAR}; s_load_dword s5, s[0:1], 0x0; scratch_load_dword v1, off, s33; s_endpgm"
    );
    check_outstanding(&code, &[1, 3, 2]);
}

#[test]
fn a_fault_can_come_from_the_caller_or_the_callee() {
    let elsewhere = |code, pc| outstanding(&listing(code), pc).elsewhere;
    let function = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0); v_mov_b32_e32 v0, 0; s_setpc_b64 s[30:31]";
    assert_eq!([0, 4, 8].map(|pc| elsewhere(function, pc)), [true, true, false]);
    assert!(elsewhere("s_clause 0x1; s_swappc_b64 s[30:31], s[0:1]; s_endpgm", 8));
    check_outstanding(&format!("{LOAD}; s_swappc_b64 s[30:31], s[0:1]; s_endpgm"), &[]);
}

#[test]
fn registers_survive_only_if_no_path_changes_them() {
    let address = [Registers::parse("v[2:3]").unwrap()];
    let spill = "s_or_saveexec_b64 s[4:5], -1; scratch_store_dword off, v0, s33";
    for (between, expected) in [
        (WORK, true),
        ("v_mov_b32_e32 v3, 0", false),
        ("s_cbranch_scc1 1; v_mov_b32_e32 v2, 0", false),
        ("s_branch 1; v_mov_b32_e32 v2, 0", true),
        ("s_cbranch_scc1 2; v_mov_b32_e32 v2, 0; s_endpgm", true),
        ("v_dual_mov_b32 v1, 0 :: v_dual_mov_b32 v2, 0", false),
        ("global_load_dwordx4 v[0:3], v[4:5], off", false),
        ("v_cmpx_eq_u32_e32 0, v3", false),
        ("s_and_saveexec_b64 s[4:5], vcc", false),
        ("s_swappc_b64 s[30:31], s[0:1]", false),
        ("<illegal instruction>", false),
        ("s_endpgm", false),
        (spill, false),
        (&format!("{spill}; s_mov_b64 exec, s[4:5]"), true),
        (&format!("{spill}; s_mov_b64 exec, s[6:7]"), false),
        (&format!("{spill}; s_mov_b32 s4, 0; s_mov_b64 exec, s[4:5]"), false),
    ] {
        let code = format!("{STORE}; {between}; s_endpgm");
        let listing = listing(&code);
        assert_eq!(survives(&listing, 0, listing.last().unwrap().0, &address), expected, "{between}");
    }
    assert!(!survives(&listing("flat_load_dword v2, v[2:3]; s_endpgm"), 0, 4, &address));

    let step = "v_add_u32_e32 v2, 4, v2";
    let before_loop = format!("{STORE}; {WORK}; {step}; s_cbranch_scc1 65533");
    assert!(!survives(&listing(&before_loop), 0, 4, &address));
    let in_loop = format!("{STORE}; {WORK}; {step}; s_cbranch_scc1 65532");
    assert!(survives(&listing(&in_loop), 0, 4, &address));
}

#[test]
fn the_innermost_loop_is_found() {
    let loops = |code| {
        let listing = listing(code);
        let lines = |pc| enclosing_loop(&listing, pc).map(|body| format!("{}-{}", body.start() / 4, body.end() / 4));
        listing.iter().map(|line| lines(line.0).unwrap_or("no".into())).join(" ")
    };
    assert_eq!(loops("s_nop 0; s_nop 0; s_cbranch_scc1 65534; s_cbranch_scc1 65532; s_endpgm"), "0-3 1-2 1-2 0-3 no");
    assert_eq!(loops("s_nop 0; s_branch 65535"), "no 1-1");
    // A block that was moved to the end and jumps back.
    assert_eq!(loops("s_cbranch_scc1 1; s_endpgm; s_branch 65534"), "no no no");
    assert_eq!(loops("s_nop 0; s_cbranch_scc1 2; s_cbranch_scc0 65534; s_endpgm; s_branch 65533"), "no 1-4 1-4 no 1-4");
    assert_eq!(loops("nop; pause; jne    0x4 <spin+4>; ret"), "no 1-2 1-2 no");
    // A jump too far for `s_branch`.
    assert_eq!(
        loops("s_getpc_b64 s[0:1]; s_add_u32 s0, s0, -4; s_addc_u32 s1, s1, -1; s_setpc_b64 s[0:1]"),
        "0-3 0-3 0-3 0-3"
    );
}

#[test]
fn only_certain_callees_are_named() {
    let callees = |between: &str| {
        let code = format!(
            "s_getpc_b64 s[0:1]; s_add_u32 s0, s0, 0x100; s_addc_u32 s1, s1, 0; {between}; s_swappc_b64 s[30:31], s[0:1]"
        );
        call_targets(&listing(&code)).iter().map(|call| call.1).collect_vec()
    };
    assert_eq!(callees("s_mov_b64 s[4:5], s[0:1]; s_mov_b64 s[0:1], 0; s_mov_b32 s0, s4; s_mov_b32 s1, s5"), [0x104]);
    assert_eq!(
        callees(
            "v_writelane_b32 v1, s0, 3; s_mov_b32 s0, 0; scratch_store_dword off, v1, s33; scratch_load_dword v2, off, s33; v_readlane_b32 s0, v2, 3"
        ),
        [0x104]
    );
    assert!(callees("s_load_dwordx2 s[0:1], s[0:1], 0x0").is_empty());
    assert!(callees("s_cbranch_scc1 1; s_add_u32 s0, s0, 64").is_empty());
    assert_eq!(call_targets(&listing("s_call_b64 s[30:31], 3; call   0x40 <f>; call   *%rax")), [(0, 16), (4, 64)]);
}
