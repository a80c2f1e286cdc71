//! Moves the focus to what a stop is about: a fault's first bad lane, and the program's own frame.
//!
//! GDB selects any active lane, and the innermost frame even if that is the C library's.

use super::Engine;
use crate::diagnosis::fault::bad_lanes;
use crate::inspect::known;
use crate::journal::Focus;
use crate::protocol::*;
use crate::session::{Lookup, Thread, Want};

impl Engine {
    /// Does so once for each stop, as soon as the facts are known. Gives those that it still needs.
    pub fn follow_stop(&mut self) -> Vec<Want> {
        let session = self.session();
        let lookup = Lookup::new(&session, session.current, self.is_live());
        let (target, stop) = (lookup.target, (lookup.target.stops, session.current));
        if target.stop.is_none() {
            self.followed_stop = None;
        } else if self.followed_stop != Some(stop) && !target.hides_stops() {
            let better = better_focus(&lookup);
            if better != Err(Unavailable::Pending) {
                self.followed_stop = Some(stop);
            }
            if let Ok(Some(focus)) = better
                && focus != target.focus
            {
                self.focus(lookup.debugger, focus);
            }
        }
        lookup.into_wants()
    }
}

/// `None` if the user has moved the focus since the stop.
fn better_focus(lookup: &Lookup) -> Fact<Option<Focus>> {
    let (target, focus) = (lookup.target, lookup.target.focus);
    let Some(stop) = target.stop.as_ref().filter(|_| focus.frame == 0) else { return Ok(None) };
    let is_asked_for = match stop.reason {
        StopReason::Stepped | StopReason::Finished { .. } | StopReason::WaveEnded(_) => true,
        StopReason::Breakpoint(id) => target.breakpoints.get(&id).is_none_or(|it| !it.is_at_every_launch()),
        _ => false,
    };
    if is_asked_for && !target.threads.wave_groups().has_fault {
        return Ok(None);
    }
    // The list may move the focus to the odd wave.
    known(lookup.threads_listed())?;
    let is_untouched =
        stop.lane.unwrap_or(0) == focus.lane.unwrap_or(0) && stop.thread.is_none_or(|id| Some(id) == focus.thread);
    let Some(thread) = target.focused_thread().filter(|thread| is_untouched && !thread.running) else {
        return Ok(None);
    };
    let lanes = (thread.is_wave() && thread.fault.is_some()).then(|| bad_lanes(lookup, thread));
    let frame = if is_asked_for { 0 } else { own_frame(lookup, thread)? };
    let lane = lanes.transpose()?.and_then(LaneSet::first).or(focus.lane);
    Ok(Some(Focus { lane, frame, ..focus }))
}

fn own_frame(lookup: &Lookup, thread: &Thread) -> Fact<u32> {
    if thread.frame.as_ref().is_some_and(|frame| frame.is_user_code()) {
        return Ok(0);
    }
    Ok(known(lookup.get(Backtrace { thread: thread.id }))?.map_or(0, |stack| library_frames(stack) as u32))
}
