//! The top rows: what is debugged, its state, the GPU's modes, the focus, its lanes, and lasting warnings.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::widgets::{LaneStrip, after, put, put_next, put_right, take_top, wrap};
use super::{Engine, Scene};
use crate::diagnosis;
use crate::protocol::*;
use crate::session::{Ending, Life, Origin, Target};
use crate::theme::Role;

/// Work that takes longer than this is named in the header.
const SLOW: std::time::Duration = std::time::Duration::from_millis(400);
const MOST_WARNING_ROWS: usize = 4;

pub fn draw(scene: &Scene, engine: &Engine, row: Rect, buf: &mut Buffer) {
    let mut rest = draw_brand(scene, engine, row, buf);
    put_next(buf, &mut rest, &Line::from(vec![state(scene), Span::raw("  ")]));
    if let Some(activity) = activity(scene, engine) {
        put_next(buf, &mut rest, &Line::from(scene.span(Role::Warning, format!("{activity}  "))));
    }
    let focus = Line::from(scene.span(Role::Accent, focus(scene.target)));
    let room = usize::from(rest.width).saturating_sub(focus.width() + 2);
    let mut modes = modes(scene);
    while modes.iter().map(|(_, mode)| mode.len() + 3).sum::<usize>() > room + 3 {
        let least = (0..modes.len()).min_by_key(|&index| modes[index].0).unwrap_or(0);
        modes.remove(least);
    }
    put_next(
        buf,
        &mut rest,
        &Line::from(scene.span(Role::Dim, itertools::join(modes.iter().map(|(_, mode)| mode), " · "))),
    );
    put_right(buf, rest, &focus);
}

/// Draws the name and the program, and gives what is left of the row.
pub fn draw_brand(scene: &Scene, engine: &Engine, row: Rect, buf: &mut Buffer) -> Rect {
    buf.set_style(row, scene.style(Role::Header));
    let about = &scene.lookup.session.about;
    let program = about.program.as_ref().map(|program| format!("{:.24}  ", program.file_name())).unwrap_or_default();
    let brand = match (engine.is_live(), engine.background()) {
        (true, _) => " wavebreak ",
        (false, Some(_)) => " the past ",
        (false, None) => " replay ",
    };
    let line = Line::from(vec![scene.span(Role::HeaderBrand, brand), Span::raw(" "), Span::raw(program)]);
    after(row, put(buf, row, &line))
}

/// The focused wave's lanes, or else what the last stop was. Gives the place of the strip, for the mouse.
pub fn draw_second_row(scene: &Scene, mut row: Rect, buf: &mut Buffer) -> Rect {
    let strip =
        scene.target.focused_thread().filter(|thread| thread.is_wave()).map(|wave| LaneStrip::of(scene.lookup, wave));
    let Some(strip) = strip else {
        put(buf, row, &Line::from(scene.span(Role::Dim, format!(" {}", summary(scene)))));
        return Rect::ZERO;
    };
    put_next(buf, &mut row, &Line::from(scene.span(Role::Dim, " lanes ")));
    match strip {
        Ok(strip) => {
            let place = put_next(buf, &mut row, &strip.line(scene, scene.target.focus.lane));
            // A fact is left out rather than cut.
            let mut facts = strip.describe(scene.target.focus.lane);
            while facts.iter().map(|fact| fact.len() + 3).sum::<usize>() > usize::from(row.width) + 1 {
                facts.pop();
            }
            put(buf, after(row, 2), &scene.span(strip.role(Role::Dim), facts.join(" · ")).into());
            place
        }
        Err(lack) => {
            put(buf, row, &Line::from(scene.span(Role::Stale, lack.to_string())));
            Rect::ZERO
        }
    }
}

pub fn draw_warnings(scene: &Scene, body: &mut Rect, buf: &mut Buffer) {
    let ending = match &scene.target.life {
        // Each round ends its debuggers, and the timeline tells of one that died.
        _ if scene.lookup.session.stress.is_some() => None,
        Life::Ended(reason) if scene.lookup.is_live() => {
            Some(format!("{reason}. This is its last state; {} starts again.", scene.key("run")))
        }
        Life::Ended(reason) => Some(reason.clone()),
        _ => None,
    };
    let endings = ending.iter().map(|text| (Role::Error, '✖', text));
    let warnings = endings.chain(scene.target.warnings.iter().map(|text| (Role::Warning, '⚠', text)));
    let width = body.width.saturating_sub(4);
    let rows = warnings.flat_map(|(role, glyph, text)| {
        wrap(text, width)
            .into_iter()
            .enumerate()
            .map(move |(index, row)| (role, format!(" {} {row}", if index == 0 { glyph } else { ' ' })))
    });
    for (role, text) in rows.take(MOST_WARNING_ROWS) {
        put(buf, take_top(body, 1), &Line::from(scene.span(role, text)));
    }
}

