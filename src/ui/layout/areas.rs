//! Shares the screen out. The code has the whole width, and all the rows that the panes below it do not need.

use ratatui::layout::Rect;

use super::{Area, CodePanes, Divider, Layout};
use crate::ui::PaneId;
use crate::ui::panes::Slot;
use crate::ui::widgets::{take_bottom, take_left, take_top};

/// Below either of these, the panes share two tabbed areas.
const WIDE_COLUMNS: u16 = 100;
const WIDE_ROWS: u16 = 26;
/// From here on, the source keeps 60 characters of a line beside the ISA.
const SPLIT_COLUMNS: u16 = 120;
const BORDERS: u16 = 2;
/// What a source pane with no source keeps above the ISA.
const NOTICE_ROWS: u16 = 4;
/// What an explanation leaves of the code: three lines of source and two instructions, or four lines.
const LEAST_STACKED_ROWS: u16 = 7;
const LEAST_CODE_ROWS: u16 = 6;
/// The console at rest has its last line and its prompt, and a little more if nothing else needs the room.
const CONSOLE_ROWS: u16 = 4;
const MOST_IDLE_CONSOLE_ROWS: u16 = 6;

/// What the panes have to show now.
pub struct Contents<'a> {
    /// The ISA must stand in.
    pub lacks_source: bool,
    /// The ISA opens by itself.
    pub needs_isa: bool,
    /// There is no process yet, so the kernels get the room of the tree and the stack.
    pub lists_kernels: bool,
    /// The tree then names ranks beside their places, and needs more columns.
    pub is_job: bool,
    /// The rows at the bottom for the seek bar and a caption.
    pub footer_rows: u16,
    /// The panes that have nothing to say, and so no tab unless they are in front.
    pub without_tab: Vec<PaneId>,
    /// The rows that a pane needs inside its border, at a width.
    pub rows_needed: &'a mut dyn FnMut(PaneId, u16) -> u16,
}

impl Contents<'_> {
    fn height_of(&mut self, pane: PaneId, width: u16) -> u16 {
        (self.rows_needed)(pane, width.saturating_sub(BORDERS)).min(1000) + BORDERS
    }
}

impl Layout {
    /// Gives the areas, and whether the screen is a small one. They leave the footer's rows free.
    pub fn arrange(&mut self, body: Rect, contents: &mut Contents) -> (Vec<Area>, bool) {
        let is_compact = body.width < WIDE_COLUMNS || body.height < WIDE_ROWS;
        let mut areas = if self.is_zoomed || self.focused.slot() == Slot::Whole {
            let rect = Rect { height: body.height.saturating_sub(contents.footer_rows), ..body };
            vec![Area::of(self.focused, rect)]
        } else if is_compact {
            self.compact(body, contents)
        } else {
            self.wide(body, contents)
        };
        // The keyboard never stays with a pane that went out of view.
        if !areas.iter().any(|area| area.pane == self.focused) {
            let heir = areas.iter().find(|area| area.tabs.contains(&self.focused)).or(areas.first());
            self.focused = heir.map_or(self.focused, |area| area.pane);
        }
        for Area { tabs, pane, .. } in &mut areas {
            tabs.retain(|tab| tab == pane || !contents.without_tab.contains(tab));
        }
        (areas, is_compact)
    }

    /// Under the code are the tree above the stack, and beside them the lower pane above the console.
    fn wide(&self, body: Rect, contents: &mut Contents) -> Vec<Area> {
        let has_side = !contents.lists_kernels || matches!(self.focused.slot(), Slot::Tree | Slot::Stack);
        let tenths = if contents.is_job { 4 } else { 3 };
        let side_width = self.divide(body, Divider::Side, (body.width * tenths / 10).clamp(33, 54)).0.width;
        let side_width = if has_side { side_width } else { 0 };
        let (inspector, output) = (self.area(body, &[Slot::Inspector]), self.area(body, &[Slot::Output]));
        let (width, footer) = (body.width - side_width, contents.footer_rows);

        // The seek bar's row comes from the console and the stack, so that the code looks the same live and replayed.
        let least_console = CONSOLE_ROWS - footer.min(1);
        let (tree, stack) = match has_side {
            true => (contents.height_of(PaneId::Waves, side_width), contents.height_of(PaneId::Stack, side_width)),
            false => (0, 0),
        };
        let upper = contents.height_of(inspector.pane, width);
        let console = contents.height_of(output.pane, width).max(least_console);
        let is_explaining = inspector.pane == PaneId::Fault;
        // Variables can be scrolled to, so they take more than half only when they have the keyboard.
        let is_modest = inspector.pane == PaneId::Values && matches!(self.focused.slot(), Slot::Source | Slot::Isa);
        let most = body.height * if is_modest && console == least_console { 48 } else { 55 } / 100;
        let for_code = self.least_code_rows(body, contents).max(body.height * 3 / 10);
        let for_explanation = (upper + least_console + footer).min(body.height - for_code);
        let needed = (tree + stack.min(body.height / 4) + footer.max(1)).max(upper + console + footer);
        let height = needed.clamp(Self::least_lower_rows(body), most.max(Self::least_lower_rows(body)));
        let height = if is_explaining { height.max(for_explanation) } else { height };

        let (code, mut lower) = self.divide(body, Divider::Inspector, body.height - height);
        take_bottom(&mut lower, footer);
        let side = take_left(&mut lower, side_width);
        let spare = lower.height.saturating_sub(upper);
        // Where both want more than there is, they halve it.
        let console = console.min(spare.max(lower.height / 2)).max(spare.min(MOST_IDLE_CONSOLE_ROWS));
        let (upper, console) = self.divide(lower, Divider::Output, lower.height.saturating_sub(console));

        let mut areas = self.code_areas(code, &[Slot::Source, Slot::Isa], contents);
        if has_side {
            // While both fit, the divider stays put as groups of waves come and go.
            let usual = side.height / 3;
            let for_stack = side.height.saturating_sub(tree).min(stack.max(usual)).max(stack.min(usual + 1)).max(3);
            let tree = side.height.saturating_sub(for_stack);
            let (tree, stack) = self.divide(side, Divider::Stack, tree);
            areas.extend([self.area(tree, &[Slot::Tree]), self.area(stack, &[Slot::Stack])]);
        }
        areas.extend([Area { rect: upper, ..inspector }, Area { rect: console, ..output }]);
        areas
    }

