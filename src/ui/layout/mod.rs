//! Which panes are in view: what the user chose, and what the moment calls for.

mod areas;
mod arrangement;

use std::collections::BTreeMap;

pub use self::areas::Contents;
pub use self::arrangement::{Area, Arrangement};
use super::PaneId;
use super::panes::Slot;

pub struct Layout {
    pub focused: PaneId,
    pub is_zoomed: bool,
    /// The user's choice. Without one, the ISA opens when it is needed.
    code: Option<CodePanes>,
    /// The lower pane that a stop brings back.
    at_stop: PaneId,
    /// Most recently shown first. Each area shows the first of its tabs.
    recent: Vec<PaneId>,
    /// What the user added to each divider's usual place, in cells.
    shifts: BTreeMap<Divider, i16>,
}

/// Saved state has these by their order.
#[derive(Clone, Copy, PartialEq)]
pub enum CodePanes {
    Both,
    Source,
    Isa,
}

/// Saved state has these by their names.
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

/// What the program is doing, which decides the lower pane.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Moment {
    #[default]
    Empty,
    /// Before the first run of a program that has kernels.
    KernelsListed,
    Running,
    Stopped,
    /// At a fault, a hang or a failed HIP call.
    Explained,
    Ended,
}

const DIVIDERS: [Divider; 5] = [Divider::Side, Divider::Stack, Divider::Code, Divider::Inspector, Divider::Output];

impl Default for Layout {
    fn default() -> Self {
        let first = [PaneId::Source, PaneId::Values, PaneId::Console];
        let others = PaneId::ALL.iter().copied().filter(|pane| !first.contains(pane));
        Self {
            focused: PaneId::Source,
            is_zoomed: false,
            code: None,
            at_stop: PaneId::Values,
            recent: first.into_iter().chain(others).collect(),
            shifts: BTreeMap::new(),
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
            (PaneId::Source, Some(CodePanes::Isa)) => self.code = None,
            (PaneId::Isa, Some(CodePanes::Source)) => self.code = Some(CodePanes::Isa),
            _ => {}
        }
    }

    /// Brings a pane's tab to the front for the user, and leaves the keyboard where it is.
    pub fn reveal(&mut self, pane: PaneId) {
        self.bring_forward(pane);
        if pane.slot() == Slot::Inspector && !matches!(pane, PaneId::Fault | PaneId::Kernels) {
            self.at_stop = pane;
        }
    }

    /// Shows the lower pane that belongs to a new moment, or to a new stop. Only an explanation displaces a pane that
    /// has the keyboard.
    pub fn follow(&mut self, before: Moment, now: Moment) {
        // Output that was read while the program ran was no choice for its stops.
        if self.at_stop == PaneId::Program && before != Moment::Stopped {
            self.at_stop = PaneId::Values;
        }
        if now != before && matches!(self.focused, PaneId::Fault | PaneId::Kernels) && now != Moment::Explained {
            self.focused = self.code_pane();
        }
        self.bring_forward(match now {
            Moment::Empty | Moment::Stopped => self.at_stop,
            Moment::KernelsListed if self.at_stop != PaneId::Values => self.at_stop,
            Moment::KernelsListed => PaneId::Kernels,
            Moment::Running | Moment::Ended => PaneId::Program,
            Moment::Explained => PaneId::Fault,
        });
        if now != Moment::Explained && matches!(self.focused.slot(), Slot::Inspector | Slot::Output) {
            self.bring_forward(self.focused);
        }
    }

    /// At a stop, the code comes out from behind the tree or the stack.
    pub fn show_code(&mut self) {
        self.bring_forward(self.code_pane());
    }

    /// The code pane that was used last.
    pub fn code_pane(&self) -> PaneId {
        match self.code {
            Some(CodePanes::Source) => PaneId::Source,
            Some(CodePanes::Isa) => PaneId::Isa,
            Some(CodePanes::Both) | None => self.front(&[PaneId::Source, PaneId::Isa]),
        }
    }

    pub fn choose_code(&mut self, code: Option<CodePanes>) {
        (self.code, self.is_zoomed) = (code, false);
        self.bring_forward(if code.is_none() { PaneId::Source } else { self.code_pane() });
        if matches!(self.focused, PaneId::Source | PaneId::Isa) {
            self.focused = self.code_pane();
        }
    }

    /// The first turn closes an ISA pane that opened by itself, or else opens it. The last gives up the choice.
    pub fn choose_next_code(&mut self, shows_isa: bool) {
        self.choose_code(match self.code {
            None if shows_isa => Some(CodePanes::Source),
            None | Some(CodePanes::Source) => Some(CodePanes::Both),
            Some(CodePanes::Both) => Some(CodePanes::Isa),
            Some(CodePanes::Isa) => None,
        });
    }

    pub fn shift(&mut self, divider: Divider, cells: i16) {
        let shift = self.shifts.entry(divider).or_default();
        *shift = shift.saturating_add(cells).clamp(-200, 200);
    }

    /// Release 0.1.0 saved both panes as the view of all who chose none, so that counts only with `split`.
    pub fn restore(&mut self, remembered: &BTreeMap<String, i64>) {
        for divider in DIVIDERS {
            self.shift(divider, remembered.get(&divider.name()).map_or(0, |&shift| shift as i16));
        }
        let views = [CodePanes::Both, CodePanes::Source, CodePanes::Isa];
        let view = remembered.get("view").and_then(|&view| views.get(view as usize)).copied();
        self.code = view.filter(|&view| view != CodePanes::Both || remembered.contains_key("split"));
        self.focus(self.code_pane());
    }

    pub fn saved(&self) -> BTreeMap<String, i64> {
        let shifts = self.shifts.iter().map(|(divider, &shift)| (divider.name(), shift.into()));
        let split = (self.code == Some(CodePanes::Both)).then(|| ("split".into(), 1));
        shifts.chain([("view".into(), self.code.unwrap_or(CodePanes::Both) as i64)]).chain(split).collect()
    }

    fn bring_forward(&mut self, pane: PaneId) {
        self.recent.retain(|other| *other != pane);
        self.recent.insert(0, pane);
    }

    fn front(&self, tabs: &[PaneId]) -> PaneId {
        self.recent.iter().copied().find(|pane| tabs.contains(pane)).unwrap_or(self.focused)
    }
}
