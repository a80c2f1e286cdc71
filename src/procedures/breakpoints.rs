//! Sets and changes breakpoints for the gutters and the list, and carries them to a new debugger.

use anyhow::{Result, anyhow, ensure};

use crate::config::SavedBreakpoint;
use crate::gdb::Debugger;
use crate::journal::MessageKind;
use crate::protocol::*;
use crate::session::Target;

pub async fn insert(gdb: &Debugger, breakpoint: InsertBreakpoint) -> Result<()> {
    let set = gdb.ask(breakpoint).await?;
    let state = if set.locations.is_empty() { ", pending until its code loads" } else { "" };
    let place = set
        .requested_line()
        .map_or_else(|| set.requested.clone(), |(file, line)| format!("{}:{line}", OsText::new(file).file_name()));
    gdb.message(MessageKind::Notice, format!("Breakpoint {} at {place}{state}.", set.id));
    Ok(())
}

pub async fn change(gdb: &Debugger, ids: Vec<BreakpointId>, change: Change) -> Result<()> {
    gdb.ask(ChangeBreakpoints { ids, change }).await?;
    Ok(())
}

pub async fn catch_hip_errors(gdb: &Debugger) -> Result<()> {
    ensure!(gdb.target().capabilities().lanes, "only ROCgdb can stop at HIP errors");
    let caught = gdb.ask(CatchHipErrors).await;
    caught.map(drop).map_err(|error| anyhow!("cannot stop at HIP errors, which needs ROCm 7.14: {error}"))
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

/// The breakpoints that a gutter shows at this place.
pub fn at(target: &Target, place: &LocationSpec) -> Vec<BreakpointId> {
    let is_here = |breakpoint: &&std::sync::Arc<Breakpoint>| match place {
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

/// Sets those that are not set already.
pub async fn restore(gdb: &Debugger, saved: &[SavedBreakpoint]) -> usize {
    let mut restored = 0;
    for SavedBreakpoint { location, condition, enabled } in saved {
        if !at(&gdb.target(), &LocationSpec::Location(location.clone())).is_empty() {
            continue;
        }
        let explicit = location.strip_prefix("-source ").and_then(|rest| rest.rsplit_once(" -line "));
        let place = explicit
            .and_then(|(file, line)| Some(LocationSpec::Line { file: OsText::new(file), line: line.parse().ok()? }));
        let insert = InsertBreakpoint {
            condition: condition.clone(),
            ..InsertBreakpoint::at(place.unwrap_or_else(|| LocationSpec::Location(location.clone())))
        };
        match gdb.ask(insert).await {
            Ok(set) => {
                gdb.tell(ChangeBreakpoints {
                    ids: Vec::from_iter((!enabled).then_some(set.id)),
                    change: Change::Disable,
                });
                restored += 1;
            }
            Err(lack) => {
                gdb.message(MessageKind::Error, format!("cannot set the breakpoint at {location} again: {lack}"))
            }
        }
    }
    restored
}
