//! The bottom row: the keys that apply now.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::panes::Slot;
use super::widgets::put;
use super::{App, DrawContext, PaneId, actions};
use crate::protocol::StopReason;
use crate::session::{DebuggerStatus, ProcessOrigin};
use crate::theme::Role;

/// Keys with spaces between them, or action lines with commas between them; and the word for what they do.
pub type Hint = (&'static str, &'static str);

const CONSOLE: &[Hint] = &[("enter", "run"), ("tab", "complete"), ("up down", "history")];
const PROGRAM: &[Hint] = &[("enter", "send"), ("ctrl-d", "end of input")];
const WHILE_TYPING: &[Hint] = &[("ctrl-c", "interrupt"), ("esc", "back to single keys")];

pub fn draw(cx: &DrawContext, app: &App, row: Rect, buf: &mut Buffer) {
    let fixed = |hints: &[Hint]| {
        let keys = |names: &str| names.split(' ').map(|name| cx.keymap.shown(name)).join(" ");
        hints.iter().map(|&(names, word)| (keys(names), word)).collect()
    };
    let bound = |hints: Vec<Hint>| {
        let keys = |lines: &str| -> Option<Vec<_>> {
            lines.split(',').map(|line| cx.keymap.key_in(cx.focused, line)).collect()
        };
        hints.into_iter().unique().filter_map(|(lines, word)| Some((keys(lines)?.join(" "), word))).collect()
    };
    let (mut hints, last): (Vec<_>, Vec<_>) = match (&app.overlay, cx.focused) {
        (Some(overlay), _) => (fixed(overlay.hints()), Vec::new()),
        (None, PaneId::Console) => (fixed(CONSOLE), fixed(WHILE_TYPING)),
        (None, PaneId::Program) if cx.lookup.is_live() && cx.target.is_running() => {
            (fixed(PROGRAM), fixed(WHILE_TYPING))
        }
        (None, _) => (bound(most_useful_first(cx, app)), bound(ways_to_the_rest(cx))),
    };
    let width = |(keys, word): &(String, &str)| keys.chars().count() + word.len() + 3;
    while hints.len() > 1 && hints.iter().chain(&last).map(width).sum::<usize>() > usize::from(row.width) + 1 {
        hints.pop();
    }
    let spans = hints.iter().chain(&last).enumerate().flat_map(|(index, (keys, word))| {
        let gap = if index == 0 { " " } else { "  " };
        [cx.span(Role::Key, format!("{gap}{keys}")), cx.span(Role::Hint, format!(" {word}"))]
    });
    put(buf, row, &Line::from_iter(spans));
}

fn most_useful_first(cx: &DrawContext, app: &App) -> Vec<Hint> {
    let mut hints = Vec::new();
    if cx.lookup.session.stress.is_some() && cx.focused != PaneId::Timeline {
        hints.push(("timeline", "timeline"));
    }
    if app.layout.is_zoomed && cx.focused.slot() != Slot::Whole {
        hints.push(("zoom", "unzoom"));
    }
    let (moving, own) = (for_moving(cx, app), for_the_pane(cx));
    let is_pane_first = !is_in_code(cx) && is_stopped(cx) && can_change(cx);
    hints.extend(if is_pane_first { [own, moving] } else { [moving, own] }.concat());
    let session = cx.lookup.session;
    let is_running = |debugger| session.target(debugger).is_running();
    if cx.lookup.is_live() && session.is_job() && session.chosen_debuggers().into_iter().any(is_running) {
        hints.push(("interrupt", "interrupt"));
    }
    if is_stopped(cx) {
        hints.extend(for_a_stop(cx, app));
    }
    hints.push(("quit", "quit"));
    hints
}

/// These lead to everything else, so the others make way for them.
fn ways_to_the_rest(cx: &DrawContext) -> Vec<Hint> {
    let panes = is_stopped(cx).then_some(("next-pane", "pane"));
    panes.into_iter().chain([("palette", "commands"), ("help", "help")]).collect()
}

