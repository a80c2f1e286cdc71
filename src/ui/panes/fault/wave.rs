//! The explanation of a wave's fault.

use itertools::Itertools;

use super::rows::FaultRows;
use crate::diagnosis::Advice;
use crate::diagnosis::fault::{self, FaultGroup, MemoryFault};
use crate::protocol::{Address, Fact, Unavailable};
use crate::report::fault::{FaultReport, fault_report, first_headline};
use crate::report::host_call::host_call_report;
use crate::report::words::counted;
use crate::report::{Label, Topic};
use crate::session::{ProcessOrigin, Thread};
use crate::theme::Role;
use crate::ui::DrawContext;

const MAX_OTHERS: usize = 6;

pub fn compose(cx: &DrawContext, wave: &Thread, rows: &mut FaultRows) -> Fact<()> {
    let lookup = cx.lookup;
    let groups = fault::fault_groups(lookup);
    let waves = groups.iter().find(|group| group.contains(wave)).map_or(1, |group| group.waves);
    let Ok(report) = fault_report(lookup, wave, waves) else {
        rows.headline(&first_headline(wave).ok_or(Unavailable::Pending)?, None);
        rows.prose(Label::Topic(Topic::What), Role::Dim, "Finding the instruction and the lanes…");
        return Ok(());
    };
    rows.headline(&report.text.headline, report.lanes.map(|_| report.lanes_certainty));
    rows.sentences(&report.text.sentences);
    if let Some(text) = selected_address(cx, wave, &report) {
        rows.prose(Label::Topic(Topic::Where), Role::Text, &text);
    }
    if let Some(Ok(Some(call))) = report.check.is_none().then(|| host_call_report(lookup, wave)) {
        rows.prose(Label::Topic(Topic::Host), Role::Text, &call.sentence);
    }
    report.instructions.iter().for_each(|instruction| rows.instruction(instruction, report.certainty));
    rows.how_sure(&report.how_sure());
    for advice in &report.text.next {
        match offer(cx, advice) {
            Some((action, text)) => rows.offer(Label::Next, action, text),
            None => rows.advice([advice]),
        }
    }
    others(cx, wave, &groups, rows);
    Ok(())
}

/// The sentences have the first bad lane's address already.
fn selected_address(cx: &DrawContext, wave: &Thread, report: &FaultReport) -> Option<String> {
    let selected = cx.target.focus.lane.filter(|_| cx.target.focus.thread == Some(wave.id))?;
    let addresses =
        report.verdict.memory_fault().and_then(MemoryFault::addresses).filter(|_| report.lanes.is_some())?;
    let address = Address(addresses.lanes.iter().find(|lane| lane.lane == selected)?.address);
    (Some(address) != report.address).then(|| format!("lane {selected} → {address}"))
}

/// Advice that a key can follow here is offered as that key, and not as a command-line option.
fn offer(cx: &DrawContext, advice: &Advice) -> Option<(&'static str, &'static str)> {
    let offer = match advice {
        Advice::RerunWithPreciseMemory => ("rerun-precise", "runs again with precise memory, to find the instruction"),
        Advice::RerunWatchingAccesses => ("rerun-precise", "runs again, and stops just before the bad access"),
        Advice::GuardStart | Advice::GuardEnd { .. } => {
            ("rerun-precise", "runs again with the guard there, to stop at the write")
        }
        Advice::RerunSavingAll => ("rerun-precise", "runs again, and saves all memory to find the line"),
        Advice::RerunWithXnack => {
            ("rerun-xnack", "runs again with XNACK on, to stop before the address is overwritten")
        }
        Advice::RerunWithWaitingLaunches => ("rerun-precise", "runs again, to get the Python line of this launch"),
        Advice::CatchHipErrors => ("hip-errors", "stops at any HIP call that fails, such as an allocation"),
        _ => return None,
    };
    let can_run = cx.lookup.is_live() && cx.target.origin == ProcessOrigin::Launched;
    can_run.then_some(offer)
}

fn others(cx: &DrawContext, wave: &Thread, groups: &[FaultGroup], rows: &mut FaultRows) {
    let others = groups.iter().filter(|group| !group.contains(wave)).collect_vec();
    if !others.is_empty() {
        let text = format!("goes on to the faults at {}", counted(others.len(), "other instruction"));
        rows.offer(Label::Others, "next-fault", &text);
    }
    for group in others.iter().take(MAX_OTHERS) {
        let Some(example) = cx.target.threads.get(group.example) else { continue };
        let headline = fault_report(cx.lookup, example, group.waves).map(|report| report.text.headline.clone());
        if let Some(headline) = headline.ok().or_else(|| first_headline(example)) {
            rows.prose(Label::Others, Role::Text, &format!("{}: {headline}", counted(group.waves, "wave")));
        }
    }
    if let more @ 1.. = others.len().saturating_sub(MAX_OTHERS) {
        rows.prose(Label::Others, Role::Text, &format!("and {more} more"));
    }
    let unread = cx.target.waves_with_unread_fault_flags();
    let doubt = match cx.lookup.fault_flags_read() {
        Err(Unavailable::Pending) => format!("Searching {} for more faults…", counted(unread, "wave")),
        Err(why) if unread > 0 => format!("Other waves may have faulted too: {why}."),
        _ => return,
    };
    rows.prose(Label::Others, Role::Dim, &doubt);
}
