//! An area's border, with its panes' tabs on it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

use super::layout::Area;
use super::panes::{Panes, Slot};
use super::widgets::{put, put_right, take_bottom, take_left, take_top};
use super::{DrawContext, PaneId};
use crate::theme::Role;

/// Gives the place of each tab.
pub fn draw(cx: &DrawContext, panes: &Panes, area: &Area, buf: &mut Buffer) -> Vec<(Rect, PaneId)> {
    let border = cx.style(if area.pane == cx.focused { Role::BorderFocused } else { Role::Border });
    Block::bordered().border_type(BorderType::Rounded).border_style(border).render(area.rect, buf);

    let mut row = take_top(&mut area.rect.inner(Margin::new(1, 0)), 1);
    let room = usize::from(row.width);
    let labels = |is_tight| area.tabs.iter().map(|&pane| label(cx, panes, area, pane, is_tight)).collect::<Vec<_>>();
    // On a narrow screen the tabs lose their padding and details before any is hidden.
    let roomy = labels(false);
    let labels = if width(&roomy) <= room + 1 { roomy } else { labels(true) };
    let front = area.tabs.iter().position(|&pane| pane == area.pane).unwrap_or(0);
    let first = (0..front).find(|&first| width(&labels[first..=front]) < room).unwrap_or(front);

    let mut places = Vec::new();
    for (index, mut label) in labels.into_iter().enumerate().skip(first) {
        let separator = match index {
            0 => "",
            _ if index == first => "‹",
            _ => "│",
        };
        label.spans.insert(0, Span::styled(separator, border));
        let used = put(buf, row, &label);
        places.push((take_left(&mut row, used), area.tabs[index]));
    }
    places
}

pub fn draw_rows_below(cx: &DrawContext, count: usize, bordered: Rect, buf: &mut Buffer) {
    if count > 0 && bordered.height > 1 {
        let row = take_bottom(&mut bordered.inner(Margin::new(2, 0)), 1);
        put_right(buf, row, &Span::styled(format!(" ↓ {count} more "), cx.style(Role::Dim).not_bold()).into());
    }
}

fn label(cx: &DrawContext, panes: &Panes, area: &Area, pane: PaneId, is_tight: bool) -> Line<'static> {
    if pane != area.pane {
        let padding = if is_tight { "" } else { " " };
        let lead = digit_of(cx, pane).map_or(cx.span(Role::Tab, padding), |digit| cx.span(Role::Key, digit));
        let end = if panes.get(pane).has_news(cx) { cx.span(Role::Key, "•") } else { cx.span(Role::Tab, padding) };
        return Line::from(vec![lead, cx.span(Role::Tab, pane.title()), end]);
    }
    let has_details = !is_tight || pane.slot() != Slot::Inspector;
    let title = panes.get(pane).title(cx).filter(|_| has_details).unwrap_or_else(|| pane.title().into());
    Span::styled(format!(" {title} "), front_style(cx, area)).into()
}

/// The digit that goes to a pane, if one does.
fn digit_of(cx: &DrawContext, pane: PaneId) -> Option<&'static str> {
    const RAISED: [&str; 10] = ["⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"];
    let key = cx.keymap.key_for(&format!("pane {}", pane.title().to_lowercase()))?;
    RAISED.get(key.parse::<usize>().ok()?).copied()
}

fn front_style(cx: &DrawContext, area: &Area) -> Style {
    let style = cx.style(if area.pane == cx.focused { Role::TitleFocused } else { Role::Title });
    // Without colour, the front tab must still stand out.
    if area.tabs.len() > 1 { style.bold() } else { style }
}

/// Each with a separator.
fn width(labels: &[Line]) -> usize {
    labels.iter().map(|label| label.width() + 1).sum()
}
