//! The explanation of a fault: the answer first, then the lanes, the evidence and what to try.

pub(super) mod hang;
mod sheet;

use anyhow::{Result, ensure};
use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::text::Line;

use self::sheet::Sheet;
use super::{Pane, PaneId};
use crate::diagnosis::fault::{self, Finding, bad_lanes};
use crate::diagnosis::{self, CrashReport, FaultReport};
use crate::journal::Focus;
use crate::procedures::motion;
use crate::protocol::{CatchHipErrors, Fact, Lack, Lane, LaneSet, OsText, Set};
use crate::session::{Lookup, Origin, Thread};
use crate::theme::Role;
use crate::ui::widgets::{Cursor, LaneStrip, Move, counted, draw_hint, put, put_right, rows};
use crate::ui::{Action, App, Group, Scene};

const MOST_OTHERS: usize = 6;

pub const ACTIONS: Group = Group {
    title: "Faults",
    pane: None,
    actions: &[
        Action::new("next-fault", "Select the first bad lane of the next faulting instruction", next_fault)
            .keys(&["X"]),
        Action::new(
            "rerun-xnack",
            "Run again with precise memory and XNACK, which keeps a load's address",
            |app, _| {
                app.request("starting again", async |gdb| {
                    let inferior = Some(gdb.target().focus.inferior);
                    gdb.ask(Set { inferior, setting: OsText::new("environment HSA_XNACK=1") }).await?;
                    motion::rerun_precise(&gdb).await
                })
            },
        ),
        Action::new("diagnose", "Sample a program that seems to hang, and say what its waves do", |app, _| {
            app.request("sampling", async |gdb| crate::procedures::hang::diagnose(&gdb).await)
        })
        .keys(&["D"]),
        Action::new("hip-errors", "Stop at each HIP call that fails", catch_hip_errors),
    ],
};

pub const OWN_ACTIONS: Group = Group {
    title: "Fault pane",
    pane: Some(PaneId::Fault),
    actions: &[Action::new("bad-lane", "Select the next bad lane, or the one that was clicked", |app, _| {
        let clicked = app.panes.fault.clicked.take();
        app.when_known(move |app, lookup| {
            let wave = shown_wave(lookup).ok_or(Lack::because("no wave has faulted"))?;
            let bad = bad_lanes(lookup, wave)?;
            let focus = lookup.target.focus;
            let after = focus.lane.filter(|_| focus.thread == Some(wave.id));
            let lane = clicked.or(bad.iter().find(|&lane| Some(lane) > after)).or(bad.first());
            let lane = lane.ok_or(Lack::because("the bad lanes are unknown"))?;
            app.set_focus(Focus { lane: Some(lane), ..lookup.target.focus_on(wave) });
            Ok(())
        })
    })
    .keys(&["enter"])
    .hint("bad lane")],
};

#[derive(Default)]
pub struct FaultPane {
    cursor: Cursor,
    /// The stop that the window was last scrolled in.
    stop: usize,
    /// The places of the lanes in the last frame: each run's first cell, and its first lane.
    strips: Vec<(Position, Lane)>,
    clicked: Option<Lane>,
}

impl Pane for FaultPane {
    fn draw(&mut self, scene: &Scene, area: Rect, buf: &mut Buffer) {
        self.strips.clear();
        let inner = area.inner(Margin::new(1, 0));
        let mut sheet = Sheet::new(scene, inner.width);
        if let Err(lack) = compose(scene, &mut sheet) {
            return draw_hint(scene, lack, area, buf);
        }
        if std::mem::replace(&mut self.stop, scene.lookup.session.stops) != self.stop {
            self.cursor.go(Move::Top);
        }
        let window = self.cursor.window(sheet.rows.len(), area.height);
        for (row, index) in rows(inner).zip(window.clone()) {
            put(buf, row, &sheet.rows[index]);
            let strips = sheet.strips.iter().filter(|strip| strip.row == index);
            self.strips.extend(strips.map(|strip| (Position::new(strip.column + 1, row.y - area.y), strip.first_lane)));
        }
        // Only where it covers no text.
        let is_free = |index: usize| sheet.rows[index].width() + 8 <= inner.width.into();
        if let Some(last) = rows(inner).next_back().filter(|_| window.end < sheet.rows.len() && is_free(window.end - 1))
        {
            put_right(buf, last, &Line::from(scene.span(Role::Dim, "↓ more")));
        }
    }

    fn go(&mut self, motion: Move) {
        // There is no cursor to see, so each key moves the window.
        self.cursor.go(match motion {
            Move::Up => Move::Scroll(-1),
            Move::Down => Move::Scroll(1),
            other => other,
        });
    }

