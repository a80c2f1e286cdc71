//! What is fetched at a stop for the recording's sake, so that replay has more than the panes happened to show.

use crate::protocol::*;
use crate::session::Lookup;

/// How many places the bundle covers.
const PLACES: usize = 8;
const FRAMES: usize = 4;

/// One wave in each of a few places, and the focused thread.
pub fn bundle(lookup: &Lookup) {
    if lookup.placed().is_ok() {
        let examples = lookup.target.threads.census().groups.iter().take(PLACES).map(|group| group.threads[0]);
        lookup
            .target
            .focus
            .thread
            .into_iter()
            .chain(examples)
            .for_each(|thread| drop(thread_facts(lookup, thread, false)));
        lookup.devices().ok();
    }
}

/// Every stopped thread.
pub fn everything(lookup: &Lookup) {
    bundle(lookup);
    if lookup.placed().is_ok() {
        lookup.target.threads.iter().for_each(|thread| drop(thread_facts(lookup, thread.id, true)));
    }
}

fn thread_facts(lookup: &Lookup, thread: ThreadId, all_frames: bool) -> Fact<()> {
    let is_wave = lookup.thread(thread)?.is_wave();
    if is_wave {
        lookup.get(ExecMask { thread }).ok();
    }
    let stack = lookup.get(Backtrace { thread })?;
    for (level, frame) in stack.iter().enumerate().take(if all_frames { usize::MAX } else { FRAMES }) {
        if level == 0 || frame.source.is_some() {
            lookup.listing(thread, frame.address).ok();
        }
        frame.source.as_ref().map(|source| lookup.source(&source.file));
    }
    Ok(())
}
