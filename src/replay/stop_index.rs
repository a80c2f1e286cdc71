//! Finds the stops of a recording while it is folded, and the moment at which to show each.

use std::time::Duration;

use crate::journal::{Entry, Event, Note};
use crate::protocol::StopReason;
use crate::session::Session;

/// A stop as it was just before the program was resumed, with all that was fetched there.
#[derive(Clone, Copy, Debug)]
pub struct RecordedStop {
    /// How many entries are folded by then.
    pub(super) position: usize,
    pub at: Duration,
    pub is_fault: bool,
    pub has_process: bool,
}

#[derive(Default)]
pub struct StopIndexer {
    pub session: Session,
    pub recorded_stops: Vec<RecordedStop>,
    /// How many entries are folded.
    pub position: usize,
    is_at_stop: bool,
    /// Breakpoints have been removed to get away from the stop, and nothing was looked at there since.
    is_leaving: bool,
}

impl StopIndexer {
    pub fn apply(&mut self, entry: &Entry) {
        let session = &mut self.session;
        let (stops, earlier_resumes) = (session.stops, session.resumes);
        let armed = session.target(entry.debugger).enabled_breakpoints();
        let answered = session.apply(entry);
        self.position += 1;

        let target = session.target(entry.debugger);
        let has_stopped = session.stops > stops;
        // A run of hidden stops that moved nothing ends at the stop where it began.
        let is_back = matches!(entry.event, Event::Note(Note::ShowStops(_))) && target.stop.is_some();
        let is_looking = is_back
            || answered.is_some_and(|answered| answered.is_fact)
            || matches!(entry.event, Event::Note(Note::Focused(_) | Note::Searched(_)));
        self.is_leaving = target.enabled_breakpoints() < armed || (self.is_leaving && !is_looking && !has_stopped);
        self.is_at_stop = has_stopped || is_back || (self.is_at_stop && session.resumes == earlier_resumes);
        if has_stopped {
            let reason = target.raw_stop.as_ref().or(target.stop.as_ref()).map(|stop| &stop.reason);
            self.recorded_stops.push(RecordedStop {
                position: self.position,
                at: entry.at,
                is_fault: matches!(reason, Some(StopReason::Signal(signal)) if signal.is_fault()),
                has_process: target.has_process(),
            });
        }
        // A command that resumes the program is typed while it is still stopped here.
        let is_typing = matches!(entry.event, Event::Note(Note::Typed(_)));
        let is_at_rest = self.is_at_stop && !self.is_leaving && !is_typing && target.is_settled();
        if let Some(recorded_stop) = self.recorded_stops.last_mut().filter(|_| is_at_rest) {
            recorded_stop.position = self.position;
        }
    }
}
