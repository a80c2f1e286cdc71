//! Decides how the waves are to be searched for a condition, and searches a recording.

mod condition;

use itertools::Itertools;

use super::built_ins::WaveInGrid;
use super::lanes::read::{evaluation_settings, is_private_scalar, private_storage};
use super::{LaneValue, expression, variables};
use crate::journal::{Coverage, Hit, SearchStep};
use crate::protocol::*;
use crate::session::{Lookup, Target, Thread};
pub use condition::Condition;

/// How the waves at one address are searched.
pub struct SearchPlan {
    /// The innermost frame that has the expression's names.
    pub frame: u32,
    /// `None` leaves each lane to GDB.
    pub shortcut: Option<Shortcut>,
}

pub struct Shortcut {
    pub condition: Condition,
    pub layouts: Vec<ScalarLayout>,
    pub wave_size: u32,
    /// Whether the variables have the same address in every wave, as they do in the kernel's own frame.
    pub is_fixed: bool,
}

/// The stopped waves by address, each list in the order of the grid.
pub fn waves_by_address(lookup: &Lookup) -> Fact<Vec<Vec<ThreadId>>> {
    lookup.threads_listed()?;
    let threads = &lookup.target.threads;
    let groups = threads.wave_groups().groups.iter().flat_map(|group| {
        let address = |id: &ThreadId| threads.get(*id)?.frame.as_ref().map(|frame| frame.address);
        group.threads.iter().copied().into_group_map_by(address).into_values().sorted()
    });
    let places = groups.collect_vec();
    match () {
        _ if places.is_empty() => Err(Unavailable::because("there is no stopped wave to search")),
        _ if !lookup.target.capabilities().lanes => {
            Err(Unavailable::because("this debugger cannot read lanes; searching needs ROCgdb"))
        }
        _ => Ok(places),
    }
}

/// How many more waves the launches of these waves have. A GPU holds only part of a large launch at a time.
pub fn absent_waves(lookup: &Lookup, stopped: &[ThreadId]) -> usize {
    let Ok(devices) = lookup.devices() else { return 0 };
    let dispatch_of = |thread: &ThreadId| lookup.target.threads.get(*thread)?.wave()?.dispatch;
    let absent_of = |(number, waves): (Option<u32>, Vec<ThreadId>)| {
        let dispatch = devices.dispatch(number)?;
        let wave_size = lookup.get(ExecMask { thread: waves[0] }).ok()?.wave_size;
        Some((dispatch.waves(wave_size) as usize).saturating_sub(waves.len()))
    };
    let by_dispatch = stopped.iter().copied().into_group_map_by(dispatch_of);
    by_dispatch.into_iter().sorted().filter_map(absent_of).fold(0, usize::saturating_add)
}

/// Tries the expression in one wave, on behalf of all the waves at the same address.
pub fn plan(lookup: &Lookup, thread: ThreadId, text: &str) -> Fact<SearchPlan> {
    let (stack, guard, exec) =
        (lookup.get(Backtrace { thread }), evaluation_settings(lookup), lookup.get(ExecMask { thread }));
    let (stack, guard, lane) = (stack?, guard?, exec?.active.first().or(Some(0)));
    let mut missing = Unavailable::because("the wave has no frame");
    for (level, frame) in (0..).zip(stack) {
        let site = EvaluationContext::new(Context { thread, frame: level, lane }, frame);
        let expressions = vec![expression::prepare(lookup, &site, text)?];
        let is_fixed = is_in_kernel_frame(lookup.thread(thread)?, stack);
        if let Some(shortcut) = shortcut(lookup, &site, text, is_fixed)? {
            return Ok(SearchPlan { frame: level, shortcut: Some(shortcut).filter(|_| is_fixed || level == 0) });
        }
        let tried = lookup.get(Inspect { site, guard: guard.clone(), expressions })?;
        match tried.first().map(|object| LaneValue::of(object.value.as_deref().map_err(String::as_str), "")) {
            Some(absent @ LaneValue::OutOfScope(_)) if level == 0 => missing = Unavailable::because(absent),
            Some(LaneValue::OutOfScope(_)) => {}
            _ => return Ok(SearchPlan { frame: level, shortcut: None }),
        }
    }
    Err(missing)
}

/// Whether all its frames are inlined into the kernel. A wave bears its kernel's name from ROCm 7.2.
fn is_in_kernel_frame(wave: &Thread, stack: &[Frame]) -> bool {
    let kernel =
        stack.last().and_then(|frame| Some(frame.name().split(['<', '(']).next()?.rsplit("::").next()?.to_owned()));
    stack.iter().map(|frame| frame.address).all_equal() && kernel.is_some() && wave.name.as_deref() == kernel.as_deref()
}

