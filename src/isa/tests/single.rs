//! What one instruction's text says.

use itertools::Itertools;

use crate::isa::*;

#[test]
fn classes() {
    for (text, expected) in [
        ("s_add_u32 s0, s0, 4", Class::Scalar),
        ("v_add_f32_e32 v0, v1, v2", Class::Vector),
        ("v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, v1, a[0:3]", Class::Matrix),
        ("\ts_load_b32\ts0, s[0:1], 0x0", Class::ScalarMemory),
        ("buffer_inv sc1", Class::VectorMemory),
        ("ds_read_b32 v0, v1", Class::Lds),
        ("s_swappc_b64 s[30:31], s[0:1]", Class::Branch),
        ("s_wait_loadcnt 0x0", Class::Wait),
        ("s_barrier_signal -1", Class::Barrier),
        ("s_trap 2", Class::Trap),
        ("notrack jmp *%rax", Class::Branch),
        ("b.ne\t0x400 <f+4>  // b.any", Class::Branch),
        ("bic\tx0, x0, x1", Class::Other),
        ("<illegal instruction>", Class::Other),
        ("", Class::Other),
    ] {
        assert_eq!(class(text), expected, "{text}");
    }
    assert_eq!(["s_barrier", "s_barrier_wait -1", "s_barrier_signal -1"].map(is_barrier), [true, true, false]);
    assert_eq!(["s_trap 2", "s_nop 2"].map(is_trap), [true, false]);
}

#[test]
fn branch_targets() {
    for (text, expected) in [
        ("s_cbranch_scc1 41  # 0x10a8 <_Z1kPfi+188>", Some(0x10a8)),
        ("s_branch 65516", Some(0xfb4)),
        ("s_call_b64 s[30:31], -3", Some(0xff8)),
        ("s_setpc_b64 s[30:31]", None),
        ("jne    0x52d9 <std::map<int, int>::at(int const&)+169>", Some(0x52d9)),
        ("bnd jmp 0x20", Some(0x20)),
        ("jmp    *0x2fe2(%rip)        # 0x4018 <puts@got.plt>", None),
        ("call   QWORD PTR [rip+0x2f]        # 0x3fd8", None),
        ("ret    $0x8", None),
        ("tbz\tw0, #3, 0x7c8 <f+20>", Some(0x7c8)),
        ("adrp\tx0, 0x1000", None),
    ] {
        assert_eq!(branch_target(0x1000, text), expected, "{text}");
    }
}

#[test]
fn colours() {
    let letter = |token| match token {
        Token::Mnemonic => 'M',
        Token::VectorRegister => 'v',
        Token::ScalarRegister => 's',
        Token::Number => '9',
        Token::Modifier => 'm',
        Token::Symbol => '@',
    };
    let check = |text: &str, expected: &str| {
        let mut painted = vec![' '; text.len()];
        for (range, token) in tokens(text) {
            painted[range].fill(letter(token));
        }
        assert_eq!(String::from_iter(painted).trim_end(), expected, "{text}");
    };
    for [text, expected] in [
        ["global_load_b32 v1, v[2:3], off offset:-16", "MMMMMMMMMMMMMMM vv  vvvvvv  mmm mmmmmm 999"],
        ["v_dual_mov_b32 v1, 0.5 :: v_dual_mov_b32 v0, vcc_lo", "MMMMMMMMMMMMMM vv  999    MMMMMMMMMMMMMM vv  ssssss"],
        ["s_branch 4  # 0x14 <f<int>+8>", "MMMMMMMM 9    9999 @@@@@@@@@@"],
        ["lock addl $0x1,-0x8(%rbp)", "MMMM MMMM 9999 9999 ssss"],
        ["movss  xmm0,DWORD PTR [rax]", "MMMMM  vvvv mmmmm mmm  sss"],
        ["ldr\tq0, [sp, #-16]", "MMM vv   ss  9999"],
    ] {
        check(text, expected);
    }
}

