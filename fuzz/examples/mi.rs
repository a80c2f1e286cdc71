//! Any bytes as GDB's output: each line is parsed, quoted and folded into a session.
#![no_main]

use std::time::Duration;

use bstr::ByteSlice;
use wavebreak_fuzz::journal::{DebuggerId, Entry, Event};
use wavebreak_fuzz::mi::{self, Record, Results, Value};
use wavebreak_fuzz::session::Session;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_eq!(&*mi::unescape(mi::escape(bytes).as_bytes()), bytes);
    let mut session = Session::default();
    for line in bytes.split_str("\n") {
        if let Record::Result { results, .. } | Record::Async { results, .. } = Record::parse(line)
            && let Some(results) = Results::parse(results)
        {
            visit(results.root());
        }
        mi::find_glued_result(line, 1);
        let event = Event::Received(line.into());
        session.apply(&Entry { at: Duration::ZERO, debugger: DebuggerId::default(), event });
    }
    let threads = &session.current_target().threads;
    assert_eq!(threads.wave_groups().waves, threads.iter().filter(|thread| thread.is_wave()).count());
});

fn visit(value: Value) {
    for item in value.items() {
        assert!(item.raw().len() < value.raw().len());
        assert!(item.bytes().is_some_and(|bytes| bytes.len() <= item.raw().len()));
        visit(item);
    }
}
