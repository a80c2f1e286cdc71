//! Masks the values of secret environment variables before the session learns them.
//!
//! Reports, casts and the panes are made from the session, so they never have the values either. GDB cuts strings
//! short and points into their middle, so what is masked is any run of [`PIECE`] bytes of a secret.

mod spellings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use itertools::Itertools;
use regex::bytes::Regex;
use rustc_hash::FxHashSet;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{DebuggerId, Event, Note, Sent};
use crate::mi::Record;
use crate::protocol::{AnyQuery, InferiorId, OsText, shell_word};
use spellings::Byte;

/// The shortest secret, and the shortest part of one that is masked.
const PIECE: usize = size_of::<u64>();
const MASK: u8 = b'*';
const SECRET_WORDS: [&str; 9] =
    ["TOKEN", "KEY", "APIKEY", "SECRET", "SECRETS", "PASS", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS"];
/// These count at the end of a word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 2] = ["PASSWORD", "PASSWD"];
/// MI fields that never hold the program's data. A password such as `postgres` must not change a file's name.
const STRUCTURAL_FIELDS: [&str; 18] = [
    "addr",
    "address",
    "arch",
    "begin",
    "end",
    "file",
    "from",
    "fullname",
    "func",
    "host-name",
    "id",
    "line",
    "offset",
    "reason",
    "state",
    "target-id",
    "to",
    "type",
];

#[derive(Clone, Default)]
pub struct Secrets {
    pieces: FxHashSet<u64>,
    /// A bit for each byte that some secret has.
    alphabet: [u64; 4],
    /// The end of each stream of output so far, since a secret can arrive in parts.
    tails: BTreeMap<(DebuggerId, Option<InferiorId>), Vec<u8>>,
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Takes the value for a secret if the variable's name says so.
    pub fn learn(&mut self, name: &[u8], value: &[u8]) {
        // `SSH_KEY_FILE=/home/me/id` only says where the secret is.
        let is_path = || value.starts_with(b"/") && OsText::from(value).path().exists();
        if value.len() < PIECE || !is_secret_name(name) || is_path() {
            return;
        }
        // A program's arguments reach GDB quoted for a shell.
        let quoted = shell_word(value);
        for spelling in [value, &quoted[1..quoted.len() - 1]] {
            // Padding such as `00000000` is everywhere, and tells nothing.
            let is_telling = |piece: &&[u8]| piece.iter().unique().count() > 2 || value.iter().unique().count() <= 2;
            let pieces = spelling.windows(PIECE).filter(is_telling);
            self.pieces.extend(pieces.map(|piece| piece.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))));
            spelling.iter().for_each(|&byte| self.alphabet[usize::from(byte / 64)] |= 1 << (byte % 64));
        }
    }

    /// Learns from a console line that is `set environment NAME=VALUE`.
    pub fn learn_from_command(&mut self, line: &str) {
        static SET_ENVIRONMENT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\bset\s+env[a-z]*\s+([^\s=]+)[\s=]+(.*\S)").expect("it is valid"));
        if let Some(found) = line.contains("env").then(|| SET_ENVIRONMENT.captures(line.as_bytes())).flatten() {
            self.learn(&found[1], &found[2]);
        }
    }

    /// Whether a console line or an expression has a secret in it, or sets one.
    pub fn are_in(&self, line: &str) -> bool {
        let mut secrets = self.clone();
        secrets.learn_from_command(line);
        secrets.mask(&mut Vec::from(line))
    }

    /// Masks an event that the session is about to learn. GDB's own lines go through [`Self::mask_records`].
    pub fn mask_event(&mut self, debugger: DebuggerId, event: &mut Event) {
        match event {
            Event::Note(Note::Typed(line)) => self.learn_from_command(line),
            Event::Sent(Sent { query: AnyQuery::Complete(typed), .. }) => self.learn_from_command(&typed.text),
            _ => {}
        }
        match event {
            _ if self.is_empty() => {}
            Event::Stderr(bytes) => self.mask_stream((debugger, None), bytes),
            Event::Output(inferior, bytes) => self.mask_stream((debugger, Some(*inferior)), bytes),
            Event::Sent(sent) => sent.commands.iter_mut().for_each(|command| self.mask_string(command)),
            Event::Note(Note::Typed(text) | Note::Message(_, text) | Note::Warning(text)) => self.mask_string(text),
            Event::Source(source) => {
                if let Ok(text) = &mut source.text {
                    let mut masked = text.to_string();
                    self.mask_string(&mut masked);
                    *text = masked.into();
                }
            }
            Event::Note(_) | Event::Received(_) => {}
        }
    }

    /// Masks the rest of an event, for the recording. The session needs queries and expressions as they were asked.
    pub fn mask_for_recording(&self, event: &mut Event) {
        match event {
            _ if self.is_empty() => {}
            Event::Sent(sent) if sent.commands.iter().any(|command| command.as_bytes().contains(&MASK)) => {
                self.mask_fields(&mut sent.query)
            }
            Event::Note(note) => self.mask_fields(note),
            _ => {}
        }
    }

    /// Masks lines of GDB's output together, because the console's text comes in records of any size.
    pub fn mask_records(&self, lines: &mut [Vec<u8>]) {
        if self.is_empty() {
            return;
        }
        // The values are joined apart from the other fields, so that the elements of an array follow each other.
        let (mut values, mut others) = (JoinedStrings::default(), JoinedStrings::default());
        for (index, line) in lines.iter_mut().enumerate() {
            match Record::parse(line) {
                Record::Prompt => {}
                Record::Text(_) => _ = self.mask(line),
                Record::Stream(..) => {
                    spellings::mi_strings(line).for_each(|(_, range)| values.push(index, line, range))
                }
                _ => {
                    for (name, range) in spellings::mi_strings(line) {
                        if !STRUCTURAL_FIELDS.iter().any(|field| field.as_bytes() == name) {
                            let joined = if name == b"value" { &mut values } else { &mut others };
                            joined.push(index, line, range);
                            joined.text.push(b',');
                        }
                    }
                }
            }
        }
        for mut joined in [values, others] {
            let found =
                self.find(|| spellings::unescaped(spellings::plain(&joined.text)), joined.text.contains(&b'\\'));
            if found.mask(&mut joined.text) {
                for (index, range, start) in joined.origins {
                    lines[index][range.clone()].copy_from_slice(&joined.text[start..start + range.len()]);
                }
            }
        }
    }

    /// Masks text in place, and tells whether it had a secret.
    pub fn mask(&self, text: &mut [u8]) -> bool {
        if self.is_empty() {
            return false;
        }
        let found = self.find(|| spellings::plain(text), text.contains(&b'\\'));
        found.mask(text)
    }

    fn mask_string(&self, text: &mut String) {
        let mut bytes = text.clone().into_bytes();
        if self.mask(&mut bytes) {
            *text = bytes.to_str_lossy().into();
        }
    }

    fn mask_stream(&mut self, stream: (DebuggerId, Option<InferiorId>), bytes: &mut Vec<u8>) {
        let mut joined = self.tails.remove(&stream).unwrap_or_default();
        let start = joined.len();
        joined.append(bytes);
        self.tails.insert(stream, joined[joined.len().saturating_sub(PIECE - 1)..].into());
        self.mask(&mut joined);
        *bytes = joined.split_off(start);
    }

    fn mask_fields<T: Serialize + DeserializeOwned>(&self, fields: &mut T) {
        let Ok(mut json) = serde_json::to_value(&*fields) else { return };
        if self.mask_json(&mut json)
            && let Ok(masked) = serde_json::from_value(json)
        {
            *fields = masked;
        }
    }

    fn mask_json(&self, json: &mut Value) -> bool {
        match json {
            Value::String(text) => {
                let before = text.clone();
                self.mask_string(text);
                *text != before
            }
            Value::Array(items) => items.iter_mut().filter_map(|item| self.mask_json(item).then_some(())).count() > 0,
            Value::Object(fields) => {
                fields.values_mut().filter_map(|item| self.mask_json(item).then_some(())).count() > 0
            }
            _ => false,
        }
    }

    fn find<I: Iterator<Item = Byte>>(&self, text: impl Fn() -> I, has_escapes: bool) -> Found {
        let mut letters = self.pieces_in(text());
        if has_escapes {
            // An expression's string is escaped by its author, and once more for MI.
            letters.extend(self.pieces_in(spellings::unescaped(text())));
            letters.extend(self.pieces_in(spellings::unescaped(spellings::unescaped(text()))));
        }
        // Addresses and counts stand between the numbers of a dump.
        let could_be_secret = |bytes: &[u8]| bytes.len() >= PIECE || bytes.iter().all(|&byte| self.has_byte(byte));
        letters.extend(self.pieces_in(spellings::numbers(text(), could_be_secret)));
        Found { letters, hex_pairs: self.pieces_in(spellings::hex_pairs(text())) }
    }

    fn has_byte(&self, byte: u8) -> bool {
        self.alphabet[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }

    /// The place of each byte that belongs to a piece of a secret.
    fn pieces_in(&self, bytes: impl Iterator<Item = Byte>) -> Vec<Range<usize>> {
        let (mut found, mut recent) = (Vec::new(), VecDeque::with_capacity(PIECE));
        let (mut bits, mut run) = (0u64, 0);
        for (byte, place) in bytes {
            if !self.has_byte(byte) {
                run = 0;
                continue;
            }
            (bits, run) = (bits << 8 | u64::from(byte), run + 1);
            if recent.len() == PIECE {
                recent.pop_front();
            }
            recent.push_back(place);
            if run >= PIECE && self.pieces.contains(&bits) {
                found.extend(recent.drain(..));
            }
        }
        found
    }
}

