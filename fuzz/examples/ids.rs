//! Any text as each kind of identifier. Whatever is read must read the same after it is written.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use wavebreak_fuzz::inspect::goto::GotoTarget;
use wavebreak_fuzz::protocol::*;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = OsText::from(bytes);
    assert_eq!(OsText::from(String::from(path.clone())), path);
    let text = String::from_utf8_lossy(bytes);
    round_trip::<Address>(&text);
    round_trip::<InferiorId>(&text);
    round_trip::<LaneSet>(&text);
    round_trip::<Pointer>(&text);
    round_trip::<Position>(&text);
    WaveId::parse(&text).map(|wave| wave.to_string());
    GotoTarget::parse(&text);
    parse_integer(&text);
    if let Some((size, position)) = text.split_once(' ')
        && let Some((size, position)) = Dim3::parse(size, 1).zip(Dim3::parse(position, 0))
    {
        let index = size.flatten(position);
        assert!(!size.holds(position) || index == u64::MAX || size.unflatten(index) == position);
    }
});

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}
