//! One line of GDB's output. Results stay unparsed until someone needs them.

use bstr::ByteSlice;
use nom::branch::alt;
use nom::bytes::complete::take_while1;
use nom::character::complete::{char, one_of, u64};
use nom::combinator::{all_consuming, opt, rest, value, verify};
use nom::{IResult, Parser};

use super::value::c_string;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    /// `^done,…`. `results` is for [`super::Results::parse`].
    Result {
        token: Option<u64>,
        class: &'a [u8],
        results: &'a [u8],
    },
    /// `*stopped,…`, `=thread-created,…` or `+download,…`.
    Async {
        class: &'a [u8],
        results: &'a [u8],
    },
    /// The text is still escaped.
    Stream(Stream, &'a [u8]),
    Prompt,
    /// Not MI: a wrapper's banner, a shell's output, or a record that was cut short.
    Text(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Console,
    Target,
    Log,
}

const RESULT_CLASSES: [&[u8]; 5] = [b"done", b"running", b"connected", b"error", b"exit"];

impl<'a> Record<'a> {
    /// Never fails. `line` has no newline, but may end in the carriage return that a terminal adds.
    pub fn parse(line: &'a [u8]) -> Self {
        let trimmed = line.trim_ascii_end();
        if trimmed == b"(gdb)" {
            return Self::Prompt;
        }
        alt((with_results, all_consuming(stream))).parse(trimmed).map_or(Self::Text(line), |(_, record)| record)
    }
}

/// Finds the answer to `token` behind text that had no newline, as in `>>6^done` (GDB 18's `define`).
pub fn find_glued_result(line: &[u8], token: u64) -> Option<usize> {
    line.find_iter(&format!("{token}^")).find(|&start| matches!(Record::parse(&line[start..]), Record::Result { .. }))
}

fn with_results(input: &[u8]) -> IResult<&[u8], Record<'_>> {
    let class = take_while1(|byte: u8| byte.is_ascii_lowercase() || byte == b'-');
    let results = verify(rest, |results: &[u8]| matches!(results, [] | [b',', ..]));
    (opt(u64), one_of("^*=+"), class, results)
        .map_opt(|(token, kind, class, results)| match kind {
            '^' => RESULT_CLASSES.contains(&class).then_some(Record::Result { token, class, results }),
            _ => Some(Record::Async { class, results }),
        })
        .parse(input)
}

fn stream(input: &[u8]) -> IResult<&[u8], Record<'_>> {
    let kind =
        alt((value(Stream::Console, char('~')), value(Stream::Target, char('@')), value(Stream::Log, char('&'))));
    (kind, c_string).map(|(kind, text)| Record::Stream(kind, text)).parse(input)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::mi::{Results, Value};

    #[test]
    fn tells_records_from_text() {
        assert_eq!(
            Record::parse(b"12^done,a=\"1\"\r"),
            Record::Result { token: Some(12), class: b"done", results: b",a=\"1\"" }
        );
        assert_eq!(Record::parse(b"*stopped"), Record::Async { class: b"stopped", results: b"" });
        assert_eq!(Record::parse(br#"&"a\n""#), Record::Stream(Stream::Log, br"a\n"));
        assert_eq!(Record::parse(b"(gdb) "), Record::Prompt);
        for text in ["=====", "2^n elements", "*note well", "~\"open", ""] {
            assert_eq!(Record::parse(text.as_bytes()), Record::Text(text.as_bytes()));
        }
    }

    #[test]
    fn finds_an_answer_glued_to_text() {
        assert_eq!(find_glued_result(b">>6^done", 6), Some(2));
        assert_eq!(find_glued_result(b"6^2=36^done", 6), Some(5));
        assert_eq!(find_glued_result(b">>7^done", 6), None);
    }

    fn count_strings(value: Value) -> usize {
        value.items().map(count_strings).sum::<usize>() + usize::from(!value.raw().starts_with(b"[") && value.is("v"))
    }

    proptest! {
        #![proptest_config(crate::seeded(2048))]
        #[test]
        fn whatever_parses_keeps_all_its_strings(line in r#"\^done(,|a=|"v"|\{|\}|\[|\]){0,12}"#) {
            if let Record::Result { results, .. } = Record::parse(line.as_bytes())
                && let Some(results) = Results::parse(results)
            {
                prop_assert_eq!(count_strings(results.root()), line.matches("\"v\"").count());
            }
        }
    }
}