    fn click(&mut self, at: Position) -> Option<&'static str> {
        let (start, first_lane) = self.strips.iter().find(|(start, _)| start.y == at.y && start.x <= at.x)?;
        let lane = u16::from(*first_lane) + LaneStrip::lane_at(at.x - start.x);
        self.clicked = Some(Lane::try_from(lane).ok().filter(|&lane| lane < 64)?);
        Some("bad-lane")
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        Ok(diagnosis::page::page(lookup, &diagnosis::report(lookup), &[]).plain())
    }
}

/// At a wave's fault, moves the focus to the first bad lane once that is known. GDB selects any active one.
pub fn follow_fault(app: &mut App) {
    let stops = app.session().stops;
    let intent = move |app: &mut App, lookup: &Lookup| {
        let (target, focus) = (lookup.target, lookup.target.focus);
        let is_untouched = target.stop.as_ref().is_some_and(|stop| {
            focus.frame == 0
                && stop.lane.unwrap_or(0) == focus.lane.unwrap_or(0)
                && stop.thread.is_none_or(|id| Some(id) == focus.thread)
        });
        let wave =
            target.focused_thread().filter(|wave| is_untouched && lookup.session.stops == stops && has_faulted(wave));
        let lane = wave.map(|wave| bad_lanes(lookup, wave)).transpose()?.and_then(LaneSet::first);
        if lane.is_some() && lane != focus.lane {
            app.set_focus(Focus { lane, ..focus });
        }
        Ok(())
    };
    app.when_known(intent).ok();
}

fn next_fault(app: &mut App, _: &str) -> Result<()> {
    app.when_known(|app, lookup| {
        if lookup.examined() == Err(Lack::Pending) {
            return Err(Lack::Pending);
        }
        let findings = fault::findings(lookup);
        let here =
            lookup.target.focused_thread().and_then(|wave| findings.iter().position(|finding| finding.holds(wave)));
        let next = findings.get(here.map_or(0, |here| (here + 1) % findings.len()));
        let wave = lookup.thread(next.ok_or(Lack::because("no wave has faulted"))?.example)?;
        let focus = lookup.target.focus_on(wave);
        let lane = bad_lanes(lookup, wave)?.first().or(focus.lane);
        app.set_focus(Focus { lane, ..focus });
        app.layout.reveal(PaneId::Fault);
        Ok(())
    })
}

fn catch_hip_errors(app: &mut App, _: &str) -> Result<()> {
    app.request("setting a catchpoint", async |gdb| {
        ensure!(gdb.target().can().lanes, "only ROCgdb can stop at HIP errors");
        let caught = gdb.ask(CatchHipErrors).await;
        caught.map(drop).map_err(|lack| anyhow::anyhow!("cannot stop at HIP errors, which needs ROCm 7.14: {lack}"))
    })
}

fn has_faulted(thread: &Thread) -> bool {
    thread.is_wave() && thread.fault.is_some()
}

/// The selected wave if it has faulted, else the one that GDB reported.
fn shown_wave<'a>(lookup: &Lookup<'a>) -> Option<&'a Thread> {
    let focused = lookup.target.focused_thread().filter(|thread| has_faulted(thread));
    focused.or_else(|| lookup.target.threads.get(fault::findings(lookup).first()?.example))
}

fn compose(scene: &Scene, sheet: &mut Sheet) -> Fact<()> {
    let (lookup, target) = (scene.lookup, scene.target);
    if let Some(story) = diagnosis::hang::story(lookup) {
        hang::compose(&story, sheet);
        return Ok(());
    }
    let focused = target.focused_thread().filter(|thread| thread.fault.is_some());
    let faulted = focused.or_else(|| shown_wave(lookup));
    match faulted.or_else(|| target.threads.get(target.stop.as_ref()?.thread?).filter(|thread| thread.fault.is_some()))
    {
        Some(wave) if wave.is_wave() => wave_fault(scene, wave, sheet),
        Some(thread) => fault::crash(lookup, thread).map(|crash| host_crash(&crash, sheet)),
        None => {
            let offer = format!(" To stop at HIP calls that fail, use {}.", scene.key("hip-errors"));
            let offer = if target.can().hip_errors && lookup.is_live() { offer.as_str() } else { "" };
            let error =
                fault::hip_error(lookup)?.ok_or_else(|| Lack::because(format!("Nothing has faulted.{offer}")))?;
            sheet.headline(&error.headline, None);
            sheet.prose(Role::Text, "The call has yet to return the error, and the program may handle it.");
            Ok(())
        }
    }
}

fn wave_fault(scene: &Scene, wave: &Thread, sheet: &mut Sheet) -> Fact<()> {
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

fn host_crash(crash: &CrashReport, sheet: &mut Sheet) {
    sheet.headline(&crash.headline, None);
    sheet.prose(Role::Text, &crash.sentences.join(" "));
    sheet.advice(&crash.next);
}
