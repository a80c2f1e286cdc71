//! The `tl.load` or `tl.store` behind a fault in a Triton kernel, and whether it has a mask.
//!
//! The machine code cannot tell: a mask may become `exec`, a branch or an offset that is out of range.

use itertools::Itertools;

use super::{FaultKind, FaultLocation, FaultedWave};
use crate::diagnosis::{Advice, Cause, Certainty};
use crate::inspect::known;
use crate::isa::AccessKind;
use crate::protocol::*;
use crate::session::{Lookup, SourceText};

/// A call that goes on for more lines than this is not read.
const MAX_LINES: u32 = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct TritonFault {
    /// Each of Triton's programs is one workgroup.
    pub program_id: Option<Dim3>,
    pub call: Option<MemoryCall>,
    /// Whether the call is surely the one that faulted.
    pub is_exact: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MemoryCall {
    /// `tl.load`.
    pub name: String,
    pub has_mask: bool,
}

/// `None` unless the faulting line is in Python.
pub fn diagnose(
    lookup: &Lookup,
    wave: &FaultedWave,
    location: &FaultLocation,
    kind: &FaultKind,
) -> Fact<Option<TritonFault>> {
    let Some(line) = location.lines.first().filter(|line| is_python_file(line.file.path())) else { return Ok(None) };
    let mut call = None;
    let is_one_line = location.instructions.iter().map(|instruction| &instruction.line).all_equal();
    let is_line_known = is_one_line || location.certainty != Certainty::Unknown;
    if let FaultKind::Memory(fault) = kind
        && let Some(access) = fault.access().filter(|_| is_line_known)
        && let Some(source) = known(lookup.source(&line.file))?
    {
        let buffer = if let super::MemoryFault::BadAccess(bad) = &**fault { bad.buffer.as_ref() } else { None };
        call = memory_call(source, line.line, access.kind, buffer.and_then(|buffer| buffer.name.as_deref()));
    }
    let program_id = wave.position.map(|position| position.workgroup);
    Ok(Some(TritonFault { program_id, call, is_exact: location.certainty == Certainty::Exact }))
}

impl TritonFault {
    /// A mask explains an access that is out of bounds, and not one through a pointer that is bad as a whole.
    pub fn suspect(&self, cause: Cause) -> Option<&MemoryCall> {
        self.call.as_ref().filter(|_| matches!(cause, Cause::OutOfBounds | Cause::Memory))
    }

    pub fn advice(&self, cause: Cause) -> Option<Advice> {
        let MemoryCall { name, has_mask } = self.suspect(cause)?.clone();
        Some(if has_mask { Advice::CheckMask { call: name } } else { Advice::AddMask { call: name } })
    }
}

/// The call on a line that makes this kind of access. Where there are several, they must agree, or `buffer` must tell.
fn memory_call(source: &SourceText, line: u32, kind: AccessKind, buffer: Option<&str>) -> Option<MemoryCall> {
    // A call may begin on an earlier line, but not before its function does.
    let begins_function = |number: &u32| source.line(*number).is_some_and(|text| text.trim_start().starts_with("def "));
    let first = (1..=line).rev().find(begins_function)?;
    let text = (first..=line.saturating_add(MAX_LINES)).map_while(|number| source.line(number)).join("\n");
    let (code, line) = (without_strings_and_comments(&text), (line - first) as usize);
    let line_at = |offset: usize| code[..offset].matches('\n').count();
    let mut calls = Vec::new();
    for (open, _) in code.match_indices('(') {
        let name = code[..open].trim_end().rsplit(|letter| !is_name(letter) && letter != '.').next().unwrap_or("");
        let Some(mask_position) = mask_position(name, kind, &source.text) else { continue };
        let Some((arguments, close)) = arguments(&code, open) else { continue };
        if (line_at(open)..=line_at(close)).contains(&line) {
            let call = has_mask(&arguments, mask_position).map(|has_mask| MemoryCall { name: name.into(), has_mask });
            let mentions_buffer = arguments[0].split(|letter| !is_name(letter)).any(|word| Some(word) == buffer);
            calls.push((call, mentions_buffer));
        }
    }
    // The buffer may reach a call under another name, so its name counts only if one call alone has it.
    let by_name = calls.iter().filter(|(_, mentions_buffer)| *mentions_buffer).exactly_one().ok();
    by_name.map(|(call, _)| call).or(calls.iter().map(|(call, _)| call).all_equal_value().ok())?.clone()
}

/// Which of a function's positional arguments is the mask, if it is one of Triton's that makes this kind of access.
fn mask_position(name: &str, kind: AccessKind, file: &str) -> Option<usize> {
    let (module, function) = name.rsplit_once('.')?;
    let is_triton = ["tl", "gl", "triton.language"].contains(&module)
        || file
            .lines()
            .any(|line| line.contains("triton") && line.trim_end().ends_with(&format!("language as {module}")));
    match (kind, function) {
        _ if !is_triton => None,
        (AccessKind::Read, "load") => Some(1),
        (AccessKind::Write, "store") => Some(2),
        // `atomic_cas` takes no mask.
        (AccessKind::Atomic, _) if function.starts_with("atomic_") && function != "atomic_cas" => Some(2),
        _ => None,
    }
}

/// `None` if the call unpacks its arguments.
fn has_mask(arguments: &[&str], position: usize) -> Option<bool> {
    let mut mask = None;
    for (index, argument) in arguments.iter().enumerate() {
        let is_keyword = |(name, value): &(&str, &str)| is_identifier(name.trim_end()) && !value.starts_with('=');
        match argument.split_once('=').filter(is_keyword).map(|(name, value)| (name.trim_end(), value.trim())) {
            _ if argument.starts_with('*') => return None,
            // A block pointer has its bounds checked in place of a mask.
            Some(("mask" | "boundary_check", value)) => mask = Some(value),
            None if index == position => mask = Some(argument),
            _ => {}
        }
    }
    Some(mask.is_some_and(|mask| !["", "None", "()"].contains(&mask)))
}

/// The arguments after an opening parenthesis, of which there is at least one, and where the call ends.
fn arguments(code: &str, open: usize) -> Option<(Vec<&str>, usize)> {
    let (mut arguments, mut start, mut depth) = (Vec::new(), open + 1, 0);
    for (offset, letter) in code.bytes().enumerate().skip(open) {
        depth += i32::from(b"([{".contains(&letter)) - i32::from(b")]}".contains(&letter));
        if depth == 0 || (depth == 1 && letter == b',') {
            arguments.push(code[start..offset].trim());
            start = offset + 1;
        }
        if depth == 0 {
            return Some((arguments, offset));
        }
    }
    None
}

/// Lines keep their numbers.
fn without_strings_and_comments(text: &str) -> String {
    static TEXT: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#"#.*|(?s:""".*?"""|'''.*?''')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#)
            .expect("it is valid")
    });
    TEXT.replace_all(text, |found: &regex::Captures| "\n".repeat(found[0].matches('\n').count())).into()
}

