//! Actions that watch, compare and change values, and that stop for one work-item.

use anyhow::{Context as _, Result, anyhow, ensure};

use crate::inspect::expression;
use crate::inspect::goto::GotoTarget;
use crate::inspect::variables::VariableRowKind;
use crate::journal::Note;
use crate::procedures::variables::{self, WorkItemFilter};
use crate::protocol::*;
use crate::session::Lookup;
use crate::ui::actions::cursor_place;
use crate::ui::{Action, ActionGroup, App, PaneId};

const MAX_WATCHES: usize = 64;

pub const EVERYWHERE: ActionGroup = ActionGroup {
    title: "Values",
    pane: None,
    actions: &[
        Action::new("watch", "Show an expression at every stop, in every lane", watch).takes("EXPR").keys(&["w"]),
        Action::new("unwatch", "Stop showing an expression, or `all`", unwatch).takes("EXPR"),
        Action::new("compare", "Keep this lane, or `lane 5` or a wave, beside the selected one; again to end", compare)
            .takes("[WHERE]"),
        Action::new("watchpoint", "Stop when the memory that an expression names is written", |app, text| {
            let (context, text) = (context(app)?, text.to_owned());
            app.request("setting a watchpoint", async move |gdb| variables::watch(&gdb, context, text).await)
        })
        .takes("EXPR"),
        Action::new(
            "break-item",
            "Stop at the cursor only for the selected work-item, or one like (3,0,0)[101]",
            |app, text| break_for(app, text, true),
        )
        .takes("[WORK-ITEM]")
        .keys(&["B"]),
        Action::new(
            "break-workgroup",
            "Stop at the cursor only for the selected workgroup, or one like (3,0,0)",
            |app, text| break_for(app, text, false),
        )
        .takes("[WORKGROUP]"),
    ],
};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Values pane",
    pane: Some(PaneId::Values),
    actions: &[
        Action::new("open-value", "Open or close a structure, an array or a scalar's lanes", |app, _| {
            let row = app.panes.values.row()?.clone();
            app.panes.values.toggle(&row);
            Ok(())
        })
        .keys(&["enter"])
        .hint("open"),
        Action::new("lane-table", "Show or hide the value in every lane, also of a pointer", |app, _| {
            let row = app.panes.values.row()?.clone();
            ensure!(row.spread.is_some() && context(app)?.lane.is_some(), "only a wave's scalars have lanes");
            app.panes.values.toggle_table(&row);
            Ok(())
        })
        .keys(&["t"]),
        Action::new("edit-value", "Change the value in the selected lane", |app, value| edit(app, value, false))
            .takes("VALUE")
            .keys(&["e"])
            .change_hint("edit"),
        Action::new("edit-all-lanes", "Change the value in all active lanes", |app, value| edit(app, value, true))
            .takes("VALUE")
            .keys(&["E"]),
        Action::new("compare-lane", "Keep this lane beside the one selected next, or end that", |app, _| {
            compare(app, "")
        })
        .keys(&["="])
        .hint("compare"),
        Action::new("watchpoint-on-value", "Stop when this value's memory is written", |app, _| {
            let expression = app.panes.values.row()?.expression.clone().context("no expression names this value")?;
            app.perform(&format!("watchpoint {expression}"))
        })
        .keys(&["W"])
        .change_hint("watchpoint"),
        Action::new("remove-watch", "Stop showing this watch expression", |app, _| {
            let row = app.panes.values.row()?.clone();
            ensure!(row.kind == VariableRowKind::Watch, "`{}` is not a watch expression", row.name);
            unwatch(app, &row.name)
        })
        .keys(&["x", "delete"]),
    ],
};

fn context(app: &App) -> Result<Context> {
    app.session().current_target().focus.context().context("no thread is selected")
}

fn set_watches(app: &mut App, watches: Vec<String>) {
    let debugger = app.session().current;
    app.engine.note(debugger, Note::Watches(watches));
}

