//! Which threads the tree shows: those whose place, state, name or position holds every word of the filter.

use std::borrow::Cow;
use std::fmt::Write;

use super::groups::GroupState;
use crate::protocol::{Position, ThreadId};
use crate::session::{Target, Thread, WaveEntry};

pub struct Filter<'a> {
    target: &'a Target,
    words: Vec<&'a str>,
}

/// The latest position as text. The next wave likely shares its workgroup, which is then not written again.
#[derive(Default)]
struct Label {
    workgroup: Option<Position>,
    text: String,
    stem: usize,
}

impl<'a> Filter<'a> {
    /// `text` is in lower case.
    pub fn new(target: &'a Target, text: &'a str) -> Self {
        Self { target, words: text.split_whitespace().collect() }
    }

    pub fn admits_all(&self) -> bool {
        self.words.is_empty()
    }

    pub fn hosts(&self) -> impl Iterator<Item = &'a Thread> {
        let threads = &self.target.threads;
        let hosts = threads.wave_groups().hosts.iter().filter_map(|&id| threads.get(id));
        hosts.filter(|host| self.left_over(host).is_empty())
    }

    pub fn waves(&self) -> Cow<'a, [WaveEntry]> {
        let wave_groups = self.target.threads.wave_groups();
        if self.admits_all() {
            return Cow::Borrowed(&wave_groups.entries);
        }
        let could_be_position = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit() || b"(),/".contains(&byte));
        let left_over = wave_groups.classes.iter().map(|kind| self.left_over(&kind.example));
        let left_over: Vec<_> = left_over.map(|words| words.iter().all(could_be_position).then_some(words)).collect();
        let mut label = Label::default();
        let admits = |wave_entry: &&WaveEntry| match (left_over[wave_entry.class()].as_deref(), wave_entry.position) {
            (Some([]), _) => true,
            (Some(words), Some(position)) => label.holds(position, words),
            _ => false,
        };
        wave_groups.entries.iter().filter(admits).copied().collect()
    }

    pub fn threads(&self) -> impl Iterator<Item = ThreadId> {
        let waves = self.waves().into_owned();
        self.hosts().map(|host| host.id).chain(waves.into_iter().map(|wave_entry| wave_entry.thread))
    }

    /// The words that its place, state and name do not hold.
    fn left_over(&self, thread: &Thread) -> Vec<&'a str> {
        let place =
            thread.frame.as_ref().map(|frame| format!("{} {}", frame.name(), frame.place())).unwrap_or_default();
        let (state, name) = (GroupState::of(self.target, thread).word(), thread.name.as_deref().unwrap_or_default());
        let text = format!("{place} {state} {name}").to_lowercase();
        self.words.iter().copied().filter(|word| !text.contains(word)).collect()
    }
}

impl Label {
    fn holds(&mut self, position: Position, words: &[&str]) -> bool {
        let workgroup = Position { wave: 0, ..position };
        if self.workgroup.replace(workgroup) != Some(workgroup) {
            self.text.clear();
            write!(self.text, "{workgroup}").ok();
            self.stem = self.text.len() - 1;
        }
        self.text.truncate(self.stem);
        write!(self.text, "{}", position.wave).ok();
        let holds =
            |word: &[u8]| self.text.as_bytes().windows(word.len()).any(|part| part[0] == word[0] && part == word);
        words.iter().map(|word| word.as_bytes()).all(holds)
    }
}