    fn compact(&self, body: Rect, contents: &mut Contents) -> Vec<Area> {
        let mut lower = self.area(body, &[Slot::Inspector, Slot::Output]);
        // Typing is never cut short.
        if self.focused == PaneId::Console {
            lower.pane = self.focused;
        }
        let footer = contents.footer_rows;
        let most = match lower.pane {
            PaneId::Fault => body.height.saturating_sub(self.least_code_rows(body, contents)),
            PaneId::Values if self.focused != PaneId::Values => body.height * 45 / 100,
            _ => body.height.div_ceil(2),
        };
        let height = (contents.height_of(lower.pane, body.width) + footer).max(body.height / 3).min(most);
        let (upper, mut rect) = self.divide(body, Divider::Inspector, body.height - height);
        take_bottom(&mut rect, footer);
        let mut areas = self.code_areas(upper, &[Slot::Tree, Slot::Stack, Slot::Source, Slot::Isa], contents);
        areas.push(Area { rect, ..lower });
        areas
    }

    /// The usual contents of a stop fit in this, so the code does not move from step to step.
    fn least_lower_rows(body: Rect) -> u16 {
        (body.height * 42 / 100).clamp(12, 18)
    }

    fn least_code_rows(&self, body: Rect, contents: &Contents) -> u16 {
        let is_stacked = self.shows_both(contents) && body.width < SPLIT_COLUMNS;
        if is_stacked { LEAST_STACKED_ROWS } else { LEAST_CODE_ROWS }
    }

    fn shows_both(&self, contents: &Contents) -> bool {
        match self.code {
            Some(CodePanes::Both) => true,
            Some(CodePanes::Source) => contents.lacks_source,
            Some(CodePanes::Isa) => false,
            None => contents.lacks_source || contents.needs_isa || self.code_pane() == PaneId::Isa,
        }
    }

    /// The ISA stands beside the source where both fit, and else below it.
    fn code_areas(&self, mut rect: Rect, slots: &[Slot], contents: &Contents) -> Vec<Area> {
        let mut whole = self.area(rect, slots);
        if !matches!(whole.pane, PaneId::Source | PaneId::Isa) {
            return vec![whole];
        }
        if !self.shows_both(contents) {
            whole.pane = self.code_pane();
            return vec![whole];
        }
        whole.tabs.retain(|&pane| pane != PaneId::Isa);
        if rect.width >= SPLIT_COLUMNS && !contents.lacks_source {
            let isa_width = (rect.width * 3 / 8).min(74);
            let (source, isa) = self.divide(rect, Divider::Code, rect.width - isa_width);
            return vec![Area { rect: source, pane: PaneId::Source, ..whole }, Area::of(PaneId::Isa, isa)];
        }
        // With few rows, each pane ends at the top border of the next.
        let is_open_below = rect.height < 16;
        let source_rows = match self.code_pane() {
            _ if contents.lacks_source => NOTICE_ROWS + u16::from(!is_open_below),
            PaneId::Isa => rect.height * 2 / 5,
            _ => (rect.height * 3).div_ceil(5).min(rect.height.saturating_sub(3)),
        };
        let source = take_top(&mut rect, source_rows);
        vec![
            Area { rect: source, pane: PaneId::Source, is_open_below, ..whole },
            Area { is_open_below, ..Area::of(PaneId::Isa, rect) },
        ]
    }

    fn area(&self, rect: Rect, slots: &[Slot]) -> Area {
        let tabs: Vec<_> = PaneId::ALL.iter().copied().filter(|pane| slots.contains(&pane.slot())).collect();
        Area { rect, pane: self.front(&tabs), tabs, is_open_below: false }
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