fn watch(app: &mut App, text: &str) -> Result<()> {
    let source = app.panes.source.cursor_line();
    let dialect = source.map_or(ExpressionLanguage::C, |source| ExpressionLanguage::of(&source.file.file_name()));
    expression::check(text, dialect).map_err(|why| anyhow!("cannot watch that: {why}"))?;
    let mut watches = app.session().watches.clone();
    if !watches.iter().any(|watch| watch == text) {
        ensure!(watches.len() < MAX_WATCHES, "at most {MAX_WATCHES} expressions can be watched; `:unwatch` one first");
        watches.push(text.into());
        set_watches(app, watches);
    }
    app.panes.values.sought = Some(format!("watch {text}"));
    app.layout.reveal(PaneId::Values);
    Ok(())
}

fn unwatch(app: &mut App, text: &str) -> Result<()> {
    let mut watches = app.session().watches.clone();
    let is_watched = watches.iter().any(|watch| watch == text);
    ensure!(is_watched || text == "all", "`{text}` is not watched");
    watches.retain(|watch| is_watched && watch != text);
    set_watches(app, watches);
    Ok(())
}

fn compare(app: &mut App, text: &str) -> Result<()> {
    app.layout.reveal(PaneId::Values);
    if text.is_empty() && app.panes.values.compared.take().is_some() {
        return Ok(());
    }
    let (here, text) = (context(app)?, text.to_ascii_lowercase());
    let other = move |lookup: &Lookup| match text.strip_prefix("lane") {
        _ if text.is_empty() => Ok(Some(here)),
        Some(lane) => {
            let size = here
                .lane
                .map(|_| lookup.get(ExecMask { thread: here.thread }))
                .transpose()?
                .map_or(0, |exec| exec.wave_size);
            let chosen = lane.trim().parse().ok().filter(|&lane: &Lane| u32::from(lane) < size);
            Ok(Some(Context {
                lane: Some(chosen.ok_or(Unavailable::because(format!("there is no lane{lane} here")))?),
                ..here
            }))
        }
        None => {
            let unknown =
                Unavailable::because(format!("`{text}` is neither like `lane 5` nor a place that `:goto` takes"));
            Fact::Ok(GotoTarget::parse(&text).ok_or(unknown)?.find(lookup)?.context())
        }
    };
    app.when_known(move |app, lookup| other(lookup).map(|other| app.panes.values.compared = other))
}

fn edit(app: &mut App, value: &str, all_lanes: bool) -> Result<()> {
    let (row, context, value) = (app.panes.values.row()?.clone(), context(app)?, value.to_owned());
    let node = row.node.context("this row cannot be changed")?;
    let name = row.expression.unwrap_or(row.name);
    app.request("changing a value", async move |gdb| {
        variables::assign(&gdb, context, name, node, value, all_lanes).await
    })
}

fn break_for(app: &mut App, text: &str, is_one_item: bool) -> Result<()> {
    let place = cursor_place(app)?;
    let dialect = if let LocationSpec::Line { file, .. } = &place {
        ExpressionLanguage::of(&file.file_name())
    } else {
        ExpressionLanguage::C
    };
    let example = if is_one_item { "a work-item like (3,0,0)[101,0,0]" } else { "a workgroup like (3,0,0)" };
    let typed = (!text.is_empty())
        .then(|| parse_filter(text, is_one_item).with_context(|| format!("`{text}` is not {example}")));
    let typed = typed.transpose()?;
    app.request("setting a breakpoint", async move |gdb| {
        let filter = if typed.is_some() { typed } else { variables::selected_work_item(&gdb, is_one_item).await };
        let filter = filter.with_context(|| format!("none is selected; name {example}"))?;
        variables::break_for(&gdb, filter, place, dialect).await
    })
}

fn parse_filter(text: &str, is_one_item: bool) -> Option<WorkItemFilter> {
    let (groups, item) =
        if is_one_item { text.split_once('[').map(|(groups, item)| (groups, Some(item)))? } else { (text, None) };
    let Position { cluster, workgroup, .. } = format!("{groups}/0").parse().ok()?;
    Some(WorkItemFilter {
        cluster,
        workgroup,
        work_item: if let Some(item) = item { Some(Dim3::parse(item, 0)?) } else { None },
    })
}
