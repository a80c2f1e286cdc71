//! Which panes are in view, and where. A small screen turns them into tabs.

use std::collections::BTreeMap;

use ratatui::layout::{Constraint, Layout as Split, Margin, Position, Rect};

use super::PaneId;
use super::panes::Slot;
use super::widgets::{take_left, take_top};

/// Below either of these, the panes share two tabbed areas.
const WIDE_COLUMNS: u16 = 100;
const WIDE_ROWS: u16 = 26;
/// Below this, source and ISA side by side would both be too narrow to read.
const SPLIT_COLUMNS: u16 = 116;
/// What a source pane with no source keeps when the ISA pane takes its place.
const NOTICE_ROWS: u16 = 5;

pub struct Layout {
    pub focused: PaneId,
    pub is_zoomed: bool,
    pub code: CodePanes,
    /// Whether the user asked for source and ISA together, which a small screen then grants too.
    user_chose_both: bool,
    /// Most recently shown first. Each area shows the first of its tabs.
    recent: Vec<PaneId>,
    /// What the user added to each divider's usual place, in cells.
    shifts: BTreeMap<Divider, i16>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CodePanes {
    Both,
    Source,
    Isa,
}

/// The code pane that has nothing to show, and so makes way for the other.
#[derive(Clone, Copy, PartialEq)]
pub enum EmptyCodePane {
    Neither,
    Source,
    Isa,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Divider {
    /// Right of the tree, and below it.
    Side,
    Stack,
    /// Between source and ISA, and below them.
    Code,
    Inspector,
    /// Above the console.
    Output,
}

#[derive(Clone, Default)]
pub struct Arrangement {
    pub areas: Vec<Area>,
    pub tabs: Vec<(Rect, PaneId)>,
    pub lanes: Rect,
    pub seek_bar: Rect,
    /// The divider being dragged, and where the mouse last was.
    pub dragging: Option<(Divider, Position)>,
}

#[derive(Clone)]
pub struct Area {
    /// With its border.
    pub rect: Rect,
    pub pane: PaneId,
    pub tabs: Vec<PaneId>,
}

const DIVIDERS: [Divider; 5] = [Divider::Side, Divider::Stack, Divider::Code, Divider::Inspector, Divider::Output];

impl Default for Layout {
    fn default() -> Self {
        let first = [PaneId::Source, PaneId::Console];
        let others = PaneId::ALL.iter().copied().filter(|pane| !first.contains(pane) && *pane != PaneId::Fault);
        let recent = first.into_iter().chain(others).chain([PaneId::Fault]).collect();
        Self {
            focused: PaneId::Source,
            is_zoomed: false,
            code: CodePanes::Both,
            user_chose_both: false,
            recent,
            shifts: BTreeMap::new(),
        }
    }
}

impl CodePanes {
    pub fn next(self) -> Self {
        match self {
            Self::Both => Self::Source,
            Self::Source => Self::Isa,
            Self::Isa => Self::Both,
        }
    }
}

impl Divider {
    pub fn is_vertical(self) -> bool {
        matches!(self, Self::Side | Self::Code)
    }

