//! Whole stacks merged into a tree, outermost frame first, across inferiors and for host threads too.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::protocol::{Backtrace, CodePlace, Frame, InferiorId, ThreadId};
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

/// The stacks that hold for every wave at a place: those whose calls are all inlined into the kernel.
/// In a function that was called, each wave may have come from another line.
pub struct SharedStacks<'a>(FxHashMap<(InferiorId, &'a Frame), &'a [Frame]>);

impl<'a> SharedStacks<'a> {
    /// One wave of each place, whose own stack tells whether the others share it.
    pub fn examples(lookup: &Lookup<'a>) -> impl Iterator<Item = &'a Thread> + use<'a> {
        let threads = &lookup.target.threads;
        let examples = threads.wave_groups().classes.iter().filter_map(|class| threads.get(class.example.id));
        examples.filter(|wave| !wave.running)
    }

    pub fn known(lookup: &Lookup<'a>) -> Self {
        let shared = |wave: &'a Thread| {
            let (frame, stack) = (wave.frame.as_deref()?, lookup.peek(Backtrace { thread: wave.id })?);
            let is_inlined = stack.first() == Some(frame) && stack.iter().all(|outer| outer.address == frame.address);
            is_inlined.then_some(((wave.inferior, frame), &stack[..]))
        };
        Self(Self::examples(lookup).filter_map(shared).collect())
    }

    pub fn of(&self, thread: &'a Thread) -> Option<&'a [Frame]> {
        self.0.get(&(thread.inferior, thread.frame.as_deref()?)).copied()
    }
}

/// Merges the stacks that are known. It asks for none.
pub fn merged(lookup: &Lookup, mut admits: impl FnMut(&Thread) -> bool) -> Stacks {
    let shared = SharedStacks::known(lookup);
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for thread in lookup.target.threads.iter().filter(|thread| !thread.running && admits(thread)) {
        let own = || lookup.peek(Backtrace { thread: thread.id }).map(Vec::as_slice).filter(|stack| !stack.is_empty());
        match shared.of(thread).or_else(own) {
            Some(stack) => known.push((thread.id, stack)),
            None => unknown.push(thread.id),
        }
    }
    let mut places = FxHashMap::default();
    known.iter().for_each(|(_, stack)| _ = places.entry(stack.as_ptr()).or_insert_with(|| outermost_first(stack)));
    let mut roots = fork(&known.iter().map(|(thread, stack)| (*thread, &places[&stack.as_ptr()][..])).collect_vec());
    roots.sort_by_key(|root| lookup.thread(root.threads[0]).is_ok_and(Thread::is_host));
    Stacks { roots, unknown }
}

/// A run of frames with no symbol is one place, named by its library.
fn outermost_first(stack: &[Frame]) -> Vec<CodePlace> {
    let is_nameless = |frame: &Frame| frame.function.is_none() && frame.source.is_none();
    let frames = stack.iter().rev().dedup_by(|a, b| is_nameless(a) && is_nameless(b) && a.library == b.library);
    let place = |frame: &Frame| match frame.library.as_deref().filter(|_| is_nameless(frame) && !frame.on_gpu()) {
        Some(path) => {
            CodePlace { function: path.rsplit('/').next().map(|file| format!("?? in {file}")), ..frame.into() }
        }
        None => frame.into(),
    };
    frames.map(place).collect()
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
