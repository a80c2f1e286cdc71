//! Moves the focus to a fault's first bad lane. GDB selects any active lane.

use super::Engine;
use crate::diagnosis::fault::bad_lanes;
use crate::journal::Focus;
use crate::protocol::{Fact, Lane, LaneSet, Unavailable};
use crate::session::{Lookup, Want};

impl Engine {
    /// Does so once for each stop, as soon as the lanes are known. Gives the facts that it still needs.
    pub fn follow_fault(&mut self) -> Vec<Want> {
        let session = self.session();
        let lookup = Lookup::new(&session, session.current, self.is_live());
        if !lookup.target.threads.wave_groups().has_fault {
            self.followed_stop = None;
        } else if self.followed_stop != Some(session.stops) {
            let lane = first_bad_lane(&lookup);
            if lane != Err(Unavailable::Pending) {
                self.followed_stop = Some(session.stops);
            }
            let focus = lookup.target.focus;
            if let Ok(lane @ Some(_)) = lane
                && lane != focus.lane
            {
                self.focus(lookup.debugger, Focus { lane, ..focus });
            }
        }
        lookup.into_wants()
    }
}

/// `None` if the user has moved the focus since the stop.
fn first_bad_lane(lookup: &Lookup) -> Fact<Option<Lane>> {
    let (target, focus) = (lookup.target, lookup.target.focus);
    let is_untouched = target.stop.as_ref().is_some_and(|stop| {
        focus.frame == 0
            && stop.lane.unwrap_or(0) == focus.lane.unwrap_or(0)
            && stop.thread.is_none_or(|id| Some(id) == focus.thread)
    });
    let wave = target.focused_thread().filter(|thread| is_untouched && thread.is_wave() && thread.fault.is_some());
    Ok(wave.map(|wave| bad_lanes(lookup, wave)).transpose()?.and_then(LaneSet::first))
}
