//! The explanation of a wave's fault.

use itertools::Itertools;

use super::rows::FaultRows;
use crate::diagnosis::Advice;
use crate::diagnosis::fault::{self, FaultGroup, MemoryFault};
use crate::protocol::{Address, Fact, Unavailable};
use crate::report::Topic;
use crate::report::fault::{FaultReport, fault_report, first_headline};
use crate::report::host_call::host_call_report;
use crate::report::words::counted;
use crate::session::{ProcessOrigin, Thread};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::LaneStrip;

const MAX_OTHERS: usize = 6;

/// An action that follows a piece of advice.
struct Offer {
    action: &'static str,
    text: &'static str,
    is_rerun: bool,
}

pub fn compose(cx: &DrawContext, wave: &Thread, rows: &mut FaultRows) -> Fact<()> {
    let lookup = cx.lookup;
    let groups = fault::fault_groups(lookup);
    let waves = groups.iter().find(|group| group.contains(wave)).map_or(1, |group| group.waves);
    let Ok(report) = fault_report(lookup, wave, waves) else {
        rows.headline(&first_headline(wave).ok_or(Unavailable::Pending)?, None);
        rows.prose(Role::Dim, "Finding the instruction and the lanes…");
        return Ok(());
    };
    // The strip follows the sentence about the lanes.
    let about_lanes = report.text.sentences.iter().position(|sentence| sentence.topic == Topic::Who);
    let (first, rest) = report.text.sentences.split_at(about_lanes.map_or(report.text.sentences.len(), |at| at + 1));
    rows.headline(&report.text.headline, report.lanes.map(|_| report.lanes_certainty));
    rows.sentences(first);
    lanes(cx, wave, &report, rows);
    // The best way to run again is next to the answer, and the other offers are at the end.
    let offers = report.text.next.iter().filter_map(|advice| offer(cx, advice)).collect_vec();
    let (rerun, later) = offers.split_at(usize::from(offers.first().is_some_and(|offer| offer.is_rerun)));
    rerun.iter().for_each(|offer| rows.offer(offer.action, offer.text));
    rows.sentences(rest);
    if let more @ 1.. = groups.len().saturating_sub(1) {
        rows.offer("next-fault", &format!("goes on to the faults at {}", counted(more, "other instruction")));
    }
    let unread = cx.target.waves_with_unread_fault_flags();
    match lookup.fault_flags_read() {
        Err(Unavailable::Pending) => {
            rows.prose(Role::Dim, &format!("Searching {} for more faults…", counted(unread, "wave")))
        }
        Err(why) if unread > 0 => rows.prose(Role::Dim, &format!("Other waves may have faulted too: {why}.")),
        _ => {}
    }
    report.instructions.iter().for_each(|instruction| rows.instruction(instruction, report.certainty));
    rows.prose(Role::Dim, &format!("{:?}: {}", report.certainty, report.explanation));
    others(cx, wave, &groups, rows);
    if let Ok(Some(call)) = host_call_report(lookup, wave) {
        rows.gap();
        rows.prose(Role::Text, &call.sentence);
    }
    rows.advice(report.text.next.iter().filter(|advice| offer(cx, advice).is_none()));
    later.iter().for_each(|offer| rows.offer(offer.action, offer.text));
    Ok(())
}

fn lanes(cx: &DrawContext, wave: &Thread, report: &FaultReport, rows: &mut FaultRows) {
    let (Some(_), Ok(strip)) = (report.lanes, LaneStrip::of(cx.lookup, wave)) else { return };
    let selected = cx.target.focus.lane.filter(|_| cx.target.focus.thread == Some(wave.id));
    let addresses = report.verdict.memory_fault().and_then(MemoryFault::addresses);
    let lane = addresses.and_then(|addresses| addresses.lanes.iter().find(|lane| Some(lane.lane) == selected));
    let note = lane.map(|lane| format!("lane {} → {}", lane.lane, Address(lane.address)));
    rows.strip(strip.line(cx, selected), note);
}

/// Advice that a key can follow here is offered as that key, and not as a command-line option.
fn offer(cx: &DrawContext, advice: &Advice) -> Option<Offer> {
    let (action, text) = match advice {
        Advice::RerunWithPreciseMemory => ("rerun-precise", "runs again with precise memory, to find the instruction"),
        Advice::RerunWithXnack => {
            ("rerun-xnack", "runs again with XNACK on, to stop before the address is overwritten")
        }
        Advice::CatchHipErrors => ("hip-errors", "stops at any HIP call that fails, such as an allocation"),
        _ => return None,
    };
    let can_run = cx.lookup.is_live() && cx.target.origin == ProcessOrigin::Launched;
    can_run.then_some(Offer { action, text, is_rerun: *advice != Advice::CatchHipErrors })
}

fn others(cx: &DrawContext, wave: &Thread, groups: &[FaultGroup], rows: &mut FaultRows) {
    let others = groups.iter().filter(|group| !group.contains(wave)).collect_vec();
    if others.is_empty() {
        return;
    }
    rows.heading("Other faults");
    for group in others.iter().take(MAX_OTHERS) {
        let Some(example) = cx.target.threads.get(group.example) else { continue };
        let headline = fault_report(cx.lookup, example, group.waves).map(|report| report.text.headline.clone());
        if let Some(headline) = headline.ok().or_else(|| first_headline(example)) {
            rows.item(&format!("{}: {headline}", counted(group.waves, "wave")));
        }
    }
    if let more @ 1.. = others.len().saturating_sub(MAX_OTHERS) {
        rows.item(&format!("and {more} more"));
    }
}
