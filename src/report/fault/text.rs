//! A wave's fault in words.

use itertools::Itertools;

use super::{memory, who};
use crate::diagnosis::Certainty;
use crate::diagnosis::fault::{
    ArithmeticException, BadJump, FaultKind, FaultVerdict, FaultedWave, JumpTarget, TrapKind,
};
use crate::protocol::LaneSet;
use crate::report::words::{self, counted};
use crate::report::{Explanation, Sentence, Topic, gpu_error};

/// `waves` is how many faulted in the same way.
pub fn explain(verdict: &FaultVerdict, waves: usize) -> Explanation {
    let FaultVerdict { kind, wave, location, triton, advice } = verdict;
    let what = |title: &str, text: String| (title.to_owned(), vec![Topic::What.sentence(text)]);
    let (title, mut sentences) = match kind {
        FaultKind::Memory(fault) => memory::explain(wave, fault),
        FaultKind::BadJump(jump) => bad_jump(wave, jump),
        FaultKind::Trap { kind, lanes } => trap(wave, kind, *lanes),
        FaultKind::IllegalInstruction => {
            what("Illegal instruction", "The GPU cannot execute the instruction at the PC.".into())
        }
        FaultKind::Arithmetic(exceptions) => what("Arithmetic exception", arithmetic(exceptions)),
        FaultKind::Finding(finding) => crate::report::check::explain(wave, finding),
        FaultKind::OtherSignal => (wave.signal.clone(), Vec::new()),
    };
    if let Some(sentence) = triton.as_ref().and_then(|triton| super::triton::sentence(triton, verdict.cause())) {
        sentences.insert(usize::from(sentence.topic != Topic::What).min(sentences.len()), sentence);
    }
    if let Some(uri) = wave.code_object.as_ref().filter(|_| location.lines.is_empty() && location.transfer.is_none()) {
        sentences.push(Topic::Where.sentence(format!("The kernel has no source. {}", code_object(uri))));
    }
    let headline = match location.library_caller.as_ref().and_then(words::line) {
        _ if let Some(transfer) = &location.transfer => {
            let kernel = wave.kernel.as_deref().unwrap_or_default();
            sentences.push(Topic::Where.sentence(format!("HIP does that call with a kernel of its own, {kernel}.")));
            format!("{}, likely in {}", title.trim_end_matches(','), gpu_error::call(transfer))
        }
        Some(line) => {
            sentences.push(Topic::Where.sentence(headline("The instruction is", verdict) + "."));
            format!("{title} in a library kernel, which the host waits for at {line}")
        }
        None => headline(&title, verdict),
    };
    if let more @ 1.. = waves.saturating_sub(1) {
        let how = if location.certainty == Certainty::Exact { "at this instruction" } else { "in the same way" };
        sentences.push(Topic::Who.sentence(format!("{} faulted {how}.", counted(more, "more wave"))));
    }
    if let [_, callers @ ..] = &location.lines[..]
        && !callers.is_empty()
    {
        sentences.push(Topic::Where.sentence(format!("Called from {}.", callers.iter().take(3).join(", from "))));
    }
    Explanation { headline, sentences, next: advice.clone() }
}

/// `Out-of-bounds write to `out` in blur at stencil.hip:23`.
fn headline(title: &str, FaultVerdict { wave, location, .. }: &FaultVerdict) -> String {
    let function = wave.kernel.as_ref().or(location.function.as_ref());
    let function = function.map(|name| format!(" in {}", words::short_name(name))).unwrap_or_default();
    let is_one_line = location.instructions.iter().map(|instruction| &instruction.line).all_equal();
    let line = match (location.lines.first(), location.certainty) {
        (Some(line), _) if location.is_moved => format!(", perhaps at {line}"),
        (Some(line), Certainty::Exact) => format!(" at {line}"),
        (Some(line), Certainty::Unknown) if !is_one_line => format!(", perhaps at {line}"),
        (Some(line), _) => format!(", likely at {line}"),
        (None, _) => String::new(),
    };
    let title = if function.is_empty() { title.trim_end_matches(',') } else { title };
    format!("{title}{function}{line}")
}

fn bad_jump(wave: &FaultedWave, BadJump { address, target, lanes }: &BadJump) -> (String, Vec<Sentence>) {
    let who = lanes.map_or_else(|| format!("Wave {}", wave.label), |lanes| who(wave, lanes));
    let (title, predicate) = match target {
        JumpTarget::Null => ("Call through a null pointer", "called a function pointer that is null".into()),
        JumpTarget::Host(function) => (
            "Call to host code",
            format!("called {address}, the host's `{}`. A GPU cannot run the host's code", words::short_name(function)),
        ),
        JumpTarget::Return => ("Return to a bad address", format!("returned to {address}, where there is no GPU code")),
        JumpTarget::Other => ("Call to a bad address", format!("jumped to {address}, where there is no GPU code")),
    };
    (title.into(), vec![Topic::Who.sentence(format!("{who} {predicate}."))])
}

/// From `file:///opt/rocm/lib/x.co#offset=0&size=8` or `memory://4182#offset=0x7f00&size=8`.
fn code_object(uri: &str) -> String {
    match uri.strip_prefix("file://").and_then(|rest| rest.split(['#', '?']).next()?.rsplit('/').next()) {
        Some(file) => format!("Its code object is in {file}."),
        None => "Its code object was loaded from memory.".into(),
    }
}

fn trap(wave: &FaultedWave, kind: &TrapKind, lanes: Option<LaneSet>) -> (String, Vec<Sentence>) {
    let who = lanes.map_or_else(|| format!("Wave {}", wave.label), |lanes| who(wave, lanes));
    let (title, predicate) = match kind {
        TrapKind::Assert { condition: Some(condition) } => {
            ("Failed assertion", format!("failed the assertion `{condition}`"))
        }
        TrapKind::Assert { condition: None } => ("Failed assertion", "failed an assertion".into()),
        TrapKind::Abort => ("Trap", "reached a trap, such as `abort()` or `__builtin_trap()`".into()),
        TrapKind::Debug => ("Debug trap", "reached a debug trap, such as `__builtin_debugtrap()`".into()),
    };
    (title.into(), vec![Topic::Who.sentence(format!("{who} {predicate}."))])
}

fn arithmetic(exceptions: &[ArithmeticException]) -> String {
    let name = |exception: &ArithmeticException| match exception {
        ArithmeticException::IntegerDivisionByZero => "integer division by zero",
        ArithmeticException::DivisionByZero => "division by zero (inf)",
        ArithmeticException::Invalid => "invalid operation (NaN)",
        ArithmeticException::Overflow => "overflow (inf)",
        ArithmeticException::Underflow => "underflow",
        ArithmeticException::Denormal => "denormal input",
        ArithmeticException::Inexact => "inexact result",
    };
    let flags =
        (!exceptions.is_empty()).then(|| format!(" Its flags show: {}.", exceptions.iter().map(name).join(", ")));
    format!("The wave raised an arithmetic exception that its `mode` register enables.{}", flags.unwrap_or_default())
}
