//! The stops inside one operation, such as a step over a barrier. They and GDB's text for them are held back.

use crate::protocol::{Stop, ThreadId};

#[derive(Clone, Default)]
pub(super) struct StopHiding {
    /// The count of all stops when hiding began, while it lasts.
    since: Option<usize>,
    /// The first signal or watchpoint among the hidden stops, and GDB's text for it. No later stop may take its place.
    event: Option<(Stop, Vec<u8>)>,
    /// Console text since the last stop, and before it.
    text: Vec<u8>,
    text_at_stop: Vec<u8>,
}

impl StopHiding {
    pub fn is_on(&self) -> bool {
        self.since.is_some()
    }

    pub fn event(&self) -> Option<&Stop> {
        self.event.as_ref().map(|(stop, _)| stop)
    }

    pub fn begin(&mut self, stops: usize) {
        self.since = Some(stops);
    }

    /// Gives the count that [`Self::begin`] got.
    pub fn end(&mut self) -> Option<usize> {
        self.since.take()
    }

    /// Its text becomes that of the stop to show.
    pub fn take_event(&mut self) -> Option<Stop> {
        let (event, text) = self.event.take()?;
        self.text_at_stop = text;
        Some(event)
    }

    pub fn hold_text(&mut self, text: &[u8]) {
        self.text.extend(text);
    }

    /// The text so far is that of the stop that has come.
    pub fn close_text(&mut self) {
        self.text_at_stop = std::mem::take(&mut self.text);
    }

    /// GDB's text for the stop that is to be shown.
    pub fn take_text(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.text_at_stop)
    }

    pub fn hide(&mut self, stop: Stop) {
        if stop.reason.is_event() && self.event.is_none() {
            self.event = Some((stop, self.text_at_stop.clone()));
        }
    }

    /// For an event that GDB did not report, and so has no text for.
    pub fn add_event(&mut self, stop: Stop) {
        self.event.get_or_insert((stop, Vec::new()));
    }

    /// The event is over once its thread moves on. `None` stands for all threads.
    pub fn forget_event_of(&mut self, thread: Option<ThreadId>) {
        self.event.take_if(|(stop, _)| thread.is_none() || stop.thread == thread);
    }
}
