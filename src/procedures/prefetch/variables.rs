//! The variables that are fetched for a recording's sake.

use crate::inspect::lanes::read::read_lanes;
use crate::inspect::variables::{self, OpenRows};
use crate::protocol::*;
use crate::session::Lookup;

/// A wave's variables take some 30 commands, so a full GPU's would take a minute.
const MAX_WAVES: usize = 1024;
const FRAMES: usize = 4;
/// How many levels of structures and arrays are opened in the focused thread.
const LEVELS: usize = 2;

/// The variables of a thread's innermost frames, and each scalar in every lane.
pub fn locals(lookup: &Lookup, thread: ThreadId) -> Fact<()> {
    let lane = lookup.target.focus_on(lookup.thread(thread)?).lane;
    for (level, frame) in
        (0..).zip(lookup.get(Backtrace { thread })?).filter(|(_, frame)| frame.source.is_some()).take(FRAMES)
    {
        tree(lookup, &EvaluationContext::new(Context { thread, frame: level, lane }, frame), 0);
    }
    Ok(())
}

/// The focused frame in depth and in each lane, then the other threads, the odd ones first.
pub fn everything(lookup: &Lookup) {
    if let Some(site) = lookup.target.focus.context().and_then(|context| variables::site(lookup, context).ok()) {
        tree(lookup, &site, LEVELS);
        let exec = site
            .context
            .lane
            .filter(|_| lookup.target.capabilities().lanes)
            .map(|_| lookup.get(ExecMask { thread: site.context.thread }));
        for lane in exec.into_iter().flatten().flat_map(|exec| LaneSet::first_n(exec.wave_size).iter()) {
            variables::rows(lookup, &site.in_lane(Some(lane)), &OpenRows::new());
        }
    }
    let threads = &lookup.target.threads;
    let waves = threads.wave_groups().groups.iter().flat_map(|group| group.threads.iter().copied());
    let hosts = threads.iter().filter(|thread| thread.is_host()).map(|thread| thread.id);
    waves.take(MAX_WAVES).chain(hosts.take(MAX_WAVES)).for_each(|thread| drop(locals(lookup, thread)));
}

fn tree(lookup: &Lookup, site: &EvaluationContext, levels: usize) {
    let mut rows = variables::rows(lookup, site, &OpenRows::new());
    for _ in 0..levels {
        rows = variables::rows(lookup, site, &rows.iter().map(|row| (row.key.clone(), 0)).collect());
    }
    for row in rows.iter().filter(|_| site.context.lane.is_some()) {
        row.spread.as_ref().map(|spread| read_lanes(lookup, site, spread, &row.type_name));
    }
}
