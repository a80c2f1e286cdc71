//! MI's C strings. Their contents are bytes, which need not be UTF-8.

use std::borrow::Cow;
use std::fmt::Write;

/// One MI argument, in ASCII, that can never end the command or start another.
pub fn quote(text: impl AsRef<[u8]>) -> String {
    format!("\"{}\"", escape(text.as_ref()))
}

pub fn escape(bytes: &[u8]) -> String {
    let mut escaped = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => escaped.extend(['\\', char::from(byte)]),
            b' '..=b'~' => escaped.push(char::from(byte)),
            _ => write!(escaped, "\\{byte:03o}").expect("a String accepts any write"),
        }
    }
    escaped
}

pub fn unescape(escaped: &[u8]) -> Cow<'_, [u8]> {
    if !escaped.contains(&b'\\') {
        return Cow::Borrowed(escaped);
    }
    let mut bytes = Vec::with_capacity(escaped.len());
    let mut rest = escaped.iter().copied().peekable();
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        bytes.push(match rest.next().unwrap_or(b'\\') {
            b'a' => 0x07,
            b'b' => 0x08,
            b'e' => 0x1b,
            b'f' => 0x0c,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            first @ b'0'..=b'7' => std::iter::from_fn(|| rest.next_if(|next| matches!(next, b'0'..=b'7')))
                .take(2)
                .fold(first - b'0', |value, digit| value << 3 | (digit - b'0')),
            other => other,
        });
    }
    Cow::Owned(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_every_escape_that_gdb_writes() {
        assert_eq!(&*unescape(br#"\e\a\b\f\r\n\t\"\\\303\2511"#), b"\x1b\x07\x08\x0c\r\n\t\"\\\xc3\xa91");
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]
        #[test]
        fn escaping_round_trips_on_one_line(bytes: Vec<u8>) {
            let escaped = escape(&bytes);
            prop_assert!(escaped.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            prop_assert_eq!(&*unescape(escaped.as_bytes()), &bytes[..]);
        }
    }
}