fn is_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line that faulted is the one that has `!`, or else the first.
    fn check(body: &str, kind: AccessKind, buffer: Option<&str>) -> Option<bool> {
        let line = 3 + body.lines().position(|line| line.ends_with('!')).unwrap_or(0) as u32;
        let source =
            SourceText::new(format!("import triton.language as lang\r\ndef kernel(x):\r\n{body}").into(), false);
        memory_call(&source, line, kind, buffer).map(|call| call.has_mask)
    }

    #[test]
    fn finds_a_mask_however_it_is_given() {
        for (body, has_mask) in [
            ("a = tl.load(x + i)  # mask=i < n", Some(false)),
            ("a = tl.load(x + f(i, j), cache_modifier='a, b', other=0)", Some(false)),
            ("a = lang.load(x + i, mask=None,)", Some(false)),
            ("a = tl.load(x + i, i == n)", Some(true)),
            ("a = tl.load(\n  x + i,  # é!\n  mask = i < n)", Some(true)),
            ("a = tl.load(block, boundary_check=(0, 1))", Some(true)),
            ("'''\ntl.load(x, m)\n'''\na = tl.load(x)  #!", Some(false)),
            ("a = tl.load(x, **options)", None),
            ("a = descriptor.load([i])", None),
            ("a = tl.load(x", None),
        ] {
            assert_eq!(check(body, AccessKind::Read, None), has_mask, "{body}");
        }
    }

    #[test]
    fn tells_the_calls_of_one_line_apart_or_says_nothing() {
        let body = "tl.store(out + i, tl.load(x + i, m) + tl.load(y + i))";
        assert_eq!(check(body, AccessKind::Write, None), Some(false));
        let loads = [Some("x"), Some("y"), None].map(|buffer| check(body, AccessKind::Read, buffer));
        assert_eq!(loads, [Some(true), Some(false), None]);
    }
}
