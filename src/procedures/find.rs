//! Searches the active lanes of every stopped wave for a condition, a batch at a time.

use anyhow::{Result, bail};
use futures_util::future::join_all;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::diagnosis::search::{self, Plan, Shortcut};
use crate::diagnosis::{across, expression, values};
use crate::gdb::Debugger;
use crate::journal::{Note, SearchStep, Tone};
use crate::protocol::*;
use crate::session::Lookup;

/// Waves in a batch. Each kind takes about a tenth of a second, which is how long cancelling may take.
const READ_AT_ONCE: usize = 512;
const TESTED_AT_ONCE: usize = 16;

pub async fn find(gdb: &Debugger, text: String) -> Result<()> {
    let interrupts = gdb.interrupts();
    // The panes are not served while this runs, and the map needs the dispatches.
    let places = gdb.gather(|lookup| search::places(lookup).inspect(|_| drop(lookup.devices()))).await?;
    let waves = places.iter().map(Vec::len).sum();
    gdb.note(Note::Searched(SearchStep::Began { expression: text.clone(), waves }));
    let mut finder = Finder { gdb, text: &text, has_python: true };
    'places: for place in places {
        let plan = gdb.gather(|lookup| search::plan(lookup, place[0], &text)).await;
        let is_quick = plan.as_ref().is_ok_and(|plan| plan.shortcut.is_some());
        for batch in place.chunks(if is_quick { READ_AT_ONCE } else { TESTED_AT_ONCE }) {
            let tested = match &plan {
                Ok(plan) => finder.test(plan, batch).await,
                Err(lack) => Err(lack.clone()),
            };
            // An interrupt can cut a command short, so this batch proves nothing.
            if gdb.interrupts() != interrupts {
                break 'places;
            }
            let tested = tested.unwrap_or_else(|lack| vec![Tested::failed(lack); batch.len()]);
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
        _ => gdb.say(Tone::Notice, search::summary(&search)),
    }
    Ok(())
}

struct Finder<'a> {
    gdb: &'a Debugger,
    text: &'a str,
    has_python: bool,
}

impl Finder<'_> {
    async fn test(&mut self, plan: &Plan, waves: &[ThreadId]) -> Fact<Vec<Tested>> {
        match &plan.shortcut {
            Some(shortcut) => self.by_memory(shortcut, waves).await,
            None => self.by_lane(plan.frame, waves).await,
        }
    }

    async fn by_memory(&mut self, shortcut: &Shortcut, waves: &[ThreadId]) -> Fact<Vec<Tested>> {
        let Shortcut { condition, layouts, is_fixed } = shortcut;
        let address = |(name, layout): (&String, &Layout)| match is_fixed {
            true => format!("{:#x}", layout.stretch().0),
            false => stretch_of(name, layout.wave_size),
        };
        let addresses = condition.names.iter().zip(layouts).map(address).collect_vec();
        let candidates = self.sift(shortcut, &addresses, waves).await.unwrap_or_else(|| waves.into());
        let read = |(address, layout): (String, &Layout)| {
            self.gdb.ask(ReadPrivate { threads: candidates.clone(), address, bytes: layout.stretch().1 })
        };
        let variables: Vec<_> =
            join_all(addresses.into_iter().zip(layouts).map(read)).await.into_iter().try_collect()?;
        let tests = candidates.iter().enumerate().map(|(index, &thread)| {
            let stretches: Option<Vec<_>> = variables.iter().map(|waves| waves.get(index)?.as_deref()).collect();
            let lanes = stretches.map(|stretches| search::matching(condition, layouts, &stretches));
            // Where no lane matches, which of them are active does not matter.
            let exec = lanes.filter(|lanes| !lanes.is_empty()).map(|_| self.gdb.ask(ExecMask { thread }));
            async move {
                let lanes = lanes.ok_or(Lack::because("private memory cannot be read"))?;
                let Some(exec) = exec else { return Ok(lanes) };
                Fact::Ok(LaneSet(lanes.0 & exec.await?.active.0))
            }
        });
        let tested = |lanes: Fact<_>| lanes.map_or_else(Tested::failed, |lanes| Tested { lanes, problem: None });
        let mut tested: FxHashMap<_, _> =
            candidates.iter().zip(join_all(tests).await.into_iter().map(tested)).collect();
        Ok(waves.iter().map(|wave| tested.remove(wave).unwrap_or_default()).collect())
    }

    /// The waves that are worth reading, if GDB's Python can tell.
    async fn sift(&mut self, shortcut: &Shortcut, addresses: &[String], waves: &[ThreadId]) -> Option<Vec<ThreadId>> {
        let letter = |layout: &Layout| match (layout.kind, layout.size) {
            (ScalarKind::Float, 4) => Some('f'),
            (ScalarKind::Signed, 4) => Some('i'),
            (ScalarKind::Unsigned, 4) => Some('I'),
            _ => None,
        };
        let letters: Vec<_> = shortcut.layouts.iter().map(letter).collect::<Option<_>>().filter(|_| self.has_python)?;
        let (wave_size, test) = (shortcut.layouts.first()?.wave_size, shortcut.condition.in_python());
        let variables = addresses.iter().cloned().zip(letters).collect();
        let sifted = self.gdb.ask(TestLanes::Sift(Sieve { threads: waves.into(), variables, wave_size, test })).await;
        self.has_python = sifted.is_ok();
        Some(
            waves
                .iter()
                .zip(sifted.ok()?.iter())
                .filter(|(_, tested)| !tested.lanes.is_empty())
                .map(|(wave, _)| *wave)
                .collect(),
        )
    }

    async fn by_lane(&self, frame: u32, waves: &[ThreadId]) -> Fact<Vec<Tested>> {
        let guard = self.gdb.gather(across::guard).await?;
        let prepare = |lookup: &Lookup, thread| {
            let site = values::site(lookup, Context { thread, frame, lane: None })?;
            let test = expression::truth(&expression::prepare(lookup, &site, self.text)?, site.dialect);
            Fact::Ok((site, test))
        };
        if frame == 0 {
            let tests = self.gdb.gather(|lookup| waves.iter().map(|&wave| prepare(lookup, wave)).try_collect()).await?;
            return Ok(self.gdb.ask(TestLanes::Each { guard, tests }).await?.to_vec());
        }
        // `lane apply` is not known to keep the frame.
        let test = |lookup: &Lookup, thread| {
            let (site, expression) = prepare(lookup, thread)?;
            let lanes = lookup.get(ExecMask { thread })?.active;
            let values = lookup.get(AcrossLanes { site, guard: guard.clone(), expression, lanes })?;
            let is_true = |text: &str| !["false", ".FALSE.", "0", "0x0"].contains(&text);
            let lanes = values.iter().filter(|(_, value)| value.as_deref().is_ok_and(is_true)).map(|(lane, _)| *lane);
            Fact::Ok(Tested {
                lanes: lanes.collect(),
                problem: values.iter().find_map(|(_, value)| value.clone().err()),
            })
        };
        Ok(self
            .gdb
            .gather(|lookup| waves.iter().map(|&wave| test(lookup, wave).unwrap_or_else(Tested::failed)).collect())
            .await)
    }
}
