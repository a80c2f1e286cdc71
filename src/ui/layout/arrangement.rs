//! Where everything was in the last frame, for the mouse and for the keys that move dividers.

use ratatui::layout::{Margin, Position, Rect};

use super::Divider;
use crate::ui::PaneId;
use crate::ui::panes::Slot;

#[derive(Clone, Default)]
pub struct Arrangement {
    pub areas: Vec<Area>,
    /// A small screen has only upper and lower tabs.
    pub is_compact: bool,
    pub tabs: Vec<(Rect, PaneId)>,
    pub without_tab: Vec<PaneId>,
    pub lanes: Rect,
    pub seek_bar: Rect,
    /// The divider being dragged, and where the mouse last was.
    pub dragging: Option<(Divider, Position)>,
}

#[derive(Clone, PartialEq)]
pub struct Area {
    /// With its border.
    pub rect: Rect,
    pub pane: PaneId,
    pub tabs: Vec<PaneId>,
    /// It has no bottom border.
    pub is_open_below: bool,
}

impl Area {
    pub(super) fn of(pane: PaneId, rect: Rect) -> Self {
        Self { rect, pane, tabs: vec![pane], is_open_below: false }
    }

    pub fn inside(&self) -> Rect {
        Rect { height: self.rect.height + u16::from(self.is_open_below), ..self.rect }.inner(Margin::new(1, 1))
    }
}

impl Arrangement {
    pub fn area_at(&self, at: Position) -> Option<&Area> {
        self.areas.iter().find(|area| area.rect.contains(at))
    }

    pub fn shows(&self, pane: PaneId) -> bool {
        self.areas.iter().any(|area| area.pane == pane)
    }

    /// The divider that makes this pane wider or taller, and the direction in which it must move.
    pub fn divider_to_grow(&self, pane: PaneId, in_width: bool) -> (Divider, i16) {
        match (pane.slot(), in_width) {
            (Slot::Tree | Slot::Stack, true) => (Divider::Side, 1),
            (Slot::Source, true) => (Divider::Code, 1),
            (Slot::Isa, true) => (Divider::Code, -1),
            (_, true) => (Divider::Side, -1),
            (Slot::Source | Slot::Isa, false) => (Divider::Inspector, 1),
            (Slot::Tree | Slot::Stack, false) if self.is_compact => (Divider::Inspector, 1),
            (Slot::Tree, false) => (Divider::Stack, 1),
            (Slot::Stack, false) => (Divider::Stack, -1),
            (Slot::Output, false) if !self.is_compact => (Divider::Output, -1),
            (_, false) => (Divider::Inspector, -1),
        }
    }

    /// The divider whose border is under the mouse.
    pub fn divider_at(&self, at: Position) -> Option<Divider> {
        let area = self.area_at(at).filter(|_| self.areas.len() > 1)?;
        let neighbour = |right, down| {
            let beside = Position::new(at.x.checked_add_signed(right)?, at.y.checked_add_signed(down)?);
            self.area_at(beside).filter(|other| other.pane != area.pane)
        };
        let (before, after, is_vertical) = (neighbour(1, 0).map(|right| (area, right, true)))
            .or_else(|| neighbour(-1, 0).map(|left| (left, area, true)))
            .or_else(|| neighbour(0, 1).map(|below| (area, below, false)))
            .or_else(|| neighbour(0, -1).map(|above| (above, area, false)))?;
        match (before.pane.slot(), after.pane.slot(), is_vertical) {
            (_, Slot::Isa, true) => Some(Divider::Code),
            (_, _, true) => Some(Divider::Side),
            (_, Slot::Isa, false) => None,
            (Slot::Tree, Slot::Stack, false) => Some(Divider::Stack),
            (Slot::Inspector, Slot::Output, false) => Some(Divider::Output),
            (_, _, false) => Some(Divider::Inspector),
        }
    }
}
