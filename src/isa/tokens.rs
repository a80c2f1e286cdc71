//! Splits instruction text into pieces to colour, for the GPU and the host.

use std::ops::Range;

use super::class::amdgpu_class;
use super::flow::is_x86_prefix;
use super::register::Registers;
use super::text::split_mnemonic;

/// What a piece of an instruction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    Mnemonic,
    VectorRegister,
    ScalarRegister,
    Number,
    Modifier,
    /// An annotation such as `<kernel+16>`.
    Symbol,
}

/// The pieces of `text` as byte ranges, in order. Punctuation and spaces lie between them.
pub fn tokens(text: &str) -> Vec<(Range<usize>, Token)> {
    let on_gpu = amdgpu_class(split_mnemonic(text).0).is_some();
    let mut found = Vec::new();
    let mut expects_mnemonic = true;
    let mut start = 0;
    while let Some(&byte) = text.as_bytes().get(start) {
        let mut length = 1;
        if byte == b'<' {
            // C++ names nest angle brackets and hold operators, so the last one closes.
            length = text[start..].rfind('>').map_or(text.len() - start, |end| end + 1);
            found.push((start..start + length, Token::Symbol));
        } else if starts_word(&text.as_bytes()[start..]) {
            length = word_length(&text[start..], on_gpu);
            let word = &text[start..start + length];
            let token = match on_gpu {
                _ if expects_mnemonic => Token::Mnemonic,
                _ if is_number(word) => Token::Number,
                true => gpu_token(word),
                false => host_token(word),
            };
            expects_mnemonic &= is_x86_prefix(word);
            found.push((start..start + length, token));
        } else if text.as_bytes()[start..].starts_with(b"::") {
            expects_mnemonic = on_gpu;
        }
        start += length;
    }
    found
}

fn starts_word(text: &[u8]) -> bool {
    match text {
        [b'-', next, ..] => next.is_ascii_digit(),
        [b'%' | b'$' | b'#', next, ..] => next.is_ascii_alphanumeric() || *next == b'-',
        [first, ..] => first.is_ascii_alphanumeric(),
        [] => false,
    }
}

fn word_length(text: &str, on_gpu: bool) -> usize {
    let body = text.trim_start_matches(['%', '$', '#', '-']);
    let rest = body.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    let length = text.len() - rest.len();
    if on_gpu && rest.starts_with('[') {
        let range = rest[1..].trim_start_matches(|c: char| c.is_ascii_digit() || c == ':');
        if let Some(after) = range.strip_prefix(']') {
            return text.len() - after.len();
        }
    }
    length
}

fn is_number(word: &str) -> bool {
    (word.trim_start_matches(['$', '#', '-'])).starts_with(|c: char| c.is_ascii_digit())
}

fn gpu_token(word: &str) -> Token {
    match Registers::parse(word) {
        Some(registers) if registers.bank.is_vector() => Token::VectorRegister,
        Some(_) => Token::ScalarRegister,
        None if word == "null" || word.starts_with("src_") => Token::ScalarRegister,
        None => Token::Modifier,
    }
}

/// x86 in AT&T or Intel syntax, and AArch64.
fn host_token(word: &str) -> Token {
    let name = word.trim_start_matches('%');
    let (family, numbered) = match name.split_once(|c: char| c.is_ascii_digit()) {
        Some((family, _)) => (family, true),
        None => (name, false),
    };
    match family {
        "xmm" | "ymm" | "zmm" | "mm" | "v" | "q" | "d" | "s" | "h" | "b" | "z" if numbered => Token::VectorRegister,
        "r" | "x" | "w" | "k" | "p" if numbered => Token::ScalarRegister,
        "xzr" | "wzr" | "al" | "bl" | "cl" | "dl" | "sil" | "dil" => Token::ScalarRegister,
        _ if word.starts_with('%') => Token::ScalarRegister,
        _ => match name.trim_start_matches(['r', 'e']) {
            "ax" | "bx" | "cx" | "dx" | "si" | "di" | "bp" | "sp" | "ip" => Token::ScalarRegister,
            _ => Token::Modifier,
        },
    }
}
