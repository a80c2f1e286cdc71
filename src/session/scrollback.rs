//! Bounded lines of text from GDB or a program. Colours are kept, and every other control is dropped.

use std::collections::VecDeque;
use std::sync::Arc;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use crate::journal::{DebuggerId, MessageKind};

const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 2 << 20;
/// A longer line is continued on the next.
const MAX_LINE: usize = 4096;

#[derive(Clone, Default)]
pub struct Scrollback {
    parser: Parser<DefaultCharAccumulator>,
    /// The start of a character whose other bytes are still to come.
    unfinished: Vec<u8>,
    screen: Screen,
}

#[derive(Clone, Debug, Default)]
pub struct Line {
    pub text: String,
    pub message_kind: MessageKind,
    /// In the console, the debugger of the job's rank that it is from.
    pub debugger: Option<DebuggerId>,
    /// Where in the text each change of colour begins.
    pub text_styles: Vec<(usize, TextStyle)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TextStyle {
    /// One of the terminal's 256 colours.
    pub color: Option<u8>,
    pub bold: bool,
}

#[derive(Clone, Default)]
struct Screen {
    lines: VecDeque<Arc<Line>>,
    open: Line,
    bytes: usize,
    /// How many lines have ended, dropped ones too.
    ended: usize,
    message_kind: MessageKind,
    debugger: Option<DebuggerId>,
    text_style: TextStyle,
    /// A carriage return was seen: more text replaces the line, as a progress bar expects.
    returned: bool,
}

impl Scrollback {
    pub fn write(&mut self, message_kind: MessageKind, bytes: &[u8]) {
        self.screen.message_kind = message_kind;
        // The parser would swallow the byte after one that is not UTF-8, even a newline.
        let mut bytes = [&self.unfinished, bytes].concat();
        let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        self.unfinished = bytes.split_off(bytes.len() - if is_unfinished { last.len() } else { 0 });
        for byte in String::from_utf8_lossy(&bytes).bytes() {
            self.parser.advance(&mut self.screen, byte);
            // A string sequence that never ends would hide, and hoard, all later output.
            if byte == b'\n' {
                self.parser = Parser::default();
            }
        }
    }

    /// Whose the text is from now on.
    pub(super) fn set_debugger(&mut self, debugger: Option<DebuggerId>) {
        self.screen.debugger = debugger;
    }

    /// Adds a line above the unfinished one.
    pub(super) fn push_line(&mut self, line: Line) {
        self.screen.push(line);
    }

    pub fn unfinished_line(&self) -> Option<&Line> {
        Some(&self.screen.open).filter(|line| !line.text.is_empty())
    }

    /// Adds whole lines. GDB's errors come twice, on its log stream and in the result, and are kept once.
    pub fn push_lines(&mut self, message_kind: MessageKind, text: &str) {
        if !self.screen.open.text.is_empty() {
            self.screen.end_line();
        }
        let count = text.lines().count();
        let debugger = self.screen.debugger;
        let latest = self.screen.lines.iter_mut().rev().take(count).filter(|line| line.debugger == debugger);
        let repeated: Vec<_> = latest
            .zip(text.lines().rev())
            .filter(|(line, text)| line.message_kind == MessageKind::Log && line.text == *text)
            .collect();
        if repeated.len() == count && count > 0 {
            repeated.into_iter().for_each(|(line, _)| Arc::make_mut(line).message_kind = message_kind);
        } else {
            self.write(message_kind, format!("{text}\n").as_bytes());
        }
    }

    /// Oldest first, with the unfinished line last.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = &Line> {
        self.screen.lines.iter().map(|line| &**line).chain(self.unfinished_line())
    }

    /// The whole lines after the first `count`, and how many there have been.
    pub fn since(&self, count: usize) -> (impl Iterator<Item = &Line>, usize) {
        let Screen { lines, ended, .. } = &self.screen;
        (lines.range(lines.len().saturating_sub(ended.saturating_sub(count))..).map(|line| &**line), *ended)
    }

    /// How many lines there have been, with the unfinished one.
    pub fn line_count(&self) -> usize {
        self.screen.ended + usize::from(!self.screen.open.text.is_empty())
    }

