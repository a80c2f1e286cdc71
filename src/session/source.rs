//! The text of a source file, with its lines indexed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::journal::SourceFile;
use crate::protocol::OsText;

pub struct SourceText {
    pub text: Arc<str>,
    /// The file changed after the program was built, so its lines may not be the program's.
    pub newer_than_program: bool,
    starts: Vec<u32>,
}

impl SourceText {
    pub fn new(text: Arc<str>, newer_than_program: bool) -> Self {
        // Compilers end a line at a lone carriage return too.
        let has_returns = text.contains('\r');
        let text = if has_returns { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text };
        let later_starts = memchr::memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1);
        let starts =
            [0].into_iter().chain(later_starts).filter(|&start| start < text.len()).map(|start| start as u32).collect();
        Self { text, newer_than_program, starts }
    }

    pub fn lines(&self) -> u32 {
        self.starts.len() as u32
    }

    /// Lines count from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        let start = *self.starts.get(number.checked_sub(1)? as usize)?;
        self.text[start as usize..].lines().next()
    }
}

/// A file's text, or why it could not be read.
type SourceCopy = Result<Arc<SourceText>, Arc<str>>;

/// The source files that were read. One path can be another file on each node.
#[derive(Clone, Default)]
pub(super) struct Sources {
    /// By path, then by node. `None` is the root debugger's machine.
    copies: FxHashMap<OsText, Vec<(Option<String>, SourceCopy)>>,
    /// What a live session shows in their place, from an edit until the next run.
    edited: FxHashMap<OsText, SourceCopy>,
}

impl Sources {
    pub fn insert(&mut self, host: Option<&str>, source: &SourceFile) {
        let text = source.text.as_ref().map(|text| Arc::new(SourceText::new(text.clone(), source.newer_than_program)));
        let copy = text.map_err(|reason| reason.as_str().into());
        if source.edited {
            self.edited.insert(source.file.clone(), copy);
        } else {
            let copies = self.copies.entry(source.file.clone()).or_default();
            copies.retain(|(node, _)| node.as_deref() != host);
            copies.push((host.map(str::to_owned), copy));
        }
    }

    pub fn get(&self, host: Option<&str>, file: &OsText, with_edits: bool) -> Option<&SourceCopy> {
        let read = || self.copies.get(file)?.iter().find(|(node, _)| node.as_deref() == host).map(|(_, copy)| copy);
        self.edited.get(file).filter(|_| with_edits).or_else(read)
    }

    pub fn any_copy(&self, file: &OsText) -> Option<&SourceCopy> {
        self.copies.get(file)?.iter().map(|(_, copy)| copy).min_by_key(|copy| copy.is_err())
    }

    /// Those whose text is held, in order.
    pub fn files(&self) -> Vec<OsText> {
        let held = self.copies.keys().filter(|file| self.any_copy(file).is_some_and(Result::is_ok));
        itertools::sorted(held.cloned()).collect()
    }

    pub fn forget(&mut self, files: &[OsText]) {
        self.copies.retain(|file, _| !files.contains(file));
        self.edited.clear();
    }

    pub fn forget_missing(&mut self) {
        self.copies.values_mut().for_each(|copies| copies.retain(|(_, copy)| copy.is_ok()));
    }
}
