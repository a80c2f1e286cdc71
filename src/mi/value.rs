//! The results of a record, parsed into one flat vector that borrows from the line.
//!
//! Pairs keep their order, names may repeat and any value may be nameless, as in GDB's own output.

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;

use bstr::ByteSlice;
use nom::bytes::complete::take_while;
use nom::error::{Error, ErrorKind};
use nom::{IResult, Offset, Parser};

use super::unescape;

/// Far above anything that GDB writes, and low enough for the stack.
const MAX_DEPTH: usize = 200;

pub struct Results<'a> {
    line: &'a [u8],
    nodes: Vec<Node>,
}

/// A string, tuple or list. An absent value is empty, so lookups chain without unwrapping.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    line: &'a [u8],
    /// This value's node, then all of its descendants.
    nodes: &'a [Node],
}

struct Node {
    name: Range<u32>,
    /// A string without its quotes, or a tuple or list with its brackets.
    text: Range<u32>,
    descendants: u32,
}

impl<'a> Results<'a> {
    /// Parses what follows a record's class: nothing, or `,name=value…`.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let length = u32::try_from(line.len()).ok()?;
        let mut results = Self { line, nodes: Vec::with_capacity(line.len() / 18 + 2) };
        results.nodes.push(Node { name: 0..0, text: 0..length, descendants: 0 });
        let mut rest = line;
        while let [b',', after @ ..] = rest {
            rest = results.item(after, 0).ok()?.0;
        }
        results.nodes[0].descendants = results.nodes.len() as u32 - 1;
        rest.is_empty().then_some(results)
    }

    pub fn empty() -> Self {
        Self { line: b"", nodes: Vec::new() }
    }

    pub fn root(&self) -> Value<'_> {
        Value { line: self.line, nodes: &self.nodes }
    }

    pub fn get(&self, name: &str) -> Value<'_> {
        self.root().get(name)
    }

    #[inline]
    fn item(&mut self, input: &'a [u8], depth: usize) -> IResult<&'a [u8], ()> {
        let (rest, name) = take_while(|byte| NAME_BYTES[usize::from(byte)]).parse(input)?;
        let value = match rest {
            [b'=', value @ ..] => value,
            _ if name.is_empty() => rest,
            _ => return refuse(rest),
        };
        let name = self.span(name);
        match value {
            [b'"', ..] => {
                let (rest, text) = c_string(value)?;
                self.nodes.push(Node { name, text: self.span(text), descendants: 0 });
                Ok((rest, ()))
            }
            [b'{', ..] if depth < MAX_DEPTH => self.container(name, value, b'}', depth),
            [b'[', ..] if depth < MAX_DEPTH => self.container(name, value, b']', depth),
            _ => refuse(value),
        }
    }

    #[inline(never)]
    fn container(&mut self, name: Range<u32>, input: &'a [u8], closer: u8, depth: usize) -> IResult<&'a [u8], ()> {
        let index = self.nodes.len();
        self.nodes.push(Node { name, text: 0..0, descendants: 0 });
        let mut rest = &input[1..];
        while rest.first() != Some(&closer) {
            rest = self.item(rest, depth + 1)?.0;
            match rest {
                [b',', after @ ..] => rest = after,
                [end, ..] if *end == closer => {}
                _ => return refuse(rest),
            }
        }
        rest = &rest[1..];
        self.nodes[index].text = self.span(&input[..input.offset(rest)]);
        self.nodes[index].descendants = (self.nodes.len() - index - 1) as u32;
        Ok((rest, ()))
    }

    fn span(&self, part: &[u8]) -> Range<u32> {
        let start = self.line.offset(part) as u32;
        start..start + part.len() as u32
    }
}

impl<'a> Value<'a> {
    pub fn exists(self) -> bool {
        !self.nodes.is_empty()
    }

    /// The first member of this name.
    pub fn get(self, name: &str) -> Self {
        self.all(name).next().unwrap_or(Self { line: self.line, nodes: &[] })
    }

    pub fn all(self, name: &str) -> impl Iterator<Item = Self> {
        self.items().filter(move |item| item.name() == name.as_bytes())
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = self.nodes.get(1..).unwrap_or_default();
        std::iter::from_fn(move || {
            let (nodes, after) = rest.split_at(rest.first()?.descendants as usize + 1);
            rest = after;
            Some(Self { line: self.line, nodes })
        })
    }

    pub fn name(self) -> &'a [u8] {
        self.nodes.first().map_or(b"", |node| self.slice(&node.name))
    }

    /// The value as GDB wrote it.
    pub fn raw(self) -> &'a [u8] {
        self.nodes.first().map_or(b"", |node| self.slice(&node.text))
    }

    pub fn is(self, text: &str) -> bool {
        self.exists() && self.raw() == text.as_bytes()
    }

    pub fn bytes(self) -> Option<Cow<'a, [u8]>> {
        self.exists().then(|| unescape(self.raw()))
    }

    pub fn string(self) -> Option<String> {
        Some(self.bytes()?.to_str_lossy().into_owned())
    }

    /// The string, or an empty one.
    pub fn text(self) -> String {
        self.string().unwrap_or_default()
    }

    pub fn parse<T: FromStr>(self) -> Option<T> {
        self.nodes.first()?;
        self.raw().to_str().ok()?.parse().ok()
    }

    fn slice(self, span: &Range<u32>) -> &'a [u8] {
        &self.line[span.start as usize..span.end as usize]
    }
}

const NAME_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.');
        byte += 1;
    }
    table
};

/// Yields the still escaped text between the quotes.
#[inline]
pub(super) fn c_string(input: &[u8]) -> IResult<&[u8], &[u8]> {
    let [b'"', body @ ..] = input else { return refuse(input) };
    let mut end = 0;
    while let Some(found) = body.get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        end += found;
        if body[end] == b'"' {
            return Ok((&body[end + 1..], &body[..end]));
        }
        end += 2;
    }
    refuse(input)
}

fn refuse<T>(input: &[u8]) -> IResult<&[u8], T> {
    Err(nom::Err::Error(Error::new(input, ErrorKind::Verify)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_order_repeated_names_and_nameless_values() {
        let results =
            Results::parse(br#",r="a",r="b",s={"x","y\"z"},stack=[frame={n="1"},frame={n="2"}],{n="3"},e=[]"#).unwrap();
        assert_eq!(results.root().all("r").map(Value::text).collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(results.get("s").items().map(Value::text).collect::<Vec<_>>(), ["x", "y\"z"]);
        assert_eq!(
            results.get("stack").items().map(|frame| frame.get("n").parse()).collect::<Vec<_>>(),
            [Some(1), Some(2)]
        );
        assert!(results.get("").get("n").is("3"));
        assert!(results.get("e").exists() && !results.get("absent").get("deeper").exists());
    }

    #[test]
    fn refuses_broken_and_bottomless_results() {
        let bottomless = format!(",a={}{}", "[".repeat(100_000), "]".repeat(100_000));
        for line in [r#",a="open"#, r#",a={b="1"]"#, ",a", r#",a="1"x"#, r#",a="\"#, &bottomless] {
            assert!(Results::parse(line.as_bytes()).is_none(), "{line:.20}");
        }
    }
}
