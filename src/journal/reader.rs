//! Reads a recording, which stays compressed in memory and is decoded a frame at a time.

use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::sync::{Arc, mpsc};

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;

use super::{Entry, format};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// Twice the longest MI line. Our own frames are this large only if one entry is.
const MAX_FRAME: usize = 256 << 20;
/// An entry takes far more memory than its line. Our own frames hold under 100,000.
const MAX_ENTRIES_IN_FRAME: usize = 2_000_000;
const MAX_TEXT: usize = 2 << 30;
/// Our own frames would reach the largest text at 4,096.
const MAX_FRAMES: usize = 1 << 16;

pub struct Recording {
    compressed: Vec<u8>,
    frames: Vec<Range<usize>>,
    is_damaged: bool,
}

/// The lines of one frame. Each is an entry, unless it is damaged or of a kind that only a later release knows.
#[derive(Default)]
pub struct Chunk {
    text: Vec<u8>,
    lines: Vec<Range<usize>>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn entry(&self, index: usize) -> Option<Entry> {
        format::read(&self.text[self.lines.get(index)?.clone()])
    }

    pub fn entries(&self) -> impl Iterator<Item = Option<Entry>> {
        (0..self.len()).map(|index| self.entry(index))
    }
}

impl Recording {
    /// Whether these bytes are a recording, or the start of one, and so not a raw MI log.
    pub fn recognises(bytes: &[u8]) -> bool {
        bytes.starts_with(&ZSTD_MAGIC)
            || bytes.ends_with(&format::END_MARK)
            || ZSTD_MAGIC.starts_with(bytes)
            || bytes.starts_with(format::HEADER.as_bytes())
    }

    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let was_unpacked = bytes.starts_with(format::HEADER.as_bytes());
        let compressed = if was_unpacked { zstd::bulk::compress(&bytes, 1)? } else { bytes };
        let is_finished = compressed.ends_with(&format::END_MARK);
        let mut recording = Self::unchecked(compressed)?;
        recording.is_damaged = recording.check_frames(is_finished)?;
        recording.check_header()?;
        Ok(recording)
    }

    /// For what this process has just written.
    pub fn unchecked(mut compressed: Vec<u8>) -> Result<Self> {
        compressed.truncate(compressed.strip_suffix(&format::END_MARK).unwrap_or(&compressed).len());
        let mut frames = Vec::new();
        let mut start = 0;
        while start < compressed.len() {
            // A frame that was cut off has no size, and takes the rest.
            let size =
                zstd::zstd_safe::find_frame_compressed_size(&compressed[start..]).unwrap_or(compressed.len() - start);
            frames.push(start..start + size);
            start += size;
            ensure!(frames.len() <= MAX_FRAMES, "it has over {MAX_FRAMES} parts, the limit");
        }
        Ok(Self { compressed, frames, is_damaged: false })
    }

    /// Whether bytes were changed after they were written. A file that was only cut off is not damaged.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    pub fn chunks(&self) -> usize {
        self.frames.len()
    }

    /// Every chunk's entries in order. Each is decoded on another thread while the one before it is used.
    pub fn read_ahead(self: Arc<Self>) -> impl Iterator<Item = Result<Vec<Option<Entry>>>> {
        let (sender, parts) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            (0..self.chunks()).all(|index| sender.send(self.chunk(index).map(|it| it.entries().collect())).is_ok())
        });
        parts.into_iter()
    }

    pub fn chunk(&self, index: usize) -> Result<Chunk> {
        let (text, mut start) = (self.decode(index, MAX_FRAME), 0);
        let lines = memchr::memchr_iter(b'\n', &text).map(|end| std::mem::replace(&mut start, end + 1)..end);
        let lines: Vec<_> = lines.skip(usize::from(index == 0)).take(MAX_ENTRIES_IN_FRAME + 1).collect();
        ensure!(lines.len() <= MAX_ENTRIES_IN_FRAME, "a part of it has over {MAX_ENTRIES_IN_FRAME} entries, the limit");
        Ok(Chunk { text, lines })
    }

    /// Gives all that can be decoded: an error only means that the frame ends early.
    fn decode(&self, index: usize, limit: usize) -> Vec<u8> {
        let frame = self.frames.get(index).map_or(&[][..], |range| &self.compressed[range.clone()]);
        let mut text = Vec::new();
        zstd::Decoder::with_buffer(frame).and_then(|decoder| decoder.take(limit as u64).read_to_end(&mut text)).ok();
        text
    }

    /// Unpacks without keeping anything, so that a refusal costs no memory and comes before the slow fold.
    /// Says whether a frame is damaged.
    fn check_frames(&self, is_finished: bool) -> Result<bool> {
        let (mut total, mut buffer, mut is_damaged) = (0, vec![0; 128 << 10], false);
        for frame in &self.frames {
            let mut decoder = zstd::Decoder::with_buffer(&self.compressed[frame.clone()])?;
            let mut size = 0;
            loop {
                match decoder.read(&mut buffer) {
                    Ok(0) => break,
                    Ok(length) => (size, total) = (size + length, total + length),
                    Err(error) => {
                        is_damaged |= is_finished || error.kind() != ErrorKind::UnexpectedEof;
                        break;
                    }
                }
                ensure!(size <= MAX_FRAME, "a part of it unpacks to over {} MiB, the limit", MAX_FRAME >> 20);
                ensure!(total <= MAX_TEXT, "it unpacks to over {} GiB, the limit", MAX_TEXT >> 30);
            }
        }
        Ok(is_damaged)
    }

    fn check_header(&self) -> Result<()> {
        let start = self.decode(0, 64);
        let is_readable = start.starts_with(format!("{}{}\n", format::HEADER, format::VERSION).as_bytes());
        ensure!(is_readable || !self.is_damaged, "it is damaged; copy it again");
        ensure!(!start.is_empty(), "it is empty, or was cut off before its first entry");
        let version = start
            .strip_prefix(format::HEADER.as_bytes())
            .and_then(|rest| rest.lines().next()?.to_str().ok()?.parse::<u32>().ok());
        match version {
            Some(format::VERSION) => Ok(()),
            Some(newer) => bail!(
                "it has format {newer}, and wavebreak {} reads up to format {}; upgrade wavebreak",
                env!("CARGO_PKG_VERSION"),
                format::VERSION
            ),
            None => bail!("it is compressed, but is not a wavebreak recording"),
        }
    }
}
