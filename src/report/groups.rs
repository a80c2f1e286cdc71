//! The `groups` part of the report: where the waves are and, after a hang, what they are doing.

use serde::Serialize;

use crate::diagnosis::hang::{self, Activity, HangGroup};
use crate::protocol::*;
use crate::session::Lookup;

#[derive(Clone, Debug, Serialize)]
pub struct GroupReport {
    #[serde(flatten)]
    pub place: CodePlace,
    pub waves: usize,
    pub example: Option<String>,
    pub activity: Option<Activity>,
    /// What the example wave reads, in every iteration.
    pub polls: Option<PollReport>,
    /// The waves that hold up a barrier.
    pub waits_for: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PollReport {
    /// In LDS, it begins with `local#`.
    pub address: String,
    pub value: Option<u64>,
    pub bytes: u32,
    pub lanes: LaneSet,
}

pub(super) fn groups(lookup: &Lookup) -> Vec<GroupReport> {
    match hang::groups(lookup.target) {
        Some(all) => all.groups.iter().map(|group| after_hang(lookup, group)).collect(),
        None => {
            let groups = lookup.target.threads.wave_groups().groups.iter();
            groups.map(|group| at_place(lookup, (&*group.frame).into(), &group.threads)).collect()
        }
    }
}

fn at_place(lookup: &Lookup, place: CodePlace, waves: &[ThreadId]) -> GroupReport {
    GroupReport {
        place,
        waves: waves.len(),
        example: position(lookup, waves[0]),
        activity: None,
        polls: None,
        waits_for: None,
    }
}

fn after_hang(lookup: &Lookup, group: &HangGroup) -> GroupReport {
    let waits_for = || group.waits_for.iter().filter_map(|&wave| position(lookup, wave)).collect();
    GroupReport {
        activity: group.activity,
        polls: group.iteration.as_ref().and_then(|iteration| iteration.poll).map(|poll| PollReport {
            address: super::words::address(poll.space, poll.address),
            value: poll.value,
            bytes: poll.bytes,
            lanes: poll.lanes,
        }),
        waits_for: (group.activity == Some(Activity::Barrier) && position(lookup, group.waves[0]).is_some())
            .then(waits_for),
        ..at_place(lookup, group.user_line(lookup), &group.waves)
    }
}

fn position(lookup: &Lookup, wave: ThreadId) -> Option<String> {
    Some(lookup.thread(wave).ok()?.wave()?.position?.to_string())
}
