//! Writes a recording as the session runs, on a thread of its own.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use super::{Entry, format};

/// A reader can start at any zstd frame, so a seek decodes at most this much text that it does not need.
const FRAME_TEXT: usize = 512 << 10;
/// Entries gather for this long, which spares the main thread a wake-up call for each.
const GATHERING: Duration = Duration::from_millis(20);

/// Turns entries into zstd frames that each hold whole lines.
pub struct Encoder<W: Write> {
    zstd: zstd::stream::zio::Writer<W, zstd::stream::raw::Encoder<'static>>,
    frame_text: usize,
    text_in_frame: usize,
    entries: usize,
    /// For each frame, how many entries come before it.
    frame_starts: Vec<usize>,
    line: Vec<u8>,
}

impl<W: Write> Encoder<W> {
    pub fn new(out: W) -> io::Result<Self> {
        Self::with_frame_text(out, FRAME_TEXT)
    }

    pub fn with_frame_text(out: W, frame_text: usize) -> io::Result<Self> {
        let mut encoder = zstd::stream::raw::Encoder::new(1)?;
        encoder.set_parameter(zstd::zstd_safe::CParameter::ChecksumFlag(true))?;
        let mut zstd = zstd::stream::zio::Writer::new(out, encoder);
        writeln!(zstd, "{}{}", format::HEADER, format::VERSION)?;
        Ok(Self { zstd, frame_text, text_in_frame: 0, entries: 0, frame_starts: vec![0], line: Vec::new() })
    }

    pub fn push(&mut self, entry: &Entry) -> io::Result<()> {
        if self.text_in_frame >= self.frame_text {
            self.start_frame()?;
        }
        self.line.clear();
        format::write(entry, &mut self.line)?;
        self.text_in_frame += self.line.len();
        self.entries += 1;
        self.zstd.write_all(&self.line)?;
        if self.line.len() > FRAME_TEXT {
            self.line = Vec::new();
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.zstd.finish()?;
        self.zstd.writer_mut().write_all(&format::END_MARK)?;
        Ok(self.zstd.into_inner().0)
    }

    fn start_frame(&mut self) -> io::Result<()> {
        use zstd::stream::raw::{Operation, OutBuffer};
        self.zstd.flush()?;
        let mut ending = [0; 64];
        let mut buffer = OutBuffer::around(&mut ending[..]);
        self.zstd.operation_mut().finish(&mut buffer, true)?;
        self.text_in_frame = 0;
        self.frame_starts.push(self.entries);
        self.zstd.writer_mut().write_all(buffer.as_slice())
    }
}

enum Message {
    Entry(Entry),
    Flushed(mpsc::Sender<Vec<usize>>),
}

pub struct Writer {
    messages: mpsc::Sender<Message>,
    thread: std::thread::JoinHandle<()>,
    failure: Arc<OnceLock<String>>,
}

impl Writer {
    pub fn new(file: File) -> Self {
        let (messages, inbox) = mpsc::channel();
        let failure = Arc::new(OnceLock::new());
        let failed = failure.clone();
        let thread = std::thread::spawn(move || {
            // Those who wait for a flush are woken when this is dropped, and must then see the failure.
            let mut waiting = Vec::new();
            if let Err(error) = write_all(file, &inbox, &mut waiting) {
                failed.get_or_init(|| error.to_string());
            }
        });
        Self { messages, thread, failure }
    }

    /// After a failure the entry is dropped: a full disk must not end the session.
    pub fn push(&self, entry: Entry) {
        self.messages.send(Message::Entry(entry)).ok();
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    /// Returns when all entries so far can be read from the file. Gives how many come before each of its frames,
    /// unless writing has failed.
    pub fn flush(&self) -> Option<Vec<usize>> {
        let (done, flushed) = mpsc::channel();
        self.messages.send(Message::Flushed(done)).ok();
        self.thread.thread().unpark();
        flushed.recv().ok()
    }

    /// Gives the reason if the recording is incomplete.
    pub fn close(self) -> Option<String> {
        drop(self.messages);
        self.thread.thread().unpark();
        self.thread.join().ok();
        self.failure.get().cloned()
    }
}

fn write_all(
    file: File,
    inbox: &mpsc::Receiver<Message>,
    waiting: &mut Vec<mpsc::Sender<Vec<usize>>>,
) -> io::Result<()> {
    let mut encoder = Encoder::new(file)?;
    while let Ok(first) = inbox.recv() {
        for message in [first].into_iter().chain(inbox.try_iter()) {
            match message {
                Message::Entry(entry) => encoder.push(&entry)?,
                Message::Flushed(done) => waiting.push(done),
            }
        }
        encoder.zstd.flush()?;
        waiting.drain(..).for_each(|done| drop(done.send(encoder.frame_starts.clone())));
        std::thread::park_timeout(GATHERING);
    }
    encoder.finish().map(drop)
}
