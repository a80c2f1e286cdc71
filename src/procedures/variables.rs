//! Changes a variable, watches its memory, and sets a breakpoint for one work-item or workgroup.

use anyhow::{Context as _, Result, bail, ensure};
use itertools::Itertools;

use super::breakpoints;
use crate::gdb::Debugger;
use crate::inspect::lanes::read;
use crate::inspect::{expression, variables};
use crate::journal::MessageKind;
use crate::protocol::*;
use crate::session::Lookup;

const WATCH_LIMITS: &str = "A GPU watches writes only, in at most 4 places and 32 bytes in all";

/// Assigns in the context's lane, or in each active lane. There `value` is read anew, so it can depend on the lane.
pub async fn assign(
    gdb: &Debugger,
    context: Context,
    name: String,
    node: VariablePath,
    value: String,
    all_lanes: bool,
) -> Result<()> {
    let prepared = gdb.gather(|lookup| {
        let site = variables::site(lookup, context)?;
        let exec = context.lane.map(|_| lookup.get(ExecMask { thread: context.thread })).transpose()?;
        let node = VariablePath { root: expression::prepare(lookup, &site, &node.root)?, ..node.clone() };
        let value = expression::prepare(lookup, &site, &value)?;
        Fact::Ok((
            Assign { guard: read::evaluation_settings(lookup)?, site, node, value },
            exec.map(|exec| exec.active),
        ))
    });
    let (assign, active) = prepared.await.with_context(|| format!("cannot change `{name}`"))?;
    let Some((active, lane)) = active.zip(context.lane) else {
        gdb.ask(assign).await.with_context(|| format!("cannot change `{name}`"))?;
        gdb.message(MessageKind::Notice, format!("Set {name} = {value}."));
        return Ok(());
    };
    ensure!(gdb.target().capabilities().lanes, "this debugger cannot change one lane's variables; that needs ROCgdb");
    let lanes = if all_lanes { active } else { LaneSet::from_iter([lane]) };
    ensure!(!lanes.is_empty(), "no lane is active");
    for (done, lane) in lanes.iter().enumerate() {
        let others = if done > 0 { ", though the active lanes before it were changed" } else { "" };
        let assigned = gdb.ask(Assign { site: assign.site.in_lane(Some(lane)), ..assign.clone() }).await;
        assigned.with_context(|| format!("cannot change `{name}` in lane {lane}{others}"))?;
    }
    let remark = if all_lanes || active.contains(lane) { "" } else { ", which is inactive" };
    gdb.message(MessageKind::Notice, format!("Set {name} = {value} in {}{remark}.", lanes.named()));
    Ok(())
}

/// Stops when the memory that `text` names is written. It is refused where GDB would have to single-step the waves.
pub async fn watch(gdb: &Debugger, context: Context, text: String) -> Result<()> {
    let prepared = gdb.gather(|lookup| {
        let site = variables::site(lookup, context)?;
        Fact::Ok(WatchLocation {
            expression: expression::prepare(lookup, &site, &text)?,
            guard: read::evaluation_settings(lookup)?,
            site,
        })
    });
    let watch = prepared.await?;
    let before = gdb.target().breakpoints.keys().copied().collect_vec();
    gdb.ask(watch.clone()).await.with_context(|| format!("cannot watch `{text}`"))?;
    let set = gdb.target().breakpoints.values().find(|set| !before.contains(&set.id)).cloned();
    let set = set.context("GDB set no watchpoint")?;
    let in_hardware =
        gdb.target().breakpoints.values().filter(|set| set.enabled && set.is_hardware_watchpoint()).count();
    let problem = match () {
        _ if context.lane.is_none() && gdb.target().threads.wave_groups().waves == 0 => None,
        _ if set.is_hardware_watchpoint() => (in_hardware > 4).then_some("4 watchpoints are set already"),
        _ => {
            let WatchLocation { site, guard, expression } = watch;
            let address = gdb.ask(Inspect { site, guard, expressions: vec![format!("&({expression})")] }).await?;
            Some(match address.first().and_then(|object| object.value.as_ref().ok()) {
                Some(address) if address.contains('#') => "this device cannot watch private memory or LDS",
                _ => "it is too large, or no watch register is free",
            })
        }
    };
    if let Some(problem) = problem {
        breakpoints::change(gdb, vec![set.id], Change::Delete).await?;
        bail!("cannot watch `{text}`: {problem}. {WATCH_LIMITS}; beyond that, GDB would single-step every wave.");
    }
    let limits = context
        .lane
        .map(|_| format!(" {WATCH_LIMITS}. The stop names the wave, not the lane, and DMA copies are not seen."));
    gdb.message(MessageKind::Notice, format!("Watchpoint {} on {text}.{}", set.id, limits.unwrap_or_default()));
    Ok(())
}

