//! The text inside a recording: a header line, then one line for each entry. `docs/recordings.md` describes it.

use std::io::{self, Write};
use std::time::Duration;

use bstr::ByteSlice;

use super::{DebuggerId, Entry, Event};
use crate::mi;

pub const HEADER: &str = "wavebreak recording ";
/// An empty skippable zstd frame. It ends a finished file, so that damage is not mistaken for a cut.
pub const END_MARK: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 0, 0, 0, 0];
pub const VERSION: u32 = 1;

pub fn write(entry: &Entry, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{} {} ", entry.at.as_micros(), entry.debugger.0)?;
    match &entry.event {
        Event::Received(line) => out.write_all(b"< ").and_then(|()| out.write_all(line))?,
        Event::Stderr(bytes) => write!(out, "! {}", mi::escape(bytes))?,
        Event::Output(inferior, bytes) => write!(out, "o {inferior} {}", mi::escape(bytes))?,
        Event::Sent(sent) => write_json(out, '>', sent)?,
        Event::Source(source) => write_json(out, 's', source)?,
        Event::Note(note) => write_json(out, 'n', note)?,
    }
    out.write_all(b"\n")
}

fn write_json(out: &mut impl Write, tag: char, value: &impl serde::Serialize) -> io::Result<()> {
    write!(out, "{tag} ")?;
    Ok(serde_json::to_writer(out, value)?)
}

pub fn read(line: &[u8]) -> Option<Entry> {
    let mut fields = line.splitn_str(4, " ");
    let (at, debugger) = (number(fields.next()?)?, number(fields.next()?)?);
    let event = match (fields.next()?, fields.next()?) {
        (b"<", line) => Event::Received(line.into()),
        (b"!", bytes) => Event::Stderr(mi::unescape(bytes).into()),
        (b"o", output) => {
            let (inferior, bytes) = output.split_once_str(" ")?;
            Event::Output(number(inferior)?, mi::unescape(bytes).into())
        }
        (b">", json) => Event::Sent(serde_json::from_slice(json).ok()?),
        (b"s", json) => Event::Source(serde_json::from_slice(json).ok()?),
        (b"n", json) => Event::Note(serde_json::from_slice(json).ok()?),
        _ => return None,
    };
    Some(Entry { at: Duration::from_micros(at), debugger: DebuggerId(debugger), event })
}

fn number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    text.to_str().ok()?.parse().ok()
}
