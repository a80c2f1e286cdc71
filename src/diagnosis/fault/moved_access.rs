//! Notices an access whose line cannot be right.
//!
//! When the optimiser moves an access out of a loop, it drops its line, and the debugger gives that of the code before.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::arguments::{self, Argument};
use super::guess_buffer::{has_other_access, named_in};
use super::{BadAccess, FaultContext, kernel_context};
use crate::diagnosis::Certainty;
use crate::inspect::kernel_arguments::{launch_memory, parameters};
use crate::inspect::known;
use crate::protocol::*;

/// How far from the given line the function's start and end are looked for.
const MAX_LINES: u32 = 500;

pub struct MovedAccess {
    /// The only line of the function that names the buffer, if there is just one.
    pub line: Option<SourceLine>,
}

/// Set if the code is optimised, and nothing on the lines that led to the access can reach its buffer.
pub fn moved_access(context: &FaultContext, bad: &BadAccess) -> Fact<Option<MovedAccess>> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+|>)\s*\(").expect("it is valid"));
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[^&]&\s*\w+\s*[=:][^=]").expect("it is valid"));
    let (lookup, kind, lines) = (context.lookup, bad.addresses.access.kind, context.source_lines()?);
    let name = bad
        .buffer
        .as_ref()
        .filter(|buffer| buffer.certainty == Certainty::Exact)
        .and_then(|buffer| buffer.name.as_ref());
    let (Some(name), Some(kernel), Some(innermost), Some(outermost)) =
        (name, kernel_context(context.wave.id, context.stack), lines.first(), context.location.lines.last())
    else {
        return Ok(None);
    };
    let buffer = Argument { name: name.replace("->", ".").replace("::", "."), value: 0 };
    let names_buffer = |line: &str| !named_in(&[&buffer], &[line], kind).is_empty();
    let is_keyword = |word: &str| ["for", "if", "while", "switch", "return", "sizeof"].contains(&word);
    let parameters = parameters(lookup, kernel, &launch_memory(lookup, context.wave)?)?;
    if lines.iter().any(|line| names_buffer(line))
        || CALL.captures_iter(innermost).any(|call| !is_keyword(&call[1]))
        || has_other_access(&arguments::pointers(&parameters), innermost)
    {
        return Ok(None);
    }
    let first =
        parameters.first().map(|first| lookup.get(Evaluate { context: kernel, expression: first.name.clone() }));
    let is_optimised = first.map(known).transpose()?.flatten().is_some_and(|value| value.contains("<optimized out>"));
    let Some(source) = known(lookup.source(&outermost.file))?.filter(|_| is_optimised) else { return Ok(None) };

    let numbered = |number: u32| Some((number, source.line(number)?));
    let before = (outermost.line.saturating_sub(MAX_LINES)..=outermost.line).rev().map_while(numbered);
    let start = before
        .take_while_inclusive(|(_, text)| !text.contains("__global__"))
        .last()
        .map_or(outermost.line, |line| line.0);
    let body = (start..outermost.line.saturating_add(MAX_LINES)).map_while(numbered);
    let body = body.skip_while(|(_, text)| !text.contains('{')).skip(1).take_while(|(_, text)| !text.starts_with('}'));
    let uses = body.filter(|(_, text)| names_buffer(text)).collect_vec();
    // Through a reference, any line can reach it. A statement can also go on over several lines.
    let is_same_statement = |number: u32| {
        (number.min(outermost.line)..number.max(outermost.line))
            .filter_map(numbered)
            .all(|(_, text)| !text.contains([';', '{', '}']))
    };
    if uses.iter().any(|&(number, text)| REFERENCE.is_match(text) || is_same_statement(number)) {
        return Ok(None);
    }
    let only = uses.iter().exactly_one().ok();
    Ok(Some(MovedAccess { line: only.map(|&(line, _)| SourceLine { file: outermost.file.clone(), line }) }))
}
