//! No text and no listing causes a panic.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::accesses::{Wave, table};
use crate::isa::*;

const WORDS: &str = "s_getpc_b64 s_add_u32 s_addc_u32 s_swappc_b64 s_setpc_b64 s_branch s_cbranch_scc1 \
    s_waitcnt s_wait_loadcnt_dscnt s_or_saveexec_b64 s_mov_b64 v_writelane_b32 v_readlane_b32 v_fmac_f32 \
    v_cmpx_eq_f32 s_bfe_i64 v_bfe_u32 v_mad_u64_u32 s_cbranch_execz v_add_co_u32 \
    s_load_b0 s_load_dwordx255 jmp :: < > ( [ # é exec s[0:1] s[0:1023] v[9:2] v65535 -3 1 \
    0xffffffffffffffff -0x8000000000000000 offset:-0x8000000000000000 offset1:0x7fffffffffffffff vmcnt(1) idxen";

/// Mostly real words in a wrong order, since random characters would stop at the first check.
fn text() -> impl Strategy<Value = String> {
    let real = || select(table().map(|row| row.0).collect_vec());
    let word = || select(WORDS.split(' ').collect_vec());
    let mnemonic = prop_oneof![word(), real().prop_map(|text| text.split(' ').next().unwrap())];
    let operands = prop::collection::vec(word(), 0..5).prop_map(|words| words.join(", "));
    prop_oneof![
        1 => ".{0,30}",
        2 => (real(), word()).prop_map(|(text, word)| format!("{text} {word}")),
        4 => (mnemonic, operands).prop_map(|(mnemonic, operands)| format!("{mnemonic} {operands}")),
    ]
}

struct AnyWave;

impl StoppedWave for AnyWave {
    fn register(&self, register: Register) -> Option<Vec<u32>> {
        register.index.is_multiple_of(2).then(|| vec![u32::MAX; 64])
    }

    fn stack(&self, _: u32) -> Option<Vec<u32>> {
        Some(Vec::new())
    }

    fn memory(&self, _: Space, address: u64, _: u32) -> Option<u32> {
        Some(address as u32)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_listing_is_accepted(texts in prop::collection::vec(text(), 0..12), descriptor: [u32; 4], start: u64) {
        let addresses = (0..).map(|line| start.wrapping_add(4 * line));
        let listing = addresses.zip(texts.iter().map(String::as_str)).collect_vec();
        call_targets(&listing);
        for &(address, text) in &listing {
            let mut end = 0;
            for (range, _) in tokens(text) {
                prop_assert!(end <= range.start && text.get(range.clone()).is_some_and(|word| !word.is_empty()));
                end = range.end;
            }
            describe(text);
            Instruction::parse(text).map(|instruction| instruction.reads());
            if let Some(access) = Access::decode(text) {
                access.second_address(63, &Wave(descriptor));
            }
            let flow = DataFlow::of(&CodePath {
                callers: Vec::new(),
                function: &listing,
                access: address,
                pc: listing[listing.len() - 1].0,
                is_late: true,
                has_returned: false,
                callees: vec![&listing],
                descriptor: KernelDescriptor::read(&descriptor.map(u32::to_le_bytes).concat().repeat(4)),
                architecture: Architecture::of("gfx90a"),
                wave_size: 64,
            });
            if let Some(mut evaluation) = flow.as_ref().and_then(|flow| flow.evaluate(&AnyWave, None, u64::MAX)) {
                evaluation.recompute();
                evaluation.derivation(63);
            }
            survives(&listing, start, address, &[Registers::VCC]);
            prop_assert!(enclosing_loop(&listing, address).is_none_or(|body| body.contains(&address)));
            for candidate in outstanding(&listing, address).candidates {
                prop_assert!(listing.iter().any(|line| line.0 == candidate.address && touches_memory(line.1)));
            }
        }
    }
}
