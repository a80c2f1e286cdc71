//! An area's border, with its panes' tabs on it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Borders, Widget};

use super::layout::Area;
use super::panes::Panes;
use super::widgets::{put, put_next, put_right, take_bottom, take_top};
use super::{DrawContext, PaneId};
use crate::theme::Role;

/// What the tabs give up, in this order, before any is hidden.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    Roomy,
    NoSeparators,
    ShortNames,
    NoDetails,
}

/// Gives the place of each tab.
pub fn draw(cx: &DrawContext, panes: &Panes, area: &Area, buf: &mut Buffer) -> Vec<(Rect, PaneId)> {
    let border = cx.style(if area.pane == cx.focused { Role::BorderFocused } else { Role::Border });
    let sides = if area.is_open_below { Borders::ALL - Borders::BOTTOM } else { Borders::ALL };
    Block::new().borders(sides).border_type(BorderType::Rounded).border_style(border).render(area.rect, buf);

    let mut row = take_top(&mut area.rect.inner(Margin::new(1, 0)), 1);
    let room = usize::from(row.width);
    let labels = |fit| {
        let labels = area.tabs.iter().enumerate().map(|(index, &pane)| {
            let mut label = label(cx, panes, area, pane, fit);
            if fit == Fit::Roomy && index > 0 {
                label.spans.insert(0, cx.span(Role::Border, "│"));
            }
            label
        });
        labels.collect::<Vec<_>>()
    };
    let front = area.tabs.iter().position(|&pane| pane == area.pane).unwrap_or(0);
    let fits = [Fit::Roomy, Fit::NoSeparators, Fit::ShortNames].into_iter().map(labels).find(|it| width(it) <= room);
    let labels = fits.unwrap_or_else(|| labels(if area.tabs.len() > 2 { Fit::NoDetails } else { Fit::NoSeparators }));
    let first = (0..front).find(|&first| width(&labels[first..=front]) + 1 < room).unwrap_or(front);

    if first > 0 {
        put_next(buf, &mut row, &cx.span(Role::Tab, "‹").into());
    }
    let mut places = Vec::new();
    for (index, label) in labels.iter().enumerate().skip(first) {
        if index > front && label.width() + usize::from(index + 1 < labels.len()) > row.width.into() {
            put(buf, row, &cx.span(Role::Tab, "›").into());
            break;
        }
        places.push((put_next(buf, &mut row, label), area.tabs[index]));
    }
    if let Some(digit) = digit_of(cx, area.pane).filter(|_| !numbers_front(area) && area.pane != cx.focused)
        && row.width > 3
    {
        put_right(buf, row, &Line::from(vec![cx.span(Role::Key, digit), Span::styled("─", border)]));
    }
    places
}

pub fn draw_note(note: Option<Line>, area: &Area, buf: &mut Buffer) {
    if let Some(note) = note.filter(|_| !area.is_open_below && area.rect.height > 1) {
        put_right(buf, take_bottom(&mut area.rect.inner(Margin::new(2, 0)), 1), &note);
    }
}

pub fn draw_rows_below(cx: &DrawContext, count: usize, bordered: Rect, buf: &mut Buffer) {
    if count > 0 && bordered.height > 1 {
        let row = take_bottom(&mut bordered.inner(Margin::new(2, 0)), 1);
        put_right(buf, row, &Span::styled(format!(" ↓ {count} more "), cx.style(Role::Dim).not_bold()).into());
    }
}

fn label(cx: &DrawContext, panes: &Panes, area: &Area, id: PaneId, fit: Fit) -> Line<'static> {
    let pane = panes.get(id);
    let name = pane.name(cx).unwrap_or(if fit >= Fit::ShortNames { id.short_title() } else { id.title() });
    let digit = digit_of(cx, id).unwrap_or_default();
    if id != area.pane {
        let end = if pane.has_news(cx) { cx.span(Role::Key, "•") } else { cx.span(Role::Tab, " ") };
        return Line::from(vec![cx.span(Role::Key, format!(" {digit}")), cx.span(Role::Tab, name), end]);
    }
    let title = pane.title(cx).filter(|_| fit < Fit::NoDetails).unwrap_or_else(|| name.into());
    let mut style = cx.style(if id == cx.focused { Role::TitleFocused } else { Role::Title });
    if numbers_front(area) {
        style = style.patch(cx.style(Role::Selection));
    }
    if area.tabs.len() > 1 {
        style = style.bold();
    }
    Span::styled(format!(" {}{title} ", if numbers_front(area) { digit } else { "" }), style).into()
}

/// In a long row of tabs the front one keeps its digit, so that the digits read in order and no tab moves.
fn numbers_front(area: &Area) -> bool {
    area.tabs.len() > 2
}

/// The digit that goes to a pane, if one does.
fn digit_of(cx: &DrawContext, pane: PaneId) -> Option<&'static str> {
    const RAISED: [&str; 10] = ["⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"];
    let key = cx.keymap.key_for(&format!("pane {}", pane.title().to_lowercase()))?;
    RAISED.get(key.parse::<usize>().ok()?).copied()
}

fn width(labels: &[Line]) -> usize {
    labels.iter().map(Line::width).sum()
}
