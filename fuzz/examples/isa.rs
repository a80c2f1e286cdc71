//! Any lines as a function's instructions: each is coloured, described, decoded and followed.
#![no_main]

use wavebreak_fuzz::isa::*;

/// Every register holds this value.
struct Filled(u32);

impl RegisterFile for Filled {
    fn scalar(&self, _: Register) -> Option<u32> {
        Some(self.0)
    }

    fn vector(&self, _: Register, _: usize) -> Option<u32> {
        Some(self.0)
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let listing: Vec<(u64, &str)> = (0x1000..).step_by(4).zip(text.lines()).take(24).collect();
    call_targets(&listing);
    for &(address, text) in &listing {
        let mut end = 0;
        for (range, _) in tokens(text) {
            assert!(end <= range.start && text.get(range.clone()).is_some_and(|word| !word.is_empty()));
            end = range.end;
        }
        describe(text);
        branch_target(address, text);
        Instruction::parse(text).map(|instruction| (instruction.reads(), instruction.writes()));
        if let Some(access) = Access::decode(text) {
            for registers in [Filled(0), Filled(u32::MAX)] {
                access.address(63, &registers);
                access.second_address(63, &registers);
                access.is_dropped(63, &registers);
            }
        }
    }
    if let Some(&(pc, _)) = listing.last() {
        survives(&listing, 0x1000, pc, &[Registers::VCC]);
        assert!(enclosing_loop(&listing, pc).is_none_or(|body| body.contains(&pc)));
        for candidate in outstanding(&listing, pc).candidates {
            assert!(listing.iter().any(|line| line.0 == candidate.address && touches_memory(line.1)));
        }
    }
});
