//! An expression's value in every rank of a job: for the same work-item, or the host, in the same function.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::lanes::pattern::{Pattern, Unit};
use super::lanes::read::float_bytes;
use super::memo::LookupMemo;
use super::{LaneValue, Scalar, variables};
use crate::protocol::*;
use crate::session::{Lookup, RankName, RankState};

pub struct RankValues {
    /// In the order of the names, as are the ranks of each reason.
    pub values: Vec<(RankName, Scalar)>,
    pub pattern: Pattern,
    /// The ranks that have no value, by the reason.
    pub lacking: BTreeMap<String, Vec<RankName>>,
}

/// `site` is in the selected rank. Ranks that have ended are left out.
pub fn across_ranks(lookup: &Lookup, site: &EvaluationContext, expression: &str) -> Rc<RankValues> {
    thread_local!(static VALUES: LookupMemo<(EvaluationContext, String), Rc<RankValues>> = const { LookupMemo::new() });
    VALUES.with(|memo| memo.get(lookup, (site.clone(), expression.into()), |it| Rc::new(read(it, site, expression))))
}

fn read(lookup: &Lookup, site: &EvaluationContext, expression: &str) -> RankValues {
    let is_ranked = |name| matches!(name, RankName::Rank(_));
    let is_selected_ranked = lookup.session.rank(lookup.debugger).is_none_or(|rank| is_ranked(rank.name));
    let ranks = lookup.session.ranks().into_iter().filter(|rank| {
        is_ranked(rank.name) == is_selected_ranked
            && !matches!(rank.target.rank_state(), RankState::Ended | RankState::Failed)
    });
    let (mut values, mut lacking) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for rank in ranks.dedup_by(|one, next| one.name == next.name) {
        let other = lookup.of(rank.debugger);
        let own_site =
            if rank.debugger == lookup.debugger { Ok(site.clone()) } else { same_site(lookup, site, &other) };
        match own_site.and_then(|site| value(&other, &site, expression)) {
            Ok(value) => values.push((rank.name, value)),
            Err(why) => lacking.entry(why.to_string()).or_default().push(rank.name),
        }
    }
    let numbered = values.iter().map(|(name, value)| (name.number(), value.clone())).collect_vec();
    let pattern = Pattern::across(if is_selected_ranked { Unit::Rank } else { Unit::Process }, &numbered);
    RankValues { values, pattern, lacking }
}

fn same_site(selected: &Lookup, site: &EvaluationContext, other: &Lookup) -> Fact<EvaluationContext> {
    match other.target.rank_state() {
        RankState::Lost => return Err(Unavailable::Ended),
        state if !state.is_stopped() => return Err(Unavailable::Running),
        _ => {}
    }
    let threads = &other.target.threads;
    let candidates = match selected.thread(site.context.thread)?.wave().map(|wave| wave.position) {
        Some(position) => waves_at(other, position.ok_or(Unavailable::because("the wave's position is unknown"))?)?,
        None if site.context.lane.is_some() => return selected.threads_listed().and(Err(Unavailable::Pending)),
        None => {
            let stopped = other.target.focused_thread().filter(|thread| thread.is_host());
            stopped.into_iter().chain(threads.iter().next()).map(|thread| thread.id).collect()
        }
    };
    for &thread in &candidates {
        let mut stack = (0..).zip(other.get(Backtrace { thread })?);
        if let Some((level, frame)) = stack.find(|(_, frame)| frame.name() == site.function) {
            return Ok(EvaluationContext::new(Context { thread, frame: level, lane: site.context.lane }, frame));
        }
    }
    Err(Unavailable::because(if candidates.is_empty() { "no such wave" } else { "in another function" }))
}

/// The waves at a position in the grid, which is one for each dispatch that has it.
pub fn waves_at(lookup: &Lookup, position: Position) -> Fact<Vec<ThreadId>> {
    let threads = &lookup.target.threads;
    if threads.unlisted() > 0 && !lookup.session.is_worth_listing(lookup.debugger) {
        return lookup.get(FindWaves { position: position.to_string() }).cloned();
    }
    lookup.threads_listed()?;
    let entries = threads.wave_groups().entries.iter();
    Ok(entries.filter(|entry| entry.position == Some(position)).map(|entry| entry.thread).collect())
}

fn value(lookup: &Lookup, site: &EvaluationContext, expression: &str) -> Fact<Scalar> {
    let row = variables::watch_row(lookup, site, expression);
    if let Some(lane) = site.context.lane
        && !lookup.get(ExecMask { thread: site.context.thread })?.active.contains(lane)
    {
        return Err(Unavailable::because("inactive lane"));
    }
    match &row.reading {
        _ if row.stale => Err(Unavailable::Pending),
        LaneValue::Value(text) => Ok(Scalar::read(text, float_bytes(&row.type_name, [&**text].into_iter()))),
        absent => Err(Unavailable::because(absent)),
    }
}
