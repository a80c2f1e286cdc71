//! The pointers that a kernel was launched with, by the names that its source gives them.
//!
//! Optimised code keeps no parameter in a place that the debugger knows, so they are read from the launch's own block.

use crate::inspect::{known, known_if_asked};
use crate::protocol::*;
use crate::session::Lookup;

const MAX_PARAMETERS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// `out`, or `mesh.data.cells`.
    pub name: String,
    pub value: u64,
}

/// `kernel` is the wave's outermost frame.
pub fn pointers(lookup: &Lookup, kernel: Context, launch: &LaunchMemory) -> Fact<Vec<Argument>> {
    let symbol = launch.kernel.map(|address| lookup.get(SymbolAt { thread: kernel.thread, address }));
    let Some(names) = known(lookup.get(ParameterNames { thread: kernel.thread, frame: kernel.frame }))? else {
        return Ok(Vec::new());
    };
    // A parameter without a name is not listed, and would shift all that follow it.
    let declared = known_if_asked(symbol)?.and_then(|symbol| count_parameters(symbol));
    let block = launch.arguments.filter(|_| declared.is_none_or(|count| count == names.len()));
    let names = &names[..names.len().min(MAX_PARAMETERS)];
    let places = match block {
        Some(block) => lay_out(lookup, kernel, names, block)?,
        None => Vec::new(),
    };
    let value = |(index, name): (usize, &String)| {
        let evaluate = |expression| lookup.get(Evaluate { context: kernel, expression });
        let launched = places.get(index).map(|address| evaluate(format!("{{__typeof__({name})}}{address:#x}")));
        match known_if_asked(launched)? {
            Some(value) => Ok(Some(value)),
            None => known(evaluate(name.clone())),
        }
    };
    let values: Vec<_> = names.iter().enumerate().map(value).collect();
    let mut pointers = Vec::new();
    for (name, value) in names.iter().zip(values) {
        pointers.extend(value?.into_iter().flat_map(|value| pointers_in(name, value)));
    }
    Ok(pointers)
}

/// The size of what a pointer points to.
pub fn element_size(lookup: &Lookup, kernel: Context, pointer: &Argument) -> Fact<Option<u64>> {
    number(lookup, kernel, format!("sizeof(*{})", pointer.name))
}

fn number(lookup: &Lookup, context: Context, expression: String) -> Fact<Option<u64>> {
    let text = known(lookup.get(Evaluate { context, expression }))?;
    Ok(text.and_then(|text| parse_integer(text)).filter(|&number| number > 0))
}

/// The address of each parameter, as far as their types are known.
fn lay_out(lookup: &Lookup, kernel: Context, names: &[String], block: Address) -> Fact<Vec<u64>> {
    let measure = |name| {
        [format!("sizeof({name})"), format!("_Alignof(__typeof__({name}))")].map(|ask| number(lookup, kernel, ask))
    };
    let (mut places, mut offset) = (Vec::new(), 0_u64);
    for [size, alignment] in names.iter().map(measure).collect::<Vec<_>>() {
        let (Some(size), Some(start)) = (size?, alignment?.and_then(|to| offset.checked_next_multiple_of(to))) else {
            break;
        };
        places.push(block.0.wrapping_add(start));
        offset = start.saturating_add(size);
    }
    Ok(places)
}

/// `None` for a C symbol, which does not say.
fn count_parameters(symbol: &str) -> Option<usize> {
    let list = symbol[without_parameters(symbol).len()..].strip_prefix('(')?.strip_suffix(')')?;
    let mut depth = 0;
    let commas = list.chars().filter(|letter| {
        depth += i32::from("<({".contains(*letter)) - i32::from(">)}".contains(*letter));
        *letter == ',' && depth == 0
    });
    Some(commas.count() + usize::from(!list.is_empty()))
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

    #[test]
    fn counts_the_parameters_of_a_symbol() {
        assert_eq!(count_parameters("void each<main::{lambda(int, int)#1}>(main::{lambda(int, int)#1}, int)"), Some(2));
        assert_eq!(count_parameters("scale(View<float, 2>, void (*)(int, int), int)"), Some(3));
        assert_eq!((count_parameters("idle()"), count_parameters("plain_c")), (Some(0), None));
    }
}
