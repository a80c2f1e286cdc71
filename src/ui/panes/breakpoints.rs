//! The list of breakpoints: what was asked for, and where each really is.

use anyhow::{Context, Result};
use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::{Pane, PaneId};
use crate::procedures::breakpoints;
use crate::protocol::{Breakpoint, Change};
use crate::report::words::counted;
use crate::session::Target;
use crate::theme::Role;
use crate::ui::widgets::{BreakpointMark, Cursor, Move, draw_hint, put};
use crate::ui::{Action, ActionGroup, App, DrawContext};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Breakpoints pane",
    pane: Some(PaneId::Breakpoints),
    actions: &[
        Action::new("show-breakpoint", "Show this breakpoint's source", show).keys(&["enter"]).hint("show"),
        Action::new("toggle-breakpoint", "Enable or disable this breakpoint", |app, _| {
            change(app, |breakpoint| if breakpoint.enabled { Change::Disable } else { Change::Enable })
        })
        .keys(&["space"])
        .change_hint("on/off"),
        Action::new("delete-breakpoint", "Delete this breakpoint", |app, _| change(app, |_| Change::Delete))
            .keys(&["x", "delete"])
            .change_hint("delete"),
        Action::new("condition", "Set this breakpoint's condition, or remove it", |app, text| {
            change(app, |_| Change::Condition(text.into()))
        })
        .takes("[CONDITION]")
        .keys(&["b=…"]),
        Action::new("add-breakpoint", "Set a breakpoint at a location", |app, location| {
            app.perform(&format!("break {location}"))
        })
        .takes("LOCATION")
        .keys(&["a"])
        .change_hint("add"),
    ],
};

#[derive(Default)]
pub struct BreakpointsPane {
    cursor: Cursor,
}

impl Pane for BreakpointsPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        let breakpoints: Vec<_> = cx.target.breakpoints.values().collect();
        if breakpoints.is_empty() {
            let hint = format!(
                "No breakpoints. {} sets one on the cursor's line; in the console, `break KERNEL` works before the kernel has loaded.",
                cx.key("break")
            );
            return draw_hint(cx, hint, area, buf);
        }
        cx.lookup.check_moved_breakpoints();
        let name_width =
            breakpoints.iter().map(|breakpoint| breakpoint.short_location().chars().count()).max().unwrap_or(0).min(32);
        for (row, index) in area.rows().zip(self.cursor.window(breakpoints.len(), area.height)) {
            let breakpoint = breakpoints[index];
            let is_pending =
                breakpoint.is_in_code() && (breakpoint.locations.is_empty() || cx.target.may_move(breakpoint));
            let hit = if cx.target.counts_failed_conditions(breakpoint.id) { "stop" } else { "hit" };
            let details = [
                (breakpoint.hits > 0).then(|| counted(breakpoint.hits, hit)),
                breakpoint.condition.as_ref().map(|condition| format!("if {condition}")),
                breakpoint.temporary.then(|| "once".into()),
                breakpoint.thread.map(|thread| format!("thread {thread}")),
                (!breakpoint.enabled).then(|| "disabled".into()),
                (!breakpoint.commands.is_empty()).then(|| counted(breakpoint.commands.len(), "command")),
            ];
            if index == self.cursor.index && cx.focused == PaneId::Breakpoints {
                buf.set_style(row, cx.selection(PaneId::Breakpoints));
            }
            let line = Line::from(vec![
                " ".into(),
                BreakpointMark::of(breakpoint, is_pending).span(cx),
                cx.span(Role::Text, format!(" {:<2} ", breakpoint.id)),
                cx.span(Role::Function, format!("{:name_width$}  ", breakpoint.short_location())),
                cx.span(
                    if is_pending { Role::BreakpointPending } else { Role::Path },
                    location_text(cx.target, breakpoint),
                ),
                cx.span(Role::Dim, format!("  {}", details.into_iter().flatten().join(" · "))),
            ]);
            put(buf, row, &line);
        }
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn rows_needed(&mut self, cx: &DrawContext, _: u16) -> usize {
        cx.target.breakpoints.len().max(2)
    }

    fn go(&mut self, resume_kind: Move) {
        self.cursor.go(resume_kind);
    }

    fn click(&mut self, at: Position) -> Option<String> {
        self.cursor.click(at.y).then(|| if at.x < 3 { "toggle-breakpoint" } else { "show-breakpoint" }.into())
    }
}

fn location_text(target: &Target, breakpoint: &Breakpoint) -> String {
    if !breakpoint.is_in_code() {
        return breakpoint.kind.clone();
    }
    let places = breakpoint.locations.iter().map(|location| {
        let place = location.source.as_ref().map_or_else(|| location.address.to_string(), ToString::to_string);
        format!("{} {place}", if target.is_on_gpu(location) { "GPU" } else { "host" })
    });
    let places: Vec<_> = places.unique().collect();
    match places.len() {
        0 => "pending until its code loads".into(),
        _ if target.may_move(breakpoint) => format!("{} until device code loads", places[0]),
        1..=2 => places.join(", "),
        count => format!("{} and {} more", places[0], count - 1),
    }
}

fn selected(app: &App) -> Result<Breakpoint> {
    let session = app.session();
    let breakpoint = session.current_target().breakpoints.values().nth(app.panes.breakpoints.cursor.index);
    Ok(Breakpoint::clone(breakpoint.context("there is no breakpoint")?))
}

fn change(app: &mut App, choose: impl FnOnce(&Breakpoint) -> Change) -> Result<()> {
    let breakpoint = selected(app)?;
    let change = choose(&breakpoint);
    app.request("changing a breakpoint", async move |gdb| breakpoints::change(&gdb, vec![breakpoint.id], change).await)
}

fn show(app: &mut App, _: &str) -> Result<()> {
    let source = selected(app)?.locations.into_iter().find_map(|location| location.source);
    app.panes.source.open(source.context("this breakpoint is on no source line yet")?);
    app.layout.reveal(PaneId::Source);
    Ok(())
}
