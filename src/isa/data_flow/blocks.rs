//! Splits a function into basic blocks, and finds the branches at which its lanes part.

use std::ops::Range;

use crate::isa::Listing;
use crate::isa::flow::{Transfer, transfer};
use crate::isa::graph::Graph;
use crate::isa::text::split_mnemonic;

pub(super) struct Block {
    /// Positions in the listing.
    pub instructions: Range<usize>,
    /// Those that skip code come last, the innermost first.
    pub incoming: Vec<Edge>,
    /// The last block that every path to this one passes. The first block has itself.
    pub dominator: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub from: usize,
    /// For a conditional branch, whether this is where it jumps to.
    pub is_taken: Option<bool>,
    pub kind: EdgeKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum EdgeKind {
    Plain,
    /// The wave takes it if no lane is active. So it is also the path of each lane that is switched off there.
    Skip,
    /// The wave takes it when the last lane has left a loop, which follows this block.
    LoopExit {
        before_loop: usize,
    },
}

/// The blocks that `start` leads to through `allowed` positions, each before its successors, apart from loops.
/// No path goes on from `end`.
pub(super) fn blocks(
    listing: &Listing,
    graph: &Graph,
    start: usize,
    allowed: &[bool],
    end: Option<usize>,
) -> Vec<Block> {
    let next =
        |index: usize| graph.successors[index].iter().copied().filter(move |&to| allowed[to] && Some(index) != end);
    let last_of_block = |mut index: usize| {
        let is_straight = |index: usize| matches!(transfer(listing[index].1), None | Some(Transfer::Call));
        while is_straight(index) && next(index).any(|to| to != start && graph.predecessors[to].len() == 1) {
            index += 1;
        }
        index
    };
    let (mut order, mut is_seen) = (Vec::new(), vec![false; listing.len()]);
    let mut pending = vec![(start, None)];
    while let Some((first, finished)) = pending.pop() {
        match finished {
            Some(last) => order.push(first..last + 1),
            None if std::mem::replace(&mut is_seen[first], true) => {}
            None => {
                let last = last_of_block(first);
                pending.push((first, Some(last)));
                pending.extend(next(last).map(|to| (to, None)));
            }
        }
    }
    let mut blocks: Vec<_> = order
        .into_iter()
        .rev()
        .map(|instructions| Block { instructions, incoming: Vec::new(), dominator: 0 })
        .collect();
    let mut numbers = vec![0; listing.len()];
    blocks.iter().enumerate().for_each(|(number, block)| numbers[block.instructions.start] = number);
    for from in 0..blocks.len() {
        let last = blocks[from].instructions.end - 1;
        let is_conditional = transfer(listing[last].1) == Some(Transfer::Conditional);
        for to in next(last) {
            let has_one_target = graph.successors[last].iter().all(|&other| other == to);
            let is_taken = (is_conditional && !has_one_target).then_some(to != last + 1);
            blocks[numbers[to]].incoming.push(Edge { from, is_taken, kind: EdgeKind::Plain });
        }
    }
    classify_edges(listing, &mut blocks);
    blocks
}

fn classify_edges(listing: &Listing, blocks: &mut [Block]) {
    let dominators = dominators(blocks);
    let dominates = |above: usize, mut block: usize| {
        while block > above {
            block = dominators[block];
        }
        block == above
    };
    for to in 0..blocks.len() {
        let mut edges = blocks[to].incoming.clone();
        edges.sort_by_key(|edge| std::cmp::Reverse(edge.from));
        let sources: Vec<_> = edges.iter().map(|edge| edge.from).collect();
        let mut may_skip = sources.iter().all(|&from| from < to);
        // From the outermost in: once an edge is no skip, those inside it cannot be told apart by their masks.
        for (position, edge) in edges.iter_mut().enumerate().rev() {
            let is_without_lanes = match split_mnemonic(listing[blocks[edge.from].instructions.end - 1].1).0 {
                "s_cbranch_execz" => edge.is_taken == Some(true),
                "s_cbranch_execnz" => edge.is_taken == Some(false),
                _ => false,
            };
            edge.kind = match is_without_lanes.then(|| loop_header(blocks, edge.from, to, &dominates)) {
                Some(Some(header)) => EdgeKind::LoopExit { before_loop: dominators[header] },
                Some(None) if may_skip && sources[..position].iter().all(|&inner| dominates(edge.from, inner)) => {
                    EdgeKind::Skip
                }
                _ => EdgeKind::Plain,
            };
            may_skip &= edge.kind == EdgeKind::Skip;
        }
        (blocks[to].incoming, blocks[to].dominator) = (edges, dominators[to]);
    }
}

/// The immediate dominator of each block, by the method of Cooper, Harvey and Kennedy.
fn dominators(blocks: &[Block]) -> Vec<usize> {
    let mut dominators = vec![usize::MAX; blocks.len()];
    dominators[0] = 0;
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (number, block) in blocks.iter().enumerate().skip(1) {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    (a, b) = (dominators[a.max(b)], a.min(b));
                }
                a
            };
            let sources = block.incoming.iter().map(|edge| edge.from).filter(|&from| dominators[from] != usize::MAX);
            let dominator = sources.reduce(common).unwrap_or(0);
            has_changed |= std::mem::replace(&mut dominators[number], dominator) != dominator;
        }
    }
    dominators
}

/// The first block of the loop that holds `inside` and not `outside`, if there is one.
fn loop_header(
    blocks: &[Block],
    inside: usize,
    outside: usize,
    dominates: &impl Fn(usize, usize) -> bool,
) -> Option<usize> {
    let holds = |header: usize, block: usize| {
        let latches = blocks[header].incoming.iter().map(|edge| edge.from).filter(|&from| from >= header);
        let mut pending: Vec<_> = latches.collect();
        let (is_loop, mut body) = (!pending.is_empty(), rustc_hash::FxHashSet::from_iter([header]));
        while let Some(member) = pending.pop() {
            if body.insert(member) {
                pending.extend(blocks[member].incoming.iter().map(|edge| edge.from));
            }
        }
        is_loop && body.contains(&block)
    };
    let is_header = |&header: &usize| blocks[header].incoming.iter().any(|edge| edge.from >= header);
    let mut headers = (0..=inside).rev().filter(is_header).filter(|&header| dominates(header, inside));
    headers.find(|&header| holds(header, inside)).filter(|&header| !holds(header, outside))
}
