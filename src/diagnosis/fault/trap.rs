//! A wave's signals that are not about memory: asserts, traps, illegal instructions and arithmetic exceptions.

use super::{ArithmeticException, FaultContext, FaultKind, TrapKind};
use crate::diagnosis::{Advice, Certainty};
use crate::inspect::known;
use crate::isa;
use crate::protocol::*;

/// The names that ROCgdb gives the flags.
const EXCEPTIONS: [(&str, ArithmeticException); 7] = [
    ("INT_DIV0", ArithmeticException::IntegerDivisionByZero),
    ("DIV0", ArithmeticException::DivisionByZero),
    ("INVALID", ArithmeticException::Invalid),
    ("OVERFLOW", ArithmeticException::Overflow),
    ("UNDERFLOW", ArithmeticException::Underflow),
    ("DENORM", ArithmeticException::Denormal),
    ("INEXACT", ArithmeticException::Inexact),
];

pub fn diagnose(context: &FaultContext, signal: &Signal) -> Fact<(FaultKind, Vec<Advice>)> {
    Ok(match &*signal.name {
        "SIGABRT" | "SIGTRAP" => {
            let (kind, lanes) = (trap_kind(context, signal)?, trapping_lanes(context)?);
            (FaultKind::Trap { kind, lanes }, vec![Advice::InspectVariables { lane: lanes.and_then(LaneSet::first) }])
        }
        "SIGILL" => (FaultKind::IllegalInstruction, vec![Advice::CheckArchitecture]),
        "SIGFPE" => (FaultKind::Arithmetic(raised_exceptions(context)?), vec![Advice::UsePreciseAluExceptions]),
        _ => (FaultKind::OtherSignal, Vec::new()),
    })
}

fn trap_kind(context: &FaultContext, signal: &Signal) -> Fact<TrapKind> {
    let lines = context.source_lines()?;
    let output = context.lookup.target.inferior(context.wave.inferior).map(|inferior| inferior.output.tail(200));
    let printed = context.location.lines.first().zip(output).and_then(|(line, text)| condition_in_output(&text, line));
    let condition = printed.or_else(|| condition_in_source(lines.first()?));
    let is_assert = condition.is_some() || context.stack.iter().any(|frame| frame.name().starts_with("__assert"));
    Ok(match &*signal.name {
        _ if is_assert => TrapKind::Assert { condition },
        "SIGABRT" => TrapKind::Abort,
        _ => TrapKind::Debug,
    })
}

/// Only the lanes that took the branch to the trap are active at it.
fn trapping_lanes(context: &FaultContext) -> Fact<Option<LaneSet>> {
    let active = known(context.lookup.get(ExecMask { thread: context.wave.id }))?.map(|exec| exec.active);
    Ok(active.filter(|active| context.location.certainty == Certainty::Exact && !active.is_empty()))
}

/// From the runtime's ``FILE:LINE: FUNCTION: Device-side assertion `CONDITION' failed.``
fn condition_in_output(output: &[&str], line: &SourceLine) -> Option<String> {
    let place = format!("{line}: ");
    let message = output.iter().find(|text| text.contains(&place) && text.contains("assertion `"))?;
    Some(message.split_once("assertion `")?.1.rsplit_once("' failed")?.0.to_owned())
}

/// From a source line that holds the whole `assert(…)`.
pub fn condition_in_source(text: &str) -> Option<String> {
    let (before, rest) = text.split("//").next()?.split_once("assert(")?;
    let mut depth = 1;
    let end = rest.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0
    })?;
    (!before.ends_with("static_")).then(|| rest[..end].trim().to_owned())
}

fn raised_exceptions(context: &FaultContext) -> Fact<Vec<ArithmeticException>> {
    let read =
        |name: &str| context.lookup.get(Evaluate { context: Context::of(context.wave.id), expression: name.into() });
    let mut raised = Vec::new();
    for flags in isa::ARITHMETIC_FLAG_REGISTERS.map(|name| read(&format!("${name}"))) {
        raised.extend(known(flags)?.into_iter().flat_map(|flags| exceptions(flags)));
    }
    Ok(raised)
}

fn exceptions(flags: &str) -> Vec<ArithmeticException> {
    // gfx12 has `ALU_FLOAT_DIV0` for `DIV0`, and `ALU_INPUT_DENORM` for `DENORM`.
    let plain = |word| ["ALU_", "FLOAT_", "INPUT_"].into_iter().fold(word, str::trim_start_matches);
    let is_set = |flag| flags.split([' ', '.']).any(|word| plain(word) == flag);
    EXCEPTIONS.iter().filter(|(flag, _)| is_set(*flag)).map(|(_, exception)| *exception).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_condition_in_the_source_or_the_output() {
        assert_eq!(condition_in_source("  if (a) assert(f(x) < 2); // so").as_deref(), Some("f(x) < 2"));
        assert_eq!(condition_in_source("  assert(a &&"), None);
        assert_eq!(condition_in_source("  __builtin_trap(); // no assert(here)"), None);
        let output = [
            "/s/k.hip:7: void k(): Device-side assertion `a' failed.",
            "/s/k.hip:9: void k(): Device-side assertion `c != 'x'' failed.",
        ];
        let line = SourceLine { file: OsText::new("/s/k.hip"), line: 9 };
        assert_eq!(condition_in_output(&output, &line).as_deref(), Some("c != 'x'"));
    }

    #[test]
    fn names_arithmetic_flags() {
        use ArithmeticException::*;
        assert_eq!(exceptions("[ EXCP.DIV0 EXCP.INEXACT EXCP_CYCLE=0 ]"), [DivisionByZero, Inexact]);
        assert_eq!(exceptions("[ EXCP.INT_DIV0 ]"), [IntegerDivisionByZero]);
        assert_eq!(exceptions("[ ALU_INPUT_DENORM ALU_FLOAT_DIV0 ]"), [DivisionByZero, Denormal]);
    }
}
