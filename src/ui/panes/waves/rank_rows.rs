//! The rows that a job adds to the tree: its ranks by place, then the selected rank's own tree, then the launcher.

use ratatui::text::Span;

use super::groups::Grouping;
use super::rank_groups::{RankGroups, RankMember, RankNode};
use super::row::{RowKey, TreeNode, TreeRow};
use super::tree::TreeOptions;
use crate::diagnosis::rank_places::RankPlace;
use crate::journal::DebuggerId;
use crate::report::rank_places::wordings;
use crate::report::words::counted;
use crate::session::{Lookup, RankName};
use crate::theme::Role;
use crate::ui::panes::fault::hang;
use crate::ui::{DrawContext, job_bar};

/// The columns of a row's fold mark and state.
const MARKS: usize = 4;

/// `own` are the selected rank's rows.
pub fn around(lookup: &Lookup, ranks: &RankGroups, shape: &TreeOptions, width: u16, own: Vec<TreeRow>) -> Vec<TreeRow> {
    let session = lookup.session;
    let leaf = |depth, node| TreeRow { depth, node: TreeNode::Ranks(node), key: None, is_open: false };
    let (mut rows, mut own) = (Vec::new(), own.into_iter());
    if shape.grouping == Grouping::Place {
        for group in &ranks.groups {
            let texts = wordings(&group.place, group.waves);
            let whole = format!("{} {}", group.who, texts[0]).to_lowercase();
            if !shape.filter.split_whitespace().all(|word| whole.contains(word)) {
                continue;
            }
            let fits = |used: usize| move |text: &&String| used + text.chars().count() <= width.into();
            // A second row is better than a wording that leaves the place or the noun out.
            let preferred = if matches!(group.place, RankPlace::Host(..)) { 2 } else { 1 };
            let beside = texts.iter().take(preferred).find(fits(MARKS + group.who.len() + 2)).cloned();
            let below = beside.is_none().then(|| texts.iter().find(fits(MARKS)).or(texts.last()).cloned()).flatten();
            let key = RowKey::Ranks(group.place.clone());
            let is_open = shape.folds.get(&key).copied().unwrap_or(false);
            let node = TreeNode::Ranks(RankNode::Group(group.clone(), beside));
            rows.push(TreeRow { depth: 0, node, key: Some(Box::new(key)), is_open });
            rows.extend(below.map(|text| leaf(2, RankNode::Place(group.clone(), text))));
            rows.extend(group.members.iter().filter(|_| is_open).map(|&member| leaf(2, RankNode::Member(member))));
        }
    } else {
        for rank in session.ranks() {
            if rank.debugger == lookup.debugger {
                rows.extend(&mut own);
            } else {
                let member = RankMember { name: rank.name, debugger: rank.debugger, waves: 0, thread: None };
                rows.push(leaf(0, RankNode::Member(member)));
            }
        }
    }
    let is_root_shown = lookup.debugger == session.root() && own.len() > 0;
    rows.extend(own);
    let launcher = Some(session.root()).filter(|&root| !is_root_shown && session.rank(root).is_none());
    rows.extend(launcher.map(|root| leaf(0, RankNode::Launcher(root))));
    rows
}

impl RankNode {
    /// The rank that the row selects, and a thread of it. In a group that is the selected rank, if it is there.
    pub fn member(&self, selected: DebuggerId) -> (DebuggerId, Option<crate::protocol::ThreadId>) {
        let member = match self {
            Self::Launcher(debugger) => return (*debugger, None),
            Self::Member(member) => member,
            Self::Group(group, _) | Self::Place(group, _) => {
                group.members.iter().find(|member| member.debugger == selected).unwrap_or(&group.members[0])
            }
        };
        (member.debugger, member.thread)
    }

    pub fn names(&self) -> Vec<RankName> {
        match self {
            Self::Group(group, _) | Self::Place(group, _) => group.members.iter().map(|member| member.name).collect(),
            Self::Member(member) => vec![member.name],
            Self::Launcher(_) => Vec::new(),
        }
    }

    /// The row's main words, and a detail for where there is room.
    pub fn describe<'a>(&self, cx: &DrawContext) -> (Vec<Span<'a>>, String) {
        let mark = |state| {
            let (role, glyph) = job_bar::mark(state);
            cx.span(role, format!("{glyph} "))
        };
        let session = cx.lookup.session;
        match self {
            Self::Group(group, beside) => {
                let mark = match group.place {
                    RankPlace::Waves(_, activity @ Some(_)) => hang::glyph(cx, activity),
                    _ => mark(group.state),
                };
                let who = cx.span(Role::WaveCount, format!("{}:", group.who));
                let place = beside.iter().map(|text| cx.span(Role::Text, format!(" {text}")));
                ([mark, who].into_iter().chain(place).collect(), String::new())
            }
            Self::Place(_, text) => (vec![cx.span(Role::Text, text.clone())], String::new()),
            Self::Member(member) => {
                let target = session.target(member.debugger);
                let role = if member.debugger == cx.lookup.debugger { Role::CurrentMarker } else { Role::Text };
                let waves = (member.waves > 0).then(|| counted(member.waves, "wave"));
                let host = target.process.as_ref().and_then(|process| process.host.clone());
                let spans = vec![mark(target.rank_state()), cx.span(role, member.name.to_string())];
                (spans, itertools::join(waves.into_iter().chain(host), " · "))
            }
            Self::Launcher(debugger) => {
                let program =
                    session.info.program.as_ref().map_or("launcher".into(), |program| program.file_name().into_owned());
                let target = session.target(*debugger);
                let detail = target.ending().map_or("launcher".into(), ToString::to_string);
                (vec![mark(target.rank_state()), cx.span(Role::Dim, program)], detail)
            }
        }
    }
}

/// The heading of the selected rank's own tree, and its detail.
pub fn heading(lookup: &Lookup) -> Option<(String, String)> {
    let rank = lookup.session.rank(lookup.debugger)?;
    let process = rank.target.process.as_deref();
    let program = process.map(|process| &process.program).or(lookup.session.info.program.as_ref());
    let pid = process.filter(|process| process.rank.is_some()).map(|process| format!("pid {}", process.pid));
    let host = process.and_then(|process| Some(format!("on {}", process.host.as_ref()?)));
    let detail = [program.map(|program| program.file_name().into_owned()), pid, host];
    Some((rank.name.to_string(), itertools::join(detail.into_iter().flatten(), " ")))
}
