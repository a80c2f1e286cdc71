//! Actions that choose which memory to show and how, and that change, watch and save it.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use super::Shown;
use crate::inspect::memory::element::ElementType;
use crate::inspect::memory::lds;
use crate::inspect::memory::pages::context_for;
use crate::inspect::memory::region::{MemoryRequest, MemoryView};
use crate::inspect::variables;
use crate::journal::{MessageKind, Note};
use crate::procedures;
use crate::procedures::save_memory::MemoryExport;
use crate::protocol::*;
use crate::session::Lookup;
use crate::ui::{Action, ActionGroup, App, PaneId};

pub const EVERYWHERE: ActionGroup = ActionGroup {
    title: "Memory",
    pane: None,
    actions: &[
        Action::new("memory", "Show memory: `out`, `tile as 16x16 heat`, `local#0 as f16 64`, `0x7f00`", examine)
            .takes("EXPRESSION [as TYPE SHAPE hex|array|heat]")
            .keys(&["m"]),
        Action::new(
            "lds",
            "Show all the LDS of the selected wave's workgroup, or show it as `i32` or `f16 32x32 heat`",
            show_lds,
        )
        .takes("[TYPE SHAPE hex|array|heat]")
        .keys(&["V"]),
    ],
};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Memory pane",
    pane: Some(PaneId::Memory),
    actions: &[
        Action::new("next-view", "Show an array, a heat map or bytes, keeping the cursor", next_view)
            .keys(&["enter"])
            .hint("view"),
        Action::new("view-as", "Show the next type, or this type, count or shape: `f16`, `1024`, `16x64`", view_as)
            .takes("[TYPE SHAPE]")
            .keys(&["x", "X=…"])
            .hint("type"),
        Action::new("element", "Go to an element: `229`, or in a matrix `3 37`", go_to).takes("INDEX").keys(&["#"]),
        Action::new("edit-value", "Change the element under the cursor", |app, text| edit(app, text, false))
            .takes("NUMBER")
            .keys(&["e"])
            .change_hint("edit"),
        Action::new("edit-all-lanes", "Change private memory in all active lanes", |app, text| edit(app, text, true))
            .takes("NUMBER")
            .keys(&["E"]),
        Action::new("watchpoint-on-value", "Stop when the element under the cursor is written", watch)
            .keys(&["W"])
            .change_hint("watchpoint"),
        Action::new("save-memory", "Save all the elements as .npy or .csv", save)
            .takes("FILE")
            .keys(&["ctrl-s"])
            .hint("save"),
    ],
};

fn examine(app: &mut App, text: &str) -> Result<()> {
    show(app, text.parse()?);
    Ok(())
}

fn show_lds(app: &mut App, words: &str) -> Result<()> {
    let mut given = MemoryRequest::default();
    given.amend(words.trim_start_matches("as "))?;
    app.when_known(move |app, lookup| {
        show(app, lds::request(lookup, &given)?);
        app.panes.memory.lds = Some(given.clone());
        Ok(())
    })
}

fn show(app: &mut App, request: MemoryRequest) {
    if app.engine.is_live() {
        app.engine.note(app.session().current, Note::MemoryShown(request.to_string()));
    }
    app.panes.memory.followed = app.session().examined.clone();
    app.panes.memory.take(request);
    app.panes.memory.lds = None;
    app.show(PaneId::Memory);
}

/// Does something with the memory as it is at this stop, once that is known.
fn with_shown(app: &mut App, act: impl Fn(&mut App, &Lookup, Shown) -> Result<()> + 'static) -> Result<()> {
    app.when_known(move |app, lookup| {
        let shown = app.panes.memory.locate(lookup)?;
        act(app, lookup, shown).map_err(|error| Unavailable::because(format_args!("{error:#}")))
    })
}

