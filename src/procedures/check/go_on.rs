//! Lets the program go on after a check. If the probe's stop cut a step of the user's short, that step is completed.

use anyhow::Result;

use super::Outcome;
use super::checking::Checking;
use crate::protocol::*;

/// `None` if the probe has stopped the program again meanwhile.
pub async fn go_on(checking: &Checking<'_>, host: ThreadId) -> Result<Option<Outcome>> {
    let gdb = checking.gdb;
    checking.hidden_stops.check()?;
    let continuing = Ok(Some(Outcome::GoOn(Resume::continuing(host))));
    let Some((step, start)) = gdb.target().checks.host_step.clone() else { return continuing };
    let thread = step.context.thread;
    let stack = gdb.ask(Backtrace { thread }).await.unwrap_or_default();
    let Some(level) = stack.iter().position(|frame| frame.function == start.function) else { return continuing };
    let finish = |frame| Resume { context: Context { frame, ..step.context }, resume_kind: ResumeKind::Finish };
    if step.resume_kind == ResumeKind::Finish {
        return Ok(Some(Outcome::GoOn(finish(level as u32 + step.context.frame))));
    }
    let Some(callee) = level.checked_sub(1) else { return Ok(Some(Outcome::GoOn(step))) };
    let stop = checking.run(finish(callee as u32)).await?;
    let is_by_line = matches!(step.resume_kind, ResumeKind::Next | ResumeKind::Step | ResumeKind::Until);
    Ok(match stop.frame {
        _ if stop.reason == StopReason::Check => None,
        Some(frame) if is_by_line && frame.source == start.source => Some(Outcome::GoOn(step)),
        _ => Some(Outcome::StepEnded),
    })
}
