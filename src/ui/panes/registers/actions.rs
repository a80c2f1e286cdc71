//! Actions that choose how registers are shown, go to one, and change it.

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;

use crate::inspect::memory::element::ElementType;
use crate::inspect::registers::RegisterSet;
use crate::journal::MessageKind;
use crate::procedures::edit;
use crate::protocol::*;
use crate::ui::{Action, ActionGroup, App, PaneId};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Registers pane",
    pane: Some(PaneId::Registers),
    actions: &[
        Action::new("open-register", "Show all its lanes or flags, or hide them", |app, _| {
            app.panes.registers.toggle();
            Ok(())
        })
        .keys(&["enter"])
        .hint("open"),
        Action::new("view-as", "Show the next type, or one of x32 i32 u32 f32 f16 bf16 x64 i64 u64 f64", view_as)
            .takes("[TYPE]")
            .keys(&["x"])
            .hint("type"),
        Action::new("next-bank", "Go to the vector, accumulation, scalar or special registers", |app, _| {
            app.panes.registers.next_bank();
            Ok(())
        })
        .keys(&["b"])
        .hint("bank"),
        Action::new("register", "Go to a register", go_to).takes("NAME"),
        Action::new("edit-value", "Change the register, in the cursor's lane", |app, text| edit(app, text, false))
            .takes("NUMBER")
            .keys(&["e"])
            .change_hint("edit"),
        Action::new("edit-all-lanes", "Change the register in all active lanes", |app, text| edit(app, text, true))
            .takes("NUMBER")
            .keys(&["E"]),
    ],
};

/// Registers have no bytes to show.
const TYPES: &[ElementType] = ElementType::ALL.split_at(10).0;

fn view_as(app: &mut App, name: &str) -> Result<()> {
    let pane = &mut app.panes.registers;
    let element = match &*name.to_ascii_lowercase() {
        "" => pane.element.next_of(TYPES),
        "hex" => ElementType::WORD,
        name => name.parse()?,
    };
    ensure!(TYPES.contains(&element), "registers are shown as {}", TYPES.iter().join(", "));
    pane.element = element;
    Ok(())
}

fn go_to(app: &mut App, name: &str) -> Result<()> {
    let name = name.trim_start_matches('$').to_ascii_lowercase();
    app.show(PaneId::Registers);
    app.when_known(move |app, lookup| {
        let set =
            RegisterSet::of(lookup, lookup.target.focus.thread.ok_or(Unavailable::because("no thread is selected"))?)?;
        let pane = &mut app.panes.registers;
        pane.arrange(&set, 0);
        let item = pane.items.iter().position(|item| item.label == name || item.name == name);
        let item = item.ok_or_else(|| Unavailable::because(format!("there is no register {name} here")))?;
        pane.select(item);
        Ok(())
    })
}

fn edit(app: &mut App, text: &str, in_all_lanes: bool) -> Result<()> {
    let pane = &app.panes.registers;
    let (item, lane, text) =
        (pane.selected().context("no register is selected")?.clone(), pane.lane as Lane, text.to_owned());
    let thread = app.session().current_target().focus.thread.context("no thread is selected")?;
    app.request("changing a register", async move |gdb| {
        let lanes =
            edit::registers(&gdb, thread, lane, in_all_lanes, |set, lanes| item.writes(set, lanes, &text)).await?;
        let place = if item.is_vector() {
            format!(" in lane{} {lanes}", if lanes.len() == 1 { "" } else { "s" })
        } else {
            String::new()
        };
        gdb.message(MessageKind::Notice, format!("Set {} to {text}{place}.", item.label));
        Ok(())
    })
}
