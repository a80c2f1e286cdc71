//! Looks for NaN and infinity in a launch's buffers.

use super::is_on;
use super::saved::{Buffer, Saved};
use crate::check_layout::{Elements, MAX_RUNS, check, format, pointer};
use crate::layout::Plain;

#[derive(Clone, Copy)]
struct Format {
    code: u8,
    bytes: usize,
    infinity: u64,
}

/// Which values are bad.
#[derive(Clone, Copy)]
struct Wanted {
    nan: bool,
    inf: bool,
}

impl Format {
    fn of(code: u8) -> Option<Self> {
        let (bytes, infinity) = match code {
            format::F64 => (8, 0x7ff << 52),
            format::F32 => (4, 0x7f80_0000),
            format::F16 => (2, 0x7c00),
            format::BF16 => (2, 0x7f80),
            _ => return None,
        };
        Some(Self { code, bytes, infinity })
    }

    fn magnitude(self, bits: u64) -> u64 {
        bits & (u64::MAX >> (65 - 8 * self.bytes))
    }

    /// The offset and the bits of each bad element.
    fn each_bad(self, bytes: &[u8], wanted: Wanted, mut visit: impl FnMut(usize, u64)) {
        let repeated = |bits: u64| (0..8 / self.bytes).fold(0, |word, index| word | bits << (8 * self.bytes * index));
        each_suspect_block(bytes, repeated(self.infinity), |start, block| {
            for (index, element) in block.chunks_exact(self.bytes).enumerate() {
                let bits = bits_of(element);
                let magnitude = self.magnitude(bits);
                if (wanted.nan && magnitude > self.infinity) || (wanted.inf && magnitude == self.infinity) {
                    visit(start + index * self.bytes, bits);
                }
            }
        });
    }
}

/// Skips the blocks in which no element has all the bits of its exponent set, which is nearly all of them.
fn each_suspect_block(bytes: &[u8], exponents: u64, mut visit: impl FnMut(usize, &[u8])) {
    const BLOCK: usize = 512;
    // Only a full exponent carries into the sign when 1 is added to it.
    let (ones, signs) = (exponents & !(exponents << 1), exponents << 1 & !exponents);
    for (index, block) in bytes.chunks(BLOCK).enumerate() {
        let (words, rest) = block.as_chunks::<8>();
        let carries = words.iter().fold(0, |all, word| all | ((u64::from_le_bytes(*word) & exponents) + ones));
        if carries & signs != 0 || !rest.is_empty() {
            visit(index * BLOCK, block);
        }
    }
}

