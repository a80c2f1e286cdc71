//! Lets a launch begin, and stops it when a workgroup is at the start of its kernel.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;

use super::checking::{CheckedLaunch, Checking};
use crate::journal::{CheckKind, CheckWork};
use crate::protocol::*;
use crate::session::Lookup;

/// How long the workgroups before the wanted one may take.
const MAX_TIME: Duration = Duration::from_secs(120);

/// The waves of a workgroup that have not yet done anything.
pub struct EnteredWorkgroup {
    pub position: Dim3,
    /// In order.
    pub waves: Vec<ThreadId>,
}

/// The probe must be stopped just before the launch, and must have been told to watch or to repeat it.
///
/// It gives every workgroup that is at the start, in the grid's order, as soon as `wanted` is among them or, with
/// none wanted, as soon as there are any. There are none if the launch ends first. No breakpoint is left behind.
pub async fn enter(
    checking: &Checking<'_>,
    kind: CheckKind,
    launch: &CheckedLaunch,
    wanted: Option<Dim3>,
) -> Result<Vec<EnteredWorkgroup>> {
    let (gdb, began) = (checking.gdb, checking.gdb.live().now());
    let entries = &launch.description.entries;
    // A wave would report a breakpoint that it stands at, and each report costs a stop. So the breakpoint changes
    // between the first two places that can have one: waves at the second run on while new ones are caught at the first.
    let mut offsets = [0, 0];
    loop {
        let breakpoints = checking.break_at(entries.iter().map(|entry| Address(entry.0 + offsets[0]))).await?;
        let stop = checking.run_all(launch.host).await?;
        checking.delete(breakpoints);
        let Some(first) = stop.thread.filter(|_| stop.reason != StopReason::Check) else { return Ok(Vec::new()) };
        let places = entries.iter().flat_map(|entry| offsets.map(|offset| Address(entry.0 + offset))).collect_vec();
        let entered = gdb.gather(|lookup| at_start(lookup, &places)).await?;
        ensure!(!entered.is_empty() || wanted.is_some(), "the debugger does not tell which workgroup a wave is in");
        if wanted.is_none_or(|wanted| entered.iter().any(|workgroup| workgroup.position == wanted)) {
            return Ok(entered);
        }
        ensure!(gdb.live().now() < began + MAX_TIME, "the workgroup did not start within {} s", MAX_TIME.as_secs());
        let grid = launch.named.grid.unwrap_or_default();
        let index =
            |at: Dim3| (u64::from(at.z) * u64::from(grid.y) + u64::from(at.y)) * u64::from(grid.x) + u64::from(at.x);
        let started = entered.last().map_or(0, |last| index(last.position) + 1);
        checking.progress(kind, &launch.kernel, CheckWork::AwaitingWorkgroup { started, of: grid.volume() });
        if offsets == [0, 0] {
            let second = |lookup: &Lookup| {
                let pc = lookup.frame(first, 0)?.address;
                let listing = lookup.listing(first, pc)?;
                let next = listing.instructions.iter().find(|it| listing.breakpoint_place(it.address) > pc);
                Ok::<_, Unavailable>(next.map(|next| next.address.0 - pc.0))
            };
            offsets[1] = gdb.gather(second).await?.context("the kernel has only one instruction")?;
        }
        offsets.reverse();
    }
}

fn at_start(lookup: &Lookup, places: &[Address]) -> Fact<Vec<EnteredWorkgroup>> {
    lookup.threads_listed()?;
    let placed = lookup.target.threads.iter().filter_map(|wave| Some((wave.wave()?.position?, wave)));
    let workgroups = placed
        .sorted_by_key(|(position, _)| *position)
        .chunk_by(|(position, _)| (position.cluster, position.workgroup));
    let entered = workgroups.into_iter().filter_map(|((_, position), waves)| {
        let is_at_start =
            |wave: &crate::session::Thread| wave.frame.as_ref().is_some_and(|it| places.contains(&it.address));
        let waves = waves.map(|(_, wave)| is_at_start(wave).then_some(wave.id)).collect::<Option<_>>()?;
        Some(EnteredWorkgroup { position, waves })
    });
    Ok(entered.collect())
}
