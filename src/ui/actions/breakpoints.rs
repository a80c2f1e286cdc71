//! Actions that set breakpoints from the source and ISA panes.

use anyhow::{Context, Result};

use super::{Action, ActionGroup};
use crate::procedures::breakpoints;
use crate::protocol::{Change, InsertBreakpoint, LocationSpec};
use crate::ui::{App, PaneId};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Breakpoints",
    pane: None,
    actions: &[
        Action::new("break", "Set or remove a breakpoint, at the cursor unless a location is given", toggle)
            .takes("[LOCATION]")
            .keys(&["space", "f9"]),
        Action::new("break-if", "Stop at the cursor only in lanes where the condition holds", conditional)
            .takes("CONDITION")
            .keys(&["b"]),
        Action::new("temporary-break", "Stop at the cursor once", |app, _| {
            let breakpoint = InsertBreakpoint { temporary: true, ..InsertBreakpoint::at(cursor_place(app)?) };
            app.request("setting a breakpoint", async |gdb| breakpoints::insert(&gdb, breakpoint).await)
        })
        .keys(&["t"]),
    ],
};

/// The line or instruction under the cursor of the code pane that was used last.
pub fn cursor_place(app: &App) -> Result<LocationSpec> {
    let line =
        || app.panes.source.cursor_line().map(|source| LocationSpec::Line { file: source.file, line: source.line });
    let address = || app.panes.isa.cursor_instruction().map(|instruction| LocationSpec::Address(instruction.address));
    let place = if app.layout.code_pane() == PaneId::Isa { address() } else { line().or_else(address) };
    place.with_context(|| {
        format!("there is no code under the cursor; press {} to open a file or function", app.keymap.way_to("open"))
    })
}

fn toggle(app: &mut App, location: &str) -> Result<()> {
    let place = if location.is_empty() { cursor_place(app)? } else { LocationSpec::Location(location.into()) };
    app.request("setting a breakpoint", async |gdb| breakpoints::toggle(&gdb, place).await)
}

fn conditional(app: &mut App, condition: &str) -> Result<()> {
    let (place, condition) = (cursor_place(app)?, condition.to_owned());
    app.request("setting a breakpoint", async |gdb| {
        let ids = breakpoints::at(&gdb.target(), &place);
        if ids.is_empty() {
            return breakpoints::insert(
                &gdb,
                InsertBreakpoint { condition: Some(condition), ..InsertBreakpoint::at(place) },
            )
            .await;
        }
        breakpoints::change(&gdb, ids, Change::Condition(condition)).await
    })
}
