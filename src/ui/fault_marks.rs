//! Where threads faulted, as the gutters, the tree and the stack show it. That is seldom where their PC is.

use itertools::Itertools;
use ratatui::text::Span;

use super::DrawContext;
use crate::diagnosis::{self, Certainty, fault};
use crate::protocol::*;
use crate::session::{Lookup, Thread};
use crate::theme::Role;

/// This many findings are marked, besides the focused thread.
const MARKED_FINDINGS: usize = 8;

/// An instruction that may have caused a thread's fault.
pub struct FaultMark {
    pub thread: ThreadId,
    pub inferior: InferiorId,
    pub instruction: Instruction,
    /// For code from a header, the line of the program's own call.
    pub line: Option<SourceLine>,
    pub certainty: Certainty,
}

/// The focused thread's come first, and of each thread's the best.
pub fn find(lookup: &Lookup) -> Vec<FaultMark> {
    let findings = fault::fault_groups(lookup);
    let examples = findings.iter().take(MARKED_FINDINGS).map(|finding| finding.example);
    let threads = lookup.target.focus.thread.into_iter().chain(examples).unique();
    threads.filter_map(|id| marks_of(lookup, lookup.target.threads.get(id)?)).flatten().collect()
}

fn marks_of(lookup: &Lookup, thread: &Thread) -> Option<Vec<FaultMark>> {
    let candidates = diagnosis::candidates(lookup, thread).ok()?;
    let own_line = |instruction: &Instruction| {
        instruction.source.as_ref().filter(|source| thread.is_wave() && is_library_file(&source.file.to_string()))?;
        let verdict = fault::verdict(lookup, thread).ok()?;
        verdict.location.instructions.iter().find(|it| it.instruction.address == instruction.address)?.line.clone()
    };
    let mark = |instruction: &Instruction| FaultMark {
        thread: thread.id,
        inferior: thread.inferior,
        instruction: instruction.clone(),
        line: own_line(instruction).or_else(|| instruction.source.clone()),
        certainty: candidates.certainty,
    };
    Some(candidates.instructions.iter().map(mark).collect())
}

/// `stencil.hip:18 pc 19`, for faulted waves that stand in `frame`. A line that is not certain has a question mark.
pub fn place(cx: &DrawContext, waves: &[ThreadId], frame: &Frame) -> Option<Vec<Span<'static>>> {
    let best = || cx.fault_marks().iter().dedup_by(|one, next| one.thread == next.thread);
    let mut marks = best().filter(|mark| waves.contains(&mark.thread)).collect_vec();
    if marks.is_empty() {
        let wave = cx.target.threads.get(*waves.first()?)?;
        let example = fault::fault_groups(cx.lookup).iter().find(|group| group.contains(wave))?.example;
        marks.extend(best().find(|mark| mark.thread == example));
    }
    let lines = marks.iter().filter_map(|mark| mark.line.as_ref()).sorted().dedup().collect_vec();
    let first = *lines.first()?;
    let short = |line: &SourceLine| if line.file == first.file { line.line.to_string() } else { line.to_string() };
    let named = [first.to_string()].into_iter().chain(lines[1..].iter().map(|line| short(line))).join(",");
    let doubt = marks.iter().any(|mark| mark.certainty != Certainty::Exact).then(|| cx.span(Role::Candidate, "?"));
    let pc =
        frame.source.as_ref().filter(|&pc| lines != [pc]).map(|pc| cx.span(Role::Dim, format!(" pc {}", short(pc))));
    Some([cx.span(Role::Error, named)].into_iter().chain(doubt).chain(pc).collect())
}
