//! A wave's signals that are not about memory: asserts, traps, illegal instructions and arithmetic exceptions.

use super::{Cause, Certainty, FaultContext, FaultReport};
use crate::inspect::known;
use crate::isa;
use crate::protocol::*;

const EXCEPTIONS: [(&str, &str); 7] = [
    ("INT_DIV0", "integer division by zero"),
    ("DIV0", "division by zero"),
    ("INVALID", "invalid operation"),
    ("OVERFLOW", "overflow"),
    ("UNDERFLOW", "underflow"),
    ("DENORM", "denormal input"),
    ("INEXACT", "inexact result"),
];

/// Fills the report in, and gives the start of its headline.
pub fn tell(scene: &FaultContext, report: &mut FaultReport) -> Fact<String> {
    let (cause, what, sentence, next) = match &*report.signal {
        "SIGABRT" | "SIGTRAP" => return trap(scene, report),
        "SIGILL" => (
            Cause::IllegalInstruction,
            "Illegal instruction",
            "The GPU cannot execute the instruction at the PC.".to_owned(),
            "Check that --offload-arch names this GPU and HSA_OVERRIDE_GFX_VERSION is unset; then look for inline assembly, or a call through a bad function pointer.",
        ),
        "SIGFPE" => (
            Cause::Arithmetic,
            "Arithmetic exception",
            format!("The wave met an arithmetic exception that its `mode` register enables.{}", raised(scene)?),
            "On gfx12 and later, -ex \"set amdgpu precise-alu-exceptions on\" stops at the very instruction.",
        ),
        other => return Ok(other.to_owned()),
    };
    report.cause = cause;
    report.sentences.push(sentence);
    report.next.push(next.into());
    Ok(what.into())
}

fn trap(scene: &FaultContext, report: &mut FaultReport) -> Fact<String> {
    let texts = scene.texts()?;
    let output = scene.lookup.target.inferior(report.inferior).map(|inferior| inferior.output.tail(200));
    let printed = scene.lines.first().zip(output).and_then(|(line, output)| printed_condition(&output, line));
    let condition = printed.or_else(|| written_condition(texts.first()?));
    let is_assert = condition.is_some() || scene.stack.iter().any(|frame| frame.name().starts_with("__assert"));
    // Only the lanes that took the branch to the trap are active at it.
    let exec = known(scene.lookup.get(ExecMask { thread: scene.thread.id }))?;
    let exec = exec.filter(|exec| report.certainty == Certainty::Exact && !exec.active.is_empty());
    if let Some(exec) = exec {
        (report.lanes, report.active_lanes) = (Some(exec.active), Some(exec.active));
        report.lanes_certainty = Certainty::Exact;
    }
    let who = exec.map_or(format!("Wave {}", scene.thread.label()), |exec| scene.who(exec.active, exec.wave_size));
    let (cause, what, deed) = match (condition, is_assert, &*report.signal) {
        (Some(condition), ..) => (Cause::Assert, "Failed assertion", format!("failed the assertion `{condition}`")),
        (None, true, _) => (Cause::Assert, "Failed assertion", "failed an assertion".into()),
        (.., "SIGABRT") => (Cause::Trap, "Trap", "reached a trap, as `abort` and `__builtin_trap` make".into()),
        _ => (Cause::Trap, "Debug trap", "reached a trap that is no breakpoint, as `__builtin_debugtrap` makes".into()),
    };
    report.cause = cause;
    report.sentences.push(format!("{who} {deed}."));
    let lane = report.lanes.and_then(LaneSet::first).map_or("the wave".into(), |lane| format!("lane {lane}"));
    report.next.push(format!("Look at the variables of {lane}. Optimised code may have lost some."));
    Ok(what.into())
}

/// From the runtime's ``FILE:LINE: FUNCTION: Device-side assertion `CONDITION' failed.``
fn printed_condition(output: &[&str], line: &SourceLine) -> Option<String> {
    let place = format!("{line}: ");
    let message = output.iter().find(|text| text.contains(&place) && text.contains("assertion `"))?;
    Some(message.split_once("assertion `")?.1.rsplit_once("' failed")?.0.to_owned())
}

/// From a source line that holds the whole `assert(…)`.
pub fn written_condition(text: &str) -> Option<String> {
    let (before, rest) = text.split("//").next()?.split_once("assert(")?;
    let mut depth = 1;
    let end = rest.find(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        depth == 0
    })?;
    (!before.ends_with("static_")).then(|| rest[..end].trim().to_owned())
}

/// A sentence on the flags, which stay set from any earlier instruction too.
fn raised(scene: &FaultContext) -> Fact<String> {
    let read =
        |name: &str| scene.lookup.get(Evaluate { context: Context::of(scene.thread.id), expression: name.into() });
    let registers = isa::ARITHMETIC_FLAG_REGISTERS.map(|name| read(&format!("${name}")));
    let mut names = Vec::new();
    for flags in registers {
        names.extend(known(flags)?.into_iter().flat_map(|flags| exceptions(flags)));
    }
    Ok(if names.is_empty() { String::new() } else { format!(" Its flags show: {}.", names.join(", ")) })
}

fn exceptions(flags: &str) -> Vec<&'static str> {
    let is_set = |flag| flags.split([' ', '.']).any(|word| word == flag || word.strip_prefix("ALU_") == Some(flag));
    EXCEPTIONS.iter().filter(|(flag, _)| is_set(*flag)).map(|(_, name)| *name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_condition_in_the_source_or_the_output() {
        assert_eq!(written_condition("  if (a) assert(f(x) < 2); // so").as_deref(), Some("f(x) < 2"));
        assert_eq!(written_condition("  assert(a &&"), None);
        assert_eq!(written_condition("  __builtin_trap(); // no assert(here)"), None);
        let output = [
            "/s/k.hip:7: void k(): Device-side assertion `a' failed.",
            "/s/k.hip:9: void k(): Device-side assertion `c != 'x'' failed.",
        ];
        let line = SourceLine { file: OsText::new("/s/k.hip"), line: 9 };
        assert_eq!(printed_condition(&output, &line).as_deref(), Some("c != 'x'"));
    }

    #[test]
    fn names_arithmetic_flags() {
        assert_eq!(exceptions("[ EXCP.DIV0 EXCP.INEXACT EXCP_CYCLE=0 ]"), ["division by zero", "inexact result"]);
        assert_eq!(exceptions("[ EXCP.INT_DIV0 ]"), ["integer division by zero"]);
    }
}
