//! Any text as an expression that a user types: a breakpoint's condition, a search, and a request for memory.
#![no_main]

use wavebreak_fuzz::inspect::expression::{prepare_condition, tokens};
use wavebreak_fuzz::inspect::memory::region::MemoryRequest;
use wavebreak_fuzz::inspect::search::Condition;
use wavebreak_fuzz::protocol::ScalarKind::*;
use wavebreak_fuzz::protocol::{ExpressionLanguage, ScalarLayout};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert_eq!(tokens(text).concat(), text);
    text.parse::<MemoryRequest>().ok();
    for language in [ExpressionLanguage::C, ExpressionLanguage::Fortran] {
        assert!(!prepare_condition(text, language).is_ok_and(|sent| sent.contains('\n')));
    }
    let Some(condition) = Condition::read(text).filter(|it| !it.has_built_ins) else { return };
    // The four lanes hold zero, all ones, the most negative number and a NaN.
    let words = [0, u32::MAX, 0, 1, 0, u32::MAX, 1 << 31, 0x7ff8_0000].map(u32::to_le_bytes).concat();
    let kinds = [(Signed, 4), (Unsigned, 8), (Float, 4), (Signed, 8), (Float, 8), (Pointer, 8), (Signed, 1)];
    for first in 0..kinds.len() {
        let kinds = kinds.iter().cycle().skip(first).take(condition.names.len());
        let layouts: Vec<_> =
            kinds.map(|&(kind, size)| ScalarLayout { kind, size, address: 0, wave_size: 4 }).collect();
        let lanes = condition.lanes(4, &layouts, &vec![&words[..]; layouts.len()], None);
        assert_eq!(lanes.is_some(), condition.supports_types(&layouts));
    }
});