fn shortcut(lookup: &Lookup, site: &EvaluationContext, text: &str, is_fixed: bool) -> Fact<Option<Shortcut>> {
    let Some(condition) = Condition::read(text).filter(|_| site.dialect == ExpressionLanguage::C) else {
        return Ok(None);
    };
    let thread = site.context.thread;
    let locals = lookup.get(Variables { site: site.clone() });
    let storages = condition.names.iter().map(|name| private_storage(lookup, site, name)).collect_vec();
    let pointers = condition.containers.iter().map(|name| is_private_scalar(lookup, site, name)).collect_vec();
    let lacks_grid = condition.has_built_ins && WaveInGrid::of(lookup, thread)?.is_none();
    // The address may differ from lane to lane behind a pointer, and a bare name can also be a member of `*this`.
    let (locals, wave_size) = (locals?, lookup.get(ExecMask { thread })?.wave_size);
    let are_locals = condition.variables().all(|name| locals.iter().any(|local| local.name == name))
        && !pointers.into_iter().collect::<Fact<Vec<_>>>()?.contains(&true);
    let layouts: Option<Vec<_>> = storages.into_iter().map_ok(|storage| Some(storage?.layout)).try_collect()?;
    let layouts = layouts.filter(|layouts| are_locals && !lacks_grid && condition.supports_types(layouts));
    Ok(layouts.map(|layouts| Shortcut { condition, layouts, wave_size, is_fixed }))
}

pub fn coverage(target: &Target, frame: u32, waves: impl IntoIterator<Item = (ThreadId, WaveTestResult)>) -> Coverage {
    let mut all = Coverage::default();
    for (thread, WaveTestResult { lanes, problem }) in waves {
        let hit = target.threads.get(thread).filter(|_| !lanes.is_empty());
        let hits = Vec::from_iter(hit.map(|wave| Hit { thread, wave: wave.label(), frame, lanes }));
        all.add(Coverage { waves: 1, hits, untested: problem.is_some().into(), problem });
    }
    all
}

/// A whole search, from the variables that `:capture` recorded.
pub fn in_recording(lookup: &Lookup, text: &str) -> Fact<[SearchStep; 3]> {
    let waves = waves_by_address(lookup)?.concat();
    let too_hard = "a recording answers only conditions on local scalars, such as `isnan(x) || i >= n`";
    let condition =
        Condition::read(text).filter(|it| it.containers.is_empty()).ok_or(Unavailable::because(too_hard))?;
    let test = |thread, frame| {
        let site = variables::site(lookup, Context { thread, frame, lane: None })?;
        let storage = |name: &String| private_storage(lookup, &site, name)?.ok_or(Unavailable::because(too_hard));
        let storages: Vec<_> = condition.names.iter().map(storage).try_collect()?;
        let (layouts, lane_bytes): (Vec<_>, Vec<_>) = storages.iter().map(|it| (it.layout, &it.bytes[..])).unzip();
        let &Exec { active, wave_size } = lookup.get(ExecMask { thread })?;
        let wave = if condition.has_built_ins { WaveInGrid::of(lookup, thread)? } else { None };
        let lanes = condition.lanes(wave_size, &layouts, &lane_bytes, wave.as_ref());
        Ok(LaneSet(lanes.ok_or(Unavailable::because(too_hard))?.0 & active.0))
    };
    let mut all = Coverage::default();
    for &thread in &waves {
        let depth = lookup.peek(Backtrace { thread }).map_or(1, Vec::len) as u32;
        let mut outcomes = (0..depth).map(|frame| (frame, test(thread, frame)));
        let (frame, tested) = match outcomes.find(|(_, lanes)| *lanes != Err(Unavailable::NotRecorded)) {
            Some((frame, Ok(lanes))) => (frame, WaveTestResult { lanes, problem: None }),
            Some((_, Err(unavailable))) => (0, WaveTestResult::failed(unavailable)),
            None => (0, WaveTestResult::failed("its variables are not in this recording; `:capture` records them")),
        };
        all.add(coverage(lookup.target, frame, [(thread, tested)]));
    }
    match &all.problem {
        Some(problem) if all.untested == all.waves => {
            Err(Unavailable::because(format!("no wave could be searched: {problem}")))
        }
        _ => Ok([
            SearchStep::Began { expression: text.into(), waves: waves.len(), absent: absent_waves(lookup, &waves) },
            SearchStep::Covered(all),
            SearchStep::Ended,
        ]),
    }
}
