//! The top rows: what is debugged, its state, the GPU's modes, the focus, its lanes, and lasting warnings.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::DrawContext;
use super::widgets::{LaneStrip, after, put, put_next, put_right, take_top, wrap};
use crate::diagnosis;
use crate::engine::Engine;
use crate::inspect::dispatch::lds_bytes;
use crate::inspect::hip_calls::Probe;
use crate::journal::Unseen;
use crate::protocol::*;
use crate::report::launches::{chevrons, kernel_name};
use crate::session::{DebuggerStatus, ExitStatus, ProcessOrigin};
use crate::theme::Role;

/// Work that takes longer than this is named in the header.
const SLOW: std::time::Duration = std::time::Duration::from_millis(400);
const MAX_WARNING_ROWS: usize = 4;

pub fn draw(cx: &DrawContext, engine: &Engine, row: Rect, buf: &mut Buffer) {
    let mut rest = draw_title(cx, engine, row, buf);
    put_next(buf, &mut rest, &Line::from(vec![state(cx), Span::raw("  ")]));
    if let Some(activity) = activity(cx, engine) {
        put_next(buf, &mut rest, &Line::from(cx.span(Role::Warning, format!("{activity}  "))));
    }
    let focus = Line::from(cx.span(Role::Accent, focus(cx)));
    let room = usize::from(rest.width).saturating_sub(focus.width() + 2);
    let mut modes = modes(cx);
    while modes.iter().map(|(_, mode)| mode.len() + 3).sum::<usize>() > room + 3 {
        let least = (0..modes.len()).min_by_key(|&index| modes[index].0).unwrap_or(0);
        modes.remove(least);
    }
    put_next(
        buf,
        &mut rest,
        &Line::from(cx.span(Role::Dim, itertools::join(modes.iter().map(|(_, mode)| mode), " · "))),
    );
    put_right(buf, rest, &focus);
}

/// Draws the name and the program, and gives what is left of the row.
pub fn draw_title(cx: &DrawContext, engine: &Engine, row: Rect, buf: &mut Buffer) -> Rect {
    buf.set_style(row, cx.style(Role::Header));
    let about = &cx.lookup.session.info;
    let program = about.program.as_ref().map(|program| format!("{:.24}  ", program.file_name())).unwrap_or_default();
    let brand = match (engine.is_live(), engine.background()) {
        (true, _) => " wavebreak ",
        (false, Some(_)) => " the past ",
        (false, None) => " replay ",
    };
    let line = Line::from(vec![cx.span(Role::HeaderBrand, brand), Span::raw(" "), Span::raw(program)]);
    after(row, put(buf, row, &line))
}

/// The focused wave's lanes, or else what the last stop was. Gives the place of the strip, for the mouse.
pub fn draw_second_row(cx: &DrawContext, mut row: Rect, buf: &mut Buffer) -> Rect {
    let strip = cx.target.focused_thread().filter(|thread| thread.is_wave()).map(|wave| LaneStrip::of(cx.lookup, wave));
    let Some(strip) = strip else {
        put(buf, row, &Line::from(cx.span(Role::Dim, format!(" {}", summary(cx)))));
        return Rect::ZERO;
    };
    put_next(buf, &mut row, &Line::from(cx.span(Role::Dim, " lanes ")));
    match strip {
        Ok(strip) => {
            let place = put_next(buf, &mut row, &strip.line(cx, cx.target.focus.lane));
            // A fact is left out rather than cut.
            let mut facts = strip.describe(cx.target.focus.lane);
            while facts.iter().map(|fact| fact.len() + 3).sum::<usize>() > usize::from(row.width) + 1 {
                facts.pop();
            }
            put(buf, after(row, 2), &cx.span(strip.role(Role::Dim), facts.join(" · ")).into());
            place
        }
        Err(unavailable) => {
            put(buf, row, &Line::from(cx.span(Role::Stale, unavailable.to_string())));
            Rect::ZERO
        }
    }
}

pub fn draw_warnings(cx: &DrawContext, body: &mut Rect, buf: &mut Buffer) {
    let ending = match &cx.target.status {
        // Each round ends its debuggers, and the timeline tells of one that died.
        _ if cx.lookup.session.stress.is_some() => None,
        // A rank's debugger ends with its process.
        _ if cx.target.process.is_some() && cx.target.ending().is_some() => None,
        DebuggerStatus::Ended(reason) if cx.lookup.is_live() => {
            Some(format!("{reason}. This is its last state; {} starts again.", cx.key("run")))
        }
        DebuggerStatus::Ended(reason) => Some(reason.clone()),
        _ => None,
    };
    let endings = ending.into_iter().map(|text| (Role::Error, '✖', text));
    let problems = cx.target.breakpoint_problems().map(|problem| problem.to_string());
    let root = cx.lookup.session.target(cx.lookup.session.root());
    let unfollowed = root.unseen().into_iter().filter(|it| matches!(it, Unseen::Process { was_attached: false, .. }));
    let problems = problems.chain(unfollowed.take(1).map(|unseen| unseen.to_string()));
    let warnings = problems.chain(cx.target.warnings.iter().map(ToString::to_string));
    let warnings = endings.chain(warnings.map(|text| (Role::Warning, '⚠', text)));
    let width = body.width.saturating_sub(4);
    let rows = warnings.flat_map(|(role, glyph, text)| {
        wrap(&text, width)
            .into_iter()
            .enumerate()
            .map(move |(index, row)| (role, format!(" {} {row}", if index == 0 { glyph } else { ' ' })))
    });
    for (role, text) in rows.take(MAX_WARNING_ROWS) {
        put(buf, take_top(body, 1), &Line::from(cx.span(role, text)));
    }
}

