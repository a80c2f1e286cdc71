//! A position in a recording. Seeking is a checkpoint plus a short fold.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::raw_log;
use super::stop_index::{RecordedStop, StopIndexer};
use crate::journal::{DebuggerId, Entry, Note, Recording};
use crate::session::Session;

const MAX_CHECKPOINTS: usize = 48;
/// In playback, a pause in the recording lasts no longer than this.
const MAX_PAUSE: Duration = Duration::from_millis(1200);

pub struct Player {
    recording: Arc<Recording>,
    /// For each chunk, how many entries come before it.
    part_starts: Vec<usize>,
    /// The session at the start of some chunks, by chunk.
    checkpoints: Vec<(usize, Session)>,
    recorded_stops: Vec<RecordedStop>,
    length: usize,
    duration: Duration,
    /// Why the recording may be incomplete.
    pub notice: Option<String>,
    session: Rc<Session>,
    /// How many entries are folded into `session`, and whether the viewer has added any of their own.
    position: usize,
    is_annotated: bool,
    decoded: (usize, Rc<[Entry]>),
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
        let mut player = Self {
            recording: Arc::new(Recording::new(bytes)?),
            part_starts: Vec::new(),
            checkpoints: Vec::new(),
            recorded_stops: Vec::new(),
            length: 0,
            duration: Duration::ZERO,
            notice: None,
            session: Rc::default(),
            position: 0,
            is_annotated: false,
            decoded: (usize::MAX, Rc::new([])),
            clock: Duration::ZERO,
        };
        player.index()?;
        Ok(player)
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
            let checkpoint = self.checkpoints.iter().rfind(|(_, session)| session.now <= time);
            self.go(checkpoint.map_or(0, |(part, _)| self.part_starts[*part]));
        }
        self.fold_while(|_, entry| entry.at <= time);
        self.clock = time.min(self.duration);
    }

    /// Plays on for this much recorded time, cutting long pauses short.
    pub fn play(&mut self, elapsed: Duration) {
        let next = self.entries_at(self.position).and_then(|(entries, index)| entries.get(index).map(|entry| entry.at));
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

    fn index(&mut self) -> Result<()> {
        let mut indexer = StopIndexer::default();
        let mut unreadable = 0;
        let spacing = self.recording.chunks().div_ceil(MAX_CHECKPOINTS).max(1);
        for (index, part) in self.recording.clone().read_ahead().enumerate() {
            let part = part?;
            unreadable += part.unreadable;
            self.part_starts.push(indexer.position);
            if index % spacing == 0 {
                self.checkpoints.push((index, indexer.session.clone()));
            }
            for entry in &part.entries {
                indexer.apply(entry);
            }
        }
        let StopIndexer { session, recorded_stops, position, .. } = indexer;
        (self.recorded_stops, self.length) = (recorded_stops, position);
        let is_damaged = self.recording.is_damaged();
        ensure!(self.length > 0 || !is_damaged, "it is damaged; copy it again");
        ensure!(self.length > 0, "it was cut off before its first entry");
        self.notice = match (session.closed, unreadable) {
            _ if is_damaged => Some("This recording is damaged, so what it shows may be wrong or incomplete.".into()),
            (false, _) => Some("This recording was cut off; it is shown up to its last whole entry.".into()),
            (_, 1..) => Some(format!(
                "{unreadable} entries of this recording are damaged or from a later release, and were skipped."
            )),
            _ => None,
        };
        (self.duration, self.clock, self.position) = (session.now, session.now, self.length);
        self.session = Rc::new(session);
        Ok(())
    }

    fn go(&mut self, position: usize) {
        if let Some((part, session)) = self.checkpoints.iter().rfind(|(part, _)| self.part_starts[*part] <= position) {
            let start = self.part_starts[*part];
            if self.is_annotated || !(start..=position).contains(&self.position) {
                (self.session, self.position, self.is_annotated) = (Rc::new(session.clone()), start, false);
            }
        }
        self.fold_while(|folded, _| folded < position);
    }

    fn fold_while(&mut self, mut wanted: impl FnMut(usize, &Entry) -> bool) {
        while let Some((entries, first)) = self.entries_at(self.position) {
            for entry in &entries[first..] {
                if !wanted(self.position, entry) {
                    return;
                }
                Rc::make_mut(&mut self.session).apply(entry);
                self.position += 1;
            }
        }
    }

    /// The chunk that holds an entry, and the entry's index in it.
    fn entries_at(&mut self, position: usize) -> Option<(Rc<[Entry]>, usize)> {
        let part = self
            .part_starts
            .partition_point(|&start| start <= position)
            .checked_sub(1)
            .filter(|_| position < self.length)?;
        if self.decoded.0 != part {
            self.decoded = (part, self.recording.chunk(part).ok()?.entries.into());
        }
        Some((self.decoded.1.clone(), position - self.part_starts[part]))
    }
}