/// Where a text spells secrets.
struct Found {
    letters: Vec<Range<usize>>,
    hex_pairs: Vec<Range<usize>>,
}

impl Found {
    /// The text keeps its length and its lines, and memory stays valid hexadecimal.
    fn mask(self, text: &mut [u8]) -> bool {
        for pair in &self.hex_pairs {
            [text[pair.start], text[pair.end - 1]] = *b"2a";
        }
        for letter in &self.letters {
            text[letter.clone()].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = MASK);
        }
        !self.letters.is_empty() || !self.hex_pairs.is_empty()
    }
}

/// The contents of MI strings, one after the other.
#[derive(Default)]
struct JoinedStrings {
    text: Vec<u8>,
    /// Each string's line, its range there, and its start in `text`.
    origins: Vec<(usize, Range<usize>, usize)>,
}

impl JoinedStrings {
    fn push(&mut self, index: usize, line: &[u8], range: Range<usize>) {
        self.origins.push((index, range.clone(), self.text.len()));
        self.text.extend(&line[range]);
    }
}

/// `API_TOKEN` and `apiKey` are, but `MAX_TOKENS` and `KEYBOARD` are not.
fn is_secret_name(name: &[u8]) -> bool {
    let words = name.split(|byte| !byte.is_ascii_alphabetic());
    let mut words = words.flat_map(|word| word.chunk_by(|a, b| !(a.is_ascii_lowercase() && b.is_ascii_uppercase())));
    words.any(|word| {
        let word = word.to_ascii_uppercase();
        SECRET_WORDS.iter().any(|secret| word == secret.as_bytes())
            || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending.as_bytes()))
    })
}
