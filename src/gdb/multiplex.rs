//! The frames that share a launcher's pipes with GDB: the programs' output and input, and interrupts.

use bstr::ByteSlice;

use crate::mi;
use crate::protocol::{FRAME_MARK, InferiorId};

/// Twice the longest frame that is sent. Anything longer is GDB's own text.
const MAX_FRAME: usize = 8 << 10;

pub const INTERRUPT: [u8; 2] = [FRAME_MARK, b'\n'];

pub fn input(inferior: InferiorId, bytes: &[u8]) -> Vec<u8> {
    let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}{} {digits}\n", char::from(FRAME_MARK), inferior.0).into_bytes()
}

/// Takes standard error apart. Text outside frames is passed on at once, since a launcher's question has no newline.
#[derive(Default)]
pub struct Demultiplexer {
    open_frame: Option<Vec<u8>>,
}

impl Demultiplexer {
    /// Gives the bytes of each inferior, and under `None` those of GDB and the launcher.
    pub fn split(&mut self, mut bytes: &[u8]) -> Vec<(Option<InferiorId>, Vec<u8>)> {
        let mut pieces = Vec::new();
        while !bytes.is_empty() {
            let end = bytes.find_byte(if self.open_frame.is_some() { b'\n' } else { FRAME_MARK });
            let piece = &bytes[..end.unwrap_or(bytes.len())];
            bytes = end.map_or(&[], |end| &bytes[end + 1..]);
            match self.open_frame.take() {
                None => {
                    pieces.extend((!piece.is_empty()).then(|| (None, piece.to_vec())));
                    self.open_frame = end.map(|_| Vec::new());
                }
                Some(mut frame) => {
                    frame.extend(piece);
                    match end {
                        Some(_) => pieces.push(read(&frame).unwrap_or_else(|| (None, [&frame[..], b"\n"].concat()))),
                        None if frame.len() > MAX_FRAME => pieces.push((None, frame)),
                        None => self.open_frame = Some(frame),
                    }
                }
            }
        }
        pieces
    }
}

fn read(frame: &[u8]) -> Option<(Option<InferiorId>, Vec<u8>)> {
    let (inferior, text) = frame.split_once_str(" ")?;
    Some((Some(InferiorId(inferior.to_str().ok()?.parse().ok()?)), mi::unescape(text).into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_come_apart_however_the_bytes_arrive() {
        let stream = b"queued\x1e2 a\\\\n\\036\\n\n\x1e1 b\n\x1enot ours\nPassword: ";
        for size in 1..=stream.len() {
            let mut splitter = Demultiplexer::default();
            let pieces: Vec<_> = stream.chunks(size).flat_map(|chunk| splitter.split(chunk)).collect();
            let of = |owner| -> Vec<u8> {
                pieces.iter().filter(|piece| piece.0 == owner).flat_map(|piece| piece.1.clone()).collect()
            };
            assert_eq!(of(None), b"queuednot ours\nPassword: ");
            assert_eq!(of(Some(InferiorId(2))), b"a\\n\x1e\n");
            assert_eq!(of(Some(InferiorId(1))), b"b");
        }
    }
}
