//! Builds the tree's rows as one flat vector.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::filter::Filter;
use super::groups::{self, Grouping, TreeGroup};
use super::row::{RowKey, TreeNode, TreeRow};
use crate::protocol::{InferiorId, ThreadId};
use crate::session::{DispatchKey, Lookup, Thread};

/// With more inferiors than this, only the focused one starts open.
const FEW_INFERIORS: usize = 4;

pub struct TreeOptions<'a> {
    pub grouping: Grouping,
    pub filter: &'a str,
    pub folds: &'a FxHashMap<RowKey, bool>,
}

pub fn build(lookup: &Lookup, shape: &TreeOptions) -> Vec<TreeRow> {
    let target = lookup.target;
    let filter = Filter::new(target, shape.filter);
    if shape.grouping == Grouping::Stack {
        let admitted: Option<FxHashSet<_>> = (!filter.admits_all()).then(|| filter.threads().collect());
        let admits = |thread: &Thread| admitted.as_ref().is_none_or(|admitted| admitted.contains(&thread.id));
        return super::stacks::build(lookup, shape.folds, admits);
    }
    let mut groups = groups::group(target, shape.grouping, &filter.waves());
    let mut hosts = filter.hosts().map(|host| (host.inferior, host.id)).into_group_map();

    let mut builder = TreeBuilder { rows: Vec::new(), folds: shape.folds };
    for &inferior in target.inferiors.keys() {
        let later = groups.split_off(&DispatchKey {
            inferior: InferiorId(inferior.0.saturating_add(1)),
            agent: None,
            dispatch: None,
        });
        let own = std::mem::replace(&mut groups, later);
        let is_usually_open = target.inferiors.len() <= FEW_INFERIORS || inferior == target.focus.inferior;
        if !builder.branch(0, TreeNode::Inferior(inferior), RowKey::Inferior(inferior), is_usually_open) {
            continue;
        }
        let has_waves = !own.is_empty();
        builder.gpus(own, shape);
        if let Some(threads) = hosts.remove(&inferior)
            && builder.branch(1, TreeNode::Host(threads.clone()), RowKey::Host(inferior), !has_waves)
        {
            builder.leaves(2, &threads);
        }
    }
    builder.rows
}

struct TreeBuilder<'a> {
    rows: Vec<TreeRow>,
    folds: &'a FxHashMap<RowKey, bool>,
}

impl TreeBuilder<'_> {
    /// Gives whether the row is open.
    fn branch(&mut self, depth: u8, node: TreeNode, key: RowKey, is_usually_open: bool) -> bool {
        let is_open = self.folds.get(&key).copied().unwrap_or(is_usually_open);
        self.rows.push(TreeRow { depth, node, key: Some(Box::new(key)), is_open });
        is_open
    }

    fn leaves(&mut self, depth: u8, threads: &[ThreadId]) {
        self.rows.extend(threads.iter().map(|&thread| TreeRow {
            depth,
            node: TreeNode::Thread(thread),
            key: None,
            is_open: false,
        }));
    }

    fn gpus(&mut self, dispatches: BTreeMap<DispatchKey, Vec<TreeGroup>>, shape: &TreeOptions) {
        let count = |groups: &[TreeGroup]| groups.iter().map(|group| group.wave_entries.len()).sum::<usize>();
        let mut per_agent = BTreeMap::<_, usize>::new();
        dispatches.iter().for_each(|(dispatch, groups)| *per_agent.entry(dispatch.agent).or_default() += count(groups));
        let mut is_gpu_open = false;
        for (dispatch @ DispatchKey { inferior, agent, dispatch: number }, groups) in dispatches {
            let (waves, example) =
                (count(&groups), groups.iter().map(|group| group.wave_entries[0].thread).min().unwrap_or(ThreadId(0)));
            if let Some(waves) = per_agent.remove(&agent) {
                is_gpu_open =
                    self.branch(1, TreeNode::Gpu { agent, waves, example }, RowKey::Gpu(inferior, agent), true);
            }
            let has_dispatches = shape.grouping != Grouping::Queue;
            if !is_gpu_open
                || (has_dispatches
                    && !self.branch(2, TreeNode::Dispatch { number, waves, example }, RowKey::Dispatch(dispatch), true))
            {
                continue;
            }
            let depth = 2 + u8::from(has_dispatches);
            for group in groups {
                let key = RowKey::Group(dispatch, group.heading.clone());
                if self.branch(depth, TreeNode::Group(Box::new(group)), key, !shape.filter.is_empty()) {
                    let threads = self.rows.last().map(|row| row.threads().collect_vec()).unwrap_or_default();
                    self.leaves(depth + 1, &threads);
                }
            }
            if has_dispatches && shape.filter.is_empty() {
                self.rows.push(TreeRow {
                    depth,
                    node: TreeNode::Residency { number, waves, example },
                    key: None,
                    is_open: false,
                });
            }
        }
    }
}
