//! The ISA pane's footer: what the instruction under the cursor does, and what its registers hold now.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::inspect::operands::operand_values;
use crate::inspect::registers::RegisterSet;
use crate::isa;
use crate::protocol::{Instruction, Unavailable};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{put, put_lines, take_bottom, take_top, wrap};

/// A pane with fewer rows has none to spare.
const MIN_ROWS: u16 = 8;

/// Takes the footer's rows off the pane. Their number does not depend on the instruction, so the listing stays put.
pub fn reserve(cx: &DrawContext, area: &mut Rect) -> Rect {
    let is_on_wave =
        cx.target.focused_thread().is_some_and(|thread| thread.is_wave()) || cx.target.focus.lane.is_some();
    let height = match area.height {
        _ if !is_on_wave || area.height < MIN_ROWS => 0,
        14.. if area.width < 72 => 5,
        _ => 3,
    };
    take_bottom(area, height)
}

pub fn draw(cx: &DrawContext, instruction: &Instruction, mut area: Rect, buf: &mut Buffer) {
    let Some(thread) = cx.target.focused_thread().filter(|_| !area.is_empty()) else { return };
    let lane = cx.target.focus.lane.unwrap_or(0);
    let is_at_pc = thread.frame.as_ref().is_some_and(|frame| frame.address == instruction.address);
    let title = format!("─ lane {lane}{} ", if is_at_pc { "" } else { ", as registers are now" });
    let rule = "─".repeat(usize::from(area.width).saturating_sub(title.chars().count()));
    let title = Line::from(vec![cx.span(Role::Dim, title), cx.span(Role::Border, rule)]);
    put(buf, take_top(&mut area, 1), &title);

    let half = area.height / 2;
    let description = take_top(&mut area, half);
    let text = isa::describe(&instruction.text).unwrap_or_default();
    let mut lines = wrap(&text, description.width.saturating_sub(1));
    // The last row takes the rest, and ends in an ellipsis.
    let rest = lines.split_off(lines.len().min(usize::from(half).saturating_sub(1))).join(" ");
    put_lines(buf, description, lines.iter().chain([&rest]).map(|line| cx.span(Role::Text, format!(" {line}")).into()));

    let values = RegisterSet::of(cx.lookup, thread.id)
        .map_or_else(|unavailable| vec![Err(unavailable)], |set| operand_values(&set, &instruction.text, lane));
    let mut lines = vec![Line::default()];
    for value in values.into_iter().dedup() {
        let spans = match value {
            Ok(value) => {
                let name =
                    if value.registers.bank.is_vector() { Role::IsaVectorRegister } else { Role::IsaScalarRegister };
                let role = if value.stale { Role::Stale } else { Role::Text };
                vec![cx.span(name, format!(" {}", value.registers)), cx.span(role, format!(" is {} ", value.text))]
            }
            Err(Unavailable::Pending | Unavailable::Running) => continue,
            Err(unavailable) => vec![cx.span(Role::Dim, format!(" {unavailable} "))],
        };
        let (has_row, width) = (lines.len() < area.height.into(), spans.iter().map(|span| span.width()).sum::<usize>());
        match lines.last_mut() {
            Some(line) if !has_row || line.width() == 0 || line.width() + width <= area.width.into() => {
                line.extend(spans)
            }
            _ => lines.push(Line::from(spans)),
        }
    }
    put_lines(buf, area, lines);
}