fn bits_of(element: &[u8]) -> u64 {
    element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// For a buffer of no known type: the format of the first word that is exactly what arithmetic gives for a NaN or an
/// infinity. Any 16 bits occur by chance, so those formats need two in a row.
fn guess_format(bytes: &[u8], wanted: Wanted, is_news: impl Fn(usize, u64) -> bool) -> Option<Format> {
    let mut found = None;
    each_suspect_block(bytes, 0x7c00_0000_7c00_0000, |start, block| {
        for (index, word) in block.chunks_exact(4).enumerate() {
            let (offset, bits) = (start + 4 * index, bits_of(word));
            let is_high_half = offset % 8 == 4 && bits_of(&bytes[offset - 4..offset]) == 0;
            let (code, is_nan) = match (bits & 0x7fff_ffff, bits & 0x7fff_7fff) {
                (0x7fc0_0000, _) => (format::F32, true),
                (0x7f80_0000, _) => (format::F32, false),
                (0x7ff8_0000, _) if is_high_half => (format::F64, true),
                (0x7ff0_0000, _) if is_high_half => (format::F64, false),
                (_, 0x7e00_7e00) => (format::F16, true),
                (_, 0x7c00_7c00) => (format::F16, false),
                (0x7fff_7fff, _) | (_, 0x7fc0_7fc0) => (format::BF16, true),
                (_, 0x7f80_7f80) => (format::BF16, false),
                _ => continue,
            };
            if found.is_none() && (if is_nan { wanted.nan } else { wanted.inf }) && is_news(offset, bits) {
                found = Format::of(code);
            }
        }
    });
    found
}

impl Elements {
    fn none_of(buffer: &Buffer, format: Format) -> Self {
        let (index, pointer, allocation) = (buffer.index as u64, buffer.pointer, buffer.allocation.start);
        Self { index, pointer, allocation, format: format.code.into(), ..Self::ZERO }
    }

    fn add(&mut self, index: u64, bits: u64) {
        if self.count == 0 {
            self.bits = bits;
        }
        let used = self.runs.iter().take_while(|run| run[1] > 0).count();
        match used.checked_sub(1).map(|last| &mut self.runs[last]) {
            Some([_, end]) if *end == index => *end += 1,
            _ if used < MAX_RUNS => self.runs[used] = [index, index + 1],
            _ => {}
        }
        (self.count, self.last) = (self.count + 1, index);
    }
}

/// The bad elements that the launch has changed. If there are none, and the host has written the buffer since its last
/// scan, the NaNs that are as they were.
pub fn stored(saved: &Saved, buffer: &Buffer) -> Option<Elements> {
    let is_scanned = buffer.flags & (pointer::READ_ONLY | pointer::SKIPPED) == 0 && buffer.format != format::NOT_FLOAT;
    let before = buffer.before().filter(|_| is_scanned)?;
    let wanted = Wanted { nan: is_on(check::NAN), inf: is_on(check::INF) };
    let is_changed = |offset: usize, bytes: usize, bits| bits_of(&before[offset..offset + bytes]) != bits;
    let guess = |start: usize, piece: &[u8]| {
        guess_format(piece, wanted, |offset, bits| buffer.is_unscanned || is_changed(start + offset, 4, bits))
    };
    let format = Format::of(buffer.format).or_else(|| saved.read(buffer.pointer, buffer.end, guess))?;
    let mut changed = Elements::none_of(buffer, format);
    let mut unchanged = Elements { is_unchanged: 1, ..changed };
    saved.read(buffer.pointer, buffer.end, |start, piece| {
        format.each_bad(piece, wanted, |offset, bits| {
            let index = ((start + offset) / format.bytes) as u64;
            if is_changed(start + offset, format.bytes, bits) {
                changed.add(index, bits);
            } else if format.magnitude(bits) > format.infinity {
                unchanged.add(index, bits);
            }
        });
        None::<()>
    });
    [changed].into_iter().chain(buffer.is_unscanned.then_some(unchanged)).find(|elements| elements.count > 0)
}

/// Values of the same kind that the launch was given. A buffer that it only reads comes first, because one that it
/// writes may not have been initialised.
pub fn given(saved: &Saved, stored: &Elements) -> Option<Elements> {
    let own = Format::of(stored.format as u8)?;
    let is_nan = own.magnitude(stored.bits) > own.infinity;
    let wanted = Wanted { nan: is_nan, inf: !is_nan };
    let in_buffer = |buffer: &Buffer| {
        let each_piece = |look: &mut dyn FnMut(usize, &[u8]) -> Option<Format>| match buffer.before() {
            Some(bytes) => look(0, bytes),
            None => saved.read(buffer.pointer, buffer.end, look),
        };
        let format = match buffer.format {
            format::UNKNOWN => each_piece(&mut |_, piece| guess_format(piece, wanted, |_, _| true)),
            code => Format::of(code),
        }?;
        let mut elements = Elements::none_of(buffer, format);
        each_piece(&mut |start, piece| {
            format.each_bad(piece, wanted, |offset, bits| elements.add(((start + offset) / format.bytes) as u64, bits));
            None
        });
        (elements.count > 0).then_some(elements)
    };
    let rank = |buffer: &Buffer| match buffer.index as u64 == stored.index {
        true => 3 - 3 * stored.is_unchanged,
        false => 1 + u64::from(buffer.flags & pointer::READ_ONLY == 0),
    };
    (0..4).flat_map(|turn| saved.buffers().filter(move |buffer| rank(buffer) == turn)).find_map(in_buffer)
}
