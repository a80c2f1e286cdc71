//! Searches the active lanes of every stopped wave for a condition, a batch at a time.

use std::sync::Arc;

use anyhow::{Result, bail};
use futures_util::future::{OptionFuture, try_join_all};
use itertools::Itertools;

use crate::gdb::Debugger;
use crate::inspect::built_ins::WaveInGrid;
use crate::inspect::lanes::read;
use crate::inspect::search::{self, SearchPlan, Shortcut};
use crate::inspect::{expression, variables};
use crate::journal::{MessageKind, Note, SearchStep};
use crate::protocol::*;
use crate::session::Lookup;

/// Waves in a batch. Each kind takes about a tenth of a second, which is how long cancelling may take.
const READ_AT_ONCE: usize = 512;
const TESTED_AT_ONCE: usize = 16;

pub async fn find(gdb: &Debugger, text: String) -> Result<()> {
    let interrupts = gdb.interrupts();
    let places = gdb.gather(search::waves_by_address).await?;
    let stopped = places.concat();
    let (waves, absent) = (stopped.len(), gdb.gather(|lookup| search::absent_waves(lookup, &stopped)).await);
    gdb.note(Note::Searched(SearchStep::Began { expression: text.clone(), waves, absent }));
    let finder = LaneSearch { gdb, text: &text };
    'places: for place in places {
        let plan = gdb.gather(|lookup| search::plan(lookup, place[0], &text)).await;
        let is_quick = plan.as_ref().is_ok_and(|plan| plan.shortcut.is_some());
        for batch in place.chunks(if is_quick { READ_AT_ONCE } else { TESTED_AT_ONCE }) {
            let tested = match &plan {
                Ok(plan) => finder.test(plan, batch).await,
                Err(unavailable) => Err(unavailable.clone()),
            };
            // An interrupt can cut a command short, so this batch proves nothing.
            if gdb.interrupts() != interrupts {
                break 'places;
            }
            let tested = tested.unwrap_or_else(|unavailable| vec![WaveTestResult::failed(unavailable); batch.len()]);
            let frame = plan.as_ref().map_or(0, |plan| plan.frame);
            let covered = search::coverage(&gdb.target(), frame, batch.iter().copied().zip(tested));
            gdb.note(Note::Searched(SearchStep::Covered(covered)));
        }
    }
    gdb.note(Note::Searched(SearchStep::Ended));
    let Some(search) = gdb.target().search.clone() else { return Ok(()) };
    match &search.covered.problem {
        Some(problem) if search.covered.untested == waves && search.covered.hits.is_empty() => {
            bail!("cannot search for `{text}`: {problem}")
        }
        _ => gdb.message(MessageKind::Notice, crate::report::search::summary(&search)),
    }
    Ok(())
}

struct LaneSearch<'a> {
    gdb: &'a Debugger,
    text: &'a str,
}

impl LaneSearch<'_> {
    async fn test(&self, plan: &SearchPlan, waves: &[ThreadId]) -> Fact<Vec<WaveTestResult>> {
        match &plan.shortcut {
            Some(shortcut) => self.by_memory(shortcut, waves).await,
            None => self.by_lane(plan.frame, waves).await,
        }
    }

    async fn by_memory(&self, shortcut: &Shortcut, waves: &[ThreadId]) -> Fact<Vec<WaveTestResult>> {
        let Shortcut { condition, layouts, wave_size, is_fixed } = shortcut;
        let read = |(name, layout): (&String, &ScalarLayout)| {
            let (start, bytes) = layout.wave_range();
            let address = if *is_fixed { format!("{start:#x}") } else { wave_range_start(name, layout.wave_size) };
            self.read(ReadPrivate { threads: waves.into(), address, bytes })
        };
        let variables = try_join_all(condition.names.iter().zip(layouts).map(read)).await?;
        let in_grid = |lookup: &Lookup, wave| condition.has_built_ins.then(|| WaveInGrid::of(lookup, wave).ok()?)?;
        let in_grid = self.gdb.gather(|lookup| waves.iter().map(|&wave| in_grid(lookup, wave)).collect_vec()).await;
        let tests = waves.iter().enumerate().map(|(index, &thread)| {
            let lane_bytes: Option<Vec<_>> = variables.iter().map(|waves| waves.get(index)?.as_deref()).collect();
            let lanes = lane_bytes
                .and_then(|lane_bytes| condition.lanes(*wave_size, layouts, &lane_bytes, in_grid[index].as_ref()));
            // Where no lane matches, which of them are active does not matter.
            (lanes, lanes.filter(|lanes| !lanes.is_empty()).map(|_| self.gdb.ask(ExecMask { thread })))
        });
        let mut tested = Vec::new();
        for (lanes, exec) in tests.collect_vec() {
            tested.push(match (lanes, OptionFuture::from(exec).await.transpose()) {
                (None, _) => WaveTestResult::failed("private memory cannot be read"),
                (_, Err(unavailable)) => WaveTestResult::failed(unavailable),
                (Some(lanes), Ok(exec)) => {
                    WaveTestResult { lanes: LaneSet(lanes.0 & exec.map_or(0, |exec| exec.active.0)), problem: None }
                }
            });
        }
        Ok(tested)
    }

    async fn read(&self, query: ReadPrivate) -> Fact<Arc<Vec<Option<Vec<u8>>>>> {
        match self.gdb.ask(ReadPrivateAtOnce(query.clone())).await {
            Err(Unavailable::Refused(_)) => self.gdb.ask(query).await,
            read => read,
        }
    }

    async fn by_lane(&self, frame: u32, waves: &[ThreadId]) -> Fact<Vec<WaveTestResult>> {
        let guard = self.gdb.gather(read::evaluation_settings).await?;
        let prepare = |lookup: &Lookup, thread| {
            let site = variables::site(lookup, Context { thread, frame, lane: None })?;
            let test = expression::truth(&expression::prepare(lookup, &site, self.text)?, site.dialect);
            Fact::Ok((site, test))
        };
        if frame == 0 {
            let tests = self.gdb.gather(|lookup| waves.iter().map(|&wave| prepare(lookup, wave)).try_collect()).await?;
            return Ok(self.gdb.ask(TestLanes { guard, tests }).await?.to_vec());
        }
        // `lane apply` is not known to keep the frame.
        let test = |lookup: &Lookup, thread| {
            let (site, expression) = prepare(lookup, thread)?;
            let lanes = lookup.get(ExecMask { thread })?.active;
            let values = lookup.get(EvaluateInLanes { site, guard: guard.clone(), expression, lanes })?;
            let is_true = |text: &str| !["false", ".FALSE.", "0", "0x0"].contains(&text);
            let lanes = values.iter().filter(|(_, value)| value.as_deref().is_ok_and(is_true)).map(|(lane, _)| *lane);
            Fact::Ok(WaveTestResult {
                lanes: lanes.collect(),
                problem: values.iter().find_map(|(_, value)| value.clone().err()),
            })
        };
        Ok(self
            .gdb
            .gather(|lookup| {
                waves.iter().map(|&wave| test(lookup, wave).unwrap_or_else(WaveTestResult::failed)).collect()
            })
            .await)
    }
}
