//! A position in a recording. Seeking is a checkpoint plus a short fold.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::raw_log;
use crate::journal::{Chunk, DebuggerId, Entry, Note, Recording};
use crate::session::{Checkpoints, RecordedStop, Session, StopIndex};

const MAX_CHECKPOINTS: usize = 48;
/// In playback, a pause in the recording lasts no longer than this.
const MAX_PAUSE: Duration = Duration::from_millis(1200);

pub struct Player {
    recording: Arc<Recording>,
    /// For each chunk, how many entries come before it.
    part_starts: Vec<usize>,
    checkpoints: Checkpoints,
    recorded_stops: Vec<RecordedStop>,
    length: usize,
    duration: Duration,
    /// Why the recording may be incomplete.
    pub notice: Option<String>,
    session: Rc<Session>,
    /// How many entries are folded into `session`, and whether the viewer has added any of their own.
    position: usize,
    is_annotated: bool,
    decoded: (usize, Chunk),
    /// Playback's time, which may be past the last entry's.
    clock: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SeekTarget {
    Start,
    End,
    /// Stops count from 1.
    Stop(usize),
    Next,
    Previous,
}

impl std::str::FromStr for SeekTarget {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match &*text.to_ascii_lowercase() {
            "start" => Self::Start,
            "end" => Self::End,
            "next" => Self::Next,
            "previous" => Self::Previous,
            number => Self::Stop(number.parse().map_err(|_| {
                anyhow::anyhow!("expected a stop's number, start, end, next or previous, not `{text}`")
            })?),
        })
    }
}

impl Player {
    /// Folds the whole file once to index it, and is at its end.
    pub fn open(bytes: Vec<u8>) -> Result<Self> {
        let bytes = if Recording::recognises(&bytes) { bytes } else { raw_log::convert(bytes)? };
        let recording = Arc::new(Recording::new(bytes)?);
        let (mut stops, mut checkpoints, mut session) = (StopIndex::default(), Checkpoints::default(), Rc::default());
        let (mut part_starts, mut unreadable) = (Vec::new(), 0);
        let spacing = recording.chunks().div_ceil(MAX_CHECKPOINTS).max(1);
        for (index, entries) in recording.clone().read_ahead().enumerate() {
            part_starts.push(stops.position);
            if index % spacing == 0 {
                checkpoints.add(stops.position, &session, MAX_CHECKPOINTS);
            }
            let session = Rc::make_mut(&mut session);
            for entry in &entries? {
                match entry {
                    Some(entry) => drop(stops.apply(session, entry)),
                    None => (stops.position, unreadable) = (stops.position + 1, unreadable + 1),
                }
            }
        }
        let is_damaged = recording.is_damaged();
        ensure!(stops.position > unreadable || !is_damaged, "it is damaged; copy it again");
        ensure!(stops.position > unreadable, "it was cut off before its first entry");
        let notice = match (session.closed, unreadable) {
            _ if is_damaged => Some("This recording is damaged, so what it shows may be wrong or incomplete.".into()),
            (false, _) => Some("This recording was cut off; it is shown up to its last whole entry.".into()),
            (_, 1..) => Some(format!(
                "{unreadable} entries of this recording are damaged or from a later release, and were skipped."
            )),
            _ => None,
        };
        Ok(Self { notice, ..Self::at_end(recording, part_starts, stops, checkpoints, session) })
    }

    /// For a live session's own recording, which was indexed while it was written.
    pub fn indexed(
        bytes: Vec<u8>,
        part_starts: Vec<usize>,
        stops: StopIndex,
        checkpoints: Checkpoints,
        present: Rc<Session>,
    ) -> Result<Self> {
        Ok(Self::at_end(Arc::new(Recording::unchecked(bytes)?), part_starts, stops, checkpoints, present))
    }

    fn at_end(
        recording: Arc<Recording>,
        part_starts: Vec<usize>,
        stops: StopIndex,
        checkpoints: Checkpoints,
        session: Rc<Session>,
    ) -> Self {
        Self {
            recording,
            part_starts,
            checkpoints,
            recorded_stops: stops.recorded_stops,
            length: stops.position,
            duration: session.now,
            notice: None,
            clock: session.now,
            session,
            position: stops.position,
            is_annotated: false,
            decoded: (usize::MAX, Chunk::default()),
        }
    }

    pub fn session(&self) -> Rc<Session> {
        self.session.clone()
    }

