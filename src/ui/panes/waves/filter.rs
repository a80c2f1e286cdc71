//! Which threads the tree shows: those whose place, state, name or position holds every word of the filter.

use std::fmt::Write;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::tree::State;
use crate::protocol::{Frame, Position};
use crate::session::{Target, Thread};

pub struct Filter<'a> {
    target: &'a Target,
    words: Vec<&'a str>,
    /// Thousands of waves share a frame, a name and a state. These are the words that those leave to the position.
    left_over: FxHashMap<Likeness, Vec<&'a str>>,
    /// The latest position as text, and how much of it names the workgroup, which the next wave likely shares.
    label: (Option<Position>, String, usize),
}

type Likeness = (Option<*const Frame>, Option<*const u8>, bool, bool);

impl<'a> Filter<'a> {
    /// `text` is in lower case.
    pub fn new(target: &'a Target, text: &'a str) -> Self {
        Self {
            target,
            words: text.split_whitespace().collect(),
            left_over: FxHashMap::default(),
            label: Default::default(),
        }
    }

    pub fn admits_all(&self) -> bool {
        self.words.is_empty()
    }

    pub fn admits(&mut self, thread: &Thread) -> bool {
        if self.admits_all() {
            return true;
        }
        let likeness = (
            thread.frame.as_ref().map(Arc::as_ptr),
            thread.name.as_deref().map(str::as_ptr),
            thread.running,
            thread.fault.is_some(),
        );
        let words = self.left_over.entry(likeness).or_insert_with(|| {
            let place =
                thread.frame.as_ref().map(|frame| format!("{} {}", frame.name(), frame.place())).unwrap_or_default();
            let text = format!(
                "{place} {} {}",
                State::of(self.target, thread).word(),
                thread.name.as_deref().unwrap_or_default()
            )
            .to_lowercase();
            self.words.iter().copied().filter(|word| !text.contains(word)).collect()
        });
        let could_be_position = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit() || b"(),/".contains(&byte));
        let Some(position) = thread
            .wave()
            .and_then(|wave| wave.position)
            .filter(|_| !words.is_empty() && words.iter().all(could_be_position))
        else {
            return words.is_empty();
        };
        let (latest, label, stem) = &mut self.label;
        let workgroup = Position { wave: 0, ..position };
        if latest.replace(workgroup) != Some(workgroup) {
            label.clear();
            write!(label, "{workgroup}").ok();
            *stem = label.len() - 1;
        }
        label.truncate(*stem);
        write!(label, "{}", position.wave).ok();
        words.iter().all(|word| label.as_bytes().windows(word.len()).any(|part| part == word.as_bytes()))
    }
}
