//! The bottom row: the keys that apply now.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::overlays::Overlay;
use super::panes::Slot;
use super::widgets::put;
use super::{Engine, PaneId, Scene, actions};
use crate::protocol::Reason;
use crate::session::{Life, Origin};
use crate::theme::Role;

pub fn draw(scene: &Scene, engine: &Engine, overlay: Option<&Overlay>, row: Rect, buf: &mut Buffer) {
    let literal = |hints: &[(&str, &'static str)]| hints.iter().map(|&(key, word)| (key.to_owned(), word)).collect();
    let mut hints: Vec<(String, &str)> = match (overlay, scene.focused) {
        (Some(overlay), _) => literal(overlay.hints()),
        (None, PaneId::Console) => literal(&[
            ("enter", "run"),
            ("tab", "complete"),
            ("↑ ↓", "history"),
            ("ctrl-c", "interrupt"),
            ("esc", "back to single keys"),
        ]),
        (None, PaneId::Program) if scene.lookup.is_live() && scene.target.is_running() => literal(&[
            ("enter", "send"),
            ("ctrl-d", "end of input"),
            ("ctrl-c", "interrupt"),
            ("esc", "back to single keys"),
        ]),
        (None, _) => bound_hints(scene, engine),
    };
    // The last two lead to everything else, so others make way for them.
    let width =
        |hints: &[(String, &str)]| hints.iter().map(|(key, word)| key.chars().count() + word.len() + 3).sum::<usize>();
    while width(&hints) > usize::from(row.width) + 1 && hints.len() > 3 {
        hints.remove(hints.len() - 3);
    }
    let spans = hints.iter().flat_map(|(key, word)| {
        [scene.span(Role::Key, format!(" {key}")), scene.span(Role::Hint, format!(" {word} "))]
    });
    let mut line = Line::from_iter(spans);
    if let Some(last) = line.spans.last_mut() {
        last.content = last.content.trim_end().to_owned().into();
    }
    put(buf, row, &line);
}

fn bound_hints(scene: &Scene, engine: &Engine) -> Vec<(String, &'static str)> {
    let target = scene.target;
    let thread = target.focused_thread();
    let is_on_wave = thread.is_some_and(|thread| thread.is_wave());
    let has_faulted = thread.is_some_and(|thread| thread.fault.is_some());
    let mut hints: Vec<(&str, &str)> = match engine.is_live() {
        false if scene.focused.slot() == Slot::Whole => vec![("seek previous,seek next", "stop")],
        false => vec![("seek previous,seek next", "stop"), ("play", if engine.is_playing { "pause" } else { "play" })],
        _ if scene.focused.slot() == Slot::Whole => vec![],
        _ if target.life == Life::Starting => vec![("quit", "quit")],
        _ if target.origin == Origin::Core => vec![],
        _ if target.has_ended() || !target.has_process() => {
            vec![("run", "run"), ("break", "breakpoint"), ("open", "open"), ("console", "console"), ("quit", "quit")]
        }
        _ if thread.is_none_or(|thread| thread.running) && target.is_running() => {
            vec![("interrupt", "interrupt"), ("diagnose", "hang?"), ("pane program", "program"), ("quit", "quit")]
        }
        _ if has_faulted => vec![("run", "run")],
        _ => vec![("continue", "continue"), ("next", "next"), ("step", "step")],
    };
    if !engine.is_live() && engine.background().is_some() {
        hints.insert(0, ("seek end", "present"));
    }
    let is_stopped = thread.is_some_and(|thread| !thread.running) && scene.focused.slot() != Slot::Whole;
    let is_crowded = target.stop.as_ref().is_some_and(|stop| matches!(stop.reason, Reason::Breakpoint(_)))
        && target.threads.census().waves > 1;
    if is_stopped && is_crowded && is_on_wave && engine.is_live() {
        hints.insert(1.min(hints.len()), ("continue-past", "past all"));
    }
    let own = actions::groups().filter(|group| group.pane == Some(scene.focused)).flat_map(|group| group.actions);
    let own = own.filter(|action| !action.hint.is_empty()).map(|action| (action.name, action.hint));
    let is_code = matches!(scene.focused, PaneId::Source | PaneId::Isa);
    hints.splice(if is_code || !engine.is_live() { hints.len()..hints.len() } else { 0..0 }, own);
    if scene.lookup.session.stress.is_some() && scene.focused != PaneId::Timeline {
        hints.insert(0, ("timeline", "timeline"));
    }
    if is_stopped {
        hints.extend(
            is_on_wave
                .then_some([("previous-wave,next-wave", "wave"), ("previous-lane,next-lane", "lane")])
                .into_iter()
                .flatten(),
        );
        hints.extend(
            engine.is_live().then_some([("break", "breakpoint"), ("console", "console")]).into_iter().flatten(),
        );
        hints.extend([("next-pane", "pane"), ("goto", "go to"), ("zoom", "zoom")]);
        hints.extend((engine.is_live() && !has_faulted && target.origin != Origin::Core).then_some(("run", "run")));
    }
    hints.extend([("quit", "quit"), ("palette", "commands"), ("help", "help")]);
    let keys =
        |lines: &str| lines.split(',').map(|line| scene.keymap.key_in(scene.focused, line)).collect::<Option<Vec<_>>>();
    itertools::Itertools::unique(hints.into_iter())
        .filter_map(|(lines, word)| Some((keys(lines)?.join(" "), word)))
        .collect()
}
