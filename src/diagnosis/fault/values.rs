//! The values that explain a fault: the kernel's arguments, and the variables of the first bad lane.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{FaultVerdict, kernel_context};
use crate::inspect::kernel_arguments::{launch_memory, parameters};
use crate::inspect::{LaneValue, known, known_if_asked};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

const MAX_LOCALS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct FaultValues {
    /// Names and values, in the kernel's order.
    pub arguments: Vec<(String, String)>,
    pub locals: Option<LaneLocals>,
}

/// The scalar variables of the program's innermost function. Those that the line names come first.
#[derive(Clone, Debug)]
pub struct LaneLocals {
    pub lane: Lane,
    pub function: String,
    pub values: Vec<(String, String)>,
}

pub fn values(lookup: &Lookup, wave: &Thread, verdict: &FaultVerdict) -> Fact<FaultValues> {
    let stack = known(lookup.get(Backtrace { thread: wave.id }))?.map_or(&[][..], |stack| stack);
    let (kernel, launch) = (kernel_context(wave.id, stack), launch_memory(lookup, wave)?);
    let parameters = kernel.map(|kernel| parameters(lookup, kernel, &launch)).transpose();
    let lane = verdict.lanes().and_then(LaneSet::first).filter(|_| lookup.target.capabilities().lanes);
    let own = stack.iter().position(Frame::is_user_code).filter(|&level| stack[level].source.is_some());
    let locals = lane.zip(own).map(|(lane, level)| {
        locals(lookup, Context { thread: wave.id, frame: level as u32, lane: Some(lane) }, &stack[level])
    });
    let arguments = (parameters?.into_iter().flatten())
        .filter_map(|parameter| Some((parameter.name, readable(&parameter.value, "")?)))
        .collect_vec();
    let locals = known_if_asked(locals)?.zip(lane.zip(own)).map(|(mut values, (lane, level))| {
        values.retain(|value| !arguments.contains(value));
        LaneLocals { lane, function: stack[level].name().to_owned(), values }
    });
    Ok(FaultValues { arguments, locals })
}

fn locals(lookup: &Lookup, context: Context, frame: &Frame) -> Fact<Vec<(String, String)>> {
    let variables = lookup.get(Variables { site: EvaluationContext::new(context, frame) });
    let source = known_if_asked(frame.source.as_ref().map(|source| lookup.source(&source.file)))?;
    let line = frame.source.as_ref().map_or(0, |source| source.line);
    // How many lines back a name last occurs. One that has not occurred yet is declared later, and holds garbage.
    let distance = |name: &str| {
        let Some(source) = source else { return Some(0) };
        let has_name =
            |text: &str| text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').contains(name);
        (1..=line).rev().position(|number| source.line(number).is_some_and(has_name))
    };
    let values = variables?.iter().unique_by(|variable| &variable.name).take(MAX_LOCALS).filter_map(|variable| {
        let value = readable(variable.value.as_ref()?, &variable.type_name)?;
        Some((distance(&variable.name)?, (variable.name.clone(), value)))
    });
    Ok(values.sorted_by_key(|(distance, _)| *distance).map(|(_, value)| value).collect())
}

/// GDB prints what a `char *` points to as a string, but in a kernel that is seldom text.
fn readable(text: &str, type_name: &str) -> Option<String> {
    static AFTER_POINTER: LazyLock<Regex> = LazyLock::new(|| {
        let piece =
            r#"("(\\.|[^"\\])*"|'(\\.|[^'\\])*' <repeats \d+ times>|<error: [^>]*>|<incomplete sequence [^>]*>)"#;
        Regex::new(&format!(r"(0x[0-9a-f]+) {piece}(, {piece})*(\.\.\.)?")).expect("it is valid")
    });
    let LaneValue::Value(value) = LaneValue::of(Ok(text), type_name) else { return None };
    // An expression whose type is a typedef or qualified is printed with a cast.
    let value = value
        .strip_prefix('(')
        .and_then(|rest| rest.rsplit_once(") 0x"))
        .map_or(value.clone(), |(_, digits)| format!("0x{digits}"));
    Some(AFTER_POINTER.replace_all(&value, "$1").replace("generic#", ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_is_only_its_address() {
        let text =
            r#"{tag = 0x7f00 "a\"}", '\000' <repeats 30 times>..., next = 0x10 <error: Cannot access memory>, n = 3}"#;
        assert_eq!(readable(text, "").unwrap(), "{tag = 0x7f00, next = 0x10, n = 3}");
        assert_eq!(readable("(float * restrict) 0x7f00", "").unwrap(), "0x7f00");
        assert_eq!(readable("<optimized out>", "int"), None);
    }
}