    /// What it is remembered as.
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Layout {
    pub fn focus(&mut self, pane: PaneId) {
        self.reveal(pane);
        self.focused = pane;
        match (pane, self.code) {
            (PaneId::Source, CodePanes::Isa) => self.code = CodePanes::Source,
            (PaneId::Isa, CodePanes::Source) => self.code = CodePanes::Isa,
            _ => {}
        }
    }

    /// Brings a pane's tab to the front, and leaves the keyboard where it is.
    pub fn reveal(&mut self, pane: PaneId) {
        self.recent.retain(|other| *other != pane);
        self.recent.insert(0, pane);
    }

    pub fn dismiss(&mut self, pane: PaneId) {
        self.recent.retain(|other| *other != pane);
        self.recent.push(pane);
        if self.focused == pane {
            self.focused = self.code_pane();
        }
    }

    /// At a stop, the code comes out from behind the tree or the stack.
    pub fn show_code(&mut self) {
        self.reveal(self.code_pane());
    }

    /// The code pane that was used last.
    pub fn code_pane(&self) -> PaneId {
        match self.code {
            CodePanes::Source => PaneId::Source,
            CodePanes::Isa => PaneId::Isa,
            CodePanes::Both => self.front(&[PaneId::Source, PaneId::Isa]),
        }
    }

    pub fn choose_code(&mut self, code: CodePanes) {
        (self.code, self.user_chose_both, self.is_zoomed) = (code, code == CodePanes::Both, false);
        self.show_code();
        if matches!(self.focused, PaneId::Source | PaneId::Isa) {
            self.focused = self.code_pane();
        }
    }

    pub fn shift(&mut self, divider: Divider, cells: i16) {
        let shift = self.shifts.entry(divider).or_default();
        *shift = shift.saturating_add(cells).clamp(-200, 200);
    }

    pub fn restore(&mut self, remembered: &BTreeMap<String, i64>) {
        for divider in DIVIDERS {
            self.shift(divider, remembered.get(&divider.name()).map_or(0, |&shift| shift as i16));
        }
        self.code = [CodePanes::Both, CodePanes::Source, CodePanes::Isa]
            .get(remembered.get("view").map_or(0, |&view| view as usize))
            .copied()
            .unwrap_or(CodePanes::Both);
        self.focus(self.code_pane());
    }

    pub fn saved(&self) -> BTreeMap<String, i64> {
        let shifts = self.shifts.iter().map(|(divider, &shift)| (divider.name(), shift.into()));
        shifts.chain([("view".into(), self.code as i64)]).collect()
    }

    pub fn arrange(&mut self, body: Rect, idle: EmptyCodePane) -> Vec<Area> {
        let areas = if self.is_zoomed || self.focused.slot() == Slot::Whole {
            vec![Area { rect: body, pane: self.focused, tabs: vec![self.focused] }]
        } else if body.width >= WIDE_COLUMNS && body.height >= WIDE_ROWS {
            self.wide(body, idle)
        } else {
            self.compact(body, idle)
        };
        // The keyboard never stays with a pane that went out of view, except that typing is never cut short.
        if !areas.iter().any(|area| area.pane == self.focused) {
            self.focused = areas
                .iter()
                .find(|area| area.tabs.contains(&self.focused))
                .or(areas.first())
                .map_or(self.focused, |area| area.pane);
        }
        areas
    }

    fn wide(&self, body: Rect, idle: EmptyCodePane) -> Vec<Area> {
        let (upper, output) = self.divide(body, Divider::Output, body.height - (body.height / 5).clamp(6, 12));
        let (side, main) = self.divide(upper, Divider::Side, (body.width * 27 / 100).clamp(30, 46));
        let (tree, stack) =
            self.divide(side, Divider::Stack, side.height.saturating_sub((side.height * 3 / 10).clamp(5, 12)));
        let (code, inspector) = self.divide(main, Divider::Inspector, main.height * 58 / 100);
        let mut areas = vec![self.area(tree, &[Slot::Tree]), self.area(stack, &[Slot::Stack])];
        let is_split = match (self.code, idle) {
            (CodePanes::Both | CodePanes::Source, EmptyCodePane::Source) => true,
            (CodePanes::Both, EmptyCodePane::Neither) => self.user_chose_both || body.width >= SPLIT_COLUMNS,
            (CodePanes::Both, EmptyCodePane::Isa) => self.user_chose_both,
            _ => false,
        };
        if is_split {
            let (source, isa) = self.divide(
                code,
                Divider::Code,
                code.width * if idle == EmptyCodePane::Source { 40 } else { 53 } / 100,
            );
            areas.extend([self.area(source, &[Slot::Source]), self.area(isa, &[Slot::Isa])]);
        } else {
            areas.push(Area { rect: code, pane: self.code_pane(), tabs: vec![PaneId::Source, PaneId::Isa] });
        }
        areas.extend([self.area(inspector, &[Slot::Inspector]), self.area(output, &[Slot::Output])]);
        areas
    }

    fn compact(&self, body: Rect, idle: EmptyCodePane) -> Vec<Area> {
        let (upper, lower) = self.divide(body, Divider::Inspector, body.height * 56 / 100);
        let upper = self.area(upper, &[Slot::Source, Slot::Isa, Slot::Tree, Slot::Stack]);
        let mut lower = self.area(lower, &[Slot::Output, Slot::Inspector]);
        if matches!(self.focused, PaneId::Console | PaneId::Program) {
            lower.pane = self.focused;
        }
        let shows_code = matches!(upper.pane, PaneId::Source | PaneId::Isa);
        let split = match upper.pane {
            PaneId::Source if idle == EmptyCodePane::Source => {
                Split::vertical([Constraint::Length(NOTICE_ROWS), Constraint::Fill(1)])
            }
            _ if shows_code && self.user_chose_both && self.code == CodePanes::Both => {
                Split::horizontal([Constraint::Fill(1); 2])
            }
            _ => return vec![upper, lower],
        };
        let [source, isa] = split.areas(upper.rect);
        let tabs = upper.tabs.into_iter().filter(|pane| *pane != PaneId::Isa).collect();
        vec![Area { rect: source, pane: PaneId::Source, tabs }, self.area(isa, &[Slot::Isa]), lower]
    }

    fn area(&self, rect: Rect, slots: &[Slot]) -> Area {
        let tabs: Vec<_> = slots
            .iter()
            .flat_map(|&slot| PaneId::ALL.iter().copied().filter(move |pane| pane.slot() == slot))
            .collect();
        Area { rect, pane: self.front(&tabs), tabs }
    }

    fn front(&self, tabs: &[PaneId]) -> PaneId {
        self.recent.iter().copied().find(|pane| tabs.contains(pane)).unwrap_or(self.focused)
    }

    /// Cuts at the divider's usual place plus its shift, leaving each side a border and a row where there is room.
    fn divide(&self, rect: Rect, divider: Divider, usual: u16) -> (Rect, Rect) {
        let (length, least) = if divider.is_vertical() { (rect.width, 12) } else { (rect.height, 3) };
        let least = least.min(length / 2);
        let first =
            usual.saturating_add_signed(self.shifts.get(&divider).copied().unwrap_or(0)).clamp(least, length - least);
        let mut rest = rect;
        let taken = if divider.is_vertical() { take_left(&mut rest, first) } else { take_top(&mut rest, first) };
        (taken, rest)
    }
}

impl Area {
    pub fn inside(&self) -> Rect {
        self.rect.inner(Margin::new(1, 1))
    }
}

impl Arrangement {
    /// A small screen has one divider, between its upper and lower tabs.
    fn is_compact(&self) -> bool {
        self.areas.len() <= 3
    }

