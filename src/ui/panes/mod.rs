//! The panes, a module each, and the list that gives each its title, its place and its actions.

mod breakpoints;
pub mod console;
pub mod fault;
mod grid;
mod isa;
mod launches;
mod log;
mod memory;
pub mod program;
mod registers;
mod source;
mod stack;
mod timeline;
mod values;
mod waves;

use anyhow::{Result, bail};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::widgets::Move;
use super::{ActionGroup, DrawContext};
use crate::protocol::{Fact, Unavailable};
use crate::session::Lookup;

/// A pane holds view state only. It draws the rows in view from what is known, and names what it lacks.
pub trait Pane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer);

    /// A title that says more than the pane's name. It is asked for after `draw`.
    fn title(&self, _cx: &DrawContext) -> Option<String> {
        None
    }

    /// Whether it has something that it has not shown yet. Its tab then says so.
    fn has_news(&self, _cx: &DrawContext) -> bool {
        false
    }

    fn go(&mut self, resume_kind: Move);

    /// `at` counts from the pane's top left corner. It may give an action to run, with its argument.
    fn click(&mut self, _at: Position) -> Option<String> {
        None
    }

    /// Looks for a new pattern, or again for the last.
    fn search(&mut self, _pattern: Option<&str>, _backwards: bool) -> Result<()> {
        bail!("this pane cannot be searched")
    }

    /// What is under the cursor, for the clipboard.
    fn copy(&self, _lookup: &Lookup) -> Fact<String> {
        Err(Unavailable::because("this pane has nothing to copy"))
    }
}

/// The part of the screen in which a pane is a tab.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Tree,
    Stack,
    Source,
    Isa,
    Inspector,
    Output,
    /// It replaces all others while it has the keyboard.
    Whole,
}

macro_rules! panes {
    ($($id:ident $title:literal in $slot:ident, $module:ident::$state:ident, [$($group:ident),*];)*) => {
        /// The panes' own parts of the action table.
        pub const ACTIONS: &[&ActionGroup] = &[$($(&$module::$group,)*)*];

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum PaneId { $($id,)* }

        #[derive(Default)]
        pub struct Panes { $(pub $module: $module::$state,)* }

        impl PaneId {
            pub const ALL: &[Self] = &[$(Self::$id,)*];

            pub fn title(self) -> &'static str {
                match self { $(Self::$id => $title,)* }
            }

            pub fn slot(self) -> Slot {
                match self { $(Self::$id => Slot::$slot,)* }
            }
        }

        impl Panes {
            pub fn get(&self, pane: PaneId) -> &dyn Pane {
                match pane { $(PaneId::$id => &self.$module,)* }
            }

            pub fn get_mut(&mut self, pane: PaneId) -> &mut dyn Pane {
                match pane { $(PaneId::$id => &mut self.$module,)* }
            }
        }
    };
}

// In the order of the tabs and of the Tab key. Each area opens on its first pane, Fault apart.
// A pane's `ACTIONS` have keys while it has the keyboard, and its `EVERYWHERE` always.
panes! {
    Source "Source" in Source, source::SourcePane, [];
    Isa "ISA" in Isa, isa::IsaPane, [ACTIONS];
    Waves "Waves" in Tree, waves::WavesPane, [ACTIONS];
    Stack "Stack" in Stack, stack::StackPane, [ACTIONS];
    Fault "Fault" in Inspector, fault::FaultPane, [EVERYWHERE, ACTIONS];
    Values "Values" in Inspector, values::ValuesPane, [EVERYWHERE, ACTIONS];
    Registers "Registers" in Inspector, registers::RegistersPane, [ACTIONS];
    Memory "Memory" in Inspector, memory::MemoryPane, [EVERYWHERE, ACTIONS];
    Breakpoints "Breakpoints" in Inspector, breakpoints::BreakpointsPane, [ACTIONS];
    Grid "Grid" in Inspector, grid::GridPane, [EVERYWHERE, ACTIONS];
    Launches "Launches" in Inspector, launches::LaunchesPane, [ACTIONS];
    Console "Console" in Output, console::ConsolePane, [];
    Program "Program" in Output, program::ProgramPane, [];
    Log "MI log" in Output, log::LogPane, [];
    Timeline "Timeline" in Whole, timeline::TimelinePane, [EVERYWHERE, ACTIONS];
}

impl PaneId {
    /// By its title in any letter case, or by the last word of it.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().replace(['-', '_'], " ");
        let fits = |title: &str| {
            title.eq_ignore_ascii_case(&name) || title.split(' ').any(|word| word.eq_ignore_ascii_case(&name))
        };
        Self::ALL.iter().copied().find(|pane| fits(pane.title()))
    }
}
