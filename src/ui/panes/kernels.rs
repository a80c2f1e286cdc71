//! The program's kernels, which are known from its file before any of them has loaded.

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::values::welcome;
use super::{Pane, PaneId};
use crate::inspect::kernels::{find_line, known_line, listed};
use crate::procedures::breakpoints;
use crate::protocol::*;
use crate::session::Lookup;
use crate::theme::Role;
use crate::ui::widgets::{
    BreakpointMark, Cursor, Move, after, draw_hint, occurrences, put, put_right, take_bottom, take_right,
};
use crate::ui::{Action, ActionGroup, App, DrawContext};

/// The list keeps this many columns beside the first steps.
const LIST_COLUMNS: u16 = 50;

pub const EVERYWHERE: ActionGroup = ActionGroup {
    title: "Kernels",
    pane: None,
    actions: &[Action::new(
        "break-launches",
        "Stop on the host at every launch of any kernel, or no longer",
        |app, _| {
            let has_probe = app.engine.driver()?.launch().track_allocations;
            app.request("setting a breakpoint", async move |gdb| {
                breakpoints::toggle_every_launch(&gdb, has_probe).await
            })
        },
    )
    .keys(&["ctrl-k"])],
};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Kernels pane",
    pane: Some(PaneId::Kernels),
    actions: &[
        Action::new("show-kernel", "Show this kernel's source", show).keys(&["enter"]).hint("open"),
        Action::new("break-kernel", "Set or remove a breakpoint at the start of this kernel", |app, _| {
            with_kernel(app, |app, _, kernel| app.perform(&format!("break {kernel}")).map_err(Unavailable::because))
        })
        .keys(&["space"])
        .change_hint("breakpoint"),
    ],
};

#[derive(Default)]
pub struct KernelsPane {
    cursor: Cursor,
    /// As last drawn.
    names: Vec<String>,
    list_width: u16,
    pattern: String,
}

impl Pane for KernelsPane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        let kernels = match listed(cx.lookup) {
            Ok([]) => return draw_hint(cx, "The code that has loaded so far has no HIP kernel.", area, buf),
            Ok(kernels) => kernels,
            Err(why) => return draw_hint(cx, why, area, buf),
        };
        self.names = kernels.to_vec();
        if has_room_for_welcome(cx, area.width) {
            welcome::draw_steps(cx, take_right(&mut area, welcome::COLUMNS), buf);
        }
        if area.height > 2 {
            put(buf, take_bottom(&mut area, 1), &keys(cx));
        }
        self.list_width = area.width;
        let name_width = self.names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(200) as u16;
        for (row, index) in area.rows().zip(self.cursor.window(kernels.len(), area.height)) {
            let (name, source) = (&kernels[index], known_line(cx.lookup, &kernels[index]));
            if index == self.cursor.index {
                buf.set_style(row, cx.selection(PaneId::Kernels));
            }
            let mut set = cx.target.breakpoints.values().filter(|breakpoint| breakpoint.requested == *name);
            let mark = set.next().map(|it| BreakpointMark::of(it, it.locations.is_empty()).span(cx));
            let place = Line::from_iter(source.iter().map(|source| cx.span(Role::Path, format!("  {source} "))));
            let used = Rect { width: row.width.min(name_width + 3 + place.width() as u16), ..row };
            let gap = put_right(buf, after(used, used.width.min(16)), &place);
            let name = [" ".into(), mark.unwrap_or(" ".into()), cx.span(Role::Function, format!(" {name}"))];
            put(buf, Rect { width: gap.right() - row.x, ..row }, &Line::from_iter(name));
        }
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn rows_needed(&mut self, cx: &DrawContext, width: u16) -> usize {
        let steps = if has_room_for_welcome(cx, width) { welcome::ROWS } else { 0 };
        listed(cx.lookup).map_or(1, |kernels| kernels.len() + 2).max(steps)
    }

    fn title(&self, cx: &DrawContext) -> Option<String> {
        Some(format!("Kernels · {}", listed(cx.lookup).ok()?.len()))
    }

    fn has_tab(&self, cx: &DrawContext) -> bool {
        !cx.target.has_process() && cx.lookup.peek(ListKernels).is_some_and(|kernels| !kernels.is_empty())
    }

    fn go(&mut self, resume_kind: Move) {
        self.cursor.go(resume_kind);
    }

    fn click(&mut self, at: Position) -> Option<String> {
        let is_on_row = at.x < self.list_width && self.cursor.click(at.y);
        is_on_row.then(|| if at.x < 3 { "break-kernel" } else { "show-kernel" }.into())
    }

    fn search(&mut self, pattern: Option<&str>, backwards: bool) -> Result<()> {
        self.pattern = pattern.unwrap_or(&self.pattern).into();
        let is_match = |&index: &usize| !occurrences(&self.names[index], &self.pattern).is_empty();
        let found = self.cursor.search_order(self.names.len(), backwards).find(is_match);
        self.cursor.jump(found.ok_or_else(|| anyhow::anyhow!("no kernel's name holds `{}`", self.pattern))?);
        Ok(())
    }

    fn copy(&self, _: &Lookup) -> Fact<String> {
        self.names.get(self.cursor.index).cloned().ok_or(Unavailable::because("there is no kernel to copy"))
    }
}

fn has_room_for_welcome(cx: &DrawContext, width: u16) -> bool {
    welcome::is_due(cx) && width >= LIST_COLUMNS + welcome::COLUMNS
}

fn keys(cx: &DrawContext) -> Line<'static> {
    let is_set = cx.target.breakpoints.values().any(|breakpoint| breakpoint.is_at_every_launch());
    let own = match cx.focused {
        PaneId::Kernels => vec![("show-kernel", "open"), ("break-kernel", "break")],
        _ => vec![("pane kernels", "choose")],
    };
    let every = ("break-launches", if is_set { "no longer stop at launches" } else { "stop at every launch" });
    let spans =
        |(action, text)| [cx.span(Role::Key, format!(" {}", cx.key(action))), cx.span(Role::Hint, format!(" {text} "))];
    own.into_iter().chain([every]).filter(|_| cx.lookup.is_live()).flat_map(spans).collect()
}

fn with_kernel(app: &mut App, act: impl Fn(&mut App, &Lookup, &str) -> Fact<()> + 'static) -> Result<()> {
    let index = app.panes.kernels.cursor.index;
    app.when_known(move |app, lookup| {
        let kernel = listed(lookup)?.get(index).ok_or(Unavailable::because("there is no kernel"))?;
        act(app, lookup, kernel)
    })
}

fn show(app: &mut App, _: &str) -> Result<()> {
    with_kernel(app, |app, lookup, kernel| {
        app.panes.source.open(find_line(lookup, kernel)?);
        app.layout.reveal(PaneId::Source);
        Ok(())
    })
}
