//! The control-flow graph of a listing, and its loops.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::Listing;
use super::calls::computed_targets;
use super::flow::{Transfer, branch_target, transfer};

/// The addresses of the first and last instructions of the innermost loop that holds `pc`, on the
/// GPU or the host. A branch that only goes back to an earlier block is no loop. The compiler may
/// have placed blocks that are outside the loop inside this range.
pub fn enclosing_loop(listing: &Listing, pc: u64) -> Option<RangeInclusive<u64>> {
    let here = position(listing, pc)?;
    let graph = Graph::new(listing);
    let mut allowed = vec![true; listing.len()];
    let mut innermost = None;
    // Without its headers, a loop falls apart into the loops that it contains.
    while allowed[here] {
        let body = graph.between(here, here, |index| allowed[index]);
        let Some((first, last)) = body.iter().position(|&inside| inside).zip(body.iter().rposition(|&inside| inside))
        else {
            break;
        };
        innermost = Some(listing[first].0..=listing[last].0);
        let is_header = |index: usize| graph.predecessors[index].iter().any(|&from| !body[from]);
        allowed = (0..listing.len()).map(|index| body[index] && !is_header(index)).collect();
        if allowed == body {
            // Nothing in the listing enters the loop, so it starts the function.
            allowed[first] = false;
        }
    }
    innermost
}

/// Edges between positions in a listing. A call leads to the instruction after it.
pub(super) struct Graph {
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(listing: &Listing) -> Self {
        let far_jumps = computed_targets(listing);
        let mut successors = vec![Vec::new(); listing.len()];
        let mut predecessors = successors.clone();
        for (index, &(address, text)) in listing.iter().enumerate() {
            let next = Some(index + 1).filter(|&next| next < listing.len());
            let taken = || {
                let target = branch_target(address, text).or(far_jumps.get(&address).copied());
                position(listing, target?)
            };
            let edges = match transfer(text) {
                None | Some(Transfer::Call) => [next, None],
                Some(Transfer::Conditional) => [next, taken()],
                Some(Transfer::Jump) => [None, taken()],
                Some(Transfer::End) => [None, None],
            };
            for to in edges.into_iter().flatten() {
                successors[index].push(to);
                predecessors[to].push(index);
            }
        }
        Self { successors, predecessors }
    }

    /// Marks what can run before `to`, on paths through `allowed` positions.
    pub fn leading_to(&self, to: usize, allowed: impl Fn(usize) -> bool) -> Vec<bool> {
        reach(&self.predecessors, to, allowed)
    }

    pub fn is_exit(&self, index: usize) -> bool {
        self.successors[index].is_empty()
    }

    /// The positions on the way to the nearest goal, with both ends.
    pub fn shortest_path(&self, from: usize, is_goal: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let mut came_from = vec![None; self.successors.len()];
        let mut pending = VecDeque::from([from]);
        while let Some(index) = pending.pop_front() {
            if is_goal(index) {
                let mut path: Vec<_> = std::iter::successors(Some(index), |&index| came_from[index]).collect();
                path.reverse();
                return Some(path);
            }
            for &next in self.successors.get(index)? {
                if next != from && came_from[next].is_none() {
                    came_from[next] = Some(index);
                    pending.push_back(next);
                }
            }
        }
        None
    }

    /// Marks what can run after `from` and before `to`, on paths through `allowed` positions.
    pub fn between(&self, from: usize, to: usize, allowed: impl Fn(usize) -> bool) -> Vec<bool> {
        let after = reach(&self.successors, from, allowed);
        reach(&self.predecessors, to, |index| after[index])
    }
}

/// The position of the instruction that starts at `address`.
pub(super) fn position(listing: &Listing, address: u64) -> Option<usize> {
    listing.binary_search_by_key(&address, |&(start, _)| start).ok()
}

fn reach(edges: &[Vec<usize>], start: usize, allowed: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut reached = vec![false; edges.len()];
    let mut pending = edges[start].clone();
    while let Some(index) = pending.pop() {
        if allowed(index) && !std::mem::replace(&mut reached[index], true) {
            pending.extend(&edges[index]);
        }
    }
    reached
}