    /// The warnings and errors at the end, newest first.
    pub fn warnings(&self) -> impl Iterator<Item = &Line> {
        let is_warning = |line: &&Line| matches!(line.message_kind, MessageKind::Log | MessageKind::Error);
        self.lines().rev().take_while(move |line| line.text.is_empty() || is_warning(line))
    }

    pub fn is_empty(&self) -> bool {
        self.lines().next().is_none()
    }

    /// The last lines that are not blank, oldest first.
    pub fn tail(&self, count: usize) -> Vec<&str> {
        let mut lines: Vec<_> =
            self.lines().rev().map(|line| &*line.text).filter(|text| !text.trim().is_empty()).take(count).collect();
        lines.reverse();
        lines
    }
}

impl Screen {
    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.open);
        self.returned = false;
        if line.text.is_empty() {
            line.debugger = self.debugger;
        }
        match line.split_at_tags() {
            Some(lines) => lines.into_iter().for_each(|line| self.push(line)),
            None => self.push(line),
        }
    }

    fn push(&mut self, line: Line) {
        self.ended += 1;
        self.bytes += line.text.len();
        self.lines.push_back(Arc::new(line));
        while self.lines.len() > MAX_LINES || self.bytes > MAX_BYTES {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.text.len());
        }
    }
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.returned) {
            self.open = Line::default();
        }
        if self.open.text.len() >= MAX_LINE || (self.open.debugger != self.debugger && !self.open.text.is_empty()) {
            self.end_line();
        }
        if self.open.text_styles.last().map_or(TextStyle::default(), |&(_, text_style)| text_style) != self.text_style {
            self.open.text_styles.push((self.open.text.len(), self.text_style));
        }
        (self.open.message_kind, self.open.debugger) = (self.message_kind, self.debugger);
        if character == '\t' || !character.is_control() {
            self.open.text.push(character);
        }
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\n' => self.end_line(),
            b'\r' => self.returned = true,
            b'\t' => self.print('\t'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], _ignored: bool, action: u8) {
        if action != b'm' || !intermediates.is_empty() {
            return;
        }
        let mut codes = parameters.iter().flatten().map(|&code| code.min(255) as u8);
        while let Some(code) = codes.next() {
            match code {
                0 => self.text_style = TextStyle::default(),
                1 | 22 => self.text_style.bold = code == 1,
                30..=37 => self.text_style.color = Some(code - 30),
                90..=97 => self.text_style.color = Some(code - 90 + 8),
                39 => self.text_style.color = None,
                38 | 48 => {
                    let color = if codes.next() == Some(5) { codes.next() } else { codes.nth(2).and(None) };
                    if code == 38 {
                        self.text_style.color = color;
                    }
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(pieces: &[&[u8]]) -> Vec<String> {
        let mut scrollback = Scrollback::default();
        pieces.iter().for_each(|piece| scrollback.write(MessageKind::Plain, piece));
        scrollback.lines().map(|line| line.text.clone()).collect()
    }

    #[test]
    fn joins_a_character_that_is_split_over_records() {
        assert_eq!(shown(&[b"a\xe2\x86", b"\x92b\n"]), ["a→b"]);
    }

    #[test]
    fn a_byte_that_is_not_utf_8_costs_no_other() {
        assert_eq!(shown(&[b"[caf\xe9] \xb5s \xe9", b"\nnext"]), ["[caf\u{fffd}] \u{fffd}s \u{fffd}", "next"]);
    }

    #[test]
    fn drops_controls_and_keeps_text() {
        assert_eq!(shown(&[b"\x1b[2J\x1b]0;title\x07\x1b[31mred\x1b[0m\r\n10%\r99%"]), ["red", "99%"]);
        assert_eq!(shown(&[b"\x1b]0;never ends\nnext\n"]), ["next"]);
    }

    #[test]
    fn an_endless_line_is_bounded() {
        let lines = shown(&[&vec![b'x'; 3 * MAX_BYTES]]);
        assert_eq!(lines.concat().len(), MAX_BYTES + MAX_LINE);
    }
}
