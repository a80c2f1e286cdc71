//! The tree of inferiors, GPUs, dispatches and waves, with the host threads beside them. In a job, its ranks come first.

mod filter;
mod groups;
mod label;
mod rank_groups;
mod rank_rows;
mod row;
mod stacks;
mod tree;

use anyhow::{Context, Result, bail};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use rustc_hash::FxHashMap;

use self::groups::Grouping;
use self::rank_groups::{RankGroups, RankNode};
use self::row::{RowKey, TreeNode, TreeRow};
use self::tree::TreeOptions;
use super::{Pane, PaneId};
use crate::journal::{DebuggerId, Focus, Note};
use crate::protocol::{Fact, ThreadId, Unavailable};
use crate::report::rank_places::wordings;
use crate::report::words::counted;
use crate::session::Lookup;
use crate::ui::widgets::{Cursor, Move, draw_hint, take_bottom};
use crate::ui::{Action, ActionGroup, App, DrawContext};

const MAX_PLACES_IN_BAR: usize = 4;

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Waves pane",
    pane: Some(PaneId::Waves),
    actions: &[
        Action::new("select-wave", "Select this wave, or the first of this group", select)
            .keys(&["enter"])
            .hint("select"),
        Action::new("fold", "Expand or collapse this row", |app, _| {
            app.panes.waves.fold(None);
            Ok(())
        })
        .keys(&["space"])
        .hint("fold"),
        Action::new("group", "Group the waves another way", group)
            .takes("[place|workgroup|queue|state|stack]")
            .keys(&["b"])
            .hint("group by"),
        Action::new("choose-ranks", "Let continue, step and interrupt act on this row's ranks only", choose_ranks)
            .keys(&["="]),
        Action::new("filter", "Show only waves whose name, place or state holds every word", |app, text| {
            app.panes.waves.search(Some(text), false)
        })
        .takes("[TEXT]"),
    ],
};

/// The debugger, its threads' version, its inferiors, the focused one, and in a job the groups' version and the width.
type RowSource = (DebuggerId, u64, usize, crate::protocol::InferiorId, Option<(u64, u16)>);

#[derive(Default)]
pub struct WavesPane {
    grouping: Grouping,
    filter: String,
    /// The rows that the user opened or closed.
    folds: FxHashMap<RowKey, bool>,
    rows: Vec<TreeRow>,
    stacks: stacks::StackFetch,
    ranks: RankGroups,
    /// As last drawn.
    height: usize,
    /// What the rows were built from. Without it they are built again.
    built: Option<RowSource>,
    cursor: Cursor,
    followed: Option<(Option<ThreadId>, usize, DebuggerId)>,
    /// Whether the cursor is on the focus, and so stays with it when the rows change.
    is_following: bool,
}

impl WavesPane {
    /// Where a job's stopped ranks are, in few words, the odd ones first.
    pub fn rank_places(&mut self, cx: &DrawContext) -> Vec<String> {
        self.ranks.refresh(cx.lookup);
        let groups = self.ranks.groups.iter().filter(|group| group.state.is_stopped()).take(MAX_PLACES_IN_BAR);
        groups
            .filter_map(|group| Some(format!("{}: {}", group.who, wordings(&group.place, group.waves).pop()?)))
            .collect()
    }

    /// Opens, closes or, with `None`, toggles the row under the cursor.
    fn fold(&mut self, open: Option<bool>) {
        let Some(row) = self.rows.get(self.cursor.index) else { return };
        self.is_following = false;
        match &row.key {
            Some(key) if open != Some(row.is_open) => {
                self.folds.insert(RowKey::clone(key), !row.is_open);
                self.built = None;
            }
            _ if open == Some(false) => {
                self.cursor.index =
                    self.rows[..self.cursor.index].iter().rposition(|parent| parent.depth < row.depth).unwrap_or(0)
            }
            _ => {}
        }
    }

