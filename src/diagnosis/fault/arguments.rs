//! The pointers among a kernel's arguments and in the objects that they lead to, by the names that the source gives them.

use crate::inspect::kernel_arguments::{Parameter, object_at, positive_number};
use crate::inspect::known;
use crate::protocol::*;
use crate::session::Lookup;

/// How many members with one value are asked for their addresses.
const MAX_ALIKE: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// `out`, or `mesh.data.cells`.
    pub name: String,
    pub value: u64,
}

pub fn pointers(parameters: &[Parameter]) -> Vec<Argument> {
    parameters.iter().flat_map(|parameter| pointers_in(&parameter.name, &parameter.value)).collect()
}

/// The size of what a pointer points to. `kernel` is the wave's outermost frame.
pub fn element_size(lookup: &Lookup, kernel: Context, parameters: &[Parameter], name: &str) -> Fact<Option<u64>> {
    match parameters.iter().find(|parameter| parameter.name == name).and_then(|parameter| parameter.pointee_size) {
        Some(size) => Ok(Some(size)),
        None => positive_number(lookup, kernel, format!("sizeof(*{name})")),
    }
}

/// An argument, a variable or an element of an array.
pub struct Object<'a> {
    pub name: &'a str,
    pub address: u64,
    /// GDB's text for its value.
    pub text: &'a str,
}

/// The pointer that lies at `location` in an object, if there is one. Its `value`, if known, narrows the search.
pub fn pointer_at(
    lookup: &Lookup,
    kernel: Context,
    object: &Object,
    location: u64,
    value: Option<u64>,
) -> Fact<Option<Argument>> {
    let alike =
        pointers_in(object.name, object.text).into_iter().filter(|one| value.is_none_or(|value| value == one.value));
    let is_there = |pointer: Argument| {
        let address = match &pointer.name[object.name.len()..] {
            "" => Some(object.address),
            member => {
                let expression = format!("(unsigned long)&({}){member}", object_at(object.name, object.address));
                known(lookup.get(Evaluate { context: kernel, expression }))?.and_then(|text| parse_integer(text))
            }
        };
        Ok((address == Some(location)).then_some(pointer))
    };
    let answers: Vec<Fact<_>> = alike.take(MAX_ALIKE).map(is_there).collect();
    answers.into_iter().find_map(Result::transpose).transpose()
}

/// Finds the addresses in GDB's text for a value: `{count = 3, data = {cells = 0x7f00, rows = {0x0, 0x7f80}}}`.
fn pointers_in(name: &str, value: &str) -> Vec<Argument> {
    let mut pointers = Vec::new();
    // The aggregates that are open, each with the index of its next element.
    let mut open: Vec<(String, usize)> = Vec::new();
    for (piece, end) in pieces(value) {
        let (label, text) = piece.split_once(" = ").map_or((None, piece), |(label, text)| (Some(label.trim()), text));
        let path = match (open.last(), label) {
            (None, _) => name.to_owned(),
            (Some((outer, _)), Some(field)) if is_identifier(field) => format!("{outer}.{field}"),
            // A base class.
            (Some((outer, _)), Some(label)) if label.starts_with('<') => outer.clone(),
            (Some((outer, index)), _) => format!("{outer}[{index}]"),
        };
        let word = text.split_whitespace().find_map(|word| word.trim_start_matches("generic#").strip_prefix("0x"));
        if let Some(value) = word.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            pointers.push(Argument { name: path.clone(), value });
        }
        let repeats = text.split_once("<repeats ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        match (end, open.last_mut()) {
            ('{', _) => open.push((path, 0)),
            ('}', _) => drop(open.pop()),
            (_, Some((_, index))) => *index = index.saturating_add(repeats.unwrap_or(1)),
            (_, None) => {}
        }
    }
    pointers
}

/// Splits at braces and commas that are outside quotes and angle brackets, and gives each piece with its ending.
fn pieces(value: &str) -> Vec<(&str, char)> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    let (mut quote, mut escaped, mut angles) = (None, false, 0_u32);
    for (index, letter) in value.char_indices() {
        match (quote, letter) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(_), '\\') => escaped = true,
            (Some(opening), _) => quote = quote.filter(|_| letter != opening),
            (None, '"' | '\'') => quote = Some(letter),
            (None, '<') => angles += 1,
            (None, '>') => angles = angles.saturating_sub(1),
            (None, '{' | '}' | ',') if angles == 0 => {
                pieces.push((&value[start..index], letter));
                start = index + 1;
            }
            _ => {}
        }
    }
    pieces.push((&value[start..], ','));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(value: &str) -> Vec<String> {
        pointers_in("p", value).iter().map(|pointer| format!("{}={:x}", pointer.name, pointer.value)).collect()
    }

    #[test]
    fn finds_pointers_at_any_depth() {
        assert_eq!(found("generic#0x7f00"), ["p=7f00"]);
        assert_eq!(found("{n = 3, data = {a = 0x10, b = 0x0}, c = 0x30}"), ["p.data.a=10", "p.data.b=0", "p.c=30"]);
        assert_eq!(found("{<View<float, 2>> = {data = 0x10}, tag = 44 ','}"), ["p.data=10"]);
        assert_eq!(found("{rows = {0x0 <repeats 15 times>, 0x20}}"), ["p.rows[0]=0", "p.rows[15]=20"]);
        assert_eq!(found(r#"{text = 0x10 "a, \"{b", next = 0x20 <table>}"#), ["p.text=10", "p.next=20"]);
        assert!(found("<optimized out>").is_empty() && found("42").is_empty());
    }
}
