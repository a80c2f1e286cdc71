//! Sets and changes breakpoints for the gutters and the list, and carries them to a new debugger.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use crate::config::SavedBreakpoint;
use crate::gdb::Debugger;
use crate::inspect::expression;
use crate::journal::{MessageKind, Note};
use crate::protocol::*;
use crate::session::Target;

pub async fn insert(gdb: &Debugger, breakpoint: InsertBreakpoint) -> Result<()> {
    let set = insert_quietly(gdb, breakpoint).await?;
    let state =
        if set.locations.is_empty() && !set.is_at_every_launch() { ", pending until its code loads" } else { "" };
    gdb.message(MessageKind::Notice, format!("Breakpoint {} at {}{state}.", set.id, set.short_location()));
    Ok(())
}

pub async fn insert_quietly(gdb: &Debugger, mut breakpoint: InsertBreakpoint) -> Result<Arc<Breakpoint>> {
    if let Some(condition) = &mut breakpoint.condition {
        let place = match &breakpoint.place {
            LocationSpec::Line { file, .. } => file.to_string(),
            LocationSpec::Location(location) => location.clone(),
            LocationSpec::Address(_) => String::new(),
        };
        *condition = condition_for_gdb(gdb, condition, &place).await?;
    }
    Ok(gdb.ask(breakpoint).await?)
}

pub async fn change(gdb: &Debugger, ids: Vec<BreakpointId>, mut change: Change) -> Result<()> {
    let Change::Condition(condition) = &mut change else {
        gdb.ask(ChangeBreakpoints { ids, change }).await?;
        return Ok(());
    };
    if !condition.is_empty() {
        let place = ids.first().and_then(|id| Some(gdb.target().breakpoints.get(id)?.short_location()));
        *condition = condition_for_gdb(gdb, condition, &place.unwrap_or_default()).await?;
    }
    gdb.ask(ChangeBreakpoints { ids, change }).await?;
    // Only the list tells at which locations the new condition is valid.
    gdb.ask(ListBreakpoints).await?;
    Ok(())
}

pub async fn catch_hip_errors(gdb: &Debugger) -> Result<()> {
    ensure!(gdb.target().capabilities().lanes, "only ROCgdb can stop at HIP errors");
    let caught = gdb.ask(CatchHipErrors).await;
    caught.map(drop).map_err(|error| anyhow!("cannot stop at HIP errors, which needs ROCm 7.14: {error}"))
}

/// Rewrites a condition so that it means what it does in `:find`. The panes go on showing the user's text.
/// `place` is the breakpoint's location, which gives the language if it names a file.
pub async fn condition_for_gdb(gdb: &Debugger, typed: &str, place: &str) -> Result<String> {
    let main_file = gdb.target().main_source.as_ref().map(|main| main.file.to_string()).unwrap_or_default();
    let file = place.split(':').next().filter(|file| file.contains('.')).unwrap_or(&main_file);
    let sent = expression::prepare_condition(typed, ExpressionLanguage::of(file))?;
    if sent.contains(AXIS_FUNCTION) && gdb.ask(DefineAxisFunction).await.is_err() {
        return Ok(typed.into());
    }
    if sent != typed {
        gdb.note(Note::ConditionRewritten { typed: typed.into(), sent: sent.clone() });
    }
    Ok(sent)
}

/// Removes the breakpoints at a place, or sets one if there is none.
pub async fn toggle(gdb: &Debugger, place: LocationSpec) -> Result<()> {
    let ids = at(&gdb.target(), &place);
    if ids.is_empty() {
        return insert(gdb, InsertBreakpoint::at(place)).await;
    }
    let numbers = ranges(ids.iter().map(|id| id.0.into()));
    change(gdb, ids, Change::Delete).await?;
    gdb.message(MessageKind::Notice, format!("Removed breakpoint {numbers}."));
    Ok(())
}

/// A breakpoint in a kernel is hit by each wave. This one is on the host, and so is hit once for each launch.
pub async fn toggle_every_launch(gdb: &Debugger, expects_probe: bool) -> Result<()> {
    let (set, has_probe) = {
        let target = gdb.target();
        let set = target.breakpoints.values().find(|breakpoint| breakpoint.is_at_every_launch());
        let process = target.inferior(target.focus.inferior).filter(|inferior| inferior.is_live);
        (set.map(|breakpoint| breakpoint.requested.clone()), process.map_or(expects_probe, |it| it.has_probe))
    };
    let location = set.unwrap_or_else(|| if has_probe { EVERY_LAUNCH } else { HIP_LAUNCH }.into());
    toggle(gdb, LocationSpec::Location(location)).await
}

/// The breakpoints that a gutter shows at this place.
pub fn at(target: &Target, place: &LocationSpec) -> Vec<BreakpointId> {
    let is_here = |breakpoint: &&Arc<Breakpoint>| match place {
        LocationSpec::Line { file, line } => target.lines_of(breakpoint, file).any(|(shown, _)| shown == *line),
        LocationSpec::Address(address) => breakpoint.locations.iter().any(|location| location.address == *address),
        LocationSpec::Location(location) => breakpoint.requested == *location,
    };
    target.breakpoints.values().filter(is_here).map(|breakpoint| breakpoint.id).collect()
}

/// The breakpoints that mean the same in another run.
pub fn saved(target: &Target) -> Vec<SavedBreakpoint> {
    let lasting = target.breakpoints.values().filter(|breakpoint| breakpoint.is_valid_in_other_runs());
    lasting
        .map(|breakpoint| SavedBreakpoint {
            location: breakpoint.requested.clone(),
            condition: breakpoint.condition.clone(),
            enabled: breakpoint.enabled,
        })
        .collect()
}

/// The place that GDB's text for a breakpoint's location stands for.
pub fn requested_place(location: &str) -> LocationSpec {
    let explicit = location.strip_prefix("-source ").and_then(|rest| rest.rsplit_once(" -line "));
    let line = explicit
        .and_then(|(file, line)| Some(LocationSpec::Line { file: OsText::new(file), line: line.parse().ok()? }));
    line.unwrap_or_else(|| LocationSpec::Location(location.into()))
}

/// Sets those that are not set already.
pub async fn restore(gdb: &Debugger, saved: &[SavedBreakpoint]) -> usize {
    let mut restored = 0;
    for SavedBreakpoint { location, condition, enabled } in saved {
        if !at(&gdb.target(), &LocationSpec::Location(location.clone())).is_empty() {
            continue;
        }
        let insert =
            InsertBreakpoint { condition: condition.clone(), ..InsertBreakpoint::at(requested_place(location)) };
        match insert_quietly(gdb, insert).await {
            Ok(set) => {
                gdb.tell(ChangeBreakpoints {
                    ids: Vec::from_iter((!enabled).then_some(set.id)),
                    change: Change::Disable,
                });
                restored += 1;
            }
            Err(error) => {
                gdb.message(MessageKind::Error, format!("cannot set the breakpoint at {location} again: {error}"))
            }
        }
    }
    restored
}
