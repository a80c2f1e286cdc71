//! Whole stacks merged into a tree, outermost frame first, across inferiors and for host threads too.

use itertools::Itertools;

use crate::protocol::CodePlace;
use crate::protocol::{Backtrace, ThreadId};
use crate::session::{Lookup, Thread};

/// The threads whose stacks agree from the outermost frame down to this one.
#[derive(Debug, PartialEq)]
pub struct StackNode {
    /// Frames with no fork between them, outermost first. Never empty.
    pub frames: Vec<CodePlace>,
    pub threads: Vec<ThreadId>,
    /// Those of them whose stacks end here.
    pub ending: Vec<ThreadId>,
    /// Smallest first.
    pub children: Vec<StackNode>,
}

pub struct Stacks {
    /// Kernels first.
    pub roots: Vec<StackNode>,
    /// The stopped threads whose stacks are not known yet.
    pub unknown: Vec<ThreadId>,
}

/// Merges the stacks that are known. It asks for none: there is one command for each thread.
pub fn merged(lookup: &Lookup, mut admits: impl FnMut(&Thread) -> bool) -> Stacks {
    let stopped =
        lookup.target.threads.iter().filter(|thread| !thread.running && admits(thread)).map(|thread| thread.id);
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for thread in stopped {
        match lookup.peek(Backtrace { thread }).filter(|stack| !stack.is_empty()) {
            Some(stack) => known.push((thread, stack.iter().rev().map(CodePlace::from).collect_vec())),
            None => unknown.push(thread),
        }
    }
    let mut roots = fork(&known.iter().map(|(thread, stack)| (*thread, &stack[..])).collect_vec());
    roots.sort_by_key(|root| lookup.thread(root.threads[0]).is_ok_and(Thread::is_host));
    Stacks { roots, unknown }
}

fn fork(stacks: &[(ThreadId, &[CodePlace])]) -> Vec<StackNode> {
    let alike = stacks.iter().filter(|(_, stack)| !stack.is_empty()).into_group_map_by(|(_, stack)| &stack[0]);
    let branches = alike.into_values().map(|members| {
        let first = members[0].1;
        let agree = |&depth: &usize| members.iter().all(|(_, stack)| stack.get(depth) == first.get(depth));
        let shared = (0..first.len()).take_while(agree).count();
        StackNode {
            frames: first[..shared].to_vec(),
            threads: members.iter().map(|(thread, _)| *thread).collect(),
            ending: members.iter().filter(|(_, stack)| stack.len() == shared).map(|(thread, _)| *thread).collect(),
            children: fork(&members.iter().map(|(thread, stack)| (*thread, &stack[shared..])).collect_vec()),
        }
    });
    branches.sorted_by_key(|branch| (branch.threads.len(), branch.threads[0])).collect()
}
