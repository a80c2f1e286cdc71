//! Finds the stops of a recording while it is folded, and the moment at which to show each.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{Answered, Session};
use crate::journal::{DebuggerId, Entry, Event, Note};
use crate::protocol::StopReason;

/// A stop as it was just before the program was resumed, with all that was fetched there.
/// It includes every debugger that stopped meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct RecordedStop {
    /// How many entries are folded by then.
    pub position: usize,
    pub at: Duration,
    pub is_fault: bool,
    pub has_process: bool,
}

#[derive(Clone, Default)]
pub struct StopIndex {
    pub recorded_stops: Vec<RecordedStop>,
    /// How many entries are folded.
    pub position: usize,
    is_at_stop: bool,
    /// The debuggers at the stop with a command under way that may be about to leave it.
    busy: FxHashSet<DebuggerId>,
    /// Breakpoints have been removed to get away from the stop, and nothing was looked at there since.
    is_leaving: bool,
}

impl StopIndex {
    /// Folds the entry into the session, and gives what that gave.
    pub fn apply(&mut self, session: &mut Session, entry: &Entry) -> Option<Answered> {
        let (stops, earlier_resumes) = (session.stops, session.resumes);
        let armed = session.target(entry.debugger).enabled_breakpoints();
        let (debugger_stops, is_outside) = (session.debugger_stops, session.is_outside_stop(entry.debugger));
        let answered = session.apply(entry);
        self.position += 1;

        let target = session.target(entry.debugger);
        let has_stopped = session.debugger_stops > debugger_stops;
        // A run of hidden stops that moved nothing ends at the stop where it began.
        let is_back = matches!(entry.event, Event::Note(Note::ShowStops(_))) && target.stop.is_some();
        let is_looking = is_back
            || answered.as_ref().is_some_and(|answered| answered.is_fact)
            || matches!(entry.event, Event::Note(Note::Focused(_) | Note::RankSelected | Note::Searched(_)));
        self.is_leaving = target.enabled_breakpoints() < armed || (self.is_leaving && !is_looking && !has_stopped);
        let has_left = session.resumes != earlier_resumes && !is_outside;
        self.is_at_stop = has_stopped || is_back || (self.is_at_stop && !has_left);
        if session.stops > stops {
            self.busy.clear();
            let (position, at) = (self.position, entry.at);
            self.recorded_stops.push(RecordedStop { position, at, is_fault: false, has_process: false });
        }
        let Some(recorded_stop) = self.recorded_stops.last_mut() else { return answered };
        if has_stopped {
            let reason = target.raw_stop.as_ref().or(target.stop.as_ref()).map(|stop| &stop.reason);
            recorded_stop.is_fault |= matches!(reason, Some(StopReason::Signal(signal)) if signal.is_fault());
            recorded_stop.has_process |= target.has_process();
            recorded_stop.position = self.position;
        }
        if target.is_settled() || session.is_outside_stop(entry.debugger) {
            self.busy.remove(&entry.debugger);
        } else {
            self.busy.insert(entry.debugger);
        }
        // A command that resumes the program is typed while it is still stopped here.
        let is_typing = matches!(entry.event, Event::Note(Note::Typed(_)));
        if self.is_at_stop && !self.is_leaving && !is_typing && self.busy.is_empty() {
            recorded_stop.position = self.position;
        }
        answered
    }

    pub fn is_at_stop(&self) -> bool {
        self.is_at_stop && self.busy.is_empty()
    }
}
