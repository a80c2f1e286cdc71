//! Colours for source text, worked out on another thread a block of lines at a time.
//!
//! It reads no files, and keeps scopes and not colours, so that any theme can be applied at once.

mod block;
mod language;

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

use ratatui::style::Style;

use crate::theme::Theme;
use block::{Block, Parser};
use language::Language;

/// Several screens' worth. Scrolling past more than this forgets the oldest, parsed or not.
const MAX_BLOCKS: usize = 16;

pub struct Highlighter {
    shared: Arc<Shared>,
    worker: Worker,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Worker {
    NotStarted,
    Running,
    /// The system had no thread to give, so source stays plain.
    Refused,
}

struct Shared {
    state: Mutex<State>,
    asked: Condvar,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    /// The most recently wanted comes first.
    entries: VecDeque<Entry>,
    is_closed: bool,
}

struct Entry {
    key: Key,
    block: Option<Block>,
    /// Whether `is_busy` has seen the block ready, so that any later drawing has all of it.
    is_noticed: bool,
}

#[derive(Clone)]
struct Key {
    text: Weak<str>,
    language: Language,
    first_line: usize,
}

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        self.text.ptr_eq(&other.text) && self.language == other.language && self.first_line == other.first_line
    }
}

/// The licences of the syntax definitions, in Markdown.
pub fn notices() -> String {
    let mut notices = String::from("# Syntax definitions\n\n");
    two_face::acknowledgement::listing().for_syntaxes().iter().for_each(|licence| licence.write_md(&mut notices));
    notices
}

impl Highlighter {
    /// `wake` is called, on any thread, when lines that were asked for can be drawn in colour.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Highlighter {
        let shared = Shared { state: Mutex::default(), asked: Condvar::new(), wake: Box::new(wake) };
        Highlighter { shared: Arc::new(shared), worker: Worker::NotStarted }
    }

    /// The styles of line `index` of `text.lines()`, as ordered byte ranges that may leave gaps.
    /// There are none until the line has been parsed. A file is known by its `Arc`.
    pub fn line(&mut self, path: &Path, text: &Arc<str>, index: usize, theme: &Theme) -> Vec<(Range<usize>, Style)> {
        let Some(language) = Language::of(path).filter(|_| self.has_worker()) else {
            return Vec::new();
        };
        let row = index % block::LINES;
        let key = Key { text: Arc::downgrade(text), language, first_line: index - row };
        let entries = &mut self.shared.lock().entries;
        let known = entries.iter().position(|entry| entry.key == key);
        let entry = known.and_then(|at| entries.remove(at)).unwrap_or_else(|| {
            entries.retain(|entry| entry.key.text.strong_count() > 0);
            entries.truncate(MAX_BLOCKS - 1);
            self.shared.asked.notify_one();
            Entry { key, block: None, is_noticed: false }
        });
        let styles = entry.block.as_ref().map(|block| block.styles(row, theme));
        entries.push_front(entry);
        styles.unwrap_or_default()
    }

    /// Whether a screen drawn from earlier calls to [`Highlighter::line`] may lack colours.
    /// Whenever this is true, `wake` will be called.
    pub fn is_busy(&self) -> bool {
        let (mut is_parsing, mut has_news) = (false, false);
        for entry in &mut self.shared.lock().entries {
            match entry.block {
                None => is_parsing = true,
                // It may have become ready while the caller drew, or since.
                Some(_) => has_news |= !std::mem::replace(&mut entry.is_noticed, true),
            }
        }
        if has_news {
            (self.shared.wake)();
        }
        is_parsing || has_news
    }

    fn has_worker(&mut self) -> bool {
        if self.worker == Worker::NotStarted {
            let shared = Arc::clone(&self.shared);
            let thread = thread::Builder::new().name("highlight".into());
            let started = thread.spawn(move || shared.work());
            self.worker = started.map_or(Worker::Refused, |_| Worker::Running);
        }
        self.worker == Worker::Running
    }
}

impl Drop for Highlighter {
    fn drop(&mut self) {
        self.shared.lock().is_closed = true;
        self.shared.asked.notify_one();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let parser = Parser::new();
        while let Some(key) = self.next_wanted() {
            let parse = || Some(parser.parse(&key.text.upgrade()?, key.language, key.first_line));
            // A grammar's fault must not leave the block awaited for ever.
            let block = panic::catch_unwind(AssertUnwindSafe(parse)).ok().flatten();
            if let Some(entry) = self.lock().entries.iter_mut().find(|entry| entry.key == key) {
                entry.block = Some(block.unwrap_or_default());
            }
            (self.wake)();
        }
    }

    /// Sleeps until a block is wanted, or the highlighter is dropped.
    fn next_wanted(&self) -> Option<Key> {
        let mut state = self.lock();
        while !state.is_closed {
            if let Some(entry) = state.entries.iter().find(|entry| entry.block.is_none()) {
                return Some(entry.key.clone());
            }
            state = self.asked.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }
}

#[cfg(test)]
mod tests;