#[test]
fn registers_read_and_written() {
    for (text, expected) in [
        ("v_fma_f32 v4, -v2, |v3|, s1", "v4 <- v2 v3 s1"),
        ("v_fmac_f32_e32 v4, v2, v3", "v4 <- v4 v2 v3"),
        ("v_add_f16_e32 v1.h, v2.l, 1.0", "v1 <- v2"),
        ("v_addc_co_u32_e32 v1, vcc, 0, v3, vcc", "v1 vcc <- v3 vcc"),
        ("v_mad_co_u64_u32 v[0:1], null, v2, s3, v[4:5]", "v[0:1] <- v2 s3 v[4:5]"),
        ("v_cmpx_eq_u32_e32 vcc, v1, v2", "vcc exec <- v1 v2"),
        ("v_cmpx_eq_u32_e64 v1, v2", "exec <- v1 v2"),
        ("v_div_fmas_f32 v0, v1, v2, v3", "v0 <- v1 v2 v3 vcc"),
        ("v_swap_b32 v0, v1", "v0 v1 <- v0 v1"),
        ("v_mov_b32_dpp v0, v1 quad_perm:[1,0,3,2] row_mask:0xf", "v0 <- v1"),
        ("s_set_gpr_idx_on s8, gpr_idx(DST)", "v[0:255] m0 <- s8"),
        ("v_movreld_b32_e32 v4, v1", "v[0:255] <- v1 m0"),
        ("v_dual_mov_b32 v1, s0 :: v_dual_cndmask_b32 v0, v2, v3", "v1 v0 <- s0 v2 v3 vcc"),
        ("s_and_saveexec_b32 s0, vcc_lo", "s0 exec scc <- vcc_lo exec"),
        ("s_addc_u32 ttmp5, ttmp5, 0", "ttmp5 scc <- ttmp5 scc"),
        ("s_mul_i32 m0, s1, s2", "m0 <- s1 s2"),
        ("s_cmp_lt_i32 s2, 1", "scc <- s2"),
        ("s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s2", " <- s2"),
        ("s_swappc_b64 s[30:31], s[4:5]", "s[30:31] <- s[4:5]"),
        ("s_cbranch_vccz 4", " <- vcc"),
        ("global_store_dword v[2:3], a4, off", " <- v[2:3] a4"),
        ("buffer_atomic_add v1, v2, s[8:11], 0 offen sc0", "v1 <- v1 v2 s[8:11]"),
        ("ds_bpermute_b32 v1, v2, v3", "v1 <- v2 v3"),
    ] {
        let instruction = Instruction::parse(text).unwrap();
        let [writes, reads] = [instruction.writes(), instruction.reads()].map(|all| all.iter().join(" "));
        assert_eq!(format!("{writes} <- {reads}"), expected, "{text}");
    }
}

#[test]
fn descriptions() {
    for (text, expected) in [
        ("v_fma_f32 v4, v2, v3, v1", "v4 = v2 × v3 + v1"),
        ("v_fmac_f32_e32 v4, 0x40400000, v3", "v4 = 3.0 × v3 + v4"),
        ("v_lshl_add_u64 v[2:3], v[0:1], 2, s[4:5]", "v[2:3] = (v[0:1] << 2) + s[4:5]"),
        ("v_subrev_co_u32_e32 v1, vcc, s0, v2", "v1 = v2 - s0, with the carry out in vcc"),
        ("v_cvt_f32_i32_e32 v0, v1", "v0 = v1 converted from i32 to f32"),
        ("v_cmp_gt_i32_e32 vcc, s0, v0", "vcc = (s0 > v0)"),
        ("v_dual_mov_b32 v1, 0 :: v_dual_add_nc_u32 v0, 4, v2", "v1 = 0 and v0 = 4 + v2"),
        ("global_load_dword v1, v0, s[2:3] offset:-8", "load 4 bytes from s[2:3] + v0 - 8 into v1"),
        ("ds_write2_b32 v1, v2, v3 offset1:4", "store 4 bytes of v2 and v3 to LDS address v1 and 16 bytes further on"),
        ("buffer_store_byte v1, v2, s[8:11], s3 offen", "store 1 byte of v1 to offset s3 + v2 of buffer s[8:11]"),
        (
            "flat_atomic_add v0, v[2:3], v4 glc",
            "atomic add of v4 on 4 bytes at flat address v[2:3], with the old value into v0",
        ),
        ("v_cmp_lg_f32_e32 vcc, v0, v1", "vcc = (v0 < v1 or v0 > v1)"),
        ("v_ldexp_f32 v0, v1, 0xffffffe0", "v0 = v1 × 2 to the power 0xffffffe0"),
    ] {
        assert_eq!(describe(text), Some(format!("{expected}, in each active lane")));
    }
    for (text, expected) in [
        ("s_movk_i32 s0, 0xfff0", "s0 = -16"),
        ("s_cmpk_lt_i32 s0, 0xfff0", "scc = (s0 < -16)"),
        ("s_cmpk_lt_u32 s0, 0xfff0", "scc = (s0 < 0xfff0)"),
        ("s_addc_u32 s1, s1, -1", "s1 = s1 + -1 + the carry in scc"),
        ("s_and_saveexec_b64 s[0:1], vcc", "s[0:1] = exec, then exec = vcc & exec"),
        ("s_load_dwordx2 s[0:1], s[4:5], 0x10", "load 8 bytes from s[4:5] + 16 into s[0:1]"),
        (
            "s_waitcnt vmcnt(1) lgkmcnt(0)",
            "wait for all but 1 of the vector memory accesses and all scalar and LDS accesses",
        ),
        ("s_cbranch_execz 4  # 0x14 <k+20>", "jump if no lane is active"),
        ("v_readlane_b32 s0, v1, 7", "s0 = lane 7 of v1"),
    ] {
        assert_eq!(describe(text).as_deref(), Some(expected));
    }
    for text in [
        "v_add_f32_dpp v0, v1, v2 row_shr:1",
        "v_add_f32_e64 v0, v1, v2 clamp",
        "s_bfe_u32 s0, s1, 0x80008",
        "mov    %rax,%rbx",
    ] {
        assert_eq!(describe(text), None, "{text}");
    }
}
