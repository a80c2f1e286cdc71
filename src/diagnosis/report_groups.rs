//! The `groups` part of the report: where the waves stand.

use serde::{Deserialize, Serialize};

use crate::session::{Lookup, PlaceGroup};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupReport {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub waves: usize,
    pub example: Option<String>,
}

pub(super) fn groups(lookup: &Lookup) -> Vec<GroupReport> {
    lookup.target.threads.census().groups.iter().map(|group| group_report(lookup, group)).collect()
}

/// Whether the program was found to hang at this stop. A fault outranks it.
pub(super) fn is_hang(_lookup: &Lookup) -> bool {
    false
}

fn group_report(lookup: &Lookup, group: &PlaceGroup) -> GroupReport {
    let source = group.frame.source.as_ref();
    GroupReport {
        function: group.frame.function.is_some().then(|| group.frame.name().to_owned()),
        file: source.map(|source| source.file.to_string()),
        line: source.map(|source| source.line),
        waves: group.threads.len(),
        example: lookup.thread(group.threads[0]).ok().and_then(|thread| Some(thread.wave()?.position?.to_string())),
    }
}
