//! Waiting for a condition, with a deadline that only a hang should reach.

use std::thread;
use std::time::{Duration, Instant};

pub(super) const DEADLINE: Duration = Duration::from_secs(120);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(DEADLINE, condition), "waited {DEADLINE:?} in vain until {what}");
}

pub(super) fn holds_within(deadline: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > deadline {
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
    true
}