fn state<'a>(scene: &Scene) -> Span<'a> {
    let target = scene.target;
    let fault = target.focused_thread().and_then(|thread| thread.fault.as_ref());
    let ending = target.inferior(target.focus.inferior).and_then(|inferior| inferior.ending.as_ref());
    let is_running =
        target.focused_thread().filter(|_| target.non_stop).map_or(target.is_running(), |thread| thread.running);
    let (role, text) = match (&target.life, fault, ending, target.stop.as_ref().map(|stop| &stop.reason)) {
        (Life::Ended(_), ..) if ending.is_none() || !scene.lookup.session.is_stress() => {
            (Role::Error, "✖ debugger ended".into())
        }
        (Life::Starting, ..) if !target.has_process() => (Role::Dim, "○ starting".into()),
        _ if is_running => match scene.now.saturating_sub(target.resumed_at).as_secs() {
            0 => (Role::WaveRunning, "● running".into()),
            seconds => (Role::WaveRunning, format!("● running {seconds} s")),
        },
        _ if scene.is_launching() => (Role::Dim, "○ starting".into()),
        (_, Some(fault), ..) => (Role::WaveFaulted, format!("✖ {}", fault.signal.name)),
        (_, _, Some(ending), _) => {
            (if *ending == Ending::Exited(0) { Role::Success } else { Role::Warning }, format!("○ {ending}"))
        }
        _ if target.sampling().is_some() => (Role::Warning, "■ sampled".into()),
        (.., Some(Reason::Signal(signal))) if signal.is_fault() => (Role::WaveFaulted, format!("✖ {}", signal.name)),
        (.., Some(reason)) => (Role::WaveStopped, format!("■ {}", stop_word(reason))),
        _ if target.has_process() => (Role::WaveStopped, "■ stopped".into()),
        _ => (Role::Dim, "○ not started".into()),
    };
    scene.span(role, text)
}

fn stop_word(reason: &Reason) -> String {
    match reason {
        Reason::Breakpoint(id) => format!("breakpoint {id}"),
        Reason::Watchpoint { .. } => "watchpoint".into(),
        Reason::HipError { name, .. } if !name.is_empty() => name.clone(),
        Reason::Signal(signal) if signal.is_interrupt() => "interrupted".into(),
        Reason::Signal(signal) => signal.name.clone(),
        Reason::WaveEnded(_) => "wave ended".into(),
        Reason::Attached => "attached".into(),
        _ => "stopped".into(),
    }
}

/// What the user is waiting for, once it is slow.
fn activity(scene: &Scene, engine: &Engine) -> Option<String> {
    let driver = engine.driver().ok().filter(|_| !scene.target.is_running() || scene.target.in_manoeuvre())?;
    let command = scene
        .target
        .unanswered()
        .map(|(command, since)| (if command == "-thread-info" { "listing waves" } else { "waiting for GDB" }, since));
    let (label, since) = driver.activity().or(command)?;
    let elapsed = scene.now.saturating_sub(since);
    (elapsed > SLOW).then(|| format!("{label} {} s, {} cancels", elapsed.as_secs(), scene.key("interrupt")))
}

/// Each mode with its importance: the least go first when the row is short.
fn modes(scene: &Scene) -> Vec<(u8, String)> {
    let target = scene.target;
    let wave = target.focused_thread().filter(|thread| thread.is_wave());
    let mut modes = Vec::new();
    modes.extend(
        wave.and_then(|wave| wave.frame.as_ref()?.gpu_architecture.clone()).map(|architecture| (2, architecture)),
    );
    if let Some(mode) =
        wave.filter(|wave| wave.fault.is_some()).and_then(|wave| diagnosis::xnack(scene.lookup, wave).ok())
    {
        modes.push((6, format!("xnack {}", mode.map_or("unknown", |on| if on { "on" } else { "off" }))));
    }
    if target.origin == Origin::Core {
        modes.push((5, "core file".into()));
        return modes;
    }
    if target.can().gpu
        && let Ok((precision, _)) = scene.lookup.latest(PreciseMemory { inferior: target.focus.inferior })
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

fn focus(target: &Target) -> String {
    let inferior = (target.inferiors.len() > 1).then(|| format!("inferior {}", target.focus.inferior));
    let thread = target.focused_thread();
    let lane = thread.and(target.focus.lane).map(|lane| format!("lane {lane}"));
    itertools::join([inferior, thread.map(|thread| thread.label()), lane].into_iter().flatten(), " · ") + " "
}

fn summary(scene: &Scene) -> String {
    let target = scene.target;
    match target.stop.as_ref().map(|stop| &stop.reason) {
        Some(Reason::Watchpoint { expression, old: Some(old), new: Some(new) }) => {
            format!("{expression} changed from {old} to {new}")
        }
        Some(Reason::Finished { value: Some(value) }) => format!("returned {value}"),
        Some(Reason::HipError { name, text }) => format!("a HIP call failed with {name}: {text}"),
        Some(Reason::Signal(signal)) if !signal.is_interrupt() => format!("{}: {}", signal.name, signal.meaning),
        _ if target.life == Life::Starting => format!("starting {}", target.command),
        _ => {
            let about = &scene.lookup.session.about;
            let support = match (target.can().gpu, target.can().lanes) {
                _ if target.probed.version.is_empty() => None,
                (false, _) => Some("no GPU support"),
                (true, false) => Some("waves, but no lane variables"),
                (true, true) => None,
            };
            let origin = (!scene.lookup.is_live()).then(|| about.remark.as_deref().unwrap_or(&about.system));
            itertools::join(
                [origin, Some(&*target.probed.version), support].into_iter().flatten().filter(|part| !part.is_empty()),
                " · ",
            )
        }
    }
}
