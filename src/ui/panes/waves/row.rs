//! One row of the tree. It holds no text: that is made for the rows in view.

use itertools::{Either, Itertools};

use super::groups::{Heading, TreeGroup};
use super::rank_groups::RankNode;
use crate::diagnosis::rank_places::RankPlace;
use crate::protocol::CodePlace;
use crate::protocol::{InferiorId, ThreadId};
use crate::session::DispatchKey;

pub struct TreeRow {
    pub depth: u8,
    pub node: TreeNode,
    /// Set for a row that can fold.
    pub key: Option<Box<RowKey>>,
    pub is_open: bool,
}

pub enum TreeNode {
    Ranks(RankNode),
    Inferior(InferiorId),
    Gpu {
        agent: Option<u32>,
        waves: usize,
        example: ThreadId,
    },
    Dispatch {
        number: Option<u32>,
        waves: usize,
        example: ThreadId,
    },
    /// How many of the dispatch's waves are on the GPU.
    Residency {
        number: Option<u32>,
        waves: usize,
        example: ThreadId,
    },
    Group(Box<TreeGroup>),
    Host(Vec<ThreadId>),
    Thread(ThreadId),
    /// A frame that these threads' stacks share, or `None` for stacks that are not known.
    Frame {
        site: Option<Box<CodePlace>>,
        threads: Vec<ThreadId>,
        /// The outermost frame after a fork.
        is_first: bool,
    },
}

/// What identifies a row from one stop to the next.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum RowKey {
    Ranks(RankPlace),
    Inferior(InferiorId),
    Host(InferiorId),
    Gpu(InferiorId, Option<u32>),
    Dispatch(DispatchKey),
    Group(DispatchKey, Heading),
    /// A hash of the frames from the outermost on.
    Stack(u64),
}

impl TreeRow {
    pub fn first_thread(&self) -> Option<ThreadId> {
        self.threads().next()
    }

    pub fn holds(&self, thread: Option<ThreadId>) -> bool {
        thread.is_some_and(|thread| self.threads().contains(&thread))
    }

    pub fn threads(&self) -> impl Iterator<Item = ThreadId> {
        let threads = match &self.node {
            TreeNode::Group(group) => {
                return Either::Left(group.wave_entries.iter().map(|wave_entry| wave_entry.thread));
            }
            TreeNode::Thread(thread) => std::slice::from_ref(thread),
            TreeNode::Host(threads) | TreeNode::Frame { threads, .. } => threads,
            _ => &[],
        };
        Either::Right(threads.iter().copied())
    }
}
