//! The panes, a module each, and the list that gives each its title, its place and its actions.

mod breakpoints;
pub mod console;
pub mod fault;
mod grid;
mod isa;
mod kernels;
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

    /// How many rows its content has at this width. It is asked for before `draw`.
    fn rows_needed(&mut self, _cx: &DrawContext, _width: u16) -> usize {
        usize::MAX
    }

    /// Another name for its tab, at this moment.
    fn name(&self, _cx: &DrawContext) -> Option<&'static str> {
        None
    }

    /// A pane that has nothing to say at this moment has no tab. Its key still opens it.
    fn has_tab(&self, _cx: &DrawContext) -> bool {
        true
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

// In the order of the tabs and of the Tab key. Their digits rise in this order too.
// A pane's `ACTIONS` have keys while it has the keyboard, and its `EVERYWHERE` always.
panes! {
    Waves "Waves" in Tree, waves::WavesPane, [ACTIONS];
    Stack "Stack" in Stack, stack::StackPane, [ACTIONS];
    Source "Source" in Source, source::SourcePane, [];
    Isa "ISA" in Isa, isa::IsaPane, [ACTIONS];
    Kernels "Kernels" in Inspector, kernels::KernelsPane, [EVERYWHERE, ACTIONS];
    Fault "Fault" in Inspector, fault::FaultPane, [EVERYWHERE, ACTIONS];
    Values "Values" in Inspector, values::ValuesPane, [EVERYWHERE, ACTIONS];
    Registers "Registers" in Inspector, registers::RegistersPane, [ACTIONS];
    Memory "Memory" in Inspector, memory::MemoryPane, [EVERYWHERE, ACTIONS];
    Breakpoints "Breakpoints" in Inspector, breakpoints::BreakpointsPane, [ACTIONS];
    Grid "Grid" in Inspector, grid::GridPane, [EVERYWHERE, ACTIONS];
    Launches "Launches" in Inspector, launches::LaunchesPane, [ACTIONS];
    Program "Program" in Inspector, program::ProgramPane, [];
    Console "Console" in Output, console::ConsolePane, [];
    Log "MI log" in Output, log::LogPane, [];
    Timeline "Timeline" in Whole, timeline::TimelinePane, [EVERYWHERE, ACTIONS];
}

impl PaneId {
    /// For a row of tabs that is too long.
    pub fn short_title(self) -> &'static str {
        match self {
            Self::Registers => "Regs",
            Self::Memory => "Mem",
            Self::Breakpoints => "Breaks",
            Self::Log => "Log",
            _ => self.title(),
        }
    }

    /// By what its tab says, in any letter case, or by a word of that.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim().replace(['-', '_'], " ");
        let fits = |title: &str| {
            title.eq_ignore_ascii_case(&name) || title.split(' ').any(|word| word.eq_ignore_ascii_case(&name))
        };
        let titled = Self::ALL.iter().copied().find(|pane| fits(pane.title()) || fits(pane.short_title()));
        titled.or(fits(fault::HANG).then_some(Self::Fault))
    }
}
