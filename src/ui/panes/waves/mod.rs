//! The tree of inferiors, GPUs, dispatches and waves, with the host threads beside them.

mod filter;
mod groups;
mod label;
mod row;
mod stacks;
mod tree;

use anyhow::{Context, Result, bail};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use rustc_hash::FxHashMap;

use self::groups::Grouping;
use self::row::{RowKey, TreeNode, TreeRow};
use self::tree::TreeOptions;
use super::{Pane, PaneId};
use crate::journal::{DebuggerId, Focus};
use crate::protocol::{Fact, ThreadId, Unavailable};
use crate::report::words::counted;
use crate::session::Lookup;
use crate::ui::widgets::{Cursor, Move, draw_hint, take_bottom};
use crate::ui::{Action, ActionGroup, App, DrawContext};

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
        Action::new("filter", "Show only waves whose name, place or state holds every word", |app, text| {
            app.panes.waves.search(Some(text), false)
        })
        .takes("[TEXT]"),
    ],
};

#[derive(Default)]
pub struct WavesPane {
    grouping: Grouping,
    filter: String,
    /// The rows that the user opened or closed.
    folds: FxHashMap<RowKey, bool>,
    rows: Vec<TreeRow>,
    stacks: stacks::StackFetch,
    /// What the rows were built from. Without it they are built again.
    built: Option<(DebuggerId, u64, usize, crate::protocol::InferiorId)>,
    cursor: Cursor,
    followed: Option<(Option<ThreadId>, usize)>,
    /// Whether the cursor is on the focus, and so stays with it when the rows change.
    is_following: bool,
}

impl WavesPane {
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

    fn refresh(&mut self, cx: &DrawContext) {
        let target = cx.target;
        let version = match self.grouping {
            Grouping::Stack => self.stacks.advance(cx.lookup),
            _ => 2 * target.threads.version() + u64::from(target.sampling().is_some()),
        };
        let source = (cx.lookup.session.current, version, target.inferiors.len(), target.focus.inferior);
        let is_new = self.built.replace(source) != Some(source);
        if is_new {
            self.rows = tree::build(
                cx.lookup,
                &TreeOptions { grouping: self.grouping, filter: &self.filter, folds: &self.folds },
            );
        }
        let focus = (target.focus.thread, cx.lookup.session.stops);
        let has_moved = self.followed.replace(focus) != Some(focus);
        self.is_following |= has_moved
            && (cx.focused != PaneId::Waves || !self.rows.get(self.cursor.index).is_some_and(|row| row.holds(focus.0)));
        if self.is_following && (is_new || has_moved) {
            self.cursor.jump(self.rows.iter().rposition(|row| row.holds(focus.0)).unwrap_or(0));
        }
    }
}

impl Pane for WavesPane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        let placed = cx.lookup.threads_listed();
        self.refresh(cx);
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

    fn rows_needed(&mut self, cx: &DrawContext, _: u16) -> usize {
        self.refresh(cx);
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
