//! Actions that search the waves, and go to a hit or a workgroup.

use anyhow::{Context as _, Result, anyhow};

use crate::inspect::{expression, search};
use crate::journal::{Focus, Hit, Note};
use crate::procedures;
use crate::protocol::ExpressionLanguage;
use crate::session::Target;
use crate::ui::widgets::Cursor;
use crate::ui::{Action, ActionGroup, App, PaneId};

pub const EVERYWHERE: ActionGroup = ActionGroup {
    title: "Searching the waves",
    pane: None,
    actions: &[
        Action::new("find", "List the active lanes of all stopped waves in which an expression holds", find)
            .takes("EXPR")
            .keys(&["F"]),
        Action::new("next-hit", "Go to the next wave that :find found", |app, _| cycle(app, false)).keys(&["J"]),
        Action::new("previous-hit", "Go to the previous wave that :find found", |app, _| cycle(app, true)).keys(&["K"]),
    ],
};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Grid pane",
    pane: Some(PaneId::Grid),
    actions: &[
        Action::new("select-cell", "Go to the most telling wave of this cell", select_cell).keys(&["enter"]).hint("go"),
        Action::new("select-hit", "Go to the hit that is marked in the list", |app, _| {
            go_to_hit(app, app.panes.grid.list.index)
        }),
        Action::new("colour-by", "Colour the map by place or by state", |app, _| {
            app.panes.grid.by_state ^= true;
            Ok(())
        })
        .keys(&["m"])
        .hint("colours"),
    ],
};

fn find(app: &mut App, text: &str) -> Result<()> {
    // The most lenient dialect: each wave's own is checked when it is searched.
    expression::check(text, ExpressionLanguage::Fortran).map_err(|why| anyhow!("cannot search for that: {why}"))?;
    app.show(PaneId::Grid);
    app.panes.grid.list = Cursor::default();
    let text = text.to_owned();
    if app.engine.is_live() {
        return app.request("searching the waves", async |gdb| procedures::search::find(&gdb, text).await);
    }
    app.when_known(move |app, lookup| {
        if !lookup.target.fresh_search().is_some_and(|search| search.expression == text && search.has_ended) {
            for step in search::in_recording(lookup, &text)? {
                app.engine.note(lookup.session.current, Note::Searched(step));
            }
        }
        Ok(())
    })
}

fn hits(target: &Target) -> &[Hit] {
    target.search.as_ref().map_or(&[], |search| &search.covered.hits)
}

fn cycle(app: &mut App, backwards: bool) -> Result<()> {
    let session = app.session();
    let (hits, focus) = (hits(session.current_target()), session.current_target().focus);
    let here = hits
        .iter()
        .position(|hit| Some(hit.thread) == focus.thread && focus.lane.is_some_and(|lane| hit.lanes.contains(lane)));
    let next = here.map_or(0, |here| (if backwards { here + hits.len() - 1 } else { here + 1 }) % hits.len());
    drop(session);
    go_to_hit(app, next)
}

fn go_to_hit(app: &mut App, index: usize) -> Result<()> {
    let focus = {
        let session = app.session();
        let target = session.current_target();
        let hit = hits(target).get(index).context("nothing was found; `:find EXPR` searches the waves")?;
        let wave = target.threads.get(hit.thread).with_context(|| format!("wave {} has ended", hit.wave))?;
        let frame = if target.fresh_search().is_some() { hit.frame } else { 0 };
        Focus { frame, lane: hit.lanes.first(), ..target.focus_on(wave) }
    };
    app.panes.grid.list.jump(index);
    app.set_focus(focus);
    Ok(())
}

fn select_cell(app: &mut App, _: &str) -> Result<()> {
    let grid = &app.panes.grid;
    let cell = grid.map.as_ref().and_then(|(_, map)| *map.cells.get(map.shape.cell_of(grid.cursor).unwrap_or(0))?);
    let thread = cell.context("no wave of this workgroup is on the GPU")?.thread;
    let is_fresh = app.session().current_target().fresh_search().is_some();
    let hit = hits(app.session().current_target()).iter().position(|hit| is_fresh && hit.thread == thread);
    match hit {
        Some(index) => go_to_hit(app, index),
        None => app.focus_thread(thread),
    }
}