    pub fn stops(&self) -> &[RecordedStop] {
        &self.recorded_stops
    }

    pub fn duration(&self) -> Duration {
        self.duration
    }

    pub fn clock(&self) -> Duration {
        self.clock
    }

    #[cfg(test)]
    pub fn entries_folded(&self) -> usize {
        self.position
    }

    pub fn is_at_end(&self) -> bool {
        self.position == self.length
    }

    /// Where a viewer most likely wants to begin: at the first fault, else at the last stop of a live process.
    pub fn first_stop_of_interest(&self) -> SeekTarget {
        let fault = self.recorded_stops.iter().position(|recorded_stop| recorded_stop.is_fault);
        let stop = fault.or_else(|| self.recorded_stops.iter().rposition(|recorded_stop| recorded_stop.has_process));
        stop.filter(|_| !self.session.is_stress()).map_or(SeekTarget::End, |index| SeekTarget::Stop(index + 1))
    }

    pub fn seek(&mut self, to: SeekTarget) -> Result<()> {
        let (here, count) = (self.session.stops, self.recorded_stops.len());
        let stop =
            |number: usize| self.recorded_stops.get(number.checked_sub(1)?).map(|recorded_stop| recorded_stop.position);
        let position = match to {
            SeekTarget::Start => Some(self.length.min(1)),
            SeekTarget::End => Some(self.length),
            SeekTarget::Stop(number) => stop(number),
            SeekTarget::Next => stop(here + 1),
            SeekTarget::Previous if self.session.current_target().stop.is_none() => stop(here),
            SeekTarget::Previous => stop(here.saturating_sub(1)),
        };
        match (position, to) {
            (Some(position), _) => self.go(position),
            (None, SeekTarget::Next) => bail!("there is no later stop"),
            (None, SeekTarget::Previous) => bail!("there is no earlier stop"),
            (None, _) => bail!("there is no such stop: there are {count}"),
        }
        self.clock = self.session.now;
        Ok(())
    }

    /// Goes to the state at a time.
    pub fn seek_time(&mut self, time: Duration) {
        if time < self.session.now || self.is_annotated {
            self.go(self.checkpoints.position_before_time(time));
        }
        self.fold_while(|_, entry| entry.at <= time);
        self.clock = time.min(self.duration);
    }

    /// Plays on for this much recorded time, cutting long pauses short.
    pub fn play(&mut self, elapsed: Duration) {
        let next = self.entry_at(self.position).map(|entry| entry.at);
        let skips =
            self.clock.saturating_sub(self.session.now) > MAX_PAUSE && !self.session.current_target().is_running();
        self.seek_time(next.filter(|_| skips).unwrap_or(Duration::ZERO).max(self.clock + elapsed));
    }

    /// Applies the viewer's own note, such as a change of focus. It lasts until the next seek.
    pub fn annotate(&mut self, debugger: DebuggerId, note: Note) {
        let entry = Entry { at: self.session.now, debugger, event: note.into() };
        Rc::make_mut(&mut self.session).apply(&entry);
        self.is_annotated = true;
    }

    fn go(&mut self, position: usize) {
        let (start, session) = self.checkpoints.before(position);
        if self.is_annotated || !(start..=position).contains(&self.position) {
            (self.session, self.position, self.is_annotated) = (session, start, false);
        }
        self.fold_while(|folded, _| folded < position);
    }

    /// It leaves checkpoints on the way, so that the next step back is short.
    fn fold_while(&mut self, mut wanted: impl FnMut(usize, &Entry) -> bool) {
        while self.position < self.length {
            if let Some(entry) = self.entry_at(self.position) {
                if !wanted(self.position, &entry) {
                    return;
                }
                let stops = self.session.stops;
                Rc::make_mut(&mut self.session).apply(&entry);
                self.checkpoints.count(&entry);
                if self.checkpoints.is_due() && self.session.stops > stops && !self.is_annotated {
                    self.checkpoints.add(self.position + 1, &self.session, MAX_CHECKPOINTS);
                }
            }
            self.position += 1;
        }
    }

    fn entry_at(&mut self, position: usize) -> Option<Entry> {
        let part = self.part_starts.partition_point(|&start| start <= position).checked_sub(1)?;
        if self.decoded.0 != part {
            self.decoded = (part, self.recording.chunk(part).unwrap_or_default());
        }
        self.decoded.1.entry(position - self.part_starts[part])
    }
}
