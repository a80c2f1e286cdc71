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

impl StoppedWave for Filled {
    fn register(&self, register: Register) -> Option<Vec<u32>> {
        register.index.is_multiple_of(2).then(|| vec![self.0; 64])
    }

    fn stack(&self, _: u32) -> Option<Vec<u32>> {
        Some(vec![self.0; 64])
    }

    fn memory(&self, _: Space, address: u64, _: u32) -> Option<u32> {
        Some(address as u32)
    }
}

/// Traces the address of the last access back through the listing, and computes it again.
fn follow_data(listing: &Listing, pc: u64) -> Option<()> {
    let flow = DataFlow::of(&CodePath {
        callers: Vec::new(),
        function: listing,
        access: listing.iter().rfind(|line| touches_memory(line.1))?.0,
        pc,
        is_late: true,
        has_returned: false,
        callees: vec![listing],
        descriptor: KernelDescriptor::read(&[0x8f; 64]),
        architecture: Architecture::of(["gfx942", "gfx1100"][listing.len() % 2]),
        wave_size: [64, 32][listing.len() % 2],
    })?;
    let mut evaluation = flow.evaluate(&Filled(u32::MAX), None, u32::MAX.into())?;
    evaluation.recompute();
    evaluation.derivation(31).map(drop)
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
        float_operations(text);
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
        follow_data(&listing, pc);
        divergent_branches(&listing, pc);
        survives(&listing, 0x1000, pc, &[Registers::VCC]);
        assert!(enclosing_loop(&listing, pc).is_none_or(|body| body.contains(&pc)));
        for candidate in outstanding(&listing, pc).candidates {
            assert!(listing.iter().any(|line| line.0 == candidate.address && touches_memory(line.1)));
        }
    }
});