fn amend(app: &mut App, change: impl FnOnce(&mut MemoryRequest, Option<Shown>) -> Result<()>) -> Result<()> {
    let pane = &app.panes.memory;
    let mut request = pane.request.clone().context("no memory is shown; name some with :memory")?;
    let mut lds = pane.lds.clone();
    change(lds.as_mut().unwrap_or(&mut request), pane.shown)?;
    if let Some(given) = &lds {
        let session = app.session();
        request = lds::request(&Lookup::new(&session, session.current, app.engine.is_live()), given)?;
    }
    show(app, request);
    app.panes.memory.lds = lds;
    Ok(())
}

fn next_view(app: &mut App, _: &str) -> Result<()> {
    amend(app, |request, shown| {
        let now = request.look.or(shown.map(|shown| shown.look));
        request.look =
            MemoryView::ALL.into_iter().cycle().skip_while(|look| now.is_some_and(|now| now != *look)).nth(1);
        Ok(())
    })
}

fn view_as(app: &mut App, words: &str) -> Result<()> {
    amend(app, |request, shown| {
        request.look = request.look.filter(|look| *look != MemoryView::Hex);
        if words.is_empty() {
            let now = request.element.or(shown.map(|shown| shown.region.element));
            request.element = Some(now.map_or(ElementType::WORD, |now| now.next_of(&ElementType::ALL)));
        }
        request.amend(words)
    })
}

fn go_to(app: &mut App, text: &str) -> Result<()> {
    let words = text.split([' ', ',', '[', ']']).filter(|word| !word.is_empty());
    let numbers = words.map(|word| word.parse::<u64>().ok().or(word.strip_prefix("0x").and(parse_integer(word))));
    let numbers = numbers.collect::<Option<Vec<_>>>().with_context(|| format!("`{text}` is not an index"))?;
    with_shown(app, move |app, _, shown| {
        let cells = shown.cells();
        let index = match (&numbers[..], cells.columns) {
            (&[index], _) => Some(index),
            (&[row, column], Some(columns)) if column < columns => {
                row.checked_mul(columns).and_then(|first| first.checked_add(column))
            }
            _ => None,
        };
        let index = index
            .filter(|index| *index < cells.len())
            .with_context(|| format!("{} has no such element", cells.shape()))?;
        app.panes.memory.offset = index * cells.element.bytes;
        Ok(())
    })
}

fn edit(app: &mut App, text: &str, in_all_lanes: bool) -> Result<()> {
    let text = text.to_owned();
    with_shown(app, move |app, _, shown| {
        let cells = shown.cells();
        let (index, element) = (app.panes.memory.index(cells), cells.element);
        let (start, bits) = (cells.pointer(index), element.parse_value(&text)?);
        ensure!(!in_all_lanes || start.space.depends_on_lane(), "all lanes share this memory, so use :edit-value");
        let context = context_for(shown.context, start.space);
        app.request("changing memory", async move |gdb| {
            procedures::edit::memory(&gdb, context, cells, index, bits, in_all_lanes).await
        })
    })
}

fn watch(app: &mut App, _: &str) -> Result<()> {
    with_shown(app, |app, lookup, shown| {
        let cells = shown.cells();
        let is_c = variables::site(lookup, shown.context)?.dialect == ExpressionLanguage::C;
        ensure!(is_c, "GDB's Fortran cannot cast an address; name the element, as in `:watchpoint a(2,3)`");
        let name = cells.element.c_type();
        let expression = format!("*({name} *) {}", cells.pointer(app.panes.memory.index(cells)));
        app.request("setting a watchpoint", async move |gdb| {
            procedures::variables::watch(&gdb, shown.context, expression).await
        })
    })
}

fn save(app: &mut App, path: &str) -> Result<()> {
    let path = PathBuf::from(path);
    with_shown(app, move |app, lookup, Shown { region, context, .. }| {
        let export = MemoryExport::create(&path, region)?;
        if !lookup.is_live() {
            app.show_message(export.fill_recorded(lookup, context)?);
            return Ok(());
        }
        app.request("saving memory", async move |gdb| {
            gdb.message(MessageKind::Notice, export.fill_live(&gdb, context).await?);
            Ok(())
        })
    })
}
