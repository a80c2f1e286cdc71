//! The explanation of a wave's fault.

use itertools::Itertools;

use super::sheet::Sheet;
use crate::diagnosis::FaultReport;
use crate::diagnosis::fault::{self, Finding};
use crate::protocol::{Fact, Lack};
use crate::session::{Origin, Thread};
use crate::theme::Role;
use crate::ui::Scene;
use crate::ui::widgets::{LaneStrip, counted};

const MOST_OTHERS: usize = 6;

pub fn compose(scene: &Scene, wave: &Thread, sheet: &mut Sheet) -> Fact<()> {
    let lookup = scene.lookup;
    let findings = fault::findings(lookup);
    let waves = findings.iter().find(|finding| finding.holds(wave)).map_or(1, |finding| finding.waves);
    let (report, is_complete) = fault::explain(lookup, wave, waves).ok_or(Lack::Pending)?;
    if !is_complete {
        sheet.headline(&report.headline, None);
        sheet.prose(Role::Dim, "Finding the instruction and the lanes…");
        return Ok(());
    }
    let (first, rest) = report.sentences.split_at(report.sentences.len().min(1));
    sheet.headline(&report.headline, report.lanes.map(|_| report.lanes_certainty));
    first.iter().for_each(|sentence| sheet.prose(Role::Text, sentence));
    lanes(scene, wave, &report, sheet);
    let offers = offers(scene, &report);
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
    match lookup.examined() {
        Err(Lack::Pending) => sheet
            .prose(Role::Dim, &format!("Searching {} for more faults…", counted(scene.target.unexamined(), "wave"))),
        Err(lack) if scene.target.unexamined() > 0 => {
            sheet.prose(Role::Dim, &format!("Other waves may have faulted too: {lack}."))
        }
        _ => {}
    }
    report.instructions.iter().for_each(|instruction| sheet.instruction(instruction, report.certainty));
    sheet.prose(Role::Dim, &format!("{:?}: {}", report.certainty, report.explanation));
    others(scene, wave, &findings, sheet);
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

fn lanes(scene: &Scene, wave: &Thread, report: &FaultReport, sheet: &mut Sheet) {
    let (Some(_), Ok(strip)) = (report.lanes, LaneStrip::of(scene.lookup, wave)) else { return };
    let selected = scene.target.focus.lane.filter(|_| scene.target.focus.thread == Some(wave.id));
    let address = report.lane_addresses.iter().find(|(lane, _)| Some(*lane) == selected);
    let note = address.map(|(lane, address)| format!("lane {lane} → {address}"));
    sheet.strip(strip.line(scene, selected), note);
}

/// The actions that would tell more, with the words for each.
fn offers(scene: &Scene, report: &FaultReport) -> Vec<(&'static str, &'static str)> {
    if !scene.lookup.is_live() || scene.target.origin != Origin::Launched {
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

fn others(scene: &Scene, wave: &Thread, findings: &[Finding], sheet: &mut Sheet) {
    let others = findings.iter().filter(|finding| !finding.holds(wave)).collect_vec();
    if others.is_empty() {
        return;
    }
    sheet.heading("Other faults");
    for finding in others.iter().take(MOST_OTHERS) {
        let example = scene.target.threads.get(finding.example);
        if let Some((report, _)) = example.and_then(|example| fault::explain(scene.lookup, example, finding.waves)) {
            sheet.item(&format!("{}: {}", counted(finding.waves, "wave"), report.headline));
        }
    }
    if let more @ 1.. = others.len().saturating_sub(MOST_OTHERS) {
        sheet.item(&format!("and {more} more"));
    }
}
