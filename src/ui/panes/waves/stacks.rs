//! The grouping by whole stack. It can take one command for each thread, so they are fetched a batch at a time.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::row::{RowKey, TreeNode, TreeRow};
use crate::inspect::stacks::{self, SharedStacks, StackNode};
use crate::journal::DebuggerId;
use crate::protocol::{Backtrace, ThreadId, Unavailable};
use crate::session::{Lookup, Thread};

/// The driver sends about this many queries before the user's commands get a turn.
const BATCH: usize = 96;

/// The threads whose stacks are still to come. Nothing is asked while another grouping is shown.
#[derive(Default)]
pub struct StackFetch {
    stop: Option<(DebuggerId, usize, usize, usize, bool)>,
    /// One wave of each place, and the host's threads. These are asked for first.
    first: Vec<ThreadId>,
    /// The next one last. Until `first` is done, it is not known which of them need a command.
    left: Vec<ThreadId>,
    total: usize,
}

impl StackFetch {
    /// Wants the next batch. The number that it gives changes when the rows are worth building again.
    pub fn advance(&mut self, lookup: &Lookup) -> u64 {
        let target = lookup.target;
        let is_listed = target.threads.unlisted() == 0;
        let stop = (lookup.session.current, target.raw_stops, target.resumes, target.threads.len(), is_listed);
        if self.stop.replace(stop) != Some(stop) {
            self.left = target.threads.iter().rev().filter(|thread| !thread.running).map(|thread| thread.id).collect();
            self.total = self.left.len();
            let examples = SharedStacks::examples(lookup).map(|wave| wave.id);
            self.first = target.threads.wave_groups().hosts.iter().copied().chain(examples).collect();
        }
        if is_listed && !self.first.is_empty() {
            want_batch(lookup, &mut self.first);
            if self.first.is_empty() {
                let shared = SharedStacks::known(lookup);
                self.left.retain(|&id| target.threads.get(id).is_some_and(|thread| shared.of(thread).is_none()));
            }
        }
        if is_listed && self.first.is_empty() {
            want_batch(lookup, &mut self.left);
        }
        let progress_step = (!self.left.is_empty()).then(|| (self.total - self.left.len()).checked_ilog2());
        FxBuildHasher.hash_one((stop, self.first.len(), progress_step))
    }

    pub fn progress(&self) -> Option<String> {
        let count = |count: usize| indicatif::HumanCount(count as u64);
        (!self.left.is_empty())
            .then(|| format!("{} of {} stacks…", count(self.total - self.left.len()), count(self.total)))
    }
}

/// Takes away the threads at the end whose stacks have come, and wants the next ones.
fn want_batch(lookup: &Lookup, threads: &mut Vec<ThreadId>) {
    let is_pending = |thread| matches!(lookup.get(Backtrace { thread }), Err(Unavailable::Pending));
    while threads.pop_if(|thread| !is_pending(*thread)).is_some() {}
    threads.iter().rev().take(BATCH).for_each(|&thread| _ = is_pending(thread));
}

pub fn build(lookup: &Lookup, folds: &FxHashMap<RowKey, bool>, admits: impl FnMut(&Thread) -> bool) -> Vec<TreeRow> {
    let merged = stacks::merged(lookup, admits);
    let mut rows = Vec::new();
    merged.roots.iter().for_each(|root| add(&mut rows, folds, root, 0, 0));
    if !merged.unknown.is_empty() {
        let node = TreeNode::Frame { site: None, threads: merged.unknown, is_first: true };
        rows.push(TreeRow { depth: 0, node, key: None, is_open: false });
    }
    rows
}

/// Frames that do not fork stand under each other, or a host's stack would be indented off the pane.
fn add(rows: &mut Vec<TreeRow>, folds: &FxHashMap<RowKey, bool>, branch: &StackNode, depth: u8, parent: u64) {
    let path = FxBuildHasher.hash_one((parent, &branch.frames));
    let is_open = folds.get(&RowKey::Stack(path)).copied().unwrap_or(!branch.children.is_empty());
    for (index, site) in branch.frames.iter().enumerate() {
        let node =
            TreeNode::Frame { site: Some(site.clone().into()), threads: branch.threads.clone(), is_first: index == 0 };
        let key = (index + 1 == branch.frames.len()).then(|| Box::new(RowKey::Stack(path)));
        rows.push(TreeRow { depth, node, key, is_open });
    }
    if is_open {
        let depth = depth.saturating_add(1);
        branch.children.iter().for_each(|child| add(rows, folds, child, depth, path));
        let leaf = |&thread| TreeRow { depth, node: TreeNode::Thread(thread), key: None, is_open: false };
        rows.extend(branch.ending.iter().map(leaf));
    }
}
