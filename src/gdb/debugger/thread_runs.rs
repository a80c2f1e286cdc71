//! Journals a rank's waves as ranges of numbers. GDB announces each with two lines, and its end with another, which
//! for 1,024 full GPUs would be a gigabyte at every stop.

use bstr::ByteSlice;

use super::Debugger;
use crate::journal::{Event, Note};
use crate::protocol::ThreadId;

/// The first threads of a process keep their own lines. Those of the host are mostly among them.
const SINGLE_THREADS: usize = 64;

#[derive(Clone, Copy)]
struct ThreadRun {
    has_exited: bool,
    first: u32,
    count: u32,
}

impl Debugger {
    pub(super) fn record_lines(&self, lines: Vec<Vec<u8>>) {
        // In non-stop mode each wave has a state of its own.
        let is_condensed = self.target().process.is_some() && !self.target().non_stop;
        let mut open: Option<ThreadRun> = None;
        for line in lines {
            let next = ThreadRun::read(&line).filter(|_| is_condensed && self.target().threads.len() >= SINGLE_THREADS);
            match (&mut open, next) {
                (Some(run), Some(next)) if run.goes_on_with(next) => run.count += 1,
                (Some(run), None) if run.is_followed_by_running(&line) => {}
                _ => {
                    std::mem::replace(&mut open, next).inspect(|run| self.note(run.note()));
                    if next.is_none() {
                        self.record(Event::Received(line));
                    }
                }
            }
        }
        open.inspect(|run| self.note(run.note()));
    }
}

impl ThreadRun {
    fn read(line: &[u8]) -> Option<Self> {
        let id = |start: &[u8]| number(line.strip_prefix(start)?.strip_suffix(br#"",group-id="i1""#)?);
        let (created, exited) = (id(br#"=thread-created,id=""#), id(br#"=thread-exited,id=""#));
        Some(Self { has_exited: exited.is_some(), first: created.or(exited)?, count: 1 })
    }

    fn goes_on_with(self, next: Self) -> bool {
        self.has_exited == next.has_exited && self.first.checked_add(self.count) == Some(next.first)
    }

    /// A thread that is found while the program runs is announced as running too.
    fn is_followed_by_running(self, line: &[u8]) -> bool {
        let id = line.strip_prefix(br#"*running,thread-id=""#).and_then(|rest| number(rest.strip_suffix(b"\"")?));
        !self.has_exited && id == Some(self.first + (self.count - 1))
    }

    fn note(self) -> Note {
        let (first, count) = (ThreadId(self.first), self.count);
        if self.has_exited { Note::ThreadsExited { first, count } } else { Note::ThreadsCreated { first, count } }
    }
}

fn number(digits: &[u8]) -> Option<u32> {
    digits.to_str().ok()?.parse().ok()
}