fn state<'a>(cx: &DrawContext) -> Span<'a> {
    let target = cx.target;
    let fault = target.focused_thread().and_then(|thread| thread.fault.as_ref());
    let ending = target.inferior(target.focus.inferior).and_then(|inferior| inferior.ending.as_ref());
    let is_running =
        target.focused_thread().filter(|_| target.non_stop).map_or(target.is_running(), |thread| thread.running);
    let (role, text) = match (&target.status, fault, ending, target.stop.as_ref().map(|stop| &stop.reason)) {
        (DebuggerStatus::Ended(_), ..)
            if ending.is_none() || !(cx.lookup.session.is_stress() || target.process.is_some()) =>
        {
            (Role::Error, "✖ debugger ended".into())
        }
        (DebuggerStatus::Starting, ..) if !target.has_process() => (Role::Dim, "○ starting".into()),
        _ if is_running => match cx.now.saturating_sub(target.resumed_at).as_secs() {
            0 => (Role::WaveRunning, "● running".into()),
            seconds => (Role::WaveRunning, format!("● running {seconds} s")),
        },
        _ if cx.is_launching() => (Role::Dim, "○ starting".into()),
        (.., Some(StopReason::Finding)) => (Role::WaveFaulted, "✖ finding".into()),
        (_, Some(fault), ..) => (Role::WaveFaulted, format!("✖ {}", fault.signal.name)),
        (_, _, Some(ending), _) => {
            (if *ending == ExitStatus::Exited(0) { Role::Success } else { Role::Warning }, format!("○ {ending}"))
        }
        _ if target.sampling().is_some() => (Role::Warning, "■ sampled".into()),
        (.., Some(StopReason::Signal(signal))) if signal.is_fault() => {
            (Role::WaveFaulted, format!("✖ {}", signal.name))
        }
        _ if target.failed_condition().is_some() => (Role::Warning, "⚠ condition failed".into()),
        (.., Some(reason)) => (Role::WaveStopped, format!("■ {}", stop_word(reason))),
        _ if target.has_process() => (Role::WaveStopped, "■ stopped".into()),
        _ => (Role::Dim, "○ not started".into()),
    };
    cx.span(role, text)
}

fn stop_word(reason: &StopReason) -> String {
    match reason {
        StopReason::Breakpoint(id) => format!("breakpoint {id}"),
        StopReason::Watchpoint { .. } => "watchpoint".into(),
        StopReason::HipError { name, .. } if !name.is_empty() => name.clone(),
        StopReason::UnreadLaunchError => "launch failed".into(),
        StopReason::Signal(signal) if signal.is_interrupt() => "interrupted".into(),
        StopReason::Signal(signal) => signal.name.clone(),
        StopReason::WaveEnded(_) => "wave ended".into(),
        StopReason::Attached => "attached".into(),
        _ => "stopped".into(),
    }
}

/// What the user is waiting for, once it is slow.
fn activity(cx: &DrawContext, engine: &Engine) -> Option<String> {
    if let Some((progress, began)) = cx.target.checks.progress.as_ref().filter(|_| cx.target.is_running()) {
        return (cx.now.saturating_sub(*began) > SLOW).then(|| crate::report::check::progress(progress));
    }
    let driver = engine.driver().ok().filter(|_| !cx.target.is_running() || cx.target.hides_stops())?;
    let command = cx
        .target
        .unanswered()
        .map(|(_, since)| (if cx.target.is_listing_threads() { "listing waves" } else { "waiting for GDB" }, since));
    let (label, since) = driver.activity().or(command)?;
    let elapsed = cx.now.saturating_sub(since);
    (elapsed > SLOW).then(|| format!("{label} {} s, {} cancels", elapsed.as_secs(), cx.key("interrupt")))
}