    fn refresh(&mut self, cx: &DrawContext, width: u16) {
        self.ranks.refresh(cx.lookup);
        let job = cx.lookup.session.is_job().then_some((self.ranks.version, width));
        let target = cx.target;
        let version = match self.grouping {
            Grouping::Stack => self.stacks.advance(cx.lookup),
            _ => 2 * target.threads.version() + u64::from(target.sampling().is_some()),
        };
        let source = (cx.lookup.session.current, version, target.inferiors.len(), target.focus.inferior, job);
        let is_new = self.built.replace(source) != Some(source);
        if is_new {
            let shape = TreeOptions { grouping: self.grouping, filter: &self.filter, folds: &self.folds };
            let session = cx.lookup.session;
            // A launcher's threads say nothing, unless it is being debugged.
            let is_idle_launcher =
                job.is_some() && session.rank(session.current).is_none() && !target.rank_state().is_stopped();
            self.rows = if is_idle_launcher { Vec::new() } else { tree::build(cx.lookup, &shape) };
            if job.is_some() {
                self.rows = rank_rows::around(cx.lookup, &self.ranks, &shape, width, std::mem::take(&mut self.rows));
            }
        }
        let focus = (target.focus.thread, cx.lookup.session.stops, cx.lookup.debugger);
        let has_moved = self.followed.replace(focus) != Some(focus);
        self.is_following |= has_moved
            && (cx.focused != PaneId::Waves
                || !self.rows.get(self.cursor.index).is_some_and(|row| row.holds(focus.0) || is_of_rank(row, focus.2)));
        if self.is_following && (is_new || has_moved) {
            // Where a job's groups would scroll out of view, the cursor stays among them.
            let is_worth_scrolling = |&index: &usize| {
                job.is_none()
                    || self.rows.len() <= self.height
                    || self.rows[index].depth > 3
                    || self.grouping != Grouping::Place
            };
            let own = self.rows.iter().rposition(|row| row.holds(focus.0)).filter(is_worth_scrolling);
            self.cursor.jump(own.or_else(|| self.rows.iter().position(|row| is_of_rank(row, focus.2))).unwrap_or(0));
        }
    }
}

impl Pane for WavesPane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        let placed = cx.lookup.threads_listed();
        self.height = area.height.into();
        self.refresh(cx, area.width);
        let unplaced = cx.target.threads.unlisted();
        if let (Err(unavailable), 1..) = (placed, unplaced) {
            let hint = if unavailable == Unavailable::Pending {
                format!("placing {}…", counted(unplaced, "thread"))
            } else {
                format!("{}: {unavailable}", counted(unplaced, "thread"))
            };
            draw_hint(cx, hint, take_bottom(&mut area, 1), buf);
        } else if cx.target.has_ended() && cx.target.threads.running() > 0 {
            draw_hint(cx, Unavailable::Ended.to_string(), take_bottom(&mut area, 1), buf);
        }
        if let Some(progress) = self.stacks.progress().filter(|_| self.grouping == Grouping::Stack) {
            draw_hint(cx, progress, take_bottom(&mut area, 1), buf);
        }
        for (row, index) in area.rows().zip(self.cursor.window(self.rows.len(), area.height)) {
            if index == self.cursor.index {
                buf.set_style(row, cx.selection(PaneId::Waves));
            }
            label::draw(cx, &self.rows[index], row, buf);
        }
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn rows_needed(&mut self, cx: &DrawContext, width: u16) -> usize {
        self.refresh(cx, width);
        self.rows.len() + usize::from(cx.target.threads.unlisted() > 0 || self.grouping == Grouping::Stack)
    }

    fn title(&self, _: &DrawContext) -> Option<String> {
        let filter = if self.filter.is_empty() { String::new() } else { format!(" · /{}", self.filter) };
        Some(format!("Waves · by {}{filter}", self.grouping.word()))
    }

    fn go(&mut self, resume_kind: Move) {
        self.is_following = false;
        match resume_kind {
            Move::Left | Move::Right => self.fold(Some(resume_kind == Move::Right)),
            _ => self.cursor.go(resume_kind),
        }
    }

    fn click(&mut self, at: Position) -> Option<String> {
        self.is_following = false;
        let row = self.cursor.click(at.y).then(|| &self.rows[self.cursor.index])?;
        Some(if row.key.is_some() && at.x <= u16::from(row.depth) + 1 { "fold" } else { "select-wave" }.into())
    }

    fn search(&mut self, pattern: Option<&str>, _: bool) -> Result<()> {
        self.filter = pattern
            .context("the tree is filtered, not searched; press / and then enter to show all of it")?
            .to_lowercase();
        (self.built, self.is_following) = (None, true);
        Ok(())
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        let thread = self
            .rows
            .get(self.cursor.index)
            .and_then(TreeRow::first_thread)
            .ok_or(Unavailable::because("there is no wave on this row"))?;
        Ok(lookup.thread(thread)?.label())
    }
}

