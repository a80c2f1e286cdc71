//! The explanation of a wave's fault.

use itertools::Itertools;

use super::rows::FaultRows;
use crate::diagnosis::FaultReport;
use crate::diagnosis::fault::{self, FaultGroup};
use crate::protocol::{Fact, Unavailable};
use crate::session::{ProcessOrigin, Thread};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{LaneStrip, counted};

const MAX_OTHERS: usize = 6;

pub fn compose(cx: &DrawContext, wave: &Thread, sheet: &mut FaultRows) -> Fact<()> {
    let lookup = cx.lookup;
    let findings = fault::fault_groups(lookup);
    let waves = findings.iter().find(|finding| finding.holds(wave)).map_or(1, |finding| finding.waves);
    let (report, is_complete) = fault::explain(lookup, wave, waves).ok_or(Unavailable::Pending)?;
    if !is_complete {
        sheet.headline(&report.headline, None);
        sheet.prose(Role::Dim, "Finding the instruction and the lanes…");
        return Ok(());
    }
    let (first, rest) = report.sentences.split_at(report.sentences.len().min(1));
    sheet.headline(&report.headline, report.lanes.map(|_| report.lanes_certainty));
    first.iter().for_each(|sentence| sheet.prose(Role::Text, sentence));
    lanes(cx, wave, &report, sheet);
    let offers = offers(cx, &report);
    // The best way to run again stands by the answer, and the rest at the end.
    let (reruns, later) =
        offers.split_at(usize::from(offers.first().is_some_and(|(action, _)| *action != "hip-errors")));
    reruns.iter().for_each(|(action, text)| sheet.offer(action, text));
    if !rest.is_empty() {
        sheet.prose(Role::Text, &rest.join(" "));
    }
    if let more @ 1.. = findings.len().saturating_sub(1) {
        sheet.offer("next-fault", &format!("goes on to the faults at {}", counted(more, "other instruction")));
    }
    match lookup.fault_flags_read() {
        Err(Unavailable::Pending) => sheet.prose(
            Role::Dim,
            &format!("Searching {} for more faults…", counted(cx.target.waves_with_unread_fault_flags(), "wave")),
        ),
        Err(lack) if cx.target.waves_with_unread_fault_flags() > 0 => {
            sheet.prose(Role::Dim, &format!("Other waves may have faulted too: {lack}."))
        }
        _ => {}
    }
    report.instructions.iter().for_each(|instruction| sheet.instruction(instruction, report.certainty));
    sheet.prose(Role::Dim, &format!("{:?}: {}", report.certainty, report.explanation));
    others(cx, wave, &findings, sheet);
    if let Ok(Some(call)) = fault::host_call(lookup, wave) {
        sheet.gap();
        sheet.prose(Role::Text, &call.sentence);
    }
    // What a key can do here is offered as a key.
    let is_offered = |advice: &&String| offers.iter().any(|(action, _)| advice.contains(option_of(action)));
    sheet.advice(report.next.iter().filter(|advice| !is_offered(advice)));
    later.iter().for_each(|(action, text)| sheet.offer(action, text));
    Ok(())
}

fn lanes(cx: &DrawContext, wave: &Thread, report: &FaultReport, sheet: &mut FaultRows) {
    let (Some(_), Ok(strip)) = (report.lanes, LaneStrip::of(cx.lookup, wave)) else { return };
    let selected = cx.target.focus.lane.filter(|_| cx.target.focus.thread == Some(wave.id));
    let address = report.lane_addresses.iter().find(|(lane, _)| Some(*lane) == selected);
    let note = address.map(|(lane, address)| format!("lane {lane} → {address}"));
    sheet.strip(strip.line(cx, selected), note);
}

/// The actions that would tell more, with the words for each.
fn offers(cx: &DrawContext, report: &FaultReport) -> Vec<(&'static str, &'static str)> {
    if !cx.lookup.is_live() || cx.target.origin != ProcessOrigin::Launched {
        return Vec::new();
    }
    let advises = |action| report.next.iter().any(|advice| advice.contains(option_of(action)));
    let all = [
        ("rerun-precise", "runs again with precise memory, to stop at the very instruction"),
        ("rerun-xnack", "runs again with XNACK on, to stop before the address is overwritten"),
        ("hip-errors", "stops at any HIP call that fails, as an allocation may have"),
    ];
    all.into_iter().filter(|(action, _)| advises(action)).collect()
}

/// How the report's advice names what an action does.
fn option_of(action: &str) -> &'static str {
    match action {
        "rerun-precise" => "again with --precise-memory",
        "rerun-xnack" => "--xnack on",
        _ => "catch hiperr",
    }
}

fn others(cx: &DrawContext, wave: &Thread, findings: &[FaultGroup], sheet: &mut FaultRows) {
    let others = findings.iter().filter(|finding| !finding.holds(wave)).collect_vec();
    if others.is_empty() {
        return;
    }
    sheet.heading("Other faults");
    for finding in others.iter().take(MAX_OTHERS) {
        let example = cx.target.threads.get(finding.example);
        if let Some((report, _)) = example.and_then(|example| fault::explain(cx.lookup, example, finding.waves)) {
            sheet.item(&format!("{}: {}", counted(finding.waves, "wave"), report.headline));
        }
    }
    if let more @ 1.. = others.len().saturating_sub(MAX_OTHERS) {
        sheet.item(&format!("and {more} more"));
    }
}