/// Each mode with its importance: the least go first when the row is short.
fn modes(cx: &DrawContext) -> Vec<(u8, String)> {
    let target = cx.target;
    let wave = target.focused_thread().filter(|thread| thread.is_wave());
    let mut modes = Vec::new();
    modes.extend(
        wave.and_then(|wave| wave.frame.as_ref()?.gpu_architecture.clone()).map(|architecture| (2, architecture)),
    );
    if let Some(mode) = wave.filter(|wave| wave.fault.is_some()).and_then(|wave| diagnosis::xnack(cx.lookup, wave).ok())
    {
        modes.push((6, format!("xnack {}", mode.map_or("unknown", |on| if on { "on" } else { "off" }))));
    }
    if let Some(bytes @ 1..) = wave.and_then(|wave| lds_bytes(cx.lookup, wave).ok()) {
        modes.push((3, if bytes % 1024 == 0 { format!("LDS {} KiB", bytes / 1024) } else { format!("LDS {bytes} B") }));
    }
    if !target.checks.settings.kinds.is_empty() {
        modes.push((7, format!("check {}", itertools::join(&target.checks.settings.kinds, ","))));
    }
    if target.origin == ProcessOrigin::Core {
        modes.push((5, "core file".into()));
        return modes;
    }
    if target.capabilities().gpu
        && let Ok((precision, _)) = cx.lookup.latest(PreciseMemory { inferior: target.focus.inferior })
    {
        let word = match (precision.asked, precision.in_effect) {
            (_, true) => "on",
            (true, false) if target.has_process() && !target.is_running() => "refused",
            (true, false) => "asked",
            (false, false) => "off",
        };
        modes.push((4, format!("precise {word}")));
    }
    modes.push((if target.non_stop { 5 } else { 1 }, if target.non_stop { "non-stop" } else { "all-stop" }.into()));
    if target.focused_thread().is_some_and(|thread| thread.fault.is_none()) && !target.non_stop && !target.has_ended() {
        let movers = match (target.chosen_locking, wave.is_some()) {
            (Some(Locking::On), true) => "only this wave runs",
            (Some(Locking::On), false) => "only this thread runs",
            (Some(Locking::Step) | None, true) => "step: this wave",
            (Some(Locking::Step), false) => "step: this thread",
            _ => "step: all",
        };
        modes.push((5, movers.into()));
    }
    modes
}

fn focus(cx: &DrawContext) -> String {
    let (session, target) = (cx.lookup.session, cx.target);
    let launcher = session.is_job().then(|| "launcher".into());
    let rank = session.rank(cx.lookup.debugger).map(|rank| rank.name.to_string()).or(launcher);
    let inferior = (target.inferiors.len() > 1).then(|| format!("inferior {}", target.focus.inferior));
    let thread = target.focused_thread();
    let lane = thread.and(target.focus.lane).map(|lane| format!("lane {lane}"));
    itertools::join([rank, inferior, thread.map(|thread| thread.label()), lane].into_iter().flatten(), " · ") + " "
}

/// `launch 3: smooth<<<16, 256>>>`, at the breakpoint on every launch. The probe has noted it just before.
fn coming_launch(cx: &DrawContext, hit: BreakpointId) -> Option<String> {
    cx.target.breakpoints.get(&hit).filter(|breakpoint| breakpoint.requested == EVERY_LAUNCH)?;
    let probe = Probe::of(cx.lookup, cx.target.focus.inferior).ok()??;
    let launch = probe.named(probe.call(probe.state.call_count).ok()??).ok()?;
    let sizes = launch.grid.zip(launch.block).map(|(grid, block)| chevrons(grid, block)).unwrap_or_default();
    Some(format!(
        "launch {}: {}{sizes}",
        launch.number?,
        launch.kernel.as_deref().map_or(launch.call.clone(), kernel_name)
    ))
}

fn summary(cx: &DrawContext) -> String {
    let target = cx.target;
    match target.stop.as_ref().map(|stop| &stop.reason) {
        Some(StopReason::Watchpoint { expression, old: Some(old), new: Some(new) }) => {
            format!("{expression} changed from {old} to {new}")
        }
        Some(StopReason::Finished { value: Some(value) }) => format!("returned {value}"),
        Some(StopReason::HipError { name, text }) => format!("a HIP call failed with {name}: {text}"),
        Some(StopReason::Breakpoint(id)) if let Some(launch) = coming_launch(cx, *id) => launch,
        Some(StopReason::UnreadLaunchError) => "the program is ending with an error unread".into(),
        Some(StopReason::Signal(signal)) if !signal.is_interrupt() => format!("{}: {}", signal.name, signal.meaning),
        _ if target.status == DebuggerStatus::Starting => format!("starting {}", target.command),
        _ => {
            let about = &cx.lookup.session.info;
            let support = match (target.capabilities().gpu, target.capabilities().lanes) {
                _ if target.info.version.is_empty() => None,
                (false, _) => Some("no GPU support"),
                (true, false) => Some("waves, but no lane variables"),
                (true, true) => None,
            };
            let origin = (!cx.lookup.is_live()).then(|| about.remark.as_deref().unwrap_or(&about.system));
            itertools::join(
                [origin, Some(&*target.info.version), support].into_iter().flatten().filter(|part| !part.is_empty()),
                " · ",
            )
        }
    }
}
