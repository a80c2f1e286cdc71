//! The text of a source file, with its lines indexed.

use std::sync::Arc;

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