fn select(app: &mut App, _: &str) -> Result<()> {
    let pane = &mut app.panes.waves;
    let row = pane.rows.get(pane.cursor.index).context("the tree is empty")?;
    match (row.first_thread(), &row.node) {
        (Some(thread), _) => app.focus_thread(thread)?,
        (None, TreeNode::Ranks(node)) => {
            let session = app.engine.session();
            let (debugger, thread) = node.member(session.current);
            let target = session.target(debugger);
            // The thread that the rank has in focus stays so, if it is at this place.
            let other = thread.and_then(|id| target.threads.get(id)).filter(|thread| {
                let line = |thread: &crate::session::Thread| Some(thread.frame.as_ref()?.source.clone());
                target.focused_thread().and_then(line) != line(thread)
            });
            let note = other.map_or(Note::RankSelected, |thread| Note::Focused(target.focus_on(thread)));
            app.engine.note(debugger, note);
        }
        (None, &TreeNode::Inferior(inferior)) => {
            let session = app.session();
            let target = session.current_target();
            let thread = target.threads.of(inferior).min_by_key(|thread| (thread.running, !thread.is_wave()));
            app.set_focus(thread.map_or(Focus::on_inferior(inferior), |thread| target.focus_on(thread)));
        }
        _ => pane.fold(None),
    }
    Ok(())
}

fn is_of_rank(row: &TreeRow, debugger: DebuggerId) -> bool {
    matches!(&row.node, TreeNode::Ranks(node) if node.member(debugger).0 == debugger)
}

fn choose_ranks(app: &mut App, _: &str) -> Result<()> {
    let pane = &app.panes.waves;
    let node = pane.rows.get(pane.cursor.index).map(|row| &row.node);
    match node {
        Some(TreeNode::Ranks(node)) if !matches!(node, RankNode::Launcher(_)) => {
            let numbers = itertools::sorted(node.names().into_iter().map(|name| name.number().into()));
            app.perform(&format!("ranks {}", crate::protocol::ranges(numbers)))
        }
        _ => bail!("this row names no ranks"),
    }
}

fn group(app: &mut App, word: &str) -> Result<()> {
    let pane = &mut app.panes.waves;
    let next = Grouping::ALL
        .iter()
        .cycle()
        .skip_while(|&&grouping| grouping != pane.grouping)
        .nth(1)
        .filter(|_| word.is_empty());
    let Some(&grouping) = next.or(Grouping::ALL.iter().find(|grouping| grouping.word().eq_ignore_ascii_case(word)))
    else {
        bail!(
            "waves are grouped by {}, not by `{word}`",
            itertools::join(Grouping::ALL.iter().map(|grouping| grouping.word()), ", ")
        );
    };
    (pane.grouping, pane.built, pane.is_following) = (grouping, None, true);
    app.layout.reveal(PaneId::Waves);
    Ok(())
}
