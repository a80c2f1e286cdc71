//! Any bytes as the probe's tables, which lie in the program's memory, where a bug may overwrite them.
#![no_main]

use wavebreak_fuzz::mi::Results;
use wavebreak_fuzz::protocol::*;

const THREAD: ThreadId = ThreadId(1);
/// A damaged table must not make one command read more.
const MAX_READ: u64 = 256 << 20;

/// Every read of memory gives these bytes.
fn answer<Q: Query>(query: Q, memory: &[u8]) -> Option<Q::Answer> {
    let digits = memory.iter().flat_map(|byte| [byte >> 4, byte & 15]).map(|digit| b"0123456789abcdef"[digit as usize]);
    let line = [br#",memory=[{offset="0x0",contents=""#.to_vec(), digits.collect(), br#""}]"#.to_vec()].concat();
    let reply = |command: &String| {
        assert!(command.rsplit(' ').next().unwrap().parse::<u64>().unwrap() <= MAX_READ, "{command}");
        Reply { failed: false, results: Results::parse(&line).unwrap(), output: b"" }
    };
    query.read(&query.commands(&Capabilities::default()).iter().map(reply).collect::<Vec<_>>()).ok()
}

libfuzzer_sys::fuzz_target!(|memory: &[u8]| {
    answer(ReadChecks { thread: THREAD }, memory);
    let Some(state) = answer(ReadProbe { thread: THREAD }, memory) else { return };
    let names = answer(ReadProbeText { thread: THREAD, text: state.functions }, memory).unwrap();
    let pages = state.pages(THREAD).take(2).chain([state.page_of(THREAD, state.launch_count)]);
    let calls: Vec<_> = pages.filter_map(|page| answer(page, memory)).flatten().chain(state.unread.clone()).collect();
    for call in &calls {
        function_name(&names, call.function);
        call.launch_number();
        call.has_waited_for(&calls[0]);
        if let Callers::InProbe(list) = call.callers {
            answer(ReadCallers { thread: THREAD, list }, memory);
        }
    }
    if let Some(allocations) = state.allocations(THREAD, Some(state.call_count)).and_then(|it| answer(it, memory)) {
        for address in allocations.live.iter().chain(&allocations.freed).map(|allocation| allocation.start) {
            assert!(allocations.at(address).is_none_or(|found| (found.start..found.end()).contains(&address)));
        }
    }
});
