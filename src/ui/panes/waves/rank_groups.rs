//! A job's ranks, grouped by place. Each rank's places are kept until that rank changes.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::diagnosis::rank_places::{RankAtPlace, RankPlace, rank_places};
use crate::journal::DebuggerId;
use crate::protocol::ThreadId;
use crate::session::{Lookup, RankName, RankState};

#[derive(Default)]
pub struct RankGroups {
    /// The odd ones first. A rank whose waves are at several places is in several groups.
    pub groups: Vec<Rc<RankGroup>>,
    /// Counts the changes of `groups`.
    pub version: u64,
    ranks: Vec<KnownRank>,
}

pub struct RankGroup {
    pub place: RankPlace,
    pub state: RankState,
    /// `ranks 0-6`.
    pub who: String,
    pub waves: usize,
    pub members: Vec<RankMember>,
}

#[derive(Clone, Copy)]
pub struct RankMember {
    pub name: RankName,
    pub debugger: DebuggerId,
    pub waves: usize,
    pub thread: Option<ThreadId>,
}

/// A row of the tree that is about ranks.
pub enum RankNode {
    /// The ranks at a place. The words for the place follow on this row if they fit.
    Group(Rc<RankGroup>, Option<String>),
    /// Those words, on a row of their own.
    Place(Rc<RankGroup>, String),
    Member(RankMember),
    Launcher(DebuggerId),
}

struct KnownRank {
    name: RankName,
    debugger: DebuggerId,
    /// The state from which `places` were worked out, if they lacked nothing.
    source: Option<(u64, bool)>,
    state: RankState,
    places: Vec<RankAtPlace>,
}

impl RankGroups {
    pub fn refresh(&mut self, lookup: &Lookup) {
        let ranks = lookup.session.ranks();
        let mut has_changed = ranks.len() != self.ranks.len();
        let mut known: FxHashMap<_, _> = self.ranks.drain(..).map(|known| (known.debugger, known)).collect();
        for rank in ranks {
            let source = Some((rank.target.version(), lookup.is_live()));
            let before = known.remove(&rank.debugger);
            if before.as_ref().is_some_and(|before| before.source == source) {
                self.ranks.extend(before);
                continue;
            }
            let own = lookup.without_wants().of(rank.debugger);
            let (places, state) = (rank_places(&own), rank.target.rank_state());
            let lacking = own.into_wants();
            has_changed |= before.is_none_or(|before| before.places != places || before.state != state);
            let source = source.filter(|_| lacking.is_empty());
            lacking.into_iter().for_each(|want| _ = lookup.want(want));
            self.ranks.push(KnownRank { name: rank.name, debugger: rank.debugger, source, state, places });
        }
        if has_changed {
            self.regroup();
        }
    }

    fn regroup(&mut self) {
        let places = self.ranks.iter().flat_map(|rank| rank.places.iter().map(move |at| (rank, at)));
        let groups = places.into_group_map_by(|(_, at)| &at.place).into_iter().map(|(place, members)| {
            let state = match place {
                RankPlace::Waves(..) | RankPlace::Host(..) => RankState::Stopped,
                _ => members.iter().map(|(rank, _)| rank.state).min().unwrap_or(RankState::Ended),
            };
            let member = |(rank, at): &(&KnownRank, &RankAtPlace)| RankMember {
                name: rank.name,
                debugger: rank.debugger,
                waves: at.waves,
                thread: at.thread,
            };
            let members = members.iter().map(member).collect_vec();
            let (who, waves) =
                (RankName::list(members.iter().map(|it| it.name)), members.iter().map(|it| it.waves).sum());
            Rc::new(RankGroup { place: place.clone(), state, who, waves, members })
        });
        let order =
            |it: &Rc<RankGroup>| (it.state, it.members.len(), it.members[0].name, it.waves, it.members[0].thread);
        self.groups = groups.sorted_by_key(order).collect();
        self.version += 1;
    }
}
