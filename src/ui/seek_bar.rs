//! The bar of a recording: where its stops are, and where the viewer is.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::DrawContext;
use super::widgets::{put_next, put_right, take_bottom};
use crate::engine::Engine;
use crate::theme::Role;

/// Takes a row from `area` if a recording is shown. Gives the place of the bar, for the mouse.
pub fn draw(cx: &DrawContext, engine: &Engine, area: &mut Rect, buf: &mut Buffer) -> Rect {
    let Some(player) = engine.player() else { return Rect::ZERO };
    let mut row = take_bottom(area, 1);
    let mode = if engine.is_playing { format!("playing {}×", engine.speed) } else { "paused".into() };
    let count = player.stops().len().to_string();
    let left = format!(" {mode:<12} stop {:>width$} of {count} ", cx.lookup.session.stops, width = count.len());
    put_next(buf, &mut row, &Line::from(cx.span(Role::Accent, left)));
    let total = clock(player.duration());
    let times =
        Line::from(cx.span(Role::Dim, format!(" {:>width$} / {total} ", clock(player.clock()), width = total.len())));
    let bar = put_right(buf, row, &times);
    if bar.is_empty() {
        return Rect::ZERO;
    }

    let column = |at: Duration| {
        let fraction = if player.duration().is_zero() { 1.0 } else { at.div_duration_f64(player.duration()).min(1.0) };
        bar.x + (fraction * f64::from(bar.width - 1)) as u16
    };
    let mut mark = |x, glyph, role| {
        buf[(x, bar.y)].set_char(glyph).set_style(cx.style(role));
    };
    let here = column(player.clock());
    (bar.x..=here).for_each(|x| mark(x, '━', Role::Accent));
    (here + 1..bar.right()).for_each(|x| mark(x, '─', Role::Border));
    for stop in player.stops() {
        mark(column(stop.at), '•', Role::WaveStopped);
    }
    for fault in player.stops().iter().filter(|stop| stop.is_fault) {
        mark(column(fault.at), '×', Role::WaveFaulted);
    }
    mark(here, '◆', Role::Key);
    bar
}

fn clock(time: Duration) -> String {
    format!("{}:{:02}.{}", time.as_secs() / 60, time.as_secs() % 60, time.subsec_millis() / 100)
}
