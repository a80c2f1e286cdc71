//! The ways in which GDB writes bytes. Each function reads one, and keeps where in the text each byte came from.

use std::iter::from_fn;
use std::ops::Range;

use crate::mi;

/// A byte, and the part of the original text that spells it.
pub type Byte = (u8, Range<usize>);

pub fn plain(text: &[u8]) -> impl Iterator<Item = Byte> {
    text.iter().enumerate().map(|(at, &byte)| (byte, at..at + 1))
}

/// C's escapes: `\"`, `\n`, `\303`.
pub fn unescaped(text: impl Iterator<Item = Byte>) -> impl Iterator<Item = Byte> {
    let mut text = text.peekable();
    let is_octal = |(byte, _): &Byte| matches!(byte, b'0'..=b'7');
    from_fn(move || {
        let (byte, mut place) = text.next()?;
        if byte != b'\\' {
            return Some((byte, place));
        }
        let mut escape = vec![byte];
        let length = if text.peek().is_some_and(is_octal) { 3 } else { 1 };
        for (byte, more) in from_fn(|| text.next_if(|next| length == 1 || is_octal(next))).take(length) {
            escape.push(byte);
            place.end = more.end;
        }
        Some((mi::unescape(&escape)[0], place))
    })
}

/// Two digits a byte, as MI gives memory. Zeros are left out, so wide strings are read too.
pub fn hex_pairs(text: impl Iterator<Item = Byte>) -> impl Iterator<Item = Byte> {
    let mut first = None;
    let pairs = text.filter_map(move |(byte, place)| match (first.take(), char::from(byte).to_digit(16)) {
        (Some((high, start)), Some(low)) => Some(((high << 4 | low) as u8, start..place.end)),
        (None, digit) => {
            first = digit.map(|digit| (digit, place.start));
            None
        }
        (Some(_), None) => None,
    });
    pairs.filter(|(byte, _)| *byte != 0)
}

/// Arrays, dumps and registers: `115 's'`, `0x73`, `-61`, and little-endian words of up to 16 bytes.
/// Numbers whose bytes `is_wanted` refuses are passed over, and so are indices and offsets: `[40]`, `<key+40>`.
pub fn numbers(text: impl Iterator<Item = Byte>, is_wanted: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = Byte> {
    let mut text = text.peekable();
    let (mut word, mut before) = (String::new(), 0);
    let words = from_fn(move || {
        loop {
            let (first, mut place) = text.next()?;
            let is_index = matches!(std::mem::replace(&mut before, first), b'[' | b'+');
            if !first.is_ascii_alphanumeric() && first != b'-' {
                continue;
            }
            word.clear();
            word.push(first.into());
            while let Some((byte, more)) = text.next_if(|(byte, _)| byte.is_ascii_alphanumeric()) {
                word.push(byte.into());
                place.end = more.end;
            }
            let Some(number) = parse_number(&word).filter(|_| !is_index) else { continue };
            if text.next_if(|next| next.0 == b' ').is_some() && text.next_if(|next| next.0 == b'\'').is_some() {
                // The longest character is `'\303'`, and `'\''` has a quote inside.
                let inside = if text.peek().is_some_and(|next| next.0 == b'\\') { 2 } else { 1 };
                let closing = text.by_ref().skip(inside).take(3).find(|next| next.0 == b'\'');
                place.end = closing.map_or(place.end, |(_, quote)| quote.end);
            }
            let (bytes, length) = (number.to_le_bytes(), 16 - number.leading_zeros() as usize / 8);
            if is_wanted(&bytes[..length]) {
                return Some(bytes.into_iter().take(length).map(move |byte| (byte, place.clone())));
            }
        }
    });
    words.flatten()
}

fn parse_number(word: &str) -> Option<u128> {
    match word.as_bytes() {
        [b'0', b'x', ..] => u128::from_str_radix(&word[2..], 16).ok(),
        // A letter has at least six binary digits.
        digits if digits.len() >= 6 && digits.iter().all(|digit| b"01".contains(digit)) => {
            u128::from_str_radix(word, 2).ok()
        }
        [b'0', ..] => u128::from_str_radix(word, 8).ok(),
        [b'-', ..] => word.parse::<i8>().ok().map(|byte| byte.cast_unsigned().into()),
        _ => word.parse().ok(),
    }
}

/// Each string of an MI record, without its quotes, and the name before it. A list's items have an empty name.
pub fn mi_strings(line: &[u8]) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    let mut at = 0;
    from_fn(move || {
        let start = at + memchr::memchr(b'"', line.get(at..)?)? + 1;
        let name = line[at..start - 1].rsplit(|byte| b",{[".contains(byte)).next()?;
        let mut end = start;
        while line.get(end).is_some_and(|&byte| byte != b'"') {
            end += if line[end] == b'\\' { 2 } else { 1 };
        }
        at = end + 1;
        Some((name.strip_suffix(b"=").unwrap_or_default(), start..end.min(line.len())))
    })
}
