//! The latest message, and a demo's caption.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::DrawContext;
use super::widgets::{put, put_lines, put_right, wrap};
use crate::journal::MessageKind;
use crate::theme::Role;

/// The room beside a caption for the key that was pressed.
const KEY_COLUMNS: u16 = 12;

/// The message lies on the lowest border, and grows upwards if it is long.
pub fn draw_status(cx: &DrawContext, status: Option<&(MessageKind, String)>, border: Rect, buf: &mut Buffer) {
    let Some((message_kind, text)) = status.filter(|_| !border.is_empty()) else { return };
    let (role, glyph) = if *message_kind == MessageKind::Error { (Role::Error, "⚠ ") } else { (Role::Accent, "") };
    let area = border.inner(Margin::new(1, 0));
    let mut lines = wrap(&format!("{glyph}{text}"), area.width.saturating_sub(2));
    lines.truncate(3.min(usize::from(border.y) + 1));
    let height = lines.len() as u16;
    for (row, line) in (Rect { y: border.y + 1 - height, height, ..area }).rows().zip(lines) {
        let padded = if height > 1 {
            format!(" {line:0$}", usize::from(area.width.saturating_sub(1)))
        } else {
            format!(" {line} ")
        };
        put(buf, row, &Line::from(Span::styled(padded, cx.style(Role::Background).patch(cx.style(role)))));
    }
}

pub fn caption_height(caption: Option<&str>, width: u16) -> u16 {
    caption.map_or(0, |caption| wrap(caption, width.saturating_sub(KEY_COLUMNS + 1)).len().clamp(1, 3) as u16)
}

pub fn draw_caption(cx: &DrawContext, caption: Option<&str>, pressed: Option<&str>, area: Rect, buf: &mut Buffer) {
    buf.set_style(area, cx.style(Role::Caption));
    let lines = wrap(caption.unwrap_or_default(), area.width.saturating_sub(KEY_COLUMNS + 1));
    put_lines(buf, area, lines.iter().map(|line| Line::from(format!(" {line}"))));
    if let Some(key) = pressed {
        // With no caption to be beside, the key lies on the border above.
        let row =
            Rect { y: area.y.saturating_sub(u16::from(area.height == 0)), height: 1, ..area }.intersection(buf.area);
        put_right(buf, row, &Line::from(cx.span(Role::Match, format!(" {key} "))));
    }
}