/// What moves the program, or the recording.
fn for_moving(cx: &DrawContext, app: &App) -> Vec<Hint> {
    let (engine, target, thread) = (&app.engine, cx.target, cx.target.focused_thread());
    if !engine.is_live() {
        let present = engine.background().map(|_| ("seek end", "present"));
        let play = ("play", if engine.is_playing { "pause" } else { "play" });
        let play = (cx.focused.slot() != Slot::Whole).then_some(play);
        return present.into_iter().chain([("seek previous,seek next", "stop")]).chain(play).collect();
    }
    let is_crowded = thread.is_some_and(|thread| thread.is_wave())
        && target.stop.as_ref().is_some_and(|stop| matches!(stop.reason, StopReason::Breakpoint(_)))
        && target.threads.wave_groups().waves > 1;
    match thread {
        _ if cx.focused.slot() == Slot::Whole || target.status == DebuggerStatus::Starting => vec![],
        _ if target.origin == ProcessOrigin::Core => vec![],
        _ if target.has_ended() && cx.lookup.session.is_job() => {
            vec![("previous-rank,next-rank", "rank"), ("run", "run")]
        }
        _ if target.has_ended() => vec![("run", "run")],
        _ if !target.has_process() => {
            let output = target.inferior(target.focus.inferior).filter(|inferior| !inferior.output.is_empty());
            let output = output.filter(|_| !app.arrangement.shows(PaneId::Program));
            let rest = [("break", "breakpoint"), ("search …", "search"), ("open", "open"), ("console", "console")];
            [("run", "run")].into_iter().chain(output.map(|_| ("pane program", "its output"))).chain(rest).collect()
        }
        _ if cx.is_launching() || thread.is_none_or(|thread| thread.running) && target.is_running() => {
            vec![("interrupt", "interrupt"), ("diagnose", "hang?"), ("pane program", "program")]
        }
        _ if target.finding().is_some() => vec![("continue", "continue"), ("run", "run")],
        Some(thread) if thread.fault.is_some() => vec![("run", "run")],
        _ if is_crowded => {
            vec![("continue", "continue"), ("continue-past", "past all"), ("next", "next"), ("step", "step")]
        }
        _ => vec![("continue", "continue"), ("next", "next"), ("step", "step")],
    }
}

fn for_the_pane(cx: &DrawContext) -> Vec<Hint> {
    let own = actions::groups().filter(|group| group.pane == Some(cx.focused)).flat_map(|group| group.actions);
    let own = own.filter(|action| !action.hint.is_empty() && (!action.is_change || can_change(cx)));
    let filling = match cx.focused {
        PaneId::Fault if !cx.target.has_fault() => return Vec::new(),
        PaneId::Values if cx.lookup.is_live() => Some(("watch", "watch")),
        PaneId::Memory => Some(("memory", "show")),
        PaneId::Grid => Some(("find", "find")),
        _ => None,
    };
    filling.into_iter().chain(own.map(|action| (action.name, action.hint))).collect()
}

fn for_a_stop(cx: &DrawContext, app: &App) -> Vec<Hint> {
    let is_on_wave = cx.target.focused_thread().is_some_and(|thread| thread.is_wave());
    let has_others = is_on_wave && cx.target.threads.wave_groups().waves > 1;
    let (is_code, can_change) = (is_in_code(cx), can_change(cx));
    let hints = [
        (cx.lookup.session.is_job(), ("previous-rank,next-rank", "rank")),
        (has_others, ("previous-wave,next-wave", "wave")),
        (is_on_wave, ("previous-lane,next-lane", "lane")),
        (can_change && is_code, ("break", "breakpoint")),
        (has_others, ("find", "find")),
        (cx.lookup.is_live(), ("console", "console")),
        (can_change && is_code && has_others, ("all-to-cursor", "all here")),
        (is_code, ("search …", "search")),
        (!app.layout.is_zoomed, ("zoom", "zoom")),
        (true, ("goto", "go to")),
        (can_change, ("run", "run")),
    ];
    hints.into_iter().filter_map(|(applies, hint)| applies.then_some(hint)).collect()
}

fn is_in_code(cx: &DrawContext) -> bool {
    matches!(cx.focused, PaneId::Source | PaneId::Isa)
}

fn is_stopped(cx: &DrawContext) -> bool {
    cx.focused.slot() != Slot::Whole && cx.target.focused_thread().is_some_and(|thread| !thread.running)
}

fn can_change(cx: &DrawContext) -> bool {
    cx.lookup.is_live() && !cx.target.has_ended() && cx.target.origin != ProcessOrigin::Core
}