    pub fn area_at(&self, at: Position) -> Option<&Area> {
        self.areas.iter().find(|area| area.rect.contains(at))
    }

    /// The divider that makes this pane wider or taller, and the direction in which it must move.
    pub fn divider_to_grow(&self, pane: PaneId, in_width: bool) -> (Divider, i16) {
        match (pane.slot(), in_width) {
            (Slot::Tree | Slot::Stack, true) => (Divider::Side, 1),
            (Slot::Source, true) => (Divider::Code, 1),
            (Slot::Isa, true) => (Divider::Code, -1),
            (_, true) => (Divider::Side, -1),
            (Slot::Inspector | Slot::Output, false) if self.is_compact() => (Divider::Inspector, -1),
            (_, false) if self.is_compact() => (Divider::Inspector, 1),
            (Slot::Tree, false) => (Divider::Stack, 1),
            (Slot::Stack, false) => (Divider::Stack, -1),
            (Slot::Source | Slot::Isa, false) => (Divider::Inspector, 1),
            (Slot::Inspector, false) => (Divider::Inspector, -1),
            (_, false) => (Divider::Output, -1),
        }
    }

    /// The divider whose border is under the mouse.
    pub fn divider_at(&self, at: Position) -> Option<Divider> {
        let area = self.area_at(at).filter(|_| self.areas.len() > 1)?;
        let (is_left, is_right) = (at.x == area.rect.x && at.x > 0, at.x + 1 == area.rect.right());
        let (is_top, is_bottom) = (at.y == area.rect.y, at.y + 1 == area.rect.bottom());
        match area.pane.slot() {
            _ if self.is_compact() => (is_top || is_bottom).then_some(Divider::Inspector),
            Slot::Tree | Slot::Stack if is_right => Some(Divider::Side),
            Slot::Source | Slot::Inspector if is_left => Some(Divider::Side),
            Slot::Source if is_right => Some(Divider::Code),
            Slot::Isa if is_left => Some(Divider::Code),
            Slot::Tree if is_bottom => Some(Divider::Stack),
            Slot::Stack if is_top => Some(Divider::Stack),
            Slot::Source | Slot::Isa if is_bottom => Some(Divider::Inspector),
            Slot::Inspector if is_top => Some(Divider::Inspector),
            Slot::Stack | Slot::Inspector if is_bottom => Some(Divider::Output),
            Slot::Output if is_top => Some(Divider::Output),
            _ => None,
        }
    }
}