/// A workgroup as a wave's name spells it, and perhaps one of its work-items.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkItemFilter {
    pub cluster: Option<Dim3>,
    pub workgroup: Dim3,
    pub work_item: Option<Dim3>,
}

pub async fn break_for(
    gdb: &Debugger,
    filter: WorkItemFilter,
    place: LocationSpec,
    dialect: ExpressionLanguage,
) -> Result<()> {
    ensure!(
        gdb.target().capabilities().lanes,
        "this debugger cannot tell workgroups apart in a condition; that needs ROCgdb"
    );
    let condition = filter.condition(*gdb.ask(HasStringFunctions).await?, dialect);
    let set = gdb.ask(InsertBreakpoint { condition: Some(condition), ..InsertBreakpoint::at(place) }).await?;
    let item = filter.work_item.map(|item| format!("work-item {item} of ")).unwrap_or_default();
    let cost = "GDB tests each wave that gets there, which takes seconds on a large grid; `:goto` reaches a resident wave at once";
    gdb.message(
        MessageKind::Notice,
        format!("Breakpoint {} for {item}workgroup {}. {cost}.", set.id, filter.workgroup),
    );
    Ok(())
}

/// The selected wave's workgroup and, with `is_one_item`, the selected lane's work-item.
pub async fn selected_work_item(gdb: &Debugger, is_one_item: bool) -> Option<WorkItemFilter> {
    gdb.gather(|lookup| selected_filter(lookup, is_one_item)).await.ok().flatten()
}

fn selected_filter(lookup: &Lookup, is_one_item: bool) -> Fact<Option<WorkItemFilter>> {
    lookup.threads_listed()?;
    let Some((thread, wave)) = lookup.target.focused_thread().and_then(|thread| Some((thread.id, thread.wave()?)))
    else {
        return Ok(None);
    };
    let (dispatch, wave_size) = (lookup.devices()?.dispatch(wave.dispatch), lookup.get(ExecMask { thread })?.wave_size);
    Ok(wave.position.and_then(|position| {
        let work_item =
            if is_one_item { Some(dispatch?.work_item(position, lookup.target.focus.lane?, wave_size)?) } else { None };
        Some(WorkItemFilter { cluster: position.cluster, workgroup: position.workgroup, work_item })
    }))
}

impl WorkItemFilter {
    /// By the variables that every ROCgdb has, since `blockIdx` and `threadIdx` came with ROCm 7.11.
    fn condition(self, has_string_functions: bool, dialect: ExpressionLanguage) -> String {
        let workgroup = self.cluster.into_iter().chain([self.workgroup]).map(|part| format!("{part}/")).join("");
        let item = self.work_item.map(|Dim3 { x, y, z }| ("$_lane_workgroup_pos", format!("[{x},{y},{z}]")));
        let begins = |(variable, start): (&str, String)| match has_string_functions {
            true if start.starts_with('[') => format!(r#"$_streq({variable}, "{start}")"#),
            true => format!(r#"$_regex({variable}, "{}")"#, start.replace('(', "[(]").replace(')', "[)]")),
            false => start
                .chars()
                .enumerate()
                .map(|(index, character)| format!("{variable}[{index}]=='{character}'"))
                .join("&&"),
        };
        let and = if dialect == ExpressionLanguage::Fortran { " .and. " } else { " && " };
        [("$_dispatch_pos", workgroup)].into_iter().chain(item).map(begins).join(and)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_needs_no_python() {
        let filter = WorkItemFilter { cluster: None, workgroup: Dim3 { x: 3, y: 0, z: 0 }, work_item: None };
        let condition = filter.condition(false, ExpressionLanguage::C).replace("$_dispatch_pos", "");
        assert_eq!(condition, "[0]=='('&&[1]=='3'&&[2]==','&&[3]=='0'&&[4]==','&&[5]=='0'&&[6]==')'&&[7]=='/'");
    }
}
